"""The network is a full member: batches, restarts, replicas, rollbacks and explanations."""

import io

import numpy as np
import pyarrow as pa
import pytest

import streamlin
from streamlin.errors import UserError
from streamlin.learn.network import buffer, forest, hidden
from streamlin.pipeline.audit import AuditOptions
from streamlin.state import checkpoint
from streamlin.state.history import History
from streamlin.state.rollback import Rollback, roll_back
from streamlin.state.store import Store, load
from tests import commands
from tests.pipelines import (
    as_events,
    fed,
    feed,
    learned,
    leaves,
    mixed,
    new,
    numeric,
    predicted,
    weights,
)
from tests.state.test_store import learn_and_save

NETWORK = {"model": ["network"]}
PROBES = mixed(30, seed=9)
TASKS = pytest.mark.parametrize("classes", [2, 9])


def task(classes):
    return NETWORK | {"multiclass": classes > 2}


def restarted(pipeline, **given):
    file = io.BytesIO()
    checkpoint.write(file, pipeline.freeze())
    return checkpoint.restored(checkpoint.read(file, "the test's"), given)


def explained(pipeline, *events):
    result = pipeline.predict(pipeline.decoder.objects(events), audit=AuditOptions(explain=3))
    found = result.audit_values()["explanation"]
    return [{share.feature: share.contribution for share in shares} for shares in found]


def crossed(count):
    x = np.random.default_rng(0).normal(size=(count, 3))
    return as_events(x * 10 + 100, 1 * (x[:, 0] * x[:, 1] + x[:, 0] > 0))


@TASKS
def test_the_batch_size_changes_nothing(classes):
    events = mixed(400, classes=classes, late=0.3)
    pipelines = [new(**task(classes)) for _ in range(3)]
    found = [feed(one, events, size) for one, size in zip(pipelines, (1, 37, 1000), strict=True)]
    assert found[0] == found[1] == found[2]
    assert learned(pipelines[0]) == learned(pipelines[1]) == learned(pipelines[2])


def test_the_format_changes_nothing():
    events = [{"shop": f"s{at % 3}"} | event for at, event in enumerate(numeric(600))]
    for event in events[::7]:
        event["f1"] = None
    pipeline = new(**NETWORK)
    for batch in pa.Table.from_pylist(events).to_batches(200):
        pipeline.process(pipeline.decoder.table(batch))
    assert learned(pipeline) == learned(fed(events, **NETWORK))


@TASKS
def test_restarts_and_predictions_change_nothing(classes):
    events, pipeline, found = mixed(500, classes=classes), new(**task(classes)), []
    for start in range(0, len(events), 125):
        pipeline = restarted(pipeline)
        predicted(pipeline, *PROBES)
        found += feed(pipeline, events[start : start + 125])
    assert found == feed(new(**task(classes)), events)


def test_memory_levels_off_and_a_full_buffer_survives_a_restart():
    def words(start, count):
        numbers = np.random.default_rng(start).integers([10] * 10 + [10**6] * 6, size=(count, 16))
        notes = [" ".join(f"w{number:x}g" for number in row) for row in numbers.tolist()]
        return [
            event | {"note": note} for event, note in zip(numeric(count, 20), notes, strict=True)
        ]

    def size(pipeline):
        return sum(map(len, learned(pipeline)))

    given = {"max_weights": 1 << 16, "units": 32, "replay_steps": 1}
    pipeline = fed(words(0, buffer.CAPACITY + 500), **NETWORK, **given)
    state, before = pipeline._learners.models["network"].state, size(pipeline)
    assert state.layer.counters[hidden.NEXT_TERM] > hidden.KEPT_TERMS
    assert state.layer.counters[hidden.LAST_ROW] == hidden.ROWS - 1
    assert state.forest.counters[forest.FIELDS] == forest.MOST_FIELDS_FOR_CATEGORIES
    later, copy = words(1, 1000), restarted(pipeline)
    assert feed(pipeline, later) == feed(copy, later)
    assert size(pipeline) == before < 25e6


