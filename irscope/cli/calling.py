"""What `run` and `benchmark` share: a machine that records nothing, ready to be called."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from irscope.cli.output import note
from irscope.cli.progress import progress
from irscope.driver.building import build
from irscope.driver.options import Options
from irscope.driver.running import Run, requested_call, run, with_types
from irscope.inputs.files import InputFile
from irscope.vm.signature import Signature
from irscope.vm.status import Trap


class Prepared(NamedTuple):
    run: Run
    signature: Signature
    arguments: list[Any]

    def call(self) -> list[Any]:
        results = self.run.call(self.signature.name, self.arguments)
        return with_types(results, self.signature.results)


@contextmanager
def prepared(file: InputFile, options: Options, folder: Path) -> Iterator[Prepared]:
    for text in options.ignored_for(file):
        note(text)
    if options.sanitize and options.compiler == "iree":
        note("--sanitize is ignored: with --compiler iree, it needs `irscope check`")
    with progress(f"compiling {file.name}"):
        program = build(file, options, folder, note)
    signature, arguments = requested_call(program)
    try:
        with run(program) as calls:
            yield Prepared(calls, signature, arguments)
    except Trap as trap:
        if trap.rule and not trap.hint:
            trap.hint = "`irscope check` with the same options explains it"
        raise
