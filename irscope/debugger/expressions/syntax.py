"""Parsing an expression into a tree."""

import re
from typing import NoReturn

from msgspec import Struct

from irscope.capture.registers import REF_KINDS, Ref, Register
from irscope.support.errors import UsageError
from irscope.support.text import SIZE_UNITS, did_you_mean

PRECEDENCE = {
    operator: level
    for level, operators in enumerate(
        ["||", "&&", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / %"], start=1
    )
    for operator in operators.split()
}
_WORD_OPERATORS = {"or": "||", "and": "&&", "not": "!"}
_UNARY = max(PRECEDENCE.values())
_MAX_TOKENS = 200

_TOKEN = re.compile(
    rf"""\s*(?:
        as\s+(?P<type>[\w?]+(?:<[\w?]+>)?)
      | (?P<register>(?:%|global\.)(?:[rR]\d+|i\d+(?::\d+)?))(?!\w)
      | (?P<ref>[a-z_]+\#\d{{1,14}})
      | (?P<number>0[xX][0-9a-fA-F]{{1,32}}|\d{{1,40}}(?:\.\d+)?(?:[eE][-+]?\d{{1,3}})?)
        (?:\s*(?P<unit>{"|".join(SIZE_UNITS)})\b)?(?!\w)
      | "(?P<string>[^"]*)" | '(?P<quoted>[^']*)'
      | \$?(?P<name>[A-Za-z_]\w*)
      | (?P<symbol>\|\||&&|[=!<>]=|<<|>>|[-+*/%@&|^~!<>()\[\]:,.])
    )""",
    re.VERBOSE,
)


class Constant(Struct, frozen=True):
    value: int | float | str | Ref


class Name(Struct, frozen=True):
    name: str


class Operation(Struct, frozen=True):
    operator: str
    operands: tuple["Expression", ...]


class Attribute(Struct, frozen=True):
    base: "Expression"
    name: str


class Slice(Struct, frozen=True):
    start: "Expression | None"
    stop: "Expression | None"


class Subscript(Struct, frozen=True):
    base: "Expression"
    indices: tuple["Expression | Slice", ...]


class Cast(Struct, frozen=True):
    base: "Expression"
    type: str


Expression = Constant | Register | Name | Operation | Attribute | Subscript | Cast


def parse(text: str) -> Expression:
    parser = _Parser(text)
    expression = parser.expression()
    if parser.tokens:
        parser.fail("an operator")
    return expression


def reads_frame(expression: Expression | Slice | None) -> bool:
    """Return whether it names a register, and so means something only in one call of a function."""
    match expression:
        case Register():
            return not expression.is_global
        case Operation(_, operands):
            return any(map(reads_frame, operands))
        case Attribute(base) | Cast(base):
            return reads_frame(base)
        case Subscript(base, indices):
            return any(map(reads_frame, (base, *indices)))
        case Slice(start, stop):
            return reads_frame(start) or reads_frame(stop)
    return False


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.tokens: list[re.Match[str]] = []
        at = 0
        while at < len(self.text):
            if not (token := _TOKEN.match(self.text, at)):
                rest = self.text[at:].strip()
                hint = "compare with ==" if rest.startswith("=") else "see `help expressions`"
                raise UsageError(f"cannot read '{rest}' in '{self.text}'", hint=hint)
            self.tokens.insert(0, token)
            at = token.end()
            if len(self.tokens) > _MAX_TOKENS:
                raise UsageError(f"an expression may have at most {_MAX_TOKENS} parts")

    def fail(self, wanted: str) -> NoReturn:
        found = f"at '{self.tokens[-1][0].strip()}' in" if self.tokens else "at the end of"
        raise UsageError(f"expected {wanted} {found} '{self.text}'")

    def symbol(self) -> str:
        if not self.tokens:
            return ""
        return self.tokens[-1]["symbol"] or _WORD_OPERATORS.get(self.tokens[-1]["name"], "")

    def accept(self, symbol: str) -> bool:
        return self.symbol() == symbol and bool(self.tokens.pop())

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            self.fail(f"'{symbol}'")

    def expression(self, above: int = 0) -> Expression:
        left = self.operand()
        while PRECEDENCE.get(operator := self.symbol(), 0) > above:
            self.tokens.pop()
            left = Operation(operator, (left, self.expression(PRECEDENCE[operator])))
        return left

    def operand(self) -> Expression:
        if (operator := self.symbol()) in ("-", "!", "~"):
            # As in Python, `not a > b` negates the comparison.
            above = PRECEDENCE["&&"] if self.tokens.pop()["name"] else _UNARY
            return Operation(operator, (self.expression(above),))
        value = self.atom()
        while True:
            if self.accept("."):
                if not self.tokens or not self.tokens[-1]["name"]:
                    self.fail("a name")
                value = Attribute(value, self.tokens.pop()["name"])
            elif self.accept("["):
                indices = [self.index()]
                while self.accept(","):
                    indices.append(self.index())
                self.expect("]")
                value = Subscript(value, tuple(indices))
            elif self.tokens and self.tokens[-1]["type"]:
                value = Cast(value, self.tokens.pop()["type"])
            else:
                return value

    def index(self) -> Expression | Slice:
        start = None if self.symbol() == ":" else self.expression()
        if start is not None and self.symbol() != ":":
            return start
        self.expect(":")
        return Slice(start, None if self.symbol() in (",", "]") else self.expression())

    def atom(self) -> Expression:
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self.symbol() in ("%", "@"):
            return self.source_name()
        if not self.tokens or self.symbol() or self.tokens[-1]["type"]:
            self.fail("a value")
        token = self.tokens.pop()
        if token["name"]:
            return Name(token["name"])
        if token["number"]:
            return Constant(_number(token["number"], token["unit"]))
        if token["ref"]:
            kind, _, number = token["ref"].partition("#")
            if kind not in REF_KINDS:
                raise UsageError(f"there is no kind '{kind}'", hint=did_you_mean(kind, REF_KINDS))
            return Constant(Ref(kind, int(number)))
        if token["register"]:
            if not (register := Register.parse(token["register"])):
                hint = "a pair is a word and the next, as %i12:13"
                raise UsageError(f"there is no register {token['register']}", hint=hint)
            return register
        return Constant(token["string"] or token["quoted"] or "")

    def source_name(self) -> Name:
        """Read `%scores`, `%12` or `@"a.b"`. After a value, `%` is the remainder instead."""
        sigil = self.tokens.pop()["symbol"]
        if not self.tokens or self.symbol():
            self.fail("a name")
        return Name(sigil + self.tokens.pop()[0].strip())


def _number(digits: str, unit: str | None) -> int | float:
    if digits[:2].lower() == "0x":
        value: int | float = int(digits, 16)
    else:
        value = int(digits) if digits.isdecimal() else float(digits)
    if unit is None:
        return value
    scaled = value * SIZE_UNITS[unit]
    return int(scaled) if scaled % 1 == 0 else scaled
