"""What one of IREE's dispatches writes, going by its kernel's IR part of the way to LLVM."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from irscope.emulator import Kernel, KernelIr, Launch, emulate
from irscope.evaluator.program import launch_iree_kernel
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array
from irscope.triage.dispatches.kernels import MAX_OPS
from irscope.triage.dispatches.operands import Operand
from irscope.vm.observer import Dispatched


def outputs_of(
    kernel: Module | KernelIr,
    event: Dispatched,
    operands: Sequence[Operand],
    inputs: Sequence[Array],
) -> list[Array]:
    """Return the outputs, given what the dispatch read. The reference runs a module's function."""
    # Until a pass gives encodings their layouts, a tensor's elements lie in their plain order.
    is_plain = isinstance(kernel, Module) and any(
        op.attributes.get("is_encoded") for op in kernel.walk()
    )
    sizes = [0] * len(event.bindings)
    for each in operands:
        sizes[each.binding] = max(sizes[each.binding], each.offset + each.size)
    bindings = [np.zeros(size, np.uint8) for size in sizes]

    def elements(operand: Operand) -> tuple[Array, Array]:
        """Return the operand's memory, and the place in it of each of its elements."""
        data = bindings[operand.binding][operand.offset :][: operand.size]
        memory = data.view(operand.element.dtype)
        places = np.arange(memory.size)
        if operand.tiling and not is_plain:
            return memory, operand.tiling.untiled(
                places.reshape(operand.stored_shape), operand.shape
            )
        return memory, places[: math.prod(operand.shape)].reshape(operand.shape)

    for operand, array in zip((each for each in operands if each.reads), inputs):
        memory, places = elements(operand)
        memory[places] = array
    if isinstance(kernel, KernelIr):
        sized = replace(kernel, workgroup_size=event.export.workgroup_size or kernel.workgroup_size)
        emulate(Kernel(sized), Launch(event.grid, event.constants, bindings))
    else:
        words = np.array(event.constants, np.uint32).view(np.int32)
        launch_iree_kernel(kernel, event.grid, list(map(np.asarray, words)), bindings, MAX_OPS)
    written = (elements(each) for each in operands if each.writes)
    return [np.asarray(memory[places]) for memory, places in written]
