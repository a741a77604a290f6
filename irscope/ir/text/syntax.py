"""An op's `syntax` string, as its parser and its printer.

The words are those of MLIR's assembly formats: `` `literal` ``, `$field`, `attr-dict`,
`attr-dict-with-keyword`, `type($field)`, `type(operands)`, `type(results)`,
`functional-type(inputs, results)` and `( ... $anchor^ ... )?`. Besides, `mixed($values, $sizes)`
is a list such as `[%i, 4]`, and `parenthesized(...)` is the same in parentheses.
`ranges($buffers, $offsets, $lengths)` is a list of `%a[%i for %n]`, or of `%a{%n}` without offsets.
An empty literal joins its neighbours, and `` ` ` `` parts them.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from irscope.ir import fields
from irscope.ir.core import Op, Region
from irscope.ir.text import syntax_parts as parts
from irscope.ir.text.syntax_parts import Parsed, Part

if TYPE_CHECKING:
    from irscope.ir.definition import Definition
    from irscope.ir.text.parser import Parser
    from irscope.ir.text.printer import Printer

_WORD = re.compile(r"`[^`]*`|[a-z-]+\([^)]*\)|\$\w+\^?|[a-z-]+|\)\?|\S")
_GLUED_TO_NEXT = ("(", "[", "<", "{", "")
_GLUED_TO_LAST = (")", "]", ">", "}", ",", "")
_OPENERS = ("(", "[", "<")
_BEFORE_SPACED_OPENER = (":", "=", "->", ",", " ")


class Format:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        op_class = definition.op_class
        self.is_custom = op_class.syntax is not None or op_class.print is not Op.print
        self._shown_keys: set[str] = set()
        self._last: str | None = None
        self._parts = list(self._read(iter(_WORD.findall(op_class.syntax or ""))))

    @property
    def usage(self) -> str | None:
        """How the op is written, for the hint of a syntax error."""
        op_class = self._definition.op_class
        if op_class.syntax is None:
            return f"{op_class.op_name} {op_class.outline}" if op_class.outline else None
        return " ".join("".join([op_class.op_name, *(part.usage for part in self._parts)]).split())

    def parse(self, parser: Parser) -> Op:
        definition = self._definition
        if not self.is_custom:
            parser.fail_in_op("has only the generic form, with its name in quotes")
        parsed = Parsed()
        for part in self._parts:
            part.parse(parser, parsed)
        groups = [parsed.values.get(field.name, ()) for field in definition.operands]
        values, segments = definition.flatten(groups)
        for name, types in parsed.types.items():
            if name == "operands" or name in parsed.values:
                parser.check_types(values if name == "operands" else parsed.values[name], types)
        result_types = parsed.types.get("results")
        if result_types is None:
            result_types = []
            known = {name: group[0].type for name, group in parsed.values.items() if group}
            for field in definition.results:
                if field.name in parsed.types:
                    result_types += parsed.types[field.name]
                elif not field.varies and (implied := field.implied_type(known)):
                    result_types.append(implied)
        regions = [parsed.regions.get(field.name) or Region() for field in definition.regions]
        return definition.op_class(
            values, result_types, parsed.attributes, regions, parsed.successors, segments
        )

    def print(self, op: Op, printer: Printer) -> None:
        for part in self._parts:
            part.print(op, printer)

    def _read(self, words: Iterator[str]) -> Iterator[Part]:
        for word in words:
            if word == ")?":
                return
            if word == "(":
                yield parts.Optional(list(self._read(words)))
            elif word.startswith("attr-dict"):
                yield parts.Attributes(self._shown_keys, word != "attr-dict")
            elif word in ("``", "` `"):
                self._last = word[1:-1]
            else:
                literal = word[1:-1] if word[0] == "`" else None
                part = self._part(word) if literal is None else parts.Literal(literal)
                part.space = self._space_before("[" if word.startswith("mixed") else literal)
                part.is_anchor = "^" in word
                self._last = literal
                yield part

    def _space_before(self, literal: str | None) -> str:
        if self._last in _GLUED_TO_NEXT or literal in _GLUED_TO_LAST:
            return ""
        return "" if literal in _OPENERS and self._last not in _BEFORE_SPACED_OPENER else " "

    def _part(self, word: str) -> Part:
        directive, _, inside = word.partition("(")
        names = re.findall(r"\w+", inside or word)
        named = [self._definition.fields.get(name) for name in names]
        self._shown_keys |= {f.key for f in named if isinstance(f, fields.AttributeField)}
        match directive, named:
            case "type", _:
                return self._types(names[0])
            case "ranges", _:
                return parts.Ranges([f for f in named if isinstance(f, fields.OperandField)])
            case "functional-type", _:
                return parts.FunctionalType(self._types(names[0]), self._types(names[1]))
            case "mixed" | "parenthesized", [
                fields.OperandField() as values,
                fields.AttributeField() as sizes,
            ]:
                return parts.Mixed(values, sizes, *("[]" if directive == "mixed" else "()"))
            case _, [fields.OperandField() as operand]:
                return parts.Operands(operand)
            case _, [fields.AttributeField() as attribute]:
                return parts.NamedAttribute(attribute)
            case _, [fields.RegionField() as region]:
                return parts.Body(region)
            case _, [fields.SuccessorField() as successor]:
                return parts.Successor(successor)
        raise AssertionError(f"{word} in the syntax of {self._definition.op_class.op_name}")

    def _types(self, name: str) -> parts.Types:
        field = self._definition.fields.get(name)
        return parts.Types(name, field if isinstance(field, fields.ValueField) else None)
