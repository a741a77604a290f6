"""A structured kernel read as fused ops: their loops, their operands, and how those are walked."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

from msgspec import Struct

from irscope.ir.affine import Affine, AffineMap, affine, dim, symbol
from irscope.ir.affine_bounds import simplify
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, linalg, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size
from irscope.ir.kinds import INTS
from irscope.ir.types import Shape, Tensor

TYPICAL_EXTENT = 251
"""What planning takes a dynamic size to be: fairly large, and divisible by nothing."""
_ENOUGH_ROWS = 12

PACKED = "irscope.packed"

COMBINERS: dict[type[Op], str] = {
    arith.AddF: "add",
    arith.MulF: "mul",
    arith.MaximumF: "maximumf",
    arith.MinimumF: "minimumf",
    arith.MaxNumF: "maxnumf",
    arith.MinNumF: "minnumf",
    arith.AddI: "add",
    arith.MulI: "mul",
    arith.MaxSI: "maxsi",
    arith.MinSI: "minsi",
    arith.MaxUI: "maxui",
    arith.MinUI: "minui",
    arith.AndI: "and",
    arith.OrI: "or",
    arith.XOrI: "xor",
}
"""The ops that may reduce in any order, and their names in `vector.reduction`."""


class Operand(Struct, frozen=True, dict=True):
    tensor: Value
    indexing: AffineMap
    argument: Value
    """Its element in the fused op's body."""

    @cached_property
    def loops(self) -> frozenset[int]:
        return self.indexing.dims

    def stride(self, loop: int, lanes: int, layout: Sequence[int] | None = None) -> int | None:
        """Return the distance between the lanes of a vector along `loop`; None if it is not
        constant.

        `layout` lists the axes from the outermost, if the tensor is not stored in their order.
        """
        if loop not in self.loops:
            return 0
        shape = self.tensor.tensor.shape
        return _stride(self.indexing, shape, loop, lanes, tuple(layout or range(len(shape))))


@lru_cache(4096)
def _stride(
    indexing: AffineMap, shape: Shape, loop: int, lanes: int, layout: tuple[int, ...]
) -> int | None:
    count = indexing.dim_count
    position = [dim(each) for each in range(count)]
    position[loop] = dim(loop) * lanes + dim(count)
    flat = Affine()
    for axis in layout:
        flat = flat * (shape[axis] or TYPICAL_EXTENT) + indexing.results[axis].substitute(position)
    return simplify(flat, [*[None] * count, lanes]).stride(count)


class FusedOp(Struct, frozen=True, dict=True):
    """One `linalg.generic` of a kernel."""

    op: linalg.Generic

    @cached_property
    def extents(self) -> list[Size]:
        return [sizes_of(value)[axis] for value, axis in self.op.loop_sources()]

    @cached_property
    def typical_extents(self) -> list[int]:
        return [size if isinstance(size, int) else TYPICAL_EXTENT for size in self.extents]

    @cached_property
    def likely_extents(self) -> list[int]:
        """The typical extents, but a dynamic batch is 1: rows of a register tile must not depend on
        it.

        A batch leads an operand, or else the loops, and others like it have steps enough.
        """
        extents, operands = self.typical_extents, self.inputs if self.is_contraction else []
        dynamic = [x for x in self.parallels if not isinstance(self.extents[x], int)]
        leading = [*(axis.dim for each in operands for axis in each.indexing.results[:1]), 0]
        batch = next((x for x in leading if x in dynamic), None)
        if len(extents) < 3 or batch is None:
            return extents
        others = (x for x in self.parallels if x != batch)
        alike = (x for x in others if all((x in f.loops) == (batch in f.loops) for f in operands))
        is_batch = math.prod(extents[x] for x in alike) >= _ENOUGH_ROWS
        return [1 if is_batch and x == batch else extent for x, extent in enumerate(extents)]

    @cached_property
    def reductions(self) -> list[int]:
        return self.op.reduction_loops

    @cached_property
    def parallels(self) -> list[int]:
        return [loop for loop in range(self.op.loop_count) if loop not in self.reductions]

    @cached_property
    def operands(self) -> list[Operand]:
        return list(map(Operand, self.op.operands, self.op.maps, self.op.body.arguments))

    @cached_property
    def inputs(self) -> list[Operand]:
        """The tensors that the body reads an element of."""
        given = self.operands[: len(self.op.inputs)]
        return [
            each for each in given if each.argument.users and isinstance(each.tensor.type, Tensor)
        ]

    @cached_property
    def starts(self) -> list[Operand]:
        """For each result, what it holds at first."""
        return self.operands[len(self.op.inputs) :]

    @cached_property
    def results(self) -> list[Operand]:
        return [Operand(v, s.indexing, s.argument) for v, s in zip(self.op.values, self.starts)]

    @cached_property
    def reduced(self) -> list[int]:
        """The results that gather over the reduction loops. Others have a place for each step."""
        loops = frozenset(self.reductions)
        return [n for n, each in enumerate(self.results) if loops and not loops <= each.loops]

    @cached_property
    def combiners(self) -> list[Op] | None:
        """For each reduced result, the op that updates it, if they all may work in any order."""
        found = []
        for number in self.reduced:
            accumulator, updated = (
                self.starts[number].argument,
                self.op.body.terminator.operands[number],
            )
            op = updated.owner
            alone = accumulator.users == {op: 1} and sum(updated.users.values()) == 1
            if not (isinstance(op, Op) and type(op) in COMBINERS and alone):
                return None
            found.append(op)
        return found

    @property
    def packed(self) -> tuple[int, ...]:
        """The inputs that `pack-weights` has laid out for this fused op."""
        return INTS.decode(self.op.attributes.get(PACKED, ()))

    @cached_property
    def is_contraction(self) -> bool:
        """Whether it is a sum of products, in which some loop reads the same elements of an operand
        again.
        """
        if not self.combiners or len(self.results) != 1 or len(self.inputs) < 2:
            return False
        is_sum = isinstance(self.combiners[0], arith.AddF | arith.AddI)
        kinds = arith.Cast | arith.MulF | arith.MulI | arith.AddF | arith.AddI | arith.SubI
        is_plain = all(isinstance(op, kinds | arith.Constant) for op in self.op.body.ops[:-1])
        long = {loop for loop in self.parallels if self.extents[loop] != 1}
        summed = [each for each in self.inputs if each.loops.intersection(self.reductions)]
        return is_sum and is_plain and len(summed) > 1 and any(long - x.loops for x in summed)


