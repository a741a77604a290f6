"""Other ways in which right code might round. How far they move an element bounds its error.

This is Monte Carlo arithmetic. The errors pass through the program itself, so a mask, a select or a
cancellation does to them just what it does to a device's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from irscope.compiler.cleanup.evaluation import evaluate, stored
from irscope.ir.core import Op
from irscope.ir.dialects import arith, math
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import F64, Float, Scalar, Shaped, element_of
from irscope.support.dtypes import epsilon, float_limits
from irscope.support.origin import Origin

# fmt: off
_CORRECTLY_ROUNDED = {
    arith.AddF, arith.SubF, arith.MulF, arith.DivF, arith.TruncF, math.Sqrt, math.Fma,
}
_APPROXIMATED = {
    math.Acos, math.Asin, math.Atan, math.Atan2, math.Acosh, math.Asinh, math.Atanh,
    math.Cos, math.Sin, math.Tan, math.Cosh, math.Sinh, math.Tanh,
    math.Exp, math.Exp2, math.ExpM1, math.Log, math.Log2, math.Log10, math.Log1p,
    math.Erf, math.Erfc, math.Cbrt, math.PowF, math.FPowI, math.Rsqrt,
}
# fmt: on
_PERIODIC = (math.Cos, math.Sin, math.Tan)
_FUNCTION_ERROR = 32
"""In epsilons of f32 or f64. Polynomial approximations are good to tens of them."""
_ROUND_NUMBER_BITS = 8


class Perturbation(NamedTuple):
    """One way to round. Those that differ only in `sign` err in opposite directions."""

    seed: int = 0
    sign: int = 1
    has_excess_precision: bool = False
    """Floats are kept in f64, and no error is added."""
    sums_in_order: bool = False
    """Sums are rounded after each term, which drifts where the terms are alike."""
    is_other_compiler: bool = False
    """It may take each step of an op on f16 or bf16 in that type, where our lowering uses f32."""


class Rounder:
    """This computes ops with the errors of one `Perturbation`."""

    def __init__(self, perturbation: Perturbation, module: Module) -> None:
        self.perturbation = perturbation
        self._random = np.random.default_rng(perturbation.seed)
        self._halves = _half_types(module) if perturbation.is_other_compiler else {}

    def evaluate(self, op: Op, operands: Sequence[Array]) -> list[Array]:
        type = element_of(op.results[0].type)
        if self.perturbation.has_excess_precision:
            made = evaluate(op, operands, wide=True)
            # To round to 8 bits is to quantize, which no compiler may leave out.
            is_quantizing = isinstance(op, arith.TruncF) and type.bits <= 8
            return [stored(stored(made[0], type), F64)] if is_quantizing else made
        if op.__class__ not in _CORRECTLY_ROUNDED and op.__class__ not in _APPROXIMATED:
            return evaluate(op, operands)
        (exact,) = evaluate(op, operands, wide=True)
        error = np.abs(exact) * self.step_error(op, type)
        if op.__class__ in _APPROXIMATED:
            error = error + _approximation_error(op, type, operands[0], exact)
        is_exact = _is_round(exact, type)
        if isinstance(op, arith.TruncF):
            is_exact = stored(exact, type) == exact
        elif isinstance(op, arith.AddF | arith.SubF | arith.MulF | arith.DivF) and type is not F64:
            # As with adding zero, or adding anything to the lowest float.
            is_exact = is_exact | (exact == operands[0]) | (exact == operands[1])
        return [self.moved(exact, np.where(is_exact, 0, error), type)]

    def step_error(self, op: Op, type: Scalar) -> float:
        """Return the relative error that one rounding within `op` is given."""
        return rounding_error(self.step_type(op, type))

    def step_type(self, op: Op, type: Scalar) -> Scalar:
        """Return the coarsest type in which a compiler may take the steps of `op`."""
        half = self._halves.get(op.origins[0], type) if op.origins else type
        return max(type, half, key=rounding_error)

    def moved(self, exact: Array, error: Array, type: Scalar) -> Array:
        """Return `exact` as a `type`, with each element off by between half its error and all."""
        draws = self._random.random(np.shape(exact), np.float32) - np.float32(0.5)
        shift = (draws + np.copysign(np.float32(0.5), draws)) * self.perturbation.sign * error
        moved = exact + shift
        # A mask at the end of the type's range must not become an infinity.
        is_finite = np.abs(moved) <= float(float_limits(numpy_type(type)).max)
        return stored(np.where(is_finite, moved, exact), type)


def rounding_error(type: Scalar) -> float:
    """Return the relative error that stands for one rounding to `type`.

    Wide types can spare a margin, which settles near ties in fewer tries. Types of 8 bits are
    only ever rounded to, and every device does that alike.
    """
    if type.bits <= 8:
        return 0.0
    return epsilon(numpy_type(type)) * (0.5 if type.bits <= 16 else 2)


def _approximation_error(op: Op, type: Scalar, operand: Array, exact: Array) -> Array:
    step = epsilon(numpy_type(type))
    if type.bits <= 16:
        return np.asarray(np.abs(exact) * rounding_error(type))
    error = np.abs(exact) * step * _FUNCTION_ERROR
    if isinstance(op, _PERIODIC):
        # Reducing the argument loses a part of it, however small the result is.
        error = error + np.abs(operand) * step * np.maximum(1, exact * exact)
    return np.asarray(error)


def _is_round(exact: Array, type: Scalar) -> Array:
    """Tell which elements are whole or have few bits, so that no order of ops would round them.

    Masks, counts and indices that are computed in floats thus stay exact.
    """
    fraction, _ = np.frexp(exact)
    scaled = fraction * (1 << _ROUND_NUMBER_BITS)
    is_whole = (exact == np.rint(exact)) & (np.abs(exact) * epsilon(numpy_type(type)) <= 1)
    return np.asarray((is_whole | (scaled == np.rint(scaled))) & (stored(exact, type) == exact))


def _half_types(module: Module) -> dict[Origin, Scalar]:
    """Return the type of each op of the source that makes f16 or bf16."""
    found: dict[Origin, Scalar] = {}
    for op in module.walk():
        types = (each.type for each in op.results if isinstance(each.type, Shaped | Scalar))
        for element in map(element_of, types):
            if op.origins and isinstance(element, Float) and element.bits == 16:
                found[op.origins[0]] = element
    return found
