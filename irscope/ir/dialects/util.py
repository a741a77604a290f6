"""IREE's `util` dialect: globals, initializers, barriers, and its spelling of functions."""

from typing import Any

from irscope.ir.core import Op, Trait, Value
from irscope.ir.definition import define
from irscope.ir.dialects import func
from irscope.ir.dialects.builtin import VISIBILITY, Symbol, SymbolUser
from irscope.ir.fields import (
    attribute,
    operand,
    operands,
    optional_attribute,
    region,
    result,
    results,
)
from irscope.ir.kinds import ANY, FLAG, SYMBOL, TYPE
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import I1, Type
from irscope.ir.verifier import expect_types


@define("util.func")
class Func(func.Func):
    pass


@define("util.return", also=["util.initializer.return"])
class Return(func.Return):
    pass


@define("util.call")
class Call(func.Call):
    pass


@define("util.initializer", Trait.ISOLATED)
class Initializer(Op):
    """Runs once, when the module is loaded."""

    body = region()
    syntax = "attr-dict-with-keyword $body"


def _type_of(value: object) -> Type | None:
    found = I1 if isinstance(value, bool) else getattr(value, "type", None)
    return found if isinstance(found, Type) else None


@define("util.global")
class Global(Symbol):
    type = attribute(TYPE)
    is_mutable = attribute(FLAG, False)
    initial_value = optional_attribute(ANY)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = cls.parse_head(parser)
        attributes |= parser.attributes()
        if parser.accept(":"):
            attributes["type"] = parser.type()
        if parser.accept("="):
            attributes["initial_value"] = parser.attribute()
            if implied := _type_of(attributes["initial_value"]):
                attributes.setdefault("type", implied)
        return cls(attributes=attributes)

    def print(self, printer: Printer) -> None:
        self.print_head(printer)
        printer.write(printer.attributes(self, self.definition.attributes))
        if _type_of(self.initial_value) is not self.type:
            printer.write(f" : {self.type}")
        if self.initial_value is not None:
            printer.write(f" = {printer.attribute(self.initial_value)}")

    @staticmethod
    def parse_head(parser: Parser) -> dict[str, Any]:
        """Parse `private mutable @name`, whose first two words may be absent."""
        attributes: dict[str, Any] = {}
        if VISIBILITY.is_next(parser):
            attributes["sym_visibility"] = parser.word()
        if parser.accept("mutable"):
            attributes["is_mutable"] = True
        attributes["sym_name"] = parser.symbol()
        return attributes

    def print_head(self, printer: Printer) -> None:
        words = (self.visibility, "mutable" if self.is_mutable else "", printer.symbol(self.name))
        printer.write("".join(f" {word}" for word in words if word))


class GlobalAccess(SymbolUser):
    name = attribute(SYMBOL, key="global")

    @property
    def target(self) -> str:
        return self.name

    def verify_target(self, target: Symbol) -> None:
        if not isinstance(target, Global):
            self.fail(f"refers to @{self.name}, which is not a global")
        expect_types(self, "value", [*self.operands, *self.results], [target.type])


@define("util.global.load", Trait.READS)
class GlobalLoad(GlobalAccess):
    is_immutable = attribute(FLAG, False)
    value = result()
    syntax = "(`immutable` $is_immutable^)? $name attr-dict `:` type($value)"


@define("util.global.store")
class GlobalStore(GlobalAccess):
    value = operand()
    syntax = "$value `,` $name attr-dict `:` type($value)"


@define("util.global.address", Trait.PURE)
class GlobalAddress(SymbolUser):
    """TensorFlow's imports reach each variable through its address."""

    name = attribute(SYMBOL, key="global")
    is_immutable = attribute(FLAG, False)
    address = result()
    syntax = "(`immutable` $is_immutable^)? $name attr-dict `:` type($address)"

    @property
    def target(self) -> str:
        return self.name


@define("util.global.load.indirect", Trait.READS)
class IndirectLoad(Op):
    address = operand()
    is_immutable = attribute(FLAG, False)
    value = result()
    syntax = "(`immutable` $is_immutable^)? $address attr-dict `:` type($address) `->` type($value)"


@define("util.global.store.indirect")
class IndirectStore(Op):
    value = operand()
    address = operand()
    syntax = "$value `,` $address attr-dict `:` type($value) `->` type($address)"


@define("util.optimization_barrier", Trait.ALLOCATES)
class OptimizationBarrier(Op):
    """Gives back its operands, and hides what is known of them."""

    inputs = operands()
    outputs = results()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = parser.attributes()
        inputs = parser.typed_operands()
        return cls(inputs, [value.type for value in inputs], attributes)

    def print(self, printer: Printer) -> None:
        printer.write(f"{printer.attributes(self)} {printer.typed(self.inputs)}".rstrip())

    def verify(self) -> None:
        expect_types(self, "results", self.outputs, [value.type for value in self.inputs])


@define("util.unfoldable_constant", Trait.ALLOCATES)
class UnfoldableConstant(Op):
    """A constant behind a barrier."""

    value = attribute(ANY)
    output = result()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = parser.attributes() | {"value": parser.attribute()}
        type = parser.type() if parser.accept("->") else _type_of(attributes["value"])
        return cls((), [type or parser.fail_in_op("needs a value with a type")], attributes)

    def print(self, printer: Printer) -> None:
        printer.write(f"{printer.attributes(self, ('value',))} {printer.attribute(self.value)}")
        if _type_of(self.value) is not self.output.type:
            printer.write(f" -> {self.output.type}")


@define("util.null", Trait.PURE)
class Null(Op):
    output = result()
    syntax = "attr-dict `:` type($output)"


@define("util.assume.int", Trait.PURE)
class Assume(Op):
    """Gives back its operands. What it promises of them is read past, and printed as nothing."""

    inputs = operands()
    outputs = results()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        inputs: list[Value] = []
        while not inputs or parser.accept(","):
            inputs.append(parser.operand())
            if parser.peek("["):
                parser.delimited("[", "]", parser.bracketed)
            else:
                parser.bracketed()
        parser.expect(":")
        parser.check_types(inputs, types := parser.types())
        return cls(inputs, types, parser.attributes())

    def print(self, printer: Printer) -> None:
        listed = ", ".join(f"{printer.name(value)}<>" for value in self.inputs)
        printer.write(f" {listed} : {printer.types(self.inputs)}{printer.attributes(self)}")
