"""What lies between the bars: the numbered panels, and the source and the console under them."""

from typing import Any

from textual import events
from textual.app import ComposeResult
from textual.containers import Container, Horizontal
from textual.widgets import ContentSwitcher

from irscope.ui.keys import PANELS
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
from irscope.ui.panels.source import Source
from irscope.ui.panels.values import Values
from irscope.ui.widgets.layout import Maximiser, is_shown
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Workspace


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
        self._dock.set_class(self.panel is self._panels["Passes"], "-under-passes")
        self._dock.set_class(self.panel is self._panels["Layers"], "-under-layers")
        self._dock.set_class(self.panel is self._panels["Kernel"], "-under-kernel")
        for part in (self.panel, self._source, self.output, self.command_line):
            part.sync()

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


def _panel_of(pane: Pane) -> Panel[Any] | None:
    return next((node for node in pane.ancestors if isinstance(node, Panel)), None)
