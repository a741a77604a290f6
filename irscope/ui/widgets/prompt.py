"""The console's input line, with history and completion."""

import os.path
from collections.abc import Callable, Sequence

from textual.binding import Binding
from textual.widgets import Input


class Prompt(Input):
    BINDINGS = [
        Binding("up", "recall(-1)"),
        Binding("down", "recall(1)"),
        Binding("tab", "complete"),
        Binding("escape,ctrl+c", "app.leave_prompt"),
        Binding("pageup", "app.scroll_console(-1)"),
        Binding("pagedown", "app.scroll_console(1)"),
    ]

    def __init__(
        self,
        complete: Callable[[str], Sequence[str]],
        offer: Callable[[str], None],
        id: str,
        text: str = "",
    ) -> None:
        """Make a prompt. `complete` gives what a line could become; `offer` shows the choices."""
        super().__init__(text, compact=True, select_on_focus=False, id=id)
        self.cursor_blink = False
        self._complete, self._offer = complete, offer
        self._history: list[str] = []
        self._place = 0

    def fill(self, text: str) -> None:
        self.value = text
        self.cursor_position = len(text)

    def take(self) -> str:
        """Clear the prompt and return its line, which goes into the history."""
        line = self.value.strip()
        if line and [line] != self._history[-1:]:
            self._history.append(line)
        self._place = len(self._history)
        self.value = ""
        return line

    def action_recall(self, direction: int) -> None:
        self._place = max(0, min(len(self._history), self._place + direction))
        self.fill("".join(self._history[self._place : self._place + 1]))

    def action_complete(self) -> None:
        lines = list(self._complete(self.value))
        completed = os.path.commonprefix(lines)  # noqa: RUF071
        if len(lines) == 1 and not completed.endswith(("(", "/", '["')):
            completed += " "
        if len(completed) > len(self.value):
            self.fill(completed)
        elif lines:
            self._offer("  ".join(line.rpartition(" ")[2] for line in lines))
