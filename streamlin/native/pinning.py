"""Keeps a kernel's state in compiled form: reading many arrays from Python takes long."""

from typing import Any

import numba
import numpy as np

from streamlin.native.compile import intrinsic, kernel

PINNED_BYTES = 1 << 14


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
def read_pinned(typing_context: Any, memory: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        state = kind.instance_type
        return builder.load(_pinned_address(context, builder, memory, arguments[0], state))

    return kind.instance_type(memory, kind), generate


@kernel
def pin(memory: np.ndarray, state: Any) -> None:
    """Keep the addresses and shapes of the state's arrays, which the caller must keep alive."""
    _write_pinned(memory, state)
