"""All that one run computed, on a device or in the reference, and where each value came from."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from irscope.driver.requests import RequestedCall
from irscope.evaluator import Fault, Perturbation, Reference, UnevaluableError
from irscope.ir.core import Op, Value
from irscope.ir.dialects import tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Scalar, Tensor, element_of
from irscope.support.errors import CompileError, IrscopeError, UsageError
from irscope.support.origin import Origins
from irscope.support.text import count
from irscope.triage.numerics.tolerance import Tolerance
from irscope.vm.parameters import Parameters

_MAX_OPS = 1 << 62


class ObservedTensor(Struct):
    """A value that a run computed, with how far rounding may move each of its elements."""

    array: Array
    tolerance: Tolerance
    origins: Origins = ()
    sources: Sequence[int] = ()
    """The places in the trace of the values that it was made from."""
    dispatch: int | None = None
    is_partial: bool = False
    """Later work may write the rest of it."""
    elements: int | None = None
    """If `array` holds only statistics, this is the number of elements that they are of."""

    def __post_init__(self) -> None:
        if self.array.dtype.kind == "c":
            self.array = as_reals(self.array)
            self.tolerance = replace(self.tolerance, dtype=self.array.dtype)

    @property
    def size(self) -> int:
        return self.array.size if self.elements is None else self.elements

    def widen(self, sample: Array) -> None:
        self.tolerance = self.tolerance.widened(self.array, as_reals(np.asarray(sample)))


class Trace(Struct):
    values: list[ObservedTensor] = []
    results: list[ObservedTensor] = []
    failure: IrscopeError | None = None
    failed_on: Sequence[int] = ()
    """The values that the failing op was given."""

    def sources_of(self, results: Container[int]) -> list[int]:
        """Return the places of the values that the results with those numbers were made from."""
        chosen = (each for number, each in enumerate(self.results) if number in results)
        return [place for each in chosen for place in each.sources]


class Call(Struct, frozen=True):
    function: str
    arguments: Sequence[Any]
    parameters: Parameters
    is_made_up: bool = False
    """The user gave no inputs."""
    later: Sequence[RequestedCall] = ()
    """The calls that follow on the same machine."""
    only_last: bool = False
    """The calls before the last only prepare its state."""
    read_back: Sequence[Sequence[int]] = ()
    """For each call, its `RequestedCall.read_back`."""

    @classmethod
    def of(
        cls, calls: Sequence[RequestedCall], parameters: Parameters, at_call: int | None
    ) -> Self:
        if at_call and at_call > len(calls):
            raise UsageError(f"there is no call {at_call}: the run has {count(len(calls), 'call')}")
        first, *later = calls[:at_call]
        is_made_up = any(each.is_made_up for each in calls[:at_call])
        name, arguments = first.signature.name, first.arguments(())
        read_back = [each.read_back for each in calls[:at_call]]
        return cls(name, arguments, parameters, is_made_up, later, bool(at_call), read_back)

    @property
    def functions(self) -> list[str]:
        return [self.function, *(each.signature.name for each in self.later)]

    def make(
        self,
        invoke: Callable[[str, Sequence[Any], bool], list[Any]],
        left: Callable[[], list[Any]] | None = None,
    ) -> list[Any]:
        """Make each call, telling `invoke` whether it is judged. Return the results that are.

        `left` gives the inputs that the last call read back. Without it, they are as they came.
        """
        results: list[list[Any]] = []
        passed_on: list[list[Any]] = []
        for number, function in enumerate(self.functions):
            arguments = self.later[number - 1].arguments(passed_on) if number else self.arguments
            results.append(
                invoke(function, arguments, not self.only_last or number == len(self.later))
            )
            positions = self.read_back[number] if self.read_back else ()
            passed_on.append(results[-1] + (left() if left else [arguments[n] for n in positions]))
        return results[-1] if self.only_last else list(chain.from_iterable(results))


class Evaluation:
    """One call in the reference. Its trace's tolerances grow with each `widen`."""

    def __init__(
        self, module: Module, call: Call, *, wide: bool = False, for_other_compiler: bool = False
    ) -> None:
        """Evaluate the call, in f64 if `wide`. Raise `UnevaluableError` if an op has no rule."""
        self.trace = Trace()
        self._call, self._wide, self._for_other_compiler = call, wide, for_other_compiler
        self._places: dict[Value, list[int]] = {}
        """For each value of the IR, its place in the trace each time that it was made."""
        self._inputs = cache(inputs_of)
        try:
            self._reference = Reference(module, wide=wide, parameters=call.parameters)
        except CompileError as error:
            message = f"the reference evaluator cannot run this program: {error.message}"
            raise UnevaluableError(message, at=error.at) from error
        self._reference.on_results, self._reference.ops_left = self._note, _MAX_OPS
        try:
            call.make(self._invoke)
        except Fault as fault:
            self.trace.failure, self.trace.failed_on = fault, self._sources(fault.op.operands)
        self._ops_run = _MAX_OPS - self._reference.ops_left

    def widen(self, perturbation: Perturbation) -> None:
        """Evaluate again with other rounding, and make each tolerance cover what that gives."""
        occurrences: Counter[Value] = Counter()

        def note(op: Op, _: list[Any], results: list[Any]) -> None:
            for value, array in zip(op.results, results):
                places = self._places.get(value, ()) if op.operands else ()
                if occurrences[value] < len(places):
                    self.trace.values[places[occurrences[value]]].widen(array)
                    occurrences[value] += 1

        reference = self._reference.restarted(
            perturbation._replace(is_other_compiler=self._for_other_compiler)
        )
        # With errors added, a loop that runs until it converges may never end, or a check may fail.
        reference.on_results, reference.ops_left = note, 4 * self._ops_run
        with suppress(Fault, UnevaluableError):
            samples = self._call.make(lambda name, arguments, _: reference.call(name, arguments))
            for result, sample in zip(self.trace.results, samples):
                result.widen(sample)

    def _invoke(self, name: str, arguments: Sequence[Any], is_judged: bool) -> list[Array]:
        results = self._reference.call(name, arguments)
        if is_judged:
            self._note_results(self._reference.symbols[name], results)
        return results

    def _note_results(self, function: Op, results: list[Array]) -> None:
        returned = function.regions[0].blocks[-1].terminator.operands
        for number, array in enumerate(map(np.asarray, results)):
            sources = self._sources(returned[number : number + 1])
            origins = self.trace.values[sources[0]].origins if sources else ()
            self.trace.results.append(
                ObservedTensor(array, self._tolerance(array.dtype), origins, sources)
            )

    def _note(self, op: Op, _: list[Any], results: list[Any]) -> None:
        for value, array in zip(op.results, results):
            if isinstance(value.type, Tensor | Scalar) and not isinstance(op, tensor.Empty):
                tolerance = self._tolerance(numpy_type(element_of(value.type)))
                sources = self._sources(self._inputs(op))
                self._places.setdefault(value, []).append(len(self.trace.values))
                self.trace.values.append(
                    ObservedTensor(np.asarray(array), tolerance, op.origins, sources)
                )

    def _tolerance(self, dtype: np.dtype[Any]) -> Tolerance:
        """Return a tolerance, capped in f64, whose purpose is to show what rounding loses."""
        return Tolerance(dtype, is_capped=self._wide)

    def _sources(self, values: Sequence[Value]) -> list[int]:
        return [self._places[value][-1] for value in values if value in self._places]


def inputs_of(op: Op) -> list[Value]:
    """Return the values that an op's results are made from, including those in its regions."""
    ends = (block.last for region in op.regions for block in region.blocks)
    yielded = [value for end in ends if end for value in end.operands]
    return [*op.operands, *(op.captures() if op.regions else ()), *yielded]


def as_reals(array: Array) -> Array:
    """Return complex numbers with an axis for their parts, so that each has its own bound."""
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def signed_like(actual: Array, expected: Array) -> Array:
    """Return `actual` with the signedness of `expected`, since MLIR's integers have none."""
    are_integers = actual.dtype.kind in "iu" and expected.dtype.kind in "iu"
    if are_integers and actual.itemsize == expected.itemsize:
        return actual.view(expected.dtype)
    return actual
