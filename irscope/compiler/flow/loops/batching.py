"""The `batch-iterations` pass.

A batch is some iterations in a row, written out. Nothing in it depends on which they are, but for a
tensor that holds the number of the first. So it is recorded once, and each batch is one submission.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import count

from irscope.compiler.cleanup.scalars import SCALARS
from irscope.compiler.flow.limits import Limits
from irscope.compiler.flow.loops.arguments import compute_in_kernel, resized
from irscope.compiler.flow.loops.body import Body, resolve_carried_sizes
from irscope.compiler.flow.outline import outline
from irscope.compiler.generics.scalar_loops import fold, known_iterations, looped
from irscope.compiler.generics.sizes import add, as_value, multiply, sizes_of
from irscope.compiler.kernels.structure import kernels_of
from irscope.compiler.optimize.ranges import Ranges
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, func, memref, scf, tensor, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I64, INDEX, Tensor
from irscope.targets import Target

MIN_ITERATIONS = 16
"""A loop that is known to be shorter gains less than its batches cost to compile."""
MIN_BOUND = 64
"""The same for a loop of which only a bound is known, such as a merge sort's. Few reach theirs."""
MAX_DISPATCHES = 256
"""A batch has no more, unless one iteration does."""
MAX_STATE_BYTES = 1 << 20
"""A batch holds two more copies of what iterations hand on, so with more it is one iteration."""
_RATIO = 4
"""How many times longer a loop is than its longest batch, at least, and a batch than the next."""

_COUNTER = Tensor((), I64)


class BatchIterations(Pass, name="batch-iterations", optional=True):
    """Submit a counted loop many iterations at a time, with its counter on the device."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        functions = [op for op in module.body.ops if isinstance(op, func.Function)]
        loops = [(function, loop) for function in functions for loop in function.walk(scf.For)]
        if not loops:
            return
        callers = Counter(op.kernel for op in module.walk(flow.Dispatch))
        own_kernels = {each.name: each for each in kernels_of(module) if callers[each.name] == 1}
        for function, loop in loops:
            least = MIN_BOUND if known_iterations(loop) is None else MIN_ITERATIONS
            if not loop.walk(flow.Dispatch) or _most_iterations(loop, rw) < least:
                continue
            resolve_carried_sizes(loop, rw)
            if Body(loop).can_run_ahead(own_kernels, self.target):
                self._batch(loop, function, own_kernels, rw)

    def _batch(
        self,
        loop: scf.For,
        function: func.Function,
        kernels: dict[str, flow.Kernel],
        rw: PassRewriter,
    ) -> None:
        body = Body(loop)
        state_bytes = _state_bytes(loop, rw.before(loop))
        lengths = _batch_lengths(body, _most_iterations(loop, rw), state_bytes)
        takes_scalars = any(body.computing(op.arguments) for op in body.dispatches)
        needs_counter = any(loop.counter in op.arguments for op in body.dispatches)
        if lengths == [1] and not (takes_scalars or needs_counter):
            return
        batches = _Batches(loop, rw)
        for dispatch in batches.body.dispatches:
            if ops := batches.body.computing(dispatch.arguments):
                compute_in_kernel(ops, dispatch, kernels[dispatch.kernel], rw)
        batches.count_on_device(function, Limits.of(self.target))
        batches.replace_loop(lengths, state_bytes)
        SCALARS.apply(function, rw)
        if rw.on_rewrite:
            rw.on_rewrite(f"batches_of_{lengths[0]}", loop.origins)


class _Batches:
    """Makes a loop's body the pattern of any iteration of any batch, and then copies it."""

    def __init__(self, loop: scf.For, rw: Rewriter) -> None:
        self.loop, self.rw = loop, rw
        self.carried = loop.carried
        for constant in loop.walk(arith.Constant):
            if constant.block is loop.body:
                rw.before(loop).move(constant)
        rw.before(loop)
        self.first, self.place, self.length = map(loop.body.add_argument, (_COUNTER, I64, I64))
        """The number of the batch's first iteration, this one's place in it, and its length."""
        rw.at_start(loop.body)
        self.number = rw(arith.AddI, rw(tensor.Extract, self.first, []), self.place)
        counter = resized(rw, self.number, loop.counter.type)
        if arith.integer_of(loop.step) != 1:
            counter = rw(arith.MulI, counter, loop.step)
        if arith.integer_of(loop.lower) != 0:
            counter = rw(arith.AddI, counter, loop.lower)
        rw.replace_uses(loop.counter, counter)
        self.body = Body(loop)
        self.advance: Value | None = None
        """The number of the next batch's first iteration."""

    def count_on_device(self, function: func.Function, limits: Limits) -> None:
        """Make the dispatch that ends a batch by advancing the counter, if a kernel reads that."""
        if not any(isinstance(user, flow.Dispatch) for user in self.first.users):
            return
        rw = self.rw.before(self.loop.body.terminator)
        rw.origins = self.loop.origins
        with looped(rw, "counter", [self.first]) as ((counter,), (advanced,)):
            first = rw(memref.Load, counter, [])
            rw.create(memref.Store, rw(arith.AddI, first, self.length), counter, [])
        op = advanced.owner
        assert isinstance(op, flow.Looped)
        self.advance = outline(rw, op, _counter_name(function), function, limits)

    def replace_loop(self, lengths: Sequence[int], state_bytes: Size) -> None:
        """Put a loop of batches for each length in the loop's place. Each runs as far as it can."""
        rw, loop = self.rw.before(self.loop), self.loop
        state = list(loop.initial)
        if self.advance:
            state.append(rw.constant(0, _COUNTER))
        total, start = _iterations(loop, rw), rw.constant(0)
        for length in lengths:
            left_over = rw(arith.RemUI, rw(arith.SubI, total, start), rw.constant(length))
            stop = rw(arith.SubI, total, left_over)
            if length > 1 and isinstance(state_bytes, Value):
                fits = rw(arith.CmpI, state_bytes, rw.constant(MAX_STATE_BYTES), predicate="sle")
                stop = rw(arith.Select, fits, stop, start)
            state = fold(rw, start, stop, state, partial(self._batch, length), length)
            start = stop
        rw.replace(loop, state[: len(self.carried)])

    def _batch(self, length: int, start: Value, *state: Value) -> list[Value]:
        rw, body, mapping = self.rw, self.body, dict[Value, Value]()
        tensors = [self._with_first_sizes(*pair) for pair in zip(state, self.loop.initial)]
        if self.advance:
            mapping[self.first] = state[-1]
        for op in body.fixed:
            rw.clone(op, mapping)
        if body.checks:
            stop = rw(arith.AddI, start, rw.constant(length))
            fold(rw, start, stop, [], partial(self._check, dict(mapping)))
        for place in range(length):
            mapping.update(zip(self.carried, tensors))
            if self.advance:
                mapping[self.place] = rw.constant(place, I64)
            for op in body.work:
                if isinstance(copy := rw.clone(op, mapping), flow.Dispatch):
                    rw.update(copy, iteration=place)
            tensors = [mapping.get(value, value) for value in self.loop.body.terminator.operands]
        if self.advance:
            mapping[self.length] = rw.constant(length, I64)
            assert isinstance(self.advance.owner, Op)
            tensors.append(rw.clone(self.advance.owner, mapping).result)
        return tensors

    def _check(self, mapping: dict[Value, Value], number: Value) -> list[Value]:
        """Test the assertions of one iteration."""
        body, rw = self.body, self.rw
        mapping[self.number] = resized(rw, number, I64)
        needed = {*body.checked, *body.checks}.difference(body.computing([self.number]))
        for op in self.loop.body.ops:
            if op in needed:
                rw.clone(op, mapping)
        return []

    def _with_first_sizes(self, value: Value, first: Value) -> Value:
        """Return a carried tensor with sizes that the commands can be recorded for."""
        if value.tensor.is_static:
            return value
        sizes = sizes_of(self.rw, first)
        dynamic = [as_value(self.rw, sizes[axis]) for axis in value.tensor.dynamic_axes]
        return self.rw(flow.Reshape, value, dynamic, type=value.type)


