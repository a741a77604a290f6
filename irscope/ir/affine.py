"""Affine expressions and maps, always held as a sorted sum of terms so that `==` means equal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

from msgspec import Struct


class Variable(NamedTuple):
    kind: Literal["d", "s"]
    position: int

    def __str__(self) -> str:
        return f"{self.kind}{self.position}"


Operator = Literal["floordiv", "ceildiv", "mod", "*"]


class Compound(NamedTuple):
    """A term that is not linear."""

    operator: Operator
    left: Affine
    right: Affine

    def __str__(self) -> str:
        return f"{self.left.as_factor()} {self.operator} {self.right.as_factor()}"


Atom = Variable | Compound


class Affine(Struct, frozen=True, dict=True):
    terms: tuple[tuple[Atom, int], ...] = ()
    constant: int = 0

    @property
    def is_constant(self) -> bool:
        return not self.terms

    @cached_property
    def atom(self) -> Atom | None:
        """The atom, if the expression is one and nothing more."""
        if len(self.terms) == 1 and self.terms[0][1] == 1 and not self.constant:
            return self.terms[0][0]
        return None

    @cached_property
    def dim(self) -> int | None:
        """The dimension's position, if the expression is one and nothing more."""
        atom = self.atom
        return atom.position if isinstance(atom, Variable) and atom.kind == "d" else None

    def variables(self) -> Iterator[Variable]:
        for atom, _ in self.terms:
            if isinstance(atom, Variable):
                yield atom
            else:
                yield from atom.left.variables()
                yield from atom.right.variables()

    @cached_property
    def dims(self) -> frozenset[int]:
        return frozenset(position for kind, position in self.variables() if kind == "d")

    def stride(self, position: int) -> int | None:
        """Return how much one step of a dimension adds; None if that is not a constant."""
        found = 0
        for atom, factor in self.terms:
            if isinstance(atom, Compound):
                if position in atom.left.dims or position in atom.right.dims:
                    return None
            elif atom == ("d", position):
                found = factor
        return found

    def substitute(
        self, dims: Sequence[Affine | int], symbols: Sequence[Affine | int] | None = None
    ) -> Affine:
        """Replace each dimension, and each symbol if `symbols` is given."""
        total = Affine((), self.constant)
        for atom, factor in self.terms:
            if isinstance(atom, Compound):
                left, right = (side.substitute(dims, symbols) for side in atom[1:])
                total += OPERATORS[atom.operator](left, right) * factor
            elif atom.kind == "d":
                total += dims[atom.position] * factor
            else:
                total += (term(atom) if symbols is None else symbols[atom.position]) * factor
        return total

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.terms, self.constant + other) if other else self
        factors = dict(self.terms)
        for atom, factor in other.terms:
            factors[atom] = factors.get(atom, 0) + factor
        terms = sorted((item for item in factors.items() if item[1]), key=_term_order)
        return Affine(tuple(terms), self.constant + other.constant)

    def __mul__(self, other: Affine | int) -> Affine:
        if isinstance(other, Affine):
            if self.is_constant:
                return other * self.constant
            if not other.is_constant:
                return term(Compound("*", self, other))
            other = other.constant
        terms = tuple((atom, factor * other) for atom, factor in self.terms) if other else ()
        return Affine(terms, self.constant * other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Affine:
        return self * -1

    def __sub__(self, other: Affine | int) -> Affine:
        return self + -other

    def __rsub__(self, other: int) -> Affine:
        return -self + other

    def split(self, divisor: int) -> tuple[Affine, Affine]:
        """Return the `whole` and `rest` with `self == whole * divisor + rest`, term by term."""
        whole = tuple((atom, n // divisor) for atom, n in self.terms if n % divisor == 0)
        rest = tuple((atom, n) for atom, n in self.terms if n % divisor)
        return Affine(whole, self.constant // divisor), Affine(rest, self.constant % divisor)

    def __floordiv__(self, other: Affine | int) -> Affine:
        other = affine(other)
        if not other.is_constant or other.constant <= 0:
            return term(Compound("floordiv", self, other))
        whole, rest = self.split(other.constant)
        match rest.atom:
            case Compound("floordiv", inner, Affine((), first)):
                return whole + inner // (first * other.constant)
        return whole if rest.is_constant else whole + term(Compound("floordiv", rest, other))

    def __mod__(self, other: Affine | int) -> Affine:
        other = affine(other)
        if not other.is_constant or other.constant <= 0:
            return term(Compound("mod", self, other))
        _, rest = self.split(other.constant)
        match rest.atom:
            case Compound("mod", inner, Affine((), first)) if first % other.constant == 0:
                return inner % other
        return rest if rest.is_constant else term(Compound("mod", rest, other))

    def ceildiv(self, other: Affine | int) -> Affine:
        other = affine(other)
        if not other.is_constant or other.constant <= 0:
            return term(Compound("ceildiv", self, other))
        whole, rest = self.split(other.constant)
        if rest.is_constant:
            return whole + 1 if rest.constant > 0 else whole
        return whole + term(Compound("ceildiv", rest, other))

    def as_factor(self) -> str:
        bare = isinstance(self.atom, Variable) or (self.is_constant and self.constant >= 0)
        return str(self) if bare else f"({self})"

    @cached_property
    def _text(self) -> str:
        text = ""
        for atom, factor in self.terms:
            shown = abs(factor) if text else factor
            name = f"({atom})" if shown != 1 and isinstance(atom, Compound) else str(atom)
            product = {1: name, -1: f"-{name}"}.get(shown, f"{name} * {shown}")
            text = f"{text} {'-' if factor < 0 else '+'} {product}" if text else product
        if not text or not self.constant:
            return text or str(self.constant)
        return f"{text} {'-' if self.constant < 0 else '+'} {abs(self.constant)}"

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)


OPERATORS: dict[Operator, Callable[[Affine, Affine], Affine]] = {
    "floordiv": Affine.__floordiv__,
    "ceildiv": Affine.ceildiv,
    "mod": Affine.__mod__,
    "*": Affine.__mul__,
}


def _term_order(item: tuple[Atom, int]) -> tuple[str, int, str]:
    atom = item[0]
    return (atom.kind, atom.position, "") if isinstance(atom, Variable) else ("x", 0, str(atom))


def term(atom: Atom) -> Affine:
    return Affine(((atom, 1),))


def affine(value: Affine | int) -> Affine:
    return Affine((), value) if isinstance(value, int) else value


@cache
def dim(position: int) -> Affine:
    return term(Variable("d", position))


@cache
def symbol(position: int) -> Affine:
    return term(Variable("s", position))


class AffineMap(Struct, frozen=True, dict=True):
    dim_count: int
    results: tuple[Affine, ...]
    symbol_count: int = 0

    @staticmethod
    def of(dim_count: int, results: Iterable[Affine | int], symbol_count: int = 0) -> AffineMap:
        return AffineMap(dim_count, tuple(map(affine, results)), symbol_count)

    @staticmethod
    def picking(dim_count: int, positions: Iterable[int]) -> AffineMap:
        """Return the map whose results are these dimensions."""
        return AffineMap(dim_count, tuple(map(dim, positions)))

    @staticmethod
    @cache
    def identity(rank: int) -> AffineMap:
        return AffineMap.picking(rank, range(rank))

    @cached_property
    def dims(self) -> frozenset[int]:
        """The dimensions that any result depends on."""
        return frozenset().union(*(result.dims for result in self.results))

    @cached_property
    def picked(self) -> tuple[int, ...] | None:
        """The dimensions, if the results are distinct dimensions and nothing more."""
        positions = tuple(result.dim for result in self.results if result.dim is not None)
        return positions if len(set(positions)) == len(self.results) else None

    @property
    def is_permutation(self) -> bool:
        return self.picked is not None and len(self.results) == self.dim_count

    def inverse(self) -> AffineMap:
        assert self.picked is not None and self.is_permutation
        return AffineMap.picking(self.dim_count, map(self.picked.index, range(self.dim_count)))

    @cached_property
    def _text(self) -> str:
        dims = ", ".join(f"d{position}" for position in range(self.dim_count))
        symbols = ", ".join(f"s{position}" for position in range(self.symbol_count))
        results = ", ".join(map(str, self.results))
        return f"affine_map<({dims}){f'[{symbols}]' if symbols else ''} -> ({results})>"

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)
