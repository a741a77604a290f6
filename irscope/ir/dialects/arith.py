"""Arithmetic on scalars, and on vectors and tensors element by element."""

from typing import ClassVar

from irscope.ir.attributes import Number
from irscope.ir.core import Op, Trait, Value
from irscope.ir.definition import define
from irscope.ir.elements import Elements
from irscope.ir.fields import attribute, mask_for, operand, optional_attribute, result, same_as
from irscope.ir.kinds import FLAG, Bracketed, Keyword, Kind
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import I1, INDEX, Float, Integer, Scalar, Shaped, Type, element_of, like

COMMUTATIVE = Trait.COMMUTATIVE
FASTMATH = "(`fastmath` `` $fastmath^)? attr-dict"
_OVERFLOW = "(`exact` $is_exact^)? (`overflow` `` $overflow^)? attr-dict"


class _Value(Kind[Number | Elements]):
    def decode(self, attribute: object) -> Number | Elements:
        return Number(attribute, I1) if isinstance(attribute, bool) else super().decode(attribute)


CONSTANT = _Value("a number or a dense constant", Number | Elements)


@define("arith.constant", Trait.PURE)
class Constant(Op):
    value = attribute(CONSTANT)
    output = result()
    outline = "VALUE : TYPE"

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = parser.attributes()
        value = attributes["value"] = CONSTANT.parse(parser)
        return cls((), [value.type], attributes)

    def print(self, printer: Printer) -> None:
        extra = printer.attributes(self, ("value",)) if len(self.attributes) > 1 else ""
        printer.write(f"{extra} {printer.attribute(self.value)}")

    def result_hint(self) -> str:
        value = self.value
        if isinstance(value, Elements) or not isinstance(value.type, Integer):
            return "cst"
        if value.type is I1:
            return "true" if value.value else "false"
        return f"c{value.value}" if value.type is INDEX else f"c{value.value}_{value.type}"

    def verify(self) -> None:
        if self.value.type is not self.output.type:
            self.fail(f"has a value of type {self.value.type}, not {self.output.type}")


def constant_of(value: Value) -> int | float | None:
    """Return the number that `value` is, or that each of its elements is, if it is a constant."""
    if not isinstance(value.owner, Constant):
        return None
    held = value.owner.value
    return held.splat if isinstance(held, Elements) else held.value


def integer_of(value: Value) -> int | None:
    number = constant_of(value)
    return number if isinstance(number, int) else None


class Elementwise(Op):
    """Any op that treats each element alone. Its shaped operands have its result's shape."""

    traits = Trait.PURE
    takes: ClassVar[type[Scalar]] = Scalar
    gives: ClassVar[type[Scalar]] = Scalar

    def verify(self) -> None:
        for value, wanted in (self.operands[0], self.takes), (self.results[0], self.gives):
            element = value.type.element if isinstance(value.type, Shaped) else value.type
            if not isinstance(element, wanted):
                self.fail(f"works on {wanted.__name__.lower()} types, not on {value.type}")
        first, made = self.operands[0].type, self.results[0].type
        if like(first, I1) is not like(made, I1):
            self.fail(f"cannot change the shape of {first} to that of {made}")


class OnFloats(Elementwise):
    takes = Float
    fastmath = attribute(Bracketed("arith.fastmath"), "none")


class OnIntegers(Elementwise):
    takes = Integer
    is_exact = attribute(FLAG, False, key="isExact")
    overflow = attribute(Bracketed("arith.overflow"), "none", key="overflowFlags")


class Unary(Elementwise):
    input = operand()
    output = result(same_as("input"))


class Binary(Elementwise):
    lhs = operand()
    rhs = operand(same_as("lhs"))
    output = result(same_as("lhs"))


class FloatUnary(OnFloats, Unary):
    syntax = f"$input {FASTMATH} `:` type($output)"


class FloatBinary(OnFloats, Binary):
    syntax = f"$lhs `,` $rhs {FASTMATH} `:` type($output)"


class IntegerUnary(OnIntegers, Unary):
    syntax = "$input attr-dict `:` type($output)"


