"""One kernel's IR after each pass: first the ops that are to become it, then its own function."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from textwrap import dedent
from typing import NamedTuple

from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.dialects.functions import OpText, functions
from irscope.importers.formats.mlir_scopes import dispatch_of
from irscope.ir.skeleton.diff import without_locations
from irscope.ir.skeleton.languages import Language

_LOCATION_ALIAS = re.compile(r"^(#loc\d*) = (.*)", re.MULTILINE)
_PLACE = re.compile(r'(#loc\d*)\b|":(\d+):\d+')
_HAS_TENSOR = re.compile(r"tensor<")
_DOES_NO_WORK = re.compile(
    r'\s*(?:%\S+ = )?"?(?:tensor\.(?:dim|empty)|arith\.constant|\S+\.(?:subspan|tie_shape)'
    r"|\S+\.dispatch\.tensor\.(?:load|store)|\S+\.(?:load_from|store_to)_buffer)\b"
)
_ATTRIBUTES = re.compile(r" attributes \{.*\}")
_KERNEL_SYMBOL = re.compile(r"(?<=[@<])[\w$.]*_(?:dispatch|encoding)_\d+[\w$.]*")
_NUMBERED_SYMBOL = re.compile(r"(@[\w$.]+?)(?:_\d+)+(?![\w$.])")


class Stage(NamedTuple):
    """The IR after one pass, without what tells builds apart but not their kernels.

    That is locations and the numbers in symbols; and while the kernel has tensors, the ops that
    only find its buffers and sizes.
    """

    pass_name: str
    snapshot: int
    lines: Sequence[str]
    is_outlined: bool


def kernel_history(
    capture: Capture, kernel: str | None, source_lines: Collection[int]
) -> list[Stage]:
    """Return a stage for each dump that shows the kernel, or before that, the ops of some lines."""
    stages: list[Stage] = []
    parts: dict[str, list[str]] = {}
    known: set[str] = set()
    is_outlined = False
    for snapshot in _dumps(capture, kernel):
        is_host_function = snapshot.scope.startswith("@")
        if is_host_function and (is_outlined or snapshot.scope[1:] not in parts):
            continue
        if snapshot.text_of and stages and not snapshot.scope:
            stages.append(stages[-1]._replace(pass_name=snapshot.name, snapshot=snapshot.index))
            continue
        text = capture.snapshot_text(snapshot.index)
        if is_outlined and f"@{kernel}" not in text:
            continue
        held = list(functions(text))
        if own := next((each for each in held if each.name == kernel), None):
            lines, is_outlined = _of_kernel(own), True
        elif is_outlined:
            continue
        else:
            if not snapshot.scope:
                # IREE also dumps the program that it compiles and runs to fold constants.
                if known and known.isdisjoint(each.name for each in held):
                    continue
                known, parts = {each.name for each in held}, {}
            marked = _lines_from(capture, snapshot, text, source_lines)
            parts |= {each.name: ops for each in held if (ops := _of_source(each, marked))}
            lines = [line for ops in parts.values() for line in ops]
        if lines:
            stages.append(Stage(snapshot.name, snapshot.index, lines, is_outlined))
    return stages


def _dumps(capture: Capture, kernel: str | None) -> Iterator[Snapshot]:
    """Yield the dumps after a pass, but for those of other kernels."""
    for snapshot in capture.snapshots():
        owner = snapshot.scope.partition("/")[0]
        is_relevant = owner in ("", dispatch_of(kernel or "")) or owner.startswith("@")
        if is_relevant and snapshot.language is Language.MLIR and not snapshot.before:
            yield snapshot


def _lines_from(
    capture: Capture, snapshot: Snapshot, text: str, source_lines: Collection[int]
) -> list[int]:
    """Return the lines of a snapshot that name one of the source's lines as their origin.

    Reading every location of a model's dumps would take minutes, so they are only searched.
    """
    if capture.has_snapshot_origins(snapshot.index):
        origins = enumerate(capture.snapshot_origins(snapshot.index))
        return [at for at, each in origins if any(o.line in source_lines for o in each)]
    aliases: set[str] = set()

    def is_wanted(location: str) -> bool:
        places = _PLACE.findall(location)
        return any(int(line) in source_lines if line else name in aliases for name, line in places)

    for name, meaning in _LOCATION_ALIAS.findall(text):
        if is_wanted(meaning):
            aliases.add(name)
    lines = enumerate(text.split("\n"))
    return [at for at, line in lines if line.endswith(")") and is_wanted(line)]


def _of_source(function: OpText, marked: Iterable[int]) -> list[str]:
    within = function.lines[1:-1]
    return _tensor_ops(function, [at - function.first_line for at in marked if at in within])


def _of_kernel(function: OpText) -> list[str]:
    lines = function.text.rstrip("\n").split("\n")
    outermost = [at for at in range(1, len(lines) - 1) if _depth(lines[at]) == _depth(lines[0]) + 2]
    if ops := _tensor_ops(function, outermost):
        attributes = _ATTRIBUTES.search(lines[0])
        return [*_plain(function, [attributes[0]]), *ops] if attributes else ops
    return _plain(function, lines)


def _tensor_ops(function: OpText, marked: Iterable[int]) -> list[str]:
    """Return the outermost ops that start or end on the marked lines, and work on tensors."""
    lines, found, done = function.text.split("\n"), list[str](), 0
    for start, last in sorted({_extent(lines, at) for at in marked}):
        if start >= done:
            op, done = lines[start : last + 1], last + 1
            if any(map(_HAS_TENSOR.search, op)) and not _DOES_NO_WORK.match(op[0]):
                found += _plain(function, op)
    return found


def _extent(lines: Sequence[str], at: int) -> tuple[int, int]:
    """Return the first and the last line of the op that starts or ends on a line."""
    depth, start, last = _depth(lines[at]), at, at

    def continues(line: str) -> bool:
        return _depth(line) > depth or line.startswith(("}", "^"), depth)

    while start and continues(lines[start]):
        start -= 1
    while last + 1 < len(lines) and continues(lines[last + 1]):
        last += 1
    return start, last


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _plain(function: OpText, lines: Sequence[str]) -> list[str]:
    text = "\n".join(function.expand(without_locations(line)).rstrip() for line in lines)
    return dedent(_NUMBERED_SYMBOL.sub(r"\1", _KERNEL_SYMBOL.sub("kernel", text))).split("\n")
