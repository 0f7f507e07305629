import numpy as np
import pytest
from river.drift import ADWIN

from streamlin.scoring.drift import BLOCK, Drift
from streamlin.scoring.outcomes import OUTCOME
from tests.pipelines import as_events, fed, matrix


@pytest.mark.parametrize("seed", range(5))
def test_changes_are_found_where_rivers_adwin_finds_them(seed):
    random, ours = np.random.default_rng(seed), Drift()
    theirs, found = ADWIN(clock=4, min_window_length=1, grace_period=4), 0
    rates = np.repeat(random.uniform(0, 0.5, 12), random.integers(20, 600, 12))
    labels, outcomes = np.zeros(BLOCK, np.int32), np.zeros(BLOCK, OUTCOME)
    for errors in (random.random((len(rates), BLOCK)) < rates[:, None]).astype(float):
        ours.watch(errors, labels, outcomes)
        theirs.update(errors.sum())
        assert theirs.drift_detected == (len(ours.freeze()["buckets"]) == 0)
        found += theirs.drift_detected
    assert 0 < ours.count < found


def test_drift_is_found_logged_and_not_imagined(caplog):
    x, y, _ = matrix(40_000, noise=0.2)
    assert fed(as_events(x, y)).snapshot().drifts == 0
    y[30_000:] ^= 1
    with caplog.at_level("INFO"):
        assert fed(as_events(x, y)).snapshot().drifts >= 1
    assert "drift" in caplog.text


@pytest.mark.parametrize("rule", ["best-f1", "recall:0.9"])
def test_a_threshold_that_moves_is_no_drift(rule):
    x, _, margins = matrix(40_000)
    y = (margins / 2 - 4 + np.random.default_rng(1).logistic(size=len(x)) > 0).astype(int)
    assert fed(as_events(x, y), threshold=rule).snapshot().drifts == 0
    y[30_000:] ^= 1
    assert fed(as_events(x, y), threshold=rule).snapshot().drifts >= 1
