"""One of our kernels as a function on tensors, in upstream MLIR where that is possible."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from irscope.compiler.generics.builder import extents_of
from irscope.compiler.generics.sizes import empty, sizes_of, splat
from irscope.compiler.indexing import materialize
from irscope.compiler.pipeline import Compilation
from irscope.ir.affine import AffineMap
from irscope.ir.core import Block, Op, Value
from irscope.ir.definition import build
from irscope.ir.dialects import flow, func, linalg, tensor, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size, dynamic_part, mixed, static_part
from irscope.ir.elements import Array
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import FunctionType, MemRef, Tensor


class Standalone(NamedTuple):
    text: str
    """It has a function `main`, whose results are the dispatch's outputs."""
    arguments: list[Array]
    is_portable: bool = True
    """It has none of irscope's own ops, so IREE can compile it too."""


def as_function(
    kernel: flow.Kernel, scalars: Sequence[Array], inputs: Mapping[int, Array]
) -> Standalone:
    """Return the kernel as a function of `inputs`, with its scalars as unfoldable constants."""
    outliner = _Outliner(kernel, scalars, inputs)
    entry, results = outliner.entry, outliner.results()
    outliner.rw.at_end(entry).create(func.Return, results)
    signature = FunctionType(*(tuple(v.type for v in side) for side in (entry.arguments, results)))
    body = Block()
    body.insert(build(func.Func, regions=[entry], name="main", signature=signature))
    module, text = build(Module, regions=[body]), io.StringIO()
    for generic in module.walk(linalg.Generic):
        _gather_windows(outliner.rw, generic)
    Compilation(module, None).write_ir(text)
    return Standalone(text.getvalue(), outliner.arguments, not kernel.walk(flow.Buffer))


class _Outliner:
    def __init__(
        self, kernel: flow.Kernel, scalars: Sequence[Array], inputs: Mapping[int, Array]
    ) -> None:
        self.entry, self.arguments = Block(), list[Array]()
        self.rw = rw = Rewriter().at_end(self.entry)
        self._kernel, self._inputs = kernel, inputs
        self._numbers = {value: each.item() for value, each in zip(kernel.body.arguments, scalars)}
        self._mapping: dict[Value, Value] = {}
        for value, number in self._numbers.items():
            known = rw.constant(number, value.type)
            self._mapping[value] = rw(util.OptimizationBarrier, [known], type=value.type)

    def results(self) -> list[Value]:
        ops = self._kernel.body.ops[:-1]
        buffers = [op for op in ops if isinstance(op, flow.Buffer)]
        made: dict[int, Value] = {}
        for op in ops:
            if isinstance(op, flow.Read):
                self._mapping[op.output] = self._argument(op.binding, op.output.tensor, op.sizes)
            elif isinstance(op, flow.Write):
                made[op.binding] = self._written(op)
            elif not buffers:
                self.rw.clone(op, self._mapping)
        if buffers:
            made = self._looped(
                buffers, [op for op in ops if not isinstance(op, flow.Read | flow.Buffer)]
            )
        return [made[binding] for binding in sorted(made)]

    def _argument(self, binding: int, type: Tensor, sizes: Sequence[Size]) -> Value:
        shape = [size if isinstance(size, int) else self._numbers.get(size, -1) for size in sizes]
        self.arguments.append(self._inputs[binding].reshape(shape))
        return self.entry.add_argument(type)

    def _written(self, op: flow.Write) -> Value:
        value, rw = self._mapping[op.value], self.rw
        if op.window is None:
            return value
        offsets, strides, sizes = (
            [size if isinstance(size, int) else self._mapping[size] for size in group]
            for group in op.window
        )
        if op.border is None:
            type = op.value.tensor.with_shape(op.static_sizes)
            whole = self._argument(op.binding, type, op.window[2])
        else:
            whole = splat(rw, rw.constant(op.border.value, op.border.type), sizes)
        window = {"offsets": offsets, "sizes": sizes_of(rw, value), "strides": strides}
        fixed = {f"static_{name}": static_part(group) for name, group in window.items()}
        return rw(tensor.InsertSlice, value, whole, *map(dynamic_part, window.values()), **fixed)

    def _looped(self, buffers: Sequence[flow.Buffer], code: Sequence[Op]) -> dict[int, Value]:
        types = [op.buffer.memref for op in buffers]
        targets = [
            self._argument(op.binding, Tensor(t.shape, t.element), mixed(t.shape, op.dynamic_sizes))
            for op, t in zip(buffers, types)
        ]
        body = Block(MemRef(type.shape, type.element) for type in types)
        with self.rw.inside(body) as memories:
            self._mapping.update(zip((op.buffer for op in buffers), memories))
            for op in code:
                self.rw.clone(op, self._mapping)
            self.rw.create(flow.Yield)
        made = [target.type for target in targets]
        looped = self.rw.create(flow.Looped, targets, types=made, kind="loops", regions=[body])
        return {op.binding: value for op, value in zip(buffers, looped.outputs)}


def _gather_windows(rw: Rewriter, generic: linalg.Generic) -> None:
    """Copy out each windowed or divided input, which MLIR's `linalg.generic` cannot tile."""
    extents = extents_of(rw.before(generic), generic)
    operands, maps = list(generic.operands), list(generic.maps)
    for number, (source, indexing) in enumerate(zip(generic.inputs, generic.maps)):
        strides = [axis.stride(loop) for axis in indexing.results for loop in axis.dims]
        is_plain = all(stride is not None and stride > 0 for stride in strides)
        if is_plain and number not in generic.windows:
            continue
        loops, element = sorted(indexing.dims), source.tensor.element
        start, body = empty(rw, [extents[loop] for loop in loops], element), Block([element])
        with rw.inside(body):
            counters = {loop: rw(linalg.Index, loop=at) for at, loop in enumerate(loops)}
            dims = [counters.get(loop, source) for loop in range(indexing.dim_count)]
            indices = [materialize(rw, axis, dims, ()) for axis in indexing.results]
            rw.create(linalg.Yield, [rw(tensor.Extract, source, indices)])
        operands[number] = rw(
            linalg.Generic,
            (),
            [start],
            maps=[AffineMap.identity(len(loops))],
            iterators=["parallel"] * len(loops),
            regions=[body],
            type=start.type,
        )
        maps[number] = AffineMap.picking(indexing.dim_count, loops)
    rw.set_operands(generic, operands)
    rw.update(generic, maps=maps, windows=None)
