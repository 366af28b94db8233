"""Poses as pairs of matrices (see `climbing`): making them, the starts, and the generators."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, permutations, product

import numpy as np

from kdcli.alignment.climbing import POSE
from kdcli.alignment.coarse import PrincipalAxes
from kdcli.arrays import Bools, Floats
from kdcli.shapes.atoms import Atoms
from kdcli.shapes.representations import REPRESENTATIONS

MIRROR = np.diag([-1.0, 1.0, 1.0])
_ANGLES = 32
_HAND = (0, 4, 4)  # a spare entry holds the determinant, which multiplies as poses do
_SMALL_ANGLE = 1e-5


@dataclass(frozen=True)
class Motions:
    """How shapes of one kind move."""

    representation: str
    dimension: int
    solid: bool  # cells that fill their space have no direction to turn

    def pose(self, rotation: Floats, shift: Floats | float = 0.0, reverse: bool = False) -> Floats:
        """x -> rotation x + shift, in three coordinates. `reverse` runs a curve backwards."""
        own = np.eye(1) if self.solid else rotation[: self.dimension, : self.dimension]
        turn = REPRESENTATIONS[self.representation].turn(-own if reverse else own)
        pose = np.zeros(POSE)
        pose[0, :3, :3], pose[0, 3, :3], pose[0, 3, 3] = rotation.T, shift, 1
        pose[_HAND] = round(np.linalg.det(rotation))
        pose[1, : len(turn), : len(turn)] = turn
        return pose

    def into(self, axes: PrincipalAxes) -> Floats:
        """The pose that lays these principal axes on x, y and z."""
        return self.pose(axes.directions.T, -axes.centre @ axes.directions)

    def generators(self, spreads: Floats, least_lever: float) -> Floats:
        """Turns in each plane, then shifts. A step of 1 moves a typical point about that far."""
        generators = []
        for i, j in combinations(range(self.dimension), 2):
            forth, back = (self.pose(_turn(i, j, a)) for a in (_SMALL_ANGLE, -_SMALL_ANGLE))
            lever = max(math.hypot(spreads[i], spreads[j]), least_lever)
            generators.append((forth - back) / (2 * _SMALL_ANGLE * lever))
        for axis in np.eye(3)[: self.dimension]:
            generators.append(self.pose(np.eye(3), axis) - self.pose(np.eye(3)))
        return np.array(generators)


def posed(atoms: Atoms, pose: Floats) -> Atoms:
    channels = atoms.weights.shape[1]
    positions = atoms.positions @ pose[0, :3, :3] + pose[0, 3, :3]
    return Atoms(positions, atoms.weights @ pose[1, :channels, :channels])


def are_mirrored(poses: Floats) -> Bools:
    return np.asarray(poses[:, *_HAND] < 0)


def _turn(i: int, j: int, angle: float) -> Floats:
    rotation, cosine, sine = np.eye(3), math.cos(angle), math.sin(angle)
    rotation[[i, i, j, j], [i, j, i, j]] = cosine, -sine, sine, cosine
    return rotation


@lru_cache(maxsize=32)
def turns(motions: Motions, mirrored: bool, reverse: bool, between: bool = False) -> Floats:
    """(n, *POSE): turns from one shape's principal axes to another's, or those `between` them.

    The set is the same whichever way each axis points, so the search does not depend on that.
    """
    if motions.dimension == 3:
        signs = product((1.0, -1.0), repeat=3)
        matches = (
            np.eye(3)[list(order)] * s for s, order in product(signs, permutations(range(3)))
        )
        found = [match for match in matches if np.linalg.det(match) > 0]
        if between:
            halves = [_turn(i, j, math.pi / 4) for i, j in combinations(range(3), 2)]
            found = [half @ turn for half in halves for turn in found]
    else:
        count = _ANGLES if motions.dimension == 2 else 1
        found = [_turn(0, 1, 2 * math.pi * (n + between / 2) / count) for n in range(count)]
        found = found if count > 1 else [np.eye(3)]
    hand = MIRROR if mirrored else np.eye(3)
    return np.array([motions.pose(turn @ hand, reverse=mirrored and reverse) for turn in found])
