"""What became of an op in a log without locations, found by comparing each dump with the next."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from irscope.analysis.provenance import Change, Kind, holders_of, maker_of, op_list, shape_of
from irscope.capture.changes import covers
from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.ir.skeleton.diff import Row, diff
from irscope.ir.skeleton.skeleton import Skeleton

MAX_REPLACEMENTS = 6
_NEIGHBOURS = 4
"""So many lines on each side tell apart the ops that read alike."""
_SYMBOL = re.compile(r'@"?([\w$.\-]+)')
_RESULT_TYPE = re.compile(r".*(?:->|:| to| into) ")


class _Dump:
    def __init__(self, capture: Capture, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.lines = capture.snapshot_text(snapshot.index).split("\n")

    @cached_property
    def _aliases(self) -> Skeleton:
        return Skeleton([line for line in self.lines if line.startswith(("#", "!"))])

    def expanded(self, numbers: range) -> list[str]:
        """Return lines with their aliases spelt out, as a dump of one function has them."""
        return [self._aliases.expand(self.lines[number]) for number in numbers]

    def shape(self, line: int) -> tuple[str, str]:
        return shape_of(self._aliases.expand(self.lines[line]) if line < len(self.lines) else "")

    def function_around(self, line: int) -> int | None:
        around = (line, *holders_of(self.lines, line))
        return next((at for at in around if shape_of(self.lines[at])[0].endswith("func")), None)

    def function_named(self, symbol: str) -> int | None:
        named = (at for at, line in enumerate(self.lines) if symbol in line and "func" in line)
        found = (at for at in named if _symbol(self.lines[at]) == symbol)
        return next((at for at in found if self.function_around(at) == at), None)

    def extent(self, start: int | None) -> range:
        """Return the lines of the op that starts on one, or without one, all lines."""
        if start is None:
            return range(len(self.lines))
        closing = self.lines[start].removesuffix(self.lines[start].lstrip()) + "}"
        ends = (at for at in range(start, len(self.lines)) if self.lines[at].startswith(closing))
        return range(start, next(ends, len(self.lines) - 1) + 1)


class _Step(NamedTuple):
    """Where an op is in a neighbouring dump."""

    line: int | None
    remark: str = ""
    """What happened to it, if it is still the same kind of op."""
    others: str = ""
    """The ops that stand in its place, if it is not."""


def text_history(
    capture: Capture, snapshot: Snapshot, line: int, is_wanted: Callable[[], bool] = lambda: True
) -> list[Change]:
    """Return the passes that made and changed the op on a line, until it is no longer wanted."""
    start, every = _Dump(capture, snapshot), capture.snapshots()
    earlier = [each for each in reversed(every) if each.index < snapshot.index]
    later = [each for each in every if each.index > snapshot.index]
    changes = []
    for here, at, there, step in _follow(capture, start, line, earlier, is_wanted):
        name = here.shape(at)[0]
        if step.line is None or step.remark or step.others:
            summary = step.remark or (f"{step.others} → {name}" if step.others else name)
            maker = maker_of(capture, here.snapshot) if there else "input"
            kind: Kind = "appeared" if step.line is None else "changed"
            changes.append(Change(here.snapshot.index, maker, kind, summary, (at,), ()))
    changes.reverse()
    for here, at, there, step in _follow(capture, start, line, later, is_wanted):
        name = here.shape(at)[0]
        if there and (step.line is None or step.remark or step.others):
            replaced = f"{name} → {step.others}" if step.others else f"{name} is gone"
            lines = () if step.line is None else (step.line,)
            index, maker = there.snapshot.index, maker_of(capture, there.snapshot)
            kind = "changed" if lines else "removed"
            changes.append(Change(index, maker, kind, step.remark or replaced, lines, ()))
    return changes


def _follow(
    capture: Capture,
    here: _Dump,
    line: int,
    snapshots: Sequence[Snapshot],
    is_wanted: Callable[[], bool],
) -> Iterator[tuple[_Dump, int, _Dump | None, _Step]]:
    """Yield each dump that shows the op, its line, the next such dump, and where it is in that."""
    for snapshot in snapshots:
        if not is_wanted():
            return
        if snapshot.text_of or not _shows(snapshot, here, line):
            continue
        there = _Dump(capture, snapshot)
        yield here, line, there, (step := _step(here, line, there))
        if step.line is None:
            return
        here, line = there, step.line
    yield here, line, None, _Step(None)


def _shows(snapshot: Snapshot, here: _Dump, line: int) -> bool:
    """Return whether a snapshot is of the part of the program that holds an op."""
    scope = here.snapshot.scope
    if covers(snapshot.scope, scope):
        return True
    around = [here.lines[at] for at in (line, *holders_of(here.lines, line))]
    names = {*map(_symbol, around), *(shape_of(text)[0] for text in around), "builtin.module"}
    parts = set(snapshot.scope.split("/")) - set(scope.split("/"))
    return covers(scope, snapshot.scope) and all(part.lstrip("@") in names for part in parts)


def _symbol(line: str) -> str | None:
    found = _SYMBOL.search(line)
    return found[1] if found else None


def _step(here: _Dump, line: int, there: _Dump) -> _Step:
    function = here.function_around(line)
    symbol = None if function is None else _symbol(here.lines[function])
    counterpart = there.function_named(symbol) if symbol else None
    old, new = here.extent(function), there.extent(counterpart)
    if here.lines[old.start : old.stop] == there.lines[new.start : new.stop]:
        return _Step(line - old.start + new.start)
    rows, name = diff(here.expanded(old), there.expanded(new)).rows, here.shape(line)[0]
    row_of = {old.start + row.old: at for at, row in enumerate(rows) if row.old is not None}
    if (kept := rows[row_of[line]].new) is not None:
        return _Step(new.start + kept, _holder_remark(here, line, there, new.start + kept))
    added = [new.start + row.new for row in rows if row.old is None and row.new is not None]
    elsewhere = (at for at, text in enumerate(there.lines) if name in text and at not in new)
    same = (at for at in elsewhere if there.shape(at) == here.shape(line))
    arrived = (at for at in same if not _was_there_too(there, at, here))
    for candidates in (added, arrived):
        if alike := [at for at in candidates if there.shape(at) == here.shape(line)]:
            found = _likeliest(here, line, there, alike)
            return _Step(found, _holder_remark(here, line, there, found) or f"{name} moved")
    nearby = [new.start + number for number in _added_beside(rows, row_of[line])]
    if named := [at for at in nearby if there.shape(at)[0] == name]:
        return _Step(_likeliest(here, line, there, named), f"{name} changed")
    ops = [at for at in nearby if there.shape(at)[0] != "?"]
    heirs = [at for at in ops if _result_type(there, at) == _result_type(here, line)]
    # Where many ops are replaced at once, the text cannot tell which became which.
    if len(heirs) != 1 and len(ops) > MAX_REPLACEMENTS:
        return _Step(None)
    others = op_list(Counter(there.shape(at) for at in heirs or ops))
    return _Step(heirs[-1] if heirs else None, others=others)


def _was_there_too(there: _Dump, line: int, here: _Dump) -> bool:
    """Return whether a line's function has as many ops of its name in the other dump."""
    function = there.function_around(line)
    symbol = None if function is None else _symbol(there.lines[function])
    if symbol is None or (counterpart := here.function_named(symbol)) is None:
        return False
    name = there.shape(line)[0]
    ours, theirs = (
        sum(name in dump.lines[at] for at in dump.extent(start))
        for dump, start in ((here, counterpart), (there, function))
    )
    return ours >= theirs


