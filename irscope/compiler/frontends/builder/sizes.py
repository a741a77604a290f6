"""Sizes known only at run time, as polynomials: `n * 64 // 16 == 4 * n`, and no op is made."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from irscope.ir.core import Value

_BEYOND_ANY_SIZE = 2**62
"""Front ends write "to the end" as a bound at least this large."""


class Atom(NamedTuple):
    kind: Literal["axis", "size", "integer", "floordiv", "min", "max"]
    left: Any
    """The tensor of an "axis", the scalar of a "size" or an "integer", else a size."""
    right: Any = None

    @property
    def is_natural(self) -> bool:
        if self.kind in ("axis", "size", "integer"):
            return self.kind != "integer"
        return (any if self.kind == "max" else all)(map(is_natural, (self.left, self.right)))


class Product:
    """Atoms multiplied together. Their order is kept only so that output is reproducible."""

    def __init__(self, atoms: Iterable[Atom] = ()) -> None:
        self.atoms = tuple(atoms)
        self._key = frozenset(Counter(self.atoms).items())

    def over(self, other: Product) -> Product | None:
        rest = Counter(self.atoms)
        rest.subtract(other.atoms)
        return Product(rest.elements()) if min(rest.values(), default=0) >= 0 else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Product) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


_ONE = Product()


class Dim:
    """An integer that is not a constant. `==` is true only where it is so for every input."""

    def __init__(self, terms: dict[Product, int]) -> None:
        self.terms = terms

    @staticmethod
    def of(atom: Atom) -> Dim:
        return Dim({Product([atom]): 1})

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, int | Dim):
            return NotImplemented
        return _total([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, int | Dim):
            return NotImplemented
        return _total(
            (Product(left.atoms + right.atoms), first * second)
            for left, first in self.terms.items()
            for right, second in _terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _quotient(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        return "?"


Size = int | Dim
Sizes = tuple[Size, ...]


def sizes_of(tensor: Value) -> Sizes:
    shape = enumerate(tensor.shaped.shape)
    return tuple(Dim.of(Atom("axis", tensor, axis)) if n is None else n for axis, n in shape)


def static(sizes: Iterable[Size]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in sizes)


def product(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total = total * size
    return total


def ceil_div(size: Size, divisor: Size) -> Size:
    """For a positive divisor."""
    return (size + divisor - 1) // divisor


def is_natural(size: Size) -> bool:
    """Whether it is certain not to be negative."""
    if isinstance(size, int):
        return size >= 0
    terms = size.terms.items()
    return all(n > 0 and all(atom.is_natural for atom in term.atoms) for term, n in terms)


def at_most(left: Size, right: Size) -> bool | None:
    """`left <= right`, or None if that depends on the input."""
    for bound, sign in (right, 1), (left, -1):
        if (
            isinstance(bound, int)
            and abs(bound) >= _BEYOND_ANY_SIZE
            and Dim in map(type, (left, right))
        ):
            return bound * sign > 0
    if is_natural(right - left):
        return True
    return False if is_natural(left - right - 1) else None


def smaller(left: Size, right: Size) -> Size:
    if at_most(left, right):
        return left
    return right if at_most(right, left) else Dim.of(Atom("min", left, right))


def larger(left: Size, right: Size) -> Size:
    if at_most(left, right):
        return right
    return left if at_most(right, left) else Dim.of(Atom("max", left, right))


def stretched_size(left: Size, right: Size) -> Size:
    """What two sizes broadcast to, where a dynamic one may be 1."""
    if 1 in (left, right) or left == right:
        return left if right == 1 else right
    if isinstance(left, int) or isinstance(right, int):
        return left if isinstance(left, int) else right
    return larger(left, right) * smaller(smaller(left, right), 1)


def _terms(size: Size) -> dict[Product, int]:
    return size.terms if isinstance(size, Dim) else {_ONE: size} if size else {}


def _total(terms: Iterable[tuple[Product, int]]) -> Size:
    sums: dict[Product, int] = {}
    for term, factor in terms:
        sums[term] = sums.get(term, 0) + factor
    sums = {term: factor for term, factor in sums.items() if factor}
    return Dim(sums) if sums.keys() - {_ONE} else sums.get(_ONE, 0)


def _quotient(dividend: Size, divisor: Size) -> Size:
    if divisor == 0:
        raise ZeroDivisionError
    lead, factor = max(_terms(divisor).items(), key=lambda term: len(term[0].atoms))
    terms = _terms(dividend).items()
    parts = ((term.over(lead), n // factor) for term, n in terms if n % factor == 0)
    whole = _total((term, n) for term, n in parts if term is not None)
    rest = dividend - whole * divisor
    if rest == 0:
        return whole
    if isinstance(rest, int) and isinstance(divisor, int):
        return whole + rest // divisor
    common = math.gcd(*_terms(dividend).values(), *_terms(divisor).values())
    if common > 1:
        return dividend // common // (divisor // common)
    return Dim.of(Atom("floordiv", dividend, divisor))
