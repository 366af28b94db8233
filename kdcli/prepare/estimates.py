"""Rough values of κ under a Gaussian, for decisions that are taken before the run proper."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, row_norms, unit_rows
from kdcli.engines import planning
from kdcli.engines.accuracy import Precision, cosines_of
from kdcli.engines.features import squared_distances
from kdcli.engines.space import sum_pair
from kdcli.engines.workload import Sample, Workload, scattered
from kdcli.kernels.catalogue import GAUSSIAN
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.runtime.workers import Workers
from kdcli.shapes.atoms import Atoms, scaled_weights
from kdcli.shapes.chunks import some_cells

_ROUGH = Precision(tol=0.02, cancellation=2.0, separation=1.0, integrates=True)
_ROUGH_QUADRATURE = 0.01
_CELLS_TO_DRAW_FROM = 2000
# Multiples of an irrational number spread evenly, and do not fall in step with rows of cells.
_STEPS = np.arange(1, 81)
_SPREAD = _STEPS * (1 + math.sqrt(5)) / 2 % 1


class Kappas(NamedTuple):
    aa: float
    bb: float
    ab: float

    @property
    def cosine(self) -> float:
        return cosines_of(*np.array([[self.squared_distance], [self.aa], [self.bb]])).item()

    @property
    def squared_distance(self) -> float:
        return self.aa + self.bb - 2 * self.ab


def rough_kappas(pair: Sequence[Member], discretizer: Discretizer, workers: Workers) -> Kappas:
    """To about a percent, from all of the cells of two members."""
    width = discretizer.scale
    a, b = (discretizer.atoms_for_gaussian(member, width, _ROUGH_QUADRATURE) for member in pair)
    boxes = np.array([discretizer.bounds(member) for member in pair])
    samples = [Sample(atoms.positions, len(atoms.positions)) for atoms in (a, b)]
    workload = Workload(
        samples,
        channels=a.weights.shape[1],
        low=boxes[:, 0].min(axis=0),
        high=boxes[:, 1].max(axis=0),
        shapes=2,
        pairs=1,
        atoms=(samples[0].atoms + samples[1].atoms) / 2,
        memory=discretizer.memory,
    )
    sums = sum_pair(planning.plan(GAUSSIAN, width, _ROUGH, workload, "auto"), a, b, _ROUGH, workers)
    aa, bb = sums.error_terms.self_kappa.tolist()
    return Kappas(aa, bb, sums.cross)


def sampled_kappas(pair: Sequence[Member], discretizer: Discretizer) -> Kappas:
    """For a total weight of 1 each, from a few cells, at a cost that does not grow."""
    samples = []
    for member in pair:
        shape = member.shape(discretizer.settings, discretizer.dimension)
        shape = some_cells(shape, scattered(shape.count, _CELLS_TO_DRAW_FROM))
        weights = scaled_weights(shape, discretizer.settings.representation_row, 1.0)
        totals = row_norms(weights).cumsum()
        drawn = totals.searchsorted(_SPREAD * totals[-1])
        corners = shape.vertices[drawn[:, None] if shape.cells is None else shape.cells[drawn]]
        places = np.einsum("ij,ijk->ik", _barycentric(shape.order), corners)
        samples.append(Atoms(places / discretizer.scale, unit_rows(weights[drawn])))

    def kappa(a: Atoms, b: Atoms) -> float:
        nearness = np.exp(-squared_distances(a.positions, b.positions))
        return float(np.vdot(nearness, a.weights @ b.weights.T)) / len(_STEPS) ** 2

    a, b = samples
    return Kappas(kappa(a, a), kappa(b, b), kappa(a, b))


def _barycentric(order: int) -> Floats:
    """(atoms, corners): places spread evenly over a simplex."""
    shares = -np.log(np.outer(_STEPS, np.sqrt(np.arange(order + 1) + math.pi)) % 1)
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
