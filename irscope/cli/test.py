"""`irscope test`."""

import json
import signal
import tempfile
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path
from textwrap import indent
from typing import IO

import click

from irscope.cli.guard import Crash, guarded
from irscope.cli.options import FILE, shared_options
from irscope.cli.output import INTERRUPTED, echo
from irscope.driver.options import Options
from irscope.support.bugs import as_user_error
from irscope.support.errors import UsageError


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@shared_options
@click.option(
    "--timeout", type=click.IntRange(1, 10**6), default=300, help="Seconds for each. Default: 300."
)
@click.option("-q", "--quiet", is_flag=True, help="List only the failures.")
@click.option("--sanitize", is_flag=True, help="Check each access that a kernel makes.")
def command(files: tuple[str, ...], options: Options, timeout: int, quiet: bool) -> int:
    """Run each exported function of files that use IREE's `check` ops.

    A function that does not compile, crashes or hangs fails alone. --function takes a glob here.

    \b
    Examples:
      irscope test tests/*.mlir --device vulkan
      irscope test add.mlir --function 'tensor*'
    """
    from irscope.driver.programs import Hardware, preload_compiler

    Hardware(options)
    if len(files) > 1 and options.compiler == "irscope":
        preload_compiler()
    verdicts, status = Counter[str](), 0
    for file in files:
        with tempfile.TemporaryFile("a+", buffering=1) as journal:
            tests = _FileOfTests(file, options, timeout, quiet, journal)
            status = max(status, tests.run())
            verdicts.update(tests.verdicts().values())
        if status == INTERRUPTED:
            break
    if not (verdicts["PASS"] or verdicts["FAIL"] or status):
        raise UsageError("there is no test here", hint="a test is a function without arguments")
    echo(f"{verdicts['PASS']} passed, {verdicts['FAIL']} failed")
    return status or int(verdicts["FAIL"] > 0)


class _FileOfTests:
    """A child process runs them and keeps a journal, from which another goes on if it dies."""

    def __init__(
        self, file: str, options: Options, timeout: int, quiet: bool, journal: IO[str]
    ) -> None:
        self._file, self._options, self._journal = file, options, journal
        self._timeout, self._quiet = timeout, quiet
        self._apart = False

    def run(self) -> int:
        while True:
            try:
                return guarded(self._work)
            except Crash as crash:
                hung = crash.signal == signal.SIGALRM
                cause = f"it did not end in {self._timeout} s" if hung else str(crash)
                begun = [name for name, verdict in self.verdicts().items() if verdict == "RUN"]
                if begun:
                    self._conclude(begun[0], "FAIL", cause)
                elif self._apart:
                    self._conclude("", "FAIL", cause)
                    return 1
                else:
                    self._apart = True

    def verdicts(self) -> dict[str, str]:
        self._journal.seek(0)
        return dict(map(json.loads, self._journal))

    def _work(self, folder: Path) -> int:
        from irscope.driver.checks import checks_in, run_check
        from irscope.inputs.files import open_input

        done, seen = self.verdicts(), Counter[str]()
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(self._timeout)
        try:
            source = open_input(self._file, folder, self._options, to_compile=True, whole=True)
            source.require("test", "mlir", "module")
            for check in checks_in(source, self._options, folder, apart=self._apart):
                seen[check.name] += 1
                name = f"@{check.name} ({seen[check.name]})".removesuffix(" (1)")
                wanted = fnmatchcase(check.name, (self._options.function or "*").lstrip("@"))
                if name in done or not wanted:
                    continue
                signal.alarm(self._timeout)
                self._journal.write(json.dumps([name, "RUN"]) + "\n")
                try:
                    self._conclude(name, "PASS" if run_check(check, self._options) else "SKIP")
                except Exception as raised:
                    self._conclude(name, "FAIL", str(as_user_error(raised)))
        except Exception as raised:
            self._conclude("", "FAIL", str(error := as_user_error(raised)))
            return error.exit_status
        return 0

    def _conclude(self, name: str, verdict: str, cause: str = "") -> None:
        self._journal.write(json.dumps([name, verdict]) + "\n")
        if verdict == "FAIL" or not self._quiet:
            remark = ", which takes arguments" if verdict == "SKIP" else ""
            echo(f"{verdict} {self._file} {name}{remark}".rstrip(), flush=True)
        if cause:
            echo(indent(cause, "    "), flush=True)
