"""A collection in one frame: each shape's motion and landmarks, its fit, and any flags."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from kdcli.arrays import Bools, Floats, with_columns
from kdcli.engines.accuracy import cosines_of
from kdcli.errors import KdcliError, listed
from kdcli.files.discovery import find_files
from kdcli.files.names import labels_for, stem_of
from kdcli.formats.landmarks.sets import Landmarks, read_landmarks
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
_MOST_RIVALS, _RIVALS_AT_ONCE = 2, 300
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
    reference, home, discretizer = collection.reference, collection.home, collection.discretizer
    assert reference
    # A reference that is no member comes last in the matrix.
    column = next((n for n, member in enumerate(members) if member is reference), count)
    everyone = collection.with_members(*members, *[reference] * (column == count))
    matrix = measure_matrix(everyone, resources)
    own = matrix.space.error_terms.self_kappa
    norms = np.sqrt(np.abs(own[:count]))

    large = count > _LARGE_STUDY and discretizer.scale < 0.55 * discretizer.size
    near_enough = _SAME_COVERAGE * norms * (large and not settings.partial)
    (distances, gaps), (neighbours, stand_ins) = np.empty((2, count)), np.empty((2, count), int)
    measured = np.zeros(len(own), bool)
    for n, row in zip(range(count), chain.from_iterable(matrix.strips()), strict=False):
        to_measured = np.where(measured, row, np.inf)
        measured[n] = not to_measured.min() < near_enough[n]
        stand_ins[n] = n if measured[n] else to_measured.argmin()
        distances[n], row[n] = row[column], np.inf
        gaps[n], neighbours[n] = row[:count].min(), row[:count].argmin()
    cosines = cosines_of(distances[:, None] ** 2, own[:count], own[[column]])[:, 0].clip(-1, 1)
    if discretizer.kernel.conditional:
        cosines[:] = np.nan

    whole = [*compress(collection.uncut or members, measured)]
    coverage, incomplete = coverage_of(whole, discretizer, resources.workers)
    places = measured.cumsum()[stand_ins] - 1
    marks = {
        "poor fit": _fit_poorly(cosines),
        "incomplete": incomplete[places],
        "near tie": _near_ties(collection, distances, norms, resources),
    }
    usual_gap = np.median(gaps) if count >= _FEWEST_FOR_A_MEDIAN else 0.0
    repeated = gaps < np.maximum(_SAME_SPECIMEN * usual_gap, _SAME_SHAPE * norms)
    flags = []
    for n, neighbour in enumerate(neighbours):
        words = [word for word, applies in marks.items() if applies[n]]
        flags.append("; ".join(words + [f"same as {members[neighbour].label}"] * int(repeated[n])))
    return Alignment(
        collection.labels,
        [member.transform_to(home) for member in members],
        np.array([motion.mirrored for motion in motions]),
        np.array([motion.scale for motion in motions]),
        distances,
        cosines,
        flags,
        reference.label,
        matrix.settings,
        coverage[places],
        collection,
        *carried,
    )


def _fit_poorly(cosines: Floats) -> Bools:
    poor, misfits = cosines < _POOR_COSINE, np.sqrt(1 - cosines)
    if len(cosines) >= _FEWEST_FOR_A_MEDIAN:
        poor |= (misfits > _POOR_MISFIT * np.median(misfits)) & (cosines < _GOOD_COSINE)
    return poor


def _near_ties(
    collection: Collection, distances: Floats, norms: Floats, resources: Resources
) -> Bools:
    """Which members have a distinct pose whose D to the reference is nearly as small as theirs."""
    assert collection.reference
    members, tied = collection.members, np.zeros(len(distances), bool)
    rivals = [
        (n, replace(member, motion=rival))
        for n, member in enumerate(members)
        for rival in (member.motion.rivals[:_MOST_RIVALS] if member.motion else ())
    ]
    # A symmetry gives another pose but the same shape, which is no cause for doubt.
    distinct = np.maximum(_DISTINCT * distances, _SAME_SHAPE * norms)
    for start in range(0, len(rivals), _RIVALS_AT_ONCE):
        numbers, rows = zip(*rivals[start : start + _RIVALS_AT_ONCE], strict=True)
        owners, columns = np.unique(numbers, return_inverse=True)
        both = [*rows, *(members[n] for n in owners), collection.reference]
        sides = replace(collection, members=both, sides=[len(rows), len(owners) + 1])
        for n, row, own in zip(
            numbers, measure_matrix(sides, resources).whole(), columns, strict=True
        ):
            tied[n] |= row[-1] <= _TIED * distances[n] and row[own] > distinct[n]
    return tied


def carried_along(
    collection: Collection, folder: str | os.PathLike[str]
) -> tuple[list[Landmarks], list[Floats]]:
    """Each member's landmarks from the file of its name, and their points in its new pose."""
    files = find_files([Path(folder)], recursive=True)
    own = {os.path.abspath(member.file) for member in collection.members}
    files = [file for file in files if os.path.abspath(file) not in own]
    by_stem = dict(zip(map(stem_of, labels_for(files)), files, strict=True))
    if missing := [label for label in collection.labels if stem_of(label) not in by_stem]:
        raise KdcliError(f"{folder} has no landmarks for {listed(missing)}; give them its name")
    if len(by_stem) < len(files):
        raise KdcliError(f"{folder} has two files of one name; keep one set of landmarks for each")
    sets, moved = [], []
    for member in collection.members:
        sets.append(read_landmarks(by_stem[stem_of(member.label)]))
        summary, dimension = member.summary, collection.discretizer.dimension
        points = sets[-1].beside(member.name, summary.frame, summary.extent, dimension)
        matrix = member.transform_to(collection.home)
        moved.append(with_columns(points, len(matrix) - 1) @ matrix[:-1, :-1].T + matrix[:-1, -1])
    return sets, moved
