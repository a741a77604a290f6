"""Ops, nesting, definitions and uses, read from layout alone so that any dialect will do."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from irscope.ir.skeleton.locations import positions, resolve, trailing_location
from irscope.ir.skeleton.ops import Op, Position, Use, Value
from irscope.ir.skeleton.tokens import OP_START, STRING, VALUE, TokenKind, token_at, tokenize
from irscope.support.origin import Origins

MAX_STRING_LENGTH = 2000
MAX_ALIAS_DEPTH = 4
MAX_ALIAS_LENGTH = 10_000
MAX_EXPANDED_LENGTH = 100_000
_OPAQUE = re.compile(rf"{STRING}|//.*")
_NAME = re.compile(rf"({VALUE})(?:#\d+)?")
_ALIAS_DEFINITION = re.compile(r"\s*([#!][\w$.]+)\s*=\s*(.*)")
_ALIAS = re.compile(r"[#!][\w$]+(?![\w$.<])")
_LABEL = re.compile(r"\s*(\^[\w$.\-]+)")
_DEFAULT_DIALECT = {"module": "builtin", "constant": "arith", "yield": "linalg"}


class Skeleton:
    """The structure of one text. Whatever makes no sense in it is skipped."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        reader = _Reader()
        for index, line in enumerate(lines):
            reader.read(index, line)
        reader.finish(len(lines) - 1)
        self.root = reader.root
        """A nameless op that holds the outermost ones."""
        self.ops = reader.ops
        """In the order of the text."""
        self.aliases = reader.aliases
        self._alias_lines = reader.alias_lines
        self._labels = reader.labels
        self._origins: dict[str, Origins] = {}

    def op_at(self, line: int) -> Op | None:
        """Return the innermost op that covers a line."""
        index = bisect_right(self.ops, line, key=lambda op: op.line)
        op = self.ops[index - 1] if index else None
        while op is not None and op.end_line < line:
            op = op.parent
        return None if op is self.root else op

    def location(self, op: Op) -> str:
        """Return what the op's `loc(...)` holds, with aliases resolved; empty if it has none."""
        found = trailing_location(op.text)
        return resolve(found[1], self.aliases) if found else ""

    def origins(self, op: Op) -> Origins:
        """Return the file positions that the op's location names."""
        found = trailing_location(op.text)
        if found is None:
            return ()
        if found[1] not in self._origins:
            self._origins[found[1]] = positions(resolve(found[1], self.aliases))
        return self._origins[found[1]]

    def line_origins(self) -> list[Origins]:
        """Return, for each line, the origins of the op that starts on it."""
        origins: list[Origins] = [()] * len(self.lines)
        for op in self.ops:
            origins[op.line] = self.origins(op)
        return origins

    def expand(self, text: str) -> str:
        return expand_aliases(text, self.aliases)

    def value_at(self, at: Position) -> Value | None:
        """Return the value that is defined or used at a position."""
        op = self.op_at(at.line)
        if op is None:
            return None
        mentions = [(value.at, value.name, value) for value in (*op.results, *op.arguments)]
        mentions += [(use.at, use.text, use.value) for use in op.operands if use.value]
        for start, text, value in mentions:
            if start.line == at.line and 0 <= at.column - start.column < len(text):
                return value
        return None

    def definition(self, at: Position) -> Position | None:
        """Return where the value, symbol, block or alias at a position is defined."""
        if value := self.value_at(at):
            return value.at
        token = token_at(self.lines[at.line], at.column) if at.line < len(self.lines) else None
        if token is None:
            return None
        user = self.op_at(at.line)
        around = [user, *user.ancestors()] if user else []
        line: int | None
        if token.kind is TokenKind.SYMBOL:
            line = self._nearest_symbol(token.text[1:].strip('"'), around)
        elif token.kind is TokenKind.BLOCK:
            keys = ((op, token.text) for op in around)
            line = next((self._labels[key] for key in keys if key in self._labels), None)
        else:
            alias = _ALIAS.search(token.text)
            line = self._alias_lines.get(alias[0]) if alias else None
        return None if line is None else Position(line, max(0, self.lines[line].find(token.text)))

    def uses(self, at: Position) -> list[Position]:
        """Return every use of the value, symbol, block or alias at a position."""
        if value := self.value_at(at):
            return sorted(use.at for use in value.uses)
        target = self.definition(at)
        token = token_at(self.lines[at.line], at.column) if target else None
        if token is None:
            return []
        found = []
        for index, line in enumerate(self.lines):
            column = 0
            for other in tokenize(line) if token.text in line else ():
                here = Position(index, column)
                if other == token and here != target and self.definition(here) == target:
                    found.append(here)
                column += len(other.text)
        return found

    @cached_property
    def symbols(self) -> dict[str, list[Op]]:
        """The ops that define each symbol; nested tables may repeat a name."""
        symbols: dict[str, list[Op]] = {}
        for op in self.ops:
            if not op.results and (symbol := op.symbol):
                symbols.setdefault(symbol, []).append(op)
        return symbols

    def _nearest_symbol(self, name: str, around: list[Op]) -> int | None:
        candidates = self.symbols.get(name, [])
        for scope in around:
            for op in candidates:
                if op.parent is scope:
                    return op.line
        return candidates[-1].line if candidates else None


class _Scope(Struct):
    """One open brace: a region, or an attribute dictionary that spans lines."""

    op: Op
    values: dict[str, Value] = {}
    unresolved: list[Use] = []
    """Uses that a later block may yet define."""
    block: str | None = None


