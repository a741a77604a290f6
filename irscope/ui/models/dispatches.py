"""Dispatches as a table, and one kernel's resource usage against a target's limits."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from irscope.analysis.dispatches import Launch
from irscope.analysis.wording import occupancy_share, occupancy_text, registers_text, spills_text
from irscope.capture.records import DispatchValues, TensorValues
from irscope.importers.resource_usage import ResourceUsage, itemise
from irscope.support.origin import layer_of, layers_of
from irscope.support.text import exact_bytes, some
from irscope.ui.models import cells
from irscope.ui.models.charts import gauge
from irscope.ui.models.rows import Note
from irscope.ui.models.spans import Line, fitted
from irscope.ui.models.table import Column, Table

Space = Literal["shared", "stack"]

MAX_NAME_LENGTH = 30
MAX_LAYERS = 6
_SHAPE = re.compile(r"^(?:\d+x)+")
_SCHEDULE_TERMS = {
    "part": "thread or warp tile",
    "slices": "split-K",
    "rounds": "epilogue iterations",
    "copies": "pipeline stages",
    "band": "group swizzle",
    "team": "lanes in a thread group",
}
_TIME: Column[Launch] = Column(
    "time", 7, lambda it: cells.duration(it.seconds), lambda it: it.seconds, True, optional=1
)
_MATRICES: Column[Launch] = Column(
    "matrix",
    6,
    lambda it: "yes" if it.usage.uses_matrix_units else "",
    lambda it: it.usage.uses_matrix_units or None,
    optional=6,
)


def _with_terms(schedule: str) -> str:
    """Return a schedule's text with the usual term beside each field that has another name."""
    for field, term in _SCHEDULE_TERMS.items():
        schedule = schedule.replace(f" {field} = ", f" {field} ({term}) = ")
    return schedule


def _tone(tensors: Sequence[TensorValues]) -> str:
    if any(each.nans or each.poisoned for each in tensors):
        return "error"
    return "warning" if any(each.infs for each in tensors) else ""


def _outputs(launch: Launch) -> Line:
    return [(_tone(launch.values.outputs), launch.values.summary)] if launch.values else []


def _oddity(launch: Launch) -> tuple[int, int, float]:
    """Return a sort key that ranks NaNs first, then infinities, then the largest values."""
    made = launch.values.outputs if launch.values else ()
    largest = max((abs(end or 0) for each in made for end in (each.min, each.max)), default=0)
    return sum(each.nans for each in made), sum(each.infs for each in made), largest


def _use(usage: ResourceUsage, space: Space) -> tuple[int | None, int | None]:
    if space == "shared":
        return usage.shared_memory_bytes, usage.shared_memory_limit
    return usage.stack_bytes, usage.stack_limit


def _is_unbounded(usage: ResourceUsage, space: Space) -> bool:
    return any(buffer.space == space and buffer.bytes is None for buffer in usage.buffers)


def _name_column(launches: Sequence[Launch]) -> Column[Launch]:
    """Return the column of kernel names, which lose their function and number if it is narrow."""

    def short(launch: Launch) -> Line:
        name = cells.kernel_name(launch.name)
        return [("faint", "…" if name != launch.name else ""), ("symbol", name)]

    one_of_each = {launch.name: launch for launch in launches}
    width = min(MAX_NAME_LENGTH, cells.widest(map(short, one_of_each.values())))
    brief: Column[Launch] = Column("kernel", width, short, _name, grow=1, keeps_end=True)
    longest = max(map(len, one_of_each), default=0)
    return replace(
        brief, width=longest, cell=lambda it: [("symbol", it.name)], optional=7, brief=brief
    )


def _name(launch: Launch) -> str:
    return launch.name