def _added_beside(rows: Sequence[Row], at: int) -> Iterator[int]:
    """Yield the new lines of the run of changes that holds a removed row. They follow it."""
    for row in rows[at:]:
        if row.kind == "same":
            return
        if row.new is not None:
            yield row.new


def _likeliest(here: _Dump, line: int, there: _Dump, candidates: Sequence[int]) -> int:
    def likeness(at: int) -> tuple[bool, int]:
        offsets = range(-min(_NEIGHBOURS, line, at), _NEIGHBOURS + 1)
        same_type = _result_type(here, line) == _result_type(there, at)
        return same_type, sum(here.shape(line + n) == there.shape(at + n) for n in offsets)

    return max(candidates, key=likeness)


def _result_type(dump: _Dump, line: int) -> str:
    """Return how an op ends, which for one with a region is after that."""
    has_region = dump.lines[line].rstrip().endswith("{")
    return _RESULT_TYPE.sub("", dump.shape(dump.extent(line)[-1] if has_region else line)[1])


def _holder_remark(here: _Dump, line: int, there: _Dump, found: int) -> str:
    """Return what changed around an op that is itself the same, as fusion and outlining do."""
    old, new = list(holders_of(here.lines, line)), list(holders_of(there.lines, found))
    names, functions = [], []
    for dump, around, at in ((here, old, line), (there, new, found)):
        function = dump.function_around(at)
        names.append([dump.shape(each)[0] for each in around if each > (function or 0)])
        functions.append(None if function is None else _symbol(dump.lines[function]))
    name = here.shape(line)[0]
    later = 1 if there.snapshot.index > here.snapshot.index else 0
    if functions[0] != functions[1]:
        return f"{name} moved to @{functions[later]}" if functions[later] else f"{name} moved"
    if names[0] != names[1]:
        holders = op_list(Counter((each, "") for each in names[later]))
        return f"{name} is now in {holders or 'the body of its function'}"
    if names[0][:1] == ["linalg.generic"] and len(here.extent(old[0])) != len(there.extent(new[0])):
        return f"the linalg.generic around {name} has another body"
    return ""
