"""river classifiers on the same features and kernel as the service."""

import math
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa
from river import base

from streamlin.errors import UserError
from streamlin.estimators.engine import Engine
from streamlin.estimators.options import (
    DEFAULTS,
    LINEAR_DEFAULTS,
    set_options,
    settings_of,
    takes_options,
)
from streamlin.estimators.tables import Table
from streamlin.estimators.targets import checked_weights
from streamlin.learn.decisions import activate, decisions, logistic
from streamlin.learn.learners import renamed
from streamlin.learn.losses import LOSSES
from streamlin.settings.models import ModelOptions
from streamlin.settings.pipeline import Settings
from streamlin.state import format1
from streamlin.state.checkpoint import upgraded
from streamlin.state.folder import WAITING
from streamlin.state.store import read_state


class RiverClassifier(base.MiniBatchClassifier):
    """What the classes share, whichever model they run."""

    _OPTIONS: ClassVar[dict[str, Any]]

    def __init__(self, model: str, options: dict[str, Any]) -> None:
        set_options(self, options, self._OPTIONS)
        self._hold(Engine(settings_of(model, {name: vars(self)[name] for name in self._OPTIONS})))

    def _hold(self, engine: Engine) -> None:
        # river measures every array that it can reach, used or not, but looks into no function.
        self._engine = lambda: engine

    def __sizeof__(self) -> int:
        return _array_bytes(self._engine().freeze())

    @classmethod
    def _arguments_for(cls, saved: ModelOptions) -> dict[str, Any] | None:
        """What the class takes beside its options, to be a saved model; None if it cannot be."""
        raise NotImplementedError

    @property
    def _multiclass(self) -> bool:
        return self._engine().is_multiclass

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of the columns that a multiclass model's scores have."""
        return self._engine().classes

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        self._engine().learn_one(x, y, w)

    def predict_proba_one(self, x: Any, **unused: Any) -> dict[Any, float]:
        engine = self._engine()
        if not engine.is_multiclass:
            margin, labels = engine.margins_of_one(x, np.ndarray.item), engine.labels
            positive = 1 / (1 + math.exp(700 if margin < -700 else -margin))
            return {labels.get(0, False): 1 - positive, labels.get(1, True): positive}
        shares = engine.margins_of_one(x, activate).tolist()[0]
        return dict(zip(engine.classes, shares, strict=False)) if any(shares) else {}

    def predict_one(self, x: Any, **unused: Any) -> Any:
        (code,) = self._engine().margins_of_one(x, self._decisions)
        return [*self.classes, None][code]

    def _decisions(self, margins: np.ndarray) -> np.ndarray:
        return decisions(margins, float(self._engine().settings.learner.threshold))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """The same as `learn_one` for each row in turn."""
        self._learn(X, y, w)

    def predict_proba_many(self, X: Any) -> Any:
        """A column for each of `classes`: a frame like X or, if X is no frame, an array."""
        shares, classes = activate(self._engine().margins(Table.of(X))), self.classes
        shares = shares[:, : len(classes)] if self._multiclass else np.c_[1 - shares, shares]
        if not hasattr(X, "columns"):
            return shares
        from river.utils.dataframe import into_frame, to_native_frame

        return to_native_frame(shares, like=into_frame(X), columns=classes)

    def predict_many(self, X: Any) -> Any:
        """A label for each row: a series to go with X or, if X is no frame, an array."""
        codes, classes = self._decisions(self._engine().margins(Table.of(X))), self.classes
        classes += [None] if codes.min(initial=0) < 0 else []
        labels = np.array(classes, None if len({*map(type, classes)}) == 1 else object)[codes]
        if not hasattr(X, "columns"):
            return labels
        from river.utils.dataframe import into_frame, to_native_series

        return to_native_series(labels, name=None, like=into_frame(X))

    def test_then_train(self, X: Any, y: Any, weights: Any = None) -> np.ndarray:
        """Score each row, then learn from it. A row whose label is missing is only scored.

        Returns a score a row or, for a multiclass model, a column for each of `classes`.
        """
        return self._scores(self._learn(X, y, weights))

    def predict_scores(self, X: Any) -> np.ndarray:
        """Scores as from `test_then_train`, but those that last. Nothing is learned."""
        return self._scores(self._engine().margins(Table.of(X)))

    def _learn(self, X: Any, y: Any, weights: Any) -> np.ndarray:
        engine, table = self._engine(), Table.of(X)
        if len(y) != len(table):
            raise UserError(f"X has {len(table)} rows, y {len(y)}")
        weights = None if weights is None else checked_weights(weights, len(table))
        return engine.margins(table, engine.codes(y), weights)

    def _scores(self, margins: np.ndarray) -> np.ndarray:
        scores = activate(margins, self._engine().settings.learner.activation)
        return scores[:, : len(self.classes)] if self._multiclass else scores[:, 0]

    def weight_table(self, count: int | None = None) -> pa.Table:
        """The `count` largest weights, or all of them and then the bias."""
        return self._engine().weight_table(count)

    def curve_table(self, count: int | None = None) -> pa.Table:
        """What a number adds to the margin over its usual range, for the `count` that add most."""
        return self._engine().curve_table(count)

    def save(self, folder: str | Path) -> None:
        """Write a checkpoint, which `load` and every command's --state can read."""
        self._engine().save(folder)

    @classmethod
    def load(cls, folder: str | Path, model: str | None = None) -> Self:
        """Read a model from a checkpoint: the one named, or else the first that fits this class."""
        state = read_state(folder)
        settings = Settings.of(state["settings"])
        for name in settings.run.model:
            options = settings.model(name)
            if model in (None, name) and (arguments := cls._arguments_for(options)) is not None:
                saved = settings.flat() | msgspec.structs.asdict(options)
                if isinstance(options.threshold, str):
                    saved["threshold"] = float(logistic(state["parts"]["thresholds"][name]["cut"]))
                saved["categorical"] += saved["declared_categories"]
                saved["time"] = saved["time"] if settings.entities.names else None
                loaded = cls(**arguments, **{option: saved[option] for option in cls._OPTIONS})
                own = loaded._engine().settings
                learned = renamed(state["parts"], name, own.run.model[0])
                labels = state.get("python_labels", ())
                loaded._hold(Engine(own, learned, labels, Path(folder) / WAITING))
                loaded._engine().stop_following()
                return loaded
        raise UserError(
            f"{folder} has no such {cls.__name__}: it has {', '.join(settings.run.model)}"
        )

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """With `include_attributes`, the clone knows what this model has learned."""
        clone = super().clone(new_params)
        if include_attributes:
            old, new = (type(self)(**one._get_params())._engine().settings for one in (self, clone))
            clone._hold(self._engine().changed(old.flat(), new.flat()))
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {"options": self._get_params()} | self._engine().freeze()

    def __setstate__(self, saved: dict[str, Any]) -> None:
        state = upgraded(saved["state"])
        options = {name: one for name, one in saved["options"].items() if name != "as_written"}
        if "keep_case" not in options:  # A pickle of format 1.
            options |= {name: state["settings"][name] for name in format1.learners.SET_BY_UPGRADE}
        vars(self).update(self._OPTIONS | options)
        self._hold(Engine(Settings.of(state["settings"]), state["parts"], saved["labels"]))


