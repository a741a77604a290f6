"""Changing what a function takes and returns, in text of any dialect that spells it as `func`."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from irscope.ir.skeleton.ops import Op, Value
from irscope.ir.skeleton.tokens import STRING, VALUE, closing, split_commas
from irscope.triage.reduce.text_program import TextProgram, is_terminator

_NAME = re.compile(rf"@(?:[\w$.\-]+|{STRING})\s*(?=\()")
_TAIL = re.compile(rf"{STRING}|\sattributes\b|\s*\{{\s*$|[(<]")


class Signature(NamedTuple):
    """The head of a function, in parts."""

    function: Op
    lines: range
    opening: str
    arguments: list[str]
    results: str
    """With its arrow; empty if there are none."""
    rest: str

    def changes(self) -> dict[int, str | None]:
        """Return the changes that put this head, on one line, in the place of the function's."""
        head = f"{self.opening}({', '.join(self.arguments)}){self.results}{self.rest}"
        return dict.fromkeys(self.lines) | {self.lines.start: head}


@lru_cache(maxsize=64)
def signature_of(program: TextProgram, function: Op) -> Signature | None:
    """Return a function's head, or None if it has another form, or a call or an export names it."""
    if not (function.symbol and function.children and function.name.endswith("func")):
        return None
    mentions = re.findall(rf'@"?{re.escape(function.symbol)}(?![\w$.])', program.code)
    lines = range(function.line, function.children[0].line)
    first, *others = (program.lines[number].rstrip() for number in lines) if lines else [""]
    head = " ".join([first, *map(str.strip, others)]).rstrip()
    if not (name := _NAME.search(head)) or not head.endswith("{") or mentions[1:]:
        return None
    position = end = closing(head, name.end())
    while (tail := _TAIL.search(head, position)) and tail[0][0] in '"(<':
        position = tail.end() if tail[0][0] == '"' else closing(head, tail.start())
    if tail is None:
        return None
    arguments = split_commas(head[name.end() + 1 : end - 1])
    results, rest = head[end : tail.start()], head[tail.start() :]
    return Signature(function, lines, head[: name.end()], arguments, results, rest)


def signatures(program: TextProgram) -> list[Signature]:
    found = (signature_of(program, op) for op in program.skeleton.ops if op.children)
    return list(filter(None, found))


def unused_arguments(program: TextProgram) -> list[Value]:
    return [
        argument
        for signature in signatures(program)
        for argument in signature.function.arguments
        if not argument.uses and argument.at.line in signature.lines
    ]


def drop_arguments(program: TextProgram, arguments: Collection[Value]) -> TextProgram:
    changes: dict[int, str | None] = {}
    for signature in signatures(program):
        if names := {each.name for each in arguments if each.op is signature.function}:
            kept = [each for each in signature.arguments if _name_of(each) not in names]
            changes |= signature._replace(arguments=kept).changes()
    return program.changed(changes)


def possible_ends(program: TextProgram) -> list[Op]:
    """Return the ops after which their function could return, if it has one block and results."""
    return [
        op
        for signature in signatures(program)
        if _return_of(signature.function) and signature.results
        for op in signature.function.children[:-1]
    ]


def end_at(program: TextProgram, op: Op, *, returns: bool = True) -> TextProgram:
    """Make a function end after one of its ops. It returns that op's first result, or nothing."""
    assert op.parent
    signature, last = signature_of(program, op.parent), _return_of(op.parent)
    assert signature and last
    line = program.lines[last.line]
    ending, results = line[: len(line) - len(line.lstrip())] + line.split()[0], ""
    if returns and op.results:
        value = op.results[0]
        is_group = program.lines[op.line].startswith(":", value.at.column + len(value.name))
        name = f"{value.name}#0" if is_group else value.name
        if type := program.type_of(value, name):
            ending, results = f"{ending} {name} : {type}", f" -> {type}"
    changes: dict[int, str | None] = dict.fromkeys(range(op.end_line + 1, last.end_line + 1))
    changes[last.line] = ending
    return program.changed(changes | signature._replace(results=results).changes())


def _return_of(function: Op) -> Op | None:
    last = function.children[-1]
    return last if is_terminator(last) and last.block is None else None


def _name_of(argument: str) -> str | None:
    match = re.match(VALUE, argument)
    return match[0] if match else None
