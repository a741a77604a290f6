"""The module, and the symbols in it."""

from collections.abc import Sequence

from irscope.ir.core import Op, Trait
from irscope.ir.definition import define
from irscope.ir.fields import attribute, block, operands, optional_attribute, results
from irscope.ir.kinds import SYMBOL_NAME, Keyword
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer


class Visibility(Keyword):
    def encode(self, value: str) -> str:
        return value


VISIBILITY = Visibility("public private nested")


class Symbol(Op):
    """An op that others refer to by name."""

    name = attribute(SYMBOL_NAME, key="sym_name")
    visibility = optional_attribute(VISIBILITY, key="sym_visibility")

    @property
    def is_public(self) -> bool:
        return self.visibility in (None, "public")


@define("builtin.module", Trait.ISOLATED | Trait.NO_TERMINATOR)
class Module(Op):
    name = optional_attribute(SYMBOL_NAME, key="sym_name")
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = {"sym_name": parser.symbol()} if parser.peek("@") else {}
        attributes |= parser.attributes("attributes")
        return cls(attributes=attributes, regions=[parser.region(needs_block=True)])

    def print(self, printer: Printer) -> None:
        printer.write(f" {printer.symbol(self.name)}" if self.name is not None else "")
        printer.write(printer.attributes(self, ("sym_name",), "attributes") + " ")
        printer.region(self.regions[0], entry_label=False)

    def symbols(self) -> dict[str, Symbol]:
        """Return the symbols by name.

        The table is made anew on each call, so keep it while it holds.
        """
        return {op.name: op for op in self.body.ops if isinstance(op, Symbol)}

    def verify(self) -> None:
        symbols = self.symbols()
        for op in self.body.ops:
            if isinstance(op, Symbol) and symbols[op.name] is not op:
                symbols[op.name].fail(f"defines @{op.name} a second time")
        for user in self.walk(SymbolUser):
            if user.enclosing(Module) is self:
                for name in user.targets:
                    if name not in symbols:
                        user.fail(f"refers to @{name}, which is not defined")
                    user.verify_target(symbols[name])


class SymbolUser(Op):
    """An op that refers to a symbol of its module."""

    @property
    def target(self) -> str:
        raise NotImplementedError

    @property
    def targets(self) -> Sequence[str]:
        """Override this and not `target` where there may be any number."""
        return [self.target]

    def verify_target(self, target: Symbol) -> None:
        """Check this op against what it refers to."""


@define("builtin.unrealized_conversion_cast", Trait.PURE)
class UnrealizedCast(Op):
    """Bridges two types while a pass converts one to the other."""

    inputs = operands()
    outputs = results()
    syntax = "($inputs^ `:` type($inputs))? `to` type($outputs) attr-dict"
