"""Calls between bytecode functions that IREE's runtimes before 3.13 get wrong.

Those copy one word for each number, whatever its width. Arguments are packed from register 0 on,
so a 64-bit one shifts all that follow it; a 64-bit result keeps the high word that was there.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from irscope.capture.reader import Capture
from irscope.capture.records import Instruction
from irscope.capture.registers import Reading, Register, decode, encode
from irscope.capture.steps import Step

MAX_CALLS = 2000
"""How many calls and returns with 64-bit values are looked at."""
MAX_TRACED = 50
"""How many of those that change a value are followed."""
MAX_STEPS = 20_000
"""How far a wrong value is followed."""
_WORD = (1 << 32) - 1


class Garbled(NamedTuple):
    step: Step
    """A call, or a return to another function."""
    position: int
    """Among its arguments or results."""
    right: Reading
    """In the register that receives it."""
    wrong: Reading


class Use(NamedTuple):
    step: Step
    position: int
    """Among its operands."""


class _Passed(NamedTuple):
    position: int
    source: Reading
    target: Reading


def at_risk(capture: Capture) -> set[int]:
    """Return the ids of the instructions that pass a 64-bit value to another function."""
    passing = capture.select(
        Instruction, "WHERE op = 'vm.return' OR callee IS NOT NULL AND NOT is_import"
    )
    return {each.id for each in passing if any(register.is_pair for register in each.reads)}


def harmful_calls(capture: Capture) -> Iterator[list[tuple[Garbled, Use]]]:
    """Yield, once for each instruction, the values that it would change and that are then used."""
    reported: set[int] = set()
    fresh = (each for each in _garbled(capture) if each[0].step.instruction.id not in reported)
    for values in islice(fresh, MAX_TRACED):
        if used := [(each, use) for each in values if (use := _first_use(capture, each))]:
            reported.add(values[0].step.instruction.id)
            yield used


def _garbled(capture: Capture) -> Iterator[list[Garbled]]:
    """Yield the values that would arrive changed, for each step that has any."""
    if not (risky := at_risk(capture)):
        return
    for step in islice(capture.steps(among=risky), MAX_CALLS):
        passed = _passed(step)
        arrived = _arguments(passed) if step.instruction.callee else _results(capture, step, passed)
        changed = [
            Garbled(step, each.position, each.target, wrong)
            for each, bits in zip(passed, arrived)
            if (wrong := _holding(each.target.register, bits)).text != each.target.text
        ]
        if changed:
            yield changed


def _arguments(passed: list[_Passed]) -> list[int]:
    """Return the two words that each argument's register would begin with."""
    words = dict(enumerate(_low_word(each.source) for each in passed))
    numbers = (each.target.register.number for each in passed)
    return [words.get(number, 0) | words.get(number + 1, 0) << 32 for number in numbers]


def _results(capture: Capture, step: Step, passed: list[_Passed]) -> Iterator[int]:
    """Yield each result's low word, under the high word that the caller's register had."""
    for _, source, target in passed:
        high = Register("i32", target.register.number + target.register.is_pair)
        stale = Reading(high, capture.state(step.number).read(high, -2))
        yield _low_word(source) | _low_word(stale) << 32


def _first_use(capture: Capture, garbled: Garbled) -> Use | None:
    """Return where the value, or one computed from it, first reaches an import or the host.

    Failing that, return the first branch that it decides.
    """
    start, branch = garbled.step.number + 1, None
    tainted = {_place(garbled.right.register, _receiver(garbled.step))}
    for step in capture.steps(start, start + MAX_STEPS):
        op, depth = step.instruction.op, step.depth
        reads = [_place(each.register, depth) in tainted for each in step.operands]
        if any(reads) and (step.instruction.is_import or not _receiver(step)):
            return Use(step, reads.index(True))
        if any(reads) and op in ("vm.cond_br", "vm.br_table"):
            branch = branch or Use(step, reads.index(True))
        if _receiver(step) == depth:
            written = {_place(each.register, depth): any(reads) for each in step.writes}
            written |= {_place(to, depth): _place(of, depth) in tainted for of, to in step.moves}
        else:
            written = {_place(w.register, _receiver(step)): reads[at] for at, _, w in _passed(step)}
        tainted = {each for each in tainted - written.keys() if each[0] <= max(_receiver(step), 1)}
        tainted.update(place for place, is_wrong in written.items() if is_wrong)
        if not tainted:
            break
    return branch


def _receiver(step: Step) -> int:
    """Return the depth of the frame that a step writes; 0 stands for the host."""
    if step.instruction.op == "vm.return":
        return step.depth - 1
    return step.depth + (step.instruction.callee is not None and not step.instruction.is_import)


def _place(register: Register, depth: int) -> tuple[int, bool, int]:
    return 0 if register.is_global else depth, register.view == "ref", register.number


def _passed(step: Step) -> list[_Passed]:
    """Return each number that a call or a return passes on."""
    sources = [(at, each) for at, each in enumerate(step.operands) if each.register.view != "ref"]
    targets = [each for each in step.writes if each.register.view != "ref"]
    return [_Passed(at, source, target) for (at, source), target in zip(sources, targets)]


def _low_word(reading: Reading) -> int:
    return encode(reading.register.view, reading.value or 0) & _WORD


def _holding(register: Register, bits: int) -> Reading:
    return Reading(register, decode(register.view, bits if register.is_pair else bits & _WORD))
