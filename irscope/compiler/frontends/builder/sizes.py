"""The sizes of arrays, which are polynomials, and what can be said of their order."""

from collections.abc import Iterable

from irscope.compiler.generics.polynomials import Atom, Dim, Polynomial
from irscope.ir.core import Value

_BEYOND_ANY_SIZE = 2**62
"""Front ends write "to the end" as a bound at least this large."""


Size = Polynomial
Sizes = tuple[Size, ...]


def sizes_of(tensor: Value) -> Sizes:
    shape = enumerate(tensor.shaped.shape)
    return tuple(Dim.of(Atom("axis", tensor, axis)) if n is None else n for axis, n in shape)


def static(sizes: Iterable[Size]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in sizes)


def ceil_div(size: Size, divisor: Size) -> Size:
    """Return the quotient by a positive divisor, rounded up."""
    return (size + divisor - 1) // divisor


def is_natural(size: Size) -> bool:
    """Return whether a size is certain not to be negative."""
    if isinstance(size, int):
        return size >= 0
    terms = size.terms.items()
    return all(n > 0 and all(map(_is_natural_atom, term.atoms)) for term, n in terms)


def _is_natural_atom(atom: Atom) -> bool:
    if atom.kind in ("axis", "size", "integer"):
        return atom.kind != "integer"
    if atom.kind == "max":
        return is_natural(atom.left) or is_natural(atom.right)
    return is_natural(atom.left) and is_natural(atom.right)


def at_most(left: Size, right: Size) -> bool | None:
    """Return `left <= right`, or None if that depends on the input."""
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
    """Return what two sizes broadcast to, where a dynamic one may be 1."""
    if 1 in (left, right) or left == right:
        return left if right == 1 else right
    if isinstance(left, int) or isinstance(right, int):
        return left if isinstance(left, int) else right
    return larger(left, right) * smaller(smaller(left, right), 1)
