"""Parsing an expression into a tree."""

import re
from types import EllipsisType
from typing import NoReturn

from msgspec import Struct

from irscope.capture.registers import REF_KINDS, Ref, Register
from irscope.support.errors import UsageError
from irscope.support.text import SIZE_UNITS, did_you_mean

PRECEDENCE = {
    operator: level
    for level, operators in enumerate(
        ["||", "&&", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / %", "**"], start=1
    )
    for operator in operators.split()
}
_WORD_OPERATORS = {"or": "||", "and": "&&", "not": "!"}
_UNARY = PRECEDENCE["*"]
"""As in Python, `-x ** 2` negates the power."""
_MAX_TOKENS = 200
FILE_SUFFIXES = (".npy", ".npz", ".safetensors")
LAYER = "layer:"
_BARE_LAYER = re.compile(r"(?<![\w.:%@/#])[A-Za-z_][\w.]*\.\d[\w./]*")

_SUFFIX = "|".join(map(re.escape, FILE_SUFFIXES))
_NAMED = re.compile(
    rf"""\s*(?:
        @(?:"(?P<quoted_file>[^"]*(?:{_SUFFIX}))"|(?P<file>[\w./~+=-]*(?:{_SUFFIX}))(?!\w))
      | (?!%(?:[rR]\d+|i\d+(?::\d+)?)(?!\w))
        (?P<source>[%@](?:"[^"]*"|[\w$.]+(?:\#\d{{1,4}})?)|{LAYER}(?:"[^"]*"|[\w./]+))
    )""",
    re.VERBOSE,
)
"""What the user's files name. It is tried only where a value may begin, since `%` also divides."""

_TOKEN = re.compile(
    rf"""\s*(?:
        as\s+(?P<type>[\w?]+(?:<[\w?]+>)?)
      | (?P<register>(?:%|global\.)(?:[rR]\d+|i\d+(?::\d+)?))(?!\w)
      | (?P<ref>[a-z_]+\#\d{{1,14}})
      | (?P<number>0[xX][0-9a-fA-F]{{1,32}}|\d{{1,40}}(?:\.\d+)?(?:[eE][-+]?\d{{1,3}})?)
        (?:\s*(?P<unit>{"|".join(SIZE_UNITS)})\b)?(?!\w)
      | "(?P<string>[^"]*)" | '(?P<quoted>[^']*)'
      | (?P<keyword>axis|rtol|atol)\s*=(?!=)
      | \$?(?P<name>[A-Za-z_]\w*)
      | (?P<symbol>\|\||&&|[=!<>]=|<<|>>|\*\*|\.\.\.|[-+*/%@&|^~!<>()\[\]:,.])
    )""",
    re.VERBOSE,
)


class Constant(Struct, frozen=True):
    value: int | float | str | Ref


class Name(Struct, frozen=True):
    name: str


class SourceName(Struct, frozen=True):
    """`%188`, `@cache` or `layer:model.norm`. A name has dots, so it may end in an attribute."""

    sigil: str
    name: str
    is_quoted: bool = False

    def __str__(self) -> str:
        return f'{self.sigil}"{self.name}"' if self.is_quoted else self.sigil + self.name


class File(Struct, frozen=True):
    path: str
    key: str | None = None
    """The name of one of its tensors."""


class Call(Struct, frozen=True):
    function: str
    arguments: tuple["Expression", ...]
    keywords: tuple[tuple[str, "Expression"], ...]


class Operation(Struct, frozen=True):
    operator: str
    operands: tuple["Expression", ...]


class Attribute(Struct, frozen=True):
    base: "Expression"
    name: str


class Slice(Struct, frozen=True):
    start: "Expression | None"
    stop: "Expression | None"
    step: "Expression | None" = None


class Subscript(Struct, frozen=True):
    base: "Expression"
    indices: tuple["Index", ...]


class Cast(Struct, frozen=True):
    base: "Expression"
    type: str


Expression = (
    Constant | Register | Name | SourceName | File | Call | Operation | Attribute | Subscript | Cast
)
Index = Expression | Slice | EllipsisType


def parse(text: str) -> Expression:
    parser = _Parser(text)
    expression = parser.expression()
    if parser.tokens:
        parser.fail("an operator")
    return expression


def spelling(sigil: str, name: str) -> str:
    """Return a name of the user's as an expression, in quotes if it needs them."""
    plain = _NAMED.fullmatch(sigil + name)
    return str(SourceName(sigil, name, is_quoted=not (plain and plain["source"])))


def reads_frame(expression: Index | None) -> bool:
    """Return whether it names a register, and so means something only in one call of a function."""
    match expression:
        case Register():
            return not expression.is_global
        case Operation(_, operands):
            return any(map(reads_frame, operands))
        case Call(_, arguments, keywords):
            return any(map(reads_frame, (*arguments, *dict(keywords).values())))
        case Attribute(base) | Cast(base):
            return reads_frame(base)
        case Subscript(base, indices):
            return any(map(reads_frame, (base, *indices)))
        case Slice(start, stop, step):
            return any(map(reads_frame, (start, stop, step)))
    return False


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.tokens: list[re.Match[str]] = []
        at = 0
        while at < len(self.text):
            named = None if self.follows_value() else _NAMED.match(self.text, at)
            if not (token := named or _TOKEN.match(self.text, at)):
                rest = self.text[at:].strip()
                hint = "compare with ==" if rest.startswith("=") else "see `help expressions`"
                raise UsageError(f"cannot read '{rest}' in '{self.text}'", hint=hint)
            self.tokens.insert(0, token)
            at = token.end()
            if len(self.tokens) > _MAX_TOKENS:
                raise UsageError(f"an expression may have at most {_MAX_TOKENS} parts")

    def follows_value(self) -> bool:
        """Return whether the latest token that has been read is the end of a value."""
        if not self.tokens:
            return False
        latest = self.tokens[0]
        is_operator = latest.lastgroup == "symbol" and latest["symbol"] not in ")]"
        is_word = latest.lastgroup == "name" and latest["name"] in _WORD_OPERATORS
        return not (is_operator or is_word or latest.lastgroup == "keyword")

    def next_is(self, kind: str) -> bool:
        return bool(self.tokens) and self.tokens[-1].lastgroup == kind

    def fail(self, wanted: str) -> NoReturn:
        found = f"at '{self.tokens[-1][0].strip()}' in" if self.tokens else "at the end of"
        layer = _BARE_LAYER.search(self.text)
        hint = f"a layer is written {LAYER}{layer[0]}" if layer else None
        raise UsageError(f"expected {wanted} {found} '{self.text}'", hint=hint)

    def symbol(self) -> str:
        if self.next_is("name"):
            return _WORD_OPERATORS.get(self.tokens[-1]["name"], "")
        return self.tokens[-1]["symbol"] if self.next_is("symbol") else ""

    def accept(self, symbol: str) -> bool:
        return self.symbol() == symbol and bool(self.tokens.pop())

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            self.fail(f"'{symbol}'")

    def expression(self, above: int = 0) -> Expression:
        left = self.operand()
        while PRECEDENCE.get(operator := self.symbol(), 0) > above:
            self.tokens.pop()
            right = self.expression(_UNARY if operator == "**" else PRECEDENCE[operator])
            left = Operation(operator, (left, right))
        return left

    def operand(self) -> Expression:
        if (operator := self.symbol()) in ("-", "!", "~"):
            # As in Python, `not a > b` negates the comparison.
            above = PRECEDENCE["&&"] if self.tokens.pop()["name"] else _UNARY
            return Operation(operator, (self.expression(above),))
        value = self.atom()
        while True:
            if self.accept("."):
                if not self.next_is("name"):
                    self.fail("a name")
                value = Attribute(value, self.tokens.pop()["name"])
            elif self.accept("["):
                indices = [self.index()]
                while self.accept(","):
                    indices.append(self.index())
                self.expect("]")
                value = _subscript(value, tuple(indices))
            elif self.next_is("type"):
                value = Cast(value, self.tokens.pop()["type"])
            else:
                return value

    def index(self) -> Index:
        if self.accept("..."):
            return ...
        start = None if self.symbol() == ":" else self.expression()
        if start is not None and self.symbol() != ":":
            return start
        self.expect(":")
        stop = self.bound()
        return Slice(start, stop, self.bound() if self.accept(":") else None)

    def bound(self) -> Expression | None:
        return None if self.symbol() in (",", "]", ":") else self.expression()

    def call(self, function: str) -> Call:
        """Read the arguments of a function, which follow its opening parenthesis."""
        arguments: list[Expression] = []
        keywords: dict[str, Expression] = {}
        while not self.accept(")"):
            if (arguments or keywords) and not self.accept(","):
                self.fail("',' or ')'")
            if self.next_is("keyword"):
                keyword = self.tokens.pop()["keyword"]
                keywords[keyword] = self.expression()
            else:
                arguments.append(self.expression())
        return Call(function, tuple(arguments), tuple(keywords.items()))

    def atom(self) -> Expression:
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self.accept("%") or self.accept("@"):
            self.fail("a name")
        if not self.tokens or self.symbol() or self.next_is("type") or self.next_is("keyword"):
            self.fail("a value")
        token = self.tokens.pop()
        if token.re is _NAMED:
            return _named(token)
        if token["name"]:
            return self.call(token["name"]) if self.accept("(") else Name(token["name"])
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


def _named(token: re.Match[str]) -> SourceName | File:
    if not (text := token["source"]):
        return File(token["file"] or token["quoted_file"])
    sigil = LAYER if text.startswith(LAYER) else text[0]
    name = text.removeprefix(sigil)
    return SourceName(sigil, name.strip('"'), is_quoted=name.startswith('"'))


def _subscript(base: Expression, indices: tuple[Index, ...]) -> Expression:
    match base, indices:
        case File(path, None), (Constant(str(key)),) if not path.endswith(".npy"):
            return File(path, key)
    return Subscript(base, indices)


def _number(digits: str, unit: str | None) -> int | float:
    if digits[:2].lower() == "0x":
        value: int | float = int(digits, 16)
    else:
        value = int(digits) if digits.isdecimal() else float(digits)
    if unit is None:
        return value
    scaled = value * SIZE_UNITS[unit]
    return int(scaled) if scaled % 1 == 0 else scaled
