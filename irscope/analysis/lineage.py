"""Following an op back through the snapshots, to the pass that made it.

An op is known by its name, the type of its result and its location. Passes' names play no part.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from msgspec import Struct

from irscope.capture.changes import pass_that_made
from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.dialects.functions import OpText
from irscope.importers.dialects.shown_ops import (
    ShownOp,
    holders,
    makes_calls,
    ops_in,
    ops_with_vectors,
)
from irscope.importers.snapshots import backwards

Finder = Callable[[OpText, ShownOp], list[ShownOp]]
"""Returns the ops of a function that may be an earlier state of an op."""


class Lineage(Struct, frozen=True):
    ending: Literal["made", "first-dump", "ambiguous"]
    """`first-dump`: no dump lacks the op. `ambiguous`: it cannot be told from others like it."""
    op: ShownOp
    snapshot: Snapshot
    """The earliest that is known to show `op`."""
    maker: Snapshot | None = None
    replaced: tuple[ShownOp, ...] = ()
    """The ops of the same location that went as it came."""


def follow_op(capture: Capture, snapshot: Snapshot, op: ShownOp) -> Lineage:
    """Return where an op of a snapshot came from."""
    return _follow(capture, snapshot, op, _alike, counts=True)


def follow_vector(capture: Capture, snapshot: Snapshot, op: ShownOp, elements: int) -> Lineage:
    """Return where an op's function got a vector so large, whichever ops have held it since."""
    return _follow(capture, snapshot, op, partial(_with_vector, elements), counts=False)


def is_at(op: ShownOp, other: ShownOp) -> bool:
    """Return whether two ops may have the same source. Fusing and inlining add to a location."""
    if not (op.origins and other.origins):
        return True
    places, others = ([origin[:3] for origin in each.origins] for each in (op, other))
    return places[0] in others or others[0] in places


def function_in(capture: Capture, snapshot: Snapshot, name: str) -> OpText | None:
    return next((f for f in holders(capture.snapshot_text(snapshot.index)) if f.name == name), None)


def earlier_function(capture: Capture, snapshot: Snapshot, name: str) -> OpText | None:
    """Return a function as the last dump before a snapshot showed it."""
    step = _Dumps(capture).previous(snapshot, name)
    return step[1] if step else None


class _Dumps:
    """The dumps of a capture, read backwards. A scope is read once to see what it holds."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        # The user's own text is spelt otherwise than the compiler prints it.
        self._first = 2 if capture.program.kind == "mlir" else 1
        self._functions_of: dict[str, set[str]] = {}

    def previous(self, start: Snapshot, function: str) -> tuple[Snapshot, OpText | None] | None:
        """Return the last dump of a function, or of the whole program, which may lack it."""
        for snapshot in self._before(start):
            known = self._functions_of.get(snapshot.scope)
            if snapshot.scope and known is not None and function not in known:
                continue
            held = {each.name: each for each in self._holders(snapshot)}
            if snapshot.scope.rpartition("/")[2].startswith("@"):
                del held[""]
            self._functions_of[snapshot.scope] = set(held)
            if function in held or not snapshot.scope:
                return snapshot, held.get(function)
        return None

    def everything(self, start: Snapshot) -> Iterator[tuple[Snapshot, OpText]]:
        """Yield each function as it was last dumped before a snapshot."""
        scopes, names = set[str](), set[str]()
        for snapshot in self._before(start):
            if snapshot.scope not in scopes:
                scopes.add(snapshot.scope)
                fresh = [each for each in self._holders(snapshot) if each.name not in names]
                names.update(each.name for each in fresh)
                yield from ((snapshot, each) for each in fresh)
            if not snapshot.scope:
                return

    def _before(self, start: Snapshot) -> Iterator[Snapshot]:
        return (s for s in backwards(self._capture, start.index - 1) if s.index >= self._first)

    def _holders(self, snapshot: Snapshot) -> list[OpText]:
        return holders(self._capture.snapshot_text(snapshot.index))


def _follow(
    capture: Capture, shown_in: Snapshot, op: ShownOp, find: Finder, *, counts: bool
) -> Lineage:
    """With `counts`, an op is also new if all those like it in the dump before are still there."""
    dumps, snapshot = _Dumps(capture), shown_in
    holder = function_in(capture, shown_in, op.function)
    group = find(holder, op) if holder else [op]
    while step := dumps.previous(snapshot, op.function):
        snapshot, function = step
        earlier = find(function, op) if function else []
        if not (earlier or op.function) and snapshot.scope:
            continue  # Initializers have no names, so this may be a dump of another.
        structures = {each.structure: each for each in reversed(earlier)}
        if counts and 0 < len(earlier) < len(group) and op.structure not in structures:
            if structures.keys() <= {each.structure for each in group}:
                earlier = []
            elif not op.origins:
                return Lineage("ambiguous", op, shown_in)
        maker = None if earlier else pass_that_made(capture, shown_in, snapshot.scope)
        # A pass may have renamed the function, inlined a call, or outlined or hoisted the op.
        was_replaced = function is None or makes_calls(function)
        if not earlier and (was_replaced or (maker and not maker.scope)):
            others = [
                (dump, found)
                for dump, each in dumps.everything(shown_in)
                if each.name != op.function and (found := find(each, op))
            ]
            if others and not op.origins and (others[1:] or not was_replaced):
                return Lineage("ambiguous", op, shown_in)
            if others:
                snapshot, earlier = others[0]
        if not earlier:
            replaced = _replaced(function, function_in(capture, shown_in, op.function), op)
            return Lineage("made" if maker else "ambiguous", op, shown_in, maker, replaced)
        op, shown_in, group = structures.get(op.structure, earlier[0]), snapshot, earlier
    return Lineage("first-dump", op, shown_in)


def _alike(function: OpText, op: ShownOp) -> list[ShownOp]:
    return [
        each
        for each in ops_in(function, op.name)
        if each.result == op.result and each.source_name == op.source_name and is_at(each, op)
    ]


def _with_vector(elements: int, function: OpText, _: ShownOp) -> list[ShownOp]:
    return list(ops_with_vectors(function, elements))


def _replaced(before: OpText | None, after: OpText | None, op: ShownOp) -> tuple[ShownOp, ...]:
    """Return the ops that an op may have been made from: they are gone, and had its shapes."""
    if before is None or after is None:
        return ()
    kept = Counter((each.name, each.result) for each in ops_in(after) if is_at(each, op))
    related = [each for each in ops_in(before) if is_at(each, op)]
    gone = Counter((each.name, each.result) for each in related) - kept
    return tuple(
        each
        for each in related
        if (each.name, each.result) in gone
        and (each.shapes & op.shapes or (each.origins and op.origins and not op.shapes))
    )
