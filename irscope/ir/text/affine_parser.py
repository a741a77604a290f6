"""Reads affine maps."""

from irscope.ir.affine import OPERATORS, Affine, AffineMap, affine, dim, symbol
from irscope.ir.text.scanner import Scanner


def parse_affine_map(scanner: Scanner) -> AffineMap:
    """Parse what follows the word `affine_map`."""
    scanner.expect("<")
    dims = scanner.delimited("(", ")", scanner.word)
    symbols = scanner.delimited("[", "]", scanner.word) if scanner.peek("[") else []
    names = {name: dim(position) for position, name in enumerate(dims)}
    names |= {name: symbol(position) for position, name in enumerate(symbols)}
    scanner.expect("->")
    results = scanner.delimited("(", ")", lambda: _sum(scanner, names))
    scanner.expect(">")
    return AffineMap(len(dims), tuple(results), len(symbols))


def _sum(scanner: Scanner, names: dict[str, Affine]) -> Affine:
    total = _product(scanner, names)
    while scanner.peek(("+", "-")):
        sign = 1 if scanner.accept("+") else -scanner.accept("-")
        total += _product(scanner, names) * sign
    return total


def _product(scanner: Scanner, names: dict[str, Affine]) -> Affine:
    value = _factor(scanner, names)
    while operator := next((name for name in OPERATORS if scanner.accept(name)), None):
        start = scanner.position
        right = _factor(scanner, names)
        if operator != "*" and right.is_constant and right.constant <= 0:
            scanner.fail(f"'{operator}' needs a positive divisor", start)
        value = OPERATORS[operator](value, right)
    return value


def _factor(scanner: Scanner, names: dict[str, Affine]) -> Affine:
    with scanner.nested():
        if scanner.accept("-"):
            return -_factor(scanner, names)
        if scanner.accept("("):
            inner = _sum(scanner, names)
            scanner.expect(")")
            return inner
    if not (name := scanner.peek_word()):
        return affine(scanner.integer())
    if name not in names:
        scanner.fail(f"{name!r} is not a dimension or a symbol of this map")
    return names[scanner.word()]