def _registers_column(
    launches: Sequence[Launch], usage: Callable[[Launch], ResourceUsage]
) -> Column[Launch]:
    """Return the column of registers, as `256+40` for a kernel that spills 40."""

    def cell(launch: Launch) -> Line:
        used = usage(launch)
        spilled = f"+{used.spills}" if used.spills else ""
        return [*cells.integer(used.registers), ("warning", spilled)]

    def key(launch: Launch) -> int | None:
        used = usage(launch)
        return None if used.registers is None else used.registers + (used.spills or 0)

    if any(launch.usage.spills for launch in launches):
        return Column("regs", 9, cell, key, True)
    return Column("regs", 4, cell, key, True, optional=2)


def _occupancy_column(usage: Callable[[Launch], ResourceUsage]) -> Column[Launch]:
    def key(launch: Launch) -> float | None:
        occupancy = usage(launch).occupancy
        return occupancy.fraction if occupancy else None

    return Column("occ.", 5, lambda it: occupancy_share(usage(it)), key, True, optional=3)


def dispatch_table(
    launches: Sequence[Launch],
    usage: Callable[[Launch], ResourceUsage],
    mark: Callable[[Launch], Line],
    terms: Callable[[Launch], Iterable[str]],
) -> Table[Launch]:
    """Return the table of launches. `usage` gives one's resource usage on the chosen target."""

    def meter(space: Space, optional: int) -> Column[Launch]:
        def cell(launch: Launch) -> Line:
            used, limit = _use(usage(launch), space)
            if _is_unbounded(launch.usage, space):
                return [("error", "unbounded")]
            amount = fitted(cells.size(used), 11, right=True)
            return [*gauge(used, limit, 8), *amount] if used is not None and limit else amount

        def key(launch: Launch) -> int | None:
            return _use(launch.usage, space)[0]

        brief = Column(space, 10, lambda it: cell(it)[-1:], key, True, optional=optional // 2)
        return Column(space, 19, cell, key, True, optional=optional, brief=brief)

    def is_over(space: Space) -> bool:
        amounts = (_use(usage(launch), space) for launch in launches)
        unbounded = any(_is_unbounded(launch.usage, space) for launch in launches)
        return unbounded or any(used and limit and used > limit for used, limit in amounts)

    def uses(space: Space) -> bool:
        return any(_use(it.usage, space)[0] or _is_unbounded(it.usage, space) for it in launches)

    def known(fact: Callable[[Launch], object]) -> bool:
        return any(fact(launch) is not None for launch in launches)

    has_shared = uses("shared") or any(usage(it).shared_memory_limit for it in launches[:1])
    has_stack = uses("stack") or (not has_shared and known(lambda it: it.usage.stack_bytes))
    digits = len(str(launches[-1].index)) if launches else 1
    layers = cells.layer_column(lambda it: layer_of(it.origins), launches)
    columns: list[tuple[bool, Column[Launch]]] = [
        (True, Column("", 2, mark)),
        (True, Column("#", digits, lambda it: cells.integer(it.index, "faint"), right=True)),
        (True, _name_column(launches)),
        (layers.width > 0, layers),
        (known(lambda it: it.values), Column("values", 18, _outputs, _oddity)),
        (
            known(lambda it: it.site),
            Column("site", 13, lambda it: [("muted", it.site or "")], optional=9, keeps_end=True),
        ),
        (
            known(lambda it: it.workgroup_count),
            Column("grid", 9, lambda it: cells.grid(it.workgroup_count), optional=2),
        ),
        (
            has_shared,
            Column("threads", 8, lambda it: cells.grid(it.usage.workgroup_size), optional=4),
        ),
        (known(lambda it: it.seconds), _TIME),
        (has_shared, meter("shared", 0 if is_over("shared") else 2)),
        (known(lambda it: it.usage.registers), _registers_column(launches, usage)),
        (known(lambda it: usage(it).occupancy), _occupancy_column(usage)),
        (any(it.usage.uses_matrix_units for it in launches), _MATRICES),
        (has_stack, meter("stack", 0 if is_over("stack") else 8)),
        (any(it.origins for it in launches), cells.source_column(lambda it: it.origins, 5)),
    ]
    return Table(
        [column for is_known, column in columns if is_known],
        origins=lambda it: it.origins,
        step=lambda it: it.recorded_at,
        terms=terms,
    )


def usage_notes(launch: Launch, usage: ResourceUsage) -> Iterator[Note | Line]:
    if layers := layers_of(launch.origins):
        yield cells.field("layer", [("accent", some(layers, MAX_LAYERS))], launch.origins)
    for space in ("shared", "stack"):
        yield from _space(usage, space)
    yield from _code_notes(usage)
    shape: list[Line] = [
        [*cells.grid(launch.workgroup_count), ("muted", " workgroups")]
        if launch.workgroup_count
        else [],
        [*cells.grid(usage.workgroup_size), ("muted", " threads")] if usage.workgroup_size else [],
        cells.duration(launch.seconds),
        [("muted", f"on {launch.device}")] if launch.device else [],
        [("muted", f"recorded at {launch.site}")] if launch.site else [],
    ]
    if any(shape):
        yield cells.field("launch", cells.facts(shape), launch.origins, launch.recorded_at)
    if usage.schedule:
        yield cells.field("schedule", _with_terms(usage.schedule))
    if launch.values:
        for index in range(len(launch.bindings)):
            yield from _statistics(launch.values, index)
    if launch.constants:
        yield cells.field(
            "constants", " ".join("?" if c is None else str(c) for c in launch.constants)
        )


def _code_notes(usage: ResourceUsage) -> Iterator[Note]:
    if used := usage.register_usage:
        yield cells.field("registers", registers_text(used))
        if used.spills:
            yield cells.field("spills", [("warning", spills_text(used))])
    if reason := usage.why_spills_are_unknown:
        yield cells.field("spills" if used else "registers", [("muted", f"unknown: {reason}")])
    if occupancy := occupancy_text(usage):
        yield cells.field("occupancy", occupancy)
    if usage.uses_matrix_units is not None:
        verb = "uses" if usage.uses_matrix_units else "does not use"
        yield cells.field("matrices", f"it {verb} the matrix units")


def _statistics(values: DispatchValues, binding: int) -> Iterator[Note | Line]:
    for verb, tensors in ("in ", values.inputs), ("out ", values.outputs):
        for each in (each for each in tensors if each.binding == binding):
            spread = "" if each.rms is None else f", mean {each.mean or 0:.4g}, rms {each.rms:.4g}"
            line = [("muted", verb), (_tone([each]), str(each)), ("muted", spread)]
            yield cells.field(f"binding{binding}", line)


def _space(usage: ResourceUsage, space: Space) -> Iterator[Note | Line]:
    used, limit = _use(usage, space)
    buffers = [buffer for buffer in usage.buffers if buffer.space == space]
    if not (buffers or used or (space == "shared" and limit) or (space == "stack" and used == 0)):
        return
    total: Line
    if _is_unbounded(usage, space):
        total = [
            ("error", "sized at run time"),
            ("muted", f"; the limit is {limit} bytes" if limit else ""),
        ]
    elif used is None:
        total = [("muted", "unknown: compile it here, or open its pass log")]
    elif limit:
        over = ("error", f", {used - limit} over" if used > limit else "")
        total = [
            *gauge(used, limit, 16),
            ("strong", f" {used}"),
            ("", f" of {limit} bytes"),
            over,
        ]
    else:
        total = [("strong", exact_bytes(used))]
    if space == "shared" and usage.is_lower_bound:
        total = [*total, ("muted", ", before any scratch")]
    yield cells.field(space, total)
    for buffer in sorted(buffers, key=lambda buffer: -(buffer.bytes or 0)):
        type = buffer.type
        if not type.startswith("!"):
            type = type.partition(",")[0].removeprefix("memref<").removesuffix(">")
        facts: list[Line] = [
            [("", itemise(buffer))],
            # Where the size is known, the sum has given the shape.
            [("type", type if buffer.bytes is None else _SHAPE.sub("", type))],
            [("muted", f"line {origin.line}") for origin in buffer.origins[:1]],
        ]
        yield cells.field("", cells.facts(facts), buffer.origins)
