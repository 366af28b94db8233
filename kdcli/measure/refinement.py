"""Holding a result to tol: run, check the bound, and run again more finely if it missed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines import planning
from kdcli.engines.accuracy import ROUNDING, ErrorTerms, Precision
from kdcli.engines.planning.plans import Plan
from kdcli.engines.space import SourceMaker
from kdcli.engines.workload import Workload
from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import BUILT_IN
from kdcli.prepare.collection import Collection
from kdcli.prepare.discretizer import Discretizer
from kdcli.runtime.memory import show_size
from kdcli.settings import Settings

_MOST_RUNS = 5
# Where expansions keep missing, the direct sum is tried, unless it would take minutes.
_FEW_ATOMS = 1e5
# The direct sum is given up once its rounding alone takes this part of tol.
_MOST_ROUNDING = 0.7
# A bound past this share of the norm means that the norm itself is lost.
_HOPELESS = 0.05
# Reading a shape, and later its chunks of atoms, add half as much again as the shape.
_READING_AND_CHUNKS = 1.5

Result = TypeVar("Result")


class Unreachable(KdcliError):
    """No engine can keep tol for a pair."""


class Miss(NamedTuple):
    """A pair whose bound is past tol."""

    names: str
    squared: float  # D²
    errors: ErrorTerms  # of the two shapes
    workload: Workload
    engine: str | None  # the one that ran, or None if no other could
    fatal: bool = True  # or else the caller can mend the last result pair by pair
    advice: str = ""


@dataclass(frozen=True)
class Attempt:
    collection: Collection
    precision: Precision
    engine: str
    misses: int = 0

    @classmethod
    def first(cls, collection: Collection, separation: float) -> "Attempt":
        """`separation` is a guess at D over the norm."""
        _require_room(collection)
        return cls(collection, collection.first_precision(separation), collection.settings.engine)

    def sources(self) -> list[SourceMaker]:
        make, members = self.collection.discretizer.source, self.collection.members
        return [partial(make, member, self.precision.quadrature) for member in members]

    def band_workload(self, pairs: float) -> Workload:
        workload = self.collection.sampled_workload(self.precision.quadrature, pairs)
        return replace(workload, in_bands=True)

    def plan(self, workload: Workload) -> Plan:
        how = self.collection.discretizer
        try:
            return planning.plan(
                how.kernel, how.sigma, self.precision, workload, self.engine, how.resolution
            )
        except KdcliError:
            if self.engine == how.settings.engine:
                raise
            raise _NoPlan from None


class _NoPlan(Exception):
    """The engine that was turned to after a miss cannot take the job."""


def hold_to_tol(attempt: Attempt, run: Callable[[Attempt], tuple[Result, Miss | None]]) -> Result:
    """The result of the first run that reports no miss, from this attempt on."""
    (result, miss), finest_kept = run(attempt), math.inf
    while miss:
        norm = max(miss.errors.pair_norm(miss.squared), 1e-300)
        finest_kept = min(finest_kept, miss.errors.pair_bound(miss.squared) / norm)
        engine = _next_engine(attempt, miss, norm)
        if not engine or attempt.misses + 1 >= _MOST_RUNS:
            break
        finer = attempt.collection.discretizer.after_miss(miss.squared, miss.errors)
        shown = miss.errors.gross.mean() / norm, abs(miss.squared) ** 0.5 / norm
        collection = replace(attempt.collection, discretizer=finer)
        attempt = Attempt(
            collection, attempt.precision.after_miss(*shown), engine, attempt.misses + 1
        )
        try:
            result, miss = run(attempt)
        except _NoPlan:
            break
    if miss and miss.fatal:
        raise _failure(attempt.collection.settings, miss, finest_kept)
    return result


def _require_room(collection: Collection) -> None:
    """Atoms come in chunks, but the files in hand must fit whole: a pair's two, or else one."""
    summaries = [m.summary for m in collection.members if isinstance(m.source, Path)]
    # A mesh has half as many vertices as faces. Each cell also takes 6 bytes while it is sorted.
    sizes = sorted(
        s.count * (8 * (s.order + 1) + 8 * s.dimension / max(s.order, 1) + 6) for s in summaries
    )
    size = _READING_AND_CHUNKS * sum(sizes if len(collection.members) == 2 else sizes[-1:])
    if (excess := size - collection.discretizer.memory) > 0:
        raise KdcliError(
            f"these shapes take about {show_size(excess)} more than the memory budget; "
            "raise `--max-memory`"
        )


def _next_engine(attempt: Attempt, miss: Miss, norm: float) -> str | None:
    """None if nothing is left to try."""
    auto = attempt.engine == "auto"
    if miss.engine == "direct":
        floor = miss.errors._replace(shift=np.zeros(2), root=ROUNDING**0.5 * miss.errors.gross)
        if floor.pair_bound(miss.squared) > _MOST_ROUNDING * attempt.precision.tol * norm:
            kernel = attempt.collection.discretizer.kernel
            return "expansion" if auto and planning.can_expand(kernel, miss.workload) else None
    elif miss.engine and auto and attempt.misses == _MOST_RUNS - 3:
        return "direct" if miss.workload.atoms < _FEW_ATOMS else "auto"
    return attempt.engine


def _failure(settings: Settings, miss: Miss, finest_kept: float) -> Unreachable:
    opening = f"`--tol {settings.tol:g}` cannot be kept for {miss.names}"
    if finest_kept > _HOPELESS:
        return Unreachable(
            f"{opening}: their weights cancel to a norm of almost 0; "
            "use a narrower σ, or `--as varifold` if faces are stored in both directions"
        )
    cause = "because of rounding" if miss.engine else "whose weights nearly cancel"
    advice = (
        ", or use `--engine auto`" if miss.engine and settings.engine != "auto" else miss.advice
    )
    return Unreachable(f"{opening}, {cause}; `--tol {2 * finest_kept:.0e}` can be kept{advice}")


def settle_signs(discretizer: Discretizer, squared: Floats, bounds: Floats | float) -> Floats:
    """A negative D² within its own error is 0. Beyond that it stays, for the caller to report."""
    if not np.isfinite(squared).all():
        raise KdcliError(
            f"the kernel {discretizer.kernel.name!r} is not finite between some of the points"
        )
    rounding = (squared < 0) & (discretizer.kernel.definite | (-squared <= (2 * bounds) ** 2))
    return np.where(rounding, 0.0, squared)


def negative_error(kernel: str, squared: float, first: str, second: str) -> KdcliError:
    return KdcliError(
        f"D² = {squared:.6g} between {first} and {second}: the kernel {kernel!r} is not positive "
        f"definite, so there is no distance; see `kdcli check-kernel`, or print D² with `--squared`"
    )


def has_inner_product(kernel: str) -> bool:
    """A kernel that is only conditionally definite gives distances, but no κ or cosine."""
    return kernel not in BUILT_IN or not BUILT_IN[kernel].conditional
