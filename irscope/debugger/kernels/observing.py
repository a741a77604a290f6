"""Taking the state of a paused workgroup, for the console and the Kernel panel."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from irscope.debugger.kernels.state import AccessCost, Activity, KernelState, LocalBuffer
from irscope.debugger.kernels.workgroup import LOCAL_SPACES, WorkgroupRun, by_element, bytes_of
from irscope.debugger.tensors import Array, portable
from irscope.emulator import Access, KernelIr, View
from irscope.emulator.costs import bank_use, coalescing
from irscope.ir.core import Op

MAX_BRIEF_ELEMENTS = 8


def state_of(run: WorkgroupRun) -> KernelState:
    kernel, op = run.kernel, run.op
    coming = run.emulator.preview(op) if op and not run.has_ended else []
    by_line = {kernel.lines[each]: [*latest.values()] for each, latest in run.latest.items()}
    if op:
        by_line[kernel.lines[op]] = [*{each.view.buffer: each for each in coming[::-1]}.values()][
            ::-1
        ]

    @cache
    def costs(line: int) -> list[AccessCost]:
        return [_cost(access, kernel.ir) for access in by_line.get(line, ())]

    return KernelState(
        kernel.ir,
        run.workgroup,
        run.inputs.launch.grid,
        run.inputs.is_made_up,
        run.place,
        kernel.lines[op] if op else None,
        run.thread,
        _activities(run.mask, coming),
        list(_operands(run, op)) if op else (),
        [_local_buffer(run, *each, coming) for each in _local_views(run)],
        costs,
    )


def _cost(access: Access, ir: KernelIr) -> AccessCost:
    elements = access.mask[:, 0].sum(axis=0)
    return AccessCost(
        access.view.buffer.name,
        access.kind,
        int(np.count_nonzero(elements)),
        int(elements.max()) * access.values.itemsize,
        bank_use(access, ir),
        coalescing(access, ir) if len(elements) > 1 else None,
    )


def _activities(mask: Array, coming: Sequence[Access]) -> list[Activity]:
    activities = np.where(mask, "active", "idle").astype(object)
    for access in coming:
        activities[access.mask.any(axis=(0, 1))] = "reading" if access.kind == "read" else "writing"
    for access in coming:
        activities[access.outside.any(axis=(0, 1))] = "outside"
    return list(activities)


def _operands(run: WorkgroupRun, op: Op) -> Iterator[tuple[str, str]]:
    for value in dict.fromkeys(op.operands):
        name, held = run.kernel.names[value], run.emulator.values[value]
        if isinstance(held, View):
            yield name, f"in {held.buffer.name}"
        else:
            lanes = portable(run.emulator.across_lanes(value)[0])
            yield name, _in_brief(lanes[run.mask] if run.thread is None else lanes[[run.thread]])


def _in_brief(lanes: Array) -> str:
    """Return the value that the threads share, or else the range of theirs."""
    if not np.array_equal(lanes, np.broadcast_to(lanes[:1], lanes.shape), equal_nan=True):
        return f"{_number(lanes.min())} to {_number(lanes.max())}"
    numbers = " ".join(map(_number, lanes[0].flat[:MAX_BRIEF_ELEMENTS]))
    more = " ..." if lanes[0].size > MAX_BRIEF_ELEMENTS else ""
    return f"[{numbers}{more}]" if lanes.ndim > 1 else numbers


def _number(value: np.generic) -> str:
    return f"{value:.5g}" if isinstance(value, np.floating) else str(value).lower()


def _local_views(run: WorkgroupRun) -> Iterator[tuple[str, Op, View]]:
    """Yield each allocation. Bytes that the kernel divides among typed views stand for those."""
    values, names = run.emulator.values, run.kernel.names
    retyping = [op for op in run.kernel.lines if op.known_as == "memref.view"]
    typed = [(op, values[op.results[0]]) for op in retyping if op.results[0] in values]
    for maker, whole in run.emulator.views.items():
        if (buffer := whole.buffer).space in LOCAL_SPACES:
            parts = [
                (f"{names[op.results[0]]} in {buffer.name}", op, view)
                for op, view in typed
                if view.buffer is buffer
            ]
            yield from parts or [(buffer.name, maker, whole)]


def _local_buffer(
    run: WorkgroupRun, name: str, maker: Op, view: View, coming: Sequence[Access]
) -> LocalBuffer:
    region, kind = run.region_of(view), None
    touched, own = np.zeros((2, view.buffer.data.size), np.bool_)
    for access in coming:
        if access.view.buffer is view.buffer:
            inside, kind = access.mask & ~access.outside, access.kind
            touched[bytes_of(access, inside)] = True
            own[bytes_of(access, inside & (run.emulator.thread == run.thread))] = True
    is_touched = by_element(region, touched)
    return LocalBuffer(
        name,
        region.type,
        run.kernel.lines[maker],
        region.span,
        run.emulator.contents(view, 0, run.thread or 0),
        run.marks(region)["line"] > 0,
        is_touched,
        by_element(region, own),
        kind if is_touched.any() else None,
    )
