"""IREE's dispatches, from a region to the op that holds what a grid of workgroups does.

Each body computes its whole results, so how many workgroups share that work is read past.
"""

from collections.abc import Sequence
from typing import NamedTuple

from irscope.ir.core import Op, Trait, Value
from irscope.ir.definition import build, define, find_op
from irscope.ir.dialects import iree_tensor_ext
from irscope.ir.dialects.tensor import Size, mixed
from irscope.ir.fields import attribute, block, operand, operands, result, results, same_as
from irscope.ir.kinds import INTS
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import INDEX, DialectType, Tensor, Type
from irscope.ir.verifier import expect_types


def _dynamic_count(type: Type) -> int:
    return len(type.dynamic_axes) if isinstance(type, Tensor) else 0


def _sized_type(parser: Parser, sizes: list[Value], type: Type | None = None) -> Type:
    """Parse a type unless it is given, and add the dynamic sizes that follow it to `sizes`."""
    type = type or parser.type()
    if _dynamic_count(type) and parser.peek("{"):
        sizes += parser.delimited("{", "}", parser.operand)
    return type


def skip_workload(parser: Parser) -> None:
    if parser.peek("["):
        parser.bracketed()


def skip_count(parser: Parser, keyword: str) -> None:
    """Read past the region that computes the number of workgroups, if one is next."""
    if parser.accept(keyword):
        parser.bracketed()
        parser.expect("->")
        parser.bracketed()
        parser.bracketed()


@define("flow.dispatch.region", Trait.AS_ITS_BODY)
class Region(Op):
    dynamic_sizes = operands(INDEX)
    outputs = results(Tensor)
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        sizes: list[Value] = []
        skip_workload(parser)
        types = []
        if parser.accept("->"):
            types = parser.delimited("(", ")", lambda: _sized_type(parser, sizes))
        attributes, terminator = parser.attributes("attributes"), find_op("flow.return")
        region = cls(sizes, types, attributes, [parser.region(ends=terminator)])
        skip_count(parser, "count")
        return region

    def print(self, printer: Printer) -> None:
        rest, types = list(self.dynamic_sizes), []
        for value in self.outputs:
            sizes = [rest.pop(0) for _ in range(_dynamic_count(value.type))]
            types.append(f"{value.type}{{{printer.names(sizes)}}}" if sizes else value.type.text)
        printer.write(f" -> ({', '.join(types)}){printer.attributes(self, keyword='attributes')} ")
        printer.region(self.regions[0])

    def verify(self) -> None:
        expect_types(self, "results", self.outputs, [v.type for v in self.body.terminator.operands])
        if len(self.dynamic_sizes) != sum(_dynamic_count(value.type) for value in self.outputs):
            self.fail("needs one size for each dynamic dimension of its results")


class Call(NamedTuple):
    """The fields of a `Launch`, as they are parsed."""

    arguments: list[Value]
    sizes: list[Value]
    tied: list[int]
    types: list[Type]


class Launch(Op):
    """Any op that gives a kernel a binding for each tensor operand, and then each untied result."""

    arguments = operands()
    dynamic_sizes = operands(INDEX)
    """Of all the outputs, in order."""
    tied = attribute(INTS, ())
    """For each output, the argument that it is written over, or -1."""
    outputs = results(Tensor)

    @classmethod
    def parse_call(cls, parser: Parser) -> Call:
        """Parse `[workload](arguments) : (types) -> results`."""
        skip_workload(parser)
        arguments = parser.delimited("(", ")", parser.operand)
        parser.attributes()
        parser.expect(":")
        parser.check_types(arguments, parser.delimited("(", ")", lambda: _sized_type(parser, [])))
        sizes: list[Value] = []
        tied: list[int] = []

        def output() -> Type:
            if not parser.peek("%"):
                tied.append(-1)
                return _sized_type(parser, sizes)
            if (target := parser.operand()) not in arguments:
                parser.fail_in_op("ties a result to a value that is none of its operands")
            # An operand that is passed twice may be tied twice.
            places = [place for place, value in enumerate(arguments) if value is target]
            tied.append(next((place for place in places if place not in tied), places[0]))
            return _sized_type(parser, sizes, None if parser.accept("as") else target.type)

        parser.expect("->")
        types = parser.delimited("(", ")", output) if parser.peek("(") else [output()]
        return Call(arguments, sizes, tied, types)

    def print_call(self, printer: Printer) -> None:
        def sized(type: Type, sizes: Sequence[Size]) -> str:
            dynamic = [size for size in sizes if isinstance(size, Value)]
            return f"{type}{{{printer.names(dynamic)}}}" if dynamic else type.text

        outputs = []
        for value, tie in zip(self.outputs, self.tied):
            text = sized(value.type, self.output_sizes(value))
            outputs.append(text if tie < 0 else f"{printer.name(self.arguments[tie])} as {text}")
        printer.write(f"({printer.names(self.arguments)}) : ({printer.types(self.arguments)})")
        printer.write(f" -> ({', '.join(outputs)})")

    def output_sizes(self, output: Value) -> list[Size]:
        earlier = sum(_dynamic_count(value.type) for value in self.outputs[: output.index])
        return mixed(output.tensor.shape, self.dynamic_sizes[earlier:])

    def check_kernel(self, parameters: Sequence[Value]) -> None:
        if len(self.tied) != len(self.outputs):
            self.fail("is supported only in its custom form")
        if len(self.dynamic_sizes) != sum(_dynamic_count(value.type) for value in self.outputs):
            self.fail("needs one size for each dynamic dimension of its results")
        if len(parameters) != len(self.arguments) + self.tied.count(-1):
            self.fail("needs a parameter for each operand, and for each result that is not tied")
        untied = (value for value, tie in zip(self.outputs, self.tied) if tie < 0)
        for parameter, value in zip(parameters, [*self.arguments, *untied]):
            is_binding = isinstance(parameter.type, DialectType) and isinstance(value.type, Tensor)
            if not (is_binding or parameter.type is value.type):
                self.fail(f"cannot pass a {value.type} as a {parameter.type}")


@define("flow.dispatch.workgroups")
class Workgroups(Launch):
    traits = Trait.ISOLATED
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        call = cls.parse_call(parser)
        parser.attributes("attributes")
        parser.expect("=")
        body = parser.region(parser.delimited("(", ")", parser.argument))
        skip_count(parser, "count")
        groups = call.arguments, call.sizes
        return build(cls, *groups, tied=call.tied, types=call.types, regions=[body])

    def print(self, printer: Printer) -> None:
        self.print_call(printer)
        printer.write(f" = ({printer.arguments(self.body.arguments)}) ")
        printer.region(self.regions[0], entry_label=False)

    def verify(self) -> None:
        self.check_kernel(self.body.arguments)


@define("flow.dispatch.tie_shape", Trait.PURE)
class TieShape(Op):
    """The same binding."""

    source = operand(DialectType)
    sizes = operands(INDEX)
    output = result(same_as("source"))
    syntax = "$source attr-dict `:` type($source) (`` `{` $sizes^ `}`)?"


Load, Store = iree_tensor_ext.Load, iree_tensor_ext.Store
"""Older releases spell these in this dialect, so they must be defined once it has loaded."""
