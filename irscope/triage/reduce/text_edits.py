"""Ways to remove ops from text of any dialect. Each returns a changed copy.

Types are read from the look of the text, so a result may be invalid. The test then refuses it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import count, takewhile

from irscope.ir.skeleton.ops import Op, Use, Value
from irscope.ir.skeleton.tokens import STRING
from irscope.triage.reduce.text_functions import Signature, signature_of
from irscope.triage.reduce.text_program import TextProgram, is_terminator, uses_of

_SYMBOL = re.compile(rf"@([\w$.\-]+|{STRING})")
_SHAPED = re.compile("tensor|memref|vector")
_ELSE = re.compile(r"\s*\} else \{")


def droppable(program: TextProgram) -> list[Op]:
    """Return the ops that can go with all that uses them, which must hold no terminator."""
    users, needed = _users(program), set[Op]()
    makers = defaultdict(list)
    for op, others in users.items():
        for user in others:
            makers[user].append(op)
    pending = [op for op in program.skeleton.ops if is_terminator(op)]
    while pending:
        if (op := pending.pop()) not in needed:
            needed.add(op)
            pending += makers[op]
    return [op for op in program.skeleton.ops if op not in needed]


def drop(program: TextProgram, ops: Collection[Op]) -> TextProgram:
    """Remove the ops, and all that use their results or their symbols."""
    users, gone, pending = _users(program), set[Op](), list(ops)
    while pending:
        if (op := pending.pop()) not in gone:
            gone.add(op)
            pending += users[op]
    return program.changed(_removal(gone))


def unused(program: TextProgram) -> list[Op]:
    """Return the ops that have results, none of which an op with effects depends on."""
    dead = set[Op]()
    for op in reversed(program.skeleton.ops):
        users = (use.op for use in uses_of(op))
        if op.results and all(dead.intersection((user, *user.ancestors())) for user in users):
            dead.add(op)
    return [op for op in program.skeleton.ops if op in dead]


def bypassable(program: TextProgram) -> list[Op]:
    ops = (op for op in program.skeleton.ops if uses_of(op))
    return [op for op in ops if all(_alike(program, op, use) for use in uses_of(op))]


def bypass(program: TextProgram, ops: Collection[Op]) -> TextProgram:
    """Remove the ops. An operand or an argument of the same type takes each result's place."""
    names: dict[Use, str] = {}
    for op in sorted(ops, key=lambda op: op.line):
        for use in uses_of(op):
            match _alike(program, op, use):
                case Use() as operand:
                    names[use] = names.get(operand, operand.text)
                case Value() as argument:
                    names[use] = argument.name
    return program.changed(_renaming(program, names) | _removal(ops))


def repeated(program: TextProgram) -> list[Op]:
    return list(_originals(program))


def merge(program: TextProgram, ops: Collection[Op]) -> TextProgram:
    """Remove the ops. The first op that is spelt the same takes the place of each."""
    originals = _originals(program)
    names = {use: originals[op].results[0].name for op in ops for use in uses_of(op)}
    return program.changed(_renaming(program, names) | _removal(ops))


def _originals(program: TextProgram) -> dict[Op, Op]:
    """Map each op of one result to the earlier op of its block that is spelt the same, if any."""
    first, originals = dict[object, Op](), dict[Op, Op]()
    for op in program.skeleton.ops:
        is_a_group = any("#" in use.text for use in uses_of(op))
        if len(op.results) == 1 and not (is_a_group or op.children):
            original = first.setdefault((op.parent, op.block, op.name, op.text), op)
            if original is not op:
                originals[op] = original
    return originals


def cuttable(program: TextProgram) -> list[Op]:
    """Return the ops whose results could be arguments of their function."""
    return [
        op
        for op in program.skeleton.ops
        if op.operands and uses_of(op) and _holder(program, op)
        if all(map(program.type_of_use, uses_of(op))) and not _packs_constants(program, op)
    ]


def _packs_constants(program: TextProgram, op: Op) -> bool:
    """Return whether the op makes a list or a number of constants, which no input could be."""
    sources = [use.value for use in op.operands]
    if not all(each and not each.is_argument and not each.op.operands for each in sources):
        return False
    return not any(_SHAPED.search(program.type_of_use(use) or "") for use in uses_of(op))


