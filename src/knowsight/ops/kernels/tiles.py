"""The inner loop of a matrix product: a tile of `ROWS` x `COLUMNS` sums that stay in the processor's registers.

Both factors are arrays of 32-bit words, each holding four int8 or two bfloat16 values along the summed axis. The left
one has a row of `depth` words for each row of the tile; the right one is a panel of [depth, COLUMNS] words. Offsets
count words and are not checked.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from knowsight.ops.kernels.simd import call_llvm

ROWS, COLUMNS = 6, 64

_chosen = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = {name[1:] for name in (get_host_cpu_features() if _chosen is None else _chosen).split(",") if "+" in name}
_LANES, _ABREAST = (16, 4) if "avx512bw" in _FEATURES else (8, 2)
"""A register's words, and how many registers of sums a row keeps at a time."""
_HAS_VNNI = ("avx512vnni" if _LANES == 16 else "avxvnni") in _FEATURES

HAS_PAIRS = "avx512bf16" in _FEATURES
"""Whether `pair_tile` can be compiled."""
MIDDLE = 128 if _HAS_VNNI else 64
"""The unsigned byte that stands for zero on the left. Without VNNI, two products must fit 16 bits."""

_WORD, _INDEX = ir.IntType(32), ir.IntType(64)
_WORDS = ir.VectorType(_WORD, _LANES)


def _add_bytes(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    """Each word gains the four products of unsigned bytes on the left and signed ones on the right."""
    if _HAS_VNNI:
        return call_llvm(builder, f"x86.avx512.vpdpbusd.{32 * _LANES}", _WORDS, sums, left, right)
    if "avx2" in _FEATURES:
        octets, halves = ir.VectorType(ir.IntType(8), 4 * _LANES), ir.VectorType(ir.IntType(16), 2 * _LANES)
        two, four = (
            ("avx512.pmaddubs.w.512", "avx512.pmaddw.d.512") if _LANES == 16 else ("avx2.pmadd.ub.sw", "avx2.pmadd.wd")
        )
        twos = call_llvm(builder, f"x86.{two}", halves, builder.bitcast(left, octets), builder.bitcast(right, octets))
        return builder.add(sums, call_llvm(builder, f"x86.{four}", _WORDS, twos, halves([1] * 2 * _LANES)))
    top = _WORDS([24] * _LANES)
    for shift in (_WORDS([bits] * _LANES) for bits in (0, 8, 16, 24)):
        product = builder.mul(builder.lshr(builder.shl(left, shift), top), builder.ashr(builder.shl(right, shift), top))
        sums = builder.add(sums, product)
    return sums


def _add_pairs(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    """Each word, a float32, gains the two products of bfloat16 values."""
    floats = ir.VectorType(ir.FloatType(), _LANES)
    added = call_llvm(builder, "x86.avx512bf16.dpbf16ps.512", floats, builder.bitcast(sums, floats), left, right)
    return builder.bitcast(added, _WORDS)


def _emit(add: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any) -> Any:
    def words(at: int) -> Any:
        array, offset = cgutils.unpack_tuple(builder, values[at])
        data = context.make_array(signature.args[at][0])(context, builder, array).data
        return builder.gep(builder.bitcast(data, _WORD.as_pointer()), [offset])

    def vector(start: Any, offset: int) -> Any:
        return builder.bitcast(builder.gep(start, [_INDEX(offset)]), _WORDS.as_pointer())

    out, left, right, (stride, depth, ahead) = words(0), words(1), words(2), values[3:]
    rows = [builder.gep(left, [builder.mul(depth, _INDEX(row))]) for row in range(ROWS)]
    for first in range(0, COLUMNS, _LANES * _ABREAST):
        columns = range(first, first + _LANES * _ABREAST, _LANES)
        sums = [[cgutils.alloca_once_value(builder, _WORDS([0] * _LANES)) for _ in columns] for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            line = builder.gep(right, [builder.mul(loop.index, _INDEX(COLUMNS))])
            later = builder.gep(right, [builder.add(ahead, builder.mul(loop.index, _INDEX(16)))])
            call_llvm(builder, "prefetch.p0", ir.VoidType(), later, *map(_WORD, (0, 2, 1)))
            factors = [builder.load(vector(line, column), align=4) for column in columns]
            for row, places in zip(rows, sums, strict=True):
                word = builder.insert_element(
                    _WORDS(ir.Undefined), builder.load(builder.gep(row, [loop.index])), _WORD(0)
                )
                spread = builder.shuffle_vector(word, word, _WORDS([0] * _LANES))
                for place, factor in zip(places, factors, strict=True):
                    builder.store(add(builder, builder.load(place), spread, factor), place)
        for row, places in enumerate(sums):
            start = builder.gep(out, [builder.mul(stride, _INDEX(row))])
            for place, column in zip(places, columns, strict=True):
                builder.store(builder.load(place), vector(start, column), align=4)
    return context.get_dummy_value()


def _tile(add: Callable[..., Any]) -> Any:
    """`tile(out, left, right, stride, depth, ahead)`, where the first three are pairs of an array and an offset.

    The rows of `out` lie `stride` words apart. Meanwhile it fetches a quarter of a panel into the cache, from `ahead`
    words after the start of this one.
    """

    def typed(_: Any, out: Any, left: Any, right: Any, stride: Any, depth: Any, ahead: Any) -> Any:
        places = (types.Tuple((place[0], types.intp)) for place in (out, left, right))
        return types.none(*places, *[types.intp] * 3), partial(_emit, add)

    return intrinsic(typed)


byte_tile, pair_tile = _tile(_add_bytes), _tile(_add_pairs)
