"""Upstream's globals, which are read as those of `util`."""

from typing import Any

from irscope.ir.core import Op
from irscope.ir.definition import define
from irscope.ir.dialects import util
from irscope.ir.dialects.builtin import VISIBILITY
from irscope.ir.fields import optional_attribute
from irscope.ir.kinds import ANY
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer


@define("ml_program.global")
class Global(util.Global):
    initial_value = optional_attribute(ANY, key="value")

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes: dict[str, Any] = {}
        if VISIBILITY.is_next(parser):
            attributes["sym_visibility"] = parser.word()
        if parser.accept("mutable"):
            attributes["is_mutable"] = True
        attributes["sym_name"] = parser.symbol()
        if parser.accept("("):
            attributes["value"] = parser.attribute()
            parser.expect(")")
        parser.expect(":")
        attributes["type"] = parser.type()
        return cls(attributes=attributes | parser.attributes())

    def print(self, printer: Printer) -> None:
        words = (self.visibility, "mutable" if self.is_mutable else "", printer.symbol(self.name))
        printer.write("".join(f" {word}" for word in words if word))
        if self.initial_value is not None:
            printer.write(f"({printer.attribute(self.initial_value)})")
        printer.write(f" : {self.type}{printer.attributes(self, self.definition.attributes)}")


@define("ml_program.global_load", also=["ml_program.global_load_const"])
class GlobalLoad(util.GlobalLoad):
    syntax = "$name `:` type($value) attr-dict"


@define("ml_program.global_store")
class GlobalStore(util.GlobalStore):
    syntax = "$name `=` $value `:` type($value) attr-dict"
