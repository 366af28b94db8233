"""The witness (κ(·,P) - κ(·,Q))/D: the unit test function that tells P from Q best."""

from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats
from kdcli.engines.accuracy import FINEST_SHARE
from kdcli.errors import KdcliError
from kdcli.fitting.pairs import fit_pairs, require_fittable
from kdcli.formats.opening import naming
from kdcli.measure.fields import PICTURE_ERROR, along, field_of, probes_on
from kdcli.measure.pair import Comparison
from kdcli.prepare.collection import Collection
from kdcli.prepare.resources import Resources
from kdcli.runtime.progress import note
from kdcli.shapes.shape import Shape


class Witness(NamedTuple):
    shapes: list[Shape]  # as they were compared, after any orientation and alignment
    values: list[Floats]  # at each vertex: positive where the first shape has more

    def __repr__(self) -> str:
        low, high = min(map(np.min, self.values)), max(map(np.max, self.values))
        return f"<Witness on two shapes: from {low:.3g} to {high:.3g}>"


def witness_of(pair: Collection, comparison: Comparison, resources: Resources) -> Witness:
    """For a current or a varifold the witness is a field, and this is its part along the shape."""
    shapes = [_drawn_shape(pair, number, resources) for number in (0, 1)]
    values = [np.zeros(len(shape.vertices)) for shape in shapes]
    if distance := comparison.value():
        # Dividing by a small D magnifies the error.
        error = min(pair.settings.tol, PICTURE_ERROR * distance / (comparison.norm or 1))
        field = field_of(pair, [1 / distance, -1 / distance], max(error, FINEST_SHARE), resources)
        probes = [probes_on(shape, pair.discretizer) for shape in shapes]
        values = [along(field, each, resources.workers.local) for each in probes]
    mark = pair.mark("witness", pair.members)
    return Witness([pair.as_result(shape, shape.name, mark) for shape in shapes], values)


def _drawn_shape(pair: Collection, number: int, resources: Resources) -> Shape:
    """A stored mean is a grid of weights, so the other shape is bent to it and stands for it."""
    member, other = pair.members[number], pair.members[1 - number]
    if not member.summary.provenance:
        return pair.shape(member)
    if other.summary.provenance:
        raise KdcliError(
            f"{member.name} and {other.name} are both stored means, with no mesh to draw on; "
            "write one of them as a mesh, with `kdcli mean -o FILE.ply`"
        )
    with naming(f"{member.name} is a stored mean, and no mesh can be fitted to draw it on"):
        require_fittable(pair)
    [fitted] = fit_pairs([pair.only(1 - number, number)], resources)
    note(f"{member.name} is a stored mean, so it is drawn as {other.name} fitted to it")
    return fitted.shape.replace(name=member.name)
