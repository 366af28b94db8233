"""Principal coordinates: the shapes' scores on the axes along which they vary most."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import find_kernel
from kdcli.measure.matrix import DistanceMatrix
from kdcli.measure.rows import Rows

# Past this many shapes, a few axes are found by iteration, not from every eigenvector.
_MOST_FOR_EIGH = 1000
_SHAPES_FOR_EACH_AXIS = 40
_KRYLOV_STEPS = _SPARE_AXES = 8
# D², the inner products, and what `eigh` needs.
_MATRICES_HELD = 5
# A negative eigenvalue within this share of the largest is rounding.
_ROUNDING = 1e-9


class Scores(NamedTuple):
    points: Floats  # (shapes, axes)
    variance_shares: Floats  # of each axis, in the variance of the whole shapes


def squared_matrix(matrix: DistanceMatrix, copies: int = _MATRICES_HELD) -> Floats:
    squared = matrix.whole("distance", copies)
    return np.square(squared, out=squared)


def scores_of_distances(squared: Floats, count: int | None, kernel: str) -> Scores:
    """Classical scaling of D², on the leading `count` axes or on all N - 1 of them."""
    means = squared.mean(axis=0)
    gram = (np.add.outer(means, means) - squared - means.mean()) / 2
    definite = find_kernel(kernel).definite
    if definite and _iterates(len(gram), count):
        values, vectors = _leading_eigenvectors(lambda block: gram @ block, len(gram), count or 1)
    else:
        values, vectors = np.linalg.eigh(gram)
    if not definite and values[0] < -_ROUNDING * values[-1]:
        raise KdcliError(
            f"no vectors have these distances: the kernel {kernel!r} is not positive definite on "
            f"these shapes (an eigenvalue of {values[0]:.3g}); see `kdcli check-kernel`"
        )
    points, shares = _scores(values, vectors, count, gram.trace())
    # Shapes at distance 0 get the very same row.
    return Scores(np.ascontiguousarray(points[(squared == 0).argmax(axis=1)]), shares)


def scores_of_vectors(rows: Rows, count: int | None) -> Scores:
    """The principal components of vectors, which are read a few columns at a time."""

    def centred_pieces() -> Iterator[Floats]:
        for columns in rows.column_slices():
            piece = rows[:, columns]
            piece -= piece.mean(axis=0)
            yield piece

    def multiply(block: Floats) -> Floats:
        return np.asarray(sum(piece @ (piece.T @ block) for piece in centred_pieces()))

    count = min(count or len(rows), rows.shape[1])
    if _iterates(len(rows), count):
        values, vectors = _leading_eigenvectors(multiply, len(rows), count)
        total = sum(float(np.vdot(piece, piece)) for piece in centred_pieces())
    else:
        gram = np.asarray(sum(piece @ piece.T for piece in centred_pieces()))
        (values, vectors), total = np.linalg.eigh(gram), gram.trace()
    return _scores(values, vectors, count, total)


def _iterates(size: int, count: int | None) -> bool:
    return size > max(_MOST_FOR_EIGH, _SHAPES_FOR_EACH_AXIS * (count or size))


def _leading_eigenvectors(
    multiply: Callable[[Floats], Floats], size: int, count: int
) -> tuple[Floats, Floats]:
    """Like `eigh`, in a block Krylov space that holds the `count` largest eigenvalues."""
    blocks = [np.random.default_rng(0).standard_normal((size, count + _SPARE_AXES))]
    for _ in range(_KRYLOV_STEPS):
        blocks.append(np.linalg.qr(multiply(blocks[-1]))[0])
    basis = np.linalg.qr(np.hstack(blocks[1:]))[0]
    values, vectors = np.linalg.eigh(basis.T @ multiply(basis))
    return values, basis @ vectors


def _scores(values: Floats, vectors: Floats, count: int | None, total: float) -> Scores:
    count = max(min(count or len(vectors), len(vectors) - 1), 1)
    values = np.maximum(values[::-1][:count], 0)
    points = vectors[:, ::-1][:, :count] * np.sqrt(values)
    # An eigenvector's sign is open, so its largest entry is made positive.
    largest = np.take_along_axis(points, np.abs(points).argmax(axis=0)[None], axis=0)
    return Scores(points * np.where(largest < 0, -1, 1), values / (total or 1))
