"""Specimen sheets: which group, and which subject, each shape belongs to."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import PurePosixPath
from typing import Any
from unicodedata import normalize

import numpy as np

from kdcli.arrays import Ints
from kdcli.errors import KdcliError, listed
from kdcli.files.names import natural_key, safe_name, split_label, stem_of
from kdcli.files.sheets import read_rows
from kdcli.runtime.progress import warn

# A sheet's file, a mapping from file to label, or the labels in the shapes' order.
Labels = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]

# What R, pandas and spreadsheets write for a missing value.
_MISSING = {"", "NA", "N/A", "#N/A", "NaN", "nan", "<NA>"}


class NoSuchColumn(KdcliError):
    """The labels have no column of the name that was asked for."""


@dataclass(frozen=True)
class Column:
    """One fact about each specimen. It is read before the shapes, so a bad one wastes no work."""

    name: str
    source: str
    values: list[Any]
    files: list[str] | None = None  # without them, the values are in the shapes' order
    lines: list[int] | None = None

    def of(self, shapes: Sequence[str], quiet: bool = False, unknown: str = "") -> list[Any]:
        """The value for each shape, given the shapes' labels.

        A shape with no row gets the value `unknown` if that is given, and is otherwise an error.
        """
        if self.files is None and len(self.values) != len(shapes):
            raise KdcliError(f"there are {len(self.values)} {self.source} for {len(shapes)} shapes")
        rows: Sequence[int | None] = range(len(shapes))
        if self.files is not None:
            rows = _match(shapes, self.files, self.source, all_needed=not unknown)
        for shape, row in zip(shapes, rows, strict=True):
            if row is not None and (self.values[row] is None or str(self.values[row]) in _MISSING):
                place = f"line {self.lines[row]}" if self.lines else f"entry {row + 1}"
                raise KdcliError(
                    f"{self.source}: {place} lacks a {self.name} ({self.values[row]!r}); "
                    f"fill it in, or leave out {shape}"
                )
        values = [unknown if row is None else self.values[row] for row in rows]
        if self.files and not quiet and (spare := set(range(len(self.files))) - set(rows)):
            warn(
                f"{self.source}: {len(spare)} of its rows match no shape, such as "
                f"{self.files[min(spare)]}"
            )
        spellings: dict[str, Any] = {}
        for value in dict.fromkeys(values):
            # Only a warning, since genotypes such as Aa and aa do differ.
            if (first := spellings.setdefault(str(value).casefold(), value)) != value:
                warn(
                    f"{self.source}: {first!r} and {value!r} are taken as two groups; if they are "
                    "one, use the same capitals"
                )
        return values


def read_labels(labels: Any, by: str | None = None, flag: str = "`--by`") -> Column | None:
    """The column `by` of a sheet, or labels given in Python. `flag` is the option that names it."""
    if isinstance(labels, str | os.PathLike):
        return _read_sheet(os.fspath(labels), by, flag)
    if labels is None:
        if by is not None:
            raise NoSuchColumn(f"{flag} names a column of a table; give the table with `--labels`")
        return None
    # A pandas index holds the shapes' names, unless it only numbers the rows.
    index: Any = getattr(labels, "index", None)
    has_names = hasattr(index, "dtype") and (index.dtype.kind not in "iu" or index.name is not None)
    if hasattr(labels, "columns"):  # a data frame
        labels = labels.reset_index() if has_names and "file" not in labels else labels
        names = [str(name) for name in labels.columns]
        files, values = (labels[labels.columns[n]] for n in _choose(names, by, flag, "labels"))
        return Column(by or "label", "labels", list(values), [str(file) for file in files])
    if by is not None:
        raise NoSuchColumn(f"{flag} names a column, but the labels are not a table; drop it")
    if isinstance(labels, Mapping) or has_names:
        pairs = list(labels.items())
        return Column(
            "label", "labels", [pair[1] for pair in pairs], [str(pair[0]) for pair in pairs]
        )
    if not np.iterable(labels):
        raise KdcliError(f"give a value for each shape, or a table, and not {labels!r}")
    return Column("label", "labels", labels.tolist() if hasattr(labels, "tolist") else list(labels))


def _read_sheet(path: str, by: str | None, flag: str) -> Column:
    wanted = {"file", _plain(by or "label")}
    rows = read_rows(path, wanted)
    # A title may stand above the header.
    wide = [n for n, (_, fields) in enumerate(rows) if sum(map(bool, fields)) > 1]
    named = [n for n in wide if wanted & set(map(_plain, rows[n][1]))]
    if not wide:
        raise KdcliError(f"{path}: a table of specimens needs a column of files and one of labels")
    start = (named or wide)[0]
    header, body = rows[start][1], rows[start + 1 :]
    columns = _choose(header, by, flag, path)
    lines: dict[str, int] = {}
    values = []
    for line, fields in body:
        file, value = (fields[column] if column < len(fields) else "" for column in columns)
        if any(fields[len(header) :]):
            raise KdcliError(f"{path}: line {line} has more fields than the header; quote its text")
        if file in lines:
            raise KdcliError(f"{path}: {file} is listed twice, on lines {lines[file]} and {line}")
        if file:  # a specimen that was never scanned has none
            lines[file] = line
            values.append(normalize("NFC", value))
    return Column(by or "label", path, values, list(lines), list(lines.values()))


def _choose(header: Sequence[str], by: str | None, flag: str, source: str) -> tuple[int, int]:
    """The numbers of the column of files and of the column of labels."""
    names = [_plain(name) for name in header]
    files = names.index("file") if "file" in names else 0
    others = [n for n, name in enumerate(names) if name and n != files]
    found = [n for n in others if header[n] == by]
    found = found or [n for n in others if names[n] == _plain(by or "label")]
    if by is None and len(others) == 1:
        found = others
    if len(found) > 1:
        raise KdcliError(f"{source}: two columns are called {header[found[0]]}; rename one")
    if not found:
        fault = f"it has no column {by}" if by else "no column is called `label`"
        offered = ", ".join(header[n] for n in others)
        raise NoSuchColumn(f"{source}: {fault}; choose one of {offered} with {flag}")
    return files, found[0]


def _plain(name: str) -> str:
    return normalize("NFC", name).strip().casefold()


def _match(
    shapes: Sequence[str], files: Sequence[str], source: str, all_needed: bool
) -> list[int | None]:
    """Each shape's row, or None."""
    paths = [file.replace("\\", "/") for file in files]
    # `align` writes a.off as a.ply, or beside an a.stl as a_off.ply, and the sheet must still fit.
    exact = _Index(paths)
    written = [_Index([stem_of(path, ending) for path in paths]) for ending in (True, False)]
    # Parts of several files may share their names, and then a row must say which file it means.
    part_counts = Counter(split_label(shape)[2] for shape in shapes)

    def rows_for(shape: str) -> list[int]:
        stem, part = stem_of(shape), split_label(shape)[2]
        tries = [*exact.rows_for(shape, stem), *chain(*(each.rows_for(stem) for each in written))]
        if part and part_counts[part] == 1:
            tries.append(exact.whole.get(_folders(part), []))
        return next(filter(None, tries), [])

    def rows_for_written_part(shape: str) -> list[int]:
        """The part a.tps:7 is written as a_7.ply, and its row may be just 7."""
        words = stem_of(shape).split("_")
        ends = (("_".join(words[start:]),) for start in range(1, len(words)))
        return next(filter(None, map(by_part.get, ends)), [])

    found = [rows_for(shape) for shape in shapes]
    if not any(found):
        by_part = _Index([safe_name(f"_{file}")[1:] for file in files]).whole
        found = [rows_for_written_part(shape) for shape in shapes]
    owners: dict[int, str] = {}
    for shape, rows in zip(shapes, found, strict=True):
        if len(rows) > 1:
            raise KdcliError(
                f"{source}: both {files[rows[0]]} and {files[rows[1]]} could be {shape}; keep one"
            )
        if rows and rows[0] in owners:
            raise KdcliError(
                f"{source}: the row {files[rows[0]]} fits both {owners[rows[0]]} and {shape}"
            )
        owners |= dict.fromkeys(rows, shape)
    missing = [shape for shape, rows in zip(shapes, found, strict=True) if not rows]
    if missing and (all_needed or not owners):
        hint = "" if owners else "; call the column that names the shapes `file`"
        raise KdcliError(f"{source} has no row for {listed(missing, 3)}{hint}")
    return [rows[0] if rows else None for rows in found]


class _Index:
    """Rows by their paths. A row may give more of a shape's path, or less."""

    def __init__(self, files: Sequence[str]) -> None:
        self.whole: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self.endings: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, path in enumerate(map(_folders, files)):
            self.whole[path].append(row)
            for start in range(1, len(path)):
                self.endings[path[start:]].append(row)

    def rows_for(self, *names: str) -> Iterator[list[int]]:
        """The rows that fit any of these spellings of one path, from the best fit down."""
        paths = [_folders(name) for name in names]
        for path in paths:
            yield self.whole.get(path, [])
            yield self.endings.get(path, [])
        for start in range(1, len(paths[0])):
            yield from (self.whole.get(path[start:], []) for path in paths)


def _folders(path: str) -> tuple[str, ...]:
    return PurePosixPath(normalize("NFC", path)).parts or ("",)


def numbered(labels: Sequence[Any]) -> tuple[list[Any], Ints]:
    """The distinct labels in order, and each one's place among them."""
    names = sorted(set(labels), key=lambda name: natural_key(str(name)))
    places = {name: place for place, name in enumerate(names)}
    return names, np.array([places[label] for label in labels])
