"""Which pass made which change, in a log whose dumps show different parts of the program.

A dump after a pass is compared with what came before it. A dump before a pass is compared with
what comes next, since that is where the pass's work shows.
"""

from collections.abc import Iterator
from textwrap import dedent
from typing import TYPE_CHECKING

from irscope.capture.llvm_changes import neighbouring_text
from irscope.capture.records import Snapshot
from irscope.ir.skeleton.languages import Language, language_of_scope
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.skeleton import Skeleton

if TYPE_CHECKING:
    from irscope.capture.reader import Capture

MARK_CHANGES = """
    UPDATE snapshots SET changed = (
        SELECT CASE WHEN next.scope = snapshots.scope THEN next.before AND next.text_of IS NULL END
        FROM snapshots AS next
        WHERE next."index" BETWEEN snapshots."index" + 1 AND snapshots."index" + 1000
            AND (next.scope IN ('', 'vm.module') OR snapshots.scope IN ('', 'vm.module')
                OR coalesce(nullif(next.parent_scope, ''), next.scope)
                    = coalesce(nullif(snapshots.parent_scope, ''), snapshots.scope))
        ORDER BY next."index" LIMIT 1)
    WHERE before"""
"""Sets `changed` for each dump before a pass, from the next dump of any of the same code.

If that has another scope, only a diff can tell, and `changed` is left unknown.
"""
_BATCH = 200


def covers(outer: str, inner: str) -> bool:
    """Return whether a dump with the scope `outer` shows all that one with `inner` does."""
    if language_of_scope(outer) is not language_of_scope(inner):
        return False
    if outer in ("", inner):
        return True
    if outer == "vm.module":
        return inner.startswith("@")
    # Within an executable, a variant holds a module, which holds functions.
    (executable, _, part), (other, _, other_part) = outer.partition("/"), inner.partition("/")
    return executable == other and _depth(part) < _depth(other_part)


def overlap(one: str, other: str) -> bool:
    return covers(one, other) or covers(other, one)


def text_before(capture: "Capture", snapshot: Snapshot) -> str:
    """Return the IR that a snapshot's pass was given, or nothing if no dump shows it."""
    if snapshot.before:
        return capture.snapshot_text(snapshot.index)
    if snapshot.language is Language.LLVM:
        return neighbouring_text(capture, snapshot, later=False) or ""
    is_mlir = snapshot.language is Language.MLIR
    dumps = list(_neighbours(capture, snapshot, later=False)) if is_mlir else []
    if not (dumps and covers(dumps[-1].scope, snapshot.scope)):
        return capture.snapshot_text(snapshot.previous) if snapshot.previous else ""
    *inner, outer = dumps
    text = _part(capture, outer, snapshot.scope)
    if text is None:
        text = capture.snapshot_text(snapshot.previous) if snapshot.previous else ""
    return _with_parts(capture, text, inner)


def text_after(capture: "Capture", snapshot: Snapshot) -> str | None:
    """Return the IR that a snapshot's pass made, or None if no dump shows it."""
    if not snapshot.before:
        return capture.snapshot_text(snapshot.index)
    if snapshot.language is Language.LLVM:
        return neighbouring_text(capture, snapshot, later=True)
    dumps = list(_neighbours(capture, snapshot, later=True))
    if not dumps:
        return None
    if not dumps[0].before:
        # The dump after the pass has a row of its own, under which the change is shown.
        return capture.snapshot_text(snapshot.index)
    if covers(dumps[-1].scope, snapshot.scope):
        *inner, outer = dumps
        text = _part(capture, outer, snapshot.scope)
        return None if text is None else _with_parts(capture, text, inner)
    return _with_parts(capture, capture.snapshot_text(snapshot.index), dumps)


def possible_makers(capture: "Capture", snapshot: Snapshot) -> list[Snapshot]:
    """Return the passes whose work a snapshot is the first to show, the latest first."""
    if not snapshot.before:
        return [snapshot]
    return [each for each in _neighbours(capture, snapshot, later=False) if each.before]


