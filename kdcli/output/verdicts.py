"""The reports of check-kernel, in words and as JSON, and the files of a counterexample."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from kdcli.definiteness.check import KernelReport, MatrixReport
from kdcli.definiteness.counterexample import Counterexample
from kdcli.definiteness.patterns import HIGHEST_LATTICE
from kdcli.definiteness.sample import ShapeTest
from kdcli.definiteness.spectrum import Spectrum
from kdcli.output.destination import Destination
from kdcli.output.folders import OutputFolder
from kdcli.output.matrices import Matrix, write_matrix
from kdcli.output.records import Facts, write_facts
from kdcli.output.text import delimited, fields_of
from kdcli.shapes.marks import Mark
from kdcli.shapes.shape import Shape

MOST_POINTS_SHOWN = 8
MOST_AXES_SHOWN = 5
_COUNTEREXAMPLE_FILES = ("a.csv", "b.csv")


def write_counterexample(example: Counterexample, folder: OutputFolder) -> None:
    dimension, mark = example.a.dimension, Mark("counterexample")
    axes = "xyz"[:dimension] if dimension <= 3 else [f"x{i + 1}" for i in range(dimension)]
    files = folder.reserve(_COUNTEREXAMPLE_FILES, [mark])
    for file, shape in zip(files, (example.a, example.b), strict=True):
        rows = np.column_stack([shape.vertices, np.asarray(shape.weights)]).tolist()
        folder.write(file, delimited([[f"# {mark.line()}"], [*axes, "weight"], *rows]))


def write_lift(destination: Destination, report: MatrixReport, labels: Sequence[str]) -> None:
    """A row for each axis of the lifted space, and a column for each item."""
    lift = np.asarray(report.lift)
    axes = [f"axis{i + 1}" for i in range(len(lift))]
    write_matrix(destination, Matrix(axes, labels, [lift], report.entry_error, {}))


def write_kernel_report(
    destination: Destination, report: KernelReport, folder: Path | None
) -> None:
    """`folder` is where the counterexample has been written."""
    kernel, example, spectrum = report.kernel, report.counterexample, report.spectrum
    formula = "" if kernel.formula == kernel.name else f", K(r) = {kernel.formula}"
    unit = f", with r = distance/σ and σ = {_plain(report.sigma)}" if kernel.has_sigma else ""
    facts = [("Kernel", kernel.name + formula + unit), ("Verdict", _verdict(report))]
    if report.theorem:
        facts.append(("Proof", report.theorem))
    command = _reproducing_command(report, folder or Path("DIR"))
    if example:
        # On a terminal it is broken with backslashes, so that it can still be pasted.
        shown = (" \\\n  " if destination.format == "table" else " ").join(command)
        facts += [
            ("Evidence", f"{example.size} points with D²(A, B) = {example.squared_distance:.6g}"),
            ("Set A", _points(example.a, example)),
            ("Set B", _points(example.b, example)),
            ("Reproduce", shown if folder else f"add --counterexample DIR, then run\n{shown}"),
        ]
    elif spectrum and spectrum.dip and not report.passed:
        facts.append(("Evidence", "the spectrum alone; no small counterexample was found"))
    if spectrum and not report.theorem:
        facts.append(("Spectrum", _spectrum(spectrum)))
    if not example and report.searched:
        facts.append(("Searched", _searched(report)))
    if report.on:
        facts.append(("On shape", _on_shape(report.on)))
    facts += _conditions(report)
    write_facts(destination, facts, _kernel_document(report, " ".join(command) if folder else None))


def write_matrix_report(
    destination: Destination, report: MatrixReport, name: str, labels: Sequence[str]
) -> None:
    size, (least, largest) = len(labels), report.eigenvalues[[0, -1]]
    meanings = {
        "definite": "positive definite: it gives a metric",
        "semidefinite": f"positive semidefinite within rounding, with rank at least {report.rank}",
    }
    facts = [
        ("Matrix", f"{name}, {size} × {size}"),
        ("Verdict", meanings.get(report.verdict, report.verdict)),
    ]
    pair = [labels[i] for i in report.asymmetric_at or ()]
    if pair:
        entries = "({0}, {1}) and ({1}, {0})".format(*pair)
        facts.append(("Symmetry", f"entries {entries} differ by {report.asymmetry:.3g}"))
    else:
        within = f"within rounding ({report.asymmetry:.2g})" if report.asymmetry else "exact"
        facts.append(("Symmetry", within))
    whose = ", for the symmetric part" if pair else ""
    facts.append(("Eigenvalues", f"from {least:.6g} to {largest:.6g}{whose}"))
    if report.weights is not None:
        rows = np.argsort(-np.abs(report.weights))[: np.count_nonzero(report.weights)]
        listing = _listing([f"{report.weights[row]: .6f} on row {labels[row]}" for row in rows])
        facts.append(("Evidence", f"wᵀAw = {report.quadratic_form:.6g} for the weights\n{listing}"))
    rounding = f"entries may be off by up to {report.entry_error:.2g}"
    if report.passed and least < -1e-10 * largest:
        rounding += ", which can explain the negative eigenvalue; --exact takes them as they stand"
    facts.append(("Rounding", rounding))
    document = {
        "matrix": name,
        "size": size,
        **fields_of(report, "verdict", "passed", "asymmetry"),
        "asymmetric_at": pair or None,
        "least_eigenvalue": least,
        "largest_eigenvalue": largest,
        **fields_of(report, "rank", "entry_error", "weights", "quadratic_form"),
    }
    write_facts(destination, facts, document)


def _verdict(report: KernelReport) -> str:
    where = "every dimension" if report.kernel.definite else f"{report.dimension}-D"
    if report.conditional:
        return f"conditionally definite in {where}: for shapes of equal total weight"
    if report.theorem:
        return f"definite in {where}"
    caveat = " (a search, not a proof)" if report.passed else ""
    return f"{report.verdict} in {report.dimension}-D{caveat}"


def _reproducing_command(report: KernelReport, folder: Path) -> list[str]:
    paths = [str(folder / name) for name in _COUNTEREXAMPLE_FILES]
    return [
        "kdcli compare --squared",
        shlex.join(["-k", " ".join(report.kernel.name.split()), "-s", _plain(report.sigma)]),
        shlex.join(f"./{path}" if path.startswith("-") else path for path in paths),
    ]


def _points(shape: Shape, example: Counterexample) -> str:
    used = np.flatnonzero(example.a.vertices.any(axis=0) | example.b.vertices.any(axis=0))
    axes = min(shape.dimension, max(3, used.max(initial=0) + 1), MOST_AXES_SHOWN)
    rest = "" if axes == shape.dimension else ", …" if (used >= axes).any() else ", 0…"
    return _listing(
        [
            f"({', '.join(map(_plain, point[:axes]))}{rest}) weight {_plain(weight)}"
            for point, weight in zip(shape.vertices, np.asarray(shape.weights), strict=True)
        ]
    )


def _listing(lines: list[str]) -> str:
    if len(lines) > MOST_POINTS_SHOWN:
        shown = MOST_POINTS_SHOWN // 2
        lines = [*lines[:shown], f"and {len(lines) - shown} more"]
    return "\n".join(lines)


def _spectrum(spectrum: Spectrum) -> str:
    dip = spectrum.dip
    if not dip:
        return f"no dip below zero in {spectrum.dimension}-D at the frequencies searched"
    window = f", under the window exp(-(r/{spectrum.window:.3g})²)" if spectrum.window else ""
    return (
        f"negative in {spectrum.dimension}-D for ω from {dip.low:.3g} to {dip.high:.3g} per σ"
        f"{window}; at {dip.frequency:.3g} it dips by {dip.depth:.2g} of its peak "
        f"(error {spectrum.error:.0e})"
    )


def _searched(report: KernelReport) -> str:
    assert report.searched
    searched = report.searched
    lattices = "" if report.passed else f", and lattices in up to {HIGHEST_LATTICE}-D"
    return (
        f"the spectrum in {', '.join(map(str, searched.dimensions))}-D, "
        f"for ω from 0 to {searched.highest_frequency:.1g} per σ\n"
        f"small patterns of points, sized {searched.smallest_pattern:.1g} to "
        f"{searched.largest_pattern:.2g} σ{lattices}"
    )


def _on_shape(test: ShapeTest) -> str:
    share = "its" if len(test.points) == test.distinct else f"{len(test.points):,} of its"
    finding = "not definite" if test.negative else "none is negative beyond rounding"
    return (
        f"{test.name}: the Gram matrix on {share} {test.distinct:,} points has eigenvalues from "
        f"{test.least_eigenvalue:.3g} to {test.largest_eigenvalue:.3g}: {finding}"
    )


def _conditions(report: KernelReport) -> Facts:
    at_zero, rise, kind = f"{report.at_zero:.12g}", report.rises_at, report.separation.kind
    name = {
        "none": "no",
        "unknown": "metric or pseudometric",
        "pseudometric": "only a pseudometric",
    }
    premise = "if K is definite, " if report.verdict == "no violation found" else ""
    return [
        ("K(x,x)", at_zero if at_zero == "1" else f"{at_zero}, not 1"),
        ("Falling", "yes, K never rises" if rise is None else f"no, K rises after r = {rise:.3g}"),
        ("Metric", f"{premise}{name.get(kind, 'yes')}: {report.separation.reason}"),
    ]


def _kernel_document(report: KernelReport, command: str | None) -> dict[str, object]:
    example, spectrum, on = report.counterexample, report.spectrum, report.on
    return {
        "kernel": report.kernel.name,
        "formula": report.kernel.formula,
        "dimension": report.dimension,
        "sigma": report.sigma if report.kernel.has_sigma else None,
        **fields_of(report, "verdict", "passed", "theorem", "conditional"),
        "counterexample": example
        and {
            "squared_distance": example.squared_distance,
            "a": {"points": example.a.vertices, "weights": example.a.weights},
            "b": {"points": example.b.vertices, "weights": example.b.weights},
            "command": command,
        },
        "spectrum": spectrum
        and {
            **fields_of(spectrum, "dimension", "window", "error"),
            "dip": spectrum.dip and asdict(spectrum.dip),
        },
        "searched": report.searched and asdict(report.searched),
        "on": on
        and {
            "file": on.name,
            "points": on.distinct,
            "tested": len(on.points),
            **fields_of(on, "least_eigenvalue", "largest_eigenvalue", "negative"),
        },
        **fields_of(report, "at_zero", "rises_at"),
        "separation": asdict(report.separation),
    }


def _plain(number: float) -> str:
    """Every digit, and no idle `.0`."""
    return repr(float(number)).removesuffix(".0")
