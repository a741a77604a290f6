"""The entry point. To add a command, write a module with a click `command` and list it here."""

import gc
import signal
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from irscope.cli.output import BROKEN_PIPE, abandon_stdout, exit_status_of, note
from irscope.cli.samples import with_samples
from irscope.driver import pasting, spelling
from irscope.support import environment
from irscope.support.text import did_you_mean

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COMMANDS = {
    "tui": "Debug a program, a log or a capture on screen.",
    "compile": "Compile MLIR to a .vmfb module, or to the IR of a phase.",
    "run": "Call a function and print its results.",
    "trace": "Print every instruction that runs, with its values.",
    "record": "Save a compile and a run, or a Python program's calls, as a capture.",
    "debug": "The debugger's console, without the screen.",
    "passes": "List, show, diff or search the IR after each pass.",
    "disasm": "Print bytecode, or a kernel's code.",
    "report": "Print a table of memory, fences or dispatches.",
    "check": "Explain what is wrong with a program or a log.",
    "compare": "Find the first dispatch whose values are wrong, or differ.",
    "bisect": "Find the pass that changes what a program computes.",
    "extract": "Save one dispatch, with its inputs, as a program.",
    "reduce": "Cut a program down to a small one that still goes wrong.",
    "test": "Run the functions of files that use IREE's check ops.",
    "benchmark": "Time calls, with no recording.",
    "profile": "Time each kernel, and tell what holds it back.",
    "demo": "List the samples and open one.",
    "completion": "Print a shell's completion script.",
    "devices": "List the devices and the known targets.",
}

EXAMPLES = """\b
Examples:
  irscope demo                              try a sample
  irscope model.mlir                        open the debugger
  irscope run model.mlir --input 4xf32=1    compile and run
  irscope check model.vmfb                  find what is wrong
  irscope iree-compile model.mlir ...       check a pasted command line
  irscope passes compile.log --grep alloca  the pass that brought it in
"""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"irscope.cli.{cmd_name}").command
        command.name = cmd_name
        return command

    def invoke(self, ctx: click.Context) -> object:
        """Run the command. Click would make a closed pipe look like a program that failed."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            abandon_stdout()
            return BROKEN_PIPE

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        names = [name for name in COMMANDS if name.startswith(incomplete)]
        return (
            [CompletionItem(name, help=COMMANDS[name]) for name in names]
            or click.Command.shell_complete(self, ctx, incomplete)
            or [CompletionItem(incomplete, type="file")]
        )

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(
    cls=_Commands,
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="irscope", prog_name="irscope")
def irscope() -> None:
    """What did the compiler and the runtime do with my program, and where did it go wrong?

    FILE is MLIR text, a .vmfb, a pass log, a trace log, an .ireereplay, an .ireeprof or a
    capture. It may be compressed, `-` is stdin, and demo:NAME is a sample. `irscope FILE` is short
    for `irscope tui FILE`.
    """


def invoke(arguments: list[str]) -> int:
    """Run one command line, and return its exit status."""

    def work() -> int | None:
        line = _with_command(arguments)
        command = irscope.get_command(click.Context(irscope), line[0]) if line else None
        if command and not command.context_settings.get("ignore_unknown_options"):
            line = [line[0], *spelling.normalise(with_samples(line[1:], command), command, note)]
        status: int | None = irscope.main(line, "irscope", standalone_mode=False)
        return status

    return exit_status_of(work)


def main() -> NoReturn:
    for request in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(request) == signal.SIG_DFL:
            signal.signal(request, _leave_tidily)
    # NumPy's idle threads would spin for a tenth of a second, on the cores that ours need.
    environment.set_for_ourselves("OPENBLAS_THREAD_TIMEOUT", "4")
    # Modules, IR and rows all live on, so frequent collections would walk them in vain.
    gc.set_threshold(100_000)
    sys.exit(invoke(sys.argv[1:]))


def _leave_tidily(number: int, _frame: object) -> NoReturn:
    """Exit by unwinding, which removes scratch files and restores the terminal."""
    sys.exit(128 + number)


def _with_command(arguments: list[str]) -> list[str]:
    if not arguments or arguments[0] in (*COMMANDS, "-h", "--help", "--version"):
        return arguments
    word = arguments[0]
    if word == "help":
        return [*arguments[1:], "--help"]
    for previous, each in pairwise(["", *arguments]):
        if previous != "--iree-compile" and (tool := pasting.tool_of(each)):
            return ["test" if tool == pasting.CHECK_MODULE else "check", *arguments]
    if word.isalpha() and not Path(word).exists():
        hint = did_you_mean(word, COMMANDS) or "see `irscope --help`"
        raise click.UsageError(f"'{word}' is neither a command nor a file; {hint}")
    return ["tui", *arguments]
