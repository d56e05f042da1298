"""A vector of 16 floats for Numba kernels. LLVM maps it onto the registers that the CPU has.

Numba's own vectoriser does poorly on loops as short as an attention head. Offsets count elements from the start
of a contiguous float32 array of any shape, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

kernel: Callable[[Callable[..., Any]], Callable[..., Any]]
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x16")


_vector = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _instruction(result: Any, emit: Callable[..., Any], *kinds: Any) -> Any:
    """A function for kernels that becomes `emit(builder, *arguments)`. An array arrives as its data pointer."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        values = [
            context.make_array(k)(context, builder, v).data if isinstance(k, types.Array) else v for k, v in pairs
        ]
        made = emit(builder, *values)
        return context.get_dummy_value() if result is types.none else made

    def typed(*given: Any) -> Any:
        return result(
            *(found if kind is types.Array else kind for kind, found in zip(kinds, given, strict=True))
        ), lower

    arities = (lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c))
    return intrinsic(arities[len(kinds) - 1])


def _address(builder: Any, data: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * LANES))


def call_llvm(builder: Any, name: str, result: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}"), values, fastmath=flags)


def _total(builder: Any, value: Any) -> Any:
    return call_llvm(
        builder, "vector.reduce.fadd.v16f32", ir.FloatType(), ir.FloatType()(-0.0), value, flags=("reassoc",)
    )


def _power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * LANES))
    return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * LANES)), _FLOATS)


def _if_positive(builder: Any, test: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, _FLOATS([0.0] * LANES)), yes, no)


def _prefetch(builder: Any, data: Any, offset: Any) -> None:
    address, number = builder.bitcast(builder.gep(data, [offset]), ir.IntType(8).as_pointer()), ir.IntType(32)
    call_llvm(builder, "prefetch.p0", ir.VoidType(), address, *map(number, (0, 3, 1)))


_PLACE = (types.Array, types.intp)
load = _instruction(_vector, lambda b, data, at: b.load(_address(b, data, at), align=4), *_PLACE)
store = _instruction(types.none, lambda b, data, at, v: b.store(v, _address(b, data, at), align=4), *_PLACE, _vector)
prefetch = _instruction(types.none, _prefetch, *_PLACE)
splat = _instruction(_vector, _splat, types.float32)
load_splat = _instruction(_vector, lambda b, data, at: _splat(b, b.load(b.gep(data, [at]))), *_PLACE)
total = _instruction(types.float32, _total, _vector)
largest = _instruction(
    types.float32, lambda b, x: call_llvm(b, "vector.reduce.fmax.v16f32", ir.FloatType(), x, flags=("nnan",)), _vector
)
maximum = _instruction(_vector, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y), _vector, _vector)
if_positive = _instruction(_vector, _if_positive, _vector, _vector, _vector)
_round = _instruction(_vector, lambda b, x: call_llvm(b, "rint.v16f32", _FLOATS, x), _vector)
_two_to_the = _instruction(_vector, _power_of_two, _vector)
from_integers = _instruction(_vector, lambda b, x: b.sitofp(b.bitcast(x, _INTEGERS), _FLOATS), _vector)


def _store_bytes(builder: Any, data: Any, offset: Any, value: Any) -> None:
    """Round to bytes. The values must lie from 0 to 255."""
    kind = ir.VectorType(ir.IntType(8), LANES)
    small = builder.trunc(builder.fptosi(call_llvm(builder, "rint.v16f32", _FLOATS, value), _INTEGERS), kind)
    builder.store(small, builder.bitcast(builder.gep(data, [offset]), kind.as_pointer()), align=1)


def _pair(builder: Any, low: Any, high: Any) -> Any:
    """Two vectors rounded to bfloat16, each lane holding one value of each."""
    half, upper = _INTEGERS([0x8000] * LANES), _INTEGERS([-0x10000] * LANES)
    low, high = (builder.add(builder.bitcast(value, _INTEGERS), half) for value in (low, high))
    return builder.bitcast(builder.or_(builder.lshr(low, _INTEGERS([16] * LANES)), builder.and_(high, upper)), _FLOATS)


def _swap(distance: int) -> Any:
    """Each lane takes the value of the lane whose number differs in that bit."""
    lanes = _INTEGERS([lane ^ distance for lane in range(LANES)])
    return _instruction(_vector, lambda b, x: b.shuffle_vector(x, x, lanes), _vector)


store_bytes = _instruction(types.none, _store_bytes, *_PLACE, _vector)
pair = _instruction(_vector, _pair, _vector, _vector)
swap_1, swap_2, swap_4, swap_8 = map(_swap, (1, 2, 4, 8))


def _arithmetic(name: str, *operators: Callable[..., Any]) -> None:
    for symbol in operators:
        type_callable(symbol)(lambda _: lambda x, y: _vector if x == y == _vector else None)
        lower_builtin(symbol, _vector, _vector)(lambda _, b, __, values: getattr(b, name)(*values, flags=("contract",)))


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub)
_arithmetic("fmul", operator.mul)
_arithmetic("fdiv", operator.truediv)


@kernel
def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A matrix that starts on a cache line, as a vector across two lines loads at half the speed."""
    room = np.zeros(rows * columns + LANES, np.float32)
    skip = -np.int64(room.ctypes.data) // 4 % LANES
    return room[skip : skip + rows * columns].reshape(rows, columns)


@kernel
def exp(x: Any) -> Any:
    """e^x for x <= 80, to float32's precision: 2^n e^r with |r| <= ln(2) / 2, and a Taylor series for e^r."""
    x = maximum(splat(-80.0), x)
    n = _round(x * splat(1.4426950408889634))
    r = x - n * splat(0.693359375) + n * splat(2.1219444005469057e-4)
    series = splat(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = series * r + splat(coefficient)
    return series * _two_to_the(n)
