"""What lies between the bars: the numbered panels, and the source and the console under them."""

from typing import Any

from textual import events
from textual.app import ComposeResult

from irscope.ui.keys import PANELS
from irscope.ui.panels.builds import Builds
from irscope.ui.panels.bytecode import Bytecode
from irscope.ui.panels.calls import Calls
from irscope.ui.panels.console import CommandLine, Output
from irscope.ui.panels.dispatches import Dispatches
from irscope.ui.panels.fences import Fences
from irscope.ui.panels.findings import Findings
from irscope.ui.panels.kernel import Kernel
from irscope.ui.panels.layers import Layers
from irscope.ui.panels.memory import Memory
from irscope.ui.panels.panel import Panel
from irscope.ui.panels.passes import Passes
from irscope.ui.panels.profile import Profile
from irscope.ui.panels.source import Source
from irscope.ui.panels.values import Values
from irscope.ui.widgets.boxes import Container, ContentSwitcher, Horizontal
from irscope.ui.widgets.layout import Maximiser, is_shown, set_shown
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace

WIDE, TALL = 120, 36
_NEED_THE_HEIGHT = ("Passes", "Memory", "Dispatches", "Layers", "Kernel", "Profile", "Builds")
"""In a short terminal, these have no source under them."""


class Body(Container):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(id="body")
        self._workspace = workspace
        kinds = (
            Passes,
            Bytecode,
            Memory,
            Fences,
            Dispatches,
            Values,
            Findings,
            Layers,
            Calls,
            Kernel,
            Profile,
            Builds,
        )
        self._panels: dict[str, Panel[Any]] = {kind.__name__: kind(workspace) for kind in kinds}
        self.panel = self._panels[PANELS[0]]
        """The one that is shown."""
        self.pane: Pane | None = None
        """The one that has the focus, or had it before the prompt."""
        self.maximiser = Maximiser()
        self.output = Output(workspace)
        self.command_line = CommandLine(workspace, self.output)
        self._source = Source(workspace)
        self._switcher = ContentSwitcher(*self._panels.values(), id="panels", initial=PANELS[0])
        self._dock = Horizontal(self._source, self.output, id="dock")

    def compose(self) -> ComposeResult:
        yield from (self._switcher, self._dock)

    def show(self, name: str) -> None:
        self.maximiser.restore()
        self.panel.leave()
        self.panel = panel = self._panels[name]
        self._switcher.current = name
        self.screen.set_focus(panel.last_focused or panel.panes[0], scroll_visible=False)

    @property
    def is_loading(self) -> bool:
        """Return whether a key for the pane that has the focus would come too early to act on
        anything.
        """
        pane = self.screen.focused
        if not isinstance(pane, Pane):
            return False
        if pane.region and not pane.has_been_drawn:
            return True
        # On the last row, a key waits for the rows that may follow.
        if self.panel.has_been_filled and pane.cursor < len(pane.rows) - 1:
            return False
        owners = Loader.at_work.values()
        is_reading = any(self.panel in owner.ancestors_with_self for owner in owners)
        return is_reading or self._workspace.is_opening

    def sync(self) -> None:
        self.arrange_dock()
        for part in (self.panel, self._source, self.output, self.command_line):
            part.sync()

    def arrange_dock(self) -> None:
        """Give the source and the console the room that they need now, which may be none."""
        width, height = self.app.size
        is_short, is_narrow = height < TALL, width < WIDE
        source, name = self._source, self.panel.id
        is_typing = self.command_line.takes_commands
        is_unparsed = name == "Passes" and self._workspace.is_unparsed
        is_at_fault = name == "Passes" and source.has_fault
        shows_source = source.has_files and not (is_narrow and is_typing)
        if is_short and name in _NEED_THE_HEIGHT and not (is_typing or is_at_fault):
            shows_source = False
        has_room = not (is_short or (is_narrow and source.has_files))
        shows_console = is_typing or (self._workspace.shows_console and has_room)
        set_shown(source, shows_source)
        set_shown(self.output, shows_console)
        set_shown(self._dock, shows_source or shows_console)
        self._dock.set_class(is_typing, "-typing")
        self._dock.set_class(is_unparsed and source.has_files, "-unparsed")
        if self.pane and self.pane.has_focus and not is_shown(self.pane):
            self.screen.set_focus(self.panel.last_focused or self.panel.panes[0])

    def obstacle(self, action: str) -> str | None:
        """Return why a key of lists cannot act in the pane that has the focus, if it cannot."""
        if (pane := self.pane) is None:
            return None
        panel = _panel_of(pane)
        if reason := pane.obstacle(action):
            return reason
        if action == "choose" and (panel is None or panel.ENTER) and not self.enter_hint:
            return "The rows of this pane lead nowhere."
        return None

    @property
    def explains_failure(self) -> bool:
        """Return whether the source has a caret, under which a syntax error's message stands."""
        return self._source.has_caret

    @property
    def enter_hint(self) -> str:
        panel = _panel_of(self.pane) if self.pane else None
        return panel.enter_hint(self.pane) if panel and self.pane else ""

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(widget := event.widget, Pane):
            self.pane = widget
            if panel := _panel_of(widget):
                panel.last_focused = widget

    def focus_next(self, direction: int) -> None:
        self.maximiser.restore()
        panes = [pane for pane in self.query(Pane) if is_shown(pane)]
        here = panes.index(self.pane) if self.pane in panes else -direction
        self.screen.set_focus(panes[(here + direction) % len(panes)], scroll_visible=False)

    def toggle_breakpoint(self) -> None:
        if self.pane and (panel := _panel_of(self.pane)):
            panel.toggle_breakpoint(self.pane)
        else:
            self.notify("This row has no place in the program to break at.")


def _panel_of(pane: Pane) -> Panel[Any] | None:
    return next((node for node in pane.ancestors if isinstance(node, Panel)), None)
