"""The field u(x) = Σ K(x, y_j) b_j of fixed atoms, and what other atoms leave when held against it.

With u the field of A - B, an atom (x, a) of A has ∂D²/∂a = 2 u(x) and ∂D²/∂x = 2 ∇<a, u>(x).
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines import planning, tuning
from kdcli.engines.accuracy import Loss, Part, Precision
from kdcli.engines.direct.field import field_at, without_weights
from kdcli.engines.gauss.adjoint import Sums, field_in_boxes
from kdcli.engines.gauss.binning import Bins, bin_atoms
from kdcli.engines.gauss.blocks import merged, subtract
from kdcli.engines.gauss.lattice import Lattice
from kdcli.engines.gauss.sweeps import Swept, sweep
from kdcli.engines.planning.gaussians import best_lattice
from kdcli.engines.workload import Workload
from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import Kernel
from kdcli.runtime.workers import Workers
from kdcli.shapes.atoms import Atoms

# The lattice reaches this many widths from the origin, where box numbers are still exact.
_FARTHEST = 1e13
# A direct sum skips pairs where the kernel is below this share of what twins may lose.
_SKIPPED_SHARE = 0.01
# A vector, the one that is held against it, and the pieces of that one.
_VECTORS_IN_MEMORY = 3


class Residual(NamedTuple):
    """What is left of some atoms A once the fixed atoms B are taken away."""

    self_kappa: float  # κ(A, A)
    squared: float  # D²
    values: Floats  # (n, c): the field of A - B at A's atoms
    slopes: Floats  # (n, d): the slope of <a, that field> at each


def choose_lifter(
    kernel: Kernel, sigma: float, precision: Precision, pair: Workload, engine: str
) -> tuple["Lifter", list[Loss]]:
    """The lattice for a Gaussian in up to 3-D, unless the atoms are too sparse for it to pay."""
    lattice_applies = kernel.is_gaussian and len(pair.low) <= 3
    if engine == "expansion" and not lattice_applies:
        raise KdcliError(
            "the expansion engine gives fields and gradients of the Gaussian kernel up to 3-D; "
            "use `--engine auto`"
        )
    direct = planning.plan(kernel, sigma, precision, pair, "direct")
    if lattice_applies and engine != "direct":
        # The other shape may leave the plane that these lie in.
        roomy = replace(pair, low=pair.low - sigma / 2, high=pair.high + sigma / 2)
        part = Part(sigma, 1.0, precision.feature, precision.squared)
        cost, lattice, loss = best_lattice(roomy, part)
        fits = cost.seconds < np.inf and _VECTORS_IN_MEMORY * cost.size < pair.memory
        pays = cost.seconds < tuning.SLOPES_COST * direct.cost.seconds
        if fits and (pays or engine == "expansion"):
            boxes = lattice.spacing, lattice.stride, lattice.error
            return partial(LatticeField, _everywhere(len(pair.low), sigma, *boxes)), [loss]
        if engine == "expansion":
            raise KdcliError(planning.TOO_NARROW)
    return partial(DirectField, kernel, sigma, _SKIPPED_SHARE * precision.twins), direct.losses


@lru_cache(maxsize=16)
def _everywhere(dimension: int, width: float, spacing: float, stride: int, error: float) -> Lattice:
    """A lattice without walls, so that one lifting serves wherever other shapes go."""
    far = np.full(dimension, _FARTHEST * width)
    return Lattice(width, 1.0, -far, far, spacing, stride, error)


class DirectField:
    """The atoms themselves. Pairs are skipped where the kernel is below `error` of its peak."""

    def __init__(
        self, kernel: Kernel, sigma: float, error: float, parts: Iterable[Atoms], workers: Workers
    ) -> None:
        self._atoms = Atoms(*map(np.concatenate, zip(*parts, strict=True)))
        self._field_of = partial(field_at, kernel, sigma, error=error)
        self.self_kappa = np.nan  # until the first residual, since a field alone never needs it

    def probe(self, probes: Atoms, workers: Workers) -> Sums:
        return self._field_of(self._atoms, probes, workers)

    def residual(self, atoms: Atoms, workers: Workers, slopes: bool) -> Residual:
        """Without `slopes`, only the two sums are meant to be read."""
        if np.isnan(self.self_kappa):
            values, _ = self.probe(without_weights(self._atoms.positions), workers)
            self.self_kappa = float((values * self._atoms.weights).sum())
        probes = atoms if slopes else without_weights(atoms.positions)
        own, fixed = self._field_of(atoms, probes, workers), self.probe(probes, workers)
        aa, ab = (float((values * atoms.weights).sum()) for values, _ in (own, fixed))
        return Residual(
            aa, (aa - ab) + (self.self_kappa - ab), own[0] - fixed[0], own[1] - fixed[1]
        )


class LatticeField:
    """The vector of the parts' sum."""

    def __init__(self, lattice: Lattice, parts: Iterable[Atoms], workers: Workers) -> None:
        total: list[Swept] = []
        self._lattice = lattice
        for atoms in parts:
            total = [merged(total + self.pieces(atoms, self._bins(atoms), workers))]
        self._blocks, self._channels = total[0], atoms.weights.shape[1]
        self.self_kappa = float(self._blocks.squares.sum())

    def probe(self, probes: Atoms, workers: Workers) -> Sums:
        return self._field(self._blocks, probes, self._bins(probes), workers)

    def residual(self, atoms: Atoms, workers: Workers, slopes: bool) -> Residual:
        bins = self._bins(atoms)
        moving = merged(self.pieces(atoms, bins, workers))
        # The blocks that the atoms do not reach count in D², but have no field at the atoms.
        self_kappa, squared = float(moving.squares.sum()), subtract(moving, self._blocks)
        probed = self._field(moving, atoms, bins, workers) if slopes else np.empty((2, 0, 0))
        return Residual(self_kappa, squared, *probed)

    def pieces(self, atoms: Atoms, bins: Bins, workers: Workers) -> list[Swept]:
        """They are cut alike for any number of workers, so their sum has the same digits."""
        grid, runs = self._lattice.grid, self._lattice.pieces(bins, True)
        if len(runs) == 1 and bins.work(tuning.BOX_IN_PROBES)[-1] > tuning.WORTH_HALVING:
            runs = bins.runs(2, tuning.BOX_IN_PROBES)
        return workers.run([partial(sweep, atoms, bins, grid, *run) for run in runs])

    def _bins(self, atoms: Atoms) -> Bins:
        bins = bin_atoms(atoms.positions, self._lattice.grid, True)
        if np.abs(bins.boxes).max() * self._lattice.stride * self._lattice.spacing > _FARTHEST / 2:
            raise KdcliError(
                f"a shape lies over {_FARTHEST / 2:.0e} σ from the origin; use `--engine direct`"
            )
        return bins

    def _field(self, blocks: Swept, probes: Atoms, bins: Bins, workers: Workers) -> Sums:
        out = np.empty((len(probes.positions), self._channels)), np.zeros(probes.positions.shape)
        task = partial(field_in_boxes, self._lattice.grid, blocks, probes, bins, out)
        # Each probe's result is the same however the boxes are cut.
        work = int(bins.work(tuning.BOX_IN_PROBES)[-1])
        count = min(work // tuning.LEAST_TASK, workers.count * (1 + work // tuning.LARGE_TASK))
        workers.run([partial(task, run) for run in bins.runs(count or 1, tuning.BOX_IN_PROBES)])
        return out


# A shape's vector in the form that one engine keeps, and what makes it from atoms and workers.
Field = DirectField | LatticeField
Lifter = partial[DirectField] | partial[LatticeField]
