"""Bending a shape towards a target, in small steps of which none can fold.

Each step moves all of space by a smooth displacement whose slope is below 1, so the whole
deformation is smooth and one to one. The first stages see the shapes through a wide Gaussian and
bend them broadly, which reaches a target that lies several σ away. The last one uses the real
kernel.

What is minimised is D² · (1 + weight · strain). So a target that can be matched is matched, while
one that cannot, such as a blurred mean, is not worth a pinch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import Precision
from kdcli.engines.fields import choose_lifter
from kdcli.engines.workload import Sample
from kdcli.fitting.lbfgs import Curvature
from kdcli.fitting.splines import SplineGrid, least_width
from kdcli.fitting.stand_in import stand_in_for
from kdcli.fitting.strain import gauges_on, strain
from kdcli.kernels.catalogue import GAUSSIAN, Kernel
from kdcli.kernels.smoothness import smoothness
from kdcli.prepare.collection import Collection
from kdcli.prepare.discretizer import Discretizer
from kdcli.runtime.workers import SERIAL, Workers
from kdcli.shapes.cells import cell_masses, extent_of
from kdcli.shapes.derivatives import MovingAtoms, rules_for
from kdcli.shapes.quadrature import CellRules, Quadrature
from kdcli.shapes.shape import Shape

# The width of the bumps, in σ: by default in the last stage, and in those before it.
_LAST_WIDTH, _WIDE_WIDTH = 2.0, 4.0
_STRAIN_WEIGHT = 4.0
# The most slope in any step, and that of the first, before anything is known of the curvature.
_STEEPEST_STEP, _FIRST_STEP = 0.8, 0.2
_WIDE_STEPS, _LAST_STEPS = 8, 40
# A stage ends once the cost has fallen by less than this share over so many steps.
_SLOW_GAIN, _SLOW_STEPS = 0.03, 5
# A step must gain this share of what the gradient foretold. Failing that it shrinks, a few times.
_ENOUGH_GAIN, _SHRINK, _MOST_TRIES = 1e-4, 0.3, 4
# The search needs three digits. The distances that are reported are measured afresh, to tol.
_SEARCH = Precision(tol=1e-3, cancellation=1.0, separation=0.03, integrates=True)
# Quadrature errors of many cells average out, and on few cells a fine rule costs little.
_ERROR_FOR_EACH_CELL, _FINEST_ERROR, _COARSEST_ERROR = 2e-6, 1e-4, 0.02
_MANY_POINTS = 20_000  # to be worth sharing among the workers

Displace = Callable[[Floats], Floats]
Objective = Callable[[Shape], tuple[float, Floats]]


class Stage(NamedTuple):
    kernel: Kernel
    sigma: float
    width: float  # of the bumps that displacements are made of
    steps: int


@dataclass(frozen=True)
class Bent:
    """A shape, and points that go wherever the space round them goes."""

    shape: Shape
    points: Floats
    gauges: Floats

    def moved(self, displace: Displace, length: float) -> "Bent":
        """`length` is one over which the displacement changes. The points do not move yet."""
        shape = self.shape.replace(vertices=self.shape.vertices + displace(self.shape.vertices))
        if shape.normals is not None:
            shape = shape.replace(normals=_turned_normals(self.shape, displace, 1e-5 * length))
        return Bent(shape, self.points, self.gauges + displace(self.gauges))

    def carrying(self, displace: Displace, workers: Workers) -> "Bent":
        """With the points moved too. They may be many, so this waits until a step is taken."""
        if not len(self.points):
            return self
        parts = np.array_split(self.points, workers.count if len(self.points) > _MANY_POINTS else 1)
        moves = (workers if parts[1:] else SERIAL).stream(partial(displace, part) for part in parts)
        return replace(self, points=self.points + np.concatenate([*moves]))


def _turned_normals(shape: Shape, displace: Displace, step: float) -> Floats:
    """A normal turns by the inverse transpose of the Jacobian, and keeps its length."""
    assert shape.normals is not None
    axes, here = np.eye(shape.dimension), displace(shape.vertices)
    rows = [axis + (displace(shape.vertices + step * axis) - here) / step for axis in axes]
    turned = np.linalg.solve(np.stack(rows, axis=1), shape.normals[:, :, None])[:, :, 0]
    old, new = (np.linalg.norm(each, axis=1, keepdims=True) for each in (shape.normals, turned))
    return np.asarray(turned * old / np.where(new > 0, new, 1))


def bend(pair: Collection, points: Floats, stiffness: float | None, workers: Workers) -> Bent:
    """The first member, bent towards the second, and `points` carried along."""
    template, target = map(pair.shape, pair.members)
    stages = _stages(pair, template, stiffness)
    bent = Bent(template, points, gauges_on(template.vertices, stages[-1].width))
    for stage in stages:
        fine, count = bent.shape, len(bent.shape.vertices)
        coarse = stand_in_for(fine, stage.sigma) if stage.kernel.is_gaussian else None
        objective = _objective(pair, fine, coarse, stage, workers)
        if coarse:  # The fine mesh's vertices are then carried along as points.
            bent = Bent(coarse, np.vstack([fine.vertices, bent.points]), bent.gauges)
        if stage is stages[0]:
            bent = _shifted(bent, _centroid(target) - _centroid(template), objective)
        bent = _descend(bent, objective, stage, workers)
        if coarse:
            bent = Bent(
                fine.replace(vertices=bent.points[:count]), bent.points[count:], bent.gauges
            )
    return bent


def _shifted(bent: Bent, offset: Floats, objective: Objective) -> Bent:
    """If that fits better. No kernel reaches a target that lies far off, but its centroid does."""
    shape = bent.shape.replace(vertices=bent.shape.vertices + offset)
    if objective(shape)[0] < objective(bent.shape)[0]:
        return Bent(shape, bent.points + offset, bent.gauges + offset)
    return bent


def _centroid(shape: Shape) -> Floats:
    return extent_of(shape, cell_masses(shape)).centroid


def _stages(pair: Collection, template: Shape, stiffness: float | None) -> list[Stage]:
    """The Gaussian halves from about the shapes' radius down to σ, and the bumps with it."""
    discretizer = pair.discretizer
    scale, narrowest = discretizer.scale, least_width(template.vertices)
    width = max(stiffness or _LAST_WIDTH * scale, narrowest)
    halvings = max(round(math.log2(discretizer.size / scale)), 0)
    sigmas = [scale * 2**n for n in range(halvings, -1, -1)]
    wide = [Stage(GAUSSIAN, s, max(_WIDE_WIDTH * s, width), _WIDE_STEPS) for s in sigmas]
    return [*wide, Stage(discretizer.kernel, discretizer.sigma, width, _LAST_STEPS)]


