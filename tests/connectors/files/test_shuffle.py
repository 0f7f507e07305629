import datetime
import decimal
import json
import zoneinfo
from collections import Counter

import numpy as np
import pyarrow as pa

from streamlin.connectors.files import shuffle
from streamlin.connectors.files.chunk import numbered
from streamlin.pipeline import Pipeline
from streamlin.settings.pipeline import Settings


def order(count, seed=0, step=100):
    table = pa.table({"n": range(1, count + 1)})
    chunks = numbered(table[start : start + step] for start in range(0, count, step))
    places = []
    for chunk in shuffle.shuffled(chunks, np.random.default_rng(seed)):
        assert [json.loads(record)["n"] for record in chunk.records] == chunk.positions.tolist()
        places += chunk.positions.tolist()
    return places


def test_the_order_depends_on_the_seed_alone(monkeypatch):
    in_memory = order(3000)
    assert sorted(in_memory) == list(range(1, 3001)) != in_memory
    assert order(3000, step=7) == in_memory != order(3000, seed=1)
    monkeypatch.setattr(shuffle, "MEMORY_BYTES", 1600)  # Some piles overflow in their turn.
    assert order(3000) == in_memory


def test_events_mean_the_same_after_it():
    row = {
        "when": datetime.datetime(2024, 1, 31, 23, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo")),
        "day": datetime.date(2024, 1, 31),
        "price": decimal.Decimal("1.5"),
        "raw": b"\xff",
        'odd "name"': ["a", "b"],
        "y": True,
    }
    (chunk,) = numbered([pa.Table.from_pylist([row])])
    *_, after = shuffle.shuffled([chunk], np.random.default_rng(0))
    learned = []
    for one in (chunk, after):
        pipeline = Pipeline(Settings.of({}))
        pipeline.process(one.decode(pipeline.decoder))
        learned.append(set(pipeline.strongest(50)))
    assert learned[0] == learned[1] != set()


def test_every_order_is_as_likely():
    counts = Counter(tuple(order(3, seed)) for seed in range(600))
    assert len(counts) == 6
    assert min(counts.values()) > 70
