"""From a file and options to a module, with either compiler.

The compilers are imported only when they run, since a module or a cache hit needs neither.
"""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from irscope.compiler.cache.modules import StoredModule
from irscope.compiler.observer import CompileObserver
from irscope.compiler.options import PHASES, CompileOptions
from irscope.driver import requirements
from irscope.driver.devices import Hardware
from irscope.driver.iree_compiler.declarations import with_declarations
from irscope.driver.options import Note, Options, ignore
from irscope.inputs.files import InputFile, open_input
from irscope.support.errors import IrscopeError
from irscope.targets import Target, find_target
from irscope.vm import vmfb
from irscope.vm.debug_info import ATTRIBUTE, DebugInfo
from irscope.vm.linking import link
from irscope.vm.module import Module

if TYPE_CHECKING:
    from irscope.capture.writer import CaptureWriter
    from irscope.compiler.passes import BeforePass
    from irscope.compiler.pipeline import Compilation
    from irscope.driver.iree_compiler.caching import Detail, Notes
    from irscope.emulator import KernelIr
    from irscope.ir.dialects import builtin


class Watch(NamedTuple):
    """What the caller wants to see of a compile. Each compiler serves its own fields."""

    on_target: Callable[[Target], None] = ignore
    """It is called before either compiler starts."""
    observer: CompileObserver | None = None
    before_pass: "BeforePass | None" = None
    iree_detail: "Detail" = "module"
    """Beyond `module`, the program has debug information and `iree_notes`."""
    iree_passes: "CaptureWriter | None" = None
    """The capture that is to take the snapshots of IREE's compile."""
    iree_poll: Callable[[], None] = lambda: None
    """It is called a few times a second while those come, and may block or raise."""
    kernels: bool = False
    """Whether the module is to hold its kernels' IR, as it always does for the device emulate."""


class CompiledProgram:
    """A module, with the options and the hardware that it was built for."""

    def __init__(
        self,
        file: InputFile,
        options: Options,
        hardware: Hardware,
        output: Module | memoryview,
        iree_notes: "Notes | None" = None,
    ) -> None:
        """`output` may defer its weights, so use `module` or `write` before the file changes."""
        self.file, self.options, self.hardware = file, options, hardware
        self.iree_notes, self._output = iree_notes, output
        self.note = hardware.note

    @cached_property
    def module(self) -> Module:
        if isinstance(self._output, Module):
            module = self._output.settled()
        else:
            module = vmfb.read(self._output)
        if self.file.kind == "mlir":
            module = with_declarations(module, self.file)
            self._note_unused_tiles(module)
        return link(module, self.options.linked) if self.options.linked else module

    def write(self, file: IO[bytes]) -> None:
        """Write the compiler's output as it is, without holding all the weights in memory."""
        if isinstance(self._output, Module):
            vmfb.write(self._output, file)
        else:
            file.write(self._output)

    def _note_unused_tiles(self, module: Module) -> None:
        if self.options.tiles and (info := DebugInfo.of(module)):
            for glob, _ in self.options.tiles:
                if not any(fnmatchcase(name, glob) for name in info.kernels):
                    kernels = ", ".join(list(info.kernels)[:8]) or "none"
                    self.note(f"--tile '{glob}' matches no kernel; the first are: {kernels}")


def build(
    file: InputFile, options: Options, folder: Path, note: Note = ignore, watch: Watch | None = None
) -> CompiledProgram:
    """Return the program in a module or in MLIR text. `folder` takes scratch files."""
    hardware, watch = Hardware(options, note), watch or Watch()
    if file.kind == "module":
        program = CompiledProgram(file, options, hardware, vmfb.read(file.path))
        return _with_source(program, options.source, folder, watch) if options.source else program
    watch.on_target(hardware.target)
    watch = watch._replace(kernels=watch.kernels or hardware.is_emulated)
    if options.compiler == "iree":
        return _with_iree(file, options, hardware, folder, watch)
    return CompiledProgram(
        file, options, hardware, _with_irscope(file, options, hardware.target, watch)
    )


