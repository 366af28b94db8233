"""What a member lacks: probes on other members that lie beyond its edges.

Between two whole shapes, the way from a probe to the nearest part of the other is along that
part's normal, however much they differ. Beyond a broken edge it runs sideways: the *overshoot*.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Bools, Floats, row_norms
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.runtime.workers import Workers
from kdcli.shapes.chunks import some_cells
from kdcli.shapes.nearest import Nearest, sites_on, unit_directions
from kdcli.shapes.shape import Shape
from kdcli.shapes.topology import boundary_edges, welded

_PROBES, _SOURCES = 900, 3
# As shares of the radius: the thickness of a wall, and an overshoot that is no sign of damage.
_FACING, LEAST_GAP = 0.05, 0.05
# A cropped mask is closed by a cap, and has no edge. What lay beyond the cap is merely this far.
_FAR = 0.1
_SPACINGS = 3  # Between the points of a cloud there are gaps of up to this many usual spacings.
# An edge may wander this many times as far as it does in this share of the members.
_LEEWAY, _MOST = 3, 0.9
# An open surface's own rim, such as a crown's, varies. So loss is judged this far inside it.
_RIM = 0.25
# A shape is incomplete if it lacks this share of the probes. Where whole shapes lack some too, that
# is raised by a multiple of what a quantile of the members lacks, up to a limit.
_LEAST_LOSS, _LOSS_LEEWAY, _LOSS_QUANTILE, _SURE_LOSS = 0.003, 4, 0.7, 0.05
_LOSS_OF_CLOSED = 0.01  # A closed shape shows no break, so a few lost probes may be a low cusp.
_UNLIKE = 0.1  # of the radius. Shapes that are usually farther apart have no parts in common.


class Probes(NamedTuple):
    points: Floats
    directions: Floats  # with no columns, for shapes whose directions do not count


class Losses(NamedTuple):
    points: Floats  # of the probes
    distances: Floats  # (members, probes)
    lacking: Bools  # (members, probes)
    inner: Bools  # the probes that are away from any rim

    @property
    def shares(self) -> Floats:
        return np.asarray((self.lacking & self.inner).mean(axis=1))

    @property
    def suspects(self) -> Bools:
        return self.shares > _LEAST_LOSS


def _faces_one_way(shape: Shape, discretizer: Discretizer) -> bool:
    return discretizer.settings.representation_row.signed and 0 < shape.order < shape.dimension


def probes_on(member: Member, discretizer: Discretizer, count: int) -> Probes:
    """Spread evenly over its mass."""
    shape = member.shape(discretizer.settings, discretizer.dimension)
    sites = sites_on(shape)
    totals = sites.masses.cumsum()
    drawn = totals.searchsorted((np.arange(count) + 0.5) / count * totals[-1])
    if not _faces_one_way(shape, discretizer):
        return Probes(sites.points[drawn], np.empty((count, 0)))
    return Probes(sites.points[drawn], unit_directions(some_cells(shape, sites.cells[drawn])))


def searchable(member: Member, discretizer: Discretizer) -> Nearest:
    shape = member.shape(discretizer.settings, discretizer.dimension)
    return Nearest(shape, _FACING * discretizer.size * _faces_one_way(shape, discretizer))


def losses_of(
    members: Sequence[Member],
    sources: Sequence[Member],
    discretizer: Discretizer,
    workers: Workers,
    count: int = _PROBES,
) -> Losses:
    """What each member lacks of the first few `sources`."""
    sources = sources[:_SOURCES]
    parts = [probes_on(source, discretizer, count // len(sources)) for source in sources]
    inner = [_inner(m, own.points, discretizer) for m, own in zip(sources, parts, strict=True)]
    probes = Probes(*map(np.concatenate, zip(*parts, strict=True)))
    tasks = [partial(_gaps, member, probes, discretizer) for member in members]
    gaps = np.stack([*workers.map(tasks, "checking")], axis=1)
    # Where many members are broken, the usual distance between shapes still sets a limit.
    usual = np.quantile(gaps, _MOST, axis=1, method="lower").clip(0, 2 * np.median(gaps[0]))
    limits = np.array([[_FAR], [LEAST_GAP]]) * discretizer.size + _LEEWAY * usual
    lacking = (gaps > limits[:, None]).any(axis=0)
    return Losses(probes.points, gaps[0], lacking, np.concatenate(inner))


def _inner(member: Member, points: Floats, discretizer: Discretizer) -> Bools:
    shape = member.shape(discretizer.settings, discretizer.dimension)
    if shape.cells is not None and shape.order == 2:
        rim = boundary_edges(welded(shape.vertices, shape.cells))
        if len(rim):
            return Nearest(Shape(shape.vertices, rim)).find(points).distances > _RIM * member.radius
    return np.ones(len(points), bool)


def _gaps(member: Member, probes: Probes, discretizer: Discretizer) -> Floats:
    """(2, probes): each one's distance from the member, and its overshoot."""
    nearest = searchable(member, discretizer)
    found, shape = nearest.find(*probes), nearest.shape
    sideways = found.offsets
    if 0 < shape.order < shape.dimension:
        directions = unit_directions(some_cells(shape, found.cells))
        along = directions * np.einsum("ij,ij->i", found.offsets, directions)[:, None]
        sideways = along if shape.order == 1 else found.offsets - along
    gaps = np.array([found.distances, row_norms(sideways)])
    if shape.cells is None and shape.count > 1:
        others = Nearest(Shape(shape.vertices[::2]))
        gaps *= gaps > _SPACINGS * np.median(others.find(shape.vertices[1::2][:_PROBES]).distances)
    return gaps


def coverage_of(
    members: Sequence[Member], discretizer: Discretizer, workers: Workers
) -> tuple[Floats, Bools]:
    """How much each member has of what most of them have, and whether it is incomplete."""
    masses = np.array([discretizer.mass(member) for member in members])
    # A broken shape has an unusual mass, and so is not where the probes are taken.
    sources = [members[n] for n in np.abs(masses - np.median(masses)).argsort(kind="stable")]
    losses = losses_of(members, sources, discretizer, workers)
    losses.lacking[:, losses.lacking.mean(axis=0) > 0.5] = False
    alike = np.median(losses.distances) < _UNLIKE * discretizer.size
    usual = np.quantile(losses.shares, _LOSS_QUANTILE, method="lower")
    limit = min(_LEAST_LOSS + _LOSS_LEEWAY * usual, _SURE_LOSS)
    closed = [
        member.summary.directions.thickness > 0 and member.summary.directions.openness < 1e-6
        for member in members
    ]
    limits = np.maximum(limit, _LOSS_OF_CLOSED * np.array(closed))
    return 1 - losses.lacking.mean(axis=1), alike & (losses.shares > limits)
