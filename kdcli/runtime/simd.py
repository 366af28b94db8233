"""Eight lanes as a numba type, and unchecked pointers to load them from.

LLVM maps eight float64 to one AVX-512 register, two of AVX2 or four of NEON. Vectors take + - * /.
A pointer to float32 loads float32 lanes, which take those, `fma`, `total` and the stores. `like`
turns one kind into the other.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
LOG2_E = math.log2(math.e)  # which turns an exponent of e into one for `exp2`
Pointer = Any
Vector = Any

_REALS = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_FIRST = ir.IntType(32)(0)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"kdcli_vector_{dtype}")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        element = manager.lookup(numba_type.dtype).get_value_type()
        super().__init__(manager, numba_type, ir.VectorType(element, LANES))


register_model(_VectorType)(_VectorModel)
_vector = _VectorType(types.float64)
_reals = types.CPointer(types.float64)
# In a signature: an argument in either precision, and a vector or a number in the first one's.
_EITHER, _SAME, _NUMBER = object(), object(), object()


def _primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)` callable from compiled code."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.void else value

        def typed(*given: Any) -> Any:
            dtype: Any = getattr(given[0], "dtype", None)
            open_kinds = {_SAME: _VectorType(dtype), _NUMBER: dtype}
            wanted = [
                own if kind is _EITHER else open_kinds.get(kind, kind)
                for own, kind in zip(given, parameters, strict=True)
            ]
            return open_kinds.get(result, result)(*wanted), lower

        typers: list[Callable[..., Any]] = [
            lambda context, a: typed(a),
            lambda context, a, b: typed(a, b),
            lambda context, a, b, c: typed(a, b, c),
            lambda context, a, b, c, d: typed(a, b, c, d),
        ]
        typer = typers[len(parameters) - 1]
        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return decorate


def _arithmetic(operation: Any, instruction: str) -> None:
    def typer(a: Any, b: Any) -> Any:
        return a if a == b and isinstance(a, _VectorType) else None

    type_callable(operation)(lambda context: typer)
    lower_builtin(operation, _VectorType, _VectorType)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([*map(_pointer_type, kind.types)], kind.instance_class)
    return types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind


def _emit_pointer(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseNamedTuple):
        fields = zip(kind.types, cgutils.unpack_tuple(builder, value), strict=True)
        values = [_emit_pointer(context, builder, *field) for field in fields]
        return context.make_tuple(builder, _pointer_type(kind), values)
    is_array = isinstance(kind, types.Array)
    return context.make_array(kind)(context, builder, value).data if is_array else value


def _pointer_typer(context: Any, kind: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_pointer(context, builder, kind, values[0])

    return _pointer_type(kind)(kind), lower


# The first element of a contiguous array, or a NamedTuple with each of its arrays so replaced.
# Indexing a pointer compiles to far less code. The caller must keep the arrays alive.
pointer: Any = intrinsic(_pointer_typer)


def _advance_typer(context: Any, base: Any, offset: Any) -> Any:
    return base(base, types.int64), lambda context, builder, _, at: builder.gep(at[0], [at[1]])


advance: Any = intrinsic(_advance_typer)


def _call(builder: Any, name: str, *values: Any) -> Any:
    vector = values[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def emit_constant(value: float) -> Any:
    return ir.Constant(_REALS, [float(value)] * LANES)


def vector_address(builder: Any, base: Any, offset: Any, lanes: int = LANES) -> Any:
    vector = ir.VectorType(base.type.pointee, lanes)
    return builder.bitcast(builder.gep(base, [offset]), vector.as_pointer())


def _converted(builder: Any, vector: Any, element: Any) -> Any:
    if vector.type.element == element:
        return vector
    convert = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return convert(vector, ir.VectorType(element, LANES))


def _shuffle(builder: Any, vector: Any, lanes: list[int], second: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector if second is None else second, order)


def emit_splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    zeros = ir.Constant(ir.VectorType(value.type, lanes), None)
    return _shuffle(builder, builder.insert_element(zeros, value, _FIRST), [0] * lanes)


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c."""
    return _call(builder, "fmuladd", a, b, c)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_primitive(_SAME, _EITHER, types.int64)
def load(builder: Any, base: Any, offset: Any) -> Any:
    return builder.load(vector_address(builder, base, offset), align=4)


@_primitive(_SAME, _EITHER, types.int64)
def load_splat(builder: Any, base: Any, offset: Any) -> Any:
    """One value, in every lane."""
    return emit_splat(builder, builder.load(builder.gep(base, [offset])))


@_primitive(_SAME, _EITHER, _EITHER)
def like(builder: Any, base: Any, vector: Any) -> Any:
    """The vector in the precision of the pointer."""
    return _converted(builder, vector, base.type.pointee)


@_primitive(_vector, _reals, types.int64, types.int64)
def load_some(builder: Any, base: Any, offset: Any, count: Any) -> Any:
    """At most `count` values, and zeros after them. It reads nothing past those."""
    limits = _shuffle(builder, builder.insert_element(_WORDS(None), count, _FIRST), [0] * LANES)
    wanted = builder.icmp_signed("<", ir.Constant(_WORDS, list(range(LANES))), limits)
    values = vector_address(builder, base, offset), ir.IntType(32)(8), wanted, emit_constant(0)
    kind = ir.FunctionType(_REALS, [value.type for value in values])
    name = f"llvm.masked.load.v{LANES}f64.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


@_primitive(_vector, _reals, types.CPointer(types.int32), types.int64)
def load_listed(builder: Any, base: Any, rows: Any, pitch: Any) -> Any:
    """The first value of each of eight listed rows, which lie `pitch` apart."""
    index, values = ir.IntType(64), emit_constant(0)
    for n in range(LANES):
        row = builder.sext(builder.load(builder.gep(rows, [index(n)])), index)
        value = builder.load(builder.gep(base, [builder.mul(row, pitch)]))
        values = builder.insert_element(values, value, index(n))
    return values


