"""Compiling and calling, with nothing recorded."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, Unpack

from irscope.api.settings import Settings, Source, file_of, options_of
from irscope.driver.options import Options
from irscope.driver.programs import Hardware, explained, load_module, running
from irscope.driver.saving import Saver
from irscope.vm import vmfb
from irscope.vm.machine import Machine
from irscope.vm.module import Module
from irscope.vm.signature import entry_points


def compile(source: Source, **settings: Unpack[Settings]) -> "Program":
    """Compile MLIR, given as a path or as text, or load a `.vmfb`."""
    options = options_of(settings)
    hardware = Hardware(options)
    with tempfile.TemporaryDirectory(prefix="irscope-") as folder:
        file = file_of(source, Path(folder), options, to_compile=True)
        file.require("irscope.compile", "mlir", "module")
        module = load_module(file, options, hardware, Path(folder))
    return Program(module, options, hardware, Saver.of(file.name, options))


class Program:
    """Its kernels run in this process, at full speed. Its globals last from call to call."""

    def __init__(self, module: Module, options: Options, hardware: Hardware, saver: Saver) -> None:
        self._saver = saver
        self._module, self._options, self._hardware = module, options, hardware
        self._machine: Machine | None = None
        self._cleanup = ExitStack()

    @property
    def functions(self) -> list[str]:
        return entry_points(self._module)

    def __call__(self, *arguments: Any, function: str | None = None) -> Any:
        """Takes arrays and numbers. Gives one result, a tuple of several, or None."""
        if self._machine is None:
            machine = running(self._module, self._options, self._hardware)
            self._machine = self._cleanup.enter_context(machine)
        with explained(self._module):
            results = self._machine.call(function or self._options.function, arguments)
        return tuple(results) if results[1:] else next(iter(results), None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a `.vmfb`, which IREE's runtime runs too."""
        with self._saver.writing(Path(path)) as file:
            vmfb.write(self._module, file)

    def close(self) -> None:
        """Give back the device's memory. Another call starts afresh."""
        self._cleanup.close()
        self._machine, self._hardware = None, Hardware(self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<irscope.Program {', '.join(f'@{name}' for name in self.functions)}>"
