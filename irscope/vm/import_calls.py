"""Binds a call of an import to the registers of a frame."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import call, getitem
from types import NoneType
from typing import Any

from irscope.vm.convention import Register
from irscope.vm.debug_info import Site
from irscope.vm.frame import Frame, Step, mask_of
from irscope.vm.hal.runtime import Runtime
from irscope.vm.imports.native import Native, Slot
from irscope.vm.isa import Instruction
from irscope.vm.objects import Object, expect
from irscope.vm.observer import Argument, ImportCall
from irscope.vm.state import plain
from irscope.vm.steps import moved, reporting


def import_step(
    runtime: Runtime, frame: Frame, instruction: Instruction, native: Native, following: int
) -> Step:
    state, refs = runtime.state, frame.refs
    site = Site(frame.function.name, instruction.offset)
    segments = instruction.operands.get("segments", ())
    operands, results = instruction.operands["operands"], instruction.operands["results"]
    slots = native.slots(segments)
    banks, indices = _cells(frame, slots, operands)
    checks = [
        (register.number, (slot.kind, NoneType) if slot.nullable else slot.kind, slot)
        for slot, register in zip(slots, operands)
        if slot.kind
    ]
    function = _flattened(partial(native.function, runtime), native, segments)
    emptied = moved(operands)
    targets = [(*frame.cell(each, bits=bool(mask_of(each))), mask_of(each)) for each in results]
    out, at, mask = targets[0] if len(targets) == 1 else (None, 0, 0)

    def step() -> int:
        for number, kinds, slot in checks:
            if not isinstance(refs[number], kinds):
                expect(refs[number], slot.kind or Object, f"the {slot.name} given to {native.name}")
        state.site = site
        returned: Any = function(*map(getitem, banks, indices))
        # A moved reference may be the last, and is freed when its register is emptied.
        for number in emptied:
            refs[number] = None
        if out is not None:
            out[at] = returned & mask if mask else returned
        elif targets:
            for (bank, index, its_mask), value in zip(targets, returned):
                bank[index] = value & its_mask if its_mask else value
        return following

    observer = state.observer
    if observer is None:
        return step
    reported = reporting(step, state, frame, results, emptied)
    arguments = _describer(slots, operands, banks, indices)
    outcome = _describer(native.results, results, *_cells(frame, native.results, results))

    def observed() -> int:
        called = ImportCall(native.name, site, arguments())
        observer.import_called(called)
        reported()
        observer.import_returned(called, outcome())
        return following

    return observed


def _cells(
    frame: Frame, slots: Sequence[Slot], registers: Sequence[Register]
) -> tuple[Sequence[Any], Sequence[int]]:
    """Return the registers' banks, and their indices in those."""
    cells = [frame.cell(each, bits=slot.scalar.unsigned) for slot, each in zip(slots, registers)]
    return [bank for bank, _ in cells], [index for _, index in cells]


def _describer(
    slots: Sequence[Slot],
    registers: Sequence[Register],
    banks: Sequence[Any],
    indices: Sequence[int],
) -> Callable[[], tuple[Argument, ...]]:
    names, shows = [slot.name for slot in slots], [slot.scalar.show for slot in slots]
    register_names = [str(each._replace(move=False)) for each in registers]
    refs = [position for position, slot in enumerate(slots) if slot.kind]

    def describe() -> tuple[Argument, ...]:
        values = list(map(getitem, banks, indices))
        texts = list(map(call, shows, values))
        for position in refs:
            values[position] = plain(values[position])
        return tuple(map(Argument, names, register_names, values, texts))

    return describe


def _flattened(
    function: Callable[..., Any], native: Native, segments: Sequence[int]
) -> Callable[..., Any]:
    """Return `function`, but taking a value for each register and not for each parameter."""
    sizes = iter(segments)
    counts = [0 if each.absent else next(sizes, 1) for each in native.parameters]
    special = [
        (position, each.later, each.record, len(each.slots), count * len(each.slots))
        for position, (each, count) in enumerate(zip(native.parameters, counts))
        if each.repeats or each.absent
    ]

    def regrouping(*operands: Any) -> Any:
        values = list(operands)
        for start, later, record, width, length in special:
            group: Any = values[start : start + length]
            if later:
                group = later.default
            elif record:
                group = [record(*group[at : at + width]) for at in range(0, length, width)]
            values[start : start + length] = [group]
        return function(*values)

    return regrouping if special else function
