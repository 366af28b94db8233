"""The search for a pose, from one member of a run to another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kdcli.alignment.anchor import Anchor
from kdcli.alignment.poses import Motions
from kdcli.alignment.search import Placement, Search
from kdcli.arrays import with_columns
from kdcli.kernels.smoothness import smoothness
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.runtime.workers import Workers
from kdcli.shapes.atoms import Atoms
from kdcli.shapes.motion import Motion, is_outline

_FINEST_QUADRATURE = 1 / 50  # of the shapes' size
_REMOTE_BATCH = 32  # the tables travel with each task


def _width(discretizer: Discretizer) -> float:
    """Of the Gaussian that is most like the kernel."""
    kernel = discretizer.kernel
    return discretizer.scale * (1.0 if kernel.mixing else smoothness(kernel).width)


def atoms_of(member: Member, discretizer: Discretizer, error: float) -> Atoms:
    """With three coordinates, and without stray points or crumbs."""
    size, dimension = discretizer.size, discretizer.dimension
    width = float(np.clip(_width(discretizer), _FINEST_QUADRATURE * size, size / 2))
    positions, weights = discretizer.atoms_for_gaussian(member, width, error)
    if member.summary.strays:
        bulk, stored = member.summary.bulk, positions
        if member.motion:
            stored = member.motion.inverse().apply(positions)
        low, high = (end[:dimension] for end in (bulk.low, bulk.high))
        kept = (np.abs(stored - stored.clip(low, high)) <= 1e-3 * bulk.radius).all(axis=1)
        positions, weights = positions[kept], weights[kept]
    positions = with_columns(positions, 3)
    return Atoms(*(np.require(array, requirements=["C", "W"]) for array in (positions, weights)))


def anchor_of(reference: Member, discretizer: Discretizer) -> Anchor:
    dimension = discretizer.dimension
    representation = discretizer.settings.representation_row.name
    motions = Motions(representation, dimension, solid=reference.summary.order == dimension)
    source = partial(atoms_of, reference, discretizer)
    return Anchor(source, motions, discretizer.kernel, discretizer.sigma, _width(discretizer))


def place_all(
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
    return [search_of(anchor, member, discretizer, mirror).run() for member in members]


def turned(member: Member, placement: Placement, dimension: int) -> Member:
    """In the first of these poses, with the others as its rivals."""
    motion = member.motion or Motion.none(dimension)
    best, *rivals = (
        motion.then(pose)._replace(tied=tied)
        for pose, tied in zip(placement.poses, placement.equals.tolist(), strict=True)
    )
    return replace(member, motion=best._replace(rivals=tuple(rivals)))


def search_of(
    anchor: Anchor, member: Member, discretizer: Discretizer, mirror: str | None
) -> Search:
    # A file that is not held in memory is read once, though its atoms may be made twice.
    shape = replace(member, motion=None).shape(discretizer.settings, discretizer.dimension)
    source = partial(atoms_of, replace(member, source=shape), discretizer)
    return Search(anchor, source, mirror, is_outline(shape))
