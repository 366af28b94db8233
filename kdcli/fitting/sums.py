"""A real mesh, curve or cloud for any weighted sum of members, such as a mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.fitting.pairs import member_of, require_fittable
from kdcli.kernels.smoothness import smoothness
from kdcli.measure.compression import combined_atoms
from kdcli.measure.pooling import pooled_atoms
from kdcli.prepare.collection import Collection
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.shapes.shape import AtomShape, Provenance

# A mesh is fitted to two digits, so the sum that it is fitted to needs only three.
_ERROR = 2e-3
_CELLS_FOR_POOLING = 50_000


def sums_to_fit(
    collection: Collection, sums: Sequence[Sequence[float]], resources: Resources
) -> Collection:
    """A member for each row of factors: Σ factor · member, as few atoms as a fit needs."""
    require_fittable(collection)
    how, settings = collection.discretizer, replace(collection.settings, tol=_ERROR)
    # The detail of a rough kernel's tip does not move a mesh, and would take minutes to follow.
    if smoothness(how.kernel).rough:
        settings = replace(settings, kernel="gaussian", sigma=how.scale)
    collection = replace(collection, discretizer=replace(how, settings=settings, resolution=None))
    provenance = Provenance(settings.representation or "", collection.members[0].summary.order)
    many = sum(member.summary.count for member in collection.members) > _CELLS_FOR_POOLING
    pooled = pooled_atoms(collection, np.array(sums), resources) if many else None
    shapes = (
        AtomShape(positions + how.origin, weights, provenance, name="the sum")
        for positions, weights in pooled or combined_atoms(collection, sums, _ERROR, resources)
    )
    return collection.with_members(*(member_of(shape, settings) for shape in shapes))


def nearest_with_cells(members: Sequence[Member], distances: Floats) -> Member:
    """The template for a mean, from each member's distance to it."""
    for number in map(int, distances.argsort(kind="stable")):
        if not members[number].summary.provenance:
            return members[number]
    raise KdcliError("stored means have no mesh to start from; name one with `--template`")
