"""The options of every command that compiles or runs."""

from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click
from msgspec.structs import fields

from irscope.driver.options import MAX_STEPS, Options, parse_tile
from irscope.support.errors import UsageError

Command = Callable[..., int | None]

PATH = click.Path(path_type=Path)
FILE = click.Path(allow_dash=True, readable=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def value_options(command: Command) -> Command:
    """For the commands that record a run."""
    values = click.option("--values", is_flag=True, help="Summarise each dispatch's tensors.")
    sanitize = click.option(
        "--sanitize", is_flag=True, help="Check each access of a kernel, and poison fresh memory."
    )
    return values(sanitize(command))


def tolerance_options(command: Command) -> Command:
    help = "Default: by the type, the length of the sums and the rounding seen."
    for name in ("--atol", "--rtol"):
        command = click.option(name, type=click.FloatRange(0), help=help)(command)
    return command


def _many(*names: str, metavar: str, help: str, **more: Any) -> Any:
    return click.option(*names, multiple=True, metavar=metavar, help=help, **more)


def _completer(choices: Callable[[], Iterable[str]]) -> Callable[[Any, Any, str], list[str]]:
    return lambda _context, _option, start: [each for each in choices() if each.startswith(start)]


def _target_names() -> list[str]:
    from irscope.targets.gpus import GPU_TARGETS

    return ["host", *GPU_TARGETS]


_PARAMETERS = [
    click.option("--function", metavar="NAME", help="Default: the only public one, or main."),
    click.option(
        "--part", type=click.IntRange(1), metavar="N", help="Of modules parted by `// -----`."
    ),
    _many("--input", "inputs", metavar="SPEC", help="2x512xi64=3, 4xf32=1,2,3,4, 3 or @x.npy."),
    click.option(
        "--flagfile", metavar="FILE", expose_value=False, help="More options, one on each line."
    ),
    click.option("--also-read", type=PATH, multiple=True, hidden=True),
    _many("--parameters", metavar="[SCOPE=]FILE", help="Weights, in .irpa or .safetensors."),
    _many(
        "--device",
        "devices",
        metavar="DEVICE",
        help="cpu, cuda, vulkan or sim.",
        shell_complete=_completer(lambda: ("cpu", "cuda", "vulkan", "sim")),
    ),
    click.option(
        "--target",
        metavar="NAME",
        help="What to compile for; see `irscope devices`.",
        shell_complete=_completer(_target_names),
    ),
    click.option(
        "--compiler",
        type=click.Choice(["irscope", "iree"]),
        default="irscope",
        help="With iree, arguments after -- go to iree-compile.",
    ),
    click.option("--iree-compile", type=PATH, help="The iree-compile to use."),
    click.option("--compiler-argument", "compiler_arguments", multiple=True, hidden=True),
    _many("--skip-pass", "skip_passes", metavar="NAME", help="Leave a pass out."),
    _many(
        "--tile",
        "tiles",
        metavar="GLOB=SIZES",
        help="Force the workgroup tile of matching dispatches.",
        callback=lambda _context, _option, tiles: tuple(map(parse_tile, tiles)),
    ),
    click.option(
        "--i64",
        type=click.Choice(["native", "emulate", "demote", "truncate"]),
        help="Default: native where the target has it, else emulate.",
    ),
    click.option("--demote-f64", is_flag=True, help="Compute f64 as f32."),
    _many(
        "--break",
        "breaks",
        metavar="SPEC",
        help="An import, function+PC, file:line or dispatch:GLOB, then perhaps `if CONDITION`.",
    ),
    click.option(
        "--max-steps",
        type=click.IntRange(1),
        default=MAX_STEPS,
        metavar="N",
        help=f"Record no more than this. Default: {MAX_STEPS:,}.",
    ),
    click.option("--no-cache", "cache", flag_value=False, default=True, help="Ignore every cache."),
    click.option("--with-module", type=PATH, help="The .vmfb that a trace log came from."),
]


def program_options(command: Command) -> Command:
    """Add FILE, which the command gets as `file`, and the shared options."""
    return click.argument("file", type=FILE)(shared_options(command))


def shared_options(command: Command) -> Command:
    """The command gets them all as `options`.

    An option of the command's own that is named as a field of `Options` goes there too.
    """

    @wraps(command)
    def with_options(**given: Any) -> int | None:
        names = [field.name for field in fields(Options) if field.name in given]
        options = Options(**{name: given.pop(name) for name in names})
        if options.compiler_arguments and options.compiler != "iree":
            raise UsageError("arguments after -- are for iree-compile", hint="add --compiler iree")
        return command(options=options, **given)

    for parameter in reversed(_PARAMETERS):
        with_options = parameter(with_options)
    return with_options
