"""JSON as people write it."""

import json
import operator
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from streamlin.events.batch import BadRecord
from streamlin.events.limits import MAX_DEPTH, MAX_RECORD_BYTES

decode_any = msgspec.json.Decoder().decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def items_of(array: bytes | str) -> list[bytes]:
    """The text of each item of a strictly valid array. Raises ValueError or RecursionError."""
    return list(map(bytes, _split_array(array)))


def loads(data: bytes) -> Any:
    """Decode JSON that may start with a byte-order mark or hold a bare NaN or Infinity."""
    if len(data) > MAX_RECORD_BYTES:
        raise BadRecord("too_large", f"the record is over {MAX_RECORD_BYTES >> 20} MiB")
    if len(data) >= 5 and data[0] == 0:
        raise BadRecord(
            "schema_registry",
            "this is a Schema Registry record (Avro, Protobuf or framed JSON): "
            "give --schema-registry URL",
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


def enveloped(kind: Any, path: Sequence[str]) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """A strict decoder of JSON with a `kind` at `path`, and what takes that out of its result.

    The rest of an envelope, which is often most of it, is skipped and never built. Raises
    ValueError if a key has a quote, a backslash or a control character.
    """
    for key in reversed(path):
        kind = msgspec.defstruct("Envelope", [("inner", kind)], rename={"inner": key}, gc=False)
    return msgspec.json.Decoder(kind).decode, operator.attrgetter(".".join(["inner"] * len(path)))


def strict_decoder(path: Sequence[str]) -> Callable[[Any], Any]:
    """The quick way to the event of a record that is in order. Any other raises an error."""
    if not path:
        return decode_any
    try:
        decode, take = enveloped(Any, path)
    except ValueError:
        return lambda _: None
    return lambda record: take(decode(record))
