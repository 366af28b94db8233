"""A box's field at its probes: u_c = exp(-|x - centre|²/width²) Σ coefficient · T_j T_k T_l.

This is the transpose of taking moments. Probes lie along the lanes, and the sum is taken twice:
over the pairs (j, k) first, which gives the values and the slope in z, and over l and the channels
first, which gives the slopes in x and y.
"""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Doubles, Wholes, aligned_zeros
from kdcli.engines.gauss.grid import Axis, Staircase, padded
from kdcli.engines.gauss.moments import BATCH, Batch
from kdcli.runtime.jit import inner
from kdcli.runtime.products import ROWS, multiply
from kdcli.runtime.simd import LANES, Pointer, advance, fma, load, splat, store


class Polynomial(NamedTuple):
    """One box's, with room for a batch of probes. Rows of BATCH hold a number for each probe."""

    coefficients: Doubles  # (l, channels, rows), with a row for each pair (j, k)
    sums: Doubles  # (l and channel, BATCH), and then (pairs, BATCH)
    derivatives: Doubles  # (3, most terms, BATCH)
    results: Doubles  # (channels + 3, BATCH): the field, and its slope for t along each axis
    rows_of_degree: Wholes  # for each l, the leading rows that have such a term
    rows: int  # the pairs, up to a whole vector
    channels: int

    @classmethod
    def empty(cls, steps: Staircase, channels: int) -> "Polynomial":
        terms, rows = padded(steps.terms.max(), ROWS), padded(len(steps.pairs), LANES)
        sizes = (rows + terms * channels, 3 * terms, channels + 3)
        sums, derivatives, results = (aligned_zeros(size * BATCH) for size in sizes)
        leading = ROWS * (steps.depths > np.arange(terms)[:, None]).sum(axis=1)
        coefficients = aligned_zeros(terms * channels * rows)
        return cls(coefficients, sums, derivatives, results, leading, rows, channels)


@inner
def values_at(polynomial: Polynomial, batch: Batch, terms: Pointer, count: int) -> None:
    """The field at the probes that the batch was filled from."""
    coefficients, sums, _, results, rows_of_degree, rows, channels = polynomial
    along_z = advance(batch.polynomials, 2 * max(terms[0], terms[1], terms[2]) * BATCH)
    for row in range(0, terms[2] * channels, ROWS):
        multiply(
            (advance(sums, row * BATCH), BATCH, LANES),
            (advance(coefficients, row * rows), rows, 1),
            (batch.by_pair, BATCH),
            ((count + LANES - 1) // LANES, rows_of_degree[row // channels], 0),
        )
    for i in range(0, count, LANES):
        for channel in range(channels):
            value = splat(0.0)
            for n in range(terms[2]):
                part = load(sums, (n * channels + channel) * BATCH + i)
                value = fma(part, load(along_z, n * BATCH + i), value)
            store(results, channel * BATCH + i, value * load(batch.fades, i))


@inner
def slopes_at(
    polynomial: Polynomial, batch: Batch, axes: tuple[Axis, ...], steps: Staircase, count: int
) -> None:
    """The slope of <weights, field>, just after `values_at`."""
    coefficients, sums, derivatives, results, _, rows, channels = polynomial
    polynomials, terms, slopes = batch.polynomials, steps.terms, advance(results, channels * BATCH)
    most = max(terms[0], terms[1], terms[2]) * BATCH
    for i in range(0, count, LANES):
        for axis in range(3):
            twice = splat(2.0) * load(polynomials, axis * most + BATCH + i)
            fading = twice * splat(-(axes[axis].half_side ** 2))
            # T_n' = n U_(n-1). A derivative also holds the slope of the fading factor.
            u_before, u = splat(-1.0), splat(0.0)
            for n in range(terms[axis]):
                at = axis * most + n * BATCH + i
                store(derivatives, at, fma(splat(n), u, fading * load(polynomials, at)))
                u_before, u = u, twice * u - u_before
        along_z = splat(0.0)
        for channel in range(channels):
            weight = load(batch.weights, channel * BATCH + i)
            for n in range(terms[2]):
                part = weight * load(sums, (n * channels + channel) * BATCH + i)
                along_z = fma(part, load(derivatives, 2 * most + n * BATCH + i), along_z)
        store(slopes, 2 * BATCH + i, along_z)

    for row in range(0, batch.pairs, ROWS):
        multiply(
            (advance(sums, row * BATCH), BATCH, LANES),
            (advance(coefficients, row), 1, rows),
            (batch.by_term, BATCH),
            ((count + LANES - 1) // LANES, steps.depths[row // ROWS] * channels, 0),
        )
    for i in range(0, count, LANES):
        along_x = along_y = splat(0.0)
        for row in range(batch.pairs):
            x, y = steps.pairs[3 * row] * BATCH + i, most + steps.pairs[3 * row + 1] * BATCH + i
            part = load(sums, row * BATCH + i)
            along_x = fma(part * load(derivatives, x), load(polynomials, y), along_x)
            along_y = fma(part * load(polynomials, x), load(derivatives, y), along_y)
        store(slopes, i, along_x)
        store(slopes, BATCH + i, along_y)
