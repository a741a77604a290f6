"""Upstream's globals, which are read as those of `util`."""

from irscope.ir.core import Op
from irscope.ir.definition import define
from irscope.ir.dialects import util
from irscope.ir.fields import optional_attribute
from irscope.ir.kinds import ANY
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer


@define("ml_program.global")
class Global(util.Global):
    initial_value = optional_attribute(ANY, key="value")

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = cls.parse_head(parser)
        if parser.accept("("):
            attributes["value"] = parser.attribute()
            parser.expect(")")
        parser.expect(":")
        attributes["type"] = parser.type()
        return cls(attributes=attributes | parser.attributes())

    def print(self, printer: Printer) -> None:
        self.print_head(printer)
        if self.initial_value is not None:
            printer.write(f"({printer.attribute(self.initial_value)})")
        printer.write(f" : {self.type}{printer.attributes(self, self.definition.attributes)}")


@define("ml_program.global_load", also=["ml_program.global_load_const"])
class GlobalLoad(util.GlobalLoad):
    syntax = "$name `:` type($value) attr-dict"


@define("ml_program.global_store")
class GlobalStore(util.GlobalStore):
    syntax = "$name `=` $value `:` type($value) attr-dict"
