"""A plan, and the choices that it is made from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kdcli.engines.accuracy import Loss
from kdcli.engines.features import Features, LiftingMap
from kdcli.engines.gauss.lattice import Lattice
from kdcli.engines.gauss.slabs import COARSE_ROUNDING
from kdcli.engines.planning.costs import RATES, Cost
from kdcli.engines.term import AnyTerm
from kdcli.engines.workload import Workload
from kdcli.runtime.memory import Workspace

# Where a product takes this long, float32 may add this part to the error that D² is allowed.
_SECONDS_FOR_SINGLE, _FAINT_PART = 0.5, 0.25


@dataclass(frozen=True)
class Plan:
    engine: str
    terms: list[AnyTerm]
    losses: list[Loss]
    cost: Cost
    band_size: float  # the bytes of each shape that stay in memory until its band is full
    positive: bool  # whether κ(P, P) is the gross norm of positive weights
    rough_norm: tuple[Lattice, Loss] | None = None  # for a pair whose terms give D but no κ
    largest: float | None = None  # of several terms: the most bytes that one makes of a shape


class Choice(NamedTuple):
    """A way to sum a part of a kernel, or to leave it out. It is made only once chosen."""

    cost: Cost
    make: Callable[[], tuple[AnyTerm | LiftingMap | None, list[Loss]]]


class Choices(NamedTuple):
    parts: list[Choice]
    seconds: float
    rough_norm: tuple[Lattice, Loss] | None = None

    def plan(self, workload: Workload, squared: float) -> Plan:
        """All the lifting maps become one term, so that they share one matrix product."""
        terms: list[AnyTerm] = []
        losses: list[Loss] = []
        maps, band_size, largest = [], 0.0, 0.0
        idle: list[Workspace] = []
        for cost, make in self.parts:
            part, lost = make()
            losses += lost
            if callable(part):
                maps.append(part)
                band_size += cost.size
            elif part:
                terms.append(replace(part, idle=idle) if isinstance(part, Lattice) else part)
                largest = max(largest, cost.size)
                band_size += 0 if part.spills_each_shape else cost.size
        _, size, lifting = np.sum([choice.cost for choice in self.parts], axis=0).tolist()
        faint = 0.0
        if workload.pairs * size / 8 * RATES.product > _SECONDS_FOR_SINGLE and maps:
            # Both a b and the two squares are rounded.
            faint = min(_FAINT_PART * squared / (2 * COARSE_ROUNDING), 1)
            losses = [
                loss._replace(squared=loss.squared + 2 * COARSE_ROUNDING * faint) for loss in losses
            ]
        return Plan(
            engine="expansion",
            terms=[*terms, Features(maps, faint)] if maps else terms,
            losses=losses,
            cost=Cost(self.seconds, size, lifting),
            band_size=band_size,
            positive=len(losses) == 1 and not self.rough_norm,
            rough_norm=self.rough_norm,
            largest=max(largest, band_size),
        )
