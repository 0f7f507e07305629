"""The compiled adaptive learner against its slow twin."""

import numpy as np
import pytest

import streamlin
from tests.learn.twin import Twin


def stream(count, classes, handicap):
    """Seven numbers with gaps and two categories. The rule turns round halfway."""
    random = np.random.default_rng(classes)
    rules = random.normal(size=(max(classes, 2), 7))
    for number in range(count):
        x = random.normal(size=7) * 1.5
        margins = rules @ x * (1 if number < count // 2 else -1)
        label = np.argmax(margins - handicap * np.arange(len(rules)))
        event = {f"f{at}": value for at, value in enumerate(x.tolist()) if random.random() > 0.1}
        event |= {"shop": f"s{random.integers(4) + label}", "city": f"c{random.integers(30)}"}
        yield event, int(label)


@pytest.mark.parametrize("loss", ["logistic", "perceptron", "hinge"])
@pytest.mark.parametrize(("classes", "handicap"), [(1, 0), (1, 12), (3, 0)])
def test_every_prediction_is_the_twins(loss, classes, handicap):
    events, labels = map(list, zip(*stream(900, classes, handicap), strict=True))
    model = streamlin.LinearClassifier(loss, scale=False, multiclass=classes > 1)
    twin = Twin(loss, classes)
    if classes > 1:  # The twin knows all classes from the start. This teaches nothing else.
        model.test_then_train([{}] * classes, range(classes), [1e-60] * classes)
    margins = np.array(list(map(twin.test_then_train, events, labels)))
    shares = np.exp(margins)
    expected = shares / (shares.sum(axis=1, keepdims=True) + (classes == 1))
    found = model.test_then_train(events, labels).reshape(expected.shape)
    assert found == pytest.approx(expected, abs=2e-3)
    assert (twin.rarity > 0.3) == bool(handicap)
    assert twin.restarts or loss != "logistic" or handicap
