"""Models are judged at the horizon where they are used: with late labels, and saved."""

import io

import numpy as np
import pytest
from scipy.signal import lfilter

import streamlin
from streamlin.pipeline.audit import AuditOptions
from streamlin.state import checkpoint
from tests.pipelines import as_events, fed, feed, learned, leaves, matrix, new, predicted

MODELS = pytest.mark.parametrize("model", ["logistic", "network"])
PYTHON = {"logistic": streamlin.LogisticRegression, "network": streamlin.Network}


def runs(count, classes=2):
    """Labels in runs of about a hundred, and slowly wandering numbers that say a little of them."""
    random = np.random.default_rng(classes)
    y = np.repeat(random.integers(classes, size=count), random.integers(20, 200, count))[:count]
    x = lfilter([0.1], [1, -0.995], random.normal(size=(count, 4)), axis=0)
    return x + random.normal(0, 0.5, x.shape) + np.eye(max(classes, 4))[y, :4], y


def late(events, delays):
    """Each label comes apart, so many events after its own."""
    count = len(events)
    records = [{"id": at} | event | {"y": None} for at, event in enumerate(events)]
    records += [{"id": at, "y": event["y"]} for at, event in enumerate(events)]
    times = np.r_[np.arange(count), np.arange(count) + delays + 0.5]
    return [records[at] for at in np.argsort(times, kind="stable")]


def log_loss(probabilities, y):
    found = np.asarray(probabilities)[-len(y) :]
    return -np.log(np.where(y, found, 1 - found)).mean()


def restarted(pipeline, **given):
    file = io.BytesIO()
    checkpoint.write(file, pipeline.freeze())
    return checkpoint.restored(checkpoint.read(file, "the test's"), given)


X, Y = runs(9000)
EVENTS, UNLABELLED = as_events(X, Y), as_events(X, [None] * len(X))
GOOD = 0.67
"""Knowing nothing loses 0.69 on these events, and following the latest labels over 1."""


@MODELS
@pytest.mark.parametrize("spread", [0, 250])
def test_late_labels_teach_what_lasts(model, spread):
    delays = 400 + np.random.default_rng(0).uniform(-spread, spread, len(EVENTS))
    assert log_loss(feed(new(model=[model]), late(EVENTS, delays)), Y[4500:]) < GOOD


@pytest.mark.parametrize("model", ["logistic", "network", "perceptron"])
def test_instant_labels_are_followed_and_a_saved_model_still_lasts(model):
    pipeline = new(model=[model])
    assert np.mean((np.array(feed(pipeline, EVENTS[:6000])) > 0.5) == Y[:6000]) > 0.95
    found = predicted(pipeline, *EVENTS[6000:])
    assert log_loss(found, Y[6000:]) < GOOD
    assert predicted(checkpoint.loads(checkpoint.dumps(pipeline)), *EVENTS[6000:]) == found
    assert feed(restarted(pipeline, learn=False), EVENTS[6000:]) == found


@MODELS
def test_many_classes_last_too(model):
    x, y = runs(9000, classes=5)
    classifier = PYTHON[model](multiclass=True)
    classifier.test_then_train(x[:6000], y[:6000])
    shares = classifier.predict_scores(x[6000:])[:, np.argsort(classifier.classes)]
    assert -np.log(shares[np.arange(3000), y[6000:]]).mean() < np.log(5)


@MODELS
def test_when_labels_stop_the_predictions_last_and_have_a_version_of_their_own(model):
    pipeline = fed(EVENTS[:6000], model=[model])
    (lasting,) = predicted(pipeline, UNLABELLED[6000])
    result = pipeline.process(pipeline.decoder.objects([UNLABELLED[6000]] * 50))
    versions, found = result.audit_values()["model_version"], result.table()["probability"]
    (first, last), by_version = (6000, 6001), {*zip(versions, found.to_pylist(), strict=True)}
    assert by_version == {(first, found[0].as_py()), (last, lasting)}
    assert found[0].as_py() != lasting
    assert log_loss(feed(pipeline, UNLABELLED[6000:]), Y[6000:]) < GOOD
    assert log_loss(feed(pipeline, EVENTS[6000:]), Y[6000:]) < 0.15


