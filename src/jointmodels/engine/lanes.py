"""A Numba type that holds one number for each of 16 subjects.

Kernels read like scalar code for one subject, and every operation is a vector instruction.
LLVM splits the vector to fit the processor. A plain number is broadcast where it meets a vector.

    Lanes   16 floats, with arithmetic and comparisons
    Mask    16 booleans, from a comparison
    Strip   consecutive Lanes in an array: `strip[i]` reads or writes one, `strip + n` skips n.
            It is a bare pointer, without bounds checks, so the array must come from the caller.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WIDTH = 16

Lanes: TypeAlias = Any
Mask: TypeAlias = Any
Strip: TypeAlias = Any
Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.int64]

_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_BOOLEANS = ir.VectorType(ir.IntType(1), WIDTH)
_STRIP_POINTER = _FLOATS.as_pointer()
_FUSE = ("contract",)
_MANTISSA_BITS = 52


def lane_zeros(*shape: int) -> Floats:
    """Zeros of shape (*shape, WIDTH), starting on a cache line so that no load straddles two."""
    size = int(np.prod(shape)) * WIDTH
    buffer = np.zeros(size + 8)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size].reshape(*shape, WIDTH)


class _VectorType(types.Type):
    """Lanes, Mask or Strip, told apart by name."""


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        machine_types = {"Lanes": _FLOATS, "Mask": _BOOLEANS, "Strip": _STRIP_POINTER}
        super().__init__(manager, numba_type, machine_types[numba_type.name])


_LANES = _VectorType("Lanes")
_MASK = _VectorType("Mask")
_STRIP = _VectorType("Strip")
STRIP, INTEGER = _STRIP, types.int64  # for signatures


def _broadcast(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_FLOATS, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


def _define(function: Any, result: Any, operands: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Teach Numba `function` for these operand types; `emit(builder, *values)` writes its code."""
    is_operator = function.__module__ != __name__

    def accepts(wanted: Any, given: Any) -> bool:
        if wanted is _LANES:
            return given == _LANES or isinstance(given, types.Number)
        return isinstance(given, wanted) if isinstance(wanted, type) else bool(given == wanted)

    def infer(*given: Any) -> Any:
        if is_operator and not any(isinstance(kind, _VectorType) for kind in given):
            return None
        return result if all(map(accepts, operands, given)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def convert(wanted: Any, given: Any, value: Any) -> Any:
            if wanted is _LANES and given != _LANES:
                return _broadcast(builder, context.cast(builder, value, given, types.float64))
            if wanted is types.Array:
                return context.make_array(given)(context, builder, value).data
            return value

        # Loops over Lanes are short and already vectors. Unrolling them gains nothing, and is a third of compiling.
        builder.function.attributes.add("optsize")
        emitted = emit(builder, *map(convert, operands, signature.args, values))
        return context.get_dummy_value() if result is types.none else emitted

    # Numba reads the arity from the signature of the typing function.
    typers = (lambda a: infer(a), lambda a, b: infer(a, b), lambda a, b, c: infer(a, b, c))
    type_callable(function)(lambda context: typers[len(operands) - 1])
    patterns: list[tuple[Any, ...]] = [()]
    for wanted in operands:
        options = (_LANES, types.Number) if wanted is _LANES else (wanted,)
        patterns = [(*pattern, option) for pattern in patterns for option in options]
    for pattern in patterns:
        if not is_operator or any(isinstance(kind, _VectorType) for kind in pattern):
            lower_builtin(function, *pattern)(lower)
    return function


def _primitive(result: Any, *operands: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a code writer into a function of the same name that compiled code can call."""
    return lambda emit: _define(emit, result, operands, emit)


def _llvm(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, [value])


def _define_operators() -> None:
    for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for function in (getattr(operator, name), getattr(operator, f"i{name}")):
            _define(
                function,
                _LANES,
                (_LANES, _LANES),
                lambda builder, a, b, name=instruction: getattr(builder, name)(a, b, flags=_FUSE),
            )
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        _define(
            getattr(operator, name),
            _MASK,
            (_LANES, _LANES),
            lambda builder, a, b, symbol=symbol: builder.fcmp_ordered(symbol, a, b),
        )
    _define(operator.neg, _LANES, (_LANES,), lambda builder, a: builder.fneg(a))
    _define(abs, _LANES, (_LANES,), lambda builder, a: _llvm(builder, "fabs", a))
    _define(operator.add, _STRIP, (_STRIP, types.Integer), lambda builder, at, i: builder.gep(at, [i]))
    _define(
        operator.getitem,
        _LANES,
        (_STRIP, types.Integer),
        lambda builder, at, i: builder.load(builder.gep(at, [i]), align=8),
    )
    _define(
        operator.setitem,
        types.none,
        (_STRIP, types.Integer, _LANES),
        lambda builder, at, i, value: builder.store(value, builder.gep(at, [i]), align=8),
    )


_define_operators()


@_primitive(_STRIP, types.Array)
def strip(builder: Any, data: Any) -> Any:
    """View a contiguous float array whose last axis has length WIDTH."""
    return builder.bitcast(data, _STRIP_POINTER)


@_primitive(_LANES, _LANES)
def splat(builder: Any, value: Any) -> Any:
    """The same number in every lane."""
    return value


@_primitive(_LANES, _MASK, _LANES, _LANES)
def where(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(mask, if_true, if_false)


@_primitive(types.boolean, _MASK)
def any_lane(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))


@_primitive(types.boolean, _MASK)
def all_lanes(builder: Any, mask: Any) -> Any:
    return builder.icmp_signed("==", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(-1))


@_primitive(types.float64, _LANES)
def total(builder: Any, value: Any) -> Any:
    """The sum over lanes, in a fixed order."""
    terms = [builder.extract_element(value, ir.IntType(32)(lane)) for lane in range(WIDTH)]
    while len(terms) > 1:
        half = len(terms) // 2
        terms = list(map(builder.fadd, terms[:half], terms[half:]))
    return terms[0]


@_primitive(types.float64, _LANES)
def greatest(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(ir.DoubleType(), [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fmax.v{WIDTH}f64")
    return builder.call(function, [value], fastmath=("nnan",))


@_primitive(_LANES, _LANES)
def sqrt(builder: Any, value: Any) -> Any:
    return _llvm(builder, "sqrt", value)


@_primitive(_LANES, _LANES)
def low_bits_as_exponent(builder: Any, value: Any) -> Any:
    """2**(n - 1023), where n is the integer in the lowest 11 bits of `value`."""
    bits = builder.shl(builder.bitcast(value, _INTEGERS), ir.Constant(_INTEGERS, _MANTISSA_BITS))
    return builder.bitcast(bits, _FLOATS)


@_primitive(_LANES, _LANES)
def exponent_as_low_bits(builder: Any, value: Any) -> Any:
    """2**52 + 1023 + floor(log2(value)), for positive `value`."""
    bits = builder.lshr(builder.bitcast(value, _INTEGERS), ir.Constant(_INTEGERS, _MANTISSA_BITS))
    two_to_52 = ir.Constant(_INTEGERS, (1023 + _MANTISSA_BITS) << _MANTISSA_BITS)
    return builder.bitcast(builder.or_(bits, two_to_52), _FLOATS)


@intrinsic
def carve(typing_context: Any, array: Any, lengths: Any) -> Any:
    """Cut an array into consecutive strips: a named tuple of lengths gives the same tuple of strips."""
    strips = types.NamedUniTuple(_STRIP, lengths.count, lengths.instance_class)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = [builder.bitcast(context.make_array(array)(context, builder, values[0]).data, _STRIP_POINTER)]
        for length in cgutils.unpack_tuple(builder, values[1])[:-1]:
            starts.append(builder.gep(starts[-1], [length]))
        return context.make_tuple(builder, strips, starts)

    return strips(array, lengths), emit


@intrinsic
def polynomial(typing_context: Any, coefficients: Any, x: Any) -> Any:
    """Horner's rule written out, for a tuple of coefficients that begins with the highest power's."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, *others = (_broadcast(builder, each) for each in cgutils.unpack_tuple(builder, values[0]))
        for coefficient in others:
            value = builder.fadd(builder.fmul(value, values[1], flags=_FUSE), coefficient, flags=_FUSE)
        return value

    return _LANES(coefficients, x), emit


@_primitive(types.CPointer(types.float64), _STRIP)
def scalars(builder: Any, at: Any) -> Any:
    """View a strip as single numbers."""
    return builder.bitcast(at, ir.DoubleType().as_pointer())
