"""States that a release saved open whole, and predict as they did.

A fixture's name starts with its format. In each folder, `expected.json` holds what that release
made of the state: its counts, what it predicted for further events, and its joins after learning
them. Waiting events were written in pages of 8 KiB, so that these few fill files.
Spellings that only format 1 kept apart, such as full-width letters, are read as format 2 read them.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from streamlin.state import checkpoint
from streamlin.state.store import Store, load
from tests.pipelines import feed, predicted, weights
from tests.state.streams import chargebacks

FIXTURES = Path(__file__).with_name("formats")
STATES = sorted(path.name for path in FIXTURES.iterdir() if path.is_dir())


def expected_of(name):
    return json.loads((FIXTURES / name / "expected.json").read_text())


def released(name, folder):
    """Copy a fixture, and give what is expected of it."""
    shutil.copytree(FIXTURES / name, folder, dirs_exist_ok=True)
    return expected_of(name)


@pytest.mark.parametrize("name", STATES)
def test_a_released_state_opens_whole_and_survives_being_saved_again(tmp_path, name):
    expected = released(name, tmp_path)
    for _ in range(2):
        with Store(tmp_path) as store:
            pipeline, sources = store.open({"model": list(expected["predicted"])})
            store.save(pipeline, sources)
        snapshot = pipeline.snapshot()
        counts = [snapshot.events, snapshot.labelled, snapshot.join.events, sources]
        assert counts == expected["saved"]
        assert snapshot.models["logistic"].window.confusion == expected["window"]
        result = pipeline.predict(pipeline.decoder.objects(expected["events"]))
        for model, probabilities in expected["predicted"].items():
            found = result.table(model)["probability"].to_pylist()
            assert found == pytest.approx(probabilities, abs=1e-5)
        assert sorted(weights(pipeline, 5).values()) == pytest.approx(expected["weights"], abs=1e-5)
        if name.startswith("1"):
            assert pipeline.settings.features.keep_case
        else:
            assert result.table()["prediction"].to_pylist() == expected["decided"]
            losses = {name: model.lifetime.log_loss for name, model in snapshot.models.items()}
            assert losses == pytest.approx(expected["log_loss"])


@pytest.mark.parametrize("name", STATES)
def test_a_released_state_joins_its_waiting_events_and_learns_on(tmp_path, name):
    expected = released(name, tmp_path)
    with Store(tmp_path) as store:
        pipeline, _ = store.open({})
        differences = np.abs(np.subtract(feed(pipeline, expected["events"]), expected["learning"]))
    assert differences.max() < 0.05 if name.startswith("1") else differences.mean() < 0.05
    assert pipeline.snapshot().join.outcomes["joined"] == expected["joined"]


@pytest.mark.parametrize("name", ["2-late", "2-upgraded"])
def test_a_released_snapshot_predicts_as_it_did(name):
    expected, pipeline = expected_of(name), load(FIXTURES / name / "history/1")[0]
    found = predicted(pipeline, *expected["events"])
    assert found == pytest.approx(expected["snapshots"]["1"], abs=1e-5)


def test_a_model_that_a_release_published_predicts_as_it_did():
    expected = expected_of("2-network")
    pipeline = checkpoint.loads((FIXTURES / "2-published.model").read_bytes())
    found = predicted(pipeline, *expected["events"])
    assert found == pytest.approx(expected["predicted"]["network"], abs=1e-5)


def test_a_model_of_format_1_answers_with_the_version_that_it_was_published_under():
    pipeline = checkpoint.loads((FIXTURES / "1-binary/checkpoint").read_bytes(), 12_345)
    result = pipeline.predict(pipeline.decoder.objects(expected_of("1-binary")["events"][:1]))
    assert result.audit_values()["model_version"] == [12_345]


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("1-classifier", "predict_scores"),
        ("2-classifier", "predict_scores"),
        ("2-sklearn", "predict_proba"),
    ],
)
def test_a_classifier_that_a_release_pickled_predicts_as_it_did(name, method):
    model, events, expected = pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())
    assert getattr(model, method)(events) == pytest.approx(expected, abs=1e-5)


def test_no_dip_follows_an_upgrade_from_format_1_under_expire_negative(tmp_path):
    """Its waiting events are nearly all negative, since it learned the positives at once."""
    released("1-expire-negative", tmp_path)
    rows, means, precisions = chargebacks(7000)[4000:], [], []
    with Store(tmp_path) as store:
        pipeline, _ = store.open({})
        for start in range(0, 3000, 250):
            means.append(np.mean(feed(pipeline, rows[start : start + 250])))
            precisions.append(pipeline.snapshot().models["logistic"].window.average_precision)
    assert 0.03 < min(means) < max(means) < 0.11
    assert min(precisions) > 0.2
    assert pipeline.snapshot().join.outcomes["evicted"] == 0


def test_that_upgrade_passes_over_only_the_events_whose_positives_are_gone(tmp_path, caplog):
    released("1-expire-negative", tmp_path)
    with Store(tmp_path) as store:
        pipeline, _ = store.open({})
        before = pipeline.snapshot()
        feed(pipeline, chargebacks(7000)[4000:5100])
    after = pipeline.snapshot()
    scored = [np.sum(one.models["logistic"].lifetime.confusion) for one in (before, after)]
    assert before.pending == 954 and "705 waiting events" in caplog.text
    assert scored[1] - scored[0] == after.labelled - before.labelled - 705 > 954 - 705


def test_an_upgrade_that_does_not_learn_still_keeps_the_old_checkpoint(tmp_path):
    shutil.copytree(FIXTURES / "1-binary", tmp_path, dirs_exist_ok=True)
    old = (tmp_path / "checkpoint").read_bytes()
    for _ in range(2):
        with Store(tmp_path) as store:
            store.save(*store.open({"learn": False}))
    assert [path.read_bytes() for path in tmp_path.glob("history/*/checkpoint")] == [old]
