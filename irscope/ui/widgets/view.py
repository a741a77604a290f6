"""A titled window onto `Rows`, with a cursor. It costs what it shows, not what the rows hold."""

import re
from collections.abc import Callable, Iterable
from itertools import chain
from typing import NamedTuple

from irscope.support.origin import Origins
from irscope.ui.models.rows import Row, Rows
from irscope.ui.models.spans import (
    Line,
    clipped,
    cut,
    fitted,
    marked,
    plain,
    tail,
    width_of,
    wrapped,
)
from irscope.ui.models.table import Table
from irscope.ui.widgets.drawing import Drawing

_MARGIN = 2
"""Rows kept in view beyond the cursor."""

MAX_KEPT_ROWS = 500
_THUMB, _DIVIDER = ("faint", "┃"), ("rule", "│")


class _Made(NamedTuple):
    """A row, broken into the lines that it takes on screen."""

    row: Row
    origins: Origins
    lines: list[Line]


class View(Drawing):
    """The scroll position counts rows and not screen lines, so wrapping measures no others."""

    def __init__(
        self,
        title: str,
        rows: Rows | None = None,
        *,
        id: str,
        wrap: bool = False,
        empty: str | Callable[[], str] = "",
        marks_cursor: bool = True,
    ) -> None:
        super().__init__(self._draw_view, id=id)
        self.rows = Rows() if rows is None else rows
        self.wrap = wrap
        self.empty = empty
        """What to say when there are no rows."""
        self.marks_cursor = marks_cursor
        """Whether the cursor shows while another pane has the focus."""
        self.leads = False
        """Draw the cursor as if this had the focus, because keys elsewhere move it."""
        self.cursor = 0
        self.pattern: re.Pattern[str] | None = None
        self.related: Callable[[Origins], bool] = lambda origins: False
        self._title, self._remark = title, ""
        self._anchor: int | None = None
        self._top = self._left = 0
        self._box = (0, 0)
        self._width, self._height = 1, 0
        """What rows may use: all but the title, the header, the marks and the scroll bar."""
        self._header: Line | None = None
        self._row_at: list[int | None] = []
        """For each line on screen."""
        self._made: dict[int, _Made] = {}
        """Rows that have been on screen since they last changed."""
        self._centre_when_sized = False

    def redraw(self) -> None:
        self._made.clear()
        super().redraw()

    def redraw_rows(self, indices: Iterable[int | None]) -> None:
        """Make only some rows again, since the others still look as they did."""
        for index in indices:
            if index is not None:
                self._made.pop(index, None)
        super().redraw()

    def retitle(self, title: str, remark: str = "") -> None:
        if (title, remark) != (self._title, self._remark):
            self._title, self._remark = title, remark
            super().redraw()

    def show(self, rows: Rows, cursor: int | None = None) -> None:
        """Replace the rows, or take note that they have changed."""
        if rows is not self.rows:
            self._anchor = None
        self.rows = rows
        self._measure()
        self.redraw()
        self.cursor = self._clamped(self.cursor)
        self._scroll(self._top)
        if cursor is not None:
            self.go_to(cursor)

    def go_to(self, index: int, *, above: int | None = None) -> None:
        """Put the cursor on a row: `above` rows from the top, or else centred if out of view."""
        self.cursor = self._clamped(index)
        self._centre_when_sized = not self._height and above is None
        if above is not None:
            self._scroll(self.cursor - above)
        else:
            if not self._top_for(self.cursor, self._height) <= self._top <= self.cursor:
                self._scroll(self._top_for(self.cursor, (self._height + 1) // 2))
            self._keep_cursor_in_view()

    @property
    def screen_row(self) -> int:
        """Return how many rows lie between the top of the view and the cursor."""
        return self.cursor - self._top

    @property
    def why_empty(self) -> str:
        return self.empty if isinstance(self.empty, str) else self.empty()

    @property
    def _title_height(self) -> int:
        return 1 if self._title else 0

    def _measure(self) -> None:
        self._width = max(1, self._box[0] - 2)
        self._height = max(0, self._box[1] - self._title_height - self.rows.header_height)
        self.rows.fit(self._width, self._height)
        self._header = self.rows.header(self._width) if self.rows.has_header else None

    @property
    def _last_top(self) -> int:
        return self._top_for(len(self.rows) - 1, max(1, self._height))

    @property
    def _marked_rows(self) -> range:
        anchor = self.cursor if self._anchor is None else self._clamped(self._anchor)
        return range(min(anchor, self.cursor), max(anchor, self.cursor) + 1)

    def _clamped(self, index: int) -> int:
        return max(0, min(index, len(self.rows) - 1))

    def _top_for(self, index: int, room: int) -> int:
        """Return the earliest top row that leaves row `index` whole within `room` screen lines."""
        if not (self.wrap or self.rows.has_remarks) or not len(self.rows) or room < 2:
            room = (room + 1) // 2 if self.rows.spaced else room
            return max(0, min(index, index - room + 1))
        top = index
        room -= self._line_count(index)
        while top > 0 and (room := room - self._line_count(top - 1)) >= 0:
            top -= 1
        return top

    def _line_count(self, index: int) -> int:
        return len(self._make(index).lines) + (1 if self.rows.spaced else 0)

    def _scroll(self, top: int) -> None:
        self._top = min(top, self._last_top) if top > 0 else 0
        super().redraw()

    def _keep_cursor_in_view(self) -> None:
        margin = min(_MARGIN, max(0, self._height - 1) // (6 if self.wrap else 2))
        lowest = self._top_for(self._clamped(self.cursor + margin), self._height)
        highest = max(self.cursor - margin, min(lowest, self.cursor))
        self._scroll(min(max(self._top, lowest), highest))

    def _resize(self, width: int, height: int) -> None:
        self._box = width, height
        self.show(self.rows)
        if self._centre_when_sized:
            self._top = 0
        if self._centre_when_sized or not 0 <= self.screen_row < self._height or self.wrap:
            self.go_to(self.cursor)

    def _make(self, index: int) -> _Made:
        if (made := self._made.get(index)) is None:
            if len(self._made) > MAX_KEPT_ROWS:
                self._made.clear()
            rows, pattern = self.rows, self.pattern
            # A table's rows have no brief form, and its text costs as much as a row.
            is_whole = self.wrap or self._left or isinstance(rows, Table)
            in_full = is_whole or (pattern and pattern.search(rows.text(index)))
            row = (rows.row if in_full else rows.brief_row)(index, self._width)
            made = self._made[index] = _Made(row, rows.origins(index), self._lines(row))
        return made

    def _lines(self, row: Row) -> list[Line]:
        body, gutter = row.body, row.gutter
        if self.pattern:
            body = marked(body, self.pattern.finditer(plain(body)), "match")
        indent = width_of(gutter)
        room = self._width - indent
        margin = ("", " " * indent)
        remarks: list[Line] = [[margin, *line] for line in row.remarks]
        if not self.wrap:
            return [[*gutter, *(cut(body, self._left) if self._left else body)], *remarks]
        first, *rest = wrapped(body, room, hang=0 if gutter and self.rows.is_prose else 2)
        return [[*gutter, *first], *([margin, *line] for line in rest), *remarks]

    def _draw_view(self, width: int, height: int) -> list[Line]:
        if (width, height) != self._box:
            self._resize(width, height)
        title = [self._title_line(width)] if self._title else []
        lines, thumb = self._advice(width - 1), range(0)
        self._row_at = []
        if len(self.rows):
            lines = [] if self._header is None else [fitted([("", " "), *self._header], width - 1)]
            body = self._body(width - 1, room := height - len(title) - len(lines))
            self._row_at = [*(None for _ in (*title, *lines)), *(index for index, _ in body)]
            if body:
                thumb = self._thumb(body[-1][0] + 1 - self._top, room, len(lines))
            lines += [line for _, line in body]
        edge = ("", "")
        if self._title and self.region.right < self.screen.size.width:
            edge = _DIVIDER
            lines += [fitted((), width - 1)] * (height - len(title) - len(lines))
        return title + [[*line, _THUMB if y in thumb else edge] for y, line in enumerate(lines)]

    def _advice(self, width: int) -> list[Line]:
        texts = () if len(self.rows) else self.why_empty.splitlines()
        parts = (wrapped([("muted", text)], self._width, 0) for text in texts)
        return [fitted([("", " "), *line], width) for line in chain(*parts)]

    def _title_line(self, width: int) -> Line:
        rule, role, dash = ("accent", "key", "━") if self.has_focus else ("rule", "muted", "─")
        search = f"/{self.pattern.pattern.replace(chr(92), '')} " if self.pattern else ""
        remark = f"· {self._remark} " if self._remark else ""
        name: Line = [(role, self._title)]
        if " " not in self._title:
            name = tail(name, width - 5)
        title = [(rule, dash), ("", " "), *name, ("", " "), ("muted", remark), ("warning", search)]
        shown = clipped(title, width - 1)
        return [*shown, (rule, dash * (width - 1 - width_of(shown)))]

    def _body(self, width: int, height: int) -> list[tuple[int, Line]]:
        body: list[tuple[int, Line]] = []
        chosen = self._marked_rows if self.has_focus or self.leads else ()
        for index in range(self._top, min(len(self.rows), self._top + height)):
            made = self._make(index)
            tint = made.row.tint
            if index in chosen:
                tint = "cursor"
            elif index == self.cursor and self.marks_cursor:
                tint = f"resting {tint}"
            is_related = bool(made.origins) and self.related(made.origins)
            body += [(index, line) for line in self._dressed(made, width, tint, is_related)]
            if len(body) >= height:
                break
        if self.wrap and self._top and (spare := height - len(body)) > 0:
            # The row before is too long to be shown whole, and would otherwise leave a blank.
            before = self._dressed(self._make(self._top - 1), width, "", False)
            body[:0] = [(self._top - 1, line) for line in before[-spare:]]
        return body[:height]

    def _dressed(self, made: _Made, width: int, tint: str, is_related: bool) -> list[Line]:
        mark = ("related", "▎") if is_related else ("", " ")
        lines: list[Line] = [fitted([mark, *line], width) for line in made.lines]
        if tint:
            own = len(lines) - len(made.row.remarks)
            lines[:own] = [[(f"{tint} {role}", text) for role, text in it] for it in lines[:own]]
        return [*lines, fitted([("", " "), *made.row.below], width)] if self.rows.spaced else lines

    def _thumb(self, shown: int, height: int, first: int) -> range:
        """Return the lines that the scroll bar covers; none if every row is in view."""
        if (hidden := len(self.rows) - shown) <= 0:
            return range(0)
        length = max(1, height * shown // len(self.rows))
        start = first + min(self._top, hidden) * (height - length) // hidden
        return range(start, start + length)
