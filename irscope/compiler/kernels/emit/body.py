"""Emits a kernel's scalar code for one point, which is one element or one vector of them.

A value stays a scalar while it is the same in all lanes, and an index stays an affine expression
while it can, so that a gather of whole rows becomes plain vector loads.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from irscope.compiler.cleanup.scalars import DIVISIONS
from irscope.compiler.kernels.emit import checks
from irscope.compiler.kernels.emit.code import lanes_of
from irscope.compiler.kernels.emit.indices import times
from irscope.compiler.kernels.emit.memory import Memory, Position, View
from irscope.ir.affine import Affine
from irscope.ir.core import Block, Op, Region, Trait, Value
from irscope.ir.dialects import arith, flow, linalg, math, memref, scf, tensor
from irscope.ir.types import F16, F32, F64, INDEX, Scalar, Vector, element_of

Known = Value | Affine

_QUOTIENTS = (arith.DivSI, arith.DivUI, arith.FloorDivSI)
_REMAINDERS = (arith.RemSI, arith.RemUI)


class Body(Struct):
    memory: Memory
    views: MutableMapping[Value, View]
    """Where each tensor and each buffer of the original kernel now lies."""
    known: MutableMapping[Value, Known]
    position: Position = ()
    """What `linalg.index` gives."""
    active: Value | None = None
    """The lanes that are running this code."""
    passed: Value | None = None
    """The lanes that no check has stopped."""
    accumulators: Sequence[Value] = ()
    """Arguments that accumulate. Each is rounded once with the product that is added to them."""

    def at(self, position: Position, active: Value | None, known: Mapping[Value, Known]) -> Body:
        """Return a body for one point of a fused op."""
        scope = ChainMap(dict(known), self.known)
        return replace(self, known=scope, position=position, active=active)

    def run(self, block: Block) -> list[Value]:
        """Emit a block's ops, and return what it yields."""
        code = self.memory.code
        outer = code.origins
        for op in block.ops[:-1]:
            code.origins = op.origins or outer
            self.emit(op)
        code.origins = outer
        return self.values(block.terminator.operands)

    def emit(self, op: Op) -> None:
        if op.results and op.results[0].type is INDEX and (index := self._affine(op)) is not None:
            self.known[op.results[0]] = index
        else:
            self.known.update(zip(op.results, _RULES.get(type(op), Body._any)(self, op)))

    def value(self, old: Value) -> Value:
        known = self.known[old]
        return self.memory.indices.value(known) if isinstance(known, Affine) else known

    def values(self, olds: Sequence[Value]) -> list[Value]:
        return [self.value(old) for old in olds]

    def index(self, size: tensor.Size) -> Affine:
        """Return a size, or any index that is the same in all lanes."""
        index = Affine((), size) if isinstance(size, int) else self._symbolic(size)
        assert index is not None
        return index

    def _symbolic(self, old: Value) -> Affine | None:
        known = self.known[old]
        if isinstance(known, Affine):
            return known
        return self.memory.indices.unknown(known) if known.type is INDEX else None

    def _affine(self, op: Op) -> Affine | None:
        if isinstance(op, linalg.Index):
            return self.position[op.loop]
        if not isinstance(op, (arith.AddI, arith.SubI, arith.MulI, *_QUOTIENTS, *_REMAINDERS)):
            return None
        left, right = map(self._symbolic, op.operands)
        if left is None or right is None:
            return None
        if isinstance(op, arith.AddI | arith.SubI):
            return left + right if isinstance(op, arith.AddI) else left - right
        if isinstance(op, arith.MulI):
            return left * right if left.is_constant or right.is_constant else None
        indices = self.memory.indices
        if not right.is_constant or right.constant <= 0 or indices.bounds(left)[0] < 0:
            return None
        return indices.simplify(left // right if isinstance(op, _QUOTIENTS) else left % right)

    def _any(self, op: Op) -> list[Value]:
        if op.regions:
            return self._nested(op)
        if Trait.PURE not in op.traits or not all(isinstance(v.type, Scalar) for v in op.results):
            op.fail("cannot be part of a kernel")
        code, operands = self.memory.code, self.values(op.operands)
        if isinstance(op, DIVISIONS) and self.active and arith.integer_of(operands[1]) in (None, 0):
            # A lane that is not running may hold anything, and must not trap.
            one = code.constant(1, element_of(operands[1].type))
            operands[1] = code.select(self.active, operands[1], one)
        if (lanes := max(map(lanes_of, operands), default=1)) == 1:
            return code.like(op, operands, [value.type for value in op.results])
        types = [Vector((lanes,), element_of(value.type)) for value in op.results]
        return code.like(op, [code.spread(value, lanes) for value in operands], types)

    def _sum(self, op: arith.AddF) -> list[Value]:
        code = self.memory.code
        for accumulator, added in (op.operands, op.operands[::-1]):
            product = added.owner
            fusable = isinstance(product, arith.MulF) and added.type in (F32, F64)
            if accumulator in self.accumulators and fusable and isinstance(product, Op):
                operands = self.values([*product.operands, accumulator])
                lanes = max(map(lanes_of, operands))
                return [code(math.Fma, *(self._spread(value, lanes) for value in operands))]
        return self._any(op)

    def _extend(self, op: arith.ExtF) -> list[Value]:
        """Widen a float, unless a schedule has done so as it copied its tensor."""
        value = self.value(op.input)
        return [value] if element_of(value.type) is op.output.type else self._any(op)

    def _spread(self, value: Value, lanes: int) -> Value:
        """Return `value` in each lane.

        A half is spread before it is widened: x86 loads a lone one into a register in use.
        """
        code, made = self.memory.code, value.owner
        if lanes > 1 and isinstance(made, arith.ExtF) and made.operands[0].type is F16:
            wide = Vector((lanes,), element_of(value.type))
            return code(arith.ExtF, code.spread(made.operands[0], lanes), type=wide)
        return code.spread(value, lanes)

    def _compare(self, op: arith.CmpI) -> list[Value]:
        """Compare indices in 32 bits where they fit, which halves the cost of tests for padding."""
        sides = [side for old in op.operands if (side := self._symbolic(old)) is not None]
        narrow = self.memory.indices.in_32_bits(sides) if len(sides) == 2 else None
        if narrow is None:
            return self._any(op)
        return [self.memory.code(arith.CmpI, *narrow, predicate=op.predicate)]

    def _read(self, op: tensor.Extract | memref.Load) -> list[Value]:
        memory, code = self.memory, self.memory.code
        view, guard = self.views[op.operands[0]], self._guard()
        start, offsets = view.offset, None
        for old, stride in zip(op.indices, view.strides):
            if (index := self._symbolic(old)) is not None:
                start += times(index, stride)
                continue
            step = code.spread(memory.indices.scalar(stride), memory.indices.lanes)
            part = code(arith.MulI, self.value(old), step)
            offsets = part if offsets is None else code(arith.AddI, offsets, part)
        if offsets is None:
            return [memory.load(view.buffer, start, guard)]
        start, varying = memory.indices.split(start)
        if varying.terms:
            offsets = code(arith.AddI, offsets, memory.indices.offsets(varying, INDEX))
        return [memory.gather(view.buffer, start, offsets, guard)]

    def _write(self, op: memref.Store) -> list[Value]:
        view = self.views[op.buffer]
        index = view.index([self.index(old) for old in op.indices])
        self.memory.store(self.value(op.value), view.buffer, index, self._guard())
        return []

    def _allocate(self, op: memref.Alloca) -> list[Value]:
        made = op.buffer.memref
        sizes = [self.index(size) for size in tensor.mixed(made.shape, op.dynamic_sizes)]
        self.views[op.buffer] = View.dense(self.memory.stack(made.element, sizes), sizes)
        return []

    def _check(self, op: flow.Check) -> list[Value]:
        code, holds = self.memory.code, self.value(op.condition)
        failing = code.both(self._guard(), code.negated(holds))
        status = self.views[op.status].buffer
        checks.report(code, failing, status, self.value(op.site), self.values(op.compared))
        self.passed = code.both(self.passed, holds)
        return []

    def _branch(self, op: scf.If) -> list[Value]:
        code, condition = self.memory.code, self.value(op.condition)

        def arm(region: Region, active: Value | None) -> list[Value]:
            return replace(self, active=active).run(region.entry) if region.blocks else []

        then, otherwise = op.regions
        if lanes_of(condition) == 1:
            return code.choose(
                condition, lambda: arm(then, self.active), lambda: arm(otherwise, self.active)
            )
        firsts = arm(then, code.both(self.active, condition))
        seconds = arm(otherwise, code.both(self.active, code.negated(condition)))
        return [code.select(condition, *pair) for pair in zip(firsts, seconds)]

    def _nested(self, op: Op) -> list[Value]:
        """Emit a loop or a switch, which schedules run one lane at a time."""
        code = self.memory.code
        olds = [region.entry for region in op.regions]
        blocks = [Block(value.type for value in old.arguments) for old in olds]
        made = _copy(op, self.values(op.operands), [Region([block]) for block in blocks])
        code.insert(made)
        for old, block in zip(olds, blocks):
            with code.inside(block) as arguments:
                self.known.update(zip(old.arguments, arguments))
                code.insert(_copy(old.terminator, replace(self).run(old), []))
        return made.results

    def _guard(self) -> Value | None:
        return self.memory.code.both(self.active, self.passed) if self.passed else self.active


def runs_in_lanes(block: Block) -> bool:
    """Return whether all lanes of a vector can go through `block` together."""
    ops = (inner for op in block.ops for inner in (op, *op.walk()))
    return all(not op.regions or isinstance(op, scf.If) for op in ops)


def _copy(op: Op, operands: Sequence[Value], regions: list[Region]) -> Op:
    types = [value.type for value in op.results]
    return type(op)(operands, types, op.attributes.copy(), regions, (), op.segments, op.origins)


_RULES: dict[type[Op], Callable[..., list[Value]]] = {
    arith.AddF: Body._sum,
    arith.ExtF: Body._extend,
    arith.CmpI: Body._compare,
    tensor.Extract: Body._read,
    memref.Load: Body._read,
    memref.Store: Body._write,
    memref.Alloca: Body._allocate,
    flow.Check: Body._check,
    scf.If: Body._branch,
}
