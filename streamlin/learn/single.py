"""One event through the stages of `Learners` in one call, as calls cost more than an event does."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numba
import numpy as np

from streamlin.decode.flatten import DONE, NOT_PLAIN, OUT_OF_ROOM, TOO_LARGE, Walk, flatten_event
from streamlin.decode.msgpack import encode, read_item
from streamlin.events.cells import Cells
from streamlin.events.examples import UNKNOWN, UNLABELLED, Examples
from streamlin.events.limits import MAX_CROSSED
from streamlin.events.values import may_be_spelled_date, time_of
from streamlin.features.directory import look_up
from streamlin.features.encoder import EVENT_ROOM, Encoder
from streamlin.features.expand import expand
from streamlin.features.fields import FLAGS, TIME, Fields, Rules, describe_fields
from streamlin.features.inputs import Inputs
from streamlin.features.space import Space
from streamlin.features.tokenise import Tokenised, fill_tokens, write_sides
from streamlin.features.tokens import KIND_BITS, Tokens
from streamlin.features.words import normal_form
from streamlin.learn.horizon import LIVE, Horizon
from streamlin.learn.linear.kernel import test_then_train
from streamlin.learn.linear.model import NO_ROWS, Linear
from streamlin.learn.single_entities import Past, add_past
from streamlin.native.compile import as_int, inline
from streamlin.native.pinning import brief_kernel, pinned, read_pinned
from streamlin.native.text import append_text, is_ascii, trim

if TYPE_CHECKING:
    from streamlin.learn.learners import Learners

VALUES, TEXT_BYTES, NAMES, BLOB_BYTES = MAX_CROSSED, 1 << 14, 1 << 14, 1 << 16
"""Larger events take the batch path, which checks the limits."""
VALUE, START, END, NAME_START, NAME_END = range(5)
READ, LOOK_UP, RUN = 1, 2, 4
"""The stages: up to the tokens, from those to the examples, and from there on."""
TOO_MANY_TERMS = 100
_look_up, _expand = inline(look_up.py_func), inline(expand.py_func)
"""A call would copy each of their dozens of arrays' descriptions."""


class Buffers(NamedTuple):
    blob: np.ndarray
    """MessagePack: the event, or the new spellings of its unusual values."""
    unusual: np.ndarray
    """For each value that Python must respell: its index, where its text lies and, if it may be a
    date, where its field's name lies."""
    walk: Walk
    source: Tokenised
    adds: np.ndarray
    examples: Examples
    inputs: Inputs
    margins: np.ndarray
    is_understood: np.ndarray


@inline
def _list_unusual(cells: Cells, unusual: np.ndarray) -> int:
    count, size = 0, as_int(cells.offsets[cells.starts[1]])
    is_all_ascii = is_ascii(cells.text, as_int(0), size)
    for value in range(cells.starts[1] if size else 0):
        start, end = as_int(cells.offsets[value]), as_int(cells.offsets[value + 1])
        may_be_date = may_be_spelled_date(cells.text, start, end)
        if may_be_date or not (is_all_ascii or is_ascii(cells.text, start, end)):
            own, field, count = unusual[count], cells.fields[value], count + 1
            own[VALUE], own[START], own[END] = value, start, end
            own[NAME_START] = cells.name_offsets[field]
            own[NAME_END] = cells.name_offsets[field + may_be_date]
    return count


@inline
def _respell(cells: Cells, unusual: np.ndarray, blob: np.ndarray, normal: Cells) -> None:
    at, done, size = read_item(blob, as_int(0))[3], 0, as_int(0)
    for value in range(cells.starts[1]):
        text = cells.text
        start, end = as_int(cells.offsets[value]), as_int(cells.offsets[value + 1])
        if done < len(unusual) and unusual[done, VALUE] == value:
            _, length, _, start = read_item(blob, at)
            text, end, at, done = blob, start + length, start + length, done + 1
        normal.offsets[value + 1] = size = append_text(text, start, end, normal.text, size)


@inline
def _stated_time(cells: Cells, fields: Fields) -> float:
    """NaN if the event has no time, and infinity if that cannot be read."""
    for value in range(cells.starts[1]):
        if fields.facts[cells.fields[value], FLAGS] & TIME:
            start, end = trim(cells.text, cells.offsets[value], cells.offsets[value + 1])
            seconds, lead = time_of(cells.numbers[value], cells.text, start, end)
            return seconds - lead if math.isfinite(seconds) else math.inf
    return math.nan


@inline
def _has_known_feature(space: Space, source: Tokenised, examples: Examples) -> bool:
    """One with an entry of its own. The hour and the weekday of the time do not count."""
    tokens, facts = source.tokens, source.fields.facts
    for item in range(tokens.starts[1]):
        is_category = as_int(examples.entries[item] >= space.layout.numbers)
        entry = examples.entries[item] - is_category * space.layout.numbers
        is_time = facts[tokens.origins[tokens.items[item]] >> KIND_BITS, FLAGS] & TIME
        if UNKNOWN < entry < len(space.tables[is_category].keys) and not is_time:
            return True
    return False


