"""The engine's end of the pipe: pausing, and serving the session while paused."""

from collections.abc import Callable
from multiprocessing.connection import Connection

from irscope.capture.records import Edit
from irscope.capture.writer import CaptureWriter
from irscope.debugger.engine.protocol import AddCall, Read, Restore, SaveModule, TakePasses
from irscope.debugger.stop_conditions import RunUntil
from irscope.debugger.stops import Stop
from irscope.driver.isolation import Notice
from irscope.support.errors import IrscopeError, UsageError

Query = AddCall | Read | Edit | Restore | SaveModule | TakePasses


class Control:
    def __init__(self, connection: Connection, writer: CaptureWriter, until: RunUntil) -> None:
        self.writer = writer
        self.until = until
        self.interrupted = False
        self.on_interrupt: Callable[[], None] = lambda: None
        self.answer: Callable[[Query], bytes | None] = _refuse
        self._connection = connection

    def interrupt(self) -> None:
        """Ask for a pause at the next step. Another thread calls this."""
        self.interrupted = True
        self.on_interrupt()

    def note(self, text: str) -> None:
        self._connection.send(Notice(text))

    def pause(self, stop: Stop) -> None:
        """Tell the session of a stop, and return when it has set a new `until`."""
        self.writer.flush()
        self.serve(stop)

    def serve(self, stop: Stop) -> None:
        self._connection.send(stop)
        while not isinstance(request := self._connection.recv(), RunUntil):
            try:
                reply: bytes | IrscopeError | None = self.answer(request)
            except IrscopeError as error:
                kind = UsageError if isinstance(error, UsageError) else IrscopeError
                reply = kind(error.message, hint=error.hint)
            self._connection.send(reply)
        self.until, self.interrupted = request, False


def _refuse(_: Query) -> None:
    raise IrscopeError("the program is not running")
