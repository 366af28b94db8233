"""The options that several commands share, declared once.

They reach a command as keyword arguments for `Settings.of`, and None means "not given".
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import click

from kdcli.cli.base import INPUT, PLOT, SHAPES, SHEET, Callback, option
from kdcli.messages import for_shell
from kdcli.settings import DECLARATIONS

Decorator = Callable[[Any], Any]
_TYPES = {"sigma": float, "tol": float, "threads": int, "reference": INPUT, "scratch": INPUT}
MATRIX_FORMATS = ("csv", "tsv", "npy", "condensed", "long", "phylip", "json", "table")
RECORD_FORMATS = ("csv", "tsv", "json", "table")


def _together(*decorators: Decorator) -> Callable[[Callback], Callback]:
    def declare(callback: Callback) -> Callback:
        for decorator in reversed(decorators):
            callback = decorator(callback)
        return callback

    return declare


def _lengths(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> list[float] | None:
    if text is None:
        return None
    if re.fullmatch(r"0,\d+|\d+,0\d+", text):
        raise click.BadParameter(f"write {text!r} with a decimal point; commas separate scales")
    if not all(text.split(",")):
        raise click.BadParameter("write the list with no spaces, as in 0.1,0.2")
    return numbers(text.split(","))


def numbers(texts: Sequence[str]) -> list[float]:
    try:
        return [float(text) for text in texts]
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def setting(name: str, **changes: Any) -> Decorator:
    """The option for a field of `Settings`. `changes` are for a command that takes it otherwise."""
    declared = DECLARATIONS[name]
    details: dict[str, Any] = {"metavar": declared.metavar, "type": _TYPES.get(name)}
    if declared.is_switch:
        details = {"is_flag": True, "default": None}
    elif declared.choices:
        details = {"type": click.Choice(declared.choices, case_sensitive=False)}
    details |= {
        "group": declared.group,
        "help": for_shell(declared.help),
        "multiple": name in ("glob", "region"),
    }
    return option(*declared.flags, changes.pop("passed_as", name), **details | changes)


def _group(*headings: str, **replaced: Decorator) -> Callable[[Callback], Callback]:
    names = [name for name, declared in DECLARATIONS.items() if declared.group in headings]
    return _together(*(replaced.get(name) or setting(name) for name in names))


MANY_SIGMAS = setting(
    "sigma",
    passed_as="sigmas",
    type=str,
    callback=_lengths,
    metavar="LENGTH[,...]",
    help=f"{for_shell(DECLARATIONS['sigma'].help)} A list gives the result at each.",
)
reading_options = _group("Reading")
directory_options = _together(
    _group("Files"),
    option(
        "--from-file",
        type=SHEET,
        metavar="LIST",
        group="Files",
        help="Read more paths from this file, one a line; - is standard input.",
    ),
)
threads_option = setting("threads")
cluster_options = _together(setting("scheduler"), setting("scratch"))


def measuring_options(**replaced: Decorator) -> Callable[[Callback], Callback]:
    """What every command that measures takes. `sigma=MANY_SIGMAS` puts another option for one."""
    return _together(
        _group("Distance", "Accuracy", "Reading", **replaced), threads_option, setting("max_memory")
    )


collection_options = _together(measuring_options(), directory_options, cluster_options)
paths_argument = click.argument("paths", nargs=-1, type=SHAPES, metavar="PATH...")


def plot_option(what: str) -> Callable[[Callback], Callback]:
    return option("--plot", type=PLOT, metavar="FILE", help=f"Draw {what} as PNG, SVG or PDF.")


def seed_option(group: str, what: str, default: int | None = 0) -> Callable[[Callback], Callback]:
    return option(
        "--seed",
        type=click.IntRange(0),
        default=default,
        metavar="N",
        group=group,
        help=f"Seeds {what}. Default: 0.",
    )


def labels_options(group: str, purpose: str) -> Callable[[Callback], Callback]:
    """--labels and --by, for `read_labels`. `purpose` says what the command does with them."""
    labels = option(
        "--labels",
        type=SHEET,
        metavar="FILE",
        group=group,
        help=f"A table with a row for each shape, named in the column `file` or else the first. "
        f"{purpose}",
    )
    by = option(
        "--by",
        metavar="COLUMN",
        group=group,
        help="The table's column that holds the groups. Default: `label`, or the only other one.",
    )
    return _together(labels, by)


def adjust_option(group: str) -> Callable[[Callback], Callback]:
    return option(
        "--adjust",
        metavar="COLUMN[,...]",
        group=group,
        help="Columns of the table to allow for first, such as sex,age,size. `size` needs no "
        "column: it is the logarithm of the radius as scanned.",
    )


def strata_option(group: str) -> Callable[[Callback], Callback]:
    return option(
        "--strata",
        metavar="COLUMN",
        group=group,
        help="The table's column that names the subject, if some have several scans. Labels are "
        "then shuffled within subjects, or between whole ones.",
    )


def _sides(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str]:
    sides = [side.strip().lower() for side in text.split(",")] if text else []
    if not all(re.fullmatch("[+-][xyz]|left|right|(ant|post|sup|inf)erior", s) for s in sides):
        raise click.BadParameter("it takes sides such as +x,-z or left,superior")
    return sides


view_option = option(
    "--view",
    "sides",
    metavar="LIST",
    callback=_sides,
    help="The sides that --plot draws shapes from: +x, -y and so on, or for files with a frame "
    "left, right, anterior, posterior, superior and inferior. Default: three at right angles.",
)
exaggerate_option = option(
    "--exaggerate",
    type=click.FloatRange(0, 1e3, min_open=True),
    default=1.0,
    metavar="K",
    help="Have --plot draw the differences K times as large. The files stay true.",
)
