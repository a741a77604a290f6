"""The application: it lays out the panels, watches the session, and routes the shared keys."""

import asyncio
import time
from contextlib import suppress
from functools import partial
from typing import Any

from textual import events, on
from textual.actions import ActionParseResult
from textual.app import App, ComposeResult
from textual.binding import ActiveBinding
from textual.dom import DOMNode
from textual.screen import Screen

from irscope.capture.records import Snapshot
from irscope.capture.schema import DamagedCapture
from irscope.console import Console
from irscope.support.errors import IrscopeError
from irscope.support.text import printable
from irscope.ui import colours
from irscope.ui.body import TALL, WIDE, Body
from irscope.ui.commands import command_palette
from irscope.ui.frame import Frame
from irscope.ui.keys import (
    ACTIONS,
    ALL_PANELS,
    GROUP_OF,
    PANELS,
    Action,
    binding_for,
    bindings,
    textual_keys,
)
from irscope.ui.models.help import KeyHelp
from irscope.ui.models.selection import Selection
from irscope.ui.panels.console import CommandLine
from irscope.ui.panels.imports import import_picker
from irscope.ui.panels.panel import Changed, Select, Selected
from irscope.ui.settings import Settings
from irscope.ui.trail import Place, Trail
from irscope.ui.typed_ahead import TypedAhead
from irscope.ui.widgets.dialogs import Help
from irscope.ui.widgets.frame_hold import FrameHold
from irscope.ui.widgets.layout import resize
from irscope.ui.widgets.loader import Loader, explained
from irscope.ui.widgets.pane import Pane
from irscope.ui.widgets.screen import MainScreen, catch_up
from irscope.ui.workspace import Workspace

_FIRST_PANELS = {"replay-file": "Dispatches", "profile-file": "Profile"}
"""For the kinds of file that have neither passes nor bytecode."""
_BRIEF_SECONDS = 0.1
"""A command that is over by then is drawn once, when it is done."""

_QUIET_SECONDS = 0.3
_LIFETIME_SECONDS = 365 * 24 * 3600


