"""One event through every stage in one call, since calls cost more than a single event does."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.types import TypeRef

from streamlin.events.batch import ACCENT_BYTE, Cells
from streamlin.events.decode import flatten
from streamlin.events.decode.flatten import DONE, NOT_PLAIN, OUT_OF_ROOM, Walk, flatten_event
from streamlin.events.examples import Examples
from streamlin.events.limits import MAX_CROSSED
from streamlin.features.basis import Inputs, expand
from streamlin.features.directory import look_up
from streamlin.features.encoder import Encoder
from streamlin.features.fields import Fields
from streamlin.features.tokens import Tokens, fill_tokens
from streamlin.learn.linear.kernel import test_then_train
from streamlin.learn.linear.model import Linear
from streamlin.native.compile import intrinsic, kernel

CELLS, TEXT_BYTES, NAMES = MAX_CROSSED, 1 << 14, 1 << 14
"""Larger events take the batch path, which checks the limits."""
TOKENS = CELLS + 2 * TEXT_BYTES
PINNED_BYTES = 8192


class Buffers(NamedTuple):
    walk: Walk
    cells: Cells
    fields: Fields
    tokens: Tokens
    adds: np.ndarray
    examples: Examples
    inputs: Inputs
    margins: np.ndarray


def _pinned_address(context: Any, builder: Any, memory: Any, value: Any, kind: Any) -> Any:
    held = context.get_value_type(kind)
    assert context.get_abi_sizeof(held) <= PINNED_BYTES
    data = context.make_array(memory)(context, builder, value).data
    return builder.bitcast(data, held.as_pointer())


@intrinsic
def _write_pinned(typing_context: Any, memory: Any, state: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], _pinned_address(context, builder, memory, arguments[0], state))

    return numba.void(memory, state), generate


@intrinsic
def _read_pinned(typing_context: Any, memory: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        state = kind.instance_type
        return builder.load(_pinned_address(context, builder, memory, arguments[0], state))

    return kind.instance_type(memory, kind), generate


@kernel
def _pin(memory: np.ndarray, state: Any) -> None:
    """Keep the addresses and shapes of the state's arrays, which take long to read from Python."""
    _write_pinned(memory, state)


@kernel
def _test_then_train_one(
    blob: np.ndarray, label: int, weight: float, memory: Any, kind: Any
) -> int:
    state = _read_pinned(memory, kind)
    (walk, cells, fields, tokens, adds, examples, inputs, margins), rules, tables, space, model = (
        state
    )
    outcome = flatten_event(blob, np.int64(0), np.uint64(0), walk, cells, np.int64(0))
    if outcome != DONE:
        return outcome
    fields = Fields(fields.facts[: walk.names[-1]], *fields[1:])
    size, text_size = 4, cells.offsets[cells.starts[1]]
    for byte in cells.text[:text_size]:
        if byte & 0xFE == ACCENT_BYTE:
            return NOT_PLAIN
    while size < 4 * text_size:
        size *= 2
    tokens = Tokens(*tokens[:-1], tokens.repeats[:size])  # type: ignore[call-arg]
    tokens.repeats[:] = 0
    fill_tokens(cells, np.int64(1), rules, fields, tokens)
    if space.layout.crosses and tokens.starts[1] > MAX_CROSSED:
        return OUT_OF_ROOM
    adds[0], examples.labels[0], examples.weights[0] = label >= 0, label, weight
    look_up(tables, (cells, fields, tokens), adds, examples.entries)
    if not expand(space, examples, inputs):
        return OUT_OF_ROOM
    test_then_train(model, examples, inputs, margins)
    return DONE


class Single:
    """Bound to the model's arrays as they are: make another when the model is widened."""

    def __init__(self, encoder: Encoder, linear: Linear) -> None:
        tokens = Tokens.empty(1, TOKENS, TEXT_BYTES)
        entries, labels = np.empty(TOKENS, np.int32), np.empty(1, np.int32)
        self._buffers = Buffers(
            Walk.empty(NAMES),
            Cells.empty(1, CELLS, TEXT_BYTES, NAMES, 32 * NAMES),
            Fields.empty(NAMES, CELLS),
            tokens,
            np.empty(1, bool),
            Examples(tokens.starts, entries, tokens.values, labels, np.empty(1)),
            Inputs.empty(1, 4 * TOKENS),
            np.empty((1, linear.columns)),
        )
        self.margins = self._buffers.margins
        tables = (encoder.numbers, encoder.categories)
        self._state = (self._buffers, encoder.rules, tables, encoder.space, linear.model)
        self._memory = np.empty(PINNED_BYTES // 8)
        _pin(self._memory, self._state)
        kinds = tuple(map(numba.typeof, (np.frombuffer(b"", np.uint8), 0, 0.0, self._memory)))
        # The compiled function itself, which does not look at its arguments' types again.
        self._call = _test_then_train_one.compile((*kinds, TypeRef(numba.typeof(self._state))))

    def test_then_train(self, event: Any, label: int, weight: float) -> bool:
        """Leave the event's margins in `margins`. Return False if it needs the batch path."""
        blob = np.frombuffer(flatten.encode(event), np.uint8)
        outcome = self._call(blob, label, weight, self._memory, None)
        if outcome == OUT_OF_ROOM:  # Perhaps the names of earlier events have used it up.
            self._buffers.walk.names[:] = self._buffers.fields.sizes[:] = 0
        return outcome == DONE
