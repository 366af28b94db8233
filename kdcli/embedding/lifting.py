"""The members' vectors under one lifting map."""

from functools import partial

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import Loss
from kdcli.engines.features import Features, LiftingMap
from kdcli.engines.planning.costs import Cost
from kdcli.engines.planning.plans import Plan
from kdcli.engines.space import lift_all
from kdcli.engines.workload import Workload
from kdcli.errors import KdcliError
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources
from kdcli.runtime.memory import show_size


def require_room(collection: Collection, dim: float, way_out: str) -> None:
    size = 8 * dim * (len(collection.members) + 8)
    if size > collection.discretizer.memory / 2:
        raise KdcliError(
            f"the embedding would have about {dim:.3g} dimensions and take {show_size(size)}, "
            f"which is past the memory budget; {way_out}"
        )


def lift_members(
    collection: Collection,
    resources: Resources,
    plan: Plan,
    workload: Workload,
    error: float,
    dim: int,
) -> tuple[Floats, Floats]:
    """The features, and the gross sizes."""
    sources = [
        partial(collection.discretizer.source, member, error) for member in collection.members
    ]
    features, sizes = np.zeros((len(sources), dim)), []
    for ([slabs], gross), row in zip(
        lift_all(plan, sources, resources.workers, workload), features, strict=True
    ):
        vector = np.concatenate(slabs)
        row[: len(vector)] = vector[:dim]
        sizes.append(gross)
    return features, np.array(sizes)


def plan_for(lift: LiftingMap, losses: list[Loss], cost: Cost) -> Plan:
    return Plan("expansion", [Features([lift])], losses, cost, cost.size, bool(losses))
