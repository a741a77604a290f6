"""The program's own tensors in expressions: `%scores`, `@cache` and `buffer#3.tensor2`."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from msgspec.structs import replace

from irscope.analysis.memory import PlacedTensor, TensorPlacer
from irscope.capture.records import Buffer, Instruction, Object
from irscope.capture.registers import Ref
from irscope.debugger.expressions.regions import Region
from irscope.debugger.program_state import ProgramState
from irscope.debugger.residence import ByteRange, first_complete
from irscope.support.errors import UsageError
from irscope.support.origin import Origin
from irscope.support.text import count, some
from irscope.vm.signature import INITIALIZER

_Placed = tuple[Buffer, int, PlacedTensor]
"""A buffer, the number of one of its tensors, and that tensor."""


def spelling(buffer: int, number: int) -> str:
    """Return the expression for one of a buffer's tensors, which need have no name of its own."""
    return f"buffer#{buffer}.tensor{number}"


def tensor_in(buffer: Buffer, number: int, state: ProgramState) -> Region:
    tensors = TensorPlacer(state.capture).tensors(buffer)
    if number >= len(tensors):
        raise UsageError(f"buffer#{buffer.id} is known to hold {count(len(tensors), 'tensor')}")
    return _region(buffer, tensors[number], state)


def tensor_names(state: ProgramState) -> list[str]:
    placed = _placed(state, state.capture.buffers())
    names = (tensor.name for _, _, tensor in placed if not tensor.is_temporary)
    return list(dict.fromkeys(filter(None, names)))


def tensor_named(name: str, state: ProgramState) -> Region | None:
    """Return the tensor that a global holds, or whose op has that name in its `loc`."""
    found = _held_in(name, state) or _stored_in(name, state)
    return _latest(name, found or _matching(lambda tensor: tensor.name == name, state), state)


def tensor_of(name: str, origin: Origin, state: ProgramState) -> Region | None:
    """Return the tensor that is the first result of an op, which the source calls `name`."""

    def is_result(tensor: PlacedTensor) -> bool:
        return not tensor.is_temporary and any(o[:2] == origin[:2] for o in tensor.origins[:1])

    found = [(b, number, replace(it, name=name)) for b, number, it in _matching(is_result, state)]
    return _latest(name, found, state)


def _matching(wanted: Callable[[PlacedTensor], bool], state: ProgramState) -> list[_Placed]:
    """Functions use the same names, so the cursor's call is searched before the whole run."""

    def among(buffers: Iterable[Buffer]) -> list[_Placed]:
        return [each for each in _placed(state, buffers) if wanted(each[2])]

    return among(_of_call(state)) or among(state.capture.buffers())


def _latest(name: str, found: list[_Placed], state: ProgramState) -> Region | None:
    """Return the one tensor that was found. Of those that a loop makes, it is the latest so far."""
    if not found:
        return None
    latest: dict[object, tuple[str, Region]] = {}
    for buffer, number, tensor in _one_iteration(found, state):
        key = id(buffer.info), number
        is_later = buffer.allocated_at <= state.position.step
        if key in latest and not is_later:
            continue
        region = _region(buffer, tensor, state)
        if key not in latest or not region.absence:
            latest[key] = spelling(buffer.id, number), region
    if len(latest) > 1:
        choices = [f"{text} ({region.type})" for text, region in latest.values()]
        raise UsageError(f"{len(latest)} tensors are named {name}", hint=f"choose {some(choices)}")
    ((_, region),) = latest.values()
    return region


def _one_iteration(found: list[_Placed], state: ProgramState) -> list[_Placed]:
    """Keep, of the tensors that batches of iterations make, those of the latest so far."""

    @cache
    def batch_of(id: int) -> float:
        buffer = buffers[id]
        writers = ByteRange(state.capture, buffer, 0, buffer.bytes or 0).submissions
        return writers[0].id if writers else math.inf

    buffers = {buffer.id: buffer for buffer, _, _ in found}
    by_time: dict[tuple[float, int], list[_Placed]] = {}
    for buffer, number, tensor in found:
        if tensor.iteration is not None:
            time = batch_of(buffer.id), tensor.iteration
            by_time.setdefault(time, []).append((buffer, number, tensor))
    iterations = [by_time[time] for time in sorted(by_time)]

    def is_to_come(iteration: list[_Placed]) -> bool:
        return all(_region(buffer, tensor, state).absence for buffer, _, tensor in iteration)

    latest = max(bisect_left(iterations, True, key=is_to_come) - 1, 0)
    others = [each for each in found if each[2].iteration is None]
    return others + iterations[latest] if iterations else others


