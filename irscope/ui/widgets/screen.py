"""The main screen, and keeping keys in order with the messages that they cause."""

import asyncio
import time
from contextlib import ExitStack, suppress

from textual.app import App
from textual.binding import ActiveBinding
from textual.events import Key
from textual.reactive import Reactive
from textual.screen import Screen
from textual.widget import Widget

from irscope.ui.widgets.loader import Loader

TIMEOUT_SECONDS = 0.5
MAX_HOLD_SECONDS = 0.03
_CALM_TURNS = 2
"""Of the event loop. A widget that has emptied its queue asks to be painted in the next."""


async def catch_up(widget: Widget) -> None:
    """Let a widget and those around it handle what earlier keys sent them.

    Keys that arrive together, as over a slow link, would otherwise overtake those messages.
    """
    for node in widget.ancestors_with_self:
        if isinstance(node, Widget) and node.message_queue_size:
            reached = asyncio.Event()
            if node.call_later(reached.set):
                with suppress(TimeoutError):
                    await asyncio.wait_for(reached.wait(), TIMEOUT_SECONDS)


class FrameHold:
    """Makes one frame of all that a key changes, where each message would otherwise paint one."""

    def __init__(self, app: App[None]) -> None:
        self._app = app
        self._task: asyncio.Task[None] | None = None

    @property
    def is_holding(self) -> bool:
        return self._task is not None

    def hold(self) -> None:
        if self._task is None:
            (batch := ExitStack()).enter_context(self._app.batch_update())
            self._task = asyncio.create_task(self._release_when_calm(batch))

    async def _release_when_calm(self, batch: ExitStack) -> None:
        app, deadline = self._app, time.monotonic() + MAX_HOLD_SECONDS
        try:
            with batch:
                nodes, calm_turns = [app, *app.screen.walk_children(Widget, with_self=True)], 0
                while calm_turns < _CALM_TURNS and (left := deadline - time.monotonic()) > 0:
                    if Loader.at_work:
                        await asyncio.wait(Loader.at_work, timeout=left)
                    await asyncio.sleep(0)
                    is_busy = any(node.message_queue_size for node in nodes)
                    calm_turns = 0 if is_busy else calm_turns + 1
        finally:
            self._task = None
        for screen in app.screen_stack[-1:]:
            screen.check_idle()


class MainScreen(Screen[None], inherit_bindings=False):
    """Without Textual's own keys, which could not be rebound."""

    BLANK = True
    focused: Reactive[Widget | None] = Reactive(None, repaint=False)
    """The panes that gain and lose the focus repaint themselves."""

    def binding_of(self, event: Key) -> ActiveBinding | None:
        """Return what a key does where the focus is, unless a prompt takes it as text."""
        focused = self.focused
        # Textual hides most keys from a prompt's bindings, but not "-" nor rebound ones.
        if focused is None or focused.check_consume_key(event.key, event.character):
            return None
        return self.active_bindings.get(event.key)
