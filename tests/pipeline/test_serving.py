"""No untrained model is served while a trained one is there."""

import logging

import pytest

from streamlin.state import checkpoint
from tests.pipelines import fed, feed, mixed, new, numeric, predicted

MODELS = ["hinge", "logistic"]


def resumed(pipeline, **given):
    return checkpoint.restored(pipeline.freeze(), given)


@pytest.mark.parametrize("size", [1, 77, 1500])
def test_a_new_first_model_takes_over_once_it_has_learned_a_window(size, caplog):
    events, old = numeric(2000), fed(numeric(500))
    with caplog.at_level(logging.INFO):
        pipeline = resumed(old, model=MODELS)
        assert pipeline.served == pipeline.snapshot().served == "logistic"
        replica = checkpoint.loads(checkpoint.dumps(pipeline))
        assert predicted(pipeline, *events[:3]) == predicted(replica, *events[:3])
        found = feed(pipeline, events[500:900], size)
        pipeline = resumed(pipeline)
        found += feed(pipeline, events[900:], size)
    each = {name: feed(resumed(old, model=MODELS), events[500:], model=name) for name in MODELS}
    assert found == each["logistic"][:1000] + each["hinge"][1000:]
    assert pipeline.served == pipeline.snapshot().served == resumed(pipeline).served == "hinge"
    assert "logistic is served until hinge has learned enough" in caplog.text
    assert caplog.text.count("hinge takes over from logistic, after 1,000 labels") == 1


def test_it_must_have_learned_both_labels():
    pipeline, events = resumed(fed(numeric(50)), model=MODELS), numeric(3000)
    feed(pipeline, [event for event in events if not event["y"]])
    feed(pipeline, [event for event in events if event["y"]][:49])
    assert pipeline.served == "logistic"
    feed(pipeline, [events[0] | {"y": 1}])
    assert pipeline.served == "hinge"


def test_late_labels_and_many_classes_count_too():
    pipeline = resumed(fed(mixed(100, classes=5), multiclass=True), model=MODELS)
    feed(pipeline, mixed(1300, seed=1, classes=5, late=0.7))
    assert pipeline.served == "hinge"


def test_there_is_no_wait_without_a_trained_model():
    assert resumed(new(), model=MODELS).served == "hinge"
    assert resumed(fed(numeric(50)), model=["hinge"]).served == "hinge"
    assert resumed(fed(numeric(50)), model=["perceptron", "logistic"]).served == "perceptron"


def test_a_model_that_does_not_learn_does_not_take_over():
    pipeline = resumed(fed(numeric(50)), model=MODELS, learn=False)
    feed(pipeline, numeric(1500))
    assert pipeline.served == "logistic"
