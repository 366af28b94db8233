"""A sheet's columns as numbers or classes, and the built-in column `size`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from kdcli.analysis.sheets import Column, NoSuchColumn, numbered, read_labels
from kdcli.arrays import Floats, Ints
from kdcli.errors import KdcliError
from kdcli.prepare.members import Member
from kdcli.runtime.progress import note

SIZE = "size"
_MOST_NUMBERED_CLASSES = 6
# Radii that agree this well were made equal, and differ by the rounding in their files.
_SAME_SIZE = 1e-4
# A fitted shape is marked with its target's radius, which it has only to about this share.
_UNSCALED = 0.02


class Term(NamedTuple):
    name: str
    column: Column | None  # None for the built-in size

    def values_of(
        self, shapes: Sequence[str], sizes: Floats | None, quiet: bool = True
    ) -> list[Any]:
        if self.column:
            return self.column.of(shapes, quiet)
        if sizes is None:
            raise KdcliError("a stored embedding has no `size`; give the shape files instead")
        if not differ_in_size(sizes):
            raise KdcliError(
                "these shapes have no sizes that differ; if they were scaled elsewhere, give the "
                "sheet a column called `size`"
            )
        return [*np.log(sizes).tolist()]

    def numbers_of(self, shapes: Sequence[str], sizes: Floats | None) -> Floats:
        values = self.values_of(shapes, sizes, quiet=False)
        numbers = _as_numbers(values)
        for n in np.flatnonzero(np.isnan(numbers))[:1]:
            raise KdcliError(
                f"{shapes[n]} has {values[n]!r} for its {self.name}, which is not a number; "
                "correct it, or test classes with `--by`"
            )
        if not np.ptp(numbers):
            raise KdcliError(f"all the shapes have the same {self.name}; test another column")
        return numbers


class Covariates(NamedTuple):
    kinds: dict[str, str]  # for each name, "number" or "classes"
    columns: Floats  # (shapes, ·), each from 0 to 1

    @classmethod
    def of(cls, terms: Sequence[Term], shapes: Sequence[str], sizes: Floats | None) -> "Covariates":
        kinds, columns, notes = {}, [np.empty((len(shapes), 0))], []
        for term in terms:
            values = term.values_of(shapes, sizes)
            numbers, (names, classes) = _as_numbers(values), numbered(values)
            text, few = np.isnan(numbers), len(names) <= _MOST_NUMBERED_CLASSES
            if not few and 0 < text.mean() < 0.5:
                raise KdcliError(
                    f"{term.name} is mostly numbers, but {shapes[int(text.argmax())]} has "
                    f"{values[text.argmax()]!r}; correct it, or leave the shape out"
                )
            if text.any() or (few and not (numbers % 1).any()):
                kinds[term.name], kind = "classes", f"{len(names)} class{'es' * (len(names) > 1)}"
                columns.append(indicators(classes))
            else:
                kinds[term.name] = "number"
                kind = "a number" if term.column else "the logarithm of the radius as scanned"
                columns.append(spanned(numbers))
            notes.append(f"{term.name} ({kind})")
        if notes:
            note(f"allowing for {', '.join(notes)}")
        return cls(kinds, np.hstack(columns))


def read_term(labels: Any, given: Any, flag: str) -> Term:
    """A column by its name, or values in any form that labels take."""
    if not isinstance(given, str):
        return Term(str(getattr(given, "name", None) or "the number"), read_labels(given))
    if given.casefold() != SIZE:
        return Term(given, read_labels(labels, given, flag))
    with suppress(NoSuchColumn):
        column = read_labels(labels, given, flag)
        note("the sheet has its own column `size`, so that is used and not the scans' radii")
        return Term(SIZE, column)
    return Term(SIZE, None)


def read_terms(labels: Any, adjust: Any) -> list[Term]:
    """From names, with commas or in a list, or from a mapping of each name to its values."""
    if hasattr(adjust, "items"):  # a data frame is one too
        return [Term(str(name), read_labels(values)) for name, values in adjust.items()]
    names = adjust.split(",") if isinstance(adjust, str) else [] if adjust is None else adjust
    if not (np.iterable(names) and all(isinstance(name, str) and name.strip() for name in names)):
        raise KdcliError("`--adjust` takes the names of columns, as in `--adjust sex,size`")
    return [read_term(labels, name.strip(), "`--adjust`") for name in dict.fromkeys(names)]


def refuse_numbers(groups: Column) -> None:
    """A group for each age would explain nearly everything, and mean nothing."""
    values = [value for value in groups.values if str(value).strip()]
    count, numbers = len(set(map(str, values))), np.isfinite(_as_numbers(values))
    if count > max(len(values) / 2, _MOST_NUMBERED_CLASSES) and numbers.mean() > 0.5:
        raise KdcliError(
            f"{groups.source}: {groups.name} holds {count} different numbers, which are not "
            "groups; test that column with `--along`"
        )


def scanned_sizes(members: Sequence[Member]) -> Floats:
    return np.array([member.scanned_size for member in members])


def differ_in_size(sizes: Floats) -> bool:
    return bool(sizes.min() > 0 and np.ptp(sizes) > _SAME_SIZE * sizes.max())


def scale_removed(members: Sequence[Member]) -> float | None:
    """If this run or an earlier one scaled the members: a unit of the run, in the scans' units."""
    ratios = np.array([m.scanned_size / m.radius if m.radius else 1.0 for m in members])
    scaled = any(m.motion and m.motion.scale != 1 for m in members)
    scaled |= np.abs(ratios - 1).max() > _UNSCALED
    return float(np.exp(np.log(ratios).mean())) if scaled else None


def indicators(classes: Ints) -> Floats:
    """A column of 0s and 1s for each class but the last, which the others imply."""
    return np.asarray(classes[:, None] == np.arange(classes.max()), np.float64)


def spanned(numbers: Floats) -> Floats:
    """As a column from 0 to 1, so that a slope is the change over the whole range."""
    return np.asarray((numbers - numbers.min()) / (np.ptp(numbers) or 1))[:, None]


def _as_numbers(values: Sequence[Any]) -> Floats:
    """NaN for text. Many countries write a decimal comma."""

    def number(value: Any) -> float:
        with suppress(ValueError):
            return found if math.isfinite(found := float(str(value).replace(",", "."))) else np.nan
        return np.nan

    return np.array([number(value) for value in values], np.float64)
