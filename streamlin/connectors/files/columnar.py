"""Parquet and Arrow files."""

import contextlib
import functools
import io
import itertools
import os
import tempfile
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.connectors.files.chunk import Chunk
from streamlin.decode.arrow_types import has_numbers, per_schema
from streamlin.decode.slices import BYTES_PER_VALUE, SLICE_ROWS, SLICE_SIZE, cut, row_sizes
from streamlin.errors import UserError

PARQUET, ARROW_FILE, ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
PARQUET_ROWS = 1 << 16
PROBE_ROWS = 64
SMALL_DICTIONARY_BYTES = 32 << 10
COLUMN_BYTES = 2 << 20
"""About the most that the Parquet reader holds of a column: its dictionary and a page."""
HELD_BYTES = 160 << 20
COLUMNS_WORTH_THREADS = 100


def read_columnar(stream: io.BufferedReader, head: bytes) -> Generator[Chunk, None, None]:
    rows, is_parquet = 0, head.startswith(PARQUET)
    file = pa.OSFile(os.fsencode(stream.name)) if is_parquet else stream
    try:
        for batch in _parquet(file) if is_parquet else _arrow(stream, head):
            table = pa.Table.from_batches([batch])
            if (kept := _without_row_numbers(batch.schema)) is not None:
                table = table.select(kept)
            # Parquet's batches come bounded, which spares weighing each.
            slices = [slice(0, len(table))] if is_parquet else cut(row_sizes(table), SLICE_ROWS)
            for part in map(table.__getitem__, slices):
                yield Chunk(part, np.arange(rows + 1, rows + 1 + len(part)))
                rows += len(part)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise UserError(f"the file is cut off or damaged after row {rows:,}: {error}") from None
    finally:
        if is_parquet:
            file.close()


@per_schema
def _without_row_numbers(schema: pa.Schema) -> list[int] | None:
    """The columns but those in which pandas saves its row numbers, if there are such."""
    kept = [index for index, name in enumerate(schema.names) if "__index_level_" not in name]
    return kept if len(kept) < len(schema) else None


def declared_categories(path: str | None, first_rows: pa.Table) -> list[str]:
    """The categorical columns that could pass for numbers. Give the `path` of a Parquet file,
    whose rows also have dictionaries for other text, and have none for integers."""
    names = _categorical(_parquet_schema(path) if path else first_rows.schema)
    columns = enumerate(first_rows.column_names)
    return [name for at, name in columns if name in names and has_numbers(first_rows[at])]


def may_declare_categories(path: str) -> bool:
    """A Parquet file's first rows can take long to read, and its schema may show no need to."""
    with contextlib.suppress(pa.ArrowException, OSError, UnicodeError):
        return bool(_categorical(_parquet_schema(path)))
    return True


def _parquet_schema(path: str) -> pa.Schema:
    import pyarrow.parquet as pq

    with pa.OSFile(os.fsencode(path)) as file:
        return pq.read_schema(file)


def _categorical(schema: pa.Schema) -> set[str]:
    names = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    with contextlib.suppress(ValueError, LookupError, TypeError):  # It is not from pandas.
        described = schema.pandas_metadata["columns"]
        names |= {own["field_name"] for own in described if own["pandas_type"] == "categorical"}
    return names


def _parquet(file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(file)
    # With a buffer and no read-ahead, a row group of any length is read a page at a time.
    parquet = pq.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=_few_valued(metadata),
        buffer_size=1 << 14,
        pre_buffer=False,
        page_checksum_verification=True,
    )
    names = parquet.schema_arrow.names
    row_size = 0.0
    for index in range(parquet.num_row_groups):
        group = parquet.metadata.row_group(index)
        columns = [group.column(column) for column in range(group.num_columns)]
        values = sum(column.num_values for column in columns)
        held_bytes = sum(min(column.total_uncompressed_size, COLUMN_BYTES) for column in columns)
        has_text = any(column.physical_type == "BYTE_ARRAY" for column in columns)
        if has_text and not row_size and group.num_rows and held_bytes <= HELD_BYTES:
            # Dictionaries hide how long the texts are until some have been read.
            probe = _checked(next(parquet.iter_batches(PROBE_ROWS, [index])))
            row_size = row_sizes(pa.Table.from_batches([probe])).mean()
        size = max(values, group.total_byte_size / BYTES_PER_VALUE, row_size * group.num_rows, 1)
        step = max(1, min(PARQUET_ROWS, int(group.num_rows * SLICE_SIZE / size)))
        is_wide = len(columns) >= COLUMNS_WORTH_THREADS
        read = functools.partial(parquet.iter_batches, step, [index], use_threads=is_wide)
        if held_bytes <= HELD_BYTES:
            yield from map(_checked, read())
        else:
            width = max(1, len(names) * HELD_BYTES // held_bytes // 2)
            parts = (read(names[start : start + width]) for start in range(0, len(names), width))
            yield from map(_checked, _side_by_side(parts))


def _few_valued(metadata: Any) -> list[str]:
    """The text columns that are cheaper as dictionaries than spelled out row by row."""
    if not metadata.num_row_groups:
        return []
    group = metadata.row_group(0)
    return [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and column.has_dictionary_page
        and "." not in column.path_in_schema
        and column.data_page_offset - column.dictionary_page_offset < SMALL_DICTIONARY_BYTES
    ]


def _side_by_side(parts: Iterable[Iterator[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
    """Read a few columns at a time into temporary files, and then those together."""
    with contextlib.ExitStack() as stack:
        readers = []
        for batches in parts:
            file, first = stack.enter_context(tempfile.TemporaryFile()), next(batches)
            with pa.ipc.new_stream(file, first.schema) as writer:
                for batch in itertools.chain([first], batches):
                    writer.write_batch(batch)
            file.seek(0)
            readers.append(pa.ipc.open_stream(file))
        names = [name for reader in readers for name in reader.schema.names]
        for pieces in zip(*readers, strict=True):
            yield pa.record_batch([column for piece in pieces for column in piece.columns], names)


def _arrow(file: io.BufferedReader, head: bytes) -> Iterable[pa.RecordBatch]:
    if head.startswith(ARROW_STREAM):
        return map(_checked, pa.ipc.open_stream(file))
    reader = pa.ipc.open_file(file)
    return (_checked(reader.get_batch(index)) for index in range(reader.num_record_batches))


def _checked(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Kernels trust offsets and indices, so none may point outside its buffer."""
    batch.validate(full=True)
    return batch
