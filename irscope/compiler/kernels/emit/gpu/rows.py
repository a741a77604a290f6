"""A team's row: the loops that its members share out, and what its stages leave for one another."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from irscope.compiler.kernels.attributes import Teams
from irscope.compiler.kernels.emit import reductions
from irscope.compiler.kernels.emit.gpu import exchange
from irscope.compiler.kernels.emit.gpu.axes import Axis, Digits, in_memory_order
from irscope.compiler.kernels.emit.gpu.selections import selection_of
from irscope.compiler.kernels.emit.gpu.shared import SharedBuffer
from irscope.compiler.kernels.emit.indices import times
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.memory import View, row_major
from irscope.compiler.kernels.structure import Operand, Stage, stages_of
from irscope.ir.affine import Affine, AffineMap, affine
from irscope.ir.core import Value
from irscope.ir.dialects import flow, memref
from irscope.ir.types import MemRef, element_of
from irscope.targets import Target

_ALIGNMENT = 64


class Row(NamedTuple):
    digits: Digits
    """Its place in the shared loops. A row past the end has the last one's."""
    team: Affine
    member: Affine
    exists: Value | None


def is_held_in_registers(stage: Stage, shared: int) -> bool:
    """Whether it makes one value for each row, which all members then have."""
    if Axis.of(stage, stage.parallels[shared:]).loops:
        return False
    if not stage.reduced:
        return not Axis.of(stage, stage.reductions).loops
    return is_in_any_order(stage) or selection_of(stage) is not None


def is_in_any_order(stage: Stage) -> bool:
    return stage.combiners is not None and all(map(reductions.can_split, stage.combiners))


def own_axis(stage: Stage, shared: int) -> Axis:
    """The loops that the members of a team share out."""
    loops = range(shared, len(stage.extents))
    if stage.reduced and not is_held_in_registers(stage, shared):
        return Axis.of(stage, stage.parallels[shared:])
    if stage.reduced and not is_in_any_order(stage):
        return Axis.of(stage, stage.reductions)
    return Axis.of(stage, in_memory_order(widest_operand(stage), loops))


def widest_operand(stage: Stage) -> Operand:
    """The one whose order in memory matters most: it depends on the most loops."""
    return max((*stage.inputs, *stage.results), key=lambda operand: len(operand.loops))


def temporaries(kernel: flow.Kernel) -> list[tuple[Stage, int]]:
    """The results that a later stage reads from memory."""
    return [
        (stage, number)
        for stage in stages_of(kernel)
        for number in range(len(stage.results))
        if _is_temporary(stage, number, kernel.shared_loops)
    ]


def row_length(stage: Stage, number: int, shared: int) -> int | None:
    """How many elements of a result one row has, if that is known."""
    axis = Axis.of(stage, (loop for loop in stage.results[number].loops if loop >= shared))
    return axis.multiple if axis.is_static else None


def buffers(schedule: Teams, kernel: flow.Kernel, target: Target) -> list[SharedBuffer]:
    found: list[SharedBuffer] = []
    shared = kernel.shared_loops
    for stage in (each for each in stages_of(kernel) if is_held_in_registers(each, shared)):
        for number in stage.reduced:
            element, shuffled = element_of(stage.op.values[number].type), 1
            if is_in_any_order(stage):
                shuffled = exchange.shuffled_members(schedule, element, target)
            found += [buffer for (buffer,) in exchange.buffers(schedule, [element], shuffled)]
    if not schedule.spilled:
        found += [_buffer(schedule, stage, number, shared) for stage, number in temporaries(kernel)]
    return found


class Temporaries:
    def __init__(self, lowering: Lowering, schedule: Teams, row: Row) -> None:
        self.lowering, self.schedule, self.row = lowering, schedule, row
        self._used = self._used_on_host = Affine()
        """Bytes of the transient."""

    def place(self, stage: Stage, number: int) -> View | None:
        """Where later stages will find a result, unless that is in registers or none asks."""
        if not _is_temporary(stage, number, self.lowering.kernel.shared_loops):
            return None
        if self.schedule.spilled:
            outputs = self.lowering.outputs(stage.op.values[number])
            return outputs[0] if outputs else self._in_transient(stage, stage.results[number])
        return self._in_shared_memory(stage, number)

    def finish(self) -> None:
        if self._used != Affine():
            count = len(self.lowering.kernel.body.arguments)
            self.lowering.scratch_bytes = AffineMap(0, (self._used_on_host,), count)

    def _in_shared_memory(self, stage: Stage, number: int) -> View:
        code, shared = self.lowering.code, self.lowering.kernel.shared_loops
        planned = _buffer(self.schedule, stage, number, shared)
        with code.at_entry():
            buffer = code(memref.Alloc, type=MemRef((planned.type.count,), planned.element, True))
        loops = _loops(stage.results[number])
        sizes = [affine(1 if x is None or x < shared else stage.typical_extents[x]) for x in loops]
        strides = (Affine() if size == affine(1) else s for size, s in zip(sizes, row_major(sizes)))
        return View(buffer, tuple(strides), self.row.team * planned.columns)

    def _in_transient(self, stage: Stage, result: Operand) -> View:
        lowering, element = self.lowering, element_of(result.tensor.type)
        extents = [1 if loop is None else stage.extents[loop] for loop in _loops(result)]
        sizes = [lowering.size(extent) for extent in extents]
        on_host = filter(None, map(lowering.on_host, extents))
        start = self._used // element.bytes
        self._used += _aligned(reduce(times, sizes, affine(element.bytes)))
        self._used_on_host += _aligned(reduce(Affine.__mul__, on_host, affine(element.bytes)))
        length = lowering.indices.scalar(self._used // element.bytes)
        binding, type = lowering.kernel.bindings, MemRef((None,), element)
        buffer = lowering.code(flow.Buffer, length, binding=binding, type=type)
        return View(buffer, row_major(sizes), start)


def _is_temporary(stage: Stage, number: int, shared: int) -> bool:
    is_read = not all(isinstance(user, flow.Write) for user in stage.op.values[number].users)
    is_one_value = number in stage.reduced or not stage.reduced
    return is_read and not (is_one_value and is_held_in_registers(stage, shared))


def _buffer(schedule: Teams, stage: Stage, number: int, shared: int) -> SharedBuffer:
    length = row_length(stage, number, shared)
    assert length is not None, "a row of unknown length must be spilled"
    teams = schedule.threads // schedule.team
    return SharedBuffer(element_of(stage.op.values[number].type), teams, max(length, 1))


def _loops(result: Operand) -> Sequence[int | None]:
    return [axis.dim for axis in result.indexing.results]


def _aligned(size: Affine) -> Affine:
    return size.ceildiv(_ALIGNMENT) * _ALIGNMENT
