"""Which features matter to a model: overall, and in one event."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from streamlin.events.examples import Examples
from streamlin.features.encoder import Encoder
from streamlin.features.inputs import Inputs, slots_of
from streamlin.features.missing import SAMPLES, UNTRACKED
from streamlin.features.naming import ValuesInHand, feature_keys, slot_name
from streamlin.features.probes import is_number, knot_shares, probes, records_of, varies
from streamlin.features.reading import Reading
from streamlin.features.splines import KNOT_DEVIATIONS
from streamlin.learn.horizon import LASTING, Horizon
from streamlin.learn.protocol import Model


class Effect(NamedTuple):
    slot: int
    """The feature's first."""
    column: int
    amount: float
    """What it adds to that column's margin."""


class Contribution(msgspec.Struct, gc=False):
    feature: str
    contribution: float
    """What the feature added to one event's margin."""


Explanation = list[Contribution]


def responses(
    model: Model, encoder: Encoder, slots: np.ndarray, deviations: np.ndarray | None = None
) -> np.ndarray:
    """What each of the `probes` adds to each learned class's margin."""
    inputs = probes(encoder, slots, deviations)
    effects = model.effects(inputs, len(slots), None, LASTING)
    if effects is None or not effects.size:
        return np.empty((len(slots), 0))
    return effects.reshape(-1, len(slots), effects.shape[1]).sum(axis=0)


def largest_weights(model: Model, encoder: Encoder, slots: np.ndarray, count: int) -> list[Effect]:
    """A spline has many weights, so it gives its mean slope within a deviation of the mean; or,
    for a number that never varies or is mostly absent, what its presence adds."""
    weights = responses(model, encoder, slots)
    splines = np.flatnonzero(is_number(encoder, slots) & (encoder.layout.slots_per_number > 1))
    if len(splines):
        own = records_of(encoder, slots[splines])
        reach = 1.0 * (varies(own) & (own["origin"] == own["centre"]))
        high, low = (responses(model, encoder, slots[splines], side * reach) for side in (1, -1))
        weights[splines] = np.where(reach[:, None], (high - low) / 2, high)
    return _largest(slots, weights, count)


def number_spreads(model: Model, encoder: Encoder, slots: np.ndarray, count: int) -> list[Effect]:
    """The numbers that move a margin most: by the standard deviation of what they add to it.
    Each comes once, with the class that it moves most."""
    slots = slots[is_number(encoder, slots)]
    own, shares = records_of(encoder, slots), knot_shares(encoder, slots).T[:, :, None]
    found = np.array([responses(model, encoder, slots, at * varies(own)) for at in KNOT_DEVIATIONS])
    # Like a word, a number that is not centred adds nothing to the events that lack it.
    present = np.where(own["origin"] == own["centre"], 1, 1 / own["gap"].clip(1))[:, None]
    mean = (shares * found).sum(axis=0)
    variance = (shares * (found - mean) ** 2).sum(axis=0) + (1 - present) * mean**2
    spreads = np.sqrt(present * variance)
    is_best = spreads == spreads.max(axis=1, keepdims=True, initial=1e-6)
    return _largest(slots, spreads * is_best, count)


def curve_spreads(model: Model, encoder: Encoder, slots: np.ndarray, count: int) -> list[Effect]:
    slots = slots[is_number(encoder, slots)]
    return number_spreads(model, encoder, slots[varies(records_of(encoder, slots))], count)


