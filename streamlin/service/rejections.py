"""Tells the user about rejected records, without flooding the log."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

LINES_PER_PERIOD = 10
PERIOD_SECONDS = 60.0

log = logging.getLogger(__name__)


class RejectionKeeper(Protocol):
    def rejected(self, reason: str, detail: str, where: str, /) -> None: ...


class RejectionLog:
    """Logs the first few rejections of each reason every minute, and hands them to `status`."""

    def __init__(self, status: RejectionKeeper | None = None) -> None:
        self._status = status
        self._seen: Counter[str] = Counter()
        self._period_start = time.monotonic()

    def note(self, rejections: Sequence[tuple[int, str, str]], place: Callable[[int], str]) -> None:
        """Report a batch's rejections. `place` words a position: "a.csv line 7", say."""
        if rejections and time.monotonic() - self._period_start > PERIOD_SECONDS:
            self._seen.clear()
            self._period_start = time.monotonic()
        for position, reason, detail in rejections:
            self._seen[reason] += 1
            if self._seen[reason] <= LINES_PER_PERIOD:
                where = place(position)
                log.warning("rejected %s (%s): %s", where, reason, printable(detail))
                if self._status:
                    self._status.rejected(reason, detail, where)
            elif self._seen[reason] == LINES_PER_PERIOD + 1:
                log.warning("further %s rejections in this minute are only counted", reason)


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal or forge a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
