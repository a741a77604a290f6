"""One position in a run, with all that expressions and breakpoints can see there."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from irscope.capture.formulas import input_dimensions
from irscope.capture.reader import Capture
from irscope.capture.records import Argument, Buffer, Dispatch, Fence, Instruction, Kernel
from irscope.capture.registers import Register
from irscope.capture.state import VmState
from irscope.debugger.source_runs import FindValue
from irscope.debugger.stops import Position
from irscope.support.formulas import evaluate

ReadAt = Callable[[str, int, int, Position], bytes]


class Scope(Protocol):
    """The names within a kernel, which hide those of the program."""

    def names(self) -> list[str]: ...

    def find(self, name: str) -> Any:
        """Return the value of `shared0` or `%12`, or None if there is no such name."""


class Timeline(NamedTuple):
    capture: Capture
    read: ReadAt
    find_value: FindValue | None = None
    """Gives the source's values that memory does not hold, if the program can be run again."""

    def at(self, position: Position, frame: int = 0) -> "ProgramState":
        return ProgramState(self, position, self.capture.state(position.step), frame)

    def states(
        self, start: int, end: int, wanted: Callable[[VmState], bool]
    ) -> Iterator["ProgramState"]:
        """Yield each dispatch in the range and each `wanted` step, valid until the next is."""
        end, dispatch_step = min(end, self.capture.step_count), self._next_dispatch_step(start)
        for state in self.capture.step_log.states(start):
            if (step := state.step) >= end:
                return
            if wanted(state):
                yield ProgramState(self, Position(step), state)
            if step == dispatch_step:
                for dispatch in self.capture.select(Dispatch, "WHERE ran_at = ? ORDER BY 1", step):
                    yield ProgramState(self, Position(step, dispatch.index), state)
                    if dispatch.finished:
                        yield ProgramState(self, Position(step, dispatch.index, done=True), state)
                dispatch_step = self._next_dispatch_step(step + 1)

    def _next_dispatch_step(self, start: int) -> int | None:
        sql = "SELECT min(ran_at) FROM dispatches WHERE ran_at >= ?"
        step: int | None = self.capture.query(sql, start)[0][0]
        return step


class ProgramState(Struct, dict=True):
    timeline: Timeline
    position: Position
    vm: VmState
    frame: int = 0
    """The frame whose registers are meant; 0 is the innermost."""
    notes: list[str] = []
    """What the user must know to trust the values that have been evaluated here."""
    scope: Scope | None = None

    @property
    def capture(self) -> Capture:
        return self.timeline.capture

    def only_memory(self) -> "ProgramState":
        """Return the state in which a source value stands for its bytes, to set or watch them."""
        return replace(self, timeline=self.timeline._replace(find_value=None))

    def without_notes(self) -> "ProgramState":
        return replace(self, notes=[])

    @property
    def instruction(self) -> Instruction | None:
        if self.frame >= len(self.vm.frames):
            return None
        return self.capture.instruction(self.vm.frames[-1 - self.frame].instruction)

    @cached_property
    def call(self) -> int:
        """The number of the call that `input0` and `result0` belong to."""
        return self.capture.call_at(self.position.step)

    @cached_property
    def dispatch(self) -> Dispatch | None:
        index = self.position.dispatch
        return None if index is None else self.capture.get(Dispatch, index)

    @cached_property
    def binding_types(self) -> list[str]:
        """As `8x3xf32`, with a `?` for a size that the inputs do not tell."""
        tensors = self.dispatch.info.bindings if self.dispatch and self.dispatch.info else ()
        if not any("?" in tensor.type for tensor in tensors):
            return [tensor.type for tensor in tensors]
        known, types = input_dimensions(self.capture, self.call), []
        for tensor in tensors:
            words = tensor.type.removeprefix("tensor<").removesuffix(">").split("x")
            for axis, formula in enumerate(tensor.shape[: len(words) - 1]):
                size = evaluate(formula, known)
                words[axis] = words[axis] if size is None else str(size)
            types.append("x".join(words))
        return types

    @cached_property
    def global_names(self) -> dict[str, str]:
        return self.capture.global_names()

    def name_of(self, register: Register) -> str:
        """Return a global's name in the program, if that is known, or else the register's own."""
        return self.global_names.get(str(register), str(register))

    def global_named(self, name: str) -> Register | None:
        places = (place for place, each in self.global_names.items() if each == name)
        return Register.parse(next(places, ""))

    def is_uncomputed(self, binding: int) -> bool:
        """Whether the dispatch is about to write that binding without regard to what it holds."""
        info = self.dispatch.info if self.dispatch and not self.position.done else None
        if info is None or binding not in info.written:
            return False
        if info.kept is not None:
            return binding not in info.kept
        kernel = self.capture.get(Kernel, info.kernel)
        return kernel is not None and binding not in kernel.info.kept

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        if self.frame or self.dispatch:
            return {}
        return {argument.name: argument for argument in self.capture.arguments(self.vm)}

    def read(self, source: str, offset: int, length: int, at: Position | None = None) -> bytes:
        return self.timeline.read(source, offset, length, at or self.position)

    def has_passed(self, step: int | None) -> bool:
        return step is not None and step < self.position.step

    def is_live(self, buffer: Buffer) -> bool:
        if buffer.refused:
            return False
        if self.dispatch is None:
            return self.has_passed(buffer.allocated_at) and not self.has_passed(buffer.freed_at)
        freed = buffer.freed_order is not None and buffer.freed_order < self.dispatch.order
        return buffer.allocated_order < self.dispatch.order and not freed

    def fence_state(self, fence: Fence) -> str | None:
        """Return `pending`, `signalled` or `failed`, or None before the fence is made."""
        if not self.has_passed(fence.created_at):
            return None
        reached = self.has_passed(fence.signalled_at)
        if self.dispatch and fence.signalled_at == self.position.step:
            reached = fence.signalled_order < self.dispatch.order
        if not reached:
            return "pending"
        return "failed" if fence.failed else "signalled"
