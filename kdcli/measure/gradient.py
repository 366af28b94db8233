"""D² from any shape to a fixed target, and its gradient for that shape's vertices."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import Loss, error_terms, gross_sizes, keeps
from kdcli.engines.fields import DirectField, Field, Residual, choose_lifter
from kdcli.engines.workload import Sample, Workload
from kdcli.errors import KdcliError
from kdcli.measure.refinement import Attempt, Miss, hold_to_tol
from kdcli.prepare.collection import Collection
from kdcli.prepare.members import Member
from kdcli.runtime.workers import Workers
from kdcli.shapes.derivatives import MovingAtoms, rules_for
from kdcli.shapes.shape import Shape

# The size to plan for when the shapes to come are not known. A direct sum suits only small ones.
_UNKNOWN_ATOMS = 3000
# dK/d(r²) at 0 is beyond this only for a kernel that is pointed there.
_CUSP = 1e50


class _Lifted(NamedTuple):
    attempt: Attempt
    workload: Workload
    vector: Field
    losses: list[Loss]
    gross: Floats


class LiftedTarget:
    """The last member of a collection, lifted once. The first shows what will be held against it.

    `separation` is a guess at the least D over the norm. A shape that comes closer than that, or
    weights that cancel more than expected, cost one more lifting, which serves even twins.
    """

    def __init__(self, shapes: Collection, separation: float, workers: Workers) -> None:
        first = Attempt.first(shapes, separation)
        # The shapes to come may be cells even if the target is not.
        precision = replace(first.precision, integrates=shapes.settings.quadrature == "auto")
        self._lifted = self._lift(replace(first, precision=precision), workers)

    @staticmethod
    def _lift(attempt: Attempt, workers: Workers) -> _Lifted:
        shapes, precision = attempt.collection, attempt.precision
        how, target = shapes.discretizer, shapes.members[-1]
        atoms = how.atoms_under(target, how.quadrature(target, precision.quadrature))
        count, least = len(atoms.positions), _UNKNOWN_ATOMS * (len(shapes.members) == 1)
        sample = Sample(atoms.positions, max(count, shapes.members[0].summary.count, least))
        pair = replace(shapes.workload([sample], sample.atoms, 1), shapes=2)
        # Only a Gaussian has a second engine to turn to.
        engine = attempt.engine if how.kernel.is_gaussian else shapes.settings.engine
        lifter, losses = choose_lifter(how.kernel, how.sigma, precision, pair, engine)
        vector, gross = lifter([atoms], workers), gross_sizes(atoms, losses)
        return _Lifted(replace(attempt, misses=0), pair, vector, losses, gross)

    def measure(
        self, member: Member, shape: Shape, workers: Workers, slopes: bool
    ) -> tuple[float, Floats]:
        """D², held to tol, and with `slopes` its gradient. `shape` is the member, however moved."""
        lifted = self._lifted

        def run(attempt: Attempt) -> tuple[tuple[MovingAtoms, Residual], Miss | None]:
            nonlocal lifted
            if attempt.misses:
                lifted = self._lifted = self._lift(attempt, workers)
            how, settings = attempt.collection.discretizer, attempt.collection.settings
            rules = rules_for(shape, how.quadrature(member, attempt.precision.quadrature))
            moving = MovingAtoms(
                shape, settings.representation_row, rules, how.origin, settings.normalize
            )
            left = lifted.vector.residual(moving.atoms, workers, slopes)
            sizes = np.array([gross_sizes(moving.atoms, lifted.losses), lifted.gross])
            own = np.array([left.self_kappa, lifted.vector.self_kappa])
            pair = replace(member, source=shape, motion=None), attempt.collection.members[-1]
            terms = how.with_roughness(
                error_terms(own, sizes, lifted.losses, attempt.precision.quadrature_loss), pair
            )
            if keeps(settings.tol, left.squared, terms):
                return (moving, left), None
            # A shape that has come close may come closer, so the next lifting is one for twins.
            squared = left.squared if how.resolution else 0.0
            engine = "direct" if isinstance(lifted.vector, DirectField) else "expansion"
            names = " and ".join(each.name for each in pair)
            return (moving, left), Miss(names, squared, terms, lifted.workload, engine)

        moving, left = hold_to_tol(lifted.attempt, run)
        gradient = 2 * moving.pull_back(left.values, left.slopes) if slopes else left.slopes
        return max(left.squared, 0.0), gradient


def require_gradient(shapes: Collection) -> None:
    kernel, settings = shapes.discretizer.kernel, shapes.settings
    # Its error names the kernels that have a derivative.
    kernel.derivative_program(shapes.discretizer.sigma)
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
