"""Some workgroups of one launch, which run in step, and the table of what each op does.

A value is an array with the axes of its vector, if it is one, and then two axes of lanes: the
workgroups and their threads. Where a value is the same along one of those, that axis has size 1.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from inspect import isgeneratorfunction
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from irscope.compiler.cleanup.evaluation import can_evaluate, evaluate
from irscope.emulator.faults import Fault, OutOfSteps, UnevaluableError, place_of, unsupported
from irscope.emulator.kernel import Kernel, Triple, is_access
from irscope.emulator.memory import UNDEFINED, Access, Buffer, Kind, Observer, Size, View
from irscope.ir.core import Block, Op, Trait, Value
from irscope.ir.dialects.codegen import KernelOp
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Scalar, Vector, element_of

MAX_OPS = 2_000_000
"""The ops that one workgroup may run."""
_CHECKED_RANGE = 1 << 32
_ALLOCATIONS = ("memref.alloc", "memref.alloca", "memref.get_global")
_WRONG_FORM = (TypeError, ValueError, LookupError, AttributeError)

Steps = Generator[Op, None, list[Any]]
"""Yields each op just before it runs, and returns values."""
Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[str, Callable[..., Any]] = {}
"""A rule takes the emulator, the op and its items, and gives its results, or `Steps` that do."""


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


class Launch(NamedTuple):
    grid: Triple
    constants: Sequence[int] | None
    """Unsigned 32-bit words. With None, all are zero."""
    bindings: Sequence[Array] | None
    """The bytes of each, which the kernel changes. With None, each is made up, at its own size."""


class Pending(Struct, eq=False):
    """Asynchronous accesses that some threads have started."""

    accesses: Sequence[Access]
    mask: Array
    group: Array
    """How many groups each thread had committed before."""
    finish: Callable[[Array], None]


class Queue(Struct):
    """The asynchronous work of one kind, which threads commit in groups and wait for."""

    committed: Array
    pending: list[Pending] = []


class _Planned(NamedTuple):
    op: Op
    function: Callable[..., Any]
    has_steps: bool
    dtypes: list[np.dtype[Any] | None]


class _AccessLog(Observer):
    def __init__(self) -> None:
        self.accesses: list[Access] = []

    def accessed(self, access: Access) -> None:
        self.accesses.append(access)


class Emulator:
    """Runs the chosen workgroups of a launch. Equal arguments give equal runs."""

    def __init__(
        self,
        kernel: Kernel,
        launch: Launch,
        workgroups: Sequence[Triple] | Array = ((0, 0, 0),),
        observer: Observer | None = None,
        max_ops: int = MAX_OPS,
    ) -> None:
        """Raise `UnsupportedOp` if the kernel has one. Without an observer, a stray write fails."""
        self.kernel, self.launch, self.observer = kernel, launch, observer
        self.workgroups = np.asarray(workgroups, np.int64)
        self.lanes = len(self.workgroups), kernel.threads
        self.thread = np.arange(kernel.threads)[None]
        """The number of each thread within its workgroup, where x counts fastest."""
        self.subgroup_size = kernel.ir.subgroup_size
        self.values: dict[Value, Any] = {}
        self.active: Array = np.ones((1, 1), np.bool_)
        """The lanes that run the next op. What it gives in the others means nothing."""
        self.views: dict[Op, View] = {}
        """Each allocation and global that has been reached, by the op that makes it."""
        self.bindings: dict[int, Buffer] = {}
        self.queues: dict[str, Queue] = {}
        self.step_count, self._max_ops = 0, max_ops
        self._is_preview = False
        ops = kernel.function.walk()
        self._plans = {op.block: list[_Planned]() for op in ops}
        for op in ops:
            if Trait.TERMINATOR not in op.traits:
                self._plans[op.block].append(_planned(op))

    def run(self) -> None:
        for _ in self.steps():
            pass

    def steps(self) -> Iterator[Op]:
        """Yield each op just before it runs."""
        running = RULES[self.kernel.function.op_name](self, self.kernel.function)
        while True:
            with np.errstate(all="ignore"):
                op = next(running, None)
            if op is None:
                return
            yield op
            self.step_count += 1
            if self.step_count > self._max_ops:
                raise OutOfSteps(
                    f"a workgroup of {self.kernel.ir.name} has not ended after {self._max_ops:,} "
                    "ops, which is the emulator's budget",
                    at=place_of(op),
                )

    @property
    def mask(self) -> Array:
        """The active lanes, as (workgroup, thread)."""
        return np.broadcast_to(self.active, self.lanes)

    def across_lanes(self, value: Value) -> Array:
        """Return a number or a vector that has been computed, as (workgroup, thread, *vector)."""
        array = self.values[value]
        whole = np.broadcast_to(array, (*array.shape[:-2], *self.lanes))
        return np.moveaxis(whole, (-2, -1), (0, 1))

    def contents(self, view: View, workgroup: int = 0, thread: int = 0) -> Array:
        """Return a copy of what a view holds for one lane; `workgroup` counts those that run."""
        start, shape, strides = self.layout(view, workgroup, thread)
        return np.ndarray(shape, numpy_type(view.element), view.buffer.data, start, strides).copy()

    def layout(
        self, view: View, workgroup: int, thread: int
    ) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
        """Return a lane's first byte in the buffer's data, its shape and its strides in bytes."""

        def own(size: Any) -> int:
            return int(np.broadcast_to(size, self.lanes)[workgroup, thread])

        start = own(view.buffer.starts + view.address([]))
        shape = (*map(own, view.shape), *view.element_shape)
        strides = [own(stride) * view.element_bytes for stride in view.strides]
        strides += np.empty(view.element_shape, numpy_type(view.element)).strides
        return start, shape, tuple(strides)

    def allocate_early(self) -> None:
        """Make each buffer of a fixed size now, so that it can be seen from the first op on."""
        for op in self.kernel.function.walk():
            if op.known_as in _ALLOCATIONS and not op.operands:
                self._apply(op)

    def preview(self, op: Op) -> list[Access]:
        """Return the accesses of the op that is about to run, without changing anything."""
        twin, log = copy(self), _AccessLog()
        twin.observer, twin.queues, twin._is_preview = log, {}, True
        if is_access(op):
            twin._apply(op)
        return log.accesses

    def _apply(self, op: Op) -> None:
        """Run an op out of turn. If it fails, it will do so again in its turn."""
        operands = self.read(op.operands)
        with suppress(Fault, UnevaluableError, *_WRONG_FORM), np.errstate(all="ignore"):
            RULES[op.known_as](self, op, *op.items(operands) if type(op) is KernelOp else operands)

    def block(self, block: Block, arguments: Iterable[Any], active: Array) -> Steps:
        """Run a block in some lanes, and return the operands of its terminator."""
        values, outer, self.active = self.values, self.active, active
        values.update(zip(block.arguments, arguments))
        outliving = () if active.all() else self.kernel.outliving
        for op, function, has_steps, dtypes in self._plans[block]:
            yield op
            try:
                operands = [values[value] for value in op.operands]
                made = function(self, op, *op.items(operands) if type(op) is KernelOp else operands)
                if has_steps:
                    made = yield from made
            except _WRONG_FORM as error:
                # The parser takes any spelling, so only the rule can find that it is another.
                raise unsupported(op.known_as, " in this form", place_of(op)) from error
            for value, dtype, new in zip(
                op.results, dtypes, made if type(made) is list else [made]
            ):
                new = new if dtype is None else new.astype(dtype, copy=False)
                if value in outliving and value in values:
                    new = merged(active, new, values[value])
                values[value] = new
        yield block.terminator
        self.active = outer
        return self.read(block.terminator.operands)

    def read(self, values: Iterable[Value]) -> list[Any]:
        return [self.values[value] for value in values]

    def size(self, size: int | Value) -> Size:
        return size if isinstance(size, int) else self.values[size]

    def constant(self, position: int) -> int:
        return 0 if self.launch.constants is None else self.launch.constants[position]

    def field(self, op: KernelOp, name: str, default: Any = None) -> Any:
        return op.field(name, self.read(op.operands), default)

    def load(
        self,
        op: Op,
        view: View,
        addresses: Array,
        dtype: np.dtype[Any],
        mask: Array | None = None,
        started: list[Access] | None = None,
    ) -> Array:
        """Return the elements at some bytes. If it is asynchronous, its access joins `started`."""
        buffer, (wanted, outside) = view.buffer, self._reach(view, addresses, dtype, mask)
        held, places = buffer.typed(dtype), (buffer.starts + addresses) // dtype.itemsize
        values = held.take(places, mode="clip") if held.size else np.zeros(places.shape, dtype)
        if mask is not None or view.checked_bytes is not None:
            values = np.where(wanted, values, np.zeros((), dtype))
        if outside.any():
            undefined = np.full(dtype.itemsize, UNDEFINED, np.uint8).view(dtype)
            values = np.where(outside, undefined, values)
        self._tell(op, view, "read", [addresses, wanted, outside, values], started)
        return values

    def store(
        self,
        op: Op,
        view: View,
        addresses: Array,
        values: Array,
        mask: Array | None = None,
        started: list[Access] | None = None,
    ) -> Callable[[Array], None]:
        """Write elements, and return what does so for some lanes, which is left to the caller if
        the access joins `started`.
        """
        buffer, (wanted, outside) = view.buffer, self._reach(view, addresses, values.dtype, mask)
        arrays = [addresses, wanted, outside, values]
        if not self.observer and outside.any():
            self._access(op, view, "write", arrays).require_inside()
        if not buffer.data.flags.writeable and wanted.any():
            raise Fault(op, f"a write to {buffer.name}, which is constant")
        self._tell(op, view, "write", arrays, started)
        places = (buffer.starts + addresses) // values.itemsize

        def write(lanes: Array) -> None:
            chosen = wanted & lanes & ~outside
            where, what, spread = np.broadcast_arrays(places, values, chosen)
            if not chosen.all():
                where, what = where[spread], what[spread]
            buffer.typed(values.dtype)[where] = what

        if started is None and not self._is_preview:
            write(self.active)
        return write

    def _reach(
        self, view: View, addresses: Array, dtype: np.dtype[Any], mask: Array | None
    ) -> tuple[Array, Array]:
        """Return the elements that are accessed, and those of them outside the buffer."""
        wanted = self.active if mask is None else self.active & mask
        if view.checked_bytes is not None:
            offsets = addresses - view.base
            if offsets.min() < 0 or offsets.max() >= np.min(view.checked_bytes):
                wanted = wanted & (offsets % _CHECKED_RANGE < view.checked_bytes)
        last = view.buffer.size - dtype.itemsize
        if addresses.min() >= 0 and addresses.max() <= last:
            return wanted, np.zeros((1, 1), np.bool_)
        return wanted, wanted & ((addresses < 0) | (addresses > last))

    def _tell(
        self, op: Op, view: View, kind: Kind, arrays: list[Array], started: list[Access] | None
    ) -> None:
        if self.observer:
            access = self._access(op, view, kind, arrays, is_async=started is not None)
            if started is not None:
                started.append(access)
            self.observer.accessed(access)

    def _access(
        self, op: Op, view: View, kind: Kind, arrays: list[Array], *, is_async: bool = False
    ) -> Access:
        shape = np.broadcast_shapes(self.lanes, *(each.shape for each in arrays))
        addresses, mask, outside, values = (
            np.broadcast_to(each, shape).reshape(-1, *self.lanes) for each in arrays
        )
        kind = "atomic" if "atomic" in op.known_as else kind
        return Access(op, view, kind, addresses, mask, outside, values, is_async)


def merged(condition: Array, new: Any, old: Any) -> Any:
    """Return the value that is `new` in the lanes of the condition, and `old` in the others."""
    if new is old:
        return new
    if not isinstance(new, View):
        return np.where(condition, new, old)
    if new.buffer is not old.buffer:
        raise UnevaluableError("the emulator cannot run threads that choose different buffers")
    shape, strides, (offset, base) = (
        [np.where(condition, *pair) for pair in zip(*sides)]
        for sides in (
            (new.shape, old.shape),
            (new.strides, old.strides),
            ((new.offset, new.base), (old.offset, old.base)),
        )
    )
    return replace(new, shape=shape, strides=strides, offset=offset, base=base)


def _planned(op: Op) -> _Planned:
    dtypes = [
        numpy_type(element_of(value.type)) if isinstance(value.type, Scalar | Vector) else None
        for value in op.results
    ]
    if function := RULES.get(op.known_as):
        return _Planned(op, function, isgeneratorfunction(function), dtypes)
    if op.operands and op.results and can_evaluate(op):
        return _Planned(op, _compute, False, dtypes)
    raise unsupported(op.known_as, at=place_of(op))


def _compute(emulator: Emulator, op: Op, *operands: Array) -> list[Array]:
    return evaluate(op, operands)
