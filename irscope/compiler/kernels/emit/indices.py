"""Positions as affine expressions over a kernel's values, so that their strides are known."""

import math
from collections.abc import Sequence
from functools import reduce

from irscope.compiler.indexing import materialize
from irscope.compiler.kernels.emit.code import Code
from irscope.ir.affine import Affine, Compound, affine, dim, term
from irscope.ir.affine_bounds import bounds, simplify
from irscope.ir.core import Value
from irscope.ir.dialects import arith, vector
from irscope.ir.types import I32, INDEX, Integer, Vector

LANE = dim(0)
"""Which lane of a vector. Every other dimension stands for a scalar `index` value."""

_I32_LIMIT = 2**31


class Indices:
    def __init__(self, code: Code) -> None:
        self.code = code
        self._values: list[Value] = [code.constant(0)]
        self._extents: list[int | None] = [1]
        self._variables: dict[Value, Affine] = {}
        self._signed: set[int] = set()
        self._scalars: dict[Affine, Value] = {}

    @property
    def lanes(self) -> int:
        """How many values `LANE` takes in the code that is being built."""
        return self._extents[0] or 1

    @lanes.setter
    def lanes(self, count: int) -> None:
        self._extents[0] = count

    def counter(self, value: Value, extent: int | None = None) -> Affine:
        """Return a variable for a value that is not negative, and is less than `extent`."""
        if (number := arith.integer_of(value)) is not None:
            return affine(number)
        if value not in self._variables:
            self._variables[value] = dim(len(self._values))
            self._values.append(value)
            self._extents.append(extent)
        return self._variables[value]

    def narrow(self, counter: Affine, extent: Affine) -> None:
        """Note that `counter` is less than `extent` in all the code still to be built."""
        if extent.is_constant and counter.dim is not None:
            self._extents[counter.dim] = min(extent.constant, self._extents[counter.dim] or 2**63)

    def unknown(self, value: Value) -> Affine:
        """Return a variable for any scalar `index` value."""
        is_new = value not in self._variables
        variable = self.counter(value)
        if is_new:
            self._signed |= variable.dims
        return variable

    def least(self, first: Affine | int, second: Affine | int) -> Affine:
        """Return the smaller of two expressions that are not negative."""
        first, second = affine(first), affine(second)
        low, high = self.bounds(first - second)
        if high <= 0 or low >= 0:
            return first if high <= 0 else second
        most = min(self.bounds(first)[1], self.bounds(second)[1])
        value = self.code(arith.MinSI, self.scalar(first), self.scalar(second))
        return self.counter(value, int(most) + 1 if most < float("inf") else None)

    def below(self, position: Affine, limit: Affine | int) -> Value | None:
        """Return whether `position < limit`, for each lane if it varies; None if certain."""
        if self.bounds(position - limit)[1] < 0:
            return None
        start, varying = self.split(position)
        if varying == LANE:
            count = self.scalar(limit - start)
            return self.code(vector.CreateMask, count, type=Vector((self.lanes,), Integer(1)))
        left = self.value(position)
        right = self.scalar(affine(limit))
        right = self.code.spread(right, self.lanes) if varying.terms else right
        return self.code(arith.CmpI, left, right, predicate="slt")

    def bounds(self, expression: Affine) -> tuple[float, float]:
        if self._signed.isdisjoint(expression.dims):
            return bounds(expression, self._extents)
        return -float("inf"), float("inf")

    def simplify(self, expression: Affine) -> Affine:
        if all(type(atom) is not Compound for atom, _ in expression.terms):
            return expression
        return simplify(expression, self._extents)

    def split(self, expression: Affine) -> tuple[Affine, Affine]:
        """Return what is the same in all lanes, and the rest."""
        if 0 not in expression.dims:
            return expression, Affine()
        varying = Affine(tuple(item for item in expression.terms if 0 in term(item[0]).dims))
        return expression - varying, varying

    def value(self, expression: Affine) -> Value:
        """Return a vector if it depends on the lane, else a scalar."""
        start, varying = self.split(expression)
        if not varying.terms:
            return self.scalar(start)
        offsets = self.offsets(varying, INDEX)
        if start == Affine():
            return offsets
        return self.code(arith.AddI, offsets, self.code.spread(self.scalar(start), self.lanes))

    def scalar(self, expression: Affine) -> Value:
        """Compute an expression that is the same in all lanes.

        Outer terms are added first, so that their sum leaves the inner loops.
        """
        if (known := self._scalars.get(expression)) is not None:
            return known
        code = self.code
        if expression.constant or not expression.terms:
            value = code.constant(expression.constant)
            if expression.terms:
                value = code(arith.AddI, self.scalar(Affine(expression.terms)), value)
        else:
            terms = (Affine((item,)) for item in expression.terms)
            parts = [materialize(code, each, self._values, unsigned=True) for each in terms]
            value = reduce(lambda a, b: code(arith.AddI, a, b), sorted(parts, key=code.depth))
        if not _divides_by_variable(expression):
            self._scalars[expression] = value
        return value

    def offsets(self, varying: Affine, element: Integer | None = None) -> Value:
        """Return the vector for a lane-dependent expression; by default in 32 bits, where that is
        safe.
        """
        element = element or (I32 if self._fits_32_bits(varying) else INDEX)
        code, type = self.code, Vector((self.lanes,), element)
        step = code(vector.Step, type=type.with_element(INDEX))
        values = [step if element is INDEX else code(arith.IndexCast, step, type=type)]
        values *= len(self._values)
        for position in varying.dims - {0}:
            value = self._values[position]
            narrow = value if element is INDEX else code(arith.IndexCast, value, type=element)
            values[position] = code.spread(narrow, self.lanes)
        return materialize(code, varying, values, unsigned=True)

    def in_32_bits(self, expressions: Sequence[Affine]) -> list[Value] | None:
        """Return the expressions as vectors of i32, if one varies by lane and they all fit."""
        if any(0 in x.dims for x in expressions) and all(map(self._fits_32_bits, expressions)):
            return [self.offsets(expression, I32) for expression in expressions]
        return None

    def _fits_32_bits(self, expression: Affine) -> bool:
        low, high = self.bounds(expression)
        inner = (atom.left for atom, _ in expression.terms if isinstance(atom, Compound))
        return low >= -_I32_LIMIT and high < _I32_LIMIT and all(map(self._fits_32_bits, inner))


def times(first: Affine, second: Affine) -> Affine:
    """Return a product taken term by term, so that what `first` adds up stays apart."""
    if first.is_constant or second.is_constant:
        return first * second
    # A common factor stays outside, where it shows that the product is aligned.
    common = math.gcd(second.constant, *(factor for _, factor in second.terms))
    parts = (term(atom) * (second // common) * (factor * common) for atom, factor in first.terms)
    return sum(parts, second * first.constant)


def _divides_by_variable(expression: Affine) -> bool:
    """Return whether an expression divides by something that is not a constant.

    Such a value is not hoisted, so it may be out of scope when it is next wanted.
    """
    return any(
        (atom.operator != "*" and not atom.right.is_constant)
        or _divides_by_variable(atom.left)
        or _divides_by_variable(atom.right)
        for atom, _ in expression.terms
        if isinstance(atom, Compound)
    )
