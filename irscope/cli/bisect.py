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

    With --releases, find the first release of IREE that computes wrong values, or fails to compile
    or to run. The exit status is 1 if there is a fault, and 2 if there is no verdict.

    \b
    Examples:
      irscope bisect model.mlir --input 1x4xi64=1 --i64 truncate
      irscope bisect model.mlir --compiler iree -- --iree-opt-level=O3
      irscope bisect model.mlir --releases 3.5..3.14
    """
    tool = flags.take(Bisect, own)
    fields = ["release", "previous"] if tool.releases else ["pass", "location"]
    return print_verdict(tool, file, options, as_json, fields)
