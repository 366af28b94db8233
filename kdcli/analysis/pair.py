"""The distance between two shapes: D² = κ(P,P) + κ(Q,Q) - 2 κ(P,Q)."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kdcli.analysis.collection import Collection
from kdcli.analysis.refinement import Attempts, negative_error, settle_signs
from kdcli.arrays import Floats
from kdcli.engines.accuracy import error_bounds, yardsticks
from kdcli.engines.space import sum_pair
from kdcli.runtime.workers import SERIAL, Workers

_USUAL_SEPARATION = 0.2
_CELLS_FOR_THREADS = 4000


@dataclass(frozen=True)
class Comparison:
    names: tuple[str, str]
    squared_distance: float
    kappa_aa: float
    kappa_bb: float
    kappa_ab: float
    error_bound: float
    settings: dict[str, Any]
    transform: Floats | None = None  # under alignment: from the second shape to the first

    @property
    def distance(self) -> float:
        if self.squared_distance < 0:
            raise negative_error(self.settings["kernel"], self.squared_distance, *self.names)
        return math.sqrt(self.squared_distance)

    @property
    def norm(self) -> float:
        """The larger one, which tol is a share of."""
        return math.sqrt(max(abs(self.kappa_aa), abs(self.kappa_bb)))

    @property
    def cosine(self) -> float | None:
        if min(self.kappa_aa, self.kappa_bb) <= 0 or self.settings["kernel"] == "energy":
            return None
        if self.squared_distance == 0:
            return 1.0
        cosine = self.kappa_ab / math.sqrt(self.kappa_aa) / math.sqrt(self.kappa_bb)
        return math.copysign(1, cosine) if 1 < abs(cosine) < 1 + 1e-9 else cosine


def measure_pair(
    pair: Collection, workers: Workers, separation: float = _USUAL_SEPARATION
) -> Comparison:
    """`separation` is a guess at D over the norm. A guess too high costs a second run."""
    recipe, (first, second) = pair.recipe, pair.members
    same = pair.twins[1] == 0
    attempts = Attempts(recipe, pair.first_precision(separation), recipe.settings.engine)
    small = first.summary.count + second.summary.count < _CELLS_FOR_THREADS
    while True:
        precision = attempts.precision
        makers = [partial(recipe.atoms, member, precision.quadrature) for member in pair.members]
        a, b = (SERIAL if small else workers).stream(makers)
        n, m = len(a.positions), len(b.positions)
        load = pair.workload(a if n >= m else b, (n + m) / 2, 1)
        plan = attempts.plan(load)
        quadrature_error = precision.quadrature * precision.integrates
        margins, cross, squared = sum_pair(plan, a, b, quadrature_error, workers)
        block, sides = (
            np.array([[0.0 if same else squared]]),
            (margins.take([0]), margins.take([1])),
        )
        bounds = error_bounds(block, *sides) * (not same)
        block = settle_signs(recipe, block, bounds)
        if bounds <= precision.tol * yardsticks(block, *sides):
            break
        if not attempts.tighten(plan, load, squared, margins):
            raise attempts.failure(f"{first.name} and {second.name}")
    if not same and any(rough := [recipe.roughness(member) for member in pair.members]):
        margins = margins._replace(root=margins.root + rough)
        bounds = error_bounds(block, margins.take([0]), margins.take([1]))
    aa, bb = margins.own.tolist()
    settings = pair.report() | {"engine": plan.engine}
    names = first.name, second.name
    return Comparison(names, block.item(), aa, bb, aa if same else cross, bounds.item(), settings)
