"""Keeps a kernel's state in compiled form: reading many arrays from Python takes long."""

from typing import Any

import numba
import numpy as np
from numba.core.types import TypeRef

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


def brief_kernel(function: Any) -> Any:
    """One that keeps the GIL, since getting it back may take far longer than the kernel does."""
    compiled = kernel(function)
    compiled.targetoptions["nogil"] = False
    return compiled


@kernel
def _pin(memory: np.ndarray, state: Any) -> None:
    _write_pinned(memory, state)


def pinned(function: Any, kinds: tuple[Any, ...], state: Any) -> tuple[Any, np.ndarray]:
    """A kernel, compiled for arguments of these kinds, and memory for its `read_pinned`. Call it
    with those arguments, the memory and None. The caller must keep the state alive."""
    memory = np.empty(PINNED_BYTES // 8)
    types = numba.typeof(memory), numba.typeof(state)
    # The compiled functions themselves, which do not look at their arguments' types again.
    _pin.compile(types)(memory, state)
    return function.compile((*kinds, types[0], TypeRef(types[1]))), memory
