"""Climbing from a pose to the nearest peak of κ, by BFGS in compiled loops.

A pose is two matrices, each padded to (8, 8): one moves the rows (x, y, z, 1), and the other
turns the weights. The derivatives of κ for their entries are the *moments*. A step s multiplies
the pose by exp(Σ s_k G_k), where the *generators* G are the small turns and shifts.
"""

import math
from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from kdcli.alignment.lookup import Lookup, Stacks, overlap
from kdcli.arrays import Doubles, Floats
from kdcli.runtime.jit import inlined, inner, jit
from kdcli.runtime.simd import LANES, Pointer, fma, load, pointer, splat, store, total
from kdcli.shapes.atoms import Atoms

POSE = (2, LANES, LANES)
_SIZE = LANES * LANES
# The rows of `vectors` and the entries of `matrices`, which one climb works in.
_GRADIENT, _STEP, _CHANGE, _IMAGE = range(4)
_TRIAL, _MOMENTS, _TANGENT, _TERM, _PRODUCT = range(5)
_MOST_TERMS = 40  # of the exponential's series: enough for a whole turn
_FIRST_STEP = 0.3  # of the longest, while nothing is known of the curvature


class Climbers(NamedTuple):
    poses: Stacks  # (n, *POSE)
    overlaps: Doubles  # κ in each pose
    # (n, k, k): the inverse Hessian of -κ as learnt so far, or 0
    curvatures: Annotated[Floats, "f8[:, :, ::1]"]

    @classmethod
    def at(cls, poses: Floats, freedoms: int) -> "Climbers":
        return cls(poses, np.zeros(len(poses)), np.zeros((len(poses), freedoms, freedoms)))

    def take(self, chosen: np.ndarray) -> "Climbers":
        return Climbers(*(array[chosen] for array in self))

    def joined(self, others: "Climbers") -> "Climbers":
        return Climbers(*map(np.concatenate, zip(self, others, strict=True)))


class Steps(NamedTuple):
    generators: Stacks  # (k, *POSE), scaled so that a step of 1 moves a typical point by 1
    bias: Doubles  # (k,): the gradient's known error, which is taken off it
    longest: float
    shortest: float  # a climb ends with a step this short
    most: int


def climb(climbers: Climbers, atoms: Atoms, lookup: Lookup, steps: Steps) -> Floats:
    """Move each climber up the lookup's κ. Gives the gradient where the last one ended."""
    matrices, vectors = np.zeros((5, *POSE)), np.zeros((4, LANES))
    _climb(climbers, lookup, atoms, steps, matrices, vectors)
    return vectors[_GRADIENT, : len(steps.generators)]


def measure(pose: Floats, atoms: Atoms, lookup: Lookup, generators: Floats) -> tuple[float, Floats]:
    """κ in one pose, and its gradient."""
    climber = Climbers.at(pose[None], len(generators))
    gradient = climb(
        climber, atoms, lookup, Steps(generators, np.zeros(len(generators)), 0.0, 0.0, 0)
    )
    return float(climber.overlaps[0]), gradient


def climb_with(
    climbers: Climbers, objective: Callable[[Floats], tuple[float, Floats]], steps: Steps
) -> None:
    """The same climb, on a Python function from a pose to κ and its moments."""
    matrices, vectors = np.zeros((5, *POSE)), np.zeros((4, LANES))
    for n, (pose, _, curvature) in enumerate(zip(*climbers, strict=True)):
        matrices[_TRIAL], best, going = pose, -math.inf, True
        for _ in range(steps.most + 1):
            value, matrices[_MOMENTS] = objective(matrices[_TRIAL])
            best, going = _advance_once(pose, curvature, best, value, steps, matrices, vectors)
            if not going:
                break
        climbers.overlaps[n] = best


