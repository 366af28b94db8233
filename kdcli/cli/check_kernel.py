"""`kdcli check-kernel`: does this kernel, or this similarity matrix, give a true distance?"""

from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from kdcli.cli.base import FOLDER, INPUT, OUTPUT, PLOT, Command, option, output_options
from kdcli.runtime.progress import warn

if TYPE_CHECKING:
    from kdcli.output.destination import Destination
    from kdcli.output.folders import OutputFolder

FORMATS = ("text", "table", "json")
_KERNEL, _MATRIX = "Testing a kernel", "Testing a matrix"


@click.command(
    "check-kernel",
    cls=Command,
    short_help="Does this kernel give a true distance?",
    examples=[
        ("Definite by a theorem", "kdcli check-kernel gaussian"),
        ("Fine on a line, but not in the plane", "kdcli check-kernel 'max(0,1-r)' --dim 2"),
        ("Keep the evidence", "kdcli check-kernel box --counterexample evidence"),
        ("A Gram matrix to test", "kdcli matrix sample_data/clouds --gram -o gram.csv"),
        ("Test a matrix, and factor it", "kdcli check-kernel --matrix gram.csv --lift b.csv"),
    ],
)
@click.argument("kernel", required=False)
@option(
    "--dim",
    group=_KERNEL,
    type=int,
    metavar="D",
    help="The dimension of the space. Default: that of --on, or else 3.",
)
@option(
    "-s",
    "--sigma",
    group=_KERNEL,
    type=float,
    default=1.0,
    metavar="LENGTH",
    help="The kernel's width, for --on and the counterexample. Default: 1.",
)
@option(
    "--on",
    group=_KERNEL,
    type=INPUT,
    metavar="FILE",
    help="Also test the Gram matrix on this shape's vertices, sampled if there are many.",
)
@option(
    "--counterexample",
    group=_KERNEL,
    type=FOLDER,
    metavar="DIR",
    help="Write two point sets with D² < 0 as DIR/a.csv and DIR/b.csv.",
)
@option(
    "--plot",
    group=_KERNEL,
    type=PLOT,
    metavar="FILE",
    help="Draw the profile and the spectrum (.png, .svg or .pdf).",
)
@option(
    "--matrix",
    group=_MATRIX,
    type=INPUT,
    metavar="FILE",
    help="A similarity matrix (CSV, TSV or NPY) to test in place of a kernel.",
)
@option(
    "--lift",
    group=_MATRIX,
    type=OUTPUT,
    metavar="FILE",
    help="Write B with BᵀB = A (.csv, .tsv or .npy); its columns are the items as vectors.",
)
@option(
    "--tol",
    group=_MATRIX,
    type=float,
    default=1e-6,
    metavar="TOL",
    help="The accuracy to which the matrix was computed. Default: 1e-6.",
)
@option(
    "--exact",
    group=_MATRIX,
    is_flag=True,
    help="Take the entries as they stand, not as rounded to the digits that they show.",
)
@output_options(*FORMATS)
@click.pass_context
def command(
    context: click.Context,
    kernel: str | None,
    dim: int | None,
    sigma: float,
    on: Path | None,
    counterexample: "OutputFolder | None",
    plot: Path | None,
    matrix: Path | None,
    lift: Path | None,
    tol: float,
    exact: bool,
    output: Path | None,
    format_name: str | None,
) -> int:
    """Test whether KERNEL is positive definite, so that it gives a true distance.

    KERNEL is a built-in name, or an expression in r = distance/σ such as 'exp(-r**3)'. Put --
    before one that starts with a minus sign. The verdict is "definite" (by a theorem), "not
    definite" (with evidence, and exit status 1) or "no violation found".
    """
    from kdcli.output.destination import Destination

    if (kernel is None) == (matrix is None):
        context.fail("give either a KERNEL or --matrix FILE")
    other_group, needed = (_KERNEL, "a KERNEL") if matrix else (_MATRIX, "--matrix")
    for parameter in context.command.params:
        given = context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE
        if given and getattr(parameter, "group", None) == other_group:
            context.fail(f"{parameter.opts[-1]} applies only with {needed}")
    destination = Destination.choose(output, format_name, FORMATS)
    if matrix:
        passed = _test_matrix(destination, matrix, lift, tol, exact)
    else:
        passed = _test_kernel(destination, str(kernel), dim, sigma, on, counterexample, plot)
    return 0 if passed else 1


def _test_kernel(
    destination: "Destination",
    kernel: str,
    dim: int | None,
    sigma: float,
    on: Path | None,
    folder: "OutputFolder | None",
    plot: Path | None,
) -> bool:
    from kdcli.definiteness.check import judge_kernel
    from kdcli.formats import load
    from kdcli.output.plots.kernel import plot_kernel
    from kdcli.output.verdicts import write_counterexample, write_kernel_report

    report = judge_kernel(kernel, dim, sigma, load(on) if on else None)
    if folder and report.counterexample:
        write_counterexample(report.counterexample, folder)
    elif folder:
        warn(f"there is no counterexample, so nothing was written in {folder.path}")
    if plot:
        plot_kernel(plot, report)
    write_kernel_report(destination, report, folder.path if folder else None)
    return report.passed


def _test_matrix(
    destination: "Destination", path: Path, lift: Path | None, tol: float, exact: bool
) -> bool:
    from kdcli.definiteness.check import judge_matrix
    from kdcli.files.similarity import read_similarity
    from kdcli.output.destination import Destination
    from kdcli.output.verdicts import write_lift, write_matrix_report

    lift_destination = Destination.choose(lift, None, ("csv", "tsv", "npy")) if lift else None
    entries, labels = read_similarity(path)
    report = judge_matrix(entries, tol, exact, str(path))
    labels = labels or [str(row + 1) for row in range(len(entries))]
    if lift_destination and report.passed:
        write_lift(lift_destination, report, labels)
    elif lift:
        warn(f"no B has BᵀB = A, as the matrix failed the test, so {lift} was not written")
    write_matrix_report(destination, report, str(path), labels)
    return report.passed
