"""river classifiers on the same features and kernel as the service."""

import inspect
import math
import threading
from pathlib import Path
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pyarrow as pa
from river import base

from streamlin.errors import UserError
from streamlin.estimators.tables import as_rows, batches_of, count_rows
from streamlin.events.decode.flatten import plain
from streamlin.events.examples import UNLABELLED
from streamlin.events.limits import LARGEST_WEIGHT, MAX_CLASSES
from streamlin.learn.decisions import NO_CLASS, activate, decisions, logistic
from streamlin.learn.learners import Learners
from streamlin.learn.linear.model import Linear
from streamlin.learn.single import Single
from streamlin.settings.base import respelled
from streamlin.settings.features import FeatureOptions
from streamlin.settings.models import LearnerOptions
from streamlin.settings.pipeline import Settings
from streamlin.state import format1
from streamlin.state.store import Store, read_state

NAME_LISTS = ("ignore", "categorical", "text", "cross")
DEFAULTS = {
    "positive": None,
    "multiclass": False,
    "as_written": False,
    "dates": None,
    **msgspec.structs.asdict(FeatureOptions()),
    **msgspec.structs.asdict(LearnerOptions()),
    **dict.fromkeys([*NAME_LISTS, "class_weight"]),
}
BAD_WEIGHT = "a weight must be a finite number, 0 or more"


def _takes_options(initialiser: Any) -> Any:
    """Spell out **options in the signature, where river and `help` look for the parameters."""
    own = list(inspect.signature(initialiser).parameters.values())[:-1]
    keyword = inspect.Parameter.KEYWORD_ONLY
    options = [inspect.Parameter(name, keyword, default=value) for name, value in DEFAULTS.items()]
    initialiser.__signature__ = inspect.Signature(own + options)
    return initialiser