@inner
def _multiply(out: Pointer, left: Pointer, right: Pointer, factor: float) -> None:
    """Both matrices of a pose. `out` may be `left`."""
    for row in range(2 * LANES):
        lanes = splat(0.0)
        for k in range(LANES):
            lanes = fma(
                splat(left[row * LANES + k]), load(right, row // LANES * _SIZE + k * LANES), lanes
            )
        store(out, row * LANES, lanes * splat(factor))


@inner
def _take_step(pose: Floats, generators: Floats, step: Floats, matrices: Floats) -> None:
    """The trial pose: pose · exp(Σ s G), by its series."""
    tangent, term = pointer(matrices[_TANGENT]), pointer(matrices[_TERM])
    trial = pointer(matrices[_TRIAL])
    for at in range(0, 2 * _SIZE, LANES):
        lanes = splat(0.0)
        for k in range(len(generators)):
            lanes = fma(splat(step[k]), load(pointer(generators[k]), at), lanes)
        store(tangent, at, lanes)
        store(term, at, load(pointer(pose), at))
        store(trial, at, load(pointer(pose), at))
    # Weights turn up to twice as fast as positions, and a shift adds one more term.
    angle = 2 * math.sqrt(tangent[1] ** 2 + tangent[2] ** 2 + tangent[LANES + 2] ** 2)
    power, size = 0, 1.0
    while size > 1e-13 and power < _MOST_TERMS:
        power += 1
        size *= angle / power
        _multiply(term, term, tangent, 1 / power)
        for at in range(0, 2 * _SIZE, LANES):
            store(trial, at, load(trial, at) + load(term, at))


@inlined
def _dot(a: Floats, b: Floats) -> float:
    """Over the length of a. The rows of `vectors` end in zeros."""
    product = 0.0
    for i in range(len(a)):
        product += a[i] * b[i]
    return product


@inner
def _learn(curvature: Floats, vectors: Floats) -> None:
    """BFGS's update, from the last step and the fall of the gradient along it."""
    count, step, change, image = len(curvature), vectors[_STEP], vectors[_CHANGE], vectors[_IMAGE]
    bend, fresh = _dot(step, change), curvature[0, 0] == 0
    for i in range(count):
        if bend > 0 and fresh:
            curvature[i, i] = bend / _dot(change, change)
        image[i] = _dot(curvature[i], change)
    along = _dot(image, change)
    for i in range(count):
        for j in range(count):
            if bend > 0:
                mixed = step[i] * image[j] + image[i] * step[j]
                curvature[i, j] += ((1 + along / bend) * step[i] * step[j] - mixed) / bend
            else:  # The slope is still steepening, so go farther.
                curvature[i, j] *= 2


def _judge_and_step(
    pose: Floats,
    curvature: Floats,
    best: float,
    value: float,
    steps: Steps,
    matrices: Floats,
    vectors: Floats,
) -> tuple[float, bool]:
    """Keep the trial pose if its κ, `value`, beats `best`, and then choose the next one.

    Gives the best κ so far, and whether to go on.
    """
    generators, bias, longest, shortest, _ = steps
    count, gradient, step = len(generators), vectors[_GRADIENT], vectors[_STEP]
    gain = value - best - _dot(bias, step)
    if gain > 0:
        for at in range(0, 2 * _SIZE, LANES):
            store(pointer(pose), at, load(pointer(matrices[_TRIAL]), at))
        for k in range(count):
            product = pointer(matrices[_PRODUCT])
            _multiply(product, pointer(pose), pointer(generators[k]), 1.0)
            moments, lanes = pointer(matrices[_MOMENTS]), splat(0.0)
            for at in range(0, 2 * _SIZE, LANES):
                lanes = fma(load(product, at), load(moments, at), lanes)
            slope = total(lanes) - bias[k]
            vectors[_CHANGE, k], gradient[k] = gradient[k] - slope, slope
        if best > -math.inf:
            _learn(curvature, vectors)
        best = value
    fresh = curvature[0, 0] == 0
    for i in range(count):
        if gain > 0:
            step[i] = gradient[i] if fresh else _dot(curvature[i], gradient)
        else:
            step[i] /= 3
    length = math.sqrt(_dot(step, step))
    wanted = _FIRST_STEP * longest if fresh and gain > 0 else min(length, longest)
    if not (0 < length < math.inf and wanted > shortest):
        return best, False
    for i in range(count):
        step[i] *= wanted / length
    _take_step(pose, generators, step, matrices)
    return best, True


# One function serves as a step of the compiled climb, and for calls from Python.
_advance = inner(_judge_and_step)
_advance_once = jit(
    "Tuple((f8, b1))(f8[:, :, ::1], f8[:, ::1], f8, f8, Steps, f8[:, :, :, ::1], f8[:, ::1])"
)(_judge_and_step)


@jit("void(Climbers, Lookup, Atoms, Steps, f8[:, :, :, ::1], f8[:, ::1])")
def _climb(
    group: Climbers, lookup: Lookup, atoms: Atoms, steps: Steps, matrices: Floats, vectors: Floats
) -> None:
    trial, moments = matrices[_TRIAL], matrices[_MOMENTS]
    for n in range(len(group.poses)):
        pose, curvature, best = group.poses[n], group.curvatures[n], -math.inf
        for at in range(0, 2 * _SIZE, LANES):
            store(pointer(trial), at, load(pointer(pose), at))
        for _ in range(steps.most + 1):
            value = overlap(lookup, atoms, trial, moments)
            best, going = _advance(pose, curvature, best, value, steps, matrices, vectors)
            if not going:
                break
        group.overlaps[n] = best
