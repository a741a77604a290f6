"""What a pass of LLVM's was given or made, where its neighbours dump a module, function or loop."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from irscope.capture.records import Snapshot
from irscope.ir.skeleton.languages import Language

if TYPE_CHECKING:
    from irscope.capture.reader import Capture

_FUNCTION = re.compile(
    r'^(?:; Function Attrs:.*\n)?define [^@\n]*(?P<name>@(?:"[^"\n]*"|[^\s(]+)).*\{\n(?:.*\n)*?\}$',
    re.MULTILINE,
)
_BLOCK = re.compile(r"^(?P<label>[^\s:;]+):.*(?:\n .*)*", re.MULTILINE)
_DEFINITION = re.compile(r"^(?:  %(\S+) = |([^\s:;]+):)", re.MULTILINE)
_VALUE = re.compile(r"[%!][\w$.\-]+")
_PREFIX = f"{Language.LLVM}/"
_BATCH = 10
MIN_SIMILARITY = 0.2
"""The share of their instructions that two states of one block have in common."""


def neighbouring_text(capture: "Capture", snapshot: Snapshot, *, later: bool) -> str | None:
    """Return a dump's code as the nearest earlier or later dumps show it; None if they do not."""
    unit = snapshot.scope.removeprefix(_PREFIX)
    if not unit.startswith("@"):
        return _module(capture, snapshot, later)
    function, is_loop, _ = unit.partition("/%")
    text = capture.snapshot_text(snapshot.index)
    if is_loop:
        return _loop(capture, snapshot, function, text, later)
    # A pass over the call graph may dump several functions.
    names = [each["name"] for each in _FUNCTION.finditer(text)]
    others = {name: _function(capture, snapshot, name, later) or "" for name in names}
    if not any(others.values()):
        return None
    return _FUNCTION.sub(lambda each: others[each["name"]], text)


def _module(capture: "Capture", snapshot: Snapshot, later: bool) -> str | None:
    whole = next(_dumps(capture, snapshot, later, "scope = ?", snapshot.scope), None)
    if whole is None:
        return None
    low, high = sorted((snapshot.index, whole.index))
    sql = 'SELECT DISTINCT scope FROM snapshots WHERE "index" BETWEEN ? AND ?'
    dumped = {
        scope.removeprefix(_PREFIX).partition("/%")[0] for (scope,) in capture.query(sql, low, high)
    }

    def nearest(function: re.Match[str]) -> str:
        if function["name"] not in dumped:
            return function[0]
        return _function(capture, snapshot, function["name"], later) or function[0]

    return _FUNCTION.sub(nearest, capture.snapshot_text(whole.index))


def _loop(
    capture: "Capture", snapshot: Snapshot, function: str, text: str, later: bool
) -> str | None:
    nearest = next(_dumps_that_may_show(capture, snapshot, function, later), None)
    if nearest and nearest.scope == snapshot.scope:
        return capture.snapshot_text(nearest.index)
    if (whole := _function(capture, snapshot, function, later)) is None:
        return None
    blocks = _blocks(whole)
    return _BLOCK.sub(lambda block: _counterpart(block["label"], block[0], blocks), text)


def _counterpart(label: str, block: str, blocks: dict[str, str]) -> str:
    """Return the block of that name. A number is no name, so then return the most similar one."""
    if not label.isdecimal() and label in blocks:
        return blocks[label]
    own = _instructions(block)

    def likeness(name: str) -> tuple[float, bool]:
        other = _instructions(blocks[name])
        return (own & other).total() / max((own | other).total(), 1), name == label

    best = max(filter(str.isdecimal, blocks), key=likeness, default=None)
    return blocks[best] if best and likeness(best)[0] >= MIN_SIMILARITY else ""


def _instructions(block: str) -> Counter[str]:
    """Return a block's instructions without the names of their values."""
    return Counter(_VALUE.sub("", block).split("\n")[1:])


def _function(capture: "Capture", snapshot: Snapshot, name: str, later: bool) -> str | None:
    """Return a function from its nearest whole dump, with the blocks of nearer dumps of loops."""
    loops: dict[str, Snapshot] = {}
    lacking = set()
    for dump in _dumps_that_may_show(capture, snapshot, name, later):
        if "/%" in dump.scope:
            loops.setdefault(dump.scope, dump)
        elif dump.scope not in lacking:
            functions = _FUNCTION.finditer(capture.snapshot_text(dump.index))
            if text := next((each[0] for each in functions if each["name"] == name), None):
                texts = [capture.snapshot_text(loop.index) for loop in reversed(loops.values())]
                return _with_loops(text, texts)
            lacking.add(dump.scope)
    return None


def _with_loops(function: str, loops: list[str]) -> str:
    """Return a function with each loop's blocks in it, unless values were numbered anew since."""
    blocks = {label: block for loop in loops for label, block in _blocks(loop).items()}
    patched = _BLOCK.sub(lambda block: blocks.get(block["label"], block[0]), function)
    defined = [value or label for value, label in _DEFINITION.findall(patched)]
    return patched if len(defined) == len(set(defined)) else function


def _blocks(text: str) -> dict[str, str]:
    return {block["label"]: block[0] for block in _BLOCK.finditer(text)}


def _dumps_that_may_show(
    capture: "Capture", snapshot: Snapshot, function: str, later: bool
) -> Iterator[Snapshot]:
    """Yield the dumps of a function, of its loops and of modules, the nearest first."""
    own = _PREFIX + function
    condition = "scope = ? OR instr(scope, ?) = 1 OR scope GLOB ?"
    return _dumps(capture, snapshot, later, condition, own, f"{own}/%", f"{_PREFIX}[^@]*")


def _dumps(
    capture: "Capture", snapshot: Snapshot, later: bool, condition: str, *parameters: str
) -> Iterator[Snapshot]:
    side, order = (">", "ASC") if later else ("<", "DESC")
    clause = f'WHERE "index" {side} ? AND ({condition}) ORDER BY 1 {order} LIMIT {_BATCH}'
    last = snapshot.index
    while batch := capture.select(Snapshot, clause, last, *parameters):
        yield from batch
        last = batch[-1].index
