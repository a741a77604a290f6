"""Reads ops, blocks and regions. Ops with a syntax of their own are written against this."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from msgspec import Struct

from irscope.ir.attributes import Attribute
from irscope.ir.core import Block, Op, Region, Trait, Value
from irscope.ir.definition import build, find_op
from irscope.ir.kinds import INTS, WrongKindError
from irscope.ir.text.attribute_parser import AttributeParser
from irscope.ir.text.source import Source
from irscope.ir.text.unknown_ops import report_unknown_ops
from irscope.ir.types import NONE, Type
from irscope.support.errors import CompileError

_PROPERTIES = re.compile(r"<\w+ = ")
_NAME = re.compile(r"%[\w$.-]+")
_USE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_RESULT = re.compile(r"(%[\w$.-]+)(?:\s*:\s*(\d{1,6}))?")
_LABEL = re.compile(r"\^[\w$.-]+")
_SEGMENT_KEYS = ("operandSegmentSizes", "operand_segment_sizes")


Argument = tuple[str, Type]
"""A block argument that an op's syntax names before the region."""


class _Scope(Struct):
    names: list[str] = []
    blocks: dict[str, Block] = {}
    undefined_blocks: dict[str, int] = {}


class Parser(AttributeParser):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._values: dict[str, Value] = {}
        self._ahead: dict[str, tuple[Value, int]] = {}
        """Values that were used before their definition, as blocks out of order may do."""
        self._scopes = [_Scope()]
        self._open_ops: list[type[Op]] = []
        self._nowhere = Block()
        self._op_start = 0

    def forget(self, alias: str) -> None:
        """Forget each type that is cached by a text in which `alias` meant something else."""
        if alias in self.known_types or alias in self.known_attributes:
            for text in [text for text in self.known_types if alias in text and text[-1] == ">"]:
                del self.known_types[text]

    def operand(self) -> Value:
        start = self.position
        name = (self.match(_USE) or self.expected("a value such as %0"))[0].removesuffix("#0")
        if value := self._values.get(name):
            return value
        return self._ahead.setdefault(name, (Value(NONE, self._nowhere, 0), start))[0]

    def operand_or_integer(self) -> Value | int:
        return self.operand() if self.peek("%") else self.integer()

    def operands(self) -> list[Value]:
        """Parse any number of operands, leaving a comma that is followed by something else."""
        values = []
        resume = self.position
        while self.peek("%"):
            values.append(self.operand())
            resume = self.position
            if not self.accept(","):
                break
        self.position = resume
        return values

    def typed_operands(self) -> list[Value]:
        """Parse `%a, %b : f32, i32`, or nothing."""
        values = self.operands()
        if values:
            self.expect(":")
            self.check_types(values, self.types())
        return values

    def check_types(self, values: Sequence[Value], types: Sequence[Type]) -> None:
        if len(values) != len(types):
            self.fail_in_op(f"has {len(values)} operands here, but {len(types)} types")
        for value, type in zip(values, types):
            if value.type is not type:
                if value.owner is not self._nowhere:
                    name = next(name for name, known in self._values.items() if known is value)
                    self.fail_in_op(f"takes {name} as {type}, but it was defined as {value.type}")
                value.type = type

    def value_name(self) -> str:
        return self.require(_NAME, "a name such as %arg0")[0]

    def argument(self) -> Argument:
        """Parse `%name: type`."""
        name = self.value_name()
        self.expect(":")
        type = self.type()
        self.locations.parse()
        return name, type

    def assignments(self) -> tuple[list[str], list[Value]]:
        """Parse `(%a = %x, %b = %y)`: names for block arguments, and their first values."""

        def assignment() -> tuple[str, Value]:
            name = self.value_name()
            self.expect("=")
            return name, self.operand()

        pairs = self.delimited("(", ")", assignment)
        return [name for name, _ in pairs], [value for _, value in pairs]

    def successor(self) -> Block:
        start, scope = self.position, self._scopes[-1]
        label = self.require(_LABEL, "a block such as ^bb1")[0]
        if label not in scope.blocks:
            scope.blocks[label], scope.undefined_blocks[label] = Block(), start
        return scope.blocks[label]

    def attributes(self, keyword: str | None = None) -> dict[str, Any]:
        """Parse the current op's attribute dictionary if one is next, its entries as declared."""
        found = {}
        if _PROPERTIES.match(self.text, self.position):
            found = self.decoded(dict(self.delimited("<", ">", self._entry)))
        elif self.peek("<{"):
            self.expect("<")
            found = self.decoded(self.dictionary())
            self.expect(">")
        if not (self.accept(keyword) if keyword else self.peek("{")):
            return found
        return found | self.decoded(self.dictionary())

    def decoded(self, entries: Mapping[str, Attribute]) -> dict[str, Any]:
        declared = self._open_ops[-1].definition.attributes
        decoded: dict[str, Any] = {}
        for key, value in entries.items():
            if key not in declared:
                decoded[key] = value
                continue
            try:
                decoded[key] = declared[key].kind.decode(value)
            except WrongKindError:
                self.fail_in_op(f"needs '{key}' to be {declared[key].kind.description}")
            if decoded[key] == declared[key].default:
                del decoded[key]
        return decoded

    def region(
        self,
        arguments: Sequence[Argument] = (),
        ends: type[Op] | None = None,
        *,
        needs_block: bool = False,
    ) -> Region:
        """Parse `{ ... }`. `ends` is the terminator that the text may leave out."""
        self.expect("{")
        region, outer = Region(), (self._values, self._ahead)
        isolated = Trait.ISOLATED in self._open_ops[-1].traits
        if isolated:
            self._values, self._ahead = {}, {}
        self._scopes.append(_Scope())
        with self.nested():
            if arguments or not self.peek(("^", "}")) or ((ends or needs_block) and self.peek("}")):
                self._ops(self._bind(region.add(Block()), arguments))
            while self.peek("^"):
                self._ops(region.add(self._label()))
        self.expect("}")
        self._close_scope()
        if isolated:
            self.check_all_defined()
            self._values, self._ahead = outer
        if ends and not (region.entry.last and Trait.TERMINATOR in region.entry.last.traits):
            region.entry.insert(build(ends))
        return region

    def op(self) -> Op:
        names = self._result_names() if self.peek("%") else []
        start = self.position
        op = self._new_op(start)
        op.origins = (self.origin(start, self.locations.parse()),)
        if op.results:
            op.results[0].origin = op.origins[0]
        if op.regions and self.text[start] != '"':
            for inner in op.walk():
                inner.origins = inner.origins or op.origins
        if names and len(names) != len(op.results):
            self.fail(f"'{op.op_name}' has {len(op.results)} results, not {len(names)}", start)
        for name, value in zip(names, op.results):
            self._define(name, value, start)
        return op

    def _new_op(self, start: int) -> Op:
        generic = self.peek('"')
        op_class = self._op_class(self.string() if generic else self._op_word(), start)
        self._open_ops.append(op_class)
        self._op_start = start
        try:
            op = self._generic(op_class) if generic else op_class.parse(self)
        except CompileError as error:
            is_own = self._op_start == start and error.message.startswith("expected")
            if is_own and error.hint is None and (usage := op_class.definition.format.usage):
                error.hint = f"{op_class.op_name} is written: {usage}"
            raise
        self._open_ops.pop()
        return op

    def check_all_defined(self) -> None:
        for name, (_, position) in self._ahead.items():
            self.fail(f"{name} is not defined", position, "check its spelling, and its region")

    def _op_word(self) -> str:
        return self.word() if self.peek_word() else self.expected("an op, such as arith.addf")

    def _op_class(self, name: str, start: int) -> type[Op]:
        if "." not in name:
            name = f"builtin.{name}" if name == "module" else f"func.{name}"
        return find_op(name) or report_unknown_ops(self, name, start)

    def _result_names(self) -> list[str]:
        names = []
        for found in self.separated(lambda: self.require(_RESULT, "a name such as %0")):
            names += [found[1], *(f"{found[1]}#{i}" for i in range(1, int(found[2] or 1)))]
        self.expect("=")
        return names

    def _generic(self, op_class: type[Op]) -> Op:
        start = self._op_start
        values = self.delimited("(", ")", self.operand)
        successors = self.delimited("[", "]", self.successor) if self.peek("[") else []
        entries: dict[str, Attribute] = {}
        if self.accept("<"):
            entries |= self.dictionary()
            self.expect(">")
        regions = self.delimited("(", ")", self.region) if self.peek("(") else []
        self._op_start = start
        if self.peek("{"):
            entries |= self.dictionary()
        self.expect(":")
        signature = self.function_type()
        self.check_types(values, signature.inputs)
        sizes = [entries.pop(key) for key in _SEGMENT_KEYS if key in entries]
        segments = None
        if op_class.definition.has_segments:
            with suppress(WrongKindError):
                listed = INTS.decode(sizes[0]) if sizes else ()
                segments = op_class.segments_from(listed, len(values), len(signature.results))
            if not segments:
                self.fail_in_op(f"needs '{_SEGMENT_KEYS[0]}' in its generic form")
        attributes = self.decoded(entries)
        return op_class(values, signature.results, attributes, regions, successors, segments)

    def _ops(self, block: Block) -> None:
        start = self._op_start
        while not self.peek(("^", "}")):
            if self.at_end:
                self.fail("this op's region is never closed", start, "a '}' is missing")
            block.insert(self.op())
        self._op_start = start

    def _label(self) -> Block:
        start, scope = self.position, self._scopes[-1]
        label = self.require(_LABEL, "a block's label")[0]
        if label in scope.blocks and scope.undefined_blocks.pop(label, None) is None:
            self.fail(f"the block {label} is defined twice", start)
        arguments = self._arguments() if self.peek("(") else []
        self.expect(":")
        return self._bind(scope.blocks.setdefault(label, Block()), arguments)

    def _arguments(self) -> list[Argument]:
        return self.delimited("(", ")", self.argument)

    def _bind(self, block: Block, arguments: Sequence[Argument]) -> Block:
        for name, type in arguments:
            self._define(name, block.add_argument(type), self.position)
        return block

    def _define(self, name: str, value: Value, position: int) -> None:
        if name in self._values:
            self.fail(f"{name} is defined twice", position, "give one of them another name")
        self._values[name] = value
        self._scopes[-1].names.append(name)
        if name in self._ahead:
            early, used_at = self._ahead.pop(name)
            if early.type not in (NONE, value.type):
                self.fail(f"{name} is used as {early.type}, but defined as {value.type}", used_at)
            early.replace_uses(value)

    def _close_scope(self) -> None:
        scope = self._scopes.pop()
        for label, position in scope.undefined_blocks.items():
            self.fail(f"the block {label} is not defined", position)
        for name in scope.names:
            del self._values[name]

    def fail_in_op(self, message: str) -> NoReturn:
        self.fail(f"'{self._open_ops[-1].op_name}' {message}", self._op_start)
