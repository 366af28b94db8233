"""Warnings for a run that is sound, but whose D would say something other than it seems to."""

from collections.abc import Sequence

import numpy as np

from kdcli.arrays import Floats
from kdcli.kernels import smoothness
from kdcli.kernels.catalogue import Kernel
from kdcli.prepare.discretizer import Discretizer
from kdcli.prepare.estimates import sampled_kappas
from kdcli.prepare.members import Member
from kdcli.prepare.summary import describe_strays
from kdcli.runtime.progress import warn

_SAMPLED_PAIRS = 997
_UNEQUAL_TOTALS = 1.2
_LIKE_RADII = 1.25
# The usual slips are mm for m or µm (1000), cm for m (100), and mm for cm or inches (10, 25.4).
_ODD_SIGMA = 50
# For a new shape that does not fit among the members of a study.
POSE_ADVICE = (
    "if it is a raw scan, first give it their pose with "
    "`kdcli align NEW --reference FILE -o DIR`, and the reference and options that aligned them"
)


def warn_if_apart(names: Sequence[str], boxes: Floats, kernel: Kernel, sigma: float) -> None:
    """`boxes` (shapes, 2, d) hold each shape's lowest and highest corner."""
    a = np.arange(min(len(boxes) ** 2, _SAMPLED_PAIRS)) % len(boxes)
    b = (a + 1 + np.arange(len(a)) * 7919 % (len(boxes) - 1)) % len(boxes)  # A prime scatters them.
    gaps = np.maximum(np.maximum(boxes[a, 0] - boxes[b, 1], boxes[b, 0] - boxes[a, 1]), 0)
    reach = smoothness.reach(kernel, 0.01 * (smoothness.peak(kernel, 1.0) or 1)) * sigma
    if ((gaps**2).sum(axis=1) > reach**2).mean() > 0.5:
        warn(
            f"{' and '.join(names) if len(names) == 2 else 'most of the shapes'} lie so far apart, "
            "for this σ, that D carries only their sizes; try `--align center` or rigid, or a "
            "wider σ"
        )


def warn_of_totals(members: Sequence[Member], discretizer: Discretizer) -> None:
    """If D² between a light and a heavy member would halve, were their totals made equal."""
    plain = (
        m for m in members if not m.summary.provenance and m.summary.total == m.summary.extent.mass
    )
    if discretizer.settings.normalize or not (ranked := sorted(plain, key=discretizer.mass)):
        return
    light, heavy = pair = ranked[len(ranked) // 10], ranked[-1 - len(ranked) // 10]
    ratio = discretizer.mass(heavy) / discretizer.mass(light)
    # A curve or a surface that weighs more because it is larger does differ in shape or size.
    smaller, larger = sorted(member.radius for member in pair)
    larger_in_size = (
        light.summary.order == heavy.summary.order > 0 and larger > _LIKE_RADII * smaller
    )
    if ratio < _UNEQUAL_TOTALS or larger_in_size:
        return
    aa, bb, ab = sampled_kappas(pair, discretizer)
    if aa + ratio**2 * bb - 2 * ratio * ab > 2 * ratio * (aa + bb - 2 * ab):
        warn(
            f"unequal total weights make up most of D ({light.label} has "
            f"{discretizer.mass(light):.6g}, and {heavy.label} {discretizer.mass(heavy):.6g}); "
            "to compare the shapes alone, add `--normalize`"
        )


def units_hint(members: Sequence[Member], discretizer: Discretizer) -> str | None:
    """What to add to an error about σ, if stray points or a slip in units are its likely cause."""
    sigma, size = discretizer.settings.sigma, discretizer.size
    if not sigma:
        return None
    for member in members:
        if (
            member.summary.strays
            and member.summary.extent.radius > _ODD_SIGMA * member.summary.bulk.radius
        ):
            return f"{member.label} has {describe_strays(member.summary)} far from the rest"
    largest = max(members, key=lambda member: member.radius)
    smallest = min(members, key=lambda member: member.radius or np.inf)
    if largest.radius > _ODD_SIGMA * smallest.radius > 0:
        times = largest.radius / smallest.radius
        return f"{largest.label} is {times:.3g} times the size of {smallest.label}; check the units"
    if not 1 / _ODD_SIGMA < sigma / size < _ODD_SIGMA:
        units = "units of that radius" if discretizer.settings.rescales else "the files' units"
        return f"σ is {sigma:g} and the shapes' radius {size:.3g}, so check that σ is in {units}"
    return None
