"""Like shapes in like poses.

Two like shapes that are unlike the reference, or that fit it in two ways, can end in different
poses. So each such member is also aligned to those that resemble it, and poses are handed on from
the reference along the best of these links: a minimum spanning tree. A copy follows its original.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from kdcli.alignment.search import Placement
from kdcli.arrays import Bools, Floats, Ints, row_norms
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.prepare.searching import anchor_of, search_of
from kdcli.runtime.workers import Workers

# How many of the likest are tried by a member that fits badly, and by one that fits in two ways.
_NEIGHBOURS, _NEIGHBOURS_IN_A_TIE = 12, 1
# A member fits badly below this cosine. Thin walls have low cosines however alike they are, so its
# traits must also be this far from the reference's, or else those of this share of the collection.
_GOOD_COSINE, _UNLIKE, _MIXED = 0.95, 0.25, 0.25
# Copies agree to this share in their traits and in κ.
_COPY = 1e-3


class Link(NamedTuple):
    child: int
    parent: int
    placement: Placement  # of the child on the parent, before either is turned
    misfit: float  # D² over the sum of their squared norms


@dataclass(frozen=True)
class Followers:
    members: Sequence[Member]
    placements: list[Placement]  # on the reference, which is the first member
    # Nobody follows a higher rank, so a query cannot move the collection. Rank 0 stays as it is.
    ranks: Ints
    discretizer: Discretizer
    workers: Workers

    def settled(self, free: bool) -> list[Placement]:
        """Unless `free`, a member only chooses among the poses that fit the reference equally."""
        placements, traits = [*self.placements], self._traits()
        copies = [*self._copies(traits)]
        originals = np.ones(len(placements), bool)
        originals[[link.child for link in copies]] = False
        unlike = np.linalg.norm(traits[:, 1:] - traits[0, 1:], axis=1) > _UNLIKE
        unlike |= unlike[self.ranks < 2].mean() > _MIXED
        poor = unlike & [free and each.cosine < _GOOD_COSINE for each in placements]
        torn = np.array([each.equals.sum() > 1 for each in placements])
        doubtful = (poor | torn) & originals & (self.ranks > 0)
        for link in self._tree(self._likest(traits, doubtful, poor, originals), doubtful):
            own, pose = placements[link.child], _led(link, placements[link.parent])
            if poor[link.child]:
                placements[link.child] = own._replace(poses=pose[None], losses=np.zeros(1))
            else:
                gaps = np.square(own.poses - pose)[:, :3, :3].sum(axis=(1, 2))
                placements[link.child] = own.preferring(np.where(own.equals, -gaps, -np.inf))
        for link in copies:
            parent = placements[link.parent]
            onto = np.linalg.solve(parent.poses[0], _led(link, parent))
            placements[link.child] = parent._replace(poses=parent.poses @ onto)
        return placements

    def _traits(self) -> Floats:
        """The logarithm of each member's radius, and then traits that its size does not change."""
        lengths = np.array([each.traits for each in self.placements])
        radii = np.array([member.radius or self.discretizer.size for member in self.members])
        masses = np.array([self.discretizer.mass(member) or 1.0 for member in self.members])
        crowding = masses / radii ** [member.summary.order for member in self.members]
        return np.column_stack([np.log(radii), np.log(crowding) / 3, lengths / radii[:, None]])

    def _copies(self, traits: Floats) -> Iterator[Link]:
        """Shapes with equal traits are tried against the first of them, and the rest again."""
        order = traits[:, 1].argsort()
        ends = traits[order, 1].searchsorted(traits[:, [1]] + [-_COPY, _COPY])
        waiting = np.ones(len(traits), bool)
        while waiting.any():
            wanted, untried = {}, waiting.copy()
            for n in self.ranks.argsort(kind="stable").tolist():
                if untried[n]:
                    untried[n] = waiting[n] = False
                    near = order[slice(*ends[n])]
                    near = near[untried[near] & (abs(traits[near] - traits[n]) < _COPY).all(1)]
                    untried[near] = False
                    # A copy of the reference has been aligned to it already.
                    wanted[n] = near[self.ranks[near] > 0].tolist() if n else []
            for link in self._links(wanted):
                if link.misfit < _COPY:
                    waiting[link.child] = False
                    yield link

    def _likest(
        self, traits: Floats, doubtful: Bools, poor: Bools, originals: Bools
    ) -> dict[int, list[int]]:
        """For each doubtful member, those to align with it. No pair is there twice."""
        wanted: dict[int, list[int]] = {}
        for n in np.flatnonzero(doubtful).tolist():
            allowed = originals & (self.ranks <= self.ranks[n])
            allowed[[0, n]] = False
            others = np.flatnonzero(allowed)
            others = others[row_norms(traits - traits[n])[others].argsort()]
            # A link to one that comes earlier keeps the tree in one piece.
            earlier = others[(others < n) | (self.ranks[others] < self.ranks[n])]
            likest = {*others[: _NEIGHBOURS if poor[n] else _NEIGHBOURS_IN_A_TIE], *earlier[:1]}
            wanted[n] = [0] * bool(poor[n]) + [m for m in likest if n not in wanted.get(m, ())]
        return wanted

    def _links(self, wanted: dict[int, list[int]]) -> Iterator[Link]:
        def hand(child: int, parent: int) -> str:
            if self.discretizer.settings.mirror == "auto":
                return "auto"
            same = self.placements[child].mirrored == self.placements[parent].mirrored
            return "never" if same else "always"

        tasks = [
            partial(
                _link_to,
                (parent, self.members[parent]),
                [(n, self.members[n], hand(n, parent)) for n in children],
                self.discretizer,
            )
            for parent, children in wanted.items()
            if children
        ]
        for links in self.workers.map(tasks, "matching") if tasks else ():
            yield from links

    def _tree(self, wanted: dict[int, list[int]], doubtful: Bools) -> Iterator[Link]:
        """Prim's algorithm. It gives each doubtful member's link, after that of its parent."""
        leaving = defaultdict(list)
        for link in self._links(wanted):
            back = link.placement._replace(poses=np.asarray(np.linalg.inv(link.placement.poses)))
            for each in (link, Link(link.parent, link.child, back, link.misfit)):
                if self.ranks[each.parent] <= self.ranks[each.child]:
                    priority = self.ranks[each.child], each.misfit, each.child, each.parent
                    leaving[each.parent].append((priority, each))

        waiting = doubtful.copy()
        heap = sorted(offer for n in np.flatnonzero(~waiting).tolist() for offer in leaving[n])
        while waiting.any():
            # Without a link, a member keeps its pose. So it does with one to the reference, since
            # the first search was the more thorough.
            best = heapq.heappop(heap)[-1] if heap else None
            child = best.child if best else int(np.where(waiting, self.ranks, np.inf).argmin())
            if waiting[child]:
                waiting[child] = False
                if best and best.parent:
                    yield best
                for offer in leaving[child]:
                    heapq.heappush(heap, offer)


def _link_to(
    parent: tuple[int, Member], children: list[tuple[int, Member, str]], discretizer: Discretizer
) -> list[Link]:
    anchor, links = anchor_of(parent[1], discretizer), []
    for number, child, mirror in children:
        search = search_of(anchor, child, discretizer, mirror)
        found = search.run(thorough=False)
        both = anchor.kappa + search.own_kappa(anchor.fine(search.rough, search.axes))
        links.append(Link(number, parent[0], found, 1 - 2 * found.kappa / (both or 1)))
    return links


def _led(link: Link, parent: Placement) -> Floats:
    """The child's pose that fits its parent's."""
    return np.asarray(link.placement.then(parent.poses[0]).poses[0])
