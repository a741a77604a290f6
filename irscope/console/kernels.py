"""Commands for the inside of a kernel, and what the usual ones do there."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from irscope.analysis.findings.hazards import hazard_lines
from irscope.capture.records import Dispatch
from irscope.console import describe, moving, values
from irscope.console.commands import command, in_kernel, whole_number
from irscope.console.shell import Console
from irscope.debugger.breakpoints import split_condition
from irscope.debugger.expressions.evaluate import evaluate
from irscope.debugger.expressions.regions import Region
from irscope.debugger.expressions.syntax import Expression, SourceName, parse
from irscope.debugger.kernels.state import spans
from irscope.ir.core import Op
from irscope.support.errors import UsageError
from irscope.support.tables import table
from irscope.support.text import count, format_bytes

if TYPE_CHECKING:
    from irscope.debugger.kernels.session import KernelSession

MAX_WRITES = 8
_CONTEXT_LINES = 5
_ENTER = re.compile(r"(?P<kernel>[^\d\s,]\S*)?\s*(?P<workgroup>\d{1,9}(?:\s*[, ]\s*\d{1,9}){0,2})?")


def _inside(console: Console) -> "KernelSession":
    if (kernel := console.session.kernel) is None:
        raise UsageError("the program is not in a kernel", hint="`enter` one at a dispatch")
    return kernel


def _kernel_names(console: Console) -> list[str]:
    capture = console.session.capture
    return [*capture.kernels(), *(each.name for each in capture.select(Dispatch))]


@command("enter [KERNEL] [X,Y,Z]", complete=_kernel_names)
def enter(console: Console, text: str) -> Iterator[str]:
    """Emulate a workgroup of the dispatch at the cursor, on its real inputs, an op at a time.

    The usual commands then move by op, and `finish` leaves. `enter KERNEL` uses made-up data.
    break barrier      break access      break 129      break gpu.shuffle      goto hazard
    print %12      print shared0[3, :]      watch shared0[3, 5]      why shared0[3, 5]
    thread 5      info threads      info shared      info accesses
    """
    from irscope.debugger.kernels import entering  # It loads the emulator and the compiler.

    if not (given := _ENTER.fullmatch(text)):
        raise UsageError("usage: enter [KERNEL] [X,Y,Z]", hint="a workgroup is written as 3,0,0")
    x, y, z, *_ = *map(int, re.findall(r"\d+", given["workgroup"] or "")), 0, 0, 0
    kernel = entering.enter(console.session, (x, y, z), given["kernel"])
    grid = "x".join(map(str, kernel.inputs.launch.grid))
    threads = count(kernel.kernel.threads, "thread")
    yield f"In {kernel.name}, workgroup {x},{y},{z} of {grid}, with {threads}."
    yield from moving.report(console, kernel.stop)


@command("thread [NUMBER|all]", complete=lambda _: ["all"])
def thread(console: Console, text: str) -> Iterator[str]:
    """In a kernel, choose the thread whose values are shown. `all` shows those of each."""
    kernel = _inside(console)
    if text:
        kernel.choose_thread(None if text == "all" else whole_number(text))
    state = kernel.state()
    if state.thread is None:
        yield f"All {len(state.activities)} threads, of which {state.active_threads} are active."
        return
    width, height, _ = state.ir.workgroup_size
    rest, x = divmod(state.thread, width)
    subgroup, lane = divmod(state.thread, state.ir.subgroup_size)
    where = f"{x},{rest % height},{rest // height}; lane {lane} of subgroup {subgroup}"
    yield f"Thread {state.thread} ({where}) is {state.activities[state.thread]}."


def threads(console: Console) -> Iterator[str]:
    state, rows = _inside(console).state(), []
    for first in range(0, len(state.activities), size := state.ir.subgroup_size):
        members = range(first, min(first + size, len(state.activities)))
        for activity in dict.fromkeys(state.activities[n] for n in members):
            alike = [n for n in members if state.activities[n] == activity]
            rows.append(
                ("*" if state.thread in alike else "", first // size, spans(alike), activity)
            )
    return table(("", "subgroup", "threads", "state"), rows)


def shared(console: Console) -> Iterator[str]:
    rows = [
        (b.name, b.type, format_bytes(b.bytes), f"{b.is_written.sum()} of {b.values.size}", b.line)
        for b in _inside(console).state().buffers
    ]
    return table(("buffer", "type", "size", "written", "line"), rows)


def accesses(console: Console) -> Iterator[str]:
    state = _inside(console).state()
    rows = [
        (line, cost.kind, cost.buffer, cost.threads, cost.bytes_each, cost.estimate or None)
        for line in range(1, state.ir.text.count("\n") + 1)
        for cost in state.costs(line)
    ]
    return table(("line", "access", "buffer", "threads", "bytes", "estimate"), rows, "-")


@in_kernel("goto")
def goto(console: Console, where: str) -> Iterator[str]:
    kernel, (word, _, kind) = _inside(console), where.partition(" ")
    if word == "hazard":
        hazard = kernel.goto_hazard(kind.strip() or None)
        yield from hazard_lines(hazard, kernel.kernel.threads)
        yield from moving.report(console, kernel.stop)
    elif where == "end":
        yield from moving.report(console, kernel.goto(1 << 62))
    elif where[0].isdigit():
        yield from moving.report(console, kernel.goto(whole_number(where)))
    else:
        yield from moving.goto(console, where)


@in_kernel("finish")
def finish(console: Console, _: str) -> Iterator[str]:
    yield f"Leaving {_inside(console).name}."
    yield from moving.finish(console, "")


@in_kernel("list")
def list_ir(console: Console, line: str) -> Iterator[str]:
    state = _inside(console).state()
    lines = state.ir.text.rstrip().split("\n")
    centre = whole_number(line, state.line or len(lines))
    if centre > len(lines):
        raise UsageError(f"the kernel's IR has {len(lines)} lines")
    for at in range(max(centre - _CONTEXT_LINES, 1), min(centre + _CONTEXT_LINES, len(lines)) + 1):
        yield f"{'=>' if at == state.line else '  '} {at:4}  {describe.cut(lines[at - 1])}"


@in_kernel("backtrace")
def backtrace(console: Console, _: str) -> Iterator[str]:
    kernel = _inside(console)
    if (op := kernel.run.op) is None:
        raise UsageError("the workgroup has ended", hint="go back with `reverse-step`")
    around = [each for each in (op, *op.ancestors()) if each is not kernel.kernel.module]
    for number, each in enumerate(around):
        line = kernel.kernel.lines[each]
        yield f"#{number}  IR line {line}  {each.known_as}{describe.at(each.origins)}"


@in_kernel("print")
def print_value(console: Console, text: str) -> Iterator[str]:
    run = _inside(console).run
    is_across_lanes = run.thread is None and run.value_named(text) is not None
    if is_across_lanes and (number := run.uniform_number(text)) is not None:
        yield f"{text} = {number} in every thread"
        return
    yield from values.print_value(console, text)
    if is_across_lanes and run.op and not run.mask.all():
        idlers = spans((~run.mask).nonzero()[0])
        console.say(f"Threads {idlers} are idle, so their values may mean nothing.", "note")


@in_kernel("watch")
def watch(console: Console, spec: str) -> Iterator[str]:
    kernel, expression = _inside(console), parse(split_condition(spec)[0])
    is_later = isinstance(expression, SourceName) and kernel.run.value_named(str(expression))
    value = None if is_later else evaluate(expression, console.session.scoped_state())
    watched: Expression | Region = expression
    if isinstance(value, Region) and kernel.run.local_buffer(value):
        watched = replace(value, data=None)
    point = console.session.breakpoints.watch(spec, watched, None)
    point.kernel = kernel.name
    yield f"Watchpoint {point.number} on {point.spec}"


@in_kernel("why")
def why(console: Console, text: str) -> Iterator[str]:
    kernel = _inside(console)
    state, region = kernel.state(), evaluate(parse(text), console.session.scoped_state())
    if not (isinstance(region, Region) and kernel.run.local_buffer(region)):
        yield from _definition(console, kernel, text)
        return
    writes = kernel.run.last_writes(region)
    if unwritten := region.count - sum(len(write.threads) for write in writes):
        part = f"{count(unwritten, 'element')} of " if writes else ""
        yield f"Nothing has written {part}{text}."
    for write in writes[:MAX_WRITES]:
        who = f"{'threads' if len(set(write.threads)) > 1 else 'thread'} {spans(write.threads)}"
        what = text if region.count == 1 else count(len(write.threads), "element")
        yield f"{what}: written by {who}, in op {write.place}"
        yield from describe.kernel_line(console.session.capture, state.ir, write.line)
    if writes[MAX_WRITES:]:
        yield f"... and {count(len(writes) - MAX_WRITES, 'earlier write')}"


def _definition(console: Console, kernel: "KernelSession", name: str) -> Iterator[str]:
    if (value := kernel.run.value_named(name)) is None:
        hint = "to see who writes a binding, `watch` it"
        raise UsageError(f"'{name}' is not a value, shared memory or a stack buffer", hint=hint)
    if isinstance(value.owner, Op):
        yield f"{name} is the result of"
        line = kernel.kernel.lines[value.owner]
    else:
        yield f"{name} is an argument of the block that begins with"
        line = kernel.kernel.lines[value.owner.ops[0]]
    yield from describe.kernel_line(console.session.capture, kernel.kernel.ir, line)


@in_kernel("set")
def refuse_to_set(console: Console, _: str) -> Iterator[str]:
    hint = "leave it with `reverse-finish`, set its bindings, and `enter` again"
    raise UsageError("nothing can be set inside a kernel", hint=hint)
