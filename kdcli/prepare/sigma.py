"""The default σ."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.estimates import rough_kappas
from kdcli.prepare.members import Member
from kdcli.runtime.progress import warn
from kdcli.runtime.workers import Workers
from kdcli.shapes.representations import VARIFOLD

# σ is halved in turn while a current keeps less than these shares of its varifold's norm. Solid
# shapes keep three quarters. Bone keeps under half, and D then follows its volume and not its form,
# so it is taken on until it keeps as much. The last halving is slow, and only for the thinnest.
_LEAST_SURVIVING = 0.55, 0.75, 0.3


def with_default_sigma(
    members: Sequence[Member], discretizer: Discretizer, workers: Workers
) -> Discretizer:
    """Half of the typical radius, or less where the two sides of thin walls would cancel."""

    def at(sigma: float) -> Discretizer:
        return replace(discretizer, settings=replace(discretizer.settings, sigma=sigma))

    # In many dimensions, any two points of a cloud are about √2 radii apart.
    wide = discretizer.size * (0.5 if discretizer.dimension <= 3 else math.sqrt(2))
    if not statistics.median(member.summary.bulk.radius for member in members):
        wide = discretizer.size  # Single points have no radius, so this is their spread.
    sigma = usual = float(f"{wide:.2g}")
    for least in _LEAST_SURVIVING:
        if not _cancels(members, at(sigma), least, workers):
            break
        sigma /= 2
    settings = discretizer.settings
    reason = "chosen from the shapes' size"
    if any(member.summary.strays for member in members):
        reason += " without their stray points"
    if sigma < usual:
        reason = f"narrowed from {usual:g}, at which thin walls cancel in the shapes' currents"
    units = " RMS radii" if settings.rescales else ""
    warn(f"σ = {sigma:g}{units}, {reason}; pass `-s {sigma:g}` to repeat it")
    return at(sigma)


def wall_share(member: Member, sigma: float) -> float:
    """The share of its varifold's norm that a closed shape's current keeps, were it one wall."""
    thickness = member.summary.directions.thickness * (member.motion.scale if member.motion else 1)
    return math.sqrt(math.tanh(min(thickness / sigma, 10) ** 2 / 2))


def _cancels(
    members: Sequence[Member], discretizer: Discretizer, least: float, workers: Workers
) -> bool:
    """Whether under `least` of a typical current survives. The middle two members speak for all."""

    def solidity(member: Member) -> float:
        # Of an open shape, about as much survives as its vectors add up to.
        return max(wall_share(member, discretizer.sigma), member.summary.directions.openness)

    ranked = sorted(members, key=solidity)
    pair = ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2]
    # Thickness and openness promise less than survives, so a solid shape needs no sums.
    if not discretizer.settings.representation_row.signed or solidity(pair[0]) >= least:
        return False
    unsigned = replace(discretizer.settings, representation=VARIFOLD.name)
    current, varifold = (
        rough_kappas(pair, each, workers)
        for each in (discretizer, replace(discretizer, settings=unsigned))
    )
    shares = [math.sqrt(max(current[n], 0) / (varifold[n] or 1)) for n in (0, 1)]
    return statistics.mean(shares) < least
