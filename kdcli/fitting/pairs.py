"""Templates fitted in parallel to shapes, or to weighted sums of them such as a mean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.fitting.bending import bend
from kdcli.kernels.smoothness import smoothness
from kdcli.measure.compression import combined_atoms, pooled_atoms
from kdcli.measure.gradient import require_gradient, require_vertices
from kdcli.measure.pair import measure_pair
from kdcli.prepare.collection import Collection
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.prepare.summary import summarise
from kdcli.runtime.progress import holding, track
from kdcli.runtime.workers import SERIAL, Workers, processes
from kdcli.settings import Settings
from kdcli.shapes.shape import AtomShape, Provenance, Shape

# D over the norm that a fit usually ends at. It steers speed alone.
_FITTED_SEPARATION = 0.01
# The fit of a smaller template is mostly Python, which threads would only fight over.
_CELLS_FOR_THREADS, _SMALL_FIT_SECONDS = 1000, 0.08
# A mesh is fitted to two digits, so the sum that it is fitted to needs only three.
_ERROR = 2e-3
_CELLS_FOR_POOLING = 50_000


@dataclass(frozen=True)
class Fitted:
    shape: Shape  # the bent template, with the template's cells and vertex order
    before: float  # D from the template to the target
    after: float
    points: Floats  # those that were carried along

    def __repr__(self) -> str:
        return f"<Fitted {self.shape.kind}: D from {self.before:.3g} to {self.after:.3g}>"


def member_of(shape: Shape, settings: Settings) -> Member:
    """For a shape that is already in a collection's frame."""
    name = shape.name or "the template"
    return Member(name, name, summarise(shape, settings), shape)


def require_fittable(collection: Collection) -> None:
    require_gradient(collection)
    if (dimension := collection.discretizer.dimension) > 3:
        raise KdcliError(f"shapes can be fitted in up to 3 dimensions, and these have {dimension}")


def fit_pairs(
    pairs: Sequence[Collection],
    resources: Resources,
    stiffness: float | None = None,
    points: Floats | None = None,
) -> Iterator[Fitted]:
    """Each pair's first member fitted to its second. A lone pair has all of the workers."""
    for pair in pairs:
        require_vertices(pair.members[0])
    carried = np.empty((0, pairs[0].discretizer.dimension)) if points is None else points
    alone = len(pairs) == 1 and not resources.workers.remote
    workers = resources.workers if alone else SERIAL
    tasks = [partial(_fit, pair, carried, stiffness, workers) for pair in pairs]
    if resources.workers.remote or pairs[0].members[0].summary.count > _CELLS_FOR_THREADS:
        yield from resources.workers.map(tasks, "fitting")
        return
    with track("fitting", len(tasks)) as advance:
        # Processes that fork after the first fit inherit its imports and compiled loops.
        yield tasks[0]()
        advance(1)
        with processes(resources.workers, _SMALL_FIT_SECONDS * len(tasks)) as pool:
            for fitted in (SERIAL if pool is resources.workers else pool).stream(tasks[1:]):
                yield fitted
                advance(1)


def _fit(pair: Collection, points: Floats, stiffness: float | None, workers: Workers) -> Fitted:
    template = pair.shape(pair.members[0])
    before = measure_pair(pair, workers).value()
    if before:
        with holding([]):  # The hundreds of sums within a fit show no progress bars.
            bent = bend(pair, points, stiffness, workers)
        result = pair.with_members(member_of(bent.shape, pair.settings), pair.members[1])
        after = measure_pair(result, workers, _FITTED_SEPARATION).value()
        # The search is good to three digits, so it cannot improve on a template that is closer.
        if after < before:
            return Fitted(bent.shape, before, after, bent.points)
    return Fitted(template, before, before, points)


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
