"""What a prediction carries beside its class: its model's version, and on request more."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamlin.events.examples import Verdicts
from streamlin.learn.decisions import activate
from streamlin.learn.explain import Explainer, Explanation
from streamlin.learn.learners import Learners
from streamlin.native.arrow import number_array, strings_of
from streamlin.settings.audit import AuditOptions


class Trail(NamedTuple):
    """Each has an item for each prediction. The last two are the served model's."""

    versions: np.ndarray
    explanations: list[Explanation] | None = None
    probabilities: np.ndarray | None = None
    """By class."""

    def select(self, rows: np.ndarray) -> "Trail":
        return Trail(
            self.versions[rows],
            None
            if self.explanations is None
            else [self.explanations[row] for row in rows.tolist()],
            None if self.probabilities is None else self.probabilities[rows],
        )

    @classmethod
    def joined(cls, trails: list["Trail"]) -> "Trail":
        if len(trails) < 2:
            return trails[0] if trails else cls(np.empty(0, np.int64))
        versions, explanations, probabilities = zip(*trails, strict=True)
        return cls(
            np.concatenate(versions),
            None if explanations[0] is None else [one for part in explanations for one in part],
            None if probabilities[0] is None else np.concatenate(probabilities),
        )

    def values(self, classes: list[str] | None) -> dict[str, list[Any]]:
        """Columns for msgspec to write as JSON."""
        columns: dict[str, list[Any]] = {"model_version": self.versions.tolist()}
        if self.probabilities is not None:
            rows = self.probabilities.tolist()
            columns["probabilities"] = [
                {name: share for name, share in zip(classes or (), row, strict=False) if share}
                for row in rows
            ]
        if self.explanations is not None:
            columns["explanation"] = self.explanations
        return columns

    def arrays(self, classes: list[str] | None) -> dict[str, pa.Array]:
        """The same in Arrow."""
        columns = {"model_version": number_array(self.versions)}
        if self.probabilities is not None:
            rows, codes = np.nonzero(self.probabilities)
            starts = np.searchsorted(rows, np.arange(len(self.versions) + 1)).astype(np.int32)
            names = strings_of(classes or ()).take(number_array(codes))
            shares = number_array(self.probabilities[rows, codes])
            columns["probabilities"] = pa.MapArray.from_arrays(number_array(starts), names, shares)
        if self.explanations is not None:
            each = [one for explanation in self.explanations for one in explanation]
            amounts = number_array(np.array([one.contribution for one in each]))
            items = pa.StructArray.from_arrays(
                [strings_of(one.feature for one in each), amounts], ["feature", "contribution"]
            )
            starts = np.cumsum([0, *map(len, self.explanations)], dtype=np.int32)
            columns["explanation"] = pa.ListArray.from_arrays(number_array(starts), items)
        return columns


class Auditor:
    def __init__(self, learners: Learners, options: AuditOptions) -> None:
        self._learners = learners
        self._has_probabilities = options.class_probabilities and learners.multiclass
        self.explainer = Explainer(learners.encoder, options.explain) if options.explain else None

    def trail(self, labels: np.ndarray, margins: Verdicts) -> Trail:
        """Of the part that the learners have just yielded."""
        return Trail(
            self._learners.versions_of(labels),
            self.explainer.take() if self.explainer else None,
            activate(margins[self._learners.served]) if self._has_probabilities else None,
        )
