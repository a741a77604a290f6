"""`irscope profile`."""

from typing import Any

import click
from msgspec.structs import replace

from irscope.cli.guard import result_of
from irscope.cli.options import FILE, at_call_option, json_option, program_options
from irscope.cli.output import echo, echo_json
from irscope.debugger.tools import Profile
from irscope.driver import flags
from irscope.driver.options import Options


@click.command()
@program_options
@at_call_option
@click.argument("other", type=FILE, required=False)
@flags.declare(Profile)
@json_option
def command(file: str, other: str | None, options: Options, as_json: bool, **own: Any) -> int:
    """Time each kernel over warm calls, and hold it against what the device could do.

    FILE is MLIR text or a module, which is run; or a capture or an .ireeprof file, whose times are
    read. On --device sim, the times are the least that the target's data sheet allows.

    With OTHER, --against or --release, two builds are timed in turn. It tells which kernels and
    tensors changed, and the pass after which the IR of the largest change first differs.

    \b
    Examples:
      irscope profile model.mlir --input @ids.npy
      irscope profile model.mlir --compiler iree --device cuda --by layer
      irscope profile model.mlir --device sim --target sm_90
      irscope profile run.ireeprof --source model.mlir
      irscope profile model.mlir --against '--skip-pass fuse-epilogues'
      irscope profile model.mlir --compiler iree --release 3.9
    """
    result = result_of(replace(flags.take(Profile, own), other=other), file, options)
    if as_json:
        echo_json(result.document())
    else:
        for line in result.lines():
            echo(line)
    return 0
