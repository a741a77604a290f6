"""What users can ask of any command that compiles or runs."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from irscope.driver import flags
from irscope.driver.flags import Flag
from irscope.inputs.files import KIND_NAMES, InputFile
from irscope.support.errors import UsageError
from irscope.support.text import parse_size

Tile = tuple[str, tuple[int, ...]]
Positive = Annotated[int, Meta(ge=1)]
Note = Callable[[str], None]
"""Takes something that the user should know, which is no error."""

MAX_STEPS = 100_000_000

_WORD = re.compile(r"""(?:\[[^]]*]|"[^"]*"|'[^']*'|\S)+""")
"""Spaces part the inputs of a call, except within brackets or quotes."""
_MLIR = ("mlir",)
_PROGRAMS = ("mlir", "module")


def ignore(_: object) -> None:
    pass


def parse_tile(text: str) -> Tile:
    glob, _, listed = text.rpartition("=")
    sizes = [size.strip() for size in listed.split(",")]
    if not glob or not all(size.isdecimal() and len(size) < 19 and int(size) for size in sizes):
        raise UsageError(
            f"cannot read the tile '{text}'",
            hint="write a glob of dispatch names and positive sizes, as in '*matmul*=64,64,32'",
        )
    return glob, tuple(map(int, sizes))


def _tile_text(tile: Tile) -> str:
    return f"{tile[0]}={','.join(map(str, tile[1]))}"


def parse_parameters(text: str) -> tuple[str, Path]:
    """Return the scope and the path of `[SCOPE=]FILE`."""
    scope, equals, path = text.partition("=")
    return (scope, Path(path)) if equals and not Path(text).exists() else ("", Path(text))


def _target_names() -> list[str]:
    from irscope.targets.gpus import GPU_TARGETS  # Only a shell's completion needs it.

    return ["host", *GPU_TARGETS]


class CallSpec(Struct, frozen=True):
    function: str
    inputs: tuple[str, ...] = ()
    """Spelt as for `--input`, or as an earlier call's result, such as `call2.result0`."""

    def __str__(self) -> str:
        inputs = (each if _WORD.fullmatch(each) else f'"{each}"' for each in self.inputs)
        return " ".join([self.function, *inputs])


def parse_call(text: str) -> CallSpec:
    if not (words := _WORD.findall(text)) or "=" in words[0]:
        raise UsageError(
            f"cannot read the call '{text}'",
            hint="write a function and its inputs, as in 'decode 1x1xi64=7 call1.result0'",
        )
    return CallSpec(words[0], tuple(word.strip("\"'") for word in words[1:]))


