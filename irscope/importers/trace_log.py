"""A log of `--trace_execution`, as the run of a capture."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, count, pairwise, repeat
from pathlib import Path
from typing import Any, cast

from irscope.capture.events import CallBegan, CallEnded
from irscope.capture.records import Argument, Call, Gap, Instruction, Truncation
from irscope.capture.registers import NULL, Register, Value, decode, format_value
from irscope.capture.writer import CaptureWriter
from irscope.importers.formats.runtime_status import status_in
from irscope.importers.trace.failures import failure_of
from irscope.importers.trace.gaps import fill_gaps
from irscope.importers.trace.hal import Hal
from irscope.importers.trace.hal_objects import HalObject
from irscope.importers.trace.lines import Code, Line, Log
from irscope.importers.trace.shadow import Effects, Shadow
from irscope.importers.trace.traced_module import TracedModule
from irscope.importers.trace.values import WORD, Cell, Cells, bits_of
from irscope.support.errors import UsageError
from irscope.support.text import COLOUR
from irscope.vm.imports.native import Slot
from irscope.vm.objects import quote
from irscope.vm.signature import INITIALIZER

_LOOKAHEAD = 50_000
"""A step is written once this many later ones have had the chance to show its results."""
_RODATA = re.compile(r"rodata (\d{1,9})(?: +// (\d{1,18})b)?")


def import_trace_log(path: Path, writer: CaptureWriter, vmfb: Path | None = None) -> None:
    module = TracedModule(vmfb) if vmfb else None
    try:
        with path.open("rb") as file:
            log = Log(COLOUR.sub(b"", line).decode(errors="replace") for line in file)
            last = _Run(writer, module).write(_effects(log, module), log)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if last is None:
        raise UsageError(f"{writer.capture.program.path} has no whole line of a trace")
    writer.flush()


def _effects(log: Log, module: TracedModule | None) -> Iterator[tuple[Effects, bool]]:
    """Yield each step, and whether it is the last."""
    shadow, window = Shadow(module), deque[Effects]()
    lines = fill_gaps(log, module) if module else log
    for line, following in pairwise(chain(lines, [None])):
        window.append(shadow.run(cast(Line, line), following))
        if len(window) > _LOOKAHEAD:
            yield window.popleft(), False
    while window:
        yield window.popleft(), not window


class _Run:
    def __init__(self, writer: CaptureWriter, module: TracedModule | None) -> None:
        self._writer, self._module = writer, module
        self._hal = Hal(writer)
        self._objects = self._hal.objects
        self._instructions: dict[Code, Instruction] = {}
        self._truncations = count(1)
        self._rodata: dict[tuple[str, int], HalObject] = {}
        self._frames: list[dict[Register, HalObject | None]] = []
        """The object that each reference register keeps alive."""
        self._globals: dict[Register, HalObject | None] = {}
        self._caller = HalObject("caller", 0, references=1)
        """Holds the arguments and results of the entry point until the next call."""
        self._is_in_call = False

    def write(self, steps: Iterable[tuple[Effects, bool]], log: Log) -> Effects | None:
        effects = None
        for effects, is_last in steps:
            status = status_in(log.ending) if is_last else None
            code = effects.line.code
            # A log that merely stops after an allocation does not show that it was refused.
            unknown = status is None and code.callee != "hal.fence.await"
            self._note_gaps(effects.line.gaps)
            self._step(effects, returned=not is_last or unknown or bool(log.gaps))
            if is_last:
                self._note_gaps(log.gaps)
                stuck, origins = self._hal.stuck, self._instructions[code].origins
                shown = None if log.gaps else effects
                if failure := failure_of(self._writer, shown, status, stuck, origins):
                    self._writer.put(failure)
                    self._end_call(failed=True)
        return effects

    def _note_gaps(self, lines: Iterable[int]) -> None:
        for line in lines:
            self._writer.put(Gap(line, self._writer.step))
            self._hal.queue.note_gap(self._writer.step)

    def _step(self, effects: Effects, returned: bool) -> None:
        writer, code = self._writer, effects.line.code
        for _ in range(effects.left_before):
            self._leave()
        if effects.entered_before:
            self._objects.release(self._caller)
            self._caller = HalObject("caller", 0, references=1)
            self._enter()
            writer.update_program(function=code.function)
        instruction = self._instruction(effects)
        writer.begin_step(instruction.id)
        self._hal.queue.step, self._hal.queue.origins = writer.step, instruction.origins
        if effects.entered_before:
            self._is_in_call = code.function not in (INITIALIZER, "__deinit")
            if self._is_in_call:
                self._hal.emit(CallBegan(code.function))
        # Keep the operands alive through the step, and show any that no earlier line wrote.
        operands = HalObject("operands", 0, references=1)
        for register, cell in (*effects.operands, *((s, d[1]) for s, d in effects.moves)):
            referent = self._objects.of(cell) if register.view == "ref" else None
            operands.hold(referent)
            if referent and referent.foreign and not cell.written and not register.is_global:
                self._caller.hold(referent)
        for register, cell in effects.operands:
            self._write(register, cell, only_if_new=True)
        if code.callee and not effects.enters:
            self._call(effects, returned)
        elif code.callee or code.op == "vm.return":
            for index, passed in enumerate(effects.operands):
                self._note_truncation(effects, index, f"operand {index}", self._value(*passed))
        elif code.op == "vm.const.ref.rodata" and effects.writes:
            self._name_rodata(code, effects.writes[0][1])
        elif code.op == "vm.list.set.ref" and len(operands.holds) == 2:
            operands.holds[0].hold(operands.holds[1])
        for operand in code.operands:
            emptied = operand.moved or code.op == "vm.discard.refs"
            if emptied and operand.destination is None and operand.register.view == "ref":
                self._write(operand.register, Cell(pointer="null"))
        for source, (destination, cell) in effects.moves:
            if destination.view == "ref":
                self._write(destination, cell)
            else:
                writer.move(source.number, destination.number)
        if effects.enters:
            self._enter()
        elif code.op == "vm.return":
            if len(self._frames) == 1:
                self._finish_call(operands.holds)
            self._leave()
        for register, cell in effects.writes:
            self._write(register, cell)
        self._objects.release(operands)

    def _finish_call(self, results: list[HalObject]) -> None:
        self._hal.queue.run()
        for referent in results:
            self._caller.hold(referent)
            self._hal.mark_result(referent)
        self._end_call(failed=False)

    def _end_call(self, failed: bool) -> None:
        if self._is_in_call:
            self._hal.emit(CallEnded(failed))
        self._is_in_call = False

    def _enter(self) -> None:
        self._frames.append({})
        self._writer.enter()

    def _leave(self) -> None:
        for referent in self._frames.pop().values():
            self._objects.release(referent)
        self._writer.leave()

    def _instruction(self, effects: Effects) -> Instruction:
        code = effects.line.code
        if code not in self._instructions:
            is_import = code.callee is not None and not effects.enters
            callee = code.callee and code.callee.removeprefix(code.module).lstrip(".")
            written = () if code.op == "vm.return" else tuple(r for r, _ in effects.writes)
            located = self._module.origins(code) if self._module else ()
            instruction = self._instructions[code] = Instruction(
                id=len(self._instructions),
                function=code.function,
                offset=code.offset,
                op=code.op,
                text=code.text,
                reads=tuple(register for register, _ in effects.operands),
                writes=code.results if effects.enters else written,
                callee=code.callee if is_import else callee,
                is_import=is_import,
                origins=located or code.origins,
            )
            self._writer.put(instruction)
        return self._instructions[code]

    def _value(self, register: Register, cell: Cell) -> Value:
        if register.view != "ref":
            return decode(register.view, bits_of(register, cell))
        referent = self._objects.of(cell)
        if referent:
            return referent.ref
        return NULL if cell.pointer == "null" else None

    def _write(self, register: Register, cell: Cell, only_if_new: bool = False) -> None:
        value = self._value(register, cell)
        if only_if_new and (value is None or self._writer.state.read(register) == value):
            return
        self._writer.write(register, value, edit=only_if_new)
        if register.view == "ref":
            bank = self._globals if register.is_global else self._frames[-1]
            if referent := self._objects.of(cell):
                referent.references += 1
                if register.is_global:
                    self._hal.mark_stored(referent)
            self._objects.release(bank.get(register))
            bank[register] = referent

    def _name_rodata(self, code: Code, cell: Cell) -> None:
        if match := _RODATA.search(code.text):
            key = (code.module, int(match[1]))
            if key not in self._rodata:
                referent = self._rodata[key] = self._objects.make("bytes")
                referent.size = int(match[2]) if match[2] else None
                if self._module and self._module.instruction(code):
                    referent.data = self._module.rodata(key[1])
            self._objects.assign(cell, self._rodata[key])

    def _call(self, effects: Effects, returned: bool) -> None:
        callee, signature = effects.line.code.callee or "", effects.signature
        slots: Iterable[Slot | None] = signature.arguments if signature else ()
        arguments, given = [], dict[str, Any]()
        for index, (operand, slot) in enumerate(zip(effects.operands, chain(slots, repeat(None)))):
            argument = self._argument(slot.name if slot else f"arg{index}", slot, operand)
            arguments.append(argument)
            register, cell = operand
            given[argument.name] = (
                self._objects.of(cell) if register.view == "ref" else argument.value
            )
            self._note_truncation(effects, index, argument.name, argument.value)
        if signature and self._fits(given, signature.arguments):
            register, cell = effects.writes[0] if effects.writes else (Register("i32", 0), Cell())
            shown = cell.pointer if register.view == "ref" else self._value(register, cell)
            if made := self._hal.call(callee, given, shown, returned):
                self._objects.assign(cell, made)
        slots = chain(signature.results if signature else (), repeat(None))
        results = tuple(
            self._argument(slot.name if slot else f"result{index}", slot, written)
            for index, (written, slot) in enumerate(zip(effects.writes, slots))
        )
        self._writer.put(
            Call(self._writer.step, callee, tuple(arguments), results if returned else None)
        )

    def _note_truncation(self, effects: Effects, index: int, name: str, value: object) -> None:
        line, is_wide = effects.line, effects.operands[index][0].view == "i64"
        if is_wide and isinstance(value, int) and value != value & WORD and line.printed[index]:
            row = (self._writer.step, line.number, line.code.callee or line.code.op, name)
            self._writer.put(Truncation(next(self._truncations), *row, value & WORD, value))

    @staticmethod
    def _fits(given: dict[str, Any], slots: Iterable[Slot]) -> bool:
        """Return whether each object is of the right kind. If not, the call did nothing."""
        pairs = ((given[slot.name], slot.kind) for slot in slots if slot.kind)
        return all(referent is None or referent.kind == kind.kind for referent, kind in pairs)

    def _argument(self, name: str, slot: Slot | None, operand: Cells) -> Argument:
        register, cell = operand
        value = self._value(register, cell)
        text = format_value(value, register.view)
        if register.view == "ref":
            referent = self._objects.of(cell)
            quoted = (
                quote(referent.data, limit=200) if referent and referent.data is not None else None
            )
            return Argument(name, str(register), None if value is None else text, quoted or text)
        if isinstance(value, int) and slot:
            value = cast(int, bits_of(register, cell)) if slot.scalar.unsigned else value
            text = slot.scalar.show(value)
        elif value is None and cell.bits is not None:
            text = f"low word {cell.bits}, high word unknown"
        return Argument(name, str(register), cast(int | float | None, value), text)
