"""Recording statistics of each dispatch's tensors."""

from contextlib import suppress
from typing import Any

from irscope.capture.records import DispatchValues
from irscope.capture.writer import CaptureWriter
from irscope.debugger.engine.control import Control
from irscope.debugger.engine.protocol import Launch
from irscope.debugger.iree_compiler.driver import KERNEL_SOURCES
from irscope.debugger.programs import parameter_files
from irscope.debugger.values import births
from irscope.debugger.values.guard_bytes import guard_outputs
from irscope.debugger.values.operands import Layouts, OwnLayouts
from irscope.debugger.values.statistics import Summariser
from irscope.debugger.values.traces import Call
from irscope.errors import CompileError
from irscope.ir.text.reading import parse_module
from irscope.vm.debug_info import DebugInfo
from irscope.vm.machine import Machine
from irscope.vm.observer import Observer
from irscope.vm.parameters import Parameters


def watch_values(
    machine: Machine, info: DebugInfo | None, launch: Launch, control: Control
) -> Observer:
    if any(device.name == "sim" for device in machine.devices):
        control.note("no values are inspected, since the device sim computes none")
        return Observer()
    poisons = launch.options.sanitize and launch.file.kind == "mlir"
    layouts: Layouts = OwnLayouts(info)
    guard = None
    if sources := control.writer.capture.blob(KERNEL_SOURCES):
        from irscope.debugger.values.iree_kernels import IreeKernels

        layouts = kernels = IreeKernels(sources.decode(), info)
        guard = kernels.check_accesses if poisons else None
    elif launch.file.kind == "module" and info is None:
        control.note(
            f"no values are inspected, since {launch.file.name} does not say what its bindings "
            "hold; give its source, with --compiler iree"
        )
    if launch.options.sanitize:
        guard_outputs(machine, layouts)
    watcher = Summariser(layouts, control.writer.put, poisons=poisons, guard=guard)
    watcher.machine = machine
    return watcher


def trace_nans(launch: Launch, writer: CaptureWriter, function: str, arguments: list[Any]) -> None:
    """After the run, add the op at which each NaN is born."""
    rows, file = writer.capture.select(DispatchValues), launch.file
    if file.kind == "mlir" and not launch.edits and births.is_worth_a_search(rows):
        with suppress(CompileError):
            call = Call(function, arguments, Parameters(parameter_files(launch.options)))
            writer.put_many(births.with_births(rows, parse_module(file.mapped(), file.name), call))
