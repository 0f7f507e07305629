"""Numbers as spreadsheets and other countries write them: 1.234,5 or ($12.50) or 7%."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamlin.errors import UserError
from streamlin.events.values import MISSING_WORDS
from streamlin.native.arrow import (
    number_array,
    single_array,
    string_array,
    strings_of,
    text_of,
    values_of,
)

CURRENCY = "[$£¥€₹]"
BLANK = r"(?i)^\s*(\?|-|#?n/?a|nan|null)?\s*$"
SPELLED_MISSING = rf"(?i)^\s*({'|'.join(map(re.escape, MISSING_WORDS))}|\s)\s*$"
PLAIN = {".": r"^\s*(-?\d+(\.\d+)?)?\s*$", ",": r"^\s*(-?\d+(,\d+)?)?\s*$"}
ENOUGH_ROWS = 50
"""To decide that a column holds text. A slow pipe gives fewer at a time."""
PLAIN_BYTES = b"0123456789.-+eE "
PLAIN_LOOKING = re.compile(rb'\d \d{3}|\d-["\t;|,\r\n]')
"""Formats such as 1 234 and 12-, which use only the bytes of plain numbers."""


def _formatted(mark: str) -> str:
    digit, space = r"\p{Nd}", r"[\s\p{Zs}]*"
    group = rf"[{'.' if mark == ',' else ','}'\x{{2019}}\p{{Zs}}]"
    lakhs = r"(,\d\d)*" if mark == "." else ""
    grouped = rf"[1-9]\d{{0,2}}{lakhs}({group}\d{{3}})+"
    fraction = rf"[{mark}\x{{ff0e}}]{digit}+"
    number = rf"(({grouped}|{digit}+)({fraction})?|{fraction})([eE][-+]?\d+)?"
    sign = r"[-+\x{2212}\x{ff0d}]?"
    amount = rf"({CURRENCY}{space})?{sign}{number}({space}(%|{CURRENCY}))?"
    return rf"^{space}({sign}{amount}|{amount}-|({CURRENCY}{space})?\({amount}\)){space}$"


FORMATTED = {mark: _formatted(mark) for mark in ".,"}


class MarkEvidence(NamedTuple):
    """What some cells say about their decimal mark."""

    is_text: bool
    points: int
    commas: int
    unsure: int | None
    """The first row that reads either way, as 1,234 does."""


class Numbers:
    """Rewrites the formatted numbers of a file's columns of numbers in the plain way."""

    def __init__(self, delimiter: str, decimal: str | None, verbatim: set[str]) -> None:
        self._delimiter, self._verbatim = delimiter, verbatim
        self._stated = {"point": ".", "comma": ",", None: None}[decimal]
        self._file_mark = self._stated
        self._marks: dict[str, str] = {}
        """The columns that are settled: each one's decimal mark, or "" for text."""
        self._has_plain_looking: bool | None = None

    def may_be_in(self, block: bytes) -> bool:
        """Most blocks show at a glance that they hold no formatted number."""
        if self._has_plain_looking is None:
            self._has_plain_looking = bool(PLAIN_LOOKING.search(block, 0, 1 << 16))
        signs = b"$%('\"" if self._delimiter == "," else b"$%(',"
        return self._may_be_anywhere or not block.isascii() or any(sign in block for sign in signs)

    @property
    def _may_be_anywhere(self) -> bool:
        """Whether even a cell with no unusual character may be formatted, as 1 234 or 1.234."""
        return self._has_plain_looking or self._file_mark == ","

    def may_be_among(self, table: pa.Table) -> bool:
        """Whether a table's strings might be rewritten, if its other columns are plain numbers."""
        return self._may_be_anywhere or any(
            _has_signs(single_array(table[name]))
            for name, kind in zip(table.column_names, table.schema.types, strict=True)
            if kind == pa.string() and self._marks.get(name) != "" and name not in self._verbatim
        )

    @property
    def rewritten(self) -> set[str]:
        return {name for name, mark in self._marks.items() if mark}

    def plain(self, table: pa.Table, lines: np.ndarray) -> pa.Table:
        columns = dict(zip(table.column_names, map(single_array, table.columns), strict=True))
        open_columns = {
            name: column
            for name, column in columns.items()
            if self._marks.get(name) != "" and name not in self._verbatim
        }
        odd = [
            name
            for name, column in open_columns.items()
            if self._may_be_anywhere or _has_signs(column)
        ]
        found = {name: _evidence(columns[name]) for name in odd if name not in self._marks}
        has_commas = any(one.commas or one.unsure is not None for one in found.values())
        if has_commas and self._file_mark is None:
            found = {name: _evidence(column) for name, column in open_columns.items()}
            self._file_mark = self._decide(found, columns, lines)
            odd = list(open_columns)
        for name in odd:
            if mark := self._marks[name] if name in self._marks else self._mark(name, found[name]):
                columns[name] = _rewritten(columns[name], mark)
            elif len(table) < ENOUGH_ROWS:
                del self._marks[name]
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _decide(
        self, found: dict[str, MarkEvidence], columns: dict[str, pa.Array], lines: np.ndarray
    ) -> str:
        """The decimal mark of the whole file."""
        points = sum(evidence.points for evidence in found.values())
        commas = sum(evidence.commas for evidence in found.values())
        if points or commas:
            return "." if points > commas or (points and self._delimiter == ",") else ","
        if self._delimiter == ";":  # Spreadsheets choose it where the comma is the decimal mark.
            return ","
        name, row = next((name, e.unsure) for name, e in found.items() if e.unsure is not None)
        raise UserError(
            f"line {lines[row]:,}: the comma in {columns[name][row].as_py()!r} may mark decimals "
            "or thousands: give --decimal comma or --decimal point"
        )

    def _mark(self, name: str, evidence: MarkEvidence) -> str:
        """A column's own cells count for more than the rest of the file."""
        if evidence.is_text:
            self._marks[name] = ""
        elif self._stated:
            self._marks[name] = self._stated
        elif evidence.points > evidence.commas:
            self._marks[name] = "."
        elif evidence.commas and self._delimiter != ",":
            self._marks[name] = ","
        elif self._file_mark:
            self._marks[name] = self._file_mark
        return self._marks.get(name, ".")


