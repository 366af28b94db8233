"""A real mesh, curve or cloud for any weighted sum of members, such as a mean."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kdcli.engines.fields import Field
from kdcli.fitting.pairs import Fitted, fit_pairs, member_of, require_fittable
from kdcli.measure.compression import combined_atoms
from kdcli.measure.fields import PICTURE_ERROR, lifter_for
from kdcli.prepare.collection import Collection
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.runtime.workers import SERIAL
from kdcli.shapes.atoms import Atoms
from kdcli.shapes.shape import AtomShape, Provenance, Shape


def fit_to_sum(
    collection: Collection,
    factors: Sequence[float],
    resources: Resources,
    template: Shape | None = None,
) -> Fitted:
    """The template, bent towards Σ factor · member. By default it is the member nearest the sum.

    The template and the result are in the collection's frame.
    """
    return fit_to_sums(collection, [factors], resources, template)[0]


def fit_to_sums(
    collection: Collection,
    sums: Sequence[Sequence[float]],
    resources: Resources,
    template: Shape | None = None,
) -> list[Fitted]:
    """`fit_to_sum` for each row of factors, in parallel."""
    settings, pairs = collection.settings, []
    require_fittable(collection)
    provenance = Provenance(settings.representation or "", collection.members[0].summary.order)
    for atoms in combined_atoms(collection, sums, settings.tol / 4, resources):
        positions = atoms.positions + collection.discretizer.origin
        target = member_of(
            AtomShape(positions, atoms.weights, provenance, name="the sum"), settings
        )
        start = (
            member_of(template, settings) if template else _nearest(collection, atoms, resources)
        )
        pairs.append(collection.with_members(start, target))
    return list(fit_pairs(pairs, resources))


def _nearest(collection: Collection, atoms: Atoms, resources: Resources) -> Member:
    """Among the members that are shapes, and not stored means."""
    vector = lifter_for(collection, PICTURE_ERROR).lift([atoms], resources.workers.local)
    members = [m for m in collection.members if not m.summary.provenance] or collection.members
    tasks = [partial(_squared_to, vector, collection.discretizer, member) for member in members]
    return members[int(np.argmin(list(resources.workers.map(tasks, "choosing a template"))))]


def _squared_to(vector: Field, discretizer: Discretizer, member: Member) -> float:
    atoms = discretizer.atoms_under(member, discretizer.quadrature(member, PICTURE_ERROR))
    return vector.residual(atoms, SERIAL, False).squared
