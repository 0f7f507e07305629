"""From a batch to the join's steps, each with the example that the models meet there."""

import functools
from collections.abc import Iterator

import numpy as np

from streamlin.events.examples import Examples
from streamlin.features import kept_features
from streamlin.join.joiner import Join, Rows
from streamlin.join.steps import Steps
from streamlin.learn.learners import Learners, weights_of
from streamlin.pipeline.predictor import Prepared


def joined(
    join: Join, learners: Learners, prepared: Prepared, labels: np.ndarray
) -> Iterator[tuple[Steps, Examples]]:
    """The join puts a batch in order. Then its features are looked up, kept and recalled."""
    batch, encoder = prepared.batch, learners.encoder
    sizes = functools.cache(lambda: kept_features.sizes(prepared.reading, encoder.crosses > 0))
    assert prepared.identity is not None
    facts = labels, weights_of(batch.weights), batch.times, prepared.stated, sizes
    for steps, stored in join.steps(Rows(prepared.identity, *facts)):
        rows, adds = steps.rows, (steps.labels >= 0) | (steps.events >= 0)
        first, end = int(rows[0]), int(rows[-1]) + 1
        if not (is_in_order := rows.min() >= 0 and end - first == len(rows)):
            arriving, adding = rows[rows >= 0], rows[adds & (rows >= 0)]
            first, end = (int(arriving[0]), int(arriving[-1]) + 1) if len(arriving) else (0, 0)
            adds = np.zeros(end - first, bool)
            adds[adding - first] = True
        examples = learners.examples(prepared, labels[first:end], adds, first)
        # A block of numbers is only spread out if something waits or is recalled.
        sparse = functools.cache(examples.sparse)
        if len(waiting := steps.rows[steps.start_to_wait]):
            layout = waiting - first, sizes()[waiting], encoder.layout.numbers
            join.keep_features(steps, kept_features.encoded(sparse(), *layout))
        if is_in_order:
            yield steps, examples._replace(labels=steps.labels)
        else:
            yield steps, kept_features.assembled(sparse(), first, steps, stored)
