"""How far a computed K(r) can be from the true one: a running error bound over its expression."""

import numpy as np

from kdcli.arrays import Floats
from kdcli.kernels.catalogue import Kernel
from kdcli.kernels.expression import OPERATIONS, Tree, parse

# Several roundings for each operation, since the program unrolls powers and takes reciprocals.
ROUNDING = 8 * float(np.finfo(np.float64).eps)


def rounding_error(kernel: Kernel, r: Floats, slack: Floats | float = 0.0) -> Floats:
    """A bound on the error of `kernel.profile(r)`, where r itself may be off by `slack`."""
    with np.errstate(all="ignore"):
        _, error = _value_and_error(parse(kernel.formula), r, ROUNDING * r + slack)
    return np.broadcast_to(error, r.shape)


def error_across_jumps(kernel: Kernel, r: Floats, extent: Floats | float) -> Floats:
    """The same for distances between points within `extent` of the origin, jumps included.

    Moving or rescaling such points can round a distance across a jump of K.
    """
    slack = np.where(r > 0, ROUNDING * (r + extent), 0.0)
    jump = np.abs(kernel.profile(r + slack) - kernel.profile(r - slack))
    return rounding_error(kernel, r, slack) + jump


def _value_and_error(tree: Tree, r: Floats, r_error: Floats) -> tuple[Floats, Floats]:
    if not isinstance(tree, tuple):
        return (r, r_error) if isinstance(tree, str) else (np.array(tree), np.array(0.0))
    operation = OPERATIONS[str(tree[0])]
    operands, errors = zip(*(_value_and_error(part, r, r_error) for part in tree[1:]), strict=True)
    value = operation(*operands)
    total = np.zeros_like(value)
    if tree[0] == "<=":
        return value, total
    for i, error in enumerate(errors):
        if error.any():
            above, below = (
                operation(*operands[:i], operands[i] + shift, *operands[i + 1 :])
                for shift in (error, -error)
            )
            # One side may leave the domain, as in the root of a rounded zero.
            total = total + np.fmax(np.fmax(np.abs(above - value), np.abs(below - value)), 0)
    return value, total + ROUNDING * np.abs(value)
