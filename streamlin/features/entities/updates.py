"""A history as keyed messages, from which a replica keeps its own copy.

Each message has some changed rows, and the next page of a sweep that goes round the table. Its key
is that page. So a topic that keeps only the last message of each key still holds every row.
"""

import math
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from streamlin.features.entities.history import History
from streamlin.features.entities.table import ACTIVITY, LABELS, SENT

PAGE_ROWS, CHANGES_A_PAGE = 128, 256
FIRST_ROUND_PAGES = 2000
"""The first round is sent whether or not anything changes, so many pages at a time."""


class Update(msgspec.Struct):
    kind: int
    page: int
    columns: int
    records: bytes
    summaries: dict[int, dict[str, Any]]


class Updates:
    """Of one kind of rows."""

    def __init__(self, history: History, kind: int) -> None:
        self._history, self._kind, self._page = history, kind, 0
        self.is_in_first_round = True

    def take(self) -> Iterator[Update]:
        """What has changed since the last call."""
        history, kind, bit = self._history, self._kind, np.uint8(self._kind & SENT)
        with history.lock:
            changed = history.table.changed_slots(int(bit))
        for number in range(max(math.ceil(len(changed) / CHANGES_A_PAGE), FIRST_ROUND_PAGES)):
            slots = changed[number * CHANGES_A_PAGE :][:CHANGES_A_PAGE]
            if not (len(slots) or self.is_in_first_round):
                return
            with history.lock:
                table, page = history.table, self._page
                slots = np.union1d(slots, np.arange(PAGE_ROWS) + page * PAGE_ROWS)
                records = table.records(kind, slots := slots[slots < table.used])
                table.changed[slots] &= ~bit
                self._page = page + 1 if (page + 1) * PAGE_ROWS < table.used else 0
                summaries = {LABELS: history.summary(LABELS)} if kind == LABELS else {}
            self.is_in_first_round &= self._page > 0
            yield Update(kind, page, records.shape[1], records.tobytes(), summaries)


def encoded(history: History, update: Update) -> tuple[bytes, bytes]:
    """A key and a value. Any message may be the first that is read, so each tells of the table."""
    with history.lock:
        update.summaries[ACTIVITY] = history.summary(ACTIVITY)
    return f"{update.kind}-{update.page}".encode(), msgspec.msgpack.encode(update)


def apply(history: History, value: bytes) -> None:
    update = msgspec.msgpack.decode(value, type=Update)
    records = np.frombuffer(update.records).reshape(-1, update.columns).copy()
    with history.lock:
        history.names = tuple(update.summaries[ACTIVITY]["pooled"])
        for kind, summary in update.summaries.items():
            history.take_summary(kind, summary)
        history.table.put(update.kind, records, indexes=True)
