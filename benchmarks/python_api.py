"""The Python classes beside scikit-learn and river, in this process."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from river import compose, linear_model, multiclass, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.encoding import split_for_river
from benchmarks.harness import Bench, check_count, in_turn, print_table
from benchmarks.workloads import Workload
from streamlin import LogisticRegression
from streamlin.sklearn import StreamlinClassifier

TEXTBOOK = {"basis": "linear", "scale": False, "schedule": "inverse-sqrt"}
ARRAY_SHARE, FRAME_SHARE, ONE_BY_ONE_SHARE = 4, 20, 200
"""Of a workload's large size, these parts are enough."""
MINI_BATCH_ROWS = 1000


def run(bench: Bench) -> None:
    headers = ("workload", "events", "events/s", "peer events/s", "ratio")
    title = "test_then_train on an array, textbook logistic, against scikit-learn's partial_fit"
    print_table(title, (*headers, "default model events/s"), _array_rows(bench))
    title = "predict_proba_one plus learn_one, against river's scaler and logistic regression"
    print_table(title, headers, _one_by_one_rows(bench))
    title = "predict_proba_many plus learn_many on frames, against the same pipeline of river's"
    print_table(title, headers, _mini_batch_rows(bench))
    title = "fit plus predict_proba on a frame, against scikit-learn's encoders and SGDClassifier"
    print_table(title, headers, _estimator_rows(bench))
    title = "test_then_train on a sparse matrix of hashed words, against partial_fit"
    print_table(title, headers, _sparse_rows(bench))


def _tables(bench: Bench, share: int) -> Iterator[tuple[Workload, pa.Table]]:
    for workload in bench.workloads:
        for size in bench.sizes:
            events = workload.events[size] // (share if size == "large" else 10)
            yield workload, pa.concat_tables(workload.tables(events))


def _rates(bench: Bench, events: int, *works: Callable[[], int]) -> list[float]:
    """Each run makes a new model. The first run, which loads code, is not counted."""

    def rate(work: Callable[[], int]) -> float:
        start = time.perf_counter()
        check_count("a model", work(), events)
        return events / (time.perf_counter() - start)

    trials = [partial(rate, work) for work in works]
    return in_turn(trials, 1 + bench.repeats, lambda rates: max(rates[1:]))


def _array_rows(bench: Bench) -> Iterator[list[Any]]:
    for workload, table in _tables(bench, ARRAY_SHARE):
        if pa.string() not in table.schema.types:
            x, y = np.column_stack(table.drop_columns("y").columns), table["y"].to_numpy()
            setups = (_ours, TEXTBOOK), (_scikit_learn, {}), (_ours, {})
            works = (partial(work, x, y, workload.classes, options) for work, options in setups)
            ours, theirs, default = _rates(bench, len(y), *works)
            yield [workload.name, len(y), ours, theirs, ours / theirs, default]


def _ours(x: np.ndarray, y: np.ndarray, classes: int, options: dict[str, Any]) -> int:
    return len(LogisticRegression(**options, multiclass=classes > 2).test_then_train(x, y))


def _scikit_learn(x: np.ndarray, y: np.ndarray, classes: int, _: Any) -> int:
    model = SGDClassifier(
        "log_loss", penalty=None, learning_rate="invscaling", eta0=0.1, shuffle=False
    )
    return int(model.partial_fit(x, y, classes=np.arange(classes)).t_) - 1


def _compared(
    bench: Bench, name: str, events: int, works: tuple[Any, Any], *arguments: Any
) -> list[Any]:
    ours, theirs = _rates(bench, events, *(partial(work, *arguments) for work in works))
    return [name, events, ours, theirs, ours / theirs]