class LinearClassifier(RiverClassifier):
    """A linear classifier with any of the losses. Keyword arguments mirror the options.

    >>> model = LinearClassifier("hinge")
    >>> for x, y in [({"colour": "red"}, True), ({"colour": "blue"}, False)] * 5:
    ...     model.learn_one(x, y)
    >>> model.predict_one({"colour": "red"})
    True
    """

    _OPTIONS = LINEAR_DEFAULTS
    loss: str

    @takes_options(LINEAR_DEFAULTS)
    def __init__(self, loss: str = "logistic", **options: Any) -> None:
        if loss not in LOSSES:
            raise UserError(f"{loss!r} is not a loss: give one of {', '.join(LOSSES)}")
        self.loss = loss
        super().__init__(loss, options)

    @classmethod
    def _arguments_for(cls, saved: ModelOptions) -> dict[str, Any] | None:
        own = getattr(cls, "loss", None)
        if saved.network or not saved.loss or own not in (None, saved.loss):
            return None
        return {} if own else {"loss": saved.loss}


class LogisticRegression(LinearClassifier):
    """Logistic regression; softmax regression with `multiclass=True`."""

    loss = "logistic"

    @takes_options(LINEAR_DEFAULTS)
    def __init__(self, **options: Any) -> None:
        super().__init__(self.loss, **options)


class Perceptron(LinearClassifier):
    """The perceptron, which learns only from its mistakes and near misses."""

    loss = "perceptron"

    @takes_options(LINEAR_DEFAULTS)
    def __init__(self, **options: Any) -> None:
        super().__init__(self.loss, **options)


class Network(RiverClassifier):
    """Hidden units and small trees, stacked on a logistic regression."""

    _OPTIONS = DEFAULTS

    @takes_options(DEFAULTS)
    def __init__(self, **options: Any) -> None:
        super().__init__("network", options)

    @classmethod
    def _arguments_for(cls, saved: ModelOptions) -> dict[str, Any] | None:
        return {} if saved.network else None


def _array_bytes(state: Any) -> int:
    if isinstance(state, dict | list):
        return sum(map(_array_bytes, state.values() if isinstance(state, dict) else state))
    return state.nbytes if isinstance(state, np.ndarray) else 0
