"""Reads attributes."""

import re

from irscope.ir.attributes import (
    UNIT,
    Attribute,
    DenseArray,
    DialectAttribute,
    Dictionary,
    Number,
    SymbolRef,
)
from irscope.ir.text.affine_parser import parse_affine_map
from irscope.ir.text.attribute_printer import AttributePrinter
from irscope.ir.text.elements_parser import NUMBER, ElementsParser, read_number
from irscope.ir.text.locations import LocationParser
from irscope.ir.text.source import Source
from irscope.ir.text.type_parser import TypeParser
from irscope.ir.types import F64, I64, Complex, Scalar

_HASHED = re.compile(r"#[\w$.-]+")
_STRING_OR_HASHED = re.compile(rf'"[^"\n]*"|{_HASHED.pattern}')
MAX_EXPANSION_LENGTH = 1 << 20
_TYPE_SUFFIX = re.compile(r":\s*(?=[A-Za-z!])")


class AttributeParser(TypeParser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.known_attributes: dict[str, Attribute] = {"true": True, "false": False, "unit": UNIT}
        """The keywords and the aliases."""
        self.locations = LocationParser(self)
        self._elements = ElementsParser(self)

    def attribute(self) -> Attribute:
        match self.text[self.position : self.position + 1]:
            case "#":
                return self._hashed()
            case '"':
                return self.string()
            case "[":
                return tuple(self.delimited("[", "]", self.attribute))
            case "{":
                return self.dictionary()
            case "@":
                names = [self.symbol()]
                while self.accept("::"):
                    names.append(self.symbol())
                return SymbolRef(names[0], tuple(names[1:]))
            case first if first == "-" or first.isdigit():
                return self._number()
        return self._worded()

    def dictionary(self) -> Dictionary:
        return Dictionary(self.delimited("{", "}", self._entry))

    def number(self, type: Scalar) -> int | float:
        start = self.position
        return read_number(self, self.require(NUMBER, "a number")[0], type, start)

    def _skips_encoding(self) -> bool:
        """Skip a tensor's encoding if it is one of packed bits.

        Packed bits show only in a bitcast, whose sizes tell that they are.
        """
        start, found = self.position, self.attribute() if self.peek("#") else None
        if isinstance(found, DialectAttribute) and found.name.startswith("iree_encoding."):
            return True
        self.seek(start)
        return False

    def _entry(self) -> tuple[str, Attribute]:
        key = self.string() if self.peek('"') else self.word()
        return key, self.attribute() if self.accept("=") else UNIT

    def _hashed(self) -> Attribute:
        start = self.position
        name = self.require(_HASHED, "an attribute's name")[0]
        if name in self.known_attributes:
            return self.known_attributes[name]
        parameters = self._without_aliases(self.bracketed()) if self.peek("<") else None
        if parameters is None and "." not in name:
            self.fail(f"the alias {name} is not defined", start, "copy its line from the original")
        return DialectAttribute(
            name[1:], parameters, self.type() if self.match(_TYPE_SUFFIX) else None
        )

    def _without_aliases(self, parameters: str) -> str:
        """Spell out the aliases in an attribute, so that it still reads when it is printed without
        their definitions.
        """
        start, room = self.position, MAX_EXPANSION_LENGTH

        def spelled_out(found: re.Match[str]) -> str:
            nonlocal room
            if found[0] not in self.known_attributes or found[0].startswith('"'):
                return found[0]
            text = AttributePrinter().attribute(self.known_attributes[found[0]])
            if (room := room - len(text)) < 0:
                self.fail(f"aliases here expand to over {MAX_EXPANSION_LENGTH} characters", start)
            return text

        return _STRING_OR_HASHED.sub(spelled_out, parameters)

    def _number(self) -> Number:
        start = self.position
        literal = self.require(NUMBER, "a number")[0]
        is_integer = "x" in literal or literal.lstrip("-").isdigit()
        default = I64 if is_integer else F64
        type = self.scalar_type() if self.accept(":") else default
        if isinstance(type, Complex):
            self.fail(f"one number cannot be a {type}", start)
        return Number(read_number(self, literal, type, start), type)

    def _worded(self) -> Attribute:
        word = self.peek_word()
        if word == "affine_map":
            self.word()
            return parse_affine_map(self)
        if word in self.known_attributes:
            return self.known_attributes[self.word()]
        if word in ("dense", "dense_resource"):
            return self._elements.parse(self.word())
        if word == "array":
            self.expect("array", "<")
            element = self.scalar_type()
            values = self.separated(lambda: self.number(element)) if self.accept(":") else []
            self.expect(">")
            return DenseArray(element, tuple(values))
        if word == "loc":
            return self.locations.parse()
        if not word and not self.peek(("!", "(")):
            self.expected("an attribute")
        return self.type()
