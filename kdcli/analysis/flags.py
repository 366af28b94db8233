"""What deserves a look after an alignment: poor fits, lost parts, near ties and repeats."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Bools, Floats, Ints

_POOR_COSINE = 0.5
_POOR_MISFIT = 2.5  # times the median's; the misfit is sqrt(1 - cosine), which size does not change
_GOOD_COSINE = 0.99  # no fit this good is called poor, however good the others are
_TIED = 1.05  # a rival pose's D over the best one's
_DISTINCT = 0.5  # D between two poses over D to the reference; below it they are one shape
_SAME_SPECIMEN = 0.25  # of the median distance to a nearest neighbour
_SAME_SHAPE = 2e-3  # of the norm
_FEWEST_FOR_A_MEDIAN = 5


class Rival(NamedTuple):
    """Another pose of a shape."""

    member: int
    to_reference: float
    to_best_pose: float


def flags_of(
    labels: Sequence[str],
    norms: Floats,
    distances: Floats,
    cosines: Floats,
    gaps: Floats,
    neighbours: Ints,
    rivals: Sequence[Rival],
    incomplete: Bools,
) -> list[str]:
    """`distances` and `cosines` are to the reference, and `gaps` to the nearest `neighbours`."""
    enough, misfits = len(labels) >= _FEWEST_FOR_A_MEDIAN, np.sqrt(1 - cosines)
    poor = cosines < _POOR_COSINE
    if enough:
        poor |= (misfits > _POOR_MISFIT * np.median(misfits)) & (cosines < _GOOD_COSINE)
    # A symmetry gives another pose but the same shape, which is no cause for doubt.
    distinct = np.maximum(_DISTINCT * distances, _SAME_SHAPE * norms)
    tied = {
        n
        for n, to_reference, to_best_pose in rivals
        if to_reference <= _TIED * distances[n] and to_best_pose > distinct[n]
    }
    usual_gap = np.median(gaps) if enough else 0.0
    repeated = gaps < np.maximum(_SAME_SPECIMEN * usual_gap, _SAME_SHAPE * norms)
    flags = []
    for n, neighbour in enumerate(neighbours):
        marks = {
            "poor fit": poor[n],
            "incomplete": incomplete[n],
            "near tie": n in tied,
            f"same as {labels[neighbour]}": repeated[n],
        }
        flags.append("; ".join(words for words, applies in marks.items() if applies))
    return flags
