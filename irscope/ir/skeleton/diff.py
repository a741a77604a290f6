"""What a pass changed, ignoring the renumbering of values, blocks and aliases."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct
from rapidfuzz.distance import Indel

from irscope.ir.skeleton.tokens import OP_START, STRING, VALUE

MAX_TABLE_SIZE = 1 << 28
"""The most pairs of lines compared at once; the library needs a bit for each."""

_NAME = re.compile(VALUE)
_NUMBERED = re.compile(rf"{VALUE}|\^[\w$.\-]+|// (?:\d+ preds|pred):.*")
_ALIAS = re.compile(r"[#!][\w$]+(?![\w$.<])")
_ALIAS_DEFINITION = re.compile(r"([#!][\w$]+) = (.*)")
_LOCATION = re.compile(rf' ?\bloc\((?:{STRING}|[^()"]++|\((?:{STRING}|[^()"]++)*+\))*+\)')
_ARGUMENT = re.compile(rf"({VALUE})(?:: | = )")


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
        """The stretches of `rows` that hold changes, with `context` lines around them."""
        hunks: list[range] = []
        for index, row in enumerate(self.rows):
            if row.kind != "same":
                start = max(0, index - context)
                if hunks and start <= hunks[-1].stop:
                    start = hunks.pop().start
                hunks.append(range(start, min(len(self.rows), index + context + 1)))
        return hunks

    def unified(self, context: int = 3) -> Iterator[str]:
        """The lines of a unified diff, without file headers."""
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
        rows += (Row("removed", k, None, old[k]) for k in range(i, next_i))
        rows += (Row("added", None, k, new[k]) for k in range(j, next_j))
        if next_j < len(new):
            rows.append(Row("same", next_i, next_j, new[next_j]))
        i, j = next_i + 1, next_j + 1
    return Diff(rows)


class _Side:
    """One text, with names replaced by what they stand for."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.shapes: list[int] = []
        """For each line, a hash of all but its names."""
        self.uses: list[list[tuple[int, int]]] = []
        """For each line, where its operands were defined: a line, and a position within it."""
        aliases: dict[str, str] = {}
        defined: dict[str, tuple[int, int]] = {}
        for index, line in enumerate(lines):
            line = _LOCATION.sub("", line) if "loc(" in line else line
            alias = _ALIAS_DEFINITION.match(line)
            shape = _NUMBERED.sub("%", alias[2] if alias else line).strip()
            if aliases and ("#" in shape or "!" in shape):
                shape = _ALIAS.sub(lambda name: aliases.get(name[0], name[0]), shape)
            if alias:
                aliases[alias[1]] = f"#{hash(shape)}"
            self.shapes.append(hash(shape))

            start = OP_START.match(line)
            fresh = _NAME.findall(start["results"] or "") if start else []
            rest = line[start.end() :] if start else line
            arguments = _ARGUMENT.findall(rest)
            used = (name for name in _NAME.findall(rest) if name not in arguments)
            self.uses.append([defined[name] for name in used if name in defined])
            for position, name in enumerate(fresh + arguments):
                defined[name] = (index, position)

    def contexts(self) -> list[int]:
        """Hashes that tell equal-looking lines apart by the ops that feed them."""
        return [
            hash((shape, *(self.shapes[line] for line, _ in uses)))
            for shape, uses in zip(self.shapes, self.uses)
        ]


def _align(before: _Side, after: _Side) -> Iterator[tuple[int, int]]:
    """Pair lines by context first, then what lies between those by shape alone."""
    ends = (len(before.shapes), len(after.shapes))
    i = j = 0
    for next_i, next_j in [*_common(before.contexts(), after.contexts(), 0, 0), ends]:
        yield from _common(before.shapes[i:next_i], after.shapes[j:next_j], i, j)
        if (next_i, next_j) != ends:
            yield next_i, next_j
        i, j = next_i + 1, next_j + 1


def _common(
    old: Sequence[Hashable], new: Sequence[Hashable], i: int, j: int
) -> Iterator[tuple[int, int]]:
    """The positions of a common subsequence, counted from `i` and `j`."""
    if len(old) * len(new) > MAX_TABLE_SIZE:
        left, right = _split_point(old, new)
        yield from _common(old[:left], new[:right], i, j)
        yield from _common(old[left:], new[right:], i + left, j + right)
    elif old and new:
        for block in Indel.editops(old, new).as_matching_blocks():
            yield from ((i + block.a + k, j + block.b + k) for k in range(block.size))


def _split_point(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int]:
    """A line near the middle that each side has once, or else both middles."""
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
    became = dict(pairs)
    survivors = set(became.values())

    def same_value(old: tuple[int, int], new: tuple[int, int]) -> bool:
        if old[0] in became:
            return (became[old[0]], old[1]) == new
        # An op that was rewritten or moved shows as a change itself; its users need not.
        return new[0] not in survivors

    return [(i, j) for i, j in pairs if all(map(same_value, before.uses[i], after.uses[j]))]