def pass_that_made(capture: "Capture", snapshot: Snapshot, scope: str) -> Snapshot | None:
    """Return the pass that left the code of `scope` as a snapshot shows it."""
    return next((s for s in possible_makers(capture, snapshot) if overlap(s.scope, scope)), None)


def _depth(part: str) -> int:
    if part.startswith("@"):
        return 3
    if part.endswith("module"):
        return 2
    return 1 if part else 0


def _neighbours(capture: "Capture", snapshot: Snapshot, *, later: bool) -> Iterator[Snapshot]:
    """Yield the nearest dump of each part of a snapshot's code, up to one that has all of it."""
    side, order = (">", "ASC") if later else ("<", "DESC")
    clause = f'WHERE "index" {side} ? ORDER BY 1 {order} LIMIT {_BATCH}'
    last, seen = snapshot.index, set[str]()
    while batch := capture.select(Snapshot, clause, last):
        for dump in batch:
            if dump.scope not in seen and overlap(dump.scope, snapshot.scope):
                seen.add(dump.scope)
                yield dump
                if covers(dump.scope, snapshot.scope):
                    return
        last = batch[-1].index


def _part(capture: "Capture", dump: Snapshot, scope: str) -> str | None:
    """Return the text of one scope within a dump, as if that had been dumped alone."""
    text = capture.snapshot_text(dump.index)
    if dump.scope == scope:
        return text
    skeleton = Skeleton(text.split("\n"))
    if (op := _op_of(skeleton, scope)) is None:
        return None
    lines = map(skeleton.expand, skeleton.lines[op.line : op.end_line + 1])
    return dedent("\n".join(lines)).removeprefix("builtin.") + "\n"


def _with_parts(capture: "Capture", text: str, dumps: list[Snapshot]) -> str:
    """Return `text` with the code of each dump in its place. Where dumps nest, the first wins."""
    if not dumps:
        return text
    skeleton = Skeleton(text.split("\n"))
    lines = list(skeleton.lines)
    groups: dict[str, list[Snapshot]] = {}
    for dump in dumps:
        groups.setdefault(dump.scope.partition("/")[0], []).append(dump)
    replacements: dict[Op, str] = {}
    for group in groups.values():
        for position, dump in enumerate(group):
            if any(other is not dump and covers(other.scope, dump.scope) for other in group):
                continue
            if op := _op_of(skeleton, dump.scope):
                inner = [each for each in group[:position] if covers(dump.scope, each.scope)]
                replacements[op] = _with_parts(capture, capture.snapshot_text(dump.index), inner)
    for op in sorted(replacements, key=lambda op: -op.line):
        if not any(ancestor in replacements for ancestor in op.ancestors()):
            margin = lines[op.line][: -len(lines[op.line].lstrip())]
            part = replacements[op].rstrip("\n").split("\n")
            if margin and part[0].startswith("module"):
                part[0] = lines[op.line]  # it is spelt otherwise at the top level
            else:
                part[0] = margin + part[0]
            lines[op.line : op.end_line + 1] = [part[0], *(margin + line for line in part[1:])]
    return "\n".join(lines)


def _op_of(skeleton: Skeleton, scope: str) -> Op | None:
    """Return the op that a scope stands for, if the text has exactly one such."""
    executable, _, name = scope.rpartition("/")
    if name.startswith("@"):
        found = [op for op in skeleton.symbols.get(name[1:], ()) if op.name.endswith("func")]
    else:
        found = skeleton.symbols.get(name) or [
            op for op in skeleton.ops if op.parent is not skeleton.root and op.name.endswith(name)
        ]
    if len(found) > 1 and executable:
        found = [op for op in found if any(each.symbol == executable for each in op.ancestors())]
    return found[0] if len(found) == 1 else None
