"""What a program does with its devices: as it was recorded, or else as its IR plans it."""

from collections.abc import Sequence

from msgspec import Struct

from irscope.capture.records import Buffer, Dispatch, Fence, Submission, Wait


class Activity(Struct, frozen=True):
    buffers: Sequence[Buffer] = ()
    fences: Sequence[Fence] = ()
    submissions: Sequence[Submission] = ()
    waits: Sequence[Wait] = ()
    dispatches: Sequence[Dispatch] = ()
    snapshot: int | None = None
    """The snapshot that a plan was read from. Its "steps" are then lines of that, from 1."""
