"""Turning every member to one reference, so that the matrix stays a metric."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, compress

import numpy as np

from kdcli.alignment.coarse import principal_axes, traits_of
from kdcli.alignment.search import Placement
from kdcli.alignment.stages import ROUGH_ERROR
from kdcli.arrays import Floats
from kdcli.errors import listed
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.following import Followers
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.prepare.searching import anchor_of, atoms_of, place_all, turned
from kdcli.runtime.progress import note, warn
from kdcli.runtime.workers import Workers

_MOST_CANDIDATES = 200
# D in the other hand, over D in the shape's own. One clear case makes the lesser ones suspect.
_CLEARLY_BETTER, _BETTER = 0.8, 0.9
_MOST_NAMED = 8


def align_rigidly(
    sides: Sequence[Sequence[Member]],
    candidates: Sequence[Member],
    discretizer: Discretizer,
    resources: Resources,
    settled: Sequence[Member] = (),
) -> tuple[list[Member], Member]:
    """The members, each turned to the most central of the candidates, and that reference.

    A member with no motion is in the reference's frame already, and stays there. `settled` are
    shapes that an earlier run aligned, which the members may follow.
    """
    settings, workers, members = discretizer.settings, resources.workers, [*chain(*sides)]
    automatic = len(candidates) > 2
    reference = central(candidates, discretizer, workers) if automatic else candidates[0]
    if automatic:
        note(f"aligning to {reference.label}; choose another with `--reference`")
    movers = [member for member in members if member.motion and member is not reference]
    if not movers:
        return members, reference
    # Where every shape is to be mirrored, so is a reference that nobody chose.
    mirror_all = automatic and settings.mirror == "always"
    mirror = "never" if mirror_all else settings.mirror
    placements = place_all(anchor_of(reference, discretizer), discretizer, workers, movers, mirror)
    collection = set(map(id, sides[-1]))
    votes = [automatic and id(member) in collection for member in movers]
    if settings.mirror is None:
        _warn_of_hands(movers, placements, [*compress(placements, votes)], reference)

    fixed = [reference, *settled]
    stays = map(Placement.at_rest, _traits_of_all(fixed, discretizer, workers))
    everyone, found = fixed + movers, [*stays, *placements]
    mirror_all |= settings.mirror == "auto" and _outvoted([*compress(placements, votes)])
    if mirror_all:
        found = [each.then(np.diag([-1.0, 1, 1, 1])) for each in found]
    if len(everyone) > 2:
        ranks = np.array([0] * len(fixed) + [1 if id(m) in collection else 2 for m in movers])
        free = (automatic or bool(settled)) and not settings.one_reference
        found = Followers(everyone, found, ranks, discretizer, workers).settled(free)
    moved = {
        id(member): turned(member, placement, discretizer.dimension)
        for member, placement in [*zip(everyone, found, strict=True)][
            0 if mirror_all else len(fixed) :
        ]
    }
    return [moved.get(id(m), m) for m in members], moved.get(id(reference), reference)


def _outvoted(placements: Sequence[Placement]) -> bool:
    """Whether most shapes that have a hand have the other one than the reference."""
    mirrored = [each.mirrored for each in placements if not each.either_hand]
    return 2 * sum(mirrored) > len(mirrored) + 1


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


def central(candidates: Sequence[Member], discretizer: Discretizer, workers: Workers) -> Member:
    """The one nearest to the rest by measurements that no rotation or mirror changes."""
    some = candidates[:: -(-len(candidates) // _MOST_CANDIDATES)]
    traits = _traits_of_all(some, discretizer, workers)[:, :-2]  # The extremes are too fickle.
    remoteness = np.linalg.norm(traits[:, None] - traits, axis=2).sum(axis=1)
    # Among copies, rounding does not choose.
    return some[int((remoteness <= remoteness.min() + 1e-6 * discretizer.size).argmax())]


def _traits_of_all(members: Sequence[Member], discretizer: Discretizer, workers: Workers) -> Floats:
    return np.array([*workers.stream(partial(_traits, m, discretizer) for m in members)])


def _traits(member: Member, discretizer: Discretizer) -> Floats:
    atoms = atoms_of(member, discretizer, ROUGH_ERROR)
    return traits_of(atoms, principal_axes(atoms, discretizer.dimension))
