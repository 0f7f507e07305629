"""A river classifier that runs beside the linear models, on the same events."""

import functools
import importlib
import inspect
import io
import logging
import math
import pickle
from typing import Any

import numpy as np

from streamlin.errors import UserError
from streamlin.events.examples import UNKNOWN, Examples
from streamlin.events.limits import MAX_CLASSES
from streamlin.features.encoder import INPUT_ROWS, Encoder
from streamlin.features.inputs import Inputs, SlotMoves
from streamlin.features.mixing import LARGEST_INPUT
from streamlin.features.naming import entry_name
from streamlin.learn.decisions import SMALLEST_PROBABILITY
from streamlin.learn.horizon import INSTANT, Horizon
from streamlin.parts import Fate, Part, Parts
from streamlin.settings.models import ModelOptions

log = logging.getLogger(__name__)


class _Opaque:
    """A model that has no weights to show or to widen, and whose whole state is one pickle."""

    learning_rate, blends = None, ()

    def effects(self, inputs: Inputs, rows: int, examples: Examples | None, use: int) -> None:
        pass

    def weigh_classes(self, weights: np.ndarray) -> None:
        self._class_weights = weights

    def widen(self, columns: int, moves: SlotMoves) -> None:
        pass


class Challenger(_Opaque):
    """Trees get categories by name, the others one-hot. Trees and naive Bayes need no scaling."""

    rows_at_once = 32

    def __init__(self, options: ModelOptions, encoder: Encoder) -> None:
        from river import naive_bayes, preprocessing

        self.options, self._encoder = options, encoder
        self._name = functools.lru_cache(1 << 16)(lambda entry: _name(encoder, entry))
        self._class_weights = np.ones(MAX_CLASSES)
        self._classifier = _build(str(options.river), options.params)
        self._takes_weights = "w" in inspect.signature(self._classifier.learn_one).parameters
        self._is_tree = hasattr(self._classifier, "nominal_attributes")
        is_bayes = type(self._classifier).__module__.startswith(naive_bayes.__name__)
        scales = encoder.options.scale and not is_bayes and not self._is_tree
        self._scaler = preprocessing.StandardScaler() if scales else None
        # A Gaussian says nothing about a value that is always 1, so categories are counted.
        is_gaussian = isinstance(self._classifier, naive_bayes.GaussianNB)
        self._counter = naive_bayes.MultinomialNB() if is_gaussian else None
        self._learned: set[int] = set()

    def test_then_train(
        self, examples: Examples, inputs: Inputs, margins: np.ndarray, horizon: Horizon = INSTANT
    ) -> None:
        examples = examples.sparse()
        for row, label in enumerate(examples.labels.tolist()):
            items = slice(examples.starts[row], examples.starts[row + 1])
            values = examples.values[items].clip(-LARGEST_INPUT, LARGEST_INPUT)
            event = dict(zip(examples.entries[items].tolist(), values.tolist(), strict=True))
            event.pop(UNKNOWN, None)
            known = {entry: value for entry, value in event.items() if entry in self._learned}
            logs = self._log_probabilities(*self._features(known)) if self._learned else {}
            if margins.shape[1] == 1:
                floor = math.log(SMALLEST_PROBABILITY)
                margins[row] = logs.get(True, floor) - logs.get(False, floor)
            else:
                margins[row] = [logs.get(index, -math.inf) for index in range(margins.shape[1])]
            if label >= 0 and (weight := examples.weights[row] * self._class_weights[label]):
                self._learned.update(event)
                target = label if margins.shape[1] > 1 else label == 1
                self._learn(*self._features(event), target, weight)

    def _features(self, event: dict[int, float]) -> tuple[dict[str, Any], dict[str, Any]]:
        numbers: dict[str, Any] = {}
        others: dict[str, Any] = {}
        for entry, value in event.items():
            name = self._name(entry)
            if entry < self._encoder.layout.numbers:
                numbers[name] = value
            elif not self._is_tree:
                others[name] = 1
            elif "=" in name:
                field, _, others[f"{field}="] = name.partition("=")
        return numbers, others

    def _log_probabilities(
        self, numbers: dict[str, Any], others: dict[str, Any]
    ) -> dict[Any, float]:
        if self._counter is not None:
            logs = self._classifier.joint_log_likelihood(numbers)
            if others:
                counted = self._counter.joint_log_likelihood(others)
                for label in logs:  # Both hold the prior, which must count once.
                    logs[label] += counted[label] - math.log(self._counter.p_class(label))
            return {label: max(value, -1e300) for label, value in logs.items()}
        features = (self._scaler.transform_one(numbers) if self._scaler else numbers) | others
        try:
            probabilities = self._classifier.predict_proba_one(features)
        except NotImplementedError:
            probabilities = {self._classifier.predict_one(features): 1.0}
        return {c: math.log(max(SMALLEST_PROBABILITY, p)) for c, p in probabilities.items()}

    def _learn(
        self, numbers: dict[str, Any], others: dict[str, Any], label: int, weight: float
    ) -> None:
        if self._scaler:
            self._scaler.learn_one(numbers)
            numbers = self._scaler.transform_one(numbers)
        if self._counter is not None:
            self._counter.learn_one(others, label)
            others = {}
        weighted = {"w": float(weight)} if self._takes_weights else {}
        self._classifier.learn_one(numbers | others, label, **weighted)

    def parts(self) -> Parts:
        return {"model": Part.of(Fate.ROLLED_BACK, self)}

    def freeze(self) -> dict[str, Any]:
        state = (self._classifier, self._scaler, self._counter, self._learned)
        return {"pickle": np.frombuffer(pickle.dumps(state), np.uint8)}

    def restore(self, state: dict[str, Any]) -> None:
        """A pickle from another version of river may not load. The rest of the state must."""
        try:
            saved = _RiverUnpickler(io.BytesIO(state["pickle"])).load()
            self._classifier, self._scaler, self._counter, self._learned = saved
        except Exception as error:
            log.warning(
                "%s starts afresh: its pickle does not load (%r)", self.options.river, error
            )


