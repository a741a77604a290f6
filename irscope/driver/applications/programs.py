"""A recorded application as a program of ours: a file, and the options to run it with.

A machine has one module, so those of all contexts are joined, each with globals of its own.
"""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from irscope.capture.journal import Context
from irscope.capture.reader import Capture
from irscope.capture.records import Application, ApplicationCall
from irscope.driver.applications.files import FileChanged, find
from irscope.driver.device_uris import DeviceUri
from irscope.driver.options import Note, Options
from irscope.inputs.files import CAPTURE_MAGIC, InputFile, open_input
from irscope.inputs.unpacking import head_of
from irscope.support.errors import UsageError
from irscope.vm import vmfb
from irscope.vm.debug_info import DebugInfo
from irscope.vm.linking import join
from irscope.vm.module import Module, Rodata
from irscope.vm.parameters import read_parameters

_HARMLESS_FLAG = re.compile(r"--iree-(?![\w-]*(?:path|plugin|dump|linker))[\w-]+(=[\w.,+-]*)?")
"""A capture may be a stranger's, so no flag of its own may name a program or a file."""


def application_in(file: InputFile) -> Application | None:
    if file.kind != "capture":
        return None
    with Capture.open(file.path) as capture:
        return capture.application


def application_at(source: str | InputFile) -> InputFile | None:
    """Return the capture of an application that a name or an opened file stands for, if any."""
    name = source if isinstance(source, str) else source.given
    if os.path.isfile(name) and head_of(Path(name), len(CAPTURE_MAGIC)) == CAPTURE_MAGIC:
        source = InputFile(name, Path(name), "capture", given=name)
    return source if isinstance(source, InputFile) and application_in(source) else None


def files_of_application(file: InputFile) -> list[Path]:
    """Return the files that a capture needs if it is of an application, and else none."""
    if (application := application_in(file)) is None:
        return []
    kept = [application.source]
    for context in application.contexts:
        kept += [*context.modules, *(each for _, each in context.parameters)]
    return [Path(each.path) for each in kept if each]


def joined_name(call: ApplicationCall, contexts: Sequence[Context]) -> str:
    """Return what a journal's `MODULE.FUNCTION` is called once the modules are joined."""
    name = call.function
    if modules := contexts[call.context - 1].modules:
        name = name.removeprefix(f"{_module_name(modules[-1].path, modules[-1].digest)}.")
    return name if call.context == 1 else f"context{call.context}.{name}"


@cache
def _module_name(path: str, _digest: str) -> str:
    return vmfb.read(Path(path)).name


def as_module(
    capture: InputFile, options: Options, folder: Path, note: Note
) -> tuple[InputFile, Options]:
    """Return the application's own modules, with options that make its calls."""
    application = _application(capture)
    modules, parameters = _loaded(application, capture.path)
    first = find(application.contexts[0].modules[-1], capture.path)
    file = InputFile(str(first), first, "module", given=capture.given)
    if modules[1:] or application.contexts[0].modules[1:]:
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".vmfb", delete=False) as joined:
            vmfb.write(join(modules, exports_all=True) if modules[1:] else modules[0], joined)
        file = replace(file, path=Path(joined.name))
    if application.source and not options.source:
        try:
            options = replace(options, source=find(application.source, capture.path))
        except FileChanged as error:
            note(f"{error.message}, so lines and types are left out")
    return file, _with_calls(options, application, capture, parameters)


def as_source(capture: InputFile, options: Options, folder: Path) -> tuple[InputFile, Options]:
    """Return the application's source, with options that compile it alike and make its calls."""
    application = _application(capture)
    source = options.source or (application.source and find(application.source, capture.path))
    if not source:
        raise UsageError(
            f"{capture.name} was recorded without the MLIR of its module",
            hint="add --source model.mlir",
        )
    modules, parameters = _loaded(application, capture.path)
    options = _with_calls(replace(options, source=source), application, capture, parameters)
    is_ours = DebugInfo.of(modules[0]) is not None
    options = replace(options, source=None, compiler="irscope" if is_ours else "iree")
    return open_input(str(source), folder, options, to_compile=True), options


def _application(capture: InputFile) -> Application:
    application = application_in(capture)
    if not (application and application.contexts):
        raise UsageError(f"{capture.name} is no capture of an application")
    if not all(context.modules for context in application.contexts):
        raise UsageError("the program called a native or Python module, which irscope cannot run")
    return application


def _with_calls(
    options: Options, application: Application, capture: InputFile, parameters: tuple[str, ...]
) -> Options:
    """Return the options with the application's in place of those that the user has not given."""
    flags = tuple(filter(_HARMLESS_FLAG.fullmatch, application.compiler_arguments))
    if not options.source:
        flags = ()
    return replace(
        options,
        calls_from=capture.path,
        parameters=options.parameters or parameters,
        devices=options.devices or _devices(application),
        iree_runtime=options.iree_runtime or application.release,
        compiler_arguments=options.compiler_arguments or flags,
        compiler="iree" if flags else options.compiler,
    )


def _devices(application: Application) -> tuple[str, ...]:
    """Return as many of each kind as any context has. A URI lets `sim` stand in for one."""
    needed = Counter[str]()
    names: dict[str, str] = {}
    for context in application.contexts:
        uris = [DeviceUri.parse(name.partition(":")[0]) for name in context.devices]
        needed |= Counter(uri.kind for uri in uris)
        names = {uri.kind: uri.text for uri in uris} | names
    return tuple(names[kind] + ("" if kind == "cpu" else "://") for kind in needed.elements())


def _loaded(application: Application, capture: Path) -> tuple[list[Module], tuple[str, ...]]:
    """Return a module for each context, and the parameter files of all, as `SCOPE=FILE`."""
    modules: list[Module] = []
    scopes: dict[str, list[Path]] = {}
    for number, context in enumerate(application.contexts, 1):
        *others, main = (vmfb.read(find(each, capture)) for each in context.modules)
        module = join([main, *others], exports_all=True) if others else main
        own: dict[str, list[Path]] = {}
        for scope, file in context.parameters:
            own.setdefault(scope, []).append(find(file, capture))
        for scope, paths in own.items():
            if scopes.setdefault(scope, paths) == paths:
                continue
            if scope:
                module = _with_scope_renamed(module, scope, renamed := f"context{number}.{scope}")
                scopes[renamed] = paths
            else:
                scopes[""] = _shared(scopes[""], paths)
        modules.append(replace(module, name=f"context{number}") if modules else module)
    listed = (f"{scope}={path}" for scope, paths in scopes.items() for path in paths)
    return modules, tuple(listed)


def _with_scope_renamed(module: Module, old: str, new: str) -> Module:
    """Return the module asking for other weights than an earlier context has under that scope."""
    name = old.encode()
    rodata = [
        Rodata([new.encode()]) if each.size == len(name) and each.data == name else each
        for each in module.rodata
    ]
    return replace(module, rodata=rodata)


def _shared(earlier: list[Path], later: list[Path]) -> list[Path]:
    """Return the files of two contexts that name no scope, and so cannot be told apart by one."""
    added = [path for path in later if path not in earlier]
    keys = {key for path in earlier if path not in later for key in read_parameters(path)}
    for path in added:
        if not keys.isdisjoint(read_parameters(path)):
            raise UsageError(
                f"two contexts have different parameters of one name and no scope, as in {path}",
                hint="record a program that calls only one of them",
            )
    return [*earlier, *added]
