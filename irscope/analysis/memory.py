"""Live bytes over time, what is in each allocation, and leaks."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import accumulate
from typing import NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from irscope.analysis.derivation import Derivation, derive
from irscope.analysis.wording import SourceText
from irscope.capture.formulas import input_dimensions
from irscope.capture.reader import Capture
from irscope.capture.records import Buffer, FunctionCall, Object
from irscope.capture.registers import Ref, Register
from irscope.importers.plans import planned_activity
from irscope.support.formulas import evaluate
from irscope.support.origin import Origins
from irscope.vm.debug_info import Category, TensorInfo

CATEGORIES: tuple[Category | None, ...] = (*get_args(Category), None)
"""The order of `Sample.by_category`; None is a category that the file does not tell."""

MAX_DERIVED = 12
"""Formulas of a module without debug information are traced for the largest allocations only."""


class PlacedTensor(Struct, frozen=True):
    name: str | None
    """`%scores`; or `for %scores` if it is a temporary that the compiler made for that op."""
    type: str
    """With the dimensions of this run, where they are known."""
    offset: int | None
    bytes: int | None
    formula: str | None
    """For a dynamic size."""
    origins: Origins
    is_temporary: bool = False
    shares_bytes: bool = False
    """Other tensors may use some of its bytes at other times."""
    turn: int = 0
    """How many earlier tensors have the same origins and the same bytes."""
    iteration: int | None = None
    """In a batch of a loop's iterations, which of them makes it."""

    def overlaps(self, offset: int, length: int) -> bool:
        if self.offset is None or self.bytes is None:
            return False
        return self.offset < offset + length and offset < self.offset + self.bytes


class Allocation(Struct, frozen=True):
    id: int
    name: str | None
    """That of its largest tensor, or of the input that it is."""
    bytes: int | None
    formula: str | None
    category: Category | None
    device: str | None
    allocated_at: int
    freed_at: int | None
    requested_at: int | None
    origins: Origins
    tensors: tuple[PlacedTensor, ...]
    refused: bool
    leaked: bool
    """It outlived the call, and is no input, result, constant or global."""

    def is_live(self, step: int) -> bool:
        """Return whether it holds memory at some time during `step`."""
        freed = self.freed_at is not None and self.freed_at < step
        return self.allocated_at <= step and not freed and not self.refused


class Sample(NamedTuple):
    """Live bytes just after one allocation or release. One step may have many."""

    step: int
    total: int
    by_category: tuple[int, ...]
    order: int = 0
    """Within the step, on the scale of `Dispatch.order`."""


class Timeline(Struct, frozen=True):
    samples: Sequence[Sample]
    peak_bytes: int
    peak_step: int | None
    at_peak: tuple[Allocation, ...]
    """The largest first."""
    start_up: int = 0
    """How many of the samples are from before the first call."""

    @property
    def start_up_peak(self) -> int:
        return max((sample.total for sample in self.samples[: self.start_up]), default=0)

    @property
    def after_start_up(self) -> int:
        return self.samples[self.start_up - 1].total if self.start_up else 0

    @property
    def calls_peak(self) -> int:
        """The peak from the first call on, with what start-up left."""
        return max([self.after_start_up, *(each.total for each in self.samples[self.start_up :])])

    @property
    def peak_by_category(self) -> dict[str, int]:
        """The bytes of each category at the peak, the largest first."""
        totals = Counter[str]()
        for allocation in self.at_peak:
            totals[allocation.category or "unknown"] += allocation.bytes or 0
        return dict(totals.most_common())


class Memory(Struct, frozen=True):
    allocations: Sequence[Allocation]
    total: Timeline
    devices: Mapping[str | None, Timeline]
    snapshot: int | None
    """As `Activity.snapshot`: set when this is a plan, and not a recording."""
    is_known: bool = True
    """False if nothing ran and no IR has a plan."""

    @property
    def unknown_sizes(self) -> int:
        """Return how many allocations the timelines leave out."""
        return sum(a.bytes is None and not a.refused for a in self.allocations)

    @property
    def peak_bytes(self) -> int | None:
        return self.total.peak_bytes if self.is_known and not self.unknown_sizes else None

    @property
    def leaks(self) -> list[Allocation]:
        return [allocation for allocation in self.allocations if allocation.leaked]

    def live_at(self, step: int) -> list[Allocation]:
        """Return the allocations that are live during a step, the largest first."""
        return sorted((a for a in self.allocations if a.is_live(step)), key=_largest_first)


