"""The distance between two shapes: D² = κ(P,P) + κ(Q,Q) - 2 κ(P,Q)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import cosines_of, keeps, scaled_to_cosines
from kdcli.engines.space import PairSums, sum_pair
from kdcli.engines.workload import Sample
from kdcli.measure.refinement import (
    Attempt,
    Miss,
    has_inner_product,
    hold_to_tol,
    negative_error,
    settle_signs,
)
from kdcli.prepare.collection import Collection
from kdcli.prepare.directions import opposed_pair
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.members import Member
from kdcli.runtime.workers import SERIAL, Workers
from kdcli.shapes.atoms import AtomSource

# A first guess at D over the norm, below that of most pairs. It steers speed, never accuracy.
_USUAL_SEPARATION = 0.07
_CELLS_FOR_THREADS = 4000


class Comparison(NamedTuple):
    """One pair at one σ. Beside an empty shape, D is the other's norm and the cosine 0."""

    a: str
    b: str
    distance: float  # NaN where D² is negative
    cosine: float | None  # None under a kernel that has none, or if both shapes are empty
    norm_a: float
    norm_b: float
    sigma: float | None
    squared_distance: float
    kappa_aa: float
    kappa_bb: float
    kappa_ab: float
    error_bound: float
    mirrored: bool  # whether alignment took the second shape's mirror image
    transform: Floats | None  # under alignment: from the second shape to the first
    settings: dict[str, Any]
    case: str | None = None
    region: str | None = None
    # For label maps:
    dice: float | None = None
    false_parts: int | None = None
    missed_parts: int | None = None
    # If they were asked for:
    hausdorff: float | None = None
    hd95: float | None = None
    mean_distance: float | None = None
    surface_dice: float | None = None

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        sums: Sequence[float],
        error_bound: float,
        settings: dict[str, Any],
        transform: Floats | None = None,
    ) -> "Comparison":
        """`sums` are κ(a, a), κ(b, b), κ(a, b) and D²."""
        aa, bb, ab, squared = sums
        cosine = scaled_to_cosines(*np.array([[ab], [squared], [aa], [bb]])).item()
        cosine = 0.0 if max(aa, bb) > 0 == min(aa, bb) else cosine
        return cls(
            *(names[0], names[1], math.sqrt(squared) if squared >= 0 else math.nan),
            cosine if has_inner_product(settings["kernel"]) and not math.isnan(cosine) else None,
            *(math.sqrt(abs(aa)), math.sqrt(abs(bb)), settings["sigma"], squared, aa, bb, ab),
            error_bound,
            mirrored=transform is not None and bool(np.linalg.det(transform) < 0),
            transform=transform,
            settings=settings,
        )

    @property
    def norm(self) -> float:
        """The larger one, which tol is a share of."""
        return max(self.norm_a, self.norm_b)

    def value(self, squared: bool = False) -> float:
        """D², or else D, which must then exist."""
        if self.squared_distance < 0 and not squared:
            raise negative_error(self.settings["kernel"], self.squared_distance, self.a, self.b)
        return self.squared_distance if squared else self.distance

    def __repr__(self) -> str:
        facts = {"distance": self.distance, "cosine": self.cosine, "σ": self.sigma}
        known = (f"{name} {value:.4g}" for name, value in facts.items() if value is not None)
        return f"<Comparison {self.a}, {self.b}: {', '.join(known)}>"


def measure_pair(
    pair: Collection, workers: Workers, separation: float = _USUAL_SEPARATION
) -> Comparison:
    """`separation` is a guess at D over the norm. A guess too high costs a second run."""
    run = partial(_run, workers)
    (errors, cross, squared), engine = hold_to_tol(Attempt.first(pair, separation), run)
    (aa, bb), (first, second) = errors.self_kappa.tolist(), pair.members
    if squared > aa + bb:  # Otherwise the cosine is not negative.
        cosines = cosines_of(np.array([[squared]]), *np.maximum([[aa], [bb]], 1e-300))
        if fault := opposed_pair([first], [second], cosines, pair.settings):
            raise fault
    bound = errors.pair_bound(squared) + float(pair.stored_errors @ errors.norms)
    if pair.identical[1] == 0:
        cross, bound = aa, 0.0
    transform = None if pair.settings.align == "none" else second.transform_to(first)
    settings = pair.report() | {"engine": engine}
    return Comparison.of(pair.labels, (aa, bb, cross, squared), bound, settings, transform)


def _run(workers: Workers, attempt: Attempt) -> tuple[tuple[PairSums, str], Miss | None]:
    pair, precision = attempt.collection, attempt.precision
    small = sum(member.summary.count for member in pair.members) < _CELLS_FOR_THREADS
    tasks = [partial(_open, pair.discretizer, m, precision.quadrature) for m in pair.members]
    (a, a_sample), (b, b_sample) = (SERIAL if small else workers.local).stream(tasks)
    workload = pair.workload([a_sample, b_sample], (a_sample.atoms + b_sample.atoms) / 2, 1)
    plan = attempt.plan(workload)
    errors, cross, squared = sum_pair(plan, a, b, precision, workers)
    errors, miss = pair.discretizer.with_roughness(errors, pair.members, squared), None
    if pair.identical[1] == 0:
        squared = 0.0
    elif not keeps(precision.tol, squared, errors):
        miss = Miss(
            " and ".join(m.name for m in pair.members), squared, errors, workload, plan.engine
        )
    settled = settle_signs(pair.discretizer, np.array(squared), errors.pair_bound(squared)).item()
    return (PairSums(errors, cross, settled), plan.engine), miss


def _open(discretizer: Discretizer, member: Member, error: float) -> tuple[AtomSource, Sample]:
    source = discretizer.source(member, error)
    if atoms := source.only_chunk:
        return source, Sample(atoms.positions, len(atoms.positions))
    # The member's file is not read a second time.
    return source, discretizer.sample(replace(member, source=source.shape, motion=None), error)
