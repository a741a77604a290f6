"""`irscope bisect`."""

from typing import Any

import click

from irscope.cli.guard import print_verdict
from irscope.cli.options import json_option, program_options
from irscope.debugger.tools import Bisect
from irscope.driver import flags
from irscope.driver.options import Options


@click.command()
@program_options
@flags.declare(Bisect)
@json_option
def command(file: str, options: Options, as_json: bool, **own: Any) -> int:
    """Find the first pass after which the program computes something else, and the op.

    The exit status is 1 if there is one, and 2 if the program could not be run.

    \b
    Example:
      irscope bisect model.mlir --input 1x4xi64=1 --i64 truncate
    """
    return print_verdict(flags.take(Bisect, own), file, options, as_json, ["pass", "location"])
