"""Times, durations and thresholds, as the notices and the summary write them."""

import math
from datetime import UTC, datetime

from streamlin.settings.base import SECONDS_PER_UNIT

UNITS = {"d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
FIRST_DATE, LAST_DATE = 1e8, datetime(9999, 1, 1, tzinfo=UTC).timestamp()
"""A time before 1973 counts from the start of some recording, and is no date."""


def time_words(seconds: float) -> str:
    if not FIRST_DATE < seconds < LAST_DATE:
        return f"time {seconds:,.0f}"
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"


def threshold_words(threshold: float) -> str:
    """With three significant digits in its distance from 0 or 1."""
    distance = max(min(threshold, 1 - threshold), 1e-12)
    return f"{threshold:.{2 - math.floor(math.log10(distance))}f}".rstrip("0")


def duration_words(seconds: float) -> str:
    unit = next((unit for unit in UNITS if seconds >= 2 * SECONDS_PER_UNIT[unit]), "s")
    return f"{seconds / SECONDS_PER_UNIT[unit]:,.0f} {UNITS[unit]}"
