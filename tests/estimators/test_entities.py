import pickle

import pandas as pd
import pytest

from streamlin import LogisticRegression
from streamlin.features.entities import changelog
from streamlin.state.store import Store, load
from tests.features.entities.streams import BOTH, payments
from tests.pipelines import fed, feed, new, predicted

ROWS = payments(800)
X = [{name: value for name, value in row.items() if name not in ("id", "y")} for row in ROWS]
Y = [row["y"] for row in ROWS]


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_many_rows_give_what_the_commands_give(form):
    scores = LogisticRegression(**BOTH).test_then_train(form(X), Y)
    assert scores == pytest.approx(feed(new(**BOTH), ROWS))


def test_one_at_a_time_gives_the_same_and_predicting_changes_nothing():
    one, many = LogisticRegression(**BOTH), LogisticRegression(**BOTH)
    for x, y in zip(X[:400], Y, strict=False):
        one.predict_proba_one(x)
        one.learn_one(x, y)
    many.learn_many(X[:400], Y[:400])
    copy = pickle.loads(pickle.dumps(one))
    expected = many.test_then_train(X[400:], Y[400:])
    assert copy.test_then_train(X[400:], Y[400:]).tolist() == expected.tolist()
    assert any("this shop's" in name for name in copy.weight_table()["feature"].to_pylist())


def test_a_frame_of_numbers_has_entities_and_times_too():
    frame = pd.DataFrame({"user": [n % 7 for n in range(500)], "t": range(10**9, 10**9 + 500)})
    model = LogisticRegression(entity="user", time="t")
    model.learn_many(frame, frame["user"] < 3)
    assert model.predict_many(frame[-7:]).tolist() == (frame["user"][-7:] < 3).tolist()
    with pytest.raises(ValueError, match="time: X has no column 't'"):
        model.predict_many(frame[["user"]])


def test_the_past_goes_from_a_command_to_python_and_back(tmp_path, monkeypatch):
    monkeypatch.setattr(changelog, "LEAST_ROWS", 20)
    with Store(tmp_path / "run") as store:
        pipeline, _ = store.open(BOTH)
        feed(pipeline, ROWS[:500], 50)
        store.save(pipeline, {})
    model = LogisticRegression.load(tmp_path / "run")
    model.learn_many(X[500:-1], Y[500:-1])
    model.save(tmp_path / "python")
    expected = predicted(fed(ROWS[:-1], **BOTH), X[-1])
    assert predicted(load(tmp_path / "python")[0], X[-1]) == expected


@pytest.mark.parametrize("given", [BOTH, {"entity": ["card:shop"], "multiclass": True}], ids=str)
def test_single_events_of_any_kind_are_learned_as_many_are(given, monkeypatch):
    events = [x | {"note": f"café no {n % 40} {n % 7}"} for n, x in enumerate(X)]
    for n in range(0, len(events), 37):
        events[n] |= {"card": [1.5, None, " 7.0", "n/a"][n % 4], f"late {n // 300}": n / 3}
    labels = [
        None if n % 11 == 5 else y + n // 150 * ("time" not in given) for n, y in enumerate(Y)
    ]
    one, many, batches = LogisticRegression(**given), LogisticRegression(**given), []
    many.learn_many(events, labels)
    prepared = one._engine()._prepared
    monkeypatch.setattr(
        one._engine(), "_prepared", lambda *own: batches.append(1) or prepared(*own)
    )
    for x, y in zip(events, labels, strict=True):
        one.learn_one(x, y)
    assert len(batches) < 100
    assert one.test_then_train(events, Y).tolist() == many.test_then_train(events, Y).tolist()
