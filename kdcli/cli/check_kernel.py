"""`kdcli check-kernel`: does this kernel, or this similarity matrix, give a true distance?"""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kdcli.cli import options
from kdcli.cli.base import FOLDER, INPUT, OUTPUT, PLOT, option
from kdcli.cli.running import Run, subcommand
from kdcli.formats import load
from kdcli.output.destination import Destination
from kdcli.runtime.progress import warn

_KERNEL, _MATRIX = "Testing a kernel", "Testing a matrix"


@subcommand(
    "check-kernel",
    click.Argument(["formula"], required=False, metavar="[KERNEL]"),
    _KERNEL,
    option("--dim D", "The dimension of the space. Default: that of --on, or else 3.", int),
    option(
        "-s --sigma LENGTH",
        "The kernel's width, for --on and the counterexample. Default: 1.",
        name="width",
        default=1.0,
    ),
    option(
        "--on FILE",
        "Also test the Gram matrix on this shape's vertices, sampled if there are many.",
        INPUT,
    ),
    option(
        "--counterexample DIR",
        "Write two point sets with D² < 0 as DIR/a.csv and DIR/b.csv.",
        FOLDER,
    ),
    option("--plot FILE", "Draw the profile and the spectrum (.png, .svg or .pdf).", PLOT),
    _MATRIX,
    option(
        "--matrix FILE",
        "A similarity matrix (CSV, TSV or NPY) to test in place of a kernel.",
        INPUT,
    ),
    option(
        "--lift FILE",
        "Write B with BᵀB = A (.csv, .tsv or .npy); its columns are the items as vectors.",
        OUTPUT,
    ),
    option(
        "--tol TOL",
        "The accuracy to which the matrix was computed. Default: 1e-6.",
        name="accuracy",
        default=1e-6,
    ),
    option(
        "--exact", "Take the entries as they stand, not as rounded to the digits that they show."
    ),
    *options.output(("text", "table", "json")),
    short_help="Does this kernel give a true distance?",
)
def command(run: Run, formula: str | None, matrix: Path | None, **own: Any) -> int:
    """Test whether KERNEL is positive definite, so that it gives a true distance.

    KERNEL is a built-in name, or an expression in r = distance/σ such as 'exp(-r**3)'. Put --
    before one that starts with a minus sign. The verdict is "definite" (by a theorem), "not
    definite" (with evidence, and exit status 1) or "no violation found".

    Examples:
      # Definite by a theorem
      kdcli check-kernel gaussian
      # Fine on a line, but not in the plane
      kdcli check-kernel 'max(0,1-r)' --dim 2
      # Keep the evidence
      kdcli check-kernel box --counterexample evidence
      # A Gram matrix to test
      kdcli matrix sample_data/clouds --gram -o gram.csv
      # Test a matrix, and factor it
      kdcli check-kernel --matrix gram.csv --lift b.csv
    """
    context = click.get_current_context()
    if (formula is None) == (matrix is None):
        context.fail("give either a KERNEL or --matrix FILE")
    other, needed = (_KERNEL, "a KERNEL") if matrix else (_MATRIX, "--matrix")
    for parameter, heading in command.headings.items():
        given = context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE
        if given and heading == other:
            context.fail(f"{parameter.opts[-1]} applies only with {needed}")
    if matrix:
        passed = _test_matrix(run, matrix, own["lift"], own["accuracy"], own["exact"])
    else:
        passed = _test_kernel(run, str(formula), own["dim"], own["width"], own["on"])
    return 0 if passed else 1


def _test_kernel(run: Run, kernel: str, dim: int | None, sigma: float, on: Path | None) -> bool:
    from kdcli.definiteness.check import judge_kernel
    from kdcli.output.verdicts import write_counterexample, write_kernel_report

    report, folder = judge_kernel(kernel, dim, sigma, load(on) if on else None), run.folder
    if folder and report.counterexample:
        write_counterexample(report.counterexample, folder)
    elif folder:
        warn(f"there is no counterexample, so nothing was written in {folder.path}")
    if run.plot:
        from kdcli.output.plots.kernel import plot_kernel

        plot_kernel(run.plot, report)
    write_kernel_report(run.destination, report, folder.path if folder else None)
    return report.passed


def _test_matrix(run: Run, path: Path, lift: Path | None, tol: float, exact: bool) -> bool:
    from kdcli.definiteness.check import judge_matrix
    from kdcli.files.sheets import read_similarity
    from kdcli.output.verdicts import write_lift, write_matrix_report

    lift_destination = Destination.choose(lift, None, ("csv", "tsv", "npy")) if lift else None
    entries, labels = read_similarity(path)
    report = judge_matrix(entries, tol, exact, str(path))
    labels = labels or [str(row + 1) for row in range(len(entries))]
    if lift_destination and report.passed:
        write_lift(lift_destination, report, labels)
    elif lift:
        warn(f"no B has BᵀB = A, as the matrix failed the test, so {lift} was not written")
    write_matrix_report(run.destination, report, str(path), labels)
    return report.passed
