"""The Gram matrix of a kernel on a shape's own vertices."""

from dataclasses import dataclass, field

import numpy as np

from kdcli.arrays import Floats
from kdcli.definiteness.gram import FAINTEST, centred, distances, rounding_error, surely_negative
from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import Kernel
from kdcli.shapes.shape import Shape

MOST_POINTS = 1000


@dataclass(frozen=True)
class ShapeTest:
    name: str
    distinct: int  # vertices in the shape
    points: Floats = field(repr=False)  # those tested, centred and in units of σ
    least_eigenvalue: float
    largest_eigenvalue: float
    negative: bool  # beyond rounding


def check_on_shape(kernel: Kernel, shape: Shape, sigma: float) -> ShapeTest:
    vertices = np.unique(shape.vertices, axis=0)
    chosen = _sample(vertices)
    chosen = chosen - chosen[len(chosen) // 2]
    r = distances(chosen) / sigma
    gram = kernel.profile(r)
    if len(faulty := r[~(np.abs(gram) < 1e150)]):
        raise KdcliError(
            f"kernel {kernel.name!r} is not finite at r = {faulty.min():.6g}, "
            f"a distance within {shape.name or 'the shape'}; is σ in the shape's units?"
        )
    eigenvalues, vectors = np.linalg.eigh(centred(gram) if kernel.conditional else gram)
    negative = not kernel.definite_in(shape.dimension) and surely_negative(
        gram, rounding_error(kernel, r) + FAINTEST * np.abs(gram), vectors[:, 0]
    )
    least, largest = map(float, eigenvalues[[0, -1]])
    return ShapeTest(shape.name, len(vertices), chosen / sigma, least, largest, negative)


def _sample(vertices: Floats) -> Floats:
    """Half from one patch and half from everywhere, since a thin sample has no close points."""
    if len(vertices) <= MOST_POINTS:
        return vertices
    shuffled = np.random.default_rng(0).permutation(vertices)
    from_first = np.square(shuffled - shuffled[0]).sum(axis=1)
    from_first[: MOST_POINTS // 2] = 0
    return shuffled[np.argsort(from_first, kind="stable")[:MOST_POINTS]]
