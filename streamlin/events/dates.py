"""Rewrites the dates among a batch's cells as ISO 8601, which is all that the kernels read.

Whether 03/04/2024 lies in March or April is a fact of its field. In the input, the first date that
shows it settles it for those after, so the batch size changes nothing. A file can also be read
ahead. A request for a prediction settles nothing: each of its dates is read alone.
"""

import functools
import re
from collections.abc import Iterable
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlin.events.batch import NO_FEATURE_MARKS
from streamlin.events.cells import Cells
from streamlin.events.spelled_dates import (
    AS_FEATURE,
    AS_TIME,
    Day,
    SpelledDates,
    fitting_format,
    iso_of,
    unix_seconds,
)
from streamlin.events.values import ZERO, may_be_spelled_date, number_of
from streamlin.findings import Finding, Findings
from streamlin.names import FieldName
from streamlin.native.arrow import is_valid, number_array, text_of, values_of
from streamlin.native.compile import as_int, kernel
from streamlin.native.text import trim
from streamlin.settings.events import EventOptions

ADVICE = "give --dates day-first or --dates month-first"
MOST_FIELDS = 1000
"""Names that are always new must not fill the memory."""


class Survey(Protocol):
    """Reads ahead in the input, to settle what one batch leaves open."""

    def day_first(self, field: str, days: list[Day], saved: bool | None) -> bool | None: ...

    def time_format(self, numbers: np.ndarray) -> str | None: ...


class Dates:
    def __init__(
        self, options: EventOptions, verbatim: Iterable[str] = (), remembers: bool = True
    ) -> None:
        """The `verbatim` features are never dates. Only a reader of the input `remembers`."""
        self._options, self._verbatim = options, set(map(FieldName, verbatim))
        self._remembers = remembers
        self.survey: Survey | None = None
        self.findings = Findings()
        self._day_first: dict[str, bool] = {}
        self._time_format: str | None = None
        """What a survey has found."""
        self._has_seen_times = False
        self._said: set[tuple[str, str]] = set()

    @property
    def orders_known(self) -> int:
        """Without a survey, no date is read differently while this stays the same."""
        return len(self._day_first)

    def times(self, cells: Cells, is_time: np.ndarray) -> Cells:
        """Rewrite the flagged fields, those of --time, before the roles are taken out."""
        cells = self._from_numbers(cells, np.flatnonzero(is_time[cells.fields]))
        if len(values := _candidates(cells)):
            values = values[is_time[cells.fields[values]]]
        return self._rewritten(cells, values, AS_TIME)

    def features(self, cells: Cells) -> Cells:
        if not len(values := _candidates(cells)):
            return cells
        names, fields = cells.marked_names(), cells.fields[values]
        is_read = np.zeros(len(names), bool)
        for field in np.flatnonzero(np.bincount(fields)).tolist():
            is_read[field] = self._is_read(names[field])
        return self._rewritten(cells, values[is_read[fields]], AS_FEATURE)

    def feature(self, marked_name: str, text: str) -> str | None:
        """What `features` makes of one value, or None if it may settle the order of its field."""
        parts = _feature_pattern().match(text)
        if not parts or (self._verbatim and not self._is_read(marked_name)):
            return text
        field = FieldName(marked_name)
        known = self._known_order(field)
        day, iso = iso_of(parts, known)
        if known is None and day.shows_day_first is not None:
            return None
        self._warn_of_order(field, [day], known, [day] if known is None else [])
        return iso or text

    def _is_read(self, marked_name: str) -> bool:
        is_verbatim = FieldName.with_parents(marked_name) & self._verbatim
        return not (is_verbatim or marked_name.startswith(NO_FEATURE_MARKS))

    def _rewritten(self, cells: Cells, values: np.ndarray, pattern: str) -> Cells:
        if not len(values):
            return cells
        strings, is_date = cells.strings(), np.zeros(len(cells.fields), bool)
        matches = pc.match_substring_regex(strings.take(number_array(values)), pattern)
        is_date[values] = values_of(matches.cast(pa.uint8()), np.uint8)
        if not is_date.any() or not len(indices := np.flatnonzero(is_date[cells.items])):
            return cells
        # Each cell gets its own text: events may share a value, and only some know its order.
        names, fields, dates = cells.marked_names(), cells.fields[cells.items[indices]], []
        order = np.argsort(fields, kind="stable")
        for own in np.split(indices[order], np.flatnonzero(np.diff(fields[order])) + 1):
            name = FieldName(names[cells.fields[cells.items[own[0]]]])
            spelled = SpelledDates(strings.take(number_array(cells.items[own])), pattern)
            dates.append(spelled.iso(*self._order(name, spelled)))
        iso = pa.concat_arrays(dates)
        return _with_values(cells, indices[order][is_valid(iso)], iso.drop_null())

    def _known_order(self, field: str) -> bool | None:
        given = self._options.dates
        return given == "day-first" if given else self._day_first.get(field)

    def _order(self, field: str, spelled: SpelledDates) -> tuple[bool | None, int]:
        """Whether the day comes first, and the row from which that is known."""
        known, first_row, days = self._known_order(field), 0, spelled.days
        deciding = [at for at, day in enumerate(days) if day.shows_day_first is not None]
        if self.survey and not self._options.dates:
            known = self.survey.day_first(field, days, known)
        else:
            if known is None and deciding and self._remembers:
                known = days[deciding[0]].shows_day_first
                first_row = int(np.argmax(spelled.indices == deciding[0]))
            before = np.unique(spelled.indices[: None if known is None else first_row])
            self._warn_of_order(field, days, known, [days[index] for index in before.tolist()])
        if known is not None and self._remembers and not self._options.dates:
            self.restore({"day_first": [(field, known)], "time_format": None})
        return known, first_row

    def _warn_of_order(
        self, field: str, days: list[Day], known: bool | None, early: list[Day]
    ) -> None:
        """The `early` days came before the order was known."""
        for day in early:
            if day.is_ambiguous and "." not in day.text:
                doubt = "may have its day or its month first, and is not read as a date"
                self._say("ambiguous_date", field, f"{day.text!r} {doubt}: {ADVICE}")
        for day in () if known is None or self._options.dates else days:
            if day.shows_day_first not in (None, known):
                doubt = "has day and month the other way round from earlier dates"
                self._say("mixed_dates", field, f"{day.text!r} {doubt}: {ADVICE}")

    def _from_numbers(self, cells: Cells, values: np.ndarray) -> Cells:
        """Turn times such as 20240315 into Unix time."""
        is_open = not (self._options.time_format or self._has_seen_times)
        if not is_open and self._format == "unix":
            return cells
        numbers = np.empty(len(values))
        _read_numbers(cells.offsets, cells.text, values, numbers)
        numbers = np.where(np.isnan(numbers), cells.numbers[values], numbers)
        if is_open and (np.isfinite(numbers).any() or np.diff(cells.offsets)[values].any()):
            self._find_format(numbers[np.isfinite(numbers)])
        if self._format == "unix":
            return cells
        seconds = unix_seconds(numbers, self._format)
        values, numbers = values[~np.isnan(seconds)], cells.numbers.copy()
        numbers[values] = seconds[~np.isnan(seconds)]
        return cells.with_strings(values, pa.nulls(len(values), pa.string()))._replace(
            numbers=numbers
        )

    @property
    def _format(self) -> str:
        return self._options.time_format or self._time_format or "unix"

    def _find_format(self, numbers: np.ndarray) -> None:
        """20240315 is Unix time too, so it takes a survey of the whole column to decide."""
        self._has_seen_times = True
        if self.survey and len(numbers) and not self._time_format:
            self._time_format = self.survey.time_format(numbers)
        elif self._format == "unix" and (fitting := fitting_format(numbers)):
            advice = f"if it is a date, give --time-format {fitting}"
            field = str(self._options.time)
            self._say("time_format", field, f"{numbers[0]:.15g} is read as Unix time: {advice}")

    def _say(self, kind: str, field: str, remark: str) -> None:
        if (kind, field) not in self._said and len(self._said) < MOST_FIELDS:
            self._said.add((kind, field))
            self.findings.add(Finding(kind, f"in {field[:60]!r}, {remark}", subject=field))

    def freeze(self) -> dict[str, Any]:
        orders = [(str(field), order) for field, order in self._day_first.copy().items()]
        return {"day_first": orders, "time_format": self._time_format}

    def restore(self, state: dict[str, Any]) -> None:
        """Add to what is known."""
        self._time_format = state["time_format"] or self._time_format
        for field, order in state["day_first"]:
            if field in self._day_first or len(self._day_first) < MOST_FIELDS:
                self._day_first[field] = order


