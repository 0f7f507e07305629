"""Inputs of a notebook that must not give a model at chance without a word."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import feature_extraction
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

from streamlin import LogisticRegression
from streamlin.errors import UserError
from streamlin.estimators import tables
from streamlin.state.store import load
from tests.pipelines import matrix, predicted

SHOPS = np.random.default_rng(0).integers(100, 160, 1500)
IS_GOOD_SHOP = np.random.default_rng(1).integers(2, size=160)[SHOPS]
CATEGORICAL_FRAMES = {
    "integers": lambda: pd.DataFrame({"shop": pd.Categorical(SHOPS)}),
    "floats": lambda: pd.DataFrame({"shop": pd.Categorical(SHOPS * 1.0)}),
    "digits": lambda: pd.DataFrame({"shop": pd.Categorical(SHOPS.astype(str))}),
    "beside mixed types": lambda: pd.DataFrame(
        {"shop": pd.Categorical(SHOPS), "m": [1, "a"] * 750}
    ),
    "polars": lambda: pl.DataFrame({"shop": pl.Series(SHOPS.astype(str), dtype=pl.Categorical)}),
    "enum": lambda: pl.DataFrame({"shop": SHOPS.astype(str)}).cast(pl.Enum(map(str, range(160)))),
    "arrow": lambda: pa.table({"shop": pa.array(SHOPS).dictionary_encode()}),
}


def accuracy(scores, y):
    return ((scores > 0.5) == y).mean()


@pytest.mark.parametrize("kind", CATEGORICAL_FRAMES)
def test_a_categorical_column_of_numbers_is_categories(kind):
    frame, model = CATEGORICAL_FRAMES[kind](), LogisticRegression()
    scores = model.test_then_train(frame, IS_GOOD_SHOP)
    named = LogisticRegression(categorical="shop").test_then_train(frame, IS_GOOD_SHOP)
    assert (scores == named).all()
    assert accuracy(model.predict_scores(frame), IS_GOOD_SHOP) == 1


def test_plain_values_of_a_categorical_column_mean_the_same_ever_after(tmp_path):
    frame, model = pd.DataFrame({0: pd.Categorical(SHOPS)}), LogisticRegression()
    model.learn_one([None, 2.5], 1)
    model.learn_many(frame, IS_GOOD_SHOP)
    model.save(tmp_path)
    expected, events = model.predict_scores(frame), [{"0": shop} for shop in SHOPS.tolist()]
    assert accuracy(expected, IS_GOOD_SHOP) == 1
    copies = pickle.loads(pickle.dumps(model)), model.clone(include_attributes=True)
    for same in (model, LogisticRegression.load(tmp_path), *copies):
        for table in (frame.astype(int), SHOPS[:, None], events):
            assert (same.predict_scores(table) == expected).all()
        assert same.predict_proba_one(events[0])[1] == pytest.approx(expected[0])
    assert predicted(load(tmp_path)[0], *events) == expected.tolist()
    assert model._engine().settings.features.categorical == ("0",)
    fresh = LogisticRegression().test_then_train(events, IS_GOOD_SHOP)
    assert model.clone().test_then_train(events, IS_GOOD_SHOP).tolist() == fresh.tolist()


def test_what_is_a_number_to_a_model_stays_one():
    plain, model, plain_rows = pd.DataFrame({"shop": SHOPS}), LogisticRegression(), 10
    expected = model.clone().test_then_train(plain, IS_GOOD_SHOP)[plain_rows:]
    model.learn_many(plain[:plain_rows], IS_GOOD_SHOP[:plain_rows])
    rest = plain[plain_rows:].astype("category")
    assert (model.test_then_train(rest, IS_GOOD_SHOP[plain_rows:]) == expected).all()


def reviews(count=1500):
    random = np.random.default_rng(0)
    y, texts = random.integers(2, size=count), []
    for label in y:
        words = [f"{'good' if label else 'bad'}{int(200 ** random.random())}"]
        texts.append(" ".join(words + [f"w{int(2000**p)}" for p in random.random(6)]))
    return texts, y


def by_river(vectoriser, texts):
    return [vectoriser.learn_one(text) or vectoriser.transform_one(text) for text in texts]


VECTORISERS = {
    "hashing": lambda texts: HashingVectorizer().transform(texts),
    "ones": lambda texts: HashingVectorizer(binary=True, norm=None).transform(texts),
    "tf-idf": lambda texts: TfidfVectorizer().fit_transform(texts),
    "river's tf-idf": lambda texts: by_river(feature_extraction.TFIDF(), texts),
    "river's counts": lambda texts: by_river(feature_extraction.BagOfWords(), texts),
    "river's frame": lambda texts: feature_extraction.BagOfWords().transform_many(pd.Series(texts)),
}


@pytest.mark.parametrize("basis", ["spline", "linear"])
@pytest.mark.parametrize("kind", VECTORISERS)
def test_the_weights_of_words_need_no_option(kind, basis):
    texts, y = reviews()
    X = VECTORISERS[kind](texts)
    default, unscaled = (
        accuracy(LogisticRegression(basis=basis, scale=scale).test_then_train(X, y), y)
        for scale in (True, False)
    )
    assert default > max(unscaled - 0.01, 0.78)


def test_input_with_no_known_field_is_an_error():
    x, y, _ = matrix(50, width=3)
    for values in (x, np.abs(x)):
        frame = pd.DataFrame(values, columns=["a", "b", "c"])
        named, numbered = LogisticRegression(), LogisticRegression()
        named.learn_many(frame, y)
        numbered.learn_many(values, y)
        before = pickle.dumps((named, numbered))
        for call, *arguments in [
            (named.predict_scores, values),
            (named.predict_scores, values[:1]),
            (named.predict_scores, values.tolist()),
            (named.predict_scores, sparse.csr_array(values)),
            (named.predict_many, pd.DataFrame(values)),
            (named.predict_proba_many, frame.add_prefix("scaled_")),
            (named.predict_scores, [{"colour": "red"}]),
            (named.predict_one, values[0]),
            (named.predict_proba_one, frame.iloc[0]),
            (named.test_then_train, values, y),
            (numbered.predict_scores, frame),
            (numbered.predict_one, {"a": 1}),
            (numbered.learn_many, frame, y),
        ]:
            with pytest.raises(UserError, match=r"knows none of the fields '.*learned from '"):
                call(*arguments)
        assert pickle.dumps((named, numbered)) == before


def test_a_full_model_still_tells_an_array_from_a_frame():
    model, users = (
        LogisticRegression(max_weights=256),
        pd.DataFrame({"user": SHOPS * 7 + np.arange(1500)}),
    )
    model.learn_many(users.astype("category"), IS_GOOD_SHOP)
    model.learn_many([{"late": "a"}] * 50, [1] * 50)
    assert model.predict_scores([{"late": "a"}]) > model.predict_scores([{}])
    with pytest.raises(UserError, match="knows none"):
        model.predict_scores(users.values)


def test_unseen_words_categories_and_fields_are_no_error(monkeypatch):
    texts, y = reviews(20)
    for vectorise in [
        VECTORISERS["hashing"],
        VECTORISERS["river's tf-idf"],
        VECTORISERS["river's frame"],
        lambda texts: by_river(feature_extraction.BagOfWords(), texts),
        lambda texts: feature_extraction.BagOfWords().transform_many(pl.Series(texts)),
        lambda texts: pd.DataFrame({"note": texts}),
        lambda texts: pd.get_dummies(pd.Series(texts)),
    ]:
        model = LogisticRegression()
        assert (model.predict_scores(vectorise(texts)) == 0.5).all()
        model.learn_many(vectorise(texts), y)
        for unseen in (["quite new"], ["2031"], ["new new words", "others"]):
            assert set(model.predict_scores(vectorise(unseen))) == {*model.predict_scores([{}])}
    model.learn_many(pd.DataFrame({"Größe ": [-1.0, 70.0]}), [0, 1])
    monkeypatch.setattr(tables, "ROWS_AT_ONCE", 2)
    scores = model.predict_scores([{"other": "a"}] * 7 + [{"GRÖßE": 70}])
    assert scores[-1] != scores[0]


@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_a_sparse_frame_is_read_as_its_matrix_is(fill, monkeypatch):
    monkeypatch.setattr(tables, "VALUES_AT_ONCE", 200)
    x, y, _ = matrix(300, width=6)
    x[x < 0.5] = 0
    frame = pd.DataFrame(np.where(x == 0, fill, x)).astype(pd.SparseDtype(float, fill))
    expected = LogisticRegression().test_then_train(sparse.csr_array(x), y)
    assert (LogisticRegression().test_then_train(frame, y) == expected).all()
    others = {
        "size": np.arange(300) % 7,
        "colour": ["red", None, "blue"] * 100,
        "ones": pd.arrays.SparseArray(np.arange(300) % 2, fill_value=1),
    }
    dense = pd.DataFrame(np.where(x == 0, np.nan, x))
    for names in (["size"], list(others)):
        more = {name: others[name] for name in names}
        expected = LogisticRegression().test_then_train(dense.assign(**more), y)
        assert (LogisticRegression().test_then_train(frame.assign(**more), y) == expected).all()


def test_frames_of_any_types_mean_what_their_values_do():
    day = pd.Timestamp("2024-03-01 09:00")
    columns = {
        "long": [2**60 + 1, 2**60, 2**60 + 1],
        "flag": [True, False, True],
        "nullable": pd.array([1, None, 3], "Int64"),
        "small": np.array([0.5, np.nan, 2], np.float32),
        "when": [day, pd.NaT, day + pd.Timedelta(hours=30)],
        "text": [None, "call me", "café"],
    }
    y = pd.Series(
        ["no", "yes", "no"], index=[7, 8, 9], dtype=pd.CategoricalDtype(["?", "yes", "no"])
    )
    for names in [*([name] for name in columns), list(columns)]:
        frame = pd.DataFrame({name: columns[name] for name in names})
        events = frame.astype(object).where(frame.notna(), None).to_dict("records")
        expected = LogisticRegression(categorical="long").test_then_train(events, [0, 1, 0])
        assert (LogisticRegression(categorical="long").test_then_train(frame, y) == expected).all()


def test_masked_values_are_missing():
    x, y, _ = matrix(30)
    gaps = np.where(x > 1, np.nan, x), np.where(x[:, 0] > 0, np.nan, y)
    masked = np.ma.masked_greater(x, 1), np.ma.masked_where(x[:, 0] > 0, y)
    expected = LogisticRegression().test_then_train(*gaps)
    assert (LogisticRegression().test_then_train(*masked) == expected).all()


@pytest.mark.parametrize("X", [pd.Series([1, 2]), pl.Series([1, 2]), {"a": [1, 2], "b": [3, 4]}])
def test_what_is_no_table_is_refused(X):
    with pytest.raises(UserError, match="a row for each event"):
        LogisticRegression().learn_many(X, [0, 1])
