"""One vector for each shape: Mercer's eigenfunctions, random Fourier features, or principal axes."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kdcli.analysis.collection import Collection, Frame, gather, note_if_apart
from kdcli.analysis.members import Input
from kdcli.analysis.pair import measure_pair
from kdcli.analysis.principal import principal_coordinates, squared_matrix
from kdcli.analysis.refinement import Unreachable
from kdcli.analysis.settings import Resources, Settings, whole_number
from kdcli.analysis.stored import METHODS, Embedding, check_alike, inherit
from kdcli.analysis.table import measure_table
from kdcli.arrays import Floats
from kdcli.engines import fourier, mercer
from kdcli.engines.accuracy import Loss, margins
from kdcli.engines.costs import Cost
from kdcli.engines.dense import project, three_extents
from kdcli.engines.features import Features, squared_distances
from kdcli.engines.planning import Plan, best_side
from kdcli.engines.space import lift_all
from kdcli.engines.workload import Workload
from kdcli.errors import KdcliError
from kdcli.kernels.catalogue import GAUSSIAN
from kdcli.runtime.memory import show_size
from kdcli.shapes.atoms import Atoms

FOURIER_DIM = 4096
_SAMPLED_PAIRS = 8
# A stored basis is finer than its own shapes need, for later ones whose weights cancel more.
_HEADROOM = 4
# Far below the error of random features.
_FOURIER_TOL = 1e-3


@dataclass(frozen=True)
class Request:
    method: str | None = None
    dim: int | None = None
    seed: int | None = None
    box: Any = None  # (low, high) for every axis, or a row of them for each

    def checked(self) -> "Request":
        if self.method is not None and self.method not in METHODS:
            raise KdcliError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        box = None if self.box is None else np.atleast_2d(np.asarray(self.box, np.float64))
        if box is not None and not (
            box.shape[1:] == (2,) and (np.abs(box) < 1e50).all() and (box[:, 0] <= box[:, 1]).all()
        ):
            raise KdcliError("--box takes a finite LOW:HIGH for each axis, with LOW at most HIGH")
        dim = None if self.dim is None else whole_number("--dim", self.dim, 1)
        seed = None if self.seed is None else whole_number("--seed", self.seed, 0)
        return Request(self.method, dim, seed, box)


def embed_shapes(
    inputs: Sequence[Input],
    settings: Settings,
    at: Resources,
    request: Request,
    like: Embedding | None = None,
) -> Embedding:
    frame = Frame(len(request.box)) if request.box is not None and len(request.box) > 1 else None
    if like:
        check_request(request, like)
        settings, frame = inherit(settings, like), like.frame
    collection = gather([inputs], settings, at, frame)
    note_if_apart(collection)
    recipe = collection.recipe
    method = like.method if like else _choose_method(request, collection)
    if method == "pca":
        features, kappas, error = _pca(collection, at, request.dim)
        basis: dict[str, np.ndarray] = {}
    else:
        features, basis = (_mercer if method == "mercer" else _fourier)(
            collection, at, request, like
        )
        kappas, error = (
            np.einsum("ij,ij->i", features, features),
            _sampled_error(collection, features, at),
        )
    reference = collection.reference and collection.reference.shape(
        recipe.settings, recipe.dimension
    )
    first = collection.members[0]
    embedding = Embedding(
        features=features,
        labels=[member.label for member in collection.members],
        method=method,
        settings=like.settings
        if like
        else collection.report() | ({"seed": request.seed or 0} if method == "fourier" else {}),
        error=error,
        kappas=kappas,
        windings=np.array([member.summary.directions.winding for member in collection.members]),
        paths=[
            Path(member.name).as_posix() if member.stamp else "" for member in collection.members
        ],
        order=first.summary.order,
        total=recipe.total(first),
        basis=basis,
        frame=Frame(recipe.dimension, recipe.origin, recipe.size, reference),
        name=first.name,
    )
    if like:
        check_alike(like, embedding)
    return embedding


def check_request(request: Request, like: Embedding) -> None:
    if like.method == "pca":
        raise KdcliError(
            f"{like.name} was made with --method pca, whose axes span only its own shapes; "
            "embed them again with --method mercer or fourier, or use the shape files"
        )
    theirs = {
        "method": like.method,
        "dim": like.shape[1],
        "seed": like.settings.get("seed"),
        "box": like.basis.get("box"),
    }
    for name, stored in theirs.items():
        asked = getattr(request, name)
        if asked is not None and not np.array_equal(asked, stored):
            raise KdcliError(f"--{name} conflicts with the basis of {like.name}; drop the option")


def _choose_method(request: Request, collection: Collection) -> str:
    kernel, dimension = collection.recipe.kernel, collection.recipe.dimension
    applies = {
        "mercer": kernel == GAUSSIAN and dimension <= 3,
        "fourier": kernel == GAUSSIAN or kernel.mixing,
        "pca": True,
    }
    usable = [method for method in METHODS if applies[method]]
    method = request.method or usable[0]
    if method not in usable:
        raise KdcliError(
            f"--method {method} does not apply to the kernel {kernel.name!r} in {dimension}-D; "
            f"use --method {' or '.join(usable)}"
        )
    if request.box is not None and method != "mercer":
        raise KdcliError(f"--box goes with --method mercer; {method} needs no box")
    return method


def _require_room(collection: Collection, dim: float, way_out: str) -> None:
    size = 8 * dim * (len(collection.members) + 8)
    if size > collection.recipe.memory / 2:
        raise KdcliError(
            f"the embedding would have about {dim:.3g} dimensions and take {show_size(size)}, "
            f"which is past the memory budget; {way_out}"
        )


def _lifted(
    collection: Collection, at: Resources, plan: Plan, load: Workload, error: float, dim: int
) -> tuple[Floats, Floats]:
    """The features, and the gross sizes."""
    sources = [partial(collection.recipe.atoms, member, error) for member in collection.members]
    features, sizes = np.zeros((len(sources), dim)), []
    for ([vector], gross), row in zip(
        lift_all(plan, sources, at.workers, load), features, strict=True
    ):
        row[: len(vector)] = vector[:dim]
        sizes.append(gross)
    return features, np.array(sizes)


def _plan(lift: Callable[[Atoms], Floats], losses: list[Loss], cost: Cost) -> Plan:
    return Plan("expansion", [Features([lift])], losses, cost, cost.size, bool(losses))


def _mercer(
    collection: Collection, at: Resources, request: Request, like: Embedding | None
) -> tuple[Floats, dict[str, np.ndarray]]:
    recipe, sigma, tol = collection.recipe, collection.recipe.sigma, collection.settings.tol
    box = like.basis["box"] if like else _box(collection, request)
    low, high = (box - recipe.origin[:, None]).T
    _check_inside(collection, low, high, box, like)
    extents = three_extents(low, high, sigma)
    precision = collection.first_precision(1.0)
    dim = like.shape[1] if like else request.dim
    way_out = "use a wider σ, --dim, --method pca or --method fourier, or `kdcli matrix` itself"
    # Runs with one box, σ and tol must arrive at one basis.
    basis_error = tol / 8 / _HEADROOM / max(sigma / math.hypot(*(high - low), 1e-300) * 4, 1)
    for _ in range(4):
        basis_error = max(basis_error, 1e-14)
        load = collection.sampled_workload(precision.quadrature, 0)
        if like:
            factors = tuple(like.basis[f"factor{axis}"] for axis in range(3))
            basis = mercer.Basis(
                low, high, sigma, factors, like.basis["triples"], like.basis["error"].item()
            )
        else:
            estimate = mercer.size_estimate(extents, basis_error) * load.channels
            _require_room(collection, min(estimate, dim or math.inf), way_out)
            if not mercer.is_feasible(extents, basis_error):
                raise KdcliError(
                    f"the box is {extents.max():.3g} σ long, too long for a Mercer basis; {way_out.replace(' --dim,', '')}"
                )
            basis = mercer.mercer_basis(
                low, high, sigma, basis_error, dim and -(-dim // load.channels)
            )
        size = min(len(basis.triples) * load.channels, dim or 1 << 62)
        _require_room(collection, size, way_out)
        cost, side = best_side(load, sigma, extents, precision.feature, min(basis.error, 0.01))
        # A basis cut short by --dim promises nothing.
        whole = basis.error < tol / 8
        losses = [Loss(sigma, 1.0, math.hypot(precision.feature, basis.error * whole), 0.0)]
        plan = _plan(
            partial(project, basis.grid(side, precision.feature), basis.triples), losses, cost
        )
        features, sizes = _lifted(collection, at, plan, load, precision.quadrature, size)
        bounds = margins(
            np.einsum("ij,ij->i", features, features),
            sizes,
            losses,
            precision.quadrature * precision.integrates,
        )
        # Only a pair's larger norm counts, so the very smallest one never does.
        norms = np.sort(np.sqrt(np.append(bounds.own, like.kappas.min() if like else [])))
        shares = 2 * bounds.shift / np.maximum(bounds.norms, max(norms[:2].max(), 1e-300))
        if shares.max() <= tol or not whole:
            arrays = {f"factor{axis}": factor for axis, factor in enumerate(basis.factors)}
            return features, arrays | {
                "box": box,
                "triples": basis.triples,
                "error": np.array(basis.error),
            }
        cancellation = shares.max() / tol * precision.cancellation
        precision = precision.after_miss(cancellation, 1.0)
        basis_error = min(basis_error, precision.feature / 2)
    raise Unreachable(
        f"--tol {tol:g} cannot be kept for {collection.members[shares.argmax()].name}, whose weights "
        f"nearly cancel; {2 * shares.max():.0e} can be kept"
        + (f", or embed it together with the shapes of {like.name}" if like else "")
    )


def _box(collection: Collection, request: Request) -> Floats:
    """(d, 2), in the files' coordinates after any alignment."""
    recipe = collection.recipe
    if request.box is not None:
        return np.broadcast_to(request.box, (recipe.dimension, 2)).copy()
    low, high = collection.boxes[:, 0].min(axis=0), collection.boxes[:, 1].max(axis=0)
    return np.stack([low - recipe.sigma, high + recipe.sigma], axis=1) + recipe.origin[:, None]


