"""`irscope tui`."""

import os
import shlex
import sys
from pathlib import Path

import click

from irscope.cli.options import (
    FILE,
    activations_option,
    first_commands,
    program_options,
    value_options,
)
from irscope.driver.options import Options
from irscope.support.errors import UsageError


@click.command()
@program_options
@value_options
@activations_option
@click.argument("other", type=FILE, required=False)
@click.option("--against", metavar="'OPTIONS'", help="Those of another build, to show beside this.")
def command(
    file: str, other: str | None, options: Options, activations: Path | None, against: str | None
) -> None:
    """Debug a program, a log or a capture on screen. Press ? there for the keys.

    A program is compiled and stopped before its first instruction; with --break, it runs to the
    first breakpoint. With OTHER or --against, two builds are timed and shown side by side.

    \b
    Examples:
      irscope model.mlir --input @x.npy --break 'dispatch:*matmul*'
      irscope model.mlir --compiler iree -- --iree-opt-level=O3
      irscope model.mlir --input @x.npy --activations activations.npz
      irscope compile.log.xz
      irscope today.irscope yesterday.irscope
    """
    # Textual takes long to import, and --help and completion import every command.
    from irscope.debugger.session import Session

    if other and not Path(other).exists():
        raise UsageError(f"there is no file {other} to show beside {file}")
    with Session(file, options) as session:
        _require_terminal()
        session.recording.start_engine()  # It loads while Textual does.
        # What a key reads off-thread comes a frame later, which at 60 a second can be felt.
        os.environ.setdefault("TEXTUAL_FPS", "240")
        from irscope.ui import launch

        launch.run(session, [*first_commands(activations), *_comparing(other, against)])


def _comparing(other: str | None, against: str | None) -> list[str]:
    """Return the console's command that compares with the other side, if there is one."""
    words = [other] if other else []
    if against is not None:
        words.append(f"--against={against}")
    return [shlex.join(["profile", *words])] if words else []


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
