"""The features' state, and the way from a batch to the models' inputs."""

from collections import deque
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from streamlin.errors import UserError
from streamlin.events.cells import Block, Cells
from streamlin.events.examples import UNKNOWN, Examples
from streamlin.events.limits import MAX_CROSSED
from streamlin.features.codes import TRIAL_CELLS
from streamlin.features.directory import Directory, look_up
from streamlin.features.expand import expand
from streamlin.features.fields import LEFT_SIDES, POLYNOMIAL, Rules
from streamlin.features.inputs import SPLINE_SLOTS, Inputs, Layout, SlotMoves
from streamlin.features.missing import Averages
from streamlin.features.mixing import NORMAL_OFFSETS, Event, Mixer
from streamlin.features.reading import FeatureReader, Reading
from streamlin.features.scaler import Scaler
from streamlin.features.space import LOGARITHMS, Space, update_regions
from streamlin.features.tokenise import Tokenised, write_sides
from streamlin.native.arrow import strings_of
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.events import EventOptions
from streamlin.settings.features import FeatureOptions

BINARY_WEIGHTS, MULTICLASS_WEIGHTS = 1 << 20, 1 << 18
WEIGHTS_OF_ALL_CLASSES = 1 << 22
"""Unless --max-weights is given, many classes get fewer weights each, to stay within this."""
TABLES = ("numbers", "categories", "derived")
INPUT_ROWS, INPUT_ROOM, EVENT_ROOM = 8192, 1 << 17, 1 << 14


class EntityFeatures(Protocol):
    """Makes features of its own, under entries that it has reserved."""

    def name(self, entry: int) -> str | None: ...

    def known_entries(self) -> np.ndarray: ...

    def unused(self) -> np.ndarray: ...


