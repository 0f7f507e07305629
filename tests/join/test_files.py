"""Waiting events on disk."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from streamlin.errors import UserError
from streamlin.join import pages
from streamlin.state import checkpoint
from streamlin.state.store import Store, load, read_state
from tests.join.streams import apart, joins, payments, status
from tests.pipelines import fed, feed, learned, predicted

GIVEN = {"time": "t", "pending_age": "3d", "expire_negative": True}
ROWS = apart(payments(12, bias=-2), days=(0, 4))


def run(folder, end=None, every=1500, **given):
    """Go on from the last checkpoint to a row, and save now and then."""
    with Store(folder) as store:
        pipeline, sources = store.open(GIVEN | given)
        rows = ROWS[:end]
        for start in range(sources.get("read", 0), len(rows), every):
            feed(pipeline, rows[start : start + every], size=400)
            store.save(pipeline, {"read": min(start + every, len(rows))})
    return pipeline


def assert_as_unbroken(pipeline):
    unbroken = fed(ROWS, **GIVEN)
    assert (learned(pipeline), status(pipeline)) == (learned(unbroken), status(unbroken))
    assert pipeline.snapshot().models == unbroken.snapshot().models


def files(folder):
    return {path.name: path.stat() for path in (folder / "waiting").iterdir()}


@pytest.fixture
def folder(tmp_path, small_pages):
    run(tmp_path, 12_000)
    return tmp_path


def test_a_checkpoint_writes_what_is_new_and_deletes_what_is_old(folder):
    before = files(folder)
    run(folder, 13_000)
    after = files(folder)
    assert all(
        after[name].st_mtime_ns == before[name].st_mtime_ns for name in after.keys() & before
    )
    assert 0 < len(after.keys() - before) < len(after) / 5
    named = [
        checkpoint.files_named(folder / name) for name in ("checkpoint", "checkpoint.previous")
    ]
    assert before.keys() - after and after.keys() == named[0] | named[1]
    assert not any(stat.st_mode & 0o077 for stat in after.values())
    assert_as_unbroken(run(folder))


def test_what_was_not_saved_is_swept_away_and_done_again(folder):
    saved = files(folder).keys()
    with Store(folder) as store:
        feed(store.open(GIVEN)[0], ROWS[12_000:])
        assert files(folder).keys() > saved
        store.open(GIVEN)
        assert files(folder).keys() == saved
    assert_as_unbroken(run(folder))


def test_the_previous_checkpoint_stays_usable(folder):
    with Store(folder) as store:
        store.open(GIVEN)
        assert not store.go_back(lambda sources: sources["read"] == 0)
        assert store.go_back(lambda sources: sources["read"] == 10_500)
    assert_as_unbroken(run(folder))


@pytest.mark.parametrize("writes", [0, 3, 11])
def test_a_full_disk_loses_nothing(folder, monkeypatch, writes):
    write, room = pages.write_page, iter(range(writes))

    def fill(path, page):
        if next(room, None) is None:
            path.write_bytes(b"cut off")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, page)

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space left"):
        patch.setattr(pages, "write_page", fill)
        run(folder)
    assert_as_unbroken(run(folder))


KILLED = """
import itertools, os, sys
from streamlin.join import pages, pending
from tests.join.test_files import run
pages.PAGES_IN_MEMORY, calls, fsync = 1, itertools.count(), os.fsync
os.fsync = lambda file: os.kill(os.getpid(), 9) if next(calls) == int(sys.argv[2]) else fsync(file)
run(sys.argv[1])
"""


def test_kills_while_saving_lose_nothing(folder):
    for syncs in (5, 40):
        command = [sys.executable, "-c", KILLED, folder, str(syncs)]
        assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    assert 12_000 < read_state(folder)["sources"]["read"] < len(ROWS)
    assert_as_unbroken(run(folder))


def test_readers_need_no_files_and_a_run_names_the_missing_one(folder):
    expected = run(folder, 12_000)
    shutil.rmtree(folder / "waiting")
    pipeline = load(folder)[0]
    assert status(pipeline) == status(expected)
    assert predicted(pipeline, {"a": 1}) == predicted(expected, {"a": 1})
    with pytest.raises(UserError, match=r"features-\d+-\w+ is missing.*an empty folder"):
        run(folder)
    (folder / "waiting").mkdir()
    emptied = run(folder, 12_000)
    assert joins(emptied)["evicted"] == status(expected).events + status(expected).held
    assert run(folder).snapshot().labelled > expected.snapshot().labelled


@pytest.mark.parametrize("log", ["notes", "features", "verdicts"])
@pytest.mark.parametrize("kept_bytes", [0, 1001, None])
@pytest.mark.slow
def test_a_damaged_file_is_named_and_costs_only_its_own_events(folder, log, kept_bytes):
    sound = run(shutil.copytree(folder, folder.with_name(folder.name + "-sound")))
    names = sorted(checkpoint.files_of(read_state(folder)), key=lambda name: (len(name), name))
    path = folder / "waiting" / [name for name in names if name.startswith(log)][-1]
    path.write_bytes(path.read_bytes()[:kept_bytes][::-1])
    damaged = run(folder)
    assert status(damaged).damaged_files == (str(path),)
    lost = sound.snapshot().labelled - damaged.snapshot().labelled
    assert 0 < lost == joins(damaged)["damaged"] <= 2**pages.PAGE_BITS / 8


@pytest.mark.parametrize("expire_negative", [False, True])
def test_the_disk_is_bounded(tmp_path, expire_negative):
    with Store(tmp_path) as store:
        pipeline, _ = store.open({"pending_megabytes": 8, "expire_negative": expire_negative})
        feed(pipeline, [{"id": n, "x": [1.5] * 2000} for n in range(2000)], size=100)
        store.save(pipeline, {})
    written = sum(stat.st_size for stat in files(tmp_path).values())
    assert 3e6 < written < 8e6 + 4 * 2**pages.PAGE_BITS
    assert 5e6 < status(pipeline).disk_bytes <= 8e6
    feed(pipeline, [{"id": 0, "y": 1}])
    assert ("joined" in joins(pipeline)) == expire_negative
