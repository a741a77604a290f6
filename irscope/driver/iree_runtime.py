"""Which runtime of IREE's the user has. It is never started, and never imported."""

import shutil
import sys
from importlib import metadata
from pathlib import Path

from packaging.version import InvalidVersion, Version

from irscope.capture.records import IreeRuntime
from irscope.driver.options import Options
from irscope.inputs.files import InputFile

_PACKAGE = "iree-base-runtime"


def runtime_for(file: InputFile, options: Options) -> IreeRuntime:
    """Return the runtime that the options name, or else the one installed beside irscope."""
    version = None
    if options.iree_runtime:
        version = _version_of(options.iree_runtime)
    # A module that we or another IREE build for this run alone was never meant for that one.
    elif file.kind == "module" or (options.compiler == "iree" and not options.iree_compile):
        version = _installed_in(sys.path)
    return IreeRuntime(
        version,
        is_named=options.iree_runtime is not None,
        has_workers=not any(device.startswith("local-sync") for device in options.devices),
        worker_stack_bytes=options.task_worker_stack_size,
    )


def _version_of(runtime: str) -> str | None:
    """Return a version as it is, or that of the package which a tool of IREE's belongs to."""
    try:
        return str(Version(runtime))
    except InvalidVersion:
        if not (tool := shutil.which(runtime)):
            return None
    folder = Path(tool).absolute().parent
    if folder == Path(sys.executable).parent:
        return _installed_in(sys.path)
    if folder.name == "_runtime_libs":
        return _installed_in([str(folder.parent.parent)])
    return _installed_in(list(map(str, folder.parent.glob("lib/python*/site-packages"))))


def _installed_in(folders: list[str]) -> str | None:
    return next(
        (each.version for each in metadata.distributions(name=_PACKAGE, path=folders)), None
    )
