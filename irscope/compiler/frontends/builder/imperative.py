"""Kernels written as loops over buffers, for what no generic op can say, such as scatters."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

from msgspec import Struct

from irscope.compiler.frontends.builder.array import Array, Index, MismatchError
from irscope.compiler.frontends.builder.builder import TensorBuilder
from irscope.compiler.frontends.builder.loops import regrouped, tensors_of
from irscope.compiler.frontends.builder.sizes import Size
from irscope.compiler.generics.scalar_loops import only_if
from irscope.ir.core import Block, Value
from irscope.ir.dialects import flow, memref, scf
from irscope.ir.types import I1, INDEX, MemRef


class Buffer(Struct, frozen=True):
    """An array that scalar code reads and writes by `[indices]`."""

    like: Array
    parts: tuple[Value, ...]

    def __getitem__(self, indices: Sequence[Index]) -> Array:
        tb, at = self.like.builder, self._indices(indices)
        return tb.wrap(
            *(tb.rw(memref.Load, part, at) for part in self.parts), dtype=self.like.dtype
        )

    def __setitem__(self, indices: Sequence[Index], scalar: Array) -> None:
        tb, at = self.like.builder, self._indices(indices)
        if scalar.dtype is not self.like.dtype:
            raise MismatchError(f"cannot put {scalar.dtype} in {self.like.type}")
        for buffer, part in zip(self.parts, scalar.parts):
            tb.rw.create(memref.Store, tb.item(part, scalar.dtype), buffer, at)

    def _indices(self, indices: Sequence[Index]) -> list[Value]:
        return [index_value(self.like.builder, index) for index in indices]


def index_value(tb: TensorBuilder, index: Index) -> Value:
    return tb.item(tb.scalar(index, INDEX).parts[0], INDEX)


def looped(
    kind: str, targets: Sequence[Array], body: Callable[..., None], *, in_bounds: bool = False
) -> list[Array]:
    """Return the targets after `body` has changed their buffers. It reads others with `at`."""
    tb = targets[0].builder
    values = [value for target in targets for value in tensors_of(target)]
    block = Block(MemRef(value.tensor.shape, value.tensor.element) for value in values)
    arguments = iter(block.arguments)
    with tb.scalar_code(block):
        body(*(Buffer(x, tuple(next(arguments) for _ in x.parts)) for x in targets))
        tb.rw.create(flow.Yield)
    types = [value.type for value in values]
    op = tb.rw.create(
        flow.Looped, values, kind=kind, in_bounds=in_bounds, types=types, regions=[block]
    )
    return regrouped(op.results, targets)


def uninitialized(like: Array) -> Array:
    """Return a target of which `looped` will write every element."""
    return regrouped([like.builder.empty(like.shape, like.dtype) for _ in like.parts], [like])[0]


@contextmanager
def loop(tb: TensorBuilder, stop: Index, start: Index = 0) -> Iterator[Array]:
    """Open a loop in scalar code, and yield its counter, which goes up by one."""
    bounds, block = [index_value(tb, bound) for bound in (start, stop, 1)], Block([INDEX])
    with tb.rw.inside(block) as (counter,):
        yield tb.wrap(counter)
        tb.rw.create(scf.Yield)
    tb.rw.create(scf.For, *bounds, regions=[block])


@contextmanager
def grid(
    tb: TensorBuilder, shape: Sequence[Size], serial: Sequence[int] = ()
) -> Iterator[list[Array]]:
    """Open the outermost loops of `looped`, parallel but for `serial`, and yield the counters."""
    spread = [axis for axis, size in enumerate(shape) if axis not in serial and size != 1]
    counters = [tb.scalar(0, INDEX)] * len(shape)
    block = Block([INDEX] * len(spread)) if spread else tb.rw.block
    bounds = [[tb.index(shape[axis] if n is None else n) for axis in spread] for n in (0, None, 1)]
    with ExitStack() as outer:
        if spread:
            outer.enter_context(tb.rw.inside(block))
        for axis, counter in zip(spread, block.arguments):
            counters[axis] = tb.wrap(counter)
        with ExitStack() as inner:
            for axis in serial:
                counters[axis] = inner.enter_context(loop(tb, shape[axis]))
            yield counters
        if spread:
            tb.rw.create(scf.Reduce)
    if spread:
        tb.rw.create(scf.Parallel, *bounds, regions=[block])


def when(condition: Array) -> AbstractContextManager[None]:
    tb = condition.builder
    return only_if(tb.rw, tb.item(condition.parts[0], I1))
