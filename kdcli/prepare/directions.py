"""Real collections mix directions by accident, and their currents then measure the accident."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from kdcli.arrays import Floats
from kdcli.errors import KdcliError, listed
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.estimates import rough_kappas
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.settings import Settings
from kdcli.shapes import orientation
from kdcli.shapes.orientation import Directions

_MOST_NAMES = 40
_AS_STORED = "`--orient keep` takes the files as stored, and `--as varifold` ignores direction"
_OPPOSED = -0.5  # the cosine below which one shape is taken to be another run backwards
_MOST_REALIGNED, _COSINE_ERROR = 2, 0.002


def check_directions(members: Sequence[Member], mended: bool) -> None:
    """Stop for what shows in each shape alone. `mended` is for shapes that were turned outward."""
    order = members[0].summary.order
    cells, mass = ("segments", "length") if order == 1 else ("faces", "area")

    def over(share_of: Callable[[Directions], float], limit: float) -> str:
        shares = ((member.label, share_of(member.summary.directions)) for member in members)
        named = (f"{name} ({x:.0%} of its {mass})" for name, x in shares if x > limit)
        return listed(named, _MOST_NAMES)

    if doubled := over(lambda found: found.doubled, orientation.MOST_DOUBLED):
        raise KdcliError(
            f"{cells} are stored in both directions, so they cancel, in {doubled}; "
            f"save each of them once; or {_AS_STORED}"
        )
    torn = over(lambda found: found.disagreement, orientation.MOST_DISAGREEMENT)
    if torn and not (mended and order > 1):
        way = "run" if order == 1 else "wind"
        ways_out = f"`--orient outward` mends them, {_AS_STORED}"
        if mended:
            ways_out = "use `--as varifold`, since `--orient outward` cannot mend branches"
        raise KdcliError(f"neighbouring {cells} {way} opposite ways in {torn}; {ways_out}")
    limit = orientation.MOST_REVERSED_STRANDS
    if mixed := [m.label for m in members if m.summary.directions.reversed_strands >= limit]:
        raise KdcliError(
            f"fibres run both ways, so their currents cancel, in {listed(mixed, _MOST_NAMES)}; "
            f"{_AS_STORED}"
        )
    if not mended:
        check_windings([(m.label, m.summary.directions.winding) for m in members], order)


def check_windings(windings: Sequence[tuple[str, int]], order: int, way_out: str = "") -> None:
    inward = [label for label, winding in windings if winding == orientation.INWARD]
    outward = [label for label, winding in windings if winding == orientation.OUTWARD]
    if inward and outward:
        wrong, right = (orientation.winding_name(way, order) for way in (-1, 1))
        others = f"{outward[0]} winds" if len(outward) == 1 else f"{len(outward)} wind"
        raise KdcliError(
            f"{len(inward)} of {len(windings)} shapes wind{'s' * (len(inward) == 1)} {wrong} "
            f"while {others} {right}, so their currents would differ by that alone: "
            f"{listed(inward, _MOST_NAMES)}; "
            + (way_out or f"`--orient outward` turns them, {_AS_STORED}")
        )


def opposed_pair(
    rows: Sequence[Member], columns: Sequence[Member], cosines: Floats, settings: Settings
) -> KdcliError | None:
    """The fault, if a shape with no outside to go by is much like another one run backwards."""
    if settings.minds_directions:
        for i, j in np.argwhere(cosines < _OPPOSED).tolist():
            if not (rows[i].summary.directions.winding and columns[j].summary.directions.winding):
                return _opposed(rows[i], columns[j], cosines[i, j])
    return None


def check_inside_out(
    centred: Sequence[Member],
    aligned: Sequence[Member],
    reference: Member,
    discretizer: Discretizer,
    resources: Resources,
) -> None:
    """Stop if an open shape would fit the reference much better if it were reversed.

    Alignment turns such a shape upside down, and so hides it from `opposed_pair`.
    """
    from kdcli.prepare.turning import align_rigidly

    bulges = [m.summary.directions.bulge * reference.summary.directions.bulge for m in aligned]
    settings = replace(discretizer.settings, mirror=discretizer.settings.mirror or "never")
    for n in np.argsort(bulges)[:_MOST_REALIGNED].tolist():
        if bulges[n] > -(orientation.CLEAR_BULGE**2) / 2:
            return
        shape = replace(centred[n], motion=None).shape(settings, discretizer.dimension)
        back = replace(
            centred[n], source=orientation.reversed_cells(shape, np.ones(shape.count, bool))
        )
        [back], _ = align_rigidly(
            [[back]], [reference], replace(discretizer, settings=settings), resources
        )
        stored, reverse = (
            rough_kappas((reference, member), discretizer, resources.workers).cosine
            for member in (aligned[n], back)
        )
        if reverse > -_OPPOSED and 1 - reverse < (1 - stored) / 2 - _COSINE_ERROR:
            raise _opposed(reference, aligned[n], -reverse)


def _opposed(first: Member, second: Member, cosine: float) -> KdcliError:
    return KdcliError(
        f"{first.label} and {second.label} run opposite ways (their cosine is {cosine:.2f}), so "
        f"their currents would differ by that alone; save them with one direction; or {_AS_STORED}"
    )
