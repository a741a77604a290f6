"""Giving a command the options that are declared below the command line."""

import shlex
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from irscope.driver import flags
from irscope.driver.options import Options

Command = Callable[..., int | None]

PATH = click.Path(path_type=Path)
FILE = click.Path(allow_dash=True, readable=False)

_OF_A_RECORDING = ["values", "sanitize", "kernels"]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
at_call_option = flags.declare(Options, ["at_call"])
sanitize_option = flags.declare(Options, ["sanitize"])
value_options = flags.declare(Options, _OF_A_RECORDING)
"""For the commands that record a run."""
activations_option = click.option(
    "--activations", type=PATH, metavar="FILE", help="Begin with `compare --activations FILE`."
)

_SHARED = [name for name in flags.fields_of(Options) if name not in (*_OF_A_RECORDING, "at_call")]


def first_commands(activations: Path | None) -> list[str]:
    """Return the console's commands that `activations_option` stands for."""
    return [shlex.join(["compare", "--activations", str(activations)])] if activations else []


def program_options(command: Command) -> Command:
    """Add FILE, which the command gets as `file`, and the shared options."""
    return click.argument("file", type=FILE)(shared_options(command))


def shared_options(command: Command) -> Command:
    """Add the options of every command that compiles or runs, which it gets as `options`."""

    @flags.declare(Options, _SHARED)
    @click.option(
        "--flagfile", metavar="FILE", expose_value=False, help="More options, one on each line."
    )
    @wraps(command)
    def with_options(**given: Any) -> int | None:
        own = {name: given.pop(name) for name in flags.fields_of(Options) if name in given}
        return command(options=Options().updated(own), **given)

    return with_options
