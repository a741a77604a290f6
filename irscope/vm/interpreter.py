"""Runs functions: the stack of frames, and the instructions that change it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from irscope.vm import imports
from irscope.vm.frame import Frame, Step
from irscope.vm.hal.runtime import Runtime
from irscope.vm.import_calls import import_step
from irscope.vm.isa import Callee, Instruction, decode
from irscope.vm.status import Status, Trap
from irscope.vm.steps import behaviour_step, branch_step, indices_of, moved, reporting

_MAX_DEPTH = 4096
_OTHER_FRAME = -1
"""What a step returns after a call or a return."""


class Interpreter:
    def __init__(self, runtime: Runtime, decoded: Sequence[list[Instruction]]) -> None:
        self._runtime = runtime
        self._state = runtime.state
        self._module = runtime.state.module
        self._code = dict(enumerate(decoded))
        self._spare: list[list[Frame]] = [[] for _ in self._module.functions]
        self._continuations: list[int] = []
        """For each caller, where it goes on."""
        self._results: list[Any] = []
        self.frames: list[Frame] = []
        """The outermost first. After a failure they stay until `unwind`."""

    def run(self, ordinal: int, arguments: Sequence[Any]) -> list[Any]:
        """Call a function. The caller holds its arguments meanwhile, so they count in the peak."""
        frame = self._new_frame(ordinal)
        for register, value in zip(frame.arguments, arguments):
            frame.write(register, value)
        self._enter(frame)
        observer = self._state.observer
        run_frame = observer.run_frame if observer else self._run_frame
        while self.frames:
            run_frame(self.frames[-1])
        results, self._results = self._results, []
        return results

    def unwind(self) -> None:
        self._continuations.clear()
        while self.frames:
            self._leave()

    def global_views(self) -> dict[int, str]:
        """Return the type of each primitive global, by its offset.

        Only the code that uses it tells.
        """
        return {
            instruction.operands["variable"]: view
            for ordinal in range(len(self._module.functions))
            for instruction in self._code_of(ordinal)
            if instruction.global_name and (view := instruction.mnemonic[-3:]) != "ref"
        }

    def _code_of(self, ordinal: int) -> list[Instruction]:
        if ordinal not in self._code:
            self._code[ordinal] = decode(self._module, self._module.functions[ordinal])
        return self._code[ordinal]

    def _run_frame(self, frame: Frame) -> None:
        steps, position = frame.steps, frame.position
        try:
            while position >= 0:
                position = steps[position]()
        except BaseException:
            frame.position = max(position, 0)
            raise

    def _new_frame(self, ordinal: int) -> Frame:
        if self._spare[ordinal]:
            return self._spare[ordinal].pop()
        frame = Frame(self._module.functions[ordinal], ordinal, self._code_of(ordinal))
        blocks = {each.offset - 1: at for at, each in enumerate(frame.code) if each.starts_block}

        def bind_and_run(position: int) -> int:
            step = frame.steps[position] = self._bind(frame, position, blocks)
            return step()

        frame.steps = [partial(bind_and_run, position) for position in range(len(frame.code))]
        return frame

    def _enter(self, frame: Frame) -> None:
        frame.position = 0
        self.frames.append(frame)
        if self._state.observer:
            self._state.observer.frame_entered(frame)

    def _leave(self) -> None:
        frame = self.frames[-1]
        frame.clear()
        self.frames.pop()
        self._spare[frame.ordinal].append(frame)
        if self._state.observer:
            self._state.observer.frame_left(frame)

    def _bind(self, frame: Frame, position: int, blocks: Mapping[int, int]) -> Step:
        state, instruction = self._state, frame.code[position]
        operands = instruction.operands
        following = blocks[operands["resume"].target] if "resume" in operands else position + 1
        if instruction.row.behaviour:
            return behaviour_step(state, frame, instruction, following)
        if callee := instruction.callee:
            if not callee.imported:
                return self._call_step(frame, position, callee, following)
            if native := imports.find(callee.name, callee.convention):
                return import_step(self._runtime, frame, instruction, native, following)
            return _missing_step(callee)
        if instruction.branches:
            return branch_step(state, frame, instruction, blocks)
        if instruction.mnemonic == "vm.return":
            return self._return_step(frame, instruction)
        if instruction.mnemonic == "vm.fail":
            return _fail_step(frame, instruction)
        return self._minor_step(frame, instruction, following)

    def _call_step(self, frame: Frame, position: int, callee: Callee, following: int) -> Step:
        operands = frame.code[position].reads
        sources = [frame.cell(register, bits=True) for register in operands]
        emptied = moved(operands)
        observer = self._state.observer

        def step() -> int:
            if len(self.frames) == _MAX_DEPTH:
                raise Trap(Status.RESOURCE_EXHAUSTED, f"calls are nested {_MAX_DEPTH} deep")
            inner = self._new_frame(callee.ordinal)
            _copy(inner, inner.arguments, [bank[index] for bank, index in sources])
            for number in emptied:
                frame.refs[number] = None
            if observer and emptied:
                observer.wrote(frame, (), emptied)
            frame.position = position
            self._continuations.append(following)
            self._enter(inner)
            return _OTHER_FRAME

        return step

    def _return_step(self, frame: Frame, instruction: Instruction) -> Step:
        sources = [frame.cell(register, bits=True) for register in instruction.reads]
        observer = self._state.observer

        def step() -> int:
            if len(self.frames) == 1:
                self._results = [frame.read(register) for register in instruction.reads]
                self._leave()
                return _OTHER_FRAME
            values = [bank[index] for bank, index in sources]
            self._leave()
            caller = self.frames[-1]
            results = caller.instruction.operands["results"]
            _copy(caller, results, values)
            if observer and results:
                observer.wrote(caller, *indices_of(results, ()))
            caller.position = self._continuations.pop()
            return _OTHER_FRAME

        return step

    def _minor_step(self, frame: Frame, instruction: Instruction, following: int) -> Step:
        """Bind `vm.import.resolved`, `vm.discard.refs`, and the two that print only in debug
        builds.
        """
        operands = instruction.operands
        discarded = [each.number for each in operands.get("discarded", ()) if each.is_ref]
        emptied = discarded or moved(instruction.reads)
        asked = operands.get("function")
        resolved = asked is not None and imports.find(asked.name, asked.convention) is not None

        def step() -> int:
            for number in emptied:
                frame.refs[number] = None
            if asked:
                frame.write(operands["result"], resolved)
            return following

        return reporting(step, self._state, frame, instruction.writes, emptied)


def _copy(frame: Frame, registers: Sequence[Any], values: Sequence[Any]) -> None:
    for register, value in zip(registers, values):
        bank, index = frame.cell(register, bits=True)
        bank[index] = value


def _missing_step(callee: Callee) -> Step:
    def step() -> int:
        message = f"irscope has no import {callee.name} with the convention {callee.convention}"
        raise Trap(Status.NOT_FOUND, message)

    return step


def _fail_step(frame: Frame, instruction: Instruction) -> Step:
    def step() -> int:
        # It ends its block, so with a status of 0 there would be nowhere to go on.
        status = Status(frame.read(instruction.operands["status"])) or Status.UNKNOWN
        message = instruction.operands["message"] or f"the program failed with {status.name}"
        raise Trap(status, message, rule="assertion-failed")

    return step