def test_an_event_with_more_terms_than_are_kept_is_learned():
    events = numeric(20, width=hidden.MOST_TERMS // 2)
    assert np.isfinite(feed(new(**NETWORK), events)).all()


@TASKS
def test_a_published_model_predicts_alike_and_holds_no_events(classes):
    pipeline = fed(mixed(600, classes=classes), **task(classes))
    published = checkpoint.dumps(pipeline)
    assert predicted(checkpoint.loads(published), *PROBES) == predicted(pipeline, *PROBES)
    state = checkpoint.read(io.BytesIO(published), "it")["parts"]
    assert "replay buffer:network" not in state
    assert all(np.asarray(leaf).dtype != object or leaf is None for leaf in leaves(state))


def test_a_rollback_takes_bad_labels_out_of_the_buffer(tmp_path):
    good, later = crossed(900)[:600], crossed(900)[600:]
    bad = [event | {"y": 1 - event["y"], "new": 1.5, "shop": "s"} for event in good]
    learn_and_save(tmp_path, good, **NETWORK)
    learn_and_save(tmp_path, bad)
    with Store(tmp_path) as store:
        roll_back(store, Rollback(History(tmp_path).snapshots()[-1].id, rewind=False))
    unharmed = fed(good, **NETWORK)
    assert predicted(load(tmp_path)[0], *bad) == predicted(unharmed, *bad)
    assert learn_and_save(tmp_path, later) == feed(unharmed, later)


@pytest.mark.parametrize("change", [{"units": 128}, {"replay_steps": 0}, {"l2": 0.01}], ids=str)
def test_changed_options_start_from_the_same_predictions(change):
    events, old = crossed(700), fed(crossed(700)[:500], **NETWORK)
    changed = restarted(old, **change)
    assert predicted(changed, *events) == pytest.approx(predicted(old, *events), abs=1e-5)
    assert feed(changed, events[500:]) != pytest.approx(feed(old, events[500:]), abs=1e-5)


def test_the_other_models_learn_as_they_would_alone():
    events = mixed(300)
    beside = feed(new(model=["network", "logistic"]), events, model="logistic")
    assert beside == feed(new(), events)


def test_the_effects_of_an_event_add_up_to_its_margin():
    """While it learns, too."""
    events, pipeline = crossed(1040), fed(crossed(1040)[:1000], **NETWORK)
    for event in events[1000:]:
        (bias,), batch = pipeline.biases(), pipeline.decoder.objects([event])
        result = pipeline.process(batch, audit=AuditOptions(explain=9))
        (shares,) = result.audit_values()["explanation"]
        margin = bias.weight + sum(share.contribution for share in shares)
        assert 1 / (1 + np.exp(-margin)) == pytest.approx(
            result.table()["probability"][0].as_py(), abs=1e-4
        )


@TASKS
def test_the_batch_size_changes_no_explanation(classes):
    pipeline = fed(mixed(400, classes=classes), **task(classes))
    one_by_one = [explained(pipeline, event)[0] for event in PROBES]
    assert explained(pipeline, *PROBES) == one_by_one
    assert all(one_by_one)


def test_an_effect_depends_on_the_rest_of_the_event():
    pipeline = fed(crossed(2000), **NETWORK)
    low, high = explained(pipeline, *({"f0": f0, "f1": 80, "f2": 100} for f0 in (85, 115)))
    assert low["f1"] > 1 > -1 > high["f1"]
    assert max(abs(low["f2"]), abs(high["f2"])) < 0.7


@pytest.mark.parametrize("multiclass", [False, True])
def test_weights_and_curves_name_what_matters(multiclass):
    random = np.random.default_rng(0)
    events = [
        {"size": size, "noise": noise, "shop": shop, "y": int(size > 120 or shop == "bad")}
        for (size, noise), shop in zip(
            random.normal(100, 30, (1500, 2)).tolist(),
            random.choice(["bad", *"abcd"], 1500).tolist(),
            strict=True,
        )
    ]
    pipeline = new(**NETWORK, multiclass=multiclass)
    assert weights(pipeline) == {}
    feed(pipeline, events)
    assert "noise" not in weights(pipeline, 3)
    assert "shop=bad" in weights(pipeline, 2)
    (curve,) = pipeline.learned_curves(1)
    steepest = np.abs(np.diff(curve.effects)).argmax()
    assert curve.feature == "size"
    assert curve.values[steepest] - 5 < 120 < curve.values[steepest + 1] + 5


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"units": 50}, "--units: .* multiple of 32"),
        ({"replay_steps": -1}, "--replay-steps"),
        ({"models": {"network": {"loss": "hinge"}}}, "a network needs"),
    ],
)
def test_bad_options_are_named(given, cause):
    with pytest.raises(UserError, match=cause):
        new(**NETWORK, **given)


def test_only_a_command_that_names_it_loads_it(tmp_path):
    (tmp_path / "events.csv").write_text("a,y\n1,0\n2,1\n")
    for flags, is_loaded in (([], False), (["--model", "network"], True)):
        env = {"PYTHONPROFILEIMPORTTIME": "1"}
        done = commands.run("replay", tmp_path / "events.csv", *flags, env=env)
        assert ("streamlin.learn.network" in done.stderr) == is_loaded


@pytest.mark.parametrize("multiclass", [False, True])
def test_the_python_class_learns_alike_from_one_event_or_many_and_is_saved_whole(
    tmp_path, multiclass
):
    events = [
        event | {"y": event["y"] + 2 * multiclass * (at > 50) * (at % 3)}
        for at, event in enumerate(crossed(300))
    ]
    labels = [event.pop("y") for event in events]
    one_by_one, at_once = (streamlin.Network(multiclass=multiclass, units=32) for _ in range(2))
    for event, label in zip(events, labels, strict=True):
        one_by_one.learn_one(event, label)
    at_once.test_then_train(events, labels)
    at_once.save(tmp_path)
    loaded = streamlin.Network.load(tmp_path)
    assert loaded.units == 32
    expected = one_by_one.test_then_train(events, labels)
    assert np.array_equal(loaded.test_then_train(events, labels), expected)
