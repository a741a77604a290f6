"""IREE's dispatches once they are outlined: an executable, and a dispatch of one of its exports."""

import re

from irscope.ir.core import Op, Trait
from irscope.ir.definition import build, define
from irscope.ir.dialects.builtin import VISIBILITY, Module, Symbol, SymbolUser
from irscope.ir.dialects.flow_dispatch import Launch, skip_count
from irscope.ir.dialects.func import Function
from irscope.ir.fields import attribute, block
from irscope.ir.kinds import SYMBOL
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer

NESTED_SYMBOL = re.compile(r'@(?:[\w$.-]+|"[^"\n]*")::')


def _parse_name(parser: Parser) -> dict[str, str]:
    attributes = {"sym_visibility": parser.word()} if VISIBILITY.is_next(parser) else {}
    return attributes | {"sym_name": parser.symbol()}


@define("flow.executable.export")
class Export(Symbol):
    """Makes the function of the same name an entry point."""

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = _parse_name(parser)
        skip_count(parser, "workgroups")
        return cls(attributes=attributes | parser.attributes("attributes"))

    def print(self, printer: Printer) -> None:
        printer.write(f" {printer.symbol(self.name)}")


@define("flow.executable", Trait.ISOLATED | Trait.NO_TERMINATOR)
class Executable(Symbol):
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = _parse_name(parser) | parser.attributes("attributes")
        return cls(attributes=attributes, regions=[parser.region(needs_block=True)])

    def print(self, printer: Printer) -> None:
        printer.write(f" private {printer.symbol(self.name)} ")
        printer.region(self.regions[0], entry_label=False)

    def function(self, name: str) -> Function | None:
        modules = (op for op in self.body.ops if isinstance(op, Module))
        found = next((module.symbols().get(name) for module in modules), None)
        return found if isinstance(found, Function) else None


@define("flow.executable.dispatch")
class Dispatch(Launch, SymbolUser):
    """IREE spells this `flow.dispatch`, as we do the dispatch of one of our own kernels."""

    executable = attribute(SYMBOL)
    export = attribute(SYMBOL)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        executable = parser.symbol()
        parser.expect("::")
        export, call = parser.symbol(), cls.parse_call(parser)
        groups = call.arguments, call.sizes
        return build(
            cls, *groups, tied=call.tied, types=call.types, executable=executable, export=export
        )

    def print(self, printer: Printer) -> None:
        printer.write(f" {printer.symbol(self.executable)}::{printer.symbol(self.export)}")
        self.print_call(printer)

    @property
    def target(self) -> str:
        return self.executable

    def verify_target(self, target: Symbol) -> None:
        function = target.function(self.export) if isinstance(target, Executable) else None
        if function is None or len(function.body.blocks) != 1:
            self.fail(f"needs @{self.export} to be a function of one block in a 'flow.executable'")
        self.check_kernel(function.entry.arguments)
