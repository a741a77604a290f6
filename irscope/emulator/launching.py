"""Whole launches, and launches for a kernel that has no run."""

import math
from collections.abc import Sequence

import numpy as np

from irscope.compiler.backends.interface import argument_words
from irscope.compiler.cleanup.evaluation import value_of
from irscope.emulator.kernel import Kernel, Triple
from irscope.emulator.machine import Emulator, Launch
from irscope.emulator.memory import Observer
from irscope.ir.core import Op, Value
from irscope.ir.dialects import flow
from irscope.ir.elements import Array
from irscope.ir.types import INDEX, MemRef, Vector

MAX_LANES = 1 << 14
"""Workgroups run together up to this many threads, beyond which NumPy gains no more."""
MAX_BATCH_BYTES = 1 << 28
_MADE_UP_SIZE = 64


def emulate(
    kernel: Kernel,
    launch: Launch,
    workgroups: Sequence[Triple] | Array | None = None,
    observer: Observer | None = None,
) -> None:
    """Run the workgroups of a launch, or all of them, many at once as further lanes."""
    batch = _workgroups_at_once(kernel)
    total = math.prod(launch.grid) if workgroups is None else len(workgroups)
    for first in range(0, total, batch):
        if workgroups is None:
            chosen = positions(np.arange(first, min(first + batch, total)), launch.grid)
        else:
            chosen = np.asarray(workgroups[first : first + batch])
        Emulator(kernel, launch, chosen, observer).run()


def positions(numbers: Array, grid: Triple) -> Array:
    """Return the (x, y, z) of workgroups that are numbered with x counting fastest."""
    return np.stack(np.unravel_index(numbers, grid, order="F"), -1)


def _workgroups_at_once(kernel: Kernel) -> int:
    thread_bytes = sum(_thread_bytes(v) for op in kernel.function.walk() for v in op.results)
    lanes = min(MAX_LANES, MAX_BATCH_BYTES // max(thread_bytes, 1))
    return max(lanes // kernel.threads, 1)


def _thread_bytes(value: Value) -> int:
    """Return about how much memory a value takes for each thread, with any buffer that it makes."""
    type, owner = value.type, value.owner
    is_allocated = isinstance(owner, Op) and owner.known_as.startswith("memref.alloc")
    if isinstance(type, MemRef) and is_allocated and type.is_static and not type.shared:
        return type.count * type.element.bytes
    return type.count * type.element.bytes if isinstance(type, Vector) else 8


def made_up_launch(kernel: Kernel) -> Launch:
    """Return a launch on made-up data, with the sizes that the kernel was planned for, if any."""
    function = kernel.function
    if not isinstance(function, flow.Kernel) or not function.workgroup_count:
        return Launch(kernel.ir.grid or (1, 1, 1), None, None)
    values, constants = [], list[int]()
    for argument, words in zip(function.body.arguments, argument_words(function)):
        expected, multiple = (
            listed[argument.index] if listed else 0
            for listed in (function.expected_sizes, function.multiples)
        )
        is_size = argument.type is INDEX
        values.append(expected or (math.lcm(_MADE_UP_SIZE, multiple or 1) if is_size else 0))
        constants += divmod(values[-1], 1 << 32)[::-1][: len(words)]
    x, y, z = (int(value_of(axis, (), values)) for axis in function.workgroup_count.results)
    return Launch((x, y, z), constants, None)
