"""Lets records out at a steady rate."""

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
