"""Refuses files that are sorted by label.

An online model then learns to repeat the last label: its scores look perfect, and it is useless.
"""

import itertools
from collections import Counter

import numpy as np

from streamlin.errors import UserError
from streamlin.events.labels import spelling
from streamlin.events.limits import MAX_CLASSES
from streamlin.native.arrow import number_array, values_of
from streamlin.pipeline import Result
from streamlin.service.files.feed import Feed
from streamlin.settings.pipeline import Settings

LEAST_ROWS = 20
"""Outside the commonest label. Fewer may be a burst of rare events, or a toy example."""
LEAST_RUN_ROWS, MOST_RUNS_PER_LABEL = 5, 4


class _Runs:
    """Runs of one label, as long as no label comes back within a file."""

    def __init__(self) -> None:
        self.rows: Counter[str] = Counter()
        self._in_file: set[tuple[int, str]] = set()
        self._label, self._runs = "", 0

    def add(self, file: int, label: str, rows: int) -> bool:
        """False once the rows cannot be sorted."""
        is_new = label != self._label
        comes_back = is_new and (file, label) in self._in_file
        self._label, self._runs = label, self._runs + is_new
        self._in_file.add((file, label))
        self.rows[label] += rows
        return not comes_back and self._runs <= MOST_RUNS_PER_LABEL * min(
            len(self.rows), MAX_CLASSES
        )

    def are_long(self) -> bool:
        total, most = self.rows.total(), max(self.rows.values(), default=0)
        return total - most >= LEAST_ROWS and total >= LEAST_RUN_ROWS * self._runs


class OrderCheck:
    def __init__(self, feed: Feed, settings: Settings, is_waived: bool) -> None:
        self._feed, self._has_times = feed, settings.events.time is not None
        self._remedy = "sort them by time" if settings.entities.names else "give --shuffle"
        # Under --expire-negative only the positives have labels.
        is_waived |= settings.join.expire_negative or not settings.run.learn
        self._suspects = {} if is_waived else {"class": _Runs(), "label": _Runs()}
        """What the rows may be sorted by. The two differ under --positive."""
        self._first_time = self._last_time = np.nan

    def see(self, result: Result) -> None:
        if not self._suspects:
            return
        batch, is_labelled = result.batch, result.labels >= 0
        rows, classes = result.rows[is_labelled], result.labels[is_labelled]
        labels = batch.labels.take(number_array(rows)).dictionary_encode()
        files, times = self._feed.input_indices(batch.positions[rows]), batch.times[rows]
        keys = np.array([files, values_of(labels.indices, np.int32)])
        starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
        for start, stop in itertools.pairwise([*starts.tolist(), len(rows)]):
            file, label = files[start], spelling(labels[start].as_py())
            is_in_time = self._has_times and self._first_time < times[start] >= self._last_time
            for by, key in {"class": str(classes[start]), "label": label}.items():
                runs = self._suspects.get(by)
                # It is no sign of sorting if a new label starts later in time than all before it,
                # or if the file's start was learned by an earlier replay.
                is_excused = self._feed.skipped[file] or (
                    runs and is_in_time and key not in runs.rows
                )
                if runs and (is_excused or not runs.add(file, key, stop - start)):
                    del self._suspects[by]
            if not self._suspects:
                return
            self._first_time = np.fmin(self._first_time, times[start])
            self._last_time = times[stop - 1]

    @property
    def is_in_doubt(self) -> bool:
        """Whether the files may yet prove sorted, so that nothing may be saved. A pipe is always
        saved, since it cannot be read again."""
        has_rows = any(runs.rows.total() >= LEAST_ROWS for runs in self._suspects.values())
        return has_rows and not any(source.is_pipe for source in self._feed.inputs)

    def refuse_if_sorted(self) -> None:
        if any(runs.are_long() for runs in self._suspects.values()):
            raise UserError(
                f"the rows of {self._feed.names} are sorted by label, so a model would only learn "
                f"to repeat the last one: {self._remedy}. If they came like this, give --keep-order"
            )