def _quadrature(discretizer: Discretizer, stage: Stage, cells: int) -> Quadrature:
    if discretizer.settings.quadrature == "centroid":
        return Quadrature(memory=discretizer.memory)
    scale = stage.sigma if stage.kernel.is_gaussian else discretizer.scale
    error = np.clip(cells * _ERROR_FOR_EACH_CELL, _FINEST_ERROR, _COARSEST_ERROR)
    # Rounded to a power of two, so that fits share their rules.
    width, error = scale * min(smoothness(stage.kernel).width, 1), 2 ** round(math.log2(error))
    return Quadrature(width, error, memory=discretizer.memory)


def _objective(
    pair: Collection, fine: Shape, coarse: Shape | None, stage: Stage, workers: Workers
) -> Objective:
    """D² and its gradient at one stage. The cells keep their rules, so that D² is smooth.

    If `coarse` stands in for the `fine` mesh, the target is changed by as much as those two differ.
    D² is then the fine mesh's at the start, and nearly so after a smooth bend.
    """
    discretizer, settings, target = pair.discretizer, pair.settings, pair.members[1]
    atoms = discretizer.atoms_under(target, _quadrature(discretizer, stage, target.summary.count))
    start = coarse or fine
    rules = rules_for(start, _quadrature(discretizer, stage, start.count))
    sample = Sample(atoms.positions, rules.points if rules else start.count)
    engine = settings.engine if stage.kernel.is_gaussian else "direct"
    workload = pair.workload([sample], sample.atoms, 1)
    lifter, _ = choose_lifter(stage.kernel, stage.sigma, _SEARCH, workload, engine)

    def atoms_of(shape: Shape, rules: CellRules | None) -> MovingAtoms:
        row = settings.representation_row
        return MovingAtoms(shape, row, rules, discretizer.origin, settings.normalize)

    parts = [atoms]
    if coarse:
        own = atoms_of(fine, rules_for(fine, _quadrature(discretizer, stage, fine.count))).atoms
        parts += [atoms_of(start, rules).atoms, own._replace(weights=-own.weights)]
    vector = lifter(parts, workers)

    def objective(shape: Shape) -> tuple[float, Floats]:
        moving = atoms_of(shape, rules)
        left = vector.residual(moving.atoms, workers, True)
        return left.squared, 2 * moving.pull_back(left.values, left.slopes)

    return objective


def _descend(bent: Bent, objective: Objective, stage: Stage, workers: Workers) -> Bent:
    """L-BFGS in which each step starts from the bent shape, and not from the template."""
    grid, curvature = SplineGrid.around(bent.shape.vertices, stage.width), Curvature()

    def evaluate(at: Bent) -> tuple[float, Floats]:
        (squared, by_vertex), (energy, by_gauge) = objective(at.shape), strain(at.gauges)
        factor = 1 + _STRAIN_WEIGHT * energy
        gradient = grid.pull_back(factor * by_vertex, at.shape.vertices)
        gradient += grid.pull_back(_STRAIN_WEIGHT * squared * by_gauge, at.gauges)
        return factor * squared, grid.blurred(gradient)

    cost, gradient = evaluate(bent)
    history = [cost]
    for _ in range(stage.steps):
        step = curvature.step(gradient)
        coefficients = grid.blurred(step)
        if not (slope := grid.steepest_slope(coefficients)):
            break
        share = min(1, _STEEPEST_STEP / slope) if curvature.is_known else _FIRST_STEP / slope
        for _ in range(_MOST_TRIES):
            displace = partial(grid.displacements, share * coefficients)
            tried = bent.moved(displace, stage.width)
            new_cost, new_gradient = evaluate(tried)
            if new_cost <= cost + _ENOUGH_GAIN * share * np.vdot(step, gradient):
                break
            share *= _SHRINK
        else:
            break
        curvature.learn(share * step, new_gradient - gradient)
        bent, cost, gradient = tried.carrying(displace, workers), new_cost, new_gradient
        history.append(cost)
        if len(history) > _SLOW_STEPS and cost > (1 - _SLOW_GAIN) * history[-1 - _SLOW_STEPS]:
            break
    return bent
