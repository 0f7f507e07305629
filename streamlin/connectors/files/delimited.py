"""CSV and its kin.

pyarrow parses every block. An *odd* line is one that it would misread or refuse. Those go through
Python's `csv` first, one by one, and are written again in the regular way.
"""

import contextlib
import copy
import csv
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.layout import TableLayout, lacks_label
from streamlin.connectors.files.numbers import Numbers, as_floats, flags_of, matches, plain_floats
from streamlin.connectors.files.streams import check_utf8, line_feeds
from streamlin.events.batch import BadRecord, Rejection
from streamlin.events.limits import MAX_RECORD_BYTES
from streamlin.native.arrow import single_array, string_array, values_of

TOTALS = re.compile(rb'(?i)[\s",;|]*(grand |sub)?(totals?|sum|summe|gesamt):?[ "]*[\t,;|]')
FLOAT, STRING = pa.float64(), pa.string()
TWO_THREADS_BYTES = 1 << 20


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

    def joined(self, bounds: np.ndarray) -> "Lines":
        """The lines from each of the `bounds` up to the next, as one line each."""
        joined = copy.copy(self)
        joined.starts = self.starts[bounds]
        return joined

    def has_lone_return(self) -> bool:
        at_ends = self.bytes.take(self.starts[1:] - 2, mode="clip") == ord("\r")
        return b"\r" in self.block and np.count_nonzero(self.bytes == ord("\r")) > at_ends.sum()