@inline
def _run_linear(linear: Any, buffers: Buffers) -> None:
    """A function of its own, since only a test of an argument for None is compiled away."""
    if linear is not None:
        state, stamps, batch, earlier, horizon, no_rows = linear
        examples = buffers.inputs, buffers.examples.labels, buffers.examples.weights, horizon
        test_then_train(state, stamps, batch, earlier, examples, buffers.margins, no_rows)


@inline
def _read(buffers: Buffers, rules: Rules, respelled: int) -> int:
    """From the blob to tokens. Return DONE, a fault, or minus the number of unusual values."""
    blob, unusual, walk, (cells, normal, fields, tokens) = buffers[:4]
    if respelled:
        _respell(cells, unusual[:respelled], blob, normal)
    else:
        outcome = flatten_event(blob, as_int(0), np.uint64(0), walk, cells, as_int(0))
        if outcome := outcome or -_list_unusual(cells, unusual):
            return outcome
        normal = cells
    repeats, most = 4, 8 * normal.offsets[cells.starts[1]] + 4 * cells.starts[1]
    while repeats < min(most, len(tokens.repeats)):
        repeats *= 2
    tokens = Tokens(*tokens[:-2], tokens.repeats[:repeats], tokens.counts)
    tokens.repeats[:], tokens.ranges[: cells.starts[1]], tokens.stated[0] = 0, 0, False
    source = Tokenised(cells, normal, fields, tokens)
    describe_fields(cells, as_int(walk.names[-1]), rules, fields)
    sides = buffers.examples.sides
    if fill_tokens(source, as_int(1)) or (len(sides) and tokens.starts[1] > MAX_CROSSED):
        return OUT_OF_ROOM
    if len(sides):
        write_sides(source, sides[: tokens.starts[1]])
    return NOT_PLAIN if math.isinf(_stated_time(cells, fields)) else DONE


@inline
def _source(buffers: Buffers, respelled: int) -> Tokenised:
    cells, normal, fields, tokens = buffers.source
    return Tokenised(cells, normal if respelled else cells, fields, tokens)


@brief_kernel
def _test_then_train_one(
    stages: int, respelled: int, label: int, weight: float, memory: Any, kind: Any
) -> int:
    """Return as `_read` does. Once the unusual values are `respelled`, a second call goes on with
    the same event."""
    buffers, (rules, space, mixer), linear = read_pinned(memory, kind)
    examples, source = buffers.examples, _source(buffers, respelled)
    buffers.adds[0], examples.labels[0], examples.weights[0] = label >= 0, label, weight
    outcome = _read(buffers, rules, respelled) if stages & READ else DONE
    if outcome != DONE or stages == READ:
        return outcome
    if stages & LOOK_UP:
        _look_up(space.tables[:2], source, buffers.adds, examples)
        buffers.is_understood[0] = _has_known_feature(space, source, examples)
    if not _expand(space, mixer, examples, buffers.inputs):
        return TOO_MANY_TERMS
    _run_linear(linear, buffers)
    return DONE


@brief_kernel
def _add_past_to_one(respelled: int, advances: bool, memory: Any, kind: Any) -> bool:
    """Between the two stages. It is a kernel of its own, so that it compiles only once."""
    buffers, tables, past = read_pinned(memory, kind)
    source, buffers.is_understood[0] = _source(buffers, respelled), True
    read = source, buffers.adds, _stated_time(source.cells, source.fields)
    return add_past(past, tables, read, advances, buffers.examples)


def _is_usual(model: Linear, encoder: Encoder) -> bool:
    """A service needs its kernels before it starts, and each kind of model would take its own."""
    is_plain = model.blend is not None and model.stamps is None and model.batch is None
    return is_plain and encoder.mixer is None and encoder.options.basis == "spline"


