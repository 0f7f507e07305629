"""What a piece of text spells: a missing value, a number, a date, a time of day or JSON."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from streamlin.native.compile import inline, intrinsic, routine
from streamlin.native.text import EACH_BYTE, HIGH_BITS, trim, word_at, write_integer

LONGEST_NUMBER = 400
EXACT_INTEGERS = 1 << 53
EXACT_POWERS = np.array([float(10**power) for power in range(23)])
FINER_UNITS_FROM = 1e11
"""A time this large would lie past the year 5000, so its unit is a thousand times finer."""
MONTH_DAYS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
ZERO, NINE, PLUS, MINUS, POINT, COLON = b"09+-.:"

_strtod: Any = types.ExternalFunction(
    "strtod", types.float64(types.CPointer(types.uint8), types.intp)
)


def _word(text: str) -> int:
    return int.from_bytes(text.encode(), "big")


MISSING_WORDS = (
    *("?", "na", "n/a", "#n/a", "nan", "null"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
MISSING = tuple(_word(word) for word in MISSING_WORDS if len(word) <= 4)
SPREADSHEET_ERRORS = tuple(_word(word) for word in MISSING_WORDS if len(word) > 4)
INFINITE = tuple(map(_word, ("inf", "infinity")))
MORNING, AFTERNOON = ((_word(f"{half}m"), _word(f"{half}.m.")) for half in "ap")
TRUE, FALSE, UTC = _word("true"), _word("false"), _word("utc")


@intrinsic
def _number_buffer(typing_context: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, cgutils.int8_t, size=LONGEST_NUMBER + 32)

    return types.CPointer(types.uint8)(), generate


@inline
def _short_word(text: np.ndarray, start: int, end: int) -> int:
    """Up to eight bytes in lower case, as one integer."""
    word = 0
    if end - start <= 8:
        for at in range(start, end):
            word = word << 8 | text[at] | (32 if 65 <= text[at] <= 90 else 0)
    return word


@inline
def is_missing(text: np.ndarray, start: int, end: int) -> bool:
    if start < end and text[np.uint64(start)] == ord("#") and end - start > 4:
        return _short_word(text, start, end) in SPREADSHEET_ERRORS
    return start == end or (end - start <= 4 and _short_word(text, start, end) in MISSING)


@inline
def _digits(text: np.ndarray, at: int, end: int, value: int) -> tuple[int, int]:
    """Read digits onto `value`, which stops growing once it cannot be exact."""
    while at < end and ZERO <= text[at] <= NINE:
        if value < EXACT_INTEGERS:
            value = value * 10 + (text[at] - ZERO)
        at += 1
    return at, value


@inline
def number_of(text: np.ndarray, start: int, end: int) -> float:
    """The decimal number or boolean that trimmed text spells; otherwise NaN."""
    if start == end:
        return math.nan
    sign = -1.0 if text[start] == MINUS else 1.0
    first = start + (text[start] == MINUS or text[start] == PLUS)
    if first < end and text[first] > NINE:
        if (text[first] | 32) not in (ord("t"), ord("f"), ord("i")):
            return math.nan
        word = _short_word(text, start, end)
        if word in (TRUE, FALSE):
            return 1.0 if word == TRUE else 0.0
        return math.inf if _short_word(text, first, end) in INFINITE else math.nan
    point, mantissa = _digits(text, first, end, np.int64(0))
    last, exponent = point, 0
    if point < end and text[point] == POINT:
        last, mantissa = _digits(text, point + 1, end, mantissa)
        exponent = point + 1 - last
    if point == first and exponent == 0:
        return math.nan
    if last < end:
        if text[last] | 32 != ord("e") or last + 1 == end:
            return math.nan
        power_start = last + 1 + (text[last + 1] == MINUS or text[last + 1] == PLUS)
        power_end, power = _digits(text, power_start, end, np.int64(0))
        if power_end < end or power_end == power_start:
            return math.nan
        exponent += -power if text[last + 1] == MINUS else power
    if mantissa < EXACT_INTEGERS and abs(exponent) < len(EXACT_POWERS):
        # Both operands are exact, so one operation rounds correctly.
        scale = EXACT_POWERS[abs(exponent)]
        return sign * (mantissa / scale if exponent < 0 else mantissa * scale)
    return sign * _long_number(text, first, last, exponent)


@routine
def _long_number(text: np.ndarray, start: int, end: int, exponent: int) -> float:
    """Let the C library round it, without the point, whose spelling depends on the locale."""
    if end - start > LONGEST_NUMBER:
        return math.nan
    buffer, size = _number_buffer(), 0
    for at in range(start, end):
        buffer[size] = text[at]
        size += text[at] != POINT
    buffer[size] = ord("e")
    buffer[write_integer(np.uint64(abs(exponent)), exponent < 0, buffer, size + 1)] = 0
    return _strtod(buffer, 0)


@routine
def _field(text: np.ndarray, at: int, size: int, end: int) -> int:
    """A run of exactly `size` digits, or -1."""
    after, value = _digits(text, at, min(at + size, end), np.int64(0))
    return value if after == at + size else -1


@inline
def may_be_timestamp(text: np.ndarray, start: int, end: int) -> bool:
    return end - start >= 10 and text[start + 4] == MINUS and text[start + 7] == MINUS


@routine
def timestamp_of(text: np.ndarray, start: int, end: int) -> tuple[float, float]:
    """ISO 8601 as seconds since 1970 on its own clock, and that clock's lead on UTC; or NaN."""
    invalid = (math.nan, math.nan)
    if not may_be_timestamp(text, start, end):
        return invalid
    two = np.int64(2)
    year = _field(text, start, two + two, end)
    month, day = _field(text, start + 5, two, end), _field(text, start + 8, two, end)
    if year < 1 or not 1 <= month <= 12 or not 1 <= day <= MONTH_DAYS[month - 1]:
        return invalid
    if (month, day) == (2, 29) and (year % 4 or (year % 100 == 0 and year % 400)):
        return invalid
    # Years that start in March put the leap day last.
    year, month = year - (month < 3), (month + 9) % 12
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day
    seconds, lead, at = (days - 719469) * 86400.0, 0.0, start + 10
    if at == end:
        return seconds, lead
    hour, minute = _field(text, at + 1, two, end), _field(text, at + 4, two, end)
    if not (0 <= hour < 24 and 0 <= minute < 60 and text[at + 3] == COLON):
        return invalid
    seconds, at = seconds + hour * 3600 + minute * 60, at + 6
    if at < end and text[at] == COLON:
        after = at + 1
        while after < end and (ZERO <= text[after] <= NINE or text[after] == POINT):
            after += 1
        seconds, at = seconds + number_of(text, at + 1, after), after
    at += at < end and text[at] == 32
    if at < end and (text[at] == PLUS or text[at] == MINUS) and end - at in (3, 5, 6):
        hour = _field(text, at + 1, two, end)
        minute = _field(text, end - 2, two, end) if end - at > 3 else 0
        if min(hour, minute) < 0:
            return invalid
        lead = (hour * 3600.0 + minute * 60) * (-1 if text[at] == MINUS else 1)
    elif at < end and _short_word(text, at, end) not in (ord("z"), UTC):
        return invalid
    return seconds, lead


