"""`irscope reduce`."""

from typing import Any

import click

from irscope.cli.guard import result_of
from irscope.cli.options import program_options, value_options
from irscope.cli.output import echo
from irscope.debugger.tools import Reduce
from irscope.driver import flags
from irscope.driver.options import Options
from irscope.support.errors import INTERRUPTED


@click.command()
@program_options
@value_options
@flags.declare(Reduce)
def command(file: str, options: Options, **own: Any) -> int:
    """Cut a program down to a small one that goes wrong in the same way.

    Without --finding or --test, that is the first error that `check` finds, or else a difference
    from the reference. The same options and inputs work on the result. With --test or
    --compiler iree, FILE may be MLIR of any dialect, such as a dumped hal.executable.

    \b
    Examples:
      irscope reduce model.mlir --input @ids.npy --finding nan-origin -o small.mlir
      irscope reduce model.mlir -o small.mlir --compiler iree -- --iree-opt-level=O3
      irscope reduce dispatch.mlir -o small.mlir --compiler iree
      irscope reduce model.mlir --test 'iree-compile {} -o /dev/null' -o small.mlir
    """
    result = result_of(flags.take(Reduce, own), file, options)
    echo("\n".join(result.lines()))
    return INTERRUPTED if result.ending == "interrupted" else 0
