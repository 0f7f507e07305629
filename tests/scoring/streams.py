"""Streams whose true probabilities are known, and a restart that needs no folder."""

import io

import numpy as np
import pyarrow as pa

from streamlin.state import checkpoint


def rare(count, bias, seed=0):
    """A bias of -7.4 gives 1% positives, and -8.7 gives 0.3%."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, count))
    y = (2 * a + 1.5 * b + bias + random.logistic(size=count) > 0).astype(int)
    return pa.table({"a": a, "b": b, "y": y})


def pour(pipeline, table, size=8192):
    """Process a table, and return the served model's predictions."""
    parts = (table.slice(start, size) for start in range(0, len(table), size))
    results = [pipeline.process(pipeline.decoder.table(part)) for part in parts]
    return np.concatenate([result.table()["prediction"].to_numpy() for result in results])


def restarted(pipeline, **given):
    file = io.BytesIO()
    checkpoint.write(file, pipeline.freeze())
    return checkpoint.restored(checkpoint.read(file, "the state"), given)
