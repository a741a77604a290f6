"""What a kernel takes of shared memory and of the stack, and whether the target has that much."""

from irscope.compiler.backends.interface import constant_count, shared_bytes, workgroup_size
from irscope.compiler.kernels.attributes import Schedule
from irscope.compiler.kernels.structure import kernels_of
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Op
from irscope.ir.dialects import flow, memref
from irscope.ir.dialects.builtin import Module
from irscope.ir.text.printer import print_op
from irscope.support.errors import CompileError
from irscope.targets import Target
from irscope.vm.debug_info import KernelInfo, LocalBuffer


def measure(kernel: flow.Kernel, target: Target, *, with_ir: bool = True) -> KernelInfo:
    return KernelInfo(
        kernel.name,
        kernel.origins,
        str(Schedule.of(kernel) or ""),
        workgroup_size(kernel),
        tuple(map(_item, kernel.walk(memref.Allocation))),
        target.max_shared_memory_bytes if target.is_gpu else None,
        target.max_stack_bytes,
        print_op(kernel) if with_ir else "",
        kernel.kept,
    )


class CheckLimits(Pass, name="check-limits"):
    """Refuse a kernel that the target could not launch."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        kernels = kernels_of(module)
        if rw.observer:
            for kernel in kernels:
                rw.observer.kernel_measured(measure(kernel, self.target))
        for kernel in kernels:
            _check_shared_memory(kernel, self.target)
            _check_stack(kernel, self.target)
            _check_interface(kernel, self.target)


def _item(op: memref.Allocation) -> LocalBuffer:
    type, is_shared = op.buffer.memref, isinstance(op, memref.Alloc)
    size = padding = None
    if type.is_static:
        size = shared_bytes(type) if is_shared else type.count * type.element.bytes
        rows = type.count // max(1, type.static_shape[-1]) if type.rank else 0
        padding = rows * op.padding * type.element.bytes
    return LocalBuffer(
        type.text, size, "shared" if is_shared else "stack", padding or 0, op.copies, op.origins
    )


def _check_shared_memory(kernel: flow.Kernel, target: Target) -> None:
    needed = sum(shared_bytes(op.buffer.memref) for op in kernel.walk(memref.Alloc))
    if needed > target.max_shared_memory_bytes:
        schedule = Schedule.of(kernel)
        tile = schedule.fitting_tile() if schedule else ()
        sizes = ",".join(map(str, tile))
        advice = f"a tile of {sizes} fits; or leave out --tile to have one chosen"
        error = _refusal(
            "shared-memory-over-limit",
            kernel,
            f"{kernel.name} needs {needed} bytes of shared memory, and {target.name} has "
            f"{target.max_shared_memory_bytes}",
            advice if tile else "let the pass fit-shared-memory shrink its tile",
        )
        error.fitting_tile = tile
        raise error


def _check_stack(kernel: flow.Kernel, target: Target) -> None:
    rule, buffers = "unbounded-stack-allocation", kernel.walk(memref.Alloca)
    hint = "let the pass bound-stack-allocations run: it sizes such buffers or moves them"
    for op in buffers:
        if op.dynamic_sizes:
            message = f"{kernel.name} has a stack buffer whose size is known only at run time"
            raise _refusal(rule, op, f"{message}: {op.buffer.type}", hint)
    needed = sum(op.buffer.memref.count * op.buffer.memref.element.bytes for op in buffers)
    if needed > target.max_stack_bytes:
        message = f"{kernel.name} needs {needed} bytes of stack, and may have"
        raise _refusal(rule, kernel, f"{message} {target.max_stack_bytes}", hint)


def _check_interface(kernel: flow.Kernel, target: Target) -> None:
    for what, needed, limit in (
        ("buffers", kernel.bindings, target.max_bindings),
        ("32-bit constants", constant_count(kernel), target.max_constant_words),
        ("threads in a workgroup", kernel.workgroup_size[0], target.max_workgroup_threads),
    ):
        if needed > limit:
            kernel.fail(f"@{kernel.name} needs {needed} {what}, and {target.name} allows {limit}")


def _refusal(rule: str, op: Op, message: str, hint: str) -> CompileError:
    error = CompileError(message, at=next(iter(op.origins), None), hint=hint)
    error.rule = rule
    return error
