"""Sets up what looks at each dispatch of a run, and notes in the capture what that covers."""

from functools import partial

from irscope.capture.reader import Capture
from irscope.capture.records import RunCheck, Snapshot
from irscope.compiler.flow.sanitizing import CheckInitialised
from irscope.compiler.passes import PassRewriter
from irscope.debugger.engine.control import Control
from irscope.debugger.engine.protocol import Launch
from irscope.driver.iree_compiler.caching import KERNEL_SOURCES
from irscope.ir.dialects.builtin import Module
from irscope.support.errors import CompileError
from irscope.triage.dispatches.iree_kernels import IreeKernels
from irscope.triage.dispatches.kernels import Kernels, OwnKernels, parse_located
from irscope.triage.inspection.guard_bytes import guard_outputs
from irscope.triage.inspection.nan_search import NanSearch
from irscope.triage.inspection.poison_search import explain_poison
from irscope.triage.inspection.statistics import Summariser
from irscope.vm.debug_info import DebugInfo
from irscope.vm.machine import Machine
from irscope.vm.observer import Observer


def watch_values(
    machine: Machine, info: DebugInfo | None, launch: Launch, control: Control
) -> Observer:
    options, writer = launch.options, control.writer
    if any(device.name == "sim" for device in machine.devices):
        if not options.full_check:
            control.note("no values are inspected, since the device sim computes none")
        return Observer()
    poisons = options.sanitize or options.full_check
    checks: list[RunCheck] = [*writer.capture.program.checks, "values"]
    if info is None:
        if not options.full_check:
            control.note(
                f"no values are inspected, since {launch.file.name} does not say what its "
                "bindings hold; give its source, with --compiler iree"
            )
        writer.update_program(checks=tuple(checks))
        return Observer()
    kernels: Kernels
    guard = None
    if sources := writer.capture.blob(KERNEL_SOURCES):
        kernels = iree = IreeKernels(sources.decode(), info)
        guard = iree.check_accesses if poisons else None
    else:
        kernels = OwnKernels(info, _ir_after(writer.capture, "flow"))
    if poisons:
        checks.append("poison")
        guard_outputs(machine, kernels)
        is_source = launch.file.kind == "mlir"
        if guard or (is_source and (options.sanitize or not _may_read_empty(writer.capture))):
            checks.append("empty-reads")
    writer.update_program(checks=tuple(checks))
    explainers = NanSearch(kernels).explain, partial(explain_poison, kernels)
    watcher = Summariser(kernels, writer.put, poisons=poisons, guard=guard, explainers=explainers)
    watcher.machine = machine
    return watcher


def _may_read_empty(capture: Capture) -> bool:
    """Return whether `--sanitize` would change the code, which takes no second compile to tell."""
    if (module := _ir_after(capture, "input")) is None:
        return True
    rewriter = PassRewriter(CheckInitialised.name, None)
    CheckInitialised().run(module, rewriter)
    return bool(rewriter.changes)


def _ir_after(capture: Capture, phase: str) -> Module | None:
    """Return our compiler's IR at the end of a phase, with its origins and without its weights."""
    last = capture.select(Snapshot, "WHERE phase = ? ORDER BY 1 DESC LIMIT 1", phase)
    if not last:
        return None
    index = last[0].index
    try:
        return parse_located(capture.snapshot_text(index), capture.snapshot_origins(index))
    except CompileError:
        return None
