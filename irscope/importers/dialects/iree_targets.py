"""The target of each of IREE's kernels, from the `hal.executable.variant` that holds it."""

import re
from typing import NamedTuple

from irscope.capture.reader import Capture
from irscope.importers.dialects.functions import OpText, functions, ops_with_bodies
from irscope.importers.snapshots import backwards, once_per_compile
from irscope.ir.skeleton.parsing import integer, named_attribute
from irscope.ir.skeleton.tokens import closing

_VARIANT = re.compile(r'\.executable\.variant(?: (?:\w+ )*@"?(?P<name>[^\s(",]+)|"\()')
_TARGET = re.compile(r'executable\.target<(?=")')


class KernelTarget(NamedTuple):
    """What a `#hal.executable.target` says. None is what it leaves out."""

    architecture: str | None = None
    max_shared_memory_bytes: int | None = None
    max_stack_bytes: int | None = None


def functions_with_targets(capture: Capture, text: str) -> list[tuple[OpText, KernelTarget | None]]:
    """Return the functions of a snapshot, each with its target if the log tells which that is.

    A function that was dumped alone has the target that the other dumps give it.
    """
    by_kernel, mentioned = _targets(capture)
    found = []
    for function, target in _within_variants(text):
        possible = {target} if target else by_kernel.get(function.name, mentioned)
        found.append((function, next(iter(possible)) if len(possible) == 1 else None))
    return found


def _within_variants(text: str) -> list[tuple[OpText, KernelTarget | None]]:
    variants = [(each.lines, _read(each.header)) for each in ops_with_bodies(text, _VARIANT)]
    variants.reverse()
    found = []
    for function in functions(text):
        while variants and variants[-1][0].stop <= function.first_line:
            variants.pop()
        is_inside = variants and function.first_line in variants[-1][0]
        found.append((function, variants[-1][1] if is_inside else None))
    return found


@once_per_compile
def _targets(capture: Capture) -> tuple[dict[str, set[KernelTarget]], set[KernelTarget]]:
    """Return the targets of each kernel that a variant shows, and all that the log mentions."""
    by_kernel: dict[str, set[KernelTarget]] = {}
    mentioned: set[KernelTarget] = set()
    finished: set[str] = set()
    for snapshot in backwards(capture):
        if snapshot.scope in finished:
            continue
        text = capture.snapshot_text(snapshot.index)
        mentioned |= _targets_in(text)
        for function, target in _within_variants(text):
            if target:
                by_kernel.setdefault(function.name, set()).add(target)
                mentioned.add(target)
                finished.add(snapshot.scope)
        # The last dumps of the whole program and of executables hold only binaries.
        if "executable.binary" not in text and "vm.module" not in text:
            finished.add(snapshot.scope)
    for diagnostic in () if mentioned else capture.diagnostics():
        mentioned |= _targets_in(diagnostic.message)
    return by_kernel, mentioned


def _targets_in(text: str) -> set[KernelTarget]:
    spellings = {
        text[each.end() : closing(text, each.end() - 1)] for each in _TARGET.finditer(text)
    }
    return set(map(_read, spellings))


def _read(text: str) -> KernelTarget:
    """Read a target's attribute, under the names of today or those of older releases."""
    name = named_attribute(text, "arch") or named_attribute(text, "target_arch")
    shared = named_attribute(text, "max_workgroup_memory_bytes") or named_attribute(
        text, "max_compute_shared_memory_size"
    )
    stack = named_attribute(text, "max_stack_allocation_size")
    return KernelTarget(name if isinstance(name, str) else None, integer(shared), integer(stack))
