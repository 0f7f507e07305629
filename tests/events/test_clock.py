"""The stream's time."""

import numpy as np
import pytest

from streamlin.events.clock import LOOKAHEAD_ROWS, WILD_ROWS, Clock, merge_times
from tests.pipelines import fed

HOUR, DAY, YEAR = 3600.0, 86400.0, 365 * 86400.0
START = 1.7e9


def hourly(count, start=START):
    return start + HOUR * np.arange(count)


def read(times, clock=None, may_lag=False):
    times = np.asarray(times, float)
    return (clock or Clock()).read(times, np.broadcast_to(may_lag, times.shape).copy()).times


@pytest.mark.parametrize("step", [0.001, 50, HOUR, DAY])
def test_a_steady_stream_is_followed_exactly(step):
    times = START + step * np.arange(50)
    assert (read(times) == times).all()


@pytest.mark.parametrize("wild", [20 * YEAR, 2 * DAY, -START, 1e300])
@pytest.mark.parametrize("count", [1, 2, WILD_ROWS])
@pytest.mark.parametrize("place", [0, 1, 7, 40])
def test_a_few_wild_times_add_no_time(wild, count, place):
    times = hourly(100)
    times[place : place + count] += wild
    found = read(times)
    assert found[-1] - found[60] == 39 * HOUR
    if place or 0 < wild < 1e300:
        assert 90 * HOUR <= found[-1] - found[0] <= 99 * HOUR


def test_a_real_gap_moves_the_clock_and_its_first_rows_are_in_doubt():
    times = np.concatenate([hourly(20), hourly(20, START + YEAR)])
    readings = Clock().read(times, np.zeros(40, bool))
    assert np.flatnonzero(readings.doubted).tolist() == list(range(20, 20 + WILD_ROWS))
    assert (readings.times == times)[~readings.doubted].all()


def test_a_clock_that_has_jumped_carries_on_at_the_pace_of_the_stream():
    times = hourly(200)
    times[30:40] += 20 * YEAR
    times[150:] += 30 * DAY
    found = read(times)
    assert (np.diff(found[100:150]) == HOUR).all()
    assert found[-1] - found[100] == times[-1] - times[100]


@pytest.mark.parametrize("lag", [DAY, YEAR])
def test_a_stretch_of_old_rows_is_not_counted_twice(lag):
    times = START + np.arange(9000.0)
    times[3000:6000] -= lag
    assert read(times)[-1] == times[-1]


def test_rows_that_are_read_again_add_no_time():
    times = START + 10 * np.arange(50_000.0) + DAY * (np.arange(50_000) > 30_000)
    assert read([*times[:40_000], *times[10_000:]])[-1] == times[-1]


def test_an_old_clock_recovers_from_many_wild_times():
    times = START + 10 * np.arange(9000.0)
    times[3000:3050] += 5 * DAY
    assert (np.diff(read(times)[5000:]) == 10).all()


def test_labels_may_state_old_times():
    clock = Clock()
    read(hourly(10), clock)
    assert (read(hourly(100, START - YEAR), clock, may_lag=True) == START + 9 * HOUR).all()


def test_rows_in_no_order_add_no_time():
    times = np.random.default_rng(0).permutation(hourly(20_000))
    assert read(times)[-1] <= times.max()


@pytest.mark.parametrize("seed", range(5))
def test_batches_and_restarts_change_nothing_and_time_never_falls(seed):
    random = np.random.default_rng(seed)
    times = START + random.exponential(100, 3000).cumsum()
    for start in random.integers(3000, size=40):
        times[start : start + random.integers(12)] += random.choice([np.nan, YEAR, -YEAR, DAY])
    clock, found = Clock(), []
    for part in np.split(times, np.sort(random.integers(3000, size=200))):
        found.append(read(part, clock))
        state, clock = clock.freeze(), Clock()
        clock.restore(state)
    assert (np.concatenate(found) == read(times)).all()
    assert (np.diff(read(times)) >= 0).all()


@pytest.mark.parametrize("place", [0, 9])
def test_a_window_of_time_outlives_a_wild_time(place):
    times = hourly(80)
    times[place] += 20 * YEAR
    pipeline = fed([{"t": t, "a": 1, "y": 1} for t in times.tolist()], time="t", window="12h")
    assert pipeline.snapshot().models["logistic"].window.labelled == 12


@pytest.mark.parametrize("wild", [YEAR, -YEAR, np.nan])
@pytest.mark.parametrize("place", [0, 20])
def test_wild_times_hold_up_no_other_row_of_a_merge(wild, place):
    times = hourly(50)
    times[place : place + WILD_ROWS] += wild
    found, is_sound = merge_times(times), times == hourly(50)
    assert (found[is_sound] == times[is_sound]).all()
    assert (found[:-1] <= found[1:]).all()


def test_merge_times_are_final_but_for_the_last_few():
    times = hourly(300) + np.random.default_rng(1).normal(0, 5 * HOUR, 300)
    whole = merge_times(times)
    for start in range(1, 250, 7):
        part = np.fmax(merge_times(times[start : start + 30]), whole[start - 1])[:-LOOKAHEAD_ROWS]
        assert (part == whole[start : start + len(part)]).all()
