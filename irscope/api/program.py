"""Compiling and calling, with nothing recorded."""

import os
import tempfile
from pathlib import Path
from typing import Any, Self

from irscope.api.settings import Source, file_of, log, options_of, unpasted
from irscope.driver.building import CompiledProgram, build
from irscope.driver.running import Run, run
from irscope.driver.saving import Saver
from irscope.inputs.files import open_input
from irscope.support.errors import UsageError
from irscope.vm import vmfb
from irscope.vm.signature import entry_points


def compile(source: Source, **options: Any) -> "Program":
    """Compile MLIR, given as a path or as text, or load a `.vmfb`."""
    source, options = unpasted(source, options)
    with tempfile.TemporaryDirectory(prefix="irscope-") as name:
        settings = options_of(options, folder := Path(name))
        if settings.inputs or settings.breaks:
            hint = "pass the inputs to the call; for breakpoints, use irscope.open"
            raise UsageError("irscope.compile runs nothing", hint=hint)
        if isinstance(file := file_of(source, folder, settings), str):
            file = open_input(file, folder, settings, to_compile=True)
        file.require("irscope.compile", "mlir", "module")
        return Program(build(file, settings, folder, log))


class Program:
    """Its kernels run in this process, at full speed. Its globals last from call to call."""

    def __init__(self, compiled: CompiledProgram) -> None:
        self._compiled, self._module = compiled, compiled.module
        self._saver = Saver.of(compiled.file.given, compiled.options)
        self._run: Run | None = None

    @property
    def functions(self) -> list[str]:
        return entry_points(self._module)

    def __call__(self, *arguments: Any, function: str | None = None) -> Any:
        """Call a function with arrays and numbers. Return one result, a tuple, or None."""
        self._run = self._run or run(self._compiled)
        results = self._run.call(function or self._compiled.options.function, arguments)
        return tuple(results) if results[1:] else next(iter(results), None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.vmfb`, which IREE's runtime runs too."""
        with self._saver.writing(Path(path)) as file:
            vmfb.write(self._module, file)

    def close(self) -> None:
        """Give back the device's memory. Another call starts afresh."""
        if self._run:
            self._run.close()
        self._run = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<irscope.Program {', '.join(f'@{name}' for name in self.functions)}>"
