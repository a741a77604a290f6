"""The difference between two texts of IR, with the words that changed in a line picked out."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby, zip_longest
from typing import NamedTuple

from irscope.ir.skeleton.diff import Diff, diff
from irscope.ir.skeleton.languages import Language
from irscope.ir.skeleton.tokens import op_name
from irscope.support.origin import Origins
from irscope.ui.models.folding import IrRows
from irscope.ui.models.listing import (
    MIN_CONSTANTS,
    Listing,
    highlighted,
    highlighted_briefly,
    is_constant,
)
from irscope.ui.models.rows import Row
from irscope.ui.models.spans import Line, cut, fitted, marked, plain, width_of

_CONTEXT = 3
_SIDEWAYS = 16
_SIGNS = {"same": ("", "  "), "added": ("good", "+ "), "removed": ("error", "- ")}
_WORD = re.compile(r"[%^][\w$.\-]+|loc\(.*|(?P<word>-?[\w.@#!?]+)")
"""Names of values and blocks are numbered anew by every pass, so they are not compared."""


class Comparison:
    """Two texts and their diff, whose rows are what the numbers below count."""

    def __init__(self, old: Listing, new: Listing) -> None:
        self.old, self.new = old, new
        self.diff = found = Diff([]) if old.lines == new.lines else diff(old.lines, new.lines)
        self.summary = f"+{found.added:,} -{found.removed:,}"
        self.twins = dict(_twins(found, new.language))
        self.hunks = found.hunks(_CONTEXT)

    @cached_property
    def row_of_line(self) -> list[int]:
        return [at for at, row in enumerate(self.diff.rows) if row.new is not None]

    def kind_of_constant(self, at: int) -> str | None:
        """Return how a constant changed, unless it has a twin, whose value is worth seeing."""
        row = self.diff.rows[at]
        return row.kind if at not in self.twins and is_constant(row.text) else None


comparison = lru_cache(maxsize=4)(Comparison)


class _Pair(NamedTuple):
    """The rows of the diff that one row shows. In one column, only a shared line has both."""

    old: int | None
    new: int | None

    @property
    def chief(self) -> int:
        return (self.old or 0) if self.new is None else self.new


class _Fold(NamedTuple):
    rows: range
    what: str
    kind: str = "same"


class Changes(IrRows):
    """The changes with a few lines around each; the stretches between are one row each."""

    def __init__(self, compared: Comparison, *, in_columns: bool = False) -> None:
        self.compared, self.in_columns = compared, in_columns
        self._rows = compared.diff.rows
        self._left = 0
        self._shown: list[_Pair | _Fold] = []
        end = 0
        for hunk in compared.hunks:
            self._shown += self._unchanged(range(end, hunk.start))
            self._shown += self._with_constants_folded(hunk)
            end = hunk.stop
        self._shown += self._unchanged(range(end, len(self._rows)))

    def _unchanged(self, rows: range) -> Iterable[_Pair | _Fold]:
        """A few lines are shown, since a fold takes a row too."""
        return [_Fold(rows, "unchanged")] if len(rows) >= _CONTEXT else self._pairs(rows)

    def _with_constants_folded(self, rows: range) -> Iterator[_Pair | _Fold]:
        start = rows.start
        for kind, group in groupby(rows, self.compared.kind_of_constant):
            if kind and len(run := list(group)) >= MIN_CONSTANTS:
                yield from self._pairs(range(start, run[0]))
                yield _Fold(range(run[0], start := run[-1] + 1), "constants", kind)
        yield from self._pairs(range(start, rows.stop))

    def _pairs(self, rows: range) -> Iterator[_Pair]:
        for is_same, group in groupby(rows, lambda at: self._rows[at].kind == "same"):
            run = list(group)
            removed = [at for at in run if self._rows[at].kind == "removed"]
            added = run[len(removed) :]
            if is_same:
                yield from (_Pair(at, at) for at in run)
            elif self.in_columns:
                yield from _side_by_side(removed, added, self.compared.twins)
            else:
                yield from (_Pair(at, None) for at in removed)
                yield from (_Pair(None, at) for at in added)

    def __len__(self) -> int:
        return len(self._shown)

    def row(self, index: int, width: int) -> Row:
        return self._row(index, width, is_brief=False)

    def brief_row(self, index: int, width: int) -> Row:
        return self._row(index, width, is_brief=not self._left)

    def shift(self, direction: int) -> bool:
        if self.in_columns:
            self._left = max(0, self._left + direction * _SIDEWAYS)
        return self.in_columns

    def _row(self, index: int, width: int, *, is_brief: bool) -> Row:
        old, new = self.compared.old, self.compared.new
        if isinstance(shown := self._shown[index], _Fold):
            gap = [("faint", f"⋯ {len(shown.rows):,} {shown.what}")]
            return Row(gap, [new.number(None), _SIGNS[shown.kind]], shown.kind)
        if not self.in_columns:
            row = self._rows[shown.chief]
            gutter = [new.number(row.new), _SIGNS[row.kind]]
            room = width - width_of(gutter) if is_brief else None
            return Row(self._spelt(shown.chief, room), gutter, row.kind)

        def half(at: int | None, size: int, *, is_old: bool) -> Line:
            if at is None:
                return fitted((), size)
            row = self._rows[at]
            gutter = [old.number(row.old) if is_old else new.number(row.new), _SIGNS[row.kind]]
            line = self._spelt(at, size - width_of(gutter) if is_brief else None, is_old=is_old)
            whole = fitted([*gutter, *cut(line, self._left)], size)
            return [(f"{row.kind} {role}", text) for role, text in whole]

        size = (width - 1) // 2
        left = half(shown.old, size, is_old=True)
        return Row([*left, ("rule", "│"), *half(shown.new, width - 1 - size, is_old=False)])

    def _spelt(self, at: int, room: int | None, *, is_old: bool = False) -> Line:
        """Return a line, in shorthand if it has only so much room, with its own words marked."""

        def coloured(text: str) -> Line:
            language = self.compared.new.language
            if room is None:
                return highlighted(text, language)
            return highlighted_briefly(text, room, language)

        row = self._rows[at]
        line = coloured(self.compared.old.lines[row.old or 0] if is_old else row.text)
        if (twin := self.compared.twins.get(at)) is None:
            return line
        other = plain(coloured(self._rows[twin].text))
        return marked(line, _words_not_in(plain(line), other), f"{row.kind}-word")

    def _diff_rows(self, index: int) -> Sequence[int]:
        shown = self._shown[index]
        if isinstance(shown, _Fold):
            return shown.rows
        return sorted({at for at in shown if at is not None})

    def text(self, index: int) -> str:
        """Return the lines of a row. Of folds, only changed constants are searched and copied."""
        if isinstance(shown := self._shown[index], _Fold) and shown.kind == "same":
            return ""
        return "\n".join(self._rows[at].text for at in self._diff_rows(index))

    def unfold(self, index: int, pattern: re.Pattern[str]) -> int:
        if not self.is_fold(index):
            return index
        self.open_fold(index)
        return next((at for at in range(index, len(self)) if self.matches(at, pattern)), index)

    def origins(self, index: int) -> Origins:
        if isinstance(shown := self._shown[index], _Fold):
            return ()
        row, old, new = self._rows[shown.chief], self.compared.old, self.compared.new
        return old.origins(row.old or 0) if row.new is None else new.origins(row.new)

    def is_fold(self, index: int) -> bool:
        return isinstance(self._shown[index], _Fold)

    def open_fold(self, index: int) -> None:
        if isinstance(fold := self._shown[index], _Fold):
            self._replace(index, self._pairs(fold.rows))

    def reveal(self, line: int) -> int:
        """Of a stretch that did not change, show only a few lines around the one that is wanted."""
        if not len(self):
            return 0
        fold = self._shown[index := self.row_of(line)]
        if isinstance(fold, _Fold) and fold.what == "unchanged":
            at, rows = self._diff_row_of(line), fold.rows
            near = range(max(rows.start, at - _CONTEXT), min(rows.stop, at + _CONTEXT + 1))
            before, after = range(rows.start, near.start), range(near.stop, rows.stop)
            parts = [*self._unchanged(before), *self._pairs(near), *self._unchanged(after)]
            self._replace(index, parts)
        return super().reveal(line)

    def _replace(self, index: int, parts: Iterable[_Pair | _Fold]) -> None:
        self._shown[index : index + 1] = parts
        for cached in ("_starts", "by_source_line"):
            vars(self).pop(cached, None)

    def _diff_row_of(self, line: int) -> int:
        rows = self.compared.row_of_line
        return rows[min(line, len(rows) - 1)] if rows else 0

    def line_at(self, index: int) -> int:
        shown = self._shown[index]
        at = shown.rows.start if isinstance(shown, _Fold) else shown.chief
        return min(bisect_left(self.compared.row_of_line, at), max(0, len(self.compared.new) - 1))

    def row_of(self, line: int) -> int:
        at = self._diff_row_of(line)
        holds = (at in (it.rows if isinstance(it, _Fold) else it) for it in self._shown)
        return next((index for index, is_there in enumerate(holds) if is_there), 0)

    @cached_property
    def _starts(self) -> list[int]:
        """The first row of each run of changes."""
        changed = [
            shown.kind != "same" if isinstance(shown, _Fold) else shown.old != shown.new
            for shown in self._shown
        ]
        return [n for n, (was, now) in enumerate(zip([False, *changed], changed)) if now > was]

    def change_from(self, index: int, direction: int) -> int | None:
        """Return the first row of the next or the previous run of changes."""
        starts = self._starts
        place = bisect_right(starts, index) if direction > 0 else bisect_left(starts, index) - 1
        return starts[place] if 0 <= place < len(starts) else None


def _side_by_side(removed: list[int], added: list[int], twins: dict[int, int]) -> Iterator[_Pair]:
    """Pair the lines of a run of changes, with twins opposite each other as far as order allows."""
    old = new = 0
    for position, at in enumerate(removed):
        twin = twins.get(at, -1) - added[0] if added else -1
        if new <= twin < len(added):
            yield from (_Pair(*it) for it in zip_longest(removed[old:position], added[new:twin]))
            yield _Pair(at, added[twin])
            old, new = position + 1, twin + 1
    yield from (_Pair(*it) for it in zip_longest(removed[old:], added[new:]))


def _twins(found: Diff, language: Language) -> Iterator[tuple[int, int]]:
    """Yield each removed op of a run of changes with the added one of its name, both ways round."""
    for is_same, run in groupby(enumerate(found.rows), lambda each: each[1].kind == "same"):
        removed: dict[str, deque[int]] = defaultdict(deque)
        for at, row in () if is_same else run:
            alike = removed[op_name(row.text, language) or row.text.lstrip()[:1]]
            if row.kind == "removed":
                alike.append(at)
            elif alike:
                twin = alike.popleft()
                yield from ((at, twin), (twin, at))


def _words_not_in(text: str, other: str) -> Sequence[re.Match[str]]:
    known = {match["word"] for match in _WORD.finditer(other)} | {None}
    return [match for match in _WORD.finditer(text) if match["word"] not in known]
