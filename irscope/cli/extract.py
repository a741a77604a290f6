"""`irscope extract`."""

from pathlib import Path

import click

from irscope.cli.guard import guarded
from irscope.cli.options import PATH, program_options
from irscope.cli.output import echo, note
from irscope.cli.progress import progress
from irscope.driver.options import Options
from irscope.driver.saving import Saver


@click.command()
@program_options
@click.option(
    "--dispatch", "index", type=click.IntRange(0), required=True, metavar="N", help="From 0."
)
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write.")
def command(file: str, options: Options, index: int, output: Path) -> int:
    """Save one dispatch as a program of its own, with its real inputs and what it wrote.

    It prints the commands that run it from that folder, in irscope and in IREE.

    \b
    Example:
      irscope extract model.mlir --input @ids.npy --dispatch 12 -o dispatch12
    """

    def work(folder: Path) -> None:
        from irscope.inputs.files import open_input
        from irscope.triage.extract.extracting import extract
        from irscope.triage.extract.folder import ExtractFolder

        destination = ExtractFolder(output, Saver.of(file, options))
        source = open_input(file, folder, options, to_compile=True)
        source.require("extract", "mlir")
        with progress(f"extracting from {source.name}"):
            commands = extract(source, options, index, destination, folder, note)
        for line in commands:
            echo(line)

    return guarded(work)
