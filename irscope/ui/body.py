"""What lies between the bars: the numbered panels, and the source and the console under them."""

from importlib import import_module
from typing import Any

from textual.app import ComposeResult
from textual.containers import Container, Horizontal
from textual.widget import Widget

from irscope.ui.keys import PANELS
from irscope.ui.panels.console import CommandLine, Output
from irscope.ui.panels.panel import Panel
from irscope.ui.panels.source import Source
from irscope.ui.widgets.layout import Deck, Maximiser, is_shown
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


def panel_class(name: str) -> type[Panel[Any]]:
    """Imported when first wanted, so that the first panel waits for no other."""
    found: type[Panel[Any]] = getattr(import_module(f"irscope.ui.panels.{name.lower()}"), name)
    return found


class Body(Container):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(id="body")
        self._workspace = workspace
        self.panel = panel_class(PANELS[0])(workspace)
        """The one that is shown."""
        self.pane: Pane | None = None
        """The one that has the focus, or had it before the prompt."""
        self.maximiser = Maximiser()
        self.output = Output(workspace)
        self.command_line = CommandLine(workspace, self.output)
        self._panels = {PANELS[0]: self.panel}
        self._source = Source(workspace)
        self._deck = Deck(self.panel, id="panels")
        self._dock = Horizontal(self._source, self.output, id="dock")

    def compose(self) -> ComposeResult:
        yield from (self._deck, self._dock)

    async def show(self, name: str) -> None:
        self.maximiser.restore()
        if name not in self._panels:
            self._panels[name] = panel_class(name)(self._workspace)
            await self._deck.mount(self._panels[name])
        self.panel = panel = self._panels[name]
        self._deck.show(panel)
        self.screen.set_focus(panel.last_focused or panel.panes[0], scroll_visible=False)

    @property
    def is_loading(self) -> bool:
        """The pane that has the focus is empty, but only until something has been read."""
        pane, session = self.screen.focused, self._workspace.session
        if not isinstance(pane, Pane) or len(pane.rows):
            return False
        expects_passes = session.recording.file.kind in ("mlir", "pass-log")
        if self.panel is self._panels["Passes"] and expects_passes and self._workspace.is_opening:
            return True
        return any(self.panel in owner.ancestors_with_self for owner in Loader.at_work.values())

    def sync(self) -> None:
        # Restyling is slow, so the class is set only where a rule looks at it.
        is_tight = self.screen.has_class("-short") or self.screen.has_class("-unparsed")
        self._dock.set_class(is_tight and self.panel is self._panels["Passes"], "-under-passes")
        for part in (self.panel, self._source, self.output, self.command_line):
            part.sync()

    def note_focus(self, widget: Widget) -> None:
        if isinstance(widget, Pane) and self in widget.ancestors:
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


def _panel_of(pane: Pane) -> Panel[Any] | None:
    return next((node for node in pane.ancestors if isinstance(node, Panel)), None)
