"""The state of an evaluation, and the table of what each op does.

Every value is an array. Within a generic op, a scalar is an array with an axis for each loop, so
that one pass over a body runs all of its points.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from irscope.compiler.cleanup.evaluation import can_evaluate, evaluate
from irscope.emulator.faults import Fault, UnevaluableError, place_of
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import cf
from irscope.ir.dialects.tensor import Size
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Float, Type, element_of
from irscope.vm.assertions import FailedAssertion

if TYPE_CHECKING:
    from irscope.evaluator.program import Reference

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[type[Op], Callable[..., Any]] = {}
"""A rule takes the frame, the op and its operands, and gives one array or a list of them."""


def rule(*kinds: type[Op]) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


def rule_for(op: Op) -> Callable[..., Any] | None:
    kind = type(op)
    if kind not in RULES:
        return next((RULES[base] for base in kind.__mro__ if base in RULES), None)
    return RULES[kind]


class FailedCheck(Fault):
    """An assertion that the compiler added does not hold."""

    def __init__(self, op: cf.Assert, failed: FailedAssertion) -> None:
        super().__init__(op, op.message + failed.values_text)
        self.cause, self.failed = op.message, failed


class OutOfBounds(Fault):
    def __init__(self, op: Op, index: int, axis: int, shape: Sequence[int]) -> None:
        super().__init__(
            op, f"index {index} is out of bounds on axis {axis}, of size {shape[axis]}"
        )
        self.index, self.axis, self.shape = index, axis, shape


def unevaluable(op: Op, detail: str = "") -> NoReturn:
    message = f"the reference evaluator cannot run '{op.known_as}'{detail}"
    raise UnevaluableError(message, at=place_of(op))


class Frame(Struct):
    program: Reference
    values: dict[Value, Any] = {}
    is_host: bool = True
    active: Array | None = None
    """The points that are running this code; None for all."""
    position: Sequence[Array] = ()
    """The counter of each loop of the generic op."""
    thread: Array = field(default_factory=lambda: np.zeros((), np.int64))
    """A number for each point that has a stack of its own."""
    bindings: Sequence[Array] = ()
    """In a kernel, these are the bytes of each binding."""
    arguments: Sequence[Array] = ()
    grid: tuple[int, ...] = (1, 1, 1)
    workgroup: tuple[int, ...] = (0, 0, 0)
    """The one that is running, in a kernel of IREE's."""

    def run(self, block: Block, arguments: Iterable[Any] = ()) -> list[Any]:
        """Run a block, and return the operands of its terminator."""
        self.values.update(zip(block.arguments, arguments))
        self.execute(block.ops[:-1])
        return self.read(block.terminator.operands)

    def execute(self, ops: Iterable[Op]) -> None:
        values, program = self.values, self.program
        for op in ops:
            program.ops_left -= 1
            if program.ops_left < 0:
                raise UnevaluableError("the reference evaluator has run out of steps")
            operands = [values[value] for value in op.operands]
            if function := rule_for(op):
                made = function(self, op, *operands)
            elif op.results and op.operands and can_evaluate(op):
                made = self.compute(op, operands)
            else:
                unevaluable(op)
            if made is None:
                made = []
            results = made if isinstance(made, list) else [made]
            values.update(zip(op.results, results))
            if program.on_op:
                program.on_op(self, op, operands, results)
            if self.is_host and program.on_results:
                program.on_results(op, operands, results)

    def compute(self, op: Op, operands: Sequence[Array]) -> list[Array]:
        """Return the results of an `arith` or `math` op, rounded as this evaluation rounds."""
        if self.program.rounder:
            return self.program.rounder.evaluate(op, operands)
        return evaluate(op, operands, wide=self.program.wide)

    def read(self, values: Iterable[Value]) -> list[Any]:
        return [self.values[value] for value in values]

    def sizes(self, op: Op, sizes: Iterable[Size]) -> list[int]:
        known = self.integers(sizes)
        if min(known, default=0) < 0:
            raise Fault(op, f"a tensor has the negative size {min(known)}")
        return known

    def integers(self, sizes: Iterable[Size]) -> list[int]:
        return [size if isinstance(size, int) else int(self.values[size].max()) for size in sizes]

    def dtype(self, type: Type) -> np.dtype[Any]:
        element = element_of(type)
        is_widened = self.program.wide and isinstance(element, Float)
        return np.dtype(np.float64) if is_widened else numpy_type(element)

    def held(self, array: Any, type: Type) -> Array:
        """Return an array in the dtype in which this evaluation holds values of that type."""
        return np.asarray(array).astype(self.dtype(type), copy=False)

    def only(self, condition: Array) -> Frame:
        return replace(self, active=self.among(condition))

    def among(self, condition: Array) -> Array:
        return condition if self.active is None else np.asarray(condition & self.active)

    def checked(self, op: Op, indices: Sequence[Array], shape: Sequence[int]) -> tuple[Array, ...]:
        """Return the indices, or raise `OutOfBounds`. Those of idle points become 0."""
        safe = []
        for axis, (index, size) in enumerate(zip(indices, shape)):
            outside = (index < 0) | (index >= size)
            if (wrong := self.among(outside)).any():
                first = np.broadcast_to(index, wrong.shape)[wrong].flat[0]
                raise OutOfBounds(op, int(first), axis, shape)
            safe.append(np.where(outside, 0, index) if outside.any() else index)
        return tuple(safe)


def as_bytes(array: Array, type: Type) -> Array:
    stored = np.ascontiguousarray(array, numpy_type(element_of(type)))
    return stored.reshape(-1).view(np.uint8)


def from_bytes(op: Op, data: Array, type: Type, shape: Sequence[int]) -> Array:
    """Return a view of `data` with that type and shape, so that writing it writes `data`."""
    dtype = numpy_type(element_of(type))
    size = dtype.itemsize * int(np.prod(shape, dtype=object))
    if size > data.size:
        raise Fault(op, f"a {type} of {size} bytes is read from {data.size}")
    return data[:size].view(dtype).reshape(shape)
