"""The ids that Kafka keys spell."""

import contextlib
import functools
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streamlin.decode.arrow_types import plain_table
from streamlin.decode.codecs import Codecs, Group, isolated
from streamlin.decode.json_text import decode_any
from streamlin.native.arrow import strings_of

INTEGER_BYTES = (4, 8)
"""As Kafka's own serializers write an integer and a long."""
TAB = 9
"""No text starts with a byte below this."""


def ids_of(keys: np.ndarray, codecs: Codecs, subjects: np.ndarray | None = None) -> pa.StringArray:
    """Null where a record has no key. Raises what `Codecs.classify` does.

    A key whose first bytes name no schema that reads it is plain: any binary key may start so.
    """
    ids: dict[int, str] = {}
    for group in codecs.classify(keys, subjects).groups:
        if group.prefix_bytes:
            read = functools.partial(_framed, group, keys)
            for found in isolated(read, group.rows, group.codec.fault, {}):
                ids |= found
    return strings_of(ids[row] if row in ids else _plain(key) for row, key in enumerate(keys))


def _framed(group: Group, keys: np.ndarray, rows: np.ndarray) -> dict[int, str]:
    if isinstance(events := group.read(keys, rows), list):
        values = list(map(decode_any, events))
    else:
        values = plain_table(events).to_pylist(maps_as_pydicts="lossy")
    return dict(zip(rows.tolist(), map(_spelled, values), strict=True))


def _plain(key: bytes | None) -> str:
    if not key:
        return ""
    if key[0] in b'{"':
        with contextlib.suppress(ValueError, RecursionError):
            return _spelled(decode_any(key))
    try:
        if key[0] >= TAB:
            return key.decode().strip()
    except UnicodeError:
        pass
    return str(int.from_bytes(key, signed=True)) if len(key) in INTEGER_BYTES else key.hex()


def _spelled(value: Any) -> str:
    """A key of one field is that field, so that it meets the same id in any other form."""
    if isinstance(value, dict):
        if value.keys() == {"schema", "payload"}:  # Kafka Connect's envelope
            return _spelled(value["payload"])
        if len(value) == 1:
            return _spelled(*value.values())
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else msgspec.json.encode(value, order="sorted").decode()
