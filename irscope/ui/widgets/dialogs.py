"""Boxes over the screen: a question, a list to pick from, and the help."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Generic

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from irscope.support.errors import IrscopeError
from irscope.support.text import printable
from irscope.ui.models.rows import Rows
from irscope.ui.models.table import Column, Item, Table
from irscope.ui.widgets.pane import Pane
from irscope.ui.widgets.prompt import Prompt
from irscope.ui.widgets.styles import literal

MAX_OFFER_LENGTH = 400
_AROUND_A_LIST = 3
"""Lines: the border, and the filter."""


def _input(placeholder: str) -> Input:
    field = Input("", placeholder, compact=True, select_on_focus=False)
    field.cursor_blink = False
    return field


class Dialog(ModalScreen[None]):
    BINDINGS = [Binding("escape,ctrl+c", "dismiss", priority=True)]

    def _box(self, title: str, advice: str) -> Vertical:
        box = Vertical(classes="box")
        box.border_title, box.border_subtitle = literal(title), literal(advice)
        return box


class Question(Dialog):
    """`answer` gets the text. If it raises an `IrscopeError`, the box stays and says why."""

    def __init__(
        self,
        title: str,
        advice: str,
        answer: Callable[[str], None],
        text: str = "",
        complete: Callable[[str], Sequence[str]] = lambda text: (),
    ) -> None:
        super().__init__()
        self._title, self._advice, self._answer, self._text = title, advice, answer, text
        self._complete = complete

    def compose(self) -> ComposeResult:
        with self._box(self._title, "enter accept  esc cancel"):
            yield Prompt(self._complete, self._offer, id="answer", text=printable(self._text))
            yield Static(literal(self._advice))

    def _offer(self, choices: str) -> None:
        shown = textwrap.shorten(choices, MAX_OFFER_LENGTH, placeholder=" …")
        self.query_one(Static).remove_class("-complaint").update(literal(shown))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            self._answer(event.value.strip())
        except IrscopeError as error:
            complaint = f"{error.message}; {error.hint}" if error.hint else error.message
            self.query_one(Static).add_class("-complaint").update(literal(complaint))
        else:
            self.dismiss()


class Picker(Dialog, Generic[Item]):
    """A table that narrows as the user types, with the matches of whole words first."""

    BINDINGS = [
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
        Binding("pagedown", "move(10)"),
        Binding("pageup", "move(-10)"),
    ]

    def __init__(
        self,
        title: str,
        columns: Sequence[Column[Item]],
        items: Sequence[Item],
        pick: Callable[[Item], object],
        *,
        stays_open: bool = False,
        cursor: int = 0,
    ) -> None:
        super().__init__()
        self._title, self._pick, self._stays_open = title, pick, stays_open
        self._all, self._shown = Table(columns, items), Table(columns, items)
        self._pane = Pane("", self._shown, id="choices", empty="Nothing matches.")
        self._pane.can_focus = False
        self._pane.leads = True
        self._pane.go_to(cursor)
        self._texts: list[str] = []

    def compose(self) -> ComposeResult:
        verb = "toggle" if self._stays_open else "choose"
        with self._box(self._title, f"↑↓ move  enter {verb}  esc close") as box:
            box.styles.max_height = (
                max(1, len(self._all)) + self._all.header_height + _AROUND_A_LIST
            )
            yield _input("type to filter")
            yield self._pane

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        words, table = event.value.lower().split(), self._all
        self._texts = self._texts or [table.text(index).lower() for index in range(len(table))]
        found = [n for n, text in enumerate(self._texts) if all(word in text for word in words)]
        whole = [re.compile(rf"\b{re.escape(word)}\b") for word in words]
        found.sort(key=lambda n: sum(not word.search(self._texts[n]) for word in whole))
        self._shown.fill([table.items[n] for n in found])
        self._pane.show(self._shown, 0)

    def on_mount(self) -> None:
        # A pick takes effect on another thread, a position later.
        if self._stays_open:
            self.set_interval(0.1, self._pane.redraw)

    def action_move(self, rows: int) -> None:
        self._pane.action_move(rows)

    @on(Pane.Moved)
    def _keep_to_itself(self, event: Pane.Moved) -> None:
        event.stop()

    @on(Input.Submitted)
    @on(Pane.Chosen)
    def _choose(self, event: Input.Submitted | Pane.Chosen) -> None:
        event.stop()
        if (item := self._shown.at(self._pane.cursor)) is not None:
            if not self._stays_open:
                self.dismiss()
            self._pick(item)


class Help(Dialog):
    BINDINGS = [Binding("q,question_mark", "dismiss")]

    def __init__(self, rows: Rows) -> None:
        super().__init__()
        self._rows = rows

    def compose(self) -> ComposeResult:
        with self._box("Keys", "↑↓ scroll  esc close"):
            yield Pane("", self._rows, id="keys", wrap=True)

    @on(Pane.Moved)
    @on(Pane.Chosen)
    def _keep_to_itself(self, event: Pane.Event) -> None:
        event.stop()