def _check_inside(
    collection: Collection, low: Floats, high: Floats, box: Floats, like: Embedding | None
) -> None:
    boxes = collection.boxes
    outside = np.flatnonzero(((boxes[:, 0] < low) | (boxes[:, 1] > high)).any(axis=1))
    if len(outside):
        recipe = collection.recipe
        wider = _box(collection, Request())
        wider = np.stack(
            [np.minimum(wider[:, 0], box[:, 0]), np.maximum(wider[:, 1], box[:, 1])], axis=1
        )
        digits = 4 + max(int(math.log10(np.abs(wider).max() / recipe.sigma)), 0)
        ranges = ",".join(f"{a:.{digits}g}:{b:.{digits}g}" for a, b in wider)
        others = f" and {len(outside) - 1} more lie" if len(outside) > 1 else " lies"
        raise KdcliError(
            f"{collection.members[outside[0]].name}{others} outside the box"
            f"{f' of {like.name}; make the basis again' if like else '; try again'} with "
            f"--box={ranges}, or with --method fourier, which has no box"
        )


def _fourier(
    collection: Collection, at: Resources, request: Request, like: Embedding | None
) -> tuple[Floats, dict[str, np.ndarray]]:
    recipe = collection.recipe
    precision = replace(collection.first_precision(1.0), tol=max(recipe.settings.tol, _FOURIER_TOL))
    load = collection.sampled_workload(precision.quadrature, 0)
    dim = like.shape[1] if like else request.dim or max(FOURIER_DIM, 256 * load.channels)
    count = dim // (2 * load.channels)
    if not count:
        raise KdcliError(f"random features of these shapes need --dim {2 * load.channels} or more")
    _require_room(collection, dim + count * recipe.dimension / 4, "use a smaller --dim")
    if like:
        basis = like.basis
    else:
        drawn = fourier.draw_frequencies(
            recipe.kernel, recipe.scale, recipe.dimension, count, request.seed or 0
        )
        basis = dict(zip(("frequencies", "amplitudes"), drawn, strict=True))
    seconds = 3e-9 * load.shapes * load.atoms * count
    lift = partial(fourier.lift, basis["frequencies"], basis["amplitudes"])
    plan = _plan(lift, [], Cost(seconds, 8 * dim, seconds))
    return _lifted(collection, at, plan, load, precision.quadrature, dim)[0], basis


