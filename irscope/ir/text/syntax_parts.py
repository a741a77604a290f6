"""The parts that a `syntax` string is made of. Each parses and prints itself."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from irscope.ir import fields
from irscope.ir.core import Block, Op, Region, Value
from irscope.ir.kinds import FLAG
from irscope.ir.types import Type

if TYPE_CHECKING:
    from irscope.ir.text.parser import Parser
    from irscope.ir.text.printer import Printer

_TYPE_START = re.compile(r"[!(]|[a-z]\w*+(?!\.)")


class Parsed(Struct):
    """What the parts have read so far, by field name."""

    values: dict[str, list[Value]] = {}
    types: dict[str, Sequence[Type]] = {}
    attributes: dict[str, Any] = {}
    regions: dict[str, Region] = {}
    successors: list[Block] = []


class Part:
    space = ""
    is_anchor = False
    placeholder = ""

    @property
    def usage(self) -> str:
        return self.space + self.placeholder

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        raise NotImplementedError

    def text(self, op: Op, printer: Printer) -> str:
        raise NotImplementedError

    def print(self, op: Op, printer: Printer) -> None:
        if text := self.text(op, printer):
            printer.write(self.space + text)

    def is_next(self, parser: Parser) -> bool:
        """Return whether this part comes next.

        It is asked of the first part of an optional group.
        """
        raise NotImplementedError

    def is_present(self, op: Op) -> bool:
        """Return whether the op has this part. It is asked of the anchor of an optional group."""
        raise NotImplementedError


class Literal(Part):
    def __init__(self, placeholder: str) -> None:
        self.placeholder = placeholder

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        parser.expect(self.placeholder)

    def text(self, op: Op, printer: Printer) -> str:
        return self.placeholder

    def is_next(self, parser: Parser) -> bool:
        start = parser.position
        found, parser.position = parser.accept(self.placeholder), start
        return found


class Operands(Part):
    def __init__(self, field: fields.OperandField) -> None:
        self.field = field
        self.placeholder = f"%{field.name}" + "..." * field.variadic

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        if self.field.variadic:
            parsed.values[self.field.name] = parser.operands()
        elif not self.field.optional or self.is_next(parser):
            parsed.values[self.field.name] = [parser.operand()]

    def text(self, op: Op, printer: Printer) -> str:
        return printer.names(self.field.values(op))

    def is_next(self, parser: Parser) -> bool:
        return parser.peek("%")

    def is_present(self, op: Op) -> bool:
        return bool(self.field.values(op))


class NamedAttribute(Part):
    def __init__(self, field: fields.AttributeField[Any]) -> None:
        self.field = field
        self.placeholder = "" if field.kind is FLAG else field.name.upper()

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        value = self.field.kind is FLAG or self.field.kind.parse(parser)
        if value != self.field.default:
            parsed.attributes[self.field.key] = value

    def text(self, op: Op, printer: Printer) -> str:
        value = op.attributes.get(self.field.key, self.field.default)
        return "" if self.field.kind is FLAG else self.field.kind.show(value, printer)

    def is_next(self, parser: Parser) -> bool:
        return self.field.kind.is_next(parser)

    def is_present(self, op: Op) -> bool:
        return self.field.key in op.attributes


class Attributes(Part):
    def __init__(self, shown_elsewhere: set[str], with_keyword: bool) -> None:
        self.shown_elsewhere, self.with_keyword = shown_elsewhere, with_keyword

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        parsed.attributes |= parser.attributes("attributes" if self.with_keyword else None)

    def text(self, op: Op, printer: Printer) -> str:
        keyword = "attributes" if self.with_keyword else ""
        return printer.attributes(op, self.shown_elsewhere, keyword)


class Types(Part):
    placeholder = "TYPE"

    def __init__(self, name: str, field: fields.ValueField | None) -> None:
        """`field` is None for all operands or all results."""
        self.name, self.field = name, field

    def values(self, op: Op) -> Sequence[Value]:
        return self.field.values(op) if self.field else getattr(op, self.name)

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        types: list[Type] = []
        if self.field and not self.field.varies:
            types = [parser.type()]
        elif self.name in parsed.values:
            # As many as there are values, since a comma may go on to something else.
            for position in range(len(parsed.values[self.name])):
                if position:
                    parser.expect(",")
                types.append(parser.type())
        elif self.is_next(parser):
            types = parser.types()
        parsed.types[self.name] = types

    def text(self, op: Op, printer: Printer) -> str:
        return printer.types(self.values(op))

    def is_next(self, parser: Parser) -> bool:
        return bool(_TYPE_START.match(parser.text, parser.position))

    def is_present(self, op: Op) -> bool:
        return bool(self.values(op))


class FunctionalType(Part):
    placeholder = "(TYPES) -> TYPES"

    def __init__(self, inputs: Types, results: Types) -> None:
        self.inputs, self.results = inputs, results

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        signature = parser.function_type()
        parsed.types[self.inputs.name] = signature.inputs
        parsed.types[self.results.name] = signature.results

    def text(self, op: Op, printer: Printer) -> str:
        return printer.function_type(self.inputs.values(op), self.results.values(op))


class Mixed(Part):
    def __init__(
        self,
        values: fields.OperandField,
        sizes: fields.AttributeField[tuple[int | None, ...]],
        opener: str,
        closer: str,
    ) -> None:
        self.values, self.sizes, self.opener, self.closer = values, sizes, opener, closer
        self.placeholder = (
            self.opener + self.values.name.removeprefix("dynamic_").upper() + self.closer
        )

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        items = parser.delimited(self.opener, self.closer, parser.operand_or_integer)
        parsed.values[self.values.name] = [item for item in items if isinstance(item, Value)]
        sizes = tuple(None if isinstance(item, Value) else item for item in items)
        parsed.attributes[self.sizes.key] = sizes

    def text(self, op: Op, printer: Printer) -> str:
        values = iter(self.values.values(op))
        sizes = op.attributes.get(self.sizes.key, ())
        items = (printer.name(next(values)) if size is None else str(size) for size in sizes)
        return self.opener + ", ".join(items) + self.closer

    def is_next(self, parser: Parser) -> bool:
        return parser.peek(self.opener)

    def is_present(self, op: Op) -> bool:
        return self.sizes.key in op.attributes


class Ranges(Part):
    placeholder = "%buffer[%offset for %length]"

    def __init__(self, columns: list[fields.OperandField]) -> None:
        self.columns = columns
        self.followers = ("[", " for ", "]") if len(columns) == 3 else ("{", "}")

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        parsed.values |= {column.name: [] for column in self.columns}
        more = parser.peek("%")
        while more:
            for column, follower in zip(self.columns, self.followers):
                parsed.values[column.name].append(parser.operand())
                parser.expect(follower.strip())
            more = self.columns[0].variadic and parser.accept(",")

    def text(self, op: Op, printer: Printer) -> str:
        return ", ".join(
            "".join(printer.name(value) + follower for value, follower in zip(row, self.followers))
            for row in zip(*(column.values(op) for column in self.columns))
        )


class Body(Part):
    placeholder = "{ ... }"

    def __init__(self, field: fields.RegionField) -> None:
        self.field = field

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        parsed.regions[self.field.name] = parser.region()

    def print(self, op: Op, printer: Printer) -> None:
        printer.write(" ")
        printer.region(op.regions[self.field.position])

    def is_next(self, parser: Parser) -> bool:
        return parser.peek("{")

    def is_present(self, op: Op) -> bool:
        return bool(op.regions[self.field.position].blocks)


class Successor(Part):
    placeholder = "^block"

    def __init__(self, field: fields.SuccessorField) -> None:
        self.field = field

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        parsed.successors.append(parser.successor())

    def text(self, op: Op, printer: Printer) -> str:
        return printer.label(op.successors[self.field.position])


class Optional(Part):
    def __init__(self, parts: list[Part]) -> None:
        self.parts = parts
        self.anchor = next(part for part in parts if part.is_anchor)
        self.placeholder = "".join(part.usage for part in parts)

    @property
    def usage(self) -> str:
        """Flags such as `fastmath<...>` are left out, so that the op reads as it is mostly seen."""
        return "" if isinstance(self.anchor, NamedAttribute) else super().usage

    def parse(self, parser: Parser, parsed: Parsed) -> None:
        if self.parts[0].is_next(parser):
            for part in self.parts:
                part.parse(parser, parsed)

    def print(self, op: Op, printer: Printer) -> None:
        if self.anchor.is_present(op):
            for part in self.parts:
                part.print(op, printer)
