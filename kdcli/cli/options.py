"""The options that several commands share, declared once.

They reach a command as keyword arguments for `Settings.of`, and None means "not given".
"""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from kdcli.cli.base import Callback, option
from kdcli.errors import KdcliError

Decorator = Callable[[Any], Any]
PATH = click.Path(path_type=Path, readable=False)
MATRIX_FORMATS = ("csv", "tsv", "npy", "condensed", "long", "phylip", "json", "table")
RECORD_FORMATS = ("csv", "tsv", "json", "table")


def _together(*decorators: Decorator) -> Callable[[Callback], Callback]:
    def declare(callback: Callback) -> Callback:
        for decorator in reversed(decorators):
            callback = decorator(callback)
        return callback

    return declare


def _choice(*names: str, choices: str, group: str, help: str) -> Decorator:
    return option(
        *names, type=click.Choice(choices.split(), case_sensitive=False), group=group, help=help
    )


def _flag(*names: str, group: str, help: str) -> Decorator:
    return option(*names, is_flag=True, default=None, group=group, help=help)


def _lengths(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> list[float] | None:
    if text is None:
        return None
    if re.fullmatch(r"0,\d+|\d+,0\d+", text):
        raise click.BadParameter(f"write {text!r} with a decimal point; commas separate scales")
    return numbers(text.split(","))


def numbers(texts: Sequence[str]) -> list[float]:
    try:
        return [float(text) for text in texts]
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


_SIGMA_HELP = "The kernel's width, in the files' units. Default: half the median RMS radius."
ONE_SIGMA = option(
    "-s", "--sigma", type=float, metavar="LENGTH", group="Distance", help=_SIGMA_HELP
)
MANY_SIGMAS = option(
    "-s",
    "--sigma",
    "sigmas",
    callback=_lengths,
    metavar="LENGTH[,...]",
    group="Distance",
    help=f"{_SIGMA_HELP} A list gives the distance at each.",
)

reading_options = _together(
    _choice(
        "--kind",
        choices="points curve",
        group="Input",
        help="How to take a table or an array. Default: points.",
    ),
    _flag("--closed", group="Input", help="Join the ends of each polyline."),
)

directory_options = _together(
    _flag("-r", "--recursive", group="Input", help="Look in subdirectories too."),
    option(
        "--glob",
        multiple=True,
        metavar="PATTERN",
        group="Input",
        help="Take only the files of a directory that match. May be repeated.",
    ),
    option(
        "--from-file",
        type=click.Path(allow_dash=True, readable=False),
        metavar="LIST",
        group="Input",
        help="Read more paths from this file, one a line; - is standard input.",
    ),
    _flag("--skip-bad", group="Input", help="Name unreadable files and go on without them."),
)

threads_option = option(
    "-j",
    "--threads",
    type=int,
    metavar="N",
    group="Resources",
    help="Default: KDCLI_THREADS, or every CPU that the process may use.",
)

cluster_options = _together(
    option(
        "--scheduler",
        metavar="ADDRESS",
        group="Resources",
        help="Run on this Dask cluster, which must see the same files.",
    ),
    option(
        "--scratch",
        type=PATH,
        metavar="DIR",
        group="Resources",
        help="Where data beyond the memory budget goes. Default: TMPDIR, or with "
        "--scheduler the working directory.",
    ),
)


def measuring_options(sigma: Decorator = ONE_SIGMA) -> Callable[[Callback], Callback]:
    return _together(
        option(
            "-k",
            "--kernel",
            metavar="KERNEL",
            group="Distance",
            help="gaussian (default), laplacian, cauchy, matern32, matern52, box, indicator, "
            "energy, or an expression in r = distance/σ.",
        ),
        sigma,
        _choice(
            "--as",
            "representation",
            choices="current varifold measure",
            group="Distance",
            help="A current follows direction, a varifold ignores its sign, and a measure "
            "has none. Default: current, or measure for points.",
        ),
        _flag("--normalize", group="Distance", help="Divide each shape by its total mass."),
        _choice(
            "--align",
            choices="none center scale rigid similarity",
            group="Distance",
            help="Move the shapes into one frame first. Default: none.",
        ),
        option(
            "--reference",
            type=PATH,
            metavar="FILE",
            group="Distance",
            help="The shape that rigid and similarity turn the others to. Default: a central one.",
        ),
        _choice(
            "--orient",
            choices="keep outward",
            group="Distance",
            help="Take directions as stored, or turn them outward. Default: stop if mixed.",
        ),
        option(
            "--tol",
            type=float,
            metavar="SHARE",
            group="Accuracy",
            help="The most that D may be off, as a share of the larger norm. Default: 1e-6.",
        ),
        _choice(
            "--quadrature",
            choices="auto centroid",
            group="Accuracy",
            help="auto (default) integrates over each cell; centroid gives other tools' numbers.",
        ),
        _choice(
            "--engine",
            choices="auto direct expansion",
            group="Accuracy",
            help="Default: auto, the quickest that keeps tol.",
        ),
        reading_options,
        threads_option,
        option(
            "--max-memory",
            metavar="SIZE",
            group="Resources",
            help="The memory budget, such as 2G. Default: half of the machine's or "
            "the container's.",
        ),
    )


collection_options = _together(measuring_options(), directory_options, cluster_options)
paths_argument = click.argument("paths", nargs=-1, type=PATH, metavar="PATH...")


def plot_option(what: str) -> Callable[[Callback], Callback]:
    return option("--plot", type=PATH, metavar="FILE", help=f"Draw {what} as PNG, SVG or PDF.")


def seed_option(group: str, what: str, default: int | None = 0) -> Callable[[Callback], Callback]:
    return option(
        "--seed",
        type=click.IntRange(0),
        default=default,
        metavar="N",
        group=group,
        help=f"Seeds {what}. Default: 0.",
    )


def listed(paths: Sequence[Path], from_file: str | None) -> list[Path]:
    """The arguments, and then the paths of --from-file."""
    from kdcli.formats.discovery import read_path_list

    if not paths and from_file is None:
        raise KdcliError("name some shape files or a directory, or give --from-file")
    return [*paths, *(read_path_list(from_file) if from_file is not None else ())]


def own_outputs(paths: Sequence[Path], plot: Path | None) -> list[Path]:
    """Every file that the run writes, once the plot is known to be possible."""
    if plot is not None:
        from kdcli.output.plots import check_plot

        check_plot(plot)
    outputs = [*paths, *([plot] if plot else [])]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise KdcliError("two outputs name the same file")
    return outputs


def caption(settings: dict[str, Any]) -> str:
    sigma = f", σ = {settings['sigma']:g}" if settings["sigma"] else ""
    return f"{settings['representation']}, {settings['kernel']} kernel{sigma}"


def digits_of(settings: dict[str, Any]) -> int:
    """The significant digits that tol supports."""
    return max(round(-math.log10(settings["tol"])), 2)
