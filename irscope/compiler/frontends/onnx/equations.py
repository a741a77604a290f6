"""What is known about dynamic sizes. The importer drops their names, so it is all inferred."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from irscope.compiler.frontends.builder import Dim, Size, larger, product, smaller
from irscope.compiler.frontends.builder.sizes import is_natural
from irscope.compiler.generics.polynomials import Atom

_OPERATIONS: dict[str, Callable[[Any, Any], Size]] = {
    "floordiv": operator.floordiv,
    "min": smaller,
    "max": larger,
}


def atoms_of(size: Size) -> Iterator[Atom]:
    """Yield the atoms of a size, at any depth."""
    for term in size.terms if isinstance(size, Dim) else ():
        for atom in term.atoms:
            yield atom
            if atom.kind in _OPERATIONS:
                yield from atoms_of(atom.left)
                yield from atoms_of(atom.right)


def leaves_of(size: Size) -> list[Atom]:
    """Return the values of the program that a size depends on."""
    return [atom for atom in atoms_of(size) if atom.kind not in _OPERATIONS]


def substituted(size: Size, meaning: Callable[[Atom], Size | None]) -> Size:
    """Return the size with each atom that has a meaning replaced by it."""

    def rebuilt(atom: Atom) -> Size:
        if (known := meaning(atom)) is not None:
            return known
        if atom.kind not in _OPERATIONS:
            return Dim.of(atom)
        left, right = (substituted(side, meaning) for side in (atom.left, atom.right))
        # Sizes that make a divisor zero leave nothing to divide.
        return 0 if (atom.kind, right) == ("floordiv", 0) else _OPERATIONS[atom.kind](left, right)

    if isinstance(size, int):
        return size
    return sum(product(map(rebuilt, term.atoms)) * factor for term, factor in size.terms.items())


class Equations:
    """Once the program has checked that two sizes are equal, the simpler stands for both."""

    def __init__(self) -> None:
        self._meanings: dict[Atom, Size] = {}
        self._simplest: dict[Dim, Size] = {}

    def simplest(self, size: Size) -> Size:
        if isinstance(size, int) or not self._meanings:
            return size
        if size not in self._simplest:
            plainer = substituted(size, self._meanings.get)
            self._simplest[size] = size if plainer == size else self.simplest(plainer)
        return self._simplest[size]

    def learn(self, first: Size, second: Size) -> None:
        for old, new in (second, first), (first, second):
            atom = next(atoms_of(old), None)
            if atom and old == Dim.of(atom) and _is_simpler(new, atom):
                self._meanings[atom] = new
                self._simplest.clear()
                return


def _is_simpler(size: Size, atom: Atom) -> bool:
    inside = list(atoms_of(size))
    if atom.kind == "axis":
        return atom not in inside and is_natural(size) and all(a.kind == "axis" for a in inside)
    return atom not in inside and all(a.kind == "axis" for a in leaves_of(size))
