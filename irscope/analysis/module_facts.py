"""What the module within a capture asks of a runtime."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from irscope.capture.reader import Capture
from irscope.support.errors import UsageError
from irscope.vm import vmfb
from irscope.vm.debug_info import DebugInfo
from irscope.vm.executables import elf, executables_of
from irscope.vm.executables.machine_code import stack_needs
from irscope.vm.module import Module
from irscope.vm.releases import Versions

T = TypeVar("T")


def of_module(function: Callable[[Module], T]) -> Callable[[Capture], T | None]:
    """Apply a function to a capture's module, once. It gives None while there is no module."""
    results: WeakKeyDictionary[Capture, T] = WeakKeyDictionary()

    @wraps(function)
    def remembered(capture: Capture) -> T | None:
        if capture not in results and (data := capture.module_bytes()):
            results[capture] = function(vmfb.read(data))
        return results.get(capture)

    return remembered


@of_module
def versions(module: Module) -> Versions:
    return Versions.of(module)


@of_module
def is_ours(module: Module) -> bool:
    return DebugInfo.of(module) is not None


@of_module
def stack_frames(module: Module) -> dict[str, int]:
    """Return the stack that each CPU kernel needs, as far as its machine code can be read."""
    frames: dict[str, int] = {}
    for format, data in executables_of(module):
        if format.startswith("embedded"):
            with suppress(UsageError):
                frames |= stack_needs(elf.Library(data))
    return frames
