"""`irscope debug`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from irscope.cli.options import activations_option, first_commands, program_options, value_options
from irscope.cli.output import echo, tell
from irscope.driver.options import Options
from irscope.support.errors import INTERRUPTED

if TYPE_CHECKING:
    from irscope.console import Console, Line

PROMPT = "(irscope) "
_HISTORY_LINES = 1000


class _InOrder(click.Command):
    """Click groups values by option, but -ex and -x are to be done in the order given."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = list(args)
        for index, word in enumerate(args[:-1]):
            if word in ("-x", "--command") and words[index] == word:
                words[index : index + 2] = "-ex", f"source {args[index + 1]}"
                words.append(f"--also-read={args[index + 1]}")
        return super().parse_args(ctx, words)


@click.command(cls=_InOrder)
@program_options
@value_options
@activations_option
@click.option("-ex", "--ex", "lines", multiple=True, metavar="COMMAND", help="Do a command first.")
@click.option("-x", "--command", metavar="SCRIPT", expose_value=False, help="Do a file of them.")
@click.option("--batch", is_flag=True, help="Then exit, instead of prompting.")
def command(
    file: str, options: Options, activations: Path | None, lines: tuple[str, ...], batch: bool
) -> int:
    """The debugger's console, without the screen. Type `help` there.

    \b
    Examples:
      irscope debug model.mlir --input @x.npy
      irscope debug model.mlir --batch -ex 'break hal.device.queue.alloca if size > 4GiB' \\
          -ex run -ex 'print size'
    """
    from irscope.cli.common import show_progress
    from irscope.console import Console
    from irscope.debugger.session import Session

    with Session(file, options) as session:
        console, status = Console(session, _write), 0
        show_progress(session)
        for line in (*first_commands(activations), *lines):
            if not console.quit_requested and (error := console.attempt(line)):
                status = max(status, error.exit_status)
            if batch and session.is_interrupted:
                return INTERRUPTED
        if not batch:
            _prompt(console)
        return max(status if batch else 0, session.exit_status)


def _write(line: "Line") -> None:
    (echo if line.style == "text" else tell)(line.text)


def _prompt(console: "Console") -> None:
    interactive = sys.stdin.isatty()
    if interactive:
        _use_readline(console)
        echo("Type `help` for the commands, and `run` or `start` to begin.")
    while not console.quit_requested:
        try:
            sys.stdout.flush()
            line = input(PROMPT if interactive else "")
            if line.strip() or interactive:
                console.attempt(line)
        except KeyboardInterrupt:
            echo()
        except EOFError:
            return


def _use_readline(console: "Console") -> None:
    import atexit

    from platformdirs import user_state_path

    try:
        import readline
    except ImportError:
        return

    def complete(line: str, index: int) -> str | None:
        return next(iter(console.complete(line)[index:]), None)

    def save_history() -> None:
        with suppress(OSError):
            history.parent.mkdir(parents=True, exist_ok=True)
            readline.write_history_file(history)

    history = user_state_path("irscope") / "history"
    with suppress(OSError):
        readline.read_history_file(history)
    readline.set_history_length(_HISTORY_LINES)
    readline.set_completer_delims("")
    readline.set_completer(complete)
    is_editline = "libedit" in (readline.__doc__ or "")
    readline.parse_and_bind("bind ^I rl_complete" if is_editline else "tab: complete")
    atexit.register(save_history)
