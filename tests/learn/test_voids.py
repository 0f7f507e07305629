"""A voided event teaches nothing itself, and makes similar labelled ones count for more."""

import numpy as np
import pytest

from streamlin.learn.network.buffer import CAPACITY, LEARNED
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


@pytest.mark.parametrize("model", ["logistic", "network"])
def test_voids_change_no_prediction_until_a_similar_event_is_labelled(model):
    x, y, margins = matrix(3000)
    events, sure = as_events(x, y), as_events(x[margins > 2], y[margins > 2])
    plain, blocking = (fed(events, model=[model], **GIVEN) for _ in range(2))
    before = predicted(plain, sure[0])
    feed(blocking, voided([sure[0]] * 10))
    assert predicted(blocking, sure[0]) == before
    for pipeline in (plain, blocking):
        feed(pipeline, [sure[0] | {"y": 0}])
    assert predicted(blocking, sure[0]) < predicted(plain, sure[0]) < before


def test_a_void_in_the_events_own_row_counts_too():
    x, y, margins = matrix(3000)
    events, sure = as_events(x, y), as_events(x[margins > 2], y[margins > 2])[0]
    plain, blocking = (
        fed([*events, *[sure | {"y": "void"}] * voids, sure | {"y": 0}], **GIVEN)
        for voids in (0, 10)
    )
    assert predicted(blocking, sure) < predicted(plain, sure)


def test_flagged_events_stay_in_the_buffer_only_for_voided_ones():
    x, _, margins = matrix(CAPACITY + 3000, noise=0)
    y = 1 * (margins > np.quantile(margins, 0.9))
    events, stayed = as_events(x, y), []
    for voids in (0, 20):
        pipeline = fed(events[:CAPACITY], model=["network"], **GIVEN)
        feed(pipeline, voided([events[margins.argmax()]] * voids) + events[CAPACITY:])
        buffer = pipeline._learners.models["network"].state.buffer
        stayed.append((buffer.counters[LEARNED] - len(events), buffer.labels.sum(dtype=int)))
    (none, positives), (some, more_positives) = stayed
    assert (none, some) == (0, 80)
    assert more_positives > positives + 50


@pytest.mark.parametrize("classes", [2, 5])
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
