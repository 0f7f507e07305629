"""Four float32 values that kernels compute with as one.

The adaptive schedule races four learning rates, one a lane, for the price of one vector operation.
`load` gives Lanes from a float32 array and a plain number from a float64 array, and both have the
same arithmetic. So one source compiles into the racing learner and the textbook one.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from streamlin.native.compile import intrinsic

LANES = 4


class LanesType(types.Type):
    """`size` is LANES or, for the lanes of several weights side by side, a multiple of it."""

    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Lanes{size}")


lanes_type = LanesType(LANES)


@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.FloatType(), kind.size))


def shuffled(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    """The items at these indices of two vectors that lie end to end."""
    chosen = list(indices)
    return builder.shuffle_vector(
        first, second, ir.VectorType(cgutils.int32_t, len(chosen))(chosen)
    )


def _spread(context: Any, builder: Any, value: Any, kind: Any, size: int) -> Any:
    """A number in every lane, or narrower lanes over and over."""
    if not isinstance(kind, LanesType):
        number = context.cast(builder, value, kind, types.float32)
        value = builder.insert_element(
            ir.VectorType(number.type, 1)(None), number, cgutils.int32_t(0)
        )
    return shuffled(builder, value, value, (index % value.type.count for index in range(size)))


def _define(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Extend a function of numbers to Lanes, and to any mix of the two."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            sizes = [kind.size for kind in arguments if isinstance(kind, LanesType)]
            return LanesType(max(sizes))(*arguments) if sizes else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed, size = zip(arguments, signature.args, strict=True), signature.return_type.size
        return emit(builder, *(_spread(context, builder, *argument, size) for argument in typed))

    lower_builtin(function, *[LanesType] * arity)(generate)
    for number in (types.Number, types.Boolean) if arity == 2 else ():
        lower_builtin(function, LanesType, number)(generate)
        lower_builtin(function, number, LanesType)(generate)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        shape, full_name = (
            ir.FunctionType(value.type, [value.type]),
            f"llvm.{name}.v{value.type.count}f32",
        )
        return builder.call(
            cgutils.get_or_insert_function(builder.module, shape, full_name), [value]
        )

    return emit


def _types_of(value: Any) -> tuple[Any, Any]:
    """The type of a vector of floats, and of its bits."""
    return value.type, ir.VectorType(cgutils.int32_t, value.type.count)


def _multiply_add(builder: Any, *values: Any) -> Any:
    kind = values[0].type
    suffix = f"v{kind.count}f32" if isinstance(kind, ir.VectorType) else "f64"
    shape = ir.FunctionType(kind, [kind] * 3)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, shape, f"llvm.fmuladd.{suffix}"), values
    )


@intrinsic
def multiply_add(typing_context: Any, first: Any, second: Any, added: Any) -> Any:
    """first * second + added, as one instruction where the processor has it."""
    kinds = first, second, added
    size = max((kind.size for kind in kinds if isinstance(kind, LanesType)), default=0)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        typed = zip(arguments, kinds, strict=True)
        if not size:
            return _multiply_add(
                builder,
                *(context.cast(builder, value, kind, types.float64) for value, kind in typed),
            )
        return _multiply_add(
            builder, *(_spread(context, builder, value, kind, size) for value, kind in typed)
        )

    return (LanesType(size) if size else types.float64)(*kinds), generate


def _polynomial(builder: Any, value: Any, coefficients: list[float]) -> Any:
    result = value.type(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = _multiply_add(builder, result, value, value.type(coefficient))
    return result


def _exponential(builder: Any, value: Any) -> Any:
    """For -80 to 0, within 3e-6: 2^whole goes in the exponent bits, times a series for the rest.

    The C library would take one lane at a time, and round differently from system to system.
    """
    floats, integers = _types_of(value)
    power = builder.fmul(value, floats(1 / math.log(2)))
    whole = builder.fptosi(builder.fsub(power, floats(0.5)), integers)
    rest = builder.fsub(power, builder.sitofp(whole, floats))
    series = _polynomial(builder, rest, [math.log(2) ** n / math.factorial(n) for n in range(6)])
    bits = builder.add(builder.bitcast(series, integers), builder.shl(whole, integers(23)))
    return builder.bitcast(bits, floats)


def _logarithm(builder: Any, value: Any) -> Any:
    """For 1 and above, within 2e-5: the exponent bits, plus a series in (m - 1) / (m + 1)."""
    floats, integers = _types_of(value)
    bits = builder.bitcast(value, integers)
    exponent = builder.sub(builder.lshr(bits, integers(23)), integers(127))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, integers(23))), floats)
    ratio = builder.fdiv(builder.fsub(mantissa, floats(1.0)), builder.fadd(mantissa, floats(1.0)))
    series = _polynomial(builder, builder.fmul(ratio, ratio), [2.0, 2 / 3, 2 / 5, 2 / 7])
    whole = builder.fmul(builder.sitofp(exponent, floats), floats(math.log(2)))
    return builder.fadd(whole, builder.fmul(series, ratio))


def _comparison(sign: str) -> Callable[..., Any]:
    """1 in the lanes where it holds, and 0 in the others."""
    return lambda builder, *pair: builder.uitofp(builder.fcmp_ordered(sign, *pair), pair[0].type)


def _choice(sign: str) -> Callable[..., Any]:
    return lambda builder, *pair: builder.select(builder.fcmp_ordered(sign, *pair), *pair)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), 2, getattr(ir.IRBuilder, _instruction))
_define(math.sqrt, 1, _llvm("sqrt"))
_define(abs, 1, _llvm("fabs"))
_define(math.exp, 1, _exponential)
_define(math.log, 1, _logarithm)
_define(operator.neg, 1, ir.IRBuilder.fneg)
_define(operator.gt, 2, _comparison(">"))
_define(operator.ge, 2, _comparison(">="))
_define(min, 2, _choice("<"))
_define(max, 2, _choice(">"))


def _item_type(array: Any) -> Any:
    return lanes_type if array.dtype == types.float32 else array.dtype


def _address(context: Any, builder: Any, array: Any, arguments: Any) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    item = context.get_value_type(_item_type(array))
    return builder.gep(builder.bitcast(data, item.as_pointer()), [arguments[1]])


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Item `index` of a contiguous array of any shape, where four float32 make one item."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, arguments), align=4)

    return _item_type(array)(array, types.intp), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, arguments), align=4)

    return types.void(array, types.intp, _item_type(array)), generate


@intrinsic
def like(typing_context: Any, array: Any, number: Any) -> Any:
    """A number as an item of the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if signature.return_type == lanes_type:
            return _spread(context, builder, arguments[1], types.float64, LANES)
        return arguments[1]

    return _item_type(array)(array, types.float64), generate


