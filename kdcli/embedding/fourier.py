"""An embedding by random Fourier features."""

from dataclasses import replace
from functools import partial

import numpy as np

from kdcli.arrays import Floats
from kdcli.embedding.lifting import lift_members, plan_for, require_room
from kdcli.embedding.request import Request
from kdcli.embedding.stored import Embedding
from kdcli.engines.gauss import fourier
from kdcli.engines.planning.costs import Cost
from kdcli.errors import KdcliError
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources

FOURIER_DIM = 4096
# Far below the error of random features.
_FOURIER_TOL = 1e-3


def fourier_features(
    collection: Collection, resources: Resources, request: Request, like: Embedding | None
) -> tuple[Floats, dict[str, np.ndarray]]:
    discretizer = collection.discretizer
    precision = replace(
        collection.first_precision(1.0), tol=max(discretizer.settings.tol, _FOURIER_TOL)
    )
    workload = collection.sampled_workload(precision.quadrature, 0)
    dim = like.shape[1] if like else request.dim or max(FOURIER_DIM, 256 * workload.channels)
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
    plan = plan_for(lift, [], Cost(seconds, 8 * dim, seconds))
    return lift_members(collection, resources, plan, workload, precision.quadrature, dim)[0], basis
