"""The rotation and shift, in either hand, that bring a shape closest to a reference.

Norms do not change under such a motion, so the least D is the greatest κ. Many starts climb on
coarse atoms under a wide Gaussian, and the best go on to finer atoms and narrower Gaussians. Where
the last of those is not the kernel itself, the last steps follow the kernel's true gradient.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from kdcli.alignment import stages
from kdcli.alignment.anchor import Anchor, Source, exact_overlap
from kdcli.alignment.climbing import Climbers, Steps, climb, climb_with, measure
from kdcli.alignment.coarse import coarsened, principal_axes, traits_of
from kdcli.alignment.lookup import narrowest_width, tabulate
from kdcli.alignment.poses import are_mirrored, posed, turns
from kdcli.alignment.stages import Stage
from kdcli.arrays import Bools, Floats
from kdcli.engines.features import squared_distances
from kdcli.shapes.atoms import Atoms

_POOR_COSINE = 0.85  # below it, more starts are tried
_MOST_PAIRED = 600  # atoms in the estimate of that cosine
_SMALL_PART, _PLACES_APART = 0.6, 0.8  # of the larger shape's radius
_SAME_POSE = 0.1  # about 4°, or a tenth of the radius
# A symmetric reference fits in many poses, whose κ differ by under this share. All of them go on.
_SYMMETRY, _MOST_TIED = 1e-3, 24
# Poses fit equally if their D² differ by about this share, or by no more than the lookup's error.
_EQUAL, _LOOKUP_ERROR = 0.02, 3e-4
# As shares of the reference's κ with itself:
_TWINS, _COPIES = 1e-3, 1e-7  # how close to it their κ comes
_TIE = 1e-5  # a smaller gain is no reason to mirror a shape, or to turn it far
_NOTICEABLE = 1e-3  # the least gain in the other hand that is reported


class Placement(NamedTuple):
    """The best pose, and then any that fit nearly as well."""

    poses: Floats  # (n, 4, 4), on columns (x, 1); a reflection mirrors the shape
    losses: Floats  # how far each one's κ is below the best, as a share of the reference's own
    kappa: float  # the best
    cosine: float  # roughly, under the widest Gaussian
    traits: Floats  # the shape's own; see `traits_of`
    mirrored_share: float = 1.0  # D in the other hand over D, if that one is barred and fits better

    @classmethod
    def at_rest(cls, traits: Floats) -> "Placement":
        return cls(np.eye(4)[None], np.zeros(1), 0.0, 1.0, traits)

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.poses[0]) < 0)

    @property
    def either_hand(self) -> bool:
        return len(set(np.linalg.det(self.poses[self.losses <= _TIE]) < 0)) == 2

    @property
    def equals(self) -> Bools:
        """Which poses fit as well as the best."""
        return self.losses <= _LOOKUP_ERROR + _EQUAL * max(1 - self.cosine, 0)

    def then(self, pose: Floats) -> "Placement":
        """Followed by another motion. Of equal poses, the nearest to the shape's own is first."""
        poses = pose @ self.poses
        nearness = np.trace(poses, axis1=1, axis2=2) + 5 * np.linalg.det(poses)
        return self._replace(poses=poses).preferring(
            np.where(self.losses <= _TIE, nearness, -np.inf)
        )

    def preferring(self, merits: Floats) -> "Placement":
        order = np.argsort(np.arange(len(merits)) != merits.argmax(), kind="stable")
        return self._replace(poses=self.poses[order], losses=self.losses[order])


