"""Python values as MessagePack, the form in which kernels read them.

Reading Python objects one value at a time is slower than everything else in the pipeline together,
so msgspec writes them out at C speed. The kernels trust those bytes: they must come from msgspec.
"""

import datetime
import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from streamlin.events.limits import MAX_DEPTH
from streamlin.native.compile import as_int, inline, routine
from streamlin.native.text import write_integer

NUMBER, INTEGER, UNSIGNED, STRING, ARRAY, MAP, OTHER = range(7)


def plain(value: Any) -> Any:
    """Any Python value in the types that JSON has."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, float):
        return float(value)
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if value is None or (type(value) in (int, bool) and abs(value) < 1 << 63):
        return value
    return str(value)


encode_plain = msgspec.msgpack.Encoder(enc_hook=plain).encode


def encode(event: Any) -> bytes:
    try:
        return encode_plain(event)
    except (OverflowError, UnicodeError):
        return encode_plain(plain(event))


TOO_DEEP = b"\x81\xa0" * (MAX_DEPTH + 1) + b"\xc0"
"""Stands for an event that nests too deeply even to be encoded."""


@inline
def _big_endian(blob: np.ndarray, at: int, size: int) -> int:
    value = 0
    for step in range(size):
        value = value << 8 | blob[np.uint64(at + step)]
    return value


@inline
def read_item(blob: np.ndarray, at: int) -> tuple[int, Any, float, int]:
    """The item at `at`: its kind, its size or integer, its number, and where its header ends."""
    tag, at = as_int(blob[at]), at + 1
    if 0xA0 <= tag < 0xC0:
        return STRING, tag - 0xA0, math.nan, at
    if tag == 0xCB:
        number = np.int64(_big_endian(blob, at, 8)).view(np.float64)
        # A stated NaN is missing, like infinity, and unlike null shows that this is an event.
        return NUMBER, 0, number if number == number else math.inf, at + 8
    if tag < 0x80 or tag >= 0xE0:
        return INTEGER, as_int(np.int8(tag)), math.nan, at
    if tag < 0xA0:
        return MAP if tag < 0x90 else ARRAY, tag & 15, math.nan, at
    if tag <= 0xC3:
        return NUMBER, 0, math.nan if tag == 0xC0 else float(tag & 1), at
    if 0xCC <= tag <= 0xD3:
        kind, size = UNSIGNED if tag < 0xD0 else INTEGER, 1 << (tag & 3)
    elif 0xD9 <= tag <= 0xDB:
        kind, size = STRING, 1 << (tag - 0xD9)
    elif tag >= 0xDC:
        kind, size = ARRAY if tag < 0xDE else MAP, 2 << (tag & 1)
    else:
        return OTHER, 0, math.nan, at
    value = _big_endian(blob, at, size)
    if kind == INTEGER:
        value = value << (64 - 8 * size) >> (64 - 8 * size)
    return kind, value, math.nan, at + size


@routine
def write_item(kind: int, value: int, target: np.ndarray, at: int) -> int:
    """Write an integer item's digits, and return where they end."""
    negative = kind == INTEGER and value < 0
    return write_integer(np.uint64(-value if negative else value), negative, target, at)
