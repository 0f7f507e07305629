"""The memory of events that wait for labels, and labels that wait for events."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from streamlin.events.examples import Examples
from streamlin.events.join import matching
from streamlin.events.join.matching import (
    HEADERS,
    LIVE_WORDS,
    WORDS,
    Arrivals,
    Limits,
    Steps,
    Waiting,
)
from streamlin.settings.base import seconds
from streamlin.settings.join import JoinOptions

STEPS, STEP_ITEMS = 8192, 1 << 18
SPARE_WORDS = 1 << 23
"""More than the payload of the largest event."""
DEAD_WORDS = 1 << 19
"""Dead payloads are dropped when they pass this and a quarter of the live ones."""
PIECE_WORDS = 5_000_000


class Pending:
    def __init__(self, options: JoinOptions, first_category: int, models: int) -> None:
        self._models = models
        limits = Limits(
            age_seconds=seconds(options.pending_age, "pending_age"),
            records=options.pending_limit,
            words=options.pending_megabytes * 1_000_000 // 8,
            expire_negative=options.expire_negative,
            first_category=first_category,
        )
        sizes, live, oldest = np.zeros((3, 3), np.int64)
        outcomes = np.zeros(len(matching.OUTCOMES), np.int64)
        nothing = (
            np.empty(0, matching.HEADER),
            np.empty(0, np.int8),
            np.empty(0),
            np.zeros(1, np.int32),
        )
        self._store = Waiting(limits, *nothing, sizes, live, oldest, outcomes)
        self._steps = _new_steps(STEP_ITEMS)
        self._lent: Callable[[], Any] = lambda: None

    @property
    def is_empty(self) -> bool:
        return not self._store.live.any()

    @property
    def events(self) -> int:
        return int(self._store.live[matching.WAITING])

    @property
    def labels(self) -> int:
        return int(self._store.live[matching.EARLY])

    @property
    def outcomes(self) -> dict[str, int]:
        return dict(zip(matching.OUTCOMES, self._store.outcomes.tolist(), strict=True))

    def steps(self, arrivals: Arrivals) -> Iterator[Steps]:
        """The batch as steps, a part at a time. Each part must be settled before the next."""
        row = 0
        while row < len(arrivals.times):
            self._make_room()
            reached = matching.join(self._store, arrivals, row, self._steps, self._models)
            if count := self._steps.size[0]:
                examples, rows, times, *rest = self._steps
                yield Steps(examples.part(0, count), rows[:count], times[:count], *rest)
            elif reached == row and not self._is_cramped():
                self._steps = _new_steps(2 * len(self._steps.examples.entries))
            row = reached

    def settle(self, headers: np.ndarray, rows: np.ndarray, verdicts: np.ndarray) -> None:
        matching.settle(self._store, headers, rows, verdicts)

    def _is_cramped(self) -> bool:
        store = self._store
        no_words = len(store.payloads) - store.sizes[WORDS] < SPARE_WORDS
        return no_words or 2 * store.sizes[HEADERS] >= len(store.places)

    def _make_room(self) -> None:
        words, live_words = self._store.sizes[[WORDS, LIVE_WORDS]]
        # While a checkpoint reads the payloads, moving them would take a copy.
        is_wasteful = words - live_words > DEAD_WORDS + live_words // 4 and self._lent() is None
        if is_wasteful or self._is_cramped():
            self._compact()

    def _compact(self) -> None:
        source = self._store
        slots = 2 << int(source.live.sum() * 5 // 4 + STEPS).bit_length()
        if len(source.headers) < slots // 2 or self._lent() is not None:
            self._allocate()
        if len(source.places) != slots:
            self._store = self._store._replace(places=np.empty(slots, np.int32))
        matching.compact(source, self._store)

    def _allocate(self, headers: int = 0, words: int = 0) -> None:
        """Room for all that the limits allow. The system backs only the pages in use."""
        store, self._lent = self._store, lambda: None
        headers = max(headers, 3 * store.limits.records, store.live.sum()) * 3 + 4 * STEPS
        words = max(words, store.limits.words, store.sizes[LIVE_WORDS]) * 3 // 2 + 2 * SPARE_WORDS
        self._store = store._replace(
            headers=np.empty(headers, matching.HEADER),
            states=np.empty(headers, np.int8),
            payloads=np.empty(words),
        )

    def freeze(self) -> dict[str, Any]:
        """The records are lent, not copied: they stay as they are while their list lives."""
        store, copy = self._store, self._lent() is not None
        headers, words = store.sizes[[HEADERS, WORDS]]
        payloads = np.split(store.payloads[:words], range(PIECE_WORDS, words, PIECE_WORDS))
        records = _Loan(np.array(part, copy=copy) for part in [store.headers[:headers], *payloads])
        self._lent = self._lent if copy else weakref.ref(records)
        return {
            "records": records,
            "states": store.states[:headers].copy(),
            "outcomes": self.outcomes,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Uses up the records piece by piece, so that they are never in memory twice."""
        states, pieces = state["states"], state["records"]
        self._store.outcomes[:] = [state["outcomes"][name] for name in matching.OUTCOMES]
        self._store.live[:] = [np.count_nonzero(states == kind) for kind in range(matching.GONE)]
        if self.is_empty:
            return
        headers, end = pieces.pop(0), sum(map(len, pieces))
        self._allocate(len(headers), end)
        store = self._store
        store.headers[: len(headers)], store.states[: len(states)] = headers, states
        store.sizes[:] = (
            len(headers),
            end,
            headers["size"].sum(where=states != matching.GONE, dtype=int),
        )
        del headers
        while pieces:
            start = end - len(pieces[-1])
            store.payloads[start:end], end = pieces.pop(), start
        self._compact()


class _Loan(list[np.ndarray]):
    """A list that a weak reference can follow."""


def _new_steps(items: int) -> Steps:
    examples = Examples(
        np.zeros(STEPS + 1, np.int64),
        np.empty(items, np.int32),
        np.empty(items),
        np.empty(STEPS, np.int32),
        np.empty(STEPS),
    )
    rows, headers = np.empty((2, STEPS), np.int64)
    return Steps(examples, rows, np.empty(STEPS), headers, np.zeros(1, np.int64))
