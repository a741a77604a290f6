"""A kernel that is compiled, as far as the phases after `kernels` need to know it."""

from irscope.compiler.backends.linking import Entry, entry_of
from irscope.compiler.kernels.bill import measure
from irscope.frozen import frozen
from irscope.ir.affine import AffineMap
from irscope.ir.core import Region, Trait
from irscope.ir.definition import Definition
from irscope.ir.dialects import flow
from irscope.ir.dialects.builtin import Symbol
from irscope.ir.text.printer import Printer
from irscope.ir.text.reprinter import Printed
from irscope.targets import Target
from irscope.vm.debug_info import KernelInfo


@frozen()
class Compiled:
    entry: Entry
    info: KernelInfo
    workgroup_count: AffineMap | None
    scratch_bytes: AffineMap | None

    @staticmethod
    def of(kernel: "AnyKernel", target: Target) -> "Compiled":
        if isinstance(kernel, StoredKernel):
            return kernel.compiled
        entry, info = entry_of(kernel, target), measure(kernel, target)
        return Compiled(entry, info, kernel.workgroup_count, kernel.scratch_bytes)


class StoredKernel(Symbol):
    """Stands for a `flow.kernel`, and prints as it. It has no body, and no text parses to it."""

    op_name = flow.Kernel.op_name
    traits = Trait.ISOLATED

    def __init__(self, kernel: flow.Kernel, compiled: Compiled, printed: Printed | None) -> None:
        """`printed` is an attribute so that a change to it is seen as any other is."""
        attributes = {"sym_name": kernel.name, "printed": printed}
        super().__init__(attributes=attributes, regions=[Region()], origins=kernel.origins)
        self.compiled = compiled
        self.workgroup_count = compiled.workgroup_count
        self.scratch_bytes = compiled.scratch_bytes

    def print(self, printer: Printer) -> None:
        printed: Printed | None = self.attributes["printed"]
        if printed is None:
            printer.write(f" {printer.symbol(self.name)}")
        else:
            printer.write(printed.text.partition(self.op_name)[2])
            printer.line_origins += printed.line_origins[1:]
            printer.op_count += printed.op_count - 1


StoredKernel.definition = Definition(StoredKernel)
AnyKernel = flow.Kernel | StoredKernel