def _one_by_one_rows(bench: Bench) -> Iterator[list[Any]]:
    for workload, table in _tables(bench, ONE_BY_ONE_SHARE):
        events = [(event, event.pop("y")) for event in table.to_pylist()]
        yield _compared(bench, workload.name, len(events), (_one, _river), events, workload)
        if workload.name == "click":
            for number, (x, _) in enumerate(events):
                x |= {"town": "Zürich", "day": f"{number % 28 + 1} May 2024 9:{number % 60:02}"}
            name = "click, with an umlaut and a spelled date"
            yield _compared(bench, name, len(events), (_one, _river), events, workload)


def _one(events: list[Any], workload: Workload) -> int:
    model, done = LogisticRegression(multiclass=workload.classes > 2), 0
    for x, y in events:
        model.predict_proba_one(x)
        model.learn_one(x, y)
        done += 1
    return done


def _river(events: list[Any], workload: Workload) -> int:
    """Text is encoded once an event by a plain function, which is faster than river's encoders."""
    kind = (
        linear_model.SoftmaxRegression if workload.classes > 2 else linear_model.LogisticRegression
    )
    if not any(isinstance(value, str) for value in events[0][0].values()):
        model = compose.Pipeline(preprocessing.StandardScaler(), kind())
        for x, y in events:
            model.predict_proba_one(x)
            model.learn_one(x, y)
        return len(events)
    scaler, model = preprocessing.StandardScaler(), kind()
    for x, y in events:
        numbers, tokens = split_for_river(x)
        scaler.learn_one(numbers)
        features = scaler.transform_one(numbers) | tokens
        model.predict_proba_one(features)
        model.learn_one(features, y)
    return len(events)


def _mini_batch_rows(bench: Bench) -> Iterator[list[Any]]:
    for workload, table in _tables(bench, FRAME_SHARE):
        if pa.string() not in table.schema.types:
            frames = [part.to_pandas() for part in table.to_batches(MINI_BATCH_ROWS)]
            parts, works = [(frame, frame.pop("y")) for frame in frames], (_many, _river_many)
            yield _compared(bench, workload.name, len(table), works, parts, workload.classes)


def _many(parts: list[Any], classes: int, model: Any = None) -> int:
    model, done = model or LogisticRegression(multiclass=classes > 2), 0
    for x, y in parts:
        done += len(model.predict_proba_many(x))
        model.learn_many(x, y)
    return done


def _river_many(parts: list[Any], classes: int) -> int:
    """river takes one step for a whole mini-batch, where we take one for each row."""
    model: Any = linear_model.LogisticRegression()
    model = multiclass.OneVsRestClassifier(model) if classes > 2 else model
    return _many(parts, classes, preprocessing.StandardScaler() | model)


def _estimator_rows(bench: Bench) -> Iterator[list[Any]]:
    for workload, table in _tables(bench, FRAME_SHARE):
        x, y = table.drop_columns("y").to_pandas(), table["y"].to_numpy()
        yield _compared(bench, workload.name, len(y), (_fit, _scikit_learn_fit), x, y)


def _fit(x: Any, y: np.ndarray) -> int:
    return len(StreamlinClassifier().fit(x, y).predict_proba(x))


def _scikit_learn_fit(x: Any, y: np.ndarray) -> int:
    numbers = x.select_dtypes("number").columns
    categories = x.columns.difference([*numbers, "text"])
    encoders = [(StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), categories)]
    encoders += [(HashingVectorizer(), "text")] if "text" in x else []
    model = SGDClassifier("log_loss", max_iter=StreamlinClassifier().passes, tol=None)
    return len(make_pipeline(make_column_transformer(*encoders), model).fit(x, y).predict_proba(x))


def _sparse_rows(bench: Bench) -> Iterator[list[Any]]:
    for workload, table in _tables(bench, FRAME_SHARE):
        if "text" in table.column_names:
            x, y = HashingVectorizer().transform(table["text"].to_pylist()), table["y"].to_numpy()
            yield _compared(bench, workload.name, len(y), (_ours, _scikit_learn), x, y, 2, {})