@intrinsic
def has_lanes(typing_context: Any, array: Any) -> Any:
    """Known when the kernel compiles, so a branch on it costs nothing."""
    answer = cgutils.true_bit if _item_type(array) == lanes_type else cgutils.false_bit
    return types.boolean(array), lambda *_: answer


@intrinsic
def inverse_root(typing_context: Any, value: Any) -> Any:
    """1 / sqrt(value) within 4%, from the exponent bits: a step size needs no more.

    For a plain number it is 1, since only lanes have the adaptive step sizes that this is for.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not isinstance(value, LanesType):
            return context.get_constant(value, 1)
        floats, integers = _types_of(arguments[0])
        halved = builder.lshr(builder.bitcast(arguments[0], integers), integers(1))
        return builder.bitcast(builder.sub(integers(0x5F37642F), halved), floats)

    return value(value), generate


def _across(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def reduce(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            if value != lanes_type:
                return context.cast(builder, arguments[0], value, types.float64)
            items = [
                builder.extract_element(arguments[0], cgutils.int32_t(i)) for i in range(LANES)
            ]
            result = combine(builder, combine(builder, *items[:2]), combine(builder, *items[2:]))
            return builder.fpext(result, ir.DoubleType())

        return types.float64(value), generate

    return reduce


total = _across(ir.IRBuilder.fadd)
least = _across(_choice("<"))
