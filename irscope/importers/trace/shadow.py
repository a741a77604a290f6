"""The registers behind a trace log, rebuilt from the values that its lines print.

A value lives in cells, which registers share as it is moved, passed and returned. So whichever line
shows a value fills it in for all the others, earlier ones included: that is how the result of an
import is learnt, and how the half that a call prints gets its other half.
"""

import re
from typing import cast

from msgspec import Struct

from irscope.capture.registers import Register, View
from irscope.importers.trace.lines import Code, Line
from irscope.importers.trace.signatures import Signature, signature_of
from irscope.importers.trace.traced_module import TracedModule
from irscope.importers.trace.values import (
    WORD,
    Cell,
    Cells,
    bits_of,
    compute,
    new_cell,
    parse,
    views_of,
)


class Effects(Struct, eq=False):
    line: Line
    operands: list[Cells] = []
    writes: list[Cells] = []
    """After the frame changes, if it does."""
    moves: list[tuple[Register, Cells]] = []
    """The source, and the destination with its new value."""
    left_before: int = 0
    entered_before: bool = False
    """Frames that began or ended with no call or return in the log."""
    enters: bool = False
    signature: Signature | None = None


class _Frame(Struct):
    function: str
    cells: dict[tuple[bool, int], Cell] = {}
    results: tuple[Register, ...] = ()
    """Where the call that it waits for returns to."""


