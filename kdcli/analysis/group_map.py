"""Where two groups differ, or shape changes with a number: a test at each vertex of the mean.

A length cannot be read off a blurred field, since the two sides of a thin wall cancel in it. So it
is measured, from each vertex to the nearest part of the member that faces the same way. The
member's field there is taken too. It says how much of the member is near, and so shows a part that
some of them lack.

The p-values are family-wise: a vertex is held against the largest statistic that each shuffle of
the labels gives anywhere on the shape.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kdcli.analysis.covariates import scale_removed
from kdcli.analysis.design import Design
from kdcli.analysis.permanova import SIGNIFICANT, TIE
from kdcli.analysis.sources import Opened
from kdcli.arrays import Floats, Ints, unit_rows
from kdcli.errors import KdcliError
from kdcli.fitting.pairs import fit_pairs, nearest_with_cells, require_fittable, sums_to_fit
from kdcli.measure.fields import field_along, vertex_directions
from kdcli.prepare.collection import Collection
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.runtime.memory import show_size
from kdcli.settings import Settings
from kdcli.shapes.cells import cell_vectors
from kdcli.shapes.nearest import Nearest
from kdcli.shapes.orientation import has_outside, outward_normals, turned_outward
from kdcli.shapes.representations import CURRENT
from kdcli.shapes.shape import Shape

# Shuffles treat every member alike, so a coarse field will do. It errs far less than this bound.
_FIELD_ERROR = 0.1
# Where the mean's field is weaker than this share of its median, it is not magnified further.
_WEAKEST_FIELD = 0.25
_BYTES_FOR_A_VALUE = 32
# Facing the wrong way must cost more than the members lie from the mean. If it cost far more, a
# distant face would win on a rough surface. The limits are shares of the shapes' radius.
_FACING_IN_GAPS, _LEAST_FACING, _MOST_FACING = 1.5, 0.003, 0.05
_MEMBERS_TRIED, _POINTS_TRIED = 4, 2000


@dataclass(frozen=True, eq=False, repr=False)
class GroupMap:
    """The mean shape, with four numbers at each vertex. For a number, `a` is its highest value."""

    a: Any
    b: Any
    shape: Shape
    # How far a lies outside b, in the scans' units. With no outside, how far apart they lie.
    difference: Floats
    witness: Floats  # how much more of a than of b is near, as a share of their mean
    p_value: Floats  # of the difference
    witness_p_value: Floats
    signed: bool  # whether the shape has an outside

    @property
    def significant_share(self) -> float:
        return float((self.p_value <= SIGNIFICANT).mean())

    @property
    def limit(self) -> float:
        """The end of the scale of colours. A few stray vertices should not fade all the others."""
        lengths = np.abs(self.difference)
        return float(min(lengths.max(), 2 * np.quantile(lengths, 0.99)) or lengths.max()) or 1.0

    def __repr__(self) -> str:
        return f"<GroupMap of {self.a} against {self.b}: {self.significant_share:.1%} significant>"


def choose_members(
    opened: Opened, design: Design, names: bool | Sequence[Any]
) -> tuple[Ints, Design]:
    """The members to map, and their design."""
    if not isinstance(opened, Collection) or any(m.summary.provenance for m in opened.members):
        raise KdcliError("`--witness` needs the shapes themselves, not a stored embedding or mean")
    require_fittable(opened)
    if design.numbers is not None:
        if not isinstance(names, bool):
            raise KdcliError("`--pair` chooses groups, and `--along` has none; drop it")
        return np.arange(len(design.groups)), design
    known = [str(name) for name in design.names]
    chosen = known if isinstance(names, bool) else [str(name) for name in names]
    if len(chosen) != 2 or len(set(chosen) & set(known)) != 2:
        raise KdcliError(
            f"`--witness` compares two groups; choose two of {', '.join(known)} with `--pair`"
        )
    members, pair = design.of_pair(*map(known.index, chosen))
    if not pair.model.rank:
        raise KdcliError(
            f"what `--adjust` names already tells {chosen[0]} from {chosen[1]}, so nothing is left "
            "to map; choose another `--pair`"
        )
    return members, pair


def map_difference(
    at_each_sigma: Sequence[Collection],
    sigma: float | None,
    members: Ints,
    design: Design,
    remoteness: Floats,
    resources: Resources,
) -> GroupMap:
    """The lengths do not depend on σ. The witness is that at `sigma`."""
    collections = [each.only(*members.tolist()) for each in at_each_sigma]
    # The mean of all their members does not depend on the labels, so shuffling them is a fair test.
    middle = collections[(len(collections) - 1) // 2]
    mean = sums_to_fit(middle, [[1 / len(members)] * len(members)], resources)
    start = nearest_with_cells(middle.members, remoteness[members])
    [fitted] = fit_pairs([mean.with_members(start, *mean.members)], resources)
    shape = fitted.shape
    size = _BYTES_FOR_A_VALUE * len(members) * shape.vertices.size
    if size > resources.memory:
        raise KdcliError(
            f"the map would take {show_size(size)}, which is past the memory budget; "
            "raise `--max-memory`, or use coarser meshes"
        )

    def of_each(measure: Callable[[Member], Floats], label: str) -> Floats:
        tasks = [partial(measure, member) for member in middle.members]
        return design.averaged(np.array([*resources.workers.map(tasks, label)]))

    def tested(values: Floats) -> tuple[Floats, Floats]:
        shuffles = design.flips_or_orders
        observed, largest = design.model.test_places(values, shuffles, resources.workers)
        p_values = 1 - np.searchsorted(np.sort(largest), observed * (1 - TIE)) / len(largest)
        return np.tensordot(design.model.slope, values, 1), p_values.round(12)

    ruler = Ruler.on(shape, middle)
    shift, p_values = tested(of_each(ruler.lengths_to, "measuring lengths"))
    signed = ruler.normals is not None
    difference = shift[:, 0] if signed else np.linalg.norm(shift, axis=1)
    difference *= scale_removed(middle.members) or 1.0
    [chosen] = (each for each in collections if each.settings.sigma == sigma)
    fields = of_each(field_along(chosen, shape, _FIELD_ERROR), "comparing with the mean")
    strength = np.abs(fields.mean(axis=0))
    fields /= np.maximum(strength, _WEAKEST_FIELD * np.median(strength) or 1.0)
    witness, witness_p = tested(fields[..., None])
    # The labels chose this σ from the list, and Bonferroni's factor pays for that.
    witness_p = np.minimum(witness_p * len(collections), 1)
    a, b = design.names[0], design.names[-1]
    if design.numbers is not None:
        b, a = np.quantile(np.exp(design.numbers) if design.logarithmic else design.numbers, [0, 1])
    shape = middle.as_result(shape, "the mean", middle.mark("witness", middle.members))
    return GroupMap(a, b, shape, difference, witness[:, 0], p_values, witness_p, signed)


class Ruler(NamedTuple):
    mean: Shape
    normals: Floats | None  # outward, if the mean has an outside
    directions: Floats | None  # as its cells are wound, if the members' can be matched to them
    winding: Floats | None  # the mean's, if the members may be wound either way
    facing: float
    settings: Settings

    @classmethod
    def on(cls, mean: Shape, collection: Collection) -> "Ruler":
        signed, directions = collection.settings.representation_row.signed, None
        mean = mean if signed else turned_outward(mean)
        if signed or has_outside(mean):
            directions = unit_rows(vertex_directions(mean, CURRENT))
        points = mean.vertices[:: len(mean.vertices) // _POINTS_TRIED + 1]
        some = collection.members[:: -(-len(collection.members) // _MEMBERS_TRIED)]
        gaps = [Nearest(collection.shape(member)).find(points).distances for member in some]
        size = collection.discretizer.size
        share = np.clip(
            _FACING_IN_GAPS * np.quantile(gaps, 0.99) / size, _LEAST_FACING, _MOST_FACING
        )
        winding = _winding(mean) if has_outside(mean) and not signed else None
        return cls(
            mean, outward_normals(mean), directions, winding, share * size, collection.settings
        )

    def lengths_to(self, member: Member) -> Floats:
        """(vertices, 1) outward from the mean or, if it has no outside, (vertices, d)."""
        mean, directions = self.mean, self.directions
        shape = member.shape(self.settings, mean.dimension)
        if directions is None or shape.order != mean.order:
            directions = None
        elif self.winding is not None:
            # Nothing has checked this member's winding, and a flat one has no outside to go by.
            shape = turned_outward(shape)
            directions = directions * np.copysign(1, _winding(shape) @ self.winding)
        facing = 0.0 if directions is None else self.facing
        offsets = Nearest(shape, facing).find(mean.vertices, directions).offsets
        return offsets if self.normals is None else np.vecdot(offsets, self.normals)[:, None]


def _winding(shape: Shape) -> Floats:
    """How far its normals point outward, and their sum. Reversing the shape negates both."""
    assert shape.cells is not None
    normals, corners = cell_vectors(shape), shape.vertices[shape.cells[:, 0]]
    normals = normals[:, ::-1] * [1, -1] if shape.order == 1 else normals
    corners -= corners.mean(axis=0)
    return np.append(np.vdot(normals, corners) / (corners.std() or 1), normals.sum(axis=0))
