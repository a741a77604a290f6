"""Kinds of declared attributes: each links a plain Python value with its two spellings.

One spelling is the attribute in a dictionary or a generic op; the other is `$name` in a `syntax`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from irscope.ir.affine import AffineMap
from irscope.ir.attributes import UNIT, Attribute, DenseArray, DialectAttribute, Number, SymbolRef
from irscope.ir.elements import Elements
from irscope.ir.types import F64, I64, FunctionType, Integer, Scalar, Type

if TYPE_CHECKING:
    from irscope.ir.text.attribute_parser import AttributeParser
    from irscope.ir.text.attribute_printer import AttributePrinter

T = TypeVar("T")


class WrongKindError(Exception):
    """The attribute is not of the kind that the op declares."""


class Kind(Generic[T]):
    """By default the value is the attribute itself, which must be of class `holder`."""

    def __init__(self, description: str, holder: Any = object) -> None:
        self.description = description
        self.holder = holder

    def decode(self, attribute: Any) -> T:
        if not isinstance(attribute, self.holder):
            raise WrongKindError
        return attribute  # type: ignore[no-any-return]

    def encode(self, value: T) -> Attribute:
        return value  # type: ignore[return-value]

    def parse(self, parser: AttributeParser) -> T:
        start = parser.position
        try:
            return self.decode(parser.attribute())
        except WrongKindError:
            parser.fail(f"expected {self.description}", start)

    def show(self, value: T, printer: AttributePrinter) -> str:
        return printer.attribute(self.encode(value))

    def is_next(self, parser: AttributeParser) -> bool:
        """Return whether such a value comes next.

        Only kinds that may open an optional group have this.
        """
        assert self.holder is str, self.description
        return parser.peek('"')


class Int(Kind[int]):
    def __init__(self, type: Scalar = I64) -> None:
        super().__init__("an integer")
        self.type = type

    def decode(self, attribute: Any) -> int:
        if not (isinstance(attribute, Number) and isinstance(attribute.type, Integer)):
            raise WrongKindError
        return int(attribute.value)

    def encode(self, value: int) -> Attribute:
        return Number(value, self.type)

    def parse(self, parser: AttributeParser) -> int:
        return parser.integer()

    def show(self, value: int, printer: AttributePrinter) -> str:
        return str(value)


class Real(Kind[float]):
    def __init__(self, type: Scalar = F64) -> None:
        super().__init__("a number")
        self.type = type

    def decode(self, attribute: Any) -> float:
        if not isinstance(attribute, Number):
            raise WrongKindError
        return float(attribute.value)

    def encode(self, value: float) -> Attribute:
        return Number(value, self.type)


class ListOf(Kind[tuple[T, ...]]):
    def __init__(self, item: Kind[T]) -> None:
        super().__init__(f"a list, each item {item.description}")
        self.item = item

    def decode(self, attribute: Any) -> tuple[T, ...]:
        if not isinstance(attribute, tuple):
            raise WrongKindError
        return tuple(map(self.item.decode, attribute))

    def encode(self, value: tuple[T, ...]) -> Attribute:
        return tuple(map(self.item.encode, value))

    def parse(self, parser: AttributeParser) -> tuple[T, ...]:
        return tuple(parser.delimited("[", "]", lambda: self.item.parse(parser)))

    def show(self, value: tuple[T, ...], printer: AttributePrinter) -> str:
        return f"[{', '.join(self.item.show(item, printer) for item in value)}]"


class Ints(ListOf[int]):
    """`array<i64: ...>`, and the older spellings as a list or a dense tensor."""

    def __init__(self, element: Scalar = I64) -> None:
        super().__init__(Int())
        self.element = element

    def decode(self, attribute: Any) -> tuple[int, ...]:
        if isinstance(attribute, DenseArray) and isinstance(attribute.element, Integer):
            return tuple(map(int, attribute.values))
        if isinstance(attribute, Elements) and isinstance(attribute.type.element, Integer):
            return tuple(map(int, attribute.array.flat))
        return super().decode(attribute)

    def encode(self, value: tuple[int, ...]) -> Attribute:
        return DenseArray(self.element, value)


class Sizes(Kind[tuple[int | None, ...]]):
    """The static half of a `mixed` list; None marks a place that an operand fills."""

    _DYNAMIC = -(2**63)

    def decode(self, attribute: Any) -> tuple[int | None, ...]:
        return tuple(None if size == self._DYNAMIC else size for size in INTS.decode(attribute))

    def encode(self, value: tuple[int | None, ...]) -> Attribute:
        return DenseArray(I64, tuple(self._DYNAMIC if size is None else size for size in value))


class Keyword(Kind[str]):
    """One of `words`; stored as `wrapper<word>`, or as its position if there is no wrapper."""

    def __init__(self, words: str, wrapper: str | None = None, prefix: str = "") -> None:
        self.words = words.split()
        super().__init__(f"one of {', '.join(self.words)}")
        self.wrapper = wrapper
        self.prefix = prefix

    def decode(self, attribute: Any) -> str:
        if isinstance(attribute, Number) and attribute.value in range(len(self.words)):
            return self.words[int(attribute.value)]
        if isinstance(attribute, DialectAttribute) and attribute.parameters:
            attribute = attribute.parameters.split()[-1]
        if not isinstance(attribute, str) or attribute not in self.words:
            raise WrongKindError
        return attribute

    def encode(self, value: str) -> Attribute:
        if self.wrapper is None:
            return Number(self.words.index(value), I64)
        return DialectAttribute(self.wrapper, f"{self.prefix} {value}".lstrip())

    def parse(self, parser: AttributeParser) -> str:
        start = parser.position
        word = parser.string() if parser.peek('"') else parser.word()
        if word not in self.words:
            parser.fail(f"expected {self.description}", start)
        return word

    def show(self, value: str, printer: AttributePrinter) -> str:
        return value

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.peek_word() in self.words


class Bracketed(Kind[str]):
    """`<text>`, stored as `#wrapper<text>`."""

    def __init__(self, wrapper: str) -> None:
        super().__init__(f"#{wrapper}<...>")
        self.wrapper = wrapper

    def decode(self, attribute: Any) -> str:
        if not isinstance(attribute, DialectAttribute):
            raise WrongKindError
        return attribute.parameters or ""

    def encode(self, value: str) -> Attribute:
        return DialectAttribute(self.wrapper, value)

    def parse(self, parser: AttributeParser) -> str:
        return parser.bracketed() if parser.peek("<") else parser.expected("'<'")

    def show(self, value: str, printer: AttributePrinter) -> str:
        return f"<{value}>"


class SymbolName(Kind[str]):
    """`@name`. A definition stores it as a string, a use as a reference."""

    def __init__(self, *, defines: bool) -> None:
        super().__init__("a symbol")
        self.defines = defines

    def decode(self, attribute: Any) -> str:
        return attribute.name if isinstance(attribute, SymbolRef) else STRING.decode(attribute)

    def encode(self, value: str) -> Attribute:
        return value if self.defines else SymbolRef(value)

    def parse(self, parser: AttributeParser) -> str:
        return parser.symbol()

    def show(self, value: str, printer: AttributePrinter) -> str:
        return printer.symbol(value)

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.peek("@")


class Presence(Kind[bool]):
    """A unit attribute; declare it with the default False."""

    def decode(self, attribute: Any) -> bool:
        return attribute is not False

    def encode(self, value: bool) -> Attribute:
        return UNIT


ANY: Kind[Attribute] = Kind("an attribute")
BOOL: Kind[bool] = Kind("true or false", bool)
STRING: Kind[str] = Kind("a string", str)
TYPE: Kind[Type] = Kind("a type", Type)
FUNCTION_TYPE: Kind[FunctionType] = Kind("a function type", FunctionType)
MAP: Kind[AffineMap] = Kind("an affine map", AffineMap)
ELEMENTS: Kind[Elements] = Kind("a dense constant", Elements)
INT = Int()
INTS = Ints()
SIZES = Sizes("a list of integers")
SYMBOL = SymbolName(defines=False)
SYMBOL_NAME = SymbolName(defines=True)
FLAG = Presence("a flag")
