"""Turning every member to one reference, so that the matrix stays a metric."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kdcli.alignment.anchor import Anchor
from kdcli.alignment.coarse import principal_axes
from kdcli.alignment.poses import MIRROR, Motions
from kdcli.alignment.search import Placement, Search
from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.kernels.smoothness import smoothness
from kdcli.messages import listed
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.prepare.summary import summarise
from kdcli.runtime.progress import note, warn
from kdcli.runtime.workers import Workers
from kdcli.shapes.atoms import Atoms
from kdcli.shapes.motion import Motion, is_outline
from kdcli.shapes.quadrature import CENTROIDS, Quadrature
from kdcli.shapes.shape import Shape
from kdcli.shapes.vectors import row_norms

_MOST_CANDIDATES = 200
_TRAIT_ERROR = 1e-2
_FINEST_QUADRATURE = 1 / 50  # of the shapes' size
# D in the other hand, over D in the shape's own. One clear case makes the lesser ones suspect.
_CLEARLY_BETTER, _BETTER = 0.8, 0.9
_MOST_NAMED = 8
_REMOTE_BATCH = 32  # the tables travel with each task


def align_rigidly(
    members: Sequence[Member],
    candidates: Sequence[Member] | Shape,
    discretizer: Discretizer,
    resources: Resources,
) -> tuple[list[Member], Member]:
    """The members, each turned to the most central of the candidates, and that reference.

    A member with no motion is in the reference's frame already, and stays there.
    """
    settings, workers = discretizer.settings, resources.workers
    if discretizer.dimension > 3:
        raise KdcliError(
            f"`--align {settings.align}` works up to 3-D, "
            f"not in {discretizer.dimension}-D; use `--align center` or scale"
        )
    if isinstance(candidates, Shape):
        summary = summarise(candidates, settings)
        candidates = [Member(candidates.name, candidates.name, summary, candidates)]
    automatic = len(candidates) > 2
    reference = _central(candidates, discretizer, workers) if automatic else candidates[0]
    if automatic:
        note(f"aligning to {reference.label}; choose another with `--reference`")
    movers = [member for member in members if member.motion and member is not reference]
    if not movers:
        return list(members), reference
    place = partial(_place_all, _anchor(reference, discretizer), discretizer, workers)
    # Where every shape is to be mirrored, so is a reference that nobody chose.
    mirror_all = automatic and settings.mirror == "always"
    placements = place(movers, "never" if mirror_all else settings.mirror)
    voters = {id(member) for member in candidates} if automatic else set()
    voting = [p for m, p in zip(movers, placements, strict=True) if id(m) in voters]
    if settings.mirror is None:
        _warn_of_hands(movers, placements, voting, reference)
    elif settings.mirror == "auto" and _outvoted(voting):
        # Those that fit in either hand must come out of this as they were.
        either = [n for n, placement in enumerate(placements) if placement.either_hand]
        for n, again in zip(either, place([movers[n] for n in either], "always"), strict=True):
            placements[n] = again
        mirror_all = True
    if mirror_all:
        movers.append(reference)
        placements.append(Placement(np.eye(3)[None], np.zeros((1, 3)), False, 1.0))
    turned = {
        id(member): replace(member, motion=_motion(member, placement, mirror_all))
        for member, placement in zip(movers, placements, strict=True)
    }
    return [turned.get(id(m), m) for m in members], turned.get(id(reference), reference)


def _width(discretizer: Discretizer) -> float:
    """Of the Gaussian that is most like the kernel."""
    kernel = discretizer.kernel
    return discretizer.scale * (1.0 if kernel.mixing else smoothness(kernel).width)


def _atoms(member: Member, discretizer: Discretizer, error: float) -> Atoms:
    """With three coordinates, and without stray points or crumbs."""
    size, dimension = discretizer.size, discretizer.dimension
    width = float(np.clip(_width(discretizer), _FINEST_QUADRATURE * size, size / 2))
    rule = Quadrature(width, error, memory=discretizer.memory)
    positions, weights = discretizer.atoms_under(
        member, rule if discretizer.integrates(member) else CENTROIDS
    )
    if member.summary.strays:
        bulk = member.summary.bulk
        low, high = member.locate(np.array([bulk.low, bulk.high])[:, :dimension])
        slack = 1e-3 * member.radius
        kept = ((positions >= low - slack) & (positions <= high + slack)).all(axis=1)
        positions, weights = positions[kept], weights[kept]
    if dimension < 3:
        positions = np.column_stack([positions, np.zeros((len(positions), 3 - dimension))])
    return Atoms(*(np.require(array, requirements=["C", "W"]) for array in (positions, weights)))


def _anchor(reference: Member, discretizer: Discretizer) -> Anchor:
    dimension = discretizer.dimension
    representation = discretizer.settings.representation_row.name
    motions = Motions(representation, dimension, solid=reference.summary.order == dimension)
    source = partial(_atoms, reference, discretizer)
    return Anchor(source, motions, discretizer.kernel, discretizer.sigma, _width(discretizer))


def _place_all(
    anchor: Anchor,
    discretizer: Discretizer,
    workers: Workers,
    members: Sequence[Member],
    mirror: str | None,
) -> list[Placement]:
    step = _REMOTE_BATCH if workers.remote else 1
    tasks = [
        partial(_place_some, anchor, discretizer, members[start : start + step], mirror)
        for start in range(0, len(members), step)
    ]
    return [placement for some in workers.map(tasks, "aligning") for placement in some]


def _place_some(
    anchor: Anchor, discretizer: Discretizer, members: Sequence[Member], mirror: str | None
) -> list[Placement]:
    placements = []
    for member in members:
        # A file that is not held in memory is read once, though its atoms may be made twice.
        shape = replace(member, motion=None).shape(discretizer.settings, discretizer.dimension)
        source = partial(_atoms, replace(member, source=shape), discretizer)
        placements.append(Search(anchor, source, mirror, is_outline(shape)).run())
    return placements


def _motion(member: Member, placement: Placement, then_mirror: bool) -> Motion:
    assert member.motion
    after, size = MIRROR if then_mirror else np.eye(3), len(member.motion.centre)
    best, *rivals = (
        member.motion._replace(rotation=(after @ turn)[:size, :size], target=(after @ shift)[:size])
        for turn, shift in zip(placement.rotations, placement.shifts, strict=True)
    )
    return best._replace(rivals=tuple(rivals))


def _outvoted(placements: Sequence[Placement]) -> bool:
    """Whether most shapes that have a hand have the other one than the reference."""
    mirrored = [np.linalg.det(p.rotations[0]) < 0 for p in placements if not p.either_hand]
    return bool(2 * sum(mirrored) > len(mirrored) + 1)


def _warn_of_hands(
    members: Sequence[Member],
    placements: Sequence[Placement],
    voting: Sequence[Placement],
    reference: Member,
) -> None:
    shares = [placement.mirrored_share for placement in placements]
    named = [m for m, share in zip(members, shares, strict=True) if share < _BETTER]
    if min(shares) >= _CLEARLY_BETTER:
        return
    if 2 * sum(p.mirrored_share < _BETTER for p in voting) > len(voting) + 1:
        named = [reference, *(m for m, share in zip(members, shares, strict=True) if share == 1)]
    warn(
        f"{listed((member.label for member in named), _MOST_NAMED)} would fit clearly better "
        "mirrored; if left and right are mixed, pass `--mirror auto`, or else `--mirror never`"
    )


def _central(candidates: Sequence[Member], discretizer: Discretizer, workers: Workers) -> Member:
    """The one nearest to the rest by measurements that no rotation or mirror changes."""
    some = candidates[:: -(-len(candidates) // _MOST_CANDIDATES)]
    traits = np.array(list(workers.stream(partial(_traits, m, discretizer) for m in some)))
    remoteness = np.linalg.norm(traits[:, None] - traits, axis=2).sum(axis=1)
    # Among copies, rounding does not choose.
    return some[int((remoteness <= remoteness.min() + 1e-6 * discretizer.size).argmax())]


def _traits(member: Member, discretizer: Discretizer) -> Floats:
    """The spreads along the principal axes, and the radii that hold 10% to 90% of the mass."""
    atoms = _atoms(member, discretizer, _TRAIT_ERROR)
    radii, masses = row_norms(atoms.positions), row_norms(atoms.weights)
    order = radii.argsort()
    quantiles = np.interp(
        np.linspace(0.1, 0.9, 5) * masses.sum(), masses[order].cumsum(), radii[order]
    )
    return np.append(principal_axes(atoms, discretizer.dimension).spreads, quantiles)
