"""Labels and weights, in the forms that callers give them."""

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa

from streamlin.errors import UserError
from streamlin.native.arrow import number_array, single_array, values_of

BAD_WEIGHT = "a weight must be a finite number, 0 or more"


def distinct_labels(labels: Any) -> tuple[list[Any], np.ndarray]:
    """The labels in order of first appearance, and each row's index among them; -1 for a gap."""
    if not isinstance(labels, pa.Array | pa.ChunkedArray) and np.ndim(labels[:1]) == 2:
        labels = _one_hot_places(np.asarray(labels))
    if type(labels) is np.ndarray and labels.dtype.kind in "biu" and labels.dtype.isnative:
        # Arrow's own conversion would import pandas.
        distinct, indices = _encoded(number_array(labels.view(f"u{labels.itemsize}")))
        return np.array(distinct, f"u{labels.itemsize}").view(labels.dtype).tolist(), indices
    with contextlib.suppress(pa.ArrowException, OverflowError):  # The labels mix types.
        return _encoded(pa.array(labels, from_pandas=True))
    return list(labels), np.arange(len(labels))


def _encoded(labels: pa.Array | pa.ChunkedArray) -> tuple[list[Any], np.ndarray]:
    labels = single_array(labels) if isinstance(labels, pa.ChunkedArray) else labels
    if isinstance(labels, pa.DictionaryArray):  # It may hold categories that no row has.
        labels = labels.dictionary_decode()
    encoded = labels.dictionary_encode()
    return encoded.dictionary.to_pylist(), values_of(encoded.indices, np.int32, -1)


def _one_hot_places(labels: np.ndarray) -> np.ndarray:
    if labels.shape[1] == 1:
        return labels[:, 0]
    if ((labels == 1).sum(axis=1) != 1).any() or np.count_nonzero(labels) != len(labels):
        raise UserError("a label that is an array must be one-hot")
    return labels.argmax(axis=1)


def checked_weights(weights: Any, rows: int) -> np.ndarray:
    """One number stands for every row."""
    weights = np.asarray(weights, np.float64)
    if weights.shape not in ((), (rows,)):
        raise UserError(f"X has {rows} rows, but the weights have the shape {weights.shape}")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UserError(BAD_WEIGHT)
    return np.broadcast_to(weights, rows)
