"""What the columns of a table mean. Where that is in doubt, the user is asked for --columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdcli.errors import KdcliError
from kdcli.formats.opening import Reading, excerpt, excerpts

AXES = ("x", "y", "z")
_ROWS_TO_SHOW_A_COUNT, _ROWS_LOOKED_AT, _MOST_STEPS = 6, 10_000, 0.7

_NUMBERED = re.compile(r"x(0|[1-9][0-9]{0,6})")
_KNOWN = re.compile(rf"n?[xyz]|weight|id|{_NUMBERED.pattern}")
_UNIT = re.compile(r"[(\[][^()\[\]]*[)\]]$")
# What pandas and readr call a column whose header was empty.
_PLACEHOLDER = re.compile(r"unnamed: \d+|\.\.\.\d+")
_POSITION = r"(?:pos(?:ition)?|points?|coord(?:inate)?s?|loc(?:ation)?|centroid|cent(?:er|re))"
# Other names for coordinates, the likeliest first. The group is an axis, by letter or number.
_SPELLINGS = [
    re.compile(pattern)
    for pattern in (
        rf"{_POSITION}[ _.:-]?([xyz])",
        rf"([xyz])[ _.-]?(?:{_POSITION}|[mcnuµμ]?m|px)",
        rf"(?:axis|{_POSITION})[:-](\d)",
    )
]
_FRAMES = {"LPS": "lps", "RAS": "ras"}
_LONGITUDES, _LATITUDES = ("lon", "long", "lng", "longitude"), ("lat", "latitude")
# Columns that say which point a row is, or when it was taken. They may hold text.
_ABOUT_POINTS = re.compile(
    r"(.*[ _.-])?(index|idx|id|label)|level_\d|#|n[or]\.?|num(ber)?|name|point|vertex|landmark|lm"
    r"|t|time.*|date.*|frame"
)
# These are coordinates only under --columns. Text in one suggests a table of specimens.
_OTHER_DATA = re.compile(
    r"specimen|subject|sample|individual|group|class|cluster|category|track"
    r"|red|green|blue|alpha|rgba?|colou?r|intensity|radius"
)


@dataclass
class Roles:
    """Column numbers, by use."""

    coordinates: list[int]
    weight: int | None = None
    normals: list[int] = field(default_factory=list)
    id: int | None = None  # where it divides polylines or parts
    part: int | None = None  # the column of --split-by
    ignores: bool = False  # whether any column is left over
    named: bool = False  # whether the header or the user chose the coordinates
    frame: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def naming(self) -> list[int]:
        """The columns that say which polyline or part a row belongs to."""
        return [at for at in (self.id, self.part) if at is not None]

    @property
    def numeric(self) -> list[int]:
        return self.coordinates + self.normals + ([] if self.weight is None else [self.weight])


def plain_name(header: str) -> str:
    """`X (mm)` is x."""
    name = header.strip().strip("'").lower()
    return "" if _PLACEHOLDER.fullmatch(name) else _UNIT.sub("", name).strip() or name


def names_coordinates(headers: Sequence[str]) -> bool:
    """Whether this row is surely a header, and not a title with an x in it."""
    names = set(map(plain_name, headers)) - {""}
    return (
        is_spelled_as_points([*names])
        or names >= {"x1", "x2"}
        or (bool(names & {"x", "x1"}) and all(map(_KNOWN.fullmatch, names)))
    )


def is_spelled_as_points(names: Sequence[str]) -> bool:
    """Whether these plain names have the coordinates of one point, in any spelling."""
    places = {name: at for at, name in enumerate(names)}
    return places.keys() >= {"x", "y"} or _otherwise_named(places) is not None


def roles_of(
    headers: Sequence[str | None],
    reading: Reading,
    texts: Collection[int] = (),
    first_three: bool = False,
) -> Roles:
    """None stands for a column with nothing in it, "" for an index and "#3" for no header.

    With no coordinate names, the columns that have no other use are the coordinates.
    texts are the columns that hold no numbers. first_three is the rule of XYZ and PTS.
    """
    names = {at: plain_name(header) for at, header in enumerate(headers) if header is not None}
    places: dict[str, int] = {}
    for at, name in names.items():
        if places.setdefault(name, at) != at and _KNOWN.fullmatch(name) and not reading.columns:
            raise KdcliError(f"two columns are named {name}; rename one, or give `--columns`")
    part = None
    if reading.split_by is not None:
        part, *_ = chosen_columns([reading.split_by], headers, "`--split-by`")
    free = [
        at
        for at, name in names.items()
        if name not in ("", "weight") and at != part and not _ABOUT_POINTS.fullmatch(name)
    ]
    if takes_all(reading):
        roles = Roles([at for at in free if at not in texts], named=True)
    elif reading.columns is not None:
        roles = Roles(chosen_columns(reading.columns, headers, "`--columns`"), named=True)
    elif (named := _named(places)) is not None:
        roles = named
    else:
        free = [at for at in free if not any(p.fullmatch(names[at]) for p in (_KNOWN, _OTHER_DATA))]
        roles = Roles(_unnamed(free, names, set(texts) - {part}, first_three))
    if not roles.coordinates:
        raise KdcliError("no column holds coordinates; name them x y z, or give `--columns`")
    spelling = "".join(names.get(at, "") for at in roles.coordinates)
    roles.frame = next((frame for frame, letters in _FRAMES.items() if letters == spelling), None)
    taken = {*roles.coordinates, part}
    others = {name: at for name, at in places.items() if at not in taken}
    roles.weight, roles.part, as_curve = others.get("weight"), part, reading.kind == "curve"
    roles.id = others.get("id") if as_curve or (reading.split and part is None) else None
    wanted = [f"n{axis}" for axis in AXES[: len(roles.coordinates)]]
    if len(roles.coordinates) <= len(AXES) and others.keys() >= set(wanted) and not as_curve:
        roles.normals = [others[name] for name in wanted]
    used = {*roles.numeric, roles.id, part}
    ignored = [str(headers[at]) if names[at] else "(index)" for at in names if at not in used]
    if ignored and reading.columns is None:  # Otherwise the user knows.
        roles.ignores = True
        roles.notes.append(f"ignored the column{'s' * (len(ignored) > 1)} {excerpts(ignored)}")
    return roles


def takes_all(reading: Reading) -> bool:
    return isinstance(reading.columns, str) and reading.columns.strip().lower() == "all"


def chosen_columns(
    choice: str | Sequence[int | str], headers: Sequence[str | None], flag: str
) -> list[int]:
    """The places of the columns that a user lists by number, range or name."""
    names = [(header or "").strip().lower() for header in headers]
    plain = list(map(plain_name, names))
    chosen: list[int] = []
    for entry in choice.split(",") if isinstance(choice, str) else np.atleast_1d(choice).tolist():
        word = str(entry).strip().lower()
        if numbers := re.fullmatch(r"(\d{1,9})(?: *- *(\d{1,9}))?", word):
            first, last = int(numbers[1]), int(numbers[2] or numbers[1])
            if not 1 <= first <= last <= len(names):
                raise KdcliError(f"{flag} asks for {word}, but its columns are 1-{len(names)}")
            chosen += range(first - 1, last)
        elif word and (word in names or word in plain):
            chosen.append(names.index(word) if word in names else plain.index(word))
        else:
            known = excerpts([header.lstrip("#") for header in headers if header])
            raise KdcliError(f"{flag} asks for {excerpt(str(entry))}, but its columns are {known}")
    if len(set(chosen)) < len(chosen):
        raise KdcliError(f"{flag} names one column twice")
    return chosen


def _named(places: dict[str, int]) -> Roles | None:
    axes = [axis for axis in AXES if axis in places]
    numbered = sorted(int(name[1:]) for name in places if _NUMBERED.fullmatch(name))
    if axes[:2] != ["x", "y"] and (otherwise := _otherwise_named(places)):
        return otherwise
    if numbered and axes[:2] != ["x", "y"]:
        if "y1" in places or "y0" in places:
            raise KdcliError(
                "columns such as x1 and y1 are ambiguous; name them x y z, or give `--columns`"
            )
        found = [f"x{number}" for number in numbered]
        wanted = [f"x{number + min(numbered[0], 1)}" for number in range(len(numbered))]
    else:
        found, wanted = axes, list(AXES[: len(axes)])
    if found != wanted:
        missing = next(name for name in wanted if name not in found)
        raise KdcliError(f"there is a column {found[-1]} but no {missing}; add or rename it")
    return Roles([places[name] for name in found], named=True) if found else None


def _otherwise_named(places: dict[str, int]) -> Roles | None:
    """Coordinates as imaging programs and GPS loggers name them."""
    for letters in _FRAMES.values():
        if places.keys() >= set(letters):
            return Roles([places[letter] for letter in letters], named=True)
    for spelling in _SPELLINGS:
        matches = filter(None, map(spelling.fullmatch, places))
        found = sorted((match[1], places[match[0]]) for match in matches)
        axes = "".join(axis for axis, _ in found)
        if len(axes) > 1 and any(order.startswith(axes) for order in ("xyz", "0123456789")):
            return Roles([at for _, at in found], named=True)
    angles = [[places[n] for n in names if n in places] for names in (_LONGITUDES, _LATITUDES)]
    if all(angles):
        note = "took longitude and latitude as plain x and y, so distances are in degrees"
        return Roles([found[0] for found in angles], named=True, notes=[note])
    return None


def _unnamed(
    free: list[int], names: dict[int, str], texts: set[int], first_three: bool
) -> list[int]:
    numeric = [at for at in free if at not in texts]
    others = [at for at in texts if names.get(at) and not _ABOUT_POINTS.fullmatch(names[at])]
    # With no header, text beside two or three columns of numbers is the names of points.
    if len(numeric) > 1 and (first_three or all(names[at].startswith("#") for at in others)):
        return numeric[:3] if first_three else numeric
    return sorted({*free, *others})  # Reading them as numbers names the fault.


def check_unnamed(table: NDArray[Any], spare_columns: bool = False) -> None:
    """Columns that nobody named are coordinates only if there are three at most."""
    width = table.shape[1]
    if _counts_rows(table):
        # Taken for x, the numbers of an outline's points would stretch it into a spiral.
        rest = "2,3" if width == 3 and not spare_columns else "2-4"
        raise KdcliError(
            "its first column counts the rows, so it may not be a coordinate; "
            f"`--columns {rest}` leaves it out, and `--columns all` takes it as x"
        )
    if width > len(AXES):
        raise KdcliError(
            f"it has {width} columns and none is named x, so some may be normals, colours or other "
            "data; name the coordinates with `--columns 1-3` or `--columns all`, with a row for "
            "each point; or if it is an image, save it as NPY for `--kind mask`"
        )


def _counts_rows(table: NDArray[Any]) -> bool:
    if table.shape[1] < 3 or len(table) < _ROWS_TO_SHOW_A_COUNT or table.dtype.kind not in "iuf":
        return False
    # A count may skip a deleted row, or start again, so most of its steps are enough.
    steps = np.diff(table[:_ROWS_LOOKED_AT, :3], axis=0)
    usual = np.sort(steps, axis=0)[len(steps) // 2]
    count, *others = (steps == usual).mean(axis=0)
    # A grid, or a path typed by hand, may well step along x, but is then as regular along y or z.
    whole = (table[:, 0] == table[:, 0].round()).all()
    return bool(whole and usual[0] and count > _MOST_STEPS >= max(others))
