"""A recorded application: where its own runtime and the replay went different ways."""

from collections.abc import Iterator

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, NotChecked, Severity, rule
from irscope.analysis.next_steps import command_line, how_to_compare
from irscope.capture.journal import Unread
from irscope.capture.reader import Capture
from irscope.capture.records import Application, ApplicationCall, Difference, FunctionCall
from irscope.driver.deaths import describe_death
from irscope.driver.device_uris import DeviceUri
from irscope.support.text import count, some
from irscope.vm.releases import RELEASES

_RULE = "replay-differs"
_OUR_OWN_CHECKS = ("out-of-bounds", "uninitialised-read")
"""IREE's runtime goes on past these, so that the replay alone stops is no difference."""


@rule(
    _RULE,
    subject="the application's results",
    needs=needs.real_device,
    applies=lambda capture: capture.application is not None,
)
def replay_differs(capture: Capture) -> Iterator[Finding | NotChecked]:
    application, calls = capture.application, capture.select(ApplicationCall)
    assert application
    if capture.edits():
        yield NotChecked("the run was changed with `set`; `unset` undoes that")
        return
    pairs = list(zip(calls, capture.function_calls()))
    inherited = [call for call in calls if application.contexts[call.context - 1].is_inherited]
    unknown = {call.index for call in inherited}
    every = capture.select(Difference, "ORDER BY call, result")
    if any(each.call in unknown for each in every):
        reason = "a forked process inherited a context's globals, and here they start afresh"
        yield NotChecked(reason, f"results of {_calls(inherited)}")
    if differences := [each for each in every if each.call not in unknown]:
        first = next((each for each in differences if not each.is_rounding), differences[0])
        yield _other_result(capture, application, *pairs[first.call - 1], first, differences)
    if end := _other_end(capture, application, calls, pairs):
        yield end
    unread = [call for call, _ in pairs if call.outcome == "queued" or Unread() in call.results]
    if unread:
        yield NotChecked(
            "the program's own were too large to keep, or it never waited for them",
            f"results of {_calls(unread)}",
        )
    if application.gap:
        yield NotChecked(application.gap, f"calls after call {len(calls)}")


def _other_result(
    capture: Capture,
    application: Application,
    call: ApplicationCall,
    replayed: FunctionCall,
    first: Difference,
    differences: list[Difference],
) -> Finding:
    place = f"[{', '.join(map(str, first.first))}]" if first.first else ""
    evidence = [f"result{first.result}{place} was {first.theirs} there, and is {first.ours} here"]
    if first.elements > 1:
        rounding = ", which may be rounding" if first.is_rounding else ""
        evidence.append(
            f"{first.differing} of {first.elements} elements differ, "
            f"by at most {first.max_error}{rounding}"
        )
    if others := sorted({each.call for each in differences} - {first.call}):
        evidence.append(f"calls that differ too: {some(list(map(str, others)))}")
    causes = list(_causes(capture, application, call))
    if first.is_repeatable is False:
        causes.insert(0, "two replays differ as well: it has a race, or reads unwritten memory")
    unknown = (
        "no cause is on record: a kernel may read unwritten memory or outside its buffers, "
        "or the program may have changed the module's memory behind its back"
    )
    is_checked = "poison" in capture.program.checks
    return Finding(
        _RULE,
        "warning" if first.is_rounding else "error",
        f"{_named(call)} gave other results in the program's own runtime than here",
        (*evidence, *(causes or [unknown])),
        how_to_compare(capture) if is_checked else f"try {command_line(capture, 'check')}",
        panel="bytecode",
        call=call.index,
        step=replayed.last_step,
    )


def _other_end(
    capture: Capture,
    application: Application,
    calls: list[ApplicationCall],
    pairs: list[tuple[ApplicationCall, FunctionCall]],
) -> Finding | None:
    """Return the finding for a call that ended otherwise there, or for a death between calls."""
    death, failure = describe_death(application.status), capture.failure

    def finding(severity: Severity, message: str, call: ApplicationCall, *facts: str) -> Finding:
        evidence = (*facts, *_causes(capture, application, call))
        step = pairs[call.index - 1][1].last_step
        return Finding(
            _RULE, severity, message, evidence, panel="bytecode", call=call.index, step=step
        )

    for call, replayed in pairs:
        if replayed.status == "returned" and call.outcome == "raised":
            message = f"{_named(call)} failed in the program's own runtime, and returns here"
            return finding("error", message, call, *(call.error or "").splitlines()[:4])
        if replayed.status == "returned" and call.outcome == "begun":
            return finding(
                "error",
                f"the program {death.message} during {_named(call)}, which returns here",
                call,
                _why_it_died(application),
            )
    if failure and pairs:
        call = pairs[-1][0]
        if call.outcome != "returned" or failure.stage != "run" or failure.rule in _OUR_OWN_CHECKS:
            return None
        message = f"{_named(call)} returned in the program's own runtime, and fails here"
        return finding("warning", message, call)
    if application.status >= 0 or len(pairs) < len(calls) or not capture.program.finished:
        return None
    running = [call for call in calls if call.outcome == "queued"]
    when = f"while {_calls(running)} may have been running" if running else "outside any call"
    return finding(
        "warning" if death.crashed else "note",
        f"the program {death.message} {when}, and the replay ends well",
        calls[-1],
        f"the last that it made was {_named(calls[-1])}",
    )


def _why_it_died(application: Application) -> str:
    death = describe_death(application.status)
    if death.crashed:
        return "a kernel that goes outside its buffers or its stack may crash only one of the two"
    if application.status >= 0:
        return "the call was in a thread or a child process that never finished it"
    return death.hint or "it was ended from outside, perhaps because the call took long or hung"


def _causes(capture: Capture, application: Application, call: ApplicationCall) -> Iterator[str]:
    """Yield each way in which the replay is known not to be the program's run."""
    context = application.contexts[call.context - 1]
    ours = sorted({device.name.partition(":")[0] for device in capture.devices()})
    if any(DeviceUri.parse(each).kind not in ours for each in context.devices):
        yield f"the program ran on {some(context.devices)}, and the replay on {some(ours)}"
    clause = 'WHERE overlaps AND context = ? AND "index" <= ? ORDER BY 1'
    if overlapping := capture.select(ApplicationCall, clause, call.context, call.index + 1):
        yield (
            f"{_calls(overlapping)} began while another thread was calling the same context; "
            "here calls are made in turn"
        )
    if context.is_inherited:
        yield "its process was forked after calls to this context; here the context starts afresh"
    newest = RELEASES[-1].name
    if application.release and not application.release.startswith(f"{newest}."):
        yield f"the program ran on IREE {application.release}, and irscope follows {newest}"


def _named(call: ApplicationCall) -> str:
    return f"call {call.index} (@{call.function})"


def _calls(calls: list[ApplicationCall]) -> str:
    return f"call {calls[0].index}" if len(calls) == 1 else count(len(calls), "call")
