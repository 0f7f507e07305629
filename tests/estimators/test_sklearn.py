import copy
import doctest
import importlib
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import streamlin.sklearn
from streamlin import LogisticRegression
from streamlin.errors import UserError
from streamlin.settings.models import MODELS
from streamlin.sklearn import StreamlinClassifier
from streamlin.state.store import load
from tests.pipelines import feed, matrix, mixed, predicted

ONE_STEP_A_ROW = "one step of twice the weight is not two steps, and each step depends on the last"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": ONE_STEP_A_ROW,
    "check_sample_weight_equivalence_on_sparse_data": ONE_STEP_A_ROW,
}


def shop_frame(count=400, classes=2):
    frame = pd.DataFrame(mixed(count, classes=classes))
    return frame[["amount", "size", "shop", "note"]], frame["y"].map("class {}".format)


@estimator_checks.parametrize_with_checks(
    [StreamlinClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learns_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_scikit_learns_check_of_feature_names():
    estimator_checks.check_dataframe_column_names_consistency("ours", StreamlinClassifier())


def test_the_docstring_runs():
    assert doctest.testmod(streamlin.sklearn) == (0, 2)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_small_tables_sorted_by_class_need_no_preparation(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    order = np.argsort(y, kind="stable")
    assert cross_val_score(StreamlinClassifier(), X[order], y[order]).mean() > 0.93


def test_a_handful_of_rows_is_learned():
    X, y = [[1, "a"], [2, "a"], [3, "b"], [7, "b"], [8, None], [9, "c"]], [*"nnnyyy"]
    assert StreamlinClassifier().fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("model", MODELS)
def test_every_model_learns_a_frame_of_text_categories_and_gaps(model):
    X, y = shop_frame(200)
    fitted = pickle.loads(pickle.dumps(StreamlinClassifier(model).fit(X, y)))
    assert fitted.score(X, y) > 0.65
    assert fitted.feature_names_in_.tolist() == list(X)


def test_it_works_in_pipelines_and_searches():
    X, y = shop_frame(classes=3)
    words = make_column_transformer((TfidfVectorizer(), "note"), ("passthrough", ["amount"]))
    grid = {"streamlinclassifier__learning_rate": np.array([1e-9, 1.0])}
    search = GridSearchCV(make_pipeline(words, StreamlinClassifier()), grid, scoring="neg_log_loss")
    assert search.fit(X.fillna({"note": ""}), y).best_index_ == 1
    model = StreamlinClassifier(text=["note"], class_weight={"class 1": 2}, passes=3)
    assert repr(clone(model)) == repr(model) != "StreamlinClassifier()"


def test_partial_fit_is_the_stream_and_fit_starts_afresh():
    X, y = shop_frame()
    weights, model = np.arange(len(y)) % 3, StreamlinClassifier()
    for part in np.array_split(np.arange(len(y)), [1, 50]):
        model.partial_fit(X.iloc[part], y[part], y.unique(), weights[part])
    stream = LogisticRegression(positive="class 1")
    stream.learn_many(X, y, weights)
    assert (model.predict_proba(X)[:, 1] == stream.predict_scores(X)).all()
    model.set_params(passes=1, shuffle=False).fit(X, y)
    once = StreamlinClassifier().partial_fit(X, y)
    assert (model.decision_function(X) == once.decision_function(X)).all()


def test_a_class_that_has_had_no_row_is_never_predicted():
    model = StreamlinClassifier().partial_fit([[0.0], [1.0]], [0, 1], classes=range(9))
    assert model.predict_proba([[1.0]])[0, 2:].tolist() == [0] * 7
    assert np.isfinite(model.decision_function([[1.0]])).sum() == 9


def test_weights_count_by_their_ratios_and_zero_drops_a_row():
    x, y, _ = matrix(300)
    plain = StreamlinClassifier().fit(x[:200], y[:200]).predict_proba(x)
    weighted = StreamlinClassifier().fit(x, y, sample_weight=[5000] * 200 + [0] * 100)
    assert (weighted.predict_proba(x) == plain).all()
    rare = y * (np.arange(300) % 5 == 0)
    found = [
        StreamlinClassifier(**given).fit(x, rare).predict(x)[rare == 1].mean()
        for given in ({}, {"class_weight": "balanced"}, {"threshold": 0.1})
    ]
    assert found[0] < 0.5 < min(found[1:])
    model = StreamlinClassifier(class_weight={1: 0}).partial_fit(x[:1], [0], classes=[0, 1])
    assert not model.partial_fit(x, y).predict(x).any()


def test_columns_keep_their_meaning_in_any_container():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"shop": pd.Categorical(random.integers(40, size=600))})
    X = X.assign(a=random.choice(["yes", "no"], 600), b=random.choice(["yes", "no"], 600))
    y = np.where(X["a"] == "yes", 2, X["shop"].astype(int) % 2)
    model = StreamlinClassifier().fit(X, y)
    assert model.score(X, y) > 0.99
    assert (
        model.predict_proba(pl.from_pandas(X.astype({"shop": int}))) == model.predict_proba(X)
    ).all()
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert (model.predict_proba(X.values) == model.predict_proba(X)).all()
    assert StreamlinClassifier(categorical=[0]).fit(X.values, y).score(X.values, y) > 0.99


def test_a_zero_is_the_same_in_dense_and_sparse_input():
    x, y, _ = matrix(100)
    x[x < 0] = 0
    for form in (np.asarray, sparse.csr_array):
        model = StreamlinClassifier().fit(form(x), y)
        assert (model.predict_proba(x) == model.predict_proba(sparse.coo_matrix(x))).all()


@pytest.mark.parametrize("labels", [("a", "A"), ("1", "1.0", "NA"), (1, 2), (-1, 0), ("no", "yes")])
def test_any_labels_are_classes_of_their_own(labels):
    X, y = [{"c": f"c{place}"} for place in range(len(labels))] * 20, list(labels) * 20
    assert StreamlinClassifier().fit(X, y).predict(X).tolist() == y


@pytest.mark.parametrize("classes", [2, 6])
def test_the_commands_go_on_from_a_fitted_model(tmp_path, classes):
    X, y = shop_frame(classes=classes)
    model = StreamlinClassifier().fit(X, y)
    model.save(tmp_path)
    events, (pipeline, _) = X.to_dict("records"), load(tmp_path)
    shares = model.predict_proba(X)
    assert predicted(pipeline, *events) == pytest.approx(
        shares[:, 1] if classes == 2 else shares.max(axis=1)
    )
    assert LogisticRegression.load(tmp_path).predict_many(X).tolist() == model.predict(X).tolist()
    feed(pipeline, [event | {"y": label} for event, label in zip(events, y, strict=True)])
    assert pipeline.snapshot().models["logistic"].lifetime.accuracy > 0.6
    assert "amount" in model.weight_table()["feature"].to_pylist()
    assert "amount" in model.curve_table()["feature"].to_pylist()


def test_bad_input_is_named():
    x, y, _ = matrix(20)
    for call, message in [
        (lambda: StreamlinClassifier(passes=0).fit(x, y), "passes"),
        (lambda: StreamlinClassifier("forest").fit(x, y), "is not one of logistic"),
        (lambda: StreamlinClassifier().fit(pd.DataFrame(x)[[]], y), "no columns"),
        (lambda: StreamlinClassifier().fit(x, y[:3]), "20 rows, y 3"),
        (lambda: StreamlinClassifier().fit(x, ["a", None] * 10), "missing"),
        (lambda: StreamlinClassifier().fit(x, pd.Series(["a", "b", None, "a"] * 5)), "missing"),
        (lambda: StreamlinClassifier().partial_fit(x, y).partial_fit(x, y + 1), "label 2"),
        (lambda: StreamlinClassifier(class_weight="balanced").partial_fit(x, y), "balanced"),
    ]:
        with pytest.raises(UserError, match=message):
            call()


def test_without_scikit_learn_the_import_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "streamlin.sklearn")
    with pytest.raises(ImportError, match=r"pip install '\.\[sklearn\]'"):
        importlib.import_module("streamlin.sklearn")


@pytest.mark.parametrize("classes", [2, 3])
def test_log_probabilities_are_those_of_the_probabilities(classes):
    x = np.random.default_rng(0).normal(size=(300, classes))
    model = StreamlinClassifier().fit(x, x.argmax(axis=1))
    assert np.exp(model.predict_log_proba(x)) == pytest.approx(model.predict_proba(x))


def test_set_params_between_partial_fits_takes_effect_or_raises():
    x = np.random.default_rng(0).normal(size=(300, 2))
    y, options = x[:, 0] > 0, {"schedule": "constant", "learning_rate": 0.1}
    model = StreamlinClassifier(**options).partial_fit(x, y)
    before = model.decision_function(x)
    model.set_params(learning_rate=1e-9).partial_fit(x, ~y)
    assert model.score(x, before > 0) > 0.95
    assert model.set_params(learning_rate=0.5).partial_fit(x, ~y).score(x, ~y) > 0.9
    for refused, cause in ({"basis": "linear"}, "--basis"), ({"model": "hinge"}, "weights"):
        with pytest.raises(ValueError, match=cause):
            copy.deepcopy(model).set_params(**refused).partial_fit(x, y)
