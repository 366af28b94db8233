"""A collection in one frame: each shape's motion, how well it fits, and what deserves a look."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kdcli.analysis.companions import carried_along
from kdcli.arrays import Bools, Floats, Ints
from kdcli.engines.accuracy import cosines_of
from kdcli.errors import KdcliError
from kdcli.formats.landmarks.sets import Landmarks
from kdcli.measure.matrix import measure_matrix
from kdcli.prepare.collection import Collection
from kdcli.prepare.coverage import coverage_of
from kdcli.prepare.inputs import expand
from kdcli.prepare.intake import gather
from kdcli.prepare.resources import Resources
from kdcli.settings import Settings
from kdcli.shapes.shape import Shape

# Distances here only report on the poses. Four digits serve that, and are quicker than six.
_TOL = 1e-4
_MOST_RIVALS = 2
# In a large study, a shape within this share of the norm of one whose coverage was measured takes
# that coverage. Losing a tip moves a shape farther, unless σ is wider than the default.
_LARGE_STUDY, _SAME_COVERAGE = 100, 0.07
_POOR_COSINE = 0.5
_POOR_MISFIT = 2.5  # times the median's; the misfit is sqrt(1 - cosine), which size does not change
_GOOD_COSINE = 0.99  # no fit this good is called poor, however good the others are
_TIED = 1.05  # a rival pose's D over the best one's
_DISTINCT = 0.5  # D between two poses over D to the reference; below it they are one shape
_SAME_SPECIMEN = 0.25  # of the median distance to a nearest neighbour
_SAME_SHAPE = 2e-3  # of the norm
_FEWEST_FOR_A_MEDIAN = 5


@dataclass(frozen=True, repr=False)
class Alignment:
    """The shapes in one frame. Each list and array has an entry for each, in the order given."""

    labels: list[str]
    transforms: list[Floats]  # matrices on columns (x, 1), from the coordinates as stored
    mirrored: Bools
    scales: Floats
    distances: Floats  # to the reference
    cosines: Floats  # NaN under a kernel that has none
    flags: list[str]  # empty where nothing deserves a look
    reference: str
    settings: dict[str, Any]
    coverage: Floats  # how much each has of what most of them have
    _collection: Collection = field(compare=False)
    landmarks: Sequence[Landmarks] = ()  # those that were given to be carried
    points: Sequence[Floats] = ()  # the same, in their shapes' new poses

    @cached_property
    def shapes(self) -> list[Shape]:
        return [self.shape(number) for number in range(len(self.labels))]

    def shape(self, number: int) -> Shape:
        """One of `shapes`, without holding the rest in memory."""
        collection, member = self._collection, self._collection.members[number]
        mark = collection.mark("aligned", [member])
        return collection.as_result(collection.shape(member), member.label, mark)

    def __repr__(self) -> str:
        return (
            f"<Alignment of {len(self.labels)} shapes to {self.reference!r}: "
            f"{self.mirrored.sum()} mirrored, {sum(map(bool, self.flags))} flagged>"
        )


def find_alignment(
    shapes: Any, settings: Settings, resources: Resources, carry: Any = None
) -> Alignment:
    settings = settings.with_defaults(align="rigid", tol=_TOL)
    if not settings.turns:
        raise KdcliError(f"`--align` must be rigid or similarity here, not {settings.align}")
    collection = gather([expand(shapes, settings)], settings, resources)
    members, count = collection.members, len(collection.members)
    for member in members:
        if member.summary.provenance:
            raise KdcliError(
                f"{member.name} is a stored mean, not a specimen; give it as `--reference`"
            )
    carried = () if carry is None else carried_along(collection, carry)
    motions = [member.motion for member in members if member.motion]
    # One matrix holds the members, then their rival poses, then a reference that is no member.
    others = [(n, rival) for n, own in enumerate(motions) for rival in own.rivals[:_MOST_RIVALS]]
    everyone = [*members, *(replace(members[n], motion=rival) for n, rival in others)]
    assert collection.reference
    if not any(member is collection.reference for member in members):
        everyone.append(collection.reference)
    reference = next(n for n, member in enumerate(everyone) if member is collection.reference)
    matrix = measure_matrix(collection.with_members(*everyone), resources)

    distances, gaps, neighbours, rivals = np.empty(count), np.empty(count), np.empty(count, int), []
    own, labels, home = matrix.space.error_terms.self_kappa, collection.labels, collection.home
    norms, discretizer = np.sqrt(np.abs(own[:count])), collection.discretizer
    shares = (
        count > _LARGE_STUDY
        and discretizer.scale < 0.55 * discretizer.size
        and not settings.partial
    )
    measured, stand_ins = list[int](), np.empty(count, int)
    for n, row in enumerate(row for strip in matrix.strips() for row in strip):
        if n < count:
            if shares and row[measured].min(initial=np.inf) < _SAME_COVERAGE * norms[n]:
                stand_ins[n] = row[measured].argmin()
            else:
                stand_ins[n] = len(measured)
                measured.append(n)
            distances[n], row[n] = row[reference], np.inf
            gaps[n], neighbours[n] = row[:count].min(), row[:count].argmin()
        elif n < count + len(others):
            owner, _ = others[n - count]
            rivals.append(Rival(owner, row[reference], row[owner]))
    cosines = cosines_of(distances[:, None] ** 2, own[:count], own[[reference]])[:, 0].clip(-1, 1)
    if collection.discretizer.kernel.conditional:
        cosines[:] = np.nan
    whole = [(collection.uncut or members)[n] for n in measured]
    coverage, incomplete = coverage_of(whole, discretizer, resources.workers)
    return Alignment(
        labels,
        [member.transform_to(home) for member in members],
        np.array([motion.mirrored for motion in motions]),
        np.array([motion.scale for motion in motions]),
        distances,
        cosines,
        flags_of(
            labels,
            norms,
            distances,
            cosines,
            gaps,
            neighbours,
            rivals,
            incomplete[stand_ins],
        ),
        collection.reference.label,
        matrix.settings,
        coverage[stand_ins],
        collection,
        *carried,
    )


class Rival(NamedTuple):
    """Another pose of a shape."""

    member: int
    to_reference: float
    to_best_pose: float


def flags_of(
    labels: Sequence[str],
    norms: Floats,
    distances: Floats,
    cosines: Floats,
    gaps: Floats,
    neighbours: Ints,
    rivals: Sequence[Rival],
    incomplete: Bools,
) -> list[str]:
    """`distances` and `cosines` are to the reference, and `gaps` to the nearest `neighbours`."""
    enough, misfits = len(labels) >= _FEWEST_FOR_A_MEDIAN, np.sqrt(1 - cosines)
    poor = cosines < _POOR_COSINE
    if enough:
        poor |= (misfits > _POOR_MISFIT * np.median(misfits)) & (cosines < _GOOD_COSINE)
    # A symmetry gives another pose but the same shape, which is no cause for doubt.
    distinct = np.maximum(_DISTINCT * distances, _SAME_SHAPE * norms)
    tied = {
        n
        for n, to_reference, to_best_pose in rivals
        if to_reference <= _TIED * distances[n] and to_best_pose > distinct[n]
    }
    usual_gap = np.median(gaps) if enough else 0.0
    repeated = gaps < np.maximum(_SAME_SPECIMEN * usual_gap, _SAME_SHAPE * norms)
    flags = []
    for n, neighbour in enumerate(neighbours):
        marks = {
            "poor fit": poor[n],
            "incomplete": incomplete[n],
            "near tie": n in tied,
            f"same as {labels[neighbour]}": repeated[n],
        }
        flags.append("; ".join(words for words, applies in marks.items() if applies))
    return flags
