"""What a study tests, what it allows for, and the shuffles that are fair to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from kdcli.analysis.covariates import Covariates, Term, indicators, read_term, read_terms, spanned
from kdcli.analysis.regression import Regression, means_by
from kdcli.analysis.sheets import Column, Labels, numbered, read_labels
from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError, listed
from kdcli.runtime.progress import warn
from kdcli.settings import whole_number

PERMUTATIONS, MOST_PERMUTATIONS = 999, 99_999
# In a smaller group there are too few ways to change signs, and in a smaller study they are unfair.
_FEWEST_IN_GROUP_TO_FLIP, _FEWEST_TO_FLIP = 5, 10


@dataclass(frozen=True, eq=False)
class Design:
    names: list[Any]  # of the groups, in order; or the name of the number
    groups: Ints  # for each shape, an index into `names`
    subjects: Ints  # without strata, each shape is a subject
    covariates: Covariates
    permutations: int
    seed: int
    numbers: Floats | None = None  # tested in place of groups
    logarithmic: bool = False  # whether those are the built-in size

    @property
    def stratified(self) -> bool:
        return bool(self.subjects.max() + 1 < len(self.subjects))

    @property
    def tested(self) -> Floats:
        """As columns. Of two groups the first has the 1s, so a slope is it less the second."""
        return indicators(self.groups) if self.numbers is None else spanned(self.numbers)

    def of_pair(self, a: int, b: int) -> tuple[Ints, "Design"]:
        """The members of two groups, and the design of those alone."""
        members = np.flatnonzero((self.groups == a) | (self.groups == b))
        return members, replace(
            self,
            names=[self.names[a], self.names[b]],
            groups=(self.groups[members] == b).astype(np.int64),
            subjects=np.unique(self.subjects[members], return_inverse=True)[1],
            covariates=self.covariates._replace(columns=self.covariates.columns[members]),
        )

    @cached_property
    def mixed(self) -> Ints:
        """The subjects whose scans are compared with each other."""
        if self.numbers is None:
            values: np.ndarray = self.groups
        else:
            # Two scans of one bone never have quite the same size, and that is no effect to test.
            values = self.tested[:, 0]
            if means_by(self.subjects, values)[self.subjects].var() > values.var() / 2:
                return np.empty(0, np.int64)
        firsts = np.unique(self.subjects, return_index=True)[1]
        return np.unique(self.subjects[values != values[firsts][self.subjects]])

    @cached_property
    def _scan_blocks(self) -> Ints:
        return np.where(np.isin(self.subjects, self.mixed), 1 + self.subjects, 0)

    @cached_property
    def units(self) -> Ints:
        """For each shape, what it is shuffled as: its subject's mean or, in a mixed one, itself."""
        blocks, count = self._scan_blocks, len(self.subjects)
        keys = np.where(blocks, blocks * count + np.arange(count), self.subjects)
        return np.unique(keys, return_inverse=True)[1]

    def averaged(self, values: Floats) -> Floats:
        """From a row for each shape to one for each unit."""
        return means_by(self.units, values)

    def averaged_gram(self, gram: Floats) -> Floats:
        return self.averaged(self.averaged(gram).T) if self.stratified else gram

    def of_units(self, labels: Ints) -> Ints:
        return np.asarray(labels[np.unique(self.units, return_index=True)[1]])

    @cached_property
    def model(self) -> Regression:
        """Of the units. Each mixed subject is a block, and all the other subjects are one more."""
        blocks = np.unique(self.of_units(self._scan_blocks), return_inverse=True)[1]
        return Regression(
            self.averaged(self.tested), self.averaged(self.covariates.columns), blocks
        )

    @cached_property
    def scan_model(self) -> Regression:
        """Of all the shapes, whatever their subjects. R² and F are taken from this."""
        return Regression(self.tested, self.covariates.columns)

    @cached_property
    def orders(self) -> np.ndarray:
        """(1 + permutations, units): the units, shuffled within blocks. Row 0 is as given."""
        random, counts = np.random.default_rng(self.seed), np.bincount(self.model.blocks)
        orders = np.tile(np.arange(counts.sum(), dtype=np.int32), (1 + self.permutations, 1))
        for block in np.split(orders[1:], counts.cumsum()[:-1], axis=1):
            random.permuted(block, axis=1, out=block)
        return orders

    @cached_property
    def flips_or_orders(self) -> np.ndarray:
        """Changes of sign where they will do, and otherwise `orders`.

        A residual that only changes its sign keeps its own spread. That matters for the largest of
        a map's many statistics, and for a number with a few extreme values, which F₂ does not mend.
        """
        sizes = np.bincount(self.of_units(self.groups))
        if (
            len(self.mixed)
            or sizes.min() < _FEWEST_IN_GROUP_TO_FLIP
            or sizes.sum() < _FEWEST_TO_FLIP
        ):
            return self.orders
        flips = np.random.default_rng(self.seed).integers(0, 2, self.orders.shape, bool)
        flips[0] = False
        return flips

    @property
    def least_p_value(self) -> float:
        """The share of the shuffles that give the same groups, if under other names."""
        labels = self.groups if self.numbers is None else numbered(self.numbers.tolist())[1]
        _, firsts, labels = np.unique(self.of_units(labels), return_index=True, return_inverse=True)
        shuffles = labels[self.orders]
        same = labels if self.numbers is not None else shuffles[:, firsts[labels]]
        return float((shuffles == same).all(axis=1).mean())

    def nearest_others(self, strips: Iterable[Floats]) -> tuple[Ints, Floats]:
        """From the rows of D: each shape's nearest one of another subject, and how far it is."""
        rows = zip(self.subjects, chain.from_iterable(strips), strict=True)
        others = (np.where(self.subjects == own, np.inf, row) for own, row in rows)
        nearest, gaps = zip(*((row.argmin(), row.min()) for row in others), strict=True)
        return np.array(nearest), np.array(gaps)


