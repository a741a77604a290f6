"""Counting the FLOPs and the bytes of a kernel, from its IR on tensors and one launch's sizes.

The counts are of what must be done, whatever the schedule: an op counts once for each step of the
loops that it varies with, and a byte once however often it is read.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from irscope.compiler.cleanup.evaluation import can_evaluate, evaluate
from irscope.compiler.generics.kinds import is_view, summand
from irscope.ir.affine import Affine
from irscope.ir.affine_bounds import bounds
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, flow, func, linalg, memref, scf, tensor
from irscope.ir.dialects import math as math_ops
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Complex, Scalar, Shaped, element_of
from irscope.triage.profiling.results import Work

_WIDENINGS = (arith.ExtF, arith.ExtSI, arith.ExtUI)
_ARITHMETIC = (arith.FloatUnary, arith.FloatBinary, math_ops.FPowI, math_ops.ClampF)


class Uncountable(Exception):
    """The IR does not tell, as when it does arithmetic in a loop that runs until it converges."""


class _Loop(NamedTuple):
    op: Op
    position: int
    extent: int | None


_Loops = frozenset[_Loop]


def work_of(
    kernel: Op, scalars: Mapping[Value, Array], shapes: Mapping[Value, Sequence[int]] = {}
) -> Work:
    """Return the work of a `flow.kernel`, or of a function from what is read to what is written.

    `scalars` and `shapes` have the values and the sizes of its arguments.
    """
    sizes, body = _Sizes(scalars, shapes), kernel.regions[0].entry
    steps = _Steps(sizes)
    steps.follow(body, frozenset())
    traffic = _Traffic(sizes, steps.accesses)
    buffers = [op.result for op in body.ops if isinstance(op, flow.Read | flow.Buffer)]
    buffers += [each for each in body.arguments if isinstance(each.type, Shaped)]
    read = sum(map(traffic.read_bits, buffers))
    written = sum(map(traffic.stored_bits, buffers))
    for op in body.ops:
        if isinstance(op, flow.Write):
            written += traffic.bits_of_write(op)
        elif isinstance(op, func.Return):
            written += sum(map(traffic.changed_bits, op.operands))
    contractions, others = dict(+steps.contraction_flops), dict(+steps.other_flops)
    return Work(contractions, others, math.ceil(read / 8), math.ceil(written / 8))


class _Sizes:
    """The integers and the shapes of one launch, as far as no tensor's elements decide them."""

    def __init__(
        self, scalars: Mapping[Value, Array], shapes: Mapping[Value, Sequence[int]]
    ) -> None:
        self._scalars: dict[Value, Array | None] = dict(scalars)
        self._shapes = dict(shapes)

    def number(self, size: tensor.Size) -> int | None:
        if isinstance(size, int):
            return size
        return None if (scalar := self._scalar(size)) is None else int(scalar)

    def numbers(self, sizes: Iterable[tensor.Size]) -> list[int]:
        found = list(map(self.number, sizes))
        if None in found:
            raise Uncountable
        return [max(each or 0, 0) for each in found]

    def shape(self, value: Value) -> Sequence[int]:
        if value not in self._shapes:
            self._shapes[value] = self._inferred_shape(value)
        return self._shapes[value]

    def extents(self, op: linalg.Generic) -> list[int]:
        return [self.shape(value)[axis] for value, axis in op.loop_sources()]

    def trip_count(self, bounds: Iterable[Value]) -> int | None:
        lower, upper, step = map(self.number, bounds)
        if lower is None or upper is None or not step:
            return None
        return len(range(lower, upper, step))

    def _inferred_shape(self, value: Value) -> Sequence[int]:
        if value.shaped.is_static:
            return value.shaped.static_shape
        match op := value.owner:
            case tensor.Sized():
                return self.numbers(op.sizes)
            case flow.Buffer() | memref.Allocation():
                return self.numbers(tensor.mixed(value.shaped.shape, op.dynamic_sizes))
            case linalg.Structured():
                return self.shape(op.outputs[value.index])
            case tensor.InsertSlice():
                return self.shape(op.target)
            case flow.Looped() as looped:
                return self.shape(looped.targets[value.index])
            case Block(parent_op=flow.Looped() as looped):
                return self.shape(looped.targets[value.index])
        raise Uncountable

    def _scalar(self, value: Value) -> Array | None:
        if value not in self._scalars:
            self._scalars[value] = self._evaluated(value)
        return self._scalars[value]

    def _evaluated(self, value: Value) -> Array | None:
        op, number = value.owner, arith.integer_of(value)
        if isinstance(op, tensor.Dim):
            number = self.shape(op.source)[self.numbers([op.axis])[0]]
        if number is not None:
            return np.asarray(number).astype(numpy_type(element_of(value.type)))
        if isinstance(op, Op) and op.operands and can_evaluate(op):
            known = [each for each in map(self._scalar, op.operands) if each is not None]
            if len(known) == len(op.operands):
                return evaluate(op, known)[value.index]
        return None


