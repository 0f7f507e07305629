"""CSV and its kin.

pyarrow parses every block. Lines that it would misread or refuse go through Python's `csv` first,
one by one, and are written again in the regular way.
"""

import contextlib
import csv
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.layout import Layout
from streamlin.connectors.files.numbers import Numbers, matches
from streamlin.errors import UserError
from streamlin.events.batch import BadRecord, Rejection
from streamlin.events.limits import MAX_RECORD_BYTES, MAX_TEXT_BYTES
from streamlin.native.arrow import string_array, values_of

TOTALS = re.compile(rb'(?i)[\s",;|]*(grand |sub)?(totals?|sum|summe|gesamt):?[ "]*[\t,;|]')


class Unfinished(Exception):
    """The record's meaning depends on lines that are still to come."""


class Lines:
    """A block of whole lines."""

    def __init__(self, block: bytes, first: int, final: bool) -> None:
        self.block, self.first, self.final = block, first, final
        self.bytes = np.frombuffer(block, np.uint8)
        self.starts = np.append(0, np.flatnonzero(self.bytes == ord("\n")) + 1).astype(np.int32)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def span(self, start: int, stop: int) -> bytes:
        return self.block[self.starts[start] : self.starts[stop]]

    def text(self, line: int) -> str:
        return self.span(line, line + 1).decode()

    def count(self, character: str) -> np.ndarray:
        return np.diff(np.searchsorted(np.flatnonzero(self.bytes == ord(character)), self.starts))


