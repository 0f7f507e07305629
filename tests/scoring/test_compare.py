"""--compare scores another system like a model."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

from streamlin.errors import UserError
from streamlin.pipeline import HeldOut
from tests.pipelines import fed, feed, learned, matrix, mixed, new, numeric
from tests.scoring.streams import restarted

X, Y, MARGINS = matrix(1200)
CHANCES = 1 / (1 + np.exp(-MARGINS / 2))


def with_answers(answers, labels=Y):
    rows = zip(numeric(1200), list(answers), list(labels), strict=True)
    return [event | {"old": answer, "y": label} for event, answer, label in rows]


def compared(pipeline):
    return pipeline.snapshot().compared["old"].lifetime


def late(events):
    """Each label comes 100 events after its event."""
    rows = [(n, event | {"id": n, "y": None}) for n, event in enumerate(events)]
    rows += [(n + 100.5, {"id": n, "y": event["y"]}) for n, event in enumerate(events)]
    return [row for _, row in sorted(rows, key=lambda pair: pair[0])]


@pytest.mark.parametrize("spell", [float, str])
def test_a_probability_gets_a_models_scores_and_is_no_feature(spell):
    pipeline = fed(with_answers(map(spell, CHANCES.tolist()), Y.tolist()), compare=["old"])
    scores = compared(pipeline)
    assert scores.confusion == metrics.confusion_matrix(Y, CHANCES > 0.5).tolist()
    assert scores.log_loss == pytest.approx(metrics.log_loss(Y, CHANCES))
    assert scores.roc_auc == pytest.approx(metrics.roc_auc_score(Y, CHANCES), abs=0.002)
    assert learned(pipeline) == learned(fed(numeric(1200)))
    assert restarted(pipeline, compare=[]).settings.features.ignore == ("old",)


@pytest.mark.parametrize(
    ("answers", "labels", "given"),
    [
        ((False, True), (0, 1), {}),
        ((-1, 1), (0, 1), {"threshold": "top:0.01"}),
        (("No", "yes"), (0, 1), {"threshold": "recall:0.99"}),
        (("ok", "Fraud"), ("ok", "fraud"), {"positive": "fraud"}),
        ((0, 1), ("ok", "fraud"), {"positive": "fraud"}),
        ((1, 2), (1, 2), {"positive": 2}),
    ],
)
def test_a_decision_stands_as_it_is_and_has_no_log_loss(answers, labels, given):
    says = (CHANCES > 0.7).tolist()
    events = with_answers([answers[flag] for flag in says], [labels[y] for y in Y])
    pipeline = fed(events, compare=["old"], **given)
    assert compared(pipeline).confusion == metrics.confusion_matrix(Y, says).tolist()
    assert compared(pipeline).log_loss is None
    assert not [one for one in pipeline.snapshot().findings if "--compare" in one.text]


@pytest.mark.parametrize("threshold", [0.3, "best-f1", "top:0.1"])
def test_it_waits_for_late_labels_whatever_the_batches_and_restarts(threshold):
    events, runs = late(with_answers(CHANCES.tolist(), Y.tolist())), []
    for size in (7, 5000):
        pipeline = fed(events[:900], size, compare=["old"], threshold=threshold)
        pipeline = restarted(pipeline) if size == 7 else pipeline
        feed(pipeline, events[900:], size)
        pipeline.advance(pipeline.now(), is_over=True)
        runs.append(compared(pipeline))
    assert runs[0] == runs[1] and runs[0].labelled == 1200
    assert runs[0].log_loss == pytest.approx(metrics.log_loss(Y, CHANCES))


def test_with_many_classes_it_names_a_class():
    events = mixed(600, classes=9)
    says = [event["y"] if n % 4 else 8 for n, event in enumerate(events)]
    events = [event | {"old": answer} for event, answer in zip(events, says, strict=True)]
    one, many = (fed(late(events), size, multiclass=True, compare=["old"]) for size in (3, 5000))
    assert compared(one) == compared(many) == compared(restarted(one))
    scored = compared(one).labelled
    truth = [event["y"] for event in events]
    assert compared(one).accuracy == metrics.accuracy_score(truth[:scored], says[:scored])


@pytest.mark.parametrize(("bad", "shown"), [(730, "'730'"), (1.5, "'1.5'"), ("deny", "'deny'")])
def test_what_is_neither_a_probability_nor_a_label_is_left_out_and_named(bad, shown):
    pipeline = fed(with_answers([0.5, bad, None] * 400, Y.tolist()), compare=["old"])
    texts = " ".join(one.text for one in pipeline.snapshot().findings)
    assert compared(pipeline).labelled == 400
    assert f"{shown} is neither" in texts and "only 400 of the 1,200" in texts


def test_decisions_in_other_words_than_the_label_are_named():
    events = with_answers(["allow", "deny"] * 600, [("ok", "fraud")[y] for y in Y])
    findings = fed(events, compare=["old"], positive="fraud").snapshot().findings
    assert "--compare old has missed all" in findings[0].text


def test_a_probability_among_many_classes_is_named():
    events = [event | {"old": 0.9} for event in mixed(200, classes=3)]
    findings = fed(events, compare=["old"], multiclass=True).snapshot().findings
    assert "written as the labels are" in findings[0].text


def test_predict_compares_too():
    pipeline, held_out = restarted(fed(numeric(300)), compare=["old"]), HeldOut()
    table = pa.table({"f0": X[:, 0], "old": CHANCES, "y": Y})
    pipeline.predict(pipeline.decoder.table(table), held_out=held_out)
    assert compared(held_out).log_loss == pytest.approx(metrics.log_loss(Y, CHANCES))


def test_the_name_of_a_model_is_refused():
    with pytest.raises(UserError, match=r"write it as x\.logistic"):
        new(compare=["logistic"])
    pipeline = fed([{"a": 1, "logistic": 0.9, "y": 1}], compare=["x.logistic"])
    assert pipeline.snapshot().compared["x.logistic"].lifetime.tp == 1
