"""`irscope compare`."""

from typing import Any

import click
from msgspec.structs import replace

from irscope.cli.guard import print_verdict
from irscope.cli.options import FILE, at_call_option, json_option, program_options
from irscope.debugger.tools import Compare
from irscope.driver import flags
from irscope.driver.options import Options


@click.command()
@program_options
@at_call_option
@click.argument("other", type=FILE, required=False)
@flags.declare(Compare)
@json_option
def command(file: str, other: str | None, options: Options, as_json: bool, **own: Any) -> int:
    """Find the first dispatch whose values differ, and list what else changed.

    FILE is held against the reference evaluator; or against itself with other options; or against
    OTHER, which is MLIR text, a module or a capture; or, layer by layer, against the activations
    that its framework saved. The exit status is 1 if they differ, and 2 if a side could not run.

    \b
    Examples:
      irscope compare model.mlir --input @ids.npy
      irscope compare model.mlir --input @ids.npy --activations activations.npz
      irscope compare model.onnx --input @ids.npy --against onnxruntime
      irscope compare model.mlir --compiler iree -- --iree-opt-level=O3
      irscope compare model.mlir --device cuda --against '--device cpu'
      irscope compare model.mlir yesterday.irscope
    """
    tool = replace(flags.take(Compare, own), other=other)
    return print_verdict(tool, file, options, as_json, ["first_difference"])
