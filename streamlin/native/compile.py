"""How kernels are compiled.

Kernels allocate nothing: their callers pass every buffer. That spares them numba's reference
counting, which costs more than the arithmetic when arrays travel in tuples. None may
reorder its arithmetic (fastmath), so a kernel compiled for another processor gives the same bits.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any

import numba.extending
from llvmlite import ir
from numba.core import cgutils, event

from streamlin import native
from streamlin.native.cache import KernelCache

_compile: Any = functools.partial(numba.njit, _nrt=False, error_model="numpy")


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    compiled = _compile(function, nogil=True, no_cfunc_wrapper=True)
    compiled._cache = KernelCache(function)
    return compiled


def routine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a function into each kernel that calls it: for inner loops."""
    return _compile(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


def intrinsic(function: Callable[..., Any]) -> Any:
    """Declare a function that emits LLVM code for the kernels that call it."""
    return numba.extending.intrinsic(function)


@intrinsic
def as_int(typing_context: Any, value: Any) -> Any:
    """Any integer as an int64. numba would otherwise compile a routine again for each narrower
    type or literal that it is given, and make a float of a signed and an unsigned integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], value, numba.int64)

    return numba.int64(value), generate


@inline
def clip(value: Any, limit: float) -> Any:
    return min(max(value, -limit), limit)


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask the processor to start loading an item that is needed soon."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return numba.void(array, numba.intp), generate


class _Notice(event.Listener):
    """Says once why the first run is slow."""

    said = False

    def on_start(self, event: Any) -> None:
        function = event.data["dispatcher"].py_func
        native.compiling.append(function.__name__)
        if not self.said and function.__module__.startswith("streamlin."):
            self.said = True
            logging.getLogger(__name__).info("compiling kernels for this machine (first run only)")

    def on_end(self, event: Any) -> None:
        native.compiling.pop()


event.register("numba:compile", _Notice())
