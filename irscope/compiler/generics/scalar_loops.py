"""Builds `flow.looped`, for work that is no generic op: scalar code that changes buffers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from irscope.compiler.generics.sizes import as_value
from irscope.ir.builder import Builder
from irscope.ir.core import Block, Value
from irscope.ir.dialects import arith, flow, scf
from irscope.ir.dialects.tensor import Size
from irscope.ir.types import INDEX, MemRef


@contextmanager
def looped(
    build: Builder, kind: str, targets: Sequence[Value]
) -> Iterator[tuple[list[Value], list[Value]]]:
    """Yield the buffers, which start as the targets, and the tensors that they end as."""
    body = Block(MemRef(value.tensor.shape, value.tensor.element) for value in targets)
    types = [value.type for value in targets]
    op = build.create(flow.Looped, targets, types=types, regions=[body], kind=kind)
    with build.inside(body) as buffers:
        yield buffers, op.results
        build.create(flow.Yield)


@contextmanager
def in_parallel(build: Builder, extents: Sequence[Size]) -> Iterator[list[Value]]:
    if not extents:
        yield []
        return
    body, count = Block([INDEX] * len(extents)), len(extents)
    lower, step = [build.constant(0)] * count, [build.constant(1)] * count
    upper = [as_value(build, extent) for extent in extents]
    build.create(scf.Parallel, lower, upper, step, regions=[body])
    with build.inside(body) as counters:
        yield counters
        build.create(scf.Reduce)


@contextmanager
def in_order(build: Builder, extents: Sequence[Size]) -> Iterator[list[Value]]:
    if not extents:
        yield []
        return
    body = Block([INDEX])
    bounds = [as_value(build, size) for size in (0, extents[0], 1)]
    build.create(scf.For, *bounds, regions=[body])
    with build.inside(body) as outer:
        with in_order(build, extents[1:]) as inner:
            yield outer + inner
        build.create(scf.Yield)


@contextmanager
def only_if(build: Builder, condition: Value) -> Iterator[None]:
    op = build.create(scf.If, condition)
    with build.inside(op.regions[0].add(Block())):
        yield
        build.create(scf.Yield)


def either(
    build: Builder, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]
) -> Value:
    """Return the value that the condition picks, without computing the other."""
    blocks = Block(), Block()
    for block, compute in zip(blocks, (then, otherwise)):
        with build.inside(block):
            value = compute()
            build.create(scf.Yield, [value])
    return build(scf.If, condition, type=value.type, regions=blocks)


def fold(
    build: Builder,
    lower: Size,
    upper: Size,
    initial: Sequence[Value],
    step: Callable[..., Sequence[Value]],
    stride: Size = 1,
) -> list[Value]:
    """Return the results of an `scf.for`, whose `step` takes the counter and the values."""
    types = [value.type for value in initial]
    body = Block([INDEX, *types])
    bounds = [as_value(build, size) for size in (lower, upper, stride)]
    with build.inside(body) as arguments:
        build.create(scf.Yield, step(*arguments))
    return build.create(scf.For, *bounds, initial, types=types, regions=[body]).results


def known_iterations(loop: scf.For) -> int | None:
    """Return how often a loop runs, if its bounds are constants."""
    lower, upper, step = map(arith.integer_of, (loop.lower, loop.upper, loop.step))
    if lower is None or upper is None or step is None or step <= 0:
        return None
    return max(-((lower - upper) // step), 0)
