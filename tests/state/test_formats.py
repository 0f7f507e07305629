"""States that a release saved open whole, and predict as they did.

In each folder, `expected.json` holds what that release made of the state: its counts, what it
predicted for further events, and its joins after learning them.
"""

import json
import pickle
import shutil
from pathlib import Path

import pytest

from streamlin.state.store import Store
from tests.pipelines import feed, weights

FIXTURES = Path(__file__).with_name("formats")


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.iterdir() if path.is_dir()))
def test_a_released_state_opens_whole_and_survives_being_saved_again(tmp_path, name):
    shutil.copytree(FIXTURES / name, tmp_path, dirs_exist_ok=True)
    expected = json.loads((tmp_path / "expected.json").read_text())
    for _ in range(2):
        with Store(tmp_path) as store:
            pipeline, sources = store.open({"model": list(expected["predicted"])})
            store.save(pipeline, sources)
        snapshot = pipeline.snapshot()
        counts = [snapshot.events, snapshot.labelled, snapshot.join.events, sources]
        assert counts == expected["saved"]
        assert snapshot.models["logistic"].window.confusion == expected["window"]
        assert pipeline.settings.features.keep_case
        result = pipeline.predict(pipeline.decoder.objects(expected["events"]))
        for model, probabilities in expected["predicted"].items():
            found = result.table(model)["probability"].to_pylist()
            assert found == pytest.approx(probabilities, abs=1e-5)
        assert sorted(weights(pipeline, 5).values()) == pytest.approx(expected["weights"], abs=1e-5)
    with Store(tmp_path) as store:
        pipeline, _ = store.open({})
        assert feed(pipeline, expected["events"]) == pytest.approx(expected["learning"], abs=0.05)
        assert pipeline.snapshot().join.outcomes["joined"] == expected["joined"]


def test_a_classifier_that_a_release_pickled_predicts_as_it_did():
    model, events, expected = pickle.loads((FIXTURES / "1-classifier.pickle").read_bytes())
    assert model.predict_scores(events) == pytest.approx(expected, abs=1e-5)