class IntegerBinary(OnIntegers, Binary):
    syntax = f"$lhs `,` $rhs {_OVERFLOW} `:` type($output)"


class Widening(Op):
    """Gives the low half of the exact result, and the rest."""

    traits = Trait.PURE | COMMUTATIVE
    lhs = operand()
    rhs = operand(same_as("lhs"))
    low = result(same_as("lhs"))
    high = result(same_as("lhs"))
    syntax = "$lhs `,` $rhs attr-dict `:` type($lhs)"


class Cast(Elementwise):
    input = operand()
    output = result()
    rounding = optional_attribute(
        Keyword("to_nearest_even downward upward toward_zero to_nearest_away"), key="roundingmode"
    )
    non_negative = attribute(FLAG, False, key="nonNeg")
    fastmath = attribute(Bracketed("arith.fastmath"), "none")
    is_exact = attribute(FLAG, False, key="isExact")
    overflow = attribute(Bracketed("arith.overflow"), "none", key="overflowFlags")
    syntax = f"""$input ($rounding^)? (`nneg` $non_negative^)? (`fastmath` `` $fastmath^)?
        {_OVERFLOW} `:` type($input) `to` type($output)"""
    widens: ClassVar[int | None] = None
    """The sign of the change in width, where the op fixes it."""

    def verify(self) -> None:
        super().verify()
        source, target = element_of(self.input.type), element_of(self.output.type)
        growth = max(-1, min(target.bits - source.bits, 1))
        if self.widens is not None and self.widens != growth:
            change = {-1: "shrink", 0: "keep", 1: "grow"}[self.widens]
            self.fail(f"must {change} the width, but goes from {source} to {target}")


class Scaling(OnFloats):
    """A conversion to or from a small float, whose value is to be multiplied by a power of two."""

    input = operand()
    scale = operand()
    output = result()
    syntax = f"$input `,` $scale {FASTMATH} `:` type($input) `,` type($scale) `to` type($output)"


@define("arith.scaling_extf")
class ScalingExtF(Scaling):
    pass


@define("arith.scaling_truncf")
class ScalingTruncF(Scaling):
    pass


class Comparison(Elementwise):
    lhs = operand()
    rhs = operand(same_as("lhs"))
    output = result(mask_for("lhs"))
    predicate: str


@define("arith.cmpi")
class CmpI(Comparison):
    takes = Integer
    predicate = attribute(Keyword("eq ne slt sle sgt sge ult ule ugt uge"))
    syntax = "$predicate `,` $lhs `,` $rhs attr-dict `:` type($lhs)"


def sign_of(predicate: str) -> str:
    """Return a predicate of `arith.cmpi` as a message shows it."""
    signs = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
    return signs[predicate[-2:]] + (" (unsigned)" if predicate.startswith("u") else "")


@define("arith.cmpf")
class CmpF(OnFloats, Comparison):
    predicate = attribute(
        Keyword("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true")
    )
    syntax = f"$predicate `,` $lhs `,` $rhs {FASTMATH} `:` type($lhs)"


@define("arith.select")
class Select(Elementwise):
    """The condition is one `i1`, or one for each element."""

    condition = operand()
    if_true = operand()
    if_false = operand(same_as("if_true"))
    output = result(same_as("if_true"))

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        values, attributes = parser.operands(), parser.attributes()
        parser.expect(":")
        types: list[Type] = [I1, *parser.types()][-2:]
        parser.check_types(values, [*types, types[1]])
        return cls(values, types[1:], attributes)

    def print(self, printer: Printer) -> None:
        shown = [self.output] if self.condition.type is I1 else [self.condition, self.output]
        printer.write(f" {printer.names(self.operands)}{printer.attributes(self)}")
        printer.write(f" : {printer.types(shown)}")

    def verify(self) -> None:
        if self.condition.type not in (I1, like(self.output.type, I1)):
            self.fail(f"cannot choose a {self.output.type} by a {self.condition.type}")