@dataclass(frozen=True)
class Sheet:
    """The columns as the user gave them, before the shapes are known."""

    groups: Column | None
    along: Term | None
    adjust: list[Term]
    subjects: Column | None
    permutations: int
    seed: int

    def design(self, shapes: Sequence[str], sizes: Floats | None = None) -> Design:
        """For the shapes that have these labels, and these radii as scanned."""
        if self.along:
            names, groups = [self.along.name], np.zeros(len(shapes), np.int64)
        else:
            names, groups = self._groups_of(shapes)
        numbers = self.along.numbers_of(shapes, sizes) if self.along else None
        subjects = np.arange(len(shapes))
        if self.subjects:
            subjects = numbered(self.subjects.of(shapes, quiet=True))[1]
            if not subjects.any():
                raise KdcliError("`--strata` gives all the shapes one subject; drop the option")
            subjects = subjects if subjects.max() + 1 < len(shapes) else np.arange(len(shapes))
        covariates = Covariates.of(self.adjust, shapes, sizes)
        design = Design(names, groups, subjects, covariates, self.permutations, self.seed, numbers)
        design = replace(design, logarithmic=bool(self.along and not self.along.column))
        if (self.adjust or self.along) and design.model.freedom < 1:
            raise KdcliError(
                f"{subjects.max() + 1} specimens are too few to tell these columns from noise; "
                "add specimens" + ", or name fewer in `--adjust`" * bool(self.adjust)
            )
        if (self.adjust or self.along) and not design.model.rank:
            raise KdcliError(
                f"the tested column follows from {listed(covariates.kinds)}, so nothing is left "
                "to test; name fewer columns in `--adjust`"
            )
        return design

    def _groups_of(self, shapes: Sequence[str]) -> tuple[list[Any], Ints]:
        assert self.groups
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
        return names, groups


def read_sheet(
    labels: Labels | None,
    by: str | None = None,
    strata: Labels | None = None,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
    along: Labels | None = None,
    adjust: Any = None,
) -> Sheet | None:
    """`strata` and `along` are names of columns, or values in any form that labels take."""
    if by is not None and along is not None:
        raise KdcliError("test either `--by` or `--along`, and give the other to `--adjust`")
    groups = read_labels(labels, by) if along is None else None
    number = None if along is None else read_term(labels, along, "`--along`")
    if isinstance(strata, str) or not (groups or number):
        subjects = None if strata is None else read_labels(labels, str(strata), "`--strata`")
    else:
        subjects = read_labels(strata)
    permutations = whole_number("`--permutations`", permutations, 1, MOST_PERMUTATIONS)
    seed = whole_number("`--seed`", seed, 0)
    sheet = Sheet(groups, number, read_terms(labels, adjust), subjects, permutations, seed)
    return sheet if groups or number else None