class _Reader:
    def __init__(self) -> None:
        self.root = Op("", 0, 0, None)
        self.ops: list[Op] = []
        self.aliases: dict[str, str] = {}
        self.alias_lines: dict[str, int] = {}
        self.labels: dict[tuple[Op, str], int] = {}
        self.scopes = [_Scope(self.root)]
        self.current: Op | None = None
        """The op that a line continues, if it starts nothing new."""
        self.unknown: list[Use] = []
        """The current op's names that are not in scope: its arguments, if a region follows."""
        self.is_in_resources = False

    def read(self, index: int, line: str) -> None:
        if self.is_in_resources or line.startswith("{-#"):
            # The name of a weight may well look like that of an op.
            self.is_in_resources = not line.rstrip().endswith("#-}")
            self._leave_op()
            return
        if len(self.scopes) == 1 and (alias := _ALIAS_DEFINITION.match(line)):
            self.aliases[alias[1]], self.alias_lines[alias[1]] = alias[2].rstrip(), index
            self._leave_op()
            return
        code = _OPAQUE.sub(lambda match: " " * len(match[0]), line).rstrip()
        if start := OP_START.match(line):
            self._start_op(index, start)
            self._continue_op(index, line, code, start.end())
        elif label := _LABEL.match(code):
            self._start_block(index, code, label[1])
        elif code.lstrip().startswith("}"):
            brace = code.index("}")
            self.scopes[-1].op.text += "}"
            self._close_scope(index)
            self._continue_op(index, line, code, brace + 1)
        elif code:
            self._continue_op(index, line, code, 0)

    def finish(self, last_line: int) -> None:
        while len(self.scopes) > 1:
            self._close_scope(last_line)
        self.root.end_line = last_line

    def _start_op(self, index: int, start: re.Match[str]) -> None:
        self._leave_op()
        scope, name = self.scopes[-1], start["name"].strip('"')
        if "." not in name:
            name = f"{_DEFAULT_DIALECT.get(name, 'func')}.{name}"
        op = self.current = Op(name, index, index, scope.op, block=scope.block)
        self.ops.append(op)
        scope.op.children.append(op)
        for match in _NAME.finditer(start.string, 0, start.start("name")):
            op.results.append(Value(match[1], Position(index, match.start()), op))

    def _leave_op(self) -> None:
        """Bring the finished op's results into scope."""
        scope = self.scopes[-1]
        if self.current is not None and self.current is not scope.op:
            scope.values.update((value.name, value) for value in self.current.results)
        scope.unresolved += self.unknown
        self.current, self.unknown = None, []

    def _start_block(self, index: int, code: str, label: str) -> None:
        self._leave_op()
        scope = self.scopes[-1]
        scope.block, self.labels[scope.op, label] = label, index
        for match in _NAME.finditer(code):
            value = Value(match[1], Position(index, match.start()), scope.op, True, label)
            scope.op.arguments.append(value)
            scope.values[value.name] = value

    def _continue_op(self, index: int, line: str, code: str, column: int) -> None:
        op = self.current or self.scopes[-1].op
        if op is self.root:
            return
        op.end_line = index
        text = line[column:] if len(line) == len(code) else _without_comment(line[column:])
        op.text += text if index == op.line else " " + text.strip()
        depth = code.count("{", column) - code.count("}", column)
        for match in _NAME.finditer(code, column):
            use = Use(match[0], Position(index, match.start()), op)
            op.operands.append(use)
            declared = code.startswith((": ", " = "), match.end()) and code.endswith(("{", ","))
            if declared or not self._bind(use, match[1]):
                self.unknown.append(use)
        for _ in range(-depth):
            self._close_scope(index)
        for _ in range(depth):
            self._open_scope(op)

    def _bind(self, use: Use, name: str) -> bool:
        for scope in reversed(self.scopes):
            if value := scope.values.get(name):
                use.value = value
                value.uses.append(use)
                return True
        return False

    def _open_scope(self, op: Op) -> None:
        scope = _Scope(op)
        for use in self.unknown:
            if use.text in scope.values:
                scope.unresolved.append(use)
            else:
                op.operands.remove(use)
                scope.values[use.text] = Value(use.text, use.at, op, is_argument=True)
        op.arguments += scope.values.values()
        self.scopes.append(scope)
        self.current, self.unknown = None, []

    def _close_scope(self, index: int) -> None:
        if len(self.scopes) == 1:
            return
        self._leave_op()
        scope = self.scopes[-1]
        left = [use for use in scope.unresolved if not self._bind(use, use.text.partition("#")[0])]
        self.scopes.pop()
        self.scopes[-1].unresolved += left
        scope.op.end_line, self.current = index, scope.op


def expand_aliases(text: str, aliases: Mapping[str, str]) -> str:
    """Return `text` with its attribute and type aliases spelt out, as far as is reasonable."""

    def spell(name: re.Match[str]) -> str:
        meaning = aliases.get(name[0], name[0])
        return name[0] if meaning.startswith("loc(") else meaning[:MAX_ALIAS_LENGTH]

    for _ in range(MAX_ALIAS_DEPTH):
        if len(text) < MAX_EXPANDED_LENGTH:
            text = _ALIAS.sub(spell, text)
    return text


def _without_comment(text: str) -> str:
    """Return `text` without its comment, and with the long strings that hold weights cut."""

    def keep(match: re.Match[str]) -> str:
        if match[0].startswith("//"):
            return ""
        return match[0] if len(match[0]) < MAX_STRING_LENGTH else match[0][:MAX_STRING_LENGTH] + '"'

    return _OPAQUE.sub(keep, text)
