"""Reads the journals that the processes of an application wrote, as one list of calls."""

from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from irscope.capture.journal import Context, Earlier, KeptFile, Value
from irscope.capture.records import ApplicationCall
from irscope.vm.signature import INITIALIZER

MAX_CONTEXTS = 256


class UsedFile(Struct, frozen=True):
    """A file as it was when the program loaded it."""

    path: str | None = None
    size: int = 0
    modified: int = 0
    copy: str | None = None
    """The name of its copy in the journals' folder."""


class _Event(Struct, tag_field="event", tag=lambda name: name[1:].lower()):
    time: int


class _Started(_Event):
    release: str | None


class _Broke(_Event):
    reason: str


class _Context(_Event):
    id: int
    modules: tuple[UsedFile, ...]
    parameters: tuple[tuple[str, UsedFile], ...]
    devices: tuple[str, ...]
    is_inherited: bool


class _Opening(_Context):
    """Its modules are about to start up."""


class _Opened(_Event):
    pass


class _Refused(_Event):
    error: str


class _Call(_Event):
    id: int
    context: int
    module: str
    function: str
    inputs: tuple[Value, ...]
    overlaps: bool


class _Filled(_Event):
    id: int
    inputs: tuple[Value, ...]


class _Queued(_Event):
    id: int


class _Returned(_Event):
    id: int
    results: tuple[Value, ...]


class _Raised(_Event):
    id: int
    error: str


_OfContext = _Context | _Opening | _Opened | _Refused
_OfCall = _Call | _Filled | _Queued | _Returned | _Raised
_decode = msgspec.json.Decoder(_Started | _Broke | _OfContext | _OfCall).decode


class Journal(NamedTuple):
    calls: list[ApplicationCall]
    """Each function is named `MODULE.FUNCTION`."""
    contexts: list[Context]
    has_runtime: bool
    """Some process imported IREE's runtime."""
    release: str | None
    gap: str | None


def read_journals(folder: Path, keep: Callable[[UsedFile], KeptFile]) -> Journal:
    """Return the calls of all processes, in the order in which they began."""
    events = [(path.stem, each) for path in folder.glob("*.events") for each in _events(path)]
    events.sort(key=lambda each: each[1].time)
    if not any(isinstance(event, _Call) for _, event in events):
        events += _failed_start_up(events)
    calls: dict[tuple[str, int], ApplicationCall] = {}
    contexts: dict[tuple[str, int], _Context] = {}
    numbers: dict[tuple[str, int], int] = {}
    release = gap = None

    def renumbered(process: str, values: tuple[Value, ...]) -> tuple[Value, ...]:
        return tuple(
            replace(each, call=calls[process, each.call].index)
            if isinstance(each, Earlier)
            else each
            for each in values
        )

    for process, event in events:
        match event:
            case _Started():
                release = event.release
            case _Broke():
                gap = gap or f"the journal could not be kept up ({event.reason})"
            case _Context():
                contexts[process, event.id] = event
            case _Call():
                calls[process, event.id] = ApplicationCall(
                    len(calls) + 1,
                    numbers.setdefault((process, event.context), len(numbers) + 1),
                    f"{event.module}.{event.function}".removeprefix("."),
                    renumbered(process, event.inputs),
                    overlaps=event.overlaps,
                )
            case _Filled():
                inputs = renumbered(process, event.inputs)
                calls[process, event.id] = replace(calls[process, event.id], inputs=inputs)
            case _Queued() | _Returned() | _Raised():
                calls[process, event.id] = _ended(calls[process, event.id], event)
    if len(numbers) > MAX_CONTEXTS:
        gap = f"the program called more than {MAX_CONTEXTS} contexts"
    return Journal(
        list(takewhile(lambda call: call.context <= MAX_CONTEXTS, calls.values())),
        [_kept(contexts[key], keep) for key in list(numbers)[:MAX_CONTEXTS]],
        bool(events),
        release,
        gap,
    )


def _events(path: Path) -> Iterator[_Event]:
    """Yield a process's events. A kill or a full disk may have cut the last one."""
    with path.open("rb") as file:
        for line in file:
            try:
                yield _decode(line)
            except msgspec.DecodeError:
                return


def _failed_start_up(events: list[tuple[str, _Event]]) -> list[tuple[str, _Event]]:
    """Return the events of a call to the initializer, if the last context never opened."""
    opening = [each for each in events if isinstance(each[1], _Opening | _Opened)]
    if not opening or not isinstance(context := opening[-1][1], _Opening):
        return []
    process, last = opening[-1][0], events[-1][1]
    call: list[_Event] = [context, _Call(last.time, 0, context.id, "", INITIALIZER, (), False)]
    if isinstance(last, _Refused):
        call.append(_Raised(last.time, 0, last.error))
    return [(process, event) for event in call]


def _ended(call: ApplicationCall, event: _Queued | _Returned | _Raised) -> ApplicationCall:
    if isinstance(event, _Returned):
        return replace(call, outcome="returned", results=event.results)
    if isinstance(event, _Raised):
        return replace(call, outcome="raised", error=event.error)
    return replace(call, outcome="queued")


def _kept(context: _Context, keep: Callable[[UsedFile], KeptFile]) -> Context:
    parameters = tuple((scope, keep(file)) for scope, file in context.parameters)
    modules = tuple(map(keep, context.modules))
    return Context(modules, parameters, context.devices, context.is_inherited)