class TensorPlacer:
    """Works out which tensors each buffer of a run holds, and where."""

    def __init__(self, capture: Capture) -> None:
        self.source = SourceText(capture)
        self._capture = capture
        self._dimensions = cache(partial(input_dimensions, capture))
        self._planned: dict[object, list[PlacedTensor]] = {}

    def tensors(self, buffer: Buffer) -> list[PlacedTensor]:
        """Return those that the compiler planned for it, or else its buffer views."""
        if not (buffer.info and buffer.info.tensors):
            return list(self._views.get(buffer.id, ()))
        known = self._dimensions(self._capture.call_at(buffer.allocated_at))
        if (key := (buffer.info, *known.items())) not in self._planned:
            placed = [_place(info, known, self.source) for info in buffer.info.tensors]
            self._planned[key] = list(_with_sharing(placed))
        return self._planned[key]

    @cached_property
    def _views(self) -> dict[int | None, dict[PlacedTensor, None]]:
        views: dict[int | None, dict[PlacedTensor, None]] = {}
        for view in self._capture.select(Object, "WHERE type IS NOT NULL ORDER BY rowid"):
            tensor = PlacedTensor(None, f"tensor<{view.type}>", view.offset, view.length, None, ())
            views.setdefault(view.buffer, {})[tensor] = None
        return views


def memory(capture: Capture, call: FunctionCall | None = None) -> Memory:
    """Return the memory of the whole run, or only what is live during one call."""
    plan = planned_activity(capture)
    buffers = plan.buffers if plan else capture.buffers()
    if call:
        buffers = list(live_during(capture, call, buffers))
    allocations = {a.id: a for a in _allocations(capture, buffers, recorded=plan is None)}
    devices = dict.fromkeys(buffer.device for buffer in buffers)
    first = call or capture.function_call(1)
    earlier = _made_before(capture, first, buffers) if first and not plan else set()

    def timeline(of: Sequence[Buffer]) -> Timeline:
        whole = _timeline(of, allocations, earlier, first)
        return _within(whole, call) if call else whole

    return Memory(
        list(allocations.values()),
        timeline(buffers),
        {device: timeline([b for b in buffers if b.device == device]) for device in devices},
        plan.snapshot if plan else None,
        is_known=plan is not None or capture.has_run,
    )


def live_during(
    capture: Capture, call: FunctionCall, buffers: Iterable[Buffer]
) -> Iterator[Buffer]:
    # A call's inputs get their memory in the last step of the call before it.
    next_inputs = {tensor.buffer for tensor in capture.inputs(call.index + 1)}
    for buffer in buffers:
        is_gone = buffer.freed_at is not None and buffer.freed_at < call.first_step
        is_later = call.last_step is not None and buffer.allocated_at > call.last_step
        if not (is_gone or is_later or buffer.id in next_inputs):
            yield buffer


def _made_before(capture: Capture, call: FunctionCall, buffers: Iterable[Buffer]) -> set[int]:
    inputs = {tensor.buffer for tensor in capture.inputs(call.index)}
    return {b.id for b in buffers if b.allocated_at < call.first_step and b.id not in inputs}


def _within(timeline: Timeline, call: FunctionCall) -> Timeline:
    """Return a timeline that begins with what was live as a call began, and ends with the call."""
    samples = timeline.samples[max(0, timeline.start_up - 1) :]
    during = [s for s in samples if call.last_step is None or s.step <= call.last_step]
    return replace(timeline, samples=during, start_up=0)


def size_derivation(capture: Capture, step: int | None) -> Derivation | None:
    """Return how the `size` of the call at `step` was computed."""
    call = capture.call(step) if step is not None else None
    for argument in call.arguments if call else ():
        if call and argument.name == "size" and (register := Register.parse(argument.register)):
            return derive(capture, call.step, register)
    return None


def _largest_first(item: Allocation | PlacedTensor | Buffer) -> int:
    return -(item.bytes or 0)


def _allocations(
    capture: Capture, buffers: Sequence[Buffer], recorded: bool
) -> Iterator[Allocation]:
    placer = TensorPlacer(capture)
    outside = {tensor.buffer: tensor.name for tensor in (*capture.results(), *capture.inputs())}
    largest = {buffer.id for buffer in sorted(buffers, key=_largest_first)[:MAX_DERIVED]}
    leaked = _leaked(capture, buffers) - outside.keys() if recorded else set()
    for buffer in buffers:
        tensors = placer.tensors(buffer)
        chief = min(tensors, key=_largest_first, default=None)
        origins = tuple(dict.fromkeys((*(chief.origins if chief else ()), *buffer.origins)))
        formula = buffer.info.size if buffer.info else None
        if formula is None and recorded and (buffer.id in largest or buffer.refused):
            derivation = size_derivation(capture, buffer.requested_at)
            if derivation and any(node.argument is not None for node in derivation.walk()):
                formula = derivation.formula()
        name = None if buffer.made_by == "input" else placer.source.name(origins)
        if buffer.info and chief and chief.name and buffer.made_by != "input":
            name = chief.name
        # IREE locates a buffer at its dispatch's chief op, whose result it may well not be.
        is_planned = buffer.info is not None and not buffer.info.is_observed
        if not is_planned and buffer.id in outside and not (origins and origins[0].layer):
            name = None
        yield Allocation(
            id=buffer.id,
            name=name or outside.get(buffer.id),
            bytes=buffer.bytes,
            formula=formula if isinstance(formula, str) else None,
            category=buffer.category,
            device=buffer.device,
            allocated_at=buffer.allocated_at,
            freed_at=buffer.freed_at,
            requested_at=buffer.requested_at,
            origins=origins,
            tensors=tuple(tensors),
            refused=buffer.refused,
            leaked=buffer.id in leaked,
        )