class IrscopeApp(App[None], inherit_bindings=False):
    TITLE = "irscope"
    CSS_PATH = "app.tcss"
    BINDINGS = bindings("Panels", "Running", "Screen")
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (TALL, "-tall")]
    AUTO_FOCUS = "Input, Pane"

    def __init__(self, console: Console, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        super().__init__(ansi_color=True if settings.theme == colours.PLAIN else None)
        for theme in colours.THEMES.values():
            self.register_theme(theme)
        self.theme = settings.theme
        self._woken = asyncio.Event()
        self.workspace = workspace = Workspace(
            console, settings.keys, self._woken.set, Trail(self._place)
        )
        self.body = Body(workspace)
        self.frame = Frame(self, workspace, self.body)
        self._main = MainScreen()
        self._resizing = asyncio.Lock()
        self._arrival: Selection | None = None
        self._layers = console.layers
        self._kernel: object = None
        self._notice_end: asyncio.TimerHandle | None = None
        self._profile = console.profile
        self._typed_ahead = TypedAhead(self, lambda: self.body.is_loading, self._press_late)

    def get_default_screen(self) -> Screen[None]:
        return self._main

    def compose(self) -> ComposeResult:
        frame = self.frame
        yield from (frame.status, frame.tabs, frame.failure, frame.crumbs, self.body)
        yield from (frame.timeline, self.body.command_line, frame.footer)

    def on_mount(self) -> None:
        if keymap := self.workspace.keymap:
            self.set_keymap({name: textual_keys(keys) for name, keys in keymap.items()})
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh(layout=True))
        self.workspace.console.begin()
        self._show_panel(_FIRST_PANELS.get(self.workspace.capture.program.kind, PANELS[0]))
        self.run_worker(self._watch(), group="watch")

    def notify(self, message: str, *, timeout: float | None = None, **options: Any) -> None:
        """Show plain text for a few seconds, in place of the notice before.

        Textual must not time it: its timer spins for ever on a toast that expires as it is made.
        """
        if self._notice_end:
            self._notice_end.cancel()
        # A notice is added by a message, so clearing goes through the same queue.
        clear = partial(self.call_later, self.clear_notifications)
        clear()
        options.update(timeout=_LIFETIME_SECONDS, markup=False)
        super().notify(printable(message), **options)
        seconds = timeout or self.NOTIFICATION_TIMEOUT
        self._notice_end = asyncio.get_running_loop().call_later(seconds, clear)

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, events.Key) or event.is_forwarded:
            await super().on_event(event)
            return
        await catch_up(self.focused or self.screen)
        if not self._typed_ahead.holds(event, bound := self._binding_of(event)):
            await self._press(event, bound)

    def _binding_of(self, key: events.Key) -> ActiveBinding | None:
        if self.screen is not self._main:
            return None
        bound = self._main.binding_of(key)
        # The source and the console lie outside the panel, whose keys work there all the same.
        if bound is None and isinstance(self.focused, Pane):
            binding = binding_for(self.frame.panel, key.key, self.workspace.keymap)
            return ActiveBinding(self.body.panel, binding, enabled=True) if binding else None
        return bound

    async def _act(self, name: str | None, call: str, target: DOMNode) -> None:
        """Do an action, or say why it cannot be done. A panel that is still reading cannot tell."""
        can_tell = name in ACTIONS and (self.body.panel.is_current or target is self)
        if name and can_tell and (reason := self.frame.obstacle(name)):
            self.notify(reason.partition("\n")[0], severity="warning")
        else:
            await self.run_action(call, target)
        self.frame.footer.redraw()

    async def _press(self, key: events.Key, bound: ActiveBinding | None) -> None:
        if bound:
            FrameHold.begin(self)
            await self._act(bound.binding.id, bound.binding.action, bound.node)
        else:
            await super().on_event(key)

    async def _press_late(self, key: events.Key) -> None:
        await self._press(key, self._binding_of(key))
        await catch_up(self.focused or self.screen)

    async def _watch(self) -> None:
        console = self.workspace.console
        while not console.quit_requested:
            self._woken.clear()
            deadline = time.monotonic() + _BRIEF_SECONDS
            while console.busy and time.monotonic() < deadline:
                await asyncio.sleep(0.002)
            was_busy = self.workspace.busy
            self.poll()
            if not was_busy:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_QUIET_SECONDS):
                        await self._woken.wait()
                    continue
                self.when_quiet()
        self.exit()

    def poll(self) -> None:
        workspace = self.workspace
        if not workspace.console.quit_requested and workspace.poll():
            if workspace.arrival is not self._arrival and workspace.session.stop:
                self._show_what_matters()
            self._show_new_profile()
            self._show_new_comparison()
            self._follow_kernel()
            self._sync()

    def _show_new_profile(self) -> None:
        console = self.workspace.console
        if console.profile is not self._profile and not console.busy:
            self._profile = console.profile
            if self._profile:
                self.workspace.shows_console = False  # The panel has all that it printed.
                self._turn_to("Builds" if console.builds else "Profile")

    def _show_new_comparison(self) -> None:
        console = self.workspace.console
        if console.layers is not self._layers and not console.busy:
            self._layers = console.layers
            if self._layers:
                self._turn_to("Layers")

    def _follow_kernel(self) -> None:
        """Show the Kernel panel when one is entered, and the dispatches when it is left."""
        kernel = self.workspace.session.kernel
        if kernel is not self._kernel and not self.workspace.console.busy:
            self._kernel = kernel
            if kernel:
                self._turn_to("Kernel")
            elif self.frame.panel == "Kernel":
                self._turn_to("Dispatches")

    def when_quiet(self) -> None:
        self.frame.analyse()
        if self.workspace.watch_source():
            self.frame.sync()

    def _show_what_matters(self) -> None:
        """Switch to the panel that shows the stop, if the one in view says nothing of it."""
        workspace, stop = self.workspace, self.workspace.session.stop
        if stop is None or workspace.console.busy:
            return
        is_first, self._arrival = self._arrival is None, workspace.arrival
        if stop.pass_stop and self.frame.panel != "Passes":
            self._turn_to("Passes")
        elif stop.position and self.frame.panel == "Passes":
            if stop.hits and stop.position.dispatch is not None:
                self._turn_to("Dispatches")
            elif stop.hits or (
                is_first and (stop.failure or not workspace.capture.count(Snapshot))
            ):
                self._turn_to("Bytecode")

    @on(Selected)
    def _sync(self) -> None:
        self.body.sync()
        self.frame.sync()

    @on(Changed)
    @on(CommandLine.Switched)
    @on(events.DescendantFocus)
    def _rearrange(self) -> None:
        self.body.arrange_dock()
        self.frame.sync()

    def on_resize(self) -> None:
        if self.frame.timeline.is_mounted:
            self.call_after_refresh(self._sync)

    def on_select(self, event: Select) -> None:
        if event.panel:
            self.workspace.trail.note()
        self.workspace.selection = event.selection
        if event.panel:
            self.workspace.show_call_of(event.selection)
            self._show_panel(event.panel)
        else:
            self._sync()

    def on_loader_failed(self, event: Loader.Failed) -> None:
        # Compiling again closes the capture under whatever was still reading it.
        if not (isinstance(event.error, DamagedCapture) and self.workspace.session.is_live):
            self.workspace.say(f"error: {event.error}", "error")

    async def run_action(
        self, action: "str | ActionParseResult", *arguments: Any, **options: Any
    ) -> bool:
        try:
            return await super().run_action(action, *arguments, **options)
        except IrscopeError as error:
            self.notify(error.message, severity="warning")
        except Exception as error:
            self.workspace.say(f"error: {explained(error)}", "error")
        return True

    async def action_perform(self, name: str) -> None:
        """Do an action of the palette or the footer, first showing the panel that it belongs to."""
        group, call, pane = GROUP_OF[name], ACTIONS[name].call, self.body.pane
        if group in ALL_PANELS:
            self._turn_to(group)
            self.body.panel.when_current(partial(self._act, name, call, self.body.panel))
        else:
            await self._act(name, call, pane if pane and group == "Lists" else self)

    def action_panel(self, name: str) -> None:
        self.workspace.shows_console &= bool(self.workspace.console.displays)
        if name != self.frame.panel:
            self.workspace.trail.note()
        self._show_panel(name)

    def _turn_to(self, name: str) -> None:
        if name != self.frame.panel:
            self.workspace.trail.note()
            self._show_panel(name)

    def _show_panel(self, name: str) -> None:
        self.body.show(name)
        self.frame.panel = name
        self._sync()

    def _place(self) -> Place:
        workspace, name = self.workspace, self.frame.panel
        position = workspace.state.position if workspace.state and name == "Values" else None
        restore = self.body.panel.bookmark()
        return Place(name, workspace.selection, workspace.call, position, restore)

    def action_trail(self, direction: int) -> None:
        workspace, place = self.workspace, self.workspace.trail.go(direction)
        workspace.selection, workspace.call = place.selection, place.call
        if place.position:
            workspace.travel(place.position, place.selection)
        self._show_panel(place.panel)
        self.body.panel.when_current(place.restore)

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
        self.push_screen(import_picker(self.workspace))

    def action_interrupt(self) -> None:
        if self.workspace.busy or Loader.at_work:
            self.workspace.interrupt()
        else:
            self.notify(f"Nothing is running. Press {self.workspace.key('quit')} to quit.")

    def action_maximise(self) -> None:
        if not self.body.maximiser.restore() and (pane := self.body.pane):
            self.body.maximiser.maximise(pane)

    def action_resize(self, axis: str, direction: int) -> None:
        if pane := self.body.pane:
            self.run_worker(self._resize_pane(pane, axis, direction), group="resize")

    async def _resize_pane(self, pane: Pane, axis: str, direction: int) -> None:
        """Wait for the layout that earlier keys asked for, since sizes are taken from it."""
        async with self._resizing:
            while FrameHold.current:
                await asyncio.sleep(0.002)
            await pane.wait_for_refresh()
            if not resize(pane, axis, direction):
                reason = f"This pane has no neighbour that can trade any more {axis}."
                self.notify(reason, severity="warning")

    def action_clear(self) -> None:
        if (pane := self.body.pane) and pane.pattern:
            pane.pattern = None
            pane.redraw()
        elif self.body.maximiser.restore():
            pass
        elif self.body.output.region:
            self.workspace.shows_console = False
        else:
            self.workspace.selection = Selection()
            self.workspace.call = None
        self._sync()

    def action_theme(self) -> None:
        names = list(colours.THEMES)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]

    def action_palette(self) -> None:
        def perform(group: str, action: Action) -> None:
            self.call_later(self.action_perform, action.name)

        self.push_screen(command_palette(self.frame.panel, self.workspace.keymap, perform))

    def action_help(self) -> None:
        self.push_screen(Help(KeyHelp(self.frame.panel, self.workspace.keymap)))
