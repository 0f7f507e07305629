"""Rollback, on a stopped state and beside a running one."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamlin.errors import UserError
from streamlin.join import pages
from streamlin.state.history import History
from streamlin.state.requests import Inbox, ask
from streamlin.state.rollback import Rollback
from streamlin.state.store import Store, load
from tests import commands
from tests.pipelines import fed, feed, mixed, predicted
from tests.state.disks import slow_disk
from tests.state.test_formats import released
from tests.state.test_store import learn_and_save

EVENTS, PROBES = mixed(700, late=0.5), mixed(30, seed=9)
GOOD, LATER = EVENTS[:500], EVENTS[500:]
BAD = [
    event | {"id": f"bad{n}", "y": 1 - event["y"], "new": n, "kind": f"k{n}"}
    for n, event in enumerate(mixed(300, seed=1))
]


def answers(folder):
    return predicted(load(folder)[0], *PROBES, *BAD[:5])


def counts(pipeline):
    snapshot = pipeline.snapshot()
    return snapshot.kinds, snapshot.join, [model.lifetime for model in snapshot.models.values()]


@pytest.fixture
def spoiled(tmp_path, monkeypatch):
    """Snapshot 1 is from before the bad labels. Even these few waiting events fill files."""
    monkeypatch.setattr(pages, "PAGE_BITS", 11)
    learn_and_save(tmp_path, GOOD)
    good = answers(tmp_path)
    learn_and_save(tmp_path, BAD)
    return tmp_path, good, answers(tmp_path)


def test_the_models_go_back_and_all_else_stays(spoiled):
    folder, good, bad = spoiled
    before, sources = load(folder)
    assert "--to 2" in ask(folder, Rollback(1, rewind=False))
    assert answers(folder) == good != bad
    with Store(folder) as store:
        pipeline, after = store.open({})
        assert (counts(pipeline), after) == (counts(before), sources)
        assert [kind for kind, _ in store.marks] == ["rollback"]
        assert feed(pipeline, LATER) == pytest.approx(feed(fed(GOOD), LATER), abs=0.02)
        assert pipeline.snapshot().joins == fed(EVENTS).snapshot().joins
    ask(folder, Rollback(2, rewind=False))
    assert answers(folder) == bad
    versions = [one.model_version for one in History(folder).snapshots()] + [
        load(folder)[0].version
    ]
    assert versions == sorted(set(versions))


def test_rewind_goes_back_whole_and_can_be_undone(spoiled):
    folder, good, _ = spoiled
    for part in (LATER[:100], LATER[100:], []):
        learn_and_save(folder, part)
    newest, end = History(folder).snapshots()[-1].id, (answers(folder), load(folder)[0].snapshot())
    ask(folder, Rollback(1, rewind=True))
    assert (answers(folder), load(folder)[1]["read"]) == (good, len(GOOD))
    assert learn_and_save(folder, LATER) == feed(fed(GOOD), LATER)
    assert load(folder)[0].snapshot().models == fed(EVENTS).snapshot().models
    ask(folder, Rollback(newest, rewind=True))
    assert (answers(folder), load(folder)[0].snapshot()) == end


def test_rewind_refuses_when_the_waiting_events_are_gone(spoiled):
    folder, good, bad = spoiled
    for path in [*folder.glob("**/waiting/*")]:
        path.unlink()
    with pytest.raises(UserError, match="waiting at snapshot 1"):
        ask(folder, Rollback(1, rewind=True))
    assert answers(folder) == bad
    ask(folder, Rollback(1, rewind=False))
    assert answers(folder) == good


def test_a_change_of_options_and_new_classes_are_undone_too(tmp_path):
    learn_and_save(tmp_path, mixed(100, classes=3), multiclass=True)
    good = answers(tmp_path)
    learn_and_save(tmp_path, mixed(500, classes=12), model=["hinge"], l2=9, ignore=["amount"])
    learn_and_save(tmp_path, mixed(2000, classes=12))
    said = ask(tmp_path, Rollback(1, rewind=False))
    assert "logistic is now served, in place of hinge" in said
    assert answers(tmp_path) == good
    assert load(tmp_path)[0].settings.run.model == ("logistic", "perceptron")
    assert len(learn_and_save(tmp_path, mixed(500, classes=12, seed=1))) == 500


def test_a_running_service_does_it_and_a_refusal_comes_back(spoiled):
    folder, good, _ = spoiled

    def refuse(_, sources):
        if sources["read"] == len(GOOD):
            raise UserError(f"nothing is left of {sources}")

    with Store(folder) as store, Inbox(store) as inbox, ThreadPoolExecutor() as pool:
        refused = pool.submit(ask, folder, Rollback(1, rewind=True))
        commands.wait_until(inbox.has_request)
        assert inbox.serve({"l2": 1}, refuse) == {"l2": 1}
        with pytest.raises(UserError, match="nothing is left of"):
            refused.result()
        done = pool.submit(ask, folder, Rollback(1, rewind=False))
        commands.wait_until(inbox.has_request)
        assert inbox.serve({"l2": 1, "window": 9}, refuse) == {"window": 9}
        assert "rolled back to snapshot 1" in done.result()
    assert answers(folder) == good


def test_no_fault_in_a_request_ends_the_service(spoiled):
    folder, _, bad = spoiled
    with Store(folder) as store, Inbox(store) as inbox, ThreadPoolExecutor() as pool:
        asked = pool.submit(ask, folder, Rollback(1, rewind=False))
        commands.wait_until(inbox.has_request)
        assert inbox.serve({"l2": 1}, lambda *_: {}["units"]) == {"l2": 1}
        with pytest.raises(UserError, match="units"):
            asked.result()
    assert answers(folder) == bad


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_rollback_that_is_ended_while_it_waits_does_not_happen(spoiled, number):
    folder, _, bad = spoiled
    with Store(folder) as store, Inbox(store) as inbox:
        with commands.start("rollback", "--state", folder, "--to", 1) as rollback:
            commands.wait_until(inbox.has_request)
            rollback.send_signal(number)
            rollback.wait()
        inbox.serve({}, lambda *_: None)
    assert answers(folder) == bad
    assert not any((folder / "requests").glob("*.*"))


@pytest.mark.parametrize("rewind", [False, True])
@pytest.mark.parametrize("name", ["1-binary", "1-classes", "2-upgraded", "2-late"])
def test_back_to_the_snapshot_that_an_upgrade_kept(tmp_path, name, rewind):
    expected = released(name, tmp_path)
    learn_and_save(tmp_path, BAD)
    ask(tmp_path, Rollback(1, rewind))
    then = expected["snapshots"]["1"] if "snapshots" in expected else None
    found = predicted(load(tmp_path)[0], *expected["events"])
    assert found == pytest.approx(then or expected["predicted"]["logistic"], abs=1e-5)


def test_pages_that_are_written_again_after_a_rewind_outlive_a_slow_checkpoint(
    tmp_path, monkeypatch
):
    """They get the names that they had before the rewind."""
    slow_disk(monkeypatch)
    waiting = [{"id": n, "a": n % 7, "b": n % 5} for n in range(900)]
    learn_and_save(tmp_path, GOOD)
    learn_and_save(tmp_path, waiting)
    ask(tmp_path, Rollback(1, rewind=True))
    with Store(tmp_path) as store:
        pipeline, sources = store.open({})
        store.save(pipeline, sources)
        feed(pipeline, waiting)
        store.save(pipeline, sources)
    learn_and_save(tmp_path, [{"id": n, "y": n % 2} for n in range(900)])
    assert load(tmp_path)[0].snapshot().labelled == fed(GOOD).snapshot().labelled + 900


KILLED_AT_EACH_STEP = """
import os, shutil, sys
from pathlib import Path
from streamlin.state.requests import ask
from streamlin.state.rollback import Rollback
from streamlin.state.store import load
from streamlin.join import pages