class _Steps:
    """How often each scalar op must run. Both sides of a condition count."""

    def __init__(self, sizes: _Sizes) -> None:
        self.contraction_flops, self.other_flops = Counter[str](), Counter[str]()
        self.accesses: dict[Op, float] = {}
        """How many places each op that takes indices can reach; infinite if that is not known."""
        self._sizes = sizes
        self._varies: defaultdict[Value, _Loops] = defaultdict(frozenset)
        self._contracted: dict[Op, str] = {}
        """The multiplication and the addition of each contraction, with its operands' type."""

    def follow(self, block: Block, around: _Loops) -> None:
        for op in block.ops:
            loops = self._behind(op.operands)
            if isinstance(op, linalg.Generic):
                self._follow_generic(op, around)
                loops = around
            elif op.regions:
                self._follow_regions(op, around)
                loops = around
            elif isinstance(op, linalg.Index):
                generic = op.enclosing(linalg.Generic)
                loops = frozenset(each for each in around if each[:2] == (generic, op.loop))
            elif isinstance(op, tensor.Extract | memref.Access):
                self.accesses[op] = _step_count(self._behind(op.indices))
                if isinstance(op, memref.Access):  # What it holds may change at every step.
                    loops = around
            else:
                self._count(op, loops)
            self._varies.update(dict.fromkeys(op.results, loops))

    def _behind(self, values: Iterable[Value]) -> _Loops:
        return frozenset().union(*(self._varies[each] for each in values))

    def _follow_generic(self, op: linalg.Generic, around: _Loops) -> None:
        loops = [_Loop(op, number, extent) for number, extent in enumerate(self._sizes.extents(op))]
        for argument, indexing in zip(op.body.arguments, op.maps):
            is_input = argument.index < len(op.inputs)
            own = [loops[each] for each in indexing.dims] if is_input else loops
            self._varies[argument] = around.union(own)
        if product := _product_of(op):
            total = op.body.terminator.operands[0].owner
            assert isinstance(total, Op)
            widest = max(map(_unwidened, product.operands), key=lambda type: type.bits)
            self._contracted |= dict.fromkeys((product, total), str(widest))
        self.follow(op.body, around.union(loops))

    def _follow_regions(self, op: Op, around: _Loops) -> None:
        if isinstance(op, linalg.Structured) and not isinstance(op, linalg.Fill):
            raise Uncountable
        ranges: list[tuple[Value, Value, Value]] = []
        if isinstance(op, scf.For):
            ranges = [(op.lower, op.upper, op.step)]
        elif isinstance(op, scf.Parallel):
            ranges = list(zip(op.lower, op.upper, op.step))
        counted = [_Loop(op, n, self._sizes.trip_count(each)) for n, each in enumerate(ranges)]
        inside = around.union(counted)
        if not (counted or isinstance(op, scf.If | flow.Looped)):
            inside |= {_Loop(op, 0, None)}
        for block in (block for region in op.regions for block in region.blocks):
            self._varies.update(dict.fromkeys(block.arguments, inside))
            for counter, loop, (lower, _, _) in zip(block.arguments, counted, ranges):
                self._varies[counter] = self._varies[lower] | {loop}
            self.follow(block, inside)

    def _count(self, op: Op, loops: _Loops) -> None:
        if any(isinstance(getattr(v.type, "element", v.type), Complex) for v in op.results):
            raise Uncountable
        if not (op in self._contracted or isinstance(op, (*_ARITHMETIC, math_ops.Fma))):
            return
        if math.isinf(steps := _step_count(loops)) or isinstance(op.result.type, Shaped):
            raise Uncountable
        if op in self._contracted:
            self.contraction_flops[self._contracted[op]] += int(steps)
        else:
            each = 2 if isinstance(op, math_ops.Fma) else 1
            self.other_flops[str(op.result.type)] += each * int(steps)


