"""Constants, and the ops that treat each element alone."""

import re
from typing import Any

from irscope.ir.core import Op
from irscope.ir.dialects.stablehlo.base import Worded, family, hlo
from irscope.ir.dialects.stablehlo.kinds import COMPARISON, DIRECTION
from irscope.ir.fields import attribute
from irscope.ir.kinds import ELEMENTS, Int
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import I32

_FORMAT = re.compile(r"e(\d{1,4})m(\d{1,4})")


class Elementwise(Worded):
    is_compact = True


_UNARY = """abs cbrt ceil cosine count_leading_zeros exponential exponential_minus_one floor imag
    is_finite log log_plus_one logistic negate not popcnt real round_nearest_afz round_nearest_even
    rsqrt sign sine sqrt tan tanh"""
_BINARY = """add and atan2 divide maximum minimum multiply or power remainder shift_left
    shift_right_arithmetic shift_right_logical subtract xor"""
family(Elementwise, 1, _UNARY, hlo)
family(Elementwise, 2, _BINARY, hlo)
family(Elementwise, 3, "clamp select", hlo)


@hlo("complex")
class MakeComplex(Worded):
    arity = 2


@hlo("convert")
class Convert(Worded):
    is_compact = True


@hlo("uniform_quantize")
class Quantize(Convert):
    pass


@hlo("uniform_dequantize")
class Dequantize(Convert):
    pass


@hlo("bitcast_convert")
class BitcastConvert(Worded):
    pass


@hlo("constant")
class Constant(Worded):
    arity = 0
    value = attribute(ELEMENTS)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        if parser.peek("("):
            return super().parse(parser)
        attributes = parser.attributes()
        value = attributes["value"] = ELEMENTS.parse(parser)
        return cls((), [value.type], attributes)

    def print(self, printer: Printer) -> None:
        if self.result.type is not self.value.type:  # a quantized one holds its stored integers
            self.print_rest(printer, "()", ())
        else:
            printer.write(f"{printer.attributes(self, ('value',))} {printer.attribute(self.value)}")

    def result_hint(self) -> str:
        return "cst"


@hlo("compare")
class Compare(Worded):
    arity = 2
    direction = attribute(DIRECTION, key="comparison_direction")
    comparison = attribute(COMPARISON, "NOTYPE", key="compare_type")

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        if not DIRECTION.is_next(parser):
            return super().parse(parser)
        attributes = {"comparison_direction": DIRECTION.parse(parser)}
        parser.expect(",")
        values = parser.operands()
        if parser.accept(","):
            cls.definition.store(attributes, "comparison", COMPARISON.parse(parser))
        return cls.finish(parser, values, attributes)

    def print(self, printer: Printer) -> None:
        kind = "" if self.comparison == "NOTYPE" else f", {self.comparison}"
        head = f"{self.direction}, {printer.names(self.operands)}{kind}"
        self.print_rest(printer, head, self.definition.attributes)


@hlo("reduce_precision")
class ReducePrecision(Worded):
    is_compact = True
    exponent_bits = attribute(Int(I32))
    mantissa_bits = attribute(Int(I32))

    @classmethod
    def parse_word(cls, parser: Parser, word: str) -> dict[str, Any]:
        found = parser.require(_FORMAT, "a format such as e5m10")
        return {"exponent_bits": int(found[1]), "mantissa_bits": int(found[2])}

    def print(self, printer: Printer) -> None:
        head = (
            f"{printer.names(self.operands)}, format = e{self.exponent_bits}m{self.mantissa_bits}"
        )
        self.print_rest(printer, head, self.definition.attributes)
