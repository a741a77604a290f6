"""Commands that move the cursor, and what they say on arrival."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from irscope.console import describe
from irscope.console.breaking import places
from irscope.console.commands import command, whole_number
from irscope.console.shell import Console
from irscope.console.values import displayed
from irscope.debugger.stops import PassStop, Stop
from irscope.driver.options import parse_call
from irscope.ir.skeleton.diff import diff
from irscope.support.errors import UsageError

if TYPE_CHECKING:
    from irscope.debugger.kernels.session import KernelSession

_MAX_DIFF_LINES = 60
_REMARKS = {"interrupted": "Interrupted.", "beginning": "At the beginning."}


def report(console: Console, stop: Stop) -> Iterator[str]:
    session = console.session
    known = {point.number: point for point in session.breakpoints}
    for hit in stop.hits:
        point = known.get(hit.breakpoint)
        kind = "Watchpoint" if point and point.kind == "watch" else "Breakpoint"
        title = f"{kind} {hit.breakpoint}, {point.spec}" if point else f"{kind} {hit.breakpoint}"
        yield f"{title}: {hit.detail}" if hit.detail else title
    if kernel := session.kernel:
        yield from _inside_kernel(console, kernel, stop)
        return
    if stop.failure:
        console.say(describe.failure(session.capture, stop.failure), "error")
    elif stop.reason in _REMARKS:
        yield _REMARKS[stop.reason]
    elif stop.reason == "finished":
        yield f"Finished after {session.cursor} steps." if stop.position else "There is no run."
        yield from map(describe.tensor, session.capture.results(session.state().call))
    if stop.pass_stop:
        yield from _inside_pass(console, stop.pass_stop)
    elif stop.position:
        said = describe.failure(session.capture, stop.failure).split("\n") if stop.failure else ()
        yield from (line for line in describe.place(session.state()) if line not in said)
        yield from displayed(console)


def _inside_kernel(console: Console, kernel: "KernelSession", stop: Stop) -> Iterator[str]:
    if error := kernel.run.error:
        console.say(f"error: {error}", "error")
    elif stop.reason in _REMARKS:
        yield _REMARKS[stop.reason]
    yield from describe.kernel_place(console.session.capture, kernel.state())
    yield from displayed(console)


def _inside_pass(console: Console, stop: PassStop) -> Iterator[str]:
    before, console.last_ir = console.last_ir, stop.text
    if stop.pattern is None:
        yield f"before pass {stop.name}"
        return
    yield f"in pass {stop.name}, after {stop.pattern}{describe.at(stop.origins)}"
    changes = list(diff(before.split("\n"), stop.text.split("\n")).unified(0)) if before else []
    yield from changes[:_MAX_DIFF_LINES]
    if changes[_MAX_DIFF_LINES:]:
        yield f"... and {len(changes) - _MAX_DIFF_LINES} more lines"


@command("run", "r")
def run(console: Console, _: str) -> Iterator[str]:
    """Run from the beginning until a breakpoint or the end."""
    return report(console, console.session.run())


@command("replay")
def replay(console: Console, _: str) -> Iterator[str]:
    """Make a recorded application's calls again, as a program that `set` and `call` can change."""
    console.session.replay_application()
    return report(console, console.session.start())


@command("start")
def start(console: Console, _: str) -> Iterator[str]:
    """Compile, and stop before the first instruction."""
    session = console.session
    has_begun = session.stop and session.stop.position
    return report(console, session.goto(0) if has_begun else session.start())


@command("continue", "c", repeats=True)
def resume(console: Console, _: str) -> Iterator[str]:
    """Go on until a breakpoint or the end."""
    return report(console, console.session.mover.resume())


@command("call NAME [INPUT...]", complete=lambda console: console.session.capture.functions())
def call(console: Console, text: str) -> Iterator[str]:
    """Call a function after the calls so far, with the globals as they left them.

    An input is spelt as for --input, or is an earlier result: `call decode call1.result0`.
    """
    return report(console, console.session.call(parse_call(text)))


@command("until SPEC [if CONDITION]", "u", "advance", complete=places)
def until(console: Console, spec: str) -> Iterator[str]:
    """Go on to a place, written as for `break`, or to a breakpoint before it."""
    return _until(console, spec, console.session.mover.resume)


@command("reverse-until SPEC [if CONDITION]", "ru", complete=places)
def reverse_until(console: Console, spec: str) -> Iterator[str]:
    """Go back to a place, written as for `break`, or to a breakpoint after it."""
    return _until(console, spec, console.session.mover.reverse_continue)


def _until(console: Console, spec: str, move: Callable[[], Stop]) -> Iterator[str]:
    session = console.session
    point = session.add_breakpoint(spec)
    try:
        stop = move()
    finally:
        session.breakpoints.delete(point.number)
    hits = tuple(hit for hit in stop.hits if hit.breakpoint != point.number)
    return report(console, replace(stop, hits=hits))


@command("step [COUNT]", "s", "si", "stepi", repeats=True)
def step(console: Console, count: str) -> Iterator[str]:
    """Run one instruction, going into calls; in the compiler, one rewrite; in a kernel, one op."""
    return report(console, console.session.mover.step(max(whole_number(count, 1), 1)))


@command("next [COUNT]", "n", "ni", "nexti", repeats=True)
def step_over(console: Console, count: str) -> Iterator[str]:
    """Run one instruction, going over calls; in the compiler, to the next pass."""
    stop = console.session.mover.next()
    for _ in range(whole_number(count, 1) - 1):
        if stop.reason != "arrived":
            break
        stop = console.session.mover.next()
    return report(console, stop)


@command("finish", "fin", repeats=True)
def finish(console: Console, _: str) -> Iterator[str]:
    """Run until the function returns; at a dispatch or in its kernel, until that has run."""
    return report(console, console.session.finish())


@command("reverse-step [COUNT]", "rs", "rsi", repeats=True)
def reverse_step(console: Console, count: str) -> Iterator[str]:
    """Go back one instruction."""
    return report(console, console.session.mover.reverse_step(whole_number(count, 1)))


@command("reverse-next", "rn", "rni", repeats=True)
def reverse_next(console: Console, _: str) -> Iterator[str]:
    """Go back one instruction, over calls."""
    return report(console, console.session.mover.reverse_next())


@command("reverse-finish", "rf", repeats=True)
def reverse_finish(console: Console, _: str) -> Iterator[str]:
    """Go back to the call of this function."""
    return report(console, console.session.reverse_finish())


@command("reverse-continue", "rc", repeats=True)
def reverse_continue(console: Console, _: str) -> Iterator[str]:
    """Go back until a breakpoint or the beginning."""
    return report(console, console.session.mover.reverse_continue())


@command("goto STEP", "g", complete=lambda _: ["end", "dispatch", "call", "hazard"])
def goto(console: Console, where: str) -> Iterator[str]:
    """Go to a step, `[after] dispatch N`, `call N` or the `end`, passing over breakpoints.

    In a kernel, a number counts its ops, and `goto hazard` finds the workgroup's first race.
    """
    session = console.session
    if where.startswith("hazard"):
        raise UsageError("the program is not in a kernel", hint="`enter` one at a dispatch")
    if where == "end":
        return report(console, session.run_to_end())
    if where.startswith("call"):
        return report(console, session.goto_call(whole_number(where[4:].lstrip(" :#"))))
    if (place := where.removeprefix("after").lstrip()).startswith("dispatch"):
        index = whole_number(place.removeprefix("dispatch").lstrip(" :#"))
        return report(console, session.goto_dispatch(index, done=place != where))
    return report(console, session.goto(whole_number(where)))
