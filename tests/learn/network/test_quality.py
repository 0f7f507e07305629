"""The network learns what the logistic model cannot, and costs little where that is right."""

import numpy as np
import pyarrow as pa
import pytest
from river import datasets

from streamlin.learn.network.buffer import FIRST
from tests.pipelines import as_events, fed, lifetime, matrix, mixed, new, numeric, predicted

BOTH = ["network", "logistic"]


def loss_ratio(events, **given):
    pipeline = fed(events, model=BOTH, **given)
    return lifetime(pipeline, "network").log_loss / lifetime(pipeline).log_loss


def noisy(random, truth, share=0.03):
    return (truth ^ (random.random(len(truth)) < share)).astype(int)


def losses(pipeline, x, y):
    """Of each event, by model."""
    columns = {f"f{index}": column for index, column in enumerate(x.T)}
    result = pipeline.process(pipeline.decoder.table(pa.table(columns | {"y": y})))
    found = (result.table(name)["probability"].to_numpy() for name in BOTH)
    return [-np.log(np.where(y, shares, 1 - shares).clip(1e-15)) for shares in found]


def first_replayed(pipeline):
    return pipeline._learners.models["network"].state.buffer.counters[FIRST]


def test_bananas_are_told_apart():
    events = [{"x": x, "y": bool(y)} for x, y in datasets.Bananas()]
    assert lifetime(fed(events, model=["network"]), "network").accuracy > 0.88


def test_sharp_corners_are_found_in_any_unit():
    random = np.random.default_rng(0)
    x = random.lognormal(size=(4000, 5))
    y = noisy(random, ((x[:, 0] > 2) & (x[:, 1] < 1)) | ((abs(x[:, 2] - 1) < 0.3) & (x[:, 3] > 1)))
    assert loss_ratio(as_events(x * [1, 1e-9, 1e9, 1, 1], y)) < 0.7


def test_words_change_each_others_meaning():
    random = np.random.default_rng(0)
    denies, praises = random.random((2, 3000)) < 0.5
    events = [
        {"note": f"w{word} it is {'not' * denial} {'good' if praise else 'bad'}", "y": int(label)}
        for word, denial, praise, label in zip(
            random.integers(300, size=3000), denies.tolist(), praises, denies ^ praises, strict=True
        )
    ]
    assert loss_ratio(events, categorical=["note"]) < 0.2  # Words alone, without their pairs.


def test_hidden_units_find_what_the_trees_have_no_room_for():
    random = np.random.default_rng(0)
    pairs = random.integers(6, size=(3000, 2))
    filler = {f"k{index}": "same" for index in range(70)}
    events = [{"a": f"a{a}", "b": f"b{b}", "y": int((a + b) % 2)} for a, b in pairs]
    assert loss_ratio([filler | {"y": 0}, *events]) < 0.5


def test_many_classes_are_learned_as_they_appear():
    x = np.random.default_rng(0).normal(size=(4000, 3))
    sectors = (np.arctan2(x[:, 0], x[:, 1]) + np.pi) // (np.pi / 9) % 9
    y = np.minimum(sectors, 2 + np.arange(len(x)) // 100).astype(int)
    assert loss_ratio(as_events(x, y), multiclass=True) < 0.6


@pytest.mark.parametrize(
    "events",
    [
        lambda: numeric(150),
        lambda: numeric(3000, width=20),
        lambda: numeric(2000, noise=0),
        lambda: numeric(2000, noise=100),
        lambda: numeric(600, width=300),
        lambda: mixed(2000, late=0.5),
        lambda: [{"a": 1, "y": index % 7 == 0} for index in range(500)],
    ],
    ids=["short", "linear", "separable", "noise", "wide", "late labels", "constant"],
)
def test_it_is_never_much_worse_than_the_logistic_model(events):
    assert loss_ratio(events()) < 1.02


def test_a_flipped_rule_is_relearned_as_fast_and_leaves_the_buffer():
    x, y, _ = matrix(9000)
    y[8000:] ^= 1
    pipeline = new(model=BOTH)
    ours, theirs = losses(pipeline, x, y)
    assert ours[8000:8300].sum() < theirs[8000:8300].sum()
    assert ours[8000:].sum() < theirs[8000:].sum()
    assert abs(first_replayed(pipeline) - 8000) < 50


def test_a_new_rule_is_learned_as_by_a_new_network():
    random = np.random.default_rng(0)
    x = random.normal(size=(9000, 4))
    y = noisy(random, np.where(np.arange(len(x)) < 6000, x[:, 0] * x[:, 1], x[:, 1] * x[:, 2]) > 0)
    old, fresh = losses(new(model=BOTH), x, y)[0], losses(new(model=BOTH), x[6000:], y[6000:])[0]
    assert old[-2500:].mean() < 1.1 * fresh[-2500:].mean()


@pytest.mark.parametrize("noise", [0.1, 1, 10])
def test_a_steady_stream_keeps_its_buffer(noise):
    pipeline = new(model=BOTH)
    losses(pipeline, *matrix(20_000, width=3, noise=noise)[:2])
    assert first_replayed(pipeline) == 0


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_weights_count_in_any_unit(unit):
    """The slight events follow the opposite rule."""
    random = np.random.default_rng(0)
    x, is_slight = random.normal(size=(3000, 2)), random.random(3000) < 0.6
    events = as_events(x, 1 * ((x[:, 0] * x[:, 1] > 0) ^ is_slight))
    weighed = [e | {"w": unit * (1 - 0.95 * s)} for e, s in zip(events, is_slight, strict=True)]
    pipeline = fed(weighed, model=["network"], weight="w")
    alike, unlike = predicted(pipeline, {"f0": 1, "f1": 1}, {"f0": 1, "f1": -1})
    assert alike > 0.75 > 0.25 > unlike


def test_a_class_weight_moves_the_probabilities():
    events = numeric(2000, noise=100)
    pipeline = fed(events, model=["network"], class_weight={"1": 4})
    assert np.mean(predicted(pipeline, *events[:200])) == pytest.approx(0.8, abs=0.07)


def test_wild_values_and_weights_spoil_nothing():
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 3))
    events = [event | {"w": 1} for event in as_events(x, noisy(random, x[:, 0] * x[:, 1] > 0))]
    for at, wild in enumerate([{"f0": 1e308}, {"f1": -1e308}, {"f2": 1e-320}, {"w": 1e9}] * 3):
        events[200 * at] |= wild
    assert loss_ratio(events, weight="w") < 0.6
