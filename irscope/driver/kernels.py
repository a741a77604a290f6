"""The kernels of a program as the emulator runs them, which a module may carry in an attribute."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from irscope.emulator.kernel import KernelIr
from irscope.support.errors import UsageError
from irscope.vm.executables import executables_of, read_exports
from irscope.vm.module import Module

ATTRIBUTE = "irscope.kernels"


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