class Encoder:
    def __init__(
        self, options: FeatureOptions, events: EventOptions, entities: tuple[str, ...] = ()
    ) -> None:
        """The fields of `entities` are no features."""
        self.options, self.ignored = options, (*options.ignore, *entities)
        self.entities: EntityFeatures | None = None
        weights = options.max_weights or (
            MULTICLASS_WEIGHTS if events.multiclass else BINARY_WEIGHTS
        )
        layout, self.crosses = _layout(options, weights, folds=0), _crosses(options)
        sizes = layout.numbers, weights, layout.slots - layout.first_derived
        self.numbers, self.categories, self.derived = map(Directory.empty, sizes)
        self.first_features = 0, layout.numbers, layout.numbers + weights
        self.mixer = self._mixer(layout)
        self.reader = FeatureReader(Rules.of(options, entities), self.mixer is None)
        self.space = Space(
            layout,
            options.scale,
            _derives(options),
            Scaler.empty(layout.numbers),
            Averages.empty(sum(sizes)),
            np.zeros(TRIAL_CELLS, np.float32),
            (self.numbers, self.categories, self.derived),
            np.zeros((3, 2), np.int64),
            *_work(EVENT_ROOM),
        )
        self._buffers: deque[Inputs] = deque()

    def _mixer(self, layout: Layout) -> Mixer | None:
        options, rbf_size = self.options, layout.first_number - 1
        if not (options.projection or rbf_size or self.crosses):
            return None
        size = max(options.projection, rbf_size)
        return Mixer(
            options.projection,
            rbf_size,
            float(options.rbf_width),
            self.crosses,
            np.zeros(layout.numbers + layout.weights if size else 0, bool),
            # numpy promises that this generator's draws never change.
            np.random.RandomState(0).standard_normal(NORMAL_OFFSETS + 4096 if size else 0),
            self.derived,
            np.empty(size),
            np.empty(MAX_CROSSED, np.int64),
        )

    @property
    def layout(self) -> Layout:
        return self.space.layout

    @property
    def _event_room(self) -> int:
        return self.space.block_indices.shape[1]

    def new_inputs(self, rows: int, room: int) -> Inputs:
        return Inputs.empty(rows, room, has_knots=self.layout.slots_per_number > 1)

    def fit_classes(self, columns: int) -> SlotMoves:
        """Shrink the layout to what each of so many classes may have."""
        old, before, folds = self.layout, self.regions(), 0
        if self.options.max_weights is None and not self.options.projection:
            while (old.weights >> folds) * columns > WEIGHTS_OF_ALL_CLASSES:
                folds += 1
        if folds == old.folds:
            return [(region, region) for region in before]
        self.space = self.space._replace(layout=_layout(self.options, old.weights, folds))
        # The slots that are now shared start afresh.
        own = (old.weights >> folds) * 3 // 4
        numbers = old.first_number + (old.numbers >> folds) * 3 // 4 * old.slots_per_number
        moves = []
        for source, target, most in zip(before, self.regions(), (numbers, own, own), strict=True):
            size = min(source.stop - source.start, most)
            moves.append(
                (slice(source.start, source.start + size), slice(target.start, target.start + size))
            )
        return moves

    def overcrossed(self, reading: Reading) -> np.ndarray:
        """The rows with more features to multiply than the limit allows."""
        if not self.crosses or self.options.projection:
            return np.empty(0, np.int64)
        members = np.cumsum(np.append(0, _sides(reading.source) & 3 * self.crosses != 0))
        return np.flatnonzero(np.diff(members[reading.source.tokens.starts]) > MAX_CROSSED)

    def examples(
        self, reading: Reading, labels: np.ndarray, weights: np.ndarray, adds: np.ndarray
    ) -> Examples:
        """Number the features. The rows flagged in `adds` put new ones in the directory."""
        if not reading.block.shape[1]:
            examples = self._numbered(reading.source, labels, weights, adds)
            return examples._replace(sides=_sides(reading.source)) if self.crosses else examples
        entries = self._numbered(reading.header, labels, weights, np.zeros(1, bool)).entries
        unsettled = np.flatnonzero((entries == UNKNOWN) | (entries >= len(self.numbers.keys)))
        if len(unsettled) and adds.any():
            has_room = self.numbers.used + len(unsettled) <= len(self.numbers.keys)
            if has_room and adds[0] and not np.isnan(reading.block[0, unsettled]).any():
                entries = self._numbered(reading.header, labels, weights, adds[:1]).entries
            elif not np.isnan(reading.block[:, unsettled][adds]).all():
                # The directory changes on the way, and each event must meet it as it then stands.
                return self.examples(reading.sparse(), labels, weights, adds)
        examples = self._numbered(reading.source, labels, weights, adds)
        return examples._replace(block=reading.block, block_entries=entries)

    def reserve(self, owner: str, numbers: int, categories: int, adds: bool) -> np.ndarray:
        """The entries of so many numbers, and then categories, for an entity field."""
        count = numbers + categories
        names = [f"(entity {owner.replace('.', ' ')} {index})" for index in range(count)]
        cells = Cells.of_numbers(np.arange(count + 1), np.arange(count), np.zeros(count), names)
        cells = cells.with_strings(np.arange(numbers, count), strings_of(["a"] * categories))
        source = self.reader.read_sparse(cells, Block.none(count)).source
        nothing = np.zeros(count, np.int32), np.zeros(count)
        return self._numbered(source, *nothing, np.full(count, adds)).entries

    def _numbered(
        self, source: Tokenised, labels: np.ndarray, weights: np.ndarray, adds: np.ndarray
    ) -> Examples:
        starts = source.tokens.starts
        entries, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
        examples = Examples(starts, entries, values, labels, weights)
        look_up((self.numbers, self.categories), source, adds, examples)
        return examples

    def inputs(self, examples: Examples, buffers: int = 1) -> Iterator[tuple[Examples, Inputs]]:
        """Expand as many examples at a time as fit a buffer. So many buffers are used in turn."""
        rest, self._buffers = examples, deque(self._buffers, buffers)
        if len(examples.block_entries) > self._event_room:
            self._make_room(len(examples.block_entries))
        while total := len(rest.labels):
            if len(self._buffers) < buffers:
                room = max(INPUT_ROOM, 8 * self._event_room)
                self._buffers.append(self.new_inputs(INPUT_ROWS, room))
            else:
                self._buffers.rotate(-1)
            if done := expand(self.space, self.mixer, rest, self._buffers[-1]):
                yield rest if done == total else rest.part(0, done), self._buffers[-1]
                rest = rest.part(done, total)
            else:
                self._make_room(2 * self._event_room)

    def _make_room(self, features: int) -> None:
        self.space, self._buffers = Space(*self.space[:-3], *_work(features)), deque()

    def regions(self) -> list[slice]:
        """The slots that may have been used."""
        update_regions(self.space, self.options.projection)
        return [slice(start, end) for start, end in self.space.regions.tolist()]

    def _used_features(self) -> list[slice]:
        tables = zip(self.first_features, self.space.tables, strict=True)
        return [slice(first, first + table.used) for first, table in tables]

    def parts(self) -> Parts:
        """Waiting events and snapshots refer to the directory's entries, so it never goes back.
        After a rollback, what came since simply has no weight."""
        scaler, averages, trial = self.space.scaler, self.space.averages, self.space.code_trial
        parts: Parts = {}
        for name, table in zip(TABLES, self.space.tables, strict=True):
            parts[f"directory/{name}"] = Part(
                Fate.PUBLISHED, table.freeze_keys, table.restore, _has_keys_of
            )
            parts[f"directory/{name}/values"] = Part(
                Fate.SAVED, table.freeze_values, table.restore, lambda new, old: True
            )
        learned = Fate.PUBLISHED | Fate.ROLLED_BACK
        parts |= {
            "rare tokens": Part(learned, self.categories.freeze_admitted, self.categories.restore),
            "scaler": Part(learned, lambda: scaler.published(self.numbers.used), scaler.restore),
            "scaler/values": Part(
                Fate.ROLLED_BACK, lambda: scaler.freeze(self.numbers.used), scaler.restore
            ),
            "averages": Part(
                learned,
                lambda: averages.freeze(self._used_features()),
                lambda saved: averages.restore(saved, self._used_features()),
            ),
            "code trial": Part(
                Fate.ROLLED_BACK,
                lambda: trial[: len(trial) * trial.any()].copy(),
                lambda saved: np.copyto(trial[: len(saved)], saved),
            ),
        }
        if self.mixer is not None:
            flags = self.mixer.learned
            parts["mixer"] = Part(
                learned,
                lambda: flags[: self.layout.numbers + self.categories.used].copy(),
                lambda saved: np.copyto(flags[: len(saved)], saved),
            )
        return parts


