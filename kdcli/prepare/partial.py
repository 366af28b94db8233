"""--partial: pose and scale from what the shapes share, and then only that region.

The kernel's best pose drags a broken shape towards what it lacks. So it only gives the starts for
iterated closest points, in which probes on the reference that find no partner count for nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from kdcli.alignment.anchor import Anchor
from kdcli.arrays import Bools, Floats, with_columns
from kdcli.errors import KdcliError, imported, listed
from kdcli.prepare.collection import Collection
from kdcli.prepare.coverage import LEAST_GAP, Probes, losses_of, probes_on, searchable
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member, parked
from kdcli.prepare.resources import Resources
from kdcli.prepare.searching import anchor_of, search_of, turned
from kdcli.prepare.summary import Summary, summarise
from kdcli.runtime.progress import note
from kdcli.runtime.workers import SERIAL, Workers
from kdcli.shapes.chunks import some_cells
from kdcli.shapes.motion import Motion
from kdcli.shapes.nearest import Nearest
from kdcli.shapes.shape import Shape

# A broken shape that is given a radius of 1 is too large, and so is a broken reference.
_SCALES = (1.0, 0.85, 0.7, 1.18, 1.43)
_NARROW_SIGMA = 0.2  # of the radius. Under a wider one, what is missing pulls hard.
_PROBES, _ROUGH_STEPS, _FINE_STEPS, _SETTLED = 2000, 15, 60, 1e-5
_TRIMMED = 4.0  # A probe counts for nothing beyond this many times the median distance.


def registered(collection: Collection, workers: Workers) -> Collection:
    """With each member's pose and scale found again, from what it shares with the reference."""
    own, reference = collection.discretizer, collection.reference
    assert reference
    # The current of a broken shape is mostly that of its open edge, and a varifold's is not.
    kind = "varifold" if own.settings.representation_row.directed else own.settings.representation
    settings = replace(
        own.settings, kernel="gaussian", sigma=_NARROW_SIGMA * own.size, representation=kind
    )
    searcher = replace(own, settings=settings)
    anchor, probes = anchor_of(reference, searcher), probes_on(reference, own, _PROBES)
    collection = replace(collection, uncut=collection.members)
    return _with_each(collection, partial(_register, anchor, searcher, probes, own), workers)


def _with_each(collection: Collection, move: "partial[Member]", workers: Workers) -> Collection:
    members = collection.members
    tasks = [partial(move, m) for m in members if m is not collection.reference]
    moved = iter([*workers.map(tasks, "matching parts")])
    return replace(
        collection, members=[m if m is collection.reference else next(moved) for m in members]
    )


def _register(
    anchor: Anchor, searcher: Discretizer, probes: Probes, discretizer: Discretizer, member: Member
) -> Member:
    assert member.motion
    mirror, starts = "auto" if searcher.settings.mirror == "auto" else "never", [member]
    for scale in _SCALES if searcher.settings.rescales else _SCALES[:1]:
        scaled = replace(member, motion=member.motion.then(np.eye(4), scale))
        found = search_of(anchor, scaled, searcher, mirror).run()
        starts.append(turned(scaled, found, searcher.dimension))
    few = Probes(*(each[::4] for each in probes))
    tried = [_closest_points(start, few, discretizer, _ROUGH_STEPS) for start in starts]
    return _refine(probes, discretizer, max(tried, key=lambda each: each[1])[0])


def _refine(probes: Probes, discretizer: Discretizer, member: Member) -> Member:
    return _closest_points(member, probes, discretizer, _FINE_STEPS)[0]


def _closest_points(
    member: Member, probes: Probes, discretizer: Discretizer, steps: int
) -> tuple[Member, float]:
    """Gauss-Newton on the probes' distances. Gives the member, and the share that lie on it."""
    assert member.motion
    nearest, size, radius = searchable(member, discretizer), discretizer.dimension, discretizer.size
    generators = _generators(size, discretizer.settings.rescales, radius)
    pose, scale = np.eye(size + 1), 1.0
    for _ in range(steps):
        turn = pose[:size, :size] / scale
        points = (probes.points - pose[:size, size]) @ turn / scale
        found = nearest.find(points, probes.directions @ turn if nearest.facing else None)
        offsets, distances = scale * found.offsets @ turn.T, scale * found.distances
        limit = max(_TRIMMED * float(np.median(distances)), _SETTLED * radius)
        roots = np.maximum(1 - (distances / limit) ** 2, 0)  # of Tukey's weights
        ways = offsets * (roots / np.maximum(distances, 1e-300))[:, None]
        partners = with_columns(probes.points + offsets, size + 1, 1.0)
        slopes = np.einsum("ni,kij,nj->nk", ways, generators[:, :size], partners, optimize=True)
        step = np.linalg.lstsq(slopes, -roots * distances, rcond=1e-3)[0]
        pose = imported("scipy.linalg").expm(np.tensordot(step, generators, 1)) @ pose
        scale = np.linalg.det(pose) ** (1 / size) if discretizer.settings.rescales else 1.0
        if np.abs(step).max() < _SETTLED:
            break
    pose[:size, :size] /= scale
    share = np.exp(-((distances / (LEAST_GAP * radius)) ** 2)).mean()
    return replace(member, motion=member.motion.then(pose, scale)), float(share)


