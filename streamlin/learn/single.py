"""One event through the stages of `Learners` in one call, as calls cost more than an event does."""

import itertools
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.types import TypeRef

from streamlin.events.cells import Cells
from streamlin.events.decode import flatten
from streamlin.events.decode.flatten import DONE, NOT_PLAIN, OUT_OF_ROOM, Walk, flatten_event
from streamlin.events.examples import Examples
from streamlin.events.limits import MAX_CROSSED
from streamlin.events.values import may_be_spelled_date
from streamlin.features.directory import look_up
from streamlin.features.encoder import EVENT_ROOM, Encoder
from streamlin.features.expand import expand
from streamlin.features.fields import Fields, describe_fields
from streamlin.features.inputs import Inputs
from streamlin.features.tokenise import Tokenised, fill_tokens, write_sides
from streamlin.features.tokens import Tokens
from streamlin.features.words import normal_form
from streamlin.learn.linear.kernel import test_then_train
from streamlin.learn.linear.model import Linear
from streamlin.native.arrow import join_text
from streamlin.native.compile import as_int, kernel
from streamlin.native.pinning import PINNED_BYTES, pin, read_pinned
from streamlin.native.text import is_ascii

VALUES, TEXT_BYTES, NAMES = MAX_CROSSED, 1 << 14, 1 << 14
"""Larger events take the batch path, which checks the limits."""
NOT_NORMAL = -1


class Buffers(NamedTuple):
    walk: Walk
    source: Tokenised
    adds: np.ndarray
    examples: Examples
    inputs: Inputs
    margins: np.ndarray


@kernel
def _test_then_train_one(
    blob: np.ndarray, label: int, weight: float, memory: Any, kind: Any
) -> int:
    """With an empty blob, go on with the last event, whose text has now been normalised."""
    buffers, (rules, tables, space, mixer), (model, stamps, batch) = read_pinned(memory, kind)
    walk, (cells, normal, fields, tokens), adds, examples, inputs, margins = buffers
    if len(blob):
        outcome = flatten_event(blob, as_int(0), np.uint64(0), walk, cells, as_int(0))
        if outcome != DONE:
            return outcome
        for value in range(cells.starts[1]):
            start, end = as_int(cells.offsets[value]), as_int(cells.offsets[value + 1])
            if may_be_spelled_date(cells.text, start, end):
                return NOT_PLAIN
        if not is_ascii(cells.text, as_int(0), as_int(cells.offsets[cells.starts[1]])):
            return NOT_NORMAL
        normal = cells
    repeats = 4
    while repeats < min(
        8 * normal.offsets[cells.starts[1]] + 4 * cells.starts[1], len(tokens.repeats)
    ):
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
    look_up(tables, source, adds, examples)
    if not expand(space, mixer, examples, inputs):
        return OUT_OF_ROOM
    test_then_train(model, stamps, batch, (inputs, examples.labels, examples.weights), margins)
    return DONE


class Single:
    """Bound to the model's arrays as they are: make another when the model is widened."""

    def __init__(self, encoder: Encoder, linear: Linear, columns: int) -> None:
        self.state = linear.state
        self.margins, self._rules = np.empty((1, columns)), encoder.reader.rules
        tokens = Tokens.empty(np.zeros(1, bool), VALUES, EVENT_ROOM, EVENT_ROOM)
        cells, normal = (Cells.empty(1, VALUES, TEXT_BYTES, NAMES, 32 * NAMES) for _ in range(2))
        examples = Examples(
            tokens.starts,
            np.empty(EVENT_ROOM, np.int32),
            np.empty(EVENT_ROOM),
            np.empty(1, np.int32),
            np.empty(1),
            np.empty(MAX_CROSSED if encoder.crosses else 0, np.int64),
        )
        self._buffers = Buffers(
            Walk.empty(NAMES),
            Tokenised(cells, normal, Fields.empty(NAMES, VALUES), tokens),
            np.empty(1, bool),
            examples,
            encoder.new_inputs(1, 2 * EVENT_ROOM),
            self.margins,
        )
        features = self._rules, (encoder.numbers, encoder.categories), encoder.space, encoder.mixer
        self._state = self._buffers, features, (linear.state, linear.stamps, linear.batch)
        self._memory, self._nothing = np.empty(PINNED_BYTES // 8), np.frombuffer(b"", np.uint8)
        pin(self._memory, self._state)
        kinds = tuple(map(numba.typeof, (self._nothing, 0, 0.0, self._memory)))
        # The compiled function itself, which does not look at its arguments' types again.
        self._call = _test_then_train_one.compile((*kinds, TypeRef(numba.typeof(self._state))))

    def test_then_train(self, event: Any, label: int, weight: float) -> bool:
        """Leave the event's margins in `margins`. Return False if it needs the batch path."""
        blob = np.frombuffer(flatten.encode(event), np.uint8)
        outcome = self._call(blob, label, weight, self._memory, None)
        if outcome == NOT_NORMAL and self._normalise():
            outcome = self._call(self._nothing, label, weight, self._memory, None)
        if outcome == OUT_OF_ROOM:  # Perhaps the names of earlier events have used it up.
            self._buffers.walk.names[:] = self._buffers.source.fields.sizes[:] = 0
        return outcome == DONE

    def _normalise(self) -> bool:
        cells, normal, _, _ = self._buffers.source
        ends = cells.offsets[: cells.starts[1] + 1].tolist()
        whole, flags = cells.text[: ends[-1]].tobytes(), self._rules.everywhere
        strings = (whole[start:end].decode() for start, end in itertools.pairwise(ends))
        offsets, text = join_text(normal_form(string, flags) for string in strings)
        if len(text) > TEXT_BYTES:
            return False
        normal.offsets[: len(offsets)], normal.text[: len(text)] = offsets, text
        return True
