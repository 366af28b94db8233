"""How hard each round of the search tries. The figures were tuned on teeth, skulls and outlines."""

from typing import NamedTuple


class Stage(NamedTuple):
    """One round of climbing. Lengths are in widths of the Gaussian."""

    side: float  # of the grid that the atoms are merged on
    steps: int
    shortest: float  # a climb ends with a step this short
    margin: float  # poses go on if their κ is within this share of the best
    survivors: int  # but at most this many of each hand


class Schedule(NamedTuple):
    opening: tuple[Stage, ...]  # from every start, under the widest Gaussian
    narrowing: Stage  # under each Gaussian in turn
    last: Stage  # under the narrowest
    restarts: int  # under how many narrower Gaussians a shape that fits badly starts afresh


IN_SPACE = Schedule(
    opening=(Stage(1.0, 3, 0.02, 0.3, 12), Stage(1.0, 20, 0.02, 0.12, 6)),
    narrowing=Stage(0.5, 30, 3e-3, 0.15, 4),
    last=Stage(1 / 6, 30, 1e-4, 0.03, 3),
    restarts=0,
)
# In the plane atoms are few and shapes have many nearly equal poses, so the search is finer.
IN_THE_PLANE = Schedule(
    opening=(Stage(0.4, 20, 0.02, 0.4, 16),),
    narrowing=Stage(0.25, 30, 3e-3, 0.3, 12),
    last=Stage(1 / 16, 30, 1e-4, 0.03, 4),
    restarts=2,
)
# On finer atoms, to settle a near tie, to land a copy exactly, or where the last stage was thinned.
TIE_BREAK = Stage(1 / 12, 30, 1e-4, 3e-3, 4)
TWINS = TIE_BREAK._replace(shortest=1e-8)
TOUCH_UP = TIE_BREAK._replace(steps=2, shortest=3e-3)
# On the kernel's own gradient.
EXACT = Stage(1 / 6, 25, 3e-4, 0.05, 2)

WIDEST = 0.5  # of the radius: under wider Gaussians, distinct poses merge
ROUGH_ERROR, FINE_ERROR = 3e-3, 1e-6  # of the quadrature