def kernels_of(module: Module) -> list[flow.Kernel]:
    return [op for op in module.body.ops if isinstance(op, flow.Kernel)]


def fused_ops_of(kernel: flow.Kernel) -> list[FusedOp]:
    """Return a kernel's `linalg.generic` ops. A looped kernel has none."""
    return [FusedOp(op) for op in kernel.body.ops if isinstance(op, linalg.Generic)]


def writes_of(value: Value) -> list[flow.Write]:
    return [user for user in value.users if isinstance(user, flow.Write)]


def sizes_of(value: Value) -> list[Size]:
    while isinstance(value.owner, linalg.Structured):
        value = value.owner.outputs[value.index]
    assert isinstance(value.owner, tensor.Sized), value
    return value.owner.sizes


def in_arguments(size: Size, kernel: flow.Kernel) -> Affine | None:
    """Return `size` as the host can compute it, with symbol i for argument i."""
    if isinstance(size, int):
        return affine(size)
    if size.owner is kernel.body:
        return symbol(size.index)
    if (number := arith.integer_of(size)) is not None:
        return affine(number)
    if type(size.owner) not in _ARITHMETIC or not isinstance(size.owner, Op):
        return None
    left, right = (in_arguments(value, kernel) for value in size.owner.operands)
    return None if left is None or right is None else _ARITHMETIC[type(size.owner)](left, right)


def multiple_of(size: Size) -> int:
    """Return a number that `size`, which a kernel's top level makes, is certain to be a multiple
    of.
    """
    if isinstance(size, int):
        return size
    if isinstance(size.owner, arith.MulI):
        return math.prod(map(multiple_of, size.owner.operands))
    kernel = size.block.parent_op
    if isinstance(kernel, flow.Kernel) and size.owner is kernel.body and kernel.multiples:
        return kernel.multiples[size.index]
    return max(arith.integer_of(size) or 1, 1)


_ARITHMETIC: dict[type[Op], Callable[[Affine, Affine], Affine]] = {
    arith.AddI: Affine.__add__,
    arith.SubI: Affine.__sub__,
    arith.MulI: Affine.__mul__,
    **dict.fromkeys((arith.DivUI, arith.DivSI, arith.FloorDivSI), Affine.__floordiv__),
    **dict.fromkeys((arith.CeilDivUI, arith.CeilDivSI), Affine.ceildiv),
}


def forced_tile(fused: FusedOp, shared: int, sizes: Sequence[int]) -> tuple[dict[int, int], int]:
    """Return what `--tile` asks of each shared loop, and of a contraction's reduction (or 0)."""
    long = [loop for loop in range(shared) if fused.extents[loop] != 1]
    if not (sizes and fused.is_contraction):
        return dict(zip(long, sizes)), 0
    left, right = (each.loops for each in fused.inputs[:2])
    rows, columns = (
        [x for x in long if x in a and x not in b] for a, b in [(left, right), (right, left)]
    )
    given = {loops[-1]: size for loops, size in zip((rows, columns), sizes) if loops}
    return given, sizes[2] if len(sizes) > 2 else 0
