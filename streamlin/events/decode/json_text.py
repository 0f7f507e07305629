"""JSON as people write it."""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from streamlin.events.batch import BadRecord
from streamlin.events.limits import MAX_DEPTH, MAX_RECORD_BYTES

Shape = tuple[tuple[str, "Shape | None"], ...]

decode_any = msgspec.json.Decoder().decode


def loads(data: bytes) -> Any:
    """Decode JSON that may start with a byte-order mark or hold a bare NaN or Infinity."""
    if len(data) > MAX_RECORD_BYTES:
        raise BadRecord("too_large", f"the record is over {MAX_RECORD_BYTES >> 20} MiB")
    if len(data) > 5 and data[0] == 0:
        raise BadRecord(
            "schema_registry",
            "this is a Schema Registry record (Avro, Protobuf or framed JSON); send plain JSON",
        )
    try:
        try:
            return decode_any(data)
        except msgspec.DecodeError:
            return json.loads(data.decode("utf-8-sig"))
    except RecursionError:
        raise BadRecord("too_large", f"the record nests deeper than {MAX_DEPTH}") from None
    except ValueError as error:
        raise BadRecord("invalid_json", f"not valid JSON: {error}") from None


def decoder_for(records: Sequence[bytes | None]) -> Callable[[Any], Any]:
    """A strict decoder. It is faster if the records share their keys, and refuses other keys."""
    if len(records) >= 16:
        try:
            first, last = (_shape(decode_any(records[at] or b"")) for at in (0, -1))
            if first and first == last:
                return _struct_decoder(first)
        except (ValueError, RecursionError):
            pass
    return decode_any


def _shape(value: Any, depth: int = 0) -> Shape | None:
    if not isinstance(value, dict) or len(value) > 4096 or depth == 3:
        return None
    return tuple((key, _shape(item, depth + 1)) for key, item in value.items())


def _struct(shape: Shape) -> type:
    fields: list[Any] = [
        (f"field{index}", _struct(inner) if inner else Any, msgspec.UNSET)
        for index, (_, inner) in enumerate(shape)
    ]
    names = {f"field{index}": key for index, (key, _) in enumerate(shape)}
    return msgspec.defstruct("Event", fields, rename=names, forbid_unknown_fields=True, gc=False)


@functools.lru_cache(16)
def _struct_decoder(shape: Shape) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(_struct(shape)).decode
