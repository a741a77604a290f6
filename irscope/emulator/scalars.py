"""Constants, a thread's place in its launch, and index arithmetic."""

import math
from functools import reduce
from typing import Any

import numpy as np

from irscope.compiler.cleanup.evaluation import value_of
from irscope.emulator.faults import place_of, unsupported
from irscope.emulator.machine import Emulator, merged, rule
from irscope.ir.core import Op
from irscope.ir.dialects import affine, arith, flow, gpu
from irscope.ir.dialects.codegen import KernelOp
from irscope.ir.dialects.tensor import mixed
from irscope.ir.elements import Array, Elements
from irscope.ir.numbers import numpy_type


def uniform(value: Any) -> Array:
    """Return a number or a vector as a value that is the same in every lane."""
    return np.asarray(value)[..., None, None]


def data_of(emulator: Emulator, op: Op, elements: Elements) -> Array:
    """Return a constant's elements. A dump may leave them out, which only made-up data excuses."""
    if elements.has_data:
        return elements.array
    if emulator.launch.bindings is not None:
        raise unsupported(op.known_as, ", whose data the dump leaves out", place_of(op))
    return np.zeros(elements.type.static_shape, numpy_type(elements.type.element))


@rule("arith.constant")
def _constant(emulator: Emulator, op: arith.Constant) -> Array:
    held = op.value
    return uniform(data_of(emulator, op, held) if isinstance(held, Elements) else held.value)


@rule("tensor.extract")
def _look_up(emulator: Emulator, op: Op, table: Array, *indices: Array) -> Array:
    """Read a constant, which is how a Vulkan kernel holds a small table."""
    position = (index % size for index, size in zip(indices, table.shape))
    return np.atleast_2d(table[*position, 0, 0])


@rule("arith.select")
def _select(emulator: Emulator, op: arith.Select, condition: Array, first: Any, second: Any) -> Any:
    if condition.size == 1:
        return first if condition.all() else second
    return merged(condition, first, second)


@rule("util.assume.int", "util.optimization_barrier", "memref.assume_alignment")
@rule("memref.cast", "memref.memory_space_cast")
def _same(emulator: Emulator, op: Op, *values: Any) -> list[Any]:
    return list(values)


@rule("hal.interface.constant.load")
def _push_constant(emulator: Emulator, op: KernelOp, *position: list[int]) -> Array:
    ordinal = position[0][0] if position else op.attributes["ordinal"]
    return uniform(emulator.constant(ordinal))


@rule("flow.word")
def _word(emulator: Emulator, op: flow.Word) -> Array:
    return uniform(emulator.constant(op.position))


def _axis(op: KernelOp, listed: tuple[list[int], ...]) -> int:
    """Return the axis of `gpu.thread_id x`, or of `hal.interface.workgroup.id[0]`."""
    return listed[0][0] if listed else [name in op.attributes for name in gpu.AXES].index(True)


@rule("gpu.thread_id")
def _thread_id(emulator: Emulator, op: KernelOp) -> Array:
    sizes, axis = emulator.kernel.ir.workgroup_size, _axis(op, ())
    return emulator.thread // math.prod(sizes[:axis]) % sizes[axis]


@rule("gpu.block_id", "hal.interface.workgroup.id")
def _workgroup_id(emulator: Emulator, op: KernelOp, *listed: list[int]) -> Array:
    return emulator.workgroups[:, _axis(op, listed), None]


@rule("gpu.block_dim", "hal.interface.workgroup.size")
def _workgroup_size(emulator: Emulator, op: KernelOp, *listed: list[int]) -> Array:
    return uniform(emulator.kernel.ir.workgroup_size[_axis(op, listed)])


@rule("gpu.grid_dim", "hal.interface.workgroup.count")
def _workgroup_count(emulator: Emulator, op: KernelOp, *listed: list[int]) -> Array:
    return uniform(emulator.launch.grid[_axis(op, listed)])


@rule("affine.apply", "affine.min", "affine.max")
def _affine(emulator: Emulator, op: affine.OnMap, *inputs: Array) -> Array:
    dims, symbols = inputs[: op.map.dim_count], inputs[op.map.dim_count :]
    results = (value_of(each, dims, symbols) for each in op.map.results)
    return np.atleast_2d(reduce(np.minimum if isinstance(op, affine.Min) else np.maximum, results))


def _inner_basis(emulator: Emulator, op: affine.Delinearize | affine.Linearize, rank: int) -> Any:
    """Return the size of each index but the outermost."""
    sizes = list(map(emulator.size, mixed(op.static_basis, op.basis)))
    return sizes[len(sizes) - rank + 1 :]


@rule("affine.delinearize_index")
def _delinearize(
    emulator: Emulator, op: affine.Delinearize, index: Array, *_: Array
) -> list[Array]:
    parts = []
    for size in reversed(_inner_basis(emulator, op, len(op.outputs))):
        index, part = np.divmod(index, size)
        parts.append(part)
    return [index, *reversed(parts)]


@rule("affine.linearize_index")
def _linearize(emulator: Emulator, op: affine.Linearize, index: Array, *rest: Array) -> Array:
    for size, part in zip(_inner_basis(emulator, op, len(op.inputs)), rest):
        index = index * size + part
    return index
