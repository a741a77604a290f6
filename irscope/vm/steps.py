"""Binds an instruction to the registers of a frame, as a closure that does no more decoding."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from irscope.vm.convention import Register
from irscope.vm.frame import Cell, Frame, Step, mask_of
from irscope.vm.isa import Branch, Instruction
from irscope.vm.isa.fields import Field, RegisterField, RegisterList
from irscope.vm.state import State


class _Registers:
    """The values of a list of registers, read when they are asked for."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = cells

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, position: int) -> Any:
        bank, index = self._cells[position]
        return bank[index]


def moved(registers: Iterable[Register]) -> tuple[int, ...]:
    return tuple(register.number for register in registers if register.move)


def reporting(
    step: Step, state: State, frame: Frame, written: Sequence[Register], emptied: Sequence[int]
) -> Step:
    """Return the step, as an observer of what it writes would have it."""
    if state.observer is None or not (written or emptied):
        return step
    return state.observer.writing(step, frame, written, emptied)


def indices_of(
    written: Iterable[Register], emptied: Sequence[int]
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    words: list[int] = []
    refs = dict.fromkeys(emptied)
    for register in written:
        if register.is_ref:
            refs[register.number] = None
        else:
            words += register.words
    return tuple(words), tuple(refs)


def behaviour_step(state: State, frame: Frame, instruction: Instruction, following: int) -> Step:
    """Bind an instruction whose row has a behaviour of its own."""
    row = instruction.row
    behaviour = row.behaviour
    assert behaviour
    operands = iter(instruction.operands.values())
    sources = [
        _source(frame, mark, next(operands))
        if isinstance(mark, Field)
        else ((state if mark is State else mark,), 0)
        for mark in row.parameters
    ]
    result = instruction.operands.get("result")
    field = row.fields.get("result")
    mask = (
        mask_of(result, bits=field.unsigned) if result and isinstance(field, RegisterField) else 0
    )
    out, at = frame.cell(result, bits=bool(mask)) if result else ([None], 0)
    emptied = moved(instruction.reads)

    def step() -> int:
        value = behaviour(*[bank[index] for bank, index in sources])
        for number in emptied:
            frame.refs[number] = None
        out[at] = value & mask if mask else value
        return following

    return reporting(step, state, frame, [result] if result else [], emptied)


def _source(frame: Frame, field: Field, operand: Any) -> Cell:
    if isinstance(field, RegisterField):
        return frame.cell(operand, bits=field.unsigned)
    if isinstance(field, RegisterList):
        operand = _Registers([frame.cell(register, bits=field.unsigned) for register in operand])
    return (operand,), 0


def jump_step(state: State, frame: Frame, branch: Branch, blocks: Mapping[int, int]) -> Step:
    """Make a branch's moves, and go to its block."""
    following = blocks[branch.target]
    words, refs = frame.words, frame.refs
    moves = [(source, target) for source, target in branch.moves if source.number != target.number]
    word_moves = [(source.number, target.number) for source, target in moves if not source.is_ref]
    ref_moves = [(each.number, target.number, each.move) for each, target in moves if each.is_ref]

    def step() -> int:
        for source, target, empties in ref_moves:
            refs[target] = refs[source]
            if empties:
                refs[source] = None
        for source, target in word_moves:
            words[target] = words[source]
        return following

    return state.observer.jumping(step, branch) if state.observer else step


def branch_step(
    state: State, frame: Frame, instruction: Instruction, blocks: Mapping[int, int]
) -> Step:
    """Bind an instruction that only picks a branch. Yields and breaks have nobody to stop for."""
    jumps = [jump_step(state, frame, branch, blocks) for branch in instruction.branches]
    if len(jumps) == 1:
        return jumps[0]
    words, number = frame.words, instruction.reads[0].number
    if instruction.mnemonic != "vm.cond_br":
        default, *cases = jumps
        return lambda: cases[words[number]]() if words[number] < len(cases) else default()
    if_true, if_false = jumps
    return lambda: if_true() if words[number] else if_false()
