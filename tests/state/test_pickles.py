"""A challenger is saved as a pickle, which only a caller that names it may load."""

import logging

import pytest

from streamlin import LogisticRegression
from streamlin.errors import UserError
from streamlin.learn import challenger
from streamlin.state.store import load
from tests.pipelines import fed, learned, numeric, predicted, weights
from tests.state.test_store import learn_and_save, rewrite

MODELS = ["logistic", "knn"]


def test_an_unnamed_challenger_sits_out_and_is_kept(tmp_path, caplog, monkeypatch):
    learn_and_save(tmp_path, numeric(50), model=MODELS)
    before = load(tmp_path, {"model": MODELS})[0]
    with monkeypatch.context() as patch, caplog.at_level(logging.INFO):
        patch.delattr(challenger, "_RiverUnpickler")
        patch.delattr(challenger, "_build")
        assert predicted(load(tmp_path)[0], {"f0": 1}) == predicted(before, {"f0": 1})
        LogisticRegression.load(tmp_path)
        learn_and_save(tmp_path, numeric(20))
    assert "knn sits out" in caplog.text
    assert "afresh" not in caplog.text
    after = load(tmp_path, {"model": MODELS})[0]
    assert [model.lifetime.labelled for model in after.snapshot().models.values()] == [70, 50]
    batch = after.decoder.objects(numeric(9, seed=1))
    found, expected = (one.predict(batch).table("knn")["probability"] for one in (after, before))
    assert found == expected
    assert learned(after) != learned(before)


def test_a_served_challenger_must_be_named_to_predict(tmp_path):
    learn_and_save(tmp_path, numeric(50), model=["knn"])
    pipeline = load(tmp_path)[0]
    assert pipeline.snapshot().labelled == 50
    with pytest.raises(UserError, match="--model knn"):
        predicted(pipeline, {"f0": 1})


@pytest.mark.parametrize("pickled", [b"cshutil\nrmtree\n.", b"not a pickle"])
def test_a_challenger_that_will_not_load_does_not_stop_the_rest(tmp_path, caplog, pickled):
    learn_and_save(tmp_path, numeric(50), model=MODELS)

    def spoil(_, data):
        start = data.find(b"\x80\x04\x95")
        return data[:start] + pickled.ljust(len(data) - start) if b"river." in data else data

    rewrite(tmp_path / "checkpoint", spoil)
    assert weights(load(tmp_path, {"model": MODELS})[0]) == weights(fed(numeric(50)))
    assert "starts afresh" in caplog.text
