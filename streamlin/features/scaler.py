"""A running mean and deviation for each number, which outliers cannot spoil.

The lowest and the highest value seen wait outside the statistics until a wilder one displaces
them. That guards the first values, when there is no deviation yet to clip them with.
"""

import math

import numpy as np

from streamlin.native.compile import clip, inline, routine

MEAN, SCALE, LIMIT, LOWEST, HIGHEST, SUM, SQUARES, ROOM, COUNT, VARIANCE = range(10)
"""SUM and SQUARES gather distances from the MEAN until a block of values has no ROOM left."""
STATISTICS = 10

RESULT_DEVIATIONS = 6.0
INPUT_DEVIATIONS = 8.0
MEMORY = 30_000.0
"""Values older than about this many fade, so that the scale follows a drifting number."""
HELD = 2


@inline
def scaled(statistics: np.ndarray, value: float) -> float:
    """The distance from the mean in deviations; 0 for a number that was never learned."""
    return clip((value - statistics[MEAN]) * statistics[SCALE], statistics[LIMIT])


@inline
def observe(statistics: np.ndarray, value: float) -> None:
    distance = value - statistics[MEAN]
    is_usual = statistics[LOWEST] <= value <= statistics[HIGHEST]
    if is_usual and statistics[ROOM] > 1 and abs(distance * statistics[SCALE]) <= INPUT_DEVIATIONS:
        _gather(statistics, distance)
    else:
        _observe_with_care(statistics, value)


@inline
def _gather(statistics: np.ndarray, distance: float) -> None:
    statistics[SUM] += distance
    statistics[SQUARES] += distance * distance
    statistics[ROOM] -= 1


@inline
def _block_size(count: float) -> float:
    """Square roots and divisions are slow, so settled statistics are brought up to date rarely."""
    return min(1 + count // 16, 64.0)


@routine
def _observe_with_care(statistics: np.ndarray, value: float) -> None:
    count = statistics[COUNT] - HELD
    if statistics[COUNT] == 0:
        statistics[LOWEST] = statistics[HIGHEST] = statistics[MEAN] = value
    if value > statistics[HIGHEST]:
        value, statistics[HIGHEST] = statistics[HIGHEST], value
    elif value < statistics[LOWEST]:
        value, statistics[LOWEST] = statistics[LOWEST], value
    if count <= 0:
        statistics[MEAN], statistics[ROOM] = value, 1
        statistics[COUNT] += 1
        return
    distance = value - statistics[MEAN]
    if statistics[VARIANCE] > 0:
        distance = clip(distance, INPUT_DEVIATIONS / statistics[SCALE])
    _gather(statistics, distance)
    if statistics[ROOM] > 0:
        return
    total = count + _block_size(count)
    shift = statistics[SUM] / total
    variance = (statistics[VARIANCE] * count + statistics[SQUARES]) / total - shift * shift
    statistics[MEAN] += shift
    statistics[VARIANCE], statistics[SCALE] = max(variance, 0), 1 / math.sqrt(max(variance, 1e-200))
    # No value of a sample lies further from its mean than the root of its size.
    statistics[LIMIT] = min(math.sqrt(total), RESULT_DEVIATIONS)
    count = min(total, MEMORY)
    statistics[COUNT], statistics[ROOM] = count + HELD, _block_size(count)
    statistics[SUM] = statistics[SQUARES] = 0
