"""A profile laid out for the other tests: the scales on which it varies, and where it jumps.

The r axis is cut into panels, on each of which K is a polynomial to within a known error.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre

from kdcli.arrays import Bools, Floats
from kdcli.definiteness.gram import rounding_error
from kdcli.kernels.catalogue import Kernel, scan_radii

ORDER = 32
NODES, WEIGHTS = legendre.leggauss(ORDER)
# Values at the nodes, times this, are Legendre coefficients.
TO_LEGENDRE = legendre.legvander(NODES, ORDER - 1) * np.outer(WEIGHTS, np.arange(ORDER) + 0.5)
_TO_ENDS = TO_LEGENDRE @ legendre.legvander(np.array([-1.0, 1.0]), ORDER - 1).T

FARTHEST = 1e12
MOST_PANELS = 1500
NARROWEST_PANEL = 1e-13  # as a share of r
# K varies at r if it changes by this share of its size within a few per cent of r.
LEAST_VARIATION = 1e-8


@dataclass(frozen=True)
class Survey:
    kernel: Kernel
    radii: Floats  # from 0 to as far as K is finite
    values: Floats
    inner: float  # K varies between these two radii
    outer: float
    scale: float  # where K has moved by half of K(0), else 1
    edges: Floats  # of the panels; they end early where K oscillates for ever
    errors: Floats  # on each panel, of the polynomial and of rounding

    def jump_radii(self) -> Floats:
        """Where no panel is narrow enough: at jumps, and at the sharpest kinks."""
        ends = self.edges[1:]
        narrow = ends[np.diff(self.edges) < 10 * NARROWEST_PANEL * ends]
        return narrow[np.diff(narrow, prepend=0) > 1e-9 * narrow]


def survey_of(kernel: Kernel) -> Survey:
    near = scan_radii()
    radii = np.concatenate([near, np.geomspace(near[-1], FARTHEST, 1400)[1:]])
    values = kernel.profile(radii)
    finite = np.logical_and.accumulate(np.abs(values) < 1e150)
    radii, values = radii[finite], values[finite]

    coarse = np.geomspace(radii[1], radii[-1], 1200)
    heights = kernel.profile(coarse)
    sizes = np.maximum.accumulate(np.abs(heights))
    varying = np.flatnonzero(np.abs(np.diff(heights)) > LEAST_VARIATION * sizes[1:])
    inner, outer = coarse[[varying[0], varying[-1] + 1]] if len(varying) else (1.0, 1.0)
    moved = coarse[np.abs(heights - heights[0]) > np.abs(values[0]) / 2]
    scale = moved[0] if len(moved) and values[0] else 1.0
    edges, errors = _panels(kernel, radii[1], radii[-1], negligible=1e-40 * abs(values[0]))
    return Survey(kernel, radii, values, float(inner), float(outer), float(scale), edges, errors)


def panel_nodes(low: Floats, high: Floats) -> Floats:
    """(p,), (p,) -> (p, ORDER): the Gauss nodes of each panel."""
    return low[:, None] + np.outer(high - low, (NODES + 1) / 2)


def _panels(kernel: Kernel, first: float, last: float, negligible: float) -> tuple[Floats, Floats]:
    edges = np.concatenate([[0], np.geomspace(first, last, 240)])
    errors, settled = _fit(kernel, edges[:-1], edges[1:], negligible)
    while not settled.all():
        pieces = np.where(settled, 1, 4)
        parent = np.repeat(np.arange(len(pieces)), pieces)
        position = np.cumsum(np.concatenate([[0], 1 / pieces[parent]]))[: MOST_PANELS + 1]
        edges = np.interp(position, np.arange(len(edges)), edges)
        errors, settled = errors[parent[:MOST_PANELS]], settled[parent[:MOST_PANELS]]
        new = np.flatnonzero(~settled)
        errors[new], settled[new] = _fit(kernel, edges[new], edges[new + 1], negligible)
    return edges, errors


def _fit(kernel: Kernel, low: Floats, high: Floats, negligible: float) -> tuple[Floats, Bools]:
    """Each panel's error, and whether splitting it would gain nothing."""
    r = panel_nodes(low, high)
    values = kernel.profile(r)
    noise = rounding_error(kernel, r).max(axis=1)
    # The ends are checked too, for a jump can hide beyond the outermost node.
    ends = kernel.profile(np.stack([low, high], axis=1))
    misfits = np.hstack([values @ TO_LEGENDRE[:, -2:], values @ _TO_ENDS - ends])
    misfit = np.abs(misfits).max(axis=1)
    resolved = misfit <= 1e-12 * np.abs(values).max(axis=1) + 4 * noise + negligible
    return misfit + noise, resolved | (high - low < NARROWEST_PANEL * high) | (low == 0)
