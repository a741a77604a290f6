"""`reduce`: run a search until it ends or is stopped, and save each better program."""

import os
import re
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal, NoReturn

from msgspec.structs import replace

from irscope.analysis.wording import place_of
from irscope.driver.isolation import Parent
from irscope.driver.options import Options
from irscope.driver.saving import Saver
from irscope.inputs.files import InputFile
from irscope.support.errors import IrscopeError, UsageError
from irscope.triage.reduce.job import begin
from irscope.triage.reduce.symptoms import Wanted
from irscope.triage.results import ReduceResult
from irscope.vm.values import parse_values

MAX_SCRIPT_LENGTH = 1 << 16


class _Alarm(BaseException):
    """Ends the search, wherever it is."""


def reduce(
    file: InputFile, options: Options, wanted: Wanted, output: Path, seconds: float, parent: Parent
) -> ReduceResult:
    """Write the smallest program that shows the fault. This is the work of a child process."""
    if str(output) == "-":
        raise UsageError("-o needs a file, which is written again each time the program shrinks")
    if options.calls or options.calls_from:
        raise UsageError(
            "reduce works on one call", hint="`extract --at-call N` makes a program of one"
        )
    observers = wanted.observers(replace(options, part=None))
    test_inputs = _inputs_in(wanted.test or "")
    saver = Saver.of(file.given, options, test_inputs)
    for word in _words_of(wanted.test or "", with_script=False):
        if os.path.isfile(path := word.rpartition("=")[2]):
            saver.protect(Path(path))
    saver.check(output)
    options = replace(options, inputs=options.inputs or test_inputs)
    search = None
    ending: Literal["finished", "timed-out", "interrupted"] = "timed-out"

    def save() -> None:
        assert search
        with saver.writing(output) as stream:
            stream.write(search.best.text.encode(errors="replace"))

    def keep() -> None:
        assert search
        save()
        ops, size = search.best.size[0], len(search.best.text)
        parent.note(f"{ops} ops, {size:,} bytes (try {search.tries})")
        parent.report(f"reduce {file.name}: the best has {ops} ops")

    def interrupt() -> None:
        nonlocal ending
        ending = "interrupted"
        os.kill(os.getpid(), signal.SIGALRM)

    with _until_alarm(seconds):
        if (search := begin(file, options, observers, parent.folder)) is None:
            raise wanted.not_shown_by(file.name)
        assert search.symptom
        place = place_of(tuple(search.blamed))
        parent.note(f"keeping {search.symptom.text}" + (f", at {place}" if place else ""))
        parent.on_interrupt, search.on_better = interrupt, keep
        keep()
        search.run()
        ending = "finished"
    if search is None or search.symptom is None:
        raise IrscopeError("the time ran out before the first try was over")
    save()
    sizes = search.best.size[0], search.first.size[0]
    return ReduceResult(output, search.symptom.text, *sizes, search.tries, ending)


@contextmanager
def _until_alarm(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> NoReturn:
        raise _Alarm

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        with suppress(_Alarm):
            yield
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)


def _words_of(test: str, *, with_script: bool) -> list[str]:
    with suppress(ValueError, OSError):
        words = shlex.split(test)
        scripts = words[:2] if with_script else []
        for script in filter(Path.is_file, map(Path, scripts)):
            with script.open(errors="replace") as file:
                words += shlex.split(file.read(MAX_SCRIPT_LENGTH), comments=True)
        return words
    return []


def _inputs_in(test: str) -> tuple[str, ...]:
    """Return the test's own inputs, from which the ops that are cut out get their elements."""
    words = _words_of(test, with_script=True)
    words = [part for word in words for part in re.split(r"(?<=^--input)=", word)]
    specs = tuple(spec for flag, spec in pairwise(words) if flag == "--input")
    with suppress(IrscopeError):
        parse_values(specs)
        return specs
    return ()