def _place(info: TensorInfo, known: Mapping[str, int], source: SourceText) -> PlacedTensor:
    spelt = info.type
    if shaped := re.fullmatch(r"(tensor<)?((?:(?:\d+|\?)x)+)(.*)", spelt):
        sizes = shaped[2].split("x")[:-1]
        for axis, formula in enumerate(info.shape[: len(sizes)]):
            if sizes[axis] == "?" and (size := evaluate(formula, known)) is not None:
                sizes[axis] = str(size)
        spelt = f"{shaped[1] or ''}{'x'.join(sizes)}x{shaped[3]}"
    return PlacedTensor(
        source.tensor_name(info),
        spelt,
        evaluate(info.offset, known),
        evaluate(info.size, known),
        info.size if isinstance(info.size, str) else None,
        info.origins,
        info.is_temporary,
        iteration=info.iteration,
    )


def _with_sharing(tensors: Sequence[PlacedTensor]) -> Iterator[PlacedTensor]:
    ranges = [(t.offset, t.offset + t.bytes) for t in tensors if t.offset is not None and t.bytes]
    starts, ends = sorted(start for start, _ in ranges), sorted(end for _, end in ranges)
    turns: Counter[object] = Counter()
    for tensor in tensors:
        start = tensor.offset or 0
        holders = bisect_left(starts, start + (tensor.bytes or 0)) - bisect_right(ends, start)
        key = tensor.origins, tensor.offset, tensor.bytes
        yield replace(tensor, shares_bytes=holders > 1, turn=turns[key])
        turns[key] += 1


def _leaked(capture: Capture, buffers: Sequence[Buffer]) -> set[int]:
    """Return the leaked buffers. A failed run has none, since it never reached its releases."""
    steps = capture.step_count
    if not steps or capture.failure or (end := capture.state(steps)).frames:
        return set()
    held: set[int | None] = set()
    for reading in end.global_registers():
        if isinstance(ref := reading.value, Ref):
            part = capture.get(Object, str(ref))
            held.add(part.buffer if part else ref.number if ref.kind == "buffer" else None)
    # Whatever `__init` keeps, it may keep inside a command buffer.
    entry = capture.state(steps - 1).frames[0].entered_at
    return {
        buffer.id
        for buffer in buffers
        if buffer.category in ("transient", "staging")
        and buffer.freed_at is None
        and buffer.allocated_at > entry
        and buffer.id not in held
        and not buffer.refused
    }


def peak_of(buffers: Sequence[Buffer]) -> int:
    sizes = {buffer.id: buffer.bytes or 0 for buffer in buffers}
    steps = (-sizes[id] if frees else sizes[id] for _, _, frees, id, _ in _changes(buffers))
    return max(accumulate(steps), default=0)


def _changes(buffers: Sequence[Buffer]) -> list[tuple[int, int, int, int, int]]:
    """Return each allocation and release in order: step, order, 1 if it frees, id, category."""
    changes = []
    for buffer in buffers:
        if buffer.bytes is not None and not buffer.refused:
            slot = CATEGORIES.index(buffer.category)
            changes.append((buffer.allocated_at, buffer.allocated_order, 0, buffer.id, slot))
            if buffer.freed_at is not None:
                changes.append((buffer.freed_at, buffer.freed_order or 0, 1, buffer.id, slot))
    return sorted(changes)


def _timeline(
    buffers: Sequence[Buffer],
    allocations: Mapping[int, Allocation],
    earlier: Container[int],
    first: FunctionCall | None,
) -> Timeline:
    """`earlier` holds the buffers that were made before the call `first`."""
    changes = _changes(buffers)
    levels, samples = [0] * len(CATEGORIES), []
    for step, order, frees, id, slot in changes:
        levels[slot] += (allocations[id].bytes or 0) * (-1 if frees else 1)
        samples.append(Sample(step, sum(levels), tuple(levels), order))
    if not samples:
        return Timeline((), 0, None, ())
    peak = max(range(len(samples)), key=lambda index: samples[index].total)
    live: set[int] = set()
    for change in changes[: peak + 1]:
        live ^= {change[3]}
    at_peak = sorted((allocations[id] for id in sorted(live)), key=_largest_first)
    begins = first.first_step if first else 0
    start_up = sum(step < begins and id in earlier for step, _, _, id, _ in changes)
    return Timeline(samples, samples[peak].total, samples[peak].step, tuple(at_peak), start_up)
