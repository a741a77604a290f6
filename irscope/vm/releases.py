"""The releases of IREE's runtime, and which of them load a module."""

from collections.abc import Sequence
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from irscope.vm.executables import elf, executables_of, gpu_wrapper
from irscope.vm.imports import lookup
from irscope.vm.module import Module
from irscope.vm.status import MalformedModule


class Release(NamedTuple):
    name: str
    bytecode: int
    hal: int
    cpu_library: int
    """The version of the table of kernels within a CPU's executable."""
    has_gpu_header: bool
    """Whether a GPU's executable must begin with a header, or must not."""
    passes_wide_values: bool
    """Whether a call between bytecode functions keeps both words of a 64-bit value."""


RELEASES = (
    Release("3.0", 15, 5, 5, False, False),
    Release("3.1", 15, 5, 5, False, False),
    Release("3.2", 15, 5, 5, False, False),
    Release("3.3", 15, 5, 5, False, False),
    Release("3.4", 15, 6, 5, False, False),
    Release("3.5", 15, 6, 5, False, False),
    Release("3.6", 15, 6, 5, False, False),
    Release("3.7", 15, 6, 5, False, False),
    Release("3.8", 15, 6, 6, False, False),
    Release("3.9", 15, 6, 6, True, False),
    Release("3.10", 16, 6, 6, True, False),
    Release("3.11", 17, 6, 6, True, False),
    Release("3.12", 17, 7, 6, True, False),
    Release("3.13", 17, 7, 6, True, True),
    Release("3.14", 17, 7, 6, True, True),
)

WORKER_STACK_BYTES = 131072
"""What each worker of the device `local-task` has, unless `--task_worker_stack_size` says more."""

CHANGED_IMPORTS = {
    6: (
        *("hal.channel.create", "hal.channel.split", "hal.executable.create"),
        *("hal.fence.await", "hal.fence.create", "hal.fence.join"),
        *("hal.command_buffer.copy_buffer", "hal.command_buffer.execution_barrier"),
        *("hal.command_buffer.fill_buffer", "hal.command_buffer.update_buffer"),
        *("hal.device.queue.alloca", "hal.device.queue.dealloca"),
        *("hal.device.queue.execute", "hal.device.queue.execute.indirect"),
        *("hal.device.queue.read", "hal.device.queue.write"),
    ),
    7: ("hal.command_buffer.dispatch", "hal.command_buffer.dispatch.indirect"),
}
"""For each version of the HAL, the imports whose signatures it changed."""
_ADDED_IMPORTS = {"hal.allocator.select": "3.5"}
"""Those that came without a new version of the HAL."""


class Versions(NamedTuple):
    """What a module asks of a runtime. None is what it does not depend on."""

    bytecode: int
    hal: int | None = None
    imports: tuple[str, ...] = ()
    cpu_library: int | None = None
    has_gpu_header: bool | None = None

    @classmethod
    def of(cls, module: Module) -> "Versions":
        cpu_library = has_gpu_header = None
        for format, data in executables_of(module):
            if not format.startswith("embedded"):
                has_gpu_header = gpu_wrapper.has_header(data)
            elif cpu_library is None:
                cpu_library = _library_version(data)
        return cls(
            module.bytecode_version[0],
            _hal_version(module),
            tuple(each.name for each in module.imports if not each.optional),
            cpu_library,
            has_gpu_header,
        )

    def refusal(self, release: Release) -> str | None:
        """Return why a release will not load the module, or None if it will."""
        if self.bytecode != release.bytecode:
            return f"it reads only bytecode {release.bytecode}"
        if self.hal is not None and self.hal > release.hal:
            return f"it has only HAL {release.hal}"
        for version in range((release.hal if self.hal is None else self.hal) + 1, release.hal + 1):
            if version not in CHANGED_IMPORTS:
                return f"it has HAL {release.hal}, whose imports have other signatures"
            if changed := [name for name in self.imports if name in CHANGED_IMPORTS[version]]:
                return f"it has HAL {release.hal}, in which {changed[0]} has another signature"
        for name, since in _ADDED_IMPORTS.items():
            if name in self.imports and Version(release.name) < Version(since):
                return f"it lacks the import {name}"
        if self.cpu_library not in (None, release.cpu_library):
            return (
                f"it loads CPU executables of version {release.cpu_library}, "
                f"and the module's are of version {self.cpu_library}"
            )
        if self.has_gpu_header not in (None, release.has_gpu_header):
            return "it expects another header on a GPU's executable"
        return None

    def loaded_by(self) -> list[Release]:
        return [release for release in RELEASES if self.refusal(release) is None]

    @property
    def numbers(self) -> str:
        return f"bytecode {self.bytecode}" + ("" if self.hal is None else f", HAL {self.hal}")

    def __str__(self) -> str:
        if releases := self.loaded_by():
            return f"{self.numbers}; it loads in IREE {span(releases)}"
        return f"{self.numbers}; it loads in no IREE from {span(RELEASES)}"


def span(releases: Sequence[Release]) -> str:
    """Return consecutive releases as text, such as `3.4 to 3.7`."""
    first, last = releases[0].name, releases[-1].name
    return first if first == last else f"{first} to {last}"


def release_named(version: str) -> Release | None:
    """Return the release for a version such as `3.11.0`, if the table has it.

    A nightly build lies between two releases and may behave as either, so it has none.
    """
    try:
        parsed = Version(version)
    except InvalidVersion:
        return None
    name = f"{parsed.major}.{parsed.minor}"
    return next((each for each in RELEASES if each.name == name and not parsed.is_prerelease), None)


def _hal_version(module: Module) -> int | None:
    """Return the version of the HAL whose signatures the module's imports have.

    IREE states the highest minimum of the imports in use, and only those that record and dispatch
    commands have one. Any other module states 0, whatever its age, so its signatures must tell.
    """
    stated = next((version for name, version, _ in module.dependencies if name == "hal"), None)
    if stated != 0 or any(each.name == "hal.command_buffer.create" for each in module.imports):
        return stated
    changed = [each for each in module.imports if each.name in CHANGED_IMPORTS[6]]
    forms = [each.convention == lookup(each.name).convention for each in changed]
    if not forms:
        return None
    return 6 if all(forms) else 5


def _library_version(data: memoryview) -> int | None:
    try:
        return elf.Library(data).version
    except MalformedModule:
        return None  # Loading it reports the damage.
