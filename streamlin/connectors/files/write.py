"""Writes events in the format that a file's name asks for."""

import bz2
import contextlib
import gzip
import itertools
import lzma
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import lz4.frame
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from streamlin.connectors.files.rows import Records, json_records
from streamlin.decode.arrow_types import BINARY, TEXT
from streamlin.errors import UserError
from streamlin.native.arrow import single_array, strings_of, text_of
from streamlin.settings.base import Given

COMPRESSORS: dict[str, Any] = {
    ".gz": lambda path, mode: gzip.open(path, mode, compresslevel=1),  # noqa: SIM115
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path, mode: pa.CompressedOutputStream(open(path, mode), "zstd"),  # noqa: SIM115
    ".lz4": lz4.frame.open,
}
DELIMITERS = {".csv": ",", ".tsv": "\t"}
STATE_FILES = re.compile(r"checkpoint(\.\w+)?$|lock$|waiting\b|history\b")
GROUP_BYTES = 32 << 20
FORMULA_STARTS = list(b"=+-@\t\r\n ")
FORMULA = r"^(\s*[=@]|[\t\r\n]|\s*[-+].)"
NUMBER = r"(?i)^ *[-+]((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity) *$"


@contextlib.contextmanager
def created(path: str | None, mode: str = "wb") -> Iterator[IO[bytes]]:
    """Standard output for None or `-`."""
    if path in (None, "-"):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with COMPRESSORS.get(Path(str(path)).suffix.lower(), open)(path, mode) as file:
            yield file


def check_outputs(outputs: Mapping[str, str | None], inputs: Iterable[str], given: Given) -> None:
    """Find out before the work that each flag's file can be written, and destroys no other."""
    read = [*inputs, *filter(None, [given.get("config")])]
    taken = {_identity(0 if path == "-" else path): "the input" for path in read}
    state = os.path.realpath(given["state"]) if given.get("state") else None
    for flag, output in outputs.items():
        if output in (None, "", "-"):
            continue
        path = Path(os.path.realpath(str(output)))
        if path.is_dir() or str(path) == state:
            raise UserError(f"{flag} {output} is a folder: name a file")
        if not path.parent.is_dir():
            raise UserError(f"{flag} {output}: there is no folder {Path(str(output)).parent}")
        if state and path.is_relative_to(state) and STATE_FILES.match(os.path.relpath(path, state)):
            raise UserError(f"{flag} {output} would overwrite the state: name another file")
        if any(_identity(folder) in taken for folder in path.parents):
            raise UserError(f"{flag} {output} would become part of the input: name another file")
        if path.is_file() or not os.path.exists(str(output)):
            if (identity := _identity(path)) in taken:
                raise UserError(
                    f"{flag} {output} would overwrite {taken[identity]}: name another file"
                )
            taken[identity] = f"the file of {flag}"


def _identity(path: str | Path | int) -> object:
    """What all the names of one file have in common."""
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return path
    return found.st_dev, found.st_ino


def write_events(blocks: Iterable[Records], path: str | None) -> None:
    with event_file(path) as write:
        for block in blocks:
            write(block)


@contextlib.contextmanager
def event_file(path: str | None) -> Iterator[Callable[[Records], None]]:
    """Gives a function that writes a block of events."""
    suffixes = [suffix.lower() for suffix in Path(path or "-").suffixes]
    suffix = next((suffix for suffix in reversed(suffixes) if suffix not in COMPRESSORS), "")
    count = itertools.count()

    def write(block: Records) -> None:
        if not len(block):
            return
        if suffix in DELIMITERS:
            write_csv(file, _flat(block), header=not next(count), delimiter=DELIMITERS[suffix])
        elif suffix in (".parquet", ".arrow", ".feather"):
            columnar.add(_flat(block))
        else:
            # Those from a file of indented JSON hold line breaks.
            lines = (record.replace(b"\n", b" ") for record in json_records(block))
            file.write(b"\n".join([*lines, b""]))
            file.flush()

    try:
        with created(path) as file, contextlib.closing(_Columnar(file, suffix)) as columnar:
            yield write
    except pa.ArrowException as error:
        raise UserError(f"a column cannot be written as {suffix}: {error}") from None


class _Columnar:
    """Writes Parquet or Arrow, in groups that are large enough to be read fast."""

    def __init__(self, file: IO[bytes], suffix: str) -> None:
        self._file, self._is_parquet = file, suffix == ".parquet"
        self._writer: Any = None
        self._group: list[pa.Table] = []
        self._group_bytes = 0

    def add(self, table: pa.Table) -> None:
        self._group.append(table)
        self._group_bytes += table.nbytes
        if self._group_bytes >= GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        import pyarrow.parquet as pq

        table, self._group, self._group_bytes = pa.concat_tables(self._group), [], 0
        if self._writer is None and self._is_parquet:
            repeating = [
                field.name for field in table.schema if not pa.types.is_floating(field.type)
            ]
            self._writer = pq.ParquetWriter(self._file, table.schema, use_dictionary=repeating)
        self._writer = self._writer or pa.ipc.new_file(self._file, table.schema)
        self._writer.write_table(table)

    def close(self) -> None:
        if self._group:
            self._write_group()
        if self._writer:
            self._writer.close()


def _flat(table: Records) -> pa.Table:
    if isinstance(table, list):
        raise UserError("these are JSON records, which need not make a table: write a .jsonl file")
    table = table.flatten()
    # Dictionaries may differ from block to block, which neither CSV nor an Arrow file can hold.
    if any(map(pa.types.is_dictionary, table.schema.types)):
        columns = [
            c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c
            for c in table.columns
        ]
        table = pa.Table.from_arrays(columns, table.column_names)
    return table.rename_columns([name.removeprefix("x.") for name in table.column_names])


def write_csv(file: IO[bytes], table: pa.Table, header: bool, delimiter: str = ",") -> None:
    """Write rows in which no text can be taken for a formula."""
    columns = map(single_array, table.columns)
    table = pa.Table.from_arrays(
        [
            _as_text(column.cast(pa.string())) if column.type in TEXT + BINARY else column
            for column in columns
        ],
        _as_text(strings_of(table.column_names)).to_pylist(),
    )

    def written(quoting: str) -> pa.Buffer:
        options = csv.WriteOptions(
            include_header=header,
            delimiter=delimiter,
            quoting_style=quoting,
            quoting_header=quoting,
        )
        csv.write_csv(table, sink := pa.BufferOutputStream(), options)
        return sink.getvalue()

    try:
        text = written("none")
    except pa.ArrowInvalid:  # pyarrow quotes either every string or none.
        text = written("needed")
    file.write(text)
    file.flush()


def _as_text(cells: pa.StringArray) -> pa.StringArray:
    """Put an apostrophe before what a spreadsheet would run as a formula. -1 is only a number."""
    offsets, text = text_of(cells)
    if not np.isin(text[offsets[:-1][np.diff(offsets) > 0]], FORMULA_STARTS).any():
        return cells
    escaped = pc.replace_substring_regex(cells, f"(?s){FORMULA}", r"'\0", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(cells, NUMBER), cells, escaped)
