"""What a pass changed, ignoring the renumbering of values, blocks and aliases."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count
from typing import Literal, NamedTuple

from msgspec import Struct
from rapidfuzz.distance import Indel

from irscope.ir.skeleton.tokens import OP_START, STRING, VALUE

MAX_TABLE_SIZE = 1 << 28
"""The most pairs of lines compared at once; the library needs a bit for each."""

MAX_ALIAS_LENGTH = 4000
"""Aliases nest, and can spell out to gigabytes. A longer one is compared by its hash."""

_Definition = tuple[int, int]
"""A line, and the position of a name among those of that line."""
_OUTSIDE: _Definition = (-1, 0)
"""For a value that no earlier line defines."""

_NAME = re.compile(f"({VALUE})")
_NUMBERED = re.compile(
    rf"{VALUE}|\^[\w$.\-]+|// (?:\d+ preds|pred):.*"
    r"|^\d+(?=:)| +; preds = .*|!\d+"  # LLVM's labels and metadata
)
_SLOT_INDEX = re.compile(r"^\d+B\t")
"""What machine IR has before each instruction while registers are allocated."""
_ALIAS = re.compile(r"[#!][\w$]+(?![\w$.<])")
_ALIAS_DEFINITION = re.compile(r"([#!][\w$]+) = (.*)")
_LOCATION = re.compile(rf' ?\bloc\((?:{STRING}|[^()"]++|\((?:{STRING}|[^()"]++)*+\))*+\)')


class Row(NamedTuple):
    """One line of a diff, with its indices (from 0) in the old and the new text."""

    kind: Literal["same", "removed", "added"]
    old: int | None
    new: int | None
    text: str


class Diff(Struct, frozen=True, dict=True):
    rows: Sequence[Row]
    """Every line of both texts, in reading order; a line that both share is spelt as in the new."""

    @cached_property
    def added(self) -> int:
        return sum(row.kind == "added" for row in self.rows)

    @cached_property
    def removed(self) -> int:
        return sum(row.kind == "removed" for row in self.rows)

    def hunks(self, context: int = 3) -> list[range]:
        """Return the stretches of `rows` that hold changes, with `context` lines around them."""
        hunks: list[range] = []
        for index, row in enumerate(self.rows):
            if row.kind != "same":
                start = max(0, index - context)
                if hunks and start <= hunks[-1].stop:
                    start = hunks.pop().start
                hunks.append(range(start, min(len(self.rows), index + context + 1)))
        return hunks

    def unified(self, context: int = 3) -> Iterator[str]:
        """Yield the lines of a unified diff, without file headers."""
        signs = {"same": " ", "removed": "-", "added": "+"}
        for hunk in self.hunks(context):
            rows = self.rows[hunk.start : hunk.stop]
            old = [row.old + 1 for row in rows if row.old is not None]
            new = [row.new + 1 for row in rows if row.new is not None]
            yield f"@@ -{min(old, default=0)},{len(old)} +{min(new, default=0)},{len(new)} @@"
            yield from (signs[row.kind] + row.text for row in rows)


def diff(old: Sequence[str], new: Sequence[str]) -> Diff:
    """Compare two snapshots, given as lines. Indentation and locations are ignored too."""
    before, after = _Side(old), _Side(new)
    pairs = _without_rewired(_align(before, after), before, after)
    rows: list[Row] = []
    i = j = 0
    for next_i, next_j in [*pairs, (len(old), len(new))]:
        if i < next_i or j < next_j:
            rows += (Row("removed", k, None, old[k]) for k in range(i, next_i))
            rows += (Row("added", None, k, new[k]) for k in range(j, next_j))
        if next_j < len(new):
            rows.append(Row("same", next_i, next_j, new[next_j]))
        i, j = next_i + 1, next_j + 1
    return Diff(rows)


def fingerprint(lines: Sequence[str]) -> int:
    """Return a number that texts share if they differ only in what `diff` ignores."""
    return hash(tuple(_Side(lines).contexts()))


def without_locations(line: str) -> str:
    return _LOCATION.sub("", line) if "loc(" in line else line


class _Shape(NamedTuple):
    """What the lines that differ only in their names have in common."""

    digest: int
    defined: tuple[int, ...]
    used: tuple[int, ...]
    """Which of a line's names it defines, and which it uses, by their order in the line."""


