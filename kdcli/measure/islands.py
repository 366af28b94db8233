"""Groups of shapes that lie out of each other's reach.

One box round all of them would be mostly empty, and a basis for it long. So the groups are lifted
as if they lay on top of each other, and κ between two groups is then set to 0.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from kdcli.arrays import Ints, islands_of
from kdcli.engines.space import SourceMaker
from kdcli.engines.workload import Workload
from kdcli.measure.refinement import Attempt

# In σ. Beyond it the Gaussian is below exp(-64) = 2e-28, which no sum of atoms lifts to rounding.
_REACH = 8
# With no island this large a share of the shapes, the engines gain more by skipping far pairs.
_LEAST_SHARE = 0.25


def overlay(
    attempt: Attempt, workload: Workload
) -> tuple[Ints | None, Workload, list[SourceMaker]]:
    """Each member's island, if there are several, and the workload and sources to lift."""
    collection, discretizer = attempt.collection, attempt.collection.discretizer
    if not discretizer.kernel.is_gaussian or len(workload.low) > 3:
        return None, workload, attempt.sources()
    low, high = collection.boxes[:, 0], collection.boxes[:, 1]
    islands = islands_of(low, high, _REACH * discretizer.sigma)
    sizes = np.bincount(islands)
    if len(sizes) == 1 or sizes.max() < _LEAST_SHARE * len(islands):
        return None, workload, attempt.sources()
    lows, highs = np.full((2, len(sizes), low.shape[1]), np.array([np.inf, -np.inf])[:, None, None])
    np.minimum.at(lows, islands, low)
    np.maximum.at(highs, islands, high)
    centres = (lows + highs) / 2
    origins = discretizer.origin + (centres - centres[sizes.argmax()])
    moved = [replace(discretizer, origin=origin) for origin in origins]
    placed = [(moved[n], member) for n, member in zip(islands, collection.members, strict=True)]
    boxes = np.array([own.bounds(member) for own, member in placed])
    workload = replace(workload, low=boxes[:, 0].min(axis=0), high=boxes[:, 1].max(axis=0))
    error = attempt.precision.quadrature
    return islands, workload, [partial(own.source, member, error) for own, member in placed]
