"""Do groups of shapes differ, and by how much? PERMANOVA and PERMDISP, at one σ or several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kdcli.analysis import permanova
from kdcli.analysis.permanova import Design, Permanova, Sheet
from kdcli.analysis.sources import Opened, matrix_of, open_sides
from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.measure.matrix import DistanceMatrix
from kdcli.measure.principal import Scores, scores_of_distances
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources
from kdcli.runtime.memory import show_size
from kdcli.runtime.progress import warn
from kdcli.runtime.workers import SERIAL, Workers
from kdcli.settings import Settings

if TYPE_CHECKING:
    from kdcli.analysis.group_map import GroupMap

# D, D², and the part of D that a pair of groups takes.
_MATRICES_HELD = 3
_BYTES_FOR_A_LABEL = 64  # in each shuffle: the label, its sums, and the dispersion test's copies
# Repeated scans show as a few neighbours that are this many times nearer than the next one.
# Among independent shapes, even on a line, about a third have such a gap.
_GAP, _MOST_REPEATS, _USUAL_SHARE_WITH_GAP, _FEWEST_TO_TELL = 4, 5, 0.6, 8


class Group(NamedTuple):
    name: Any
    count: int  # type: ignore[assignment]
    disparity: float  # the mean D² from its members to their mean


class GroupPair(NamedTuple):
    a: Any
    b: Any
    distance: float  # between the two means
    r_squared: float
    pseudo_f: float
    p_value: float
    adjusted_p_value: float


class Dispersion(NamedTuple):
    f: float
    p_value: float


@dataclass(frozen=True, eq=False, repr=False)
class GroupTest:
    """What `kdcli.groups` found. Its docstring describes the fields."""

    r_squared: float
    pseudo_f: float
    p_value: float
    accuracy: float
    confusion: Ints
    dispersion: Dispersion
    groups: list[Group]
    pairs: list[GroupPair]
    settings: dict[str, Any]
    labels: list[str]
    design: Design
    shuffled_r_squared: Floats  # the first is that of the groups as given
    remoteness: Floats  # each shape's mean D² to all, which is least for the most central one
    scales: Sequence["GroupTest"] = ()
    witness: "GroupMap | None" = None
    scores: Scores | None = None  # for a picture

    @property
    def sigma(self) -> float | None:
        return self.settings["sigma"]  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return (
            f"<GroupTest of {len(self.groups)} groups: r_squared={self.r_squared:.3g}, "
            f"p_value={self.p_value:.3g}, accuracy={self.accuracy:.3g}>"
        )


def compare_groups(
    shapes: Any,
    scales: Sequence[Settings],
    resources: Resources,
    sheet: Sheet,
    witness: bool | Sequence[Any] = False,
    with_scores: bool = False,
) -> GroupTest:
    """`scales` differ in σ alone. `witness` asks for the map, and may name its two groups."""
    scales = sorted({each.sigma: each for each in scales}.values(), key=lambda s: s.sigma or 0)
    opened = open_sides([shapes], scales[(len(scales) - 1) // 2], resources)
    design = sheet.design(opened.labels)
    if (size := _BYTES_FOR_A_LABEL * len(design.groups) * design.permutations) > resources.memory:
        raise KdcliError(
            f"{design.permutations} shuffles would take {show_size(size)}, which is past the "
            "memory budget; lower `--permutations`, or raise `--max-memory`"
        )
    if witness:
        from kdcli.analysis.group_map import choose_pair, map_difference

        pair = choose_pair(opened, design, witness)
    at_each = list(_at_each_sigma(opened, scales))
    tests = [_test(matrix_of(each, resources), design, with_scores) for each in at_each]
    found = tests[0]
    if len(tests) > 1:
        statistics = [test.shuffled_r_squared for test in tests]
        clearest = int(np.argmax([permanova.standardised(each)[0] for each in statistics]))
        p_value = permanova.p_value_over_scales(statistics)
        found = replace(tests[clearest], p_value=p_value, scales=tests)
    if witness:
        collections = [each for each in at_each if isinstance(each, Collection)]
        found = replace(
            found,
            witness=map_difference(
                collections, found.sigma, design, pair, found.remoteness, resources
            ),
        )
    return found


def _at_each_sigma(opened: Opened, scales: Sequence[Settings]) -> Iterator[Opened]:
    """The shapes keep the poses that they were given at the middle σ."""
    if len(scales) == 1:
        yield opened
        return
    if not isinstance(opened, Collection) or any(m.summary.provenance for m in opened.members):
        raise KdcliError("a stored embedding or mean has one σ; give the shapes to try several")
    if not opened.discretizer.kernel.has_sigma:
        raise KdcliError(f"the {opened.settings.kernel} kernel has no σ to vary; drop `--sigma`")
    for scale in scales:
        settings = replace(opened.settings, sigma=scale.sigma)
        how = replace(opened.discretizer, settings=settings)
        yield replace(opened, discretizer=how.for_members(opened.members))


def _test(matrix: DistanceMatrix, design: Design, with_scores: bool) -> GroupTest:
    workers = matrix.resources.workers
    distances = matrix.whole("distance", _MATRICES_HELD + 3 * with_scores)
    squared, count = distances**2, len(distances)
    whole = Permanova.of(design, [distances], workers, half=False)
    spreads = permanova.dispersion_f(design, whole.sums)
    # The mean of D² between the members of each two groups.
    shares = (design.groups == np.arange(len(design.names))[:, None]) / design.sizes[:, :1]
    means = shares @ squared @ shares.T
    disparities = means.diagonal() / 2
    gaps = np.sqrt(np.maximum(means - np.add.outer(disparities, disparities), 0))
    confusion = np.zeros(means.shape, np.int64)
    np.add.at(confusion, (design.groups, design.groups[design.nearest_others([distances])[0]]), 1)
    if not design.stratified and _has_repeats(distances, design):
        warn(
            f"at σ = {matrix.settings['sigma']} most shapes have a near twin; if those are "
            "repeated scans, the p-values are too small: name the subjects with `--strata`"
        )
    return GroupTest(
        *whole[:3],
        accuracy=float(confusion.trace() / count),
        confusion=confusion,
        dispersion=Dispersion(float(spreads[0]), permanova.p_value_of(spreads)),
        groups=list(map(Group, design.names, confusion.sum(1).tolist(), disparities.tolist())),
        pairs=_pairs(distances, design, gaps, whole, workers),
        settings=matrix.settings,
        labels=matrix.labels,
        design=design,
        shuffled_r_squared=whole.shuffled_r_squared,
        remoteness=squared.mean(axis=1),
        scores=scores_of_distances(squared, 2, matrix.settings["kernel"]) if with_scores else None,
    )


def _pairs(
    distances: Floats, design: Design, gaps: Floats, whole: Permanova, workers: Workers
) -> list[GroupPair]:
    """Each pair of groups is tested on its own members."""

    def test(a: int, b: int) -> GroupPair:
        members, pair = design.of_pair(a, b)
        found = whole
        if len(members) < len(distances):
            found = Permanova.of(pair, [distances[np.ix_(members, members)]], SERIAL)
        return GroupPair(design.names[a], design.names[b], float(gaps[a, b]), *found[:3], 1.0)

    tasks = [partial(test, a, b) for a, b in combinations(range(len(design.names)), 2)]
    pairs = list(workers.local.map(tasks, "pairs of groups"))
    adjusted = permanova.holm(np.array([pair.p_value for pair in pairs])).tolist()
    return [pair._replace(adjusted_p_value=p) for pair, p in zip(pairs, adjusted, strict=True)]


def _has_repeats(distances: Floats, design: Design) -> bool:
    gapped = []
    for row, group in zip(distances, design.groups, strict=True):
        near = np.sort(row[design.groups == group])[1 : _MOST_REPEATS + 2]
        gapped.append((near[1:] > _GAP * near[:-1]).any())
    return len(gapped) >= _FEWEST_TO_TELL and bool(np.mean(gapped) > _USUAL_SHARE_WITH_GAP)