@inline
def hour_of(text: np.ndarray, start: int, end: int) -> int:
    """The hour of a time of day, such as 21:30:05.2+01:00 or 9:30 PM; otherwise -1."""
    if not 4 <= end - start <= 24 or COLON not in (text[start + 1], text[start + 2]):
        return -1
    at, hour = _digits(text, start, end, np.int64(0))
    if at == start or hour > 23 or not 0 <= _field(text, at + 1, np.int64(2), end) < 60:
        return -1
    while at < end and text[at] <= COLON:
        at += 1
    word = _short_word(text, at, end)
    if word in MORNING + AFTERNOON:
        return hour % 12 + 12 * (word in AFTERNOON)
    is_zone = word in (ord("z"), UTC)
    return hour if at == end or is_zone else -1


@routine
def time_of(number: float, text: np.ndarray, start: int, end: int) -> tuple[float, float]:
    """Like `timestamp_of`, for a value that may also be Unix time in any unit."""
    if may_be_timestamp(text, start, end):
        return timestamp_of(text, start, end)
    if start < end:
        number = number_of(text, start, end)
    unit = 1.0
    while unit < 1e9 and abs(number) >= FINER_UNITS_FROM * unit:
        unit *= 1000
    return number / unit, 0.0


@inline
def may_be_json(text: np.ndarray, start: int, end: int) -> bool:
    """A quick test that passes every array and object, and little other text."""
    start, end = trim(text, start, end)
    # With bit 5 set, [ and ] become { and }. Each closing bracket lies two after its opening one.
    if end - start < 2 or text[start] | 32 != ord("{") or text[end - 1] != text[start] + 2:
        return False
    second = text[start + 1] | 32
    if text[start] == ord("{"):
        return text[start + 1] <= 32 or second in (ord('"'), ord("}"))
    # A letter can only start true, false, null, NaN or Infinity.
    return not ord("a") <= second <= ord("z") or second in (ord("t"), ord("f"), ord("n"), ord("i"))


@inline
def may_be_spelled_date(text: np.ndarray, start: int, end: int) -> bool:
    """A quick test that passes every date that is not in ISO form, and little other text."""
    if not 6 <= end - start <= 48:
        return False
    first, second = word_at(text, start, end), word_at(text, min(start + 8, end), end)
    # Every separator lies below "0", and only such a byte gains its high bit here.
    zeros = np.uint64(ZERO * EACH_BYTE)
    if not ((first - zeros) & ~first | (second - zeros) & ~second) & HIGH_BITS:
        return False
    return _has_date_parts(text, start, end)


@routine
def _has_date_parts(text: np.ndarray, start: int, end: int) -> bool:
    """Two separators, and two runs of digits of which the first is short and comes early."""
    separators = runs = 0
    at = start
    while at < end and (runs or at - start < 24):
        after = _digits(text, at, end, np.int64(0))[0]
        if after - at > 4 and runs < 2:
            return False
        runs, separators = runs + (after > at), separators + (text[at] < ZERO)
        at = max(after, at + 1)
    return runs >= 2 and separators >= 2 and math.isnan(timestamp_of(text, start, end)[0])
