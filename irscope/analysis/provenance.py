"""What became of an op: the passes that touched it, and what it turned into."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from irscope.capture.changes import pass_that_made
from irscope.capture.reader import Capture
from irscope.capture.records import Rewrite
from irscope.ir.skeleton.tokens import OP_START, TokenKind, tokenize
from irscope.support.origin import Origin, Origins
from irscope.support.text import some

_NAMES = (TokenKind.VALUE, TokenKind.BLOCK, TokenKind.LOCATION, TokenKind.COMMENT)


class Change(Struct, frozen=True):
    """One pass that touched the op."""

    snapshot: int
    pass_name: str
    kind: Literal["appeared", "changed", "removed"]
    summary: str
    """Such as `linalg.matmul → scf.for x3, vector.fma x16`."""
    lines: tuple[int, ...]
    """Where its ops are in that snapshot, from 0."""
    patterns: tuple[str, ...]


def same_op(origins: Origins, origin: Origin) -> bool:
    """Return whether any of the origins is on that line, since a cursor selects whole lines."""
    return any(other.line == origin.line and other.file == origin.file for other in origins)


def history(capture: Capture, origin: Origin) -> Iterator[Change]:
    """Yield the passes that touched an op as they are found, since every snapshot must be read."""
    patterns: dict[int, dict[str, None]] = {}
    for rewrite in capture.select(Rewrite):
        if same_op(rewrite.origins, origin):
            patterns.setdefault(rewrite.snapshot, {})[rewrite.pattern] = None
    # A log shows one function at a time, so each scope is compared with itself.
    seen: dict[str, Counter[tuple[str, str]]] = {}
    latest: Counter[tuple[str, str]] = Counter()
    for snapshot in capture.snapshots():
        if snapshot.text_of:
            continue
        lines = capture.snapshot_text(snapshot.index).split("\n")
        by_line = capture.snapshot_origins(snapshot.index)
        found = [n for n, origins in enumerate(by_line[: len(lines)]) if same_op(origins, origin)]
        now = Counter(_shape(lines[number]) for number in found)
        before = seen.get(snapshot.scope, latest if now else now)
        seen[snapshot.scope] = now
        if now == before or (now and now == latest):
            continue
        gone, came = _ops(before - now), _ops(now - before)
        kind: Literal["appeared", "changed", "removed"]
        if not now:
            kind, summary = "removed", f"{gone} is gone"
        elif not before and not latest:
            kind, summary = "appeared", came
        elif gone == came:
            kind, summary = "changed", f"{came} changed"
        elif gone and came:
            kind, summary = "changed", f"{gone} → {came}"
        else:
            kind, summary = "changed", f"+ {came}" if came else f"- {gone}"
        latest = now or latest
        used = tuple(patterns.get(snapshot.index, ()))
        maker = pass_that_made(capture, snapshot, snapshot.scope)
        name = maker.name if maker else "input"
        yield Change(snapshot.index, name, kind, summary, tuple(found), used)


def _shape(line: str) -> tuple[str, str]:
    """Return an op's name, and its text without the names that any pass may renumber."""
    start = OP_START.match(line)
    tokens = (token for token in tokenize(line.strip(), 1000) if token.kind not in _NAMES)
    text = "".join(t.text.rstrip("0123456789") if t.text[0] == "#" else t.text for t in tokens)
    return start["name"].strip('"') if start else "?", text.strip()


def _ops(shapes: Counter[tuple[str, str]]) -> str:
    names = Counter(name for name, _ in shapes.elements())
    return some([f"{name} x{n}" if n > 1 else name for name, n in sorted(names.items())])
