"""Weighted positions: the one form in which the engines see every kind of shape.

κ(P, Q) = Σ Σ K(x_i, y_j) <a_i, b_j>, for measures, currents and varifolds alike.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from kdcli.arrays import DoubleRows, Floats
from kdcli.shapes.cells import cell_sizes, cell_vectors
from kdcli.shapes.representations import Representation
from kdcli.shapes.shape import AtomShape, Shape


class Atoms(NamedTuple):
    positions: DoubleRows  # (n, d)
    weights: DoubleRows  # (n, c)

    # Atoms that are already made are their own source.
    def whole(self) -> "Atoms":
        return self

    def chunks(self) -> Iterator["Chunk"]:
        yield Chunk(self, math.inf)

    def rough(self, width: float) -> Iterator["Atoms"]:
        yield self


class Chunk(NamedTuple):
    atoms: Atoms
    rest: float  # no atom of a later chunk has a first coordinate below this


class AtomSource(Protocol):
    """One shape's atoms, which may be too many to hold at once."""

    def whole(self) -> Atoms: ...

    def chunks(self) -> Iterator[Chunk]: ...

    def rough(self, width: float) -> Iterator[Atoms]:
        """Chunks that show where the weight lies, on this scale, with no counterweight."""


def scaled_weights(shape: Shape, representation: Representation, scale: float) -> Floats:
    weights = cell_weights(shape, representation)
    if shape.weights is not None:
        weights = weights * shape.weights[:, None]
    return np.ascontiguousarray(weights if scale == 1 else weights * scale)


def cell_weights(shape: Shape, representation: Representation) -> Floats:
    if isinstance(shape, AtomShape):
        return shape.vectors
    # A size is to be had even where a direction is not, as for plain points.
    vectors = cell_vectors(shape) if representation.directed else cell_sizes(shape)[:, None]
    return representation.weights(vectors)