pages.PAGE_BITS = 11
load(sys.argv[1])[0].freeze()
for last in range(1000):
    folder = Path(shutil.copytree(sys.argv[1], f"{sys.argv[2]}/{last}"))
    if not (child := os.fork()):
        steps = iter(range(1000))
        def watch(event, arguments):
            changes = event in ("os.rename", "os.link", "os.remove") or (
                event == "open" and "w" in (arguments[1] or "")
            )
            if changes and next(steps) == last:
                os.kill(os.getpid(), 9)
        sys.addaudithook(watch)
        ask(folder, Rollback(1, rewind=True))
        os._exit(0)
    if not os.waitpid(child, 0)[1]:
        break
"""


def test_a_kill_at_any_step_of_a_snapshot_or_a_rollback_leaves_a_whole_state(
    spoiled, tmp_path_factory
):
    (folder, good, bad), copies = spoiled, tmp_path_factory.mktemp("copies")
    subprocess.run([sys.executable, "-c", KILLED_AT_EACH_STEP, folder, copies], check=True)
    found = []
    for copy in sorted(copies.iterdir(), key=lambda path: int(path.name)):
        found.append([bad, good].index(answers(copy)))
        assert load(copy)[1]["read"] == len(GOOD) + len(BAD) * (1 - found[-1])
        history = History(copy)
        assert all(answers(history.folder_of(one)) in (good, bad) for one in history.snapshots())
        learn_and_save(copy, LATER)
        assert load(copy)[0].snapshot().joins == fed(EVENTS).snapshot().joins
    assert len(found) > 5
    assert (found, found[-1]) == (sorted(found), 1)


def test_the_commands(tmp_path):
    folder = tmp_path
    good, bad = (learn_and_save(folder, events) and answers(folder) for events in (GOOD, BAD))
    (first,) = commands.summary("history", "--state", folder)["snapshots"]
    assert (first["id"], first["labelled"]) == (1, fed(GOOD).snapshot().labelled)
    for target, cause in [("7", "no snapshot 7"), ("2h ago", "as old as"), ("noon", "neither")]:
        assert cause in commands.refusal("rollback", "--state", folder, "--to", target)
    shown = commands.run("history", "--state", folder).stdout.split()
    time = next(word for word in shown if word.endswith("Z"))
    commands.run("rollback", "--state", folder, "--to", time)
    assert answers(folder) == good != bad
