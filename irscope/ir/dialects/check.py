"""Test assertions. IREE and StableHLO share these names; StableHLO writes no parentheses."""

import re
from typing import Any

from irscope.ir.attributes import Number
from irscope.ir.core import Op
from irscope.ir.definition import define
from irscope.ir.fields import attribute, operand, optional_attribute, same_as
from irscope.ir.kinds import ELEMENTS, INT, Real
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import F32, F64, Integer, Tensor

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")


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


def _bare_number(parser: Parser) -> Number:
    """Read a number that has no type, since the one that follows it is an operand's."""
    return Number(float(parser.require(_NUMBER, "a number")[0]), F64)


class Comparison(Expectation):
    """Holds a tensor against another, or against the attribute `value`."""

    lhs = operand(Tensor)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        is_parenthesised = parser.accept("(")
        values = parser.operands()
        entries: dict[str, Any] = {}
        if is_constant := "value" in cls.definition.attributes:
            parser.expect(",")
            entries["value"] = parser.attribute()
        while parser.accept(","):
            key = parser.word()
            if key not in cls.definition.attributes:
                parser.fail_in_op(f"has no '{key}'")
            parser.accept("=")
            entries[key] = parser.attribute() if is_parenthesised else _bare_number(parser)
        if is_parenthesised:
            parser.expect(")")
        attributes = parser.decoded(entries) | parser.attributes()
        if is_parenthesised or not is_constant:
            parser.expect(":")
            parser.check_types(values, [parser.type()] * len(values))
        return cls(values, (), attributes)

    def print(self, printer: Printer) -> None:
        items = [printer.names(self.operands)]
        declared = self.definition.attributes
        shown = {
            key: declared[key].kind.show(self.attributes[key], printer)
            for key in declared
            if key in self.attributes
        }
        if "value" in shown:
            items.append(shown.pop("value"))
        items += (f"{key} {text}" for key, text in shown.items())
        printer.write(f"({', '.join(items)}){printer.attributes(self, declared)} : {self.lhs.type}")


@define("check.expect_eq")
class ExpectEqual(Comparison):
    rhs = operand(same_as("lhs"))


@define("check.expect_eq_const")
class ExpectEqualConstant(Comparison):
    value = attribute(ELEMENTS)


class Tolerant(Comparison):
    """Holds where `|lhs - rhs| <= absolute_tolerance + rtol * |rhs|`."""

    atol = attribute(Real(F32), 1e-4)
    rtol = attribute(Real(F32), 0.0)
    tolerance = optional_attribute(Real())
    """StableHLO's word for `atol`."""

    @property
    def absolute_tolerance(self) -> float:
        return self.atol if self.tolerance is None else self.tolerance


@define("check.expect_almost_eq")
class ExpectClose(Tolerant):
    rhs = operand(same_as("lhs"))


@define("check.expect_almost_eq_const")
class ExpectCloseConstant(Tolerant):
    value = attribute(ELEMENTS)


@define("check.expect_close")
class ExpectUlps(Op):
    """Holds where the floats are from `least` to `most` units in the last place apart."""

    actual = operand(Tensor)
    expected = operand(Tensor)
    most = attribute(INT, key="max_ulp_difference")
    least = attribute(INT, 0, key="min_ulp_difference")
    syntax = (
        "$actual `,` $expected `,` `max_ulp_difference` `=` $most"
        " (`,` `min_ulp_difference` `=` $least^)? `:` attr-dict type($actual) `,` type($expected)"
    )