class _Side:
    """One text, with names replaced by what they stand for."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._aliases: dict[str, str] = {}
        self.shapes: list[int] = []
        """For each line, a hash of all but its names."""
        self.uses: list[tuple[_Definition, ...]] = []
        """For each line, where its operands were defined."""
        known: dict[int, _Shape] = {}
        defined: dict[str, _Definition] = {}
        for index, line in enumerate(lines):
            line = without_locations(line)
            pieces = _NAME.split(line)
            key, names = hash(tuple(pieces[::2])), pieces[1::2]
            if (shape := known.get(key)) is None:
                shape = known[key] = self._shape_of(line)
            self.shapes.append(shape.digest)
            self.uses.append(tuple([defined.get(names[n], _OUTSIDE) for n in shape.used]))
            for position in shape.defined:
                defined[names[position]] = (index, position)

    def _shape_of(self, line: str) -> _Shape:
        alias = _ALIAS_DEFINITION.match(line)
        text = _NUMBERED.sub("%", alias[2] if alias else _SLOT_INDEX.sub("", line)).strip()
        if self._aliases:
            text = _ALIAS.sub(lambda name: self._aliases.get(name[0], name[0]), text)
        if alias:
            # A dump of one function has no aliases, and must equal its copy in a module's dump.
            self._aliases[alias[1]] = text if len(text) <= MAX_ALIAS_LENGTH else f"#{hash(text)}"
        start = OP_START.match(line)
        results_end = start.end() if start else 0
        defined, used = [], []
        for position, name in enumerate(_NAME.finditer(line)):
            if name.start() < results_end or line.startswith((": ", " = "), name.end()):
                defined.append(position)
            else:
                used.append(position)
        return _Shape(hash(text), tuple(defined), tuple(used))

    def contexts(self) -> list[int]:
        """Return hashes that tell equal-looking lines apart by the ops that feed them."""
        shapes = [*self.shapes, 0]  # the last stands for the line of `_OUTSIDE`
        return [
            hash((shape, *[shapes[line] for line, _ in uses]))
            for shape, uses in zip(shapes, self.uses)
        ]


def _align(before: _Side, after: _Side) -> Iterator[tuple[int, int]]:
    """Pair lines by context first, then what lies between those by shape alone."""
    ends = (len(before.shapes), len(after.shapes))
    i = j = 0
    for pair in chain(_common(before.contexts(), after.contexts(), 0, 0), [ends]):
        next_i, next_j = pair
        if i < next_i and j < next_j:
            yield from _common(before.shapes[i:next_i], after.shapes[j:next_j], i, j)
        if pair != ends:
            yield pair
        i, j = next_i + 1, next_j + 1


def _common(
    old: Sequence[Hashable], new: Sequence[Hashable], i: int, j: int
) -> Iterator[tuple[int, int]]:
    """Yield the positions of a common subsequence, counted from `i` and `j`."""
    if len(old) * len(new) > MAX_TABLE_SIZE:
        left, right = _split_point(old, new)
        yield from _common(old[:left], new[:right], i, j)
        yield from _common(old[left:], new[right:], i + left, j + right)
    elif old and new:
        for block in Indel.editops(old, new).as_matching_blocks():
            yield from zip(range(i + block.a, i + block.a + block.size), count(j + block.b))


def _split_point(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int]:
    """Return a line near the middle that each side has once, or else both middles."""
    old_counts, new_counts = Counter(old), Counter(new)
    middle = len(old) // 2
    for index in range(middle, middle + len(old) // 4):
        if old_counts[old[index]] == new_counts[old[index]] == 1:
            return index, new.index(old[index])
    return middle, len(new) // 2


def _without_rewired(
    aligned: Iterator[tuple[int, int]], before: _Side, after: _Side
) -> list[tuple[int, int]]:
    """Drop the pairs that look alike but now use another value, as after CSE."""
    pairs = list(aligned)
    became: list[int | None] = [None] * len(before.shapes)
    survives = bytearray(len(after.shapes))
    for i, j in pairs:
        became[i], survives[j] = j, True

    def same_value(old: _Definition, new: _Definition) -> bool:
        if _OUTSIDE in (old, new):
            return True
        if (line := became[old[0]]) is not None:
            return (line, old[1]) == new
        # An op that was rewritten or moved shows as a change itself; its users need not.
        return not survives[new[0]]

    return [p for p in pairs if all(map(same_value, before.uses[p[0]], after.uses[p[1]]))]
