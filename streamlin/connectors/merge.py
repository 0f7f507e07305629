"""Interleaves inputs by time, so that a history is read in the order in which it arose.

Otherwise one file or partition could race hours ahead, and events would expire before their labels
came. Each input keeps its own order, and a wild time neither holds it up nor rushes it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamlin.events.clock import LOOKAHEAD_ROWS, merge_times


class Release(NamedTuple):
    counts: list[int]
    """How many of each input's first rows may go."""
    order: np.ndarray
    """Puts those rows, joined input after input, in order of time."""


def release(
    times: Sequence[np.ndarray], has_more: Sequence[bool], lookahead_rows: int = LOOKAHEAD_ROWS
) -> Release:
    """Of the rows that wait, with these stated times, find all that no unread row can precede.

    An input that `has_more` holds up the others until over `lookahead_rows` of its rows wait.
    Of rows with one time the earlier input's go first, so the order never depends on how much was
    read at once.
    """
    unfinished = [index for index, more in enumerate(has_more) if more]
    if any(len(times[index]) <= lookahead_rows for index in unfinished):
        return Release([0] * len(times), np.empty(0, np.intp))
    ready = [merge_times(stated) if len(stated) else stated for stated in times]
    for index in unfinished:
        ready[index] = ready[index][: len(ready[index]) - lookahead_rows]
    if unfinished:
        horizon, slowest = min((ready[index][-1], index) for index in unfinished)
        ready = [
            rows[: np.searchsorted(rows, horizon, "right" if index <= slowest else "left")]
            for index, rows in enumerate(ready)
        ]
    return Release([len(rows) for rows in ready], np.argsort(np.concatenate(ready), kind="stable"))
