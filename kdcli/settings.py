"""The settings that commands and Python functions share, each declared once.

A field of `Settings` holds its default, its check, its flags and its help. The command line's
options, the man pages and the API's docstrings are made from these.
"""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, TypeVar

import numpy as np

from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import BUILT_IN, Kernel, find_kernel
from kdcli.shapes.representations import REPRESENTATIONS, Representation

FINEST_TOL, COARSEST_TOL = 1e-12, 0.1
NARROWEST_SIGMA, WIDEST_SIGMA = 1e-60, 1e60
MOST_THREADS = 1024
# These say what is measured, so stored results carry them. The rest say only how.
DEFINING = (
    *("kernel", "sigma", "representation", "normalize", "align", "mirror"),
    *("orient", "kind", "closed", "tol", "quadrature"),
)

Value = TypeVar("Value")


@dataclass(frozen=True)
class Declaration:
    """How a setting is offered. One with no metavar and no choices is a switch."""

    flags: list[str]
    group: str  # its heading in the help
    help: str
    metavar: str | None
    choices: tuple[str, ...]

    @property
    def is_switch(self) -> bool:
        return not (self.metavar or self.choices)


def _setting(default: Value, usage: str, group: str, help: str, *choices: str) -> Value:
    """`usage` is the flags and then any metavar, as in "-s --sigma LENGTH"."""
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = usage.split()[-1] if len(flags) < len(usage.split()) else None
    declaration = Declaration(flags, group, help, metavar, choices)
    return field(default=default, metadata={"declaration": declaration})


