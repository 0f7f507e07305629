"""The predictions file."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import msgspec
import numpy as np
import pyarrow as pa

from streamlin.connectors.files.write import created, write_csv
from streamlin.errors import UserError
from streamlin.native.arrow import number_array, strings_of
from streamlin.pipeline import Result
from streamlin.settings.audit import AuditOptions
from streamlin.settings.pipeline import Settings

OF_EACH_MODEL = ["id", "label", "prediction", "probability"]
COLUMNS = ["id", "model", "label", "prediction", "probability", "model_version"]


@dataclass
class PredictionsFile:
    file: IO[bytes]
    columns: list[str]
    models: list[str]

    def write(self, result: Result) -> None:
        """Write event by event, and model by model within each."""
        for own in result.by_served():
            if len(own.rows):
                self._write(own)

    def _write(self, result: Result) -> None:
        whole = pa.concat_tables(result.table(name).select(OF_EACH_MODEL) for name in self.models)
        events, models = np.divmod(np.arange(len(whole)), len(self.models))
        rows = whole.take(number_array(models * len(result.rows) + events))
        columns = dict(zip(OF_EACH_MODEL, rows.columns, strict=True))
        columns["model"] = strings_of(self.models).take(number_array(models))
        if self.columns[len(COLUMNS) :]:
            for name, values in result.audit_values().items():
                texts = strings_of(msgspec.json.encode(value).decode() for value in values)
                is_shown = (models == self.models.index(result.served)) | (name == "model_version")
                columns[name] = texts.take(number_array(events, is_shown))
        else:
            columns["model_version"] = result.audit_arrays()["model_version"].take(
                number_array(events)
            )
        nothing = pa.nulls(len(rows), pa.string())
        arrays = [columns.get(name, nothing) for name in self.columns]
        write_csv(self.file, pa.Table.from_arrays(arrays, self.columns), header=False)


def check_audit(audit: AuditOptions, path: str | None) -> None:
    if not path and (audit.explain or audit.class_probabilities):
        flag = "--explain" if audit.explain else "--class-probabilities"
        raise UserError(f"{flag} adds a column to the predictions: give --predictions FILE")


@contextlib.contextmanager
def predictions_file(
    path: str, settings: Settings, audit: AuditOptions, kept_bytes: int = 0
) -> Iterator[PredictionsFile]:
    """Start the file, or carry on after the rows that a checkpoint vouches for."""
    has_shares = audit.class_probabilities and settings.events.multiclass
    asked_for = ["probabilities"] * has_shares + ["explanation"] * bool(audit.explain)
    columns = COLUMNS + asked_for
    resumes = kept_bytes and os.path.isfile(path) and os.path.getsize(path) >= kept_bytes
    if resumes:
        with open(path, encoding="utf-8", errors="replace") as begun:
            columns = begun.readline(1000).rstrip("\n").split(",")
        if lacking := [name for name in asked_for if name not in columns]:
            raise UserError(f"{path} was begun without a column {lacking[0]}: name another file")
        os.truncate(path, kept_bytes)
    with created(path, "ab" if resumes else "wb") as file:
        if not resumes:
            file.write(",".join(columns).encode() + b"\n")
        models = [name for name in settings.run.model if name not in settings.unopened]
        yield PredictionsFile(file, columns, models)