def _has_keys_of(new: dict[str, Any], old: dict[str, Any]) -> bool:
    return np.array_equal(new["keys"][: len(old["keys"])], old["keys"])


def _work(features: int) -> tuple[Event, np.ndarray, np.ndarray]:
    # The margin keeps the rows of scales from lying a power of two apart.
    scales = np.empty((LOGARITHMS + 1, features + 136))
    # Each number may also have a code.
    return Event.empty(2 * features), scales, np.empty((3, features), np.uint32)


def _sides(source: Tokenised) -> np.ndarray:
    sides = np.empty(source.tokens.starts[-1], np.int64)
    write_sides(source, sides)
    return sides


def _crosses(options: FeatureOptions) -> int:
    """The left sides of the crosses in use."""
    sides = ((1 << 2 * len(options.cross)) - 1) << 6 | POLYNOMIAL * (options.basis == "poly2")
    return sides & LEFT_SIDES


def _derives(options: FeatureOptions) -> bool:
    """Unscaled numbers are the textbook's, to which nothing is added."""
    return options.scale and not options.projection


def _layout(options: FeatureOptions, weights: int, folds: int) -> Layout:
    slots_per_number = SPLINE_SLOTS if options.basis == "spline" else 1
    # A number's statistics outweigh a single weight, so plain bases get fewer numbers than slots.
    numbers = weights // max(slots_per_number, 4)
    if options.projection > numbers:
        raise UserError(f"--projection: --max-weights leaves room for only {numbers} numbers")
    if options.projection > MAX_CROSSED and options.basis == "poly2":
        raise UserError(f"--projection: --basis poly2 takes at most {MAX_CROSSED} numbers")
    first_number = 1 + (options.rbf_size if options.basis == "rbf" else 0)
    first_category = first_number + (numbers >> folds) * slots_per_number
    first_derived = first_category + (weights >> folds)
    slots = first_derived + (weights >> folds if _crosses(options) or _derives(options) else 0)
    return Layout(
        first_number,
        slots_per_number,
        first_category,
        first_derived,
        slots,
        numbers,
        weights,
        folds,
    )
