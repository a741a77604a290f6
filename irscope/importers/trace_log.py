"""A log of `--trace_execution`, as the run of a capture."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, count, pairwise, repeat
from pathlib import Path
from typing import Any, cast

from irscope.capture.reader import COLOUR
from irscope.capture.records import Argument, Call, Gap, Instruction, Truncation
from irscope.capture.registers import NULL, Register, Value, decode, format_value
from irscope.capture.writer import CaptureWriter
from irscope.importers.trace.failures import failure_of, status_in
from irscope.importers.trace.gaps import fill_gaps
from irscope.importers.trace.hal import Hal
from irscope.importers.trace.hal_objects import Thing
from irscope.importers.trace.lines import Code, Line, Log
from irscope.importers.trace.shadow import Effects, Shadow
from irscope.importers.trace.traced_module import Companion
from irscope.importers.trace.values import WORD, Cell, Cells, bits_of
from irscope.support.errors import UsageError
from irscope.vm.imports.native import Slot
from irscope.vm.objects import quote

_LOOKAHEAD = 50_000
"""A step is written once this many later ones have had the chance to show its results."""
_RODATA = re.compile(r"rodata (\d{1,9})(?: +// (\d{1,18})b)?")


def import_trace_log(path: Path, writer: CaptureWriter, module: Path | None = None) -> None:
    companion = Companion(module) if module else None
    try:
        with path.open("rb") as file:
            log = Log(COLOUR.sub(b"", line).decode(errors="replace") for line in file)
            last = _Run(writer, companion).write(_effects(log, companion), log)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if last is None:
        raise UsageError(f"{writer.capture.program.path} has no whole line of a trace")
    writer.flush()


def _effects(log: Log, companion: Companion | None) -> Iterator[tuple[Effects, bool]]:
    """Each step, and whether it is the last."""
    shadow, window = Shadow(companion), deque[Effects]()
    lines = fill_gaps(log, companion) if companion else log
    for line, following in pairwise(chain(lines, [None])):
        window.append(shadow.run(cast(Line, line), following))
        if len(window) > _LOOKAHEAD:
            yield window.popleft(), False
    while window:
        yield window.popleft(), not window


class _Run:
    def __init__(self, writer: CaptureWriter, companion: Companion | None) -> None:
        self._writer, self._companion = writer, companion
        self._hal = Hal(writer)
        self._things = self._hal.things
        self._instructions: dict[Code, Instruction] = {}
        self._truncations = count(1)
        self._rodata: dict[tuple[str, int], Thing] = {}
        self._frames: list[dict[Register, Thing | None]] = []
        """The object that each reference register keeps alive."""
        self._globals: dict[Register, Thing | None] = {}
        self._caller = Thing("caller", 0, references=1)
        """Holds the arguments and results of the entry point until the next call."""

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
        return effects

    def _note_gaps(self, lines: Iterable[int]) -> None:
        for line in lines:
            self._writer.put(Gap(line, self._writer.step))
            self._hal.queue.note_gap()

    def _step(self, effects: Effects, returned: bool) -> None:
        writer, code = self._writer, effects.line.code
        for _ in range(effects.left_before):
            self._leave()
        if effects.entered_before:
            self._things.release(self._caller)
            self._caller = Thing("caller", 0, references=1)
            self._enter()
            writer.update_program(function=code.function)
        instruction = self._instruction(effects)
        writer.begin_step(instruction.id)
        self._hal.queue.origins = instruction.origins
        # Keep the operands alive through the step, and show any that no earlier line wrote.
        operands = Thing("operands", 0, references=1)
        for register, cell in (*effects.operands, *((s, d[1]) for s, d in effects.moves)):
            thing = self._things.of(cell) if register.view == "ref" else None
            operands.hold(thing)
            if thing and thing.foreign and not cell.written and not register.is_global:
                self._caller.hold(thing)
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
        self._things.release(operands)

    def _finish_call(self, results: list[Thing]) -> None:
        self._hal.queue.run()
        for thing in results:
            self._caller.hold(thing)
            self._hal.mark_result(thing)

    def _enter(self) -> None:
        self._frames.append({})
        self._writer.enter()

    def _leave(self) -> None:
        for thing in self._frames.pop().values():
            self._things.release(thing)
        self._writer.leave()

    def _instruction(self, effects: Effects) -> Instruction:
        code = effects.line.code
        if code not in self._instructions:
            is_import = code.callee is not None and not effects.enters
            callee = code.callee and code.callee.removeprefix(code.module).lstrip(".")
            written = () if code.op == "vm.return" else tuple(r for r, _ in effects.writes)
            instruction = self._instructions[code] = Instruction(
                *(len(self._instructions), code.function, code.offset, code.op, code.text),
                reads=tuple(register for register, _ in effects.operands),
                writes=code.results if effects.enters else written,
                callee=code.callee if is_import else callee,
                is_import=is_import,
                origins=(self._companion and self._companion.origins(code)) or code.origins,
            )
            self._writer.put(instruction)
        return self._instructions[code]

    def _value(self, register: Register, cell: Cell) -> Value:
        if register.view != "ref":
            return decode(register.view, bits_of(register, cell))
        thing = self._things.of(cell)
        return thing.ref if thing else NULL if cell.pointer == "null" else None

    def _write(self, register: Register, cell: Cell, only_if_new: bool = False) -> None:
        value = self._value(register, cell)
        if only_if_new and (value is None or self._writer.state.read(register) == value):
            return
        self._writer.write(register, value, edit=only_if_new)
        if register.view == "ref":
            bank = self._globals if register.is_global else self._frames[-1]
            if thing := self._things.of(cell):
                thing.references += 1
                if register.is_global:
                    self._hal.mark_stored(thing)
            self._things.release(bank.get(register))
            bank[register] = thing

    def _name_rodata(self, code: Code, cell: Cell) -> None:
        if match := _RODATA.search(code.text):
            key = (code.module, int(match[1]))
            if key not in self._rodata:
                thing = self._rodata[key] = self._things.make("bytes")
                thing.facts["size"] = int(match[2]) if match[2] else None
                if self._companion and self._companion.instruction(code):
                    thing.facts["data"] = self._companion.rodata(key[1])
            self._things.assign(cell, self._rodata[key])

    def _call(self, effects: Effects, returned: bool) -> None:
        callee, signature = effects.line.code.callee or "", effects.signature
        slots: Iterable[Slot | None] = signature.arguments if signature else ()
        arguments, given = [], dict[str, Any]()
        for index, (operand, slot) in enumerate(zip(effects.operands, chain(slots, repeat(None)))):
            argument = self._argument(slot.name if slot else f"arg{index}", slot, operand)
            arguments.append(argument)
            register, cell = operand
            given[argument.name] = (
                self._things.of(cell) if register.view == "ref" else argument.value
            )
            self._note_truncation(effects, index, argument.name, argument.value)
        if signature and self._fits(given, signature.arguments):
            register, cell = effects.writes[0] if effects.writes else (Register("i32", 0), Cell())
            shown = cell.pointer if register.view == "ref" else self._value(register, cell)
            if made := self._hal.call(callee, given, shown, returned):
                self._things.assign(cell, made)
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
        """A call that was given an object of the wrong kind did nothing."""
        things = ((given[slot.name], slot.kind) for slot in slots if slot.kind)
        return all(thing is None or thing.kind == kind.kind for thing, kind in things)

    def _argument(self, name: str, slot: Slot | None, operand: Cells) -> Argument:
        register, cell = operand
        value = self._value(register, cell)
        text = format_value(value, register.view)
        if register.view == "ref":
            thing = self._things.of(cell)
            data = thing.facts.get("data") if thing else None
            shown = (quote(data, limit=200) if data is not None else None) or text
            return Argument(name, str(register), None if value is None else text, shown)
        if isinstance(value, int) and slot:
            value = cast(int, bits_of(register, cell)) if slot.scalar.unsigned else value
            text = slot.scalar.show(value)
        elif value is None and cell.bits is not None:
            text = f"low word {cell.bits}, high word unknown"
        return Argument(name, str(register), cast(int | float | None, value), text)
