"""Snapshots and checkpoints on a disk that waiting events fill."""

import numpy as np
import pyarrow as pa
import pytest

from streamlin.errors import UserError
from streamlin.join import pages
from streamlin.settings.state import StateOptions
from streamlin.state.history import History
from streamlin.state.requests import ask
from streamlin.state.rollback import Rollback
from streamlin.state.store import Store, load
from tests.state.disks import SmallDisk


@pytest.fixture
def disk(tmp_path, monkeypatch):
    """Its state has two snapshots, and no waiting events yet."""
    monkeypatch.setattr(pages, "PAGE_BITS", 16)
    disk = SmallDisk(monkeypatch, tmp_path / "state", 80_000_000)
    for _ in range(3):
        run(disk, 1, labelled=True)
    return disk


def run(disk, batches, labelled=False, history_share=0.2, **given):
    """A batch of 1,000 events takes 1.5 MB while it waits."""
    with Store(disk.folder, StateOptions(history_share=history_share)) as store:
        pipeline, _ = store.open(given)
        for _ in range(batches):
            first = pipeline.snapshot(brief=True).events
            numbers = np.random.default_rng(first).normal(size=(120, 1000))
            columns = {f"f{index}": column for index, column in enumerate(numbers)}
            columns |= {"y": numbers[0] > 0} if labelled else {"id": first + np.arange(1000)}
            pipeline.process(pipeline.decoder.table(pa.table(columns)))
            if store.room.is_filling:
                store.save(pipeline, {})
        store.save(pipeline, {})


def ids(disk):
    return [one.id for one in History(disk.folder).snapshots()]


def test_events_that_still_wait_cost_the_snapshots_nothing(disk):
    for _ in range(3):
        run(disk, 10)
    assert disk.used > 0.5 * disk.total
    assert ids(disk) == [1, 2, 3, 4, 5]
    assert History(disk.folder).size_bytes() < 0.15 * disk.total
    ask(disk.folder, Rollback(5, rewind=True))
    assert load(disk.folder)[0].snapshot().pending == 20_000


def test_events_that_no_longer_wait_give_way_before_any_model(disk):
    for _ in range(4):
        run(disk, 7, pending_megabytes=8)
    assert ids(disk) == list(range(1, 7))
    assert History(disk.folder).size_bytes() <= 0.2 * disk.total
    with pytest.raises(UserError, match="gave way"):
        ask(disk.folder, Rollback(4, rewind=True))
    ask(disk.folder, Rollback(4, rewind=False))


@pytest.mark.parametrize("is_filled_by_others", [False, True])
@pytest.mark.slow
def test_on_a_full_disk_the_first_start_with_a_lower_limit_succeeds(disk, is_filled_by_others):
    run(disk, 1)
    with pytest.raises(UserError, match="lower --pending-megabytes"):
        run(disk, 60)
    saved = load(disk.folder)[0].snapshot().events
    if is_filled_by_others:
        with Store(disk.folder) as store:
            store.open({})
        (disk.folder / "checkpoint.previous").unlink(missing_ok=True)
        disk.total = disk.used
    run(disk, 10, pending_megabytes=50)
    assert load(disk.folder)[0].snapshot().events == saved + 10_000
    assert ids(disk)[:3] == [1, 2, 3]


def test_a_share_of_0_frees_all_that_the_snapshots_hold(disk):
    run(disk, 0, history_share=0)
    assert not any((disk.folder / "history").iterdir())
