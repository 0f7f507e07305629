"""Gives the models only those features of entities that have shown a bearing on the label.

Each feature costs a model time, and some error until it has learned that it means nothing. So the
learned events are paired as they come, and pairs whose labels differ go into McNemar's test. Both
events of a pair are from the same moment, so a feature that merely drifts over time does not pass.
A feature that has passed stays.
"""

import math
from typing import Any

import numpy as np

from streamlin.events.examples import UNKNOWN, Examples
from streamlin.features.entities.summaries import (
    AWAITING,
    LAST_CLASS,
    OF_NUMBERS,
    SINCE_LABEL,
    SINCE_POSITIVE,
    STEPS,
    ZERO,
)
from streamlin.features.entities.table import KEY
from streamlin.features.entities.walk import HEAD_WORDS, MOST_NUMBERS
from streamlin.native.compile import as_int, kernel, routine

FEATURES = OF_NUMBERS + 4 * MOST_NUMBERS
BINS, CLASS_GROUPS = 32, 4
"""A bin is half a doubling. Bins and classes beyond these wrap around."""
CHANCE, EVIDENCE = 6.0, 16.0
"""A feature passes when the G statistics of its bins exceed the first by the second in all."""
PROOF = 26.0
"""With this much evidence for one feature before OF_NUMBERS, a field gets all of those."""
MOST_PAIRS = 8192
"""Then the counts are halved, so that a feature which comes to matter late is not drowned."""
TEST = np.dtype(
    [
        ("label", "<i8"),  # 1 + the label of the first event of a pair, or 0 if that comes next.
        ("key", "<f8"),
        ("first", "<i2", FEATURES),
        ("pairs", "<i8"),
        ("due", "<i8"),  # The number of pairs at which the features are next judged.
        # How often a bin held the pair's event of a class, and how often the other event.
        ("counts", "<i2", (FEATURES, CLASS_GROUPS, BINS, 2)),
    ]
)


@routine
def _judge(test: Any, chosen: np.ndarray, groups: int) -> None:
    halves = test.pairs >= MOST_PAIRS
    for feature in range(len(chosen)):
        for counts in test.counts[feature, :groups]:
            evidence = 0.0
            for own in counts:
                if own[0] != own[1]:
                    half = (own[0] + own[1]) / 2
                    logs = math.log(own[0] / half + 1e-9), math.log(own[1] / half + 1e-9)
                    evidence += max(2 * (own[0] * logs[0] + own[1] * logs[1]) - CHANCE, 0)
                own[0], own[1] = own[0] >> halves, own[1] >> halves
            chosen[feature] |= evidence > EVIDENCE
            if evidence > PROOF and feature < OF_NUMBERS:
                chosen[:OF_NUMBERS] = True
    test.pairs >>= halves
    test.due = test.pairs + 4 + test.pairs // 16


@routine
def _observe(test: Any, key: float, codes: np.ndarray, label: int) -> None:
    first_label, test.label = test.label - 1, 0 if test.label else label + 1
    if first_label < 0:
        test.key = key
        for feature in range(np.uint64(len(codes))):
            test.first[feature] = codes[feature]
    elif first_label != label:
        test.pairs += 1
        groups = label % CLASS_GROUPS, first_label % CLASS_GROUPS
        for feature, code in enumerate(codes):
            # If both are of one entity, the second has seen the first's label.
            is_fair = key != test.key or not AWAITING <= feature < OF_NUMBERS
            # Where labels come in runs, these would tell which of the two came first.
            is_fair &= feature not in (SINCE_LABEL, SINCE_POSITIVE)
            bins = (code >> 3) % BINS, (test.first[feature] >> 3) % BINS
            if is_fair and code and test.first[feature]:
                for side in range(2 * (bins[0] != bins[1])):
                    test.counts[feature, groups[side], bins[side], 0] += 1
                    test.counts[feature, groups[side], bins[1 - side], 1] += 1


@kernel
def add_chosen(
    selection: tuple[np.ndarray, np.ndarray, np.ndarray],
    views: tuple[np.ndarray, np.ndarray],
    examples: tuple[Examples, Examples],
    learns: bool,
) -> None:
    """Copy each example, with its entities' chosen features after its own.

    `selection` is by field: whether each feature is chosen, the TEST, and the entries of the
    features and then, with many classes, of the categories. `views` are the verdicts that
    `take_steps` wrote, as float64 and as int16.
    """
    (chosen, tests, entries), (verdicts, codes), (source, out) = selection, views, examples
    at, is_binary = 0, entries.shape[1] == FEATURES
    for step, label in enumerate(source.labels):
        for item in range(np.uint64(source.starts[step]), np.uint64(source.starts[step + 1])):
            out.entries[at], out.values[at] = source.entries[item], source.values[item]
            if len(source.sides):
                out.sides[at] = source.sides[item]
            at += 1
        for field, test in enumerate(tests):
            own = codes[field, step, 4 * HEAD_WORDS :]
            for feature in range(np.uint64(len(own))):
                code = as_int(own[feature])
                if chosen[field, feature] and code:
                    # Never a whole number, which would be taken for a code.
                    entry, value = entries[field, feature], (code - ZERO + 0.5) / STEPS
                    if not is_binary and LAST_CLASS <= as_int(feature) < OF_NUMBERS:
                        entry, value = entries[field, FEATURES + code - ZERO], 1.0
                    out.entries[np.uint64(at)], out.values[np.uint64(at)] = entry, value
                    at += entry != UNKNOWN
            if learns and label >= 0:
                _observe(test, verdicts[field, step, KEY], own, as_int(label))
                if test.pairs > test.due:
                    _judge(test, chosen[field, : len(own)], 1 if is_binary else CLASS_GROUPS)
        out.starts[step + 1] = at
