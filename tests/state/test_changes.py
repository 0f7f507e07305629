"""Restarting with other options changes a state, and loses nothing that it has learned."""

import logging

import pytest

from streamlin.errors import UserError
from streamlin.learn.learners import VERSION_LEAP
from streamlin.state.history import History
from streamlin.state.store import Store, load
from tests.pipelines import fed, feed, learned, leaves, mixed, numeric, predicted, weights
from tests.state.test_store import learn_and_save

PROBES = mixed(30, seed=9)


def weights_of(pipeline, name):
    state = pipeline.freeze()["parts"][f"model:{name}"]
    return [leaf.tobytes() for leaf in leaves([state["weights"], state["race"], state["counters"]])]


def test_a_model_that_is_added_and_promoted_leaves_the_others_bit_for_bit(tmp_path):
    events = mixed(900, late=0.5)
    learn_and_save(tmp_path, events[:400])
    assert load(tmp_path)[0].snapshot().pending
    learn_and_save(tmp_path, events[400:800], model=["logistic", "perceptron", "hinge"])
    served = learn_and_save(tmp_path, events[800:], model=["hinge", "logistic"])
    changed, unbroken = load(tmp_path)[0], fed(events)
    assert weights_of(changed, "logistic") == weights_of(unbroken, "logistic")
    ours, theirs = (pipeline.snapshot().models for pipeline in (changed, unbroken))
    assert list(ours) == ["hinge", "logistic"]
    assert ours["logistic"].lifetime == theirs["logistic"].lifetime
    later = {event["id"] for event in events[400:] if "kept" in event}
    assert ours["hinge"].lifetime.labelled == sum("y" in e and e["id"] in later for e in events)
    assert len(set(served)) > 100


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"l2": 0.01, "learning_rate": 0.5, "class_weight": {"1": 3}}),
        ({"l1": 0.01, "l2": 0.05}, {"l1": 0, "l2": 0}),
        ({"l2": 0.05, "mini_batch": 7}, {"l2": 5, "mini_batch": 1}),
        ({}, {"schedule": "constant"}),
        ({"schedule": "inverse"}, {"schedule": "adaptive"}),
        ({}, {"models": {"logistic": {"l1": 0.1}}}),
    ],
    ids=str,
)
def test_a_new_way_to_learn_starts_from_the_same_predictions(tmp_path, before, after):
    learn_and_save(tmp_path, mixed(300), **before)
    old = load(tmp_path)[0]
    learn_and_save(tmp_path, [], **after)
    assert predicted(load(tmp_path)[0], *PROBES) == pytest.approx(predicted(old, *PROBES), abs=1e-5)
    found = learn_and_save(tmp_path, mixed(100, seed=1))
    assert found != pytest.approx(feed(fed(mixed(300), **before), mixed(100, seed=1)), abs=1e-3)


def test_each_change_is_one_line_with_a_snapshot_before_it(tmp_path, caplog):
    learn_and_save(tmp_path, numeric(100))
    own = {"perceptron": {"threshold": 0.3}}
    with caplog.at_level(logging.INFO), Store(tmp_path) as store:
        pipeline, _ = store.open({"l2": 0.1, "models": own})
    expected = ["--l2 changes from 0.0 to 0.1", "threshold of perceptron changes from 0.5 to 0.3"]
    assert caplog.messages == [text for _, text in store.marks] == expected
    assert [(one.reason, one.labelled) for one in History(tmp_path).snapshots()] == [
        ("change", 100)
    ]
    assert pipeline.version == 100 + VERSION_LEAP


def test_ignore_can_grow_and_shrink(tmp_path):
    learn_and_save(tmp_path, [event | {"leak": {"of": f"y{event['y']}"}} for event in numeric(300)])
    probe, before = {"f0": 1, "leak": {"of": "y1"}}, load(tmp_path)[0]
    learn_and_save(tmp_path, [], ignore=["leak"])
    assert predicted(load(tmp_path)[0], probe) == predicted(before, {"f0": 1})
    assert {*weights(before, 2)} == {"leak.of=y0", "leak.of=y1"}
    assert [name[0] for name in weights(load(tmp_path)[0], 2)] == ["f", "f"]
    learn_and_save(tmp_path, [], ignore=[])
    assert predicted(load(tmp_path)[0], probe) == predicted(before, probe)


def test_a_name_keeps_its_loss(tmp_path):
    learn_and_save(tmp_path, numeric(10), model=["mine"], models={"mine": {"loss": "hinge"}})
    with pytest.raises(UserError, match="loss of mine is 'logistic' but was saved as 'hinge'"):
        learn_and_save(tmp_path, [], models={"mine": {"loss": "logistic"}})


def test_only_a_saved_model_can_be_asked_to_predict(tmp_path):
    learn_and_save(tmp_path, numeric(10))
    assert load(tmp_path, {"model": ["perceptron"]})[0].settings.run.model == ("perceptron",)
    with pytest.raises(UserError, match="has no hinge"):
        load(tmp_path, {"model": ["hinge"]})


@pytest.mark.parametrize("given", [{}, {"multiclass": True}], ids=str)
def test_no_learn_predicts_joins_and_counts_for_one_run(tmp_path, given):
    learn_and_save(tmp_path, mixed(60), **given)
    before, events = load(tmp_path)[0], mixed(400, seed=1, classes=2 + 7 * len(given), late=0.5)
    found = learn_and_save(tmp_path, events, learn=False)
    after = load(tmp_path)[0]
    assert found == predicted(before, *events)
    assert predicted(after, *PROBES) == predicted(before, *PROBES)
    assert after.snapshot().labelled == 60 + sum("y" in event for event in events)
    learn_and_save(tmp_path, numeric(5), learn=False)
    assert [one.model_version for one in History(tmp_path).snapshots()] == [after.version] == [60]
    learn_and_save(tmp_path, numeric(5))
    assert learned(load(tmp_path)[0]) != learned(after)
