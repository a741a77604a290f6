"""A program that is being reduced. An edit changes a copy."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from irscope.ir.core import Op, Value
from irscope.ir.dialects import func, torch
from irscope.ir.dialects.builtin import Module, Symbol
from irscope.ir.effects import is_dead
from irscope.ir.elements import Elements
from irscope.ir.rewriter import Rewriter
from irscope.ir.text.printer import Printer, print_op
from irscope.ir.text.reading import parse_module
from irscope.ir.types import FunctionType, Tensor, Type
from irscope.support.origin import Origin

_UNMARKED = ("stablehlo.", "chlo.", "mhlo.", "torch.", "torch_c.")
"""These ops do not say if they have effects. Where one that has is needed, the test will tell."""
_SYMBOL = re.compile(r'@(?:[\w$.]+|"[^"]*")')


def tensor_of(type: Type) -> Tensor | None:
    return type if isinstance(type, Tensor) else torch.tensor_type(type)


def constants_of(op: Op) -> dict[str, Elements]:
    return {key: held for key, held in op.attributes.items() if isinstance(held, Elements)}


def has_weights(op: Op) -> bool:
    return any(held.is_weights for held in constants_of(op).values())


class Program:
    def __init__(self, module: Module, entry: str) -> None:
        self.module, self.entry = module, entry
        function = module.symbols()[entry]
        assert isinstance(function, func.Function)
        self.function = function

    def copy(self) -> tuple["Program", dict[Op, Op]]:
        """Return a copy of the program, and the copy of each op."""
        twin = self.module.clone({})
        return Program(twin, self.entry), dict(zip(self.module.walk(), twin.walk()))

    @property
    def top_level(self) -> list[Op]:
        """The ops that can be cut out: none if the function branches."""
        blocks = self.function.body.blocks
        return blocks[0].ops[:-1] if len(blocks) == 1 else []

    @property
    def results(self) -> Sequence[Value]:
        return self.function.entry.terminator.operands if self.top_level else ()

    @cached_property
    def extents(self) -> list[int]:
        """Each static size of each tensor that is used."""
        ops = self.module.walk()
        tensors = [tensor_of(value.type) for op in ops for value in op.operands]
        shapes = [each.shape for each in tensors if each]
        shapes += (held.type.shape for op in ops for held in constants_of(op).values())
        return [size for shape in shapes for size in shape if size]

    @cached_property
    def size(self) -> tuple[int, ...]:
        """What reducing makes less, the count of ops above all."""
        ops, signature = self.module.walk(), self.function.signature
        ends = len(signature.inputs) + len(signature.results)
        return len(ops), sum(self.extents), sum(map(has_weights, ops)), ends

    @cached_property
    def _printer(self) -> Printer:
        printer = Printer(locations=True)
        printer.op(self.module)
        return printer

    @property
    def code(self) -> str:
        """Without the data of its weights."""
        return self._printer.text

    @cached_property
    def text(self) -> str:
        self._printer.write_resources(resources := io.StringIO())
        return self.code + resources.getvalue()

    def origins_on(self, lines: Iterable[int]) -> list[Origin]:
        """Return where in the original the ops on those lines of `text` came from."""
        known = self._printer.line_origins
        return [each for line in lines if 0 < line <= len(known) for each in known[line - 1][:1]]

    def verify(self) -> None:
        parse_module(self.code)

    def set_results(self, values: Iterable[Value]) -> None:
        self.function.entry.terminator.set_operands(list(values))
        self.update_signature()

    def update_signature(self) -> None:
        function, old = self.function, self.function.signature
        inputs, results = tuple(value.type for value in function.entry.arguments), old.results
        if len(function.body.blocks) == 1:
            results = tuple(value.type for value in function.entry.terminator.operands)
        if len(inputs) != len(old.inputs):
            function.attributes.pop("arg_attrs", None)
        if results != old.results:
            function.attributes.pop("res_attrs", None)
        function.attributes["function_type"] = FunctionType(inputs, results)

    def tidy(self, *, arguments: bool = False) -> "Program":
        """Remove the ops and symbols that nothing uses, and perhaps such arguments."""
        rw = Rewriter()
        for op in reversed(self.module.walk()):
            is_unused = bool(op.results) and not any(value.users for value in op.results)
            if op.parent and (is_dead(op) or (is_unused and op.op_name.startswith(_UNMARKED))):
                rw.erase(op)
        while unused := self._unused_symbols():
            for op in unused:
                rw.erase(op)
        if arguments:
            entry = self.function.entry
            entry.remove_arguments(value.index for value in entry.arguments if not value.users)
        self.update_signature()
        return self

    def _unused_symbols(self) -> list[Symbol]:
        """Return the symbols that the text never uses, since any attribute may name one."""
        others = [op for op in self.module.body.ops if isinstance(op, Symbol)]
        others.remove(self.function)
        mentions = Counter(_SYMBOL.findall(print_op(self.module)) if others else ())
        return [op for op in others if mentions[Printer().symbol(op.name)] == 1]
