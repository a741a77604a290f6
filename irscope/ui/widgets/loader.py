"""Slow reading, kept off the thread that draws."""

import asyncio
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from textual.message import Message
from textual.widget import Widget

from irscope.support.bugs import internal_error
from irscope.support.errors import IrscopeError

Result = TypeVar("Result")


def explained(error: Exception) -> IrscopeError:
    """Return an error to show, so that a bug in one pane does not end the session."""
    return error if isinstance(error, IrscopeError) else internal_error(error)


class Loader:
    """Does one job at a time. Of those asked for meanwhile, as by a held key, the last runs."""

    class Failed(Message):
        def __init__(self, error: IrscopeError) -> None:
            super().__init__()
            self.error = error

    at_work: ClassVar[dict[asyncio.Task[None], Widget]] = {}
    """With the owner of each."""

    def __init__(self, owner: Widget) -> None:
        self._owner = owner
        self._next: tuple[Callable[[], Any], Callable[[Any], None]] | None = None
        self.is_busy = False

    def request(self, work: Callable[[], Result], done: Callable[[Result], None]) -> None:
        self._next = work, done
        if not self.is_busy:
            self.is_busy = True
            self.at_work[task := asyncio.create_task(self._drain())] = self._owner
            task.add_done_callback(self.at_work.pop)

    async def _drain(self) -> None:
        try:
            while self._next and self._owner.is_running:
                (work, done), self._next = self._next, None
                try:
                    result = await asyncio.to_thread(work)
                    if self._owner.is_running:
                        done(result)
                except Exception as error:
                    self._owner.app.post_message(self.Failed(explained(error)))
        finally:
            self.is_busy = False
