"""Kernels on spans of UTF-8 bytes: copying, trimming and stable 64-bit hashes."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from streamlin.names import LOWER_CASE
from streamlin.native.compile import as_int, inline, intrinsic, routine

FNV_OFFSET = np.uint64(0xCBF29CE484222325)
FNV_PRIME = np.uint64(0x100000001B3)
LOWER = np.array(list(map(ord, LOWER_CASE)), np.uint16)
INTEGER_BYTES = 21
EACH_BYTE = 0x0101010101010101
HIGH_BITS = np.uint64(EACH_BYTE << 7)


def _word_address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.intp_t.as_pointer())


@intrinsic
def _load_word(typing_context: Any, text: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_word_address(context, builder, text, arguments), align=1)

    return types.uint64(text, types.intp), generate


@intrinsic
def _store_word(typing_context: Any, text: Any, at: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _word_address(context, builder, text, arguments), align=1)

    return types.void(text, types.intp, types.uint64), generate


@inline
def word_at(text: np.ndarray, at: int, end: int) -> np.uint64:
    """Eight bytes from `at`, the first one lowest. Those from `end` on read as 0xFF, which UTF-8
    never holds. Most text is short, and a loop over its bytes would cost more to enter than to run.
    """
    word, size = np.uint64(0), min(end - at, 8)
    if at + 8 <= len(text):
        word = _load_word(text, at)
    else:
        for step in range(size):
            word |= np.uint64(text[at + step]) << np.uint64(8 * step)
    return word | ~np.uint64(0) << np.uint64(4 * size) << np.uint64(4 * size)


@inline
def mix(key: np.uint64) -> np.uint64:
    """Spread every bit of a key over all the others (the SplitMix64 finalizer)."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@inline
def extend(key: np.uint64, code: int) -> np.uint64:
    """One step of the FNV-1a hash."""
    return (key ^ np.uint64(code)) * FNV_PRIME


@inline
def _between(word: np.uint64, low: int, high: int) -> np.uint64:
    """1 in each byte that is an ASCII code from `low` to `high`, and 0 in the others."""
    seven = word & ~HIGH_BITS
    at_least = seven + np.uint64((128 - low) * EACH_BYTE)
    above = seven + np.uint64((127 - high) * EACH_BYTE)
    return (at_least & ~above & ~word & HIGH_BITS) >> np.uint64(7)


@inline
def hash_folded(
    key: np.uint64, text: np.ndarray, span: tuple[int, int], spaces: bool, case: bool
) -> tuple[np.uint64, bool]:
    """With `spaces`, a tab or line break counts as a space. With `case`, A to Z as a to z.

    Also return whether the text has a space of any of those kinds.
    """
    (start, end), found = span, np.uint64(0)
    while start < end:
        word = word_at(text, start, end)
        if case:
            word |= _between(word, 65, 90) << np.uint64(5)
        # Only a byte below 33 gains its high bit from the subtraction.
        found |= (word - np.uint64(33 * EACH_BYTE)) & ~word & HIGH_BITS
        if spaces and found:
            controls = _between(word, 0, 31)
            word = word & ~(controls * np.uint64(255)) | controls << np.uint64(5)
        key = (key ^ word) * np.uint64(0x9E3779B97F4A7C15)
        key, start = key ^ key >> np.uint64(29), start + 8
    return mix(key), found != 0


@inline
def hash_bytes(key: np.uint64, text: np.ndarray, start: int, end: int) -> np.uint64:
    return hash_folded(key, text, (as_int(start), as_int(end)), False, False)[0]


@inline
def is_ascii(text: np.ndarray, start: int, end: int) -> bool:
    found = np.uint64(0)
    while start < end:
        padding = np.uint64(8 * max(start + 8 - end, 0))
        found, start = found | word_at(text, start, end) << padding, start + 8
    return found & HIGH_BITS == 0


@inline
def lower_character(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The lower-case code point at `at`, and where the next one starts."""
    first = as_int(text[at])
    if first < 0x80:
        return as_int(LOWER[first]), at + 1
    size = 2 if first < 0xE0 else 3 if first < 0xF0 else 4
    code = first & (0x7F >> size)
    for following in range(at + 1, min(at + size, end)):
        code = (code << 6) | (text[following] & 0x3F)
    return as_int(LOWER[code]) if code < len(LOWER) else code, min(at + size, end)


@routine
def hash_name(text: np.ndarray, start: int, end: int) -> np.uint64:
    """The hash of a field name, whatever its letter case and the spaces around it."""
    start, end = trim(text, start, end)
    key = FNV_OFFSET
    while start < end:
        code, start = lower_character(text, start, end)
        key = extend(key, code)
    return mix(key)


@inline
def trim(text: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """Drop white space, no-break spaces included, from both ends."""
    start, end = as_int(start), as_int(end)
    while start < end:
        if 32 < text[np.uint64(start)] < 128 and 32 < text[np.uint64(end - 1)] < 128:
            break
        if text[start] <= 32:
            start += 1
        elif text[end - 1] <= 32:
            end -= 1
        elif end - start > 1 and text[start] == 0xC2 and text[start + 1] == 0xA0:
            start += 2
        elif end - start > 1 and text[end - 2] == 0xC2 and text[end - 1] == 0xA0:
            end -= 2
        else:
            break
    return start, end


@inline
def copy(source: np.ndarray, start: int, end: int, target: np.ndarray, at: int) -> int:
    """Copy source[start:end] forwards to `at`, and return where the copy ends."""
    for step in range(np.uint64(end - start)):
        target[np.uint64(at) + step] = source[np.uint64(start) + step]
    return at + (end - start)


@inline
def append_text(source: np.ndarray, start: int, end: int, target: np.ndarray, at: int) -> int:
    """Like `copy`, for bytes, but it may spoil what follows them in the target."""
    if end - start > 16 or start + 16 > len(source) or at + 16 > len(target):
        return _copy_text(source, as_int(start), as_int(end), target, as_int(at))
    _store_word(target, at, _load_word(source, start))
    _store_word(target, at + 8, _load_word(source, start + 8))
    return at + (end - start)


_copy_text = routine(copy.py_func)


@routine
def write_integer(magnitude: np.uint64, negative: bool, target: np.ndarray, at: int) -> int:
    """Write at most INTEGER_BYTES of decimal text, and return where they end."""
    ten = np.uint64(10)
    if negative:
        target[at] = ord("-")
        at += 1
    end, rest = at + 1, magnitude // ten
    while rest:
        end, rest = end + 1, rest // ten
    for digit in range(end - 1, at - 1, -1):
        target[digit] = np.uint8(magnitude % ten) + ord("0")
        magnitude //= ten
    return end
