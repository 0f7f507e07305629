"""Writes events in the format that a file's name asks for."""

import bz2
import contextlib
import gzip
import itertools
import lzma
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import lz4.frame
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zstandard
from pyarrow import csv

from streamlin.connectors.files.rows import Records, json_records
from streamlin.errors import UserError
from streamlin.native.arrow import single_array, strings_of, text_of

COMPRESSORS: dict[str, Any] = {
    ".gz": lambda path, mode: gzip.open(path, mode, compresslevel=1),  # noqa: SIM115
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstandard.open,
    ".lz4": lz4.frame.open,
}
DELIMITERS = {".csv": ",", ".tsv": "\t"}
GROUP_BYTES = 32 << 20
FORMULA_STARTS = list(b"=+-@\t\r\n ")
FORMULA = r"^(\s*[=@]|[\t\r\n]|\s*[-+](.*[^\d.]|.*\..*\.))"


@contextlib.contextmanager
def created(path: str | None, mode: str = "wb") -> Iterator[IO[bytes]]:
    """Standard output for None or `-`."""
    if path in (None, "-"):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with COMPRESSORS.get(Path(str(path)).suffix.lower(), open)(path, mode) as file:
            yield file


def check_output(output: str | None, inputs: Iterable[str], flag: str) -> None:
    """Find out before the work, not after it."""
    if output and not Path(output).parent.is_dir():
        raise UserError(f"{flag} {output}: there is no folder {Path(output).parent}")
    if output and os.path.isfile(output):
        for path in inputs:
            if os.path.samestat(os.stat(0 if path == "-" else path), os.stat(output)):
                raise UserError(f"{flag} {output} would overwrite the input: name another file")


def write_events(blocks: Iterable[Records], path: str | None) -> None:
    suffixes = [suffix.lower() for suffix in Path(path or "-").suffixes]
    suffix = next((suffix for suffix in reversed(suffixes) if suffix not in COMPRESSORS), "")
    blocks = filter(len, blocks)
    with created(path) as file:
        try:
            if suffix in DELIMITERS:
                for index, table in enumerate(map(_flat, blocks)):
                    write_csv(file, table, header=index == 0, delimiter=DELIMITERS[suffix])
            elif suffix in (".parquet", ".arrow", ".feather"):
                _write_columnar(file, _grouped(map(_flat, blocks)), suffix == ".parquet")
            else:
                for records in map(json_records, blocks):
                    _write_lines(file, records)
        except pa.ArrowException as error:
            raise UserError(f"a column cannot be written as {suffix}: {error}") from None


def _write_lines(file: IO[bytes], records: list[bytes]) -> None:
    # Those from a file of indented JSON hold line breaks.
    file.write(b"\n".join([*(record.replace(b"\n", b" ") for record in records), b""]))
    file.flush()


def _flat(table: Records) -> pa.Table:
    if isinstance(table, list):
        raise UserError("these are JSON records, which need not make a table: write a .jsonl file")
    table = table.flatten()
    return table.rename_columns([name.removeprefix("x.") for name in table.column_names])


def _grouped(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    group, size = [], 0
    for table in tables:
        group.append(table)
        if (size := size + table.nbytes) >= GROUP_BYTES:
            yield pa.concat_tables(group)
            group, size = [], 0
    if group:
        yield pa.concat_tables(group)


def _write_columnar(file: IO[bytes], tables: Iterator[pa.Table], parquet: bool) -> None:
    import pyarrow.parquet as pq

    if (first := next(tables, None)) is None:
        return
    schema = first.schema
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with (
        pq.ParquetWriter(file, schema, use_dictionary=repeating)
        if parquet
        else pa.ipc.new_file(file, schema)
    ) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def write_csv(file: IO[bytes], table: pa.Table, header: bool, delimiter: str = ",") -> None:
    """Write rows in which no text can be taken for a formula."""
    columns = map(single_array, table.columns)
    table = pa.Table.from_arrays(
        [_as_text(column) if column.type == pa.string() else column for column in columns],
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
    return pc.replace_substring_regex(cells, f"(?s){FORMULA}", r"'\0", max_replacements=1)
