"""A run written as text or as JSON lines."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import IO

from irscope.analysis.wording import location
from irscope.capture.reader import Capture, unnamed_argument
from irscope.capture.records import Argument, Dispatch
from irscope.capture.registers import Reading
from irscope.capture.steps import Step
from irscope.cli.common import hit_lines
from irscope.cli.output import safe
from irscope.console import describe
from irscope.debugger.breakpoints import Breakpoint
from irscope.debugger.session import Session
from irscope.debugger.stops import Hit, Stop

_STEPS_AT_ONCE = 20_000
"""Text is printed as the program runs, so that an endless loop can be piped to `head`."""


def write_text(session: Session, only: Sequence[str], out: IO[str]) -> Stop:
    hits: defaultdict[int, list[str]] = defaultdict(list)

    def keep(point: Breakpoint, hit: Hit) -> bool:
        hits[session.cursor] += hit_lines(session, point, hit)
        return False

    session.on_hit = keep
    stop, printed = session.run(until=_STEPS_AT_ONCE), 0
    while True:
        is_last = stop.reason != "arrived"
        chosen, end = _chosen(session.capture, only), None if stop.is_final else session.cursor
        for step in session.capture.steps(printed, end, None if hits else chosen):
            lines = hits.pop(step.number, [])
            if step.instruction.is_import and not only:
                ran = session.capture.select(Dispatch, "WHERE ran_at = ? ORDER BY 1", step.number)
                lines += (f"        {describe.launch(d)}{describe.at(d.origins)}" for d in ran)
            if chosen is None or step.instruction.id in chosen:
                place = f"{step.number:>6}  [{describe.site(step.instruction)}]"
                lines.insert(0, f"{place}  {describe.executed(session.capture, step)}")
            out.writelines(safe(line) + "\n" for line in lines)
        if is_last:
            results = () if only else session.capture.results()
            out.writelines(safe(describe.tensor(result)) + "\n" for result in results)
            return stop
        printed = session.cursor
        stop = session.resume(until=printed + _STEPS_AT_ONCE)


def write_jsonl(session: Session, only: Sequence[str], out: IO[str]) -> Stop:
    """Write a line of JSON for each step. Hits also go to stderr, for a person to read."""
    hits: defaultdict[int, list[object]] = defaultdict(list)
    log = session.on_hit

    def keep(point: Breakpoint, hit: Hit) -> bool:
        calls = session.capture.backtrace(session.state().vm)
        backtrace = [{"function": call.function, "offset": call.offset} for call in calls]
        hits[session.cursor].append(
            {"spec": point.spec, "dispatch": session.position.dispatch, "backtrace": backtrace}
        )
        return log(point, hit)

    session.on_hit = keep
    stop, capture = session.run(), session.capture
    returned = _results_of_functions(capture)
    for step in capture.steps(0, None if stop.is_final else session.cursor, _chosen(capture, only)):
        entry = _entry(capture, step, returned.get(step.number))
        entry |= {"hits": hits[step.number]} if step.number in hits else {}
        out.write(json.dumps(entry) + "\n")
    return stop


def _chosen(capture: Capture, globs: Sequence[str]) -> set[int] | None:
    """Return the instructions whose op or callee matches, or None for all."""

    @cache
    def matches(name: str | None) -> bool:
        return any(name and fnmatchcase(name, glob.lstrip("@")) for glob in globs)

    rows = capture.query("SELECT id, op, callee FROM instructions") if globs else None
    return None if rows is None else {id for id, *names in rows if any(map(matches, names))}


def _results_of_functions(capture: Capture) -> dict[int, list[Reading]]:
    """Return the results of the module's own functions, by the step of each call."""
    results: dict[int, list[Reading]] = {}
    if not capture.query("SELECT 1 FROM instructions WHERE callee NOTNULL AND NOT is_import"):
        return results
    calls: dict[int, Step] = {}
    for step in capture.steps(among=_chosen(capture, ["vm.call*", "vm.return"])):
        if step.instruction.callee and not step.instruction.is_import:
            calls[step.depth + 1] = step
        elif step.instruction.op == "vm.return" and (call := calls.pop(step.depth, None)):
            values = (operand.value for operand in step.operands)
            results[call.number] = list(map(Reading, call.instruction.writes, values))
    return results


def _entry(capture: Capture, step: Step, returned: list[Reading] | None) -> dict[str, object]:
    instruction = step.instruction
    entry: dict[str, object] = {
        "step": step.number,
        "function": instruction.function,
        "offset": instruction.offset,
        "op": instruction.op,
        "location": location(instruction.origins),
    }
    if not instruction.callee:
        return entry | {"reads": _readings(step.operands), "writes": _readings(step.writes)}
    if call := capture.call(step.number) if instruction.is_import else None:
        arguments, results = call.arguments, call.results
    else:
        arguments = _numbered("arg", step.operands)
        results = None if returned is None else _numbered("result", returned)
    return entry | {
        "callee": instruction.callee,
        "args": [_argument(argument) for argument in arguments],
        "results": None if results is None else [_argument(result) for result in results],
    }


def _numbered(prefix: str, readings: Iterable[Reading]) -> tuple[Argument, ...]:
    return tuple(unnamed_argument(f"{prefix}{n}", reading) for n, reading in enumerate(readings))


def _argument(argument: Argument) -> dict[str, object]:
    return argument._asdict() | {"value": _number(argument.value)}


def _number(value: object) -> object:
    """Return the value for JSON, in which NaN and the infinities must be strings."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _readings(readings: Iterable[Reading]) -> list[dict[str, object]]:
    arguments = (unnamed_argument("", reading) for reading in readings)
    return [{"register": each.register, "value": _number(each.value)} for each in arguments]
