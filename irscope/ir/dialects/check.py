"""IREE's test assertions."""

from typing import Any

from irscope.ir.core import Op
from irscope.ir.definition import define
from irscope.ir.fields import attribute, operand, same_as
from irscope.ir.kinds import ELEMENTS, Real
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import F32, Integer, Tensor


class Expectation(Op):
    pass


class OnInteger(Expectation):
    value = operand(Integer)
    syntax = "`(` $value `)` attr-dict `:` type($value)"


@define("check.expect_true")
class ExpectTrue(OnInteger):
    pass


@define("check.expect_false")
class ExpectFalse(OnInteger):
    pass


@define("check.expect_all_true")
class ExpectAllTrue(Expectation):
    value = operand(Tensor)
    syntax = OnInteger.syntax


@define("check.expect_eq")
class ExpectEqual(Expectation):
    lhs = operand(Tensor)
    rhs = operand(same_as("lhs"))
    syntax = "`(` $lhs `,` $rhs `)` attr-dict `:` type($lhs)"


@define("check.expect_eq_const")
class ExpectEqualConstant(Expectation):
    lhs = operand(Tensor)
    value = attribute(ELEMENTS)
    syntax = "`(` $lhs `,` $value `)` attr-dict `:` type($lhs)"


class Tolerant(Expectation):
    """Holds where `|lhs - rhs| <= atol + rtol * |rhs|`."""

    lhs = operand(Tensor)
    atol = attribute(Real(F32), 1e-4)
    rtol = attribute(Real(F32), 0.0)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        parser.expect("(")
        values = parser.operands()
        attributes: dict[str, Any] = {}
        if "value" in cls.definition.attributes:
            parser.expect(",")
            attributes |= parser.decoded({"value": parser.attribute()})
        while parser.accept(","):
            key = "atol" if parser.accept("atol") else "rtol"
            if key == "rtol":
                parser.expect(key)
            attributes |= parser.decoded({key: parser.attribute()})
        parser.expect(")")
        attributes |= parser.attributes()
        parser.expect(":")
        parser.check_types(values, [parser.type()] * len(values))
        return cls(values, (), attributes)

    def print(self, printer: Printer) -> None:
        items = [printer.names(self.operands)]
        for key, field in self.definition.attributes.items():
            if key in self.attributes:
                shown = field.kind.show(self.attributes[key], printer)
                items.insert(*((1, shown) if key == "value" else (len(items), f"{key} {shown}")))
        printer.write(f"({', '.join(items)}){printer.attributes(self, self.definition.attributes)}")
        printer.write(f" : {self.lhs.type}")


@define("check.expect_almost_eq")
class ExpectClose(Tolerant):
    rhs = operand(same_as("lhs"))


@define("check.expect_almost_eq_const")
class ExpectCloseConstant(Tolerant):
    value = attribute(ELEMENTS)
