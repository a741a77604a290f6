"""In a hot loop, each run of integer instructions becomes one Python function."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from irscope.vm.frame import Frame, Step, mask_of
from irscope.vm.isa import Instruction
from irscope.vm.isa.fields import Immediate, RegisterField
from irscope.vm.observer import Observer

HOT_ROUNDS = 500
"""By then, the time that fusing would have saved is about what it costs."""

_INTEGERS = ("i32", "i64")
_MAY_TRAP = ("vm.div.", "vm.rem.")


def fuse(
    frame: Frame, loop: range, step_at: Callable[[int], Step], observer: Observer | None
) -> None:
    """`step_at` gives the step of one instruction. A run takes the branch after it along."""
    for run in _runs(frame.code, loop):
        ends_block = bool(frame.code[run.stop].branches)
        if len(run) + ends_block < 2:
            continue
        then = step_at(run.stop) if ends_block else None
        if observer is None:
            step = _compiled(frame, run, "then()" if then else str(run.stop), then)
        else:
            results = "".join(f"result{position}, " for position in run)
            compute = _compiled(frame, run, results, None)
            step = observer.fusing(step_at(run.start), frame, run, compute, then)
        frame.steps[run.start] = step


def _runs(code: Sequence[Instruction], loop: range) -> Iterator[range]:
    """None crosses into another block, since each block ends with something else."""
    for is_simple, group in groupby(loop, lambda position: _is_simple(code[position])):
        if is_simple:
            positions = list(group)
            yield range(positions[0], positions[-1] + 1)


def _is_simple(instruction: Instruction) -> bool:
    """It makes an integer from integers, and cannot fail."""
    row = instruction.row
    if not row.behaviour or "result" not in row.fields or row.mnemonic.startswith(_MAY_TRAP):
        return False
    return all(
        isinstance(mark, Immediate | int)
        or (isinstance(mark, RegisterField) and mark.view in _INTEGERS)
        for mark in (*row.parameters, row.fields["result"])
    )


def _compiled(frame: Frame, run: range, returned: str, then: Step | None) -> Callable[[], Any]:
    """Its text holds only names made here and integers, and so nothing else from the module."""
    names: dict[str, Any] = {"then": then}

    def place(register: Any, *, bits: bool) -> str:
        bank, index = frame.cell(register, bits=bits)
        names[name := f"bank_{bank.format}"] = bank
        return f"{name}[{index:d}]"

    lines = ["def step():"]
    for position in run:
        _, row, operands, _ = frame.code[position]
        given, result = iter(operands.values()), operands["result"]
        arguments = [
            place(next(given), bits=mark.unsigned)
            if isinstance(mark, RegisterField)
            else f"{next(given) if isinstance(mark, Immediate) else mark:d}"
            for mark in row.parameters
        ]
        names[f"row{position}"] = row.behaviour
        value = f"row{position}({', '.join(arguments)}) & {mask_of(result):d}"
        if row.mnemonic.startswith("vm.const."):
            value = f"{operands.get('value', 0) & mask_of(result):d}"
        lines.append(f"    {place(result, bits=True)} = result{position} = {value}")
    exec("\n".join([*lines, f"    return {returned}"]), names)
    step: Callable[[], Any] = names["step"]
    return step
