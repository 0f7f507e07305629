"""Avro container files, as Kafka Connect's sinks write them."""

import io
from collections.abc import Iterator
from typing import IO, Any

from streamlin.decode.registered import Events, RegisteredSchema, require_extra
from streamlin.decode.slices import SLICE_SIZE
from streamlin.errors import UserError

MAGIC = b"Obj\x01"
BYTES_AT_ONCE = 1 << 20
HEADER = {
    "type": "record",
    "name": "Header",
    "fields": [
        {"name": "magic", "type": {"type": "fixed", "name": "Magic", "size": 4}},
        {"name": "meta", "type": {"type": "map", "values": "bytes"}},
        {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": 16}},
    ],
}


class _Counted:
    """A header, and then the rest of a file. fastavro asks for a position, which a pipe lacks."""

    def __init__(self, header: bytes, file: IO[bytes]) -> None:
        self._header, self._file, self._position = io.BytesIO(header), file, 0

    def read(self, size: int) -> bytes:
        data = self._header.read(size) or self._file.read(size)
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position


def read_avro(file: IO[bytes]) -> Iterator[Events]:
    """The events of a file, some blocks at a time. It need not be seekable."""
    require_extra("an Avro file")
    rows = 0
    try:
        for events in _events(file):
            rows += len(events)
            yield events
    except Exception as error:  # Each of fastavro's compressors raises errors of its own.
        cause = str(error) or "it ends too soon"
        raise UserError(f"the file is cut off or damaged after row {rows:,}: {cause}") from None


def _events(source: IO[bytes]) -> Iterator[Events]:
    import fastavro

    from streamlin.decode.avro import avro_codec

    header: Any = fastavro.schemaless_reader(source, HEADER)
    schema = RegisteredSchema("AVRO", header["meta"]["avro.schema"].decode())
    codec = avro_codec(schema, is_array=True)
    # fastavro only decompresses the blocks, and would refuse some schemas and metadata.
    meta = {"avro.schema": b'"null"', "avro.codec": header["meta"].get("avro.codec", b"null")}
    fastavro.schemaless_writer(plain := io.BytesIO(), HEADER, header | {"meta": meta})
    file = _Counted(plain.getvalue(), source)
    blocks: Any = fastavro.block_reader(file)  # type: ignore[arg-type]
    most_bytes = min(BYTES_AT_ONCE, SLICE_SIZE / codec.size_per_byte)
    arrays, size_bytes, end = [], 0, file.tell()
    for block in blocks:
        end = file.tell()
        if block.num_records:
            # After its count and before a zero, a block's records are an Avro array.
            count = io.BytesIO()
            fastavro.schemaless_writer(count, "long", block.num_records)
            arrays.append(count.getvalue() + block.bytes_.getvalue() + b"\0")
            size_bytes += len(arrays[-1])
        if size_bytes >= most_bytes:
            yield codec.read(arrays)
            arrays, size_bytes = [], 0
    if arrays:
        yield codec.read(arrays)
    if file.tell() > end:  # fastavro takes a count that is cut off for the file's end.
        raise EOFError