def _generators(size: int, rescales: bool, radius: float) -> Floats:
    """Small turns, shifts and any scaling, as matrices on columns (x, 1)."""
    axes = np.eye(size + 1)
    turns = [np.outer(a, b) - np.outer(b, a) for a, b in combinations(axes[:size], 2)]
    shifts = [radius * np.outer(axis, axes[size]) for axis in axes[:size]]
    return np.array(turns + shifts + [np.diag(1 - axes[size])] * rescales)


class _Gaps:
    """The space that some shape lacks: a ball about each lost probe, out to that shape's edge."""

    def __init__(
        self, members: Sequence[Member], discretizer: Discretizer, workers: Workers
    ) -> None:
        sources = sorted(members, key=discretizer.mass, reverse=True)
        losses = losses_of(members, sources, discretizer, workers, 3 * _PROBES)
        self.lacking = [m.label for m, lacks in zip(members, losses.suspects, strict=True) if lacks]
        radii = (losses.distances * losses.lacking)[losses.suspects].max(axis=0, initial=0)
        self.centres = losses.points[radii > 0]
        self.radii = radii[radii > 0] + LEAST_GAP * discretizer.size

    def outside(self, points: Floats) -> Bools:
        if not self.lacking:
            return np.ones(len(points), bool)
        # Raised into one more dimension, the balls are slices through balls of one size.
        heights = np.sqrt(self.radii.max() ** 2 - self.radii**2)
        raised = Nearest(Shape(np.column_stack([self.centres, heights])))
        found = raised.find(with_columns(points, points.shape[1] + 1))
        return np.asarray(found.distances > self.radii.max())

    def spared(self, shape: Shape) -> Bools:
        """Which cells, or points, lie in the region that every shape has."""
        points = shape.vertices if shape.cells is None else shape.vertices[shape.cells].mean(axis=1)
        if not (kept := self.outside(points)).any():
            raise _nothing_shared(self.lacking)
        return kept


def shared_cells(pair: Collection) -> list[Bools]:
    """Which cells of two shapes that lie about in place are in the region that both have."""
    (first, second), discretizer = pair.members, pair.discretizer
    second = replace(second, motion=second.motion or Motion.none(discretizer.dimension))
    second = _refine(probes_on(first, discretizer, _PROBES), discretizer, second)
    gaps = _Gaps([first, second], discretizer, SERIAL)
    return [gaps.spared(pair.shape(member)) for member in (first, second)]


def cut_alike(collection: Collection, resources: Resources) -> Collection:
    """With every pose and scale taken from the region that all have, and every shape cut to it."""
    discretizer, reference = collection.discretizer, collection.reference
    workers = resources.workers
    assert reference

    def everyone() -> list[Member]:
        return [reference, *(m for m in collection.members if m is not reference)]

    gaps = _Gaps(everyone(), discretizer, workers)
    probes = probes_on(reference, discretizer, _PROBES)
    if not gaps.lacking:
        return collection
    if not (shared := gaps.outside(probes.points)).any():
        raise _nothing_shared(gaps.lacking)
    probes = Probes(*(each[shared] for each in probes))
    collection = _with_each(collection, partial(_refine, probes, discretizer), workers)
    gaps, whole = _Gaps(everyone(), discretizer, workers), everyone()
    tasks = [partial(_cut, member, gaps, discretizer) for member in whole]
    cut = {}
    for member, (shape, summary) in zip(whole, workers.map(tasks, "cutting"), strict=True):
        held = isinstance(member.source, Shape)
        source = shape if held else parked(shape, resources.store)
        cut[id(member)] = replace(member, source=source, summary=summary)
    share = discretizer.mass(cut[id(reference)]) / discretizer.mass(reference)
    note(f"cut every shape to the {share:.0%} that {listed(gaps.lacking)} and the rest all have")
    members = [cut[id(member)] for member in collection.members]
    return replace(collection, members=members, reference=cut[id(reference)])


def _cut(member: Member, gaps: _Gaps, discretizer: Discretizer) -> tuple[Shape, Summary]:
    stored = replace(member, motion=None).shape(discretizer.settings, member.summary.dimension)
    placed = stored.replace(
        vertices=member.locate(stored.vertices[:, : discretizer.dimension]), normals=None
    )
    shape = some_cells(stored, np.flatnonzero(gaps.spared(placed)))
    if shape.cells is not None:
        used, cells = np.unique(shape.cells, return_inverse=True)
        shape = shape.replace(vertices=shape.vertices[used], cells=cells.reshape(shape.cells.shape))
    return shape, summarise(shape, discretizer.settings)


def _nothing_shared(lacking: Sequence[str]) -> KdcliError:
    return KdcliError(
        f"no region is left that {listed(lacking)} and the others all have; "
        "leave out the most broken, or drop `--partial`"
    )
