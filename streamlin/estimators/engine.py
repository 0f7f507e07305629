"""One model with its features, and no scores: what river's and scikit-learn's classes wrap."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streamlin import parts
from streamlin.decode.msgpack import plain
from streamlin.errors import UserError
from streamlin.estimators.bare_matrix import first_bare_row, run_bare
from streamlin.estimators.known_fields import KnownFields
from streamlin.estimators.tables import Table
from streamlin.estimators.targets import BAD_WEIGHT, distinct_labels
from streamlin.events.examples import UNLABELLED
from streamlin.events.limits import LARGEST_WEIGHT, MAX_CLASSES
from streamlin.learn.horizon import LASTING, LIVE
from streamlin.learn.learners import COLUMNS_AT_ONCE, Prepared
from streamlin.learn.single import Single
from streamlin.pipeline.one_event import add_time
from streamlin.pipeline.predictor import Predictor
from streamlin.read_ahead import ahead
from streamlin.settings.base import Given
from streamlin.settings.pipeline import Settings
from streamlin.state.checkpoint import upgraded
from streamlin.state.store import Store, read_state

WEIGHTS = pa.schema({"feature": pa.string(), "label": pa.string(), "weight": pa.float64()})
CURVES = pa.schema(
    {"feature": pa.string(), "label": pa.string(), "value": pa.float64(), "effect": pa.float64()}
)
ALL = 1 << 40
PARTS_WORTH_A_THREAD = 3


class Engine(Predictor):
    """Any thread may use it; its calls take turns."""

    def __init__(
        self,
        settings: Settings,
        learned: dict[str, Any] | None = None,
        labels: Iterable[Any] = (),
        folder: Path | None = None,
    ) -> None:
        """`folder` has the files that were saved with what was `learned`."""
        self._lock = threading.RLock()
        self.labels: dict[int, Any] = dict(labels)
        """Each class as the caller first wrote it."""
        self._codes: dict[Any, int] = {}
        self._start(settings, learned, folder)

    def _start(
        self, settings: Settings, learned: dict[str, Any] | None, folder: Path | None = None
    ) -> None:
        super().__init__(settings, folder)
        if learned:
            parts.restore(self._learners.parts(), learned)
        if self.entities and folder:
            self.entities.history.leave_folder()
        self._takes_single = Single.serves(self._learners)
        self.is_multiclass = settings.events.multiclass
        self._fields = KnownFields(self._learners.encoder)
        self._single: Single | None = None
        self._highest_code = COLUMNS_AT_ONCE - 1
        """The model is known to have room for this class."""
        self._fitting_types: set[type] = set()
        """The types of single events that have been found to name fields as the model does."""

    @property
    def classes(self) -> list[Any]:
        names = self._learners.labels.classes if self.is_multiclass else [False, True]
        return [self.labels.get(code, name) for code, name in enumerate(names)]

    def codes(self, labels: Any) -> np.ndarray:
        """The class of each label, which is added if it is new."""
        distinct, indices = distinct_labels(labels)
        with self._lock:
            return np.array([*map(self._code, distinct), UNLABELLED], np.int32).take(indices)

    def _code(self, label: Any) -> int:
        try:
            return self._codes[label]
        except (KeyError, TypeError):
            if isinstance(label, list | tuple | np.ndarray):
                return int(self.codes([label])[0])
        if label is None or str(label == label) != "True":  # NaN, or pandas' NA.
            return UNLABELLED
        code = self._learners.labels.code(label)
        self.labels.setdefault(code, label)
        if len(self._codes) < 4 * MAX_CLASSES:
            self._codes[label] = code
        if self._learners.follow_classes():
            self._single = None
        return code

    def learn_one(self, x: Any, y: Any, weight: float) -> None:
        if not 0 <= weight < math.inf:
            raise UserError(BAD_WEIGHT)
        with self._lock:
            if (code := self._code(y)) >= COLUMNS_AT_ONCE and self._learners.make_room(code):
                self._single = None
            self._run_one(x, code, weight if weight < LARGEST_WEIGHT else LARGEST_WEIGHT, True)

    def margins_of_one(self, x: Any, read: Callable[[np.ndarray], Any]) -> Any:
        """What `read` makes of them, before the next event takes their place."""
        with self._lock:
            if type(x) not in self._fitting_types and self._fields:
                if complaint := self._fields.about_event(x):
                    raise UserError(complaint)
                self._fitting_types.add(type(x))
            return read(self._run_one(x, UNLABELLED, 0.0, False))

    def _run_one(self, x: Any, code: int, weight: float, is_input: bool) -> np.ndarray:
        if self._takes_single and (event := self._single_event(x)):
            single = self._single = self._single or Single(self._learners).load()
            if single.test_then_train(event, code, weight, is_input):
                return single.margins
            self._single = single if single.fits() else None
        margins = np.empty((1, self._learners.columns))
        prepared = self._prepared(Table([x]), np.array([weight], float), is_input, slice(0, 1))
        self._run(prepared, np.array([code], np.int32), margins, is_input, is_single=True)
        return margins

    def _single_event(self, x: Any) -> dict[str, Any] | None:
        """None if it needs the batch path, as the first event does that sets up the entities."""
        if self.entities and not self.entities.has_begun:
            return None
        if not (name := self.settings.events.time):
            return {"x": x}
        event = {"x": dict(x) if isinstance(x, dict) else {}}
        return event if add_time(event, name, plain(event["x"].pop(name, None))) else None

    def margins(
        self, table: Table, codes: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Each row's margins, from before it is learned. Without `codes` nothing is learned,
        and the margins are those that last."""
        is_input = codes is not None
        codes = np.full(len(table), UNLABELLED, np.int32) if codes is None else codes
        weights = np.broadcast_to(1.0, len(table)) if weights is None else weights
        highest = int(codes.max(initial=UNLABELLED))
        with self._lock:
            if highest >= 0:
                self._adopt_categories(table.coded)
            if highest > self._highest_code:  # The model may widen on the way.
                self._single = None
            margins = np.empty((len(table), self._learners.columns))
            bare = first_bare_row(self._learners, table, codes)
            self._run_rows(table, range(bare), (codes, weights, margins), is_input)
            if bare < len(table):
                rest, by_row = Table(table.rows[bare:], table.names), (codes, weights, margins)
                with self._learners.background.running():
                    bare += run_bare(self._learners, rest, *(column[bare:] for column in by_row))
                self._run_rows(table, range(bare, len(table)), by_row, is_input)
            self._highest_code = max(self._highest_code, highest)
            return margins

    def _run_rows(
        self, table: Table, rows: range, by_row: tuple[np.ndarray, ...], is_input: bool
    ) -> None:
        (codes, weights, margins), complaint = by_row, None
        learns = bool(codes.max(initial=UNLABELLED) >= 0)
        places = table.parts(rows)
        parts: Iterator[Prepared] = map(partial(self._prepared, table, weights, is_input), places)
        with contextlib.ExitStack() as stack:
            # The model gets a thread if all is numbers, and the reading if there are cells.
            if len(places) >= PARTS_WORTH_A_THREAD and isinstance(table.rows, np.ndarray):
                stack.enter_context(self._learners.background.running())
            if len(places) >= PARTS_WORTH_A_THREAD and not table.is_matrix:
                parts = stack.enter_context(contextlib.closing(ahead(parts, depth=1)))
            for place, prepared in zip(places, parts, strict=True):
                if complaint or not place.start:
                    complaint = self._fields.about_batch(table, prepared.batch, learns)
                if complaint and learns:
                    break
                self._run(prepared, codes[place], margins[place], is_input)
        if complaint:
            raise UserError(complaint)

    def _prepared(
        self, table: Table, weights: np.ndarray, is_input: bool, place: slice
    ) -> Prepared:
        time, decoder = self.settings.events.time, self.input_decoder if is_input else self.decoder
        batch = table.batch(place, (time, decoder) if time else None)
        prepared = self._learners.prepare(batch, is_input)
        for position, _, detail in prepared.batch.rejections:
            raise UserError(f"row {place.start + position}: {detail}")
        prepared.batch.weights = weights[place]
        return prepared

    def _run(
        self,
        prepared: Prepared,
        codes: np.ndarray,
        margins: np.ndarray,
        is_input: bool,
        is_single: bool = False,
    ) -> None:
        """A row of the input joins its entities' past, even if it has no label."""
        self._learners.learn_dates(prepared)
        if self.entities and is_input:
            self.entities.begin()
        examples = self._learners.examples(prepared, codes, codes >= 0)
        if self.entities:
            examples = self.entities.add_past_to_rows(examples, prepared.arrivals, is_input)
        use, in_stream = LIVE if is_input or is_single else LASTING, is_input and not is_single
        for place, _, found in self._learners.test_then_train(
            examples, use=use, in_stream=in_stream
        ):
            self._learners.background.call(np.copyto, margins[place], *found.values())

    def stop_following(self) -> None:
        """Single events get the predictions that last, until the next is learned."""
        self._learners.stop_following()

    def _adopt_categories(self, names: tuple[str, ...]) -> None:
        """Add columns to the `categorical` option, so that their values mean the same in any
        input from now on. What has been learned as a number stays one."""
        features = self.settings.features
        new = [n for n in names if n not in features.categorical and not self._fields.has_number(n)]
        if new:
            features = msgspec.structs.replace(features, categorical=(*features.categorical, *new))
            self._start(msgspec.structs.replace(self.settings, features=features), self._learned())

    def changed(self, old: Given, new: Given) -> "Engine":
        """A copy, which takes the options that differ. One that it cannot take is an error."""
        changes = dict(item for item in new.items() if item not in old.items())
        if "model" in changes:
            raise UserError(f"{new['model'][0]} cannot take the weights of {old['model'][0]}")
        with self._lock:
            return Engine(self.settings.resumed(changes), self._learned(), self.labels.items())

    def weight_table(self, count: int | None) -> pa.Table:
        with self._lock:
            weights = self.strongest(ALL if count is None else count)
            weights += self.biases() if count is None else []
        return self._table([(one.feature, one.label, one.weight) for one in weights], WEIGHTS)

    def curve_table(self, count: int | None) -> pa.Table:
        with self._lock:
            curves = self.learned_curves(ALL if count is None else count)
        points = [
            (curve.feature, curve.label, *point)
            for curve in curves
            for point in zip(curve.values, curve.effects, strict=True)
        ]
        return self._table(points, CURVES)

    def _table(self, rows: list[Any], schema: pa.Schema) -> pa.Table:
        table = pa.table([*zip(*rows, strict=True)] or [()] * len(schema), schema=schema)
        return table if self.is_multiclass else table.drop_columns("label")

    def _learned(self) -> dict[str, Any]:
        return parts.freeze(self._learners.parts())

    def freeze(self) -> dict[str, Any]:
        with self._lock:
            state = {"settings": self.settings.flat(), "parts": self._learned()}
            return {"state": state, "labels": [*self.labels.items()]}

    __getstate__ = freeze

    def __setstate__(self, frozen: dict[str, Any]) -> None:
        state = upgraded(frozen["state"])
        Engine.__init__(self, Settings.of(state["settings"]), state["parts"], frozen["labels"])

    def save(self, folder: str | Path) -> None:
        with Store(folder) as store:
            if store.has_checkpoint and "scores" in read_state(folder)["parts"]:
                raise UserError(f"{folder} holds the counts and offsets of a run: save elsewhere")
            frozen = self.freeze()
            labels = plain(frozen["labels"])
            store.save_state(frozen["state"] | {"sources": {}, "python_labels": labels})
