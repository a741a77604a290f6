"""Branches between blocks, and assertions."""

from collections.abc import Sequence

from irscope.ir.core import Block, Op, Trait, Value
from irscope.ir.definition import define
from irscope.ir.dialects import arith
from irscope.ir.fields import attribute, operand, operands, optional_attribute, successor
from irscope.ir.kinds import INTS, STRING, Ints, Keyword
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import I1, I32, Integer
from irscope.ir.verifier import expect_types

CHECK = Keyword("index shape operands size uninitialised", "irscope.check")
"""What an assertion that the compiler added is for; see `irscope.vm.debug_info.CheckKind`."""


class Branching(Op):
    """Any terminator that passes values to other blocks."""

    traits = Trait.TERMINATOR

    @property
    def edges(self) -> list[tuple[Block, Sequence[Value]]]:
        raise NotImplementedError

    def verify(self) -> None:
        for target, values in self.edges:
            if target.parent is None or target is target.parent.entry:
                self.fail("cannot branch to the first block of its region")
            expect_types(self, "values", values, [argument.type for argument in target.arguments])


@define("cf.br")
class Branch(Branching):
    values = operands()
    target = successor()
    syntax = "$target (`(` $values^ `:` type($values) `)`)? attr-dict"

    @property
    def edges(self) -> list[tuple[Block, Sequence[Value]]]:
        return [(self.target, self.values)]


@define("cf.cond_br")
class ConditionalBranch(Branching):
    condition = operand(I1)
    true_values = operands()
    false_values = operands()
    if_true = successor()
    if_false = successor()
    syntax = """$condition `,` $if_true (`(` $true_values^ `:` type($true_values) `)`)?
        `,` $if_false (`(` $false_values^ `:` type($false_values) `)`)? attr-dict"""

    @property
    def edges(self) -> list[tuple[Block, Sequence[Value]]]:
        return [(self.if_true, self.true_values), (self.if_false, self.false_values)]


@define("cf.switch")
class Switch(Branching):
    """Its successors are the default, then one for each case."""

    flag = operand(Integer)
    default_values = operands()
    case_operands = operands()
    cases = optional_attribute(INTS, key="case_values")
    case_sizes = attribute(Ints(I32), (), key="case_operand_segments")
    default = successor()

    @property
    def edges(self) -> list[tuple[Block, Sequence[Value]]]:
        edges: list[tuple[Block, Sequence[Value]]] = [(self.default, self.default_values)]
        rest = self.case_operands
        for target, size in zip(self.successors[1:], self.case_sizes):
            edges.append((target, rest[:size]))
            rest = rest[size:]
        return edges

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        def case() -> tuple[int | None, Block, list[Value]]:
            key = None if parser.accept("default") else parser.integer()
            parser.expect(":")
            target, values = parser.successor(), []
            if parser.accept("("):
                values = parser.typed_operands()
                parser.expect(")")
            return key, target, values

        flag = [parser.operand()]
        parser.expect(":")
        parser.check_types(flag, [parser.type()])
        parser.expect(",")
        entries = parser.delimited("[", "]", case)
        if [key is None for key, _, _ in entries] != [True] + [False] * (len(entries) - 1):
            parser.fail_in_op("needs one default, before its cases")
        attributes = parser.attributes()
        if cases := entries[1:]:
            attributes["case_values"] = tuple(key for key, _, _ in cases)
            attributes["case_operand_segments"] = tuple(len(values) for _, _, values in cases)
        groups = (flag, entries[0][2], [value for _, _, values in cases for value in values])
        values, segments = cls.definition.flatten(groups)
        return cls(values, (), attributes, (), [target for _, target, _ in entries], segments)

    def print(self, printer: Printer) -> None:
        entries = (
            f"{key}: {printer.label(target)}" + (f"({printer.typed(values)})" if values else "")
            for key, (target, values) in zip(("default", *(self.cases or ())), self.edges)
        )
        printer.write(f" {printer.typed([self.flag])}, [{', '.join(entries)}]")
        printer.write(printer.attributes(self, self.definition.attributes))


@define("cf.assert")
class Assert(Op):
    condition = operand(I1)
    message = attribute(STRING, key="msg")
    check = optional_attribute(CHECK, key="irscope.check")
    """Absent from the program's own assertions."""
    syntax = "$condition `,` $message attr-dict"

    def comparison(self, condition: Value | None = None) -> arith.CmpI | None:
        """Return the comparison whose values a failure shows, of its condition or of a part.

        A check that does not always apply has the form `or(excuse, comparison)`.
        """
        test = (condition or self.condition).owner
        if self.check and isinstance(test, arith.OrI):
            test = test.rhs.owner
        return test if isinstance(test, arith.CmpI) else None
