"""The peers of the network. Each gives every event's probability of each class, before its label.

Labels are numbered from 0.
"""

from collections.abc import Iterator

import lightgbm
import numpy as np
import pyarrow as pa
from river import forest

FIRST_FIT, GROWTH, MOST_TREES, PATIENCE, HELD_OUT = 200, 1.1, 500, 20, 0.15


def refitted_lightgbm(table: pa.Table, labels: np.ndarray) -> np.ndarray:
    """With default parameters, fitted anew on all past rows whenever they have grown by a tenth,
    and stopped early on a random part of them. The first rows get the running class shares."""
    classes, random = labels.max() + 1, np.random.default_rng(0)
    x = np.column_stack([_numbers(column) for column in table.columns])
    categories = [at for at, column in enumerate(table.columns) if column.type == pa.string()]
    seen = np.eye(classes)[labels]
    counts = 1 + seen.cumsum(axis=0) - seen
    shares = counts / counts.sum(axis=1, keepdims=True)
    task = {"objective": "multiclass", "num_class": classes}
    parameters = (task if classes > 2 else {"objective": "binary"}) | {"verbose": -1, "seed": 0}
    for start, end in _refits(len(labels)):
        is_held = random.random(start) < HELD_OUT
        fitted, held = (
            lightgbm.Dataset(x[:start][rows], labels[:start][rows], categorical_feature=categories)
            for rows in (~is_held, is_held)
        )
        stop = lightgbm.early_stopping(PATIENCE, verbose=False)
        model = lightgbm.train(
            parameters | {"num_threads": 1}, fitted, MOST_TREES, [held], callbacks=[stop]
        )
        found = np.asarray(model.predict(x[start:end], num_threads=1))
        shares[start:end] = found if classes > 2 else np.column_stack([1 - found, found])
    return shares


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    values = column.combine_chunks()
    codes = values.dictionary_encode().indices if values.type == pa.string() else values
    return codes.to_numpy(zero_copy_only=False).astype(float)


def _refits(rows: int) -> Iterator[tuple[int, int]]:
    start = FIRST_FIT
    while start < rows:
        yield start, (start := int(start * GROWTH))


def adaptive_forest(table: pa.Table, labels: np.ndarray) -> np.ndarray:
    """river's adaptive random forest, with its default ten trees."""
    categories = [field.name for field in table.schema if field.type == pa.string()]
    model = forest.ARFClassifier(seed=0, nominal_attributes=categories)
    shares = np.zeros((len(labels), labels.max() + 1))
    for own, row, label in zip(shares, table.to_pylist(), labels.tolist(), strict=True):
        event = {name: value for name, value in row.items() if value is not None}
        found = model.predict_proba_one(event)
        own[list(found)] = list(found.values())
        model.learn_one(event, label)
    return shares