@dataclass(frozen=True)
class Settings:
    kernel: str = _setting(
        "gaussian",
        "-k --kernel KERNEL",
        "Distance",
        f"{', '.join(BUILT_IN)}, or an expression in r = distance/σ. Default: gaussian.",
    )
    sigma: float | None = _setting(
        None,
        "-s --sigma LENGTH",
        "Distance",
        "The size of the detail that matters, in the files' units, or in RMS radii under "
        "`--align scale` or similarity. Default: half the median RMS radius, or less for thin "
        "walls.",
    )
    representation: str | None = _setting(
        None,
        "--as",
        "Distance",
        "How directions count. "
        + " ".join(f"A {row.name} {row.summary}." for row in REPRESENTATIONS.values())
        + " Default: current; varifold for tracts and skeletons; measure for points.",
        *REPRESENTATIONS,
    )
    normalize: bool = _setting(
        False,
        "--normalize",
        "Distance",
        "Divide each shape by its total area, length or count of points.",
    )
    align: str = _setting(
        "none",
        "--align",
        "Distance",
        "Move the shapes into one frame first: center shifts them, scale also resizes them, "
        "rigid shifts and turns them, and similarity does all three. Default: none.",
        *("none", "center", "scale", "rigid", "similarity"),
    )
    mirror: str | None = _setting(
        None,
        "--mirror",
        "Distance",
        "Whether rigid and similarity may reflect a shape; auto takes the hand that fits better. "
        "Default: never, with a warning if some would fit better.",
        *("never", "auto", "always"),
    )
    reference: Any = _setting(  # a path or a Shape
        None,
        "--reference PATH",
        "Distance",
        "The shape that rigid and similarity turn the others to, or a folder of aligned shapes to "
        "join. Default: a central shape.",
    )
    partial: bool = _setting(
        False,
        "--partial",
        "Distance",
        "Some shapes are broken or cropped: rigid and similarity go by what the shapes share, and "
        "cut them all to that region.",
    )
    orient: str | None = _setting(
        None,
        "--orient",
        "Distance",
        "Take directions as stored, or turn them outward. Default: stop if they are mixed.",
        *("keep", "outward"),
    )
    tol: float = _setting(
        1e-6,
        "--tol SHARE",
        "Accuracy",
        "The most that D may be off, as a share of the larger norm. Default: 1e-6, or more on "
        "curves and surfaces under a kernel that is not smooth.",
    )
    quadrature: str = _setting(
        "auto",
        "--quadrature",
        "Accuracy",
        "auto (default) integrates over each cell; centroid gives other tools' numbers.",
        *("auto", "centroid"),
    )
    engine: str = _setting(
        "auto",
        "--engine",
        "Accuracy",
        "Default: auto, the quickest that keeps tol.",
        *("auto", "direct", "expansion"),
    )
    kind: str | None = _setting(
        None,
        "--kind",
        "Reading",
        "Take a file as its points, as a curve through them, as its faces even if they are few, "
        "or as a label map. Default: what the file says.",
        *("points", "curve", "surface", "mask"),
    )
    closed: bool = _setting(False, "--closed", "Reading", "Join the ends of each polyline.")
    columns: str | Sequence[int | str] | None = _setting(
        None,
        "--columns LIST",
        "Reading",
        "The coordinates of a table or array: numbers from 1, ranges such as 1-3, names, or all.",
    )
    region: Any = _setting(  # values, or a list or mapping of named ones
        None,
        "--region [NAME=]N,N",
        "Reading",
        "The values of a label map that make the shape. Repeat it for several, which may overlap.",
    )
    spacing: str | Sequence[float] | None = _setting(
        None,
        "--spacing A,B,C",
        "Reading",
        "The voxel sizes of images and arrays, along their stored axes, whatever the files say.",
    )
    split: bool = _setting(
        False,
        "--split",
        "Reading",
        "Each part of a file is a shape: a polyline, a slice of an array, a label map's region.",
    )
    split_by: str | None = _setting(
        None,
        "--split-by COLUMN",
        "Reading",
        "The rows of a table that share a value in this column are a shape.",
    )
    recursive: bool = _setting(False, "-r --recursive", "Files", "Look in subdirectories too.")
    glob: Sequence[str] = _setting(
        (),
        "--glob PATTERN",
        "Files",
        "Take only the files of a directory that match. May be repeated.",
    )
    skip_bad: bool = _setting(
        False, "--skip-bad", "Files", "Name unreadable files and go on without them."
    )
    threads: int | None = _setting(
        None,
        "-j --threads N",
        "Resources",
        "Default: KDCLI_THREADS, or every CPU that the process may use.",
    )
    max_memory: str | int | None = _setting(
        None,
        "--max-memory SIZE",
        "Resources",
        "The memory budget, such as 2G. Default: half of the machine's, container's or job's.",
    )
    scheduler: str | None = _setting(
        None,
        "--scheduler ADDRESS",
        "Resources",
        "Run on this Dask cluster, which must see the same files.",
    )
    scratch: str | os.PathLike[str] | None = _setting(
        None,
        "--scratch DIR",
        "Resources",
        "Where data beyond the memory budget goes. Default: TMPDIR, or with `--scheduler` the "
        "working directory.",
    )
    given: frozenset[str] = field(default=frozenset(), repr=False)
    any_poses: bool = False  # The user asked for no alignment, so aligned and raw shapes may mix.
    one_reference: bool = False  # No shape follows another, as for vectors that stand alone.

    @classmethod
    def of(cls, **options: Any) -> "Settings":
        """Checked settings. None stands for an option that was not given."""
        if unknown := options.keys() - DECLARATIONS:
            raise TypeError(f"unknown setting {min(unknown)!r}; use {', '.join(DECLARATIONS)}")
        given = {
            name: _checked(name, value) for name, value in options.items() if value is not None
        }
        if "spacing" in given:
            given.setdefault("kind", "mask")
        return cls(**given, given=frozenset(given), any_poses=given.get("align") == "none")

    def fixing(self, **chosen: Any) -> "Settings":
        """With values that nothing may choose again, as if the user had given them."""
        return replace(self, **chosen, given=self.given | chosen.keys())

    def with_defaults(self, **defaults: Any) -> "Settings":
        """For a command whose defaults are not the usual ones."""
        return replace(self, **{name: defaults[name] for name in defaults.keys() - self.given})

    @property
    def kernel_function(self) -> Kernel:
        return find_kernel(self.kernel)

    @property
    def representation_row(self) -> Representation:
        """For settings whose representation has been chosen."""
        return REPRESENTATIONS[self.representation or ""]

    @property
    def turns(self) -> bool:
        return self.align in ("rigid", "similarity")

    @property
    def needs_sigma(self) -> bool:
        return self.sigma is None and self.kernel_function.has_sigma

    @property
    def minds_directions(self) -> bool:
        """Whether shapes that run different ways stop the run."""
        return self.representation_row.signed and self.orient != "keep"

    @property
    def rescales(self) -> bool:
        return self.align in ("scale", "similarity")

    def defining(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in DEFINING}

    def inheriting(self, stored: Mapping[str, Any], source: str) -> "Settings":
        """With the settings that a stored result was made for. Conflicts are refused."""
        try:
            theirs = Settings.of(**stored)
        except (TypeError, KdcliError) as error:
            raise KdcliError(f"{source}: its stored settings are damaged: {error}") from error
        for name in stored:
            mine, value = getattr(self, name), getattr(theirs, name)
            if name in self.given and mine != value:
                raise KdcliError(
                    f"{source} was made with {_show(name, value)}, so it cannot be used with "
                    f"{_show(name, mine)}; drop the option, or make the file again"
                )
        return self.fixing(**{name: getattr(theirs, name) for name in stored})