class Shadow:
    def __init__(self, module: TracedModule | None) -> None:
        self._module = module
        self._frames: list[_Frame] = []
        self._globals: dict[tuple[bool, int], Cell] = {}
        self._was_called = False
        self._signatures: dict[Code, Signature | None] = {}

    def run(self, line: Line, following: Line | None) -> Effects:
        code, effects = line.code, Effects(line)
        self._find_frame(effects)
        is_call = code.callee is not None
        effects.enters = is_call and following is not None and following.starts_function
        if is_call and not effects.enters:
            if code not in self._signatures:
                self._signatures[code] = signature_of(code)
            effects.signature = self._signatures[code]
        views = views_of(code)
        moves = []
        for index, (operand, printed) in enumerate(zip(code.operands, line.printed)):
            register = operand.register._replace(view=views[index]) if views else operand.register
            if code.op.startswith("vm.global.store") and register.is_global:
                continue
            cell = self._observe(code, register, printed)
            if operand.destination is None:
                effects.operands.append((self._widen(effects, index, register, cell), cell))
            elif following and 0 <= following.code.offset - (operand.target or 0) <= 1:
                moves.append((register, operand.destination, operand.target))
        self._branch(effects, moves)
        if effects.enters and following:
            self._frames[-1].results, self._was_called = code.results, True
            self._frames.append(_Frame(following.code.function))
            effects.writes = _as_arguments(effects.operands)
        elif code.op == "vm.return":
            self._frames.pop()
            targets = self._frames[-1].results if self._frames else ()
            effects.writes = [
                (target._replace(view=source.view), cell)
                for target, (source, cell) in zip(targets, effects.operands)
                if (target.view == "ref") == (source.view == "ref")
            ]
        elif code.op.startswith("vm.global.store."):
            targets = tuple(o.register for o in code.operands if o.register.is_global)
            pairs = zip(targets, effects.operands)
            effects.writes = [
                (t, c) for t, (s, c) in pairs if (t.view == "ref") == (s.view == "ref")
            ]
        else:
            effects.writes = self._results(effects, views)
        for register, cell in effects.writes:
            self._store(register, cell)
        return effects

    def _find_frame(self, effects: Effects) -> None:
        line, frames = effects.line, self._frames
        name, names = line.code.function, [frame.function for frame in frames[-64:]]
        was_called, self._was_called = self._was_called, False
        if was_called:
            return
        while frames and (line.starts_function or name not in names or frames[-1].function != name):
            frames.pop()
            effects.left_before += 1
        if not frames:
            frames.append(_Frame(name))
            effects.entered_before = True

    def _bank(self, register: Register) -> dict[tuple[bool, int], Cell]:
        return self._globals if register.is_global else self._frames[-1].cells

    def _store(self, register: Register, cell: Cell) -> None:
        bank = self._bank(register)
        bank[register.view == "ref", register.number] = cell
        if register.is_pair:
            bank[False, register.number + 1] = cell.high = cell.high or Cell(written=False)

    def _word(self, code: Code, register: Register, number: int) -> Cell:
        bank, key = self._bank(register), (register.view == "ref", number)
        if key not in bank:
            known = self._module and not register.is_global and register.view != "ref"
            bits = self._module.constant_word(code, number) if self._module and known else None
            bank[key] = Cell(bits, written=False)
        return bank[key]

    def _observe(self, code: Code, register: Register, printed: str) -> Cell:
        """Return the operand's cell, with what the line shows. In a conflict the log is right."""
        cell = self._word(code, register, register.number)
        if register.view == "ref":
            pointer = printed.replace("0x", "").lower() or cell.pointer
            if cell.pointer not in (None, pointer):
                cell = self._bank(register)[True, register.number] = Cell(written=False)
            cell.pointer = pointer
            return cell
        if register.is_pair:
            cell.high = self._word(code, register, register.number + 1)
        shown = parse(register, printed, code.op)
        if shown is None or (register.view[0] == "f" and bits_of(register, cell) is not None):
            return cell
        low, high = shown & WORD, shown >> 32
        if cell.bits not in (None, low) or (
            register.is_pair and cell.high and cell.high.bits not in (None, high)
        ):
            cell = new_cell(register, shown)
            cell.written = register.is_pair
            self._store(register, cell)
        cell.bits = low
        if register.is_pair and cell.high:
            cell.high.bits = high
        return cell

    def _widen(self, effects: Effects, index: int, register: Register, cell: Cell) -> Register:
        """A call or a return names only the low word of a pair."""
        code = effects.line.code
        if register.view != "i32" or not (code.callee or code.op == "vm.return"):
            return register
        instruction = self._module and self._module.instruction(code)
        if instruction and len(instruction.reads) == len(code.operands):
            view = cast(View, instruction.reads[index].view)
        else:
            declared = effects.signature and effects.signature.arguments[index].scalar.code
            bank = self._bank(register)
            paired = cell.high is not None and bank.get((False, register.number + 1)) is cell.high
            unseen = declared == "I" and not cell.written and register.number % 2 == 0
            view = "i64" if unseen or (paired and declared in ("I", None)) else "i32"
        register = register._replace(view=view if view != "ref" else "i32")
        if register.is_pair:
            cell.high = self._word(code, register, register.number + 1)
        return register

    def _branch(self, effects: Effects, moves: list[tuple[Register, Register, int | None]]) -> None:
        """Moves are made one after another. Of two arms to one block, the condition picks."""
        code = effects.line.code
        if code.op == "vm.cond_br" and len(set(re.findall(r"\^\w+", code.text))) == 1:
            first_arm = code.text.rpartition("^")[0].count("->")
            taken = bool(effects.operands and effects.operands[0][1].bits)
            moves = moves[:first_arm] if taken else moves[first_arm:]
        for source, destination, _ in moves:
            if (source.view == "ref") == (destination.view == "ref"):
                cell = self._word(code, source, source.number)
                self._bank(destination)[destination.view == "ref", destination.number] = cell
                effects.moves.append((source, (destination, cell)))

    def _results(self, effects: Effects, views: list[View] | None) -> list[Cells]:
        code, operands = effects.line.code, effects.operands
        if code.callee:
            declared = effects.signature.results if effects.signature else ()
            wide = {index for index, slot in enumerate(declared) if slot.scalar.code == "I"}
            results = [
                result._replace(view="i64") if index in wide and result.view == "i32" else result
                for index, result in enumerate(code.results)
            ]
            cells = [new_cell(result) for result in results]
            for cell in cells:
                cell.written = effects.signature is not None
            return list(zip(results, cells))
        if len(code.results) != 1:
            return []
        result = code.results[0]._replace(view=views[-1]) if views else code.results[0]
        source = None
        if code.op.startswith("vm.select.") and len(operands) == 3:
            source = operands[1 if operands[0][1].bits else 2]
        elif code.op.startswith(("vm.global.load.", "vm.assign.", "vm.cast.any")) and operands:
            source = None if "indirect" in code.op else operands[0]
        elif code.op.startswith("vm.switch.") and len(operands) > 1:
            index = operands[0][1].bits
            in_range = index is not None and index < len(operands) - 2
            source = operands[index + 1 if index is not None and in_range else -1]
            source = None if index is None or (in_range and result.is_pair) else source
        if source and (source[0].view == "ref") == (result.view == "ref"):
            return [(result, source[1])]
        if result.view == "ref":
            return [(result, Cell(pointer="null" if code.op == "vm.const.ref.zero" else None))]
        return [(result, new_cell(result, compute(code, result, operands, pure=views is not None)))]


def _as_arguments(operands: list[Cells]) -> list[Cells]:
    arguments = []
    words = refs = 0
    for register, cell in operands:
        if register.view == "ref":
            arguments.append((Register("ref", refs), cell))
            refs += 1
        else:
            words += register.is_pair and words % 2
            arguments.append((Register(register.view, words), cell))
            words += 1 + register.is_pair
    return arguments
