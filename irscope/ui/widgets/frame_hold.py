"""One frame for all that a key changes, where each message that it causes would paint one."""

import asyncio
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, ClassVar

from textual.app import App
from textual.widget import Widget

from irscope.ui.widgets.loader import Loader

MAX_HOLD_SECONDS = 0.03
_CALM_TURNS = 2
"""Of the event loop. A widget that has emptied its queue asks to be painted in the next."""


class FrameHold:
    """Holds painting back until the widgets have handled their messages and read what they show."""

    current: ClassVar["FrameHold | None"] = None

    @classmethod
    def begin(cls, app: App[Any]) -> None:
        cls.current = cls.current or cls(app)

    @classmethod
    def once_calm(cls, widget: Widget, draw: Callable[[], None]) -> None:
        """Draw just before the frame that is being held, or if none is, as soon as possible."""
        if cls.current and cls.current.waiting is not None:
            cls.current.waiting.append(draw)
        else:
            widget.call_later(draw)

    def __init__(self, app: App[Any]) -> None:
        self._app = app
        self._watched = [app, *app.screen.walk_children(Widget, with_self=True)]
        self.waiting: list[Callable[[], None]] | None = []
        self._batch = ExitStack()
        self._batch.enter_context(app.batch_update())
        self._drawing = asyncio.create_task(self._draw_when_calm())
        self._drawing.add_done_callback(self._release)

    async def _draw_when_calm(self) -> None:
        await self._calm(Loader.at_work)
        waiting, self.waiting = self.waiting or [], None
        for draw in waiting:
            draw()
        await self._calm({})

    def _release(self, _: object) -> None:
        FrameHold.current = None
        self._batch.close()
        for screen in self._app.screen_stack[-1:]:
            screen.check_idle()

    async def _calm(self, reading: dict[asyncio.Task[None], Widget]) -> None:
        deadline, calm_turns = time.monotonic() + MAX_HOLD_SECONDS, 0
        while calm_turns < _CALM_TURNS and (left := deadline - time.monotonic()) > 0:
            if reading:
                await asyncio.wait(reading, timeout=left)
            await asyncio.sleep(0)
            is_busy = any(node.message_queue_size for node in self._watched)
            calm_turns = 0 if is_busy else calm_turns + 1
