"""The stage between the look-up and the models, which gives each example its entities' past."""

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamlin.events.batch import Batch
from streamlin.events.clock import Clock, ClockTimes
from streamlin.events.examples import UNKNOWN, Examples, Verdicts
from streamlin.events.labels import Labels
from streamlin.events.limits import MAX_CLASSES
from streamlin.events.roles import field_text
from streamlin.features.encoder import Encoder
from streamlin.features.entities.history import History
from streamlin.features.entities.names import feature_name
from streamlin.features.entities.selection import FEATURES, TEST, add_chosen
from streamlin.features.entities.summaries import LAST_CLASS, OF_NUMBERS
from streamlin.features.entities.table import KEY, LABEL_WORDS, TIME
from streamlin.features.entities.walk import HEAD_WORDS, Walk, take_steps
from streamlin.features.naming import entry_name
from streamlin.join.steps import Steps
from streamlin.native.arrow import text_of
from streamlin.native.compile import kernel
from streamlin.native.text import hash_bytes
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.pipeline import Settings

VERDICT_WORDS = HEAD_WORDS + OF_NUMBERS // 4
"""For each field, and one more for each number."""
USUAL_VERDICT_WORDS = VERDICT_WORDS + 4
"""What the limit on the disk of waiting events counts for a field."""
NO_LABELS = np.zeros(2 * LABEL_WORDS, np.float32)

Recall = Callable[[Steps, dict[str, int]], Verdicts]


class Arrivals(NamedTuple):
    keys: np.ndarray
    """By field and row of a batch: a hash of the entity, or 0 for none."""
    times: np.ndarray


