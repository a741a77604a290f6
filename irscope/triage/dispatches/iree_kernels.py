"""What IREE's dispatches read and write, and what they should compute, going by its own IR."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from irscope.compiler.input.assertions import out_of_bounds
from irscope.driver.iree_compiler.kernels import kernel_sources
from irscope.driver.iree_compiler.subspans import Subspan
from irscope.emulator.faults import place_of
from irscope.evaluator import Fault, OutOfBounds, Perturbation, Reference
from irscope.evaluator.frame import FailedCheck
from irscope.evaluator.program import OnOp, lowered
from irscope.ir.core import Op
from irscope.ir.dialects import cf, memref, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array
from irscope.ir.numbers import bits_of
from irscope.ir.text.reading import parse_module
from irscope.ir.types import FLOATS, Shaped, Tensor
from irscope.support.errors import CompileError, IrscopeError
from irscope.support.origin import Origin, Origins
from irscope.triage.dispatches.kernels import MAX_OPS, Body, parse_located
from irscope.triage.dispatches.operands import Operand, OwnLayouts
from irscope.triage.dispatches.outlining import Standalone
from irscope.vm.assertions import FailedAssertion
from irscope.vm.debug_info import DebugInfo
from irscope.vm.observer import Dispatched
from irscope.vm.packing import binding_numbers
from irscope.vm.signature import Declared
from irscope.vm.status import Status, Trap

_MAY_FAIL = (tensor.Extract, tensor.InsertSlice, memref.Load, memref.Store, cf.Assert)


class IreeKernels:
    def __init__(self, sources: str, info: DebugInfo | None) -> None:
        self.sources = kernel_sources(sources)
        self._sites = OwnLayouts(info)
        self._known = {o[:2]: o for each in self._sites.info.instructions.values() for o in each}
        self._module = cache(self._tensor_module)
        self._scalar_reference = cache(self._scalar_evaluator)
        self._checked = cache(self._checked_module)
        self._scalars: dict[tuple[str, tuple[int, ...]], dict[str, Array]] = {}

    def origins(self, event: Dispatched) -> Origins:
        """Return a dispatch's origins. A shared kernel has the locations of only its first use."""
        site, source = self._sites.origins(event), self.sources.get(event.export.name)
        inner = [self._known.get(each[:2], each) for each in source.origins] if source else []
        is_own = not site or bool({each[:2] for each in site} & {each[:2] for each in inner})
        return tuple(dict.fromkeys([*(inner if is_own else ()), *site]))

    def operands(self, event: Dispatched) -> Sequence[Operand]:
        if (source := self.sources.get(event.export.name)) is None:
            return []
        try:
            scalars = self._scalars_of(event)
        except IrscopeError:
            return []
        numbers = binding_numbers((each.binding for each in source.subspans), len(event.bindings))
        found = (_operand(each, number, scalars) for each, number in zip(source.subspans, numbers))
        return [operand for operand in found if operand]

    def all_operands(self, event: Dispatched) -> Sequence[Operand]:
        known = self.operands(event)
        is_all = known and len(known) == len(self.sources[event.export.name].subspans)
        return known if is_all else []

    def expected(
        self, event: Dispatched, inputs: Sequence[Array], perturbation: Perturbation | None = None
    ) -> Sequence[Array]:
        self._require_all(event, inputs)
        reference = Reference(self._module(event.export.name))
        if perturbation:
            reference = reference.restarted(perturbation._replace(is_other_compiler=True))
        return reference.call("main", [*inputs, *self._scalars_of(event).values()])

    def check_accesses(self, event: Dispatched, inputs: Sequence[Array]) -> bool:
        """Raise a `Trap` for a bad access, and return whether the dispatch could be checked.

        IREE's kernels have no checks, so one that could go wrong is first run in the reference.
        """
        name = event.export.name
        try:
            self._require_all(event, inputs)
            if module := self._checked(name):
                Reference(module).call("main", [*inputs, *self._scalars_of(event).values()])
        except Fault as fault:
            if trap := _as_trap(fault, name):
                trap.at = self.origin_of(fault.op, event) or next(iter(self.origins(event)), None)
                raise trap from None
            return False
        except IrscopeError:
            return False
        return True

    def _checked_module(self, name: str) -> Module | None:
        module = lowered(parse_located(*self.sources[name].located_function()), sanitize=True)
        return module if any(isinstance(op, _MAY_FAIL) for op in module.walk()) else None

    def standalones(self, event: Dispatched, inputs: Sequence[Array]) -> list[Standalone]:
        self._require_all(event, inputs)
        source = self.sources[event.export.name]
        known = {
            name: f"0x{bits_of(value.item(), FLOATS[type]):X}"
            if type in FLOATS
            else str(int(value))
            for (name, type), value in zip(source.scalars.items(), self._scalars_of(event).values())
        }
        texts = (source.tensor_function(known, exact=exact) for exact in (False, True))
        return [Standalone(text, list(inputs)) for text in texts]

    def body(self, event: Dispatched, inputs: Sequence[Array]) -> Body:
        self._require_all(event, inputs)
        function = self._module(event.export.name).symbols()["main"]
        arguments = function.regions[0].entry.arguments
        tensors = {value: value.index for value in arguments[: len(inputs)]}
        scalars = dict(zip(arguments[len(inputs) :], self._scalars_of(event).values()))
        return Body(function, tensors, scalars)

    def trace(self, event: Dispatched, inputs: Sequence[Array], on_op: OnOp) -> None:
        reference = Reference(self._module(event.export.name), max_ops=MAX_OPS)
        reference.on_op = on_op
        reference.call("main", [*inputs, *self._scalars_of(event).values()])

    def origin_of(self, op: Op, event: Dispatched) -> Origin | None:
        place = place_of(op)
        return next((each for each in self.origins(event) if place and each[:2] == place[:2]), None)

    def _require_all(self, event: Dispatched, inputs: Sequence[Array]) -> None:
        source = self.sources.get(event.export.name)
        if not source or not source.subspans or len(self.operands(event)) != len(source.subspans):
            raise CompileError("its tensors have a type or a layout that irscope cannot read")
        if len(inputs) != sum(each.reads for each in source.subspans):
            raise CompileError("one of its tensors lies outside its binding")

    def _tensor_module(self, name: str) -> Module:
        return lowered(parse_located(*self.sources[name].located_function()))

    def _scalar_evaluator(self, name: str) -> Reference:
        return Reference(parse_module(self.sources[name].scalar_function(), name))

    def _scalars_of(self, event: Dispatched) -> dict[str, Array]:
        return self.scalars(event.export.name, event.constants)

    def scalars(self, name: str, constants: tuple[int, ...]) -> dict[str, Array]:
        """Return the offsets and sizes that a kernel computes from the constants of a launch."""
        key = name, constants
        if key not in self._scalars:
            words: list[Any] = list(np.array(constants, np.uint32).view(np.int32))
            values = self._scalar_reference(name).call("main", words)
            self._scalars[key] = dict(zip(self.sources[name].scalars, values))
        return self._scalars[key]


