"""Prints ops, blocks and regions. Ops with a syntax of their own are written against this."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from typing import TextIO

import numpy as np

from irscope.ir.attributes import Attribute, DenseArray
from irscope.ir.core import Block, Op, Region, Trait, Value
from irscope.ir.text.attribute_printer import AttributePrinter
from irscope.ir.types import I32, FunctionType, Type
from irscope.support.origin import Origins

_HEX_CHUNK_BYTES = 1 << 20
_SHORT_NAMES = {"builtin.module": "module", "func.return": "return"}


class Printer(AttributePrinter):
    def __init__(self, *, generic: bool = False, locations: bool = False) -> None:
        super().__init__()
        self._generic = generic
        self._locations = locations
        self._pieces: list[str] = []
        self.write = self._pieces.append
        self.line_origins: list[Origins] = []
        self.op_count = 0
        self._indent = ""
        self._names: dict[Value | Block, str] = {}
        self._counts: dict[str, int] = {}

    @property
    def text(self) -> str:
        return "".join(self._pieces).removeprefix("\n") + "\n"

    def name(self, value: Value) -> str:
        """Return a value's name. Values are numbered as they are first mentioned."""
        if value not in self._names:
            if isinstance(value.owner, Block):
                self._names[value] = self._fresh("%arg")
            else:
                self._name_results(value.owner)
        return self._names[value]

    def names(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def share_names(self, named: Iterable[Value], others: Iterable[Value]) -> None:
        """Give two blocks' arguments the same names, for a syntax that names them at once."""
        self._names.update(zip(others, map(self.name, named)))

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join([value.type.text for value in values])

    def typed(self, values: Sequence[Value]) -> str:
        """Return `%a, %b : f32, i32`, or nothing."""
        return f"{self.names(values)} : {self.types(values)}" if values else ""

    def arguments(self, values: Iterable[Value]) -> str:
        return ", ".join([f"{self.name(value)}: {value.type.text}" for value in values])

    def assignments(self, arguments: Iterable[Value], values: Iterable[Value]) -> str:
        pairs = (
            f"{self.name(left)} = {self.name(right)}" for left, right in zip(arguments, values)
        )
        return f"({', '.join(pairs)})"

    def function_type(self, inputs: Iterable[Value], results: Iterable[Value]) -> str:
        return FunctionType(_types(inputs), _types(results)).text

    def label(self, block: Block) -> str:
        if block not in self._names:
            assert block.parent is not None
            self._names |= {each: f"^bb{i}" for i, each in enumerate(block.parent.blocks)}
        return self._names[block]

    def attributes(self, op: Op, omit: Container[str] = (), keyword: str = "") -> str:
        """Return the dictionary of the attributes not omitted, after a space, or nothing if it
        would be empty.
        """
        entries = [(key, self._encoded(op, key)) for key in op.attributes if key not in omit]
        prefix = f" {keyword} " if keyword else " "
        return prefix + self.dictionary(entries) if entries else ""

    def region(self, region: Region, *, entry_label: bool = True, terminator: bool = True) -> None:
        """Print `{ ... }`. Without `terminator`, one that yields nothing is left out."""
        self.write("{")
        outer = self._indent
        for block in region.blocks:
            if block is not region.entry or (entry_label and (block.arguments or not block.first)):
                arguments = f"({self.arguments(block.arguments)})" if block.arguments else ""
                self.new_line(f"{self.label(block)}{arguments}:")
            self._indent = outer + "  "
            for op in block.ops:
                if terminator or op.next or op.operands or Trait.TERMINATOR not in op.traits:
                    self.op(op)
            self._indent = outer
        self.new_line("}")

    def new_line(self, text: str, origins: Origins = ()) -> None:
        self.write(f"\n{self._indent}{text}")
        self.line_origins.append(origins)

    def op(self, op: Op) -> None:
        self.op_count += 1
        results = ""
        if len(op.results) > 1:
            results = f"{self.name(op.results[0]).removesuffix('#0')}:{len(op.results)} = "
        elif op.results:
            results = f"{self.name(op.result)} = "
        self.new_line(results, op.origins)
        self._spell(op)
        if self._locations and op.origins and op.origins[0].loc:
            self.write(f" loc({op.origins[0].loc})")

    def _spell(self, op: Op) -> None:
        counts = self._counts
        if op.regions and Trait.ISOLATED in op.traits:
            self._counts = {}
        if self._generic or not op.definition.format.is_custom:
            self.write(f'"{op.op_name}"')
            self._generic_form(op)
        else:
            self.write(_SHORT_NAMES.get(op.op_name, op.op_name))
            op.print(self)
        self._counts = counts

    def write_resources(self, stream: TextIO) -> None:
        """Write the section that holds the data of the weights printed so far."""
        held = [(value, name) for value, name in self.resources.items() if value.has_data]
        for position, (value, name) in enumerate(held):
            opening = ",\n" if position else "\n{-#\n  dialect_resources: {\n    builtin: {\n"
            stream.write(f'{opening}      {name}: "0x40000000')
            raw = np.ascontiguousarray(value.array).reshape(-1).view(np.uint8)
            for start in range(0, len(raw), _HEX_CHUNK_BYTES):
                stream.write(raw[start : start + _HEX_CHUNK_BYTES].data.hex().upper())
            stream.write('"')
        if held:
            stream.write("\n    }\n  }\n#-}\n")

    def _generic_form(self, op: Op) -> None:
        self.write(f"({self.names(op.operands)})")
        if op.successors:
            self.write(f"[{', '.join(map(self.label, op.successors))}]")
        declared = op.definition.attributes
        properties = [(key, self._encoded(op, key)) for key in op.attributes if key in declared]
        if op.segments is not None:
            properties.append(("operandSegmentSizes", DenseArray(I32, op.segments)))
        if properties:
            self.write(f" <{self.dictionary(properties)}>")
        for region in op.regions:
            self.write(" (" if region is op.regions[0] else ", ")
            self.region(region)
        if op.regions:
            self.write(")")
        self.write(self.attributes(op, declared))
        self.write(f" : {self.function_type(op.operands, op.results)}")

    def _encoded(self, op: Op, key: str) -> Attribute:
        field = op.definition.attributes.get(key)
        value: Attribute = op.attributes[key]
        return field.kind.encode(value) if field else value

    def _name_results(self, op: Op) -> None:
        hint = op.result_hint()
        name = self._fresh(f"%{hint}_" if hint else "%")
        for value in op.results:
            self._names[value] = name if len(op.results) == 1 else f"{name}#{value.index}"

    def _fresh(self, stem: str) -> str:
        count = self._counts.get(stem, 0)
        self._counts[stem] = count + 1
        return f"{stem}{count}" if count or stem[-1] != "_" else stem[:-1]


def _types(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple([value.type for value in values])


def print_op(op: Op, *, generic: bool = False, locations: bool = False) -> str:
    printer = Printer(generic=generic, locations=locations)
    printer.op(op)
    return printer.text
