"""Do shapes differ by group, or change with a number, and by how much? At one σ or several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kdcli.analysis import permanova
from kdcli.analysis.covariates import (
    Covariates,
    differ_in_size,
    refuse_numbers,
    scale_removed,
    scanned_sizes,
    spanned,
)
from kdcli.analysis.design import Design, Sheet
from kdcli.analysis.permanova import Dispersion, Permanova
from kdcli.analysis.regression import Regression, means_by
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

# D, the inner products, and the copies that allowing for covariates takes.
_MATRICES_HELD = 6
_BYTES_FOR_A_LABEL = 32  # in each shuffle: its order, its label, and a pair's copies of those
# Repeated scans show as a gap after a shape's first few neighbours. Gaps are ratios of distances.
_MOST_REPEATS, _NEIGHBOURS_SEEN, _FEWEST_TO_TELL = 5, 14, 8
_NARROWEST_GAP, _WIDEST_GAP, _GAP_IN_STEPS = 1.5, 4, 1.2
_USUAL_SHARE_WITH_GAP = 0.6  # Among independent shapes, about a third have one.


class Group(NamedTuple):
    name: Any
    count: int  # type: ignore[assignment]
    disparity: float  # the mean D² from its members to their mean


class GroupPair(NamedTuple):
    a: Any
    b: Any
    distance: float | None  # between the two means, less what noise adds; None if too few tell
    r_squared: float
    pseudo_f: float
    p_value: float
    adjusted_p_value: float
    interval: tuple[float, float] | None  # 95%, for the distance


class SizeEffect(NamedTuple):
    p_value: float  # Do the groups differ in size?
    r_squared: float  # what size alone explains
    r_squared_after: float  # what the groups explain after it


@dataclass(frozen=True, eq=False, repr=False)
class GroupTest:
    """What `kdcli.groups` found. Its docstring describes the fields."""

    r_squared: float
    pseudo_f: float
    p_value: float
    settings: dict[str, Any]
    labels: list[str]
    design: Design
    statistics: Floats  # for each shuffle; the first is that of the labels as given
    remoteness: Floats  # each shape's mean D² to all, which is least for the most central one
    size: SizeEffect | None
    # A number has none of these.
    accuracy: float | None = None
    confusion: Ints | None = None
    dispersion: Dispersion | None = None
    groups: Sequence[Group] = ()
    pairs: Sequence[GroupPair] = ()
    least_pair_p_value: float = 0.0  # the smallest adjusted one that so few shuffles can give
    scales: Sequence["GroupTest"] = ()
    witness: "GroupMap | None" = None
    scores: Scores | None = None  # for a picture; for a number, on the axis of its slope alone

    @property
    def sigma(self) -> float | None:
        return self.settings["sigma"]  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        what = f"of {len(self.groups)} groups" if self.groups else f"along {self.design.names[0]}"
        accuracy = f", accuracy={self.accuracy:.3g}" if self.groups else ""
        return (
            f"<GroupTest {what}: r_squared={self.r_squared:.3g}, p_value={self.p_value:.3g}"
            f"{accuracy}>"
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
    if sheet.groups:
        refuse_numbers(sheet.groups)
    opened = open_sides([shapes], scales[(len(scales) - 1) // 2], resources)
    members = opened.members if isinstance(opened, Collection) else []
    sizes = scanned_sizes(members) if members else None
    design = sheet.design(opened.labels, sizes)
    if (size := _BYTES_FOR_A_LABEL * len(design.groups) * design.permutations) > resources.memory:
        raise KdcliError(
            f"{design.permutations} shuffles would take {show_size(size)}, which is past the "
            "memory budget; lower `--permutations`, or raise `--max-memory`"
        )
    if witness:
        from kdcli.analysis.group_map import choose_members, map_difference

        mapped = choose_members(opened, design, witness)
    # Alignment removes size, but not the change in shape that comes with it.
    if (
        sizes is None
        or design.logarithmic
        or not (scale_removed(members) and differ_in_size(sizes))
    ):
        sizes = None
    at_each = list(_at_each_sigma(opened, scales))
    tests = [
        _test(matrix_of(each, resources, True), design, sizes, with_scores) for each in at_each
    ]
    found = tests[0]
    if len(tests) > 1:
        statistics = [test.statistics for test in tests]
        clearest = int(np.argmax([permanova.standardised(each)[0] for each in statistics]))
        p_value = permanova.p_value_over_scales(statistics)
        found = replace(tests[clearest], p_value=p_value, scales=tests)
    if witness:
        collections = [each for each in at_each if isinstance(each, Collection)]
        found_map = map_difference(collections, found.sigma, *mapped, found.remoteness, resources)
        found = replace(found, witness=found_map)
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


def _test(
    matrix: DistanceMatrix, design: Design, sizes: Floats | None, with_scores: bool
) -> GroupTest:
    workers = matrix.resources.workers
    distances = matrix.whole("distance", _MATRICES_HELD + 2 * with_scores)
    squared = distances**2
    gram = squared / -2
    if not design.stratified and _has_repeats(distances, design):
        warn(
            f"at σ = {matrix.settings['sigma']} most shapes have a near twin; if those are "
            "repeated scans, the p-values are too small: name the subjects with `--strata`"
        )
    whole = _permanova(design, distances, gram, workers)
    size = None if sizes is None else _size_effect(design, gram, np.log(sizes), workers)
    found = GroupTest(
        *whole[:3], matrix.settings, matrix.labels, design, whole.statistics, squared.mean(1), size
    )
    if design.numbers is not None:
        return replace(found, scores=_scores_on_slope(design.scan_model, gram))
    if design.covariates.kinds:
        products = design.scan_model.adjusted_gram(gram)
        squared = np.maximum(np.add.outer(*[products.diagonal()] * 2) - 2 * products, 0)
    groups, count = design.groups, len(design.names)
    disparities = means_by(groups, means_by(groups, squared).T).diagonal() / 2
    confusion = np.zeros((count, count), np.int64)
    np.add.at(confusion, (groups, groups[design.nearest_others([squared])[0]]), 1)
    pairs, least = _pairs(design, distances, gram, whole, workers)
    return replace(
        found,
        accuracy=float(confusion.trace() / len(groups)),
        confusion=confusion,
        dispersion=Dispersion.of(design, gram, workers),
        groups=list(map(Group, design.names, confusion.sum(1).tolist(), disparities.tolist())),
        pairs=pairs,
        least_pair_p_value=least,
        scores=scores_of_distances(squared, 2, matrix.settings["kernel"]) if with_scores else None,
    )


def _permanova(design: Design, distances: Floats, gram: Floats, workers: Workers) -> Permanova:
    if design.covariates.kinds or design.numbers is not None:
        return Permanova.of_gram(design, gram, workers)
    return Permanova.of(design, [distances], workers)


def _size_effect(design: Design, gram: Floats, logarithms: Floats, workers: Workers) -> SizeEffect:
    size, plain = spanned(logarithms), Covariates({}, design.covariates.columns[:, :0])
    return SizeEffect(
        permanova.p_value_of_numbers(replace(design, covariates=plain), logarithms, workers),
        Regression(size, plain.columns).explained(gram)[0],
        Regression(design.tested, np.hstack([design.covariates.columns, size])).explained(gram)[0],
    )


def _scores_on_slope(model: Regression, gram: Floats) -> Scores:
    products = model.adjusted(gram @ model.slope)
    scores = products / (np.sqrt(abs(products @ model.slope)) or 1)
    total = -gram.sum() / len(gram)
    return Scores(scores[:, None], np.array([scores @ scores / (total or 1)]))


def _pairs(
    design: Design, distances: Floats, gram: Floats, whole: Permanova, workers: Workers
) -> tuple[list[GroupPair], float]:
    """Each pair of groups on its own members, and the least adjusted p that any could have."""

    def test(a: int, b: int) -> tuple[GroupPair, float]:
        pair, found, own = design, whole, gram
        if len(design.names) > 2:
            members, pair = design.of_pair(a, b)
            own = gram[among := np.ix_(members, members)]
            found = _permanova(pair, distances[among], own, SERIAL)
        distance, interval = None, None
        if pair.model.testable:
            distance, interval = pair.model.distance(pair.averaged_gram(own))
        names = design.names[a], design.names[b]
        return GroupPair(*names, distance, *found[:3], 1.0, interval), pair.least_p_value

    tasks = [partial(test, a, b) for a, b in combinations(range(len(design.names)), 2)]
    pairs, least = zip(*workers.local.map(tasks, "pairs of groups"), strict=True)
    adjusted = permanova.holm(np.array([pair.p_value for pair in pairs])).tolist()
    tested = [pair._replace(adjusted_p_value=p) for pair, p in zip(pairs, adjusted, strict=True)]
    return tested, min(min(least) * len(pairs), 1.0)


def _has_repeats(distances: Floats, design: Design) -> bool:
    """In d dimensions the k-th step between neighbours is about e^(1/kd), which far ones show."""
    gaps, far_steps = [], []
    for row, group in zip(distances, design.groups, strict=True):
        near = np.sort(row[design.groups == group])[1:_NEIGHBOURS_SEEN]
        steps = np.diff(np.log(near + 1e-300))
        gaps.append(steps[:_MOST_REPEATS].max(initial=0.0))
        far_steps += (steps * np.arange(1, len(steps) + 1))[_MOST_REPEATS:].tolist()
    usual = _GAP_IN_STEPS * float(np.mean(far_steps)) if far_steps else np.inf
    gapped = np.array(gaps) > np.clip(usual, np.log(_NARROWEST_GAP), np.log(_WIDEST_GAP))
    return len(gapped) >= _FEWEST_TO_TELL and bool(gapped.mean() > _USUAL_SHARE_WITH_GAP)
