"""Sums of products of small integers, two steps at a time, which x86 has one instruction for."""

from collections.abc import Sequence

from irscope.compiler.kernels.emit.indices import LANE
from irscope.compiler.kernels.emit.loops import Point
from irscope.compiler.kernels.emit.memory import Memory, View
from irscope.compiler.kernels.emit.tiles import Reader, Source
from irscope.compiler.kernels.structure import FusedOp
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, vector
from irscope.ir.types import I8, I16, I32, Scalar, Vector, element_of

_NARROW: dict[type[Op], tuple[Scalar, ...]] = {arith.ExtSI: (I8, I16), arith.ExtUI: (I8,)}


def widenings(fused: FusedOp) -> list[type[Op]] | None:
    """Return how each operand is widened, if the op only sums products of what fits an i16."""
    if not fused.is_contraction or len(fused.inputs) != 2 or len(fused.op.body.ops) != 5:
        return None
    casts = [next(iter(each.argument.users)) for each in fused.inputs]
    for cast in casts:
        if cast.operands[0].type not in _NARROW.get(type(cast), ()) or cast.result.type is not I32:
            return None
    product = fused.op.body.ops[2]
    is_product = isinstance(product, arith.MulI) and {x.owner for x in product.operands} == {*casts}
    is_summed = fused.combiners and product.result in fused.combiners[0].operands
    return list(map(type, casts)) if is_product and is_summed else None


class PairedProducts:
    """For one iteration. Two points take neighbouring lanes of a vector twice as long."""

    def __init__(
        self, memory: Memory, fused: FusedOp, sources: Sequence[Source], tile: Sequence[Point]
    ) -> None:
        casts = widenings(fused)
        if casts is None:
            fused.op.fail("cannot be summed in pairs", hint="take 'pairs' out of its schedule")
        self._memory, self._reader = memory, Reader(memory, tile)
        self._operands = list(zip(sources, casts))
        self._lanes = memory.indices.lanes
        self._loaded: dict[object, Value] = {}

    def add(self, accumulator: Value, first: Point, second: Point) -> Value:
        """Add the products at two points to `accumulator`, in the form that LLVM knows as
        `pmaddwd`.
        """
        code, wide = self._memory.code, Vector((2 * self._lanes,), I32)
        operands = (
            code(cast, self._read(x, first, second), type=wide) for x, cast in self._operands
        )
        products = code(arith.MulI, *operands)
        halves = (self._pick(products, products, range(n, 2 * self._lanes, 2)) for n in (0, 1))
        return code(arith.AddI, accumulator, code(arith.AddI, *halves))

    def _read(self, source: Source, first: Point, second: Point) -> Value:
        code, lanes = self._memory.code, self._lanes
        if isinstance(source, View) and (pairs := self._load(source, first, second)):
            return self._pick(pairs, pairs, [0, 1] * lanes) if pairs.shaped.count == 2 else pairs
        one, other = (code.spread(self._reader.read(source, x), lanes) for x in (first, second))
        return self._pick(one, other, [n // 2 + n % 2 * lanes for n in range(2 * lanes)])

    def _load(self, view: View, first: Point, second: Point) -> Value | None:
        """Load one pair for all lanes, or one for each, if memory has them so."""
        memory, indices = self._memory, self._memory.indices
        index, following = (indices.simplify(view.index(x.position)) for x in (first, second))
        start, varying = indices.split(index)
        needs_mask = first.mask and not memory.is_within(view.buffer, following)
        is_packed = varying == LANE * 2 and not needs_mask
        if following != index + 1 or (varying.terms and not is_packed):
            return None
        if (view.buffer, index) not in self._loaded:
            type = Vector((2 * self._lanes if is_packed else 2,), view.element)
            loaded = memory.code(vector.Load, view.buffer, [indices.scalar(start)], type=type)
            self._loaded[view.buffer, index] = loaded
        return self._loaded[view.buffer, index]

    def _pick(self, first: Value, second: Value, order: Sequence[int]) -> Value:
        type = Vector((len(order),), element_of(first.type))
        return self._memory.code(vector.Shuffle, first, second, lanes=tuple(order), type=type)
