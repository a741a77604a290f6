"""Cuts a long reduction with few results in two, so that all of a device can work on it."""

import math

from irscope.compiler.flow.grouping import loose_generics
from irscope.compiler.generics.builder import (
    GenericBuilder,
    accesses,
    copy_body,
    extents_of,
    used_accesses,
)
from irscope.compiler.generics.kinds import is_contraction
from irscope.compiler.generics.rebuilding import replace_results
from irscope.compiler.generics.sizes import TYPICAL_SIZE, estimate, splat, underlying
from irscope.compiler.kernels.emit.reductions import can_split, neutral_number
from irscope.compiler.kernels.schedule.cpu_streams import ADDED_ROWS
from irscope.compiler.kernels.structure import FusedOp
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import dim
from irscope.ir.core import Op
from irscope.ir.dialects import arith, linalg
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Float
from irscope.targets import Target

MIN_PART_LENGTH = 1024
_LONG, _LONG_CONTRACTION = 1 << 15, 1 << 13
MIN_PART_BYTES, MIN_PART_ROWS = 128 << 10, 32
"""Of a matrix. Its parts' sums then cost little beside reading it."""
MAX_VECTORS = 4
MIN_GAIN = 16
"""Results are few if the device could work on this many times more at once."""

# How many accumulators keep a device busy. A GPU gives each a thread group in a reduction of rows,
# and a few threads in one of columns. In a contraction, one thread holds dozens.
_ROWS, _GPU_COLUMNS, _GPU_CONTRACTIONS = 1 << 10, 1 << 15, 1 << 20


class SplitReductions(Pass, name="split-reductions", optional=True):
    """Reduce parts of a long axis side by side, and then reduce what they give."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        for op in loose_generics(module):
            loops = op.reduction_loops
            combiners = FusedOp(op).combiners if loops and len(op.results) == 1 else None
            if not combiners or not can_split(combine := combiners[0]):
                continue
            if not self.target.is_gpu and (parts := _parts_of_matrix(op)) > 1:
                _split(rw.before(op), op, combine, parts, (op.extents()[-1] or 0) // parts)
                continue
            extents, (wanted, long) = op.extents(), self._thresholds(op)
            results, steps = estimate(extents[: loops[0]]), estimate(extents[loops[0] :])
            if not 0 < results * MIN_GAIN < wanted:
                continue
            if (outer := extents[loops[0]]) is None:
                if self.target.is_gpu and steps >= TYPICAL_SIZE**2 and not is_contraction(op):
                    _split(rw.before(op), op, combine, extents_of(rw, op)[loops[0]], 1)
            elif steps >= long:
                most = min(wanted // results, steps // MIN_PART_LENGTH)
                parts = next(count for count in range(most, 0, -1) if outer % count == 0)
                if parts > 1:
                    _split(rw.before(op), op, combine, parts, outer // parts)

    def _thresholds(self, op: linalg.Generic) -> tuple[int, int]:
        """Return how many accumulators are wanted, and how many steps make a reduction long."""
        if self.target.is_gpu and is_contraction(op) and op.result.tensor.element.bits >= 32:
            return _GPU_CONTRACTIONS, _LONG_CONTRACTION
        fastest = [each.position[-1].dims for each in used_accesses(op) if each.position]
        is_down_columns = all(loops.isdisjoint(op.reduction_loops) for loops in fastest)
        return _GPU_COLUMNS if self.target.is_gpu and is_down_columns else _ROWS, _LONG


def _parts_of_matrix(op: linalg.Generic) -> int:
    """Return into how many parts a CPU splits a large matrix whose rows a few vectors weigh.

    Each thread then reads whole rows, where it would otherwise take a little of every row.
    """
    if not is_contraction(op) or len(op.reduction_loops) > 1 or None in op.extents():
        return 1
    matrix = max(used_accesses(op), key=lambda each: estimate(each.value.tensor.shape))
    loops = [index.dim for index in matrix.position if index.terms]
    is_packed_later = isinstance(underlying(matrix.value).owner, arith.Constant)
    if is_packed_later or loops != [op.loop_count - 1, op.loop_count - 2]:
        return 1
    *vectors, columns, rows = (extent or 0 for extent in op.extents())
    element = matrix.value.tensor.element
    if math.prod(vectors) > MAX_VECTORS or not isinstance(element, Float):
        return 1
    most = min(rows * columns * element.bytes // MIN_PART_BYTES, rows // MIN_PART_ROWS)
    return next((x for x in (16, 8, 4) if x <= most and rows % (x * ADDED_ROWS) == 0), 1)


def _split(rw: Rewriter, op: linalg.Generic, combine: Op, parts: Size, length: int) -> None:
    """Split the outermost reduction loop into a parallel loop over parts, and one in each."""
    extents, cut, kind = extents_of(rw, op), op.reduction_loops[0], type(combine)
    loops = [dim(loop + 1) for loop in range(len(extents))]
    loops[cut] = dim(0) * length + dim(cut + 1)
    element = op.result.tensor.element
    start = splat(rw, rw.constant(neutral_number(combine), element), [parts, *extents[:cut]])
    with GenericBuilder(
        rw, [parts, *extents[:cut], length, *extents[cut + 1 :]], len(loops) - cut
    ) as first:
        mapping = {
            a: first.read(each.at(loops)) for each, a in zip(accesses(op), op.body.arguments)
        }
        total = mapping[op.body.arguments[-1]] = first.accumulator(start)
        (value,) = copy_body(rw, op, mapping, lambda loop: first.index(loops[loop]))
        first.store(value, accumulator=total)
    with GenericBuilder(rw, [*extents[:cut], parts], reductions=1) as second:
        total = second.accumulator(op.outputs[0])
        part = second.load(first.result, (second.loops[-1], *second.parallel))
        second.store(rw(kind, total, part), accumulator=total)
    replace_results(rw, op, second.results)