class Single:
    """Bound to the served model's arrays as they are: make another when it no longer `fits`.

    A linear model usually runs inside the kernel, and any other after it.
    """

    def __init__(self, learners: "Learners", use: int = LIVE) -> None:
        """`use` names the blend that predicts."""
        encoder, model = learners.encoder, learners.models[learners.served]
        self._horizon, self._bound_to = Horizon(use), learners.shape
        self._learners, self._rules = learners, encoder.reader.rules
        self._held: tuple[bytes, int] | None = None
        """The event whose tokens the buffers hold, and how many orders of dates were known."""
        self._respelled = 0
        self.margins = np.empty((1, learners.columns))
        tokens = Tokens.empty(np.zeros(1, bool), VALUES, EVENT_ROOM, EVENT_ROOM)
        cells = Cells.empty(1, VALUES, TEXT_BYTES, NAMES, 32 * NAMES)
        normal = Cells.empty(1, VALUES, TEXT_BYTES + BLOB_BYTES, 0, 0)
        examples = Examples(
            tokens.starts,
            np.empty(EVENT_ROOM, np.int32),
            np.empty(EVENT_ROOM),
            np.empty(1, np.int32),
            np.empty(1),
            np.empty(MAX_CROSSED if encoder.crosses else 0, np.int64),
        )
        self._buffers = buffers = Buffers(
            np.empty(BLOB_BYTES, np.uint8),
            np.empty((VALUES, NAME_END + 1), np.int64),
            Walk.empty(NAMES),
            Tokenised(cells, normal, Fields.empty(NAMES, VALUES), tokens),
            np.empty(1, bool),
            examples,
            encoder.new_inputs(1, 2 * EVENT_ROOM),
            self.margins,
            np.empty(1, bool),
        )
        self._blob, self._text = buffers.blob.data, cells.text.data
        self._names = cells.name_text.data
        linear = None
        if type(model) is Linear and (use == LIVE or _is_usual(model, encoder)):
            linear = *model.arrays, self._horizon, NO_ROWS
        self._other_model = None if linear else model
        features = self._rules, encoder.space, encoder.mixer
        self._state = buffers, features, linear
        if entities := learners.entities:
            with entities.history.lock:
                self._bound_to, past = learners.shape, Past.of(entities, examples, BLOB_BYTES)
            self._past = buffers, encoder.space.tables[:2], past

    @staticmethod
    def serves(learners: "Learners") -> bool:
        return not (learners.entities and learners.encoder.crosses)

    def load(self) -> "Single":
        """Call it once, before the first event. It reads no state, and may take long."""
        kinds = numba.int64, numba.int64, numba.int64, numba.float64
        self._call, self._memory = pinned(_test_then_train_one, kinds, self._state)
        if self._learners.entities:
            self._add_past = pinned(_add_past_to_one, (numba.int64, numba.boolean), self._past)
        return self

    def fits(self) -> bool:
        return self._bound_to == self._learners.shape

    @property
    def is_understood(self) -> bool:
        """Of the last event. If not, the batch path may reject it."""
        return self._buffers.is_understood.item()

    def test_then_train(
        self, event: Any, label: int = UNLABELLED, weight: float = 0.0, is_input: bool = False
    ) -> bool:
        """Leave the event's margins in `margins`. Return False, with nothing changed, if it needs
        the batch path. An event that `is_input` adds to the past of its entities."""
        learners, memory, blob = self._learners, self._memory, encode(event)
        held = blob, learners.dates.orders_known
        if entities := learners.entities:
            if (outcome := self._read(blob, READ, label, weight)) == DONE:
                call, past = self._add_past
                with entities.history.lock:
                    if not (self.fits() and call(self._respelled, is_input, past, None)):
                        return False
                outcome = self._call(RUN, self._respelled, label, weight, memory, None)
        elif label >= 0 and held == self._held:  # An event is often learned once it is predicted.
            outcome = self._call(LOOK_UP | RUN, self._respelled, label, weight, memory, None)
        else:
            outcome = self._read(blob, READ | LOOK_UP | RUN, label, weight)
            self._held = held if outcome == DONE else None
        if outcome != DONE or self._other_model:
            return self._finish(outcome)
        learners.version += label >= 0
        return True

    def _read(self, blob: bytes, stages: int, label: int, weight: float) -> int:
        """Run these stages on a new event, whose unusual values Python respells."""
        self._respelled = 0
        while (size := len(blob)) <= BLOB_BYTES:
            self._blob[:size] = blob
            outcome = self._call(stages, self._respelled, label, weight, self._memory, None)
            if outcome >= 0 or not (spellings := self._spellings(-outcome)):
                return outcome
            blob, self._respelled = encode(spellings), -outcome
        return TOO_LARGE

    def _finish(self, outcome: int) -> bool:
        """For another model than a linear one, or an event that the kernel could not finish."""
        learners, examples, inputs = self._learners, self._buffers.examples, self._buffers.inputs
        if outcome == DONE and self._other_model:
            self._other_model.test_then_train(examples, inputs, self.margins, self._horizon)
            learners.version += int(examples.labels[0] >= 0)
        elif outcome == TOO_MANY_TERMS:
            [(_, _, margins)] = learners.test_then_train(examples, True, use=self._horizon.use)
            self.margins[:] = margins[learners.served]
        elif outcome == OUT_OF_ROOM:  # Perhaps the names of earlier events have used it up.
            self._buffers.walk.names[:] = self._buffers.source.fields.sizes[:] = 0
        return outcome in (DONE, TOO_MANY_TERMS)

    def _spellings(self, count: int) -> list[str]:
        """None at all if a date may teach the order of day and month, as the batch path does."""
        spellings = []
        for _, start, end, name_start, name_end in self._buffers.unusual[:count].tolist():
            text = str(self._text[start:end], "utf-8")
            if name_start < name_end:
                name = str(self._names[name_start:name_end], "utf-8")
                if (date := self._learners.dates.feature(name, text)) is None:
                    return []
                text = date
            spellings.append(text if text.isascii() else normal_form(text, self._rules.everywhere))
        return spellings
