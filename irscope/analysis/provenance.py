"""What became of an op: the passes that touched it, and what it turned into."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple

from msgspec import Struct

from irscope.capture.changes import pass_that_made
from irscope.capture.reader import Capture
from irscope.capture.records import Rewrite, Snapshot
from irscope.ir.skeleton.tokens import OP_START, TokenKind, tokenize
from irscope.support.origin import Origin, Origins
from irscope.support.text import some

MAX_COPIES = 4
"""An op that has become more ops than this is no longer a part of one linalg op."""
_NAMES = (TokenKind.VALUE, TokenKind.BLOCK, TokenKind.LOCATION, TokenKind.COMMENT)

Kind = Literal["appeared", "changed", "removed"]


class Change(Struct, frozen=True):
    """One pass that touched the op."""

    snapshot: int
    pass_name: str
    kind: Kind
    summary: str
    """Such as `linalg.matmul → scf.for x3, vector.fma x16`."""
    lines: tuple[int, ...]
    """Where its ops are in that snapshot, from 0."""
    patterns: tuple[str, ...]


def same_op(origins: Origins, origin: Origin) -> bool:
    """Return whether any of the origins is on that line, since a cursor selects whole lines."""
    return any(other.line == origin.line and other.file == origin.file for other in origins)


class _State(NamedTuple):
    """What one dump shows of an op."""

    ops: Counter[tuple[str, str]]
    holders: tuple[str, ...] = ()
    """For an op in the body of a linalg op, the names of the ops around it within its function."""
    beside: frozenset[tuple[str, int]] = frozenset()
    """For the same, the name and the source line of each op of that body."""


def history(
    capture: Capture, origin: Origin, is_wanted: Callable[[], bool] = lambda: True
) -> list[Change]:
    """Return the passes that touched an op. Every snapshot is read, while that is still wanted."""
    patterns: dict[int, dict[str, None]] = {}
    for rewrite in capture.select(Rewrite):
        if same_op(rewrite.origins, origin):
            patterns.setdefault(rewrite.snapshot, {})[rewrite.pattern] = None
    # A log shows one function at a time, so each scope is compared with itself.
    seen: dict[str, _State] = {}
    latest = nothing = _State(Counter())
    changes: list[Change] = []
    for snapshot in capture.snapshots():
        if not is_wanted():
            break
        if snapshot.text_of:
            continue
        by_line = capture.snapshot_origins(snapshot.index)
        found = [n for n, origins in enumerate(by_line) if origins and same_op(origins, origin)]
        lines = capture.snapshot_text(snapshot.index).split("\n") if found else []
        now = _state(lines, by_line, found) if found else nothing
        before = seen.get(snapshot.scope, latest if found else now)
        seen[snapshot.scope] = now
        if found and changes and changes[-1].kind == "removed":
            # It had only left that scope, as when it is outlined.
            before, _ = latest, changes.pop()
        if now == before or (found and now == latest):
            continue
        kind: Kind = "changed"
        if not found:
            kind, summary = "removed", f"{op_list(before.ops)} is gone"
        elif not latest.ops:
            kind, summary = "appeared", op_list(now.ops)
        else:
            summary = _summary(before if before.ops else latest, now)
        latest = now if found else latest
        used = tuple(patterns.get(snapshot.index, ()))
        if summary:
            maker = maker_of(capture, snapshot)
            changes.append(Change(snapshot.index, maker, kind, summary, tuple(found), used))
    return changes


def maker_of(capture: Capture, snapshot: Snapshot) -> str:
    maker = pass_that_made(capture, snapshot, snapshot.scope)
    return maker.name if maker else "input"


def holders_of(lines: Sequence[str], line: int) -> Iterator[int]:
    """Yield the lines of the ops around one, the innermost first, as their indentation shows."""
    depth = _indentation(lines[line])
    for above in range(line - 1, -1, -1):
        if not depth:
            return
        if _indentation(lines[above]) < depth and OP_START.match(lines[above]):
            depth = _indentation(lines[above])
            yield above


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _state(lines: Sequence[str], origins: Sequence[Origins], found: Sequence[int]) -> _State:
    ops = Counter(shape_of(lines[number]) for number in found if number < len(lines))
    if len(found) > MAX_COPIES or found[0] >= len(lines):
        return _State(ops)
    around = list(holders_of(lines, found[0]))
    names = [shape_of(lines[number])[0] for number in around]
    if not (names and names[0].startswith("linalg.")):
        return _State(ops)
    depth = _indentation(lines[around[0]])
    body = takewhile(
        lambda number: _indentation(lines[number]) > depth or lines[number].lstrip()[:1] == "^",
        range(around[0] + 1, min(len(lines), len(origins))),
    )
    beside = {(shape_of(lines[n])[0], origins[n][0].line) for n in body if origins[n]}
    inner = takewhile(lambda name: not name.endswith(("func", "module")), names)
    return _State(ops, tuple(inner), frozenset(it for it in beside if not it[0].endswith("yield")))


def _summary(before: _State, now: _State) -> str:
    """Return what changed of an op itself, or else of the linalg op that it is a part of."""
    gone, came = op_list(before.ops - now.ops), op_list(now.ops - before.ops)
    if gone and came:
        return f"{came} changed" if gone == came else f"{gone} → {came}"
    if gone or came:
        return f"+ {came}" if came else f"- {gone}"
    if not now.holders:
        return f"its {before.holders[0]} became loops"
    if joined := sorted(now.beside - before.beside, key=lambda op: op[1]):
        return f"fused with {some([f'{name} of line {line}' for name, line in joined], 2)}"
    if now.holders != before.holders:
        around = op_list(Counter((name, "") for name in now.holders[1:]))
        return f"its {now.holders[0]} is now in {around or 'a function'}"
    return ""


def shape_of(line: str) -> tuple[str, str]:
    """Return an op's name, and its text without the names that any pass may renumber."""
    start = OP_START.match(line)
    tokens = (token for token in tokenize(line.strip(), 1000) if token.kind not in _NAMES)
    text = "".join(t.text.rstrip("0123456789") if t.text[0] == "#" else t.text for t in tokens)
    return start["name"].strip('"') if start else "?", text.strip()


def op_list(shapes: Counter[tuple[str, str]]) -> str:
    names = Counter(name for name, _ in shapes.elements())
    return some([f"{name} x{n}" if n > 1 else name for name, n in sorted(names.items())])
