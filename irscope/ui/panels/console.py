"""The console: what it has said, and the line to type on."""

import re
from collections.abc import Sequence

from textual.app import ComposeResult
from textual.message import Message
from textual.widgets import Input, Static

from irscope.support.errors import IrscopeError
from irscope.ui.models import cells
from irscope.ui.models.rows import Row, Rows, search_pattern
from irscope.ui.models.spans import Line, clipped, cut, plain
from irscope.ui.widgets.boxes import Horizontal
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.pane import Pane
from irscope.ui.widgets.prompt import Prompt
from irscope.ui.workspace import Workspace

_QUOTATION = re.compile(r"  \S+:\d+  ")
_CALL_SITE = re.compile(r"loc\(callsite\(.*\)$")


class Log(Rows):
    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines

    def __len__(self) -> int:
        return len(self._lines)

    def row(self, index: int, width: int) -> Row:
        line = self._lines[index]
        # The source has a pane of its own, and a long quotation would push the news out of sight.
        if _QUOTATION.match(text := plain(line)):
            return Row(clipped(line, width))
        if site := _CALL_SITE.search(text):
            return Row([*cut(line, 0, site.start()), ("muted", cells.frames(site[0]))])
        return Row(line)

    def text(self, index: int) -> str:
        return plain(self._lines[index])


class Output(Pane):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Console", Log(workspace.log), id="console", wrap=True, marks_cursor=False)
        self.empty = f"Press {workspace.key('console')} and type `help` for the commands."
        self._said = workspace.log
        self._latest: Line | None = None

    def sync(self) -> None:
        if self._said and self._said[-1] is not self._latest:
            self._latest = self._said[-1]
            self.show(self.rows, len(self._said))


class CommandLine(Horizontal):
    """Takes a command or a search. At rest it repeats the console's latest answer."""

    class Switched(Message):
        """A prompt has opened or closed."""

    def __init__(self, workspace: Workspace, output: Output) -> None:
        super().__init__()
        self._workspace, self._output = workspace, output
        self._latest = Drawing(self._draw_latest, lambda x, width: self.open(None), id="latest")
        self._label = Static(markup=False)
        self._commands = Prompt(workspace.console.complete, self._offer, id="command")
        self._searches = Prompt(lambda line: (), self._offer, id="search")
        self._pane: Pane | None = None
        """Where the focus came from."""
        self.prompt: Prompt | None = None
        """The one that is open."""

    def compose(self) -> ComposeResult:
        yield self._label
        yield self._commands
        yield self._searches
        yield self._latest

    def on_mount(self) -> None:
        self._reveal(None)
        self.screen.screen_layout_refresh_signal.subscribe(self, lambda _: self.sync())

    @property
    def takes_commands(self) -> bool:
        return self.prompt is self._commands

    def sync(self) -> None:
        self._latest.redraw()

    def _draw_latest(self, width: int, height: int) -> list[Line]:
        answer, stop = self._workspace.answer, self._workspace.session.stop
        # A failure has a bar of its own.
        failure = stop.failure if stop else None
        is_repeated = failure and failure.message.partition("\n")[0][:40] in plain(answer)
        if answer and not is_repeated and not self._output.region:
            return [clipped(answer, width)]
        return [[("faint", f"press {self._workspace.key('console')} to type a command")]]

    def _offer(self, text: str) -> None:
        self._workspace.say(text, "note")

    def _reveal(self, prompt: Prompt | None) -> None:
        self._label.update(" /" if prompt is self._searches else " (irscope) ")
        for each in (self._commands, self._searches):
            each.display = each is prompt
        self._latest.display = prompt is None
        self._workspace.shows_console |= prompt is self._commands
        self.prompt = prompt
        self.post_message(self.Switched())

    def open(self, pane: Pane | None, text: str = "", *, search: bool = False) -> None:
        self._pane = pane or self._pane
        self._reveal(prompt := self._searches if search else self._commands)
        prompt.fill(text)
        self.screen.set_focus(prompt, scroll_visible=False)

    def on_input_blurred(self) -> None:
        if not isinstance(self.screen.focused, Prompt) and self.app.app_focus:
            self._reveal(None)

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self._commands:
            self._workspace.submit(self._commands.take())
        elif pane := self._pane:
            query = self._searches.take()
            await self.app.run_action("leave_prompt")
            try:
                pane.pattern = search_pattern(query) if query else pane.pattern
            except IrscopeError as error:
                self._workspace.say(str(error), "error")
            else:
                self._workspace.trail.note()
                pane.search(1, skip=0 if query else 1)
