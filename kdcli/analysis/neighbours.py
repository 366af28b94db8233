"""Nearest neighbours, and the classes that they suggest. The matrix passes by in strips."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kdcli.analysis.design import Design, Sheet
from kdcli.analysis.permanova import SIGNIFICANT, Permanova
from kdcli.analysis.sources import Opened, matrix_of, open_sides
from kdcli.arrays import Bools, Floats, Ints
from kdcli.errors import KdcliError
from kdcli.files.names import labels_for
from kdcli.measure.matrix import DistanceMatrix
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources
from kdcli.runtime.progress import holding
from kdcli.settings import Settings, whole_number

_RUNNERS_UP = 3  # may overtake the nearest, once each pair is in its own best pose


@dataclass(frozen=True)
class Separation:
    accuracy: float  # the share of shapes whose nearest other shape is of their class
    pseudo_f: float  # PERMANOVA's: the variance between classes over that within them
    p_value: float
    permutations: int
    gaps: Floats = field(repr=False, compare=False)  # from each member to its nearest neighbour

    @property
    def largest_gap(self) -> float:
        return float(self.gaps.max())


@dataclass(frozen=True, eq=False, repr=False)
class Neighbours:
    """What `kdcli.nearest` found. Its docstring describes the fields."""

    queries: list[str]
    labels: list[str]
    indices: Ints  # (queries, top), into `labels`
    distances: Floats
    settings: dict[str, Any]
    classes: Sequence[Any] | None = None  # of `labels`
    separation: Separation | None = None

    @property
    def predicted(self) -> list[Any] | None:
        """The class of each query's nearest shape."""
        return None if self.classes is None else [self.classes[i] for i in self.indices[:, 0]]

    @property
    def novelty_p(self) -> Floats | None:
        """The chance that one more member would lie at least this far from all the others.

        The ranks are fair only if the queries and the members were given their poses alike.
        """
        if not self.separation:
            return None
        smaller = np.searchsorted(np.sort(self.separation.gaps), self.distances[:, 0])
        return (1 + len(self.labels) - smaller) / (1 + len(self.labels))

    @property
    def novel(self) -> Bools | None:
        """Among under 19 members no rank is rare enough, so there the very last one counts."""
        limit = max(SIGNIFICANT, 1 / (1 + len(self.labels)))
        return None if self.novelty_p is None else self.novelty_p <= limit

    def __repr__(self) -> str:
        accuracy = f", accuracy={self.separation.accuracy:.3g}" if self.separation else ""
        queries, top = self.indices.shape
        return f"<Neighbours: {top} of {len(self.labels)} shapes for {queries} queries{accuracy}>"


def find_neighbours(
    sides: Sequence[Any], settings: Settings, resources: Resources, top: int, sheet: Sheet | None
) -> Neighbours:
    """`sides` are the queries, if any, and then the collection, which `sheet` describes."""
    top = whole_number("`--top`", top, 1)
    opened = open_sides(sides, settings, resources)
    matrix = matrix_of(opened, resources)
    # A query from elsewhere should not lengthen every name in the collection.
    queries, labels = (labels_for(matrix.labels[side]) for side in (matrix.rows, matrix.columns))
    strips = _in_pair_poses(opened, matrix, top)
    found = Neighbours(queries, labels, *_nearest(matrix, strips(), top), matrix.settings)
    if sheet is None:
        return found
    design = sheet.design(labels)
    # Accuracy and the test are about the collection alone, as it was aligned.
    if not matrix.square:
        matrix = matrix_of(alone := opened.last_side(), resources)
        strips = _in_pair_poses(alone, matrix, 1)
    classes = [design.names[group] for group in design.groups]
    return replace(found, classes=classes, separation=_separation(matrix, strips(), design))


def _in_pair_poses(
    opened: Opened, matrix: DistanceMatrix, top: int
) -> Callable[[], Iterator[Floats]]:
    """The matrix's strips, in which each row's nearest few have the D of their own best pose."""
    if not (isinstance(opened, Collection) and opened.settings.turns):
        return matrix.strips
    indices, distances = _nearest(matrix, matrix.strips(), top + _RUNNERS_UP)
    resources, columns = matrix.resources, opened.members[matrix.columns]
    workers = resources.workers.local
    each = resources.for_one_worker() if len(indices) > 1 else resources
    tasks = [
        partial(_least_distances, opened.with_members(query, *(columns[n] for n in row)), each)
        for query, row in zip(opened.members[matrix.rows], indices, strict=True)
    ]
    distances = np.minimum(distances, [*workers.map(tasks, "aligning pairs")])

    def strips() -> Iterator[Floats]:
        rows = slice(0, 0)
        for strip in matrix.strips():
            rows = slice(rows.stop, rows.stop + len(strip))
            np.put_along_axis(strip, indices[rows], distances[rows], axis=1)
            yield strip

    return strips


def _least_distances(some: Collection, resources: Resources) -> Floats:
    """From the first member to each of the others, once that is turned to it."""
    from kdcli.prepare.searching import anchor_of, place_all, turned

    (query, *others), discretizer = some.members, some.discretizer
    anchor = anchor_of(query, discretizer)
    mirror = "auto" if some.settings.mirror == "auto" else "never"
    with holding([]):
        found = place_all(anchor, discretizer, resources.workers, others, mirror)
        posed = (turned(*pair, discretizer.dimension) for pair in zip(others, found, strict=True))
        pairs = replace(some, members=[query, *posed], sides=[1, len(others)])
        return np.asarray(matrix_of(pairs, resources).whole()[0])


def _nearest(matrix: DistanceMatrix, strips: Iterator[Floats], top: int) -> tuple[Ints, Floats]:
    """A square matrix leaves each shape out of its own list."""
    top = min(top, matrix.sides[-1] - matrix.square)
    if not top:
        raise KdcliError("one shape has no neighbours; add more, or give a query")
    indices, distances = list[Ints](), []
    for strip in strips:
        if matrix.square:
            np.fill_diagonal(strip[:, sum(map(len, indices)) :], np.inf)
        indices.append(_smallest(strip, top))
        distances.append(np.take_along_axis(strip, indices[-1], axis=1))
    return np.concatenate(indices), np.concatenate(distances)


def _separation(matrix: DistanceMatrix, strips: Iterator[Floats], design: Design) -> Separation:
    nearest, gaps = design.nearest_others(strips)
    test = Permanova.of(design, matrix.strips(), matrix.resources.workers)
    accuracy = float((design.groups[nearest] == design.groups).mean())
    return Separation(accuracy, test.pseudo_f, test.p_value, design.permutations, gaps)


def _smallest(strip: Floats, top: int) -> Ints:
    """Ties go to the earlier shape."""
    limits = np.partition(strip, top - 1, axis=1)[:, top - 1 : top]
    rows, columns = np.nonzero(strip <= limits)
    order = np.lexsort((strip[rows, columns], rows))
    return np.asarray(
        columns[order][np.searchsorted(rows, np.arange(len(strip)))[:, None] + np.arange(top)]
    )
