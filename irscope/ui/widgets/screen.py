"""The main screen, and keeping keys in order with the messages that they cause."""

import asyncio
from contextlib import suppress

from textual.binding import ActiveBinding
from textual.events import Key
from textual.reactive import Reactive
from textual.screen import Screen
from textual.widget import Widget

TIMEOUT_SECONDS = 0.5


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


class MainScreen(Screen[None], inherit_bindings=False):
    """Without Textual's own keys, which could not be rebound."""

    BLANK = True
    focused: Reactive[Widget | None] = Reactive(None, repaint=False)
    """The panes that gain and lose the focus repaint themselves."""

    def __init__(self) -> None:
        super().__init__()
        self._bindings_at: dict[Widget, dict[str, ActiveBinding]] = {}
        """By the widget that has the focus. Textual would gather them anew for each key."""

    def binding_of(self, event: Key) -> ActiveBinding | None:
        """Return what a key does where the focus is, unless a prompt takes it as text."""
        focused = self.focused
        # Textual hides most keys from a prompt's bindings, but not "-" nor rebound ones.
        if focused is None or focused.check_consume_key(event.key, event.character):
            return None
        if focused not in self._bindings_at:
            self._bindings_at[focused] = self.active_bindings
        return self._bindings_at[focused].get(event.key)
