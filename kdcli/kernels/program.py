"""A kernel's expression as machine code, which turns squared distances into the kernel's values.

The tree is first rewritten in quicker operations, and each of those is an instruction of LLVM,
numba's compiler. That takes a few milliseconds, and the loops of the direct sum only call the
result, so a new expression does not compile them again.
"""

import ctypes
import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from kdcli.arrays import Floats
from kdcli.kernels.expression import OPERATIONS, Tree
from kdcli.runtime import simd
from kdcli.runtime.jit import machine_code
from kdcli.runtime.simd import LANES, LOG2_E

_LARGEST_UNROLLED_POWER = 64
# What an operation costs for one value on one core. Those not listed are nearly free.
_NANOSECONDS = {"/": 0.4, "sqrt": 0.7, "exp2": 0.6, "log": 6, "sin": 12, "cos": 12, "**": 16}

# LLVM's names for operations. The other functions have the same name there.
_ARITHMETIC = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_INTRINSICS = {"**": "pow", "abs": "fabs", "fma": "fmuladd"}

# Beside r, a tree may hold the squared distance, and numbers that are given only when it runs.
_SQUARE, _NUMBERS = "square", [f"number {n}" for n in range(64)]
_SIGMA, _PER_SIGMA, PER_SIGMA_SQUARED, _GAUSSIAN_RATE, *COEFFICIENTS = _NUMBERS
_R, _R_SQUARED = ("*", ("sqrt", _SQUARE), _PER_SIGMA), ("*", _SQUARE, PER_SIGMA_SQUARED)
# A point exactly σ away must land on r = 1, and a reciprocal could round it across.
_EXACT_R = ("/", ("sqrt", _SQUARE), _SIGMA)

_Function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)


class Program(NamedTuple):
    tree: Tree
    numbers: Floats

    @classmethod
    def of(cls, tree: Tree, sigma: float, coefficients: Sequence[float] = ()) -> "Program":
        """K(distance / σ). `coefficients` are the values of the tree's COEFFICIENTS."""
        r = _EXACT_R if "'<='" in repr(tree) else _R
        numbers = [sigma, 1 / sigma, sigma**-2, -LOG2_E * sigma**-2, *coefficients]
        return cls(_quickened(tree, r), np.array(numbers))

    @property
    def address(self) -> int:
        """Of a function (out, squares, numbers, count), for `simd.call`."""
        return _compiled(self.tree)

    def nanoseconds(self) -> float:
        return sum(_NANOSECONDS.get(str(step[0]), 0.02) for step in _steps(self.tree))

    def __call__(self, squared_distances: Floats) -> Floats:
        count = np.size(squared_distances)
        values = np.append(np.asarray(squared_distances, float), np.zeros(-count % LANES))
        at = values.ctypes.data
        _Function(self.address)(at, at, self.numbers.ctypes.data, len(values))
        return values[:count].reshape(np.shape(squared_distances))


def _quickened(tree: Tree, r: Tree) -> Tree:
    """With its constants worked out, and without the roots and quotients that it can spare."""
    if not isinstance(tree, tuple):
        return r if tree == "r" else tree
    name, operands = str(tree[0]), [_quickened(operand, r) for operand in tree[1:]]
    if all(isinstance(operand, float) for operand in operands):
        with np.errstate(all="ignore"):
            return float(OPERATIONS[name](*operands))
    match name, *operands:
        case "*", a, b if a == b == _R:
            return _R_SQUARED
        case "/", a, float(b) if b:
            return "*", a, 1 / b
        case "**", a, float(b) if a == _R and b % 2 == 0:
            return _R_SQUARED if b == 2 else _quickened(("**", _R_SQUARED, b / 2), r)
        case "**", a, float(b) if abs(b) <= _LARGEST_UNROLLED_POWER and (2 * b).is_integer():
            return ("/", 1.0, ("unrolled", a, -b)) if b < 0 else ("unrolled", a, b)
        case "**", float(a), b if a > 0:
            return "exp2", ("*", b, math.log2(a))
        case "exp", ("*", a, -1.0) if a == _R_SQUARED:
            return "exp2", ("*", _SQUARE, _GAUSSIAN_RATE)
        case "exp", a:
            return "exp2", ("*", a, LOG2_E)
    return name, *operands


def _steps(tree: Tree) -> set[tuple[Tree, ...]]:
    """Its distinct operations. LLVM works out a repeated one only once."""
    return {tree}.union(*map(_steps, tree[1:])) if isinstance(tree, tuple) else set()


@cache
def _compiled(tree: Tree) -> int:
    function = ir.Function(ir.Module(), simd.CALLED, "kernel")
    builder = ir.IRBuilder(function.append_basic_block())
    out, squares, numbers, count = function.args
    with cgutils.for_range_slice(builder, count.type(0), count, count.type(LANES)) as (at, _):
        square = simd.emit_load(builder, squares, at)
        simd.emit_store(builder, out, at, _emit(builder, square, numbers, tree))
    builder.ret_void()
    return machine_code(function)


def _emit(builder: Any, square: Any, numbers: Any, tree: Tree) -> Any:
    """The instructions for one vector of squared distances."""
    if isinstance(tree, str):
        if tree == _SQUARE:
            return square
        address = builder.gep(numbers, [ir.IntType(64)(_NUMBERS.index(tree))])
        return simd.emit_splat(builder, builder.load(address))
    if not isinstance(tree, tuple):
        return simd.emit_constant(tree)
    operands = [_emit(builder, square, numbers, operand) for operand in tree[1:]]
    match tree[0]:
        case "+" | "-" | "*" | "/" as name:
            return getattr(builder, _ARITHMETIC[name])(*operands)
        case "unrolled":
            return _emit_power(builder, operands[0], cast(float, tree[2]))
        case "exp2":
            return simd.emit_exp2(builder, *operands)
        case "<=" | "min" | "max" as name:
            holds = builder.fcmp_ordered(">" if name == "max" else "<=", *operands)
            choices = map(simd.emit_constant, (1, 0)) if name == "<=" else operands
            either_is_nan = builder.fcmp_unordered("uno", *operands)
            answer = builder.select(holds, *choices)
            return builder.select(either_is_nan, simd.emit_constant(math.nan), answer)
    return simd.emit_call(_INTRINSICS.get(str(tree[0]), str(tree[0])), builder, *operands)


def _emit_power(builder: Any, base: Any, exponent: float) -> Any:
    """By repeated squaring, for a whole number of halves."""
    if exponent < 1:
        return simd.emit_call("sqrt", builder, base) if exponent else simd.emit_constant(1)
    if exponent % 2 == 0:
        half = _emit_power(builder, base, exponent / 2)
        return builder.fmul(half, half)
    return builder.fmul(_emit_power(builder, base, exponent - 1), base)
