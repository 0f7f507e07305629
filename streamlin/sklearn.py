"""A scikit-learn estimator on the same features and kernel as the service."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from streamlin.decode.columns import numbered_names
from streamlin.errors import UserError
from streamlin.estimators.engine import Engine
from streamlin.estimators.options import DEFAULTS, set_options, settings_of, takes_options, without
from streamlin.estimators.tables import Table
from streamlin.estimators.targets import checked_weights, distinct_labels
from streamlin.events.labels import are_a_pair, spelling
from streamlin.learn.decisions import activate, decisions
from streamlin.settings.pipeline import Settings

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_array, check_random_state, column_or_1d
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "streamlin.sklearn needs scikit-learn 1.6 or later: "
        "run pip install '.[sklearn]' in a checkout of streamlin"
    ) from error

OPTIONS = without(
    DEFAULTS, "positive", "multiclass", "activation", "time", "entity", "entity_megabytes"
)
UNLEARNED_MARGIN = -1e9
"""Of a class that has had no row yet. Other estimators refuse infinities."""


class StreamlinClassifier(ClassifierMixin, BaseEstimator):
    """Any of the models, for tables of numbers, categories, text and gaps.

    `fit` goes through the rows `passes` times: in a random order or, without `shuffle`, as they
    stand. `partial_fit` learns each row once, in order. Other keyword arguments mirror the options.

    >>> X, y = [["red", 1.0], ["blue", None]] * 10, ["stop", "go"] * 10
    >>> StreamlinClassifier().fit(X, y).predict([["red", 2.0]]).tolist()
    ['stop']
    """

    class_weight: Any
    _options_in_use: dict[str, Any]
    _has_sparse_input = False

    @takes_options(OPTIONS)
    def __init__(
        self,
        model: str = "logistic",
        *,
        passes: int = 2,
        shuffle: bool = True,
        random_state: Any = 0,
        **options: Any,
    ) -> None:
        self.model, self.passes = model, passes
        self.shuffle, self.random_state = shuffle, random_state
        set_options(self, options, OPTIONS)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse = inputs.allow_nan = inputs.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_engine")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from nothing but these rows."""
        if not isinstance(self.passes, int | np.integer) or self.passes < 1:
            raise UserError(f"passes: {self.passes!r} is not a whole number, 1 or more")
        for learned in ("_engine", "_has_sparse_input", "feature_names_in_", "n_features_in_"):
            self.__dict__.pop(learned, None)
        table, codes, weights = self._training_rows(X, y, sample_weight, None)
        if not weights.any():
            raise UserError("every row has a weight of zero")
        # Only their ratios count, and the learning rates are for weights of about 1.
        rows, random = np.flatnonzero(weights), check_random_state(self.random_state)
        weights, engine = weights / weights[rows].mean(), self._new_engine()
        for _ in range(self.passes):
            order = random.permutation(rows) if self.shuffle else rows
            engine.margins(table.take(order), codes[order], weights[order])
        self._engine = engine
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on learning. The first call needs `classes`, unless its rows have all of them."""
        if self.class_weight == "balanced":
            raise UserError("class_weight='balanced' needs all rows at once: give a dict")
        rows = self._training_rows(X, y, sample_weight, classes)
        engine = vars(self).get("_engine") or self._new_engine()
        options = self._settings()[0].flat()
        if options != self.__dict__.setdefault("_options_in_use", options):  # By `set_params`.
            engine = self._engine = engine.changed(self._options_in_use, options)
            self._options_in_use = options
        engine.margins(*rows)
        self._engine = engine
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's margin: of the second of two classes, or of each of more."""
        margins = np.maximum(self._margins(X)[:, : len(self.classes_)], UNLEARNED_MARGIN)
        return margins if self._engine.is_multiclass else margins[:, 0]

    def predict_proba(self, X: Any) -> np.ndarray:
        shares = activate(self._margins(X))[:, : len(self.classes_)]
        return shares if self._engine.is_multiclass else np.c_[1 - shares, shares]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Exact even where a probability would round to 0."""
        margins = self.decision_function(X)
        margins = margins if margins.ndim > 1 else np.c_[np.zeros_like(margins), margins]
        return margins - np.logaddexp.reduce(margins, axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        codes = decisions(self._margins(X), float(self._engine.settings.learner.threshold))
        return self.classes_[codes]

    def weight_table(self, count: int | None = None) -> pa.Table:
        """The `count` largest weights, or all of them and then the bias."""
        check_is_fitted(self)
        return self._engine.weight_table(count)

    def curve_table(self, count: int | None = None) -> pa.Table:
        """What a number adds to the margin over its usual range, for the `count` that add most."""
        check_is_fitted(self)
        return self._engine.curve_table(count)

    def save(self, folder: str | Path) -> None:
        """Write a checkpoint, which every command's --state and the river classes can read."""
        check_is_fitted(self)
        self._engine.save(folder)

    def _margins(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._engine.margins(self._table(X, is_first=False))

    def _table(self, X: Any, is_first: bool) -> Table:
        """Columns go by their place, under the names that they first had."""
        if isinstance(X, list) and X and isinstance(X[0], Mapping):
            return Table(X)
        if not hasattr(X, "columns"):
            X = np.array(X, object) if isinstance(X, list | tuple) else X
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        if not X.shape[1]:
            raise UserError("X has no columns")
        validate_data(self, X, reset=is_first, skip_check_array=True)
        names = getattr(self, "feature_names_in_", None)
        # To scikit-learn a zero that a sparse matrix leaves out is a zero like any other.
        is_sparse = hasattr(X, "toarray")
        if is_first:
            self._has_sparse_input = is_sparse
        elif is_sparse and not self._has_sparse_input:
            X, is_sparse = X.toarray(), False
        elif not is_sparse and self._has_sparse_input:
            from scipy import sparse

            X, is_sparse = sparse.csr_array(np.asarray(X, np.float64)), True
        if names is None and not is_sparse:
            names = numbered_names("", X.shape[1])
        return Table.of(X, None if names is None else tuple(names))

    def _training_rows(
        self, X: Any, y: Any, sample_weight: Any, classes: Any
    ) -> tuple[Table, np.ndarray, np.ndarray]:
        """The rows, the place of each label in `classes_`, and the weights."""
        is_first = not self.__sklearn_is_fitted__()
        table, y = self._table(X, is_first), column_or_1d(y, warn=True)
        if len(y) != len(table) or not len(y):
            raise UserError(f"X has {len(table)} rows, y {len(y)}")
        if y.dtype.kind in "fO" and distinct_labels(y)[1].min() < 0:
            raise UserError("y has a missing label: drop such rows")
        check_classification_targets(y)
        if is_first:
            self.classes_ = np.unique(y if classes is None else classes)
            if len(self.classes_) < 2:
                raise UserError("y has one class: give rows of others, or `classes` to partial_fit")
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise UserError(f"classes: the model has {self.classes_.tolist()}")
        if len(unknown := y[~np.isin(y, self.classes_)]):
            raise UserError(
                f"the label {unknown.tolist()[0]!r} is not one of {self.classes_.tolist()}: "
                "give all `classes` to the first partial_fit"
            )
        weights = checked_weights(1 if sample_weight is None else sample_weight, len(y))
        codes = np.searchsorted(self.classes_, y).astype(np.int32)
        if self.class_weight is not None:
            by_class = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
            weights = weights * (by_class / max(by_class.max(), 1))[codes]
        return table, codes, weights

    def _new_engine(self) -> Engine:
        settings, names = self._settings()
        engine, self._options_in_use = Engine(settings), settings.flat()
        engine.codes(names)
        return engine

    def _settings(self) -> tuple[Settings, list[Any]]:
        """The classes have their own names, for a command that goes on from `save`, unless some
        are one label to the commands, as `a` and `A` are."""
        names, options = self.classes_.tolist(), {name: vars(self)[name] for name in OPTIONS}
        is_binary = len(names) == 2
        if len({spelling(name, is_binary) for name in names}) < len(names):
            names = list(range(len(names)))
        is_plain = not is_binary or (are_a_pair(names) and spelling(names[1]) == "1")
        task = {"multiclass": not is_binary, "positive": None if is_plain else str(names[1])}
        return settings_of(self.model, options | task | {"class_weight": None}), names
