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
    checkpoints: Path
    module: Path | None = None
    """What an earlier engine compiled the file to."""
    edits: tuple[Edit, ...] = ()
    is_replay: bool = False
    """It repeats a run to read tensors, from that run's checkpoints."""
    saves_checkpoints: bool = True
    checkpoint: int | None = None
    """The one to restore after start-up, by the number of calls before it."""
    wants_every_pass: bool = False


class Read(Struct, frozen=True):
    """Answered with the bytes of an allocation, an input or a result; or None if let go."""

    source: str
    offset: int
    length: int


class AddCall(Struct, frozen=True):
    call: CallSpec
    options: tuple[str, ...]
    """The command line that repeats the run with this call."""


class Restore(Struct, frozen=True):
    """Has the next `RunUntil` go on from a checkpoint. After an error, only a new engine can."""

    checkpoint: int


class TakePasses(Struct, frozen=True):
    """Replace the milestones of IREE's compile with every pass."""


class SaveModule(Struct, frozen=True):
    path: Path
