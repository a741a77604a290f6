"""How a kernel is called, which is the same on every back end."""

from irscope.ir.dialects import arith, flow, gpu, memref, nvgpu, vector
from irscope.ir.types import MemRef, element_of

SHARED_ALIGNMENT = 16
MIN_SUBGROUP = 4
"""The size that Vulkan's Roadmap 2022 profile promises."""

_READS = (
    memref.Load,
    memref.Prefetch,
    vector.Load,
    vector.MaskedLoad,
    vector.Gather,
    nvgpu.AsyncCopy,
)


def argument_words(kernel: flow.Kernel) -> list[range]:
    """Return, for each argument, the positions of its 32-bit constants, low half first."""
    words, start = [], 0
    for argument in kernel.body.arguments:
        stop = start + (2 if element_of(argument.type).bits > 32 else 1)
        words.append(range(start, stop))
        start = stop
    return words


def constant_count(kernel: flow.Kernel) -> int:
    return sum(map(len, argument_words(kernel)))


def read_only_bindings(kernel: flow.Kernel) -> tuple[bool, ...]:
    written = {
        op.binding
        for op in kernel.walk(flow.Buffer)
        if not all(isinstance(user, _READS) for user in op.buffer.users)
    }
    return tuple(binding not in written for binding in range(kernel.bindings))


def uses_matrices(kernel: flow.Kernel) -> bool:
    """Return whether it has Vulkan's cooperative matrices."""
    return bool(kernel.walk(gpu.MultiplyMatrices))


def uses_subgroups(kernel: flow.Kernel) -> bool:
    return uses_matrices(kernel) or bool(kernel.walk(gpu.Shuffle))


def needs_subgroup_size(kernel: flow.Kernel) -> bool:
    """Return whether it counts on subgroups being as large as its target's."""
    offsets = [arith.integer_of(op.offset) for op in kernel.walk(gpu.Shuffle)]
    return uses_matrices(kernel) or any(n is None or n >= MIN_SUBGROUP for n in offsets)


def shared_bytes(buffer: MemRef) -> int:
    """Return what one buffer takes of a workgroup's shared memory, where they lie end to end."""
    return -(-buffer.count * buffer.element.bytes // SHARED_ALIGNMENT) * SHARED_ALIGNMENT


def workgroup_size(kernel: flow.Kernel) -> tuple[int, int, int]:
    x, y, z = kernel.workgroup_size
    return x, y, z


def source_line(kernel: flow.Kernel) -> tuple[str, int] | None:
    return (kernel.origins[0].file, kernel.origins[0].line) if kernel.origins else None
