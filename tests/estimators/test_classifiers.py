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

from streamlin import LinearClassifier, LogisticRegression, Network, Perceptron
from streamlin.errors import UserError
from streamlin.estimators import bare_matrix, classifiers, engine, tables
from streamlin.learn import single
from streamlin.state.store import load
from tests.pipeline.test_pipeline import SETTINGS, odd_event
from tests.pipelines import TEXTBOOK, fed, feed, matrix, mixed, new, predicted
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
    assert {"check_pickling", "check_learn_many_matches_learn_one"} <= {*names}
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


@pytest.mark.parametrize("given", [{}, {"dates": "month-first", "text": "b"}])
def test_dates_and_any_script_take_the_quick_path_and_give_the_same_scores(given, monkeypatch):
    spellings = [
        *("03/04/2024", "25/04/2024 7:05 PM", "04/25/24", "1.2.2024", "31/02/2024", "12-10-15"),
        *("Tue, 5 Mar 2024 23:10:00 +0100", " March 5th, 2024 at 9:30\u202fam\u00a0", "2024/3/9"),
        *(
            "2024-03-05T10:00",
            "from 3 to 4, twice",
            "CAFÉ",
            "cafe\u0301",
            "\ufdfa",
            "东京 タワー",
            7,
        ),
    ]
    generator = random.Random(0)
    xs = [{name: generator.choice(spellings) for name in "abc"} for _ in range(400)]
    ys = [generator.randrange(2) for _ in xs]
    whole, single = LogisticRegression(**given), LogisticRegression(**given)
    expected = whole.test_then_train(xs, ys)
    if "dates" in given:  # Otherwise a date may teach the order, which only the batch path does.
        monkeypatch.delattr(engine.Engine, "_prepared")
    assert one_by_one(single, xs, ys) == pytest.approx(expected, abs=1e-15)
    assert single.weight_table() == whole.weight_table()
    assert single._engine().version == whole._engine().version == len(xs)


