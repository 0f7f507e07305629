import random
from itertools import accumulate, pairwise

import pytest

from streamlin.monitor.history import (
    DAY_SECONDS,
    FILE_NAME,
    MAX_POINTS,
    RECENT_SECONDS,
    ChartHistory,
    Point,
)
from streamlin.monitor.sampler import Sampler
from streamlin.monitor.status import KEPT_MARKS, Status
from tests.monitor.watched import events, learn, pipeline


def history_of(positions):
    history = ChartHistory()
    for position in positions:
        history.add(Point(position, 0.0, 0, 0, None, {}))
        assert max(map(len, (history.recent, history.day, history.whole_run))) <= MAX_POINTS
        assert history.whole_run[-1].position == position
    return history


@pytest.mark.parametrize("count", [MAX_POINTS + 1, 5000, 30_000])
def test_the_whole_run_stays_evenly_covered(count):
    history = history_of(range(count))
    kept = [point.position for point in history.whole_run]
    assert kept[0] == 0
    assert max(after - before for before, after in pairwise(kept)) <= count / 100
    assert [point.position for point in history.recent] == [*range(count - RECENT_SECONDS, count)]


@pytest.mark.parametrize("seed", range(5))
def test_memory_is_bounded_when_the_position_stalls_jumps_or_steps_back(seed):
    steps = random.Random(seed).choices([0, 1, 10**6, -3600], [50, 50, 0.1, 0.1], k=5000)
    assert history_of(accumulate(steps)).whole_run[0].position == steps[0]


@pytest.mark.parametrize("days", [0.01, 0.5, 20])
def test_the_last_day_is_covered_finely(days):
    end = int(days * DAY_SECONDS)
    kept = [point.position for point in history_of(range(0, end + 1, 72)).points("day")]
    assert 0 <= kept[0] - max(0, end - DAY_SECONDS) < 300
    assert max(after - before for before, after in pairwise(kept)) < 300


def started(learner, folder):
    status = Status("run")
    status.attach(learner, folder)
    status.ready = True
    return status, Sampler(status)


def test_history_and_marks_outlast_restarts_within_bounds(tmp_path):
    learner = pipeline()
    for _ in range(3):
        status, sampler = started(learner, tmp_path)
        learn(learner, events(10))
        status.checkpointed()
        sampler.sample()
    points, marks = started(learner, tmp_path)[1].recall("all")
    assert [point.events for point in points] == [10, 20, 30]
    assert [(mark.kind, mark.labelled) for mark in marks] == [("restart", n) for n in (10, 20, 30)]
    for number in range(KEPT_MARKS):
        status.mark("change", str(number))
    sampler.sample(is_last=True)
    marks = started(learner, tmp_path)[1].recall("all")[1]
    assert (len(marks), marks[0].text, marks[-1].kind) == (KEPT_MARKS, "1", "restart")
    assert [(file.name, file.stat().st_mode & 0o777) for file in tmp_path.iterdir()] == [
        (FILE_NAME, 0o600)
    ]
    assert started(pipeline(), tmp_path)[1].recall("all") == ([], [])


def test_the_charts_begin_once_it_is_ready_and_go_on_through_an_outage():
    status, sampler = started(pipeline(), None)
    for status.ready in (False, False, True, False):
        sampler.sample()
    assert len(sampler.recall("recent")[0]) == 2


def test_nothing_is_saved_before_the_first_checkpoint(tmp_path):
    started(pipeline(), tmp_path)[1].sample(is_last=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", [b"", b'{"recent": [{"posi', b'{"recent": 7}', b"\xff", None])
def test_a_file_that_cannot_be_used_costs_only_the_old_charts(tmp_path, caplog, content):
    path = tmp_path / FILE_NAME
    path.mkdir() if content is None else path.write_bytes(content)
    status, sampler = started(learn(pipeline(), events(10)), tmp_path)
    for _ in range(2):
        status.checkpointed()
        sampler.sample()
    assert len(sampler.recall("recent")[0]) == 2
    assert "start afresh" in caplog.text
    assert caplog.text.count("will not outlast a restart") == (content is None)
    assert list(tmp_path.iterdir()) == [path]
