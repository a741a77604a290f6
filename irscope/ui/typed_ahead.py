"""Keys that are pressed before there is anything for them to act on."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

from textual.app import App
from textual.binding import ActiveBinding
from textual.events import Key

_LOOK_SECONDS = 0.005
_ON_THE_PANE = ("search", "next-match", "previous-match", "break")
"""Of the application's own actions; all those of panels and lists are."""
_PROMPTS = ("search", "console", "goto")


class TypedAhead:
    """Holds such a key, and all that follow it, until the pane has been filled."""

    def __init__(
        self,
        app: App[None],
        is_loading: Callable[[], bool],
        press: Callable[[Key], Awaitable[None]],
    ) -> None:
        self._app, self._is_loading, self._press = app, is_loading, press
        self._keys: deque[tuple[Key, str | None]] = deque()

    def holds(self, key: Key, bound: ActiveBinding | None) -> bool:
        action = bound.binding.id if bound else None
        if not self._keys:
            is_for_pane = bound and (bound.node is not self._app or action in _ON_THE_PANE)
            if not (is_for_pane and self._is_loading()):
                return False
            self._app.run_worker(self._press_all(self._keys), group="keys")
        elif action == "interrupt" or (action == "quit" and not self._may_be_text()):
            self._keys.clear()
            self._keys = deque()
            return False
        self._keys.append((key, action))
        return True

    def _may_be_text(self) -> bool:
        return any(action in _PROMPTS for _, action in self._keys)

    async def _press_all(self, keys: deque[tuple[Key, str | None]]) -> None:
        while keys:
            if self._is_loading():
                await asyncio.sleep(_LOOK_SECONDS)
                continue
            # It stays in line meanwhile, so that a new key cannot overtake it.
            await self._press(keys[0][0])
            if keys:
                keys.popleft()
