"""What a dispatch should compute, and the dispatch as a program of its own."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from irscope.compiler.backends.interface import argument_words
from irscope.evaluator import Perturbation, Reference
from irscope.ir.dialects import flow
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import element_of
from irscope.support.errors import CompileError
from irscope.triage.dispatches.operands import Layouts, OwnLayouts
from irscope.vm.debug_info import DebugInfo
from irscope.vm.observer import Dispatched


class Standalone(NamedTuple):
    text: str
    """A function `main`, whose results are the dispatch's outputs."""
    arguments: list[Array]
    is_portable: bool = True
    """It has none of irscope's own ops, so IREE can compile it too."""


class Kernels(Layouts, Protocol):
    """`inputs` are what a dispatch reads. An `IrscopeError` says why it cannot tell."""

    def expected(
        self, event: Dispatched, inputs: Sequence[Array], perturbation: Perturbation | None = None
    ) -> Sequence[Array]:
        """Return the outputs that the reference computes from the kernel's IR."""

    def standalones(self, event: Dispatched, inputs: Sequence[Array]) -> list[Standalone]:
        """The plainest first. Each later one leaves the compiler less freedom."""


class OwnKernels(OwnLayouts):
    """Ours, as they are in `stage`: the IR at the end of the `flow` phase, or later."""

    def __init__(self, info: DebugInfo | None, stage: Module | None) -> None:
        super().__init__(info)
        self._reference = Reference(stage) if stage else None

    def expected(
        self, event: Dispatched, inputs: Sequence[Array], perturbation: Perturbation | None = None
    ) -> Sequence[Array]:
        kernel, operands = self._kernel(event), self.operands(event)
        assert self._reference
        bindings = [np.zeros(access.length, np.uint8) for access in event.bindings]
        for operand, array in zip((each for each in operands if each.reads), inputs):
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            bindings[operand.binding] = data.copy() if operand.writes else data
        reference = self._reference.restarted(perturbation)
        reference.launch(kernel.name, scalar_arguments(kernel, event), bindings)
        written = (each for each in operands if each.writes)
        return [each.decode(bindings[each.binding].data) for each in written]

    def standalones(self, event: Dispatched, inputs: Sequence[Array]) -> list[Standalone]:
        from irscope.triage.dispatches.outlining import as_function

        kernel = self._kernel(event)
        read = (each.binding for each in self.operands(event) if each.reads)
        return [as_function(kernel, scalar_arguments(kernel, event), dict(zip(read, inputs)))]

    def _kernel(self, event: Dispatched) -> flow.Kernel:
        kernel = self._reference and self._reference.symbols.get(event.export.name)
        if not isinstance(kernel, flow.Kernel):
            raise CompileError("the IR of its kernel is not known")
        if len(self.operands(event)) < len(event.bindings) - 2:
            raise CompileError("its tensors have a type that irscope cannot read")
        return kernel


def scalar_arguments(kernel: flow.Kernel, event: Dispatched) -> list[Array]:
    words = np.array(event.constants, "<u4")
    return [
        words[at.start : at.stop].view(numpy_type(element_of(value.type)))[0]
        for value, at in zip(kernel.body.arguments, argument_words(kernel))
    ]