def _with_source(
    program: CompiledProgram, path: Path, folder: Path, watch: Watch
) -> CompiledProgram:
    """Return a module with what IREE's build of its source tells, or as it is, with a note."""
    from irscope.driver.module_source import with_debug_info

    module, note = program.module, program.note
    options = replace(program.options, compiler="iree", linked=())
    source = open_input(str(path), folder, options, to_compile=True)
    source.require("--source", "mlir")
    if DebugInfo.of(module):
        return program
    if not (options.devices or options.target):
        gpu, backend = requirements.gpu(module), requirements.backend(module)
        options = replace(options, target=gpu.name if gpu else None, devices=(f"{backend}://",))
    watch = Watch(iree_detail="milestones", iree_poll=watch.iree_poll)
    try:
        rebuilt = _with_iree(source, options, Hardware(options), folder, watch)
    except IrscopeError as error:
        cause = "; ".join(filter(None, (error.message, error.hint)))
        note(f"{source.name} gives no lines, since it is not compiled: {cause}")
        return program
    if (known := with_debug_info(module, rebuilt.module)) is None:
        note(
            f"{source.name} gives no lines, since it compiles to other code than "
            f"{program.file.name}; add the flags and the --iree-compile that made that"
        )
        return program
    options = replace(program.options, linked=())
    return CompiledProgram(program.file, options, program.hardware, known, rebuilt.iree_notes)


def _with_irscope(
    file: InputFile, options: Options, target: Target, watch: Watch
) -> Module | memoryview:
    """Compile, or find the module in the cache. Passes that someone watches always run."""
    settings = compile_options(options, target)
    if watch.kernels:
        return _with_own_kernels(file, settings, watch)
    if watch.before_pass:  # It may change the IR, so the cache must not get the result.
        module = compile_file(file, settings, watch).module
        assert module
        return module
    stored = StoredModule(file.path, file.name, settings) if options.cache else None
    if stored and not watch.observer and (found := stored.get()):
        return found
    module = compile_file(file, replace(settings, defer_weights=True), watch).module
    assert module
    kept = stored.put(module) if stored else None
    return kept or module


def _with_own_kernels(file: InputFile, settings: CompileOptions, watch: Watch) -> Module:
    from irscope.compiler.backends.translate import TranslateKernels
    from irscope.driver.kernels import own_kernels, with_kernels

    kernels: list[KernelIr] = []

    def keep(phase: str, name: str, module: "builtin.Module") -> None:
        if watch.before_pass:
            watch.before_pass(phase, name, module)
        if name == TranslateKernels.name:
            kernels.extend(own_kernels(module, settings.target))

    module = compile_file(file, settings, watch._replace(before_pass=keep)).module
    assert module
    return with_kernels(module, kernels)


def _with_iree(
    file: InputFile, options: Options, hardware: Hardware, folder: Path, watch: Watch
) -> CompiledProgram:
    from irscope.driver.iree_compiler.builds import iree_build
    from irscope.driver.iree_compiler.command import iree_command
    from irscope.driver.kernels import with_kernels

    command = iree_command(options, hardware.target, hardware.note)
    compiled = partial(iree_build, command, file, hardware.target, folder, cache=options.cache)
    detail = "kernels" if watch.kernels and watch.iree_detail == "module" else watch.iree_detail
    data, notes, kernels = compiled(detail, writer=watch.iree_passes, on_poll=watch.iree_poll)
    if notes is None and not watch.kernels:
        return CompiledProgram(file, options, hardware, data)
    module = vmfb.read(data)
    if notes:
        module = replace(module, attrs={**module.attrs, ATTRIBUTE: notes.debug_info})
    if watch.kernels:
        module = with_kernels(module, compiled("kernels").kernels if notes else kernels)
    return CompiledProgram(file, options, hardware, module, notes)


def compile_options(options: Options, target: Target) -> CompileOptions:
    return CompileOptions(
        target,
        skip_passes=frozenset(options.skip_passes),
        tiles=options.tiles,
        i64=options.i64,
        demote_f64=options.demote_f64,
        sanitize=options.sanitize,
        cache=options.cache,
    )


def compile_file(
    file: InputFile, settings: CompileOptions, watch: Watch | None = None
) -> "Compilation":
    """Run our compiler, which may stop at a phase's IR. For a module, use `build`."""
    from irscope.compiler.pipeline import compile_source

    watch = watch or Watch()
    return compile_source(file.mapped(), file.name, settings, watch.observer, watch.before_pass)


def preload_compiler() -> None:
    """Import every pass, so that each process that is forked from this one need not."""
    from irscope.compiler.pipeline import phase_passes

    for phase in PHASES:
        phase_passes(phase, CompileOptions(find_target("host")))
