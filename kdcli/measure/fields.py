"""The field of a weighted sum of members, u = Σ factor · κ(·, member), at any points."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import Precision
from kdcli.engines.direct.field import without_weights
from kdcli.engines.fields import DirectField, Field, Lifter, choose_lifter
from kdcli.measure.compression import combined_atoms
from kdcli.prepare.collection import Collection
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.runtime.workers import SERIAL, Workers
from kdcli.shapes.atoms import Atoms, cell_weights
from kdcli.shapes.cells import cell_sizes, vertex_sums
from kdcli.shapes.representations import Representation
from kdcli.shapes.shape import Shape

# Enough for a picture.
PICTURE_ERROR = 1e-4


def field_of(
    collection: Collection, factors: Sequence[float], error: float, resources: Resources
) -> Field:
    """Good to `error` of the members' gross norms. Its probes are measured from the origin."""
    discretizer, workers = collection.discretizer, resources.workers.local
    lifter = lifter_for(collection, error)
    if lifter.func is DirectField:
        # A direct sum pays for every atom, so it starts from as few as will do.
        parts = iter(combined_atoms(collection, [factors], error, resources))
    else:
        parts = (
            Atoms(atoms.positions, factor * atoms.weights)
            for member, factor in zip(collection.members, factors, strict=True)
            if factor or not any(factors)
            for atoms, _ in discretizer.source(member, error / 2).chunks()
        )
    return lifter(parts, workers)


def probes_on(shape: Shape, discretizer: Discretizer) -> Atoms:
    """Its vertices, each with the direction of the shape there."""
    directions = vertex_directions(shape, discretizer.settings.representation_row)
    return Atoms(shape.vertices - discretizer.origin, directions)


def along(field: Field, probes: Atoms, workers: Workers) -> Floats:
    """At each probe, the part of the field that lies along its direction."""
    values, _ = field.probe(without_weights(probes.positions), workers)
    return np.asarray(np.vecdot(values, probes.weights))


def field_along(collection: Collection, shape: Shape, error: float) -> Callable[[Member], Floats]:
    """A function that gives any member's own field along one shape, at its vertices."""
    how, lifter = collection.discretizer, lifter_for(collection, error)
    return partial(_field_along, how, lifter, error, probes_on(shape, how))


def _field_along(
    discretizer: Discretizer, lifter: Lifter, error: float, probes: Atoms, member: Member
) -> Floats:
    atoms = discretizer.atoms_under(member, discretizer.quadrature(member, error / 2))
    return along(lifter([atoms], SERIAL), probes, SERIAL)


def lifter_for(collection: Collection, error: float) -> Lifter:
    """A field errs as κ does, and not as D, so the error in D² is held to a share of `error`."""
    discretizer = collection.discretizer
    precision = Precision(error, cancellation=1.0, separation=1.0, integrates=True)
    pair = replace(collection.sampled_workload(error / 2, 1), shapes=2)
    # Where --engine expansion means a mixture of Gaussians, the field is still summed directly.
    engine = collection.settings.engine if discretizer.kernel.is_gaussian else "direct"
    return choose_lifter(discretizer.kernel, discretizer.sigma, precision, pair, engine)[0]


def vertex_directions(shape: Shape, representation: Representation) -> Floats:
    """The mean unit weight of the cells round each vertex."""
    if not representation.directed:
        return np.ones((len(shape.vertices), 1))
    weights, sizes = cell_weights(shape, representation), cell_sizes(shape)
    if shape.cells is not None:
        sums = vertex_sums(shape, np.column_stack([sizes, weights]))
        sizes, weights = sums[:, 0], sums[:, 1:]
    return np.asarray(weights / np.maximum(sizes, 1e-300)[:, None])
