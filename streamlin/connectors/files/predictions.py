"""The predictions file."""

import contextlib
import os
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from streamlin.connectors.files.write import created, write_csv
from streamlin.native.arrow import number_array, strings_of
from streamlin.pipeline import Result

COLUMNS = ["id", "model", "label", "prediction", "probability"]


@contextlib.contextmanager
def predictions_file(path: str, kept_bytes: int = 0) -> Iterator[IO[bytes]]:
    """Start the file, or carry on after the rows that a checkpoint vouches for."""
    resumes = kept_bytes and os.path.isfile(path) and os.path.getsize(path) >= kept_bytes
    if resumes:
        os.truncate(path, kept_bytes)
    with created(path, "ab" if resumes else "wb") as file:
        if not resumes:
            file.write(",".join(COLUMNS).encode() + b"\n")
        yield file


def write_predictions(file: IO[bytes], result: Result) -> None:
    """Write event by event, and model by model within each."""
    tables = {name: result.table(name) for name in result.models}
    whole = pa.concat_tables(table.select(["id", *COLUMNS[2:]]) for table in tables.values())
    order = np.arange(len(whole)).reshape(len(tables), len(whole) // len(tables)).T.ravel()
    models = strings_of(tables).take(number_array(np.arange(len(whole)) % len(tables)))
    rows = whole.take(number_array(order)).add_column(1, "model", models)
    write_csv(file, rows, header=False)
