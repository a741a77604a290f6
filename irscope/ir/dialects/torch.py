"""torch-mlir's dialect. PyTorch's operators share one syntax, so each is defined when first met."""

import re
from functools import cache
from typing import Any

from irscope.ir.attributes import Number
from irscope.ir.core import Op, Region, Trait
from irscope.ir.definition import define
from irscope.ir.dialects.func import Yielding
from irscope.ir.fields import attribute, block, operand, operands, result, results
from irscope.ir.kinds import ANY, BOOL, ELEMENTS, INT, MAP, STRING, Real
from irscope.ir.text.attribute_printer import AttributePrinter, number_text
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import F64, FLOATS, Complex, DialectType, Integer, Scalar, Tensor, Type

INT_TYPE, FLOAT_TYPE, BOOL_TYPE, NUMBER_TYPE, NONE_TYPE, STRING_TYPE, DEVICE_TYPE = (
    DialectType(f"torch.{name}")
    for name in ("int", "float", "bool", "number", "none", "str", "Device")
)

_TENSOR = re.compile(r"(?:\[((?:[0-9]{1,19}|\?)(?:,(?:[0-9]{1,19}|\?))*)?\]|\*),(\w+(?:<\w+>)?)")
_INTEGER = re.compile(r"([su]?)i([1-9][0-9]?)")
_FAMILY = re.compile(
    r"torch\.(?:(?:aten|prims?|quantized\w*|torchao|torchvision|valsem)\.|hop_)[\w.]+"
)


def is_tensor(type: Type) -> bool:
    return isinstance(type, DialectType) and type.name in ("torch.vtensor", "torch.tensor")


def is_mutable(type: Type) -> bool:
    return isinstance(type, DialectType) and type.name == "torch.tensor"


@cache
def tensor_type(type: Type) -> Tensor | None:
    """Return `!torch.vtensor<[2,?],si64>` as `tensor<2x?xsi64>`, if it has a rank and element."""
    found = isinstance(type, DialectType) and is_tensor(type) and _TENSOR.match(type.parameters)
    if not found or found[0].startswith("*") or not (element := _element(found[2])):
        return None
    sizes = found[1].split(",") if found[1] else []
    return Tensor(tuple(None if size == "?" else int(size) for size in sizes), element)


def _element(name: str) -> Scalar | None:
    if integer := _INTEGER.fullmatch(name):
        return Integer(int(integer[2]), integer[1])  # type: ignore[arg-type]
    if part := FLOATS.get(name.removeprefix("complex<").removesuffix(">")):
        return Complex(part) if name.startswith("complex") else part
    return None


class Plain(Op):
    """Written `%a, %b : A, B -> C, D`, as nearly every op of the dialect is."""

    inputs = operands()
    outputs = results()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        inputs, attributes = parser.operands(), parser.attributes()
        parser.expect(":")
        if inputs:
            parser.check_types(inputs, parser.types())
        has_results = parser.accept("->") or not inputs
        return cls(inputs, parser.types() if has_results else (), attributes)

    def print(self, printer: Printer) -> None:
        types = " -> ".join(printer.types(side) for side in (self.operands, self.results) if side)
        names = f" {printer.names(self.operands)}".rstrip()
        printer.write(f"{names}{printer.attributes(self)} : {types}")


def define_on_demand(name: str) -> None:
    if _FAMILY.fullmatch(name):
        define(name)(type(name, (Plain,), {}))


@define("torch.operator")
class Operator(Op):
    """An op that torch-mlir has no definition of, such as `onnx.Add`."""

    name = attribute(STRING)
    inputs = operands()
    outputs = results()
    has_more_regions = True

    @property
    def known_as(self) -> str:
        return self.name

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes: dict[str, Any] = {"name": parser.string()}
        inputs = parser.delimited("(", ")", parser.operand)
        attributes |= parser.attributes()
        parser.expect(":")
        signature = parser.function_type()
        parser.check_types(inputs, signature.inputs)
        has_regions = parser.peek("{") and not parser.peek("{-#")
        regions = parser.separated(parser.region) if has_regions else []
        return cls(inputs, signature.results, attributes, regions)

    def print(self, printer: Printer) -> None:
        printer.write(f" {printer.attribute(self.name)}({printer.names(self.inputs)})")
        printer.write(printer.attributes(self, ("name",)))
        printer.write(f" : {printer.function_type(self.inputs, self.outputs)}")
        for region in self.regions:
            printer.write(" " if region is self.regions[0] else ", ")
            printer.region(region)


@define("torch.operator_terminator")
class OperatorTerminator(Yielding):
    syntax = "$values attr-dict `:` type($values)"


class Constant(Op):
    """A number, a string or None, which is its `value`."""

    traits = Trait.PURE
    syntax = "$value attr-dict"
    value: Any