def _batch_lengths(body: Body, most_iterations: int, state_bytes: Size) -> list[int]:
    """Return lengths of batches, the longest first, that can add up to the loop's."""
    if isinstance(state_bytes, int) and state_bytes > MAX_STATE_BYTES:
        return [1]
    longest = max(min(MAX_DISPATCHES // len(body.dispatches), most_iterations // _RATIO), 1)
    if (iterations := known_iterations(body.loop)) is None:
        lengths = [longest]
        while lengths[-1] > 1:
            lengths.append(max(lengths[-1] // _RATIO, 1))
        return lengths
    nearly_as_long = range(longest, longest * 3 // 4, -1)
    length = min(nearly_as_long, key=lambda length: iterations % length)
    return [length, iterations % length] if iterations % length else [length]


def _most_iterations(loop: scf.For, rw: Rewriter) -> int:
    if (known := known_iterations(loop)) is not None:
        return known
    ranges = Ranges(rw)
    return ranges.solver.interval(ranges.sum(loop.upper) - ranges.sum(loop.lower)).high


def _iterations(loop: scf.For, rw: Rewriter) -> Value:
    if (known := known_iterations(loop)) is not None:
        return rw.constant(known)
    lower, upper, step = (resized(rw, each, INDEX) for each in (loop.lower, loop.upper, loop.step))
    distance = rw(arith.SubI, rw(arith.MaxSI, upper, lower), lower)
    return distance if arith.integer_of(loop.step) == 1 else rw(arith.CeilDivUI, distance, step)


def _state_bytes(loop: scf.For, rw: Rewriter) -> Size:
    """Return the size of the carried tensors that each iteration makes anew."""
    total: Size = 0
    for first, last in zip(loop.initial, loop.body.terminator.operands):
        if _storage_of(last) not in loop.carried:
            total = add(rw, total, multiply(rw, *sizes_of(rw, first), first.tensor.element.bytes))
    return total


def _storage_of(value: Value) -> Value:
    """Return the first tensor to have held the bytes that this one has."""
    while True:
        op = value.owner
        if isinstance(op, flow.Reshape | util.OptimizationBarrier):
            value = op.operands[value.index]
        elif isinstance(op, flow.Dispatch) and op.tied and op.tied[value.index] >= 0:
            value = op.inputs[op.tied[value.index]]
        else:
            return value


def _counter_name(function: func.Function) -> str:
    module, prefix = function.parent_op, re.sub(r"\W", "_", function.name, flags=re.ASCII)
    assert isinstance(module, Module)
    names = (f"{prefix}_loop_{number}_counter" for number in count())
    return next(name for name in names if name not in module.symbols())
