"""The application: it lays out the panels, watches the session, and routes the shared keys."""

import asyncio
import gc
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual import events
from textual.actions import ActionParseResult
from textual.app import App, ComposeResult
from textual.binding import ActiveBinding
from textual.screen import Screen
from textual.worker import WorkerFailed

from irscope.capture.records import Snapshot
from irscope.capture.schema import DamagedCapture
from irscope.debugger.console import Console
from irscope.errors import IrscopeError
from irscope.text import printable
from irscope.ui import colours
from irscope.ui.frame import Frame
from irscope.ui.keys import PANELS, Action, bindings, textual_keys
from irscope.ui.models.selection import Selection
from irscope.ui.settings import Settings
from irscope.ui.typed_ahead import TypedAhead
from irscope.ui.widgets.layout import resize
from irscope.ui.widgets.loader import BLINK_SECONDS, Loader, explained
from irscope.ui.widgets.painter import PaintingApp
from irscope.ui.widgets.screen import MainScreen, catch_up
from irscope.ui.workspace import Workspace

if TYPE_CHECKING:
    from irscope.ui.body import Body
    from irscope.ui.panels.panel import Select

_BRIEF_SECONDS = 0.1
"""A command that is over by then is drawn once, when it is done."""

_QUIET_SECONDS = 0.3