class Delimited:
    """Reads the lines below a header into tables, of floats where `features` hold numbers."""

    def __init__(
        self, layout: TableLayout, header: bytes, numbers: Numbers, features: set[str]
    ) -> None:
        self._layout, self._header, self._numbers = layout, header, numbers
        self._delimiter, self._width = layout.delimiter, len(layout.names)
        self._blank = f' \t\r\n"{layout.delimiter}'.encode()
        delimiter = rf"\x{ord(layout.delimiter):02x}"
        cell = rf'("([^"]|"")*"| *([^" \r\n{delimiter}][^\r\n{delimiter}]*)?)'
        self._well_quoted = rf"^{cell}({delimiter}{cell})*\r?\n$"
        self._kept = {str(i): name for i, name in enumerate(layout.names) if name is not None}
        self._columns = [str(index) for index in range(self._width)]
        self._features = features
        self._numeric = features.intersection(layout.numeric())
        """The columns that are expected to hold numbers."""
        self._parsed = set(self._numeric)
        """Those that have held nothing else, which pyarrow converts as it parses."""

    def read(self, blocks: Iterator[bytes]) -> Iterator[Chunk]:
        rest, first, final = b"", self._layout.lines_above + 1, False
        while not final:
            block = next(blocks, None)
            final = block is None
            lines = Lines(rest + (block or b""), first, final)
            if not self._has_quotes(lines.block) and lines.has_lone_return():
                lines = Lines(next(line_feeds([lines.block])), first, final)
            check_utf8(lines.block, first)
            odd = self._odd_lines(lines)
            try:
                chunk, used = self._chunk(lines, odd, self._regular_bounds(lines, odd))
            except pa.ArrowInvalid:
                odd |= (lines.count(self._delimiter) != self._width - 1) | (lines.count('"') > 0)
                chunk, used = self._chunk(lines, odd, np.zeros(1, int))
            rest, first = lines.span(used, len(lines)), first + used
            if chunk.end:
                # Lines left over at the end lack a closing quote mark, which may yet be written.
                yield from replace(chunk, tail="record" if final else None).parts()

    def _has_quotes(self, text: bytes) -> bool:
        return self._layout.quoted and b'"' in text

    def _odd_lines(self, lines: Lines) -> np.ndarray:
        """Flag the lines that pyarrow would accept and misread."""
        odd = np.diff(lines.starts) > MAX_RECORD_BYTES
        starts = lines.bytes[lines.starts[:-1]].tobytes()
        strings = string_array(lines.starts, lines.bytes)
        if any(blank in starts for blank in self._blank):
            odd |= matches(strings, rf'^[\s"\x{ord(self._delimiter):02x}]*$')
        if self._has_quotes(lines.block):
            odd |= ~matches(strings, self._well_quoted)
        if self._header:
            odd |= flags_of(pc.starts_with(strings, self._header))
        if (units := self._layout.units_line) and 0 <= units - lines.first < len(lines):
            odd[units - lines.first] = True
        if (last := self._totals_line(lines)) is not None:
            odd[last] = True
        return odd

    def _regular_bounds(self, lines: Lines, odd: np.ndarray) -> np.ndarray:
        """The lines at which the block's records start, up to the first record that is odd.

        A line is odd by itself if a quoted cell goes on in the next. Judging such lines together
        spares a valid file Python's `csv`.
        """
        if not (odd.any() and self._has_quotes(lines.block)):
            return np.zeros(1, int)
        bounds = np.append(0, np.flatnonzero(np.cumsum(lines.count('"')) % 2 == 0) + 1)
        return bounds[: np.append(self._odd_lines(lines.joined(bounds)), True).argmax() + 1]

    def _totals_line(self, lines: Lines) -> int | None:
        last = len(lines) - 1
        while last >= 0 and not lines.span(last, last + 1).strip(self._blank):
            last -= 1
        if last < 0 or not TOTALS.match(lines.span(last, last + 1)):
            return None
        cells = [cell.strip() for cell in self._loose_cells(lines.text(last))]
        others = [row for row in self._layout.rows if row != cells]
        return last if lacks_label(cells, others, self._layout.label_column) else None

    def _chunk(self, lines: Lines, odd: np.ndarray, bounds: np.ndarray) -> tuple[Chunk, int]:
        """The records of a block, and how many of its lines they use. See `_regular_bounds`."""
        parts, bad, at, used = [], [], 0, len(lines)
        starts_record = np.ones(len(lines), bool)
        starts_record[: bounds[-1]], starts_record[bounds[:-1]] = False, True
        totals = self._totals_line(lines)
        for line in (np.flatnonzero(odd[bounds[-1] :]) + bounds[-1]).tolist():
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
        positions = lines.first + np.flatnonzero(starts_record[:used])
        if not len(positions):
            return Chunk([], positions, bad), used
        return Chunk(self._table(text, positions), positions, bad), used

    def _table(self, text: bytes, positions: np.ndarray) -> pa.Table:
        """A number means the same as a float and as text, so floats only add speed. They are
        parsed again as text if some may be formatted, or spell NaN, which is not an empty cell."""
        is_formatted, table = self._numbers.may_be_in(text), None
        if self._parsed:
            with contextlib.suppress(pa.ArrowInvalid):
                table = self._parse(text, self._parsed)
        if (
            table is None
            or (is_formatted and self._numbers.may_be_among(table))
            or ((b"n" in text or b"N" in text) and _has_nan(table))
        ):
            table = self._parse(text, set())
            self._parsed = {
                name for name in self._parsed if plain_floats(single_array(table[name])) is not None
            }
            if is_formatted:
                table = self._numbers.plain(table, positions)
            if rewritten := self._numbers.rewritten:
                self._numeric, self._parsed = self._numeric | rewritten & self._features, set()
        elif self._parsed == self._numeric:
            return table
        columns = [
            as_floats(single_array(column))
            if name in self._numeric and column.type == STRING
            else single_array(column)
            for name, column in zip(table.column_names, table.columns, strict=True)
        ]
        return pa.Table.from_arrays(columns, table.column_names)

    def _parse(self, text: bytes, floats: set[str]) -> pa.Table:
        """Parsing is the slowest stage of a replay, so two threads share a large block."""
        has_quotes = self._has_quotes(text)
        is_shared = len(text) >= TWO_THREADS_BYTES and not has_quotes
        block_bytes = text.find(b"\n", len(text) // 2 if is_shared else -1) + 1
        reading = arrow_csv.ReadOptions(
            use_threads=is_shared, block_size=block_bytes, column_names=self._columns
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=self._delimiter, quote_char=has_quotes and '"', newlines_in_values=has_quotes
        )
        kinds = {key: FLOAT if name in floats else STRING for key, name in self._kept.items()}
        converting = arrow_csv.ConvertOptions(
            check_utf8=False, column_types=kinds, include_columns=list(kinds), null_values=[""]
        )
        table = arrow_csv.read_csv(pa.BufferReader(text), reading, parsing, converting)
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
        if text.rstrip(b"\r\n") == self._header:  # Files that were joined end to end repeat it.
            return None, 1
        for cells, taken in self._readings(lines, line):
            if not "".join(cells).strip():
                return None, taken
            if len(cells) >= self._width and not "".join(cells[self._width :]).strip():
                return cells[: self._width], taken
        raise BadRecord("bad_row", f"{len(cells)} cells, where the table has {self._width} columns")

    def _readings(self, lines: Lines, line: int) -> Iterator[tuple[list[str], int]]:
        """The ways to read a record's quote marks, the likeliest first."""
        text = lines.text(line)
        if not self._layout.quoted:
            yield text.rstrip("\r\n").split(self._delimiter), 1
            return
        for escape in (None, "\\") if '\\"' in text else (None,):
            reader = self._reader(self._continued(lines, line), strict=True, escapechar=escape)
            with contextlib.suppress(csv.Error):
                yield next(reader), reader.line_num
        literal = (cell.strip() for cell in text.split(self._delimiter))
        yield [cell[1:-1] if cell[:1] == '"' == cell[1:][-1:] else cell for cell in literal], 1
        yield self._loose_cells(text), 1

    def _loose_cells(self, line: str) -> list[str]:
        return next(self._reader(iter([re.sub("[\r\n]", " ", line)])))

    def _reader(self, lines: Iterator[str], **dialect: Any) -> Any:
        return csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, **dialect)

    def _continued(self, lines: Lines, first: int) -> Iterator[str]:
        """The lines that one record could span."""
        closings = 0
        for line in range(first, len(lines)):
            is_too_long = lines.starts[line] - lines.starts[first] > MAX_RECORD_BYTES
            if is_too_long or closings > self._width:
                return
            text = lines.text(line)
            closings += '"' in text.replace('""', "").replace('\\"', "")
            yield text
        if not lines.final:
            raise Unfinished


def _has_nan(table: pa.Table) -> bool:
    floats = (a for c in table.columns if c.type == FLOAT for a in c.chunks if len(a))
    return any(math.isnan(values_of(column, np.float64).min()) for column in floats)
