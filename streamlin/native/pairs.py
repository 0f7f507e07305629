"""The lanes of two weights side by side, so that one vector operation steps both."""

from typing import Any

from numba import types

from streamlin.native.compile import inline, intrinsic
from streamlin.native.lanes import LANES, LanesType, lanes_type, like, load, shuffled, store

pair_type = LanesType(2 * LANES)


@intrinsic
def with_lanes(typing_context: Any, weights: Any) -> Any:
    """The weights, or None if they are plain numbers, for which a branch is then not compiled."""
    if weights.dtype == types.float32:
        return weights(weights), lambda context, builder, signature, arguments: arguments[0]
    return types.none(weights), lambda context, *_: context.get_dummy_value()


@intrinsic
def _joined(typing_context: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return shuffled(builder, arguments[0], arguments[1], range(2 * LANES))

    return pair_type(lanes_type, lanes_type), generate


@intrinsic
def _parted(typing_context: Any, pair: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (both,) = arguments
        halves = [shuffled(builder, both, both, range(at, at + LANES)) for at in (0, LANES)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(lanes_type, 2)(pair_type), generate


@inline
def pair_of(weights: Any, first: float, second: float) -> Any:
    """Two numbers, each in the lanes of one weight."""
    return _joined(like(weights, first), like(weights, second))


@inline
def load_pair(weights: Any, first: int, second: int) -> Any:
    return _joined(load(weights, first), load(weights, second))


@inline
def store_pair(weights: Any, first: int, second: int, pair: Any) -> None:
    """If the two items are one, the second half counts."""
    halves = _parted(pair)
    store(weights, first, halves[0])
    store(weights, second, halves[1])
