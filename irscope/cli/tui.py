"""`irscope tui`."""

import os
import sys
from pathlib import Path

import click

from irscope.cli.options import activations_option, first_commands, program_options, value_options
from irscope.driver.options import Options
from irscope.support.errors import UsageError


@click.command()
@program_options
@value_options
@activations_option
def command(file: str, options: Options, activations: Path | None) -> None:
    """Debug a program, a log or a capture on screen. Press ? there for the keys.

    A program is compiled and stopped before its first instruction; with --break, it runs to the
    first breakpoint.

    \b
    Examples:
      irscope model.mlir --input @x.npy --break 'dispatch:*matmul*'
      irscope model.mlir --compiler iree -- --iree-opt-level=O3
      irscope model.mlir --input @x.npy --activations activations.npz
      irscope compile.log.xz
    """
    # Textual takes long to import, and --help and completion import every command.
    from irscope.debugger.session import Session

    with Session(file, options) as session:
        _require_terminal()
        session.recording.start_engine()  # It loads while Textual does.
        # What a key reads off-thread comes a frame later, which at 60 a second can be felt.
        os.environ.setdefault("TEXTUAL_FPS", "240")
        from irscope.ui import launch

        launch.run(session, first_commands(activations))


def _require_terminal() -> None:
    """Make sure that keys come from a terminal, also if the file came through stdin."""
    hint = "without one, use `irscope debug`, `trace`, `report` or `check`"
    if not sys.stdout.isatty():
        raise UsageError("the TUI needs a terminal", hint=hint)
    if not sys.stdin.isatty():
        try:
            os.dup2(os.open("/dev/tty", os.O_RDWR), sys.stdin.fileno())
        except OSError as error:
            raise UsageError("the TUI needs a terminal", hint=hint) from error
