"""Permutation tests of whether groups differ, from their members' squared distances.

With n members in a group, the sum of their squared distances to the group's mean is
Σ_{i<j} D²_ij / n, so no test here needs the means themselves.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from kdcli.analysis.sheets import Column, Labels, read_labels
from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.files.names import natural_key
from kdcli.runtime.jit import jit
from kdcli.runtime.progress import warn
from kdcli.runtime.workers import Workers
from kdcli.settings import whole_number

PERMUTATIONS, MOST_PERMUTATIONS = 999, 99_999
SIGNIFICANT = 0.05
# A shuffle that only renames the groups must tie with them, whatever its rounding.
TIE = 1e-10
_PAIRS_IN_A_TASK = 1 << 15


@dataclass(frozen=True, eq=False)
class Design:
    """Which group and which subject each shape is of, and the shuffles that this allows."""

    names: list[Any]  # of the groups, in order
    groups: Ints  # for each shape, an index into `names`
    subjects: Ints  # without strata, each shape is a subject
    permutations: int
    seed: int

    @property
    def stratified(self) -> bool:
        return bool(self.subjects.max() + 1 < len(self.subjects))

    def of_pair(self, a: int, b: int) -> tuple[Ints, "Design"]:
        """The members of two groups, and the design of those alone."""
        members = np.flatnonzero((self.groups == a) | (self.groups == b))
        groups = (self.groups[members] == b).astype(np.int64)
        subjects = np.unique(self.subjects[members], return_inverse=True)[1]
        names = [self.names[a], self.names[b]]
        return members, Design(names, groups, subjects, self.permutations, self.seed)

    @cached_property
    def mixed(self) -> Ints:
        """The subjects whose shapes are not all of one group."""
        firsts = np.unique(self.subjects, return_index=True)[1]
        return np.unique(self.subjects[self.groups != self.groups[firsts][self.subjects]])

    @cached_property
    def shuffles(self) -> np.ndarray:
        """(shapes, 1 + permutations): each shape's group. Column 0 is the groups as given."""
        random = np.random.default_rng(self.seed)
        firsts = np.unique(self.subjects, return_index=True)[1]

        def shuffled(shapes: Ints) -> np.ndarray:
            rows = np.tile(self.groups[shapes].astype(np.int32), (1 + self.permutations, 1))
            random.permuted(rows[1:], axis=1, out=rows[1:])
            return rows.T

        # Subjects of one group swap labels whole, so that repeated scans stay together.
        whole = np.setdiff1d(np.arange(len(firsts)), self.mixed)
        by_subject = np.zeros((len(firsts), 1 + self.permutations), np.int32)
        by_subject[whole] = shuffled(firsts[whole])
        shuffles = by_subject[self.subjects]
        for subject in self.mixed:
            scans = np.flatnonzero(self.subjects == subject)
            shuffles[scans] = shuffled(scans)
        return shuffles

    @cached_property
    def sizes(self) -> Floats:
        """(groups, 1 + permutations). They change when subjects with unlike counts swap."""
        columns = self.shuffles.T if self.stratified else [self.groups]
        sizes = np.array([np.bincount(column) for column in columns], np.float64).T
        return np.broadcast_to(sizes, (len(self.names), 1 + self.permutations))

    @property
    def least_p_value(self) -> float:
        """The share of the shuffles that give the same groups, if under other names."""
        firsts = np.unique(self.groups, return_index=True)[1]
        return float((self.shuffles == self.shuffles[firsts][self.groups]).all(axis=0).mean())

    @cached_property
    def _cells(self) -> Ints:
        width = 1 + self.permutations
        return np.asarray(self.shuffles * np.int64(width) + np.arange(width))

    def group_sums(self, values: Floats) -> Floats:
        """From a value for each shape and shuffle to a sum for each group and shuffle."""
        sums = np.bincount(self._cells.ravel(), values.ravel())
        return sums.astype(np.float64, copy=False).reshape(len(self.names), -1)

    def for_members(self, values: Floats) -> Floats:
        """From a value for each group and shuffle to that of each shape's own group."""
        return values.ravel()[self._cells]

    def sums_in_group(self, rows: Floats, first: int, workers: Workers, half: bool) -> Floats:
        """For these rows of D and each shuffle, the sum of D² to the shapes of the same group.

        `first` is the first row's number. `half` counts each pair once, in its later row.
        """
        shuffles, sums = self.shuffles, np.zeros((len(rows), 1 + self.permutations))
        step = max(_PAIRS_IN_A_TASK // len(shuffles), 1)
        tasks = [
            partial(
                _sum_in_group, rows[i : i + step], first + i, half, shuffles, sums[i : i + step]
            )
            for i in range(0, len(rows), step)
        ]
        list(workers.local.map(tasks, "permuting"))
        return sums

    def f_ratio(self, total: Floats | float, within: Floats) -> Floats:
        """The variance between groups over that within them, from the sums of squares."""
        count, groups = len(self.groups), len(self.names)
        between = np.maximum(total - within, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = between / (groups - 1) / (within / (count - groups))
        return np.where(between > 0, ratio, 0.0)

    def nearest_others(self, strips: Iterable[Floats]) -> tuple[Ints, Floats]:
        """From the rows of D: each shape's nearest one of another subject, and how far it is."""
        rows = zip(self.subjects, chain.from_iterable(strips), strict=True)
        others = (np.where(self.subjects == own, np.inf, row) for own, row in rows)
        nearest, gaps = zip(*((row.argmin(), row.min()) for row in others), strict=True)
        return np.array(nearest), np.array(gaps)


class Permanova(NamedTuple):
    r_squared: float
    pseudo_f: float
    p_value: float
    shuffled_r_squared: Floats  # the first is that of the groups as given
    sums: Floats  # for each shape and shuffle, the sum of D² to its group, or to half of it

    @classmethod
    def of(
        cls, design: Design, strips: Iterable[Floats], workers: Workers, half: bool = True
    ) -> "Permanova":
        """`strips` are the rows of D. Without `half`, the sums also serve `dispersion_f`."""
        parts: list[Floats] = []
        total = 0.0
        for strip in strips:
            parts.append(design.sums_in_group(strip, sum(map(len, parts)), workers, half))
            total += float(np.vdot(strip, strip)) / (2 * strip.shape[1])
        sums = np.concatenate(parts)
        within = (sums / design.for_members(design.sizes)).sum(axis=0) / (1 if half else 2)
        explained = np.maximum(total - within, 0) / (total or 1)
        ratio = design.f_ratio(total, within)[0]
        return cls(float(explained[0]), float(ratio), p_value_of(-within), explained, sums)


@dataclass(frozen=True)
class Sheet:
    """The groups and subjects as the user gave them, before the shapes are known."""

    groups: Column
    subjects: Column | None
    permutations: int
    seed: int

    def design(self, shapes: Sequence[str]) -> Design:
        """For the shapes that have these labels."""
        names, groups = numbered(self.groups.of(shapes))
        if not 1 < len(names) < len(shapes):
            raise KdcliError(
                "the labels must name two classes or more, and one with two shapes or more"
            )
        for number in np.flatnonzero(np.bincount(groups) == 1)[:5]:
            warn(
                f"the group {names[number]!r} has only one shape, "
                f"{shapes[(groups == number).argmax()]}; check its spelling in "
                f"{self.groups.source}"
            )
        subjects = np.arange(len(shapes))
        if self.subjects:
            subjects = numbered(self.subjects.of(shapes, quiet=True))[1]
        if not subjects.any():
            raise KdcliError("`--strata` gives all the shapes one subject; drop the option")
        return Design(names, groups, subjects, self.permutations, self.seed)


def read_sheet(
    labels: Labels | None,
    by: str | None = None,
    strata: Labels | None = None,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> Sheet | None:
    """`strata` is the name of a column, or the subjects in any form that labels take."""
    groups = read_labels(labels, by)
    if isinstance(strata, str) or groups is None:
        subjects = None if strata is None else read_labels(labels, str(strata), "`--strata`")
    else:
        subjects = read_labels(strata)
    permutations = whole_number("`--permutations`", permutations, 1, MOST_PERMUTATIONS)
    seed = whole_number("`--seed`", seed, 0)
    return Sheet(groups, subjects, permutations, seed) if groups else None


def numbered(labels: Sequence[Any]) -> tuple[list[Any], Ints]:
    """The distinct labels in order, and each one's place among them."""
    names = sorted(set(labels), key=lambda name: natural_key(str(name)))
    places = {name: place for place, name in enumerate(names)}
    return names, np.array([places[label] for label in labels])


def p_value_of(statistics: Floats) -> float:
    """The share of the shuffles, the given one included, whose statistic is at least its own."""
    given = statistics[0]
    return float((statistics >= min(given * (1 - TIE), given * (1 + TIE))).mean())


def dispersion_f(design: Design, sums: Floats) -> Floats:
    """PERMDISP's F for each shuffle: an ANOVA of the distances to the groups' means."""
    variances = design.group_sums(sums) / (2 * design.sizes**2)
    squares = sums / design.for_members(design.sizes) - design.for_members(variances)
    radii = np.sqrt(np.maximum(squares, 0))
    residuals = radii - design.for_members(design.group_sums(radii) / design.sizes)
    total = ((radii - radii.mean(axis=0)) ** 2).sum(axis=0)
    return design.f_ratio(total, (residuals**2).sum(axis=0))


def p_value_over_scales(statistics: Sequence[Floats]) -> float:
    """One p-value for several tests under the same shuffles: each shuffle may pick its best."""
    return p_value_of(np.max([standardised(each) for each in statistics], axis=0))


def standardised(statistics: Floats) -> Floats:
    spread = statistics.std()
    varies = spread > TIE * np.abs(statistics).max()
    return (statistics - statistics.mean()) / spread if varies else np.zeros_like(statistics)


def holm(p_values: Floats) -> Floats:
    """Holm's adjustment, which bounds the chance of any false finding among these tests."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


@jit("void(f8[:, ::1], i8, b1, i4[:, ::1], f8[:, ::1])")
def _sum_in_group(rows: Floats, first: int, half: bool, shuffles: np.ndarray, sums: Floats) -> None:
    for i in range(len(rows)):
        own, out = shuffles[first + i], sums[i]
        for j in range(first + i if half else len(shuffles)):
            square, other = rows[i, j] * rows[i, j], shuffles[j]
            for p in range(len(out)):
                out[p] += square if own[p] == other[p] else 0.0
