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
from typing import Any, Literal, TypedDict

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


class Declaration:
    """How an option is offered. One with no metavar and no choices is a switch."""

    def __init__(self, usage: str, help: str) -> None:
        """`usage` is as in "-s --sigma LENGTH", "--orient keep|outward" or "--normalize"."""
        self.flags = [word for word in usage.split() if word.startswith("-")]
        value = " ".join(usage.split()[len(self.flags) :])
        self.choices = tuple(value.split("|")) if "|" in value else ()
        self.metavar = value if value and not self.choices else None
        self.is_switch = not value
        self.usage, self.help = usage, help


def _setting(usage: str, help: str, default: Any = None) -> Any:
    declared = Declaration(usage, help)
    return field(default=False if declared.is_switch else default, metadata={"declared": declared})


@dataclass(frozen=True)
class Settings:
    kernel: str = _setting(
        "-k --kernel KERNEL",
        f"{', '.join(BUILT_IN)}, or an expression in r = distance/σ. Default: gaussian.",
        default="gaussian",
    )
    sigma: float | None = _setting(
        "-s --sigma LENGTH",
        "The size of the detail that matters, in the files' units, or in RMS radii under "
        "`--align scale` or similarity. Default: half the median RMS radius, or less for thin "
        "walls.",
    )
    representation: str | None = _setting(
        " ".join(["--as", "|".join(REPRESENTATIONS)]),
        "How directions count. "
        + " ".join(f"A {row.name} {row.summary}." for row in REPRESENTATIONS.values())
        + " Default: current; varifold for tracts and skeletons; measure for points.",
    )
    normalize: bool = _setting(
        "--normalize", "Divide each shape by its total area, length or count of points."
    )
    align: str = _setting(
        "--align none|center|scale|rigid|similarity",
        "Move the shapes into one frame first: center shifts them, scale also resizes them, "
        "rigid shifts and turns them, and similarity does all three. Default: none.",
        default="none",
    )
    mirror: str | None = _setting(
        "--mirror never|auto|always",
        "Whether rigid and similarity may reflect a shape; auto takes the hand that fits better. "
        "Default: never, with a warning if some would fit better.",
    )
    reference: Any = _setting(  # a path or a Shape
        "--reference PATH",
        "The shape that rigid and similarity turn the others to, or a folder of aligned shapes to "
        "join. Default: a central shape.",
    )
    partial: bool = _setting(
        "--partial",
        "Some shapes are broken or cropped: rigid and similarity go by what the shapes share, and "
        "cut them all to that region.",
    )
    orient: str | None = _setting(
        "--orient keep|outward",
        "Take directions as stored, or turn them outward. Default: stop if they are mixed.",
    )
    tol: float = _setting(
        "--tol SHARE",
        "The most that D may be off, as a share of the larger norm. Default: 1e-6, or more on "
        "curves and surfaces under a kernel that is not smooth.",
        default=1e-6,
    )
    quadrature: str = _setting(
        "--quadrature auto|centroid",
        "auto (default) integrates over each cell; centroid gives other tools' numbers.",
        default="auto",
    )
    engine: str = _setting(
        "--engine auto|direct|expansion",
        "Default: auto, the quickest that keeps tol.",
        default="auto",
    )
    kind: str | None = _setting(
        "--kind points|curve|surface|mask",
        "Take a file as its points, as a curve through them, as its faces even if they are few, "
        "or as a label map. Default: what the file says.",
    )
    closed: bool = _setting("--closed", "Join the ends of each polyline.")
    columns: str | Sequence[int | str] | None = _setting(
        "--columns LIST",
        "The coordinates of a table or array: numbers from 1, ranges such as 1-3, names, or all.",
    )
    region: Any = _setting(  # values, or a list or mapping of named ones
        "--region [NAME=]N,N",
        "The values of a label map that make the shape. Repeat it for several, which may overlap.",
    )
    spacing: str | Sequence[float] | None = _setting(
        "--spacing A,B,C",
        "The voxel sizes of images and arrays, along their stored axes, whatever the files say.",
    )
    split: bool = _setting(
        "--split",
        "Each part of a file is a shape: a polyline, a slice of an array, a label map's region.",
    )
    split_by: str | None = _setting(
        "--split-by COLUMN", "The rows of a table that share a value in this column are a shape."
    )
    recursive: bool = _setting("-r --recursive", "Look in subdirectories too.")
    glob: Sequence[str] = _setting(
        "--glob PATTERN",
        "Take only the files of a directory that match. May be repeated.",
        default=(),
    )
    skip_bad: bool = _setting("--skip-bad", "Name unreadable files and go on without them.")
    threads: int | None = _setting(
        "-j --threads N", "Default: KDCLI_THREADS, or every CPU that the process may use."
    )
    max_memory: str | int | None = _setting(
        "--max-memory SIZE",
        "The memory budget, such as 2G. Default: half of the machine's, container's or job's.",
    )
    scheduler: str | None = _setting(
        "--scheduler ADDRESS", "Run on this Dask cluster, which must see the same files."
    )
    scratch: str | os.PathLike[str] | None = _setting(
        "--scratch DIR",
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
    each.name: each.metadata["declared"] for each in fields(Settings) if each.metadata
}
# In the help, a heading stands over its first setting and those that follow it.
HEADINGS = {
    "kernel": "Distance",
    "tol": "Accuracy",
    "kind": "Reading",
    "recursive": "Files",
    "threads": "Resources",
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
