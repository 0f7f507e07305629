"""Avro container files, as Kafka Connect's sinks write them."""

import io
from collections.abc import Iterator
from typing import IO, Any

from streamlin.decode.registered import Events, RegisteredSchema, require_extra
from streamlin.decode.slices import SLICE_SIZE
from streamlin.errors import UserError

MAGIC = b"Obj\x01"
BYTES_AT_ONCE = 1 << 20


class _Counted:
    """fastavro asks a file for its position, which a pipe does not know."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position


def read_avro(file: IO[bytes]) -> Iterator[Events]:
    """The events of a file, some blocks at a time. It need not be seekable."""
    require_extra("an Avro file")
    rows = 0
    try:
        for events in _events(_Counted(file)):
            rows += len(events)
            yield events
    except Exception as error:  # Each of fastavro's compressors raises errors of its own.
        cause = str(error) or "it ends too soon"
        raise UserError(f"the file is cut off or damaged after row {rows:,}: {cause}") from None


def _events(file: _Counted) -> Iterator[Events]:
    import fastavro

    from streamlin.decode.avro import avro_codec

    blocks: Any = fastavro.block_reader(file)  # type: ignore[arg-type]
    codec = avro_codec(RegisteredSchema("AVRO", blocks.metadata["avro.schema"]), is_array=True)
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
