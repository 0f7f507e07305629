"""What the pipeline made of one batch."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamlin.events.batch import Batch, Rejection
from streamlin.learn.decisions import activate, decisions, logit
from streamlin.native.arrow import number_array, strings_of
from streamlin.scoring.ratios import scores_of
from streamlin.scoring.snapshot import Scores
from streamlin.scoring.tallies import GUESSERS, Tallies
from streamlin.settings.models import ModelOptions
from streamlin.settings.scoring import ScoringOptions


@dataclass
class Result:
    batch: Batch
    rejections: list[Rejection]
    rows: np.ndarray
    """The rows of the batch that got a prediction. A late label gets none."""
    labels: np.ndarray
    """The class that each of those rows states, or a negative number."""
    margins: np.ndarray
    """By model, row and column."""
    models: dict[str, ModelOptions]
    classes: list[str] | None
    """None in a binary task."""

    @property
    def labelled(self) -> int:
        return int((self.labels >= 0).sum())

    def mistakes(self) -> dict[str, int]:
        """Each model's mistakes on the rows that state their label."""
        wrong = {name: self._decisions(name) != self.labels for name in self.models}
        return {name: int(rows[self.labels >= 0].sum()) for name, rows in wrong.items()}

    def table(self, model: str | None = None) -> pa.Table:
        """The predictions of a model, by default the served one. What is unknown is null."""
        name = model or next(iter(self.models))
        margins, predictions = self._margins(name), self._decisions(name)
        scores = probabilities = activate(margins.copy()).max(axis=1)
        if self.models[name].activation != "logistic":
            scores = activate(margins.copy(), self.models[name].activation).max(axis=1)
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

    def _margins(self, name: str) -> np.ndarray:
        return self.margins[list(self.models).index(name)]

    def _decisions(self, name: str) -> np.ndarray:
        return decisions(self._margins(name), self.models[name].threshold)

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


class HeldOut:
    """Scores over the results of `Pipeline.predict`, which itself counts nothing."""

    def __init__(self) -> None:
        self._tallies: Tallies | None = None
        self._last: Result | None = None

    def add(self, result: Result) -> None:
        _, rows, columns = result.margins.shape
        cuts = [logit(options.threshold) for options in result.models.values()]
        self._tallies, self._last = (
            self._tallies or Tallies(ScoringOptions(), cuts, columns),
            result,
        )
        verdicts = np.concatenate([np.zeros((GUESSERS, rows, columns)), result.margins])
        self._tallies.count(verdicts, result.labels, np.empty(rows))

    def scores(self) -> dict[str, Scores]:
        if not self._tallies or not self._last:
            return {}
        tallies = zip(self._last.models, self._tallies.lifetime()[GUESSERS:], strict=True)
        return {name: scores_of(tally, self._last.classes, True) for name, tally in tallies}
