"""D² from any shape to a fixed target, and its gradient for that shape's vertices."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import Loss, Precision, error_terms, gross_sizes, keeps
from kdcli.engines.fields import DirectField, Field, choose_lifter
from kdcli.engines.workload import Sample
from kdcli.errors import KdcliError
from kdcli.measure.refinement import Unreachable
from kdcli.prepare.collection import Collection
from kdcli.prepare.members import Member
from kdcli.runtime.workers import Workers
from kdcli.shapes.derivatives import MovingAtoms, rules_for
from kdcli.shapes.shape import Shape

_MOST_LIFTS = 4
# The size to plan for when the shapes to come are not known. A direct sum suits only small ones.
_UNKNOWN_ATOMS = 3000
# dK/d(r²) at 0 is beyond this only for a kernel that is pointed there.
_CUSP = 1e50


class _Lifted(NamedTuple):
    precision: Precision
    vector: Field
    losses: list[Loss]
    gross: Floats


class LiftedTarget:
    """The last member of a collection, lifted once. The first shows what will be held against it.

    `separation` is a guess at the least D over the norm. A shape that comes closer than that, or
    weights that cancel more than expected, cost one more lifting, which serves even twins.
    """

    def __init__(self, shapes: Collection, separation: float, workers: Workers) -> None:
        self._shapes = shapes
        # The shapes to come may be cells even if the target is not.
        integrates = shapes.settings.quadrature == "auto"
        precision = replace(shapes.first_precision(separation), integrates=integrates)
        self._lifted = self._lift(precision, shapes.settings.engine, workers)

    def _lift(self, precision: Precision, engine: str, workers: Workers) -> _Lifted:
        shapes, discretizer = self._shapes, self._shapes.discretizer
        target = shapes.members[-1]
        atoms = discretizer.atoms_under(
            target, discretizer.quadrature(target, precision.quadrature)
        )
        count, least = len(atoms.positions), _UNKNOWN_ATOMS * (len(shapes.members) == 1)
        sample = Sample(atoms.positions, max(count, shapes.members[0].summary.count, least))
        pair = replace(shapes.workload([sample], sample.atoms, 1), shapes=2)
        lifter, losses = choose_lifter(
            discretizer.kernel, discretizer.sigma, precision, pair, engine
        )
        return _Lifted(precision, lifter.lift([atoms], workers), losses, gross_sizes(atoms, losses))

    def measure(
        self, member: Member, shape: Shape, workers: Workers, slopes: bool
    ) -> tuple[float, Floats]:
        """D², held to tol, and with `slopes` its gradient. `shape` is the member, however moved."""
        discretizer, settings = self._shapes.discretizer, self._shapes.settings
        lifted, engine = self._lifted, settings.engine
        for attempt in range(_MOST_LIFTS):
            precision, vector, losses, gross = lifted
            rules = rules_for(shape, discretizer.quadrature(member, precision.quadrature))
            moving = MovingAtoms(
                shape, settings.representation_row, rules, discretizer.origin, settings.normalize
            )
            left = vector.residual(moving.atoms, workers, slopes)
            sizes = np.array([gross_sizes(moving.atoms, losses), gross])
            own = np.array([left.self_kappa, vector.self_kappa])
            terms = error_terms(own, sizes, losses, precision.quadrature_loss)
            if keeps(settings.tol, left.squared, terms):
                gradient = 2 * moving.pull_back(left.values, left.slopes) if slopes else left.slopes
                return max(left.squared, 0.0), gradient
            norm = max(terms.norms.max(), 1e-300)
            finer = precision.after_miss(terms.gross.mean() / norm, 0.0)
            # A direct sum loses the digits of a small D to rounding, and a lattice does not.
            expands = discretizer.kernel.is_gaussian and discretizer.dimension <= 3
            stuck = expands and settings.engine == "auto" and isinstance(vector, DirectField)
            engine = "expansion" if stuck and attempt else engine
            lifted = self._lifted = self._lift(finer, engine, workers)
        raise Unreachable(
            f"`--tol {settings.tol:g}` cannot be kept against {self._shapes.members[-1].name}, "
            "because of rounding or of weights that cancel; use a larger `--tol` or a narrower σ"
        )


def require_gradient(shapes: Collection) -> None:
    kernel, settings = shapes.discretizer.kernel, shapes.settings
    kernel.derivative_program(
        shapes.discretizer.sigma
    )  # Its error names the kernels that have one.
    if kernel.conditional and shapes.members[0].summary.order and not settings.normalize:
        raise KdcliError(
            f"the {kernel.name} kernel needs equal total weights, and those of cells change as "
            "they move; add `--normalize`"
        )


def require_exact_gradient(pair: Collection) -> None:
    """A fit can follow a rough gradient, but one that is handed out must be the integral's."""
    require_gradient(pair)
    require_vertices(pair.members[0])
    discretizer = pair.discretizer
    has_cusp = abs(discretizer.kernel.derivative_program(1.0)(np.zeros(1))[0]) > _CUSP
    if has_cusp and any(map(discretizer.integrates, pair.members)):
        raise KdcliError(
            f"the {discretizer.kernel.name} kernel has a cusp, so its integral over cells has no "
            "accurate gradient; use a smooth kernel such as matern32, or `--quadrature centroid`"
        )


def require_vertices(member: Member) -> None:
    if member.summary.provenance:
        raise KdcliError(
            f"{member.name} is a stored mean, which has no vertices to move; "
            "`kdcli mean -o FILE.ply` writes the mean as a mesh"
        )
