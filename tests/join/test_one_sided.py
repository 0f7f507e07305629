"""Only the positives get labels, days later."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.join.streams import DAY, apart, joins, payments, status
from tests.pipelines import fed, feed, learned, lifetime, new, predicted

GIVEN = {"time": "t", "ignore": ["t"]}
HISTORY, LIVE = payments(20), payments(24, first_day=20)
TRUTH = np.array([event["y"] for event in LIVE])


def kinds(pipeline):
    return {finding.kind for finding in pipeline.snapshot().findings}


def one_sided(events):
    return apart(events, lambda event: event["y"])


def restarted(pipeline, **given):
    resumed = new(**GIVEN, **given)
    resumed.restore(pipeline.freeze())
    return resumed


def assert_sound(probabilities, frozen):
    assert roc_auc_score(TRUTH, probabilities) > roc_auc_score(TRUTH, frozen) - 0.01
    ratios = np.reshape(probabilities, (-1, 2000)).mean(axis=1) / TRUTH.mean()
    assert 0.5 < ratios.min() <= ratios.max() < 2


@pytest.mark.parametrize(
    "given", [{}, {"expire_negative": True}, {"expire_negative": True, "pending_limit": 2000}]
)
def test_a_warm_model_stays_sound(given):
    pipeline = fed(HISTORY, **GIVEN, **given)
    frozen = predicted(pipeline, *(event | {"y": None} for event in LIVE))
    assert_sound(feed(pipeline, one_sided(LIVE)), frozen)
    assert status(pipeline).one_sided == (not given) == ("one_sided" in kinds(pipeline))
    scores, taught = lifetime(pipeline), lifetime(pipeline).labelled - len(HISTORY)
    assert taught > 4000 if given else taught == 0
    assert (scores.tp + scores.fn) / scores.labelled == pytest.approx(TRUTH.mean(), rel=0.2)


def test_with_expire_negative_a_new_rule_is_followed():
    changed = [event | {"a": -event["a"]} for event in LIVE]
    pipeline = fed(HISTORY, **GIVEN, expire_negative=True)
    frozen, found = predicted(pipeline, *changed), feed(pipeline, one_sided(changed))
    scores = [roc_auc_score(TRUTH[-6000:], some[-6000:]) for some in (frozen, found)]
    assert scores[0] < 0.5 < 0.9 < scores[1]


def test_a_restart_with_the_option_learns_all_that_was_held():
    rows = one_sided(LIVE)
    pipeline = fed(rows, **GIVEN)
    assert status(pipeline).held == TRUTH.sum() - pipeline.snapshot().labelled > 100
    assert joins(pipeline)["expired"] > 15_000
    pipeline = restarted(pipeline, expire_negative=True)
    pipeline.advance(100 * DAY)
    scores = lifetime(pipeline)
    assert (scores.labelled, scores.tp + scores.fn) == (len(LIVE), TRUTH.sum())
    assert (status(pipeline).held, status(pipeline).one_sided) == (0, False)


def test_common_positives_are_held_too():
    assert fed(one_sided(payments(10, bias=1)), **GIVEN).snapshot().labelled <= 1


def test_a_few_negatives_release_nothing_and_many_release_all():
    events = payments(6, bias=-4)
    strays = {event["id"] for event in events[3000::1000]}
    rows = apart(events, lambda event: event["y"] or event["id"] in strays, days=(0, 0.5))
    pipeline = fed(rows, **GIVEN)
    assert status(pipeline).one_sided and pipeline.snapshot().labelled <= 2
    feed(pipeline, [{"id": event["id"], "y": event["y"]} for event in events])
    assert (status(pipeline).held, pipeline.snapshot().labelled) == (0, len(events))


FLIPPED = payments(8) + payments(12, first_day=8, sign=-1)


@pytest.mark.parametrize(
    "rows",
    [
        apart(payments(10)),
        apart(payments(10, bias=0)),
        apart(payments(10, bias=3)),
        apart(payments(10), lambda event: event["id"].endswith("7")),
        apart(payments(10, bias=0), lambda event: event["id"].endswith("7")),
        apart(FLIPPED),
        apart(payments(10, bias=30), days=(2, 2)),
    ],
    ids=["rare", "even", "common", "rare sample", "even sample", "flipped", "all positive"],
)
def test_two_sided_labels_are_all_learned(rows):
    pipeline = fed(rows, size=50, **GIVEN)
    pipeline.advance(pipeline.now(), is_over=True)  # The labels after the last event are a burst.
    assert pipeline.snapshot().labelled == sum(row["y"] is not None for row in rows)
    assert "one_sided" not in kinds(pipeline)


def test_updates_of_events_from_before_the_start_are_held_too():
    rows = [row | {"note": "disputed"} if row["y"] else row for row in one_sided(LIVE)]
    pipeline = fed(rows[10_000:], **GIVEN)
    assert status(pipeline).one_sided and pipeline.snapshot().labelled <= 1


def test_whole_events_of_both_classes_are_learned_beside_many_without_labels():
    whole = [HISTORY[0] | {"y": 1}, *HISTORY[1:500]]
    pipeline = fed([event | {"y": None} for event in LIVE[:500]] + whole, **GIVEN)
    assert (status(pipeline).held, learned(pipeline)) == (0, learned(fed(whole, **GIVEN)))


def test_positives_that_state_their_label_wait_with_the_rest():
    pipeline = fed([e | {"y": e["y"] or None} for e in HISTORY], **GIVEN, expire_negative=True)
    scores = lifetime(pipeline)
    assert scores.tp + scores.fn == sum(event["y"] for event in HISTORY[: scores.labelled])