def _as_trap(fault: Fault, kernel: str) -> Trap | None:
    """Return the failure that the checks in our own kernels would give."""
    if isinstance(fault, OutOfBounds):
        verb = "write" if isinstance(fault.op, memref.Store | tensor.InsertSlice) else "read"
        shaped = next(each.type for each in fault.op.operands if isinstance(each.type, Shaped))
        message = out_of_bounds(verb, fault.axis, Tensor(tuple(fault.shape), shaped.element))
        failed = FailedAssertion("index", kernel, (fault.index, "<", fault.shape[fault.axis]))
    elif isinstance(fault, FailedCheck):
        # A line in the message would be one of the kernel's text, and not of the program.
        message = fault.cause.partition(" of line")[0]
        failed = FailedAssertion(fault.failed.check, kernel, fault.failed.compared)
    else:
        return None
    trap = Trap(Status.OUT_OF_RANGE, message)
    failed.explain(trap)
    return trap


def _operand(subspan: Subspan, number: int, scalars: dict[str, Array]) -> Operand | None:
    declared = Declared("r", subspan.type)
    names = [*subspan.sizes, *filter(None, [subspan.offset])]
    if declared.shape is None or declared.element is None or not scalars.keys() >= set(names):
        return None
    sizes = (int(scalars[name]) for name in subspan.sizes)
    shape = tuple(next(sizes) if size is None else size for size in declared.shape)
    tiling = subspan.tiling(len(shape))
    if not (tiling or subspan.is_plain):
        return None
    offset = int(scalars[subspan.offset]) if subspan.offset else 0
    access = subspan.reads, subspan.writes
    return Operand(subspan.binding, offset, declared.element, shape, *access, tiling, number)
