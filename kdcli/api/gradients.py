"""The gradient of D², for those who minimise it."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from kdcli.api.calling import session, takes_settings
from kdcli.arrays import Floats, with_columns
from kdcli.errors import KdcliError
from kdcli.measure.gradient import LiftedTarget, require_exact_gradient, require_gradient
from kdcli.prepare.collection import Collection
from kdcli.prepare.directions import opposed_pair
from kdcli.prepare.estimates import sampled_kappas
from kdcli.prepare.inputs import Input, as_input
from kdcli.prepare.intake import gather
from kdcli.prepare.members import Member
from kdcli.prepare.resources import Resources
from kdcli.settings import Keywords, Settings
from kdcli.shapes.shape import Shape

# Guesses at D over the norm: for any two shapes, and for one that has been moved onto its target.
# They steer speed alone.
_USUAL_SEPARATION, _CLOSE_SEPARATION = 0.07, 1e-3


@takes_settings
def gradient(a: Any, b: Any, **settings: Unpack[Keywords]) -> tuple[float, Floats]:
    """D² between two shapes, and its gradient for the vertices of the first.

    To move one shape many times against another, `Target` is quicker.

    Parameters
    ----------
    a, b : path, Shape, (n, d) array of points, or mesh
        `b` may be a stored mean. Nothing is aligned.
    {settings}

    Returns
    -------
    squared_distance : float
    gradient : array of shape (n, d)
        A row for each vertex of `a`. Weights, and the normals of points, count as constants.

    Examples
    --------
    >>> squared, slope = kdcli.gradient([[0, 0]], [[1, 0]], sigma=1)
    >>> print(f"{squared:.4f} {slope[0, 0]:.4f}")
    1.2642 -1.4715
    """
    with session(settings) as (options, resources):
        pair = _gather([as_input(a, options), as_input(b, options)], options, resources)
        require_exact_gradient(pair)
        moving, workers = pair.members[0], resources.workers.local
        shape = pair.shape(moving)
        target = LiftedTarget(pair, _USUAL_SEPARATION, workers)
        squared, slopes = target.measure(moving, shape, workers, True)
        return squared, _as_stored(slopes, moving)


@takes_settings
class Target:
    """A shape prepared once, to measure many others against it.

    It is lifted once, however far those shapes move. A shape that all but coincides with it takes
    one finer lifting, which then serves for all.

    Parameters
    ----------
    b : path, Shape, (n, d) array of points, or mesh
        It may be a stored mean. Nothing is aligned.
    {settings}

    Attributes
    ----------
    settings : dict
        What is measured. Without `sigma`, σ is chosen from the size of `b`.

    Examples
    --------
    >>> target = kdcli.Target([[1, 0]], sigma=1)
    >>> round(target.distance([[0, 0]]), 4)
    1.1244
    >>> points = np.zeros((1, 2))
    >>> for _ in range(30):
    ...     points -= 0.2 * target.gradient(points)[1]
    >>> target.distance(points) < 1e-5
    True
    """

    def __init__(self, b: Any, **settings: Unpack[Keywords]) -> None:
        with session(settings) as (options, resources):
            alone = _gather([as_input(b, options, copy=True)], options, resources)
            require_gradient(alone)
            [member] = alone.members
            # With this, a file is not read again, nor remarked on again.
            shape = member.shape(alone.settings, member.summary.dimension)
            self._shape = shape.replace(name=member.name, warnings=(), notes=())
            self._keywords, self._settings = settings, alone.settings
            self.settings: dict[str, Any] = alone.report()
            self._lifted: dict[tuple[int, bool, bool], LiftedTarget] = {}
            self._last: _Checked | None = None
            self._lift(alone, resources)

    def distance(self, a: Any, *, squared: bool = False) -> float:
        """D from `a` to the target, or D² with `squared`."""
        with session(self._keywords) as (options, resources):
            value, _ = self._measure(as_input(a, options), resources, False)
        return value if squared else value**0.5

    def gradient(self, a: Any) -> tuple[float, Floats]:
        """D² from `a` to the target, and its gradient (n, d) for the vertices of `a`."""
        with session(self._keywords) as (options, resources):
            return self._measure(as_input(a, options), resources, True)

    def _measure(self, a: Input, resources: Resources, slopes: bool) -> tuple[float, Floats]:
        last = self._last
        if last and isinstance(a, Shape) and last.differs_in_vertices_alone(a):
            shape = last.prepared(a)
        else:
            bare = isinstance(a, Shape) and a.kind == "points"
            if bare and self._shape.kind != "points" and self._settings.representation_row.directed:
                raise KdcliError(
                    f"the target is a {self._shape.kind}, and this is a point cloud; "
                    "pass the vertices with their cells, as kdcli.Shape(vertices, cells)"
                )
            pair = _gather([a, self._shape], self._settings, resources)
            require_exact_gradient(pair)
            shape = pair.shape(pair.members[0])
            last = self._last = _Checked(a, shape, pair.members[0], self._lift(pair, resources))
        squared, gradient = last.lifted.measure(last.member, shape, resources.workers.local, slopes)
        return squared, _as_stored(gradient, last.member) if slopes else gradient

    def _lift(self, shapes: Collection, resources: Resources) -> LiftedTarget:
        """A flat target is lifted in the plane, and again in space for a shape that leaves it."""
        how = shapes.discretizer
        key = how.dimension, shapes.members[-1].motion is None, how.resolution is None
        if key not in self._lifted:
            self._lifted[key] = LiftedTarget(shapes, _CLOSE_SEPARATION, resources.workers.local)
        return self._lifted[key]

    def __repr__(self) -> str:
        sigma = f", σ = {self._settings.sigma:g}" if self._settings.sigma else ""
        return f"<Target {self._shape.name!r}: {self._settings.representation}{sigma}>"


class _Checked(NamedTuple):
    """A shape that has been checked against the target. Moving its vertices needs no new check."""

    given: Input
    shape: Shape  # oriented, flattened, and in the target's frame
    member: Member
    lifted: LiftedTarget

    def differs_in_vertices_alone(self, other: Shape) -> bool:
        given = self.given
        if isinstance(given, Path) or (type(other), other.frame) != (Shape, given.frame):
            return False
        arrays = [(getattr(given, n), getattr(other, n)) for n in ("cells", "weights", "normals")]
        return (
            other.vertices.shape == given.vertices.shape
            and not other.vertices[:, self.shape.dimension :].any()
            and all(old is new or np.array_equal(old, new) for old, new in arrays)
        )

    def prepared(self, other: Shape) -> Shape:
        vertices, motion = other.vertices[:, : self.shape.dimension], self.member.motion
        return self.shape.replace(vertices=motion.apply(vertices) if motion else vertices)


def _gather(inputs: list[Input], settings: Settings, resources: Resources) -> Collection:
    if settings.align != "none":
        raise KdcliError("a gradient is for shapes where they lie; drop `--align`, and align first")
    # A field is summed from the kernel itself, so a rough one is sampled, and never folded.
    sampled = settings.engine == "auto" and not settings.kernel_function.is_gaussian
    engine = "direct" if sampled else settings.engine
    shapes = gather([inputs], replace(settings, skip_bad=False, engine=engine), resources)
    if len(shapes.members) != len(inputs):
        raise KdcliError("a gradient is between two shapes, and a file here holds several")
    if shapes.settings.align != "none":
        raise KdcliError(
            f"{shapes.members[-1].name} is a mean of aligned shapes, and a gradient is for shapes "
            "where they lie; write the shapes with `kdcli align`, and take the mean of those"
        )
    # The sums that follow are of whatever the shape is moved to, so its direction is judged now.
    first, last = shapes.members[0], shapes.members[-1]
    if first is not last and first.summary.order and not first.summary.directions.winding:
        cosine = sampled_kappas(shapes.members, shapes.discretizer).cosine
        if fault := opposed_pair([first], [last], np.array([[cosine]]), shapes.settings):
            raise fault
    return shapes


def _as_stored(gradient: Floats, member: Member) -> Floats:
    """Undo a change of anatomical frame, and give a flattened shape its third column back."""
    if member.motion and member.motion.rotation is not None:
        gradient = gradient @ member.motion.rotation
    return with_columns(gradient, member.summary.dimension)
