"""Neither a stop nor a request waits for a compile, or for a long batch."""

import json
import socket
import types

import pytest

from streamlin.pipeline import turns
from tests import commands
from tests.pipelines import new
from tests.services import counts, events, learned

STOPPED = "stopped while starting"


def test_a_replay_that_is_stopped_in_a_compile_loses_nothing(tmp_path):
    (path := tmp_path / "a.jsonl").write_text("".join(json.dumps(e) + "\n" for e in events(300)))
    arguments = "replay", path, "--state", tmp_path / "state"
    with commands.start(*arguments, env={"NUMBA_CACHE_DIR": str(tmp_path / "empty")}) as process:
        commands.wait_until(lambda: "compiling" in process.log())
        assert process.stop() == 1 and STOPPED in process.log()
    assert counts(commands.summary(*arguments)) == counts(learned(events(300)))


def test_a_learner_that_is_stopped_in_a_compile_loses_nothing(any_kafka, tmp_path):
    topic = any_kafka.topic(events(300))
    with any_kafka.start(env={"NUMBA_CACHE_DIR": str(tmp_path / "empty")}, topic=topic) as run:
        run.wait_for_log("compiling")
        assert run.process.stop() == 0 and STOPPED in run.process.log()
    assert counts(any_kafka.finish(topic=topic)) == counts(learned(events(300)))


def test_a_stop_does_not_wait_for_brokers_that_never_answer():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        brokers = f"127.0.0.1:{silent.getsockname()[1]}"
        arguments = "run", "--brokers", brokers, "--topic", "events", "--port", 0
        with commands.start(*arguments) as process, silent.accept()[0]:
            assert process.stop() == 0 and STOPPED in process.log()


@pytest.fixture
def clock(monkeypatch):
    now = types.SimpleNamespace(seconds=0.0)
    now.monotonic = now.thread_time = lambda: now.seconds
    monkeypatch.setattr(turns, "time", now)
    return now


def settled_seconds(lock, clock, fixed_seconds, row_seconds):
    """Of a turn, once a backlog has had a few of them."""
    for _ in range(20):
        rows = lock.fitting_rows()
        with lock.for_stream(rows):
            clock.seconds += (seconds := fixed_seconds + rows * row_seconds)
    return seconds


@pytest.mark.parametrize("row_seconds", [1e-6, 1e-5, 2e-4])
def test_turns_are_short_only_while_there_are_requests(clock, row_seconds):
    (lock := turns.Turns()).expect_slow_rows()
    costs = lock, clock, 0.001, row_seconds
    assert settled_seconds(*costs) == pytest.approx(turns.LONG_SECONDS, rel=0.1)
    lock.for_request()
    assert settled_seconds(*costs) == pytest.approx(turns.SHORT_SECONDS, rel=0.1)
    clock.seconds += turns.ASKED_SECONDS
    assert settled_seconds(*costs) == pytest.approx(turns.LONG_SECONDS, rel=0.1)


def test_a_fixed_cost_above_a_short_turn_leaves_half_the_time_for_events(clock):
    (lock := turns.Turns()).expect_slow_rows()
    assert settled_seconds(lock.for_request(), clock, 0.02, 1e-3) == pytest.approx(0.04, rel=0.1)


def test_only_slow_models_start_with_small_batches():
    assert new(model=["network"]).rows_at_once() < 1000 < new().rows_at_once()
    assert new(basis="rbf").rows_at_once() == new(model=["knn"]).rows_at_once() < 1000
