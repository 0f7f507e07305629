"""The stream's time. A few *wild* times, far from those around them, cannot move it.

`Clock` tells the pipeline how much time has passed, from the rows so far. `merge_times` orders the
rows of several inputs, and may look ahead. Neither depends on where batches end.
"""

from typing import Any, NamedTuple

import numpy as np

from streamlin.native.compile import inline, kernel

WILD_ROWS = 5
"""So many wild times in a row change nothing. One more makes a real gap."""
LOOKAHEAD_ROWS = 2 * WILD_ROWS + 1
LEEWAY_SECONDS, FIRST_LEEWAY_SECONDS = 60.0, 86400.0
"""A step this long is always believed. The second holds for a stream's first few rows."""
RECENT_STEPS = 8
MOST_ROWS_BEHIND = 1000
"""The clock is taken to be wrong once more rows in a row lie behind it than have ever agreed
with it, or than this."""
FAR_BEHIND_SECONDS = 180 * 86400.0
LARGEST_SECONDS = 1e12

RUN = np.dtype([("rows", "<i8"), ("earliest", "<f8"), ("latest", "<f8")])
STATE = np.dtype(
    [
        ("now", "<f8"),
        ("believed", "<f8"),  # The latest stated time that the clock has followed.
        ("shift", "<f8"),  # What turns a stated time into the clock's.
        ("former_shift", "<f8"),
        ("gap_start", "<f8"),  # The stated times around the last jump.
        ("gap_end", "<f8"),
        ("agreed", "<i8"),
        ("steps", "<i8"),
        ("ahead", RUN),
        ("behind", RUN),
    ]
)


class ClockTimes(NamedTuple):
    times: np.ndarray
    """The clock after each row. It never falls."""
    doubted: np.ndarray
    """Whether a gap may have begun. Such a row's true time is that of the next row not in doubt."""


