"""Late labels."""

import random

import numpy as np
import pytest

from streamlin.events.join import pending
from tests.pipelines import fed, feed, learned, leaves, lifetime, mixed, new, numeric


def joins(pipeline):
    return {name: count for name, count in pipeline.snapshot().joins.items() if count}


def test_labels_are_scored_on_the_prediction_made_at_the_time():
    pipeline = fed(numeric(100))
    before = lifetime(pipeline).log_loss * 100
    a, b = feed(pipeline, [{"id": "A", "f0": 1}, {"id": "B", "f0": -1}])
    feed(pipeline, [{"id": name, "y": y} for name, y in [("B", 1), ("A", 0), ("A", 0), ("C", 1)]])
    assert lifetime(pipeline).log_loss * 102 - before == pytest.approx(-np.log(b) - np.log(1 - a))
    assert pipeline.snapshot().early_labels == 1
    pipeline.advance(8 * 86400)
    assert joins(pipeline) == {"joined": 2, "repeated_label": 1, "orphan_label": 1}
    assert pipeline.snapshot().kinds == {"labelled": 100, "unlabelled": 2, "late_label": 4}


@pytest.mark.parametrize("label_first", [False, True])
def test_a_label_beside_its_event_learns_as_one_inside_it(label_first):
    events, split = mixed(300), []
    for event in events:
        pair = [{k: v for k, v in event.items() if k != "y"}, {"id": event["id"], "y": event["y"]}]
        split += pair[::-1] if label_first else pair
    apart, together = fed(split), fed(events)
    assert learned(apart) == learned(together)
    assert apart.snapshot().models == together.snapshot().models


@pytest.mark.parametrize("weights", [(0.5, None), (None, 0.5), (0.5, 0.5)])
@pytest.mark.parametrize("order", [1, -1])
def test_the_event_or_its_label_may_state_the_weight(weights, order):
    pair = [{"id": 1, "a": 1, "w": weights[0]}, {"id": 1, "y": 1, "w": weights[1]}]
    whole = fed([{"a": 1, "y": 1, "w": 0.5}], weight="w")
    assert learned(fed(pair[::order], weight="w")) == learned(whole)


def test_a_repeated_event_is_answered_but_learned_once():
    pipeline, event = new(), {"id": 1, "a": 1}
    assert len(feed(pipeline, [event, event, {"id": 1, "y": 1}, event, {"id": 1, "y": 1}])) == 3
    assert joins(pipeline) == {"joined": 1, "repeated_event": 2, "repeated_label": 1}


def test_events_expire_by_age_and_may_count_as_negative():
    events = [{"id": n, "a": 1, "t": 10 * n} for n in range(10)] + [{"id": 0, "y": 1, "t": 90}]
    dropped = fed(events, time="t", pending_age="25s")
    assert (joins(dropped), dropped.snapshot().labelled) == ({"expired": 7}, 0)
    negative = fed(events, time="t", pending_age="25s", expire_negative=True)
    negative.advance(1000)
    assert (lifetime(negative).tn, negative.snapshot().pending) == (10, 0)


def test_more_events_than_one_part_holds_can_expire_at_once():
    count = 3 * pending.STEPS
    pipeline = fed([{"id": n, "a": n} for n in range(count)], size=count, expire_negative=True)
    pipeline.advance(1e9)
    assert pipeline.snapshot().labelled == count


def test_the_oldest_are_evicted_by_count_and_by_size():
    events = [{"id": n, "a": 1} for n in range(10)] + [{"id": n, "y": 1} for n in (0, 9)]
    assert joins(fed(events, pending_limit=4)) == {"evicted": 6, "joined": 1}
    wide = fed([{"id": n, "x": [1.5] * 10_000} for n in range(150)], pending_megabytes=8)
    assert 90 < wide.snapshot().pending == 150 - joins(wide)["evicted"] < 100


def test_flagged_rows_are_labels_whatever_else_they_hold():
    pipeline = fed([{"id": 1, "a": 1}])
    batch = pipeline.decoder.objects([{"id": 1, "y": 1, "by": "chargeback"}, {"by": "x", "y": 1}])
    result = pipeline.process(batch.as_labels(np.ones(2, bool)))
    assert (joins(pipeline), len(result.rows), len(result.rejections)) == ({"joined": 1}, 0, 1)


def naive_join(events, age, limit):
    """The rules, on three dictionaries in order of arrival."""
    waiting, early, done, counts = {}, {}, {}, {}

    def count(name):
        counts[name] = counts.get(name, 0) + 1

    def expire(now):
        for store in (waiting, early, done):
            while store and ((old := now - next(iter(store.values())) > age) or len(store) > limit):
                del store[next(iter(store))]
                if store is not done:
                    count("orphan_label" if store is early else "expired" if old else "evicted")

    for event in events:
        key, now = event["id"], event["t"]
        own, other = (early, waiting) if "y" in event else (waiting, early)
        expire(now)
        if key in other:
            del other[key]
            done[key] = now
            count("joined")
        elif key in own or key in done:
            count("repeated_label" if "y" in event else "repeated_event")
        else:
            own[key] = now
        expire(now)
    return counts


@pytest.mark.parametrize("seed", range(4))
def test_the_join_follows_its_rules_through_compactions_and_restores(seed, monkeypatch):
    monkeypatch.setattr(pending, "DEAD_WORDS", 100)
    generator = random.Random(seed)
    age, limit = generator.choice([30, 300]), generator.choice([40, 5000])
    events = [
        {"id": n // 3 + generator.randrange(200), "t": n // 10}
        | generator.choice([{"y": n % 2}, {"a": n, "c": f"c{n % 7}"}])
        for n in range(30_000)
    ]
    given = {"time": "t", "pending_age": f"{age}s", "pending_limit": limit}
    pipeline = new(**given)
    for start in range(0, len(events), 5000):
        feed(pipeline, events[start : start + 5000], size=generator.randrange(50, 700))
        state, pipeline = pipeline.freeze(), new(**given)
        pipeline.restore(state)
    unbroken = fed(events, size=len(events), **given)
    assert joins(pipeline) == naive_join(events, age, limit)
    assert (learned(pipeline), pipeline.snapshot()) == (learned(unbroken), unbroken.snapshot())


def test_a_frozen_state_does_not_change_while_learning_goes_on(monkeypatch):
    monkeypatch.setattr(pending, "DEAD_WORDS", 100)
    events = mixed(30_000, late=0.9)
    pipeline = fed(events[:2000])
    state = pipeline.freeze()
    before = [np.asarray(leaf).tobytes() for leaf in leaves(state)]
    feed(pipeline, events[2000:])
    assert [np.asarray(leaf).tobytes() for leaf in leaves(state)] == before
