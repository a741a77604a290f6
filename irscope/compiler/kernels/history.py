"""The cache's entry for one kernel: what it compiled to, and what each pass did to it."""

import io
import pickle
import zlib
from dataclasses import replace
from operator import methodcaller
from typing import Any, NamedTuple

from irscope.compiler.backends.interface import source_line
from irscope.compiler.cache import KERNELS
from irscope.compiler.kernels.scheduling import forced_sizes
from irscope.compiler.kernels.stored import Compiled
from irscope.compiler.options import CompileOptions
from irscope.compiler.reuse import describe
from irscope.ir.dialects import flow
from irscope.ir.text.printer import Printer
from irscope.ir.text.reprinter import Printed
from irscope.origin import Origin, Origins


class Step(NamedTuple):
    """What one pass did."""

    rewrites: list[tuple[str, Origins]]
    printed: Printed | None
    """None if it left the kernel as it was."""


class Place:
    """Where a kernel is kept. An edit above it moves its lines and may renumber it, so the key
    has neither: the entry's origins are positions in the list of the kernel's own."""

    def __init__(self, kernel: flow.Kernel, options: CompileOptions) -> None:
        self._kernel, self._numbers = kernel, dict[Origin, int]()
        pattern = [
            [self._numbers.setdefault(origin, len(self._numbers)) for origin in op.origins]
            for op in (kernel, *kernel.walk())
        ]
        printer = Printer()
        printer.op(kernel)
        printer.write_resources(weights := io.StringIO())
        # A GPU's code holds its name, and a name that is not plain has to be refused.
        is_free = kernel.name.isascii() and kernel.name.isidentifier() and not options.target.is_gpu
        text = _renamed(printer.text, kernel.name, "") if is_free else printer.text
        settings = describe(replace(options, tiles=())), forced_sizes(kernel, options)
        self._key = ascii((settings, pattern, text, weights.getvalue())).encode()

    def get(self) -> Compiled | None:
        if (found := self._load(b"")) is None:
            return None
        old, name = found.info.name, self._kernel.name
        entry = replace(found.entry, name=name, source=source_line(self._kernel))
        info = replace(found.info, name=name, ir=_renamed(found.info.ir, old, name))
        return Compiled(entry, info, found.workgroup_count, found.scratch_bytes)

    def get_steps(self) -> list[Step] | None:
        if (found := self._load(b"steps")) is None:
            return None
        old, steps = found
        return [
            Step(
                rewrites,
                lines and lines._replace(text=_renamed(lines.text, old, self._kernel.name)),
            )
            for rewrites, lines in steps
        ]

    def put(self, compiled: Compiled, steps: list[Step]) -> None:
        self._store(b"", compiled)
        if steps:
            self._store(b"steps", (self._kernel.name, steps))

    def _load(self, part: bytes) -> Any:
        found = KERNELS.get(self._key + part)
        return found and _Reader(zlib.decompress(found), list(self._numbers)).load()

    def _store(self, part: bytes, value: object) -> None:
        writer = pickle.Pickler(data := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
        writer.dispatch_table = {Origin: lambda origin: (Origin, (self._numbers[origin],))}
        writer.dump(value)
        KERNELS.put(self._key + part, methodcaller("write", zlib.compress(data.getbuffer(), 1)))


class _Reader(pickle.Unpickler):
    """The cache holds machine code too, so it is trusted as far as a pickle must be."""

    def __init__(self, data: bytes, origins: list[Origin]) -> None:
        super().__init__(io.BytesIO(data))
        self._origins = origins

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._origins.__getitem__ if found is Origin else found


def _renamed(text: str, old: str, new: str) -> str:
    """The kernel's symbol, and the name of its binary."""
    return text.replace(f" @{old}(", f" @{new}(", 1).replace(f"<{old}_code>", f"<{new}_code>", 1)
