"""How much of a program a capture shows, and the subjects that the run itself checks."""

from collections.abc import Iterator

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import NotChecked, rule
from irscope.analysis.findings.verdict import Omission
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, DispatchValues, Gap, Snapshot
from irscope.importers.dialects.census import other_languages, stops_early, unread_dialects
from irscope.support.text import count, some
from irscope.vm import vmfb
from irscope.vm.signature import INITIALIZER, entry_points


@rule("allocation-over-limit", subject="capacity", needs=needs.real_device)
def capacity(capture: Capture) -> Iterator[NotChecked]:
    """A device that cannot give the memory fails the run, which `run_failed` explains."""
    yield from ()


@rule("run-failed", subject="the HAL's errors", applies=lambda it: it.program.kind == "replay-file")
def hal_errors(capture: Capture) -> Iterator[NotChecked]:
    """An operation that the HAL refused fails the run, which `run_failed` explains."""
    yield from ()


@rule("out-of-bounds", subject="bounds", needs=needs.tensors)
def bounds(capture: Capture) -> Iterator[NotChecked]:
    """An index out of bounds fails the run, which `run_failed` explains."""
    program, finished = capture.program, capture.count(Dispatch, "WHERE finished")
    if "indices" in program.checks or not finished:
        return
    if program.kind == "module" and not program.given("--source"):
        yield NotChecked("its kernels were built without index checks; add --source model.mlir")
    elif program.kind == "module" and needs.statistics(capture) == needs.SOURCE_NOT_USED:
        yield NotChecked(needs.SOURCE_NOT_USED)
    elif "poison" not in program.checks:
        yield NotChecked(needs.NOT_WATCHED)
    elif missed := finished - capture.count(DispatchValues, "WHERE is_guarded"):
        yield NotChecked(needs.unevaluable(capture), f"bounds in {count(missed, 'dispatch')}")


def of_the_input(capture: Capture) -> Iterator[Omission]:
    """Yield the parts of the program that no rule has seen."""
    if capture.program.kind == "pass-log":
        yield from _of_pass_log(capture)
    if capture.step_count:
        yield from _other_functions(capture)
        if _has_made_up_inputs(capture):
            yield Omission("real inputs", "the inputs were made up; give each with --input")
    if reason := _why_unfinished(capture):
        yield Omission(f"the rest of the {'run' if capture.step_count else 'file'}", reason)


def _of_pass_log(capture: Capture) -> Iterator[Omission]:
    for dialect in unread_dialects(capture):
        yield Omission(f"dialect {dialect}", needs.why_unread(capture))
    for language in other_languages(capture):
        yield Omission(language.value, needs.why_unread(capture))
    if not capture.failure and stops_early(capture):
        last = capture.snapshot(capture.count(Snapshot))
        reason = f"the log is cut short, at {last.name}; check a whole log, or the program itself"
        if last.index == 1:
            reason = "the IR ends before the compile does; check the program itself"
        yield Omission("later passes", reason)


def _other_functions(capture: Capture) -> Iterator[Omission]:
    data, called = capture.module_bytes(), capture.program.function
    if data is None or called is None:
        return
    # `main$async` is the same code as `main`, behind another calling convention.
    names = [called, *(call.function for call in capture.function_calls())]
    made = list(dict.fromkeys(name.removesuffix("$async") for name in names))
    exports = entry_points(vmfb.read(memoryview(data)))
    for name in dict.fromkeys(export.removesuffix("$async") for export in exports):
        if name not in made:
            others = f"{some([f'@{each}' for each in made])} {'were' if made[1:] else 'was'}"
            yield Omission(f"@{name}", f"not run, only {others}; choose with --function or --call")


def _has_made_up_inputs(capture: Capture) -> bool:
    program = capture.program
    if program.kind == "trace-log" or program.given("--calls-from"):
        return False
    # A call that is given by `--call` has inputs if any word follows the function's name.
    has_inputs = [len(call.split()) > 1 for call in program.given("--call")]
    if program.given("--function") or program.given("--input") or not has_inputs:
        has_inputs.insert(0, bool(program.given("--input")))
    return any(capture.inputs(n) for n, is_given in enumerate(has_inputs, 1) if not is_given)


def _why_unfinished(capture: Capture) -> str | None:
    failure, steps = capture.failure, capture.step_count
    place = f" at step {steps - 1}" if steps else ""
    if failure and failure.stage != "engine":
        return f"it stopped{place}; mend that, and check again" if steps else None
    if not capture.program.finished:
        return f"the recording is cut short{place}; run the program to its end"
    if capture.program.kind == "trace-log" and not _shows_return(capture):
        return f"the log is cut short{place}, before a call returns; check a whole log"
    return None


def _shows_return(capture: Capture) -> bool:
    """A `vm.return` with many operands is one of the instructions that a trace log leaves out."""
    steps = capture.step_count
    if capture.program.function == INITIALIZER:
        return False
    return not capture.state(steps).frames or bool(capture.select(Gap, "WHERE step = ?", steps - 1))