class UnopenedChallenger(_Opaque):
    """A saved challenger that the caller did not name. Its pickle is kept, and never loaded."""

    rows_at_once = INPUT_ROWS

    def __init__(self, options: ModelOptions, name: str) -> None:
        self.options = options
        self._state: dict[str, Any] = {}
        log.info("%s sits out: its pickle is loaded only if --model names it", name)

    def test_then_train(
        self, examples: Examples, inputs: Inputs, margins: np.ndarray, horizon: Horizon = INSTANT
    ) -> None:
        margins[: len(examples.labels)] = math.nan

    def parts(self) -> Parts:
        return {"model": Part.of(Fate.ROLLED_BACK, self)}

    def freeze(self) -> dict[str, Any]:
        return self._state

    def restore(self, state: dict[str, Any]) -> None:
        self._state = state


def _name(encoder: Encoder, entry: int) -> str:
    """A name that no other entry has and that never changes, as that of a shared entry may."""
    return entry_name(encoder, entry, with_votes=False)


class _RiverUnpickler(pickle.Unpickler):
    """Refuses what river's models do not hold. That narrows a pickle's risk; it is no sandbox."""

    MODULES = ("river", "collections", "random", "numpy", "scipy", "functools", "operator")
    BUILTINS = ("dict", "float", "frozenset", "int", "list", "range", "set", "slice", "tuple")

    def find_class(self, module: str, name: str) -> Any:
        is_builtin = module == "builtins" and name in self.BUILTINS
        if not is_builtin and module.split(".")[0].lstrip("_") not in self.MODULES:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of a river model")
        return super().find_class(module, name)


def _build(path: str, params: dict[str, Any]) -> Any:
    from river.base import Classifier

    module, _, name = path.removeprefix("river.").rpartition(".")
    try:
        kind = getattr(importlib.import_module(f"river.{module}"), name)
    except (ImportError, AttributeError):
        kind = None
    if not isinstance(kind, type) or not issubclass(kind, Classifier):
        raise UserError(f"{path!r} is not a river classifier, such as forest.ARFClassifier")
    # Without a nominal attribute, river's trees keep to the numbers of their first event.
    defaults = {"seed": 0, "nominal_attributes": ["="]}
    accepted = inspect.signature(kind).parameters
    try:
        return kind(**{key: defaults[key] for key in defaults if key in accepted} | params)
    except (TypeError, ValueError) as error:
        raise UserError(f"{path}: {error}") from None
