"""Reads ahead in the files, to settle how a column spells its dates."""

import logging
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from streamlin.decode.batches import BatchMaker
from streamlin.decode.decoder import Decoder
from streamlin.errors import UserError
from streamlin.events.dates import ADVICE, Dates
from streamlin.events.spelled_dates import Day, fitting_format
from streamlin.service.files.feed import Feed
from streamlin.settings.pipeline import Settings

TIMES_TO_READ = 1 << 20
"""As many rows as a spreadsheet holds."""

log = logging.getLogger(__name__)


class _Recorder:
    """A survey that settles nothing, and only notes what it is shown."""

    def __init__(self) -> None:
        self.shown: dict[str, dict[bool, str]] = defaultdict(dict)
        """For each field and order, a date that can be read only so."""
        self.times: list[np.ndarray] = []

    def day_first(self, field: str, days: list[Day], saved: bool | None) -> bool | None:
        for day in days:
            if day.shows_day_first is not None:
                self.shown[field].setdefault(day.shows_day_first, day.text)
        return None

    def time_format(self, numbers: np.ndarray) -> str | None:
        self.times.append(numbers)
        return None


class FileSurvey:
    def __init__(self, feed: Feed, settings: Settings) -> None:
        self._feed, self._settings = feed, settings
        self._recorder, self._has_read_all = _Recorder(), False

    def day_first(self, field: str, days: list[Day], saved: bool | None) -> bool | None:
        """What these files show counts for more than what earlier ones did."""
        self._recorder.day_first(field, days, saved)
        shown = self._recorder.shown[field]
        unsure = next((day.text for day in days if day.is_ambiguous), None)
        if unsure and not (shown or self._has_read_all):
            self._has_read_all = not any(shown for _ in self._read_ahead())
        if len(shown) > 1:
            raise UserError(
                f"{field!r} has dates with the day first ({shown[True]}) and with the month first "
                f"({shown[False]}): rewrite them, or {ADVICE} for those that read both ways"
            )
        if unsure and not shown and saved is None and "." not in unsure:
            raise UserError(
                f"{field!r} holds {unsure!r}, and no date in {self._feed.names} shows whether the "
                f"day or the month comes first: {ADVICE}"
            )
        return next(iter(shown), saved)

    def time_format(self, numbers: np.ndarray) -> str | None:
        if not fitting_format(numbers, share=0):
            return "unix"
        times = self._recorder.times = []
        for _ in self._read_ahead():
            if sum(map(len, times)) > TIMES_TO_READ or (
                times and not fitting_format(times[-1], 0.5)
            ):
                break
        if found := fitting_format(np.concatenate(times or [numbers])):
            log.warning(
                "%r is read as %s dates: if it counts seconds, give --time-format unix",
                *(self._settings.events.time, found),
            )
        return found or "unix"

    def _read_ahead(self) -> Iterator[None]:
        """Show the recorder the files from their start, a chunk at each step."""
        events = self._settings.events
        for source in self._feed.inputs:
            for chunk in () if source.is_pipe else source.again().chunks():
                # With no memory, so that it asks about every chunk.
                dates = Dates(events)
                dates.survey = self._recorder
                dates.features(chunk.decode(Decoder(events, BatchMaker(events, dates))).cells)
                yield
