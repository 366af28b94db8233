"""Does a kernel, or a similarity matrix, give a true distance? A verdict with its evidence."""

from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from kdcli.arrays import Floats
from kdcli.definiteness import matrices, theorems
from kdcli.definiteness.counterexample import Counterexample, counterexample
from kdcli.definiteness.sample import ShapeTest, check_on_shape
from kdcli.definiteness.search import pattern_sizes, violations
from kdcli.definiteness.spectrum import (
    Spectrum,
    dimensions_up_to,
    highest_frequency,
    spectra,
)
from kdcli.definiteness.survey import Survey, survey_of
from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import Kernel, find_kernel
from kdcli.settings import whole_number
from kdcli.shapes.shape import Shape

DEFAULT_DIMENSION = 3
LARGEST_DIMENSION = 10_000
# A counterexample may be 1e12 σ across, or 1e-12 σ, and must still be a valid shape.
SIGMA_RANGE = (1e-30, 1e30)


@dataclass(frozen=True)
class Searched:
    """What was looked at, with lengths in units of σ."""

    dimensions: tuple[int, ...]  # of the spectra
    highest_frequency: float
    smallest_pattern: float
    largest_pattern: float


@dataclass(frozen=True)
class KernelReport:
    kernel: Kernel
    dimension: int
    sigma: float
    verdict: Literal["definite", "not definite", "no violation found"]
    theorem: str | None
    counterexample: Counterexample | None
    spectrum: Spectrum | None  # the highest dimension's that dips, else the highest dimension's
    searched: Searched | None
    at_zero: float  # K(x, x)
    rises_at: float | None  # the first r at which K grows
    separation: theorems.Separation
    on: ShapeTest | None
    survey: Survey

    @property
    def passed(self) -> bool:
        return self.verdict != "not definite"

    @property
    def conditional(self) -> bool:
        """Whether the theorem holds only for shapes of equal total weight."""
        return self.kernel.conditional

    def __repr__(self) -> str:
        example = self.counterexample
        evidence = f", counterexample of {example.size} points" if example else ""
        return f"<KernelReport: {self.kernel.name} in {self.dimension}-D, {self.verdict}{evidence}>"


@dataclass(frozen=True)
class MatrixReport:
    verdict: Literal["definite", "semidefinite", "not definite", "not symmetric"]
    eigenvalues: Floats  # of the symmetric part, ascending
    rank: int  # the eigenvalues that rounding cannot explain away
    entry_error: float  # the most that an entry was allowed to be off
    asymmetric_at: tuple[int, int] | None
    asymmetry: float  # the largest |A_ij - A_ji|
    weights: Floats | None  # a unit vector with wᵀAw < 0
    quadratic_form: float | None  # its wᵀAw
    lift: Floats | None  # B with BᵀB = A, if the matrix passed

    @property
    def passed(self) -> bool:
        return self.lift is not None

    def __repr__(self) -> str:
        size = len(self.eigenvalues)
        return f"<MatrixReport: {size} × {size}, {self.verdict}, rank {self.rank}>"


def judge_kernel(name: str, dim: int | None, sigma: float, shape: Shape | None) -> KernelReport:
    """The Gram matrix on the vertices of `shape` is tested as well."""
    kernel = find_kernel(name)
    if not (isinstance(sigma, Real) and SIGMA_RANGE[0] <= sigma <= SIGMA_RANGE[1]):
        raise KdcliError("`--sigma` must be from {:g} to {:g}, not {}".format(*SIGMA_RANGE, sigma))
    sigma = float(sigma) if kernel.has_sigma else 1.0
    dimension = _dimension(dim, shape)
    on_shape = None if shape is None else check_on_shape(kernel, shape, sigma)
    survey = survey_of(kernel)

    proved, ladder = kernel.definite_in(dimension), dimensions_up_to(dimension)
    transforms = spectra(survey, ladder[-1:] if proved else ladder)
    dipping = [spectrum for spectrum in transforms if spectrum.dip and not proved]
    example = searched = None
    if not proved:
        known = [on_shape.points[:, :dimension]] if on_shape and on_shape.negative else []
        candidates = violations(survey, dimension, transforms, known)
        examples = (counterexample(kernel, points, dimension, sigma) for points in candidates)
        example = next(filter(None, examples), None)
        smallest, largest = map(float, pattern_sizes(survey)[[0, -1]])
        searched = Searched(tuple(ladder), highest_frequency(survey), smallest, largest)
    failed = bool(example or dipping or (on_shape and on_shape.negative))
    return KernelReport(
        kernel=kernel,
        dimension=dimension,
        sigma=sigma,
        verdict=("not definite" if failed else "definite" if proved else "no violation found"),
        theorem=kernel.theorem if proved else None,
        counterexample=example,
        spectrum=(dipping or transforms)[-1] if kernel.has_sigma else None,
        searched=searched,
        at_zero=float(survey.values[0]) + 0.0,
        rises_at=theorems.first_rise(survey),
        separation=theorems.NO_DISTANCE if failed else theorems.separation(survey, dimension),
        on=on_shape,
        survey=survey,
    )