def plain_floats(strings: pa.StringArray) -> pa.Array | None:
    """None unless each cell is empty or a number as Arrow reads it, but not NaN."""
    try:
        numbers = string_array(*text_of(strings)).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return None if np.isnan(values_of(numbers, np.float64)).any() else numbers


def as_floats(strings: pa.StringArray) -> pa.Array:
    """The strings as numbers, unless one is text. A spelled missing value becomes infinity, which
    is missing too and, unlike an empty cell, shows that the row is an event."""
    if (numbers := plain_floats(strings)) is None:
        spelled = pc.replace_substring_regex(strings, SPELLED_MISSING, "inf")
        numbers = plain_floats(pc.ascii_trim_whitespace(spelled))
    return strings if numbers is None else numbers


def _has_signs(column: pa.StringArray) -> bool:
    return bool(text_of(column)[1].tobytes().translate(None, PLAIN_BYTES))


def matches(column: pa.Array, pattern: str) -> np.ndarray:
    return flags_of(pc.match_substring_regex(column, pattern))


def flags_of(flags: pa.BooleanArray) -> np.ndarray:
    bits = np.frombuffer(flags.buffers()[1], np.uint8)
    return np.unpackbits(bits, count=len(flags), bitorder="little").view(bool)


def _evidence(column: pa.StringArray) -> MarkEvidence:
    point, comma = (matches(column, FORMATTED[mark]) for mark in ".,")
    if 2 * np.count_nonzero(point | comma) < np.count_nonzero(~matches(column, BLANK)):
        return MarkEvidence(True, 0, 0, None)
    has_comma = matches(column, ",")
    unsure = np.flatnonzero(point & comma & has_comma)
    points, commas = np.count_nonzero(point & ~comma), np.count_nonzero(comma & ~point & has_comma)
    return MarkEvidence(False, int(points), int(commas), int(unsure[0]) if len(unsure) else None)


def _rewritten(column: pa.StringArray, mark: str) -> pa.StringArray:
    plain = matches(column, PLAIN[mark])
    result = pc.replace_substring(column, ",", ".") if mark == "," else column
    if plain.all():
        return result
    rows = np.flatnonzero(~plain)
    others = column.take(number_array(rows))
    cells = zip(others.to_pylist(), matches(others, FORMATTED[mark]).tolist(), strict=True)
    spelled = strings_of(_spell(cell, mark) if fits else cell for cell, fits in cells)
    sources = np.arange(len(column))
    sources[rows] = len(column) + np.arange(len(rows))
    return pa.concat_arrays([result, spelled]).take(number_array(sources))


def _spell(cell: str, mark: str) -> str:
    text = unicodedata.normalize("NFKC", cell).lower().replace("\N{MINUS SIGN}", "-")
    digits, _, exponent = re.sub(rf"[^\de{mark}-]", "", text).strip("-").partition("e")
    negative = "(" in text or "-" in text.replace("e-", "")
    power = int(exponent[:9] or 0) - 2 * ("%" in text)
    return "-" * negative + digits.replace(",", ".") + (f"e{power}" if power else "")
