"""A folder of files, as Spark, Hive and pandas write one table."""

import re
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from streamlin.connectors.files.chunk import Chunk
from streamlin.errors import UserError
from streamlin.native.arrow import number_array, strings_of

Partition = dict[str, str | None]
"""The columns that a file's path stands for, as in `region=north/part-0.parquet`."""

TABLE_LOGS = ("_delta_log", ".hoodie")


def files_in(folder: str) -> list[tuple[str, Partition]]:
    """In order of their names, with 9 before 10. Those that start with _ or . hold no data."""
    import pyarrow.dataset as ds

    if any(Path(folder, name).exists() for name in TABLE_LOGS):
        raise UserError(f"{folder} is a Delta or Hudi table, which keeps deleted rows: export it")
    # Given a schema, pyarrow opens no file, so each may be in any format that we read.
    names = {path.name.partition("=")[0] for path in Path(folder).rglob("*=*/")}
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    dataset = ds.dataset(folder, schema, partitioning=ds.partitioning(schema, flavor="hive"))
    found = {f.path: ds.get_partition_keys(f.partition_expression) for f in dataset.get_fragments()}
    paths = [path for path in found if Path(path).stat().st_size]
    if len({Path(path).suffix for path in paths}) != 1:
        raise UserError(
            f"{folder} is a folder, but not of one kind of file: name the files to read"
        )
    paths.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))
    return [(path, found[path]) for path in paths]


def with_partition(chunk: Chunk, partition: Partition) -> Chunk:
    if not partition:
        return chunk
    if isinstance(records := chunk.records, list):
        start = msgspec.json.encode(partition)[:-1] + b","
        return replace(chunk, records=[own.replace(b"{", start, 1) for own in records])
    indices = number_array(np.zeros(len(records), np.int32))
    for name in sorted(partition.keys() - records.column_names):
        column = pa.DictionaryArray.from_arrays(indices, strings_of([partition[name] or ""]))
        records = records.append_column(name, column)
    return replace(chunk, records=records)
