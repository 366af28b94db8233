"""The members' vectors under one map: random Fourier features, or the Gaussian's eigenfunctions."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from kdcli.arrays import Floats
from kdcli.embedding.request import Request
from kdcli.embedding.stored import Embedding
from kdcli.engines.accuracy import FINEST_SHARE, Loss, Part, error_terms
from kdcli.engines.features import Features, LiftingMap
from kdcli.engines.gauss import fourier, mercer
from kdcli.engines.gauss.dense import Projection, three_extents
from kdcli.engines.planning.costs import Cost
from kdcli.engines.planning.gaussians import best_side
from kdcli.engines.planning.plans import Plan
from kdcli.engines.space import lift_all
from kdcli.engines.workload import Workload
from kdcli.errors import KdcliError
from kdcli.measure.refinement import Attempt, Miss, hold_to_tol
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources
from kdcli.runtime.memory import show_size

FOURIER_DIM = 4096
# Far below the error of random features.
_FOURIER_TOL = 1e-3

# A Mercer basis may lose this part of tol for each shape: two shapes then take a quarter of it.
_BASIS_PART = 1 / 8
# A stored basis is finer than its own shapes need, for later ones whose weights cancel more.
_HEADROOM = 4
# A closed current cancels in proportion to σ once that passes this share of the box's diagonal.
_WIDE = 0.25
_WAYS_OUT = "use a wider σ, `--method pca` or fourier, or `kdcli matrix` on the shapes"

FeaturesAndBasis = tuple[Floats, dict[str, np.ndarray]]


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


def mercer_features(
    collection: Collection, resources: Resources, request: Request, like: Embedding | None
) -> FeaturesAndBasis:
    """The features, and the arrays that store their basis."""
    box = _box(collection, request)
    _check_inside(collection, box, like)
    return hold_to_tol(
        Attempt.first(collection, 1.0), partial(_run, resources, box, request.dim, like)
    )


def _run(
    resources: Resources, box: Floats, dim: int | None, like: Embedding | None, attempt: Attempt
) -> tuple[FeaturesAndBasis, Miss | None]:
    collection = attempt.collection
    precision = attempt.precision
    workload = attempt.band_workload(0)
    sigma, tol = collection.discretizer.sigma, precision.tol
    low, high = (box - collection.discretizer.origin[:, None]).T
    if like:
        basis = _stored_basis(like, low, high, sigma)
    else:
        # At first this depends on no shape, so that runs with one box, σ and tol share one basis.
        cancellation = max(sigma / _WIDE / math.hypot(*(high - low), 1e-300), 1)
        error = _BASIS_PART * tol / _HEADROOM / cancellation
        error = min(error, precision.feature / 2) if attempt.misses else error
        basis = _new_basis(
            collection, low, high, max(error, FINEST_SHARE / 2), dim, workload.channels
        )
    size = min(len(basis.triples) * workload.channels, dim or 1 << 62)
    require_room(collection, size, f"give `--dim`, {_WAYS_OUT}")
    extents = three_extents(low, high, sigma)
    part = Part(sigma, 1.0, precision.feature, basis.error**2)
    cost, side = best_side(workload, part, extents, single=False)
    losses = [Loss(sigma, 1.0, math.hypot(precision.feature, basis.error), 0.0)]
    lift = Projection(basis.grid(side, precision.feature), basis.triples)
    plan = plan_for(workload, lift, losses, cost)
    features, sizes = lift_members(collection, resources, plan, precision.quadrature, size)
    arrays: dict[str, np.ndarray] = {f"factor{n}": factor for n, factor in enumerate(basis.factors)}
    arrays |= {"box": box, "triples": basis.triples, "error": np.array(basis.error)}

    own = np.einsum("ij,ij->i", features, features)
    errors = error_terms(own, sizes, losses, precision.quadrature_loss)
    # Only a pair's larger norm counts, so the very smallest one never does.
    second_least = np.sort(np.append(own, like.kappas.min() if like else []))[:2].max()
    errors = errors._replace(self_kappa=np.maximum(own, second_least))
    shares = 2 * errors.shift / np.maximum(errors.norms, 1e-300)
    # A basis cut short by --dim promises nothing.
    if shares.max() <= tol or (dim and basis.error > _BASIS_PART * tol):
        return (features, arrays), None
    # The worst pair to come is the worst shape and another like it.
    worst = int(shares.argmax())
    name, pair = collection.members[worst].name, errors.take([worst, worst])
    advice = f", or embed it together with the shapes of {like.name}" if like else ""
    return (features, arrays), Miss(
        name, errors.self_kappa[worst], pair, workload, None, advice=advice
    )


def _new_basis(
    collection: Collection, low: Floats, high: Floats, error: float, dim: int | None, channels: int
) -> mercer.Basis:
    sigma = collection.discretizer.sigma
    extents = three_extents(low, high, sigma)
    estimate = mercer.size_estimate(extents, error) * channels
    require_room(collection, min(estimate, dim or math.inf), _WAYS_OUT)
    if not mercer.is_feasible(extents, error):
        raise KdcliError(f"a box {extents.max():.3g} σ long has no small basis; {_WAYS_OUT}")
    return mercer.mercer_basis(low, high, sigma, error, dim and -(-dim // channels))


def _stored_basis(like: Embedding, low: Floats, high: Floats, sigma: float) -> mercer.Basis:
    factors = tuple(like.basis[f"factor{axis}"] for axis in range(3))
    triples = np.ascontiguousarray(like.basis["triples"], np.int64)
    return mercer.Basis(low, high, sigma, factors, triples, like.basis["error"].item())


def _box(collection: Collection, request: Request) -> Floats:
    """(d, 2), in the files' coordinates after any alignment."""
    discretizer = collection.discretizer
    if request.box is not None:
        return np.broadcast_to(request.box, (discretizer.dimension, 2)).copy()
    low, high = collection.boxes[:, 0].min(axis=0), collection.boxes[:, 1].max(axis=0)
    sigma, origin = discretizer.sigma, discretizer.origin
    return np.column_stack([low - sigma + origin, high + sigma + origin])


def _check_inside(collection: Collection, box: Floats, like: Embedding | None) -> None:
    boxes, discretizer = collection.boxes, collection.discretizer
    low, high = (box - discretizer.origin[:, None]).T
    outside = np.flatnonzero(((boxes[:, 0] < low) | (boxes[:, 1] > high)).any(axis=1))
    if len(outside):
        both = np.hstack([_box(collection, Request()), box])
        wider = np.column_stack([both.min(axis=1), both.max(axis=1)])
        digits = 4 + max(int(math.log10(np.abs(wider).max() / discretizer.sigma)), 0)
        ranges = ",".join(f"{a:.{digits}g}:{b:.{digits}g}" for a, b in wider)
        others = f" and {len(outside) - 1} more lie" if len(outside) > 1 else " lies"
        raise KdcliError(
            f"{collection.members[outside[0]].name}{others} outside the box"
            f"{f' of {like.name}; make the basis again' if like else '; try again'} with "
            f"`--box={ranges}`, or with `--method fourier`, which has no box"
        )
