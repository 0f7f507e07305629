"""Dates as people spell them, and times written as numbers that are not Unix time."""

import functools
import re
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlin.native.arrow import number_array, strings_of, values_of
from streamlin.settings.events import TimeFormat

_DAY, _YEAR = r"(?:[012]?\d|3[01])", r"(?:1[89]|2[01])\d\d"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_NTH = rf"{_DAY}(?:st|nd|rd|th|\.)?"
_DAYS = [
    rf"{_YEAR}(?:[-/]\d\d?[-/]\d\d?|\.\d\d\.\d\d)",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d|[0-3]\d\.[01]\d\.\d\d",
    rf"{_NTH}[-/ ]+{_MONTH}[-/ ,]+(?:{_YEAR}|\d\d)",
    rf"{_MONTH}[-/ ]+{_NTH}[-/ ,]+{_YEAR}",
    rf"{_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}",
]
_SPACE = "[\t\n\f\r \xa0\u1680\u2000-\u200a\u202f\u205f\u3000]*"
_CLOCK = (
    rf"(?:,? +(?:at )?|[t:])(?P<hour>[01]?\d|2[0-3]):(?P<rest>[0-5]\d(?::[0-6]\d(?:\.\d+)?)?)"
    rf"{_SPACE}(?:(?P<half>[ap])\.?m\.?)?{_SPACE}(?:utc|gmt|z)?(?P<zone>[-+]\d\d(?::?\d\d)?)?"
)


def _pattern(*days: str) -> str:
    weekday = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* +)?"
    return rf"(?i)^{_SPACE}{weekday}(?P<day>{'|'.join(days)})(?:{_CLOCK})?{_SPACE}$"


AS_FEATURE = _pattern(*_DAYS)
AS_TIME = _pattern(*_DAYS, rf"{_DAY}[-.]{_DAY}[-.]\d\d")
"""Among features, 12-10-15 and 1.2.10 are more likely codes."""

FORMATS = [name for name in get_args(TimeFormat) if name != "unix"]
SERIAL_OF_1970, SERIAL_OF_2050 = 25569, 54789
CENTURY_TURN = 69
"""As in POSIX, a year of two digits lies from 1969 to 2068."""


class Day(NamedTuple):
    """The part of a date before its time of day, as ISO 8601; empty if there is no such day."""

    text: str
    day_first: str
    month_first: str
    shows_day_first: bool | None
    """Set where the order of its numbers could have been either, and only one gives a date."""

    @property
    def is_ambiguous(self) -> bool:
        return self.day_first != self.month_first

    def iso(self, day_first: bool | None) -> str:
        if day_first is None:  # Nobody writes the month first with dots.
            return self.day_first if "." in self.text or not self.is_ambiguous else ""
        return self.day_first if day_first else self.month_first


@functools.lru_cache(1 << 16)
def _day(text: str) -> Day:
    from dateutil import parser

    whole = text
    if not re.search(r"\d{4}", text):
        whole = f"{text[:-2]}{19 if int(text[-2:]) >= CENTURY_TURN else 20}{text[-2:]}"
    numbers = re.match(r"(\d\d?)\D(\d\d?)\D", text)
    try:
        one, other = (parser.parse(whole, dayfirst=first) for first in (bool(numbers), False))
    except (ValueError, OverflowError):
        return Day(text, "", "", None)
    has_one_reading = numbers and one == other and one.day != one.month
    shows = one.day == int(numbers[1]) if numbers and has_one_reading else None
    return Day(text, one.date().isoformat(), other.date().isoformat(), shows)


class SpelledDates:
    """Strings that all match one of the patterns. Python reads only their distinct days."""

    def __init__(self, strings: pa.StringArray, pattern: str) -> None:
        self._parts = pc.extract_regex(strings, pattern)
        days = self._parts.field("day").dictionary_encode()
        self.days = list(map(_day, days.dictionary.to_pylist()))
        """In order of first appearance."""
        self.indices = values_of(days.indices, np.int32)

    def iso(self, day_first: bool | None, first_row: int = 0) -> pa.StringArray:
        """The order holds from `first_row` on. A date that cannot be read is null."""
        alone, ordered = ([day.iso(order) for day in self.days] for order in (None, day_first))
        indices = self.indices.copy()
        indices[first_row:] += 0 if day_first is None else len(self.days)
        days = strings_of(alone + ordered).take(number_array(indices))
        hour, rest, half, zone = map(self._parts.field, ("hour", "rest", "half", "zone"))
        nothing = pc.binary_slice(zone.view(pa.binary()), 0, 0).view(pa.string())
        hours = pc.binary_join_element_wise(hour, half, nothing).dictionary_encode()
        table = [_hour(text) for text in hours.dictionary.to_pylist()]
        hour = pc.coalesce(strings_of(table).take(hours.indices), nothing)
        return pc.binary_join_element_wise(days, hour, rest, zone, nothing)


def iso_of(match: re.Match[str], day_first: bool | None) -> tuple[Day, str]:
    """The same for one string, which Python reads sooner than Arrow has compiled the pattern."""
    parts, day = match.groupdict(""), _day(match["day"])
    iso = day.iso(day_first)
    return day, iso and iso + _hour(parts["hour"] + parts["half"]) + parts["rest"] + parts["zone"]


def _hour(text: str) -> str:
    """`3p` gives `T15:`."""
    if not text:
        return ""
    hour, half = int(text.rstrip("aApP")), text[-1].lower()
    return f"T{hour % 12 + 12 * (half == 'p') if half in 'ap' and hour <= 12 else hour:02}:"


def unix_seconds(numbers: np.ndarray, time_format: str) -> np.ndarray:
    """NaN for a number that is no date in this format."""
    if time_format == "spreadsheet":
        fits = (numbers >= SERIAL_OF_1970) & (numbers < SERIAL_OF_2050)
        return np.round((np.where(fits, numbers, np.nan) - SERIAL_OF_1970) * 86400)
    digits, year_digits = len(time_format), time_format.count("y")
    fits = (numbers >= 0) & (numbers < 10.0**digits) & (numbers == np.floor(numbers))
    padded = np.where(fits, numbers, 0).astype(np.int64) * 10 ** (year_digits + 10 - digits)
    month, day, hour, minute, second = (padded // 10**power % 100 for power in (8, 6, 4, 2, 0))
    year = padded // 10**10
    if year_digits == 2:
        year += np.where(year >= CENTURY_TURN, 1900, 2000)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    fits &= (year >= 1970) & (year < 2069) & (month >= 1) & (month <= 12)
    fits &= (days.astype("datetime64[M]") == months) & (hour < 24) & (minute < 60) & (second < 60)
    return np.where(
        fits, days.astype(np.int64) * 86400 + hour * 3600 + minute * 60 + second, np.nan
    )


def fitting_format(numbers: np.ndarray, share: float = 0.95) -> str | None:
    """The format of dates that nearly all these times have, if there is one."""
    for time_format in FORMATS:
        fits = ~np.isnan(unix_seconds(numbers, time_format))
        if time_format != "spreadsheet":  # Small counts of seconds would pass for 2000 to 2009.
            fits &= numbers >= 10.0 ** (len(time_format) - 1)
        if fits.any() and fits.mean() >= share:
            return time_format
    return None
