"""The tests of a file that uses IREE's `check` ops: its exported functions without arguments."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from irscope.driver.building import CompiledProgram, build
from irscope.driver.deaths import ProcessDied
from irscope.driver.isolation import Parent, Task
from irscope.driver.options import Options
from irscope.driver.running import run
from irscope.inputs.excerpts import modules_in, only_function
from irscope.inputs.files import InputFile, open_input
from irscope.inputs.unpacking import write_copy
from irscope.support.bugs import as_user_error
from irscope.support.errors import IrscopeError, UsageError
from irscope.vm.signature import entry_point, entry_points


class Outcome(NamedTuple):
    name: str
    """Empty if it is the whole file that failed."""
    verdict: Literal["RUN", "PASS", "FAIL", "SKIP"]
    cause: str = ""
    status: int = 0


class _Test(NamedTuple):
    function: str
    load: Callable[[], CompiledProgram]


def run_tests(name: str, options: Options, timeout: int) -> Iterator[Outcome]:
    """Yield each test's outcome. They run in a fork, and another goes on if that dies or hangs."""
    if options.calls or options.calls_from:
        raise UsageError("a test is one call, so --call is not for `test`", hint="use `run`")
    done, apart = set[str](), False
    while True:
        running = None
        with Task(partial(_serve, name, options, done, apart), fork=True) as task:
            try:
                while outcome := task.result(timeout):
                    running = outcome.name if outcome.verdict == "RUN" else None
                    done.add(outcome.name)
                    if not running:
                        yield outcome
                return
            except TimeoutError:
                cause = f"it did not end in {timeout} s"
            except ProcessDied as death:
                cause = str(death)
            except IrscopeError as error:
                yield Outcome("", "FAIL", str(error), error.exit_status)
                return
        if running:
            yield Outcome(running, "FAIL", cause)
        elif apart:
            yield Outcome("", "FAIL", cause)
            return
        else:
            apart = True


def _serve(
    name: str, options: Options, done: Collection[str], apart: bool, parent: Parent
) -> Outcome | None:
    """Send the outcome of each test that is not yet done, and then return None."""
    file = open_input(name, parent.folder, options, to_compile=True, whole=True)
    file.require("test", "mlir", "module")
    wanted, seen = (options.function or "*").lstrip("@"), Counter[str]()
    for test in _tests_in(file, options, parent.folder, apart=apart):
        seen[test.function] += 1
        title = f"@{test.function} ({seen[test.function]})".removesuffix(" (1)")
        if title not in done and fnmatchcase(test.function, wanted):
            parent.connection.send(Outcome(title, "RUN"))
            parent.connection.send(_outcome(title, test))
    return None


def _outcome(title: str, test: _Test) -> Outcome:
    """Run a test on a machine of its own, as IREE does."""
    try:
        program = test.load()
        if entry_point(program.module, test.function).arguments:
            return Outcome(title, "SKIP")
        with run(program) as calls:
            calls.call(test.function)
    except Exception as raised:
        return Outcome(title, "FAIL", str(as_user_error(raised)))
    return Outcome(title, "PASS")


def _tests_in(file: InputFile, options: Options, folder: Path, *, apart: bool) -> Iterator[_Test]:
    """Yield the tests. Each is compiled alone if its module does not compile, or if `apart`."""

    def compile_text(text: str, function: str | None = None) -> CompiledProgram:
        excerpt = only_function(text, function) if function else text
        path = write_copy([excerpt.encode(errors="surrogateescape")], folder)
        return build(replace(file, path=path), options, folder)

    if file.kind == "module":
        yield from _exports(build(file, options, folder))
        return
    for text, functions in modules_in(file.path.read_text("utf-8", "surrogateescape")):
        tests = [_Test(name, partial(compile_text, text, name)) for name in functions]
        if not (apart and tests):
            try:
                tests = _exports(compile_text(text))
            except Exception as raised:
                if isinstance(raised, UsageError) or not tests:
                    raise
        yield from tests


def _exports(program: CompiledProgram) -> list[_Test]:
    names = entry_points(program.module)
    return [_Test(name, lambda: program) for name in names if "$" not in name]
