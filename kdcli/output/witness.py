"""Two shapes and their witness function, as one file for MeshLab or ParaView."""

from pathlib import Path

import numpy as np

from kdcli.analysis.witness import Witness
from kdcli.arrays import Floats
from kdcli.measure.pair import Comparison
from kdcli.output.colours import diverging_colours
from kdcli.output.shapes import positions_in_space, write_shape
from kdcli.shapes.cells import cell_masses
from kdcli.shapes.nearest import Nearest
from kdcli.shapes.shape import Shape

# The relative difference at which the colours end. Molars of two genera reach about this.
FULL_COLOUR = 0.5


def relative_differences(witness: Witness, comparison: Comparison) -> list[Floats]:
    """The witness on a scale that is the same for every pair.

    The witness has norm 1 however close the shapes are. Times D, it is the difference between
    their fields. That is divided by a shape's own field, whose mean over the shape is κ / mass. So
    1 means that about a whole shape's worth is there in one and missing in the other.
    """
    shapes, values = witness
    masses = [1.0 if comparison.settings["normalize"] else cell_masses(s).sum() for s in shapes]
    own_field = (abs(comparison.kappa_aa) + abs(comparison.kappa_bb)) / sum(masses)
    return [each * comparison.distance / (own_field or 1.0) for each in values]


def shades_of(witness: Witness, comparison: Comparison) -> list[Floats]:
    """The relative differences, but in full colour wherever the other shape is not near at all.

    A speck far smaller than σ has almost no field, and would otherwise look as if it agreed.
    """
    shades = relative_differences(witness, comparison)
    in_space = [Shape(positions_in_space(shape), shape.cells) for shape in witness.shapes]
    for own, sign in ((0, 1), (1, -1)) if comparison.sigma else ():
        gaps = Nearest(in_space[1 - own]).find(in_space[own].vertices).distances
        shades[own] = np.where(gaps > 2 * (comparison.sigma or 0), sign * FULL_COLOUR, shades[own])
    return shades


def write_witness(path: Path, witness: Witness, comparison: Comparison) -> None:
    shapes, values = witness
    relative = np.concatenate(relative_differences(witness, comparison))
    arrays = {
        "witness": np.concatenate(values),
        "shape": np.repeat(np.arange(len(shapes)), [len(each) for each in values]),
        "relative_difference": relative,
    }
    shades = np.concatenate(shades_of(witness, comparison))
    colours = diverging_colours(shades, FULL_COLOUR)
    write_shape(path, shapes, arrays=arrays, colours=colours)
