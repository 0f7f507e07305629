"""Several weights at once, so that one wide vector operation steps them all.

With lanes, a group is four weights, each followed in memory by its sum of squared gradients. If
a group holds one weight twice, only the later step counts. A plain number is a group of one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamlin.native.compile import intrinsic
from streamlin.native.lanes import LANES, LanesType, shuffled

GROUP = 4
WIDE = GROUP * LANES
PAIR = ir.VectorType(ir.FloatType(), 2 * LANES)


def _group_type(weights: Any) -> Any:
    return LanesType(WIDE) if weights.dtype == types.float32 else weights.dtype


def _item(context: Any, builder: Any, array: Any, value: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array)(context, builder, value).data, [index])


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments start with the weights, the slots, the place among those, and the weights'
    step and offset: slot s has the item s * step + offset, counted as `load` counts."""
    (weights, slots), (at, step, offset) = signature.args[:2], arguments[2:5]
    has_lanes, addresses = weights.dtype == types.float32, []
    for member in range(GROUP if has_lanes else 1):
        slot = builder.load(
            _item(context, builder, slots, arguments[1], builder.add(at, at.type(member)))
        )
        item = builder.add(builder.mul(builder.zext(slot, step.type), step), offset)
        index = builder.mul(item, item.type(LANES if has_lanes else 1))
        address = _item(context, builder, weights, arguments[0], index)
        addresses.append(builder.bitcast(address, PAIR.as_pointer()) if has_lanes else address)
    return addresses


@intrinsic
def group_size(typing_context: Any, weights: Any) -> Any:
    size = GROUP if weights.dtype == types.float32 else 1
    return types.uint64(weights), lambda *_: cgutils.intp_t(size)


@intrinsic
def gather(typing_context: Any, weights: Any, slots: Any, at: Any, step: Any, offset: Any) -> Any:
    """A group's weights, and their sums of squares."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = [
            builder.load(at, align=4) for at in _addresses(context, builder, signature, arguments)
        ]
        found = [pairs[0]] * 2
        if len(pairs) == GROUP:
            low, high = (shuffled(builder, pairs[at], pairs[at + 1], range(WIDE)) for at in (0, 2))
            places = [2 * LANES * (at // LANES) + at % LANES for at in range(WIDE)]
            found = [shuffled(builder, low, high, (at + by for at in places)) for by in (0, LANES)]
        return context.make_tuple(builder, signature.return_type, found)

    kinds = weights, slots, types.uint64, types.intp, types.intp
    return types.UniTuple(_group_type(weights), 2)(*kinds), generate


@intrinsic
def scatter(
    typing_context: Any, weights: Any, slots: Any, at: Any, step: Any, offset: Any, group: Any
) -> Any:
    """Put back what `gather` gave."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        new, squares = cgutils.unpack_tuple(builder, arguments[5])
        addresses = _addresses(context, builder, signature, arguments)
        for member, address in enumerate(addresses):
            own = range(member * LANES, (member + 1) * LANES)
            places = [*own, *(WIDE + place for place in own)]
            pair = shuffled(builder, new, squares, places) if len(addresses) == GROUP else new
            builder.store(pair, address, align=4)

    return types.void(weights, slots, types.uint64, types.intp, types.intp, group), generate


@intrinsic
def group_values(typing_context: Any, weights: Any, values: Any, at: Any) -> Any:
    """The values from `at` on, each in the lanes of its own weight."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _item(context, builder, values, arguments[1], arguments[2])
        if weights.dtype != types.float32:
            return context.cast(builder, builder.load(address), values.dtype, weights.dtype)
        kind = ir.VectorType(context.get_value_type(values.dtype), GROUP)
        group = builder.load(builder.bitcast(address, kind.as_pointer()), align=4)
        if values.dtype != types.float32:
            group = builder.fptrunc(group, ir.VectorType(ir.FloatType(), GROUP))
        return shuffled(builder, group, group, (place // LANES for place in range(WIDE)))

    return _group_type(weights)(weights, values, types.uint64), generate