@_primitive(types.void, _EITHER, types.int64, _EITHER)
def store(builder: Any, base: Any, offset: Any, vector: Any) -> None:
    vector = _converted(builder, vector, base.type.pointee)
    builder.store(vector, vector_address(builder, base, offset), align=4)


@_primitive(types.void, _EITHER, types.int64, _SAME)
def accumulate(builder: Any, base: Any, offset: Any, vector: Any) -> None:
    address = vector_address(builder, base, offset)
    builder.store(builder.fadd(builder.load(address, align=4), vector), address, align=4)


@_primitive(_reals, types.int64)
def at_address(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, ir.DoubleType().as_pointer())


def emit_prefetch(builder: Any, base: Any, offset: Any) -> None:
    """Start to fetch a value's cache line. Any address will do."""
    for_reading, keep, data = map(ir.IntType(32), (0, 3, 1))
    address = builder.bitcast(builder.gep(base, [offset]), ir.IntType(8).as_pointer())
    values = address, for_reading, keep, data
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), values)


prefetch = _primitive(types.void, _EITHER, types.int64)(emit_prefetch)


@_primitive(types.void, _EITHER, types.int64, _EITHER, types.int64)
def transpose(builder: Any, out: Any, out_pitch: Any, source: Any, pitch: Any) -> None:
    """Eight rows of eight values."""

    def address(base: Any, step: Any, number: int) -> Any:
        return vector_address(builder, base, builder.mul(step, ir.IntType(64)(number)))

    rows = [builder.load(address(source, pitch, i), align=4) for i in range(LANES)]
    for bit in (1, 2, 4):
        low = [i ^ bit | LANES if i & bit else i for i in range(LANES)]
        high = [i | LANES if i & bit else i | bit for i in range(LANES)]
        rows = [
            _shuffle(builder, rows[i & ~bit], high if i & bit else low, rows[i | bit])
            for i in range(LANES)
        ]
    for i, row in enumerate(rows):
        builder.store(row, address(out, out_pitch, i), align=4)


splat = _primitive(_vector, types.float64)(emit_splat)


@_primitive(_NUMBER, _EITHER)
def total(builder: Any, vector: Any) -> Any:
    for step in (4, 2, 1):
        vector = builder.fadd(vector, _shuffle(builder, vector, [i ^ step for i in range(LANES)]))
    return builder.extract_element(vector, _FIRST)


fma = _primitive(_SAME, _EITHER, _SAME, _SAME)(emit_fma)


@_primitive(_vector, _vector)
def floor(builder: Any, a: Any) -> Any:
    return _call(builder, "floor", a)


@_primitive(_vector, _vector)
def sqrt(builder: Any, a: Any) -> Any:
    return _call(builder, "sqrt", a)


@_primitive(_vector, _vector)
def absolute(builder: Any, a: Any) -> Any:
    return _call(builder, "fabs", a)


# For numbers that cannot be NaN, these take one instruction.
greater = _primitive(_vector, _vector, _vector)(_larger)
lesser = _primitive(_vector, _vector, _vector)(_smaller)


@_primitive(_vector, _vector, _vector)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """NaN if either is."""
    return builder.select(builder.fcmp_unordered("uno", a, a), a, _larger(builder, a, b))


@_primitive(_vector, _vector, _vector)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """NaN if either is."""
    return builder.select(builder.fcmp_unordered("uno", a, a), a, _smaller(builder, a, b))


@_primitive(_vector, _vector, _vector)
def at_most(builder: Any, a: Any, b: Any) -> Any:
    """1 where a ≤ b, else 0; NaN if either is."""
    answer = builder.select(builder.fcmp_ordered("<=", a, b), emit_constant(1), emit_constant(0))
    return builder.select(builder.fcmp_unordered("uno", a, b), emit_constant(math.nan), answer)


def _exp2_coefficients() -> list[float]:
    """(2^f - 1)/f on [-1/2, 1/2], economised to degree 9, so that 2^0 is exactly 1."""
    series = np.array([math.log(2) ** (n + 1) / math.factorial(n + 1) / 2**n for n in range(16)])
    chebyshev = np.eye(16)
    for n in range(2, 16):
        chebyshev[n] = 2 * np.roll(chebyshev[n - 1], 1) - chebyshev[n - 2]
    for n in range(15, 9, -1):
        series -= series[n] / chebyshev[n, n] * chebyshev[n]
    return [1.0, *(series[:10] * 2.0 ** np.arange(10))]


@_primitive(_vector, _vector)
def exp2(builder: Any, power: Any) -> Any:
    """2^power within 1e-15. `math.exp` would stay a scalar call."""
    # Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
    magic = emit_constant(1.5 * 2**52 + 1023)
    power = _larger(builder, emit_constant(-1023), _smaller(builder, emit_constant(1024), power))
    rounded = builder.fadd(power, magic)
    fraction = builder.fsub(power, builder.fsub(rounded, magic))
    # Even and odd terms run as two chains, which halves the wait for each result.
    square = builder.fmul(fraction, fraction)
    coefficients = _exp2_coefficients()
    chains = []
    for terms in (coefficients[0::2], coefficients[1::2]):
        value = emit_constant(terms[-1])
        for term in terms[-2::-1]:
            value = emit_fma(builder, value, square, emit_constant(term))
        chains.append(value)
    exponent = builder.shl(builder.bitcast(rounded, _WORDS), ir.Constant(_WORDS, [52] * LANES))
    mantissa = emit_fma(builder, chains[1], fraction, chains[0])
    return builder.fmul(mantissa, builder.bitcast(exponent, _REALS))
