"""What becomes of each event and label."""

import math
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from streamlin.join import pending
from streamlin.join.status import DELAY_BOUNDS, OUTCOMES
from tests.join.streams import DAY, joins, status
from tests.pipelines import fed, feed, learned, lifetime, mixed, new, numeric, weights


def test_labels_are_scored_on_the_prediction_made_at_the_time():
    pipeline = fed(numeric(100))
    before = lifetime(pipeline).log_loss * 100
    a, b = feed(pipeline, [{"id": "A", "f0": 1}, {"id": "B", "f0": -1}])
    feed(pipeline, [{"id": name, "y": y} for name, y in [("B", 1), ("A", 0), ("A", 0), ("C", 1)]])
    assert lifetime(pipeline).log_loss * 102 - before == pytest.approx(-np.log(b) - np.log(1 - a))
    assert status(pipeline).labels == 1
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
    # The `recent` scores leave out an event that has waited since before the first label.
    for one, other in zip(*(p.snapshot().models.values() for p in (apart, together)), strict=True):
        assert replace(one, recent=None, untrained=0) == replace(other, recent=None)


@pytest.mark.parametrize("stated", [(0.5, None), (None, 0.5), (0.5, 0.5)])
@pytest.mark.parametrize("order", [1, -1])
def test_the_event_or_its_label_may_state_the_weight(stated, order):
    pair = [{"id": 1, "a": 1, "w": stated[0]}, {"id": 1, "y": 1, "w": stated[1]}]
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
    assert (lifetime(negative).tn, status(negative).events) == (10, 0)


def test_more_events_than_one_part_holds_can_expire_at_once():
    count = 3 * pending.MOVES
    pipeline = fed([{"id": n, "a": n} for n in range(count)], size=count, expire_negative=True)
    pipeline.advance(1e9)
    assert pipeline.snapshot().labelled == count


def test_the_oldest_are_evicted_by_count_and_by_size():
    events = [{"id": n, "a": 1} for n in range(10)] + [{"id": n, "y": 1} for n in (0, 9)]
    assert joins(fed(events, pending_limit=4)) == {
        "evicted": 6,
        "joined": 1,
        "label_after_expiry": 1,
    }
    wide = fed([{"id": n, "x": [1.5] * 10_000} for n in range(150)], pending_megabytes=8)
    assert 60 < status(wide).events == 150 - joins(wide)["evicted"] < 8e6 / (12 * 10_000)


def test_flagged_rows_are_labels_whatever_else_they_hold():
    pipeline = fed([{"id": 1, "a": 1}])
    batch = pipeline.decoder.objects([{"id": 1, "y": 1, "by": "chargeback"}, {"by": "x", "y": 1}])
    result = pipeline.process(batch.as_labels(np.ones(2, bool)))
    assert (joins(pipeline), len(result.rows), len(result.rejections)) == ({"joined": 1}, 0, 1)


@pytest.mark.parametrize("expire_negative", [False, True])
def test_a_labelled_record_whose_id_is_waiting_is_only_a_label(expire_negative):
    plain, updates = [], []
    for event in mixed(200):
        first = event | {"y": None, "status": "new"}
        plain += [first, {"id": event["id"], "y": event["y"]}]
        updates += [first, *[event | {"status": f"closed as {event['y']}"}] * 2]
    pipelines = [fed(rows, size=7, expire_negative=expire_negative) for rows in (plain, updates)]
    for pipeline in pipelines:
        pipeline.advance(8 * DAY)
    assert joins(pipelines[1]) == {"joined": 200, "repeated_label": 200}
    assert lifetime(pipelines[1]) == lifetime(pipelines[0])
    assert weights(pipelines[1]).items() >= weights(pipelines[0]).items()


def test_whole_events_pass_beside_those_that_wait():
    events = mixed(200) + mixed(200, seed=1)
    beside = fed([{"id": "other", "amount": 1}, *events])
    assert (joins(beside), lifetime(beside)) == ({}, lifetime(fed(events)))


def test_the_latest_label_wins_until_the_event_is_learned():
    event, no, yes = {"id": 1, "a": 1}, {"id": 1, "y": 0}, {"id": 1, "y": 1}
    late, early = fed([event, no, yes]), fed([no, yes, event])
    assert joins(late) == {"joined": 1, "late_correction": 1}
    held = fed([event, no, yes, yes], expire_negative=True)
    held.advance(8 * DAY)
    feed(held, [no])
    assert joins(held) == {"joined": 1, "corrected": 1, "repeated_label": 1, "late_correction": 1}
    assert joins(early) == {"joined": 1, "corrected": 1}
    assert learned(held) == learned(early) == learned(fed([event | yes])) != learned(late)


def test_delays_are_counted_also_past_the_age():
    rows = [{"id": n, "a": 1, "t": 0} for n in range(3)]
    rows += [{"id": n, "y": 0, "t": t} for n, t in enumerate([0.5, 10, 50])]
    found = status(fed(rows, time="t", pending_age="30s"))
    assert dict(zip(DELAY_BOUNDS, found.delay_counts[:3], strict=False)) == {1: 1, 10: 1, 60: 1}
    assert (found.delay_seconds, found.outcomes["label_after_expiry"]) == (60.5, 1)


