"""Lanes of any size, over neighbouring items of a contiguous float32 array of any shape.

A size is a constant power of two. The arithmetic is that of `lanes`.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from streamlin.native.compile import intrinsic
from streamlin.native.lanes import LanesType, shuffled


def _address(context: Any, builder: Any, array: Any, arguments: Any, kind: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    pointer = context.get_value_type(kind).as_pointer()
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointer)


@intrinsic
def read(typing_context: Any, array: Any, start: Any, size: Any) -> Any:
    """The `size` items from `start` on, counted as if the array were flat."""
    if not isinstance(size, types.IntegerLiteral) or array.dtype != types.float32:
        return None
    kind = LanesType(size.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments, kind), align=4)

    return kind(array, types.intp, size), generate


@intrinsic
def write(typing_context: Any, array: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, arguments, vector), align=4)

    return types.void(array, types.intp, vector), generate


@intrinsic
def zeros(typing_context: Any, size: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None
    kind = LanesType(size.literal_value)
    return kind(size), lambda context, *_: context.get_value_type(kind)(None)


@intrinsic
def added_up(typing_context: Any, vector: Any) -> Any:
    """Half is added to half until one item is left, so every processor rounds alike."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (rest,) = arguments
        while half := rest.type.count // 2:
            low, high = (shuffled(builder, rest, rest, range(at, at + half)) for at in (0, half))
            rest = builder.fadd(low, high)
        return builder.extract_element(rest, cgutils.int32_t(0))

    return types.float32(vector), generate
