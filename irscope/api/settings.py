"""Python's way of giving a file and options."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict

from msgspec.structs import replace

from irscope.driver.options import Options
from irscope.inputs.files import InputFile, open_input
from irscope.inputs.unpacking import write_copy

Source = str | os.PathLike[str]
"""A path; or MLIR text, which is told from one by its braces."""


class Settings(TypedDict, total=False):
    """Each is the command-line option of that name."""

    function: str
    device: str | Sequence[str]
    target: str
    parameters: Source | Mapping[str, Source]
    """A file, or one for each scope."""
    compiler: Literal["irscope", "iree"]
    compiler_arguments: Sequence[str]
    skip_passes: Sequence[str]
    tiles: Mapping[str, Sequence[int]]
    i64: Literal["native", "emulate", "demote", "truncate"]
    demote_f64: bool
    sanitize: bool
    values: bool
    cache: bool
    with_module: Source


def options_of(settings: Settings) -> Options:
    for name in settings.keys() - Settings.__optional_keys__:
        raise TypeError(f"unexpected keyword argument '{name}'")
    parameters = settings.get("parameters", {})
    scopes = parameters if isinstance(parameters, Mapping) else {"": parameters}
    with_module = settings.get("with_module")
    return Options(
        function=settings.get("function"),
        devices=_strings(settings.get("device", ())),
        target=settings.get("target"),
        parameters=tuple(f"{scope}={os.fspath(path)}" for scope, path in scopes.items()),
        compiler=settings.get("compiler", "irscope"),
        compiler_arguments=_strings(settings.get("compiler_arguments", ())),
        skip_passes=_strings(settings.get("skip_passes", ())),
        tiles=tuple((glob, tuple(sizes)) for glob, sizes in settings.get("tiles", {}).items()),
        i64=settings.get("i64"),
        demote_f64=settings.get("demote_f64", False),
        sanitize=settings.get("sanitize", False),
        values=settings.get("values", False),
        cache=settings.get("cache", True),
        with_module=Path(with_module) if with_module else None,
    )


def file_of(source: Source, folder: Path, options: Options, *, to_compile: bool) -> InputFile:
    if not is_text(source):
        return open_input(os.fspath(source), folder, options, to_compile=to_compile)
    path = write_copy([str(source).encode()], folder)
    return replace(open_input(str(path), folder, options, to_compile=to_compile), name="<text>")


def is_text(source: Source) -> bool:
    return isinstance(source, str) and "{" in source and not os.path.exists(source)


def _strings(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
