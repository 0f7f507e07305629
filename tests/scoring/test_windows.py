"""Windows against the plain definition of what they hold."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from streamlin.events.clock import ClockTimes
from streamlin.scoring.outcomes import BINARY_GUESS, LOSS_GRAIN, OUTCOME
from streamlin.scoring.tallies import Tally, Window
from tests.pipelines import fed, feed, new, numeric
from tests.scoring.streams import pour, rare, restarted


def window(pipeline):
    return pipeline.snapshot().models["logistic"].window


def held_by_count(labels, times, extent):
    sizes = range(extent.events, extent.limit)
    enough = (
        n for n in sizes if np.bincount(labels[-n:], minlength=2).min() >= extent.of_each_label
    )
    return min(next(enough, extent.limit), len(labels))


def held_by_time(labels, times, extent):
    slices = np.floor(times / extent.slice_seconds)
    return np.count_nonzero(slices > slices[-1] - 100)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "extent", [Window(20, 3, 200, 0.0), Window(7, 0, 7, 0.0), Window(0, 0, 999, 2.0)]
)
def test_a_tally_holds_what_its_window_says_through_any_batches_and_restarts(extent, seed):
    random, tally, end = np.random.default_rng(seed), Tally(BINARY_GUESS, extent), 0
    labels = (random.random(3000) < np.repeat([0.5, 0.03, 0, 0.98, 0.1], 600)).astype(int)
    times = random.exponential(np.where(random.random(3000) < 0.005, 300, 1)).cumsum()
    outcomes = np.empty(3000, OUTCOME)
    outcomes["cell"] = 3 * labels + random.integers(1, 3, size=3000)
    outcomes["loss"] = random.integers(1 << 29, size=3000)
    while end < 3000:
        start, end = end, min(end + random.integers(1, 150), 3000)
        tally.add(outcomes[start:end], ClockTimes(times[start:end], np.zeros(end - start, bool)))
        if random.random() < 0.3:
            state, tally = tally.freeze(), Tally(BINARY_GUESS, extent)
            tally.restore(state)
        size = (held_by_time if extent.slice_seconds else held_by_count)(
            labels[:end], times[:end], extent
        )
        for counts, first in (
            (tally.lifetime(2), 0),
            (tally.window(2, times[end - 1]), end - size),
        ):
            held = outcomes[first:end]
            assert counts.cells.ravel().tolist() == np.bincount(held["cell"], minlength=6).tolist()
            assert counts.loss == held["loss"].sum() / LOSS_GRAIN


def test_the_default_window_holds_fifty_of_each_label_and_a_stated_one_is_exact():
    table, default, exact = rare(40_000, -8.7), new(), new(window=1000)
    pour(default, table), pour(exact, table)
    fiftieth = np.flatnonzero(table["y"].to_numpy())[-50]
    assert (window(default).labelled, window(default).positives) == (40_000 - fiftieth, 50)
    assert window(exact).labelled == window(fed(numeric(3000))).labelled == 1000


def test_a_restart_with_another_window_keeps_what_fits():
    events = numeric(500)
    assert window(restarted(fed(events), window=80)) == window(fed(events, window=80))
    assert window(restarted(fed(events), window="1h")).labelled == 0


@pytest.mark.parametrize("size", [1, 100])
def test_a_time_window_holds_the_first_events_after_a_gap_and_ignores_one_wild_time(size):
    pipeline = new(time="t", window="1h")
    for times, held in (([*range(20), 1e8, *range(20, 30)], 31), (range(90_000, 90_010), 10)):
        feed(pipeline, [{"a": 1, "y": 1, "t": 1e9 + time} for time in times], size)
        assert window(pipeline).labelled == held


def test_a_time_window_moves_on_after_the_clock_had_jumped_into_the_future():
    pipeline = fed([{"a": 1, "y": 1, "t": 4e9 + n} for n in range(20)], time="t", window="100m")
    pipeline = restarted(pipeline)
    feed(pipeline, [{"a": 1, "y": 0, "t": 1e9 + 60 * n} for n in range(300)])
    assert (window(pipeline).labelled, window(pipeline).positives) == (100, 0)


def test_many_classes_segments_and_a_time_window_make_a_small_state_and_result():
    random, count = np.random.default_rng(0), 6000
    columns = {"y": 256, "shop": 300, "a": 5}
    table = pa.table({name: random.integers(n, size=count) for name, n in columns.items()})
    table = table.append_column("t", pa.array(1e9 + np.arange(count)))
    pipeline = new(multiclass=True, segment=["shop"], time="t", window="1h", max_weights=256)
    pour(pipeline, table.slice(0, 3000))
    batch = pipeline.decoder.table(table.slice(3000))
    tracemalloc.start()
    kept = pipeline.process(batch), pipeline.freeze()["parts"]["scores"]
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(kept[0].rows) == 3000 and size < 6e6