@define("arith.addui_extended")
class AddUIExtended(Widening):
    high = result(mask_for("lhs"))
    syntax = "$lhs `,` $rhs attr-dict `:` type($low) `,` type($high)"


# fmt: off
@define("arith.addi", COMMUTATIVE)
class AddI(IntegerBinary): ...
@define("arith.subi")
class SubI(IntegerBinary): ...
@define("arith.muli", COMMUTATIVE)
class MulI(IntegerBinary): ...
@define("arith.divsi")
class DivSI(IntegerBinary): ...
@define("arith.divui")
class DivUI(IntegerBinary): ...
@define("arith.ceildivsi")
class CeilDivSI(IntegerBinary): ...
@define("arith.ceildivui")
class CeilDivUI(IntegerBinary): ...
@define("arith.floordivsi")
class FloorDivSI(IntegerBinary): ...
@define("arith.remsi")
class RemSI(IntegerBinary): ...
@define("arith.remui")
class RemUI(IntegerBinary): ...
@define("arith.andi", COMMUTATIVE)
class AndI(IntegerBinary): ...
@define("arith.ori", COMMUTATIVE)
class OrI(IntegerBinary): ...
@define("arith.xori", COMMUTATIVE)
class XOrI(IntegerBinary): ...
@define("arith.shli")
class ShLI(IntegerBinary): ...
@define("arith.shrsi")
class ShRSI(IntegerBinary): ...
@define("arith.shrui")
class ShRUI(IntegerBinary): ...
@define("arith.maxsi", COMMUTATIVE)
class MaxSI(IntegerBinary): ...
@define("arith.maxui", COMMUTATIVE)
class MaxUI(IntegerBinary): ...
@define("arith.minsi", COMMUTATIVE)
class MinSI(IntegerBinary): ...
@define("arith.minui", COMMUTATIVE)
class MinUI(IntegerBinary): ...
@define("arith.mulsi_extended")
class MulSIExtended(Widening): ...
@define("arith.mului_extended")
class MulUIExtended(Widening): ...
@define("arith.negf")
class NegF(FloatUnary): ...
@define("arith.addf", COMMUTATIVE)
class AddF(FloatBinary): ...
@define("arith.subf")
class SubF(FloatBinary): ...
@define("arith.mulf", COMMUTATIVE)
class MulF(FloatBinary): ...
@define("arith.divf")
class DivF(FloatBinary): ...
@define("arith.remf")
class RemF(FloatBinary): ...
@define("arith.maximumf", COMMUTATIVE, also=["arith.maxf"])
class MaximumF(FloatBinary): ...
@define("arith.minimumf", COMMUTATIVE, also=["arith.minf"])
class MinimumF(FloatBinary): ...
@define("arith.maxnumf", COMMUTATIVE)
class MaxNumF(FloatBinary): ...
@define("arith.minnumf", COMMUTATIVE)
class MinNumF(FloatBinary): ...
@define("arith.extsi")
class ExtSI(Cast):
    takes, gives, widens = Integer, Integer, 1
@define("arith.extui")
class ExtUI(Cast):
    takes, gives, widens = Integer, Integer, 1
@define("arith.trunci")
class TruncI(Cast):
    takes, gives, widens = Integer, Integer, -1
@define("arith.index_cast")
class IndexCast(Cast):
    takes, gives = Integer, Integer
@define("arith.index_castui")
class IndexCastUI(Cast):
    takes, gives = Integer, Integer
@define("arith.extf")
class ExtF(Cast):
    takes, gives, widens = Float, Float, 1
@define("arith.truncf")
class TruncF(Cast):
    takes, gives, widens = Float, Float, -1
@define("arith.sitofp")
class SIToFP(Cast):
    takes, gives = Integer, Float
@define("arith.uitofp")
class UIToFP(Cast):
    takes, gives = Integer, Float
@define("arith.fptosi")
class FPToSI(Cast):
    takes, gives = Float, Integer
@define("arith.fptoui")
class FPToUI(Cast):
    takes, gives = Float, Integer
@define("arith.bitcast")
class Bitcast(Cast):
    widens = 0
# fmt: on
