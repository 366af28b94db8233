"""Expressions in r, parsed into a tree. The text is never run as Python."""

import ast
import math
import warnings
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from kdcli.errors import KdcliError

# A number, "r", or (operation, operand, ...).
Tree = float | str | tuple["Tree", ...]

LONGEST_TEXT = 400
DEEPEST_NESTING = 60
ALLOWED = (
    "an expression may use r, numbers, pi, e, + - * / **, comparisons, "
    "and exp, sqrt, log, sin, cos, abs, min, max"
)

_UNARY = ("exp", "sqrt", "log", "sin", "cos", "abs")
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "<=": lambda a, b: np.heaviside(b - a, 1.0),
    "min": np.minimum,
    "max": np.maximum,
    **{name: getattr(np, name) for name in _UNARY},
}
_NAMES: dict[str, Tree] = {"r": "r", "pi": math.pi, "e": math.e}
_BINARY = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}


def parse(text: str) -> Tree:
    if len(text) > LONGEST_TEXT:
        raise KdcliError(f"the kernel has {len(text)} characters; the limit is {LONGEST_TEXT}")
    try:
        with warnings.catch_warnings(action="ignore"):
            syntax = ast.parse(" ".join(text.replace("^", "**").split()), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise KdcliError(f"cannot read the kernel {text!r}: {ALLOWED}") from error
    try:
        return _tree(syntax.body, 0)
    except KdcliError as error:
        raise KdcliError(f"kernel {text!r}: {error.marked}") from None


def _tree(node: ast.expr, depth: int) -> Tree:
    if depth > DEEPEST_NESTING:
        raise KdcliError(f"it is nested more than {DEEPEST_NESTING} deep")

    def below(child: ast.expr) -> Tree:
        return _tree(child, depth + 1)

    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            if not value < 1e300:
                raise KdcliError("it holds a number above 1e300")
            return float(value)
        case ast.Name(id=name) if name in _NAMES:
            return _NAMES[name]
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return below(operand)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return ("*", below(operand), -1.0)
        case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _BINARY:
            return (_BINARY[type(operation)], below(left), below(right))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _UNARY:
            return (name, below(argument))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_], keywords=[]):
            return reduce(lambda a, b: (name, a, b), map(below, node.args))
        case ast.Compare(left=left, ops=relations, comparators=others):
            sides = [below(side) for side in (left, *others)]
            return reduce(lambda a, b: ("*", a, b), map(_comparison, relations, sides, sides[1:]))
    raise KdcliError(f"{ast.unparse(node)!r} is not allowed; {ALLOWED}")


def _comparison(relation: ast.cmpop, a: Tree, b: Tree) -> Tree:
    """1 or 0, written with ≤ alone."""
    match relation:
        case ast.LtE():
            return ("<=", a, b)
        case ast.GtE():
            return ("<=", b, a)
        case ast.Lt():
            return ("-", 1.0, ("<=", b, a))
        case ast.Gt():
            return ("-", 1.0, ("<=", a, b))
        case ast.Eq():
            return ("<=", ("abs", ("-", a, b)), 0.0)
        case ast.NotEq():
            return ("-", 1.0, _comparison(ast.Eq(), a, b))
    raise KdcliError(f"`in` and `is` are not allowed; {ALLOWED}")
