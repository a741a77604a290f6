"""`irscope disasm`."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from irscope.cli.guard import guarded
from irscope.cli.options import program_options
from irscope.cli.output import echo, note
from irscope.cli.progress import progress
from irscope.driver.options import Options
from irscope.support.errors import UsageError

if TYPE_CHECKING:
    from irscope.capture.records import Instruction
    from irscope.vm.module import Module


@click.command()
@program_options
@click.option("--kernel", metavar="NAME", help="A kernel, or a glob of them: its code instead.")
def command(file: str, options: Options, kernel: str | None) -> int:
    """Print the bytecode, or a kernel's machine code, PTX or SPIR-V. Nothing is run.

    \b
    Examples:
      irscope disasm model.vmfb --function main
      irscope disasm model.mlir --target sm_80 --kernel '*matmul*'
    """

    def work(folder: Path) -> None:
        from irscope.analysis.kernel_code import kernel_listings

        module, code = _load(file, options, folder)
        if module and kernel is None and not options.function:
            _print_versions(module)
        if kernel is None:
            _print_code(code, options.function)
        elif module is None:
            raise UsageError(f"{file} holds no module, and so no kernel")
        else:
            echo("\n\n".join(kernel_listings(module, kernel)))
        if module and kernel is None and not options.function:
            _print_kernels(module)

    return guarded(work)


def _load(
    file: str, options: Options, folder: Path
) -> "tuple[Module | None, Iterable[Instruction]]":
    from irscope.capture.listing import list_code
    from irscope.driver.building import build
    from irscope.inputs.files import open_input
    from irscope.vm import vmfb
    from irscope.vm.debug_info import DebugInfo

    source = open_input(file, folder, options)
    source.require("disasm", "mlir", "module", "trace-log", "capture")
    if source.kind in ("mlir", "module"):
        with progress(f"compiling {source.name}"):
            module = build(source, options, folder, note).module
        functions = list_code(module, DebugInfo.of(module))
        return module, (row for function in functions for _, row in function)

    from irscope.cli.common import recorded

    with recorded(source, options) as session:
        capture = session.capture
        data = capture.module_bytes()
        code = [row for function in capture.functions() for row in capture.code(function)]
    if not code:
        raise UsageError(f"{source.name} holds no bytecode")
    return vmfb.read(data) if data else None, code


def _print_code(code: "Iterable[Instruction]", only: str | None) -> None:
    names = []
    for name, instructions in groupby(code, lambda instruction: instruction.function):
        names.append(name)
        if only and only.lstrip("@") != name:
            continue
        echo(f"@{name}:")
        last = None
        for instruction in instructions:
            if instruction.origins and instruction.origins[0] != last:
                echo(f"        // {(last := instruction.origins[0])}")
            echo(f"  {instruction.offset:04X}  {instruction.text}")
        echo()
    if only and only.lstrip("@") not in names:
        raise UsageError(f"there is no function '{only}'", hint=f"there are {', '.join(names)}")


def _print_versions(module: "Module") -> None:
    from irscope.vm.releases import Versions

    echo(f"// {Versions.of(module)}\n")


def _print_kernels(module: "Module") -> None:
    from irscope.analysis.kernel_code import kernels_of

    for kernel in kernels_of(module):
        echo(f"kernel {kernel.name}")