class Options(Struct, frozen=True, kw_only=True):
    """To add an option, add a field: it becomes a flag and a keyword, and captures store it."""

    function: Annotated[
        str | None, Flag("--function NAME", "Default: the only public one, or main.")
    ] = None
    part: Annotated[Positive | None, Flag("--part N", "Of modules parted by `// -----`.")] = None
    inputs: Annotated[
        tuple[str, ...],
        Flag("--input SPEC", "2x512xi64=3, 4xf32=1,2,3,4, 3 or @x.npy.", (*_PROGRAMS, "pass-log")),
    ] = ()
    calls: Annotated[
        tuple[CallSpec, ...],
        Flag(
            "--call CALL",
            "'NAME INPUT...', made in turn on one machine. An input may be call2.result0.",
            _PROGRAMS,
            read=parse_call,
        ),
    ] = ()
    calls_from: Annotated[
        Path | None,
        Flag("--calls-from CAPTURE", "Make the calls of a recorded application.", _PROGRAMS),
    ] = None
    at_call: Annotated[Positive | None, Flag("--at-call N", "Of several calls, only this one.")] = (
        None
    )
    parameters: Annotated[
        tuple[str, ...],
        Flag("--parameters [SCOPE=]FILE", "Weights, in .irpa, .safetensors or .gguf.", _PROGRAMS),
    ] = ()
    linked: Annotated[
        tuple[Path, ...],
        Flag("--link FILE", "A .vmfb whose functions the program imports.", _PROGRAMS),
    ] = ()
    source: Annotated[
        Path | None,
        Flag("--source FILE", "A module's MLIR, for lines and types.", ("module", "capture")),
    ] = None
    devices: Annotated[
        tuple[str, ...],
        Flag(
            "--device DEVICE",
            "cpu, cuda, vulkan, sim, emulate, or a URI of IREE's.",
            suggest=lambda: ("cpu", "cuda", "vulkan", "sim", "emulate"),
        ),
    ] = ()
    target: Annotated[
        str | None,
        Flag("--target NAME", "What to compile for; see `irscope devices`.", suggest=_target_names),
    ] = None
    compiler: Annotated[
        Literal["irscope", "iree"],
        Flag("--compiler", "With iree, arguments after -- go to iree-compile.", _MLIR),
    ] = "irscope"
    iree_compile: Annotated[Path | None, Flag("--iree-compile", "The iree-compile to use.")] = None
    iree_runtime: Annotated[
        str | None,
        Flag("--iree-runtime RELEASE", "The IREE, or its iree-run-module, that is to run it."),
    ] = None
    task_worker_stack_size: Annotated[
        Positive | None,
        Flag("--task-worker-stack-size BYTES", "Of that runtime's workers. Default: 131072."),
    ] = None
    compiler_arguments: Annotated[tuple[str, ...], Flag("--compiler-argument")] = ()
    skip_passes: Annotated[
        tuple[str, ...], Flag("--skip-pass NAME", "Leave a pass out.", _MLIR)
    ] = ()
    tiles: Annotated[
        tuple[Tile, ...],
        Flag(
            "--tile GLOB=SIZES",
            "Force the workgroup tile of matching dispatches.",
            _MLIR,
            read=parse_tile,
            show=_tile_text,
        ),
    ] = ()
    i64: Annotated[
        Literal["native", "emulate", "demote", "truncate"] | None,
        Flag("--i64", "Default: native where the target has it, else emulate.", _MLIR),
    ] = None
    demote_f64: Annotated[bool, Flag("--demote-f64", "Compute f64 as f32.", _MLIR)] = False
    sanitize: Annotated[
        bool, Flag("--sanitize", "Check each access of a kernel, and poison fresh memory.", _MLIR)
    ] = False
    values: Annotated[
        bool, Flag("--values", "Summarise each dispatch's tensors.", (*_PROGRAMS, "capture"))
    ] = False
    kernels: Annotated[
        bool,
        Flag(
            "--kernels",
            "Emulate a few workgroups of each kernel, to find races.",
            (*_PROGRAMS, "pass-log"),
        ),
    ] = False
    breaks: Annotated[
        tuple[str, ...],
        Flag(
            "--break SPEC",
            "An import, function+PC, file:line, dispatch:GLOB or layer:GLOB; then `if CONDITION`.",
        ),
    ] = ()
    max_steps: Annotated[
        Positive, Flag("--max-steps N", f"Record no more than this. Default: {MAX_STEPS:,}.")
    ] = MAX_STEPS
    memory: Annotated[
        str | None, Flag("--memory SIZE", "What a device may hold, such as 8GiB, for `check`.")
    ] = None
    cache: Annotated[bool, Flag("--no-cache", "Ignore every cache.")] = True
    with_module: Annotated[
        Path | None,
        Flag(
            "--with-module",
            "The .vmfb behind a trace log or an error; or an error's .mlir.",
            ("trace-log", "terminal"),
        ),
    ] = None
    also_read: Annotated[tuple[Path, ...], Flag("--also-read")] = ()
    """The files that the request itself came from, such as flag files. No output replaces one."""
    full_check: bool = False
    """The first run of `check`: all that `values` and `sanitize` do without changing the code."""

    @property
    def watches_tensors(self) -> bool:
        return self.values or self.sanitize or self.full_check

    @property
    def names_calls(self) -> bool:
        """Whether the user has given any input, so that none need be made up or looked for."""
        return bool(self.inputs or self.calls or self.calls_from)

    @property
    def all_calls(self) -> tuple[CallSpec, ...]:
        """The calls of a run. `--function` and `--input` make the first; "" is the default one."""
        if (self.calls or self.calls_from) and not (self.function or self.inputs):
            return self.calls
        return CallSpec(self.function or "", self.inputs), *self.calls

    def updated(self, keywords: Mapping[str, Any]) -> Self:
        """Return these options with the user's changes. Skipped passes and tiles add up."""
        changes = flags.checked(type(self), keywords)
        for name in changes.keys() & {"skip_passes", "tiles", "also_read"}:
            changes[name] = getattr(self, name) + changes[name]
        if changes.get("compiler_arguments"):
            changes.setdefault("compiler", "iree")
        options = replace(self, **changes)
        if options.compiler_arguments and options.compiler != "iree":
            message = f"{options.compiler_arguments[0]} is for iree-compile"
            raise UsageError(message, hint="use --compiler iree, or leave it out")
        if options.memory:
            parse_size(options.memory)
        return options

    def arguments(self) -> tuple[str, ...]:
        """Return the command line that repeats the compile and the run. A capture stores it."""
        words = tuple(flags.words_of(self, ("compiler_arguments", "breaks", "also_read")))
        return (*words, "--", *self.compiler_arguments) if self.compiler_arguments else words

    def ignored_for(self, file: InputFile) -> list[str]:
        """Return a note for each option that was given and means nothing for this kind of file."""
        options = replace(self, compiler="irscope") if self.source else self
        return [
            f"{flag.name} is ignored, since {file.name} is {KIND_NAMES[file.kind]}"
            for name, (flag, _, default) in flags.fields_of(type(self)).items()
            if flag.kinds and file.kind not in flag.kinds and getattr(options, name) != default
        ]