class IrscopeApp(PaintingApp, inherit_bindings=False):
    TITLE = "irscope"
    CSS_PATH = "app.tcss"
    BINDINGS = bindings("Panels", "Running", "Screen")
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]
    AUTO_FOCUS = "Input, Pane"

    body: "Body"
    """Made once the bars are on screen, before any key is read."""

    def __init__(self, console: Console, settings: Settings | None = None) -> None:
        """The caller has begun a live session; any other is begun once the screen is up."""
        settings = settings or Settings()
        super().__init__(ansi_color=True if settings.theme == colours.PLAIN else None)
        for theme in colours.THEMES.values():
            self.register_theme(theme)
        if settings.theme == colours.PLAIN:
            self.theme = settings.theme
        else:
            # Assigning the theme would have every style sheet parsed twice before the first screen.
            self.set_reactive(App.theme, settings.theme)
            self.stylesheet.set_variables(self.get_css_variables())
        self.crash: Exception | None = None
        self._woken = asyncio.Event()
        self.workspace = workspace = Workspace(console, settings.keys, self._woken.set)
        self.frame = Frame(self, workspace)
        self._main = MainScreen(id="_default")
        self._arrival: Selection | None = None
        self._typed_ahead = TypedAhead(self, lambda: self.body.is_loading, self._press_late)

    def get_default_screen(self) -> Screen[None]:
        return self._main

    def compose(self) -> ComposeResult:
        frame = self.frame
        yield from (frame.status, frame.tabs, frame.failure, frame.footer)

    def on_mount(self) -> None:
        if keymap := self.workspace.keymap:
            self.set_keymap({name: textual_keys(keys) for name, keys in keymap.items()})
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh(layout=True))

    async def on_ready(self) -> None:
        if not self.workspace.session.is_live:
            self.workspace.console.begin()
        from irscope.ui.body import Body, panel_class

        self.stylesheet.read(Path(__file__).with_name("body.tcss"))
        self.body = body = Body(self.workspace)
        with self.batch_update():
            await self._main.mount(body, self.frame.timeline, body.command_line)
            await self.action_panel(PANELS[0])
        self.run_worker(self._watch(), group="watch")
        self.run_worker(lambda: list(map(panel_class, PANELS)), group="load", thread=True)

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key) or event.is_forwarded:
            await super().on_event(event)
            return
        await catch_up(self.focused or self.screen)
        if not self._typed_ahead.holds(event, self._binding_of(event)):
            await self._press(event)

    def _binding_of(self, key: events.Key) -> ActiveBinding | None:
        return self._main.binding_of(key) if self.screen is self._main else None

    async def _press(self, key: events.Key) -> None:
        if bound := self._binding_of(key):
            await self.run_action(bound.binding.action, bound.node)
        else:
            await super().on_event(key)

    async def _press_late(self, key: events.Key) -> None:
        await self._press(key)
        await catch_up(self.focused or self.screen)

    async def _watch(self) -> None:
        console = self.workspace.console
        while True:
            self._woken.clear()
            deadline = time.monotonic() + _BRIEF_SECONDS
            console.wait(BLINK_SECONDS)
            while console.busy and time.monotonic() < deadline:
                await asyncio.sleep(0.002)
            was_busy = self.workspace.busy
            await self.poll()
            if not was_busy:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_QUIET_SECONDS):
                        await self._woken.wait()
                    continue
                self.when_quiet()

    async def poll(self) -> None:
        workspace = self.workspace
        if workspace.console.quit_requested:
            self.exit()
        elif workspace.poll():
            if workspace.arrival is not self._arrival and workspace.session.stop:
                await self._show_what_matters()
            self._sync()

    def when_quiet(self) -> None:
        # What has been read since is looked through now, and not in the middle of a key.
        gc.collect(generation=0)
        self.frame.analyse()
        if self.workspace.watch_source():
            self.frame.sync()

    async def _show_what_matters(self) -> None:
        """The passes say nothing of a breakpoint in the run, nor of a file that has none."""
        workspace, stop = self.workspace, self.workspace.session.stop
        if stop is None or workspace.console.busy:
            return
        is_first, self._arrival = self._arrival is None, workspace.arrival
        if stop.pass_stop and self.frame.panel != "Passes":
            await self.action_panel("Passes")
        elif stop.position and self.frame.panel == "Passes":
            if stop.hits and stop.position.dispatch is not None:
                await self.action_panel("Dispatches")
            elif stop.hits or (
                is_first and (stop.failure or not workspace.capture.count(Snapshot))
            ):
                await self.action_panel("Bytecode")

    def _sync(self) -> None:
        self.frame.sync()
        self.body.sync()

    def on_resize(self) -> None:
        if self.frame.timeline.is_mounted:
            self.call_after_refresh(self._sync)

    async def on_select(self, event: "Select") -> None:
        self.workspace.selection = event.selection
        if event.panel:
            await self.action_panel(event.panel)
        self._sync()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        self.body.note_focus(event.widget)

    def on_loader_failed(self, event: Loader.Failed) -> None:
        # Compiling again closes the capture under whatever was still reading it.
        if not (isinstance(event.error, DamagedCapture) and self.workspace.session.is_live):
            self.workspace.say(f"error: {event.error}", "error")

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print a traceback; the command line has a better way to report a bug."""
        cause = error.error if isinstance(error, WorkerFailed) else error
        self.crash = self.crash or (cause if isinstance(cause, Exception) else error)
        self.exit()

    async def run_action(
        self, action: "str | ActionParseResult", *arguments: Any, **options: Any
    ) -> bool:
        try:
            return await super().run_action(action, *arguments, **options)
        except IrscopeError as error:
            self.notify(printable(error.message), severity="warning", markup=False)
        except Exception as error:
            self.workspace.say(f"error: {explained(error)}", "error")
        return True

    async def _perform(self, group: str, action: Action) -> None:
        """Do an action from the palette, first showing the panel that it belongs to."""
        if group in PANELS:
            await self.action_panel(group)
            panel = self.body.panel
            panel.when_current(partial(self.run_action, action.call, panel))
        else:
            await self.run_action(action.call, self.body.pane if group == "Lists" else self)

    async def action_panel(self, name: str) -> None:
        await self.body.show(name)
        self.frame.panel = name
        self._sync()

    def action_pane(self, direction: int) -> None:
        self.body.focus_next(direction)

    def action_console(self, command: str) -> None:
        self.workspace.submit(command)

    def action_prompt(self, text: str) -> None:
        self.body.maximiser.restore()
        self.body.command_line.open(self.body.pane, text)

    def action_search(self) -> None:
        self.body.command_line.open(self.body.pane, search=True)

    def action_leave_prompt(self) -> None:
        self.screen.set_focus(self.body.pane, scroll_visible=False)

    def action_scroll_console(self, direction: int) -> None:
        self.body.output.action_page(direction)

    def action_match(self, direction: int) -> None:
        if pane := self.body.pane:
            pane.search(direction)

    def action_break(self) -> None:
        self.body.toggle_breakpoint()

    def action_imports(self) -> None:
        from irscope.ui.panels.imports import import_picker

        self.push_screen(import_picker(self.workspace))

    def action_interrupt(self) -> None:
        if self.workspace.busy or Loader.at_work:
            self.workspace.interrupt()
        else:
            advice = f"Nothing is running. Press {self.workspace.key('quit')} to quit."
            self.notify(advice, markup=False)

    def action_maximise(self) -> None:
        if not self.body.maximiser.restore() and (pane := self.body.pane):
            self.body.maximiser.maximise(pane)

    def action_resize(self, axis: str, direction: int) -> None:
        if pane := self.body.pane:
            resize(pane, axis, direction)

    def action_clear(self) -> None:
        if (pane := self.body.pane) and pane.pattern:
            pane.pattern = None
            pane.redraw()
        elif not self.body.maximiser.restore():
            self.workspace.selection = Selection()
        self._sync()

    def action_theme(self) -> None:
        names = list(colours.THEMES)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]

    def action_palette(self) -> None:
        from irscope.ui.commands import command_palette

        def perform(group: str, action: Action) -> None:
            self.call_later(self._perform, group, action)

        self.push_screen(command_palette(self.frame.panel, self.workspace.keymap, perform))

    def action_help(self) -> None:
        from irscope.ui.models.help import KeyHelp
        from irscope.ui.widgets.dialogs import Help

        self.push_screen(Help(KeyHelp(self.frame.panel, self.workspace.keymap)))
