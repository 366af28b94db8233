"""Small matrix products that stay in registers, for compiled loops to call.

All take pointers to float64, or all to float32.

    multiply((out, rows, columns), (a, row, step), (b, pitch), (width, count, kept))

sets, for each of ROWS rows r and `width` vectors v,

    out[rows(r) + columns(v)] = Σ a[r row + k step] b[k pitch + v LANES]  over k < count,

added to what was there if v < kept. `rows`, `columns` and `step` are strides, or pointers to
offsets. `squared_differences` is the same with (a - b)² in place of a b.

    sum_products((out, pitch), (a, a_starts, a_step), (b, b_starts, b_step), (length, count, parts))

adds up several products before it stores anything. For each of NODE_TILE rows r and i < length,

    out[r pitch + i] = Σ Σ a[a_starts[s] + k a_step + r] b[b_starts[s] + k b_step + i]

over k < count and s < parts. With a pitch of 0, only the first row is stored.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kdcli.runtime.jit import processor_features
from kdcli.runtime.simd import LANES, emit_fma, emit_prefetch, emit_splat, vector_address

ROWS, NODE_TILE = 6, 4
_INDEX = ir.IntType(64)
# AVX-512 has 32 registers of 64 bytes. AVX2 has 16 of 32 bytes, and NEON as many bytes in all.
_WIDE = "+avx512f" in processor_features()


def _offset(builder: Any, spacing: Any, index: Any) -> Any:
    if spacing.type == _INDEX:
        return builder.mul(spacing, index)
    return builder.load(builder.gep(spacing, [index]))


def _emit_step(
    builder: Any,
    sums: list[list[Any]],
    scalars: list[Any],
    vectors: list[Any],
    subtracts: bool = False,
) -> None:
    """sums[r][v] += scalars[r] · vectors[v], or their difference squared, from their addresses."""
    factors = [builder.load(address, align=4) for address in vectors]
    for address, totals in zip(scalars, sums, strict=True):
        scalar = emit_splat(builder, builder.load(address), factors[0].type.count)
        for factor, total in zip(factors, totals, strict=True):
            pair = [builder.fsub(scalar, factor)] * 2 if subtracts else [scalar, factor]
            builder.store(emit_fma(builder, pair[0], pair[1], builder.load(total)), total)


def _emit_sums(builder: Any, like: Any, rows: int, vectors: int, lanes: int) -> list[list[Any]]:
    zero = ir.Constant(ir.VectorType(like.type.pointee, lanes), None)
    return [[cgutils.alloca_once_value(builder, zero) for _ in range(vectors)] for _ in range(rows)]


def _emit_tiles(builder: Any, width: Any, most: int, emit: Callable[[Any, int], None]) -> None:
    """`emit(first, vectors)` for each run of `most` vectors, and for the shorter last one."""
    with cgutils.for_range_slice(builder, _INDEX(0), width, _INDEX(most)) as (first, _):
        left = builder.sub(width, first)
        for vectors in range(1, most + 1):
            test = ">=" if vectors == most else "=="
            with builder.if_then(builder.icmp_signed(test, left, _INDEX(vectors))):
                emit(first, vectors)


def _emit_multiply(builder: Any, operands: list[Any], subtracts: bool = False) -> None:
    (out, rows, columns), (a, row, step), (b, pitch), (width, count, kept) = operands
    offset = partial(_offset, builder)

    def emit(first: Any, vectors: int) -> None:
        numbers = [builder.add(first, _INDEX(v)) for v in range(vectors)]
        sums = _emit_sums(builder, out, ROWS, vectors, LANES)
        builder.assume(builder.icmp_signed(">", count, _INDEX(0)))
        with cgutils.for_range(builder, count) as loop:
            left = builder.gep(a, [offset(step, loop.index)])
            right = builder.gep(b, [offset(pitch, loop.index)])
            scalars = [builder.gep(left, [offset(row, _INDEX(r))]) for r in range(ROWS)]
            factors = [vector_address(builder, right, offset(_INDEX(LANES), v)) for v in numbers]
            _emit_step(builder, sums, scalars, factors, subtracts)
        starts = [builder.gep(out, [offset(rows, _INDEX(r))]) for r in range(ROWS)]
        for n, v in enumerate(numbers):
            targets = [vector_address(builder, start, offset(columns, v)) for start in starts]
            with builder.if_else(builder.icmp_signed("<", v, kept)) as branches:
                for branch, adds in zip(branches, (True, False), strict=True):
                    with branch:
                        for target, totals in zip(targets, sums, strict=True):
                            value = builder.load(totals[n])
                            if adds:
                                value = builder.fadd(value, builder.load(target, align=4))
                            builder.store(value, target, align=4)

    _emit_tiles(builder, width, 4 if _WIDE else 1 if _is_double(out) else 2, emit)


def _emit_sum_products(builder: Any, operands: list[Any]) -> None:
    (out, pitch), (a, a_starts, a_step), (b, b_starts, b_step), (length, count, parts) = operands
    offset = partial(_offset, builder)
    lanes = LANES // 2 if _is_double(out) and not _WIDE else LANES

    def emit(first: Any, vectors: int) -> None:
        columns = [offset(_INDEX(lanes), builder.add(first, _INDEX(v))) for v in range(vectors)]
        sums = _emit_sums(builder, out, NODE_TILE, vectors, lanes)
        # From the last k down: the small terms of a series come first, and are rounded least.
        with cgutils.for_range(builder, count) as outer:
            k = builder.sub(count, builder.add(outer.index, _INDEX(1)))
            a_row = builder.gep(a, [offset(a_step, k)])
            b_row = builder.gep(b, [builder.add(offset(b_step, k), columns[0])])
            with cgutils.for_range(builder, parts) as loop:
                left = builder.gep(a_row, [offset(a_starts, loop.index)])
                right = builder.gep(b_row, [offset(b_starts, loop.index)])
                scalars = [builder.gep(left, [_INDEX(r)]) for r in range(NODE_TILE)]
                factors = [
                    vector_address(builder, right, _INDEX(v * lanes), lanes) for v in range(vectors)
                ]
                _emit_step(builder, sums, scalars, factors)
                # The next call usually takes the rows that follow, which may have left the cache.
                coming = builder.gep(right, [offset(b_step, count)])
                for v in range(0, vectors, 2):
                    emit_prefetch(builder, coming, _INDEX(v * lanes))
        for r in reversed(range(NODE_TILE)):
            start = builder.gep(out, [offset(pitch, _INDEX(r))])
            for column, total in zip(columns, sums[r], strict=True):
                target = vector_address(builder, start, column, lanes)
                builder.store(builder.load(total), target, align=4)

    _emit_tiles(builder, builder.udiv(length, _INDEX(lanes)), 3, emit)


def _is_double(pointer: Any) -> bool:
    return bool(pointer.type.pointee == ir.DoubleType())


def _product(emit: Callable[[Any, list[Any]], None]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit(builder, [cgutils.unpack_tuple(builder, value) for value in values])
        return context.get_dummy_value()

    return intrinsic(lambda context, out, a, b, sizes: (types.void(out, a, b, sizes), lower))


multiply = _product(_emit_multiply)
squared_differences = _product(partial(_emit_multiply, subtracts=True))
sum_products = _product(_emit_sum_products)