class Search:
    def __init__(self, anchor: Anchor, source: Source, mirror: str | None, reverse: bool) -> None:
        """`mirror` is the setting: None tries the other hand only to report on it.

        `reverse` says that the shape is a curve which runs the other way when it is mirrored.
        """
        self.anchor, self.source, self.mirror, self.reverse = anchor, source, mirror, reverse
        self.rough = source(stages.ROUGH_ERROR)
        self.axes = principal_axes(self.rough, anchor.motions.dimension)

    def run(self, thorough: bool = True) -> Placement:
        """Unless `thorough`, a shape that fits badly gets no further starts."""
        anchor, (opening, narrowing, last, restarts) = self.anchor, self.anchor.schedule
        fine = anchor.fine(self.rough, self.axes)
        levels = [self.merged(fine, narrowing, level) for level in range(len(anchor.widths))]
        coarse = self.merged(levels[0], opening[0], 0)
        climbers = self.peaks(coarse, 0, thorough=False)
        cosine = self.cosine(climbers, coarse)
        if fits_badly := thorough and cosine < _POOR_COSINE:
            more = self.peaks(coarse, 0, thorough=True)
            climbers = self.best(climbers.joined(more), opening[-1])
        for level, atoms in enumerate(levels[:-1]):
            climbers = self.best(self.climbed(climbers, atoms, narrowing, level), narrowing)
            climbers.curvatures[:] = 0
            if fits_badly and level < restarts:
                coarse = self.merged(fine, opening[0], level + 1)
                for further in (False, True):
                    climbers = climbers.joined(self.peaks(coarse, level + 1, further))
        if self.mirror != "always":
            # The shape's own pose competes too, so that a symmetric shape stays as it lies.
            climbers = climbers.joined(self.climbers_at(anchor.home[None]))
        climbers = self.best(self.climbed(climbers, levels[-1], narrowing), last)
        mirrored_share = self.mirrored_share(climbers, levels[-1])
        climbers = self.climbed(climbers.take(self.allowed(climbers)), fine, last)
        climbers = self.finished(self.best(climbers, last))

        poses = climbers.poses[:, 0, :4, :4] @ np.linalg.inv(anchor.home[0, :4, :4])
        kappa = float(climbers.overlaps[0])
        losses = (kappa - climbers.overlaps) / (abs(anchor.kappa) or 1)
        traits = traits_of(self.rough, self.axes)
        found = Placement(poses.transpose(0, 2, 1), losses, kappa, cosine, traits, mirrored_share)
        return found.then(np.eye(4))

    def peaks(self, atoms: Atoms, level: int, thorough: bool) -> Climbers:
        """The best that are reached from the usual starts, or from the further ones."""
        climbers = self.climbers_at(self.starts(thorough))
        for stage in self.anchor.schedule.opening:
            climbers = self.best(self.climbed(climbers, atoms, stage, level), stage)
        return climbers

    def starts(self, thorough: bool) -> Floats:
        motions = self.anchor.motions
        hands = {"never": [False], "always": [True]}.get(self.mirror or "", [False, True])
        own_axes = motions.into(self.axes)
        matches = np.concatenate([turns(motions, hand, self.reverse) for hand in hands])
        if not thorough:
            return own_axes @ matches
        starts = [own_axes @ turns(motions, hand, self.reverse, between=True) for hand in hands]
        # A part of a shape may belong anywhere along the whole, and a small part anywhere on it.
        part, whole = sorted((self.axes, self.anchor.axes), key=lambda axes: axes.radius)
        offsets = np.diag(whole.spreads)[: motions.dimension]
        offsets = np.vstack([offsets, -offsets])
        if part.radius < _SMALL_PART * whole.radius:
            own = posed(self.rough, own_axes) if whole is self.axes else self.anchor.atoms
            at_home = whole._replace(centre=np.zeros(3), directions=np.eye(3))
            places = coarsened(own, at_home, _PLACES_APART * whole.radius).positions
            offsets = np.vstack([offsets, -places if whole is self.axes else places])
        for shift in (motions.pose(np.eye(3), offset) for offset in offsets):
            starts.append(own_axes @ (shift @ matches if whole is self.axes else matches @ shift))
        return np.concatenate(starts)

    def finished(self, climbers: Climbers) -> Climbers:
        """After any more steps that near twins, near ties, thinned atoms or the kernel call for."""
        anchor, own, (best, *others) = self.anchor, abs(self.anchor.kappa), climbers.overlaps
        twins = abs(best - anchor.fine_kappa) < _TWINS * own
        tie = others and best - others[0] < stages.TIE_BREAK.margin * abs(best)
        if twins or tie or anchor.thinned:
            atoms = anchor.finest(self.source, self.rough, self.axes)
            stage = stages.TWINS if twins else stages.TIE_BREAK if tie else stages.TOUCH_UP
            climb(climbers, atoms, anchor.lookups[-1], self.steps(stage)._replace(bias=anchor.bias))
        # Where the shapes coincide, they do so under every kernel.
        if anchor.exact and abs(climbers.overlaps.max() - anchor.kappa) > _COPIES * own:
            fixed, side, width = anchor.exact
            overlap = partial(exact_overlap, anchor.kernel, anchor.sigma, fixed)
            climbers = self.climbers_at(self.best(climbers, stages.EXACT).poses)
            moving = coarsened(self.rough, self.axes, side)
            climb_with(climbers, partial(overlap, moving), self.steps(stages.EXACT, width))
            # Back in the lookup's units, in which ties are judged.
            climbers.overlaps[:] *= own / abs(
                overlap(fixed, anchor.motions.pose(np.eye(3)))[0] or 1
            )
        return self.best(climbers, stages.TIE_BREAK._replace(margin=math.inf))

    def merged(self, atoms: Atoms, stage: Stage, level: int) -> Atoms:
        width = min(self.anchor.widths[level], stages.WIDEST * self.anchor.radius)
        return coarsened(atoms, self.axes, stage.side * width)

    def climbers_at(self, poses: Floats) -> Climbers:
        return Climbers.at(poses.copy(), len(self.anchor.generators))

    def steps(self, stage: Stage, width: float | None = None) -> Steps:
        generators, width = self.anchor.generators, float(width or self.anchor.widths[-1])
        no_bias = np.zeros(len(generators))
        return Steps(generators, no_bias, width, stage.shortest * width, stage.steps)

    def climbed(self, climbers: Climbers, atoms: Atoms, stage: Stage, level: int = -1) -> Climbers:
        steps = self.steps(stage, self.anchor.widths[level])
        climb(climbers, atoms, self.anchor.lookups[level], steps)
        return climbers

    def allowed(self, climbers: Climbers) -> Bools:
        return ~are_mirrored(climbers.poses) | bool(self.mirror)

    def nearness(self, climbers: Climbers) -> Floats:
        """Greatest for the pose that the shape came in, and least for mirrored ones."""
        traces = np.einsum("nij,ij->n", climbers.poses[:, 0, :3, :3], self.anchor.axes.directions)
        return np.asarray(np.where(are_mirrored(climbers.poses), traces - 10, traces))

    def best(self, climbers: Climbers, stage: Stage) -> Climbers:
        """Those that go on, from the best down, with one for each peak."""
        if len(climbers.poses) == 1:
            return climbers
        top = float(climbers.overlaps[self.allowed(climbers)].max())
        order = np.argsort(-climbers.overlaps, kind="stable")
        close = climbers.take(order[~(top - climbers.overlaps[order] > stage.margin * abs(top))])
        rows = (close.poses[:, 0, :4, :3] / [[1], [1], [1], [self.anchor.radius]]).reshape(-1, 12)
        products = rows @ rows.T
        same = products.diagonal()[:, None] + products.diagonal() - 2 * products < _SAME_POSE**2
        peaks = close.take(same.argmax(axis=1) == np.arange(len(same)))
        mirrored = are_mirrored(peaks.poses)
        tied = top - peaks.overlaps < _SYMMETRY * abs(top)
        ranks = np.where(mirrored, mirrored.cumsum(), (~mirrored).cumsum())
        kept = ranks <= np.where(tied, _MOST_TIED, stage.survivors)
        if not kept.all():
            kept[self.nearness(peaks).argmax()] = True
        return peaks.take(kept)

    def cosine(self, climbers: Climbers, coarse: Atoms) -> float:
        """Roughly, under the widest Gaussian."""
        if len(coarse.positions) > _MOST_PAIRED:
            return 0.0
        points = coarse.positions / self.anchor.widths[0]
        kernel = np.exp(-squared_distances(points, points))
        own = (kernel @ coarse.weights * coarse.weights).sum()
        norms = math.sqrt(abs(own)) * math.sqrt(abs(self.anchor.wide_kappa))
        return float(climbers.overlaps[self.allowed(climbers)].max() / norms) if norms else 1.0

    def own_kappa(self, atoms: Atoms) -> float:
        """Of these atoms with themselves, under the narrowest Gaussian."""
        anchor, pose = self.anchor, self.anchor.motions.into(self.axes)
        placed, dimension = posed(atoms, pose), anchor.motions.dimension
        lookup = tabulate(placed, dimension, narrowest_width(placed, dimension, anchor.widths[-1]))
        return measure(pose, atoms, lookup, anchor.generators)[0]

    def mirrored_share(self, climbers: Climbers, atoms: Atoms) -> float:
        anchor = self.anchor
        mirrored, plain = climbers.overlaps[0], climbers.overlaps[self.allowed(climbers)][0]
        if mirrored - plain <= _NOTICEABLE * abs(anchor.kappa):
            return 1.0
        squared = max(anchor.kappa + self.own_kappa(atoms) - 2 * mirrored, 0)
        return math.sqrt(squared / (squared + 2 * (mirrored - plain)))
