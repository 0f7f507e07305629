"""The features' state, and the way from a batch's cells to the models' inputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamlin.errors import UserError
from streamlin.events.batch import Cells
from streamlin.events.examples import Examples
from streamlin.events.limits import MAX_CROSSED
from streamlin.features.basis import NORMAL_OFFSETS, SPLINE_SLOTS, Inputs, Layout, Space, expand
from streamlin.features.directory import END, FIRST_SLOT, START, STRIDE, Table, look_up
from streamlin.features.fields import FLAGS, LEFT_SIDES, POLYNOMIAL, Fields, Rules
from streamlin.features.scaler import STATISTICS
from streamlin.features.tokens import DIGITS, KIND_BITS, Tokens, tokenise
from streamlin.settings.features import FeatureOptions

BINARY_WEIGHTS, MULTICLASS_WEIGHTS = 1 << 20, 1 << 18
INPUT_ROWS, INPUT_ROOM = 4096, 1 << 19

Source = tuple[Cells, Fields, Tokens]


class Encoder:
    def __init__(self, options: FeatureOptions, multiclass: bool) -> None:
        weights = options.max_weights or (MULTICLASS_WEIGHTS if multiclass else BINARY_WEIGHTS)
        self.layout = layout = _layout(options, weights)
        is_linear = options.basis == "linear" and not layout.crosses and not layout.projection
        self.changes_numbers = layout.scale or not is_linear
        self.rules = Rules.of(options)
        self.extents = _extents(layout)
        capacities = layout.numbers, weights, weights if layout.crosses else 0
        self.numbers, self.categories, self.products = map(Table.empty, capacities, self.extents)
        self.slots = layout.first_product + self.products.capacity
        directions = NORMAL_OFFSETS + 4096 if layout.projection or layout.rbf_size else 0
        self.space = Space(
            layout,
            np.zeros((layout.numbers, STATISTICS)),
            np.zeros(layout.numbers + weights if directions else 0, bool),
            # numpy promises that this generator's draws never change.
            np.random.RandomState(0).standard_normal(directions) if directions else np.empty(0),
            self.numbers.sides,
            self.categories.sides,
            self.products,
        )
        self._inputs = Inputs.empty(INPUT_ROWS, INPUT_ROOM)

    def tokenise(self, cells: Cells) -> Source:
        """Uses no state, so any thread may call it at any time."""
        cells = cells.composed()
        tokens, fields = tokenise(cells, self.rules)
        return cells, fields, tokens

    def overcrossed(self, source: Source) -> np.ndarray:
        """The rows with more features to multiply than the limit allows."""
        _, fields, tokens = source
        if not self.layout.crosses or self.layout.projection:
            return np.empty(0, np.int64)
        origins = tokens.origins[: tokens.starts[-1]]
        sides = fields.facts[origins >> KIND_BITS, FLAGS]
        sides |= POLYNOMIAL * (origins % (1 << KIND_BITS) < DIGITS)
        members = np.cumsum(np.append(0, sides & 3 * self.layout.crosses != 0))
        return np.flatnonzero(np.diff(members[tokens.starts]) > MAX_CROSSED)

    def examples(
        self, source: Source, labels: np.ndarray, weights: np.ndarray, adds: np.ndarray
    ) -> Examples:
        """Number the tokens. The rows flagged in `adds` put new ones in the directory."""
        tokens = source[2]
        entries = np.empty(tokens.starts[-1], np.int32)
        look_up((self.numbers, self.categories), source, adds, entries)
        return Examples(tokens.starts, entries, tokens.values, labels, weights)

    def inputs(self, examples: Examples, rows: int) -> Iterator[tuple[Examples, Inputs]]:
        """Expand at most `rows` examples at a time into a buffer that is reused."""
        start, total = 0, len(examples.labels)
        while start < total:
            if done := expand(self.space, examples.part(start, start + rows), self._inputs):
                yield examples.part(start, start + done), self._inputs
                start += done
            else:
                self._inputs = Inputs.empty(INPUT_ROWS, 2 * len(self._inputs.slots))

    def regions(self) -> list[slice]:
        """The slots that may have been used."""
        return [slice(start, end) for start, end in self.extents[:, [START, END]].tolist()]

    def _tables(self) -> dict[str, Table]:
        return {"numbers": self.numbers, "categories": self.categories, "products": self.products}

    def freeze(self) -> dict[str, Any]:
        return {
            **{name: table.freeze() for name, table in self._tables().items()},
            "statistics": self.space.statistics[: self.numbers.used].copy(),
            "learned": self.space.learned[: self.layout.numbers + self.categories.used].copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name, table in self._tables().items():
            table.restore(state[name])
        for name in ("statistics", "learned"):
            getattr(self.space, name)[: len(state[name])] = state[name]


def _layout(options: FeatureOptions, weights: int) -> Layout:
    slots_per_number = SPLINE_SLOTS if options.basis == "spline" else 1
    # A number's statistics outweigh a single weight, so plain bases get fewer numbers than slots.
    numbers = weights // max(slots_per_number, 4)
    if options.projection > numbers:
        raise UserError(f"--projection: --max-weights leaves room for only {numbers} numbers")
    if options.projection > MAX_CROSSED and options.basis == "poly2":
        raise UserError(f"--projection: --basis poly2 takes at most {MAX_CROSSED} numbers")
    rbf_size = options.rbf_size if options.basis == "rbf" else 0
    crosses = ((1 << 2 * len(options.cross)) - 1) << 6 | POLYNOMIAL * (options.basis == "poly2")
    first_category = 1 + rbf_size + numbers * slots_per_number
    return Layout(
        first_number=1 + rbf_size,
        slots_per_number=slots_per_number,
        numbers=numbers,
        first_category=first_category,
        first_product=first_category + weights,
        scale=options.scale,
        projection=options.projection,
        rbf_size=rbf_size,
        rbf_width=float(options.rbf_width),
        crosses=crosses & LEFT_SIDES,
    )


def _extents(layout: Layout) -> np.ndarray:
    """With a projection, its numbers have the weights, and the events' own features have none."""
    extents = np.zeros((3, STRIDE + 1), np.int64)
    firsts = layout.first_number, layout.first_category, layout.first_product
    extents[:, FIRST_SLOT] = extents[:, END] = firsts
    extents[1:, START] = firsts[1:]
    extents[0, END] += layout.projection * layout.slots_per_number
    extents[:, STRIDE] = (0, 0, 1) if layout.projection else (layout.slots_per_number, 1, 1)
    return extents
