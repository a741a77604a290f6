"""Gathers translated kernels into the one executable that a module carries."""

from collections.abc import Sequence

from irscope.compiler.backends import interface
from irscope.compiler.backends.elf.library import CpuKernel, link_library
from irscope.compiler.backends.llvm import cpu
from irscope.ir.dialects import memref
from irscope.ir.dialects.flow import Kernel
from irscope.targets import Target
from irscope.vm.executables import cuda, vulkan


def executable_format(target: Target) -> str:
    if target.backend == "cpu":
        return f"embedded-elf-{target.machine.replace('aarch64', 'arm_64')}"
    return cuda.FORMAT if target.backend == "cuda" else vulkan.FORMAT


def link(kernels: Sequence[Kernel], target: Target) -> tuple[str, bytes]:
    """Return the name of the format, and an executable that exports the kernels in order."""
    if target.backend == "cuda":
        return cuda.FORMAT, cuda.write([_cuda_kernel(kernel) for kernel in kernels])
    if target.backend == "vulkan":
        return vulkan.FORMAT, vulkan.write([_vulkan_kernel(kernel, target) for kernel in kernels])
    library = link_library([_cpu_kernel(kernel) for kernel in kernels], cpu.machine(target))
    return executable_format(target), library


def _cpu_kernel(kernel: Kernel) -> CpuKernel:
    constants, source = interface.constant_count(kernel), interface.source_line(kernel)
    return CpuKernel(kernel.name, _binary(kernel), constants, kernel.bindings, source)


def _cuda_kernel(kernel: Kernel) -> cuda.CudaKernel:
    return cuda.CudaKernel(
        kernel.name,
        _binary(kernel),
        interface.workgroup_size(kernel),
        sum(interface.shared_bytes(op.buffer.memref) for op in kernel.walk(memref.Alloc)),
        interface.constant_count(kernel),
        interface.read_only_bindings(kernel),
        interface.source_line(kernel),
    )


def _vulkan_kernel(kernel: Kernel, target: Target) -> vulkan.VulkanKernel:
    return vulkan.VulkanKernel(
        kernel.name,
        _binary(kernel),
        interface.constant_count(kernel),
        sets=(tuple(range(kernel.bindings)),),
        subgroup_size=target.subgroup_size if interface.needs_subgroup_size(kernel) else None,
        source=interface.source_line(kernel),
    )


def _binary(kernel: Kernel) -> bytes:
    if kernel.binary is None:
        kernel.fail("has not been translated", hint="run the pass translate-kernels first")
    return kernel.binary.array.tobytes()
