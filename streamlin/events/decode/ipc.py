"""How large an Arrow IPC stream is once its buffers are decompressed.

pyarrow allocates whatever a compressed buffer asks for, and has no limit to set. The sizes are in
each message's FlatBuffers header, whose fields Arrow's Message.fbs numbers.
"""

import struct

import pyarrow as pa

MESSAGE_HEADER, DICTIONARY_DATA, BATCH_BUFFERS, BATCH_COMPRESSION = 2, 1, 2, 3


def decompressed_bytes(stream: bytes) -> int:
    """Raises struct.error, or one of pyarrow's, if the stream is damaged."""
    size = 0
    for message in pa.ipc.MessageReader.open_stream(stream):
        if message.type not in ("record batch", "dictionary"):
            continue
        header = message.metadata.to_pybytes()
        batch = _follow(header, _number("<I", header, 0), MESSAGE_HEADER)
        if message.type == "dictionary":
            batch = _follow(header, batch, DICTIONARY_DATA)
        if _follow(header, batch, BATCH_COMPRESSION):
            buffers = _follow(header, batch, BATCH_BUFFERS)
            for index in range(_number("<I", header, buffers)):
                start, length = struct.unpack_from("<qq", header, buffers + 4 + 16 * index)
                size += max(_number("<q", message.body, start), 0) if length else 0
    return size


def _number(form: str, data: bytes, at: int) -> int:
    return struct.unpack_from(form, data, at)[0]


def _follow(header: bytes, table: int, field: int) -> int:
    """Where a table's field points, or 0 if it is absent."""
    fields = table - _number("<i", header, table)
    place = 4 + 2 * field
    if place >= _number("<H", header, fields) or not (at := _number("<H", header, fields + place)):
        return 0
    return table + at + _number("<I", header, table + at)
