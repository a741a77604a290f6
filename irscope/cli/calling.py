"""What `run` and `benchmark` share: a machine that records nothing, ready to be called."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from irscope.cli.output import note
from irscope.cli.progress import progress
from irscope.driver.building import Watch, build
from irscope.driver.calls import requested_calls
from irscope.driver.iree_compiler.command import asks_for_dumps
from irscope.driver.options import Options
from irscope.driver.requests import RequestedCall
from irscope.driver.running import Run, run
from irscope.inputs.files import InputFile
from irscope.vm.status import Trap


class Prepared(NamedTuple):
    run: Run
    calls: list[RequestedCall]

    @property
    def title(self) -> str:
        """`@main`, or for a sequence, `3 calls`."""
        return f"{len(self.calls)} calls" if self.calls[1:] else f"@{self.calls[0].signature.name}"

    def results(self) -> Iterator[Any]:
        """Make the calls, and yield each result of each."""
        return chain.from_iterable(self.run.make(self.calls))


@contextmanager
def prepared(file: InputFile, options: Options, folder: Path) -> Iterator[Prepared]:
    for text in options.ignored_for(file):
        note(text)
    if options.sanitize and options.compiler == "iree":
        note("--sanitize is ignored: with --compiler iree, it needs `irscope check`")
    # A build with milestones serves the next command too, but its dumps displace the user's.
    is_plain = asks_for_dumps(options.compiler_arguments)
    watch = Watch(iree_detail="module" if is_plain else "milestones")
    with progress(f"compiling {file.name}"):
        program = build(file, options, folder, note, watch)
    calls = requested_calls(program)
    try:
        with run(program) as started:
            yield Prepared(started, calls)
    except Trap as trap:
        if trap.rule and not trap.hint:
            trap.hint = "`irscope check` with the same options explains it"
        raise
