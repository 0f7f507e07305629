"""The guard on the served model: always a warning, and with --guard the way back."""

import logging

import numpy as np
import pytest

from streamlin.learn.learners import VERSION_LEAP
from streamlin.simulators.catalog import options_of, stream
from streamlin.state.history import History
from streamlin.state.requests import ask
from streamlin.state.rollback import Rollback
from streamlin.state.store import load
from tests.cli.replaying import replayed, simulated
from tests.pipelines import as_events, fed, feed, matrix, mixed, new, predicted
from tests.state.test_store import learn_and_save


def payments(count, rarity=4.0):
    """About 7% are positive, or with a `rarity` of 0 half."""
    x, _, margins = matrix(count)
    return as_events(x, (margins + np.random.default_rng(1).logistic(size=count) > rarity) * 1)


def flipped(events, classes=2):
    return [event | {"y": (event["y"] + 1) % classes} for event in events]


def late(events, delay=300):
    rows = []
    for number, event in enumerate(events):
        rows.append({name: event[name] for name in event if name != "y"} | {"id": number})
        if number >= delay:
            rows.append({"id": number - delay, "y": events[number - delay]["y"]})
    return rows


def spoiled(events, start=4100, classes=2):
    return events[:start] + flipped(events[start:], classes)


def accuracy(pipeline, events):
    found = pipeline.predict(pipeline.decoder.objects(events)).table()["prediction"].to_pylist()
    return np.mean([int(one) == event["y"] for one, event in zip(found, events, strict=True)])


def said(pipeline):
    return [one.text for one in pipeline.snapshot().findings if one.kind == "guard"]