@pytest.mark.parametrize("size", [1, 1000])
def test_the_first_events_after_a_gap_wait_their_full_age(size):
    events = [{"id": n, "a": 1, "t": n + 30 * DAY * (n >= 20)} for n in range(40)]
    labels = [{"id": n, "y": n % 2} for n in range(20, 40)]
    assert joins(fed(events + labels, size, time="t")) == {"expired": 20, "joined": 20}


@pytest.mark.parametrize("place", [0, 10])
def test_a_wild_time_expires_nothing_and_holds_up_nothing(place):
    events = [{"id": n, "a": 1, "t": 1e9 * (1 + (n == place)) + 10 * n} for n in range(1000)]
    assert joins(fed(events[:50], time="t", pending_age="1000s")) == {}
    assert joins(fed(events, time="t", pending_age="1000s")) == {"expired": 899}


class NaiveJoin:
    """The rules on dictionaries, for a stream whose labels are not one-sided."""

    def __init__(self, age, limit, expire_negative):
        self.age, self.limit, self.negative = age, limit, expire_negative
        self.notes, self.unlearned, self.early = {}, {}, {}
        self.counts, self.taught = Counter(), []

    def take(self, row):
        self.pass_time(row["t"])
        key, note = row["id"], self.notes.get(row["id"], {"t": -math.inf})
        if row["t"] - note["t"] > 2 * self.age:
            note = {}
        if "y" in row:
            self.label(key, row, note)
        elif note and (self.negative or key in self.unlearned or self.is_fresh(note, row["t"])):
            self.counts["repeated_event"] += 1
        elif self.negative and len(self.unlearned) >= self.limit:
            self.counts["evicted"] += 1
        else:
            self.notes[key] = self.unlearned[key] = row
            if key in self.early:
                self.label(key, self.early.pop(key) | {"t": row["t"]}, row)
        if len(self.unlearned) > self.limit:
            del self.unlearned[next(iter(self.unlearned))]
            self.counts["evicted"] += 1

    def is_fresh(self, note, now):
        """A learned id is taken for another event's once it, and all before it, are done with."""
        oldest = next(iter(self.unlearned.values()), {"n": math.inf})
        return "y" in note and (now - note["t"] <= self.age or note["n"] >= oldest["n"])

    def label(self, key, row, note):
        before = self.early.get(key, note)
        if before.get("y") == row["y"]:
            self.counts["repeated_label"] += 1
        elif key in self.early or not note:
            self.counts["corrected"] += bool(self.early.pop(key, None))
            self.early[key] = row
        elif key not in self.unlearned:
            self.counts["late_correction" if "y" in note else "label_after_expiry"] += 1
        else:
            self.counts["corrected" if "y" in note else "joined"] += 1
            self.notes[key] = row
            if not self.negative:
                self.taught.append(self.unlearned.pop(key) | {"y": row["y"]})

    def pass_time(self, now):
        for store in (self.early, self.unlearned):
            while store and now - store[key := next(iter(store))]["t"] > self.age:
                row = store.pop(key)
                if store is self.early:
                    self.counts["orphan_label"] += 1
                    continue
                self.counts["expired"] += "y" not in self.notes[key]
                if self.negative:
                    self.taught.append(row | {"y": self.notes[key].get("y", 0)})


@pytest.mark.parametrize("expire_negative", [False, True])
@pytest.mark.parametrize(("age", "limit"), [(10, 5000), (30, 40), (300, 5000)])
def test_the_join_follows_its_rules_through_batches_and_restores(
    age, limit, expire_negative, small_pages
):
    generator = random.Random(age)
    rows = [
        {"id": n // 3 + generator.randrange(200), "t": n // 10, "n": n}
        | generator.choice([{"y": int(n % 3 == 0)}, {"a": n % 11, "c": f"c{n % 7}"}])
        for n in range(12_000)
    ]
    naive = NaiveJoin(age, limit, expire_negative)
    for row in rows:
        naive.take(row)
    for row in rows + naive.taught:
        del row["n"]
    given = {"time": "t", "ignore": ["t"], "pending_age": f"{age}s", "pending_limit": limit}
    given["expire_negative"] = expire_negative
    pipeline = new(**given)
    for start in range(0, len(rows), 2000):
        feed(pipeline, rows[start : start + 2000], size=generator.randrange(50, 700))
        state, pipeline = pipeline.freeze(), new(**given)
        pipeline.restore(state)
    unbroken = fed(rows, size=len(rows), **given)
    assert joins(pipeline) == +naive.counts
    assert weights(pipeline) == pytest.approx(weights(fed(naive.taught, **given)))
    assert (learned(pipeline), pipeline.snapshot()) == (learned(unbroken), unbroken.snapshot())
    assert status(pipeline) == status(unbroken)


def test_every_outcome_is_described():
    page = (Path(__file__).parents[2] / "docs/late-labels.md").read_text("utf-8")
    assert [name for name in OUTCOMES if f"`{name}`" not in page] == []