def _pca(collection: Collection, at: Resources, dim: int | None) -> tuple[Floats, Floats, float]:
    table, tol = measure_table(collection, at), collection.settings.tol
    squared = squared_matrix(table)
    points = principal_coordinates(squared, dim, collection.settings.kernel)
    norms, distances = table.space.margins.norms, np.sqrt(squared, out=squared)
    gaps = np.abs(np.sqrt(squared_distances(points, points)) - distances)
    error = float((gaps / np.maximum(np.maximum.outer(norms, norms), distances / 2 + 1e-300)).max())
    if error > tol and points.shape[1] >= len(points) - 1:
        raise Unreachable(
            f"principal axes cannot keep --tol {tol:g} for these shapes, because of rounding; "
            f"--tol {2 * error:.0e} can be kept"
        )
    return points, table.space.margins.own, error


def _sampled_error(collection: Collection, features: Floats, at: Resources) -> float:
    """Row distances against the engines' own, as a share of the norm. One shape checks its norm."""
    count, errors = len(features), [0.0]
    firsts = np.linspace(0, count - 1, min(count - 1, _SAMPLED_PAIRS) or 1, endpoint=False).astype(
        int
    )
    for n, i in enumerate(firsts.tolist()):
        j = (i + 1 + n % 2 * (count // 2 - 1)) % count
        with suppress(Unreachable):
            exact = measure_pair(collection.only(i, j), at.workers)
            if i == j:
                gap = np.linalg.norm(features[i]) - exact.norm
            else:
                gap = np.linalg.norm(features[i] - features[j]) - exact.distance
            errors.append(float(abs(gap) / (exact.norm or 1)))
    return max(errors)
