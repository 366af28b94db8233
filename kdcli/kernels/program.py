"""A kernel as a short list of vector instructions, and the loop that runs them.

Each instruction sweeps a whole tile of squared distances, so choosing it costs nothing, and one
compiled loop serves every kernel. A new expression needs no compilation.
"""

import math
from typing import NamedTuple

import numpy as np

from kdcli.arrays import Floats, Ints, aligned_zeros
from kdcli.runtime import simd
from kdcli.runtime.jit import inner, jit
from kdcli.runtime.simd import LANES, Pointer, load, splat, store

# The values in one register.
SPAN = 1024

(ADD, SUB, MUL, DIV, MIN, MAX, AT_MOST, SQRT, ABS) = range(9)
(EXP2, LOG, SIN, COS, POW) = range(9, 14)  # EXP2 is 2^(a b)
# Horner's rule in a. The constants from b on are a count, then the terms, highest first.
POLYNOMIAL = 14

_NANOSECONDS = {DIV: 0.4, SQRT: 0.7, EXP2: 0.6, LOG: 6.0, SIN: 12.0, COS: 12.0, POW: 16.0}


class Program(NamedTuple):
    """Rows of (operation, target, a, b). An operand i ≥ 0 is a register, and -1-i a constant.

    Register 0 holds the squared distances at the start, and the kernel's values at the end.
    """

    code: Ints
    constants: Floats

    def memory(self) -> Floats:
        """The registers, then each constant across a vector's lanes."""
        size = (int(self.code[:, 1].max()) + 1) * SPAN
        memory = aligned_zeros(size + LANES * len(self.constants))
        memory[size:] = np.repeat(self.constants[::-1], LANES)
        return memory

    def nanoseconds(self) -> float:
        """About what one value costs on one core."""
        terms = self.constants[-1 - self.code[self.code[:, 0] == POLYNOMIAL, 3]].sum()
        costs = (_NANOSECONDS.get(operation, 0.1) for operation in self.code[:, 0].tolist())
        return sum(costs) + 0.045 * float(terms)

    def __call__(self, squared_distances: Floats) -> Floats:
        values = np.array(squared_distances, dtype=np.float64, order="C")
        apply_in_place(self.code, self.memory(), values.reshape(-1))
        return values


@inner
def run(code: Ints, memory: Pointer, memory_size: int, count: int) -> None:
    """Run a program on the first `count` values, rounded up to whole vectors."""
    for line in range(len(code)):
        operation, first, second = code[line, 0], code[line, 2], code[line, 3]
        out = simd.advance(memory, code[line, 1] * SPAN)
        a = simd.advance(memory, first * SPAN if first >= 0 else memory_size + first * LANES)
        b = simd.advance(memory, second * SPAN if second >= 0 else memory_size + second * LANES)
        # A constant stays put while a register moves on.
        p, q = np.int64(first >= 0), np.int64(second >= 0)
        if operation == EXP2:
            for i in range(0, count, LANES):
                store(out, i, simd.exp2(load(a, i * p) * load(b, i * q)))
        elif operation == ADD:
            for i in range(0, count, LANES):
                store(out, i, load(a, i * p) + load(b, i * q))
        elif operation == SUB:
            for i in range(0, count, LANES):
                store(out, i, load(a, i * p) - load(b, i * q))
        elif operation == MUL:
            for i in range(0, count, LANES):
                store(out, i, load(a, i * p) * load(b, i * q))
        elif operation == DIV:
            for i in range(0, count, LANES):
                store(out, i, load(a, i * p) / load(b, i * q))
        elif operation == SQRT:
            for i in range(0, count, LANES):
                store(out, i, simd.sqrt(load(a, i * p)))
        elif operation == POLYNOMIAL:
            _horner(out, a, b, count)
        elif operation <= ABS:
            for i in range(0, count, LANES):
                x, y = load(a, i * p), load(b, i * q)
                if operation == MIN:
                    store(out, i, simd.minimum(x, y))
                elif operation == MAX:
                    store(out, i, simd.maximum(x, y))
                elif operation == AT_MOST:
                    store(out, i, simd.at_most(x, y))
                else:
                    store(out, i, simd.absolute(x))
        else:
            for i in range(count):
                if operation == LOG:
                    out[i] = math.log(a[i * p])
                elif operation == SIN:
                    out[i] = math.sin(a[i * p])
                elif operation == COS:
                    out[i] = math.cos(a[i * p])
                else:
                    out[i] = math.pow(a[i * p], b[i * q])


@inner
def _horner(out: Pointer, x: Pointer, table: Pointer, count: int) -> None:
    # Four vectors at a time hide the latency. SPAN is a multiple of four vectors.
    for i in range(0, count, 4 * LANES):
        x0, x1, x2, x3 = load(x, i), load(x, i + 8), load(x, i + 16), load(x, i + 24)
        y0 = y1 = y2 = y3 = splat(0.0)
        for term in range(1, int(table[0]) + 1):
            c = splat(table[-term * LANES])
            y0, y1 = simd.fma(y0, x0, c), simd.fma(y1, x1, c)
            y2, y3 = simd.fma(y2, x2, c), simd.fma(y3, x3, c)
        store(out, i, y0)
        store(out, i + 8, y1)
        store(out, i + 16, y2)
        store(out, i + 24, y3)


@jit("void(i8[:, ::1], f8[::1], f8[::1])")
def apply_in_place(code: Ints, memory: Floats, values: Floats) -> None:
    """Replace squared distances by the kernel's values."""
    register = simd.pointer(memory)
    for start in range(0, len(values), SPAN):
        count = min(SPAN, len(values) - start)
        part = simd.advance(simd.pointer(values), start)
        for i in range(count):
            register[i] = part[i]
        run(code, register, len(memory), count)
        for i in range(count):
            part[i] = register[i]
