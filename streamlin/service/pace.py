"""Cuts blocks of records into pieces, by the clock or by size."""

import math
import time
from collections.abc import Iterable, Iterator
from typing import Any

TICK_SECONDS = 0.01


def paced(blocks: Iterable[Any], rate: float | None) -> Iterator[Any]:
    """Let out each record when it is due, at `rate` a second."""
    if rate is None:
        yield from blocks
        return
    start, sent = None, 0
    for block in blocks:
        start, at = start or time.monotonic(), 0
        if not len(block):
            yield block
        while at < len(block):
            if (early := start + sent / rate - time.monotonic()) > 0:
                time.sleep(max(early, TICK_SECONDS))
            due = max(1, math.ceil((time.monotonic() - start) * rate) - sent)
            piece = block[at : at + due]
            at, sent = at + len(piece), sent + len(piece)
            yield piece


def limited(blocks: Iterable[Any], most: int, growing: bool = False) -> Iterator[Any]:
    """With `growing`, a piece is a hundredth of what went before, so any run makes a chart."""
    sent = 0
    for block in blocks:
        at = 0
        if not len(block):
            yield block
        while at < len(block):
            size, left = (
                min(most, max(5, min(sent // 20, 200), sent // 100) if growing else most),
                len(block) - at,
            )
            # Equal parts, since a small remainder costs as much Python as a whole piece.
            piece = block[at : at + math.ceil(left / math.ceil(left / size))]
            at, sent = at + len(piece), sent + len(piece)
            yield piece
