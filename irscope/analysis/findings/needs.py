"""What rules need of a capture. Each function returns why it is missing, or None if it is there."""

from irscope.analysis.dispatches import kernel_usages
from irscope.analysis.next_steps import how_to_compare
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch, DispatchValues, Snapshot
from irscope.importers.dialects.census import is_readable, other_languages, unread_dialects
from irscope.importers.dialects.triton import triton_kernels
from irscope.importers.plans import assigned_buffers, planned_activity
from irscope.ir.other_dialects import advice_of_owner
from irscope.support.text import some

NO_BUFFERS = "the file does not show the kernels' buffers; check the program's source"
NOT_WATCHED = (
    "this run did not look; `irscope check` of the program does, without --quick "
    "(in the console, `check --full`)"
)
ONLY_THE_ERROR = "a terminal's text shows only the error; check the program itself"
ONLY_TIMES = "an .ireeprof file has only the times of kernels, which `irscope profile` shows"
ONLY_THE_DEVICE = (
    "an .ireereplay file has no IR, VM steps, host waits, releases or results; "
    "check the command line that made it"
)
NO_KERNEL_IR = "a module holds no IR of its kernels; check its source"
NO_LAYOUTS = "the module does not say what its bindings hold; add --source model.mlir"
SOURCE_NOT_USED = "--source needs the iree-compile and the flags that made the module"


def ir(capture: Capture) -> str | None:
    if capture.program.kind == "terminal":
        return ONLY_THE_ERROR
    if capture.program.kind == "replay-file":
        return ONLY_THE_DEVICE
    if capture.program.kind == "profile-file":
        return ONLY_TIMES
    if capture.program.kind in ("module", "trace-log"):
        return "the file holds no IR; check the program's source"
    if not is_readable(capture):
        return why_unread(capture)
    if not (capture.count(Snapshot) or capture.failure):
        return "no pass was recorded"
    return None


def why_unread(capture: Capture) -> str:
    """Return why the rules pass over some or all of the IR, and what can be done instead."""
    dialects = unread_dialects(capture)
    if reason := capture.program.read_only or advice_of_owner(dialects):
        return reason
    unread = [*dialects, *other_languages(capture)]
    return f"no rule reads {some(unread)}; `irscope passes` shows the IR"


def unevaluable(capture: Capture) -> str:
    advice = how_to_compare(capture, with_other_compiler=True)
    return f"the reference evaluator cannot run their kernels; {advice}"


def passes(capture: Capture) -> str | None:
    if reason := ir(capture):
        return reason
    if capture.count(Snapshot) > 1:
        return None
    return _failed_compile(capture) or "there is no pass to look at; check the program's source"


def plan(capture: Capture) -> str | None:
    if planned_activity(capture):
        return None
    no_plan = "no snapshot has scheduled `stream` ops; check a dump of --compile-to=stream"
    return ir(capture) or _failed_compile(capture) or no_plan


def run_or_plan(capture: Capture) -> str | None:
    if capture.step_count:
        return None
    # XLA's plan has allocations alone.
    return why_unread(capture) if assigned_buffers(capture) else plan(capture)


def kernels(capture: Capture) -> str | None:
    if capture.has_run:
        return None
    if any(usage.shared_memory_bytes is not None for usage in triton_kernels(capture)):
        return None
    return kernel_buffers(capture)


def kernel_buffers(capture: Capture) -> str | None:
    if not is_readable(capture):
        return why_unread(capture)
    usages = kernel_usages(capture).values()
    if any(usage.stack_bytes is not None or usage.buffers for usage in usages):
        return None
    if capture.program.kind == "mlir" and capture.step_count and not capture.count(Dispatch):
        return None
    return ir(capture) or _failed_compile(capture) or NO_BUFFERS


def run(capture: Capture) -> str | None:
    if capture.step_count:
        return None
    if capture.program.kind == "terminal":
        return ONLY_THE_ERROR
    if capture.program.kind == "replay-file":
        return ONLY_THE_DEVICE
    if capture.program.kind == "profile-file":
        return ONLY_TIMES
    if not is_readable(capture):
        return why_unread(capture)
    if capture.program.kind == "pass-log":
        return "printed IR holds no run; check the program itself"
    return _failed_compile(capture) or "nothing was run"


def real_device(capture: Capture) -> str | None:
    if is_simulated(capture):
        return "the device sim has no memory and runs no kernel; use a real --device"
    return run(capture)


def tensors(capture: Capture) -> str | None:
    """Return why the contents of the tensors could not be seen, had that been asked for."""
    if capture.program.kind == "trace-log":
        return "a trace log holds no tensors; check the program itself"
    if reason := real_device(capture):
        return reason
    is_whole = capture.program.finished and not capture.failure
    if is_whole or capture.select(Dispatch, "WHERE finished LIMIT 1"):
        return None
    return "the run stopped before any kernel had finished"


def statistics(capture: Capture) -> str | None:
    if reason := tensors(capture):
        return reason
    if capture.count(DispatchValues) or not capture.count(Dispatch):
        return None
    if "values" not in capture.program.checks:
        return NOT_WATCHED
    if capture.program.kind != "module":
        return None
    return SOURCE_NOT_USED if capture.program.given("--source") else NO_LAYOUTS


def poison(capture: Capture) -> str | None:
    if reason := statistics(capture):
        return reason
    is_moot = not capture.count(Dispatch)
    return None if is_moot or "poison" in capture.program.checks else NOT_WATCHED


def is_simulated(capture: Capture) -> bool:
    return any(device.name.partition(":")[0] == "sim" for device in capture.devices())


def _failed_compile(capture: Capture) -> str | None:
    has_failed = capture.failure is not None and capture.failure.stage == "compile"
    return "the compile failed; mend that first" if has_failed else None
