"""The half of the pipeline that only reads the models. Any thread may use it."""

from typing import NamedTuple

import numpy as np

from streamlin.events.batch import Batch, Rejection
from streamlin.events.decode.decoder import Decoder
from streamlin.events.examples import REJECTED, UNLABELLED, Examples
from streamlin.events.limits import MAX_CROSSED
from streamlin.features.encoder import Source
from streamlin.features.naming import named_slots, slot_name
from streamlin.learn.explain import Effects, contributions, largest_weights
from streamlin.learn.learners import Learners
from streamlin.learn.linear.model import Linear
from streamlin.native.arrow import is_valid
from streamlin.pipeline.result import Result
from streamlin.pipeline.turns import Turns
from streamlin.scoring.snapshot import Weight
from streamlin.settings.pipeline import Settings

SLOTS_AT_ONCE = 1 << 15


class Prepared(NamedTuple):
    batch: Batch
    source: Source


class Predictor:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.decoder = Decoder(settings.events)
        self._learners = learners = Learners(settings)
        self._options = {name: model.options for name, model in learners.models.items()}
        self._turns = Turns()

    def prepare(self, batch: Batch | Prepared) -> Prepared:
        """The work that needs no state, for a thread that reads ahead."""
        if isinstance(batch, Prepared):
            return batch
        encoder = self._learners.encoder
        source = encoder.tokenise(batch.cells)
        if len(rows := encoder.overcrossed(source)):
            fault = ("too_large", f"an event may have {MAX_CROSSED:,} features to multiply")
            return self.prepare(batch.without(dict.fromkeys(rows.tolist(), fault)))
        return Prepared(batch, source)

    def predict(self, batch: Batch | Prepared, served_only: bool = False) -> Result:
        """Score events without learning or counting: with every model, or only the first."""
        batch, source = self.prepare(batch)
        with self._turns:
            labels = self._learners.labels.encode_known(batch)
            parts = self._uncounted(batch, source, self._unlabelled(source), served_only)
            return self._result(batch, batch.rejections, labels, parts)

    def _unlabelled(self, source: Source) -> Examples:
        rows = len(source[2].stated)
        labels = np.full(rows, UNLABELLED, np.int32)
        return self._learners.encoder.examples(source, labels, np.ones(rows), np.zeros(rows, bool))

    def _uncounted(
        self, batch: Batch, source: Source, examples: Examples, served_only: bool = False
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Run the models on all but the late labels, which have nothing to join here."""
        is_late = ~source[2].stated & is_valid(batch.ids) & is_valid(batch.labels)
        examples = examples._replace(labels=np.where(is_late, REJECTED, examples.labels))
        rows, parts = np.arange(len(batch)), []
        for place, part, margins in self._learners.test_then_train(examples, 0, served_only):
            predicted = part.labels != REJECTED
            parts.append((rows[place][predicted], margins[:, predicted]))
        return parts

    def _result(
        self,
        batch: Batch,
        rejections: list[Rejection],
        labels: np.ndarray,
        parts: list[tuple[np.ndarray, np.ndarray]],
    ) -> Result:
        nothing = np.empty(0, np.int64), np.empty((len(self._options), 0, self._learners.columns))
        rows = np.concatenate([rows for rows, _ in parts or [nothing]])
        margins = np.concatenate([margins for _, margins in parts or [nothing]], axis=1)
        margins = np.ascontiguousarray(margins)
        return Result(
            batch, rejections, rows, labels[rows], margins, self._options, self._classes()
        )

    def _classes(self) -> list[str] | None:
        return list(self._learners.labels.classes) if self._learners.multiclass else None

    def strongest(self, count: int) -> list[Weight]:
        """The largest weights of the served model. Learning goes on between blocks of them."""
        model, encoder = next(iter(self._learners.models.values())), self._learners.encoder
        if not isinstance(model, Linear):
            return []
        with self._turns:
            slots = named_slots(encoder)
        effects: Effects = []
        for start in range(0, len(slots), SLOTS_AT_ONCE):
            with self._turns:
                effects += largest_weights(model, encoder, slots[start:][:SLOTS_AT_ONCE], count)
        return self._named(sorted(effects, key=lambda effect: -abs(effect[2]))[:count])

    def explain(self, batch: Batch, count: int) -> list[list[Weight]]:
        """For each event, the features that moved the served model's deciding margin most."""
        model, encoder = next(iter(self._learners.models.values())), self._learners.encoder
        source, found = self.prepare(batch).source, []
        if not isinstance(model, Linear):
            return [[] for _ in source[2].stated]
        with self._turns:
            for part, inputs in encoder.inputs(self._unlabelled(source), len(batch)):
                margins = np.empty((len(part.labels), self._learners.columns))
                model.test_then_train(part, inputs, margins)
                for row, column in enumerate(margins.argmax(axis=1).tolist()):
                    found.append(contributions(model, encoder, (inputs, row), column, count))
        return [self._named(effects) for effects in found]

    def _named(self, effects: Effects) -> list[Weight]:
        encoder, classes = self._learners.encoder, self._classes()
        return [
            Weight(slot_name(encoder, slot), effect, classes[column] if classes else None)
            for slot, column, effect in effects
        ]
