"""What users can ask of any command that compiles or runs."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from irscope.inputs.files import KIND_NAMES, InputFile
from irscope.support.errors import UsageError

Tile = tuple[str, tuple[int, ...]]

MAX_STEPS = 100_000_000

_MEANT_FOR: dict[str, Collection[str]] = {
    **dict.fromkeys(("--compiler", "--skip-pass", "--tile", "--i64", "--sanitize"), ("mlir",)),
    "--demote-f64": ("mlir",),
    "--input": ("mlir", "module", "pass-log"),
    "--parameters": ("mlir", "module"),
    "--values": ("mlir", "module", "capture"),
    "--with-module": ("trace-log",),
}


class Options(Struct, frozen=True, kw_only=True):
    """Each field is the command-line option of that name."""

    function: str | None = None
    part: int | None = None
    inputs: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    target: str | None = None
    compiler: Literal["irscope", "iree"] = "irscope"
    iree_compile: Path | None = None
    compiler_arguments: tuple[str, ...] = ()
    skip_passes: tuple[str, ...] = ()
    tiles: tuple[Tile, ...] = ()
    i64: Literal["native", "emulate", "demote", "truncate"] | None = None
    demote_f64: bool = False
    sanitize: bool = False
    values: bool = False
    full_check: bool = False
    """The first run of `check`: all that `values` and `sanitize` do without changing the code."""
    breaks: tuple[str, ...] = ()
    max_steps: int = MAX_STEPS
    cache: bool = True
    with_module: Path | None = None
    also_read: tuple[Path, ...] = ()
    """The files that the request itself came from, such as flag files. No output replaces one."""

    @property
    def watches_tensors(self) -> bool:
        return self.values or self.sanitize or self.full_check

    def arguments(self) -> tuple[str, ...]:
        """The command line that repeats the compile and the run."""
        valued: dict[str, Iterable[object]] = {
            "function": [self.function],
            "part": [self.part],
            "input": self.inputs,
            "parameters": self.parameters,
            "device": self.devices,
            "target": [self.target],
            "compiler": [self.compiler] if self.compiler != "irscope" else [],
            "iree-compile": [self.iree_compile],
            "skip-pass": self.skip_passes,
            "tile": [f"{glob}={','.join(map(str, sizes))}" for glob, sizes in self.tiles],
            "i64": [self.i64],
        }
        flags = {"--demote-f64": self.demote_f64, "--sanitize": self.sanitize}
        flags["--values"] = self.values
        return (
            *(f"--{name}={value}" for name, values in valued.items() for value in values if value),
            *(flag for flag, given in flags.items() if given),
            *(("--", *self.compiler_arguments) if self.compiler_arguments else ()),
        )

    def ignored_for(self, file: InputFile) -> list[str]:
        """Return a note for each option that was given and means nothing for this kind of file."""
        names = [argument.partition("=")[0] for argument in self.arguments()]
        if self.with_module:
            names.append("--with-module")
        return [
            f"{name} is ignored, since {file.name} is {KIND_NAMES[file.kind]}"
            for name in dict.fromkeys(names)
            if file.kind not in _MEANT_FOR.get(name, KIND_NAMES)
        ]


def parse_parameters(text: str) -> tuple[str, Path]:
    """Return the scope and the path of `[SCOPE=]FILE`."""
    scope, equals, path = text.partition("=")
    return (scope, Path(path)) if equals and not Path(text).exists() else ("", Path(text))


def parse_tile(text: str) -> Tile:
    glob, _, listed = text.rpartition("=")
    sizes = [size.strip() for size in listed.split(",")]
    if not glob or not all(size.isdecimal() and len(size) < 19 and int(size) for size in sizes):
        raise UsageError(
            f"cannot read the tile '{text}'",
            hint="write a glob of dispatch names and positive sizes, as in '*matmul*=64,64,32'",
        )
    return glob, tuple(map(int, sizes))
