"""Lays each constant operand of a contraction out in the order that its kernel will read it."""

import math
from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from irscope.compiler.kernels.attributes import LoopSchedule
from irscope.compiler.kernels.schedule.cpu_loops import LoopPlanner
from irscope.compiler.kernels.structure import (
    PACKED,
    FusedOp,
    Operand,
    fused_ops_of,
    kernels_of,
    writes_of,
)
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import Affine, AffineMap, dim
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_dead
from irscope.ir.elements import Array, Elements
from irscope.ir.kinds import INTS
from irscope.ir.rewriter import Rewriter
from irscope.targets import Target


class Panels(Struct, frozen=True):
    """An operand cut into panels, each as wide as a register tile and as long as the reduction."""

    loops: tuple[int, ...]
    """The loops that the operand depends on, from the outermost."""
    extents: tuple[int, ...]
    strides: tuple[int, ...]
    """Each loop's stride in the elements before they are packed."""
    offset: int
    along: int
    """Which of `loops` is cut."""
    width: int
    paired: bool
    """Each two steps of the last loop lie side by side."""

    @staticmethod
    def of(fused: FusedOp, operand: Operand, schedule: LoopSchedule) -> "Panels":
        flat, along = _flat(operand), schedule.vectorize
        loops = sorted(operand.loops, key=lambda x: (x in fused.reductions, x == along, x))
        extents = tuple(fused.typical_extents[loop] for loop in loops)
        strides = tuple(flat.stride(loop) or 0 for loop in loops)
        cut, paired = loops.index(along), schedule.pairs and loops[-1] == fused.reductions[-1]
        return Panels(
            tuple(loops), extents, strides, flat.constant, cut, schedule.step(along), paired
        )

    @property
    def shape(self) -> tuple[int, ...]:
        outer = list(self.extents)
        outer[self.along] = -(-outer[self.along] // self.width)
        if self.paired:
            return *outer[:-1], outer[-1] // 2, self.width, 2
        return *outer, self.width

    def indexing(self, loop_count: int) -> AffineMap:
        axes: list[Affine] = [dim(loop) for loop in self.loops]
        cut = axes[self.along]
        axes[self.along] = cut // self.width
        if self.paired:
            return AffineMap(
                loop_count, (*axes[:-1], axes[-1] // 2, cut % self.width, axes[-1] % 2)
            )
        return AffineMap(loop_count, (*axes, cut % self.width))

    def install(self, fused: FusedOp, operand: Operand, free: list[int], rw: Rewriter) -> None:
        """Have the fused op read that operand as these panels."""
        op, number = fused.op, operand.argument.index
        maps = [*op.maps[:number], self.indexing(op.loop_count), *op.maps[number + 1 :]]
        rw.retype(operand.tensor, operand.tensor.tensor.with_shape(self.shape))
        op.attributes[PACKED] = INTS.encode(tuple(free))
        rw.update(op, maps=maps, windows=[each for each in op.windows if each != number])

    def pack(self, weights: Elements) -> Array:
        flat = np.ascontiguousarray(weights.read()).reshape(-1)[self.offset :]
        steps = [stride * flat.itemsize for stride in self.strides]
        source = np.lib.stride_tricks.as_strided(flat, self.extents, steps, writeable=False)
        packed = np.zeros(self.shape, flat.dtype)
        columns = np.moveaxis(source, self.along, -1)
        panels = packed
        if self.paired:
            columns = columns.reshape(*columns.shape[:-2], -1, 2, columns.shape[-1])
            panels = packed.swapaxes(-1, -2)
        for number, panel in enumerate(np.moveaxis(panels, self.along, 0)):
            part = columns[..., number * self.width : (number + 1) * self.width]
            panel[..., : part.shape[-1]] = part
        return packed


_Packed = dict[tuple[Elements, Panels], Elements]


class PackWeights(Pass, name="pack-weights", optional=True):
    """Do at compile time the copying that a CPU's matrix multiplication would do in each call."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        if self.target.is_gpu:
            return
        planner, packed = Planner(self.target), _Packed()
        for fused, callers in contractions(module):
            _pack(fused, callers, planner, packed, rw)


def contractions(module: Module) -> Iterator[tuple[FusedOp, list[flow.Dispatch]]]:
    """Yield each contraction with the dispatches of its kernel."""
    callers: dict[str, list[flow.Dispatch]] = {}
    for dispatch in module.walk(flow.Dispatch):
        callers.setdefault(dispatch.kernel, []).append(dispatch)
    for kernel in kernels_of(module):
        for fused in fused_ops_of(kernel):
            if fused.is_contraction and kernel.name in callers and not kernel.is_attention:
                yield fused, callers[kernel.name]


class Planner:
    """Tells the loop schedule that a fused op will get once some of its inputs are packed."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._schedules: dict[Hashable, LoopSchedule] = {}

    def plan(self, fused: FusedOp, free: list[int]) -> LoopSchedule:
        """Return the best loop schedule, from a cache.

        Equal kernels are not merged yet, and a model's layers repeat.
        """
        types = (value.type for value in fused.op.operands)
        key = fused.op.maps, *types, *free, bool(writes_of(fused.op.result))
        if key not in self._schedules:
            self._schedules[key] = LoopPlanner(
                fused, self._target, fused.likely_extents, free
            ).best()
        return self._schedules[key]


def _pack(
    fused: FusedOp, callers: list[flow.Dispatch], planner: Planner, packed: _Packed, rw: Rewriter
) -> None:
    free = [n for n, each in enumerate(fused.inputs) if _is_weights(fused, each, callers)]
    if not free:
        return
    schedule = planner.plan(fused, free)
    along = schedule.vectorize
    chosen = [fused.inputs[n] for n in free if along in fused.inputs[n].loops]
    if along in fused.reductions:
        chosen = [each for each in chosen if each.stride(along, schedule.lanes) != 1]
    for operand in chosen:
        panels = Panels.of(fused, operand, schedule)
        read, type = operand.tensor.owner, operand.tensor.tensor.with_shape(panels.shape)
        assert isinstance(read, flow.Read)
        for dispatch in callers:
            weights = _weights(dispatch.inputs[read.binding])
            assert weights is not None
            name = weights.name and f"{weights.name}_packed"
            made = Elements(type, partial(panels.pack, weights), name)
            _replace_input(dispatch, read.binding, packed.setdefault((weights, panels), made), rw)
        panels.install(fused, operand, free, rw)


def _weights(value: Value) -> Elements | None:
    while isinstance(value.owner, flow.Reshape):
        if value.owner.source.tensor.element is not value.tensor.element:
            return None
        value = value.owner.source
    held = value.owner.value if isinstance(value.owner, arith.Constant) else None
    return held if isinstance(held, Elements) and held.has_data else None


def _is_weights(fused: FusedOp, operand: Operand, callers: list[flow.Dispatch]) -> bool:
    read = operand.tensor.owner
    return (
        isinstance(read, flow.Read)
        and all(_weights(dispatch.inputs[read.binding]) for dispatch in callers)
        and is_packable(fused, operand)
    )


def is_packable(fused: FusedOp, operand: Operand) -> bool:
    read, shape = operand.tensor.owner, operand.tensor.tensor
    if not isinstance(read, flow.Read) or sum(operand.tensor.users.values()) > 1:
        return False
    others = (op for op in read.block.ops if op is not read)
    if any(getattr(op, "binding", None) == read.binding for op in others):
        return False
    extents = [fused.extents[loop] for loop in operand.loops]
    if not shape.is_static or not all(isinstance(extent, int) and extent for extent in extents):
        return False
    flat = _flat(operand)
    return (
        all(flat.stride(loop) is not None and (flat.stride(loop) or 0) >= 0 for loop in flat.dims)
        and math.prod(fused.typical_extents[loop] for loop in operand.loops) <= shape.count
    )


def _flat(operand: Operand) -> Affine:
    flat = Affine()
    for size, axis in zip(operand.tensor.tensor.static_shape, operand.indexing.results):
        flat = flat * size + axis
    return flat


def _replace_input(dispatch: flow.Dispatch, number: int, weights: Elements, rw: Rewriter) -> None:
    inputs = list(dispatch.inputs)
    unused = inputs[number].owner
    assert isinstance(unused, arith.Constant | flow.Reshape)
    inputs[number] = rw.before(unused).constant(weights)
    rw.update(dispatch, inputs=inputs)
    _erase_if_unused(unused, rw)


def _erase_if_unused(op: Op, rw: Rewriter) -> None:
    if is_dead(op):
        source = op.operands[0].owner if op.operands else None
        rw.erase(op)
        if isinstance(source, Op):
            _erase_if_unused(source, rw)