DECLARATIONS: dict[str, Declaration] = {
    each.name: each.metadata["declaration"] for each in fields(Settings) if each.metadata
}


class Keywords(TypedDict, total=False):
    """The settings as an editor and mypy see them. A test holds this to `Settings`."""

    kernel: str | None
    sigma: float | None
    representation: str | None
    normalize: bool | None
    align: Literal["none", "center", "scale", "rigid", "similarity"] | None
    mirror: Literal["never", "auto", "always"] | None
    reference: Any
    partial: bool | None
    orient: Literal["keep", "outward"] | None
    tol: float | None
    quadrature: Literal["auto", "centroid"] | None
    engine: Literal["auto", "direct", "expansion"] | None
    kind: Literal["points", "curve", "surface", "mask"] | None
    closed: bool | None
    columns: str | Sequence[int | str] | None
    region: str | int | Sequence[int] | Sequence[str] | Mapping[str, Any] | None
    spacing: str | Sequence[float] | None
    split: bool | None
    split_by: str | None
    recursive: bool | None
    glob: str | Sequence[str] | None
    skip_bad: bool | None
    threads: int | None
    max_memory: str | int | None
    scheduler: str | None
    scratch: str | os.PathLike[str] | None
    progress: bool


def _checked(name: str, value: Any) -> Any:
    """The value in Python's own types, so that results can store it."""
    declaration = DECLARATIONS[name]
    flag = f"`{declaration.flags[-1]}`"
    if declaration.choices:
        if not isinstance(value, str) or value not in declaration.choices:
            choices = ", ".join(declaration.choices)
            raise KdcliError(f"{flag} must be one of {choices}, not {value!r}")
        return str(value)
    if declaration.is_switch:
        if not (isinstance(value, Integral | np.bool_) and value in (0, 1)):
            raise KdcliError(f"{name} is True or False, not {value!r}")
        return bool(value)
    match name:
        case "kernel":
            return find_kernel(str(value)).name
        case "sigma":
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise KdcliError(f"σ (`--sigma`) must be a positive length, not {value}")
            return _within("σ (`--sigma`)", value, NARROWEST_SIGMA, WIDEST_SIGMA)
        case "tol":
            return _within(flag, value, FINEST_TOL, COARSEST_TOL)
        case "region" if isinstance(value, tuple) and not value:  # as click leaves it
            return None
        case "spacing":
            with suppress(ValueError, TypeError):
                sizes = np.array(value.split(",") if isinstance(value, str) else value, float)
                if sizes.shape in ((2,), (3,)) and ((sizes > 0) & (sizes < math.inf)).all():
                    return tuple(sizes.tolist())
            raise KdcliError(f"{flag} takes two or three sizes, such as 2.5,0.8,0.8, not {value}")
        case "glob":
            return (value,) if isinstance(value, str) else tuple(value)
    return value


def _show(name: str, value: object) -> str:
    flag = DECLARATIONS[name].flags[-1]
    if value in (None, False):
        return f"no `{flag}`"
    return f"`{flag}`" if value is True else f"`{flag} {value}`"


def _within(name: str, value: object, low: float, high: float) -> float:
    if not (isinstance(value, Real) and low <= float(value) <= high):
        raise KdcliError(f"{name} must lie between {low:g} and {high:g}, not {value}")
    return float(value)


def whole_number(name: str, value: object, low: int, high: float = math.inf) -> int:
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise KdcliError(f"{name} must be a whole number {limits}, not {value}")
    return int(value)