class LinearClassifier(base.Classifier):
    """A linear classifier with any of the losses. Keyword arguments mirror the options.

    >>> model = LinearClassifier("hinge")
    >>> for x, y in [({"colour": "red"}, True), ({"colour": "blue"}, False)] * 5:
    ...     model.learn_one(x, y)
    >>> model.predict_one({"colour": "red"})
    True
    """

    _LOSS: ClassVar[str | None] = None

    @_takes_options
    def __init__(self, loss: str = "logistic", **options: Any) -> None:
        options = respelled(options)
        if unknown := options.keys() - DEFAULTS.keys():
            raise TypeError(f"{type(self).__name__} has no option {min(unknown)!r}")
        vars(self).update(DEFAULTS | options, loss=loss)
        given = plain({name: value for name, value in options.items() if value is not None})
        for name in NAME_LISTS:
            if name in given:
                names = given[name] if isinstance(given[name], list) else [given[name]]
                given[name] = list(map(str, names))
        self._settings = Settings.of(given | {"model": [loss]})
        if isinstance(self._settings.learner.threshold, str):
            raise UserError("threshold: give a number; a rule follows the scores of a command")
        self._lock = threading.Lock()
        self._learners = Learners(self._settings)
        self._single: Single | None = None
        self._codes: dict[Any, int] = {}
        self._labels: dict[int, Any] = {}
        """Each class as the caller first wrote it."""
        if not isinstance(self._linear, Linear):
            raise UserError(f"{loss!r} is not a loss")

    @property
    def _linear(self) -> Any:
        return self._learners.models[self._settings.run.model[0]]

    @property
    def _multiclass(self) -> bool:
        return self._learners.multiclass

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of the columns that a multiclass model's scores have."""
        names = self._learners.labels.classes if self._multiclass else [False, True]
        return [self._labels.get(code, name) for code, name in enumerate(names)]

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        if not 0 <= w < math.inf:
            raise UserError(BAD_WEIGHT)
        with self._lock:
            try:
                code = self._codes[y]
            except (KeyError, TypeError):
                code = self._code(y)
            self._margins_of_one(x, code, min(w, LARGEST_WEIGHT))

    def predict_proba_one(self, x: Any, **unused: Any) -> dict[Any, float]:
        with self._lock:
            margins = self._margins_of_one(x, UNLABELLED, 0.0)
            if not self._learners.multiclass:
                positive, labels = 1 / (1 + math.exp(min(-margins.item(), 700))), self._labels
                return {labels.get(0, False): 1 - positive, labels.get(1, True): positive}
            known = zip(self.classes, activate(margins.copy())[0].tolist(), strict=False)
            return dict(known) if margins.max() > -math.inf else {}

    def predict_one(self, x: Any, **unused: Any) -> Any:
        with self._lock:
            margins = self._margins_of_one(x, UNLABELLED, 0.0)
            (code,) = decisions(margins, float(self._settings.learner.threshold))
        return None if code == NO_CLASS else self.classes[code]

    def test_then_train(self, X: Any, y: Any, weights: Any = None) -> np.ndarray:
        """Score each row, then learn from it. A row whose label is missing is only scored.

        Returns a score a row or, for a multiclass model, a column for each of `classes`.
        """
        rows = as_rows(X)
        size = count_rows(rows)
        weights = np.broadcast_to(1.0, size) if weights is None else _checked_weights(weights)
        if len(y) != size or weights.shape != (size,):
            raise UserError(f"X has {size} rows, y {len(y)} and the weights {weights.size}")
        with self._lock:
            return self._scores(self._margins(rows, self._all_codes(y), weights))

    def predict_scores(self, X: Any) -> np.ndarray:
        """The scores that `test_then_train` would give, with nothing learned."""
        rows = as_rows(X)
        labels = np.full(count_rows(rows), UNLABELLED, np.int32)
        with self._lock:
            return self._scores(self._margins(rows, labels, np.broadcast_to(0.0, len(labels))))

    def _code(self, label: Any) -> int:
        if isinstance(label, list | tuple | np.ndarray):
            return int(self._all_codes([label])[0])
        if label is None or label != label:
            return UNLABELLED
        code = self._learners.labels.code(label)
        self._labels.setdefault(code, label)
        if len(self._codes) < 4 * MAX_CLASSES:
            self._codes[label] = code
        if self._learners.follow_classes():
            self._single = None
        return code

    def _all_codes(self, labels: Any) -> np.ndarray:
        if np.ndim(labels) == 2:
            labels = _one_hot_places(np.asarray(labels))
        try:
            encoded = pa.array(labels, from_pandas=True).dictionary_encode()
        except pa.ArrowException:  # The labels mix types.
            return np.array(list(map(self._code, labels)), np.int32)
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        codes = [*map(self._code, encoded.dictionary.to_pylist()), UNLABELLED]
        indices = encoded.indices.fill_null(len(codes) - 1)
        return np.array(pa.array(codes, pa.int32()).take(indices))

    def _margins_of_one(self, x: Any, code: int, weight: float) -> np.ndarray:
        learners = self._learners
        learners.make_room(code)
        if self._single is None or self._single.state is not self._linear.state:
            self._single = Single(learners.encoder, self._linear, learners.columns)
        single = self._single
        if single.test_then_train({"x": x}, code, weight):
            return single.margins
        return self._margins([x], np.array([code], np.int32), np.array([weight], np.float64))

    def _margins(self, rows: Any, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        learners = self._learners
        margins = np.empty((len(labels), learners.columns))
        for batch in batches_of(rows):
            for position, _, detail in (prepared := learners.prepare(batch)).batch.rejections:
                raise UserError(f"row {position}: {detail}")
            own = slice(batch.positions[0], batch.positions[-1] + 1)
            prepared.batch.weights = weights[own]
            examples = learners.examples(prepared, labels[own], labels[own] >= 0)
            for place, _, found in learners.test_then_train(examples):
                (margins[own][place],) = found.values()
        return margins

    def _scores(self, margins: np.ndarray) -> np.ndarray:
        scores = activate(margins, self._settings.learner.activation)
        return scores[:, : len(self.classes)] if self._multiclass else scores[:, 0]

    def save(self, folder: str | Path) -> None:
        """Write a checkpoint, which `load` and every command's --state can read."""
        with Store(folder) as store:
            if store.has_checkpoint and "scores" in read_state(folder):
                raise UserError(f"{folder} holds the counts and offsets of a run: save elsewhere")
            state = self.__getstate__()
            labels = plain(state["labels"])
            store.save_state(state["state"] | {"sources": {}, "python_labels": labels})

    @classmethod
    def load(cls, folder: str | Path, model: str | None = None) -> Self:
        """Read a model from a checkpoint: the one named, or else the first that fits this class."""
        state = read_state(folder)
        settings = Settings.of(state["settings"])
        for name in settings.run.model:
            options = settings.model(name)
            if model in (None, name) and options.loss and cls._LOSS in (None, options.loss):
                saved = settings.flat() | msgspec.structs.asdict(options)
                if isinstance(options.threshold, str):
                    saved["threshold"] = float(logistic(state["thresholds"][name]["cut"]))
                loss = {} if cls._LOSS else {"loss": options.loss}
                loaded = cls(**loss, **{option: saved[option] for option in DEFAULTS})
                own = {options.loss: state["learners"]["models"][name]}
                loaded._learners.restore(state["learners"] | {"models": own})
                loaded._labels = dict(state.get("python_labels", ()))
                return loaded
        raise UserError(
            f"{folder} has no such {cls.__name__}: it has {', '.join(settings.run.model)}"
        )

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            learners = self._learners.freeze(self._settings.run.model)
        state = {"settings": self._settings.flat(), "learners": learners}
        return {"options": self._get_params(), "state": state, "labels": [*self._labels.items()]}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        type(self).__init__(self, **saved["options"])
        state = saved["state"]
        if "statistics" in state["learners"]["features"]:
            state = format1.upgraded(state)
            upgraded = {name: state["settings"][name] for name in format1.learners.SET_BY_UPGRADE}
            type(self).__init__(self, **saved["options"] | upgraded)
        self._learners.restore(state["learners"])
        self._labels = dict(saved["labels"])


class LogisticRegression(LinearClassifier):
    """Logistic regression; softmax regression with `multiclass=True`."""

    _LOSS = "logistic"

    @_takes_options
    def __init__(self, **options: Any) -> None:
        super().__init__("logistic", **options)


class Perceptron(LinearClassifier):
    """The perceptron, which learns only from its mistakes and near misses."""

    _LOSS = "perceptron"

    @_takes_options
    def __init__(self, **options: Any) -> None:
        super().__init__("perceptron", **options)


def _checked_weights(weights: Any) -> np.ndarray:
    weights = np.asarray(weights, np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UserError(BAD_WEIGHT)
    return np.minimum(weights, LARGEST_WEIGHT)


def _one_hot_places(labels: np.ndarray) -> np.ndarray:
    if labels.shape[1] == 1:
        return labels[:, 0]
    if ((labels == 1).sum(axis=1) != 1).any() or np.count_nonzero(labels) != len(labels):
        raise UserError("a label that is an array must be one-hot")
    return labels.argmax(axis=1)
