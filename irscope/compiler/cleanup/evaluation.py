"""What each `arith` and `math` op computes, on NumPy arrays of any shape.

Where MLIR leaves a result undefined, as for a division by zero, it is some number and no error.
"""

import math as python_math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irscope.ir.affine import Affine, Variable
from irscope.ir.core import Op
from irscope.ir.dialects import arith, math
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import F64, Float, Integer, Scalar, element_of
from irscope.support.dtypes import float_limits

Function = Callable[..., Any]


def as_signed(array: Array, type: Scalar) -> Array:
    spare = 64 - type.bits
    return array.astype(np.int64) << spare >> spare


def as_unsigned(array: Array, type: Scalar) -> Array:
    return array.astype(np.uint64) & np.uint64((1 << type.bits) - 1)


def as_real(array: Array, type: Scalar) -> Array:
    """Return the numbers so wide that one rounding to `type` afterwards gives IEEE's result."""
    if not isinstance(type, Float):
        return as_signed(array, type)
    return array.astype(np.float64 if type is F64 else np.float32, copy=False)


def as_double(array: Array, type: Scalar) -> Array:
    return array.astype(np.float64)


def stored(values: Any, type: Scalar) -> Array:
    """Return the values, wrapped or rounded to `type`."""
    array = np.asarray(values)
    if isinstance(type, Integer) and array.dtype != np.bool_:
        array = (as_unsigned if type.bits == 1 else as_signed)(array, type)
    return np.asarray(array).astype(numpy_type(type), copy=False)


def _truncated_quotient(lhs: Array, rhs: Array) -> Any:
    return (lhs - np.fmod(lhs, rhs)) // rhs


def _ceiling_quotient(lhs: Array, rhs: Array) -> Any:
    return lhs // rhs + (lhs % rhs != 0)


def _integer_power(base: Array, exponent: Array) -> Any:
    return np.where((exponent < 0) & (abs(base) != 1), 0, base ** (np.abs(exponent) & (2**63 - 1)))


def _extreme(choose: Function, negative_zero: Function) -> Function:
    """Return a minimum or a maximum that orders -0.0 before 0.0, which NumPy's do not."""

    def extreme(lhs: Array, rhs: Array) -> Any:
        zero = np.where(negative_zero(np.signbit(lhs), np.signbit(rhs)), -abs(lhs), abs(lhs))
        return np.where((lhs == 0) & (rhs == 0), zero, choose(lhs, rhs))

    return extreme


def _each(function: Function, dtype: type) -> Function:
    return np.vectorize(function, otypes=[dtype])


def _each_double(function: Callable[[float], float]) -> Function:
    """Return a function of arrays that takes a third of the time of `np.vectorize`'s."""

    def apply(values: Array) -> Array:
        results = np.fromiter(map(function, values.ravel().data), np.float64, values.size)
        return results.reshape(values.shape)

    return apply


def _round_half_away(values: Array) -> Any:
    whole = np.trunc(values)
    return np.copysign(abs(whole) + (abs(values - whole) >= 0.5), values)


def _same(values: Array) -> Array:
    return values


# How the operands are read, and then the function of them.
# fmt: off
_FUNCTIONS: dict[Function, dict[type[Op], Function]] = {
    as_signed: {
        arith.AddI: np.add, arith.SubI: np.subtract, arith.MulI: np.multiply,
        arith.DivSI: _truncated_quotient, arith.RemSI: np.fmod,
        arith.FloorDivSI: np.floor_divide, arith.CeilDivSI: _ceiling_quotient,
        arith.AndI: np.bitwise_and, arith.OrI: np.bitwise_or, arith.XOrI: np.bitwise_xor,
        arith.MaxSI: np.maximum, arith.MinSI: np.minimum, arith.ShRSI: np.right_shift,
        arith.ExtSI: _same, arith.TruncI: _same, arith.IndexCast: _same, arith.SIToFP: _same,
        math.AbsI: np.abs, math.IPowI: _integer_power,
    },
    as_unsigned: {
        arith.DivUI: np.floor_divide, arith.RemUI: np.remainder,
        arith.CeilDivUI: _ceiling_quotient, arith.MaxUI: np.maximum, arith.MinUI: np.minimum,
        arith.ShLI: np.left_shift, arith.ShRUI: np.right_shift,
        arith.ExtUI: _same, arith.IndexCastUI: _same, arith.UIToFP: _same,
        math.CountOnes: _each(lambda value: int(value).bit_count(), np.int64),
    },
    as_real: {
        arith.AddF: np.add, arith.SubF: np.subtract, arith.MulF: np.multiply,
        arith.DivF: np.divide, arith.RemF: np.fmod, arith.NegF: np.negative,
        arith.MaximumF: _extreme(np.maximum, np.logical_and), arith.MaxNumF: np.fmax,
        arith.MinimumF: _extreme(np.minimum, np.logical_or), arith.MinNumF: np.fmin,
        arith.ExtF: _same, arith.TruncF: _same,
        arith.FPToSI: lambda values: values.astype(np.int64),
        arith.FPToUI: lambda values: values.astype(np.uint64),
        math.AbsF: np.abs, math.CopySign: np.copysign, math.Sqrt: np.sqrt, math.ClampF: np.clip,
        math.Ceil: np.ceil, math.Floor: np.floor, math.Trunc: np.trunc,
        math.RoundEven: np.rint, math.Round: _round_half_away,
        math.IsNaN: np.isnan, math.IsInf: np.isinf, math.IsFinite: np.isfinite,
    },
    as_double: {
        math.Acos: np.arccos, math.Asin: np.arcsin, math.Atan: np.arctan, math.Atan2: np.arctan2,
        math.Acosh: np.arccosh, math.Asinh: np.arcsinh, math.Atanh: np.arctanh,
        math.Cos: np.cos, math.Sin: np.sin, math.Tan: np.tan,
        math.Cosh: np.cosh, math.Sinh: np.sinh, math.Tanh: np.tanh,
        math.Exp: np.exp, math.Exp2: np.exp2, math.ExpM1: np.expm1,
        math.Log: np.log, math.Log2: np.log2, math.Log10: np.log10, math.Log1p: np.log1p,
        math.Erf: _each_double(python_math.erf), math.Erfc: _each_double(python_math.erfc),
        math.Cbrt: np.cbrt, math.PowF: np.power, math.FPowI: np.power,
        math.Rsqrt: lambda values: 1 / np.sqrt(values),
        math.Fma: lambda lhs, rhs, addend: lhs * rhs + addend,
    },
}
# fmt: on
_PLAIN = {
    kind: (read, function) for read, rows in _FUNCTIONS.items() for kind, function in rows.items()
}
_ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _compare_integers(op: arith.CmpI, type: Scalar, lhs: Array, rhs: Array) -> Any:
    read = as_unsigned if op.predicate[0] == "u" else as_signed
    return [_ORDERS[op.predicate[-2:]](read(lhs, type), read(rhs, type))]


