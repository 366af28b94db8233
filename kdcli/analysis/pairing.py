"""Which input goes with which, by name, in order or as a table says, and which part with which."""

import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kdcli.errors import KdcliError, listed
from kdcli.files.names import natural_key, numbered_apart, shared_stems, stem_of
from kdcli.files.run_files import run_files
from kdcli.files.sheets import read_rows
from kdcli.formats.imaging.label_map import wanted_regions
from kdcli.formats.imaging.masks import Mask
from kdcli.formats.opening import Reading, ShapeFile
from kdcli.prepare.inputs import Input, as_input, as_label_map, expand, is_label_map
from kdcli.prepare.members import Member
from kdcli.runtime.progress import warn
from kdcli.settings import Settings

Item = Input | ShapeFile  # The last is a label map that came from Python.
InputPair = tuple[Item, Item]
Part = Member | Mask


class Side(NamedTuple):
    """What one input of a pair holds."""

    label: str
    parts: dict[str | None, Part]
    is_label_map: bool


class Match(NamedTuple):
    labels: tuple[str, str]
    parts: tuple[Part | None, Part | None]  # None is an empty shape
    case: str = ""
    region: str | None = None

    @property
    def present(self) -> list[tuple[str, Part]]:
        return [(label, part) for label, part in zip(self.labels, self.parts, strict=True) if part]

    @property
    def has_masks(self) -> bool:
        return not all(isinstance(part, Member) for part in self.parts)


