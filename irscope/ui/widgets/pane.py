"""The one scrolling widget: a `View` that takes keys and the mouse."""

import asyncio
import re
from collections.abc import Iterator
from typing import NamedTuple

from textual import events, on
from textual.geometry import Offset
from textual.message import Message

from irscope.support.text import count, printable
from irscope.ui.keys import bindings
from irscope.ui.models.table import Table
from irscope.ui.widgets.layout import Divider, divider
from irscope.ui.widgets.view import View

_SIDEWAYS = 16
_WHEEL_ROWS = 3
MAX_COPIED = 100_000


async def _between_frames(work: Iterator[object]) -> None:
    for _ in work:
        await asyncio.sleep(0)


class _Drag(NamedTuple):
    start: Offset
    above: Divider | None = None
    beside: Divider | None = None
    scrolls: bool = False


class Pane(View, can_focus=True):
    BINDINGS = bindings("Lists")
    _drag: _Drag | None = None

    class Event(Message):
        def __init__(self, pane: "Pane") -> None:
            super().__init__()
            self.pane = pane

        @property
        def control(self) -> "Pane":
            return self.pane

    class Moved(Event):
        """The user moved the cursor."""

    class Chosen(Event):
        """The user pressed Enter on a row, or clicked it twice."""

    def watch_has_focus(self, _has_focus: bool) -> None:
        """Do nothing. No style depends on it, and Textual would apply them all again."""

    def obstacle(self, action: str) -> str | None:
        """Return why one of the keys of lists cannot act here, if it cannot."""
        if action in ("choose", "sort", "mark", "copy", "copy-all") and not len(self.rows):
            return self.why_empty or "This pane is empty."
        columns = self.rows.columns if isinstance(self.rows, Table) else ()
        if action == "sort" and not any(column.key for column in columns):
            return "This pane has no column to sort by."
        return None

    def move_to(self, index: int) -> None:
        """Put the cursor on a row and announce it, as if the user had moved there."""
        self.go_to(index)
        self.post_message(self.Moved(self))

    def search(self, direction: int, *, skip: int = 1) -> None:
        """Go to the next match, round the end if need be, without holding up the screen."""
        self.redraw()
        if self.pattern and next(looking := self._find(self.pattern, direction, skip), False):
            self.run_worker(_between_frames(looking), group="find", exclusive=True)

    def _find(self, pattern: re.Pattern[str], direction: int, skip: int) -> Iterator[bool]:
        """Move to the next match, yielding now and then so that a long search can be paused."""
        rows, total = self.rows, len(self.rows)
        for distance in range(skip, total + skip):
            if pattern is not self.pattern or rows is not self.rows or len(rows) < total:
                return
            index = (self.cursor + direction * distance) % total
            if rows.matches(index, pattern):
                index, self._left = rows.unfold(index, pattern), 0
                match = None if isinstance(rows, Table) else pattern.search(rows.text(index))
                if match and match.end() > self._width - 10:
                    self._left = max(0, match.start() - self._width // 3)
                self.show(rows)
                self.move_to(index)
                return
            if distance % 500 == 499:
                yield True
        self.notify("No match in this pane.", timeout=2)

    @on(events.Focus)
    @on(events.Blur)
    def _mark_focus(self) -> None:
        self.redraw_rows(())

    def on_mouse_scroll_down(self) -> None:
        self._scroll(self._top + _WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self._scroll(self._top - _WHEEL_ROWS)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        """The title is the divider above. The last column is the one beside, and the scroll bar."""
        if event.y < self._title_height:
            self._drag = _Drag(event.screen_offset, above=divider(self, "height", -1))
        elif event.x == self.size.width - 1:
            self._drag = _Drag(event.screen_offset, beside=divider(self, "width", 1), scrolls=True)
        else:
            return
        self.capture_mouse()

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if (drag := self._drag) is None:
            return
        right, down = event.screen_offset - drag.start
        if drag.scrolls and drag.beside and (right or down):
            # The first movement tells which of the two is meant.
            is_across = abs(right) > abs(down)
            drag = drag._replace(scrolls=False) if is_across else drag._replace(beside=None)
            self._drag = drag
        if drag.scrolls:
            below_top = event.y - (self.size.height - self._height)
            self._scroll(round(below_top * self._last_top / max(1, self._height - 1)))
        elif drag.beside:
            drag.beside.move(right)
        elif drag.above and (down or event.delta_y):
            drag.above.move(-down)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self.on_mouse_move(event)
        self._drag = None
        self.release_mouse()

    def on_click(self, event: events.Click) -> None:
        if event.x > self._width or not 0 <= event.y < len(self._row_at):
            return
        if (index := self._row_at[event.y]) is not None:
            self.cursor = self._clamped(index)
            self.redraw()
            self.post_message(self.Chosen(self) if event.chain > 1 else self.Moved(self))
        elif isinstance(self.rows, Table) and event.y == self._title_height:
            column = self.rows.column_at(event.x - 1, self._width)
            if column and column.key:
                self.rows.sort_by(None if column is self.rows.sorted_by else column)
                self.show(self.rows)
                self.move_to(0)

    def action_move(self, rows: int) -> None:
        self.cursor = self._clamped(self.cursor + rows)
        self._keep_cursor_in_view()
        self.post_message(self.Moved(self))

    def action_page(self, direction: int) -> None:
        rows = direction * max(1, len(set(self._row_at) - {None}) - 1)
        self._scroll(self._top + rows)
        self.action_move(rows)

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * len(self.rows))

    def action_sideways(self, direction: int) -> None:
        if not self.rows.shift(direction):
            self._left = max(0, self._left + direction * _SIDEWAYS)
        self.show(self.rows)

    def action_choose(self) -> None:
        self.post_message(self.Chosen(self))

    def action_wrap(self) -> None:
        self.wrap = not self.wrap
        self.redraw()
        self._keep_cursor_in_view()

    def action_sort(self) -> None:
        if isinstance(self.rows, Table):
            self.rows.sort_by_next()
            self.show(self.rows)
            self.move_to(0)

    def action_mark(self) -> None:
        self._anchor = self.cursor if self._anchor is None else None
        self.redraw()

    def action_copy(self, everything: bool = False) -> None:
        if not len(self.rows):
            return
        wanted = range(len(self.rows)) if everything else self._marked_rows
        taken = wanted[:MAX_COPIED]
        # What is copied may be pasted into a terminal, so it holds no control characters either.
        texts = (text for index in taken for text in self.rows.text(index).split("\n"))
        lines = ["\t".join(map(printable, text.split("\t"))) for text in texts]
        self.app.copy_to_clipboard("\n".join(lines))
        part = f" of {len(wanted)}" if taken != wanted else ""
        self.notify(f"Copied {count(len(lines), 'line')}{part}", timeout=2)
        self._anchor = None
        self.redraw()
