"""The whole compiler: text in, and a module or the IR of some phase out."""

import difflib
import importlib
import time
from typing import TextIO

from msgspec import Struct

from irscope.compiler.observer import CompileObserver
from irscope.compiler.options import PHASES, CompileOptions
from irscope.compiler.passes import BeforePass, Pass, PassManager
from irscope.compiler.vm.serialize import serialize
from irscope.ir.dialects import builtin, flow
from irscope.ir.text.printer import Printer, print_op
from irscope.ir.text.reading import parse_module
from irscope.ir.text.source import Bytes
from irscope.support.errors import CompileError, UsageError
from irscope.vm.module import Module

_PHASE, _TARGET = "irscope.phase", "irscope.target"


class Compilation(Struct, frozen=True):
    ir: builtin.Module
    module: Module | None
    """None if the options asked to stop after a phase."""

    def write_ir(self, stream: TextIO) -> None:
        """The IR as it was left, with its weights."""
        printer = Printer()
        printer.op(self.ir)
        stream.write(printer.text)
        printer.write_resources(stream)


def phase_passes(phase: str, options: CompileOptions) -> list[Pass]:
    """Each phase's folder lists its own, in `pipeline.passes`."""
    listed: list[Pass] = importlib.import_module(f"irscope.compiler.{phase}.pipeline").passes(
        options
    )
    return listed


def compile_source(
    source: Bytes | str,
    path: str,
    options: CompileOptions,
    observer: CompileObserver | None = None,
    before_pass: BeforePass | None = None,
) -> Compilation:
    phases = PHASES[: PHASES.index(options.compile_to or PHASES[-1]) + 1]
    _check_skipped(options)
    if options.target.backend == "hip":
        message = f"irscope's own compiler has no back end for {options.target.name}"
        raise UsageError(message, hint="add --compiler iree")
    manager = PassManager(observer, options.verify_each, before_pass)
    module = _parse(source, path, manager)
    tensor_ir: dict[str, str] = {}
    for phase in phases[_phases_done(module, options) :]:
        if phase == "kernels":
            tensor_ir = {
                op.name: print_op(op) for op in module.body.ops if isinstance(op, flow.Kernel)
            }
        passes = [p for p in phase_passes(phase, options) if p.name not in options.skip_passes]
        manager.run(module, passes, phase)
    if options.compile_to:
        _note_progress(module, options.compile_to, options)
        return Compilation(module, None)
    return Compilation(module, serialize(module, options, tensor_ir))


def _parse(source: Bytes | str, path: str, manager: PassManager) -> builtin.Module:
    start = time.perf_counter()
    try:
        module = parse_module(source, path)
    except CompileError as error:
        error.pass_name = "parse"
        raise
    manager.snapshot(module, "parse", PHASES[0], start)
    return module


def _note_progress(module: builtin.Module, phase: str, options: CompileOptions) -> None:
    """Before `flow` the IR is an ordinary program, for any target and any compiler."""
    if PHASES.index(phase) >= PHASES.index("flow"):
        module.attributes |= {_PHASE: phase, _TARGET: options.target.name}


def _phases_done(module: builtin.Module, options: CompileOptions) -> int:
    """What `--compile-to` wrote goes on from where it stopped."""
    phase, target = (module.attributes.pop(key, None) for key in (_PHASE, _TARGET))
    if phase not in PHASES:
        return 0
    if target != options.target.name:
        raise UsageError(
            f"this IR was compiled up to '{phase}' for {target}, not for {options.target.name}",
            hint=f"add --target {target}, or start from the original program",
        )
    done = PHASES.index(phase) + 1
    if options.compile_to in PHASES[: done - 1]:
        raise UsageError(f"this IR is past '{options.compile_to}' already: it is at '{phase}'")
    return done


def _check_skipped(options: CompileOptions) -> None:
    if not options.skip_passes:
        return
    passes = {step.name: step for phase in PHASES for step in phase_passes(phase, options)}
    optional = sorted(name for name, step in passes.items() if step.optional)
    for name in sorted(options.skip_passes.difference(optional)):
        close = difflib.get_close_matches(name, optional, 1) if name not in passes else None
        raise UsageError(
            f"the pass '{name}' cannot be skipped: later passes need its work"
            if name in passes
            else f"no pass is named '{name}'",
            hint=f"did you mean '{close[0]}'?"
            if close
            else f"these can be skipped: {', '.join(optional)}",
        )
