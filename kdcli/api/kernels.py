"""Whether a kernel, or a similarity matrix, gives a true distance."""

from typing import Any

from numpy.typing import ArrayLike

from kdcli.definiteness.check import KernelReport, MatrixReport, judge_kernel, judge_matrix
from kdcli.prepare.inputs import as_input
from kdcli.shapes.shape import Shape


def check_kernel(
    kernel: str, *, dim: int | None = None, sigma: float = 1.0, on: Any = None
) -> KernelReport:
    """Test whether a kernel is positive definite, so that it gives a true distance.

    Parameters
    ----------
    kernel : str
        A built-in name, or an expression in r = distance/σ.
    dim : int, optional
        The dimension of the space. Default: that of `on`, or else 3.
    sigma : float
        The kernel's width. It scales the counterexample and the test on `on`.
    on : path, Shape, (n, d) array of points, or mesh, optional
        Also test the kernel's matrix on this shape's vertices.

    Returns
    -------
    KernelReport
        With `verdict` ("definite", "not definite" or "no violation found"), `passed`, `theorem`,
        `spectrum`, and a `counterexample` whose shapes `a` and `b` have a negative D².

    Examples
    --------
    >>> kdcli.check_kernel("cauchy")
    <KernelReport: cauchy in 3-D, definite>
    >>> kdcli.check_kernel("box", dim=1).counterexample
    <Counterexample: 3 points, D² = -2>
    """
    shape = None if on is None else as_input(on)
    if not (shape is None or isinstance(shape, Shape)):
        from kdcli.formats import load

        shape = load(shape)
    return judge_kernel(kernel, dim, sigma, shape)


def check_matrix(
    matrix: ArrayLike, *, tol: float = 1e-6, exact: bool = False, name: str = "the matrix"
) -> MatrixReport:
    """Test whether a similarity matrix is symmetric and positive definite.

    Parameters
    ----------
    matrix : (n, n) array
    tol : float
        The accuracy to which the matrix was computed, as a share of its diagonal. Entries are
        also taken as rounded to the decimal digits that they show.
    exact : bool
        Take the entries as they stand.
    name : str
        What error messages call the matrix.

    Returns
    -------
    MatrixReport
        With `verdict` ("definite", "semidefinite", "not definite" or "not symmetric"), `passed`,
        `eigenvalues` and `rank`. A matrix A that passes has a `lift` B with BᵀB = A, and one that
        is not definite has `weights` w with wᵀAw < 0.

    Examples
    --------
    >>> kdcli.check_matrix([[2, 1], [1, 2]])
    <MatrixReport: 2 × 2, definite, rank 2>
    """
    return judge_matrix(matrix, tol, exact, name)
