"""Embedding a collection by the method that suits it, and measuring the error."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kdcli.arrays import Floats
from kdcli.embedding import axes
from kdcli.embedding.lifting import fourier_features, mercer_features
from kdcli.embedding.request import Request
from kdcli.embedding.stored import METHODS, Embedding, layout_of
from kdcli.errors import KdcliError
from kdcli.measure.pair import measure_pair
from kdcli.measure.refinement import Unreachable
from kdcli.measure.rows import Rows
from kdcli.prepare.collection import Collection
from kdcli.prepare.directions import opposed_pair
from kdcli.prepare.resources import Resources
from kdcli.runtime.progress import warn

_SAMPLED_PAIRS = 8
_HELD_AGAINST = 32  # Each member is checked for its direction against this many others.


def embed_collection(collection: Collection, resources: Resources, request: Request) -> Embedding:
    """In a basis of the collection's own."""
    usable = _usable_methods(collection)
    method = "pca" if request.wants_axes else request.method or usable[0]
    if method not in usable:
        raise KdcliError(
            f"`--method {method}` does not apply to the kernel {collection.settings.kernel!r} in "
            f"{collection.discretizer.dimension}-D; use `--method` {' or '.join(usable)}"
        )
    if request.box is not None and method != "mercer":
        raise KdcliError(f"`--box` goes with `--method mercer`; {method} needs no box")
    if method != "pca":
        return _lifted(collection, resources, replace(request, method=method), None)
    embedding = _embedding(
        collection, "pca", None, **axes.of_members(collection, resources, request.dim)
    )
    if embedding.axes is None and request.keeps_axes:
        # The members are too large to keep, but the axes themselves may be small enough.
        with suppress(KdcliError):
            if "mercer" in usable:
                lifted = _lifted(collection, resources, Request("mercer"), None)
                return axes.of_vectors(lifted, request.dim, resources)
        warn(
            "the axes are past the memory budget and are not kept, so `--like` cannot use them; "
            "raise `--max-memory` if you need that"
        )
    return embedding


def embed_like(collection: Collection, resources: Resources, like: Embedding) -> Embedding:
    """In the basis of a stored embedding, whose settings and frame the collection has."""
    if like.axes is None:
        return _lifted(collection, resources, Request.of(like), like)
    if like.axes.members:
        projected = axes.project_by_members(collection, like, resources)
        return _embedding(collection, "pca", like, **projected)
    return axes.project_vectors(embed_like(collection, resources, axes.lifting_of(like)), like)


def _usable_methods(collection: Collection) -> list[str]:
    kernel = collection.discretizer.kernel
    applies = {
        "mercer": kernel.is_gaussian and collection.discretizer.dimension <= 3,
        "fourier": kernel.made_of_gaussians,
        "pca": True,
    }
    return [method for method in METHODS if applies[method]]


def _lifted(
    collection: Collection, resources: Resources, request: Request, like: Embedding | None
) -> Embedding:
    method = str(request.method)
    lift = mercer_features if method == "mercer" else fourier_features
    features, basis = lift(collection, resources, request, like)
    members, kappas = collection.members, np.einsum("ij,ij->i", features, features)
    some = slice(None, None, len(members) // _HELD_AGAINST + 1)
    cosines = features @ features[some].T / np.sqrt(np.outer(kappas, kappas[some]) + 1e-300)
    if fault := opposed_pair(members, members[some], cosines, collection.settings):
        raise fault
    rows, error = Rows([features]), _sampled_error(collection, features, resources)
    embedding = _embedding(collection, method, like, rows=rows, kappas=kappas, error=error)
    seed = {"seed": request.seed or 0} if method == "fourier" else {}
    return replace(embedding, basis=basis, settings=seed | embedding.settings)


def _embedding(
    collection: Collection, method: str, like: Embedding | None, **fields: Any
) -> Embedding:
    """An embedding with these `fields`, and the rest from the collection."""
    members, shown = collection.members, collection.report() | layout_of(collection.settings)
    placing = {"frame": collection.frame, "poses": collection.poses}
    return Embedding(
        labels=collection.labels,
        method=method,
        basis={},
        settings=(like.settings if like else shown) | placing,
        windings=np.array([member.summary.directions.winding for member in members]),
        paths=[Path(member.name).as_posix() if member.stamp else "" for member in members],
        order=members[0].summary.order,
        total=collection.discretizer.total(members[0]),
        system=collection.coordinate_system(),
        name=members[0].name,
        **fields,
    )


def _sampled_error(collection: Collection, features: Floats, resources: Resources) -> float:
    """Row distances against the engines' own, as a share of the norm. One shape checks its norm."""
    count, errors = len(features), [0.0]
    firsts = np.linspace(0, count - 1, min(count - 1, _SAMPLED_PAIRS) or 1, endpoint=False)
    for n, i in enumerate(map(int, firsts)):
        j = (i + 1 + n % 2 * (count // 2 - 1)) % count
        with suppress(Unreachable):
            exact = measure_pair(collection.only(i, j), resources.workers)
            if i == j:
                gap = np.linalg.norm(features[i]) - exact.norm
            else:
                gap = np.linalg.norm(features[i] - features[j]) - exact.distance
            errors.append(float(abs(gap) / (exact.norm or 1)))
    return max(errors)
