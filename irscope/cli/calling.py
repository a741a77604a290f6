"""What `run` and `benchmark` share: a machine that records nothing, ready to be called."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from irscope.cli.output import note
from irscope.cli.progress import progress
from irscope.driver.options import Options
from irscope.driver.programs import Hardware, call_arguments, load_module, running, with_types
from irscope.inputs.files import InputFile
from irscope.vm.machine import Machine
from irscope.vm.signature import Signature
from irscope.vm.status import Trap


class Prepared(NamedTuple):
    machine: Machine
    signature: Signature
    arguments: list[Any]

    def call(self) -> list[Any]:
        results = self.machine.call(self.signature.name, self.arguments)
        return with_types(results, self.signature.results)


@contextmanager
def prepared(file: InputFile, options: Options, folder: Path) -> Iterator[Prepared]:
    for text in options.ignored_for(file):
        note(text)
    if options.sanitize and options.compiler == "iree":
        note("--sanitize is ignored: with --compiler iree, it needs `irscope check`")
    hardware = Hardware(options, note)
    with progress(f"compiling {file.name}"):
        module = load_module(file, options, hardware, folder)
    signature, arguments = call_arguments(module, options, note)
    try:
        with running(module, options, hardware) as machine:
            yield Prepared(machine, signature, arguments)
    except Trap as trap:
        if trap.rule and not trap.hint:
            trap.hint = "`irscope check` with the same options explains it"
        raise
