"""Filling in, from the module, the instructions that were too long for IREE to print."""

from collections.abc import Iterable, Iterator
from functools import partial

from irscope.importers.trace.lines import Code, Line, Log, parse_code
from irscope.importers.trace.traced_module import TracedModule
from irscope.vm.convention import Register
from irscope.vm.isa import Instruction
from irscope.vm.isa.fields import Branch


def fill_gaps(log: Log, module: TracedModule) -> Iterator[Line]:
    """Yield the lines with gaps filled. Any others stay in `Line.gaps`, or last in `Log.gaps`."""
    filler, previous = _Filler(module), None
    for line in log:
        filled = filler.between(previous, line.gaps, line.code) if line.gaps else []
        yield from filled
        yield line._replace(gaps=()) if filled else line
        previous = line.code
    if filled := filler.between(previous, tuple(log.gaps), None):
        log.gaps.clear()
        yield from filled


class _Filler:
    def __init__(self, module: TracedModule) -> None:
        self._module = module
        self._found: dict[tuple[Code | None, int, Code | None], list[Code]] = {}
        self._codes: dict[tuple[str, int], Code | None] = {}

    def between(self, before: Code | None, gaps: tuple[int, ...], after: Code | None) -> list[Line]:
        key = (before, len(gaps), after)
        if key not in self._found:
            self._found[key] = self._search(*key)
        pairs = zip(gaps, self._found[key])
        return [Line(number, code, [""] * len(code.operands), False) for number, code in pairs]

    def _search(self, before: Code | None, length: int, after: Code | None) -> list[Code]:
        """Return the path with the longest text, of those that fit between the two lines."""
        if before is None or not length:
            return []
        last = self._module.instruction(before)
        leaves = last is None or before.op == "vm.return" or _enters(last)
        if (beside := after if leaves else before) is None:
            return []
        code = self._module.code_of(beside)
        successors = partial(_successors, code, dict(zip(code, list(code.values())[1:])))
        paths = [[first] for first in (code.values() if leaves or not last else successors(last))]
        for _ in range(length - 1):
            paths = [[*path, step] for path in paths for step in successors(path[-1])][:1000]
        if after is not None:
            paths = [path for path in paths if _leads_to(path[-1], successors(path[-1]), after)]
        best = max(paths, key=lambda path: min(len(_spell(step)) for step in path), default=[])
        codes = [self._code(beside, instruction) for instruction in best]
        return [] if None in codes else list(filter(None, codes))

    def _code(self, beside: Code, instruction: Instruction) -> Code | None:
        key = (beside.function, instruction.offset)
        if key not in self._codes:
            name = beside.function if beside.function[0] == "@" else f".{beside.function}"
            place = f"[{beside.module}{name}+{instruction.offset:08X}]"
            self._codes[key] = parse_code(f"{place}    {_spell(instruction)}")
        return self._codes[key]


def _enters(instruction: Instruction) -> bool:
    return instruction.callee is not None and not instruction.callee.imported


def _successors(
    code: dict[int, Instruction], following: dict[int, Instruction], instruction: Instruction
) -> list[Instruction]:
    if not instruction.row.ends_block:
        return [following[instruction.offset]] if instruction.offset in following else []
    return [code[at] for branch in instruction.branches if (at := branch.target + 1) in code]


def _leads_to(instruction: Instruction, successors: Iterable[Instruction], after: Code) -> bool:
    leaves = instruction.mnemonic == "vm.return" or _enters(instruction)
    return leaves or any(successor.offset == after.offset for successor in successors)


def _spell(instruction: Instruction) -> str:
    """Spell it as a log would, without values. Only lists of registers make a line so long."""
    reads, results = (", ".join(map(_name, r)) for r in (instruction.reads, instruction.writes))
    if instruction.callee:
        operands = f"@{instruction.callee.name}({reads})"
    else:
        operands = ", ".join(filter(None, (reads, *map(_branch, instruction.branches))))
    text = f"{instruction.mnemonic} {operands}"
    return f"{results} = {text}" if results else text


def _branch(branch: Branch) -> str:
    moves = ", ".join(f"{_name(source)}->{_name(target)}" for source, target in branch.moves)
    return f"^{branch.target:08X}({moves})"


def _name(register: Register) -> str:
    return str(register).partition(":")[0]
