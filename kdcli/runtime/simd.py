"""Eight lanes as a numba type, and unchecked pointers to load them from.

LLVM maps eight float64 to one AVX-512 register, two of AVX2 or four of NEON. Vectors take + - * /.
A pointer to float32 loads float32 lanes, which take those, `fma`, `total` and the stores. `like`
turns one kind into the other.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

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
CALLED = ir.FunctionType(ir.VoidType(), [*[ir.DoubleType().as_pointer()] * 3, ir.IntType(64)])
# 2^f on [-1/2, 1/2], highest power first: Taylor's series, economised with Chebyshev polynomials.
_EXP2_TERMS = (
    *(
        7.072586214552878e-09,
        1.0205905949645673e-07,
        1.3215442586429473e-06,
        1.5252672922171358e-05,
    ),
    *(0.00015403530441738844, 0.0013333558200798775, 0.009618129107606885, 0.05550410866465165),
    *(0.24022650695910097, 0.6931471805599462, 1.0),
)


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
            value = emit(builder, *cgutils.unpack_tuple(builder, values[0]))
            return context.get_dummy_value() if result is types.void else value

        def typed(context: Any, *given: Any) -> Any:
            dtype: Any = getattr(given[0], "dtype", None)
            open_kinds = {_EITHER: given[0], _SAME: _VectorType(dtype), _NUMBER: dtype}
            wanted = [
                own if kind is _EITHER else open_kinds.get(kind, kind)
                for own, kind in zip(given, parameters, strict=True)
            ]
            return open_kinds.get(result, result)(types.StarArgTuple.from_types(wanted)), lower

        return intrinsic(typed)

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


def _intrinsic(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def emit_call(name: str, builder: Any, *values: Any) -> Any:
    """One of LLVM's functions, on each lane."""
    vector = values[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return _intrinsic(builder, name, vector, *values)


def emit_constant(value: float) -> Any:
    return ir.Constant(_REALS, [float(value)] * LANES)


def vector_address(builder: Any, base: Any, offset: Any, lanes: int = LANES) -> Any:
    vector = ir.VectorType(base.type.pointee, lanes)
    return builder.bitcast(builder.gep(base, [offset]), vector.as_pointer())


def _like(builder: Any, base: Any, vector: Any) -> Any:
    """The vector in the precision of the pointer."""
    element = base.type.pointee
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


def _pick(relation: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(relation, a, b), a, b)


def emit_load(builder: Any, base: Any, offset: Any) -> Any:
    return builder.load(vector_address(builder, base, offset), align=4)


def emit_store(builder: Any, base: Any, offset: Any, vector: Any) -> None:
    builder.store(_like(builder, base, vector), vector_address(builder, base, offset), align=4)


def emit_prefetch(builder: Any, base: Any, offset: Any) -> None:
    """Start to fetch a value's cache line. Any address will do."""
    for_reading, keep, data = map(ir.IntType(32), (0, 3, 1))
    address = builder.bitcast(builder.gep(base, [offset]), ir.IntType(8).as_pointer())
    _intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep, data)


def emit_exp2(builder: Any, power: Any) -> Any:
    """2^power within 1e-15. `math.exp` would stay a scalar call."""
    # Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
    magic = emit_constant(1.5 * 2**52 + 1023)
    power = _pick(">", builder, emit_constant(-1023), power)
    power = _pick("<", builder, emit_constant(1024), power)
    rounded = builder.fadd(power, magic)
    fraction = builder.fsub(power, builder.fsub(rounded, magic))
    # Even and odd terms run as two chains, which halves the wait for each result.
    square = builder.fmul(fraction, fraction)
    even, odd = (
        reduce(lambda rest, term: emit_fma(builder, rest, square, term), map(emit_constant, terms))
        for terms in (_EXP2_TERMS[0::2], _EXP2_TERMS[1::2])
    )
    exponent = builder.shl(builder.bitcast(rounded, _WORDS), ir.Constant(_WORDS, [52] * LANES))
    return builder.fmul(emit_fma(builder, odd, fraction, even), builder.bitcast(exponent, _REALS))