class Delimited:
    """Reads the lines below a header into tables: of strings, but for the `floats` if they are."""

    def __init__(self, layout: Layout, header: bytes, numbers: Numbers, floats: set[str]) -> None:
        self._layout, self._header, self._numbers = layout, header, numbers
        self._delimiter, self._width = layout.delimiter, len(layout.names)
        self._blank = f' \t\n"{layout.delimiter}'.encode()
        delimiter = rf"\x{ord(layout.delimiter):02x}"
        cell = rf'("([^"\n]|"")*"| *([^" \n{delimiter}][^\n{delimiter}]*)?)'
        self._well_quoted = rf"^{cell}({delimiter}{cell})*\n$"
        self._kept = {str(i): name for i, name in enumerate(layout.names) if name is not None}
        self._columns = [str(index) for index in range(self._width)]
        self._parsing = arrow_csv.ParseOptions(
            delimiter=self._delimiter, quote_char=layout.quoted and '"', newlines_in_values=True
        )
        self._strings = self._converting(set())
        self._typed = self._converting(floats) if floats else None

    def read(self, blocks: Iterator[bytes]) -> Iterator[Chunk]:
        rest, first, final = b"", self._layout.lines_above + 1, False
        while not final:
            block = next(blocks, None)
            final = block is None
            lines = Lines(rest + (block or b""), first, final)
            check_utf8(lines.block, first)
            odd = self._odd_lines(lines)
            try:
                chunk, used = self._chunk(lines, odd)
            except pa.ArrowInvalid:
                odd |= (lines.count(self._delimiter) != self._width - 1) | (lines.count('"') > 0)
                chunk, used = self._chunk(lines, odd)
            rest, first = lines.span(used, len(lines)), first + used
            if chunk.end:
                yield chunk

    def _odd_lines(self, lines: Lines) -> np.ndarray:
        """Flag the lines that pyarrow would accept and misread."""
        odd = np.diff(lines.starts) > MAX_RECORD_BYTES
        starts = lines.bytes[lines.starts[:-1]].tobytes()
        strings = string_array(lines.starts, lines.bytes)
        if any(blank in starts for blank in self._blank):
            odd |= matches(strings, rf'^[\s"\x{ord(self._delimiter):02x}]*$')
        if self._layout.quoted and b'"' in lines.block:
            odd |= ~matches(strings, self._well_quoted)
        if self._header:
            for line in np.flatnonzero(np.diff(lines.starts) == len(self._header)).tolist():
                odd[line] |= starts[line] == self._header[0] and self._is_header(lines, line)
        if (units := self._layout.units_line) and 0 <= units - lines.first < len(lines):
            odd[units - lines.first] = True
        if (last := self._totals_line(lines)) is not None:
            odd[last] = True
        return odd

    def _is_header(self, lines: Lines, line: int) -> bool:
        """Files that were joined end to end repeat it."""
        return lines.span(line, line + 1) == self._header

    def _totals_line(self, lines: Lines) -> int | None:
        last = len(lines) - 1
        while last >= 0 and not lines.span(last, last + 1).strip(self._blank):
            last -= 1
        if last < 0 or not (found := TOTALS.match(lines.span(last, last + 1))):
            return None
        word = found[0].strip(self._blank).decode()
        return None if sum(word in row for row in self._layout.rows) > 1 else last

    def _chunk(self, lines: Lines, odd: np.ndarray) -> tuple[Chunk, int]:
        """The records of a block, and how many of its lines they use."""
        parts, bad, at, used = [], [], 0, len(lines)
        starts_record = np.ones(len(lines), bool)
        totals = self._totals_line(lines)
        for line in np.flatnonzero(odd).tolist():
            if line < at:
                continue
            cells, taken = None, 1
            try:
                if line == totals:
                    raise BadRecord("bad_row", "a row of totals") if lines.final else Unfinished
                cells, taken = self._record(lines, line)
            except BadRecord as error:
                bad.append(Rejection(lines.first + line, error.reason, str(error)))
            except Unfinished:
                used = line
                break
            parts += [lines.span(at, line), self._regular(cells) if cells else b""]
            at = line + taken
            starts_record[line + bool(cells) : at] = False
        text = b"".join([*parts, lines.span(at, used)])
        places = lines.first + np.flatnonzero(starts_record[:used])
        if not len(places):
            return Chunk([], places, bad), used
        return Chunk(self._table(text, places), places, bad), used

    def _table(self, text: bytes, places: np.ndarray) -> pa.Table:
        if self._numbers.may_be_in(text):
            return self._numbers.plain(self._parse(text, self._strings), places)
        if self._typed:
            # Only a short cut: a number means the same as its spelling, but for a spelled NaN.
            with contextlib.suppress(pa.ArrowInvalid):
                table = self._parse(text, self._typed)
                if not ((b"n" in text or b"N" in text) and _has_nan(table)):
                    return table
        table = self._parse(text, self._strings)
        self._typed = None
        return table

    def _converting(self, floats: set[str]) -> arrow_csv.ConvertOptions:
        kept = self._kept.items()
        return arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types={
                key: pa.float64() if name in floats else pa.string() for key, name in kept
            },
            include_columns=list(self._kept),
            null_values=[""],
        )

    def _parse(self, text: bytes, converting: arrow_csv.ConvertOptions) -> pa.Table:
        reading = arrow_csv.ReadOptions(
            use_threads=False, block_size=len(text) + 1, column_names=self._columns
        )
        table = arrow_csv.read_csv(pa.BufferReader(text), reading, self._parsing, converting)
        return table.rename_columns(list(self._kept.values()))

    def _regular(self, cells: list[str]) -> bytes:
        if self._layout.quoted:
            cells = ['"' + cell.replace('"', '""') + '"' for cell in cells]
        return f"{self._delimiter.join(cells)}\n".encode()

    def _record(self, lines: Lines, line: int) -> tuple[list[str] | None, int]:
        """The cells of the record that starts here, if there is one, and its number of lines."""
        text = lines.span(line, line + 1)
        if len(text) > MAX_RECORD_BYTES:
            raise BadRecord("too_large", f"the line is over {MAX_RECORD_BYTES >> 20} MiB")
        if lines.first + line == self._layout.units_line:
            raise BadRecord("bad_row", "a row of units or notes, not of values")
        if not text.strip(self._blank) or self._is_header(lines, line):
            return None, 1
        for cells, taken in self._readings(lines, line):
            if len(cells) >= self._width and not "".join(cells[self._width :]).strip():
                return cells[: self._width], taken
        raise BadRecord("bad_row", f"{len(cells)} cells, where the table has {self._width} columns")

    def _readings(self, lines: Lines, line: int) -> Iterator[tuple[list[str], int]]:
        """The ways to read a record's quote marks, the likeliest first."""
        text = lines.text(line)
        if not self._layout.quoted:
            yield text[:-1].split(self._delimiter), 1
            return
        for escape in (None, "\\") if '\\"' in text else (None,):
            reader = self._reader(self._continued(lines, line), strict=True, escapechar=escape)
            try:
                cells = next(reader)
            except csv.Error:
                continue
            # Tab-separated files seldom quote: two stray marks must not swallow the rows between.
            spanned = (lines.text(line + step) for step in range(reader.line_num))
            rows = self._delimiter == "\t" and all(
                s.count("\t") == self._width - 1 for s in spanned
            )
            if reader.line_num == 1 or not rows:
                yield cells, reader.line_num
        literal = (cell.strip() for cell in text.split(self._delimiter))
        yield [cell[1:-1] if cell[:1] == '"' == cell[1:][-1:] else cell for cell in literal], 1
        yield next(self._reader(iter([text[:-1]]))), 1

    def _reader(self, lines: Iterator[str], **dialect: Any) -> Any:
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, **dialect)

    def _continued(self, lines: Lines, first: int) -> Iterator[str]:
        """The lines that one record could span."""
        closings = 0
        for line in range(first, len(lines)):
            if lines.starts[line] - lines.starts[first] > MAX_TEXT_BYTES or closings > self._width:
                return
            text = lines.text(line)
            closings += '"' in text.replace('""', "").replace('\\"', "")
            yield text
        if not lines.final:
            raise Unfinished


def _has_nan(table: pa.Table) -> bool:
    floats = (column.chunk(0) for column in table.columns if column.type == pa.float64())
    return any(math.isnan(values_of(column, np.float64).min()) for column in floats)


def check_utf8(block: bytes, first_line: int) -> None:
    try:
        block.isascii() or block.decode()
    except UnicodeDecodeError as error:
        line = first_line + block.count(b"\n", 0, error.start)
        raise UserError(
            f"line {line:,} is not UTF-8 (byte 0x{block[error.start]:02x}): name the file's "
            "encoding with --encoding, such as cp1252 for Western Windows"
        ) from None
