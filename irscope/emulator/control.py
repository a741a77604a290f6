"""Branches, loops and barriers. Where lanes go different ways, each way is run under a mask."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irscope.compiler.backends.interface import argument_words
from irscope.emulator.faults import Fault, place_of, unsupported
from irscope.emulator.machine import Emulator, Steps, merged, rule
from irscope.emulator.memory import dense_strides
from irscope.ir.core import Block, Op, Region
from irscope.ir.dialects import cf, flow, scf
from irscope.ir.dialects.codegen import KernelOp
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import I1, element_of

BARRIERS = ("gpu.barrier", "amdgpu.lds_barrier", "rocdl.s.barrier")


def _each_merged(condition: Array, new: Sequence[Any], old: Sequence[Any]) -> list[Any]:
    return [merged(condition, *pair) for pair in zip(new, old)]


@rule("flow.kernel")
def _own_kernel(emulator: Emulator, op: flow.Kernel) -> Steps:
    arguments = []
    for value, at in zip(op.body.arguments, argument_words(op)):
        words = np.array([emulator.constant(position) for position in at], "<u4")
        argument = words & 1 if value.type is I1 else words
        arguments.append(argument.view(numpy_type(element_of(value.type)))[:1, None])
    return (yield from emulator.block(op.body, arguments, emulator.active))


@rule("func.func", "scf.execute_region")
def _region(emulator: Emulator, op: Op) -> Steps:
    """Run the earliest block that some lanes wait at, so that those that parted meet again.

    Lanes that branch back wait until the loop's last block has run, so as not to get ahead.
    """
    region, values = op.regions[0], emulator.values
    place = {block: 2 * number for number, block in enumerate(region.blocks)}
    after_loop = {
        target: place[block] + 1
        for block in region.blocks
        for target in block.terminator.successors
    }
    waiting: dict[tuple[int, Block], Array] = {(0, region.entry): emulator.active}
    results: list[Any] | None = None
    while waiting:
        _, block = key = min(waiting, key=lambda each: (each[0], -place[each[1]]))
        active = waiting.pop(key)
        made = yield from emulator.block(block, (), active)
        if not isinstance(end := block.terminator, cf.Branching):
            results = made if results is None else _each_merged(active, made, results)
            continue
        ways = zip(_conditions(end, made), end.edges)
        taken = [(active & way, target, emulator.read(given)) for way, (target, given) in ways]
        for lanes, target, given in (each for each in taken if each[0].any()):
            for argument, new in zip(target.arguments, given):
                is_partial = argument in values and not lanes.all()
                values[argument] = merged(lanes, new, values[argument]) if is_partial else new
            key = place[target] if place[target] > place[block] else after_loop[target], target
            waiting[key] = lanes | waiting.get(key, False)
    return results or []


def _conditions(end: cf.Branching, operands: Sequence[Array]) -> list[Any]:
    """Return the lanes that take each edge."""
    if isinstance(end, cf.ConditionalBranch):
        return [operands[0], ~operands[0]]
    if isinstance(end, cf.Switch):
        return _cases(operands[0], end.cases or ())
    return [True]


def _cases(flag: Array, cases: Sequence[int]) -> list[Array]:
    return [~np.isin(flag, cases), *(flag == case for case in cases)]


def _choose(emulator: Emulator, conditions: Sequence[Array], regions: Sequence[Region]) -> Steps:
    results: list[Any] | None = None
    for condition, region in zip(conditions, regions):
        if region.blocks and (lanes := emulator.active & condition).any():
            made = yield from emulator.block(region.entry, (), lanes)
            results = made if results is None else _each_merged(condition, made, results)
    return results or []


@rule("scf.if")
def _if(emulator: Emulator, op: scf.If, condition: Array) -> Steps:
    return (yield from _choose(emulator, [condition, ~condition], op.regions))


@rule("scf.index_switch")
def _switch(emulator: Emulator, op: scf.IndexSwitch, flag: Array) -> Steps:
    return (yield from _choose(emulator, _cases(flag, op.cases), op.regions))


@rule("scf.for")
def _for(
    emulator: Emulator, op: scf.For, counter: Array, upper: Array, step: Array, *start: Any
) -> Steps:
    carried, lanes = list(start), emulator.active
    while (lanes := lanes & (counter < upper)).any():
        made = yield from emulator.block(op.body, [counter, *carried], lanes)
        carried = made if lanes.all() else _each_merged(lanes, made, carried)
        counter = counter + step
    return carried


@rule("scf.while")
def _while(emulator: Emulator, op: scf.While, *start: Any) -> Steps:
    lanes = emulator.active
    going, *results = yield from emulator.block(op.before, start, lanes)
    while (lanes := lanes & going).any():
        given = yield from emulator.block(op.after, results, lanes)
        going, *made = yield from emulator.block(op.before, given, lanes)
        results = made if lanes.all() else _each_merged(lanes, made, results)
    return results


@rule("scf.forall")
def _share_out(emulator: Emulator, op: scf.Forall, *_: Array) -> Steps:
    """Deal a loop's iterations to the workgroups in turn, as a later pass will."""
    mapping = {each.name for each in op.attributes.get("mapping", ())}
    if op.results or mapping != {"iree_codegen.workgroup_mapping"}:
        raise unsupported(op.known_as, " on tensors or over threads", place_of(op))
    lower, upper, step = (list(map(emulator.size, sizes)) for sizes in op.bounds)
    counts = [-((first - stop) // each) for first, stop, each in zip(lower, upper, step)]
    grid = emulator.launch.grid
    number = np.ravel_multi_index(tuple(emulator.workgroups.T), grid, order="F")[:, None]
    while (lanes := emulator.active & (number < math.prod(counts))).any():
        turns = (number // stride % count for stride, count in zip(dense_strides(counts), counts))
        counters = [first + turn * each for first, turn, each in zip(lower, turns, step)]
        yield from emulator.block(op.body, counters, lanes)
        number = number + math.prod(grid)
    return []


@rule("cf.assert")
def _assert(emulator: Emulator, op: cf.Assert, holds: Array) -> None:
    if (emulator.active & ~holds).any():
        raise Fault(op, op.message)


@rule("flow.check")
def _check(emulator: Emulator, op: flow.Check, holds: Array, *_: Any) -> None:
    if (emulator.active & ~holds).any():
        raise Fault(op, "an assertion in a kernel failed")


@rule(*BARRIERS)
def _barrier(emulator: Emulator, op: KernelOp) -> None:
    """Only tell the observer, since the threads are in step already."""
    if emulator.observer:
        fenced = op.attributes.get("memfence", ["workgroup"])
        emulator.observer.barrier(op, emulator.mask, "workgroup" in fenced)


@rule("memref.dealloc", "memref.prefetch", "iree_codegen.workgroup_count_hint")
@rule("amdgpu.sched_barrier", "rocdl.sched.barrier", "rocdl.sched.group.barrier")
@rule("rocdl.iglp.opt", "rocdl.s.setprio", "ptx.wgmma_fence", "ptx.proxy_fence")
def _hint(emulator: Emulator, op: Op, *_: Any) -> None:
    """Do nothing, since these only steer a compiler or the hardware."""
