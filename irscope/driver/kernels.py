"""The kernels of a program as the emulator runs them, which a module may carry in an attribute."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.emulator.kernel import KernelIr
from irscope.importers.dialects.last_kernels import Dump, kernels_in_capture, kernels_in_dumps
from irscope.ir.dialects import builtin, flow
from irscope.support.errors import UsageError
from irscope.targets import Target
from irscope.vm import vmfb
from irscope.vm.executables import executables_of, read_exports
from irscope.vm.module import Module

ATTRIBUTE = "irscope.kernels"


def kernels_of(source: Module | Capture | str) -> list[KernelIr]:
    """Return the kernels of a module, of a capture, or of the text of a dump.

    A module holds them if it was built with `Watch(kernels=True)`. A capture, which a pass log
    becomes too, has those of its module or else of its snapshots.
    """
    if isinstance(source, str):
        return kernels_in_dumps([Dump(source)])
    if isinstance(source, Module):
        return kernels_in_module(source) or []
    stored = source.module_bytes()
    return (kernels_of(vmfb.read(memoryview(stored))) if stored else []) or kernels_in_capture(
        source
    )


def own_kernels(module: builtin.Module, target: Target) -> list[KernelIr]:
    return [KernelIr.of(op, target) for op in module.body.ops if isinstance(op, flow.Kernel)]


def with_kernels(module: Module, kernels: Sequence[KernelIr]) -> Module:
    """Return the module with the IR of its kernels. Its executables know the workgroups' sizes."""
    exports = (read_exports(*each) or () for each in executables_of(module))
    sizes = {export.name: export.workgroup_size for listed in exports for export in listed}
    sized = [
        replace(each, workgroup_size=sizes[each.name] or each.workgroup_size)
        for each in kernels
        if each.name in sizes
    ]
    return replace(module, attrs={**module.attrs, ATTRIBUTE: msgspec.json.encode(sized).decode()})


def kernels_in_module(module: Module) -> list[KernelIr] | None:
    if ATTRIBUTE not in module.attrs:
        return None
    try:
        return msgspec.json.decode(module.attrs[ATTRIBUTE], type=list[KernelIr])
    except msgspec.DecodeError as error:
        raise UsageError(f"the module's attribute {ATTRIBUTE} is damaged: {error}") from error
