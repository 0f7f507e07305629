"""What happens when the weights run out."""

import json

import numpy as np
import pytest

from streamlin.features import encoder
from tests.pipelines import fed, feed, learned, leaves, lifetime, new, rejected, weights


def junk(count):
    return [{"junk": f"j{number}", "y": number % 2} for number in range(count)]


def test_crosses_work_and_a_strong_feature_is_named_after_the_table_is_full():
    pairs = np.random.default_rng(0).integers(2, size=(1500, 2)).tolist()
    events = [{"a": f"a{a}", "b": f"b{b}", "hint": f"h{a ^ b}", "y": a ^ b} for a, b in pairs]
    crossed = fed(junk(3100) + events, cross=["a:b"], ignore=["hint"], max_weights=4096)
    assert crossed.snapshot().models["logistic"].window.accuracy == 1
    assert {*weights(fed(junk(3100) + events, max_weights=4096), 2)} == {"hint=h0", "hint=h1"}


def test_long_names_that_start_alike_are_told_apart():
    events = [{"url": "https://" + "w" * 70 + f"/{n % 2}", "y": n % 2} for n in range(300)]
    assert {name.rpartition(" #")[0][-4:] for name in weights(fed(events))} == {"ww/0", "ww/1"}
    for model in ("naive-bayes", "hoeffding-tree"):
        assert lifetime(fed(events * 4, model=[model]), model).accuracy > 0.8


def test_many_classes_share_one_budget_of_weights(monkeypatch):
    monkeypatch.setattr(encoder, "WEIGHTS_OF_ALL_CLASSES", 1 << 14)
    random = np.random.default_rng(0)
    labels = [int(random.integers(min(2 + number // 100, 30))) for number in range(6000)]
    events = [{"key": f"k{n}", "kind": f"c{y}", "size": y, "y": y} for n, y in enumerate(labels)]
    small, large = (fed(events, size, multiclass=True) for size in (37, 6000))
    assert learned(small) == learned(large)
    assert small.snapshot().models["logistic"].window.accuracy > 0.95
    saved = small.freeze()["parts"]["model:logistic"]["weights"]
    assert sum(array.size for array in leaves(saved)) // 8 <= 2 << 14
    restored = new(multiclass=True)
    restored.restore(small.freeze())
    assert weights(restored, 20) == weights(small, 20)


@pytest.mark.parametrize(("name_bytes", "refused"), [(1000, {"too_large": 1}), (60, {})])
def test_a_small_record_cannot_spell_endless_names(name_bytes, refused):
    pipeline = new()
    feed(pipeline, [json.dumps({"n" * name_bytes: [0] * 20_000, "y": 1}).encode()])
    assert rejected(pipeline) == refused
