"""The `batch-iterations` pass.

A batch is some iterations in a row, written out. Nothing in it depends on which they are, but for a
tensor that holds the number of the first. So it is recorded once, and each batch is one submission.
"""

import re
from collections.abc import Sequence
from functools import partial
from itertools import count

from irscope.compiler.cleanup.scalars import SCALARS
from irscope.compiler.flow.limits import Limits
from irscope.compiler.flow.loops.arguments import compute_in_kernel, own_kernels, resized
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
MAX_DISPATCHES_IN_ALL = 1024
"""A module's loops share these, since each dispatch takes half a millisecond to compile."""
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
        long = {op: [x for x in op.walk(scf.For) if _is_long(x, rw)] for op in functions}
        if not (loop_count := sum(map(len, long.values()))):
            return
        room = min(MAX_DISPATCHES, MAX_DISPATCHES_IN_ALL // loop_count)
        kernels = {kernel.name: kernel for kernel in kernels_of(module)}
        for function, loops in long.items():
            for loop in loops:
                _unroll_inner_loops(loop, room, rw)
                keeps_sizes, body = resolve_carried_sizes(loop, rw), Body(loop)
                if keeps_sizes and body.can_run_ahead(kernels, self.target):
                    self._batch(body, room, function, module, rw)
            if loops:
                SCALARS.apply(function, rw)

    def _batch(
        self, body: Body, room: int, function: func.Function, module: Module, rw: PassRewriter
    ) -> None:
        loop = body.loop
        state_bytes = _state_bytes(loop, rw.before(loop))
        is_large = isinstance(state_bytes, int) and state_bytes > MAX_STATE_BYTES
        longest = min(room // len(body.dispatches), _most_iterations(loop, rw) // _RATIO)
        lengths = [1] if is_large or longest < 2 else _lengths(longest, known_iterations(loop))
        arguments = (value for op in body.dispatches for value in op.arguments)
        if lengths == [1] and body.changing.isdisjoint(arguments):
            return
        batches = _Batches(loop, rw)
        body = batches.body
        readers = [op for op in body.dispatches if not body.changing.isdisjoint(op.arguments)]
        for dispatch, kernel in zip(readers, own_kernels(readers, module, rw)):
            compute_in_kernel(body.computing(dispatch.arguments), dispatch, kernel, rw)
        batches.count_on_device(function, Limits.of(self.target))
        batches.replace_loop(lengths, state_bytes)
        if rw.on_rewrite:
            rw.on_rewrite(f"batches_of_{lengths[0]}", loop.origins)


class _Batches:
    """Makes a loop's body the pattern of any iteration of any batch, and then copies it."""

    def __init__(self, loop: scf.For, rw: Rewriter) -> None:
        self.loop, self.rw = loop, rw
        self.carried = loop.carried
        _hoist_constants(loop, rw)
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
            tensors = _copy_iteration(self.loop, body.work, place, mapping, rw)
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


def _is_long(loop: scf.For, rw: Rewriter) -> bool:
    least = MIN_BOUND if known_iterations(loop) is None else MIN_ITERATIONS
    return bool(loop.walk(flow.Dispatch)) and _most_iterations(loop, rw) >= least


def _unroll_inner_loops(outer: scf.For, room: int, rw: Rewriter) -> None:
    """Write out the short loops in a long one's body, such as a `scan` over a model's layers."""
    for loop in (op for op in outer.body.ops if isinstance(op, scf.For)):
        iterations, ops = known_iterations(loop), loop.body.ops
        if iterations is None or iterations >= MIN_ITERATIONS or any(op.regions for op in ops):
            continue
        if not 0 < iterations * len(loop.walk(flow.Dispatch)) <= room:
            continue
        resolve_carried_sizes(loop, rw)
        _hoist_constants(loop, rw)
        lower, step = (arith.integer_of(each) or 0 for each in (loop.lower, loop.step))
        state = list(loop.initial)
        for place in range(iterations):
            counter = rw.before(loop).constant(lower + place * step, loop.counter.type)
            mapping = dict(zip(loop.body.arguments, [counter, *state]))
            state = _copy_iteration(loop, loop.body.ops[:-1], place, mapping, rw)
        rw.replace(loop, state)


def _copy_iteration(
    loop: scf.For, ops: Sequence[Op], place: int, mapping: dict[Value, Value], rw: Rewriter
) -> list[Value]:
    """Copy ops of a loop's body as its iteration `place`, and return what that hands on.

    The dispatches are numbered by iteration, by which a debugger finds a value's latest tensor.
    """
    inner_places = 1 + max(op.iteration or 0 for op in ops if isinstance(op, flow.Dispatch))
    for op in ops:
        if isinstance(copy := rw.clone(op, mapping), flow.Dispatch):
            rw.update(copy, iteration=place * inner_places + (copy.iteration or 0))
    return [mapping.get(value, value) for value in loop.body.terminator.operands]


def _hoist_constants(loop: scf.For, rw: Rewriter) -> None:
    for op in loop.body.ops:
        if isinstance(op, arith.Constant):
            rw.before(loop).move(op)


def _lengths(longest: int, iterations: int | None) -> list[int]:
    """Return lengths of batches that add up to so many iterations, or else to any number."""
    if iterations is None:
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
