"""A record that holds an Arrow IPC stream, read without trusting any size or offset in it."""

import struct

import numpy as np
import pyarrow as pa

from streamlin.decode.slices import row_sizes, uneven_columns
from streamlin.events.batch import BadRecord
from streamlin.events.limits import MAX_ARROW_BYTES, MAX_ARROW_VALUES, MAX_RECORD_BYTES

MAGIC = b"\xff\xff\xff\xff"
"""Every Arrow IPC stream starts with these bytes, and no JSON does."""

# The fields of a message's FlatBuffers header, as Arrow's Message.fbs numbers them.
MESSAGE_HEADER, DICTIONARY_DATA, DICTIONARY_IS_DELTA, BATCH_BUFFERS, BATCH_CODEC = 2, 1, 2, 2, 3
DAMAGE = (pa.ArrowException, OSError, ValueError, LookupError, OverflowError, struct.error)


def read_stream(value: bytes, limit: int = MAX_ARROW_VALUES) -> tuple[pa.Table, np.ndarray]:
    """The table, in which no offset or index points outside its buffer, and its rows' sizes."""
    if len(value) > MAX_RECORD_BYTES:
        raise BadRecord("too_large", f"the record is over {MAX_RECORD_BYTES >> 20} MiB")
    try:
        if _unpacked_bytes(value) > MAX_ARROW_BYTES:
            raise BadRecord("too_large", f"the record unpacks to over {MAX_ARROW_BYTES >> 20} MiB")
        table = pa.ipc.open_stream(value).read_all()
        table.validate()
        sizes = row_sizes(table, limit)
        # Any bytes are a valid number.
        for columns in uneven_columns(table.schema):
            table.select(columns).validate(full=True)
    except BadRecord:
        raise
    except DAMAGE as error:
        raise BadRecord("invalid_arrow", f"not a valid Arrow IPC stream: {error}") from None
    return table, sizes


def serialized(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _unpacked_bytes(stream: bytes) -> float:
    """pyarrow allocates whatever a compressed buffer asks for, and has no limit to set."""
    size = dictionaries = 0.0
    for message in pa.ipc.MessageReader.open_stream(stream):
        if message.type not in ("record batch", "dictionary"):
            continue
        header = message.metadata.to_pybytes()
        batch = _follow(header, _number("<I", header, 0), MESSAGE_HEADER)
        if message.type == "record batch":
            size += _batch_bytes(header, batch, message.body)
            continue
        own = _batch_bytes(header, _follow(header, batch, DICTIONARY_DATA), message.body)
        dictionaries += own
        # An addition to a dictionary makes a copy of it.
        is_delta = (at := _field(header, batch, DICTIONARY_IS_DELTA)) and header[at]
        size += dictionaries if is_delta else own
    return size


def _batch_bytes(header: bytes, batch: int, body: pa.Buffer) -> float:
    if not (at := _follow(header, batch, BATCH_BUFFERS)):
        return 0
    starts, lengths = (
        np.frombuffer(header, "<i8", 2 * _number("<I", header, at), at + 4).reshape(-1, 2).T
    )
    if not _field(header, batch, BATCH_CODEC):
        return lengths.clip(0).sum(dtype=float)
    # A compressed buffer starts with its full length, or with -1 if it was left as it is.
    return sum(
        max(_number("<q", body, start), length)
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)
        if length > 0
    )


def _number(form: str, data: bytes, at: int) -> int:
    return struct.unpack_from(form, data, at)[0]


def _field(header: bytes, table: int, field: int) -> int:
    """Where a table's field lies, or 0 if it is absent."""
    fields, place = table - _number("<i", header, table), 4 + 2 * field
    if place >= _number("<H", header, fields) or not (at := _number("<H", header, fields + place)):
        return 0
    return table + at


def _follow(header: bytes, table: int, field: int) -> int:
    """Where a table's field points, or 0 if it is absent."""
    at = _field(header, table, field)
    return at and at + _number("<I", header, at)
