"""What an affine expression comes to, given how far each of its loops runs."""

import math
from collections.abc import Sequence

from irscope.ir.affine import OPERATORS, Affine, Atom, Compound, Variable, affine, term

Extents = Sequence[int | None]
"""Dimension i runs from 0 up to `extents[i]`, which is None if unknown. Symbols are sizes."""


def bounds(expression: Affine, extents: Extents) -> tuple[float, float]:
    """Return the least and the greatest value, either of which may be infinite."""
    low: float = expression.constant
    high: float = expression.constant
    for atom, factor in expression.terms:
        least, greatest = sorted(end * factor for end in _atom_bounds(atom, extents))
        low, high = low + least, high + greatest
    return low, high


def _atom_bounds(atom: Atom, extents: Extents) -> tuple[float, float]:
    if isinstance(atom, Variable):
        extent = extents[atom.position] if atom.kind == "d" else None
        return 0, math.inf if extent is None else max(extent - 1, 0)
    low, high = bounds(atom.left, extents)
    divisor = atom.right.constant
    if atom.operator == "*" or not atom.right.is_constant or divisor <= 0:
        unsigned = low >= 0 and bounds(atom.right, extents)[0] >= 0
        return 0 if unsigned else -math.inf, math.inf
    if atom.operator == "mod":
        return 0, divisor - 1
    up = divisor - 1 if atom.operator == "ceildiv" else 0
    low, high = (end if math.isinf(end) else (end + up) // divisor for end in (low, high))
    return low, high


def simplify(expression: Affine, extents: Extents) -> Affine:
    """Drop the divisions that the extents make needless, such as those of two reshapes."""
    total = affine(expression.constant)
    for atom, factor in expression.terms:
        total += _simplify_atom(atom, extents) * factor
    return _rejoin(total, extents)


def _simplify_atom(atom: Atom, extents: Extents) -> Affine:
    if isinstance(atom, Variable):
        return affine(0) if atom.kind == "d" and extents[atom.position] == 1 else term(atom)
    left, right = simplify(atom.left, extents), simplify(atom.right, extents)
    divisor = right.constant
    if atom.operator not in ("floordiv", "mod") or not right.is_constant or divisor <= 0:
        return OPERATORS[atom.operator](left, right)
    steps = {divisor, *(math.gcd(divisor, factor) for _, factor in left.terms)} - {1}
    for step in sorted(steps, reverse=True):
        whole, rest = left.split(step)
        low, high = bounds(rest, extents)
        if low >= 0 and high < step:
            if atom.operator == "floordiv":
                return simplify(whole // (divisor // step), extents)
            return simplify(whole % (divisor // step), extents) * step + rest
    return OPERATORS[atom.operator](left, right)


def _rejoin(expression: Affine, extents: Extents) -> Affine:
    """Write `x mod n` as `x - (x floordiv n) * n` wherever that cancels another term."""
    for atom, factor in expression.terms:
        if isinstance(atom, Compound) and atom.operator == "mod" and atom.right.is_constant:
            quotient = atom.left // atom.right
            joined = expression + (atom.left - quotient * atom.right - term(atom)) * factor
            if _divisions(joined) < _divisions(expression):
                return _rejoin(joined, extents)
    return expression


def _divisions(expression: Affine) -> int:
    atoms = [atom for atom, _ in expression.terms if isinstance(atom, Compound)]
    return sum(1 + _divisions(atom.left) for atom in atoms)
