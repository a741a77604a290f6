"""Sizes known only at run time, as polynomials: `n * 64 // 16 == 4 * n`, and no op is made."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

from irscope.ir.builder import Builder
from irscope.ir.core import Value
from irscope.ir.dialects import arith, tensor
from irscope.ir.types import INDEX

_OPS = {"floordiv": arith.FloorDivSI, "min": arith.MinSI, "max": arith.MaxSI}


class Atom(NamedTuple):
    """An unknown. A "size" is an "integer" that is known not to be negative."""

    kind: Literal["axis", "size", "integer", "floordiv", "min", "max"]
    left: Any
    """The tensor of an "axis", the scalar of a "size" or an "integer", else a polynomial."""
    right: Any = None


class Monomial:
    """Atoms multiplied together. Their order is kept only so that output is reproducible."""

    def __init__(self, atoms: Iterable[Atom] = ()) -> None:
        self.atoms = tuple(atoms)
        self._key = frozenset(Counter(self.atoms).items())

    def over(self, other: Monomial) -> Monomial | None:
        """Return the quotient, or None if `other` does not divide this."""
        rest = Counter(self.atoms)
        rest.subtract(other.atoms)
        return Monomial(rest.elements()) if min(rest.values(), default=0) >= 0 else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Monomial) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


_ONE = Monomial()


class Dim:
    """An integer that is not a constant. `==` is true only where it is so for every input."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms

    @staticmethod
    def of(atom: Atom) -> Dim:
        return Dim({Monomial([atom]): 1})

    @property
    def atom(self) -> Atom | None:
        """The atom that this equals, if it is nothing more."""
        (term, coefficient), *others = self.terms.items()
        is_lone = not others and coefficient == 1 and len(term.atoms) == 1
        return term.atoms[0] if is_lone else None

    def __add__(self, other: Polynomial) -> Polynomial:
        if not isinstance(other, int | Dim):
            return NotImplemented
        return _total([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Polynomial) -> Polynomial:
        if not isinstance(other, int | Dim):
            return NotImplemented
        return _total(
            (Monomial(left.atoms + right.atoms), first * second)
            for left, first in self.terms.items()
            for right, second in _terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Polynomial:
        return self * -1

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + -other

    def __rsub__(self, other: Polynomial) -> Polynomial:
        return -self + other

    def __floordiv__(self, other: Polynomial) -> Polynomial:
        return _floor_quotient(self, other)

    def __rfloordiv__(self, other: Polynomial) -> Polynomial:
        return _floor_quotient(other, self)

    def __mod__(self, other: Polynomial) -> Polynomial:
        return self - self // other * other

    def __rmod__(self, other: Polynomial) -> Polynomial:
        return other - other // self * self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        return "?"


Polynomial = int | Dim


def product(factors: Iterable[Polynomial]) -> Polynomial:
    total: Polynomial = 1
    for factor in factors:
        total = total * factor
    return total


def leading_coefficient(polynomial: Polynomial) -> int:
    return polynomial if isinstance(polynomial, int) else _leading_term(polynomial)[1]


def exact_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial | None:
    """Return the quotient by a positive divisor, if it leaves no remainder for any input."""
    if leading_coefficient(divisor) <= 0:
        return None
    if isinstance(dividend, int) and isinstance(divisor, int):
        return None if dividend % divisor else dividend // divisor
    whole = _whole_part(dividend, divisor)
    return whole if whole * divisor == dividend else None


def emit(build: Builder, polynomial: Polynomial) -> Value:
    """Return an `index` value that computes the polynomial."""
    if isinstance(polynomial, int):
        return build.constant(polynomial)
    terms = []
    for term, coefficient in polynomial.terms.items():
        factors = [_emit_atom(build, atom) for atom in term.atoms]
        if coefficient != 1 or not factors:
            factors.append(build.constant(coefficient))
        terms.append(reduce(partial(build, arith.MulI), factors))
    return reduce(partial(build, arith.AddI), terms)


def _emit_atom(build: Builder, atom: Atom) -> Value:
    if atom.kind == "axis":
        return build(tensor.Dim, atom.left, build.constant(atom.right))
    if atom.kind in _OPS:
        return build(_OPS[atom.kind], emit(build, atom.left), emit(build, atom.right))
    scalar: Value = atom.left
    return scalar if scalar.type is INDEX else build(arith.IndexCast, scalar, type=INDEX)


def _terms(polynomial: Polynomial) -> dict[Monomial, int]:
    if isinstance(polynomial, Dim):
        return polynomial.terms
    return {_ONE: polynomial} if polynomial else {}


def _total(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    sums: dict[Monomial, int] = {}
    for term, coefficient in terms:
        sums[term] = sums.get(term, 0) + coefficient
    sums = {term: coefficient for term, coefficient in sums.items() if coefficient}
    return Dim(sums) if sums.keys() - {_ONE} else sums.get(_ONE, 0)


def _leading_term(polynomial: Polynomial) -> tuple[Monomial, int]:
    return max(_terms(polynomial).items(), key=lambda term: len(term[0].atoms))


def _whole_part(dividend: Polynomial, divisor: Polynomial) -> Polynomial:
    """Return the sum of the terms that the divisor's leading term divides, each divided by it."""
    lead, coefficient = _leading_term(divisor)
    terms = _terms(dividend).items()
    parts = ((term.over(lead), n // coefficient) for term, n in terms if n % coefficient == 0)
    return _total((term, n) for term, n in parts if term is not None)


def _floor_quotient(dividend: Polynomial, divisor: Polynomial) -> Polynomial:
    if divisor == 0:
        raise ZeroDivisionError
    whole = _whole_part(dividend, divisor)
    rest = dividend - whole * divisor
    if rest == 0:
        return whole
    if isinstance(rest, int) and isinstance(divisor, int):
        return whole + rest // divisor
    common = math.gcd(*_terms(dividend).values(), *_terms(divisor).values())
    if common > 1:
        return dividend // common // (divisor // common)
    return Dim.of(Atom("floordiv", dividend, divisor))
