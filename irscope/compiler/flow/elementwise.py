"""Computes elementwise results where they are used, so that they are never stored."""

from __future__ import annotations

from msgspec import Struct

from irscope.compiler.flow.limits import Limits, needs
from irscope.compiler.generics.builder import Position, accesses, extents_of, used_accesses
from irscope.compiler.generics.kinds import cost, is_contraction, is_elementwise
from irscope.compiler.generics.rebuilding import absorb, producer_loops
from irscope.compiler.generics.sizes import estimate, same_sizes
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import dim
from irscope.ir.core import Op, Value
from irscope.ir.dialects import linalg
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_pure
from irscope.ir.rewriter import Rewriter

# In units of `cost`: less than storing an element and loading it again.
_WORTH_REPEATING = 3
MAX_PLACES = 4
MAX_GENERICS = 100


class FuseElementwise(Pass, name="fuse-elementwise", optional=True):
    """Move each elementwise op into those that read it, unless that would repeat much work."""

    limits: Limits

    def run(self, module: Module, rw: PassRewriter) -> None:
        generics = module.walk(linalg.Generic)
        plan = _Plan(rw, self.limits, generics)
        for op in reversed(generics):
            plan.decide(op)
        for op in generics:
            if op in plan.roots and plan.roots[op].generics > 1:
                absorb(rw, op, lambda access: access.value.owner in plan.absorbed)


class _Root(Struct, eq=False):
    """A generic op that stays, with all that it has absorbed so far."""

    op: linalg.Generic
    needs: set[Value]
    steps: int
    generics: int = 1


class _Fate(Struct):
    places: dict[tuple[_Root, Position], None] = {}
    """Each root that computes the op, with the op's loops in terms of the root's."""
    repeated: int = 0
    """The cost of it and of its users, as far as they are computed more than once."""


class _Plan:
    def __init__(self, rw: Rewriter, limits: Limits, generics: list[linalg.Generic]) -> None:
        self.rw, self.limits = rw, limits
        self.roots: dict[Op, _Root] = {}
        self.absorbed: set[Op] = set()
        self._fates: dict[Op, _Fate] = {}
        self._contractions = {op for op in generics if is_contraction(op)}
        self._epilogues: set[Op] = set()
        for op in generics:
            if is_elementwise(op) and any(self._continues(op, value) for value in op.inputs):
                self._epilogues.add(op)

    def _continues(self, op: linalg.Generic, value: Value) -> bool:
        after = value.owner in self._contractions or value.owner in self._epilogues
        return after and len(value.users) == 1 and value.tensor.rank == op.loop_count

    def decide(self, op: linalg.Generic) -> None:
        """Decide where the op is computed, after that has been decided for its users."""
        fate, needed = self._as_absorbed(op), needs(self.rw, op)
        roots = {root for root, _ in fate.places} if fate else set()
        if fate and all(self._has_room(root, op, needed) for root in roots):
            self.absorbed.add(op)
            for root in roots:
                root.needs = (root.needs | needed) - {op.result}
                root.generics += 1
        else:
            root = self.roots[op] = _Root(op, needed, estimate(op.extents()))
            fate = _Fate({(root, tuple(map(dim, range(op.loop_count)))): None})
        self._fates[op] = fate

    def _has_room(self, root: _Root, op: linalg.Generic, needed: set[Value]) -> bool:
        values = (root.needs | needed) - {op.result}
        return root.generics < MAX_GENERICS and self.limits.allow(values, len(root.op.results))

    def _covers(self, op: linalg.Generic, root: _Root, loops: Position) -> bool:
        """Return whether `root` computes every element of `op`, and so makes all of its checks."""
        outer = [index.dim for index in loops if index.dim is not None]
        extents = extents_of(self.rw, root.op)
        taken = [extents[loop] for loop in dict.fromkeys(outer)]
        return same_sizes(taken, extents_of(self.rw, op))

    def _as_absorbed(self, op: linalg.Generic) -> _Fate | None:
        if len(op.results) != 1 or not op.result.users or not is_elementwise(op):
            return None
        fate, value = _Fate(), op.result
        for user in value.users:
            if not isinstance(user, linalg.Generic) or user.block is not op.block:
                return None
            if user in self._contractions or value in user.outputs:
                return None
            fate.repeated = max(fate.repeated, self._fates[user].repeated)
            for access in accesses(user):
                if access.value is value:
                    for root, loops in self._fates[user].places:
                        fate.places[root, producer_loops(access.at(loops))] = None
        if not is_pure(op) and not any(self._covers(op, *place) for place in fate.places):
            return None
        steps = estimate(value.tensor.shape)
        once = sum(root.steps for root, _ in fate.places) <= steps
        if op in self._epilogues:
            # It is free in the contraction's kernel, which takes only elementwise fused ops.
            return (
                fate if once and all(is_elementwise(root.op) for root, _ in fate.places) else None
            )
        if once:
            return fate
        fate.repeated += cost(op)
        large = [each for each in used_accesses(op) if estimate(each.value.tensor.shape) >= steps]
        cheap = fate.repeated <= _WORTH_REPEATING and len(large) <= 1
        return fate if cheap and len(fate.places) <= MAX_PLACES else None
