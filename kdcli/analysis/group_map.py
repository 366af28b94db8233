"""Where two groups differ: a test at each vertex of their mean shape.

Each member has a field, which is largest where the member lies. At a vertex of the mean, its value
says how much of the member is near, and its slope says on which side. The value alone would miss
a bump, because the mean runs midway between the two groups.

The p-values are family-wise: a vertex is held against the largest statistic that each shuffle of
the labels gives anywhere on the shape, and at any σ.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kdcli.analysis.permanova import SIGNIFICANT, TIE, Design
from kdcli.analysis.sources import Opened
from kdcli.arrays import Floats
from kdcli.errors import KdcliError
from kdcli.fitting.pairs import fit_pairs, require_fittable
from kdcli.fitting.sums import nearest_with_cells, sums_to_fit
from kdcli.measure.fields import fields_along
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources
from kdcli.runtime.memory import show_size
from kdcli.shapes.normals import outward_normals
from kdcli.shapes.shape import Shape

# Where no member varies, the far tail of a difference elsewhere would be significant. So this
# share of the typical variance is added at every vertex.
_VARIANCE_FLOOR = 0.02
# Where the mean's field is weaker than this share of its median, a slope is not magnified further.
_WEAKEST_FIELD = 0.25
_NUMBERS_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class GroupMap:
    """The mean of groups `a` and `b`, with three numbers at each of its vertices."""

    a: Any
    b: Any
    shape: Shape
    # About how far a lies outside b. If the shape has no outside, how far apart they lie.
    difference: Floats
    witness: Floats  # how much more of a than of b is near, as a share of their mean
    p_value: Floats
    signed: bool  # whether the shape has an outside

    @property
    def significant_share(self) -> float:
        return float((self.p_value <= SIGNIFICANT).mean())

    @property
    def limit(self) -> float:
        """The end of the scale of colours."""
        return float(np.abs(self.difference).max()) or 1.0

    def __repr__(self) -> str:
        return f"<GroupMap of {self.a} against {self.b}: {self.significant_share:.1%} significant>"


def choose_pair(opened: Opened, design: Design, names: bool | Sequence[Any]) -> tuple[int, int]:
    """The numbers of the two groups to map."""
    if not isinstance(opened, Collection):
        raise KdcliError("`--witness` needs the shapes themselves, not a stored embedding")
    require_fittable(opened)
    known = [str(name) for name in design.names]
    chosen = known if isinstance(names, bool) else [str(name) for name in names]
    if len(chosen) != 2 or len(set(chosen) & set(known)) != 2:
        raise KdcliError(
            f"`--witness` compares two groups; choose two of {', '.join(known)} with `--pair`"
        )
    return known.index(chosen[0]), known.index(chosen[1])


def map_difference(
    at_each_sigma: Sequence[Collection],
    sigma: float | None,
    design: Design,
    pair: tuple[int, int],
    remoteness: Floats,
    resources: Resources,
) -> GroupMap:
    """The map at `sigma`, with p-values that allow for its having been chosen from the others."""
    members, two = design.of_pair(*pair)
    collections = [each.only(*members.tolist()) for each in at_each_sigma]
    # The mean of all their members does not depend on the labels, so shuffling them is a fair test.
    middle = collections[(len(collections) - 1) // 2]
    mean = sums_to_fit(middle, [[1 / len(members)] * len(members)], resources)
    start = nearest_with_cells(middle.members, remoteness[members])
    [fitted] = fit_pairs([mean.with_members(start, *mean.members)], resources)
    shape = fitted.shape
    size = 24 * len(members) * len(shape.vertices) * (1 + shape.dimension)
    if size > resources.memory:
        raise KdcliError(
            f"the map would take {show_size(size)}, which is past the memory budget; "
            "raise `--max-memory`, or use coarser meshes"
        )
    normals = outward_normals(shape)
    largest = np.zeros(1 + two.permutations)
    for collection in collections:
        values, shifts = _mass_and_shift(collection, shape, normals, resources)
        statistics, maxima = zip(*(_explained(each, two) for each in (values, shifts)), strict=True)
        largest = np.max([largest, *maxima], axis=0)
        if collection.settings.sigma == sigma:
            contrast = np.where(two.groups, -1, 1) / two.sizes[two.groups, 0]
            witness, shift = (np.tensordot(contrast, each, 1) for each in (values, shifts))
            observed = np.max(statistics, axis=0)
    p_values = 1 - np.searchsorted(np.sort(largest), observed * (1 - TIE)) / len(largest)
    signed = normals is not None
    difference = shift[:, 0] if signed else np.linalg.norm(shift, axis=1)
    a, b = two.names
    shape = middle.as_result(shape, "the mean", middle.mark("witness", middle.members))
    return GroupMap(a, b, shape, difference, witness[:, 0], p_values.round(12), signed)


def _mass_and_shift(
    collection: Collection, shape: Shape, normals: Floats | None, resources: Resources
) -> tuple[Floats, Floats]:
    """Each member's field over the mean's, and its offset from the shape: (members, vertices, ·).

    A flat sheet at a height δ has the field u = exp(-δ²/σ²) here, with a slope of 2δu/σ².
    """
    values, slopes = fields_along(collection, shape, resources)
    if normals is not None:
        slopes = np.einsum("mvd,vd->mv", slopes, normals)[..., None]
    strength = np.abs(values.mean(axis=0))
    strength = np.maximum(strength, _WEAKEST_FIELD * np.median(strength) or 1.0)[:, None]
    return values[..., None] / strength, slopes * (collection.discretizer.scale**2 / 2 / strength)


def _explained(measures: Floats, two: Design) -> tuple[Floats, Floats]:
    """The share of the variance that the groups explain, at each vertex and at most by shuffle."""
    centred = measures - measures.mean(axis=0)
    totals = np.einsum("mvc,mvc->v", centred, centred)
    totals += _VARIANCE_FLOOR * totals.mean() or 1.0
    # For centred numbers, the square of this sum is the sum of squares between the two groups.
    weights = (two.shuffles * np.sqrt(len(centred) / two.sizes.prod(axis=0))).T
    observed, largest = np.empty(len(totals)), np.zeros(len(weights))
    step = _NUMBERS_AT_ONCE // len(weights)
    for start in range(0, len(totals), step):
        part = slice(start, start + step)
        shares = (np.tensordot(weights, centred[:, part], 1) ** 2).sum(axis=2) / totals[part]
        observed[part], largest = shares[0], np.maximum(largest, shares.max(axis=1))
    return observed, largest
