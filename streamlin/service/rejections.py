"""Tells the user about rejected records, without flooding the log."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from streamlin.findings import printable
from streamlin.monitor.status import EXAMPLES_PER_REASON, Status

LINES_PER_PERIOD = 10
PERIOD_SECONDS = 60.0

log = logging.getLogger(__name__)


class RejectionLog:
    """Logs the first few rejections of each reason every minute. `status` gets the latest few."""

    def __init__(self, status: Status | None = None) -> None:
        self._status = status
        self._seen: Counter[str] = Counter()
        self._period_start = time.monotonic()

    def note(
        self,
        rejections: Sequence[tuple[int, str, str]],
        place: Callable[[int], str],
        quote: Callable[[int], bytes | str | None] = lambda _: None,
    ) -> None:
        """`place` words a position ("a.csv line 7", say), and `quote` gives the record there."""
        if rejections and time.monotonic() - self._period_start > PERIOD_SECONDS:
            self._seen.clear()
            self._period_start = time.monotonic()
        by_reason = defaultdict(list)
        for position, reason, detail in rejections:
            by_reason[reason].append((position, detail))
            self._seen[reason] += 1
            if self._seen[reason] <= LINES_PER_PERIOD:
                log.warning("rejected %s (%s): %s", place(position), reason, printable(detail))
            elif self._seen[reason] == LINES_PER_PERIOD + 1:
                log.warning("further %s rejections in this minute are only counted", reason)
        if self._status:
            for reason, examples in by_reason.items():
                for position, detail in examples[-EXAMPLES_PER_REASON:]:
                    self._status.rejected(reason, detail, place(position), quote(position))