def judge_matrix(matrix: ArrayLike, tol: float, exact: bool, name: str) -> MatrixReport:
    """`name` is for messages."""
    if not (isinstance(tol, Real) and 0 <= tol < 1):
        raise KdcliError(f"`--tol` must be at least 0 and below 1, not {tol}")
    entries, precision = _square(matrix, name)
    errors = matrices.entry_errors(entries, max(0 if exact else tol, precision), rounded=not exact)
    skew = np.abs(entries - entries.T)
    row, column = np.unravel_index(np.where(skew > 2 * errors, skew, 0).argmax(), skew.shape)
    asymmetric = skew[row, column] > 2 * errors[row, column]

    symmetric = (entries + entries.T) / 2
    eigenvalues, vectors = np.linalg.eigh(symmetric)
    weights = matrices.negative_weights(symmetric, errors, vectors[:, 0])
    sizes = np.abs(vectors)
    rank = int(np.count_nonzero(eigenvalues > (sizes * (errors @ sizes)).sum(axis=0)))
    failed = asymmetric or weights is not None
    return MatrixReport(
        verdict=("not symmetric" if asymmetric else "not definite")
        if failed
        else ("definite" if rank == len(entries) else "semidefinite"),
        eigenvalues=eigenvalues,
        rank=rank,
        entry_error=float(errors.max()),
        asymmetric_at=(int(row), int(column)) if asymmetric else None,
        asymmetry=float(skew[row, column] if asymmetric else skew.max()),
        weights=weights,
        quadratic_form=None if weights is None else float(weights @ symmetric @ weights),
        lift=None if failed else matrices.lifting_map(eigenvalues, vectors),
    )


def _dimension(dim: int | None, shape: Shape | None) -> int:
    if dim is None:
        return shape.dimension if shape else DEFAULT_DIMENSION
    dim = whole_number("`--dim`", dim, 1, LARGEST_DIMENSION)
    if shape and np.ptp(shape.vertices[:, dim:], axis=0).any():
        raise KdcliError(
            f"{shape.name or 'the shape'} is {shape.dimension}-D and does not fit in {dim}-D; "
            "leave `--dim` out to use its own dimension"
        )
    return dim


def _square(matrix: ArrayLike, name: str) -> tuple[Floats, float]:
    """The entries in double precision, and the precision that they were stored in."""
    try:
        array = np.asarray(matrix)
    except ValueError as error:
        raise KdcliError(f"the rows of {name} have different lengths") from error
    if array.dtype.kind not in "biuf":
        raise KdcliError(f"{name} must hold real numbers, not {array.dtype}")
    if array.ndim != 2 or array.shape[0] != array.shape[1] or not array.size:
        size = " × ".join(map(str, array.shape)) if array.ndim > 1 else f"a list of {array.size}"
        raise KdcliError(f"{name} must be square, not {size}")
    entries = array.astype(np.float64)
    for row, column in np.argwhere(~(np.abs(entries) < 1e150))[:1]:
        raise KdcliError(
            f"row {row + 1}, column {column + 1} of {name} holds {entries[row, column]}; "
            "entries must be numbers below 1e150"
        )
    return entries, float(np.finfo(array.dtype).eps) if array.dtype.kind == "f" else 0.0
