"""The `hoist-matmuls` pass.

A recurrent layer multiplies each step's input by the same weights, which is mostly reading those.
No step waits for an earlier one there, so one matmul before the loop can serve them all.
"""

from irscope.compiler.cleanup.hoisting import can_run_early
from irscope.compiler.generics.builder import (
    GenericBuilder,
    accesses,
    copy_body,
    extents_of,
    is_splat,
    splat_value,
    used_accesses,
)
from irscope.compiler.generics.kinds import is_contraction, is_elementwise
from irscope.compiler.generics.scalar_loops import known_iterations
from irscope.compiler.generics.sizes import reshape, splat
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, cf, flow, linalg, scf, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_dead
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import INDEX, Tensor, Type

MIN_ITERATIONS = 16
MAX_BYTES = 64 << 20
"""The most that the tensors of all the iterations may take."""
MIN_WEIGHTS_PER_RESULT = 8
"""With fewer weights for each element of its result, a step reuses them well enough by itself."""


class HoistMatmuls(Pass, name="hoist-matmuls", optional=True):
    """Multiply before a loop, for all its iterations at once, what depends only on its counter."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for loop in module.walk(scf.For):
            count = known_iterations(loop) or 0
            is_plain = arith.integer_of(loop.lower) == 0 and arith.integer_of(loop.step) == 1
            # An assertion may be what keeps a later iteration's read in bounds.
            is_checked = any(isinstance(op, cf.Assert) for op in loop.body.ops)
            if count >= MIN_ITERATIONS and is_plain and not is_checked:
                _Hoister(loop, count, rw).run()


class _Hoister:
    def __init__(self, loop: scf.For, count: int, rw: Rewriter) -> None:
        self.loop, self.count, self.rw = loop, count, rw
        self.room = MAX_BYTES
        self.counted = {loop.counter}
        """The values that depend on the counter, and on nothing else that the loop changes."""
        self.unknown = set(loop.carried)
        """The values that only their own iteration can compute."""
        self.stacks: dict[Value, Value] = {}
        """For a counted tensor, that of each iteration, along a new first axis."""

    def run(self) -> None:
        ops = self.loop.body.ops[:-1]
        for op in ops:
            used = _used_by(op)
            if not (self.unknown.isdisjoint(used) and self._can_stack(op)):
                self.unknown.update(op.results)
            elif not self.counted.isdisjoint(used):
                self.counted.update(op.results)
                if is_contraction(op):
                    self._hoist(op)
        for op in reversed(self.loop.body.ops[:-1] if self.stacks else ()):
            if is_dead(op):
                self.rw.erase(op)

    def _can_stack(self, op: Op) -> bool:
        """Return whether the op can run before the loop, for all its iterations."""
        if len(op.results) != 1 or op.walk(cf.Assert):
            return False
        if not isinstance(made := op.result.type, Tensor):
            return isinstance(op, arith.Constant | arith.Elementwise) and can_run_early(op)
        if not made.is_static:
            return False
        if isinstance(op, arith.Constant | tensor.Empty | tensor.Splat):
            return self.counted.isdisjoint(op.operands)
        if not isinstance(op, linalg.Generic):
            return isinstance(op, flow.Reshape) and op.source.tensor.element is made.element
        gathered = (value for value in op.captures() if isinstance(value.type, Tensor))
        if not self.counted.isdisjoint([*gathered, *op.outputs]):
            return False
        return is_elementwise(op) or self._gains(op)

    def _gains(self, op: linalg.Generic) -> bool:
        """Return whether the op multiplies a few rows by weights that are the same each time."""
        if not (is_contraction(op) and is_splat(op.outputs[0])):
            return False
        weights, rows = sorted((a.value for a in used_accesses(op)), key=self.counted.__contains__)
        if weights in self.counted or rows not in self.counted or not weights.tensor.is_static:
            return False
        least = max(MIN_WEIGHTS_PER_RESULT * op.result.tensor.count, rows.tensor.count)
        return weights.tensor.count >= least

    def _hoist(self, op: linalg.Generic) -> None:
        rw, behind = self.rw, self._behind([op.result])
        made = [each.result for each in behind if isinstance(each, linalg.Generic)]
        new = [value.tensor for value in made if value in self.counted and value not in self.stacks]
        if (size := self.count * sum(each.count * each.element.bytes for each in new)) > self.room:
            return
        self.room -= size
        for each in behind:
            rw.before(self.loop).origins = each.origins
            if each.result not in self.counted:
                rw.move(each)
            elif isinstance(each.result.type, Tensor) and each.result not in self.stacks:
                self.stacks[each.result] = self._stacked(each)
        rw.before(op)
        with GenericBuilder(rw, op.result.tensor.static_shape) as generic:
            position = [_cast(rw, self.loop.counter, INDEX), *generic.counters()]
            generic.store(rw(tensor.Extract, self.stacks[op.result], position))
        rw.replace(op, generic.result)
        self.unknown.add(generic.result)

    def _behind(self, values: list[Value]) -> list[Op]:
        """Return the ops of the loop's body that these values come from, in order."""
        needed, found = set(values), []
        for op in reversed(self.loop.body.ops):
            if not needed.isdisjoint(op.results):
                found.append(op)
                needed.update(_used_by(op))
        return found[::-1]

    def _stacked(self, op: Op) -> Value:
        rw, shape = self.rw, [self.count, *op.result.tensor.static_shape]
        if isinstance(op, flow.Reshape):
            return reshape(rw, self.stacks[op.source], shape)
        assert isinstance(op, linalg.Generic)
        start = None if is_elementwise(op) else splat(rw, splat_value(rw, op.outputs[0]), shape)
        extents = [self.count, *extents_of(rw, op)]
        with GenericBuilder(rw, extents, len(op.reduction_loops)) as generic:
            iteration, *loops = generic.loops
            mapping = {self.loop.counter: _cast(rw, generic.counter(0), self.loop.counter.type)}
            for scalar in self._behind([v for v in op.captures() if v in self.counted]):
                rw.clone(scalar, mapping)
            for access, argument in zip(accesses(op), op.body.arguments):
                value, position, window = access.at(loops)
                if value in self.counted:
                    value, position = self.stacks[value], (iteration, *position)
                mapping[argument] = generic.load(value, position, window)
            total = generic.accumulator(start) if start else None
            mapping[op.body.arguments[-1]] = total or generic.load(op.outputs[0], loops)
            (element,) = copy_body(rw, op, mapping, lambda loop: generic.counter(loop + 1))
            generic.store(element, accumulator=total)
        return generic.result


def _used_by(op: Op) -> list[Value]:
    return [*op.operands, *op.captures()]


def _cast(rw: Rewriter, value: Value, type: Type) -> Value:
    return value if value.type is type else rw(arith.IndexCast, value, type=type)
