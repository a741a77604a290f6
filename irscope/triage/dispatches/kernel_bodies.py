"""The ops within a dispatch's kernel, each with the op of the source that it came from."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from irscope.evaluator import Reference
from irscope.evaluator.frame import place_of
from irscope.evaluator.program import OnOp, lowered
from irscope.ir.core import Op, Value
from irscope.ir.dialects import flow
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array
from irscope.ir.text.reading import parse_module
from irscope.support.origin import Origin, Origins
from irscope.triage.dispatches.iree_kernels import IreeKernels
from irscope.triage.dispatches.kernels import Kernels, OwnKernels, scalar_arguments
from irscope.vm.debug_info import DebugInfo
from irscope.vm.observer import Dispatched

MAX_OPS = 500_000
"""A loop nest counts once, whatever its size; only a sort, a scan or an argmax comes near this."""


class Body(NamedTuple):
    function: Op
    inputs: dict[Value, int]
    """Each tensor that it reads, and which of the dispatch's inputs that is."""
    scalars: dict[Value, Array]


class Bodies(Kernels, Protocol):
    """`inputs` are what a dispatch reads. An `IrscopeError` says why it cannot tell."""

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


class OwnBodies(OwnKernels):
    def body(self, event: Dispatched, inputs: Sequence[Array]) -> Body:
        kernel = self._kernel(event)
        read = [each.binding for each in self.operands(event) if each.reads]
        tensors = {
            op.output: read.index(op.binding) for op in kernel.walk(flow.Read) if op.binding in read
        }
        scalars = dict(zip(kernel.body.arguments, scalar_arguments(kernel, event)))
        return Body(kernel, tensors, scalars)

    def trace(self, event: Dispatched, inputs: Sequence[Array], on_op: OnOp) -> None:
        assert self._reference
        self._reference.on_op, self._reference.ops_left = on_op, MAX_OPS
        self.expected(event, inputs)

    def origin_of(self, op: Op, event: Dispatched) -> Origin | None:
        """Equal kernels have equal ops, so their dispatches list their origins in one order."""
        first, this, place = self._kernel(event).origins, self.origins(event), place_of(op)
        if place is None or len(first) != len(this):
            return place if place in this else None
        # An op that was written within a `linalg.generic` belongs to the nearest one above it.
        above = [each for each in first if each.file == place.file and each[1:3] <= place[1:3]]
        return this[first.index(max(above))] if above else None


class IreeBodies(IreeKernels):
    def __init__(self, sources: str, info: DebugInfo | None) -> None:
        super().__init__(sources, info)
        self._located: dict[str, Module] = {}

    def body(self, event: Dispatched, inputs: Sequence[Array]) -> Body:
        self._require_all(event, inputs)
        function = self._located_module(event.export.name).symbols()["main"]
        arguments = function.regions[0].entry.arguments
        tensors = {value: value.index for value in arguments[: len(inputs)]}
        scalars = dict(zip(arguments[len(inputs) :], self._scalars_of(event).values()))
        return Body(function, tensors, scalars)

    def trace(self, event: Dispatched, inputs: Sequence[Array], on_op: OnOp) -> None:
        reference = Reference(self._located_module(event.export.name), most_ops=MAX_OPS)
        reference.on_op = on_op
        reference.call("main", [*inputs, *self._scalars_of(event).values()])

    def origin_of(self, op: Op, event: Dispatched) -> Origin | None:
        place = place_of(op)
        return next((each for each in self.origins(event) if place and each[:2] == place[:2]), None)

    def _located_module(self, name: str) -> Module:
        if name not in self._located:
            self._located[name] = lowered(parse_located(*self._sources[name].located_function()))
        return self._located[name]