emit_fma = partial(emit_call, "fmuladd")

advance = _primitive(_EITHER, _EITHER, types.int64)(lambda builder, x, n: builder.gep(x, [n]))
load = _primitive(_SAME, _EITHER, types.int64)(emit_load)
store = _primitive(types.void, _EITHER, types.int64, _EITHER)(emit_store)
prefetch = _primitive(types.void, _EITHER, types.int64)(emit_prefetch)
like = _primitive(_SAME, _EITHER, _EITHER)(_like)
splat = _primitive(_vector, types.float64)(emit_splat)
fma = _primitive(_SAME, _EITHER, _SAME, _SAME)(emit_fma)  # a b + c
floor = _primitive(_vector, _vector)(partial(emit_call, "floor"))
exp2 = _primitive(_vector, _vector)(emit_exp2)
# These take one instruction, and are for numbers that cannot be NaN.
greater = _primitive(_vector, _vector, _vector)(partial(_pick, ">"))
lesser = _primitive(_vector, _vector, _vector)(partial(_pick, "<"))


@_primitive(_vector, _reals, types.int64, types.int64)
def load_some(builder: Any, base: Any, offset: Any, count: Any) -> Any:
    """At most `count` values, and zeros after them. It reads nothing past those."""
    lanes = ir.Constant(_WORDS, list(range(LANES)))
    wanted = builder.icmp_signed("<", lanes, emit_splat(builder, count))
    values = vector_address(builder, base, offset), ir.IntType(32)(8), wanted, emit_constant(0)
    return _intrinsic(builder, f"llvm.masked.load.v{LANES}f64.p0", _REALS, *values)


@_primitive(_vector, _reals, types.CPointer(types.int32), types.int64)
def load_listed(builder: Any, base: Any, rows: Any, pitch: Any) -> Any:
    """The first value of each of eight listed rows, which lie `pitch` apart."""
    index, values = ir.IntType(64), emit_constant(0)
    for n in range(LANES):
        row = builder.sext(builder.load(builder.gep(rows, [index(n)])), index)
        value = builder.load(builder.gep(base, [builder.mul(row, pitch)]))
        values = builder.insert_element(values, value, index(n))
    return values


@_primitive(types.void, _EITHER, types.int64, _SAME)
def accumulate(builder: Any, base: Any, offset: Any, vector: Any) -> None:
    emit_store(builder, base, offset, builder.fadd(emit_load(builder, base, offset), vector))


@_primitive(types.void, types.int64, _reals, _reals, _reals, types.int64)
def call(builder: Any, address: Any, *arguments: Any) -> None:
    """The function of type CALLED at an address."""
    builder.call(builder.inttoptr(address, CALLED.as_pointer()), arguments)


@_primitive(types.void, _EITHER, types.int64, _EITHER, types.int64)
def transpose(builder: Any, out: Any, out_pitch: Any, source: Any, pitch: Any) -> None:
    """Eight rows of eight values."""
    rows = [emit_load(builder, source, builder.mul(pitch, pitch.type(i))) for i in range(LANES)]
    for bit in (1, 2, 4):
        low = [i ^ bit | LANES if i & bit else i for i in range(LANES)]
        high = [i | LANES if i & bit else i | bit for i in range(LANES)]
        rows = [
            _shuffle(builder, rows[i & ~bit], high if i & bit else low, rows[i | bit])
            for i in range(LANES)
        ]
    for i, row in enumerate(rows):
        emit_store(builder, out, builder.mul(out_pitch, pitch.type(i)), row)


@_primitive(_NUMBER, _EITHER)
def total(builder: Any, vector: Any) -> Any:
    for step in (4, 2, 1):
        vector = builder.fadd(vector, _shuffle(builder, vector, [i ^ step for i in range(LANES)]))
    return builder.extract_element(vector, _FIRST)
