"""PyTorch's element types, and its rules for mixing tensors and numbers of different types."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeGuard

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Dim, MismatchError, Operand, TensorBuilder
from irscope.compiler.frontends.torch.rules import Call, Function, rule
from irscope.ir import types
from irscope.ir.types import F32, F64, I1, I64, Complex, Float, Integer, Scalar

DTYPES: dict[int, Scalar] = {
    **dict(enumerate([tn.U8, types.I8, types.I16, types.I32, I64, types.F16, F32, F64])),
    8: Complex(types.F16),
    9: Complex(F32),
    10: Complex(F64),
    11: I1,
    15: types.BF16,
    27: tn.U16,
    28: tn.U32,
    29: tn.U64,
    44: types.FLOATS["f8E8M0FNU"],
    **{
        code: types.FLOATS[name]
        for code, name in enumerate(["f8E5M2", "f8E4M3FN", "f8E5M2FNUZ", "f8E4M3FNUZ"], 23)
    },
}
"""By the number that `c10::ScalarType` gives each."""

_BOOL, _INTEGER, _FLOAT, _COMPLEX = range(4)


class Computed(Array):
    """A Python float or bool that is known only at run time. It promotes as a number does."""

    @staticmethod
    def of(scalar: Array) -> "Computed":
        return Computed(scalar.builder, scalar.dtype, (), scalar.parts)


def is_tensor(operand: object) -> TypeGuard[Array]:
    return isinstance(operand, Array) and not isinstance(operand, Computed)


def dtype_of(code: int | None, default: Scalar) -> Scalar:
    if code is not None and code not in DTYPES:
        raise MismatchError(f"names the element type {code}, which is not supported")
    return default if code is None else DTYPES[code]


def converted(x: Array, code: int | None) -> Array:
    return x.astype(dtype_of(code, x.dtype))


def wide(x: Array) -> Array:
    return x.astype(tn.widened(x.dtype))


def as_array(tb: TensorBuilder, operand: Operand, dtype: Scalar) -> Array:
    """Return an operand as an array. The host converts a number, so no kernel sees its f64."""
    if is_tensor(operand):
        return operand.astype(dtype)
    if dtype is I1 and not isinstance(operand, Array | Dim):
        operand = bool(operand)
    with tb.scalar_code():
        x = tb.scalar(operand, dtype)
    return x.holding(*x.parts)


def default_type(operand: Operand) -> Scalar:
    """Return the type that a tensor made from this operand alone would have."""
    if isinstance(operand, Array):
        return F32 if isinstance(operand, Computed) and operand.is_float else operand.dtype
    return {bool: I1, int: I64, Dim: I64, float: F32, complex: Complex(F32)}[type(operand)]


def _category(dtype: Scalar) -> int:
    if isinstance(dtype, Integer):
        return _BOOL if dtype is I1 else _INTEGER
    return _FLOAT if isinstance(dtype, Float) else _COMPLEX


def promote_types(first: Scalar, second: Scalar) -> Scalar:
    low, high = sorted((first, second), key=lambda dtype: (_category(dtype), dtype.bits))
    if isinstance(high, Complex):
        return Complex(promote_types(tn.real_type(low), high.part))
    if low is high or _category(low) < _category(high):
        return high
    if low.bits < high.bits:
        return high
    return F32 if isinstance(high, Float) else Integer(min(2 * high.bits, 64))


def result_type(*operands: Operand) -> Scalar:
    """Promote: tensors with axes decide; those without, then numbers, only raise the category."""
    tiers: list[list[Scalar]] = [[], [], []]
    for x in operands:
        tiers[(0 if x.rank else 1) if is_tensor(x) else 2].append(default_type(x))
    chosen, *weaker = (reduce(promote_types, tier) for tier in tiers if tier)
    for dtype in weaker:
        if _category(dtype) > _category(chosen):
            chosen = Complex(tn.widened(chosen)) if isinstance(chosen, Float) else dtype
    return chosen


def floating(dtype: Scalar, declared: Scalar | None = None) -> Scalar:
    """Return a float type. Integers get the default, which only the declared result reveals."""
    if not isinstance(dtype, Integer):
        return dtype
    return declared if isinstance(declared, Float) else F32


def promoted(*operands: Operand) -> list[Array]:
    tb, dtype = next(x for x in operands if isinstance(x, Array)).builder, result_type(*operands)
    return [as_array(tb, x, dtype) for x in operands]


def compute(formula: Function, operands: Sequence[Any], dtype: Scalar, inner: Scalar) -> Array:
    """Apply a formula in `inner`, and give `dtype`. None and strings pass through."""
    tb = next(x for x in operands if isinstance(x, Array)).builder
    given = {n: x for n, x in enumerate(operands) if not (x is None or isinstance(x, str))}

    def body(*scalars: Array) -> Array:
        arguments = list(operands)
        for (position, x), scalar in zip(given.items(), scalars):
            rounded = scalar.astype(dtype) if is_tensor(x) and x.rank else scalar
            arguments[position] = rounded.astype(inner)
        made: Array = formula(*arguments)
        return made.astype(dtype) if made.dtype is inner else made

    arrays = (x if is_tensor(x) else as_array(tb, x, inner) for x in given.values())
    return tn.elementwise(body, *arrays)[0]


def formulas(table: dict[str, Function], *, floats: bool = False, exact: bool = False) -> None:
    """Register functions of promoted scalars, which narrow floats take in f32 unless `exact`.

    With `floats`, integers become floats first.
    """

    def promoting(formula: Function) -> Function:
        def apply(call: Call, *operands: Any) -> Array:
            dtype = result_type(*(x for x in operands if not (x is None or isinstance(x, str))))
            dtype = floating(dtype, call.dtype) if floats else dtype
            if not any(isinstance(x, Array) for x in operands):
                operands = (as_array(call.tb, operands[0], dtype), *operands[1:])
            return compute(formula, operands, dtype, dtype if exact else tn.widened(dtype))

        return apply

    for names, formula in table.items():
        rule(names, takes_call=True)(promoting(formula))
