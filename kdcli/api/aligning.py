"""Shapes in one frame."""

import os
from typing import Any, Unpack

from kdcli.analysis.aligning import Alignment, find_alignment
from kdcli.api.calling import session, takes_settings
from kdcli.settings import Keywords


@takes_settings
def align(
    shapes: Any, *, carry: str | os.PathLike[str] | None = None, **settings: Unpack[Keywords]
) -> Alignment:
    """Turn and shift every shape to one reference, and say how well each fits.

    Here `align` is "rigid" by default; "similarity" also scales each shape to an RMS radius of 1.
    With mirror="auto", left and right may be mixed.

    Parameters
    ----------
    shapes : path, or a list of paths, Shapes or arrays
        A directory stands for the shape files in it.
    carry : path, optional
        A directory with landmarks for each shape, under its name. They come back as `points`.
    {settings}

    Returns
    -------
    Alignment
        `shapes` in their new poses, with their `labels`, `transforms`, `mirrored` and `scales`;
        `distances` and `cosines` to the `reference`; the `coverage` of what most shapes have; and
        `flags`, which name a poor fit, an incomplete shape, a near tie between two poses, or a
        specimen that seems to be there twice.

    Examples
    --------
    >>> found = kdcli.align("sample_data/specimens", align="similarity", mirror="auto")
    >>> len(found.shapes), int(found.mirrored.sum())
    (24, 8)
    """
    with session(settings) as (options, resources):
        return find_alignment(shapes, options, resources, carry)
