"""Views between Arrow and numpy.

pyarrow's own conversions import pandas wherever it is installed, which slows every start.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa


def single_array(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_valid(array: pa.Array) -> np.ndarray:
    if not array.null_count:
        return np.ones(len(array), bool)
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def values_of(array: pa.Array, dtype: type, null: float = 0) -> np.ndarray:
    """The values of an array of fixed-width numbers of type `dtype`."""
    values: np.ndarray = np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))
    values = values[array.offset :]
    return np.where(is_valid(array), values, dtype(null)) if array.null_count else values


def text_of(array: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes of a string array, as read-only views."""
    _, offsets, data = array.buffers()
    if not len(array):
        offsets, data = bytes(4 * (array.offset + 1)), None
    return (
        np.frombuffer(memoryview(offsets).toreadonly(), np.int32, len(array) + 1, 4 * array.offset),
        np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8),
    )


def blank_nulls(array: pa.StringArray) -> pa.StringArray:
    """The same strings with no bytes under a null, where Arrow allows any."""
    if array.null_count and np.diff(text_of(array)[0])[~is_valid(array)].any():
        return array.take(number_array(np.arange(len(array)), is_valid(array)))
    return array


def number_array(values: np.ndarray, valid: np.ndarray | None = None) -> pa.Array:
    buffers = [_bitmap(valid), pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def string_array(offsets: np.ndarray, text: np.ndarray) -> pa.StringArray:
    """Strings from int32 offsets and UTF-8 bytes. An empty one is null."""
    valid = _bitmap(offsets[1:] > offsets[:-1])
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(text[: offsets[-1]])]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def join_text(strings: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """Python strings as offsets and bytes."""
    parts = [string.encode(errors="replace") for string in strings]
    offsets = np.cumsum([0, *map(len, parts)], dtype=np.int32)
    return offsets, np.frombuffer(bytearray().join(parts), np.uint8)


def strings_of(values: Iterable[str]) -> pa.StringArray:
    """Python strings as a column. An empty one is null."""
    return string_array(*join_text(values))


def _bitmap(valid: np.ndarray | None) -> pa.Buffer | None:
    return None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
