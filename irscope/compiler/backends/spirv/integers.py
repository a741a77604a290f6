"""Integer arithmetic of any width, on values that lie zero-extended in a wider holder."""

from collections.abc import Callable
from functools import reduce

from irscope.compiler.backends.spirv.assembler import Id
from irscope.compiler.backends.spirv.code import Code
from irscope.ir.core import Op
from irscope.ir.dialects import arith, math


class Integers:
    """The operations on integers of `bits` bits."""

    def __init__(self, code: Code, bits: int) -> None:
        self.code = code
        self.bits = bits
        self.type = code.u64 if bits > 32 else code.u32
        self.spare = code.width(self.type) - bits

    def unsigned(self, value: Id) -> Id:
        return self.code.select(value, 1, 0) if value.type == self.code.bool else value

    def signed(self, value: Id) -> Id:
        """Return `value`, sign-extended to fill the integer that holds it."""
        value = self.unsigned(value)
        if not self.spare:
            return value
        raised = self.code.op("ShiftLeftLogical", value, self.spare)
        return self.code.op("ShiftRightArithmetic", raised, self.spare)

    def wrap(self, value: Id) -> Id:
        """Return the low bits of `value`, in the form that this width is held in."""
        value = self.code.cast("UConvert", value, self.type)
        if self.spare:
            value = self.code.op("BitwiseAnd", value, (1 << self.bits) - 1)
        return self.code.test("INotEqual", value, 0) if self.bits == 1 else value

    def compare(self, predicate: str, lhs: Id, rhs: Id) -> Id:
        read = self.signed if predicate.startswith("s") else self.unsigned
        name = _EQUALITIES.get(predicate) or predicate[0].upper() + ORDERINGS[predicate[1:]]
        return self.code.test(name, read(lhs), read(rhs))

    def remainder(self, lhs: Id, rhs: Id) -> Id:
        # Vulkan leaves OpSRem undefined for negative operands.
        op = self.code.op
        return op("ISub", lhs, op("IMul", op("SDiv", lhs, rhs), rhs))

    def divide(self, lhs: Id, rhs: Id, toward: int) -> Id:
        """Emit a signed division that rounds up if `toward` is 1, and down if it is -1."""
        code = self.code
        quotient = code.op("SDiv", lhs, rhs)
        inexact = code.test("INotEqual", code.op("IMul", quotient, rhs), lhs)
        signs = code.op("BitwiseXor", lhs, rhs)
        wrong_way = code.test("SLessThan" if toward < 0 else "SGreaterThanEqual", signs, 0)
        moved = code.op("IAdd", quotient, toward)
        return code.select(code.op("LogicalAnd", inexact, wrong_way), moved, quotient)

    def divide_up_unsigned(self, lhs: Id, rhs: Id) -> Id:
        code = self.code
        above = code.op("IAdd", code.op("UDiv", code.op("ISub", lhs, 1), rhs), 1)
        return code.select(code.test("IEqual", lhs, 0), 0, above)

    def add_with_carry(self, lhs: Id, rhs: Id) -> list[Id]:
        total = self.wrap(self.code.op("IAdd", self.unsigned(lhs), self.unsigned(rhs)))
        return [total, self.compare("ult", total, lhs)]

    def multiply_extended(self, lhs: Id, rhs: Id, *, is_signed: bool) -> list[Id]:
        code, op = self.code, self.code.op
        lhs, rhs = map(self.signed if is_signed else self.unsigned, (lhs, rhs))
        low, high = op("IMul", lhs, rhs), self._multiply_high(lhs, rhs)
        if is_signed:
            for one, other in (lhs, rhs), (rhs, lhs):
                high = op("ISub", high, code.select(code.test("SLessThan", one, 0), other, 0))
        if self.spare:
            upper = op("ShiftLeftLogical", high, self.spare)
            high = op("BitwiseOr", upper, op("ShiftRightLogical", low, self.bits))
        return [self.wrap(low), self.wrap(high)]

    # Vulkan counts bits only in 32-bit words. Its searches give -1 for a word of zeros.

    def count_ones(self, value: Id) -> Id:
        counts = [self.code.op("BitCount", word) for word in self.code.split(value)]
        return reduce(lambda total, count: self.code.op("IAdd", total, count), counts)

    def leading_zeros(self, value: Id) -> Id:
        highest = reduce(lambda a, b: self.code.glsl("SMax", a, b), self._find("FindUMsb", value))
        return self.code.op("ISub", self.bits - 1, highest)

    def trailing_zeros(self, value: Id) -> Id:
        found = self._find("FindILsb", value)
        return reduce(lambda a, b: self.code.glsl("UMin", a, b), found, self.code.word(self.bits))

    def _find(self, search: str, value: Id) -> list[Id]:
        low, *high = (self.code.glsl(search, word) for word in self.code.split(value))
        return [low, *(self.code.op("BitwiseOr", position, 32) for position in high)]

    def _multiply_high(self, lhs: Id, rhs: Id) -> Id:
        code, op = self.code, self.code.op
        if self.type == code.u32:
            pair = code.declare("TypeStruct", code.u32, code.u32, distinct="product")
            return code.lanes(code.value("UMulExtended", pair, lhs, rhs), 2)[1]

        def halves(value: Id) -> tuple[Id, Id]:  # drivers lack the 64-bit OpUMulExtended
            return op("BitwiseAnd", value, 0xFFFF_FFFF), op("ShiftRightLogical", value, 32)

        (a0, a1), (b0, b1) = halves(lhs), halves(rhs)
        first = halves(op("IAdd", op("IMul", a1, b0), halves(op("IMul", a0, b0))[1]))
        second = halves(op("IAdd", op("IMul", a0, b1), first[0]))
        return op("IAdd", op("IMul", a1, b1), op("IAdd", first[1], second[1]))


