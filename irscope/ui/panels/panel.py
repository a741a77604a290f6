"""What every panel has in common: it reads off-thread, and only while it is shown."""

from collections.abc import Callable, Hashable
from pathlib import PurePath
from typing import ClassVar, Generic, TypeVar

from textual import on
from textual.message import Message

from irscope.debugger.session import Status
from irscope.ui.models.selection import Selection
from irscope.ui.models.table import Table
from irscope.ui.widgets.boxes import Container
from irscope.ui.widgets.drawing import Drawing
from irscope.ui.widgets.layout import is_shown
from irscope.ui.widgets.loader import Loader
from irscope.ui.widgets.pane import Pane
from irscope.ui.workspace import Extent, Workspace

Data = TypeVar("Data")


class Select(Message):
    """Make this the selection, and perhaps show it in another panel."""

    def __init__(self, selection: Selection, panel: str | None = None) -> None:
        super().__init__()
        self.selection, self.panel = selection, panel


class Selected(Message):
    """The selection has been set. It is not carried along, as a later key may set another first."""


class Changed(Message):
    """A panel shows something else by itself, so other keys may be able to act.

    It is posted to the app, since Textual stops a message at the widget whose task sent it.
    """


class Panel(Container, Generic[Data]):
    READS: ClassVar[tuple[str, ...]] = Extent._fields
    """The parts of the capture's extent that `read` depends on."""
    SHOWS_ONE_CALL = False
    """It reads only `Workspace.call`, if the user has picked one."""
    ENTER: ClassVar[dict[str, str]] = {}
    """What that key does, in the footer's words, by the id of each pane in which it acts."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(id=type(self).__name__)
        self.workspace = workspace
        self.panes: list[Pane] = []
        self._drawings: list[Drawing] = []
        self.last_focused: Pane | None = None
        self._loader = Loader(self)
        self._drawn_for: Hashable = None
        self._drawn_selection: Selection | None = None
        self._asked: Hashable = None
        self._filled: Hashable = None
        self._state: object = None
        self._followed: Selection | None = None
        self._waiting: list[Callable[[], object]] = []

    def on_mount(self) -> None:
        self.panes = list(self.query(Pane))
        self._drawings = list(self.query(Drawing))
        for pane in self.panes:
            pane.related = lambda origins: self.workspace.selection.touches(origins)

    @on(Pane.Moved)
    @on(Pane.Chosen)
    def _keep_to_itself(self, event: Pane.Event) -> None:
        event.stop()

    def read(self) -> Data:
        """Return what the panel shows. This runs in a worker thread."""
        raise NotImplementedError

    def fill(self, data: Data) -> None:
        raise NotImplementedError

    def show_state(self) -> None:
        """Update what depends on the position, which has changed."""

    def follow(self, selection: Selection) -> None:
        """Go to the rows that belong to what was selected elsewhere."""

    def obstacle(self, action: str) -> str | None:
        """Return why one of the panel's keys cannot act now. The footer leaves such a key out."""
        return None

    def obstacle_if_empty(self) -> str | None:
        first = self.panes[0]
        return None if len(first.rows) else first.why_empty

    def enter_hint(self, pane: Pane) -> str:
        return self.ENTER.get(pane.id or "", "")

    def bookmark(self) -> Callable[[], None]:
        """Return a function that puts the focus and its cursor back, after `follow` has run."""
        pane = self.last_focused or self.panes[0]
        rows, cursor = pane.rows, pane.cursor
        item = rows.at(cursor) if isinstance(rows, Table) else None

        def restore() -> None:
            row = cursor if pane.rows is rows else None
            if item is not None and isinstance(pane.rows, Table):
                is_in_place = pane.rows.at(cursor) is item
                row = cursor if is_in_place else pane.rows.find(lambda other: other is item)
            if is_shown(pane):
                self.screen.set_focus(pane, scroll_visible=False)
            if row is not None and row != pane.cursor:
                pane.move_to(row)

        return restore

    def leave(self) -> None:
        """Act on the user's turning to another panel."""

    def toggle_breakpoint(self, pane: Pane) -> None:
        """Set or delete a breakpoint, by default on the source line of the cursor's row."""
        if len(pane.rows) and (origins := pane.rows.origins(pane.cursor)[:1]):
            points = self.workspace.session.breakpoints
            existing = next((point for point in points if point.covers_line(origins)), None)
            place = f"{PurePath(origins[0].file).name}:{origins[0].line}"
            self.workspace.toggle_breakpoint(place, existing)
        else:
            self.notify("This row has no place in the program to break at.")

    @property
    def has_been_filled(self) -> bool:
        return self._filled is not None

    @property
    def is_current(self) -> bool:
        """Return whether the panel has read all that has been recorded."""
        return self._filled is not None and self._filled == self._asked

    def when_current(self, act: Callable[[], object]) -> None:
        """Do an action as soon as the panel has read what it acts on."""
        if self.is_current:
            self.call_next(act)
        else:
            self._waiting.append(act)

    def sync(self) -> None:
        workspace = self.workspace
        self._redraw()
        if workspace.extent is None:
            return
        extent = tuple(getattr(workspace.extent, part) for part in self.READS)
        extent += (workspace.call,) if self.SHOWS_ONE_CALL else ()
        if extent != self._asked:
            self._asked = extent
            self._loader.request(self.read, lambda data: self._loaded(extent, data))
        if self._filled != extent:
            return
        if self._state is not workspace.state:
            self._state = workspace.state
            self.show_state()
        if self._followed is not workspace.selection:
            self._followed = workspace.selection
            self.follow(workspace.selection)

    def _redraw(self) -> None:
        """Draw again what may have changed. A pane's rows do not depend on the selection."""
        workspace = self.workspace
        has_news = self._drawn_for != (workspace.news, workspace.call)
        if has_news or self._drawn_selection is not workspace.selection:
            for drawing in self._drawings:
                if isinstance(drawing, Pane) and not has_news:
                    drawing.redraw_rows(())
                else:
                    drawing.redraw()
        self._drawn_for = workspace.news, workspace.call
        self._drawn_selection = workspace.selection

    def _loaded(self, extent: Hashable, data: Data) -> None:
        self._filled, self._drawn_for = extent, None
        self.fill(data)
        self._state = object()
        self.sync()
        self.app.post_message(Changed())
        while self._waiting:
            self.call_next(self._waiting.pop(0))

    def select(self, selection: Selection) -> None:
        """Make what the user picked here the selection, which the other panels follow."""
        self._followed = self.workspace.selection = selection
        self.app.post_message(Selected())

    def select_row(self, pane: Pane) -> None:
        if len(pane.rows) and (origins := pane.rows.origins(pane.cursor)):
            self.select(Selection(origins, pane.rows.step(pane.cursor)))

    def go_to_step_of(self, pane: Pane) -> None:
        if len(pane.rows) and (step := pane.rows.step(pane.cursor)) is not None:
            self.workspace.submit(f"goto {step}")

    def why_empty(self, things: str) -> str:
        """Return what to say in place of things that only a run makes."""
        session, key = self.workspace.session, self.workspace.key
        if session.status in (Status.NEW, Status.COMPILING):
            return "Compiling…" if session.is_live else "Reading…"
        if session.status is Status.RUNNING:
            return "Running…"
        if not self.is_current:
            return "Reading…"
        if self.SHOWS_ONE_CALL and self.workspace.call:
            return f"No {things} in {self.workspace.scope}. Press {key('clear')} for the whole run."
        if session.recording.file.kind == "terminal":
            return f"This text shows no {things}. Press {key('findings')} to see what it means."
        if session.failure:
            return f"It failed before it made any {things}. Press {key('findings')} to see why."
        if not session.is_live:
            return f"This file records no {things}. Open the program itself to run it."
        if session.recording.stop and session.recording.stop.is_final:
            return f"The program made no {things}."
        return f"No {things} yet. Press {key('continue')} to run, or {key('step')} to step."