def cut(program: TextProgram, ops: Collection[Op]) -> TextProgram:
    """Remove the ops. Their function gets an argument for each result that is still used."""
    gone, names = set(ops), dict[Use, str]()
    added: dict[Op, dict[str, str]] = defaultdict(dict)
    fresh = _fresh_names(program)
    for op in ops:
        holder, given = _holder(program, op), dict[str, str]()
        for use in uses_of(op):
            if holder and not gone.intersection((use.op, *use.op.ancestors())):
                if use.text not in given:
                    given[use.text] = name = next(fresh)
                    added[holder.function][name] = program.type_of_use(use) or ""
                names[use] = given[use.text]
    changes = _renaming(program, names) | _removal(ops)
    for function, arguments in added.items():
        signature = signature_of(program, function)
        assert signature
        new = [f"{name}: {type}" for name, type in arguments.items()]
        changes |= signature._replace(arguments=[*signature.arguments, *new]).changes()
    return program.changed(changes)


def unwrappable(program: TextProgram) -> list[Op]:
    """Return the ops within functions that only enclose others: no value of theirs is used."""
    return [
        op
        for op in program.skeleton.ops
        if op.children and not (op.symbol or op.name.endswith("module") or uses_of(op))
        if not any(argument.uses for argument in op.arguments)
    ]


def unwrap(program: TextProgram, ops: Collection[Op]) -> TextProgram:
    """Put the contents of each op's regions in its place."""
    changes: dict[int, str | None] = {}
    for op in ops:
        kept = _removal(child for child in op.children if not is_terminator(child))
        changes |= {line: None for line in _removal([op]) if line not in kept}
    return program.changed(changes)


def else_regions(program: TextProgram) -> list[range]:
    """Return the lines of each `else` region that yields nothing, and so may be left out."""
    starts = (n for n, line in enumerate(program.lines) if _ELSE.match(line))
    owners = ((n, program.skeleton.op_at(n)) for n in starts)
    return [range(n, op.end_line) for n, op in owners if op and not op.results]


def drop_lines(program: TextProgram, runs: Iterable[range]) -> TextProgram:
    return program.changed({line: None for run in runs for line in run})


def _removal(ops: Iterable[Op]) -> dict[int, str | None]:
    return {line: None for op in ops for line in range(op.line, op.end_line + 1)}


def _renaming(program: TextProgram, names: Mapping[Use, str]) -> dict[int, str | None]:
    lines: dict[int, str] = {}
    for use in sorted(names, key=lambda use: use.at, reverse=True):
        (number, column), line = use.at, lines.get(use.at.line, program.lines[use.at.line])
        lines[number] = line[:column] + names[use] + line[column + len(use.text) :]
    return dict(lines)


def _users(program: TextProgram) -> dict[Op, list[Op]]:
    """Return the ops that cannot stay without each op. An export and its function go together."""
    skeleton = program.skeleton
    users = {op: [use.op for use in uses_of(op)] for op in skeleton.ops}
    for op in skeleton.ops:
        for name in _SYMBOL.findall(op.text):
            for other in skeleton.symbols.get(name.strip('"'), ()):
                if other is not op and (op.symbol != other.symbol or _is_pair(op, other)):
                    users[other].append(op)
    return users


def _is_pair(*ops: Op) -> bool:
    one, other = sorted(ops, key=lambda op: not op.name.endswith(".export"))
    return one.name.endswith(".export") and any(one.parent is it for it in other.ancestors())


def _alike(program: TextProgram, op: Op, use: Use) -> Use | Value | None:
    """Return an operand of the op, or else an argument around it, with the type of a result."""
    if (type := program.type_of_use(use)) is None:
        return None
    operands = (each for each in op.operands if program.type_of_use(each) == type)
    arguments = (each for each in _arguments_around(op) if program.type_of(each) == type)
    return next(operands, None) or next(arguments, None)


def _arguments_around(op: Op) -> Sequence[Value]:
    owners = takewhile(lambda owner: not owner.name.endswith("module"), op.ancestors())
    return [each for owner in owners for each in owner.arguments if each.at.line < op.line]


def _holder(program: TextProgram, op: Op) -> Signature | None:
    function = next((each for each in op.ancestors() if each.symbol), None)
    return signature_of(program, function) if function else None


def _fresh_names(program: TextProgram) -> Iterator[str]:
    taken = map(int, re.findall(r"%arg(\d{1,9})\b", program.text))
    return (f"%arg{number}" for number in count(max(taken, default=-1) + 1))