@functools.cache
def _feature_pattern() -> re.Pattern[str]:
    return re.compile(AS_FEATURE, re.ASCII)


def _candidates(cells: Cells) -> np.ndarray:
    if cells.text.min(initial=ZERO) >= ZERO:  # No value has a separator.
        return np.empty(0, np.int64)
    flags = np.empty(len(cells.fields), bool)
    _flag_candidates(cells.offsets, cells.text, flags)
    return np.flatnonzero(flags)


@kernel
def _flag_candidates(offsets: np.ndarray, text: np.ndarray, flags: np.ndarray) -> None:
    for value in range(len(flags)):
        flags[value] = may_be_spelled_date(text, as_int(offsets[value]), as_int(offsets[value + 1]))


@kernel
def _read_numbers(
    offsets: np.ndarray, text: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for index, value in enumerate(values):
        start, end = trim(text, offsets[value], offsets[value + 1])
        out[index] = number_of(text, start, end)


def _with_values(cells: Cells, indices: np.ndarray, strings: pa.StringArray) -> Cells:
    """Give each of these cells a text of its own."""
    (offsets, text), items = text_of(strings), cells.items.copy()
    items[indices] = len(cells.fields) + np.arange(len(indices))
    return cells._replace(
        items=items,
        fields=np.append(cells.fields, cells.fields[cells.items[indices]]),
        numbers=np.append(cells.numbers, np.full(len(indices), np.nan)),
        offsets=np.append(cells.offsets, offsets[1:] + cells.offsets[-1]),
        text=np.append(cells.text[: cells.offsets[-1]], text[: offsets[-1]]),
    )
