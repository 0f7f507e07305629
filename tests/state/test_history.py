"""Which snapshots are kept."""

import shutil
from types import SimpleNamespace

from streamlin.state import room
from streamlin.state import store as store_module
from streamlin.state.history import DAY, HOUR, History, SnapshotInfo, wanted_ids
from streamlin.state.store import Store, load
from tests.pipelines import feed, numeric, weights
from tests.state.test_store import learn_and_save

NEW_YEAR = 1_800_000_000 // DAY * DAY


def kept(number, time, reason="hourly"):
    facts = dict.fromkeys(("events", "labelled", "model_version"), number)
    return SnapshotInfo(id=number, time=time, reason=reason, models={}, **facts)


def thinned(snapshots, new):
    wanted = wanted_ids([*snapshots, new], new.time)
    return [one for one in (*snapshots, new) if one.id in wanted]


def test_each_start_that_will_learn_keeps_what_it_found(tmp_path):
    for seed in range(3):
        learn_and_save(tmp_path, numeric(50, seed=seed))
    for _ in range(5):
        learn_and_save(tmp_path, [])
    history = History(tmp_path)
    assert [(one.id, one.labelled) for one in history.snapshots()] == [(1, 50), (2, 100), (3, 150)]
    last = history.snapshots()[-1]
    assert weights(load(history.folder_of(last))[0]) == weights(load(tmp_path)[0])
    assert (
        last.models["logistic"]["f1"] == load(tmp_path)[0].snapshot().models["logistic"].window.f1
    )


def test_a_running_state_gets_one_an_hour(tmp_path, monkeypatch):
    clock = SimpleNamespace(time=lambda: NEW_YEAR + minutes * 60)
    monkeypatch.setattr(store_module, "time", clock)
    monkeypatch.setattr(room, "time", clock)
    minutes = 0
    with Store(tmp_path) as store:
        pipeline, _ = store.open({})
        for minutes in range(0, 200, 20):
            feed(pipeline, numeric(5, seed=minutes))
            store.save(pipeline, {})
            store.wait()
    assert [one.time - NEW_YEAR for one in History(tmp_path).snapshots()] == [
        HOUR,
        2 * HOUR,
        3 * HOUR,
    ]


def test_a_year_leaves_hours_for_a_day_and_days_for_two_weeks():
    snapshots, counts = [], set()
    for hour in range(365 * 24):
        snapshots = thinned(snapshots, kept(hour, NEW_YEAR + hour * HOUR + 7))
        counts |= {len(snapshots)} if hour > 16 * 24 else set()
    ages = [round((snapshots[-1].time - one.time) / HOUR) for one in snapshots]
    assert {*range(25)} <= {*ages}
    assert {age // 24 for age in ages} == {*range(15)}
    assert max(counts) <= 41


def test_a_loop_of_crashes_pushes_out_nothing_useful():
    useful = [kept(hour, NEW_YEAR + hour * HOUR) for hour in range(10)]
    useful.append(kept(10, NEW_YEAR + 9.5 * HOUR, "change"))
    snapshots = useful
    for crash in range(2000):
        snapshots = thinned(snapshots, kept(11 + crash, useful[-1].time + 10 * crash, "start"))
    assert snapshots[: len(useful)] == useful
    assert len(snapshots) < 60


def test_snapshots_stay_within_their_share_of_the_disk(tmp_path):
    history, share = History(tmp_path), 55_000 / shutil.disk_usage(tmp_path).total
    (tmp_path / "waiting").mkdir()
    for hour in range(60):
        for name in ("checkpoint", "waiting/events"):
            (tmp_path / name).unlink(missing_ok=True)
            (tmp_path / name).write_bytes(bytes(10_000))
        history.add(kept(0, NEW_YEAR + hour * HOUR), tmp_path / "checkpoint", ["events"])
        history.thin(NEW_YEAR + hour * HOUR, share)
        assert history.size_bytes() <= 55_000
    ids = [one.id for one in history.snapshots()]
    assert (len(ids), ids[0], ids[-1]) == (6, 1, 60)
