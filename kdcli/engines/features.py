"""Shapes as plain vectors, whose distances are a matrix product."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.term import Patch, Task, Term
from kdcli.runtime import simd
from kdcli.runtime.jit import jit
from kdcli.runtime.memory import SpillStore, Stored, fetch
from kdcli.runtime.simd import LANES, fma, splat
from kdcli.shapes.atoms import Atoms, AtomSource

# The features that one task multiplies.
SLAB = 4096
# A product gives D² to about 1e-15 of |a|² + |b|². Below this share of those, that would be over
# 1e-10 of D² itself, so the pair is summed again by differences.
_TWINS = 1e-5


LiftingMap = Callable[[Atoms], Floats]


class Vectors(NamedTuple):
    slabs: list[Stored]  # each (shapes, up to SLAB features)
    own: Floats  # κ of each shape with itself

    @classmethod
    def of(cls, slabs: Iterable[Floats], store: SpillStore) -> "Vectors":
        kept = [(store.put(slab), _squares(slab)) for slab in slabs]
        return cls([slab for slab, _ in kept], np.sum([own for _, own in kept], axis=0))


@dataclass(frozen=True)
class Features(Term[list[Floats], Vectors]):
    """Lifting maps, end to end. The patches hold -D²/2, which needs no κ(P, P) to cancel."""

    maps: Sequence[LiftingMap]
    gives_distances = True

    def lift(self, source: AtomSource) -> list[Floats]:
        """The vector, in slabs."""
        parts = ([lift(atoms) for lift in self.maps] for atoms, _ in source.chunks())
        vector = reduce(np.add, (np.concatenate(own) if own[1:] else own[0] for own in parts))
        return [vector[start : start + SLAB] for start in range(0, len(vector), SLAB)]

    def keep(self, lifted: list[list[Floats]], store: SpillStore) -> Vectors:
        return Vectors.of(map(np.array, zip(*lifted, strict=True)), store)

    def own_tasks(self, band: Vectors) -> list[Task]:
        return [partial(Patch, 0, 0, band.own[:, None])]

    def cross_tasks(self, rows: Vectors, columns: Vectors) -> list[Task]:
        return [partial(_distances, a, b) for a, b in zip(rows.slabs, columns.slabs, strict=True)]

    def kappa_tasks(self, rows: Vectors, columns: Vectors) -> list[Task]:
        return [partial(_products, a, b) for a, b in zip(rows.slabs, columns.slabs, strict=True)]


def total_weight(weight: float, atoms: Atoms) -> Floats:
    """The lifting map of a constant kernel."""
    return np.array([math.sqrt(weight) * channel.sum() for channel in atoms.weights.T])


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.vecdot(rows, rows), float)


def _products(rows: Stored, columns: Stored) -> Patch:
    return Patch(0, 0, np.matmul(fetch(rows), fetch(columns).T, dtype=float))


def _distances(rows: Stored, columns: Stored) -> Patch:
    # One array on both sides takes BLAS's symmetric product, here and on a cluster alike.
    a = np.asarray(fetch(rows), float)
    b = a if rows is columns else np.asarray(fetch(columns), float)
    return Patch(0, 0, squared_distances(a, b, -0.5))


def squared_distances(a: Floats, b: Floats, factor: float = 1.0) -> Floats:
    """factor · |a_i - b_j|², exactly 0 for equal rows and accurate for near twins."""
    # Products lose digits in proportion to the rows' distance from the centre. A mean would follow
    # one heavy shape far away from all the others, so the row of median norm stands for it.
    centre = a[np.argsort(_squares(a))[(len(a) - 1) // 2]]
    x = a - centre
    y = x if a is b else b - centre
    product: Floats = x @ y.T
    xx, yy = _squares(x), _squares(y)
    _finish(np.ascontiguousarray(a), np.ascontiguousarray(b), xx, yy, factor, product)
    return product


@jit("void(f8[:, ::1], f8[:, ::1], f8[::1], f8[::1], f8, f8[:, ::1])")
def _finish(x: Floats, y: Floats, xx: Floats, yy: Floats, factor: float, product: Floats) -> None:
    """`x` and `y` are the rows as given, since centring has rounded those far from the centre."""
    size = x.shape[1]
    for i in range(len(x)):
        for j in range(len(y)):
            square = xx[i] + yy[j] - 2 * product[i, j]
            if square <= _TWINS * (xx[i] + yy[j]):
                a, b = simd.pointer(x[i]), simd.pointer(y[j])
                lanes = splat(0.0)
                for k in range(0, size, LANES):
                    step = simd.load_some(a, k, size - k) - simd.load_some(b, k, size - k)
                    lanes = fma(step, step, lanes)
                square = simd.total(lanes)
            product[i, j] = factor * square
