"""`irscope compile`."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from irscope.cli.guard import guarded
from irscope.cli.options import PATH, program_options, sanitize_option
from irscope.cli.output import note, writing, writing_text
from irscope.cli.progress import progress
from irscope.compiler.options import PHASES
from irscope.driver.options import Options
from irscope.driver.saving import Saver
from irscope.support.errors import UsageError


@click.command()
@program_options
@click.option("-o", "--output", type=PATH, help="The file to write; - is stdout.")
@click.option("--compile-to", type=click.Choice(PHASES), help="Write the IR after this phase.")
@click.option("--dump-kernels", type=PATH, metavar="DIR", help="Write each kernel's code there.")
@sanitize_option
def command(
    file: str,
    options: Options,
    output: Path | None,
    compile_to: str | None,
    dump_kernels: Path | None,
) -> int:
    """Compile MLIR to a module that irscope and IREE can run, or to the IR of a phase.

    \b
    Examples:
      irscope compile model.mlir -o model.vmfb
      irscope compile model.mlir --compile-to flow
      irscope compile model.mlir --target sm_80 --dump-kernels kernels
    """
    if not (output or compile_to or dump_kernels):
        raise UsageError("there is nowhere to write the module", hint="add -o OUT.vmfb")
    saver = Saver.of(file, options)
    saver.check(output)
    if options.compiler == "iree" and (compile_to or dump_kernels):
        hint = "pass IREE's own flags after --"
        raise UsageError("--compile-to and --dump-kernels are for our compiler", hint=hint)

    if str(output) == "-" and not compile_to and sys.stdout.isatty():
        raise UsageError("a module is binary, and stdout is a terminal", hint="add -o OUT.vmfb")

    def work(folder: Path, dumps: Path | None = None) -> None:
        from msgspec.structs import replace

        from irscope.driver.building import build, compile_file, compile_options
        from irscope.driver.devices import Hardware
        from irscope.inputs.files import open_input
        from irscope.vm import vmfb

        source = open_input(file, folder, options, to_compile=True)
        source.require("compile", "mlir")
        if not (compile_to or dump_kernels):
            with progress(f"compiling {source.name}"):
                program = build(source, options, folder, note)
            with writing(output, saver) as binary:
                program.write(binary)
            return
        settings = compile_options(options, Hardware(options, note).target)
        settings = replace(settings, compile_to=compile_to, dump_kernels=dumps)
        with progress(f"compiling {source.name}"):
            compilation = compile_file(source, settings)
        if compilation.module is None:
            with writing_text(output, saver) as text:
                compilation.write_ir(text)
        elif output:
            with writing(output, saver) as binary:
                vmfb.write(compilation.module, binary)

    if dump_kernels is None:
        return guarded(work)
    with tempfile.TemporaryDirectory(prefix="irscope-") as dumps:
        try:
            return guarded(partial(work, dumps=Path(dumps)))
        finally:
            # The kernels' code is most wanted when the compile has failed on it.
            _save_kernels(sorted(Path(dumps).iterdir()), dump_kernels, saver)


def _save_kernels(dumps: list[Path], folder: Path, saver: Saver) -> None:
    for dump in dumps:
        saver.check(folder / dump.name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"cannot write kernels to {folder}: {error.strerror}",
            hint="give --dump-kernels a folder that you can write to",
        ) from error
    for dump in dumps:
        with saver.replacing(folder / dump.name) as draft:
            shutil.copyfile(dump, draft)
