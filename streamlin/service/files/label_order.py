"""Refuses files that are sorted by label.

An online model then learns to repeat the last label: its scores look perfect, and it is useless.
"""

import itertools
from collections import Counter

import numpy as np

from streamlin.errors import UserError
from streamlin.events.labels import spelling
from streamlin.native.arrow import number_array, values_of
from streamlin.pipeline import Result
from streamlin.service.files.feed import Feed
from streamlin.settings.pipeline import Settings

LEAST_ROWS = 20
"""Outside the commonest label. Fewer may be a burst of rare events, or a toy example."""
LEAST_RUN_ROWS, MOST_RUNS_PER_LABEL = 5, 4


class _Runs:
    """Counts runs of one label, until they show that the rows are not sorted."""

    def __init__(self) -> None:
        self.is_mixed = False
        self._rows: Counter[str] = Counter()
        self._in_file: set[tuple[int, str]] = set()
        self._label, self._runs = "", 0

    def add(self, file: int, label: str, rows: int, follows_in_time: bool) -> None:
        if label != self._label:
            self.is_mixed |= (file, label) in self._in_file or follows_in_time
            self._label, self._runs = label, self._runs + 1
        self._in_file.add((file, label))
        self._rows[label] += rows
        self.is_mixed |= self._runs > MOST_RUNS_PER_LABEL * min(len(self._rows), 1000)

    @property
    def is_in_doubt(self) -> bool:
        return not self.is_mixed and self._rows.total() >= LEAST_ROWS

    @property
    def is_sorted(self) -> bool:
        total = self._rows.total()
        are_long = self.is_in_doubt and total >= LEAST_RUN_ROWS * self._runs
        return are_long and total - max(self._rows.values()) >= LEAST_ROWS


class OrderCheck:
    """Files are sorted if no label comes back within any of them, and --time does not explain it.

    With --positive they may be sorted by that class, or by the labels as they are written.
    """

    def __init__(self, feed: Feed, settings: Settings) -> None:
        self._feed, self._has_times = feed, settings.events.time is not None
        self._remedy = "sort them by time" if settings.entities.names else "give --shuffle"
        self._classes, self._written = _Runs(), _Runs()
        self._first_time = self._last_time = np.nan

    def see(self, result: Result) -> None:
        if self._classes.is_mixed and self._written.is_mixed:
            return
        batch, is_labelled = result.batch, result.labels >= 0
        rows, classes = result.rows[is_labelled], result.labels[is_labelled]
        labels = batch.labels.take(number_array(rows)).dictionary_encode()
        files, times = self._feed.input_indices(batch.positions[rows]), batch.times[rows]
        keys = np.array([files, values_of(labels.indices, np.int32)])
        starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
        for start, stop in itertools.pairwise([*starts.tolist(), len(rows)]):
            follows = self._has_times and self._first_time < times[start] >= self._last_time
            self._first_time = np.fmin(self._first_time, times[start])
            self._last_time = times[stop - 1]
            self._classes.add(files[start], str(classes[start]), stop - start, follows)
            self._written.add(files[start], spelling(labels[start].as_py()), stop - start, follows)
            if self._classes.is_mixed and self._written.is_mixed:
                return

    @property
    def is_in_doubt(self) -> bool:
        """Nothing may be saved meanwhile. A pipe cannot be read again, so it is saved as ever."""
        is_pipe = any(source.is_pipe for source in self._feed.inputs)
        return (self._classes.is_in_doubt or self._written.is_in_doubt) and not is_pipe

    def refuse_if_sorted(self) -> None:
        if self._classes.is_sorted or self._written.is_sorted:
            raise UserError(
                f"the rows of {self._feed.names} are sorted by label, so a model would only learn "
                f"to repeat the last one: {self._remedy}, or give --keep-order if they came so"
            )
