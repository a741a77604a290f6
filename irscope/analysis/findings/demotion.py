"""Constants that another compiler's narrowing pass changed. Ours says so itself, in a remark."""

import re
from collections.abc import Iterator

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, rule
from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.snapshots import backwards, distinct_snapshots
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.skeleton import Skeleton

_NARROWS = re.compile(r"demot|narrow|i64-?to-?i32|f64-?to-?f32", re.IGNORECASE)
_NARROWS_INDICES = "iree-vm-conversion"
"""With `--iree-vm-target-index-bits=32`."""
_WIDE_INDEX = re.compile(r"\d{10} : index")
_CONSTANT = re.compile(r"\.(?:constant|global|literal|const(?:\.i\d+)?)$")
_LITERAL = re.compile(r'(?<![\w."%#@-])-?\d{1,25}(?:\.\d*(?:[eE][-+]?\d+)?)?(?![\w."])')
_HEX = re.compile(r'dense<"0x([0-9A-Fa-f]+)"')
_SIGNED_USE = re.compile(
    r"cmpi s[lg][te]|cmpi.*predicate = [2-5]\b|(?:min|max|div|rem|shr|ext)si\b|sitofp|index_cast\b"
)
F32_MAX = 3.4028235677973366e38
MAX_FINDINGS = 20


@rule("lossy-demotion", subject="narrowed constants", needs=needs.passes)
def lossy_demotion(capture: Capture) -> Iterator[Finding]:
    if capture.program.compiler == "irscope":
        return
    for snapshot in distinct_snapshots(capture):
        # With dumps from before each pass only, a pass's work shows in the next one's.
        by = (
            capture.snapshot(snapshot.index - 1)
            if snapshot.before and snapshot.index > 1
            else snapshot
        )
        if by.before == snapshot.before and (
            _NARROWS.search(by.name) or by.name == _NARROWS_INDICES
        ):
            earlier = (
                s
                for s in backwards(capture, snapshot.index - 1)
                if not s.scope or not snapshot.scope or s.scope == snapshot.scope
            )
            yield from _compare(capture, earlier, snapshot, by.name)


def _compare(
    capture: Capture, earlier: Iterator[Snapshot], snapshot: Snapshot, pass_name: str
) -> Iterator[Finding]:
    """What the pass was given is the latest dump of each scope, back to one that covers it all."""
    after = None
    scopes: set[str] = set()
    reported: set[tuple[float, str | None]] = set()
    for previous in earlier:
        if previous.scope in scopes:
            continue
        scopes.add(previous.scope)
        text = capture.snapshot_text(previous.index)
        of_indices = pass_name == _NARROWS_INDICES
        may_have = _WIDE_INDEX.search(text) if of_indices else "i64" in text or "f64" in text
        before = Skeleton(text.split("\n") if may_have else [])
        for op, wide in _wide_constants(before, "index" if of_indices else "i64"):
            after = after or Skeleton(capture.snapshot_text(snapshot.index).split("\n"))
            key = (wide, _function_of(op))
            if key not in reported and len(reported) < MAX_FINDINGS:
                reported.add(key)
                yield from _explain(before, op, wide, after, snapshot, pass_name)
        if previous.scope in ("", snapshot.scope):
            return


def _wide_constants(skeleton: Skeleton, integer: str) -> Iterator[tuple[Op, int | float]]:
    for op in filter(_holds_constant, skeleton.ops):
        text = op.bare_text
        if re.search(rf"[x <]{integer}\b", text):
            wide = [n for n in _numbers(text, 8) if not -(1 << 31) <= n < 1 << 31]
        elif integer != "index" and re.search(r"[x <]f64\b", text):
            wide = [n for n in _numbers(text, 0) if abs(n) > F32_MAX]
        else:
            continue
        yield from ((op, number) for number in wide[:1])


def _holds_constant(op: Op) -> bool:
    return _CONSTANT.search(op.name) is not None


def _numbers(text: str, hex_width: int) -> list[int | float]:
    """Many elements are printed as bytes, of which the skeleton keeps the first thousand."""
    if hex_width and (packed := _HEX.search(text)):
        data = bytes.fromhex(packed[1][: len(packed[1]) // 2 * 2])
        starts = range(0, len(data) - hex_width + 1, hex_width)
        return [int.from_bytes(data[i : i + hex_width], "little", signed=True) for i in starts]
    return [float(n) if "." in n else int(n) for n in _LITERAL.findall(text)]


def _function_of(op: Op) -> str | None:
    return next((parent.symbol for parent in op.ancestors() if parent.name.endswith("func")), None)


def _explain(
    before: Skeleton, op: Op, wide: int | float, after: Skeleton, snapshot: Snapshot, pass_name: str
) -> Iterator[Finding]:
    constants = [other for other in after.ops if _holds_constant(other)]
    still_wide = (other for other in constants if "64" in other.name + other.bare_text)
    if any(wide in _numbers(other.bare_text, 8) for other in still_wide):
        return
    if isinstance(wide, float):
        narrow: int | float = float("inf") if wide > 0 else float("-inf")
        matches = [other for other in constants if re.search("0x[7F]F800000", other.text)]
        how = "it is beyond the range of f32"
    else:
        narrow = (wide + (1 << 31)) % (1 << 32) - (1 << 31)
        matches = [other for other in constants if narrow in _numbers(other.bare_text, 4)]
        how = f"only the low 32 bits of 0x{wide % (1 << 64):016X} were kept"
    if not matches:
        return
    origins = before.origins(op)
    new = next(
        (other for other in matches if origins and after.origins(other) == origins), matches[0]
    )
    users = [use.op for value in op.results for use in value.uses]
    signed = [user for user in users if _SIGNED_USE.search(user.name + user.text)]
    if 0 < wide < 1 << 32 and not signed:
        return
    evidence = [how, f"before: {_line(before, op)}", f"after:  {_line(after, new)}"]
    for user in (signed or users)[:2]:
        place = f" at {before.origins(user)[0]}" if before.origins(user) else ""
        reads = "reads it as signed" if signed else "uses it"
        evidence.append(f"{user.name}{place} {reads}: {_line(before, user)}")
    yield Finding(
        "lossy-demotion",
        "error" if signed or pass_name == _NARROWS_INDICES else "warning",
        f"narrowing turned the constant {wide} into {narrow}",
        tuple(evidence),
        f"turn the narrowing off (in IREE, `{_flag(wide, pass_name)}`), "
        "or use a constant that fits in 32 bits",
        origins,
        pass_name,
        snapshot=snapshot.index,
        line=new.line,
    )


def _flag(wide: int | float, pass_name: str) -> str:
    if pass_name == _NARROWS_INDICES:
        return "--iree-vm-target-index-bits=64"
    return f"--iree-input-demote-{'f64-to-f32' if isinstance(wide, float) else 'i64-to-i32'}=false"


def _line(skeleton: Skeleton, op: Op) -> str:
    return skeleton.lines[op.line].partition(" loc(")[0].strip()[:200]
