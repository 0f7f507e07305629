import doctest
import pickle
import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing
from scipy import sparse

from streamlin import LinearClassifier, LogisticRegression, Perceptron
from streamlin.errors import UserError
from streamlin.estimators import classifiers
from streamlin.learn import single
from streamlin.state.store import load
from tests.pipeline.test_pipeline import SETTINGS, odd_event
from tests.pipelines import TEXTBOOK, feed, matrix, mixed, new, predicted
from tests.state.test_store import learn_and_save


def split(events):
    return [{k: v for k, v in e.items() if k not in ("id", "y")} for e in events], [
        e["y"] for e in events
    ]


def one_by_one(model, xs, ys):
    found = []
    for x, y in zip(xs, ys, strict=True):
        found.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    return found


@pytest.mark.parametrize(
    "model", [LogisticRegression(), Perceptron(), LogisticRegression(multiclass=True)], ids=str
)
def test_rivers_estimator_checks(model):
    names = [check.__name__ for check in checks.yield_checks(model)]
    assert "check_pickling" in names
    checks.check_estimator(model)


def test_it_works_in_rivers_pipelines_and_evaluation():
    model = preprocessing.MinMaxScaler() | LogisticRegression()
    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.F1()).get() > 0.88


def test_the_docstrings_run():
    assert doctest.testmod(classifiers) == (0, 3)


@pytest.mark.parametrize(
    "given", [s for s in SETTINGS if not s.keys() & {"model", "multiclass"}], ids=str
)
def test_every_way_in_gives_the_same_scores(given):
    events, given = mixed(300), given | {"max_weights": None}
    (xs, ys), expected = split(events), feed(new(**given), events)
    assert one_by_one(LogisticRegression(**given), xs, ys) == pytest.approx(expected, abs=1e-15)
    frame = pd.DataFrame(xs, index=range(600, 0, -2))
    for table in (
        xs,
        frame,
        pl.from_pandas(frame),
        pa.Table.from_pandas(frame, preserve_index=False),
    ):
        assert (
            LogisticRegression(**given).test_then_train(table, pd.Series(ys)).tolist() == expected
        )


@pytest.mark.parametrize("given", [{}, TEXTBOOK, {"basis": "rbf"}, {"ignore": 3}], ids=str)
def test_matrices_give_the_same_scores_as_dicts(given):
    x, y, _ = matrix(9000, width=12)
    x[8000, 3], x[8001, 2] = np.nan, 1e200 if given != TEXTBOOK else 0.1
    expected = LogisticRegression(**given).test_then_train(
        [dict(enumerate(r)) for r in x.tolist()], y
    )
    for table in (x, np.asfortranarray(x), sparse.csc_matrix(x), pd.DataFrame(x)):
        assert LogisticRegression(**given).test_then_train(table, y) == pytest.approx(
            expected, abs=1e-12
        )


def test_odd_and_large_events_give_the_same_scores_one_by_one():
    generator = random.Random(0)
    xs = [odd_event(generator) for _ in range(500)]
    xs += [{"text": "word " * single.TEXT_BYTES}, {"v": list(range(2 * single.VALUES))}, {}]
    xs += [{f"{n}-{m}": 1 for m in range(500)} for n in range(single.NAMES // 400)]
    ys = [generator.randrange(2) for _ in xs]
    expected = LogisticRegression().test_then_train(xs, ys)
    assert one_by_one(LogisticRegression(), xs, ys) == pytest.approx(expected, abs=1e-15)


def test_a_column_of_mixed_types_and_missing_labels():
    frame = pd.DataFrame({"a": [1, "word", None, 2.5]})
    expected = feed(
        new(), [{"a": 1, "y": 1}, {"a": "word"}, {"a": None, "y": 0}, {"a": 2.5, "y": 1}]
    )
    assert LogisticRegression().test_then_train(frame, [1, None, "0", True]).tolist() == expected


def test_labels_come_back_as_they_were_given():
    for model, labels in [
        (Perceptron(), (-1, 1)),
        (Perceptron(positive="spam"), ("ham", "spam")),
        (Perceptron(multiclass=True), (5, "b", 7.5, 8, 9, 10)),
    ]:
        for label in labels * 30:
            model.learn_one({"c": f"c{label}"}, label)
        assert tuple(model.predict_one({"c": f"c{label}"}) for label in labels) == labels
        assert tuple(pickle.loads(pickle.dumps(model)).predict_proba_one({})) == labels


def test_multiclass_scores_have_a_column_a_class():
    x = matrix(2000)[0]
    model = LogisticRegression(multiclass=True)
    assert (model.predict_one({}), model.predict_proba_one({})) == (None, {})
    scores = model.test_then_train(x, np.eye(5)[x.argmax(axis=1)])
    assert scores[1:].sum(axis=1) == pytest.approx(1)
    assert (
        np.take(model.classes, model.predict_scores(x).argmax(axis=1)) == x.argmax(axis=1)
    ).mean() > 0.9


def test_bad_input_is_named_and_nothing_is_learned():
    model, (x, y, _) = LogisticRegression(), matrix(10)
    for call, message in [
        (lambda: model.test_then_train(x, y[:5]), "10 rows, y 5"),
        (lambda: model.test_then_train(x[0], y), "shape"),
        (lambda: model.test_then_train(x, y, weights=-np.ones(10)), "weight"),
        (lambda: model.test_then_train(x, ["spam"] * 10), "--positive"),
        (lambda: model.learn_one({"a": 1}, 1, w=np.nan), "weight"),
        (lambda: LogisticRegression(learning_rate=-1), "--learning-rate"),
        (lambda: LinearClassifier("knn"), "not a loss"),
    ]:
        with pytest.raises(UserError, match=message):
            call()
    assert (model.predict_scores(x) == 0.5).all()
    with pytest.raises(TypeError, match="no option 'rate'"):
        Perceptron(rate=1)


def test_python_and_the_commands_share_checkpoints(tmp_path):
    events = mixed(200)
    xs, ys = split(events)
    model = Perceptron(text="note", l2=1e-4)
    model.test_then_train(xs, [2 * y - 1 for y in ys])
    model.save(tmp_path / "python")
    assert predicted(load(tmp_path / "python")[0], *xs) == model.predict_scores(xs).tolist()
    assert Perceptron.load(tmp_path / "python").predict_proba_one(xs[0]) == model.predict_proba_one(
        xs[0]
    )
    with pytest.raises(UserError, match="it has perceptron"):
        LogisticRegression.load(tmp_path / "python")
    learn_and_save(tmp_path / "run", events, text=["note"], l2=1e-4)
    assert (Perceptron.load(tmp_path / "run").predict_scores(xs) == model.predict_scores(xs)).all()
    with pytest.raises(UserError, match="save elsewhere"):
        model.save(tmp_path / "run")