def test_few_labels_are_no_silence():
    sparse = [record for event in EVENTS[:1500] for record in (event, *[event | {"y": None}] * 40)]
    assert log_loss(feed(new(), sparse)[::41], Y[750:1500]) < 0.2
    assert fed(sparse).version < 1510


@MODELS
@pytest.mark.parametrize("classes", [2, 6])
def test_batches_restarts_and_reading_change_nothing(model, classes):
    events = as_events(*runs(1500, classes))
    delays = np.random.default_rng(0).exponential(60, 900)
    events = [*events[:500], *late(events[500:1400], delays), *events[1400:]]
    events[1200:1200] = UNLABELLED[:100]
    given = {"model": [model], "multiclass": classes > 2}
    whole, pipeline, found = new(**given), new(**given), []
    expected = feed(whole, events, len(events))
    for start in range(0, len(events), 350):
        pipeline = restarted(pipeline)
        predicted(pipeline, *UNLABELLED[:100])
        found += feed(pipeline, events[start : start + 350], 23)
    assert found == expected
    assert (learned(pipeline), pipeline.version) == (learned(whole), whole.version)
    assert expected[-1] != predicted(whole, events[-1])[0]


@MODELS
def test_a_model_added_while_events_wait_learns_from_them(model):
    events = late(EVENTS, 400)
    pipeline = restarted(fed(events[:3000], model=["hinge"]), model=["hinge", model])
    assert log_loss(feed(pipeline, events[3000:], model=model), Y[6000:]) < GOOD


@MODELS
def test_a_steady_stream_has_one_prediction_for_every_use(model):
    events = as_events(*matrix(3001)[:2])
    pipeline = fed(events[:3000], model=[model])
    assert predicted(pipeline, events[-1]) == feed(pipeline, events[-1:])


@MODELS
@pytest.mark.parametrize("flipped", [slice(None), slice(5)], ids=["whole", "half"])
def test_a_replica_relearns_a_flipped_rule(model, flipped):
    x, y, _ = matrix(51_300, width=10, noise=0)
    x[50_000:, flipped] *= -1
    classifier = PYTHON[model]()
    classifier.test_then_train(x[:50_300], y[:50_300])
    assert np.mean((classifier.predict_scores(x[50_300:]) > 0.5) == y[50_300:]) > 0.85


def test_so_does_one_that_had_learned_to_serve_its_steadier_lanes():
    x, _, margins = matrix(40_000, width=10)
    wobble = np.repeat(np.random.default_rng(1).normal(0, 1.2, 400), 100)
    y = 1 * (2 * margins + wobble > 0)
    x[38_000:] *= -1
    classifier = streamlin.LogisticRegression()
    classifier.learn_many(x[:38_000], y[:38_000])
    following = classifier.predict_proba_one(x[0])[1]
    assert classifier.predict_scores(x[:1])[0] != pytest.approx(following, rel=1e-6)
    classifier.learn_many(x[38_000:38_500], y[38_000:38_500])
    assert np.mean((classifier.predict_scores(x[38_500:]) > 0.5) == y[38_500:]) > 0.85


@MODELS
def test_a_model_saved_soon_after_its_threshold_moved_is_sure_of_the_new_one(model):
    x, _, margins = matrix(24_000, width=3, noise=0)
    y = 1 * (margins > np.where(np.arange(len(x)) < 16_500, 0, 4))
    classifier = PYTHON[model]()
    classifier.learn_many(x[:18_000], y[:18_000])
    following = [classifier.predict_proba_one(row)[1] for row in x[-500:]]
    assert classifier.predict_scores(x[-500:]) == pytest.approx(following, abs=1e-6)


