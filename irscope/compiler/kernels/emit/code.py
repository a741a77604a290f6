"""Builds a kernel's body, computing each pure value once and as far outside its loops as it can."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from irscope.compiler.cleanup.scalars import DIVISIONS
from irscope.ir.builder import Builder
from irscope.ir.core import Block, Op, Region, Trait, Value
from irscope.ir.definition import Group, build
from irscope.ir.dialects import arith, scf, vector
from irscope.ir.elements import Elements
from irscope.ir.types import INDEX, Type, Vector, element_of
from irscope.support.origin import Origins

Carried = list[Value]


class Code(Builder):
    """Calling it makes a pure op, which it shares and hoists. `create` puts any op right here."""

    def __init__(self, entry: Block, origins: Origins) -> None:
        super().__init__()
        self.at_end(entry).origins = origins
        self._open = [entry]
        self._depths = {entry: 0}
        self._known: dict[Hashable, Op] = {}
        self._constants: dict[tuple[str, Type], Value] = {}

    def __call__(self, op_class: type[Op], *groups: Group, **fields: Any) -> Value:
        if Trait.PURE not in op_class.traits or any(isinstance(g, list) for g in groups):
            return super().__call__(op_class, *groups, **fields)
        key = (op_class, groups, *fields.items())
        op = self._known.get(key) or self._place(key, build(op_class, *groups, **fields))
        return op.results[0]

    def like(self, model: Op, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
        """Repeat the pure op `model` on other operands, and return its results."""
        key = (type(model), *operands, *types, *model.attributes.items())
        op = self._known.get(key) or self._place(
            key, type(model)(operands, types, model.attributes.copy(), segments=model.segments)
        )
        return op.results

    def constant(self, value: int | float | Elements, type: Type = INDEX) -> Value:
        if isinstance(value, Elements):
            return super().constant(value)
        key = repr(value), type
        if key not in self._constants:
            self._constants[key] = super().constant(value, type)
        return self._constants[key]

    def spread(self, value: Value, lanes: int) -> Value:
        """Return `value` in each lane, unless it is a vector already."""
        if lanes == 1 or isinstance(value.type, Vector):
            return value
        type = Vector((lanes,), element_of(value.type))
        number = arith.constant_of(value)
        if number is None:
            return self(vector.Broadcast, value, type=type)
        return self.constant(number, type)

    def both(self, first: Value | None, second: Value) -> Value:
        """Return the conjunction of two conditions or masks, where None is true."""
        if first is None:
            return second
        lanes = max(lanes_of(first), lanes_of(second))
        return self(arith.AndI, self.spread(first, lanes), self.spread(second, lanes))

    def negated(self, condition: Value) -> Value:
        return self(arith.XOrI, condition, self.constant(1, condition.type))

    def select(self, condition: Value, if_true: Value, if_false: Value) -> Value:
        lanes = max(map(lanes_of, (condition, if_true, if_false)))
        return self(arith.Select, *(self.spread(v, lanes) for v in (condition, if_true, if_false)))

    def depth(self, value: Value) -> int:
        """Return how many regions deep a value is made."""
        return self._depths[value.block]

    @contextmanager
    def inside(self, block: Block) -> Iterator[list[Value]]:
        """Build in `block` for a while. It must belong to an op of the current block."""
        self._depths[block] = len(self._open)
        self._open.append(block)
        with super().inside(block) as arguments:
            yield arguments
        self._open.pop()

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Build outside all loops and branches for a while."""
        with self.detour():
            self._go_to(0)
            yield

    def loop(
        self,
        bounds: tuple[Value, Value, Value],
        initial: Carried,
        body: Callable[[Value, Carried], Carried],
    ) -> Carried:
        """Emit an `scf.for` with a lower bound, an upper bound and a step."""
        types = [value.type for value in initial]
        block = Block([INDEX, *types])
        loop = self.create(scf.For, *bounds, initial, types=types, regions=[block])
        with self.inside(block) as (counter, *carried):
            self.create(scf.Yield, body(counter, carried))
        return loop.results

    @contextmanager
    def only_if(self, condition: Value | None) -> Iterator[None]:
        if condition is None:
            yield
            return
        block = Block()
        self.create(scf.If, condition, types=(), regions=[block, Region()])
        with self.inside(block):
            yield
            self.create(scf.Yield)

    def choose(
        self, condition: Value, then: Callable[[], Carried], otherwise: Callable[[], Carried]
    ) -> Carried:
        """Emit an `scf.if`.

        Where one arm gives a vector and the other a scalar, it gives a vector.
        """
        blocks, arms = [Block(), Block()], []
        choice = self.create(scf.If, condition, types=(), regions=blocks)
        for block, arm in zip(blocks, (then, otherwise)):
            with self.inside(block):
                arms.append(arm())
        widths = [max(map(lanes_of, pair)) for pair in zip(*arms)]
        for block, values in zip(blocks, arms):
            with self.inside(block):
                end = self.create(scf.Yield, list(map(self.spread, values, widths)))
        choice.results = [Value(value.type, choice, n) for n, value in enumerate(end.operands)]
        return choice.results

    def _place(self, key: Hashable, op: Op) -> Op:
        op.origins = self.origins
        if isinstance(op, DIVISIONS) and arith.integer_of(op.operands[1]) in (None, 0, -1):
            # It may trap, so it stays behind whatever guards it.
            return self.insert(op)
        here = self._block, self._before
        self._go_to(max(map(self.depth, op.operands), default=0))
        self._known[key] = self.insert(op)
        self._block, self._before = here
        return op

    def _go_to(self, depth: int) -> None:
        self._block = self._open[depth]
        self._before = self._open[depth + 1].parent_op if depth + 1 < len(self._open) else None


def lanes_of(value: Value) -> int:
    return value.type.count if isinstance(value.type, Vector) else 1