class Entities:
    def __init__(
        self, settings: Settings, encoder: Encoder, labels: Labels, folder: Path | None
    ) -> None:
        self._labels, encoder.entities = labels, weakref.proxy(self)
        self.history = History(settings.entities, folder)
        """A replica replaces it by one that follows the learner's."""
        self._names, self._tags, self._encoder = self.history.names, self.history.tags, encoder
        self._has_time = settings.events.time is not None
        self._is_binary = not settings.events.multiclass
        self._chosen = np.zeros((len(self._names), FEATURES), bool)
        self._tests = np.zeros(len(self._names), TEST)
        self._numbers: list[int] = []
        """The entries of the numbers that are followed: the first that came."""
        self._columns = np.zeros(encoder.layout.numbers, np.int8)
        self._entries: np.ndarray | None = None
        self.has_begun, self._clock = False, Clock()

    def arrivals(self, batch: Batch) -> Arrivals:
        """This changes nothing, so any thread may call it."""
        keys = np.repeat(self._tags.astype(np.float64)[:, None] + 1, len(batch), axis=1)
        for own, name in zip(keys, self._names, strict=True):
            for field in name.split(":"):
                hash_into(own, *text_of(field_text(batch, field)))
        return Arrivals(keys, batch.times)

    def begin(self) -> None:
        """Reserve the entities' features in the directory. Call it before any look-up that may
        add features, so that their entries do not depend on the size of a batch."""
        if not self.has_begun:
            self.has_begun, self._entries = True, self._looked_up(adds=True)
            with self.history.lock:
                self.history.drop_other_fields()
                self.history.fit(len(self._numbers))

    def _looked_up(self, adds: bool) -> np.ndarray:
        categories = 0 if self._is_binary else 8 * MAX_CLASSES
        return np.array(
            [self._encoder.reserve(name, FEATURES, categories, adds) for name in self._names]
        )

    def known_entries(self) -> np.ndarray:
        if self._entries is None:
            self._entries = self._looked_up(adds=False)
        return self._entries

    def name(self, entry: int) -> str | None:
        """Of a feature of an entity. None for any other."""
        if entry in self._numbers:  # Under a low --max-weights, a feature may share its entry.
            return None
        found = np.argwhere(self.known_entries() == entry).tolist()
        if not found or entry in self.unused():
            return None
        (field, feature), classes = found[0], self._labels.classes
        numbers = [entry_name(self._encoder, number) for number in self._numbers]
        return feature_name(self._names[field], feature, self._has_time, numbers, classes)

    def unused(self) -> np.ndarray:
        """The entries of the features that the models do not get."""
        entries, chosen = self.known_entries(), self._chosen
        is_used = np.zeros(entries.shape, bool)
        known = OF_NUMBERS + 4 * len(self._numbers)
        is_used[:, :known] = chosen[:, :known]
        if not self._is_binary:
            has_classes = chosen[:, LAST_CLASS:OF_NUMBERS].any(axis=1, keepdims=True)
            is_used[:, LAST_CLASS:OF_NUMBERS] = False
            is_used[:, FEATURES:][:, : 8 * len(self._labels.classes)] = has_classes
        return entries[~is_used]

    def add_past(
        self,
        steps: Steps,
        examples: Examples,
        arrivals: Arrivals | None,
        changes: tuple[bool, bool],
        recall: Recall | None = None,
    ) -> tuple[Examples, Verdicts]:
        """The examples with their entities' features, and the verdicts that must wait with them.

        `changes` is whether events change the history, and whether labels do.
        """
        history, examples = self.history, examples.sparse()
        names = [f"entity {name}" for name in self._names]
        with history.lock:
            # On a replica the model and the history may each be ahead of the other.
            width = VERDICT_WORDS + min(len(self._numbers), history.table.numbers)
            if recall and len(steps.from_storage):
                verdicts = np.stack([*recall(steps, dict.fromkeys(names, width)).values()])
            else:
                verdicts = np.zeros((len(names), len(steps.rows), width))
            if arrivals:
                rows = steps.rows[arriving := np.flatnonzero(steps.rows >= 0)]
                verdicts[:, arriving, KEY] = arrivals.keys[:, rows]
                verdicts[0, arriving, TIME] = arrivals.times[rows]
            step = 0
            while True:
                walk = self._walk(verdicts.shape[2] - VERDICT_WORDS, changes)
                codes = verdicts.view(np.int16)
                step, entry = take_steps(walk, steps, examples, verdicts, codes, step)
                if entry == UNKNOWN:
                    break
                self._follow([*self._numbers, entry])
                history.fit(len(self._numbers))
                verdicts = np.pad(verdicts, ((0, 0), (0, 0), (0, 1)))
            if recall:
                history.note_changes(verdicts.shape[0] * verdicts.shape[1])
        extended = self._extended(examples, verdicts, changes[1])
        return extended, dict(zip(names, verdicts, strict=True))

    def add_past_to_rows(
        self, examples: Examples, arrivals: Arrivals | None, advances: bool
    ) -> Examples:
        """For a batch that does not go through the join, and so needs a clock of its own."""
        rows = len(examples.labels)
        clock = ClockTimes(np.full(rows, np.nan), np.ones(rows, bool))
        if advances and arrivals:
            self._clock.advance(self.history.stream[0]["now"])
            clock = self._clock.read(arrivals.times, np.zeros(rows, bool))
        steps = Steps.of_rows(examples.labels, clock)
        return self.add_past(steps, examples, arrivals, (advances, advances))[0]

    @property
    def shape(self) -> tuple[Any, ...]:
        """While this stays the same, so do the `arrays`. Compare it with the lock held."""
        return id(self.history.table), len(self._numbers), self.has_begun

    def arrays(self) -> tuple[Walk, Any, Any]:
        """For a kernel that takes single events: the walk, the selection and the clock."""
        walk = self._walk(min(len(self._numbers), self.history.table.numbers), (False, False))
        return walk, (self._chosen, self._tests, self.known_entries()), self._clock.arrays

    def _walk(self, numbers: int, changes: tuple[bool, bool]) -> Walk:
        history, table = self.history, self.history.table
        work = np.empty(table.activity32.shape[1]), np.empty(numbers), NO_LABELS
        state = table, history.stream, history.pooled, self._columns, self._tags
        return Walk(*state, *work, self._is_binary, self._has_time, *changes)

    def _extended(self, examples: Examples, verdicts: np.ndarray, learns: bool) -> Examples:
        room = examples.starts[-1] - examples.starts[0] + 4 * verdicts.size
        out = examples._replace(
            starts=np.zeros_like(examples.starts),
            entries=np.empty(room, np.int32),
            values=np.empty(room),
            sides=np.zeros(room if self._encoder.crosses else 0, np.int64),
        )
        selection = self._chosen, self._tests, self.known_entries()
        add_chosen(selection, (verdicts, verdicts.view(np.int16)), (examples, out), learns)
        return out

    def _follow(self, numbers: list[int]) -> None:
        self._numbers, self._columns[numbers] = list(numbers), np.arange(len(numbers)) + 1

    def parts(self) -> Parts:
        numbers = Part(Fate.PUBLISHED | Fate.REWOUND, lambda: self._numbers, self._follow)
        return self.history.parts() | {
            "entity numbers": numbers,
            "entity features": self._by_field(Fate.PUBLISHED | Fate.ROLLED_BACK, self._chosen),
            "entity tests": self._by_field(Fate.ROLLED_BACK, self._tests.view(np.uint8)),
        }

    def _by_field(self, fate: Fate, array: np.ndarray) -> Part:
        """Saved under the fields' names, as fields may be added and dropped."""
        rows = dict(zip(self._names, array.reshape(len(self._names), -1), strict=True))

        def restore(saved: dict[str, np.ndarray]) -> None:
            for name, row in rows.items():
                row[:] = saved.get(name, 0)

        return Part(fate, lambda: {name: row.copy() for name, row in rows.items()}, restore)


@kernel
def hash_into(keys: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> None:
    """A key has 53 bits, so that a float64 holds it."""
    for row in range(len(keys)):
        start, end = offsets[row], offsets[row + 1]
        key = hash_bytes(np.uint64(keys[row]) << np.uint64(11), text, start, end) >> np.uint64(11)
        keys[row] = key | np.uint64(1) if keys[row] and start < end else 0
