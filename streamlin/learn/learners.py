"""The labels, the features and the models that learn from them: all that a prediction needs."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamlin.errors import UserError
from streamlin.events.examples import Examples, Verdicts
from streamlin.events.labels import Labels
from streamlin.events.limits import MAX_CLASSES
from streamlin.features.encoder import INPUT_ROWS, Encoder
from streamlin.learn.challenger import Challenger
from streamlin.learn.linear.model import Linear
from streamlin.settings.pipeline import Settings

FIRST_COLUMNS = 4
CHALLENGER_ROWS = 32
"""Challengers are slow, and readers wait for the part in hand."""
MARGINS_AT_ONCE = 1 << 17


class Learners:
    def __init__(self, settings: Settings) -> None:
        self.multiclass = settings.events.multiclass
        self.labels = Labels(settings.events)
        self.encoder = Encoder(settings.features, self.multiclass)
        self.columns = FIRST_COLUMNS if self.multiclass else 1
        """The margins that a model writes for an event."""
        self.models: dict[str, Linear | Challenger] = {}
        for name in settings.run.model:
            options = settings.model(name)
            if options.river:
                self.models[name] = Challenger(options, self.encoder)
            else:
                self.models[name] = Linear(options, self.encoder, self.columns)
        self._weighed_classes = -1
        self.follow_classes()

    def follow_classes(self) -> bool:
        """Make room for the classes that the labels now know. Return whether `columns` grew."""
        classes, before = len(self.labels.classes), self.columns
        if classes == self._weighed_classes:
            return False
        if self.multiclass and classes > self.columns:
            self._widen(FIRST_COLUMNS * math.ceil(classes / FIRST_COLUMNS))
        for model in self.models.values():
            weights = np.ones(MAX_CLASSES)
            for label, weight in model.options.class_weight.items():
                if (code := self.labels.weighted_code(label)) is not None:
                    weights[code] = weight
                elif not self.multiclass:
                    raise UserError(
                        f"--class-weight: {label!r} is not 0, 1 or the --positive label"
                    )
            model.weigh_classes(weights)
        self._weighed_classes = classes
        return self.columns > before

    def _widen(self, columns: int) -> None:
        self.columns = columns
        for model in self.models.values():
            model.widen(columns)

    def test_then_train(
        self, examples: Examples, served_only: bool = False
    ) -> Iterator[tuple[slice, Examples, Verdicts]]:
        """Work through the examples, and yield each part's place, the part and its margins."""
        models = dict(list(self.models.items())[: 1 if served_only else None])
        is_slow = any(isinstance(model, Challenger) for model in models.values())
        rows = CHALLENGER_ROWS if is_slow else min(INPUT_ROWS, MARGINS_AT_ONCE // self.columns)
        start = 0
        for part, inputs in self.encoder.inputs(examples, rows):
            margins = {name: np.empty((len(part.labels), self.columns)) for name in models}
            for name, model in models.items():
                model.test_then_train(part, inputs, margins[name])
            yield slice(start, start + len(part.labels)), part, margins
            start += len(part.labels)

    def freeze(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {
            "labels": self.labels.freeze(),
            "features": self.encoder.freeze(),
            "columns": self.columns,
            "models": {name: self.models[name].freeze() for name in names},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.labels.restore(state["labels"])
        if state["columns"] > self.columns:
            self._widen(state["columns"])
        self.encoder.restore(state["features"])
        for name, model in self.models.items():
            model.restore(state["models"][name])
        self._weighed_classes = -1
        self.follow_classes()
