"""A thread group's row: the loops that its lanes share, and the temporaries between fused ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from irscope.compiler.kernels.attributes import ThreadGroups
from irscope.compiler.kernels.emit import reductions
from irscope.compiler.kernels.emit.gpu import exchange
from irscope.compiler.kernels.emit.gpu.axes import Axis, Digits, in_memory_order
from irscope.compiler.kernels.emit.gpu.selections import selection_of
from irscope.compiler.kernels.emit.gpu.shared import SharedBuffer
from irscope.compiler.kernels.emit.indices import times
from irscope.compiler.kernels.emit.lowering import Lowering
from irscope.compiler.kernels.emit.memory import View, row_major
from irscope.compiler.kernels.structure import FusedOp, Operand, fused_ops_of
from irscope.ir.affine import Affine, AffineMap, affine
from irscope.ir.core import Value
from irscope.ir.dialects import flow, memref
from irscope.ir.types import MemRef, element_of
from irscope.targets import Target

_ALIGNMENT = 64


class Row(NamedTuple):
    digits: Digits
    """Its place in the shared loops. A row past the end has the last one's."""
    group: Affine
    lane: Affine
    exists: Value | None


def is_held_in_registers(fused: FusedOp, shared: int) -> bool:
    """Return whether the op makes one value for each row, which all lanes then have."""
    if Axis.of(fused, fused.parallels[shared:]).loops:
        return False
    if not fused.reduced:
        return not Axis.of(fused, fused.reductions).loops
    return is_in_any_order(fused) or selection_of(fused) is not None


def is_in_any_order(fused: FusedOp) -> bool:
    return fused.combiners is not None and all(map(reductions.can_split, fused.combiners))


def own_axis(fused: FusedOp, shared: int) -> Axis:
    """Return the loops that the lanes of a thread group share out."""
    loops = range(shared, len(fused.extents))
    if fused.reduced and not is_held_in_registers(fused, shared):
        return Axis.of(fused, fused.parallels[shared:])
    if fused.reduced and not is_in_any_order(fused):
        return Axis.of(fused, fused.reductions)
    return Axis.of(fused, in_memory_order(widest_operand(fused), loops))


def widest_operand(fused: FusedOp) -> Operand:
    """Return the operand that depends on the most loops, whose order in memory matters most."""
    return max((*fused.inputs, *fused.results), key=lambda operand: len(operand.loops))


def temporaries(kernel: flow.Kernel) -> list[tuple[FusedOp, int]]:
    """Return the results that a later fused op reads from memory."""
    return [
        (fused, number)
        for fused in fused_ops_of(kernel)
        for number in range(len(fused.results))
        if _is_temporary(fused, number, kernel.shared_loops)
    ]


def row_length(fused: FusedOp, number: int, shared: int) -> int | None:
    """Return how many elements of a result one row has, if that is known."""
    axis = Axis.of(fused, (loop for loop in fused.results[number].loops if loop >= shared))
    return axis.multiple if axis.is_static else None


def buffers(schedule: ThreadGroups, kernel: flow.Kernel, target: Target) -> list[SharedBuffer]:
    found: list[SharedBuffer] = []
    shared = kernel.shared_loops
    for fused in (each for each in fused_ops_of(kernel) if is_held_in_registers(each, shared)):
        for number in fused.reduced:
            element, shuffled = element_of(fused.op.values[number].type), 1
            if is_in_any_order(fused):
                shuffled = exchange.shuffled_lanes(schedule, element, target)
            found += [buffer for (buffer,) in exchange.buffers(schedule, [element], shuffled)]
    if not schedule.spilled:
        found += [_buffer(schedule, fused, number, shared) for fused, number in temporaries(kernel)]
    return found


class Temporaries:
    def __init__(self, lowering: Lowering, schedule: ThreadGroups, row: Row) -> None:
        self.lowering, self.schedule, self.row = lowering, schedule, row
        self._used = self._used_on_host = Affine()
        """Bytes of the transient."""

    def place(self, fused: FusedOp, number: int) -> View | None:
        """Return where later fused ops will find a result, unless that is in registers or none
        asks.
        """
        if not _is_temporary(fused, number, self.lowering.kernel.shared_loops):
            return None
        if self.schedule.spilled:
            outputs = self.lowering.outputs(fused.op.values[number])
            return outputs[0] if outputs else self._in_transient(fused, fused.results[number])
        return self._in_shared_memory(fused, number)

    def finish(self) -> None:
        if self._used != Affine():
            count = len(self.lowering.kernel.body.arguments)
            self.lowering.scratch_bytes = AffineMap(0, (self._used_on_host,), count)

    def _in_shared_memory(self, fused: FusedOp, number: int) -> View:
        code, shared = self.lowering.code, self.lowering.kernel.shared_loops
        planned = _buffer(self.schedule, fused, number, shared)
        with code.at_entry():
            buffer = code(memref.Alloc, type=MemRef((planned.type.count,), planned.element, True))
        loops = _loops(fused.results[number])
        sizes = [affine(1 if x is None or x < shared else fused.typical_extents[x]) for x in loops]
        strides = (Affine() if size == affine(1) else s for size, s in zip(sizes, row_major(sizes)))
        return View(buffer, tuple(strides), self.row.group * planned.columns)

    def _in_transient(self, fused: FusedOp, result: Operand) -> View:
        lowering, element = self.lowering, element_of(result.tensor.type)
        extents = [1 if loop is None else fused.extents[loop] for loop in _loops(result)]
        sizes = [lowering.size(extent) for extent in extents]
        on_host = filter(None, map(lowering.on_host, extents))
        start = self._used // element.bytes
        self._used += _aligned(reduce(times, sizes, affine(element.bytes)))
        self._used_on_host += _aligned(reduce(Affine.__mul__, on_host, affine(element.bytes)))
        length = lowering.indices.scalar(self._used // element.bytes)
        binding, type = lowering.kernel.bindings, MemRef((None,), element)
        buffer = lowering.code(flow.Buffer, length, binding=binding, type=type)
        return View(buffer, row_major(sizes), start)


def _is_temporary(fused: FusedOp, number: int, shared: int) -> bool:
    is_read = not all(isinstance(user, flow.Write) for user in fused.op.values[number].users)
    is_one_value = number in fused.reduced or not fused.reduced
    return is_read and not (is_one_value and is_held_in_registers(fused, shared))


def _buffer(schedule: ThreadGroups, fused: FusedOp, number: int, shared: int) -> SharedBuffer:
    length = row_length(fused, number, shared)
    assert length is not None, "a row of unknown length must be spilled"
    groups = schedule.threads // schedule.group_size
    return SharedBuffer(element_of(fused.op.values[number].type), groups, max(length, 1))


def _loops(result: Operand) -> Sequence[int | None]:
    return [axis.dim for axis in result.indexing.results]


def _aligned(size: Affine) -> Affine:
    return size.ceildiv(_ALIGNMENT) * _ALIGNMENT
