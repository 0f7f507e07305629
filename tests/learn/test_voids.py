"""A voided event teaches nothing itself, and makes similar labelled ones count for more."""

import numpy as np
import pytest

from streamlin.learn.network.buffer import CAPACITY, LEARNED
from streamlin.learn.voids import BIASED_FROM
from tests.learn.test_blend import restarted
from tests.pipelines import as_events, fed, feed, learned, matrix, mixed, new, predicted

GIVEN = {"void_label": "void"}


def voided(events):
    """Each event waits, and is then voided."""
    return [
        record
        for at, event in enumerate(events)
        for record in (event | {"id": f"v{at}", "y": None}, {"id": f"v{at}", "y": "void"})
    ]


def blocked(events, flagged, passed, count, is_late=True):
    """Flagged events are voided, among others that get their label."""
    voids = [voided([flagged]) if is_late else [flagged | {"y": "void"}] for _ in range(count)]
    voids = [[one | {"id": at} for one in own] for at, own in enumerate(voids)]
    return [*events, *(one for own in voids for one in (*own, passed))]


@pytest.mark.parametrize("model", ["logistic", "network"])
@pytest.mark.parametrize("is_late", [True, False])
def test_blocked_events_make_a_similar_labelled_one_count_for_more(model, is_late):
    x, _, margins = matrix(3000, noise=0)
    events = as_events(x, 1 * (margins > np.quantile(margins, 0.8)))
    flagged, passed = events[margins.argmax()], events[margins.argmin()]
    streams = [*events, *[passed] * 40], blocked(events, flagged, passed, 40, is_late)
    plain, blocking = (fed(stream, model=[model], **GIVEN) for stream in streams)
    before = predicted(plain, flagged)
    assert predicted(blocking, flagged) == before
    for pipeline in (plain, blocking):
        feed(pipeline, [flagged | {"y": 0}])
    assert predicted(blocking, flagged) < predicted(plain, flagged) < before


@pytest.mark.parametrize("model", ["logistic", "network"])
def test_voids_at_random_change_no_prediction(model):
    events, is_void = as_events(*matrix(6000)[:2]), np.random.default_rng(0).random(6000) < 0.3
    with_voids = [e | {"y": "void"} if void else e for e, void in zip(events, is_void, strict=True)]
    streams = with_voids, [event for event in with_voids if event["y"] != "void"]
    one, other = (fed(stream, model=[model], **GIVEN) for stream in streams)
    assert predicted(one, *events[:50]) == predicted(other, *events[:50])


def test_flagged_events_stay_in_the_buffer_only_for_voided_ones():
    x, _, margins = matrix(CAPACITY + 3000, noise=0)
    y = 1 * (margins > np.quantile(margins, 0.9))
    events, stayed = as_events(x, y), []
    for voids in (0, BIASED_FROM + 20):
        extremes = events[margins.argmax()], events[margins.argmin()]
        stream = blocked(events[:CAPACITY], *extremes, int(voids)) + events[CAPACITY:]
        pipeline = fed(stream, model=["network"], **GIVEN)
        buffer = pipeline._learners.models["network"].state.buffer
        stayed.append(
            (buffer.counters[LEARNED] - len(events) - voids, buffer.labels.sum(dtype=int))
        )
    (none, positives), (some, more_positives) = stayed
    assert (none, some) == (0, 84)
    assert more_positives > positives + 50


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.slow
def test_batches_and_restarts_change_nothing(classes):
    events, random = mixed(CAPACITY + 600, classes=classes, late=0.3), np.random.default_rng(0)
    events = [e | {"y": "void"} if "y" in e and random.random() < 0.2 else e for e in events]
    events += [e | {"id": f"more {e['id']}"} for e in mixed(4000, 1, classes)]
    given = GIVEN | {"model": ["network"], "multiclass": classes > 2}
    whole, pipeline, found = new(**given), new(**given), []
    expected = feed(whole, events, len(events))
    for start in range(0, len(events), 6000):
        pipeline = restarted(pipeline)
        found += feed(pipeline, events[start : start + 6000], 97)
    assert found == expected
    assert learned(pipeline) == learned(whole)