def _step_count(loops: _Loops) -> float:
    extents = [each.extent for each in loops]
    return math.inf if None in extents else math.prod(each or 0 for each in extents)


def _product_of(op: linalg.Generic) -> Op | None:
    """Return the multiplication whose products the op sums. A sum of squares is no contraction."""
    term = summand(op)
    while term and isinstance(term.owner, arith.Cast):
        term = term.owner.input
    if term and isinstance(product := term.owner, arith.MulF | arith.MulI):
        return product if product.lhs is not product.rhs else None
    return None


def _unwidened(value: Value) -> Scalar:
    while isinstance(value.owner, _WIDENINGS):
        value = value.owner.input
    return element_of(value.type)


class _Traffic:
    """The bits of each tensor that are touched. Integers under a byte wide may be packed."""

    def __init__(self, sizes: _Sizes, accesses: Mapping[Op, float]) -> None:
        self._sizes, self._accesses = sizes, accesses

    def read_bits(self, value: Value, *, is_in_place: bool = False) -> float:
        """Return how much of a tensor is read. One that is updated in place is not copied out."""
        parts: dict[object, float] = {}
        for user in value.users:
            if isinstance(user, linalg.Generic):
                parts |= self._read_by_generic(user, value)
            elif not (is_in_place and isinstance(user, func.Return | flow.Write)):
                parts[user] = self._read_by(user, value, is_in_place)
        return min(sum(parts.values()), self._size(value))

    def stored_bits(self, buffer: Value) -> float:
        stores = (each for each in buffer.users if isinstance(each, memref.Store))
        elements = sum(self._accesses[each] for each in stores)
        return min(elements * _element_bits(buffer), self._size(buffer))

    def bits_of_write(self, op: flow.Write) -> float:
        if op.border is None or op.window is None:
            return self._size(op.value)
        return math.prod(self._sizes.numbers(op.window[2])) * _element_bits(op.value)

    def changed_bits(self, value: Value, *, is_in_place: bool = False) -> float:
        """Return how much of a result is written, which is only a part if it updates a tensor."""
        match op := value.owner:
            case tensor.InsertSlice():
                bits = self._size(op.source) + self.changed_bits(op.target, is_in_place=True)
            case flow.Looped():
                bits = self.stored_bits(op.body.arguments[value.index])
                bits += self.changed_bits(op.targets[value.index], is_in_place=True)
            case flow.Reshape():
                bits = self.changed_bits(op.source, is_in_place=is_in_place)
            case Block() | tensor.Empty() if is_in_place:
                bits = 0
            case _:
                bits = math.inf
        return min(bits, self._size(value))

    def _read_by(self, user: Op, value: Value, is_in_place: bool) -> float:
        match user:
            case tensor.Extract() | memref.Load():
                return self._accesses[user] * _element_bits(value)
            case tensor.Dim() | memref.Store() | linalg.Fill() | flow.Check():
                return 0
            case flow.Reshape():
                return self.read_bits(user.output, is_in_place=is_in_place)
            case tensor.InsertSlice() if value is not user.source:
                return self.read_bits(user.output, is_in_place=True)
            case flow.Looped():
                position = user.targets.index(value)
                later = self.read_bits(user.outputs[position], is_in_place=True)
                return self.read_bits(user.body.arguments[position]) + later
        return math.inf

    def _read_by_generic(self, op: linalg.Generic, value: Value) -> dict[object, float]:
        """Return each part of a tensor that the op reads, by a key that equal parts share."""
        extents, parts = self._sizes.extents(op), dict[object, float]()
        for operand, indexing, argument in zip(op.operands, op.maps, op.body.arguments):
            if operand is value and argument.users:
                by_axis = math.prod(_positions(each, extents) for each in indexing.results)
                elements = min(by_axis, math.prod(extents[each] for each in indexing.dims))
                bits = elements * _element_bits(value)
                if is_view(op):
                    bits = min(bits, self.read_bits(op.values[0]))
                parts[indexing, *extents] = bits
        return parts

    def _size(self, value: Value) -> float:
        return math.prod(self._sizes.shape(value)) * _element_bits(value)


def _positions(index: Affine, extents: Sequence[int]) -> float:
    """Return at most how many values an index takes, which is fewer than its span if it strides."""
    low, high = bounds(index, extents)
    return min(high - low + 1, math.prod(extents[each] for each in index.dims))


def _element_bits(value: Value) -> int:
    element = element_of(value.type)
    return element.bits if 1 < element.bits < 8 else 8 * element.bytes
