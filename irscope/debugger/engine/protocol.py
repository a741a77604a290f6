"""What a session asks of its engine. Each request has one reply, or an `IrscopeError`.

The first request is a `Launch`. It and a `RunUntil` are answered with the next `Stop`.
"""

from pathlib import Path

from msgspec import Struct

from irscope.capture.records import Edit
from irscope.debugger.stop_conditions import RunUntil
from irscope.driver.options import CallSpec, Options
from irscope.inputs.files import InputFile


class Launch(Struct, frozen=True):
    file: InputFile
    options: Options
    capture: Path
    folder: Path
    """The session's scratch folder."""
    until: RunUntil
    module: Path | None = None
    """What an earlier engine compiled the file to."""
    edits: tuple[Edit, ...] = ()


class Read(Struct, frozen=True):
    """Answered with the bytes of an allocation, an input or a result."""

    source: str
    offset: int
    length: int


class AddCall(Struct, frozen=True):
    call: CallSpec
    options: tuple[str, ...]
    """The command line that repeats the run with this call."""


class SaveModule(Struct, frozen=True):
    path: Path
