"""Values on a grid, summed against products of one-axis functions.

BLAS takes half as long again over matrices this flat, since it copies each one first.
"""

from collections.abc import Sequence
from typing import Any

from numba import types

from kdcli.arrays import Floats, Ints, aligned_empty, aligned_zeros
from kdcli.engines.gauss.grid import padded
from kdcli.runtime.jit import inner, jit_for_both
from kdcli.runtime.products import ROWS, multiply
from kdcli.runtime.simd import LANES, Pointer, advance, pointer

# Along each axis, the functions come in whole tiles of this many.
_TILES = ROWS, ROWS, LANES
# The columns that one pass takes, few enough for their rows to stay in the first-level cache.
_COLUMNS = 4 * LANES


def padded_factors(factors: Sequence[Floats]) -> list[Floats]:
    """Each axis's (nodes, functions), with functions of 0 up to whole tiles."""
    rooms = []
    for factor, tile in zip(factors, _TILES, strict=True):
        shape = len(factor), padded(factor.shape[1], tile)
        rooms.append(aligned_zeros(shape[0] * shape[1]).reshape(shape))
        rooms[-1][:, : factor.shape[1]] = factor
    return rooms


def contract(values: Floats, factors: Sequence[Floats]) -> Floats:
    """Σ values[a, b, c, d] x[a, i] y[b, j] z[d, k], as [i, j, c, k], in the precision of `values`.

    The factors x, y and z are padded. `values` may have spare nodes after theirs.
    """
    real = values.dtype
    x, y, z = (factor.astype(real, copy=False) for factor in factors)
    shape = x.shape[1], y.shape[1], values.shape[2], z.shape[1]
    row, plane = shape[2] * shape[3], shape[1] * shape[2] * shape[3]
    rooms = [aligned_empty(size, real) for size in (len(y) * row, len(x) * plane, shape[0] * plane)]
    (_contract_double if values.itemsize == 8 else _contract_single)(values, x, y, z, *rooms)
    return rooms[-1].reshape(shape)


def pick(sums: Floats, triples: Ints, gains: Floats, unit: float, out: Floats) -> None:
    """Row n of `out` becomes unit · gains[n] · sums[i, j, :, k], for the nth triple (i, j, k)."""
    (_pick_double if sums.itemsize == 8 else _pick_single)(sums, triples, gains, unit, out)


@inner
def _along_rows(out: Pointer, pitch: int, factor: Floats, values: Pointer, length: int) -> None:
    """factorᵀ times a matrix with rows of this length. The result's rows lie `pitch` apart."""
    nodes, functions = factor.shape
    for start in range(0, length, _COLUMNS):
        for i in range(0, functions, ROWS):
            multiply(
                (advance(out, i * pitch + start), pitch, LANES),
                (advance(pointer(factor), i), 1, functions),
                (advance(values, start), length),
                (min(length - start, _COLUMNS) // LANES, nodes, 0),
            )


def _contract(
    values: Floats, x: Floats, y: Floats, z: Floats, rows: Floats, strips: Floats, sums: Floats
) -> None:
    """`rows` takes one plane after z, and `strips` all planes after y, as [j, a, c, k]."""
    _, across, channels, along = values.shape
    count, functions = len(y) * channels, z.shape[1]
    length = channels * functions
    # A last, short tile goes back over rows that are done. Fewer rows than a tile go one by one.
    tile, step = (ROWS, 1) if count >= ROWS else (1, 0)
    for a in range(len(x)):
        for row in range(0, count, tile):
            first = min(row, count - tile)
            source = advance(pointer(values), (a * across * channels + first) * along)
            multiply(
                (advance(pointer(rows), first * functions), step * functions, LANES),
                (source, step * along, 1),
                (pointer(z), functions),
                (functions // LANES, len(z), 0),
            )
        _along_rows(advance(pointer(strips), a * length), len(x) * length, y, pointer(rows), length)
    for j in range(y.shape[1]):
        strip = advance(pointer(strips), j * len(x) * length)
        _along_rows(advance(pointer(sums), j * length), y.shape[1] * length, x, strip, length)


def _pick(sums: Floats, triples: Ints, gains: Floats, unit: float, out: Floats) -> None:
    _, across, channels, along = sums.shape
    for n in range(len(triples)):
        i, j, k = triples[n, 0], triples[n, 1], triples[n, 2]
        source = advance(pointer(sums), (i * across + j) * channels * along + k)
        for channel in range(channels):
            pointer(out)[n * channels + channel] = unit * gains[n] * source[channel * along]


def _contract_signature(real: types.Float) -> tuple[Any, ...]:
    return real[:, :, :, ::1], *[real[:, ::1]] * 3, *[real[::1]] * 3


def _pick_signature(real: types.Float) -> tuple[Any, ...]:
    return real[:, :, :, ::1], types.i8[:, ::1], types.f8[::1], types.f8, types.f8[:, ::1]


_contract_double, _contract_single = jit_for_both(_contract, _contract_signature)
_pick_double, _pick_single = jit_for_both(_pick, _pick_signature)