class _Untyped(Real):
    def parse(self, parser: Any) -> float:
        return float(parser.number(F64))

    def show(self, value: float, printer: AttributePrinter) -> str:
        return number_text(value, F64)


@define("torch.constant.int")
class ConstantInt(Constant):
    value = attribute(INT)
    output = result(INT_TYPE)


@define("torch.constant.float")
class ConstantFloat(Constant):
    value = attribute(_Untyped())
    output = result(FLOAT_TYPE)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        op = super().parse(parser)
        if parser.accept(":"):
            parser.expect("f64")
        return op


@define("torch.constant.bool")
class ConstantBool(Constant):
    value = attribute(BOOL)
    output = result(BOOL_TYPE)


@define("torch.constant.str")
class ConstantString(Constant):
    value = attribute(STRING)
    output = result(STRING_TYPE)


@define("torch.constant.device")
class ConstantDevice(Constant):
    value = attribute(STRING)
    output = result(DEVICE_TYPE)


@define("torch.constant.none")
class ConstantNone(Constant):
    value = None
    output = result(NONE_TYPE)
    syntax = "attr-dict"


@define("torch.constant.number")
class ConstantNumber(Constant):
    number = attribute(ANY, key="value")
    output = result(NUMBER_TYPE)
    syntax = "$number attr-dict"

    @property
    def value(self) -> int | float:
        if not isinstance(self.number, Number):
            self.fail("needs a number")
        return self.number.value


@define("torch.vtensor.literal", Trait.PURE)
class Literal(Op):
    value = attribute(ELEMENTS)
    output = result()
    syntax = "`(` $value `)` attr-dict `:` type($output)"


@define("torch.tensor.literal", Trait.ALLOCATES)
class MutableLiteral(Op):
    value = attribute(ELEMENTS)
    output = result()
    syntax = Literal.syntax


@define("torch.prim.ListConstruct")
class ListConstruct(Op):
    items = operands()
    output = result()
    syntax = "$items attr-dict `:` functional-type($items, $output)"


@define("torch.derefine")
class Derefine(Op):
    input = operand()
    output = result()
    syntax = "$input attr-dict `:` type($input) `to` type($output)"


@define("torch.tensor_static_info_cast")
class StaticInfoCast(Derefine):
    pass


@define("torch.copy.to_vtensor")
class ToValue(Op):
    input = operand()
    output = result()
    syntax = "$input attr-dict `:` type($output)"


@define("torch.copy.to_tensor")
class ToMutable(ToValue):
    pass


@define("torch.overwrite.tensor.contents")
class Overwrite(Op):
    value = operand()
    target = operand()
    syntax = "$value `overwrites` $target attr-dict `:` type($value) `,` type($target)"


@define("torch.symbolic_int")
class SymbolicInt(Op):
    name = attribute(STRING, key="symbol_name")
    output = result(INT_TYPE)
    syntax = "$name attr-dict `:` type($output)"


@define("torch.bind_symbolic_shape")
class BindSymbolicShape(Op):
    """Says that a tensor's sizes are these expressions of `torch.symbolic_int`s."""

    input = operand()
    symbols = operands(INT_TYPE)
    sizes = attribute(MAP, key="shape_expressions")
    syntax = "$input `,` `[` $symbols `]` `,` $sizes attr-dict `:` type($input)"


@define("torch.runtime.assert")
class Assert(Op):
    condition = operand(BOOL_TYPE)
    message = attribute(STRING)
    syntax = "$condition `,` $message attr-dict"


@define("torch.prim.If")
class If(Op):
    condition = operand(BOOL_TYPE)
    outputs = results()
    then = block()
    otherwise = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        condition = parser.operand()
        types = parser.result_types() if parser.accept("->") else []
        regions: list[Region] = [parser.region()]
        parser.expect("else")
        regions.append(parser.region())
        return cls([condition], types, parser.attributes(), regions)

    def print(self, printer: Printer) -> None:
        printer.write(f" {printer.name(self.condition)} -> ({printer.types(self.outputs)}) ")
        printer.region(self.regions[0])
        printer.write(" else ")
        printer.region(self.regions[1])
        printer.write(printer.attributes(self))


@define("torch.prim.If.yield")
class IfYield(Yielding):
    pass


@define("torch.prim.Loop")
class Loop(Op):
    """Its body takes a counter and the carried values."""

    most_trips = operand(INT_TYPE)
    condition = operand(BOOL_TYPE)
    initial = operands()
    outputs = results()
    body = block()
    syntax = (
        "$most_trips `,` $condition `,` `init` `(` $initial `)` $body attr-dict"
        " `:` functional-type(operands, results)"
    )


@define("torch.prim.Loop.condition", Trait.TERMINATOR)
class LoopCondition(Op):
    condition = operand(BOOL_TYPE)
    values = operands()
    syntax = "$condition `,` `iter` `(` ($values^ `:` type($values))? `)` attr-dict"