def _compare_floats(op: arith.CmpF, type: Scalar, lhs: Array, rhs: Array) -> Any:
    lhs, rhs = as_real(lhs, type), as_real(rhs, type)
    unordered = np.isnan(lhs) | np.isnan(rhs)
    match op.predicate:
        case "true" | "false":
            return [np.full(unordered.shape, op.predicate == "true")]
        case "ord" | "uno":
            return [unordered ^ (op.predicate == "ord")]
    return [np.where(unordered, op.predicate[0] == "u", _ORDERS[op.predicate[1:]](lhs, rhs))]


def _widen(read: Function, combine: Function) -> Function:
    def widened(op: Op, type: Scalar, lhs: Array, rhs: Array) -> Any:
        low = _each(lambda a, b: combine(int(a), int(b)) % 2**64, np.uint64)
        high = _each(lambda a, b: (combine(int(a), int(b)) >> type.bits) % 2**64, np.uint64)
        return [half(read(lhs, type), read(rhs, type)) for half in (low, high)]

    return widened


def _count_zeros(count: Callable[[int, int], int]) -> Function:
    def counted(op: Op, type: Scalar, values: Array) -> Any:
        each = _each(lambda value: count(int(value), type.bits), np.int64)
        return [each(as_unsigned(values, type))]

    return counted


def _is_normal(op: Op, type: Scalar, values: Array) -> Any:
    sizes = abs(as_double(values, type))
    limits = float_limits(values.dtype)
    return [np.isfinite(sizes) & (sizes >= float(limits.smallest_normal))]


_SPECIAL: dict[type[Op], Function] = {
    arith.CmpI: _compare_integers,
    arith.CmpF: _compare_floats,
    arith.Select: lambda op, type, *operands: [np.where(*operands)],
    arith.Bitcast: lambda op, type, bits: [bits.view(numpy_type(element_of(op.result.type)))],
    arith.AddUIExtended: _widen(as_unsigned, operator.add),
    arith.MulUIExtended: _widen(as_unsigned, operator.mul),
    arith.MulSIExtended: _widen(as_signed, operator.mul),
    math.CountLeadingZeros: _count_zeros(lambda value, bits: bits - value.bit_length()),
    math.CountTrailingZeros: _count_zeros(
        lambda value, bits: (value & -value).bit_length() - 1 if value else bits
    ),
    math.IsNormal: _is_normal,
}


def can_evaluate(op: Op) -> bool:
    if isinstance(op, arith.Cast) and op.rounding not in (None, "to_nearest_even"):
        return False
    if type(op) not in _PLAIN and type(op) not in _SPECIAL:
        return False
    types = (value.type for value in (op.operands[-1], op.results[0]))
    elements = (getattr(type, "element", type) for type in types)
    return all(isinstance(element, Integer | Float) and element.bits <= 64 for element in elements)


def evaluate(op: Op, operands: Sequence[Array], *, wide: bool = False) -> list[Array]:
    """Return the op's results for arrays of its operands' types that broadcast together.

    With `wide`, floats of every type are given and made as f64.
    """
    types = [element_of(value.type) for value in op.operands]
    made = [element_of(value.type) for value in op.results]
    if wide:
        if isinstance(op, arith.Bitcast | math.IsNormal):
            operands = [stored(operands[0], types[0])]
        types, made = ([F64 if isinstance(t, Float) else t for t in side] for side in (types, made))
    with np.errstate(all="ignore"):
        if type(op) in _SPECIAL:
            results = _SPECIAL[type(op)](op, types[0], *operands)
        else:
            read, function = _PLAIN[type(op)]
            results = [function(*map(read, operands, types))]
        return list(map(stored, results, made))


_OPERATORS: dict[str, Any] = {
    "floordiv": np.floor_divide,
    "ceildiv": lambda left, right: -(-left // right),
    "mod": np.mod,
    "*": np.multiply,
}


def value_of(expression: Affine, dims: Sequence[Array], symbols: Sequence[Any] = ()) -> Array:
    """Return what an affine expression comes to."""
    total: Any = expression.constant
    for atom, factor in expression.terms:
        if isinstance(atom, Variable):
            part = (dims if atom.kind == "d" else symbols)[atom.position]
        else:
            part = _OPERATORS[atom.operator](*(value_of(side, dims, symbols) for side in atom[1:]))
        total = total + part * factor
    return np.asarray(total, np.int64)
