"""Keeps labelled events in the replay buffer, to stand in for similar ones that are voided.

The trees are regrown on the buffer alone. If every flagged payment is declined, it soon holds none
like them, and they are let through again. So for each voided event, some labelled ones of its
stratum (see `voids`) stay for another round of the buffer. The choice never looks at a label.
"""

from streamlin.learn.network import hidden
from streamlin.learn.network.buffer import CAPACITY, LEARNED, Buffer, oldest, position_of
from streamlin.native.compile import as_int, inline

STAND_INS = 4
"""For each voided event. The trees would learn a few that stay for long by heart."""
MOST_WANTED = CAPACITY // 64
"""In one stratum, so that old events do not stay on for long after the blocking has ended."""


@inline
def want(buffer: Buffer, stratum: int) -> None:
    buffer.wanted[stratum] = min(buffer.wanted[stratum] + STAND_INS, MOST_WANTED)


@inline
def keep(buffer: Buffer, layer: hidden.Layer) -> None:
    """The oldest event lies where the next would go. If it is to stay, it becomes the newest."""
    while oldest(buffer) == buffer.counters[LEARNED] - CAPACITY:
        stratum = buffer.strata[position_of(oldest(buffer))]
        if not buffer.wanted[stratum]:
            return
        buffer.wanted[stratum] -= 1
        buffer.counters[LEARNED] += 1
        hidden.keep(layer, buffer, as_int(0))  # Only the trees need it.
