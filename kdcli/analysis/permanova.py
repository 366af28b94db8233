"""Permutation tests of whether shapes differ by group or with a number, from their distances."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kdcli.analysis.design import Design
from kdcli.analysis.regression import ROUNDING, Regression, as_share, r_squared_and_f
from kdcli.arrays import Floats, Ints
from kdcli.runtime.jit import jit
from kdcli.runtime.workers import Workers

SIGNIFICANT = 0.05
# A shuffle that only renames the groups must tie with them, whatever its rounding.
TIE = 1e-10
_PAIRS_IN_A_TASK = 1 << 16


class Permanova(NamedTuple):
    r_squared: float
    pseudo_f: float
    p_value: float
    statistics: Floats  # for each shuffle; the first is that of the labels as given

    @classmethod
    def of(cls, design: Design, strips: Iterable[Floats], workers: Workers) -> "Permanova":
        """For groups with no covariates. `strips` are the rows of D, and none is kept.

        The squared distances of n members to their mean add up to Σ_{i<j} D²_ij / n. So this
        needs no means and, unlike `of_gram`, takes no longer for many groups than for two.
        """
        groups, units = design.groups, design.units
        labels = design.of_units(groups).astype(np.int32)
        shuffles = np.ascontiguousarray(labels[design.orders][:, units].T)
        counts, sizes = np.bincount(groups), np.bincount(labels)
        shares = 1 / np.bincount(units)[units]  # of each scan in its unit
        # First for all the scans, and then for the units, which alone are shuffled.
        total = within = all_units = 0.0
        in_groups, first = np.zeros((len(sizes), shuffles.shape[1])), 0
        for strip in strips:
            rows, squares = slice(first, first + len(strip)), strip**2 / 2
            total += squares.sum() / len(groups)
            within += float(
                squares.sum(axis=1, where=groups[rows, None] == groups) @ (1 / counts[groups[rows]])
            )
            squares *= shares[rows, None] * shares
            # The scatter of a subject's scans about their own mean is no part of the test.
            own = squares.sum(axis=1, where=units[rows, None] == units)
            all_units += squares.sum() / len(labels) - own.sum()
            step = max(_PAIRS_IN_A_TASK // len(groups), 1)
            tasks = [
                partial(_in_groups, squares[i : i + step], own[i:], first + i, shuffles, sizes)
                for i in range(0, len(strip), step)
            ]
            in_groups += sum(workers.local.map(tasks, "shuffling"))
            first = rows.stop
        # A group of one shows no spread, and is taken to vary as the others do.
        freedom, others = len(labels) - len(sizes), 1 - sizes / len(labels)
        weights = others / np.maximum(sizes - 1, 1) + others[sizes == 1].sum() / max(freedom, 1)
        between, noise = all_units - in_groups.sum(axis=0), weights @ in_groups
        statistics = as_share(between, noise, len(sizes) - 1, freedom)
        explained = r_squared_and_f(
            total, total - within, within, len(sizes) - 1, len(groups) - len(sizes)
        )
        return cls(*explained, p_value_of(statistics), statistics)

    @classmethod
    def of_gram(cls, design: Design, gram: Floats, workers: Workers) -> "Permanova":
        """For any design. `gram` is -D²/2."""
        statistics = np.zeros(1 + design.permutations)
        if design.model.testable:
            shuffles = design.orders if design.numbers is None else design.flips_or_orders
            statistics = design.model.test_shapes(design.averaged_gram(gram), shuffles, workers)
        return cls(*design.scan_model.explained(gram), p_value_of(statistics), statistics)


class Dispersion(NamedTuple):
    """PERMDISP: whether the distances to the groups' means differ by group."""

    f: float
    p_value: float

    @classmethod
    def of(cls, design: Design, gram: Floats, workers: Workers) -> "Dispersion":
        """The distances are shuffled, not the shapes, so a gap between the means plays no part."""
        units, columns = design.units, np.hstack([design.tested, design.covariates.columns])
        of_units, repeats = design.averaged(columns), np.bincount(units)[units]
        # Each shape's expected shape is `columns @ sums @ shapes`.
        slopes = np.linalg.pinv(design.model.centred(of_units), rtol=ROUNDING)[:, units]
        sums = np.vstack([slopes, np.full(len(units), 1 / len(of_units))]) / repeats
        columns = np.column_stack([columns - of_units.mean(axis=0), np.ones(len(units))])
        products = gram @ sums.T
        squares = np.maximum(np.vecdot(columns, columns @ (sums @ products) - 2 * products), 0)
        radii = np.sqrt(squares)
        _, ratio = Regression(design.tested, columns[:, :0]).explained(np.outer(radii, radii))
        # The members of a small group lie nearer to their own mean than to the true one.
        # Scans of one subject that are compared with each other share that bias.
        shown = np.where(np.isin(design.subjects, design.mixed), 1, design.model.shown[units])
        if not (telling := shown > ROUNDING).any():
            return cls(ratio, 1.0)
        radii[telling] /= np.sqrt(shown[telling])
        radii[~telling] = radii[telling].mean()
        return cls(ratio, p_value_of_numbers(design, radii, workers))


def p_value_of_numbers(design: Design, numbers: Floats, workers: Workers) -> float:
    """The same test, of one number for each shape."""
    if not design.model.testable:
        return 1.0
    values = design.averaged(numbers)[:, None, None]
    return p_value_of(design.model.test_places(values, design.orders, workers)[1])


def p_value_of(statistics: Floats) -> float:
    """The share of the shuffles, the given one included, whose statistic is at least its own."""
    given = statistics[0]
    return float((statistics >= min(given * (1 - TIE), given * (1 + TIE))).mean())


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


def _in_groups(
    halves: Floats, own: Floats, first: int, shuffles: np.ndarray, sizes: Ints
) -> Floats:
    """What these rows of D²/2 add to the sum of squares in each group, for each shuffle."""
    sums = np.zeros((len(sizes), shuffles.shape[1]))
    _add_rows(halves, own, first, shuffles, 2 / sizes, np.empty(shuffles.shape[1]), sums)
    return sums


@jit("void(f8[:, ::1], f8[::1], i8, i4[:, ::1], f8[::1], f8[::1], f8[:, ::1])")
def _add_rows(
    halves: Floats,
    own: Floats,
    first: int,
    shuffles: np.ndarray,
    weights: Floats,
    row: Floats,
    sums: Floats,
) -> None:
    for i in range(len(halves)):
        groups = shuffles[first + i]
        for p in range(len(row)):
            row[p] = 0.0
        for j in range(first + i):
            half, others = halves[i, j], shuffles[j]
            for p in range(len(row)):
                row[p] += half if groups[p] == others[p] else 0.0
        for p in range(len(row)):
            sums[groups[p], p] += row[p] * weights[groups[p]] - own[i]
