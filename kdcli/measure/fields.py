"""The field of a weighted sum of members, u = Σ factor · κ(·, member), at any points."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kdcli.arrays import Floats, sums_by
from kdcli.engines.accuracy import Precision
from kdcli.engines.fields import DirectLifter, Field, Lifter, choose_lifter, without_weights
from kdcli.measure.compression import combined_atoms
from kdcli.prepare.collection import Collection
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.runtime.workers import SERIAL, Workers
from kdcli.shapes.atoms import Atoms, cell_weights
from kdcli.shapes.cells import cell_sizes
from kdcli.shapes.representations import Representation
from kdcli.shapes.shape import Shape

# Enough for a picture, and for a test by permutations, which treats every member alike.
PICTURE_ERROR = 1e-4


@dataclass(frozen=True)
class PlacedField:
    """Points are in the collection's frame, as `Member.shape` gives them."""

    vector: Field
    discretizer: Discretizer
    workers: Workers

    def at(self, points: Floats) -> Floats:
        """(m, c)."""
        probes = without_weights(points - self.discretizer.origin)
        return self.vector.probe(probes, self.workers)[0]

    def with_slopes(self, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The field (m, c), and the slope of <weights, field> (m, d)."""
        probes = Atoms(points - self.discretizer.origin, np.ascontiguousarray(weights))
        return self.vector.probe(probes, self.workers)

    def along(self, shape: Shape) -> Floats:
        """At each vertex, the part of the field that lies along the shape."""
        directions = _vertex_directions(shape, self.discretizer.settings.representation_row)
        return np.asarray(np.vecdot(self.at(shape.vertices), directions))


def field_of(
    collection: Collection, factors: Sequence[float], error: float, resources: Resources
) -> PlacedField:
    """Good to `error` of the members' gross norms."""
    discretizer, workers = collection.discretizer, resources.workers.local
    lifter = lifter_for(collection, error)
    if isinstance(lifter, DirectLifter):
        # A direct sum pays for every atom, so it starts from as few as will do.
        parts = iter(combined_atoms(collection, [factors], error, resources))
    else:
        parts = (
            Atoms(atoms.positions, factor * atoms.weights)
            for member, factor in zip(collection.members, factors, strict=True)
            if factor or not any(factors)
            for atoms, _ in discretizer.source(member, error / 2).chunks()
        )
    return PlacedField(lifter.lift(parts, workers), discretizer, workers)


def fields_along(
    collection: Collection, shape: Shape, resources: Resources
) -> tuple[Floats, Floats]:
    """Each member's own field along one shape (members, n), and its slope (members, n, d)."""
    discretizer, lifter = collection.discretizer, lifter_for(collection, PICTURE_ERROR)
    directions = _vertex_directions(shape, collection.settings.representation_row)
    task = partial(_field_along, discretizer, lifter, shape.vertices, directions)
    tasks = [partial(task, member) for member in collection.members]
    values, slopes = zip(*resources.workers.map(tasks, "fields"), strict=True)
    return np.array(values), np.array(slopes)


def _field_along(
    discretizer: Discretizer, lifter: Lifter, points: Floats, directions: Floats, member: Member
) -> tuple[Floats, Floats]:
    atoms = discretizer.atoms_under(member, discretizer.quadrature(member, PICTURE_ERROR / 2))
    field = PlacedField(lifter.lift([atoms], SERIAL), discretizer, SERIAL)
    values, slopes = field.with_slopes(points, directions)
    return np.vecdot(values, directions), slopes


def lifter_for(collection: Collection, error: float) -> Lifter:
    """A field errs as κ does, and not as D, so the error in D² is held to a share of `error`."""
    discretizer = collection.discretizer
    precision = Precision(error, cancellation=1.0, separation=1.0, integrates=True)
    pair = replace(collection.sampled_workload(error / 2, 1), shapes=2)
    # Where --engine expansion means a mixture of Gaussians, the field is still summed directly.
    engine = collection.settings.engine if discretizer.kernel.is_gaussian else "direct"
    return choose_lifter(discretizer.kernel, discretizer.sigma, precision, pair, engine)[0]


def _vertex_directions(shape: Shape, representation: Representation) -> Floats:
    """The mean unit weight of the cells round each vertex."""
    if not representation.directed:
        return np.ones((len(shape.vertices), 1))
    weights, sizes = cell_weights(shape, representation), cell_sizes(shape)
    if shape.cells is not None:
        rows = np.repeat(np.column_stack([sizes, weights]), shape.order + 1, axis=0)
        sums = sums_by(shape.cells.ravel(), rows, len(shape.vertices))
        sizes, weights = sums[:, 0], sums[:, 1:]
    return np.asarray(weights / np.maximum(sizes, 1e-300)[:, None])
