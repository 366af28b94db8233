"""A box's field at its probes: u_c = exp(-|x - centre|²/width²) Σ coefficient · T_j T_k T_l.

This is the transpose of taking moments. Probes lie along the lanes, and the sum is taken twice:
over the pairs (j, k) first, which gives the values and the slope in z, and over l and the channels
first, which gives the slopes in x and y.
"""

from typing import NamedTuple

from kdcli.engines.gauss.grid import Axis, Staircase, padded
from kdcli.runtime import simd
from kdcli.runtime.jit import inner
from kdcli.runtime.products import ROWS, multiply
from kdcli.runtime.simd import LANES, LOG2_E, Pointer, advance, fma, load, splat, store

BATCH = 32


def workspace_size(terms: int, pairs: int, channels: int) -> int:
    return BATCH * (7 + 2 * channels + 6 * terms + padded(pairs, ROWS) + terms * channels)


class Polynomial(NamedTuple):
    coefficients: Pointer  # (l, channels, rows), with a row for each pair (j, k)
    rows_of_degree: Pointer  # for each l, the leading rows that have such a term
    workspace: Pointer
    terms: int  # room along each axis
    pairs: int
    rows: int  # the pairs, up to a whole vector
    channels: int


class Probes(NamedTuple):
    positions: Pointer
    weights: Pointer
    values: Pointer
    slopes: Pointer
    dimension: int
    want_slopes: bool


@inner
def evaluate(
    polynomial: Polynomial,
    axes: tuple[Axis, Axis, Axis],
    steps: Staircase,
    box: Pointer,
    probes: Probes,
    order: Pointer,
    count: int,
) -> None:
    """The values, and the slopes if they are wanted, for the probes that `order` lists."""
    coefficients, rows_of_degree, places, most, pair_count, rows, channels = polynomial
    positions, weights, values, slopes, dimension, wants_slopes = probes
    terms, pairs, depths = steps.terms, steps.pairs, steps.depths
    # Each row of these holds one number for each probe.
    fades, gradients = advance(places, 3 * BATCH), advance(places, 4 * BATCH)
    own_weights = advance(gradients, 3 * BATCH)
    fields = advance(own_weights, channels * BATCH)
    polynomials = advance(fields, channels * BATCH)
    derivatives = advance(polynomials, 3 * most * BATCH)
    by_term = advance(derivatives, 3 * most * BATCH)
    by_pair = advance(by_term, most * channels * BATCH)
    x_terms, y_terms, z_terms = 0, most * BATCH, 2 * most * BATCH
    vectors = (count + LANES - 1) // LANES

    for axis in range(3):
        source, anchor, scale = axes[axis].source, axes[axis].anchor, axes[axis].scale
        for i in range(count if source >= 0 else 0):
            place = (positions[order[i] * dimension + source] - anchor) * scale
            # Only a probe beyond the lattice's last box is clipped, and the field there is 0.
            places[axis * BATCH + i] = min(max(2 * (place - box[axis]) - 1, -1.0), 1.0)
    for i in range(0, count, LANES):
        power = splat(0.0)
        for axis in range(3):
            t, rate = load(places, axis * BATCH + i), -(axes[axis].half_side ** 2)
            power, twice = fma(t * splat(rate * LOG2_E), t, power), t + t
            # T_n' = n U_(n-1). A derivative also holds the slope of the fading factor.
            before, now, u_before, u_now = t, splat(1.0), splat(-1.0), splat(0.0)
            for n in range(terms[axis]):
                at = (axis * most + n) * BATCH + i
                store(polynomials, at, now)
                store(derivatives, at, fma(splat(n), u_now, twice * splat(rate) * now))
                before, now = now, twice * now - before
                u_before, u_now = u_now, twice * u_now - u_before
        store(fades, i, simd.exp2(power))
    for row in range(pair_count):
        x, y = x_terms + pairs[3 * row] * BATCH, y_terms + pairs[3 * row + 1] * BATCH
        for i in range(0, count, LANES):
            store(by_pair, row * BATCH + i, load(polynomials, x + i) * load(polynomials, y + i))
    for row in range(0, terms[2] * channels, ROWS):
        multiply(
            (advance(by_term, row * BATCH), BATCH, LANES),
            (advance(coefficients, row * rows), rows, 1),
            (by_pair, BATCH),
            (vectors, rows_of_degree[row // channels], 0),
        )

    for i in range(count if wants_slopes else 0):
        for channel in range(channels):
            own_weights[channel * BATCH + i] = weights[order[i] * channels + channel]
    for i in range(0, count, LANES):
        fade, along_z = load(fades, i), splat(0.0)
        for channel in range(channels):
            weight = fade * load(own_weights, channel * BATCH + i)
            value = slope = splat(0.0)
            for n in range(terms[2]):
                at, z = (n * channels + channel) * BATCH + i, z_terms + n * BATCH + i
                value = fma(load(by_term, at), load(polynomials, z), value)
                slope = fma(load(by_term, at), load(derivatives, z), slope)
                store(by_term, at, weight * load(polynomials, z))
            store(fields, channel * BATCH + i, fade * value)
            along_z = fma(weight, slope, along_z)
        store(gradients, 2 * BATCH + i, along_z)
    for i in range(count):
        for channel in range(channels):
            values[order[i] * channels + channel] = fields[channel * BATCH + i]
    if not wants_slopes:
        return

    for row in range(0, pair_count, ROWS):
        multiply(
            (advance(by_pair, row * BATCH), BATCH, LANES),
            (advance(coefficients, row), 1, rows),
            (by_term, BATCH),
            (vectors, depths[row // ROWS] * channels, 0),
        )
    for i in range(0, count, LANES):
        along_x = along_y = splat(0.0)
        for row in range(pair_count):
            x, y = x_terms + pairs[3 * row] * BATCH + i, y_terms + pairs[3 * row + 1] * BATCH + i
            part = load(by_pair, row * BATCH + i)
            along_x = fma(part * load(derivatives, x), load(polynomials, y), along_x)
            along_y = fma(part * load(polynomials, x), load(derivatives, y), along_y)
        store(gradients, i, along_x)
        store(gradients, BATCH + i, along_y)
    for axis in range(3):
        source, scale = axes[axis].source, 2 * axes[axis].scale
        for i in range(count if source >= 0 else 0):
            slopes[order[i] * dimension + source] = scale * gradients[axis * BATCH + i]
