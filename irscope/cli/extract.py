"""`irscope extract`."""

from typing import Any

import click

from irscope.cli.guard import result_of
from irscope.cli.options import at_call_option, program_options
from irscope.cli.output import echo
from irscope.debugger.tools import Extract
from irscope.driver import flags
from irscope.driver.options import Options


@click.command()
@program_options
@at_call_option
@flags.declare(Extract)
def command(file: str, options: Options, **own: Any) -> None:
    """Save one dispatch as a program of its own, with its real inputs and what it wrote.

    It prints the commands that run it from that folder, in irscope and in IREE.

    \b
    Example:
      irscope extract model.mlir --input @ids.npy --dispatch 12 -o dispatch12
    """
    echo("\n".join(result_of(flags.take(Extract, own), file, options).lines()))
