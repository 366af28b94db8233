"""A plan, and the choices that it is made from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kdcli.engines.accuracy import Loss
from kdcli.engines.features import Features, LiftingMap
from kdcli.engines.planning.costs import Cost
from kdcli.engines.term import AnyTerm
from kdcli.engines.workload import Workload


@dataclass(frozen=True)
class Plan:
    workload: Workload
    engine: str
    terms: list[AnyTerm]
    losses: list[Loss]
    cost: Cost
    band_size: float  # the bytes of each shape that stay in memory until its band is full
    positive: bool  # whether κ(P, P) is the gross norm of positive weights
    largest: float | None = None  # of several terms: the most bytes that one makes of a shape


class Choice(NamedTuple):
    """A way to sum a part of a kernel, which is made only once it is chosen.

    `make` gives a term, or a lifting map to join the others, or None if the part is left out.
    """

    cost: Cost
    make: Callable[[], tuple[AnyTerm | LiftingMap | None, list[Loss]]]


class Choices(NamedTuple):
    parts: list[Choice]
    seconds: float

    def plan(self, workload: Workload) -> Plan:
        """All the lifting maps become one term, so that they share one matrix product."""
        terms: list[AnyTerm] = []
        losses: list[Loss] = []
        maps, band_size, largest = [], 0.0, 0.0
        for cost, make in self.parts:
            part, lost = make()
            losses += lost
            if callable(part):
                maps.append(part)
                band_size += cost.size
            elif part:
                terms.append(part)
                largest = max(largest, cost.size)
                band_size += 0 if part.spills_each_shape else cost.size
        _, size, lifting = np.sum([choice.cost for choice in self.parts], axis=0).tolist()
        return Plan(
            workload,
            engine="expansion",
            terms=[*terms, Features(maps)] if maps else terms,
            losses=losses,
            cost=Cost(self.seconds, size, lifting),
            band_size=band_size,
            positive=len(losses) == 1,
            largest=max(largest, band_size),
        )