def is_folder(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isdir(value)


def pair_inputs(a: Any, b: Any, settings: Settings) -> list[InputPair]:
    """Two folders pair by name, and two lists in their order."""
    if is_folder(a) != is_folder(b):
        folder, other = (a, b) if is_folder(a) else (b, a)
        if isinstance(other, str | os.PathLike) and not os.path.exists(other):
            raise KdcliError(f"{other}: no such directory; check the path")
        raise KdcliError(
            f"{folder} is a directory and the other input is not; give two directories, "
            "or use `kdcli matrix --against` to compare one shape with many"
        )
    if isinstance(a, Path) and isinstance(b, Path) and not is_folder(a):
        return [(a, b)]  # even images, which `expand` would skip as textures
    firsts, seconds = _items(a, settings), _items(b, settings)
    if is_folder(a):
        return _by_name(Path(a), Path(b), firsts, seconds, settings)
    if len(firsts) != len(seconds):
        raise KdcliError(f"lists of {len(firsts)} and {len(seconds)} shapes cannot pair in order")
    return list(zip(firsts, seconds, strict=True))


def _items(values: Any, settings: Settings) -> Sequence[Item]:
    """An array of labels stays whole, as a file does, so that its regions can pair by value."""
    each = values if isinstance(values, list | tuple) else [values]
    files = [as_label_map(value, Reading.of(settings)) for value in each]
    if not any(files):
        return expand(values, settings)
    return [file or as_input(value, settings) for file, value in zip(files, each, strict=True)]


def _by_name(
    a: Path, b: Path, firsts: Sequence[Any], seconds: Sequence[Any], settings: Settings
) -> list[InputPair]:
    # Beside its label maps, a model may have saved other things, such as probabilities.
    maps = [[f for f in files if is_label_map(f, settings)] for files in (firsts, seconds)]
    if all(maps) and (maps[0] == firsts or maps[1] == seconds):
        stems = {stem_of(file.name) for file in chain(*maps)}
        firsts, seconds = (
            [file for file in files if file in own or stem_of(file.name) not in stems]
            for files, own in zip((firsts, seconds), map(set, maps), strict=True)
        )
    sides = [
        [file.relative_to(folder).as_posix() for file in files]
        for folder, files in ((a, firsts), (b, seconds))
    ]
    shared = shared_stems(sides[0]) | shared_stems(sides[1])
    keys = (numbered_apart([stem_of(n, stem_of(n) in shared) for n in names]) for names in sides)
    left, right = (dict(zip(next(keys), files, strict=True)) for files in (firsts, seconds))
    faults = [
        f"{folder} has no partner for {listed(own[key] for key in own if key not in other)}"
        for folder, own, other in ((b, left, right), (a, right, left))
        if own.keys() - other.keys()
    ]
    if faults and settings.skip_bad and left.keys() & right.keys():
        warn(f"{', and '.join(faults)}, so those are skipped")
    elif faults:
        raise KdcliError(
            f"{', and '.join(faults)}; give partners one name, choose files with `--glob`, "
            "or list the pairs for `--pairs`"
        )
    return [(file, right[key]) for key, file in left.items() if key in right]


def read_pairs(table: str | os.PathLike[str]) -> list[InputPair]:
    """The paths in the columns `a` and `b`.

    They start at the working directory, or if none is found there, at the table's own.
    """
    rows = iter(read_rows(table, ("a", "b")))
    for _, fields in rows:  # A title may stand above the header.
        header = [field.lower() for field in fields]
        if "a" in header and "b" in header:
            break
    else:
        raise KdcliError(f"{table}: no header names the columns `a` and `b`; add the line a,b")
    paths: list[Path] = []
    for line, fields in rows:
        cells = dict(zip(header, fields, strict=False))
        if not (cells.get("a") and cells.get("b")):
            raise KdcliError(f"{table}: line {line} does not name two files; complete or remove it")
        # A table that was made on Windows serves on other systems too.
        names = cells["a"], cells["b"]
        paths += [Path(name if os.path.exists(name) else name.replace("\\", "/")) for name in names]
    if not paths:
        raise KdcliError(f"{table}: it lists no pairs; give two files on each line")
    beside = [Path(table).parent / path for path in paths]
    relative = [path for path in paths if not path.is_absolute()]
    if not any(map(os.path.exists, relative)) and any(map(os.path.exists, beside)):
        paths = beside
    run_files().will_read(paths)
    return list(zip(paths[::2], paths[1::2], strict=True))


def match_parts(first: Side, second: Side, case: str, settings: Settings) -> list[Match]:
    """Parts pair by name. Only a label map may lack one, and its region is then empty."""
    if settings.align == "none":
        _check_placed(first, second)
    first, second = _by_region_names(first, second)

    def match(name: str | None, a: Part | None, b: Part | None) -> Match:
        owns = [part.part if part else name for part in (a, b)]
        left, right = (
            side.label if own in (None, side.label) else f"{side.label}:{own}"
            for side, own in zip((first, second), owns, strict=True)
        )
        given = (part.name for part in (a, b) if isinstance(part, Mask) and part.name)
        return Match((left, right), (a, b), case, next(given, owns[0]))

    names, asked = list(first.parts | second.parts), wanted_regions(Reading.of(settings))
    if first.is_label_map and second.is_label_map and asked and None not in asked:
        return [match(name, first.parts.get(name), second.parts.get(name)) for name in asked]
    if len(first.parts) == len(second.parts) == 1 and not _both_named(first, second):
        return [match(None, *first.parts.values(), *second.parts.values())]
    for own, other in ((first, second), (second, first)):
        lone = [name for name in own.parts if name not in other.parts]
        if lone and (None in other.parts or not other.is_label_map):
            what = f"the part {lone[0]} of " if lone[0] else ""
            raise KdcliError(
                f"{other.label} has no partner for {what}{own.label}; "
                "parts pair by name, so both files must hold the same ones"
            )
    if len(names) > len(first.parts):
        names.sort(key=lambda name: natural_key(name or ""))
    return [match(name, first.parts.get(name), second.parts.get(name)) for name in names or [None]]


def _both_named(first: Side, second: Side) -> bool:
    """Two lone shapes are partners, unless they are different regions of label maps."""
    return first.is_label_map and second.is_label_map and None not in first.parts | second.parts


def _by_region_names(first: Side, second: Side) -> tuple[Side, Side]:
    """Two raters may number the same segments differently, so names count if both give them."""
    named: list[dict[str | None, Part]] = [
        {
            part.name.strip().casefold(): part
            for part in side.parts.values()
            if isinstance(part, Mask)
        }
        for side in (first, second)
    ]
    if not all(
        own and all(own) and len(own) == len(side.parts)
        for own, side in zip(named, (first, second), strict=True)
    ):
        return first, second
    if not named[0].keys() & named[1].keys():
        raise KdcliError(
            f"{first.label} and {second.label} have no segment name in common; rename them, or "
            "pair them by value, as in `--region liver=1` `--region spleen=2`"
        )
    return first._replace(parts=named[0]), second._replace(parts=named[1])


def _check_placed(first: Side, second: Side) -> None:
    """A prediction that was saved without its header would score as a bad model."""
    masks = [next(iter(side.parts.values()), None) for side in (first, second)]
    stored = [mask.stored for mask in masks if isinstance(mask, Mask) and mask.stored]
    if len(stored) < 2 or stored[0][0] != stored[1][0]:
        return
    # Its axes are then the identity, but for their signs, and its origin is 0.
    bare = [not rows[-1].any() and np.isin(rows, (-1, 0, 1)).all() for _, rows in stored]
    if bare[0] != bare[1]:
        lost, other = (first, second) if bare[0] else (second, first)
        # A stop shows no warnings, and that of an sform and a qform which differ is the cause.
        placed = masks[int(bare[0])]
        causes = placed.warnings if isinstance(placed, Mask) else ()
        raise KdcliError(
            f"{lost.label} has the size of {other.label}, but has lost its place in space; save it "
            "with that file's affine, or give both their voxel sizes with `--spacing`"
            + "".join(f" ({other.label}: {cause})" for cause in causes)
        )
