"""An event's fields are read in an order that its keys' order does not change."""

import itertools
import random

import pytest

from streamlin.features.fields import FEW_CELLS
from tests.pipelines import new


@pytest.mark.parametrize("twins", [[], ["F1", "F2"]])
def test_narrow_and_wide_events_share_one_order(twins):
    pipeline, generator = new(), random.Random(0)
    names = [f"f{number}" for number in range(3, 2 * FEW_CELLS)] + ["f1", "f2", *twins]
    values = {name: float(number) for number, name in enumerate(names)}
    widths = [len(names), *range(1, FEW_CELLS + 5)]
    events = [{name: values[name] for name in generator.sample(names, n)} for n in widths]
    tokens = pipeline.prepare(pipeline.decoder.objects(events)).reading.source.tokens
    read = [tokens.values[tokens.items[a:b]].tolist() for a, b in itertools.pairwise(tokens.starts)]
    assert read == [sorted(event.values(), key=read[0].index) for event in events]
