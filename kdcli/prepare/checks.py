"""Whether shapes can be compared as asked, and if not, the way on."""

from collections.abc import Sequence

from kdcli.errors import KdcliError
from kdcli.files.names import split_label
from kdcli.prepare.members import Member
from kdcli.settings import Settings
from kdcli.shapes.representations import REPRESENTATIONS, Representation, usual_representation

_NOUNS = {"points": "a point cloud", "curve": "a curve", "surface": "a surface"}


def describe_kind(kind: str) -> str:
    return _NOUNS.get(kind, f"a set of {kind}")


def choose_representation(members: Sequence[Member], settings: Settings) -> Representation:
    first, asked = members[0], REPRESENTATIONS.get(settings.representation or "")
    if asked and not asked.directed:
        return asked
    for other in members:
        if other.summary.order != first.summary.order:
            raise KdcliError(
                f"{first.name} is {describe_kind(first.summary.kind)} and {other.name} "
                f"{describe_kind(other.summary.kind)}; {_way_to_one_kind(first, other, members)}"
            )
        if asked and not other.summary.directed:
            raise KdcliError(
                f"{other.name} holds points without normals, so it is not a {asked.name}; "
                "use `--as measure`, or `--kind curve` if its rows are a polyline"
            )
    arbitrary = any(member.summary.arbitrary_direction for member in members)
    return asked or usual_representation(first.summary.order, arbitrary)


def _way_to_one_kind(first: Member, other: Member, members: Sequence[Member]) -> str:
    """Many files of two kinds are usually specimens, with their landmarks beside them."""
    endings = {split_label(member.label)[1] for member in (first, other)}
    if len(members) == 2 or len(endings) == 1:
        return "compare their mass with `--as measure` `--normalize`"
    wanted = max(first, other, key=lambda member: member.summary.order)
    return f'choose one kind, as with `--glob "*{split_label(wanted.label)[1]}"`'


def choose_dimension(members: Sequence[Member], settings: Settings, wanted: int | None) -> int:
    """Shapes in 3-D whose z is all 0 count as 2-D, unless others or `wanted` keep them in 3-D."""

    def options(member: Member) -> set[int]:
        summary = member.summary
        flat = summary.planar and (settings.align != "none" or summary.extent.low[2] == 0)
        return {2, 3} if flat else {summary.dimension}

    allowed, witness = ({wanted} if wanted else options(members[0])), members[0]
    for member in members:
        if not allowed & (own := options(member)):
            other = f"the basis {wanted}-D" if wanted else f"{witness.name} {min(allowed)}-D"
            raise KdcliError(
                f"{member.name} is {member.summary.dimension}-D and {other}; "
                "shapes must have one dimension, though 2-D matches 3-D where z is all 0"
            )
        if allowed - own:
            allowed, witness = allowed & own, member
    return min(allowed)


def check_weights(members: Sequence[Member], settings: Settings) -> None:
    kernel = settings.kernel_function
    if kernel.conditional and settings.representation_row.directed:
        raise KdcliError(
            f"the {kernel.name} kernel compares measures only; add `--as measure` `--normalize`"
        )
    for member in members:
        summary = member.summary
        if settings.rescales and not (summary.extent.radius or summary.provenance):
            raise KdcliError(
                f"{member.name}: a single point has no size to scale; use `--align center`"
            )
        if kernel.points_only and summary.order and settings.quadrature != "centroid":
            raise KdcliError(
                f"{member.name} is {describe_kind(summary.kind)}, over which the {kernel.name} "
                "kernel integrates to 0; use `--kind points`, or `--quadrature centroid` to match "
                "whole cells"
            )


def check_equal_totals(totals: Sequence[tuple[str, float]], mass: float) -> None:
    (first, total), *rest = totals
    for name, other in rest:
        if abs(other - total) > 1e-9 * mass:
            raise KdcliError(
                f"the energy kernel needs equal total weights, but {first} has {total:.10g} and "
                f"{name} {other:.10g}; add `--normalize`"
            )
