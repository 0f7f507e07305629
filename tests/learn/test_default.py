"""The default learner: its quality, and how it takes odd input."""

import numpy as np
import pytest
from river import datasets, linear_model, metrics, optim, preprocessing

import streamlin
from streamlin.learn.decisions import activate
from tests.pipelines import (
    TEXTBOOK,
    as_events,
    fed,
    feed,
    learned,
    lifetime,
    matrix,
    mixed,
    new,
    numeric,
    predicted,
    weights,
)


def log_loss(probabilities, y):
    return -np.log(np.where(y, probabilities, 1 - probabilities)).mean()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "least"), [(streamlin.LogisticRegression, 0.9), (streamlin.Perceptron, 0.85)]
)
def test_an_old_model_relearns_a_flipped_rule(kind, least, seed):
    x, y, _ = matrix(1_001_000, width=10, seed=seed, noise=0)
    y[1_000_000:] ^= 1
    assert ((kind().test_then_train(x, y) > 0.5) == y)[-500:].mean() >= least


@pytest.mark.parametrize("seed", range(3))
def test_log_loss_settles_near_the_true_models(seed):
    x, y, margins = matrix(200_000, width=10, seed=seed)
    found, true = streamlin.LogisticRegression().test_then_train(x, y), 1 / (1 + np.exp(-margins))
    assert log_loss(found[100_000:], y[100_000:]) < 1.01 * log_loss(true[100_000:], y[100_000:])


def test_random_labels_teach_nothing():
    x, y = matrix(20_000)[0], np.random.default_rng(1).integers(2, size=20_000)
    assert lifetime(fed(as_events(x, y))).log_loss == pytest.approx(0.693, abs=0.005)


def test_it_beats_rivers_best_on_phishing_and_segment():
    peer, loss = (
        preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(0.1)),
        metrics.LogLoss(),
    )
    for x, y in datasets.Phishing():
        loss.update(y, peer.predict_proba_one(x))
        peer.learn_one(x, y)
    assert (
        lifetime(fed([{"x": x, "y": y} for x, y in datasets.Phishing()])).log_loss
        < 0.9 * loss.get()
    )
    segments = fed([{"x": x, "y": y} for x, y in datasets.ImageSegments()], multiclass=True)
    assert min(lifetime(segments, name).accuracy for name in ("logistic", "perceptron")) > 0.89


def test_the_default_perceptron_keeps_its_weights_when_it_is_clearly_right():
    pipeline = fed(numeric(3000, noise=0), model=["perceptron"])
    before = pipeline.freeze()["parts"]["model:perceptron"]["weights"][0][..., :4]
    sure = max(numeric(3000, noise=0)[:200], key=lambda event: predicted(pipeline, event))
    feed(pipeline, [sure])
    after = pipeline.freeze()["parts"]["model:perceptron"]["weights"][0][..., :4]
    assert (before == after).all()


def test_the_learning_rate_decays():
    rates = [fed(numeric(n)).snapshot().models["logistic"].learning_rate for n in (10, 10_000)]
    assert rates[0] > 5 * rates[1] > 0


def test_extreme_margins_give_sane_probabilities():
    margins = np.array([[710.0], [-710.0], [1e308], [-1e308]])
    assert activate(margins)[:, 0] == pytest.approx([1, 0, 1, 0])
    assert activate(np.full((1, 3), -1000.0))[0] == pytest.approx([1 / 3] * 3)
    assert activate(np.array([[1e308, -1e308]]))[0].tolist() == [1, 0]
    wrong = fed([{"a": 1e12, "y": 1}, {"a": 1e12, "y": 0}], **TEXTBOOK)
    assert 17 < lifetime(wrong).log_loss < 18


@pytest.mark.parametrize("given", [{}, TEXTBOOK], ids=["default", "textbook"])
def test_a_weight_of_zero_moves_nothing(given):
    events = [event | {"w": 1} for event in numeric(200)]
    weightless = [*events[:99], {"f0": 1e6, "y": 1, "w": 0}, *events[99:]]
    assert learned(fed(weightless, weight="w", **given)) == learned(
        fed(events, weight="w", **given)
    )


@pytest.mark.parametrize("given", [{}, TEXTBOOK], ids=["default", "textbook"])
@pytest.mark.parametrize("model", ["logistic", "perceptron", "least-squares"])
def test_a_huge_weight_does_not_overshoot(given, model):
    events, given = numeric(2500), given | {"model": [model], "weight": "w"}
    pipeline = fed(events[:500], **given)
    heavy = min(events[:20], key=lambda event: predicted(pipeline, event)) | {"y": 1, "w": 1e9}
    (before,) = feed(pipeline, [heavy])
    assert before < predicted(pipeline, heavy)[0] < 0.999
    feed(pipeline, events[500:])
    ours, plain = (
        p.snapshot().models[model].window.accuracy for p in (pipeline, fed(events, **given))
    )
    assert ours > plain - 0.03


def test_a_small_weight_scales_the_step():
    half, whole = (fed([{"a": 1, "y": 1, "w": w}], weight="w", **TEXTBOOK) for w in (0.5, 1))
    assert weights(half)["a"] == weights(whole)["a"] / 2


@pytest.mark.parametrize("given", [{"class_weight": {"1": 200}}, {"threshold": 0.002}], ids=str)
def test_rare_positives_can_be_recalled(given):
    random = np.random.default_rng(0)
    y = random.random(60_000) < 0.002
    events = as_events(random.normal(size=(len(y), 5)) + y[:, None], y)
    scores = lifetime(fed(events, **given))
    assert lifetime(fed(events)).recall < 0.2 < 0.6 < scores.recall
    assert scores.false_positive_rate < 0.25


def test_l1_silences_noise_and_l2_shrinks():
    events = [event | {"noise": f"n{n % 500}"} for n, event in enumerate(numeric(3000))]
    plain, l1, l2 = (weights(fed(events, **given)) for given in ({}, {"l1": 0.01}, {"l2": 0.1}))
    assert len(l1) < len(plain) / 3
    assert max(map(abs, l2.values())) < max(map(abs, plain.values()))


@pytest.mark.parametrize(
    "model", ["hinge", "least-squares", "least-absolute", "knn", "naive-bayes", "hoeffding-tree"]
)
@pytest.mark.parametrize("classes", [2, 3])
def test_every_model_beats_the_majority(model, classes):
    snapshot = fed(mixed(900, classes=classes), model=[model], multiclass=classes > 2).snapshot()
    majority = snapshot.baselines["majority"].lifetime.accuracy
    assert snapshot.models[model].lifetime.accuracy > majority + 0.03


def test_any_river_classifier_can_be_named():
    models = {"forest": {"river": "forest.ARFClassifier", "params": {"n_models": 3}}}
    pipeline = fed(numeric(600), model=["forest"], models=models)
    assert lifetime(pipeline, "forest").accuracy > 0.65
    with pytest.raises(ValueError, match="not a river classifier"):
        new(model=["odd"], models={"odd": {"river": "stats.Mean"}})
