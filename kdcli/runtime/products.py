"""A small matrix product that stays in registers, for compiled loops to call.

    multiply((out, rows, columns), (a, row, step), (b, pitch), (width, count, kept))

sets, for each of ROWS rows r and `width` vectors v,

    out[rows(r) + columns(v)] = Σ a[r row + k step] b[k pitch + v LANES]  over k < count,

added to what was there if v < kept. `rows` and `columns` are strides, or pointers to offsets.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kdcli.runtime.jit import processor_features
from kdcli.runtime.simd import LANES, emit_constant, emit_fma, emit_splat, vector_address

ROWS = 6
# AVX-512 has registers for four vectors in each row. Elsewhere one vector takes several.
_MOST_VECTORS = 4 if "+avx512f" in processor_features() else 1
_INDEX = ir.IntType(64)


def _offset(builder: Any, spacing: Any, index: Any) -> Any:
    if spacing.type == _INDEX:
        return builder.mul(spacing, index)
    return builder.load(builder.gep(spacing, [index]))


def _emit_tile(builder: Any, operands: list[Any], first: Any, vectors: int) -> None:
    (out, rows, columns), (a, row, step), (b, pitch), (_, count, kept) = operands
    offset, zero = partial(_offset, builder), emit_constant(0)
    numbers = [builder.add(first, _INDEX(v)) for v in range(vectors)]
    sums = [[cgutils.alloca_once_value(builder, zero) for _ in numbers] for _ in range(ROWS)]
    builder.assume(builder.icmp_signed(">", count, _INDEX(0)))
    with cgutils.for_range(builder, count) as loop:
        left, right = (builder.gep(p, [offset(s, loop.index)]) for p, s in ((a, step), (b, pitch)))
        factors = [
            builder.load(vector_address(builder, right, offset(_INDEX(LANES), v)), align=8)
            for v in numbers
        ]
        for r, totals in enumerate(sums):
            scalar = emit_splat(builder, builder.load(builder.gep(left, [offset(row, _INDEX(r))])))
            for factor, total in zip(factors, totals, strict=True):
                builder.store(emit_fma(builder, scalar, factor, builder.load(total)), total)
    starts = [builder.gep(out, [offset(rows, _INDEX(r))]) for r in range(ROWS)]
    for n, v in enumerate(numbers):
        column, totals = offset(columns, v), [row_sums[n] for row_sums in sums]
        targets = [vector_address(builder, start, column) for start in starts]
        with builder.if_else(builder.icmp_signed("<", v, kept)) as branches:
            for branch, adds in zip(branches, (True, False), strict=True):
                with branch:
                    for target, total in zip(targets, totals, strict=True):
                        value = builder.load(total)
                        if adds:
                            value = builder.fadd(value, builder.load(target, align=8))
                        builder.store(value, target, align=8)


def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    operands = [cgutils.unpack_tuple(builder, value) for value in values]
    width, most = operands[3][0], _INDEX(_MOST_VECTORS)
    with cgutils.for_range_slice(builder, _INDEX(0), width, most) as (first, _):
        left = builder.sub(width, first)
        for vectors in range(1, _MOST_VECTORS + 1):
            test = ">=" if vectors == _MOST_VECTORS else "=="
            with builder.if_then(builder.icmp_signed(test, left, _INDEX(vectors))):
                _emit_tile(builder, operands, first, vectors)
    return context.get_dummy_value()


def _typer(context: Any, out: Any, a: Any, b: Any, sizes: Any) -> Any:
    return types.void(out, a, b, sizes), _lower


multiply: Any = intrinsic(_typer)