class Clock:
    """The stream's time in Unix seconds. It never goes back, so no reader has to handle that.

    If it proves to have followed wrong times into the future, it stays there, and from then on
    advances at the stream's pace. Whatever was stamped with it keeps its age.
    """

    def __init__(self) -> None:
        self._state = np.zeros(1, STATE)
        self._steps = np.zeros(RECENT_STEPS)

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The first arguments of `follow_times`."""
        return self._state, self._steps

    def now(self, idle_seconds: float = 0.0) -> float:
        """The time when `idle_seconds` have passed since the last row."""
        state = self._state[0]
        return float(max(state["now"], state["believed"] + state["shift"] + idle_seconds))

    def advance(self, now: float) -> None:
        self._state["now"] = max(self.now(), now)

    def read(self, times: np.ndarray, may_lag: np.ndarray) -> ClockTimes:
        """Follow the rows' stated times, NaN for none.

        A row flagged in `may_lag` only ever moves the clock on: a label may state its event's time.
        """
        read = ClockTimes(np.empty(len(times)), np.empty(len(times), bool))
        follow_times(self._state, self._steps, np.ascontiguousarray(times), may_lag, read)
        return read

    def freeze(self) -> dict[str, Any]:
        return {"state": self._state.copy(), "steps": self._steps.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        self._state[:], self._steps[:] = state["state"], state["steps"]


@inline
def _leeway(clock: Any, steps: np.ndarray) -> float:
    """How far a time may lie from the clock. The longest recent step may have been a gap."""
    longest = second = 0.0
    for step in steps:
        longest, second = max(longest, step), max(second, min(longest, step))
    least = LEEWAY_SECONDS if clock.agreed > WILD_ROWS else FIRST_LEEWAY_SECONDS
    return max(least, (WILD_ROWS + 1) * second)


@inline
def _believe(clock: Any, steps: np.ndarray, time: float) -> None:
    if time > clock.believed:
        steps[clock.steps % RECENT_STEPS] = time - clock.believed
        clock.believed, clock.steps = time, clock.steps + 1
    clock.now = max(clock.now, clock.believed + clock.shift)
    clock.agreed += 1
    clock.ahead.rows = clock.behind.rows = 0


@inline
def _extend(run: Any, time: float) -> None:
    run.earliest = min(run.earliest, time) if run.rows else time
    run.latest = max(run.latest, time) if run.rows else time
    run.rows += 1


@inline
def _weigh_ahead(clock: Any, steps: np.ndarray, time: float, leeway: float) -> None:
    """Jump forward once too many rows in a row lie ahead for them all to be wild."""
    ahead = clock.ahead
    _extend(ahead, time)
    if ahead.rows > WILD_ROWS:
        if 2 * (ahead.earliest - clock.believed) > clock.shift - clock.former_shift:
            clock.shift = clock.former_shift  # The stream is back from a stretch of old rows.
        clock.gap_start, clock.gap_end = clock.believed, ahead.earliest
        _believe(clock, steps, ahead.earliest)
        if time <= clock.believed + leeway:
            _believe(clock, steps, time)


@inline
def _weigh_behind(clock: Any, steps: np.ndarray, time: float) -> None:
    """Count a row that suggests that the clock is ahead: early in the stream, far behind it, or
    inside its last jump. Any other may just be an old row that is read again."""
    behind, is_young = clock.behind, clock.agreed < MOST_ROWS_BEHIND
    is_far = clock.believed - time > FAR_BEHIND_SECONDS
    if not (is_young or is_far or clock.gap_start < time < clock.gap_end):
        behind.rows = 0
        return
    _extend(behind, time)
    # Rows in no order spread over more time than they lie behind.
    is_apart = clock.believed - behind.latest > behind.latest - behind.earliest
    if is_apart and behind.rows > max(WILD_ROWS, min(clock.agreed, MOST_ROWS_BEHIND)):
        clock.former_shift, clock.shift = clock.shift, clock.now - behind.earliest
        clock.believed, clock.gap_end = behind.latest, clock.gap_start
        _believe(clock, steps, time)
    elif behind.rows > MOST_ROWS_BEHIND:
        behind.rows = 0


@inline
def _follow(clock: Any, steps: np.ndarray, time: float) -> None:
    is_near = abs(time - clock.believed) <= LEEWAY_SECONDS
    leeway = LEEWAY_SECONDS if is_near else _leeway(clock, steps)
    if not is_near and time + clock.shift > clock.now + leeway:
        _weigh_ahead(clock, steps, time, leeway)
    elif time < clock.believed - leeway:
        _weigh_behind(clock, steps, time)
    else:
        _believe(clock, steps, time)


@kernel
def follow_times(
    state: np.ndarray, steps: np.ndarray, times: np.ndarray, may_lag: np.ndarray, out: ClockTimes
) -> None:
    clock = state[0]
    for row, time in enumerate(times):
        if abs(time) < LARGEST_SECONDS:
            if not clock.agreed:
                clock.believed = time
                clock.shift = clock.former_shift = max(clock.now - time, 0.0)
            if not (may_lag[row] and clock.agreed and time <= clock.believed):
                _follow(clock, steps, time)
        out.times[row], out.doubted[row] = clock.now, clock.ahead.rows > 0 or not clock.agreed


def merge_times(times: np.ndarray) -> np.ndarray:
    """The times by which to merge one input's rows with others'. They never fall.

    A row with no time (NaN), or a later one than most of the next `LOOKAHEAD_ROWS`, goes with the
    row before it, or first of all. So the last `LOOKAHEAD_ROWS` results are final only at the
    input's end. Times in order come back as they are, in any unit.
    """
    times = np.asarray(times, np.float64)
    if not (times[:-1] <= times[1:]).all():
        votes = np.zeros(len(times), np.int8)
        for distance in range(1, LOOKAHEAD_ROWS + 1):
            own, following = times[:-distance], times[distance:]
            votes[:-distance] += (following < own).view(np.int8) - (following >= own).view(np.int8)
        times = np.where(votes > 0, np.nan, times)
    return np.fmax(np.fmax.accumulate(times), -np.inf)
