"""The kernel of a dispatch: its ops, what it should compute, and a program that is only it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from irscope.compiler.backends.interface import argument_words
from irscope.emulator.faults import place_of
from irscope.evaluator import Perturbation, Reference
from irscope.evaluator.program import OnOp
from irscope.ir.core import Op, Value
from irscope.ir.dialects import flow
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.text.reading import parse_module
from irscope.ir.types import element_of
from irscope.support.errors import CompileError
from irscope.support.origin import Origin, Origins
from irscope.targets import Target
from irscope.triage.dispatches.operands import Layouts, OwnLayouts
from irscope.triage.dispatches.outlining import Standalone, as_function
from irscope.vm.debug_info import DebugInfo
from irscope.vm.observer import Dispatched

MAX_OPS = 500_000
"""A generic op counts once, whatever its size; only a sort, a scan or an argmax nears this."""


class Body(NamedTuple):
    function: Op
    inputs: dict[Value, int]
    """This maps each tensor that it reads to its position among the dispatch's inputs."""
    scalars: dict[Value, Array]


class Kernels(Layouts, Protocol):
    """Each method takes what a dispatch reads, and raises `IrscopeError` if it cannot tell."""

    def expected(
        self, event: Dispatched, inputs: Sequence[Array], perturbation: Perturbation | None = None
    ) -> Sequence[Array]:
        """Return the outputs that the reference computes from the kernel's IR."""

    def standalones(self, event: Dispatched, inputs: Sequence[Array]) -> list[Standalone]:
        """Return the dispatch as programs, each leaving the compiler less freedom than the last."""

    def body(self, event: Dispatched, inputs: Sequence[Array]) -> Body: ...

    def trace(self, event: Dispatched, inputs: Sequence[Array], on_op: OnOp) -> None:
        """Evaluate the body in the reference."""

    def origin_of(self, op: Op, event: Dispatched) -> Origin | None:
        """Return the source of an op of the body, for this dispatch: layers may share a kernel."""


def parse_located(text: str, by_line: Sequence[Origins]) -> Module:
    """Parse IR that a compiler printed, and give each op the origins of its line."""
    module = parse_module(text, "<kernels>")
    for op in module.walk():
        op.origins = by_line[op.origins[0].line - 1] if op.origins else ()
    return module


class OwnKernels(OwnLayouts):
    """Our compiler's kernels as they are in `stage`, the IR after the `flow` phase or later."""

    def __init__(
        self, info: DebugInfo | None, stage: Module | None, target: Target | None = None
    ) -> None:
        super().__init__(info)
        self._reference = Reference(stage, target=target) if stage else None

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
        reference.launch(kernel.name, scalar_arguments(kernel, event.constants), bindings)
        written = (each for each in operands if each.writes)
        return [each.decode(bindings[each.binding].data) for each in written]

    def standalones(self, event: Dispatched, inputs: Sequence[Array]) -> list[Standalone]:
        kernel = self._kernel(event)
        read = (each.binding for each in self.operands(event) if each.reads)
        return [
            as_function(kernel, scalar_arguments(kernel, event.constants), dict(zip(read, inputs)))
        ]

    def body(self, event: Dispatched, inputs: Sequence[Array]) -> Body:
        kernel = self._kernel(event)
        read = [each.binding for each in self.operands(event) if each.reads]
        tensors = {
            op.output: read.index(op.binding) for op in kernel.walk(flow.Read) if op.binding in read
        }
        scalars = dict(zip(kernel.body.arguments, scalar_arguments(kernel, event.constants)))
        return Body(kernel, tensors, scalars)

    def trace(self, event: Dispatched, inputs: Sequence[Array], on_op: OnOp) -> None:
        assert self._reference
        self._reference.on_op, self._reference.ops_left = on_op, MAX_OPS
        self.expected(event, inputs)

    def origin_of(self, op: Op, event: Dispatched) -> Origin | None:
        """Return the op's source, by its position: dispatches of a kernel order origins alike."""
        first, this, place = self._kernel(event).origins, self.origins(event), place_of(op)
        if place is None or len(first) != len(this):
            return place if place in this else None
        # An op that was written within a `linalg.generic` belongs to the nearest one above it.
        above = [each for each in first if each.file == place.file and each[1:3] <= place[1:3]]
        return this[first.index(max(above))] if above else None

    def _kernel(self, event: Dispatched) -> flow.Kernel:
        kernel = self._reference and self._reference.symbols.get(event.export.name)
        if not isinstance(kernel, flow.Kernel):
            raise CompileError("the IR of its kernel is not known")
        if len(self.operands(event)) < len(event.bindings) - 2:
            raise CompileError("its tensors have a type that irscope cannot read")
        return kernel


def scalar_arguments(kernel: flow.Kernel, constants: Sequence[int]) -> list[Array]:
    words = np.array(constants, "<u4")
    return [
        words[at.start : at.stop].view(numpy_type(element_of(value.type)))[0]
        for value, at in zip(kernel.body.arguments, argument_words(kernel))
    ]
