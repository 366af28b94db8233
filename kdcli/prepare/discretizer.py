"""How every member of a run becomes atoms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import ErrorTerms
from kdcli.engines.planning.resolution import (
    COARSEST_STAGE_TOL,
    SAMPLING_MARGIN,
    THINNEST_SEEN,
    TWIN_FACTOR,
    WIDEST_GAP,
    Resolution,
)
from kdcli.engines.workload import Sample, scattered
from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import Kernel
from kdcli.kernels.smoothness import smoothness
from kdcli.prepare.members import Member
from kdcli.runtime.progress import warn
from kdcli.settings import COARSEST_TOL, Settings
from kdcli.shapes.atoms import Atoms
from kdcli.shapes.cells import cell_sizes, edge_lengths
from kdcli.shapes.chunks import ChunkedAtoms, some_cells
from kdcli.shapes.quadrature import CENTROIDS, Quadrature

# Where a rough kernel is sampled, points start no closer than this share of σ on curves, surfaces
# and solids, and no closer than it takes to miss this share of the squared norm.
_CLOSEST, _NEGLIGIBLE = (1 / 64, 1 / 12, 1 / 5), 2e-8
# The rules' bounds on their error hold up to here.
_ROUGHEST_RULE = 0.01
_SAMPLED_CELLS = 2000


@dataclass(frozen=True, eq=False)
class Discretizer:
    settings: Settings  # with σ and the representation chosen
    dimension: int
    origin: Floats
    size: float  # the typical RMS radius
    memory: float
    resolution: Resolution | None = None  # under a rough kernel, on cells

    @property
    def kernel(self) -> Kernel:
        return self.settings.kernel_function

    @property
    def sigma(self) -> float:
        """A kernel without a σ takes distances as they are."""
        return self.settings.sigma or 1.0

    @property
    def scale(self) -> float:
        """The length over which the kernel changes. For `energy`, only the shapes set one."""
        return self.settings.sigma or self.size / 2

    def integrates(self, member: Member) -> bool:
        stored = member.summary.provenance is not None
        return self.settings.quadrature == "auto" and member.summary.order > 0 and not stored

    def weight_scale(self, member: Member) -> float:
        if not self.settings.normalize or member.summary.provenance:
            return 1.0
        return 1 / self.mass(member)

    def mass(self, member: Member) -> float:
        """After any scaling, and before normalising."""
        scale = member.motion.scale if member.motion else 1.0
        return float(member.summary.extent.mass * scale**member.summary.order)

    def total(self, member: Member) -> float:
        extent = member.summary.extent
        share = member.summary.total / extent.mass if extent.mass else 0.0
        return share * self.mass(member) * self.weight_scale(member)

    def source(self, member: Member, error: float) -> ChunkedAtoms:
        """`error` is the quadrature's, as a share of the gross norm."""
        # With a counterweight at o, -|x - y| sums to the definite |x - o| + |y - o| - |x - y|.
        return self._source(member, self._engine_quadrature(member, error), self.kernel.conditional)

    def atoms(self, member: Member, error: float) -> Atoms:
        return self.source(member, error).whole()

    def atoms_under(self, member: Member, quadrature: Quadrature) -> Atoms:
        """With no counterweight."""
        return self._source(member, quadrature, False).whole()

    def atoms_for_gaussian(self, member: Member, width: float, error: float) -> Atoms:
        """For sums under a Gaussian of this width, whatever the run's own kernel is."""
        rule = Quadrature(width, error, memory=self.memory)
        return self.atoms_under(member, rule if self.integrates(member) else CENTROIDS)

    def _source(self, member: Member, rule: Quadrature, counterweighted: bool) -> ChunkedAtoms:
        shape, scale = member.shape(self.settings, self.dimension), self.weight_scale(member)
        representation = self.settings.representation_row
        return ChunkedAtoms(
            shape, representation, rule, self.origin, scale, counterweighted, member.name
        )

    def sample(self, member: Member, error: float) -> Sample:
        """From the atoms of only some of its cells."""
        shape = member.shape(self.settings, self.dimension)
        picks = scattered(shape.count, _SAMPLED_CELLS)
        if shape.cells is None or not self.integrates(member):
            corners = picks if shape.cells is None else shape.cells[picks, 0]
            return Sample(shape.vertices[corners], shape.count)
        part = replace(member, source=some_cells(shape, picks), motion=None)
        positions = self.atoms_under(part, self._engine_quadrature(member, error)).positions
        kept = positions[scattered(len(positions), _SAMPLED_CELLS)]
        return Sample(kept, len(positions) * shape.count / len(picks))

    def quadrature(self, member: Member, error: float) -> Quadrature:
        """A rule over whose points the kernel itself can be summed."""
        if not self.integrates(member):
            return Quadrature(memory=self.memory)
        if not smoothness(self.kernel).rough:
            return Quadrature(smoothness(self.kernel).width * self.scale, error, memory=self.memory)
        spacing, missed = self._first_spacing(member.summary.order)
        if self.resolution and not self.resolution.folded:
            spacing = min(spacing, self.resolution.length)
        # The kernel's shoulder needs no finer rule than its tip gets.
        return Quadrature(self._width / 2, min(max(error, missed), 1e-4), spacing, self.memory)

    def _engine_quadrature(self, member: Member, error: float) -> Quadrature:
        """The rule for the kernel as the engines sum it, which may be folded."""
        if not (self.resolution and self.resolution.folded):
            return self.quadrature(member, error)
        error *= min(COARSEST_STAGE_TOL / self.settings.tol, 1) * self.resolution.quadrature_slack
        return Quadrature(self.resolution.length, min(error, _ROUGHEST_RULE), memory=self.memory)

    @property
    def _width(self) -> float:
        """σ, unless a rough kernel changes over a length far from it."""
        width = smoothness(self.kernel).width * self.scale
        return min(max(self.scale, width), 3 * width)

    @property
    def _unit(self) -> float:
        return min(self._width, 2 * self.size)

    def _first_spacing(self, order: int) -> tuple[float, float]:
        """For points that sample a rough kernel, with the share of its norm² that they miss."""
        smooth, unit = smoothness(self.kernel), self._unit
        spacings = np.geomspace(0.5, _CLOSEST[min(order, 3) - 1], 24)
        shares = spacings**order * smooth.unresolved(spacings * unit / self.scale)
        if unit < self._width:
            shares /= max(smooth.unresolved(np.array([unit / self.scale]))[0], 1e-300)
        best = np.append(shares[:-1] <= _NEGLIGIBLE, True).argmax()
        return spacings[best] * unit, shares[best]

    def for_members(self, members: Sequence[Member], may_fold: bool = True) -> "Discretizer":
        """With a first resolution for a rough kernel on cells, and the tol that it can keep."""
        orders = {member.summary.order for member in members if self.integrates(member)}
        if not orders or not smoothness(self.kernel).rough:
            return self
        settings, order, unit = self.settings, max(orders), self._unit
        # Beside a point the narrowest Gaussians hold much of the norm, so they cannot be folded.
        alike = may_fold and len(orders) == 1 and all(map(self.integrates, members))
        folds = alike and self.kernel.mixing and self.dimension <= 3 and settings.engine != "direct"
        method = "folded" if folds else "sampled"
        resolution = Resolution.of(self.kernel, method, order, self.scale, unit)
        # A bundle of fibres fills its space, and has a larger norm than one fibre of that length.
        filled = (1 + 4 / self.dimension * (self.size / unit) ** 2) ** (-self.dimension / 2)
        masses = [self.mass(member) for member in members]
        crowding = max(min(masses) * filled / (2 * unit) ** order, 1)
        tol = min(resolution.default_tol(settings.tol, sum(masses), crowding), COARSEST_TOL)
        if "tol" not in settings.given and tol > settings.tol:
            warn(
                f"the kernel {self.kernel.name!r} is not smooth, so its integral is held to "
                f"`--tol {tol:g}`; a smaller one takes longer"
            )
            settings = replace(settings, tol=tol)
        if not folds:
            resolution = replace(resolution, length=self._first_spacing(order)[0])
        resolution = resolution.first_attempt(settings.tol, crowding)
        return replace(self, settings=settings, resolution=resolution)

    @property
    def twin_share(self) -> float:
        """A pair whose D is below this share of its norm is best judged alone, by its cells."""
        folded = self.resolution and self.resolution.folded
        return self.settings.tol / (2 * TWIN_FACTOR) if folded else 0.0

    def with_roughness(
        self, terms: ErrorTerms, members: Sequence[Member], squared: float = math.inf
    ) -> ErrorTerms:
        """The members' error terms, with what their cells say of the detail that was missed.

        `squared` is D², if they are a pair.
        """
        distance = abs(squared) ** 0.5
        if self.resolution and not self.resolution.folded:
            return terms._replace(root=terms.root + [self.roughness(member) for member in members])
        if distance < self.twin_share * terms.norms.max():
            hidden = terms.root * np.sqrt([self._share_in_thin_cells(member) for member in members])
            return terms._replace(root=np.minimum(terms.root, hidden + TWIN_FACTOR / 2 * distance))
        return terms

    def after_miss(self, squared: float, pair: ErrorTerms) -> "Discretizer":
        """With the resolution that a pair needs, whose D² and error terms missed tol."""
        missed, distance, tol = float(pair.root.sum() ** 2), abs(squared) ** 0.5, self.settings.tol
        norm, before = max(pair.norms.max(), distance / 2), self.resolution
        if not (before and missed and norm):
            return self
        # If vectors lost more than half of tol, the next attempt makes them finer.
        room = max(tol * norm - pair.shift.sum(), tol * norm / 2)
        finer = before.after_miss(missed, room, distance)
        if before.folded and distance < tol * norm:
            # Twins are settled as soon as their cells are resolved, which may be much sooner.
            finer = replace(finer, length=max(finer.length, before.length / 2.5))
        if finer.length < finer.finest_length:
            cheaply = missed * before.share_at(before.cheap_length) / before.share_at(before.length)
            offer = 10.0 ** math.ceil(math.log10(max(math.sqrt(cheaply) / norm, 2 * tol)))
            way_out = f"`--tol {offer:g}` or " if offer <= COARSEST_TOL else ""
            raise KdcliError(
                f"`--tol {tol:g}` cannot be kept for these shapes, because the kernel "
                f"{self.kernel.name!r} is not smooth; use {way_out}--quadrature centroid"
            )
        return replace(self, resolution=finer)

    def roughness(self, member: Member) -> float:
        """Where a rough kernel is sampled: an estimate of the norm of (atoms - integral)."""
        if not self.resolution or self.resolution.folded or not self.integrates(member):
            return 0.0
        shape = member.shape(self.settings, self.dimension)
        # A point at a triangle's centroid stands for a patch about 0.6 of its longest edge across.
        across = edge_lengths(shape).max(axis=0) * (0.6 if shape.order > 1 else 1)
        gaps = np.minimum(across, WIDEST_GAP * self.quadrature(member, 0).spacing)
        density = self.weight_scale(member) * (1 if shape.weights is None else shape.weights)
        lost = smoothness(self.kernel).unresolved(gaps / self.scale) * self.scale / self.sigma
        return math.sqrt(
            SAMPLING_MARGIN * (cell_sizes(shape) * density**2) @ (gaps**shape.order * lost)
        )

    def stored_error(self, member: Member) -> float:
        """How far a stored mean's atoms may be from the true mean, as a share of its norm."""
        if not (provenance := member.summary.provenance):
            return 0.0
        stored, order = provenance.settings, provenance.order
        if isinstance(error := stored.get("error"), float):
            return error
        # A mean of version 0.2.0 or earlier does not say, but its points were spaced by this rule.
        if order and stored.get("quadrature") == "auto" and smoothness(self.kernel).rough:
            sampled = Resolution.of(self.kernel, "sampled", order, self.scale, self._unit)
            return math.sqrt(sampled.share_at(self._first_spacing(order)[0])) / 2
        return tol / 4 if isinstance(tol := stored.get("tol"), float) else 0.0

    def _share_in_thin_cells(self, member: Member) -> float:
        """The part of the shape that could be wrinkled more finely than is resolved."""
        assert self.resolution
        shape = member.shape(self.settings, self.dimension)
        sizes, longest = cell_sizes(shape), edge_lengths(shape).max(axis=0)
        thinnest = THINNEST_SEEN * self.resolution.length
        thin = math.factorial(shape.order) * sizes < thinnest * longest ** (shape.order - 1)
        parts = sizes if shape.weights is None else sizes * shape.weights**2
        return float(parts[thin].sum() / (parts.sum() or 1))

    def bounds(self, member: Member) -> tuple[Floats, Floats]:
        """A box round the member's atoms, about the origin."""
        extent, motion = member.summary.extent, member.motion
        low, high = extent.low[: self.dimension], extent.high[: self.dimension]
        if motion and motion.rotation is not None:
            shape = member.shape(self.settings, self.dimension)
            used = np.full(len(shape.vertices), shape.cells is None)
            used[[] if shape.cells is None else shape.cells] = True
            coordinates = shape.vertices.T.compress(used, axis=1)
            low, high = coordinates.min(axis=1), coordinates.max(axis=1)
        elif motion:
            low, high = motion.apply(low), motion.apply(high)
        return low - self.origin, high - self.origin
