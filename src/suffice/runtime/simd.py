"""Some single-precision numbers as one SIMD vector inside a kernel. A lane is one of its places.

The mixture's loops are only a few vectors long, and the compiler's own vectoriser then spends most of the time on
set-up and leftovers. Arithmetic mixes vectors and plain numbers freely. Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
WIDE = 16  # a cache line. The compiler splits a vector that is wider than the processor's
_LINE_BYTES = 64
_FLAGS = ("nsz", "contract")
_INDEX = ir.IntType(32)
Emit = Callable[..., Any]


def padded(count: int, width: int = WIDTH) -> int:
    """The least whole number of vectors' worth that holds `count`."""
    return -(-count // width) * width


def aligned(shape: tuple[int, ...], dtype: Any = np.float32) -> Any:
    """Zeros that begin on a cache line: a load that straddles two takes twice as long."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    cells = np.zeros(size + _LINE_BYTES, np.uint8)
    return cells[-cells.__array_interface__["data"][0] % _LINE_BYTES :][:size].view(dtype).reshape(shape)


class _SimdType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"Simd{lanes}")
        self.lanes = lanes


def _vector(lanes: int) -> Any:
    return ir.VectorType(ir.FloatType(), lanes)


@register_model(_SimdType)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _vector(front_type.lanes))


def _shuffled(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    picked = list(lanes)
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, len(picked))(picked))


def _spread(builder: Any, number: Any, lanes: int) -> Any:
    first = builder.insert_element(_vector(lanes)(ir.Undefined), number, _INDEX(0))
    return _shuffled(builder, first, first, [0] * lanes)


def _result(*kinds: Any, plain: Any = types.float32) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _SimdType)), plain)


def _generator(emit: Emit) -> Emit:
    """Code for an operation on vectors if any argument is one, and on single-precision numbers otherwise."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = []
        for kind, value in zip(signature.args, values, strict=True):
            if not isinstance(kind, _SimdType):
                value = context.cast(builder, value, kind, types.float32)
                if isinstance(signature.return_type, _SimdType):
                    value = _spread(builder, value, signature.return_type.lanes)
            operands.append(value)
        return emit(builder, *operands)

    return generate


def _unary(emit: Emit) -> Any:
    return intrinsic(lambda typing, a: (_result(a)(a), _generator(emit)))


def _binary(emit: Emit) -> Any:
    return intrinsic(lambda typing, a, b: (_result(a, b)(a, b), _generator(emit)))


def _choice(comparison: str) -> Emit:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _builtin(name: str) -> Emit:
    def emit(builder: Any, value: Any) -> Any:
        full_name = f"llvm.{name}.{f'v{value.type.count}' if isinstance(value.type, ir.VectorType) else ''}f32"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), full_name)
        return builder.call(function, [value])

    return emit


def _integers(like: Any, number: int) -> Any:
    if isinstance(like.type, ir.VectorType):
        return ir.VectorType(_INDEX, like.type.count)([number] * like.type.count)
    return _INDEX(number)


def _emit_power_of_two(builder: Any, exponent: Any) -> Any:
    bias = _integers(exponent, 127)
    biased = builder.add(builder.fptosi(exponent, bias.type), bias)
    return builder.bitcast(builder.shl(biased, _integers(exponent, 23)), exponent.type)


def _emit_nearest_exponent(builder: Any, value: Any) -> Any:
    root_of_half = _integers(value, 0x3F3504F3)
    bits = builder.sub(builder.bitcast(value, root_of_half.type), root_of_half)
    return builder.sitofp(builder.ashr(bits, _integers(value, 23)), value.type)


at_least, at_most = _binary(_choice(">")), _binary(_choice("<"))
root, floor = _unary(_builtin("sqrt")), _unary(_builtin("floor"))
power_of_two = _unary(_emit_power_of_two)  # of a whole number from -126 to 127
nearest_exponent = _unary(_emit_nearest_exponent)  # log2 of a positive number, rounded


def _teach_operator(instruction: str, *symbols: Any) -> None:
    generate = _generator(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FLAGS))
    for symbol in symbols:
        type_callable(symbol)(lambda typing: lambda a, b: _result(a, b, plain=None))
        for kinds in ((_SimdType, _SimdType), (_SimdType, types.Number), (types.Number, _SimdType)):
            lower_builtin(symbol, *kinds)(generate)


_teach_operator("fadd", operator.add, operator.iadd)
_teach_operator("fsub", operator.sub, operator.isub)
_teach_operator("fmul", operator.mul, operator.imul)
_teach_operator("fdiv", operator.truediv)


def _zeros(lanes: int) -> Any:
    return intrinsic(lambda typing: (_SimdType(lanes)(), lambda *_: _vector(lanes)([0.0] * lanes)))


zeros, wide_zeros = _zeros(WIDTH), _zeros(WIDE)


def _fold(emit: Emit) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while half := value.type.count // 2:
            value = emit(builder, *(_shuffled(builder, value, value, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(value, _INDEX(0))

    return intrinsic(lambda typing, value: (types.float32(value), generate))


total = _fold(lambda builder, a, b: builder.fadd(a, b))
largest = _fold(_choice(">"))


def _pieces(index: Any) -> int:
    return max(len(place) if isinstance(place, types.BaseTuple) else 1 for place in index)


def _addresses(context: Any, builder: Any, kinds: Any, values: Any, lanes: int) -> list[Any]:
    array = context.make_array(kinds[0])(context, builder, values[0])
    addresses = []
    for piece in range(_pieces(kinds[1])):
        index = []
        for place, kind in zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True):
            if isinstance(kind, types.BaseTuple):
                place, kind = builder.extract_value(place, piece), kind[piece]
            index.append(context.cast(builder, place, kind, types.intp))
        cell = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
        addresses.append(builder.bitcast(cell, _vector(lanes).as_pointer()))
    return addresses


def _fits(array: Any, index: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C" and array.ndim == len(index)


def _load(lanes: int) -> Any:
    """The vector that begins at `array[index]`. If a place is a tuple of 2 or 4, their vectors come end to end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        addresses = _addresses(context, builder, signature.args, values, lanes)
        pieces = [builder.load(address, align=4, typ=_vector(lanes)) for address in addresses]
        while len(pieces) > 1:
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [_shuffled(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
        return pieces[0]

    return intrinsic(
        lambda typing, array, index: (
            (_SimdType(lanes * _pieces(index))(array, index), generate) if _fits(array, index) else None
        )
    )


load, wide_load = _load(WIDTH), _load(WIDE)


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """The reverse of `load` and `wide_load`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = value.lanes // _pieces(index)
        for piece, address in enumerate(_addresses(context, builder, signature.args, values, lanes)):
            own = _shuffled(builder, values[2], values[2], range(piece * lanes, (piece + 1) * lanes))
            builder.store(own, address, align=4)

    return (types.none(array, index, value), generate) if _fits(array, index) else None
