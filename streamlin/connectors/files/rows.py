"""The rows of an Arrow table as JSON records."""

from typing import Any, TypeAlias

import msgspec
import pyarrow as pa

from streamlin.decode.arrow_types import plain_table
from streamlin.errors import UserError

Records: TypeAlias = pa.Table | list[bytes]
"""Events as a table, or as one JSON text each."""

_encode = msgspec.json.Encoder().encode


def json_records(records: Records) -> list[bytes]:
    if isinstance(records, list):
        return records
    # Beside `x`, a null is left out: a late label is then only an id and a label.
    sparse = any(field.name == "x" and pa.types.is_struct(field.type) for field in records.schema)
    try:
        records = plain_table(records) if len(records) else records
        return list(map(_encode, _objects(records.column_names, records.columns, sparse)))
    except (TypeError, ValueError) as error:
        raise UserError(f"a column cannot be written as JSON: {error}") from None


def _objects(names: list[str], columns: list[pa.ChunkedArray], sparse: bool) -> list[Any]:
    """A struct for each row, which is made and encoded several times faster than a dict."""
    values = [_values(column) for column in columns]
    fields = {f"field{index}": name for index, name in enumerate(names)}
    try:
        row = msgspec.defstruct(
            "Row", [(f, Any, None) for f in fields], rename=fields, omit_defaults=sparse, gc=False
        )
    except ValueError:  # A struct's names cannot repeat, or hold quotes or control characters.
        return [dict(zip(names, items, strict=True)) for items in zip(*values, strict=True)]
    return list(map(row, *values))


def _values(column: pa.ChunkedArray) -> list[Any]:
    kind = column.type
    if pa.types.is_dictionary(kind):
        column = column.cast(kind.value_type)
    if not pa.types.is_struct(kind) or not kind.num_fields:
        return column.to_pylist(maps_as_pydicts="lossy" if pa.types.is_nested(kind) else None)
    objects = _objects(kind.names, column.flatten(), sparse=False)
    if column.null_count:
        valid = column.is_valid().to_pylist()
        return [item if present else None for item, present in zip(objects, valid, strict=True)]
    return objects
