"""The difference between two texts of IR, with the words that changed in a line picked out."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from irscope.ir.skeleton.diff import Diff, diff
from irscope.ir.skeleton.languages import Language
from irscope.ir.skeleton.tokens import op_name
from irscope.support.origin import Origins
from irscope.ui.models.listing import Listing, highlighted, highlighted_briefly
from irscope.ui.models.rows import Row, Rows
from irscope.ui.models.spans import Line, marked, plain

_CONTEXT = 3
_SIGNS = {"same": ("", "  "), "added": ("good", "+ "), "removed": ("error", "- ")}
_WORD = re.compile(r"[%^][\w$.\-]+|loc\(.*|(?P<word>-?[\w.@#!?]+)")
"""Names of values and blocks are numbered anew by every pass, so they are not compared."""


class Changes(Rows):
    """The changes with a few lines around each; the stretches between are one row each."""

    def __init__(self, old: Listing, new: Listing) -> None:
        self.diff = found = Diff([]) if old.lines == new.lines else diff(old.lines, new.lines)
        self.summary = f"+{found.added:,} -{found.removed:,}"
        self._old, self._new = old, new
        self._shown: list[int | range] = []
        end = 0
        for hunk in found.hunks(_CONTEXT):
            self._shown += _between(end, hunk.start)
            self._shown += hunk
            end = hunk.stop
        self._shown += _between(end, len(found.rows)) if end else []
        changed = [isinstance(at, int) and found.rows[at].kind != "same" for at in self._shown]
        self._starts = [
            n for n, (was, now) in enumerate(zip([False, *changed], changed)) if now > was
        ]
        self._twins = dict(_twins(found, new.language))

    def __len__(self) -> int:
        return len(self._shown)

    def row(self, index: int, width: int) -> Row:
        return self._row(index, None)

    def brief_row(self, index: int, width: int) -> Row:
        return self._row(index, width - len(self._new.number(None)[1]) - 2)

    def _row(self, index: int, room: int | None) -> Row:
        def spelt(at: int) -> Line:
            text, language = self.diff.rows[at].text, self._new.language
            if room is None:
                return highlighted(text, language)
            return highlighted_briefly(text, room, language)

        if isinstance(at := self._shown[index], range):
            gap = [("faint", f"⋯ {len(at):,} unchanged")]
            return Row(gap, [self._new.number(None), _SIGNS["same"]])
        row, line = self.diff.rows[at], spelt(at)
        if (twin := self._twins.get(at)) is not None:
            line = marked(line, _words_not_in(plain(line), plain(spelt(twin))), f"{row.kind}-word")
        return Row(line, [self._new.number(row.new), _SIGNS[row.kind]], row.kind)

    def text(self, index: int) -> str:
        return "" if isinstance(at := self._shown[index], range) else self.diff.rows[at].text

    def origins(self, index: int) -> Origins:
        if isinstance(at := self._shown[index], range):
            return ()
        row = self.diff.rows[at]
        return self._old.origins(row.old or 0) if row.new is None else self._new.origins(row.new)

    def new_line(self, index: int) -> int:
        """Return the line of the new text at a row, or the nearest one after it."""
        at = self._shown[index]
        later = range(at.start if isinstance(at, range) else at, len(self.diff.rows))
        lines = (self.diff.rows[number].new for number in later)
        return next((line for line in lines if line is not None), len(self._new) - 1)

    def change_from(self, index: int, direction: int) -> int | None:
        """Return the first row of the next or the previous run of changes."""
        starts = self._starts
        place = bisect_right(starts, index) if direction > 0 else bisect_left(starts, index) - 1
        return starts[place] if 0 <= place < len(starts) else None


changes = lru_cache(maxsize=3)(Changes)


def _between(start: int, stop: int) -> Sequence[int | range]:
    """Return the rows for unchanged lines. A few are shown, since a fold takes a row too."""
    return [range(start, stop)] if stop - start >= _CONTEXT else range(start, stop)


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
