"""One event through the stages of `Learners` in one call, as calls cost more than an event does."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numba
import numpy as np
from numba.core.types import TypeRef

from streamlin.decode.flatten import DONE, OUT_OF_ROOM, Walk, flatten_event
from streamlin.decode.msgpack import encode, read_item
from streamlin.events.cells import Cells
from streamlin.events.examples import UNKNOWN, UNLABELLED, Examples
from streamlin.events.limits import MAX_CROSSED
from streamlin.events.values import may_be_spelled_date
from streamlin.features.directory import look_up
from streamlin.features.encoder import EVENT_ROOM
from streamlin.features.expand import Space, expand
from streamlin.features.fields import FLAGS, TIME, Fields, describe_fields
from streamlin.features.inputs import Inputs
from streamlin.features.tokenise import Tokenised, fill_tokens, write_sides
from streamlin.features.tokens import KIND_BITS, Tokens
from streamlin.features.words import normal_form
from streamlin.learn.horizon import LIVE, Horizon
from streamlin.learn.linear.kernel import test_then_train
from streamlin.learn.linear.model import NO_ROWS, Linear
from streamlin.native.compile import as_int, inline, kernel
from streamlin.native.pinning import PINNED_BYTES, pin, read_pinned
from streamlin.native.text import append_text, is_ascii

if TYPE_CHECKING:
    from streamlin.learn.learners import Learners

VALUES, TEXT_BYTES, NAMES, BLOB_BYTES = MAX_CROSSED, 1 << 14, 1 << 14, 1 << 16
"""Larger events take the batch path, which checks the limits."""
VALUE, START, END, NAME_START, NAME_END = range(5)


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
        text, start, end = (
            cells.text,
            as_int(cells.offsets[value]),
            as_int(cells.offsets[value + 1]),
        )
        if done < len(unusual) and unusual[done, VALUE] == value:
            _, length, _, start = read_item(blob, at)
            text, end, at, done = blob, start + length, start + length, done + 1
        normal.offsets[value + 1] = size = append_text(text, start, end, normal.text, size)


@inline
def _is_understood(space: Space, source: Tokenised, examples: Examples) -> bool:
    """Whether a feature has an entry of its own, and the time, if any, could be read."""
    (cells, _, fields, tokens), is_known, lacks_time = source, False, False
    for field in cells.fields[: cells.starts[1]]:
        lacks_time |= fields.facts[field, FLAGS] & TIME != 0
    for item in range(tokens.starts[1]):
        entry, table = as_int(examples.entries[item]), 0
        if entry >= space.layout.numbers:
            entry, table = entry - space.layout.numbers, 1
        if fields.facts[tokens.origins[tokens.items[item]] >> KIND_BITS, FLAGS] & TIME:
            lacks_time = False
        else:
            is_known |= UNKNOWN < entry < len(space.tables[table].keys)
    return is_known and not lacks_time


@inline
def _run_linear(linear: Any, buffers: Buffers) -> None:
    """A function of its own, since only a test of an argument for None is compiled away."""
    if linear is not None:
        state, stamps, batch, earlier, horizon, no_rows = linear
        examples = buffers.inputs, buffers.examples.labels, buffers.examples.weights, horizon
        test_then_train(state, stamps, batch, earlier, examples, buffers.margins, no_rows)


@kernel
def _test_then_train_one(respelled: int, label: int, weight: float, memory: Any, kind: Any) -> int:
    """Return DONE, a fault, or minus the number of unusual values. Once those are `respelled`, a
    second call goes on with the same event."""
    buffers, (rules, space, mixer), linear = read_pinned(memory, kind)
    blob, unusual, walk, (cells, normal, fields, tokens), adds, examples, inputs = buffers[:7]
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
    tokens = Tokens(*tokens[:-2], tokens.repeats[:repeats], tokens.counts)  # type: ignore[call-arg]
    tokens.repeats[:], tokens.ranges[: cells.starts[1]], tokens.stated[0] = 0, 0, False
    source = Tokenised(cells, normal, fields, tokens)
    describe_fields(cells, as_int(walk.names[-1]), rules, fields)
    if fill_tokens(source, as_int(1)) or (len(examples.sides) and tokens.starts[1] > MAX_CROSSED):
        return OUT_OF_ROOM
    if len(examples.sides):
        write_sides(source, examples.sides[: tokens.starts[1]])
    adds[0], examples.labels[0], examples.weights[0] = label >= 0, label, weight
    look_up(space.tables[:2], source, adds, examples)
    buffers.is_understood[0] = label < 0 and _is_understood(space, source, examples)
    if not expand(space, mixer, examples, inputs):
        return OUT_OF_ROOM
    _run_linear(linear, buffers)
    return DONE


class Single:
    """Bound to the served model's arrays as they are: make another when it no longer `fits`.

    A linear model runs inside the kernel, and any other after it.
    """

    def __init__(self, learners: "Learners", use: int = LIVE) -> None:
        """`use` names the blend that predicts."""
        encoder, model = learners.encoder, learners.models[learners.served]
        self._horizon, self._bound_to = Horizon(use), learners.shape
        self._learners, self._rules = learners, encoder.reader.rules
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
        self._blob, self._text, self._names = (
            buffers.blob.data,
            cells.text.data,
            cells.name_text.data,
        )
        linear = (*model.arrays, self._horizon, NO_ROWS) if type(model) is Linear else None
        self._other_model = None if linear else model
        features = self._rules, encoder.space, encoder.mixer
        self._state, self._memory = (buffers, features, linear), np.empty(PINNED_BYTES // 8)

    def load(self) -> "Single":
        """Call it once, before the first event. It reads no state, and may take long."""
        # The compiled functions themselves, which do not look at their arguments' types again.
        memory, state = numba.typeof(self._memory), numba.typeof(self._state)
        pin.compile((memory, state))(self._memory, self._state)
        kinds = numba.int64, numba.int64, numba.float64, memory, TypeRef(state)
        self._call = _test_then_train_one.compile(kinds)
        return self

    def fits(self) -> bool:
        return self._bound_to == self._learners.shape

    @property
    def is_understood(self) -> bool:
        """Of the last event with no label. If not, the batch path may reject it."""
        return self._buffers.is_understood.item()

    def test_then_train(self, event: Any, label: int = UNLABELLED, weight: float = 0.0) -> bool:
        """Leave the event's margins in `margins`. Return False if it needs the batch path."""
        blob, respelled = encode(event), 0
        while (size := len(blob)) <= BLOB_BYTES:
            self._blob[:size] = blob
            outcome = self._call(respelled, label, weight, self._memory, None)
            if outcome == DONE:
                if self._other_model:
                    buffers = self._buffers
                    self._other_model.test_then_train(
                        buffers.examples, buffers.inputs, self.margins, self._horizon
                    )
                if label >= 0:
                    self._learners.version += 1
                return True
            if outcome == OUT_OF_ROOM:  # Perhaps the names of earlier events have used it up.
                self._buffers.walk.names[:] = self._buffers.source.fields.sizes[:] = 0
            if outcome > 0 or not (spellings := self._spellings(-outcome)):
                break
            blob, respelled = encode(spellings), -outcome
        return False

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