def owners_note(region: Region, state: ProgramState) -> str | None:
    """Say whose the bytes are now, if the user asked for ones that several tensors share."""
    buffer = state.capture.get(Buffer, region.buffer) if region.buffer is not None else None
    if buffer is None or region.tensor:
        return None
    sharers = [
        (tensor.name or spelling(buffer.id, number), _region(buffer, tensor, state))
        for number, tensor in enumerate(TensorPlacer(state.capture).tensors(buffer))
        if tensor.shares_bytes and tensor.overlaps(region.offset, region.span)
    ]
    if not sharers:
        return None
    present = [name for name, held in sharers if not held.absence and held.at is None]
    now = f" Now they hold {some(present)}." if present else ""
    return (
        f"These bytes serve {some([name for name, _ in sharers])} in turn.{now} "
        "Print a tensor by its name to get its own elements."
    )


def as_computed(region: Region, name: str, state: ProgramState) -> Region:
    """Return the region of a buffer view, which has no elements until its work has run."""
    buffer = state.capture.get(Buffer, region.buffer) if region.buffer is not None else None
    place = ByteRange(state.capture, buffer, region.offset, region.span) if buffer else None
    is_absent = place is not None and place.is_being_computed(state)
    return replace(region, tensor=name, absence=_not_yet(name, state) if is_absent else None)


def _of_call(state: ProgramState) -> list[Buffer]:
    """Return the buffers that are live at some time in the cursor's call."""
    if (call := state.capture.function_call(state.call)) is None:
        return []
    clause = "WHERE coalesce(freed_at, ?1) >= ?1 AND allocated_at <= coalesce(?2, allocated_at)"
    return state.capture.select(Buffer, clause, call.first_step, call.last_step)


def _placed(state: ProgramState, buffers: Iterable[Buffer]) -> Iterator[_Placed]:
    placer = TensorPlacer(state.capture)
    for buffer in buffers:
        for number, tensor in enumerate(placer.tensors(buffer) if not buffer.refused else ()):
            yield buffer, number, tensor


def _held_in(name: str, state: ProgramState) -> list[_Placed]:
    """Return a global of IREE's, in the newest of the buffers that the globals hold now."""
    capture, ids = state.capture, set[int | None]()
    for _, ref in state.vm.global_registers() if name.startswith("@") else ():
        if isinstance(ref, Ref) and ref.kind == "buffer":
            part = capture.get(Object, str(ref))
            ids.add(part.buffer if part else ref.number)
    held = (capture.get(Buffer, id) for id in sorted(filter(None, ids)))
    observed = (each for each in held if each and each.info and each.info.is_observed)
    return [each for each in _placed(state, observed) if each[2].name == name][-1:]


def _stored_in(name: str, state: ProgramState) -> list[_Placed]:
    """Return the tensor that a mutable global holds now, which need not be its first."""
    capture, placer = state.capture, TensorPlacer(state.capture)
    clause = "WHERE op = 'vm.global.store.ref' AND function != ?"
    for store in capture.select(Instruction, clause, INITIALIZER):
        if not name.startswith("@") or placer.source.name(store.origins) != name:
            continue
        ref = state.vm.read(store.writes[0])
        if isinstance(ref, Ref) and ref.kind == "buffer":
            part = capture.get(Object, str(ref))
            id, offset = (part.buffer, part.offset) if part else (ref.number, 0)
            holders = capture.select(Buffer, "WHERE id = ?", id)
            if any(each.info and each.info.is_observed for each in holders):
                continue
            return [
                (buffer, number, replace(tensor, name=name))
                for buffer, number, tensor in _placed(state, holders)
                if tensor.offset == offset
            ]
    return []


def _region(buffer: Buffer, tensor: PlacedTensor, state: ProgramState) -> Region:
    name = tensor.name or f"this tensor of buffer#{buffer.id}"
    if tensor.offset is None or tensor.bytes is None:
        hint = "print it as a binding of a dispatch that uses it"
        raise UsageError(f"the place of {name} depends on data", hint=hint)
    region = Region.of_bytes(f"buffer#{buffer.id}", tensor.offset, tensor.bytes).typed(tensor.type)
    region = replace(region, tensor=name)
    place = ByteRange(state.capture, buffer, tensor.offset, tensor.bytes)
    # A global that is updated in place is whatever its bytes hold now.
    is_global = name.startswith("@") and state.is_live(buffer)
    call_of = state.capture.call_number
    if is_global and call_of(buffer.allocated_at) < call_of(state.position.step):
        return region
    if (is_global and place.is_observed) or not (
        buffer.info and place.starts_blank and tensor.bytes
    ):
        return as_computed(region, name, state)
    complete, now = first_complete(tensor, place), state.position
    if complete is None:
        has_run = any(state.has_passed(each.ran_at) for each in place.submissions)
        unseen = f"{name} shares its bytes, and no dispatch reads or writes it whole"
        return replace(region, absence=unseen if has_run else _not_yet(name, state))
    if complete.order > now.order:
        is_there = complete.step == now.step and not place.may_change(now, complete)
        return region if is_there else replace(region, absence=_not_yet(name, state))
    if is_global or (state.is_live(buffer) and not place.may_change(complete, now)):
        return region
    return replace(region, at=complete)


def _not_yet(name: str, state: ProgramState) -> str:
    return f"{name} does not exist yet: at {state.position} it has not been computed"