@MODELS
def test_late_labels_teach_caution_only_where_the_rule_keeps_changing(model):
    x, y, _ = matrix(24_000, noise=0)
    periods, losses = np.arange(len(x)) // 3000, []
    for labels in (y ^ (periods > 1), y ^ (periods % 2)):
        found = feed(new(model=[model], label_delay="600"), as_events(x, labels))
        losses.append(log_loss(found, labels[12_000:]))
    assert losses[0] < 0.1
    assert losses[1] < 0.75  # A fifth are predicted by the old rule. To be sure of them loses 3.


@MODELS
def test_river_scores_many_rows_and_a_loaded_model_safely(model, tmp_path):
    classifier, rows = (
        PYTHON[model](),
        [{f"f{at}": v for at, v in enumerate(x)} for x in X.tolist()],
    )
    classifier.learn_many(rows[:6000], Y[:6000])
    found = classifier.predict_proba_many(rows[6000:])[:, 1]
    assert log_loss(found, Y[6000:]) < GOOD
    classifier.save(tmp_path)
    loaded = type(classifier).load(tmp_path)
    assert [loaded.predict_proba_one(x)[1] for x in rows[6000:]] == pytest.approx(found)


@MODELS
def test_explanations_add_up_to_the_margin_that_lasts(model):
    pipeline = fed(EVENTS[:6000], model=[model])
    result = pipeline.predict(pipeline.decoder.objects(EVENTS[-1:]), audit=AuditOptions(explain=9))
    (shares,), (bias,) = result.audit_values()["explanation"], pipeline.biases()
    margin = bias.weight + sum(share.contribution for share in shares)
    assert [1 / (1 + np.exp(-margin))] == pytest.approx(predicted(pipeline, EVENTS[-1]), abs=1e-4)


@pytest.mark.parametrize("change", [{"schedule": "constant"}, {"l2": 0.1}], ids=str)
def test_changed_options_keep_the_predictions_that_last(change):
    pipeline, probes = fed(EVENTS[:6000]), EVENTS[-20:]
    found = predicted(restarted(pipeline, **change), *probes)
    assert found == pytest.approx(predicted(pipeline, *probes), abs=1e-5)


@pytest.mark.parametrize("given", [{"model": ["network"]}, {"mini_batch": 7}], ids=str)
def test_a_published_model_holds_no_value_and_nothing_that_only_learns(given):
    random = np.random.default_rng(0)
    prices = random.uniform(100, 200, 12).astype(np.float32)
    x = random.choice(prices, (2000, 2))
    pipeline = fed(as_events(x, 1 * (x[:, 0] > x[:, 1])), scale=False, **given)
    parts = checkpoint.read(io.BytesIO(checkpoint.dumps(pipeline)), "it")["parts"]
    (model,) = (part for name, part in parts.items() if ":" in name)
    arrays = [leaf for leaf in leaves(model) if isinstance(leaf, np.ndarray)]
    assert not any(np.isin(prices, array.astype(np.float32)).any() for array in arrays)
    assert not {"squares", "batch", "earlier"} & {*model, *model.get("linear", ())}


def test_a_missing_number_is_not_taken_for_a_low_one():
    x = np.random.default_rng(0).normal(size=(5000, 2))
    pipeline = fed(as_events(x, 1 * (x[:, 0] < -1.5)), model=["network"])
    assert predicted(pipeline, {"f1": 0.5})[0] < 0.1


def test_logistic_keeps_up_with_its_perceptron_among_many_classes():
    random = np.random.default_rng(0)
    y, topics = random.integers(80, size=7000), random.integers(300, size=(80, 12))
    own = topics[y[:, None], random.integers(12, size=(len(y), 3))]
    words = np.c_[own, random.zipf(1.3, (len(y), 12)) % 300]
    events = [{f"w{word}": "x" for word in row} for row in words.tolist()]
    hits = []
    for kind in (streamlin.LogisticRegression, streamlin.Perceptron):
        classifier = kind(multiclass=True)
        classifier.learn_many(events[:5000], y[:5000])
        hits.append(np.mean(classifier.predict_many(events[5000:]) == y[5000:]))
    assert hits[0] >= hits[1]
