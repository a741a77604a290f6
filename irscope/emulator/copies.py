"""Asynchronous work. A copy lands only when its thread waits for it, so a missing wait shows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from irscope.emulator.buffers import run_of
from irscope.emulator.machine import Emulator, Pending, Queue, rule
from irscope.emulator.memory import Access, View
from irscope.emulator.scalars import uniform
from irscope.emulator.subgroups import from_lanes, lane_ids
from irscope.emulator.vectors import counters
from irscope.ir.core import Op
from irscope.ir.dialects import ptx
from irscope.ir.dialects.codegen import KernelOp
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Vector, element_of

COPIES, PRODUCTS = "copies", "products"
_DWORD = 4


def _queue(emulator: Emulator, name: str) -> Queue:
    return emulator.queues.setdefault(name, Queue(uniform(0)))


def start(
    emulator: Emulator, name: str, accesses: Sequence[Access], finish: Callable[[Array], None]
) -> None:
    """Add work to the group that the active threads will commit next."""
    queue = _queue(emulator, name)
    queue.pending.append(Pending(accesses, emulator.active, queue.committed, finish))


def _commit(emulator: Emulator, name: str) -> Array:
    queue = _queue(emulator, name)
    queue.committed = queue.committed + emulator.active
    return queue.committed


def _wait(emulator: Emulator, op: Op, name: str, unfinished_groups: int) -> None:
    queue, finished = _queue(emulator, name), []
    for each in queue.pending:
        lanes = each.mask & emulator.active & (each.group < queue.committed - unfinished_groups)
        if lanes.any():
            each.finish(lanes)
            each.mask = each.mask & ~lanes
            finished += [(one, np.broadcast_to(lanes, emulator.lanes)) for one in each.accesses]
    queue.pending = [each for each in queue.pending if each.mask.any()]
    if emulator.observer:
        emulator.observer.waited(op, emulator.mask, finished)


@rule("nvgpu.device_async_copy")
def _copy(emulator: Emulator, op: KernelOp, source: View, at: Any, target: View, *rest: Any) -> Any:
    (to, count, *present), dtype, started = rest, numpy_type(source.element), list[Access]()
    mask = counters([count])[0] < present[0] if present else None
    values = emulator.load(op, source, run_of(source, at, [count], dtype.itemsize), dtype, mask)
    addresses = run_of(target, to, [count], dtype.itemsize)
    start(emulator, COPIES, started, emulator.store(op, target, addresses, values, None, started))
    return uniform(0)


@rule("nvvm.cp.async.commit.group", "nvgpu.device_async_create_group", "rocdl.asyncmark")
def _commit_copies(emulator: Emulator, op: KernelOp, *_: Array) -> Array:
    return _commit(emulator, COPIES)


@rule("nvvm.cp.async.wait.group", "rocdl.wait.asyncmark")
def _wait_for_copies(emulator: Emulator, op: KernelOp, unfinished_groups: int) -> None:
    _wait(emulator, op, COPIES, unfinished_groups)


@rule("nvgpu.device_async_wait")
def _wait_for_token(emulator: Emulator, op: KernelOp, token: Array) -> None:
    _wait(emulator, op, COPIES, op.attributes.get("numGroups", 0))


@rule("amdgpu.gather_to_lds")
def _gather_to_shared(
    emulator: Emulator, op: KernelOp, source: View, at: Any, target: View, to: Any
) -> None:
    """Copy each thread's elements to its own place after the first lane's position.

    Unless the op says that it is asynchronous, LLVM waits for it before its data is used.
    """
    moved = op.attributes["types"][0]
    dtype, count = numpy_type(element_of(moved)), moved.count if isinstance(moved, Vector) else 1
    values = emulator.load(op, source, run_of(source, at, [count], dtype.itemsize), dtype)
    stride = 1 << (max(count * dtype.itemsize, _DWORD) - 1).bit_length()
    first = from_lanes(emulator, run_of(target, to, [count], dtype.itemsize), 0)[0]
    started: list[Access] | None = [] if "async" in op.attributes else None
    write = emulator.store(op, target, first + lane_ids(emulator) * stride, values, None, started)
    if started is not None:
        start(emulator, COPIES, started, write)


@rule("amdgpu.memory_counter_wait", "rocdl.s.waitcnt")
def _wait_for_counter(emulator: Emulator, op: KernelOp, *_: Any) -> None:
    """Do nothing, since the accesses that these count are done at once."""


@rule("ptx.wgmma_commit")
def _commit_products(emulator: Emulator, op: ptx.CommitMmas) -> None:
    _commit(emulator, PRODUCTS)


@rule("ptx.wgmma_wait")
def _wait_for_products(emulator: Emulator, op: ptx.AwaitMmas, accumulators: Array) -> Array:
    _wait(emulator, op, PRODUCTS, op.pending)
    return accumulators
