"""Kernel arithmetic written with Python's operators, on scalars and vectors alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from irscope.ir.builder import Builder
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, flow, math, scf, vector
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, F64, I1, Float, Integer, Scalar, Type, Vector, element_of, like

MANTISSA_BITS: dict[Scalar, int] = {F32: 23, F64: 52}
EXPONENT_BIAS: dict[Scalar, int] = {F32: 127, F64: 1023}


class Terms:
    """Makes the terms of one kernel. Each constant is made once, at the kernel's start."""

    def __init__(self, build: Builder, kernel: flow.Kernel) -> None:
        self.build, self.kernel = build, kernel
        self._constants: dict[tuple[str, Type], Term] = {}

    def __call__(self, value: Value) -> Term:
        return Term(self, value)

    def constant(self, number: float, type: Type) -> Term:
        number = float(number) if isinstance(element_of(type), Float) else number
        key = repr(number), type
        if key not in self._constants:
            with self.build.detour():
                self._constants[key] = self(
                    self.build.at_start(self.kernel.body).constant(number, type)
                )
        return self._constants[key]

    def branch(
        self, condition: Term, then: Callable[[], Sequence[Term]], otherwise: Sequence[Term]
    ) -> list[Term]:
        """Return what `then` computes if any lane of `condition` holds, else `otherwise`."""
        blocks, test = [Block(), Block()], condition.any().value
        with self.build.inside(blocks[0]):
            self.build.create(scf.Yield, [term.value for term in then()])
        with self.build.inside(blocks[1]):
            self.build.create(scf.Yield, [term.value for term in otherwise])
        types = [term.type for term in otherwise]
        return list(map(self, self.build.create(scf.If, test, types=types, regions=blocks).results))

    def repeat(
        self, state: Sequence[Term], test: Callable[..., Term], step: Callable[..., Sequence[Term]]
    ) -> list[Term]:
        """Apply `step` to the state while any lane of `test` holds."""
        types = [term.type for term in state]
        before, after = Block(types), Block(types)
        with self.build.inside(before) as values:
            self.build.create(scf.Condition, test(*map(self, values)).any().value, values)
        with self.build.inside(after) as values:
            self.build.create(scf.Yield, [term.value for term in step(*map(self, values))])
        initial = [term.value for term in state]
        loop = self.build.create(scf.While, initial, types=types, regions=[before, after])
        return list(map(self, loop.results))


