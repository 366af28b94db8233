"""From an expression's tree to a program: fold constants, avoid roots, share repeated parts."""

import math
from collections import Counter

import numpy as np

from kdcli.kernels import program
from kdcli.kernels.expression import Tree
from kdcli.kernels.program import Program

LARGEST_UNROLLED_POWER = 64

OPERATIONS = {
    "+": (program.ADD, np.add),
    "-": (program.SUB, np.subtract),
    "*": (program.MUL, np.multiply),
    "/": (program.DIV, np.divide),
    "**": (program.POW, np.power),
    "<=": (program.AT_MOST, lambda a, b: np.heaviside(b - a, 1.0)),
    "min": (program.MIN, np.minimum),
    "max": (program.MAX, np.maximum),
    "sqrt": (program.SQRT, np.sqrt),
    "abs": (program.ABS, np.abs),
    "log": (program.LOG, np.log),
    "sin": (program.SIN, np.sin),
    "cos": (program.COS, np.cos),
    "exp": (program.EXP2, np.exp),
}


def assemble(tree: Tree, sigma: float) -> Program:
    """The program for K(distance / σ). ("polynomial", x, *terms) is Horner's rule."""
    assembler = _Assembler()
    distance = assembler.emit(program.SQRT, 0)
    if "'<='" in repr(tree):
        # A point exactly σ away must land on r = 1, and a reciprocal could round it across.
        assembler.r = assembler.emit(program.DIV, distance, sigma)
    else:
        assembler.r = assembler.times(distance, 1 / sigma)
    return assembler.finish(assembler.value(tree))


# An int numbers a computed step, and a float is a constant.
Value = int | float
Step = tuple[int, Value, Value | tuple[float, ...]]


class _Assembler:
    def __init__(self) -> None:
        self.steps: list[Step] = [(-1, 0, 0)]  # step 0 is the input
        self.r: Value = 0

    def emit(self, operation: int, a: Value, b: Value | tuple[float, ...] = 0.0) -> int:
        step = (operation, a, b)
        for number, earlier in enumerate(self.steps):
            # 1 == 1.0, but one is a step and the other a constant.
            if repr(earlier) == repr(step):
                return number
        self.steps.append(step)
        return len(self.steps) - 1

    def value(self, tree: Tree) -> Value:
        if not isinstance(tree, tuple):
            return self.r if isinstance(tree, str) else float(tree)
        name, operands = tree[0], [self.value(operand) for operand in tree[1:]]
        if name == "polynomial":
            return self.emit(program.POLYNOMIAL, operands[0], tuple(operands[1:]))
        operation, fold = OPERATIONS[str(name)]
        if all(isinstance(operand, float) for operand in operands):
            with np.errstate(all="ignore"):
                return float(fold(*operands))  # type: ignore[operator]
        a, b = (*operands, 0.0)[:2]
        if name == "*":
            return self.times(a, b)
        if name == "/" and isinstance(b, float) and b:
            return self.times(a, 1 / b)
        if name == "**" and isinstance(b, float):
            return self.power(a, b)
        if name == "**" and isinstance(a, float) and a > 0:
            return self.exp(self.times(b, math.log(a)))
        return self.exp(a) if name == "exp" else self.emit(operation, a, b)

    def factor(self, value: Value) -> tuple[int | None, float]:
        """value = step × constant."""
        if isinstance(value, float):
            return None, value
        operation, a, b = self.steps[value]
        scaled = operation == program.MUL and isinstance(b, float)
        return (int(a), b) if scaled and isinstance(b, float) else (value, 1.0)

    def times(self, a: Value, b: Value) -> Value:
        (x, p), (y, q) = self.factor(a), self.factor(b)
        if not (1e-200 < abs(p * q) < 1e200 and 1e-40 < abs(p) < 1e40):
            # Gathering these constants could overflow where the product as written does not.
            return self.emit(program.MUL, a, b) if (x, y) != (None, None) else p * q
        if x is None or y is None:
            product = y if x is None else x
        elif x == y and self.steps[x][:2] == (program.SQRT, 0):
            product = 0
        else:
            product = self.emit(program.MUL, x, y)
        if product is None:
            return p * q
        return product if p * q == 1 else self.emit(program.MUL, product, p * q)

    def power(self, base: Value, exponent: float) -> Value:
        if not (abs(exponent) <= LARGEST_UNROLLED_POWER and (2 * exponent).is_integer()):
            return self.emit(program.POW, base, exponent)
        if exponent < 0:
            return self.emit(program.DIV, 1.0, self.power(base, -exponent))
        if exponent < 1:
            return self.emit(program.SQRT, base) if exponent else 1.0
        if exponent % 2 == 0:
            half = self.power(base, exponent / 2)
            return self.times(half, half)
        return self.times(self.power(base, exponent - 1), base) if exponent > 1 else base

    def exp(self, argument: Value) -> Value:
        step, rate = self.factor(argument)
        if step is None:
            return self.value(("exp", rate))
        return self.emit(program.EXP2, step, rate / math.log(2))

    def finish(self, result: Value) -> Program:
        """Keep the steps that the result needs, and reuse a register after its last use."""
        if isinstance(result, float) or result == 0:
            result = self.emit(program.ADD, result, 0.0)
        uses = Counter([result])
        for number in range(int(result), 0, -1):
            if uses[number]:
                uses.update(x for x in self.steps[number][1:] if isinstance(x, int))
        registers = {0: 0}
        constants: list[float] = []
        code = []
        for number in sorted(int(n) for n in +uses if n):
            operation, *operands = self.steps[number]
            places = []
            for operand in operands:
                if isinstance(operand, int):
                    places.append(registers[operand])
                    uses[operand] -= 1
                else:
                    places.append(-1 - len(constants))
                    constants += (
                        [len(operand), *operand] if isinstance(operand, tuple) else [operand]
                    )
            taken = {register for step, register in registers.items() if uses[step]}
            registers[number] = min(set(range(len(taken) + 1)) - taken)
            code.append((operation, registers[number], *places))
        return Program(np.array(code, dtype=np.int64), np.array(constants, dtype=np.float64))