EVENTS = payments(7000)
CASES = {
    "rare": (EVENTS, spoiled, {}),
    "balanced": (payments(7000, 0), spoiled, {}),
    "late": (EVENTS, lambda events: late(spoiled(events)), {"threshold": "best-f1"}),
    "network": (EVENTS, spoiled, {"model": ["network"], "units": 32}),
    "perceptron": (payments(7000, 0), spoiled, {"model": ["perceptron"]}),
    "slow": (payments(10_000), spoiled, {"schedule": "inverse-sqrt"}),
    "weighted": (EVENTS, spoiled, {"class_weight": {"1": 10}}),
    "all positive": (EVENTS, lambda one: one[:4100] + [e | {"y": 1} for e in one[4100:]], {}),
    "classes": (mixed(7000, classes=3), lambda one: spoiled(one, classes=7), {"multiclass": True}),
    "entities": (mixed(7000), spoiled, {"entity": ["shop"], "cross": ["shop:amount"]}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_last_sound_model_is_put_back_and_learning_stops(tmp_path, case):
    events, spoil, given = CASES[case]
    rows, probes = spoil(events), events[:1000]
    pipeline, unfit = new(guard=True, **given), 0
    clean = accuracy(fed(spoil(events[:4100]), **given), probes)
    for start in range(0, len(rows), 100):
        answered = len(feed(pipeline, rows[start : start + 100]))
        unfit += answered * (start > 4000 and accuracy(pipeline, probes) < clean - 0.15)
    assert pipeline.snapshot().guard == "stopped"
    assert "--guard has put the last sound model back" in said(pipeline)[0]
    assert unfit <= 1000
    assert accuracy(pipeline, probes) > clean - 0.05
    # In other batches, and with restarts on either side of the fall.
    cut = len(spoil(events[:4250]))
    learn_and_save(tmp_path, rows[:cut], guard=True, **given)
    learn_and_save(tmp_path, rows[cut:-200])
    learn_and_save(tmp_path, rows[-200:])
    restarted = load(tmp_path)[0]
    assert predicted(restarted, *probes) == predicted(pipeline, *probes)
    assert (restarted.version, said(restarted)) == (pipeline.version, said(pipeline))


def test_without_the_option_it_warns_and_learns_on(caplog):
    pipeline = fed(EVENTS[:4100])
    with caplog.at_level(logging.WARNING):
        feed(pipeline, flipped(EVENTS[4100:]))
    assert (pipeline.snapshot().guard, pipeline.falls, pipeline.check_model()) == ("worse", 1, True)
    assert caplog.text.count("worse than guessing") == len(said(pipeline)) == 1
    assert accuracy(pipeline, flipped(EVENTS)) > 0.9
    feed(pipeline, EVENTS)
    assert (pipeline.snapshot().guard, said(pipeline)) == ("sound", [])
    for _ in range(2):
        feed(pipeline, flipped(EVENTS))
    assert (pipeline.snapshot().guard, pipeline.falls) == ("sound", 2)


@pytest.mark.parametrize("rarity", [0, 4])
def test_a_model_that_replicas_may_have_is_sound(rarity):
    events = payments(5000, rarity)
    pipeline = fed(events[:4100], guard=True)
    clean = accuracy(pipeline, events[:1000])
    assert pipeline.check_model()
    for start in range(4100, 5000, 5):
        feed(pipeline, flipped(events[start : start + 5]))
        assert not pipeline.check_model() or accuracy(pipeline, events[:1000]) > clean - 0.15
    assert pipeline.is_stopped


@pytest.mark.parametrize("decision", ["rollback", "--no-guard"])
def test_a_person_lets_it_go_on(tmp_path, decision):
    learn_and_save(tmp_path, spoiled(EVENTS), guard=True)
    stopped = load(tmp_path)[0]
    assert [one.reason for one in History(tmp_path).snapshots()] == ["guard"]
    if decision == "rollback":
        ask(tmp_path, Rollback(1, rewind=False))
        learn_and_save(tmp_path, EVENTS[:3000])
    else:
        learn_and_save(tmp_path, flipped(EVENTS[:3000]), guard=False)
    pipeline = load(tmp_path)[0]
    assert (pipeline.version - stopped.version) % VERSION_LEAP == 3000
    assert not pipeline.is_stopped
    assert (accuracy(pipeline, EVENTS) > 0.9) == (decision == "rollback")


def test_it_can_be_switched_on_just_before_the_labels_go_wrong(tmp_path):
    learn_and_save(tmp_path, EVENTS[:4100])
    before = predicted(load(tmp_path, {"learn": False})[0], *EVENTS[:50])
    learn_and_save(tmp_path, flipped(EVENTS[4100:]), guard=True)
    assert predicted(load(tmp_path)[0], *EVENTS[:50]) == before


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("name", ["noisy", "gradual-drift", "fraud", "clicks", "multiclass"])
def test_it_is_silent_on_a_stream_with_no_sudden_change(name, guard):
    pipeline = new(guard=guard, **options_of(name))
    for table in stream(name, events=30_000):
        pipeline.process(pipeline.decoder.table(table))
    assert pipeline.falls == 0


def test_a_first_run_of_one_label_does_not_make_guessing_look_perfect():
    events = payments(12_000, 0)
    of = [iter([event for event in events if event["y"] == label]) for label in (0, 1)]
    assert fed(late([next(of[number // 200 % 2]) for number in range(4000)])).falls == 0


def test_replay_says_it(tmp_path):
    found = replayed(simulated(tmp_path, "a.csv", "recurring-drift", 7000), "--guard")
    assert any("worse than guessing" in notice for notice in found["notices"])


@pytest.mark.parametrize("case", ["rare", "balanced", "perceptron", "weighted", "entities"])
@pytest.mark.parametrize("start", [4100, 4390])
def test_replicas_get_no_model_once_a_few_dozen_labels_are_flipped(case, start):
    events, _, given = CASES[case]
    pipeline = fed(events[:start], guard=True, **given)
    assert pipeline.check_model()
    feed(pipeline, flipped(events[start : start + 30]))
    for at in range(start + 30, 7000, 20):
        feed(pipeline, flipped(events[at : at + 20]))
        assert not pipeline.check_model() or pipeline.is_stopped
    assert pipeline.is_stopped


def test_a_model_that_was_put_back_is_not_blamed_for_the_bad_labels(tmp_path, caplog):
    def notices():
        return {one.kind for one in load(tmp_path)[0].snapshot().findings} & {"guard", "no_skill"}

    learn_and_save(tmp_path, spoiled(EVENTS), guard=True)
    assert notices() == {"guard"}
    caplog.clear()
    assert "undo" not in ask(tmp_path, Rollback(1, rewind=False))
    assert "worse than guessing" not in caplog.text
    assert notices() == set()
    for events in (EVENTS, []):
        learn_and_save(tmp_path, events)
    listed = [(one.reason, one.models["logistic"]["f1"]) for one in History(tmp_path).snapshots()]
    assert listed[:2] == [("guard", None), ("start", None)]
    assert listed[2][1] > 0.3
