import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from tests.pipelines import fed, feed, lifetime, mixed, new, numeric
from tests.scoring.streams import restarted


def cells(scores):
    return scores.tp, scores.fp, scores.tn, scores.fn


def window(pipeline, idle_seconds=0):
    return pipeline.snapshot(idle_seconds).models["logistic"].window


def test_a_window_of_two():
    pipeline = fed([{"c": "p", "y": 1}, {"c": "n", "y": 0}] * 50, window=2)
    feed(pipeline, [{"c": "p", "y": 1}, {"c": "n", "y": 1}, {"c": "p", "y": 0}])
    assert cells(window(pipeline)) == (0, 1, 0, 1)


@pytest.mark.parametrize("negatives", [0, 10])
def test_ratios_without_a_denominator_are_undefined(negatives):
    scores = window(fed([{"a": 1, "y": 0}] * negatives))
    assert (scores.precision, scores.recall, scores.f1, scores.roc_auc) == (None,) * 4
    assert scores.accuracy == (1 if negatives else None)


@pytest.mark.parametrize("size", [1, 300, 5000])
def test_binary_scores_agree_with_scikit_learn(size):
    events, pipeline = numeric(2000), new(window=size, threshold=0.4)
    probabilities, y = np.array(feed(pipeline, events, size=77)), np.array([e["y"] for e in events])
    for scores, part in ((lifetime(pipeline), slice(None)), (window(pipeline), slice(-size, None))):
        true, found = y[part], probabilities[part]
        tn, fp, fn, tp = metrics.confusion_matrix(true, found > 0.4, labels=[0, 1]).ravel()
        assert cells(scores) == (tp, fp, tn, fn)
        assert scores.log_loss == pytest.approx(
            metrics.log_loss(true, found, labels=[0, 1]), abs=1e-7
        )
        if len(true) > 1:
            expected = metrics.precision_recall_fscore_support(true, found > 0.4, average="binary")
            assert (scores.precision, scores.recall, scores.f1) == pytest.approx(expected[:3])
            assert scores.false_positive_rate == fp / (fp + tn)
            assert scores.roc_auc == pytest.approx(metrics.roc_auc_score(true, found), abs=1e-3)
            precise = metrics.average_precision_score(true, found)
            assert scores.average_precision == pytest.approx(precise, abs=3e-3)


def test_multiclass_scores_agree_with_scikit_learn():
    events, pipeline = mixed(1500, classes=7), new(multiclass=True, window=400)
    found = [name or "none" for name in feed(pipeline, events, size=50, column="prediction")]
    true, classes = [str(event["y"]) for event in events], pipeline.snapshot().classes
    for scores, part in ((lifetime(pipeline), slice(None)), (window(pipeline), slice(-400, None))):
        pair = true[part], found[part]
        expected = metrics.precision_recall_fscore_support(
            *pair, labels=classes, average="macro", zero_division=0
        )
        assert (scores.precision, scores.recall, scores.f1) == pytest.approx(expected[:3])
        assert scores.accuracy == metrics.accuracy_score(*pair)
        matrices = metrics.multilabel_confusion_matrix(*pair, labels=classes).reshape(-1, 4)
        assert [(c.tn, c.fp, c.fn, c.tp) for c in scores.classes.values()] == list(
            map(tuple, matrices)
        )


def test_curves_agree_with_the_predictions():
    events, pipeline = numeric(4000), new(window=4000)
    found, y = np.array(feed(pipeline, events)), np.array([event["y"] for event in events])
    curves = pipeline.curves(scope="window")
    for threshold, precision, recall in zip(
        curves.thresholds, curves.precision, curves.recall, strict=True
    ):
        chosen = found > threshold
        assert recall == pytest.approx(chosen[y == 1].mean())
        assert precision == (pytest.approx(y[chosen].mean()) if chosen.any() else None)
    assert sum(curves.counts) == curves.labelled == 4000
    assert curves.positives == y.sum()
    assert curves.predicted == pytest.approx(curves.observed, abs=0.1)


def test_a_time_window_takes_equal_and_backward_times_and_empties_by_itself():
    times = [1000, 1000, 990, 1030, 5, 1059]
    pipeline = fed([{"a": 1, "y": 1, "t": time} for time in times], time="t", window="1m")
    assert [window(pipeline, idle).labelled for idle in (0, 2, 32, 61)] == [6, 3, 1, 0]
    pipeline.advance(1079)
    assert window(pipeline, 20).labelled == 3
    feed(pipeline, [{"a": 1, "y": 1, "t": 1100}])
    assert (window(pipeline).labelled, lifetime(pipeline).labelled) == (2, 7)


def test_baselines():
    baselines = fed([{"a": 1, "y": y} for y in (1, 1, 1, 0, 0, 1)]).snapshot().baselines
    assert cells(baselines["majority"].lifetime) == (3, 2, 0, 1)
    assert cells(baselines["last-label"].lifetime) == (2, 1, 1, 2)


def test_intervals_are_wilsons():
    scores = lifetime(fed(numeric(80)))
    for ratio, missed in (("precision", scores.fp), ("recall", scores.fn)):
        expected = binomtest(scores.tp, scores.tp + missed).proportion_ci(method="wilson")
        assert scores.intervals[ratio] == pytest.approx(tuple(expected), abs=1e-4)
    assert scores.intervals["f1"][0] < scores.f1 < scores.intervals["f1"][1]
    assert scores.positives == scores.tp + scores.fn


def test_the_age_of_labels_that_have_stopped():
    pipeline = fed([{"a": n % 3, "y": n % 2, "t": 1e9 + n} for n in range(100)], time="t")
    assert (pipeline.snapshot().label_age_seconds, pipeline.snapshot().findings) == (0, [])
    feed(pipeline, [{"a": n % 3, "t": 1e9 + 99 + 10 * n} for n in range(1, 1081)])
    snapshot = restarted(pipeline).snapshot(idle_seconds=5)
    assert (snapshot.events_since_label, snapshot.label_age_seconds) == (1080, 10_805)
    [notice] = snapshot.findings
    assert "last 1,080 events (3 hours)" in notice.text


def test_labels_from_a_history_without_times_are_as_old_as_the_first_time():
    pipeline = fed(numeric(50), time="t")
    assert pipeline.snapshot().label_age_seconds is None
    feed(pipeline, [{"f0": 1, "t": 1e9 + n} for n in range(31)])
    assert pipeline.snapshot().label_age_seconds == 30


def test_this_run_leaves_out_what_was_restored():
    events = mixed(900, late=0.3)
    before = fed([*events[:500], "bad"])
    pipeline = restarted(before)
    feed(pipeline, events[500:])
    first, run, life = before.snapshot(), pipeline.snapshot(this_run=True), pipeline.snapshot()
    assert run.events == life.events - first.events > 0
    assert run.joins["joined"] == life.joins["joined"] - first.joins["joined"] > 0
    assert not any(run.rejected.values())
    early, late, whole = (one.models["logistic"] for one in (first, run, life))
    assert np.add(cells(early.lifetime), cells(late.lifetime)).tolist() == [*cells(whole.lifetime)]
    losses = [one.lifetime.log_loss * one.lifetime.labelled for one in (early, late, whole)]
    assert losses[0] + losses[1] == pytest.approx(losses[2])
    assert (late.window, late.lifetime_outlook.events) == (whole.window, run.events)
