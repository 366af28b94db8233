"""The options that several commands share, declared once."""

import re
from collections.abc import Sequence
from typing import Any

import click

from kdcli.cli.base import INPUT, OUTPUT, PLOT, SHAPES, SHEET, Entry, list_option, option
from kdcli.output.status import on_stderr
from kdcli.runtime.progress import listener
from kdcli.settings import DECLARATIONS, HEADINGS

_TYPES = {"sigma": float, "tol": float, "threads": int, "reference": INPUT, "scratch": INPUT}
_RECORD_FORMATS = ("csv", "tsv", "json", "table")


def settings(*wanted: str, **replaced: click.Option) -> list[Entry]:
    """The options for the `Settings` with these names or headings. None means "not given".

    `replaced` has those that a command takes in a way of its own.
    """
    entries: list[Entry] = []
    heading = ""
    for name, declared in DECLARATIONS.items():
        heading = HEADINGS.get(name, heading)
        if name in wanted or heading in wanted:
            details: Any = {"multiple": True} if name in ("glob", "region") else {"default": None}
            usual = option(declared.usage, declared.help, _TYPES.get(name), name, **details)
            entries += [heading, replaced.get(name, usual)]
    return entries


def numbers(texts: Sequence[str]) -> list[float]:
    try:
        return [float(text) for text in texts]
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


def _lengths(text: str) -> list[float]:
    if re.fullmatch(r"0,\d+|\d+,0\d+", text):
        raise click.BadParameter(f"write {text!r} with a decimal point; commas separate scales")
    if not all(text.split(",")):
        raise click.BadParameter("write the list with no spaces, as in 0.1,0.2")
    return numbers(text.split(","))


def _sides(text: str) -> list[str]:
    sides = [side.strip().lower() for side in text.split(",")] if text else []
    if not all(re.fullmatch("[+-][xyz]|left|right|(ant|post|sup|inf)erior", s) for s in sides):
        raise click.BadParameter("it takes sides such as +x,-z or left,superior")
    return sides


PATHS = click.Argument(["paths"], nargs=-1, type=SHAPES, metavar="PATH...")
MEASURING = ("Distance", "Accuracy", "Reading", "threads", "max_memory")  # for `settings`
_FROM_FILE = option(
    "--from-file LIST", "Read more paths from this file, one a line; - is standard input.", SHEET
)
DIRECTORIES = [*settings("Files"), _FROM_FILE]
MANY_FILES = [*DIRECTORIES, *settings("scheduler", "scratch")]
COLLECTION = [*settings(*MEASURING), *MANY_FILES]
MANY_SIGMAS = option(
    "-s --sigma LENGTH[,...]",
    f"{DECLARATIONS['sigma'].help} A list gives the result at each.",
    _lengths,
    "sigmas",
)
ADJUST = list_option(
    "--adjust COLUMN[,...]",
    "Columns of the table to allow for first, such as sex,age,size. `size` needs no "
    "column: it is the logarithm of the radius as scanned.",
    lambda text: text or None,
)
STRATA = option(
    "--strata COLUMN",
    "The table's column that names the subject, if some have several scans. Labels are "
    "then shuffled within subjects, or between whole ones.",
)
VIEW = list_option(
    "--view LIST",
    "The sides that --plot draws shapes from: +x, -y and so on, or for files with a frame "
    "left, right, anterior, posterior, superior and inferior. Default: three at right angles.",
    _sides,
    "sides",
)
EXAGGERATE = option(
    "--exaggerate K",
    "Have --plot draw the differences K times as large. The files stay true.",
    click.FloatRange(0, 1e3, min_open=True),
    default=1.0,
)
_QUIET = option(
    "-q --quiet",
    "Hide notes and progress; warnings still show.",
    expose_value=False,
    callback=lambda context, parameter, quiet: quiet and listener.set(on_stderr(quiet)),
)


def plot(what: str) -> Entry:
    return option("--plot FILE", f"Draw {what} as PNG, SVG or PDF.", PLOT)


def seed(what: str, default: int | None = 0) -> Entry:
    return option("--seed N", f"Seeds {what}. Default: 0.", click.IntRange(0), default=default)


def labels(purpose: str) -> list[Entry]:
    """--labels and --by, for `read_labels`. `purpose` says what the command does with them."""
    table = "A table with a row for each shape, named in the column `file` or else the first."
    column = "The table's column that holds the groups. Default: `label`, or the only other one."
    return [option("--labels FILE", f"{table} {purpose}", SHEET), option("--by COLUMN", column)]


def printing(remark: str, formats: Sequence[str] = _RECORD_FORMATS) -> list[Entry]:
    """--format, and -q, which acts by itself."""
    help = f"One of {', '.join(formats)}. {remark}"
    return [option("--format FORMAT", help, click.Choice(formats), "format_name"), _QUIET]


def output(formats: Sequence[str] = _RECORD_FORMATS) -> list[Entry]:
    """-o for a file, and then `printing`. The first format is what a pipe gets."""
    file = option("-o --output FILE", "Write the result here, whole or not at all.", OUTPUT)
    return ["Output", file, *printing("Follows the extension of -o unless given.", formats)]
