"""Gives the models only those features of entities that have shown a bearing on the label.

Each feature costs a model time, and some error until it has learned that it means nothing. The
test is McNemar's, on pairs of consecutive events whose labels differ. The two met the same stream,
so a feature that merely drifts with it does not pass. A feature that has passed stays.
"""

from typing import NamedTuple

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features.entities.summaries import (
    LAST_CLASS,
    OF_NUMBERS,
    STEPS,
    USUAL_CLASSES,
    ZERO,
)
from streamlin.features.entities.walk import HEAD_WORDS, MOST_NUMBERS
from streamlin.native.compile import as_int, inline, kernel, routine

FEATURES = OF_NUMBERS + 4 * MOST_NUMBERS
BINS, CLASS_GROUPS = 32, 4
"""A bin is half a doubling. Bins and classes beyond these wrap around."""
CHANCE, EVIDENCE = 4.0, 16.0
"""A feature passes when the chi-squares of its bins exceed the first by the second in all."""
MOST_PAIRS = 8192
"""Then the counts are halved, so that a feature which comes to matter late is not drowned."""
PAIRING = np.dtype([(name, "<i8") for name in ("label", "pairs", "due")])


class Selection(NamedTuple):
    """By field and feature, but for the last."""

    chosen: np.ndarray
    counts: np.ndarray
    """By group of classes and bin: how often it held a pair's event of that class, and its mate."""
    unpaired: np.ndarray
    """The features of the last event, if it is in no pair yet."""
    pairing: np.ndarray
    """1 + that event's label, or 0; the pairs so far; and at how many the next test is due."""

    @classmethod
    def empty(cls, fields: int) -> "Selection":
        counts = np.zeros((fields, FEATURES, CLASS_GROUPS, BINS, 2), np.int16)
        chosen, unpaired = (np.zeros((fields, FEATURES), kind) for kind in (bool, np.int16))
        return cls(chosen, counts, unpaired, np.zeros(1, PAIRING))


@inline
def _passes(counts: np.ndarray) -> bool:
    evidence = 0.0
    for index in range(BINS):
        own, other = np.float64(counts[index, 0]), np.float64(counts[index, 1])
        evidence += max((own - other) ** 2 / max(own + other, 1) - CHANCE, 0)
    return evidence > EVIDENCE


@routine
def _test(selection: Selection, features: int, is_binary: bool) -> None:
    pairing = selection.pairing[0]
    halves = pairing.pairs >= MOST_PAIRS
    for field, chosen in enumerate(selection.chosen):
        for feature in range(features):
            for counts in selection.counts[field, feature, : 1 if is_binary else CLASS_GROUPS]:
                chosen[feature] = chosen[feature] or _passes(counts)
                for index in range(BINS * halves):
                    counts[index, 0], counts[index, 1] = (
                        counts[index, 0] >> 1,
                        counts[index, 1] >> 1,
                    )
        if not is_binary:
            chosen[USUAL_CLASSES:OF_NUMBERS] = chosen[LAST_CLASS]
    pairing.pairs >>= halves
    pairing.due = pairing.pairs + 4 + pairing.pairs // 16


@routine
def _observe(
    selection: Selection, codes: np.ndarray, step: int, label: int, is_binary: bool
) -> None:
    pairing, features = selection.pairing[0], codes.shape[2] - 4 * HEAD_WORDS
    is_pair = 0 < pairing.label != label + 1
    groups = label % CLASS_GROUPS, (pairing.label - 1) % CLASS_GROUPS
    for field in range(len(codes)):
        own, earlier = codes[field, step, 4 * HEAD_WORDS :], selection.unpaired[field]
        for feature in range(features if is_pair else 0):
            if own[feature] and earlier[feature] and not selection.chosen[field, feature]:
                bins = (own[feature] >> 3) % BINS, (earlier[feature] >> 3) % BINS
                for side in range(2 * (bins[0] != bins[1])):
                    selection.counts[field, feature, groups[side], bins[side], 0] += 1
                    selection.counts[field, feature, groups[side], bins[1 - side], 1] += 1
        for feature in range(np.uint64(features)):
            earlier[feature] = own[feature]
    pairing.label, pairing.pairs = 0 if is_pair else label + 1, pairing.pairs + is_pair
    if is_pair and pairing.pairs >= pairing.due:
        _test(selection, features, is_binary)


@kernel
def add_chosen(
    selection: Selection,
    entries: np.ndarray,
    codes: np.ndarray,
    examples: tuple[Examples, Examples],
    learns: bool,
) -> None:
    """Copy each example, with its entities' chosen features after its own.

    `entries` has, by field, those of the features and then, with many classes, of the categories.
    """
    (source, out), at, is_binary = examples, 0, entries.shape[1] == FEATURES
    for step in range(len(source.labels)):
        for item in range(np.uint64(source.starts[step]), np.uint64(source.starts[step + 1])):
            out.entries[at], out.values[at] = source.entries[item], source.values[item]
            if len(source.sides):
                out.sides[at] = source.sides[item]
            at += 1
        for field in range(len(codes)):
            own, chosen = codes[field, step, 4 * HEAD_WORDS :], selection.chosen[field]
            for feature in range(np.uint64(len(own))):
                code = as_int(own[feature])
                if chosen[feature] and code:
                    entry, value = entries[field, feature], (code - ZERO + 0.5) / STEPS
                    if not is_binary and LAST_CLASS <= as_int(feature) < OF_NUMBERS:
                        entry, value = entries[field, FEATURES + code - ZERO], 1.0
                    out.entries[np.uint64(at)], out.values[np.uint64(at)] = entry, value
                    at += entry != UNKNOWN
        out.starts[step + 1] = at
        if learns and source.labels[step] >= 0:
            _observe(selection, codes, step, as_int(source.labels[step]), is_binary)
