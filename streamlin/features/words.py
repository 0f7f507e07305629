"""Text in any script to tokens."""

import re
import unicodedata

import numpy as np

from streamlin.events.cells import Cells
from streamlin.events.values import NINE, ZERO
from streamlin.features.fields import CATEGORICAL, KEEP_CASE, TEXT
from streamlin.features.tokens import DIGITS, KIND_BITS, PIECE, WORD, Tokens, add_coded, add_text
from streamlin.native.arrow import number_array, strings_of
from streamlin.native.compile import as_int, inline, kernel, routine
from streamlin.native.text import extend, is_ascii, lower_character, mix

SPACE, LETTER, SYMBOL, UNSPACED = range(4)
"""The kinds of character. UNSPACED scripts do not mark where their words end."""
FIRST_IDEOGRAPH = 0x3400
"""From here on, one unspaced character means something alone."""
PIECE_LETTERS = 4
TOKENS_PER_BYTE = 3

OTHER_SPACES = re.compile("[\x85\u1680\u200b\u2028\u2029]")
INVISIBLE = re.compile("[\xad\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]|(?<=i)\u0307")
"""Marks that only steer the layout, and the dot that is left of a Turkish capital I."""


def normalised(cells: Cells, flags: int) -> Cells:
    """The same cells with one spelling for text that reads the same. Kernels fold ASCII."""
    if cells.text.max(initial=0) < 128:
        return cells
    is_plain = np.empty(len(cells.fields), bool)
    _flag_ascii(cells.offsets, cells.text, is_plain)
    values = np.flatnonzero(~is_plain)
    strings = cells.strings().take(number_array(values)).to_pylist()
    return cells.with_strings(values, strings_of(normal_form(text, flags) for text in strings))


def normal_form(text: str, flags: int) -> str:
    text = unicodedata.normalize("NFKC", text)
    text = text if flags & KEEP_CASE else text.casefold()
    return text if text.isprintable() and "\u0307" not in text else _visible(text)


def _visible(text: str) -> str:
    return OTHER_SPACES.sub(" ", INVISIBLE.sub("", text)) or " "


@kernel
def _flag_ascii(offsets: np.ndarray, text: np.ndarray, flags: np.ndarray) -> None:
    for value in range(len(flags)):
        flags[value] = is_ascii(text, as_int(offsets[value]), as_int(offsets[value + 1]))


@inline
def _character_kind(code: int) -> int:
    if code < 0xC0:
        if ord("a") <= code <= ord("z") or ZERO <= code <= NINE:
            return LETTER
        return SPACE if code <= 32 or code == 0xA0 else SYMBOL
    return _foreign_kind(code)


@routine
def _foreign_kind(code: int) -> int:
    if 0x2000 <= code < 0x3040 or 0x1F000 <= code < 0x20000:
        return SYMBOL
    if code in (0x60C, 0x61B, 0x61F, 0x6D4, 0x964, 0x965):  # Arabic and Indic punctuation.
        return SYMBOL
    # Thai, Lao, Tibetan and Burmese; Khmer; kana and Han; Hangul, whose words carry their endings.
    is_unspaced = 0xE00 <= code < 0x10A0 or 0x1780 <= code < 0x1800 or 0x3040 <= code < 0xA000
    return UNSPACED if is_unspaced or 0xAC00 <= code < 0xD7B0 or code >= 0x20000 else LETTER


@routine
def has_unspaced(text: np.ndarray, start: int, end: int) -> bool:
    while start < end:
        code, start = lower_character(text, start, end)
        if _character_kind(code) == UNSPACED:
            return True
    return False


@inline
def _add_pieces(
    tokens: Tokens, at: int, text: np.ndarray, span: tuple[int, int], field: tuple[int, np.uint64]
) -> int:
    """Each run of four letters, which a word shares with its other forms and its compounds."""
    (start, end), (index, field_key) = span, field
    while True:
        key, after = extend(field_key, PIECE), start
        for _ in range(PIECE_LETTERS):
            if after == end:
                return at
            code, after = lower_character(text, after, end)
            key = extend(key, code)
        at = add_text(tokens, at, mix(key), index << KIND_BITS | PIECE, (start, after), False)
        start = lower_character(text, start, end)[1]


@routine
def add_words(
    tokens: Tokens,
    at: int,
    text: np.ndarray,
    span: tuple[int, int],
    field: tuple[int, np.uint64, int],
) -> int:
    """Words in lower case, symbols, the length of each run of digits, and pairs of unspaced
    characters. Unless the field is --categorical, also pairs of words and pieces of them."""
    (position, end), (index, field_key, flags) = span, field
    origin, seed = index << KIND_BITS | WORD, extend(field_key, WORD)
    previous_key, previous_start, previous_kind, previous_end = seed, -1, SPACE, -1
    is_prose = flags & TEXT != 0 or not flags & CATEGORICAL
    while position < end:
        start, key, digits = position, seed, 0
        code, position = lower_character(text, position, end)
        kind, first_code = _character_kind(code), code
        if kind == SPACE:
            continue
        while True:
            key, digits = extend(key, code), digits + 1 if ZERO <= code <= NINE else 0
            code, after = lower_character(text, position, end) if position < end else (32, end)
            if digits and not ZERO <= code <= NINE:
                at = add_coded(tokens, at, seed, index, DIGITS, digits)
            if kind != LETTER or _character_kind(code) != LETTER:
                break
            position = after
        key = mix(key)
        if kind != UNSPACED or first_code >= FIRST_IDEOGRAPH:
            at = add_text(tokens, at, key, origin, (start, position), False)
        is_paired = kind == LETTER and is_prose
        if is_paired and first_code > NINE:
            at = _add_pieces(tokens, at, text, (start, position), (index, field_key))
        if is_paired or kind == UNSPACED:
            is_joined = kind == previous_kind == UNSPACED and start == previous_end
            if previous_start >= 0 and (is_prose or is_joined):
                pair = mix(extend(previous_key, 32) + key)
                is_rare = not (is_joined or flags & TEXT)
                at = add_text(tokens, at, pair, origin, (previous_start, position), is_rare)
            previous_key, previous_start, previous_kind, previous_end = key, start, kind, position
    return at