ORDERINGS = {
    "lt": "LessThan",
    "le": "LessThanEqual",
    "gt": "GreaterThan",
    "ge": "GreaterThanEqual",
}
_EQUALITIES = {"eq": "IEqual", "ne": "INotEqual"}

Rule = Callable[..., Id]


def _op(name: str) -> Rule:
    return lambda integers, *values: integers.code.op(name, *values)


def _glsl(name: str) -> Rule:
    return lambda integers, *values: integers.code.glsl(name, *values)


LOGICAL: dict[type[Op], str] = {
    arith.AndI: "LogicalAnd",
    arith.OrI: "LogicalOr",
    arith.XOrI: "LogicalNotEqual",
}

ON_UNSIGNED: dict[type[Op], Rule] = {
    arith.AddI: _op("IAdd"),
    arith.SubI: _op("ISub"),
    arith.MulI: _op("IMul"),
    arith.DivUI: _op("UDiv"),
    arith.CeilDivUI: Integers.divide_up_unsigned,
    arith.RemUI: _op("UMod"),
    arith.AndI: _op("BitwiseAnd"),
    arith.OrI: _op("BitwiseOr"),
    arith.XOrI: _op("BitwiseXor"),
    arith.ShLI: _op("ShiftLeftLogical"),
    arith.ShRUI: _op("ShiftRightLogical"),
    arith.MaxUI: _glsl("UMax"),
    arith.MinUI: _glsl("UMin"),
    math.CountOnes: Integers.count_ones,
    math.CountLeadingZeros: Integers.leading_zeros,
    math.CountTrailingZeros: Integers.trailing_zeros,
}

ON_SIGNED: dict[type[Op], Rule] = {
    arith.DivSI: _op("SDiv"),
    arith.CeilDivSI: lambda integers, lhs, rhs: integers.divide(lhs, rhs, 1),
    arith.FloorDivSI: lambda integers, lhs, rhs: integers.divide(lhs, rhs, -1),
    arith.RemSI: Integers.remainder,
    arith.ShRSI: _op("ShiftRightArithmetic"),
    arith.MaxSI: _glsl("SMax"),
    arith.MinSI: _glsl("SMin"),
    math.AbsI: _glsl("SAbs"),
}
