"""JSON Lines, and JSON that is laid out freely: one array, or indented objects."""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator

import numpy as np

from streamlin.connectors.files.chunk import Chunk
from streamlin.connectors.files.streams import whole_lines
from streamlin.decode.json_text import items_of
from streamlin.errors import UserError
from streamlin.events.limits import MAX_RECORD_BYTES

LOOKS_LIKE_JSON = re.compile(rb'\A\s*(\{\s*"|\[\s*(\{|\]\s*\Z))|\n[ \t\[]*\{\s*"[^",;|\t\n]+"\s*:')
"""Further down it takes a whole key, which no quoted cell of a table can spell."""
FREE_LAYOUT = re.compile(rb"\s*(\[\s*(\{|\]\s*\Z|\Z)|\{[ \t]*\n)")
BETWEEN_ITEMS = re.compile(r"[\s,\[\]]*")
FIRST_KEY = re.compile(r'\{\s*"[^"]*"')

_read_value = json.JSONDecoder(parse_float=len, parse_int=len, strict=False).raw_decode


def read_lines(blocks: Iterable[bytes]) -> Iterator[Chunk]:
    """A record may keep its line break."""
    first = 1
    for block in whole_lines(blocks):
        lines = io.BytesIO(block).readlines()
        positions = np.arange(first, first + len(lines))
        first += len(lines)
        ends = np.fromiter(map(len, lines), np.int64, len(lines)).cumsum()
        if (np.frombuffer(block, np.uint8).take(ends - 2, mode="clip") != ord("}")).any():
            lines = [line.strip(b"\n \t,") for line in lines]
            positions, lines = positions[[bool(line) for line in lines]], list(filter(None, lines))
        yield Chunk(lines, positions)


def read_items(blocks: Iterable[bytes]) -> Iterator[Chunk]:
    """Positions count items, since a whole array is often written on one line."""
    text, end, lines, count, fault = "", 0, 0, 0, None
    for block in codecs.iterdecode(blocks, "utf-8", "surrogateescape"):
        lines, text = lines + text.count("\n", 0, end), text[end:] + block
        try:
            items, end, fault = _whole_items(text)
        except RecursionError:
            raise UserError(f"an item after item {count:,} nests too deeply to be read") from None
        yield Chunk(items, np.arange(count + 1, count + 1 + len(items)))
        count += len(items)
        if len(text) - end > MAX_RECORD_BYTES:
            break
    if fault:
        raise UserError(
            f"line {lines + fault.lineno:,}: item {count + 1:,} is cut off, over "
            f"{MAX_RECORD_BYTES >> 20} MiB or not valid JSON ({fault.msg.removesuffix(' at')})"
        )


def _whole_items(text: str) -> tuple[list[bytes], int, json.JSONDecodeError | None]:
    """The items with which the text starts, where they end, and why no other follows."""
    items, at = _most_items(text, _skip(text, 0))
    while at < len(text):
        try:
            end = _read_value(text, at)[1]
        except json.JSONDecodeError as error:
            return items, at, error
        items.append(text[at:end].encode(errors="surrogateescape"))
        at = _skip(text, end)
    return items, at, None


def _most_items(text: str, start: int) -> tuple[list[bytes], int]:
    """The fast way: guess that the last item starts as the first does, and let msgspec check."""
    if key := FIRST_KEY.match(text, start):
        end = text.rfind(key[0])
        array = f"[{text[start:end].rstrip().removesuffix(',')}]".encode(errors="surrogateescape")
        try:
            return items_of(array), end
        except ValueError:
            pass
    return [], start


def _skip(text: str, at: int) -> int:
    between = BETWEEN_ITEMS.match(text, at)
    return between.end() if between else at