def test_parts_and_single_events_may_take_turns_as_classes_come(monkeypatch):
    monkeypatch.setattr(tables, "VALUES_AT_ONCE", 30)
    x, y = matrix(600)[0], np.arange(600) % (2 + np.arange(600) // 40)
    whole, model = LogisticRegression(multiclass=True), LogisticRegression(multiclass=True)
    whole.learn_many([*x], y)
    for start in range(0, 600, 100):
        if start:
            with pytest.raises(UserError, match="knows none"):
                model.learn_many([{"other": 1}] * 60, y[start : start + 60])
            model.predict_one(x[0])
        model.learn_many(x[start : start + 60], y[start : start + 60])
        for row in range(start + 60, start + 100):
            model.learn_one(x[row], y[row])
    assert (model.predict_scores(x) == whole.predict_scores(x)).all()


@pytest.mark.parametrize("multiclass", [False, True])
def test_mini_batches_answer_in_the_kind_of_frame_that_they_are_given(multiclass):
    xs, ys = split(mixed(200))
    labels = [("ham", "spam")[y] for y in ys]
    model = LogisticRegression(**{"multiclass": True} if multiclass else {"positive": "spam"})
    frame = pd.DataFrame(xs, index=range(400, 0, -2))
    assert model.predict_many(frame).tolist() == [model.predict_one(x) for x in xs]
    assert model.predict_proba_many(frame).shape == (200, len(model.classes))
    assert model.learn_many(frame, pd.Series(labels), w=0.5) is None
    expected = pd.DataFrame(list(map(model.predict_proba_one, xs)), frame.index)
    pd.testing.assert_frame_equal(model.predict_proba_many(frame), expected)
    assert model.predict_many(frame).equals(expected.idxmax(axis=1))
    polars = pl.from_pandas(frame)
    assert model.predict_proba_many(polars)["spam"].to_list() == pytest.approx([*expected["spam"]])
    assert model.predict_many(polars).to_list() == model.predict_many(xs).tolist()
    assert model.predict_proba_many(xs) == pytest.approx(expected.to_numpy())
    assert len(model.predict_many(frame[:0])) == len(model.predict_proba_many(polars[:0])) == 0


def test_a_clone_with_attributes_goes_on_by_itself():
    (xs, ys), model = split(mixed(200)), LogisticRegression()
    model.learn_many(xs[:100], [2 * y - 1 for y in ys[:100]])
    before, clone = model.predict_scores(xs), model.clone(include_attributes=True)
    assert clone.predict_proba_one(xs[0]) == model.predict_proba_one(xs[0])
    scores = clone.test_then_train(xs[100:], [2 * y - 1 for y in ys[100:]])
    assert (model.predict_scores(xs) == before).all()
    slower = model.clone({"learning_rate": 0.01}, include_attributes=True)
    assert (slower.learning_rate, slower.predict_scores(xs).tolist()) == (0.01, before.tolist())
    for same, is_same in ((model, True), (slower, False)):
        found = same.test_then_train(xs[100:], [2 * y - 1 for y in ys[100:]])
        assert (found == scores).all() == is_same
    with pytest.raises(UserError, match="basis"):
        model.clone({"basis": "linear"}, include_attributes=True)
    with pytest.raises(UserError, match="weights of hinge"):
        LinearClassifier("hinge").clone({"loss": "logistic"}, include_attributes=True)


def test_rivers_memory_measure_gives_what_is_in_use():
    model = LogisticRegression()
    pipeline = preprocessing.MinMaxScaler() | model
    assert model._raw_memory_usage < pipeline._raw_memory_usage < 50_000
    model.learn_many([{"user": f"u{number}"} for number in range(20_000)], [0, 1] * 10_000)
    assert pipeline._raw_memory_usage == pytest.approx(len(pickle.dumps(model)), rel=0.05)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_tables_hold_what_the_commands_show(classes):
    events, model = mixed(300, classes=classes), LogisticRegression(multiclass=classes > 2)
    assert (len(model.weight_table(5)), len(model.curve_table())) == (0, 0)
    model.learn_many(*split(events))
    pipeline, labelled = fed(events, multiclass=classes > 2), ["label"] * (classes > 2)
    table, shown = model.weight_table(), pipeline.strongest(10_000) + pipeline.biases()
    assert table.column_names == ["feature", *labelled, "weight"]
    assert table.to_pylist() == [{c: getattr(w, c) for c in table.column_names} for w in shown]
    assert model.weight_table(3) == table[:3]
    table, (curve,) = model.curve_table(1), pipeline.learned_curves(1)
    assert table.column_names == ["feature", *labelled, "value", "effect"]
    assert (table["value"].to_pylist(), table["effect"].to_pylist()) == (
        curve.values,
        curve.effects,
    )


@pytest.mark.parametrize(
    ("given", "is_bare"),
    [({}, True), ({"multiclass": True}, True), ({"categorical": 0}, False), ({"ignore": 3}, False)],
    ids=str,
)
def test_a_matrix_that_is_not_copied_gives_the_same_scores(given, is_bare, monkeypatch):
    outcomes = []
    monkeypatch.setattr(bare_matrix, "VALUES_AT_ONCE", 100)
    monkeypatch.setattr(
        engine, "run_bare", lambda *all: outcomes.append(bare_matrix.run_bare(*all)) or outcomes[-1]
    )
    x, y, _ = matrix(500, width=7)
    y, weights = x.argmax(axis=1) if "multiclass" in given else y, np.arange(500) % 4
    x[400, 2] = np.nan
    y = [None if row % 9 < 3 else label for row, label in enumerate(y.tolist())]
    bare, copied = (LogisticRegression(**TEXTBOOK, **given) for _ in range(2))
    expected = copied.test_then_train(np.asfortranarray(x), y, weights)
    assert bare.test_then_train(x, y, weights) == pytest.approx(expected, abs=1e-12)
    assert bare.predict_scores(x) == pytest.approx(copied.predict_scores(x.tolist()), abs=1e-12)
    assert [300 < rows <= 400 for rows in outcomes] == [is_bare] * 2
    assert bare._engine().version == copied._engine().version


@pytest.mark.parametrize("kind", [LogisticRegression, Network])
@pytest.mark.parametrize("classes", [2, 9])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_matrix_learned_on_threads_gives_the_same_scores(kind, classes, form, monkeypatch):
    monkeypatch.setattr(tables, "MATRIX_ROWS_AT_ONCE", 50)
    monkeypatch.setattr(tables, "ROWS_AT_ONCE", 50)
    generator = np.random.default_rng(classes)
    rows = generator.normal(size=(2000, 4))
    # Later rows bring new classes, so the model widens while the thread works.
    labels = (rows[:, 0] > 0) + np.arange(2000) * (classes - 1) // 2000
    rows = form(rows)
    whole, in_parts = kind(multiclass=classes > 2), kind(multiclass=classes > 2)
    whole.test_then_train(rows, labels)
    for start in range(0, 2000, 50):
        in_parts.test_then_train(rows[start : start + 50], labels[start : start + 50])
    assert np.array_equal(whole.predict_proba_many(rows), in_parts.predict_proba_many(rows))


def test_a_network_is_the_same_one_by_one_and_loads_only_as_a_network(tmp_path):
    (xs, ys), model = split(mixed(200)), Network(units=32)
    expected = model.clone().test_then_train(xs, ys)
    assert one_by_one(model, xs, ys) == pytest.approx(expected, abs=1e-15)
    model.save(tmp_path)
    assert (Network.load(tmp_path).predict_scores(xs) == model.predict_scores(xs)).all()
    assert "amount" in model.weight_table(5)["feature"].to_pylist()
    with pytest.raises(UserError, match="it has network"):
        LinearClassifier.load(tmp_path)
    with pytest.raises(TypeError, match="no option 'units'"):
        LogisticRegression(units=32)


def test_predicting_an_event_does_not_change_how_it_is_learned():
    """Its date reads only one way by the time that it is learned."""
    event, models = {"day": "03/04/2024", "town": "Zürich"}, [LogisticRegression() for _ in "ab"]
    for model in models:
        model.learn_one({"town": "Bern"}, 0)
        if model is models[0]:
            model.predict_proba_one(event)
        model.learn_many([{"day": "13/04/2024"}], [0])
        model.learn_one(event, 1)
    assert models[0].weight_table().equals(models[1].weight_table())
