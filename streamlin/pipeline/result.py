"""What the pipeline made of one batch."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.events.batch import Batch, Rejection
from streamlin.events.examples import REJECTED
from streamlin.learn.decisions import Answers, activate, logistic
from streamlin.native.arrow import number_array, strings_of
from streamlin.pipeline.audit import Trail
from streamlin.settings.models import ModelOptions


class Answered(NamedTuple):
    """Some rows of a batch, and what each model said of them."""

    rows: np.ndarray
    answers: dict[str, Answers]
    trail: Trail
    served: str

    def of_arrivals(self, labels: np.ndarray) -> "Answered":
        """Without the steps of rejected rows and of events that waited."""
        predicted = (self.rows >= 0) & (labels != REJECTED)
        if predicted.all():
            return self
        steps = np.flatnonzero(predicted)
        answers = {name: one.select(steps) for name, one in self.answers.items()}
        return Answered(self.rows[steps], answers, self.trail.select(steps), self.served)


@dataclass
class Result:
    batch: Batch
    rejections: list[Rejection]
    rows: np.ndarray
    """The rows of the batch that got a prediction. A late label gets none."""
    labels: np.ndarray
    """The class that each of those rows states, or a negative number."""
    parts: list[Answered]
    models: dict[str, ModelOptions]
    classes: list[str] | None
    """None in a binary task."""
    served: str
    """At the end of the batch."""

    def by_served(self) -> Iterator["Result"]:
        """The same in one part or, if another model took over on the way, in several."""
        start = 0
        for name, group in itertools.groupby(self.parts, lambda part: part.served):
            parts = list(group)
            own = slice(start, start := start + sum(len(part.rows) for part in parts))
            yield replace(
                self, rows=self.rows[own], labels=self.labels[own], parts=parts, served=name
            )

    @property
    def labelled(self) -> int:
        return int(np.count_nonzero(self.labels >= 0))

    def mistakes(self) -> dict[str, int]:
        """Each model's mistakes on the rows that state their label."""
        is_labelled = self.labels >= 0
        wrong = {name: self._column(name, "classes") != self.labels for name in self.models}
        return {name: int(np.count_nonzero(rows & is_labelled)) for name, rows in wrong.items()}

    def table(self, model: str | None = None) -> pa.Table:
        """The predictions of a model, by default the served one. What is unknown is null."""
        if not model and any(part.served != self.served for part in self.parts):
            return pa.concat_tables(one.table() for one in self.by_served())
        name = model or self.served
        predictions = self._column(name, "classes").astype(np.int32)
        margins, activation = self._column(name, "margins"), self.models[name].activation
        is_binary = self.classes is None
        probabilities = logistic(margins) if is_binary else self._column(name, "probabilities")
        scores = probabilities if activation == "logistic" else activate(margins, activation)
        known = predictions >= 0
        ids = self.batch.ids
        columns = {
            "id": ids if len(self.rows) == len(ids) else ids.take(number_array(self.rows)),
            "label": self._stated_labels(),
            "prediction": self._named(predictions),
            "probability": number_array(probabilities, known),
            "score": number_array(scores, known),
        }
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def audit_values(self) -> dict[str, list[Any]]:
        """Further columns: `model_version` and, if asked for, `probabilities` and `explanation`."""
        return Trail.joined([part.trail for part in self.parts]).values(self.classes)

    def audit_arrays(self) -> dict[str, pa.Array]:
        return Trail.joined([part.trail for part in self.parts]).arrays(self.classes)

    def _column(self, model: str, name: str) -> np.ndarray:
        parts = [getattr(part.answers[model], name) for part in self.parts]
        return np.concatenate(parts) if parts else np.empty(0)

    def _stated_labels(self) -> pa.Array:
        named = self._named(self.labels)
        if self.classes is None or not named.null_count:
            return named
        # `predict` can meet a class that the model has never learned.
        import pyarrow.compute as pc

        return pc.coalesce(named, self.batch.labels.take(number_array(self.rows)))

    def _named(self, codes: np.ndarray) -> pa.Array:
        if self.classes is None:
            return number_array(codes.astype(np.int8), codes >= 0)
        return strings_of(self.classes).take(number_array(codes, codes >= 0))
