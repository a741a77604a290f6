"""Dispatches, and scalar code on buffers. A kernel that has its threads goes to the emulator."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from irscope.compiler.cleanup.evaluation import value_of
from irscope.emulator import Fault, Kernel, KernelIr, Launch, emulate
from irscope.evaluator.frame import Frame, as_bytes, from_bytes, rule
from irscope.evaluator.tensors import write_window
from irscope.ir.core import Op
from irscope.ir.dialects import flow, memref, tensor
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.targets import find_target

if TYPE_CHECKING:
    from irscope.evaluator.program import Reference


class Memory(NamedTuple):
    """A `memref`. The first axis of `copies` tells apart those of the points that run together."""

    copies: Array
    owner: Array

    @staticmethod
    def shared_by_all(array: Array) -> "Memory":
        return Memory(array[None], np.zeros((), np.int64))

    def load(self, frame: Frame, op: Op, indices: Sequence[Array]) -> Array:
        position = frame.checked(op, indices, self.copies.shape[1:])
        held = self.copies[self.owner, *position] if self.copies.size else np.zeros(())
        return frame.held(held, op.result.type)

    def store(self, frame: Frame, op: Op, indices: Sequence[Array], value: Array) -> None:
        position = frame.checked(op, indices, self.copies.shape[1:])
        parts = [frame.among(np.asarray(True)), value, self.owner, *position]
        active, value, *where = np.broadcast_arrays(*parts)
        self.copies[tuple(index[active] for index in where)] = value[active]


def launch(
    program: "Reference", kernel: flow.Kernel, arguments: Sequence[Array], bindings: Sequence[Array]
) -> None:
    frame = Frame(program, is_host=False, bindings=bindings)
    given = [frame.held(value, each.type) for value, each in zip(arguments, kernel.body.arguments)]
    if not kernel.workgroup_count or kernel.walk(flow.Write):
        frame.run(kernel.body, given)
        return
    if kernel.scratch_bytes:
        size = int(value_of(kernel.scratch_bytes.results[0], (), given))
        bindings = [*bindings[: kernel.bindings - 1], np.zeros(size, np.uint8)]
    x, y, z = (int(value_of(axis, (), given)) for axis in kernel.workgroup_count.results)
    threaded = Kernel(KernelIr.of(kernel, program.target or find_target("host")))
    emulate(threaded, Launch((x, y, z), _words(given), bindings))


def _words(arguments: Sequence[Array]) -> list[int]:
    """Return the constants that carry the arguments. Each takes one, or two if it has 64 bits."""
    parts = (np.atleast_1d(each).view(np.uint8) for each in arguments)
    padded = (np.pad(data, (0, -data.size % 4)) for data in parts)
    return [int(word) for data in padded for word in data.view(np.uint32)]


@rule(flow.Dispatch)
def _dispatch(frame: Frame, op: flow.Dispatch, *_: Array) -> list[Array]:
    kernel = frame.program.symbols[op.kernel]
    assert isinstance(kernel, flow.Kernel)
    bindings = [as_bytes(frame.values[value], value.type) for value in op.inputs]
    shapes = [frame.sizes(op, op.output_sizes(value)) for value in op.outputs]
    for value, shape, number in zip(op.outputs, shapes, op.output_bindings()):
        if number < len(op.inputs):
            bindings[number] = bindings[number].copy()
        else:
            bindings.append(np.zeros(math.prod(shape) * value.tensor.element.bytes, np.uint8))
    launch(frame.program, kernel, frame.read(op.arguments), bindings)
    return [
        frame.held(from_bytes(op, bindings[number], value.type, shape), value.type)
        for value, shape, number in zip(op.outputs, shapes, op.output_bindings())
    ]


@rule(flow.DispatchRegion)
def _region(frame: Frame, op: flow.DispatchRegion) -> list[Array]:
    return frame.run(op.body)


@rule(flow.Looped)
def _looped(frame: Frame, op: flow.Looped, *targets: Array) -> list[Array]:
    results = [target.copy() for target in targets]
    replace(frame, is_host=False).run(op.body, map(Memory.shared_by_all, results))
    return results


@rule(flow.Read)
def _read(frame: Frame, op: flow.Read, *_: Array) -> Array:
    type = op.output.type
    held = from_bytes(op, frame.bindings[op.binding], type, frame.sizes(op, op.sizes))
    # A tensor is a value: it keeps its elements when the kernel writes over its binding.
    return frame.held(held.copy(), type)


@rule(flow.Write)
def _write(frame: Frame, op: flow.Write, value: Array, *_: Array) -> None:
    offsets, strides, shape = map(frame.integers, op.window or ((), (), value.shape))
    whole = from_bytes(op, frame.bindings[op.binding], op.value.type, shape)
    if op.border is not None:
        whole[...] = frame.held(op.border.value, op.border.type)
    if op.window:
        write_window(frame, op, whole, value, offsets, strides)
    else:
        whole[...] = value


@rule(flow.Buffer)
def _buffer(frame: Frame, op: flow.Buffer, *_: Array) -> Memory:
    type, data = op.buffer.memref, frame.bindings[op.binding]
    shape = frame.sizes(op, tensor.mixed(type.shape, op.dynamic_sizes))
    return Memory.shared_by_all(from_bytes(op, data, type, shape))


@rule(flow.Check)
def _check(frame: Frame, op: flow.Check, holds: Array, *_: Any) -> None:
    if frame.among(~holds).any():
        raise Fault(op, "an assertion in a kernel failed")


@rule(memref.Allocation)
def _allocate(frame: Frame, op: memref.Allocation, *_: Array) -> Memory:
    type = op.buffer.memref
    owner = frame.thread
    if frame.position:
        extents = [counter.size for counter in frame.position]
        owner = np.arange(math.prod(extents)).reshape(extents)
    shape = frame.sizes(op, tensor.mixed(type.shape, op.dynamic_sizes))
    return Memory(np.zeros((int(owner.max()) + 1, *shape), numpy_type(type.element)), owner)


@rule(memref.Load)
def _load(frame: Frame, op: memref.Load, memory: Memory, *indices: Array) -> Array:
    return memory.load(frame, op, indices)


@rule(memref.Store)
def _store(frame: Frame, op: memref.Store, value: Array, memory: Memory, *indices: Array) -> None:
    memory.store(frame, op, indices, value)
