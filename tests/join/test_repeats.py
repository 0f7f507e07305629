"""An event that comes again is counted, and is neither learned nor scored again."""

import random

import numpy as np
import pyarrow as pa
import pytest

from streamlin.join import repeats
from tests.join.streams import joins, status
from tests.pipelines import fed, feed, learned, leaves, lifetime, mixed, new


def visits(count):
    generator = random.Random(0)
    return [
        {"id": n, "visitor": f"v{generator.random()}", "y": generator.randrange(2)}
        for n in range(count)
    ]


@pytest.mark.parametrize("size", [1, 100, 5000])
def test_events_that_are_sent_three_times_teach_what_they_teach_once(size):
    events = visits(700)
    thrice = fed([event for event in events for _ in range(3)], size)
    assert learned(thrice) == learned(fed(events))
    assert lifetime(thrice).roc_auc < 0.56
    assert (thrice.snapshot().events, joins(thrice)) == (700, {"repeated_event": 1400})
    assert status(thrice).reused_ids == 0


def test_a_repeat_is_known_after_a_restart_and_in_any_form():
    events = [{"id": n, "a": n / 4, "b": n % 5, "c": f"c{n}", "y": n % 2} for n in range(300)]
    pipeline, resumed = fed(events), new()
    resumed.restore(pipeline.freeze())
    feed(resumed, [{key: str(event[key]) for key in reversed(event)} for event in events])
    resumed.process(resumed.decoder.table(pa.Table.from_pylist(events)))
    assert learned(resumed) == learned(pipeline)
    assert joins(resumed) == {"repeated_event": 600}


@pytest.mark.parametrize("other", [{"a": 2}, {"y": 0}, {"at": "2024-03-15T10:01"}, {"no": 8}])
def test_a_field_that_is_only_called_id_may_repeat(other):
    event = {"id": "customer", "a": 1, "at": "2024-03-15T10:00", "no": 7, "y": 1}
    pipeline = fed([event, event | other, event], ignore=["no"])
    assert (lifetime(pipeline).labelled, joins(pipeline)) == (2, {"repeated_event": 1})


@pytest.mark.parametrize("given", [{"id": "id"}, {"id_from_key": True}])
def test_an_id_that_the_user_named_is_one_event(given):
    rows = [event | {"revision": n} for n in range(6) for event in visits(200)]
    pipeline = fed([*rows, {"id": 0, "y": 1}, {"id": 1, "a": 1}], **given)
    assert lifetime(pipeline).labelled == 200
    assert joins(pipeline) == {"repeated_event": 1001, "repeated_label": 1}
    assert (status(pipeline).events, status(pipeline).labels) == (0, 0)
    assert pipeline.settings.resumed({}).join.unique_ids


def test_ids_that_start_again_while_their_events_wait_are_counted():
    days = [[{"id": n, "a": day + n / 100} for n in range(50)] for day in (0, 0, 1)]
    assert status(fed(days[0] + days[1])).reused_ids == 0
    assert status(fed(days[0] + days[2])).reused_ids == 50


def test_the_memory_of_repeats_does_not_grow_with_the_stream():
    pipeline, count = new(model=["perceptron"]), 1_500_000
    ids = np.arange(count)
    pipeline.process(pipeline.decoder.table(pa.table({"id": ids, "a": ids % 7, "y": ids % 2})))
    parts = pipeline.freeze()["parts"]
    size = sum(np.asarray(leaf).nbytes for leaf in leaves([parts["repeats"], parts["join"]]))
    assert size < 9 * repeats.BUCKETS * repeats.BUCKET_ITEMS
    assert (lifetime(pipeline, "perceptron").labelled, joins(pipeline)) == (count, {})


def test_repeats_among_late_labels_change_nothing():
    events, generator = mixed(800, late=0.5), random.Random(1)
    noisy = [event for event in events for _ in range(generator.choice([1, 1, 2]))]
    assert learned(fed(noisy, 37)) == learned(fed(events))
