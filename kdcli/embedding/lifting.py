"""The members' vectors under one lifting map, and the simplest: random Fourier features."""

from dataclasses import replace
from functools import partial

import numpy as np

from kdcli.arrays import Floats
from kdcli.embedding.request import Request
from kdcli.embedding.stored import Embedding
from kdcli.engines.accuracy import Loss
from kdcli.engines.features import Features, LiftingMap
from kdcli.engines.gauss import fourier
from kdcli.engines.planning.costs import Cost
from kdcli.engines.planning.plans import Plan
from kdcli.engines.space import lift_all
from kdcli.engines.workload import Workload
from kdcli.errors import KdcliError
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources
from kdcli.runtime.memory import show_size

FOURIER_DIM = 4096
# Far below the error of random features.
_FOURIER_TOL = 1e-3


def require_room(collection: Collection, dim: float, way_out: str) -> None:
    size = 8 * dim * (len(collection.members) + 8)
    if size > collection.discretizer.memory / 2:
        raise KdcliError(
            f"the embedding would have about {dim:.3g} dimensions and take {show_size(size)}, "
            f"which is past the memory budget; {way_out}"
        )


def lift_members(
    collection: Collection, resources: Resources, plan: Plan, error: float, dim: int
) -> tuple[Floats, Floats]:
    """The features, and the gross sizes."""
    sources = [
        partial(collection.discretizer.source, member, error) for member in collection.members
    ]
    features, sizes = np.zeros((len(sources), dim)), []
    for ([slabs], gross), row in zip(
        lift_all(plan, sources, resources.workers), features, strict=True
    ):
        vector = np.concatenate(slabs)
        row[: len(vector)] = vector[:dim]
        sizes.append(gross)
    return features, np.array(sizes)


def plan_for(workload: Workload, lift: LiftingMap, losses: list[Loss], cost: Cost) -> Plan:
    return Plan(workload, "expansion", [Features([lift])], losses, cost, cost.size, bool(losses))


def fourier_features(
    collection: Collection, resources: Resources, request: Request, like: Embedding | None
) -> tuple[Floats, dict[str, np.ndarray]]:
    discretizer = collection.discretizer
    precision = replace(
        collection.first_precision(1.0), tol=max(discretizer.settings.tol, _FOURIER_TOL)
    )
    workload = collection.sampled_workload(precision.quadrature, 0)
    dim = request.dim or max(FOURIER_DIM, 256 * workload.channels)
    count = dim // (2 * workload.channels)
    if not count:
        raise KdcliError(
            f"random features of these shapes need `--dim {2 * workload.channels}` or more"
        )
    require_room(collection, dim + count * discretizer.dimension / 4, "use a smaller `--dim`")
    if like:
        basis = like.basis
    else:
        drawn = fourier.draw_frequencies(
            discretizer.kernel, discretizer.scale, discretizer.dimension, count, request.seed or 0
        )
        basis = dict(zip(("frequencies", "amplitudes"), drawn, strict=True))
    seconds = 3e-9 * workload.shapes * workload.atoms * count
    lift = partial(fourier.lift, basis["frequencies"], basis["amplitudes"])
    plan = plan_for(workload, lift, [], Cost(seconds, 8 * dim, seconds))
    return lift_members(collection, resources, plan, precision.quadrature, dim)[0], basis
