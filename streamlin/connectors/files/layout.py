"""Finds a table's delimiter and header in its first lines."""

import csv
import io
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from streamlin.errors import UserError
from streamlin.events.limits import MAX_FIELDS, MAX_RECORD_BYTES
from streamlin.events.values import MISSING_WORDS
from streamlin.findings import listed
from streamlin.names import folded
from streamlin.settings.events import EventOptions
from streamlin.settings.files import FileOptions

DELIMITERS = "\t;|,"
"""In order of preference, since a comma is the likeliest to stand inside a cell."""
SAMPLE_ROWS, FEWEST_SAMPLE_ROWS = 200, 20
SAMPLE_CHARACTERS = 1 << 16
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
UNNAMED = re.compile(r"(unnamed: \d+)?", re.IGNORECASE)

csv.field_size_limit(4 * MAX_RECORD_BYTES)


class Row(NamedTuple):
    cells: list[str]
    first_line: int
    last_line: int


@dataclass(frozen=True)
class TableLayout:
    delimiter: str
    quoted: bool
    """Whether quote marks wrap cells. If not, they are all part of the text."""
    names: list[str | None]
    """None for a column that is dropped."""
    lines_above: int
    """Lines before the data: titles, then the header."""
    title_lines: int
    units_line: int | None
    rows: list[list[str]]
    """The first rows of data."""
    label_column: int | None

    def numeric(self) -> list[str]:
        """The columns that start with nothing but numbers and missing values."""
        columns = zip(self.names, zip(*self.rows, strict=True), strict=False)
        return [
            name
            for name, cells in columns
            if name and all(map(_is_number_or_missing, cells)) and any(map(NUMBER.fullmatch, cells))
        ]


def _is_number_or_missing(cell: str) -> bool:
    return not cell or bool(NUMBER.fullmatch(cell)) or cell.lower() in MISSING_WORDS


def lacks_label(cells: list[str], others: list[list[str]], column: int | None) -> bool:
    """Whether the label's cell is unlike those of other rows. Only such a row can be one of units
    or totals: any other is data, whatever it says."""
    if column is None or column >= len(cells):
        return False
    label, labels = cells[column], {row[column] for row in others}
    if label in labels or re.fullmatch(r"-?[01](\.0*)?", label):
        return False
    return bool(labels) and (not label or all(map(_is_number_or_missing, labels)))


def find_layout(sample: str, options: FileOptions, events: EventOptions) -> TableLayout | None:
    """None if the sample holds no row."""
    sample = sample.replace("\r\n", "\n").replace("\r", " ")
    stated = re.match(r'"?sep=(.)"?\n', sample, re.IGNORECASE)
    delimiters = options.separator or (stated[1] if stated else DELIMITERS)
    known = {folded(events.label), folded(events.id)}
    quoted = {delimiter: delimiter != "\t" or _tabs_are_quoted(sample) for delimiter in delimiters}
    tables = {delimiter: _rows(sample, delimiter, quoted[delimiter]) for delimiter in delimiters}
    delimiter = max(tables, key=lambda key: _fit(tables[key], known, len(options.names)))
    if not (rows := tables[delimiter]):
        return None
    width = _usual_width(rows)
    if width > MAX_FIELDS:
        raise UserError(f"it has {width:,} columns, and the limit is {MAX_FIELDS:,}")
    if options.names:
        names, header = _named(rows, width, options.names)
    else:
        header = _header(rows, width, known)
        data = [row.cells for row in rows if row.first_line > header.last_line]
        starts = [line[:1] for line in sample[:SAMPLE_CHARACTERS].split("\n")]
        quotes_text = starts[header.first_line - 1 : header.last_line + 1] == ['"', '"']
        names = _fitted(header.cells, data, delimiter, quotes_text)
        _check_header(header, known)
    below = [row for row in rows if row.first_line > header.last_line]
    below = [row for row in below if len(row.cells) == len(names)]
    columns, data = _distinct(names, events.label), [row.cells for row in below]
    label = next(
        (at for at, name in enumerate(names) if folded(name) == folded(events.label)), None
    )
    units = None
    if below and _words_over_numbers(below[0], below[1:]) and lacks_label(data[0], data[1:], label):
        units, data = below[0].first_line, data[1:]
    titles = sum(row.last_line < header.first_line for row in rows) - bool(stated)
    above = header.last_line
    return TableLayout(delimiter, quoted[delimiter], columns, above, titles, units, data, label)


def _tabs_are_quoted(sample: str) -> bool:
    """A writer that quotes would have doubled each quote mark inside a cell."""
    if "\t" not in sample or '"' not in sample:
        return True
    cells = re.split("[\t\n]", sample.replace('""', "").replace('\\"', ""))
    cells = [cell.strip() for cell in cells if '"' in cell]
    strays = sum('"' in cell[1:-1] for cell in cells)
    return strays < max(1, sum(cell[0] == '"' for cell in cells) / 4)


def _rows(sample: str, delimiter: str, quoted: bool) -> list[Row]:
    lines, quote = io.StringIO(sample), '"' if quoted else None
    reader = csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True)
    rows, line = [], 0
    for cells in itertools.islice(reader, SAMPLE_ROWS):
        if any(stripped := [cell.strip() for cell in cells]):
            rows.append(Row(stripped, line + 1, reader.line_num))
        line = reader.line_num
        if len(rows) > FEWEST_SAMPLE_ROWS and lines.tell() > SAMPLE_CHARACTERS:
            break
    return rows


def _usual_width(rows: list[Row]) -> int:
    """Titles come first and fill few cells, so later and wider rows count for more."""
    cells: Counter[int] = Counter()
    for index, row in enumerate(rows):
        cells[len(row.cells)] += (index + 1) * min(len(row.cells), 2)
    return max(cells, key=cells.__getitem__, default=0)


