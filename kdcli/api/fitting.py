"""Bending a template towards other shapes."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from kdcli.api.calling import session, takes_settings
from kdcli.arrays import Floats
from kdcli.fitting.study import Study
from kdcli.settings import Keywords
from kdcli.shapes.shape import Shape


@dataclass(frozen=True)
class Fits:
    labels: list[str]
    shapes: list[Shape]
    before: Floats
    after: Floats
    points: list[Floats] | None
    settings: dict[str, Any]

    def __repr__(self) -> str:
        count = f"{len(self.labels)} targets, median" if len(self.labels) > 1 else "1 target,"
        return f"<Fits: {count} D from {np.median(self.before):.3g} to {np.median(self.after):.3g}>"


@takes_settings
def fit(
    template: Any,
    targets: Any,
    *,
    stiffness: float | None = None,
    carry: Any = None,
    **settings: Unpack[Keywords],
) -> Fits:
    """Bend a template smoothly towards each target. The deformation cannot fold.

    Parameters
    ----------
    template : path, Shape, (n, d) array of points, or mesh
    targets : one such shape, a directory, or a list of either
    stiffness : float, optional
        The length over which the template bends. Default: 2σ.
    carry : path or array of shape (k, d), optional
        Landmarks on the template, which move along with it.
    {settings}

    Returns
    -------
    Fits
        With an entry for each target in `labels`, `shapes` (the bent template, with its own cells
        and vertex order), `before` and `after` (D to the target) and `points` (the landmarks).
        Each shape lies where its target does, even under `align`.

    Examples
    --------
    >>> solids = "sample_data/solids/"
    >>> fits = kdcli.fit(solids + "star_1.obj", solids + "star_3.obj", sigma=0.5)
    >>> bool(fits.after[0] < fits.before[0] / 3)
    True
    """
    if getattr(targets, "ndim", None) == 2:  # one cloud
        targets = [targets]
    with session(settings) as (options, resources):
        study = Study.of(template, targets, stiffness, carry, options, resources)
        members = study.targets.members
        fits = [
            study.where_stored(*each) for each in zip(study.fits(resources), members, strict=True)
        ]
    return Fits(
        study.targets.labels,
        [each.shape for each in fits],
        np.array([each.before for each in fits]),
        np.array([each.after for each in fits]),
        None if carry is None else [each.points for each in fits],
        study.targets.report(),
    )