class Term:
    """A value. Integers are signed unless a method says otherwise; floats compare as ordered."""

    __slots__ = ("element", "terms", "type", "value")

    def __init__(self, terms: Terms, value: Value) -> None:
        self.terms, self.value, self.type = terms, value, value.type
        self.element = element_of(value.type)

    def like(self, other: Operand) -> Term:
        """Return a number as a constant of this term's type."""
        return other if isinstance(other, Term) else self.terms.constant(other, self.type)

    def op(self, op_class: type[Op], *others: Operand, **fields: Any) -> Term:
        values = [self.like(other).value for other in others]
        return Term(self.terms, self.terms.build(op_class, self.value, *values, **fields))

    def cast(self, op_class: type[Op], element: Scalar) -> Term:
        if element is self.element:
            return self
        return self.op(op_class, type=like(self.type, element))

    def resize(self, element: Scalar, extend: type[Op] = arith.ExtUI) -> Term:
        return self.cast(arith.TruncI if element.bits < self.element.bits else extend, element)

    @property
    def bits(self) -> Term:
        return self.cast(arith.Bitcast, Integer(self.element.bits))

    def as_float(self, element: Scalar) -> Term:
        return self.cast(arith.Bitcast, element)

    def compare(self, predicate: str, other: Operand) -> Term:
        op_class = arith.CmpF if isinstance(self.element, Float) else arith.CmpI
        return self.op(op_class, other, predicate=predicate)

    def equals(self, other: Operand) -> Term:
        return self.compare(self._pick("oeq", "eq"), other)

    def differs(self, other: Operand) -> Term:
        return self.compare(self._pick("une", "ne"), other)

    def is_nan(self) -> Term:
        return self.compare("uno", self)

    def choose(self, if_true: Operand, if_false: Operand) -> Term:
        """Select by this condition. One of the two values must be a term."""
        model = if_true if isinstance(if_true, Term) else if_false
        assert isinstance(model, Term)
        return self.op(arith.Select, model.like(if_true), model.like(if_false))

    def at_most(self, limit: Operand) -> Term:
        """Return the smaller of this and `limit`. A NaN stays a NaN."""
        return (self > limit).choose(limit, self)

    def at_least(self, limit: Operand) -> Term:
        return (self < limit).choose(limit, self)

    def any(self) -> Term:
        return self.op(vector.Reduction, kind="or") if isinstance(self.type, Vector) else self

    def lane(self, number: int) -> Term:
        return self.op(vector.Extract, static_position=(number,))

    def fma(self, factor: Operand, addend: Operand) -> Term:
        """Return `self * factor + addend`.

        Some targets round the product, so no formula here counts on a single rounding.
        """
        return self.op(math.Fma, factor, addend)

    def polynomial(self, coefficients: Mapping[int, Sequence[float]]) -> Term:
        highest, *rest = coefficients[self.element.bits]
        total = self.like(highest)
        for coefficient in rest:
            total = total.fma(self, coefficient)
        return total

    def sqrt(self) -> Term:
        return self.op(math.Sqrt)

    def with_sign_of(self, other: Term) -> Term:
        return self.op(math.CopySign, other)

    def shift_right_unsigned(self, amount: Operand) -> Term:
        return self.op(arith.ShRUI, amount)

    def multiply_extended(self, other: Operand) -> tuple[Term, Term]:
        """Return the low and the high half of the unsigned product."""
        product = self.terms.build.create(arith.MulUIExtended, self.value, self.like(other).value)
        return self.terms(product.low), self.terms(product.high)

    def _pick(self, for_floats: Any, for_integers: Any) -> Any:
        return for_floats if isinstance(self.element, Float) else for_integers

    def __add__(self, other: Operand) -> Term:
        return self.op(self._pick(arith.AddF, arith.AddI), other)

    def __sub__(self, other: Operand) -> Term:
        return self.op(self._pick(arith.SubF, arith.SubI), other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Term:
        return self.op(self._pick(arith.MulF, arith.MulI), other)

    def __truediv__(self, other: Operand) -> Term:
        return self.op(arith.DivF, other)

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __neg__(self) -> Term:
        return self.op(arith.NegF) if isinstance(self.element, Float) else 0 - self

    def __abs__(self) -> Term:
        if isinstance(self.element, Float):
            return self.op(math.AbsF)
        return self.op(arith.MaxSI, -self)

    def __and__(self, other: Operand) -> Term:
        return self.op(arith.AndI, other)

    def __or__(self, other: Operand) -> Term:
        return self.op(arith.OrI, other)

    def __xor__(self, other: Operand) -> Term:
        return self.op(arith.XOrI, other)

    def __invert__(self) -> Term:
        return self ^ (1 if self.element is I1 else -1)

    def __lshift__(self, other: Operand) -> Term:
        return self.op(arith.ShLI, other)

    def __rshift__(self, other: Operand) -> Term:
        return self.op(arith.ShRSI, other)

    def __lt__(self, other: Operand) -> Term:
        return self.compare(self._pick("olt", "slt"), other)

    def __le__(self, other: Operand) -> Term:
        return self.compare(self._pick("ole", "sle"), other)

    def __gt__(self, other: Operand) -> Term:
        return self.compare(self._pick("ogt", "sgt"), other)

    def __ge__(self, other: Operand) -> Term:
        return self.compare(self._pick("oge", "sge"), other)


Operand = Term | float
Formula = Callable[..., Term | Sequence[Term] | None]
"""Takes an op's operands, and returns what replaces its results, or None to keep the op."""


def expand(kernel: flow.Kernel, rw: Rewriter, formula_for: Callable[[Op], Formula | None]) -> None:
    """Replace each op that has a formula."""
    terms = Terms(rw, kernel)
    for op in kernel.walk():
        if (formula := formula_for(op)) is None:
            continue
        rw.before(op)
        if (made := formula(*map(terms, op.operands))) is not None:
            rw.replace(op, made.value if isinstance(made, Term) else [t.value for t in made])
            if rw.on_rewrite:
                rw.on_rewrite(f"expand {op.op_name}", op.origins)