def _fit(rows: list[Row], known: set[str], stated_width: int) -> tuple[bool, bool, bool, float]:
    """How well a delimiter explains the sample. Best is one that makes it a valid table."""
    width = _usual_width(rows)
    share = sum(len(row.cells) == width for row in rows) / max(len(rows), 1)
    near = [row for row in rows if abs(len(row.cells) - width) <= 1 < len(row.cells)]
    named = width == stated_width if stated_width else any(_names(row) & known for row in near)
    return width > 1 and share == 1, width > 1 and named, width > 1, share


def _names(row: Row) -> set[str]:
    return set(map(folded, row.cells))


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _has_number(row: Row) -> bool:
    return any(map(NUMBER.fullmatch, row.cells))


def _header(rows: list[Row], width: int, known: set[str]) -> Row:
    """The first row that fills the table's width, or the one below it that names the label."""
    fullest = max(_filled(row) for row in rows if len(row.cells) == width)
    start = next(
        index
        for index, row in enumerate(rows)
        if (len(row.cells) >= width - 1 and _filled(row) > fullest / 2)
        or (_names(row) & known and _filled(row) > (2 if _has_number(row) else 1))
    )
    index = next((at for at in range(start, len(rows)) if _names(rows[at]) & known), start)
    if index > start and not _has_number(row := rows[index]):
        # Further down, a "y" is more likely a value, which then comes again.
        named = _names(row) & known
        repeats = any(named & _names(r) and r.cells != row.cells for r in rows[index + 1 :])
        apart = row.first_line > rows[index - 1].last_line + 1
        # Names of groups leave gaps or repeat. A row that does neither is a header as it is.
        fuller = len(_names(row) - {""}) > len(_names(rows[start]) - {""})
        if (apart or fuller) and not repeats:
            return row
    return rows[start]


def _check_header(header: Row, known: set[str]) -> None:
    """A header with numbers is data, unless they count its columns or it names the label or id."""
    numbers = [cell for cell in header.cells if NUMBER.fullmatch(cell)]
    counted = len(numbers) > 2 and all(map(str.isdecimal, numbers))
    if counted and all(int(b) - int(a) == 1 for a, b in itertools.pairwise(numbers)):
        return
    if numbers and numbers != ["0", "1"] and not _names(header) & known:
        raise UserError(
            f"line {header.first_line} ({listed(header.cells)}) looks like data, not a header: "
            "name the columns with --columns, or the label's column with --label"
        )


def _fitted(
    names: list[str], rows: list[list[str]], delimiter: str, quotes_text: bool
) -> list[str]:
    """Fit the header to rows that end in a delimiter, or start with R's row names."""
    widths = Counter(map(len, rows))
    width = max(widths, key=widths.__getitem__, default=len(names))
    if width < len(names):
        return names if any(names[width:]) else names[:width]
    if not any(any(row[len(names) :]) for row in rows if len(row) == width):
        return names + [""] * (width - len(names))
    row_names = {row[0] for row in rows if len(row) == len(names) + 1}
    # Among commas, one cell too many is more likely a decimal comma without its quotes, unless
    # the writer is seen to quote, or to use decimal points.
    has_points = any("." in cell and NUMBER.fullmatch(cell) for row in rows for cell in row)
    is_plain = quotes_text or (len(rows) > 2 and (delimiter != "," or has_points))
    return ["", *names] if len(row_names) == len(rows) and is_plain else names


def _named(rows: list[Row], width: int, names: list[str]) -> tuple[list[str], Row]:
    """The names that the user gave, and the header that they replace if there is one."""
    fitting = [row for row in rows if len(row.cells) == width]
    overflowing = sum(any(row.cells[len(names) :]) for row in fitting)
    if width < len(names) or 2 * overflowing >= len(fitting):
        raise UserError(f"--columns names {len(names)} columns, but its rows have {width}")
    first, others = fitting[0], fitting[1:]
    # A value may spell its column's name too, but then it comes again.
    repeated = _names(first) >= set(map(folded, names)) or any(
        name
        and not NUMBER.fullmatch(name)
        and folded(first.cells[column]) == folded(name)
        and all(row.cells[column] != first.cells[column] for row in others)
        for column, name in enumerate(names)
    )
    is_header = repeated or (_words_over_numbers(first, others) > 1 and all(first.cells))
    return names + [""] * (width - len(names)), first if is_header else Row([], 0, 0)


def _words_over_numbers(row: Row, below: list[Row]) -> int:
    """For a row with no number: in how many columns of numbers it has a new word."""
    if _has_number(row) or len(below) < 2:
        return 0
    return sum(
        not _is_number_or_missing(cell)
        and all(NUMBER.fullmatch(other.cells[column]) for other in below)
        for column, cell in enumerate(row.cells)
    )


def _distinct(names: list[str], label: str) -> list[str | None]:
    """Drop unnamed columns at the start, which hold row numbers; tell the others apart."""
    if names.count(label) > 1:
        raise UserError(f"two columns are named {label!r}: rename one, or give --columns")
    columns: list[str | None] = []
    given, used, repeats = set(names), set[str](), Counter[str]()
    for number, name in enumerate(names, 1):
        if UNNAMED.fullmatch(name) and not used:
            columns.append(None)
            continue
        own = stem = f"column {number}" if UNNAMED.fullmatch(name) else name
        while own in used or (own != name and own in given):
            repeats[stem] += 1
            own = f"{stem}.{repeats[stem]}"
        used.add(own)
        columns.append(own)
    return columns
