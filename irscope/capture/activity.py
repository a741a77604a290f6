"""What a program does with its devices: as it was recorded, or else as its IR plans it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from irscope.capture.events import Event
from irscope.capture.recorder import Recorder
from irscope.capture.records import Buffer, Dispatch, Fence, Submission, Wait
from irscope.capture.schema import key_of


class Activity(Struct, frozen=True):
    buffers: Sequence[Buffer] = ()
    fences: Sequence[Fence] = ()
    submissions: Sequence[Submission] = ()
    waits: Sequence[Wait] = ()
    dispatches: Sequence[Dispatch] = ()
    snapshot: int | None = None
    """The snapshot that a plan was read from. Its "steps" are then lines of that, from 1."""

    @classmethod
    def of_events(cls, events: Iterable[tuple[int, Event]], snapshot: int | None = None) -> Self:
        """Record events in memory, each with its step or, if it is a snapshot's plan, its line."""
        rows = _RowsInMemory()
        recorder = Recorder(rows)
        for step, event in events:
            recorder.record(step, event)
        return cls(
            buffers=rows.of(Buffer),
            fences=rows.of(Fence),
            submissions=rows.of(Submission),
            waits=rows.of(Wait),
            dispatches=rows.of(Dispatch),
            snapshot=snapshot,
        )


class _RowsInMemory:
    def __init__(self) -> None:
        self._tables: defaultdict[type, dict[object, Any]] = defaultdict(dict)

    def put(self, record: Any) -> None:
        self._tables[type(record)][getattr(record, key_of(type(record)))] = record

    def update(self, record: type, key: object, **changes: object) -> None:
        self.put(replace(self._tables[record][key], **changes))

    def of(self, record: type) -> list[Any]:
        return list(self._tables[record].values())