def category_spreads(model: Model, encoder: Encoder) -> dict[int, Effect]:
    """The same for the categories, words or codes of each field together, by its first feature."""
    averages = encoder.space.averages
    fields = averages.tracked
    rows, cells = np.nonzero(
        fields["counts"] * (fields["first"] >= encoder.layout.numbers)[:, None]
    )
    slots = slots_of(encoder.layout, fields["features"][rows, cells])
    if not (weights := responses(model, encoder, slots)).size:
        return {}
    weights *= fields["value"][rows, None]
    events = np.where(
        averages.usual[UNTRACKED + 1 + rows], fields["present"][rows], averages.counters[SAMPLES]
    )
    shares, starts = (fields["counts"][rows, cells] / events)[:, None], np.flatnonzero(cells == 0)
    total, mean, square = (np.add.reduceat(shares * weights**power, starts) for power in range(3))
    spreads = np.sqrt((square - mean**2 / total.clip(1)).clip(0))
    return {
        int(fields["first"][rows[start]]): Effect(int(slots[start]), own.argmax(), float(own.max()))
        for start, own in zip(starts, spreads, strict=True)
    }


class Explainer:
    """Runs a model, and notes for each event the features that moved its deciding margin most."""

    def __init__(self, encoder: Encoder, count: int) -> None:
        self._encoder, self._count = encoder, count
        self._found: list[Explanation] = []
        self.reading: Reading | None = None
        """The present batch. A replica holds no values, and names categories from this."""

    @functools.cached_property
    def _in_hand(self) -> ValuesInHand | None:
        tables = self._encoder.space.tables
        has_values = any(table.text_offsets[table.filled[0]] for table in tables)
        return ValuesInHand(self.reading) if self.reading and not has_values else None

    def take(self) -> list[Explanation]:
        """One for each example since the last call."""
        found, self._found = self._found, []
        return found

    def test_then_train(
        self,
        model: Model,
        examples: Examples,
        inputs: Inputs,
        margins: np.ndarray,
        horizon: Horizon,
    ) -> None:
        """The weights are read anew after each label, so that they are those that predicted."""
        total, terms = len(examples.labels), []
        ends = np.flatnonzero((examples.labels >= 0) & (examples.weights > 0)) + 1
        for start, end in itertools.pairwise(sorted({0, *ends.tolist(), total})):
            part, own = examples.part(start, end), inputs.from_row(start)
            effects = model.effects(own, end - start, part, horizon.use)
            model.test_then_train(part, own, margins[start:], horizon.after(start))
            if effects is not None and effects.size:
                rows, slots, _ = own.terms(end - start)
                columns = margins[start:end].argmax(axis=1)[rows]
                terms.append((start + rows, slots, effects[np.arange(len(rows)), columns]))
        found: list[Explanation] = [[] for _ in range(total)]
        name = functools.cache(functools.partial(slot_name, self._encoder, in_hand=self._in_hand))
        if terms:
            joined = map(np.concatenate, zip(*terms, strict=True))
            for row, slot, amount in self._strongest(*joined):
                found[row].append(Contribution(name(slot), amount))
        self._found += found

    def _strongest(
        self, rows: np.ndarray, slots: np.ndarray, amounts: np.ndarray
    ) -> Iterator[tuple[int, int, float]]:
        """Add up the terms of each feature of each row, and give each row's largest."""
        keys = feature_keys(self._encoder, rows, slots)
        features, indices = np.unique(keys, return_inverse=True)
        amounts = np.bincount(indices, amounts)
        order = np.lexsort((-np.abs(amounts), features >> 32))
        rows, slots, amounts = features[order] >> 32, features[order] & 0xFFFFFFFF, amounts[order]
        chosen = (np.arange(len(rows)) - np.searchsorted(rows, rows) < self._count) & (amounts != 0)
        return zip(*(array[chosen].tolist() for array in (rows, slots, amounts)), strict=True)


def _largest(slots: np.ndarray, amounts: np.ndarray, count: int) -> list[Effect]:
    sizes, columns = np.abs(amounts).ravel(), amounts.shape[1]
    best = np.argpartition(-sizes, count)[:count] if count < len(sizes) else np.arange(len(sizes))
    ranked = sorted(best.tolist(), key=lambda at: (-sizes[at], at))
    return [
        Effect(int(slots[at // columns]), at % columns, float(amounts.flat[at]))
        for at in ranked
        if sizes[at]
    ]
