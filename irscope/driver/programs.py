"""From a file and options to a module, and the devices to run it on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from irscope.compiler.observer import CompileObserver
from irscope.compiler.options import PHASES, CompileOptions
from irscope.driver import needs
from irscope.driver.options import Options, parse_parameters
from irscope.inputs.files import InputFile
from irscope.support.dtypes import BY_NAME
from irscope.support.errors import IrscopeError, UsageError
from irscope.targets import Target, find_target
from irscope.vm import vmfb
from irscope.vm.convention import VIEWS
from irscope.vm.debug_info import DebugInfo
from irscope.vm.hal.device import Device, device_name, open_device
from irscope.vm.module import Module
from irscope.vm.parameters import Parameters, some_keys
from irscope.vm.signature import Declared, Signature, entry_point
from irscope.vm.status import Trap

if TYPE_CHECKING:
    from irscope.compiler.cache.modules import StoredModule
    from irscope.compiler.passes import BeforePass
    from irscope.compiler.pipeline import Compilation
    from irscope.vm.machine import Machine


class Hardware:
    """The target and the devices. Each defaults from the other, and is found only when needed."""

    def __init__(self, options: Options, note: Callable[[str], None] = lambda _: None) -> None:
        self._options, self.note = options, note
        self._names = [device_name(spelling) for spelling in options.devices]
        self._named = find_target(options.target) if options.target else None
        for name in self._names:
            if self._named and name not in (self._named.backend, "sim"):
                raise UsageError(
                    f"the device {name} cannot run code for the target {self._named.name}",
                    hint=f"use --device {self._named.backend}, or --device sim",
                )

    @cached_property
    def target(self) -> Target:
        if self._named or not self._names or self._names[0] == "cpu":
            return self._named or find_target("host")
        return self._asked_for[0].target

    def devices(self, module: Module, *, may_simulate: bool) -> list[Device]:
        """With `may_simulate`, `sim` stands in for a device that is only implied, and not here."""
        if self._names not in ([], ["sim"]):
            if len(set(self._names)) > 1 and needs.runs_on_one_device(module):
                self.note(f"the program runs on only one of the devices {', '.join(self._names)}")
            return self._asked_for
        first = self._simulator(module) if self._names else self._implied(module, may_simulate)
        # Any number of these can be had, unlike GPUs.
        others = range(1, needs.device_count(module) if first.name in ("cpu", "sim") else 1)
        return [first, *(open_device(first.name, first.target) for _ in others)]

    def _simulator(self, module: Module) -> Device:
        return open_device("sim", self._named or needs.gpu(module))

    def _implied(self, module: Module, may_simulate: bool) -> Device:
        backend = self._named.backend if self._named else needs.backend(module)
        try:
            device = open_device(backend, self._named)
        except IrscopeError as error:
            if not may_simulate or backend == "cpu":
                raise
            reason = error.message
        else:
            formats = needs.formats(module) if may_simulate else []
            if not formats or any(map(device.accepts_format, formats)):
                return device
            device.close()
            reason = f"the module's kernels are {' or '.join(formats)}"
        self.note(f"using the device sim, which runs no kernel, because {reason}")
        return self._simulator(module)

    @cached_property
    def _asked_for(self) -> list[Device]:
        return [open_device(spelling, self._named) for spelling in self._options.devices]


def device_names(devices: Sequence[Device]) -> list[str]:
    """`cpu`, and for a second of that kind `cpu:1`."""
    kinds = [device.name for device in devices]
    return [f"{kind}:{kinds[:n].count(kind)}".removesuffix(":0") for n, kind in enumerate(kinds)]


def compile_file(
    file: InputFile,
    options: Options,
    target: Target,
    observer: CompileObserver | None = None,
    *,
    compile_to: str | None = None,
    dump_kernels: Path | None = None,
    before_pass: "BeforePass | None" = None,
    defer_weights: bool = False,
) -> "Compilation":
    from irscope.compiler.pipeline import compile_source

    settings = replace(
        _settings(options, target),
        compile_to=compile_to,
        dump_kernels=dump_kernels,
        defer_weights=defer_weights,
    )
    return compile_source(file.mapped(), file.name, settings, observer, before_pass)


def compile_or_reuse(file: InputFile, options: Options, target: Target) -> Module | memoryview:
    """If the cache has the module, or can take it, this gives its bytes from there.

    A `Module` has its weights deferred: write it or settle it at once.
    """
    stored = place_in_cache(file, options, target)
    if stored and (found := stored.get()):
        return found
    module = compile_file(file, options, target, defer_weights=True).module
    assert module
    return (stored and stored.put(module)) or module


def place_in_cache(file: InputFile, options: Options, target: Target) -> "StoredModule | None":
    from irscope.compiler.cache.modules import StoredModule

    return StoredModule(file.path, file.name, _settings(options, target)) if options.cache else None


def _settings(options: Options, target: Target) -> CompileOptions:
    return CompileOptions(
        target,
        skip_passes=frozenset(options.skip_passes),
        tiles=options.tiles,
        i64=options.i64,
        demote_f64=options.demote_f64,
        sanitize=options.sanitize,
        cache=options.cache,
    )


def preload_compiler() -> None:
    """So that each process forked from this one need not."""
    from irscope.compiler.pipeline import phase_passes

    for phase in PHASES:
        phase_passes(phase, CompileOptions(find_target("host")))


def load_module(file: InputFile, options: Options, hardware: Hardware, folder: Path) -> Module:
    if file.kind == "module":
        return vmfb.read(file.path)
    if options.compiler == "iree":
        from irscope.driver.iree_compiler.declarations import with_declarations
        from irscope.driver.iree_compiler.driver import compile_with_iree

        compile_with_iree(file, options, hardware.target, output := folder / "iree.vmfb")
        return with_declarations(vmfb.read(output), file)
    made = compile_or_reuse(file, options, hardware.target)
    module = made.settled() if isinstance(made, Module) else vmfb.read(made)
    note_unused_tiles(module, options, hardware.note)
    return module


def note_unused_tiles(module: Module, options: Options, note: Callable[[str], None]) -> None:
    if options.tiles and (info := DebugInfo.of(module)):
        for glob, _ in options.tiles:
            if not any(fnmatchcase(name, glob) for name in info.kernels):
                kernels = ", ".join(list(info.kernels)[:8]) or "none"
                note(f"--tile '{glob}' matches no kernel; the first are: {kernels}")


@contextmanager
def running(module: Module, options: Options, hardware: Hardware) -> Iterator["Machine"]:
    """A machine that records nothing."""
    from irscope.vm.machine import Machine

    devices = hardware.devices(module, may_simulate=False)
    with (
        Machine(module, devices, parameters=parameter_files(options)) as machine,
        explained(module),
    ):
        yield machine


@contextmanager
def explained(module: Module) -> Iterator[None]:
    """The debug database gives a trap its position; our own attribute has what `loc` said too."""
    try:
        yield
    except Trap as trap:
        if trap.site and (info := DebugInfo.of(module)):
            known = info.instructions.get(trap.site, ())
            same = (each for each in known if not trap.at or each[:3] == trap.at[:3])
            trap.at = next(same, trap.at)
        raise


def parameter_files(options: Options) -> list[tuple[str, Path]]:
    return [parse_parameters(text) for text in options.parameters]


def note_shadowed_parameters(options: Options, note: Callable[[str], None]) -> None:
    if options.parameters[1:]:
        for path, keys in Parameters(parameter_files(options)).shadowed:
            note(f"{some_keys(keys)} in {path} is ignored: the first file that has a key wins")


def call_arguments(
    module: Module, options: Options, note: Callable[[str], None]
) -> tuple[Signature, list[Any]]:
    name = options.function
    if name and name not in module.exports:
        name = name.removeprefix(f"{module.name}.")
    signature = entry_point(module, name)
    note_shadowed_parameters(options, note)
    if options.inputs or not signature.arguments:
        return signature, signature.parse(options.inputs)
    examples = signature.example_inputs()
    note(f"no --input was given, so seeded example inputs are used for {signature}")
    return signature, examples


def with_types(values: Sequence[Any], declared: Sequence[Declared]) -> list[Any]:
    """Plain numbers become arrays of rank 0, so that they print as `i32=3`."""
    import numpy as np

    with np.errstate(over="ignore"):
        return [
            value if each.code == "r" else np.array(value).astype(BY_NAME[VIEWS[each.code]].dtype)
            for value, each in zip(values, declared)
        ]
