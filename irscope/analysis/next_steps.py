"""The commands that findings advise, spelt out so that they run as they stand."""

from contextlib import suppress
from pathlib import Path

from irscope.capture.reader import Capture
from irscope.capture.records import Trial
from irscope.driver.options import parse_call
from irscope.driver.spelling import flags_in
from irscope.support.commands import Invocation, extract_arguments
from irscope.support.errors import UsageError

MAX_CALLS_SPELT = 8
_FOR_THE_CALL = ("--function=", "--part=", "--input=", "--parameters=", "--device=", "--target=")


def command_line(capture: Capture, command: str, *arguments: object) -> str:
    """Return a command that reads the same file, which may be the saved capture itself."""
    if capture.opened_as:
        return Invocation(capture.opened_as).line(command, *arguments)
    return recorded_invocation(capture).line(command, *arguments)


def source_command_line(capture: Capture, command: str, *arguments: object) -> str | None:
    """Return a command that compiles the program again, or None if its source is not at hand."""
    if application := capture.application:
        is_at_hand = application.source and Path(application.source.path).is_file()
        is_one_module = len(application.contexts) == 1
        return command_line(capture, command, *arguments) if is_at_hand and is_one_module else None
    recorded = recorded_invocation(capture)
    is_gone = capture.opened_as is not None and not Path(recorded.file).is_file()
    if capture.program.kind != "mlir" or is_gone:
        return None
    return recorded.line(command, *arguments)


def how_to_extract(capture: Capture, dispatch: int) -> str:
    line = source_command_line(capture, "extract", *extract_arguments(dispatch))
    if line is None:
        return "check the program's source, from which the dispatch can be extracted"
    return f"{line} saves it with its inputs"


def how_to_compare(capture: Capture, *, with_other_compiler: bool = False) -> str:
    """Return advice to hold the results against the reference, or against the other compiler."""
    other = "irscope" if capture.program.compiler == "iree" else "iree"
    against = [f"--against=--compiler={other}"] if with_other_compiler else []
    line = source_command_line(capture, "compare", *against)
    return f"try {line}" if line else "compare the program's source"


def own_compiler_line(capture: Capture, trial: Trial) -> str:
    """Return the command that checks the program as the trial compiled it."""
    options = recorded_invocation(capture).own_options
    kept = tuple(option for option in options if option.startswith(_FOR_THE_CALL))
    return Invocation(trial.path, kept).line("check")


def recorded_invocation(capture: Capture) -> Invocation:
    """Return what repeats the run. A long list of calls is left to its flag file, if it has one."""
    program = capture.program
    if capture.application and program.operand != program.path:
        return Invocation(program.operand)  # That capture holds the options.
    options = program.options
    for path in program.flag_files if len(program.given("--call")) > MAX_CALLS_SPELT else ():
        with suppress(UsageError):
            if (shorter := _with_flag_file(options, path)) != options:
                return Invocation(program.operand or program.path, shorter)
    return Invocation(program.operand or program.path, options)


def _with_flag_file(options: tuple[str, ...], path: str) -> tuple[str, ...]:
    """Return the options with a file in place of its flags, if it still holds the first calls."""
    flags = list(flags_in(Path(path)))
    calls = [parse_call(flag.partition("=")[2]) for flag in flags if flag.startswith("--call=")]
    given = [word for word in options if word.startswith("--call=")]
    first = [parse_call(word.partition("=")[2]) for word in given[: len(calls)]]
    others = {flag for flag in flags if not flag.startswith("--call=")}
    if not calls or calls != first or not others <= set(options):
        return options
    rest = (word for word in options if word not in others and not word.startswith("--call="))
    return f"--flagfile={path}", *given[len(calls) :], *rest
