"""Versions, explanations and the probability of each class."""

import math

import pytest

from streamlin.settings.audit import AuditOptions
from tests.pipelines import fed, feed, learned, mixed, new, numeric, predicted

EVERYTHING = AuditOptions(explain=100, class_probabilities=True)


def logit(probability):
    return math.log(probability / (1 - probability))


def test_an_explanation_adds_up_to_the_margin():
    pipeline, event = fed(mixed(500)), {"amount": 2, "shop": "s12", "note": "w1 w9"}
    result = pipeline.predict(pipeline.decoder.objects([event]), audit=EVERYTHING)
    (shares,) = result.audit_values()["explanation"]
    words = {"note:w1", "note:w9", "note:(1 digits)", "note:w1 w9"}
    missing = {"size (missing)", "kept (missing)"}
    assert {share.feature for share in shares} == {"amount", "shop=s12", *words, *missing}
    sizes = [abs(share.contribution) for share in shares]
    assert sizes == sorted(sizes, reverse=True)
    total = pipeline.biases()[0].weight + sum(share.contribution for share in shares)
    assert total == pytest.approx(logit(*predicted(pipeline, event)), abs=1e-5)


@pytest.mark.parametrize("given", [{}, {"multiclass": True}], ids=str)
def test_a_learner_tells_of_the_model_that_predicted_and_learns_the_same(given):
    events = mixed(300, classes=2 + 4 * len(given), late=0.4)
    whole, one_by_one, expected = new(**given), new(**given), []
    result = whole.process(whole.decoder.objects(events), audit=EVERYTHING)
    for event in events:
        values = one_by_one.predict(
            one_by_one.decoder.objects([event]), audit=EVERYTHING
        ).audit_values()
        expected += zip(*values.values(), strict=True)
        assert one_by_one.version == one_by_one.snapshot(brief=True).labelled
        feed(one_by_one, [event])
    assert list(zip(*result.audit_values().values(), strict=True)) == expected
    assert learned(whole) == learned(one_by_one)


def test_arrow_and_json_tell_the_same_probabilities_and_explanations():
    pipeline = fed(mixed(400, classes=5), multiclass=True)
    batch = pipeline.decoder.objects(mixed(3, seed=1))
    result = pipeline.predict(batch, audit=AuditOptions(explain=2, class_probabilities=True))
    values, arrays = result.audit_values(), result.audit_arrays()
    assert arrays["probabilities"].to_pylist(maps_as_pydicts="strict") == values["probabilities"]
    for row, shares in zip(result.table().to_pylist(), values["probabilities"], strict=True):
        assert (len(shares), sum(shares.values())) == (5, pytest.approx(1))
        assert shares[row["prediction"]] == row["probability"]
    assert arrays["explanation"].to_pylist() == [
        [{"feature": one.feature, "contribution": one.contribution} for one in explanation]
        for explanation in values["explanation"]
    ]
    assert arrays["model_version"].to_pylist() == [400] * 3


def test_a_curve_is_in_the_fields_own_units_and_gives_the_margin():
    events = [{"price": 50 + 10 * e["f0"], "y": int(abs(e["f0"]) > 1)} for e in numeric(3000)]
    pipeline = fed(events)
    (curve,) = pipeline.learned_curves(5)
    assert (curve.feature, curve.values[0] < 35, curve.values[-1] > 65) == ("price", True, True)
    margins = map(logit, predicted(pipeline, *({"price": value} for value in curve.values)))
    bias = pipeline.biases()[0].weight
    assert [bias + effect for effect in curve.effects] == pytest.approx([*margins], abs=1e-3)
