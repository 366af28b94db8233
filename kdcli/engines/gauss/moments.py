"""The moments of a box's atoms: Σ a · exp(-|x - centre|²/width²) · T_j(x) T_k(y) T_l(z).

Atoms are taken in batches, which may span boxes. A batch becomes two matrices, one with a row for
each pair (j, k) and one with a row for each atom, so that moments are their product.
"""

from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kdcli.arrays import Ints, Reals, Wholes, aligned_zeros
from kdcli.engines.gauss.grid import Axis, Staircase, padded
from kdcli.runtime import simd
from kdcli.runtime.jit import inlined, inner
from kdcli.runtime.products import ROWS, multiply
from kdcli.runtime.simd import LANES, LOG2_E, Pointer, advance, fma, load, splat, store

BATCH = 32


class Batch(NamedTuple):
    """Room for a batch of atoms. Compiled code sees the arrays as pointers."""

    fades: Reals  # (BATCH,): the fading factor
    weights: Reals  # (channels, BATCH), times the fading factor
    polynomials: Reals  # (3, most terms, BATCH)
    by_term: Reals  # (l and channel, BATCH): T_l(z) times the weight
    by_atom: Reals  # its transpose
    by_pair: Reals  # (pairs, BATCH): T_j(x) T_k(y)
    moments: Reals  # (groups of pairs, vectors of l and channel, ROWS, LANES)
    term_starts: Wholes  # (channels, l from the last down): where each lies in a pair's moments
    channels: int
    pairs: int
    row_length: int  # of the moments of one pair
    gain: float  # on every weight


def empty_batch(steps: Staircase, channels: int, gain: float, dtype: DTypeLike) -> Batch:
    pairs, row = len(steps.pairs), padded(int(steps.terms[2]) * channels, LANES)
    rows = 1, channels, 3 * max(steps.terms.tolist()), row, row, pairs
    starts = [BATCH * count for count in accumulate(rows, initial=0)]
    room = aligned_zeros(starts[-1] + pairs * row, dtype)
    term_starts = _term_starts(int(steps.terms[2]), channels)
    return Batch._make(
        [*(room[start:] for start in starts), term_starts, channels, pairs, row, gain]
    )


@cache
def _term_starts(terms: int, channels: int) -> Ints:
    """With the pairs of a group a fixed step apart, the sweep along z needs few registers."""
    vector, lane = np.divmod(np.arange(terms * channels).reshape(terms, channels)[::-1].T, LANES)
    return np.ravel(vector * ROWS * LANES + lane)


@inner
def fill(
    batch: Batch,
    atoms: tuple[Pointer, Pointer, int],
    order: Pointer,
    left: int,
    axes: tuple[Axis, Axis, Axis],
    steps: Staircase,
) -> None:
    """Make the two matrices for the next of the `left` atoms that `order` lists.

    `atoms` are their positions, their weights and their dimension. Lanes past the last atom hold
    whichever atoms follow it in `order`, and no product uses them.
    """
    (positions, weights, dimension), count, channels = atoms, min(left, BATCH), batch.channels
    polynomials, terms = batch.polynomials, steps.terms
    most = max(terms[0], terms[1], terms[2]) * BATCH
    for i in range(BATCH, BATCH + count):
        simd.prefetch(positions, order[i] * dimension + 1)
        simd.prefetch(weights, order[i] * channels + 1)

    # Each loop's rounds are independent, so the processor overlaps their long chains.
    for i in range(0, count, LANES):
        power, listed = splat(0.0), advance(order, i)
        for n in range(3):
            axis = axes[n]
            along = simd.load_listed(advance(positions, max(axis.source, 0)), listed, dimension)
            # Counted in boxes, and rounded just as it was in binning.
            place = (along - splat(axis.anchor)) * splat(axis.scale)
            box = simd.lesser(simd.greater(simd.floor(place), splat(axis.first)), splat(axis.last))
            offset = place - box - splat(0.5)
            t = offset + offset
            power = fma(t * splat(-LOG2_E * axis.half_side * axis.half_side), t, power)
            store(polynomials, n * most + i, t)
        fade = simd.exp2(power) * splat(batch.gain)
        store(batch.fades, i, fade)
        for channel in range(channels):
            weight = simd.load_listed(advance(weights, channel), listed, channels)
            store(batch.weights, channel * BATCH + i, fade * weight)
    for n in range(3):
        _chebyshev_rows(advance(polynomials, n * most), terms[n])

    for degree in range(terms[2]):
        along_z = advance(polynomials, 2 * most + degree * BATCH)
        for channel in range(channels):
            row = advance(batch.by_term, (degree * channels + channel) * BATCH)
            _products(row, along_z, advance(batch.weights, channel * BATCH))
    length = batch.row_length
    for i in range(0, count, LANES):
        for n in range(0, length, LANES):
            source = advance(batch.by_term, n * BATCH + i)
            simd.transpose(advance(batch.by_atom, i * length + n), length, source, BATCH)
    for pair in range(batch.pairs):
        j, k = steps.pairs[3 * pair], steps.pairs[3 * pair + 1]
        along_x, along_y = advance(polynomials, j * BATCH), advance(polynomials, most + k * BATCH)
        _products(advance(batch.by_pair, pair * BATCH), along_x, along_y)


@inlined
def _chebyshev_rows(rows: Pointer, terms: int) -> None:
    """T_n(t) for each n, from t in the first row."""
    one = simd.like(rows, splat(1.0))
    for i in range(0, BATCH, 2 * LANES):
        a_before, b_before = load(rows, i), load(rows, i + LANES)
        a, b, a_twice, b_twice = one, one, a_before + a_before, b_before + b_before
        for at in range(i, terms * BATCH, BATCH):
            store(rows, at, a)
            store(rows, at + LANES, b)
            a_before, a = a, a_twice * a - a_before
            b_before, b = b, b_twice * b - b_before


@inlined
def _products(out: Pointer, a: Pointer, b: Pointer) -> None:
    for i in range(0, BATCH, LANES):
        store(out, i, load(a, i) * load(b, i))


@inlined
def add_moments(batch: Batch, adds: bool, first: int, count: int, depths: Pointer) -> None:
    """Set the moments from some of the batch's atoms, or add to them."""
    length = batch.row_length
    for group in range(batch.pairs // ROWS):
        width = (depths[group] * batch.channels + LANES - 1) // LANES
        multiply(
            (advance(batch.moments, group * ROWS * length), LANES, ROWS * LANES),
            (advance(batch.by_pair, group * ROWS * BATCH + first), BATCH, 1),
            (advance(batch.by_atom, first * length), length),
            (width, count, width * adds),
        )
