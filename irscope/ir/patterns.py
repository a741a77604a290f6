"""Named rewrite patterns, and the worklist that applies them until none fits."""

from __future__ import annotations

import inspect
import typing
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from irscope.ir.core import Op, Value
from irscope.ir.effects import is_dead
from irscope.ir.rewriter import Rewriter

Replacement = Value | Sequence[Value] | None
"""What takes the place of the op's results; None if it stays, changed in place or not."""

Pattern = Callable[[Any, Rewriter], Replacement]
P = TypeVar("P", bound=Pattern)

# Far above what settling takes; past it, two patterns are undoing each other.
MAX_REWRITES_PER_OP = 1000


class PatternSet:
    """Patterns, tried in the order of their definition.

    A pattern that does not fit must change nothing, so it checks before it builds.
    """

    def __init__(self, *included: PatternSet) -> None:
        self._included = included
        self._own: list[tuple[Any, Pattern]] = []
        self._by_class: dict[type[Op], list[Pattern]] = {}

    def pattern(self, function: P) -> P:
        """Register a function for the op class, or classes, of its first parameter."""
        root = next(iter(inspect.signature(function).parameters))
        self._own.append((typing.get_type_hints(function)[root], function))
        self._by_class.clear()
        return function

    def for_class(self, op_class: type[Op]) -> list[Pattern]:
        found = self._by_class.get(op_class)
        if found is None:
            found = [pattern for other in self._included for pattern in other.for_class(op_class)]
            found += [pattern for roots, pattern in self._own if issubclass(op_class, roots)]
            self._by_class[op_class] = found
        return found

    def apply(self, root: Op, rw: Rewriter) -> None:
        """Rewrite everything within `root`, and drop the ops that fall out of use."""
        work = deque(root.walk())
        queued = set(work)
        budget = (len(work) + 100) * MAX_REWRITES_PER_OP
        outer = rw.touched
        touched = rw.touched = []
        while work:
            op = work.popleft()
            queued.discard(op)
            if op.parent is None:
                continue
            if is_dead(op):
                rw.erase(op)
            elif name := self._rewrite(op, rw):
                budget -= 1
                assert budget, f"the pattern {name} does not settle"
            # Most recent first, so that a chain of rewrites is finished before the next begins.
            for other in reversed(touched):
                if other not in queued:
                    queued.add(other)
                    work.appendleft(other)
            touched.clear()
        rw.touched = outer

    def sweep(self, root: Op, rw: Rewriter) -> None:
        """Offer each op to the patterns once, after what it uses and holds.

        Ops that the patterns make are not offered, so these need not settle.
        """
        order = _inner_first(root, [])
        outer = rw.touched
        touched = rw.touched = order.copy()
        _erase_dead(touched, rw)
        for op in order:
            if op.parent is not None and self._rewrite(op, rw):
                _erase_dead(touched, rw)
        rw.touched = outer

    def _rewrite(self, op: Op, rw: Rewriter) -> str | None:
        for pattern in self.for_class(type(op)):
            changes, origins = rw.changes, op.origins
            replacement = pattern(op, rw.before(op))
            if replacement is not None:
                rw.replace(op, replacement)
            if rw.changes != changes:
                if rw.on_rewrite:
                    rw.on_rewrite(pattern.__name__, origins)
                return pattern.__name__
        return None


def _inner_first(root: Op, found: list[Op]) -> list[Op]:
    for region in root.regions:
        for block in region.blocks:
            for op in block.ops:
                if op.regions:
                    _inner_first(op, found)
                found.append(op)
    return found


def _erase_dead(suspects: list[Op], rw: Rewriter) -> None:
    """Erase the unused ops among `suspects`.

    `suspects` is `rw.touched`, so each erasure adds to it.
    """
    while suspects:
        op = suspects.pop()
        if op.parent is not None and is_dead(op):
            rw.erase(op)
