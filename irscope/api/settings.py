"""Python's way of giving a file and options."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from irscope.driver import flags
from irscope.driver.devices import Hardware
from irscope.driver.options import Options
from irscope.driver.pasting import tool_of
from irscope.inputs.files import InputFile, open_input
from irscope.inputs.unpacking import write_copy
from irscope.support.errors import UsageError
from irscope.vm.values import type_text

Source = str | os.PathLike[str]
"""A path; a command line of IREE's tools; or MLIR text, which has braces."""


def log(text: str) -> None:
    logging.getLogger("irscope").warning("%s", text)


def unpasted(source: Source, keywords: dict[str, Any]) -> tuple[Source, dict[str, Any]]:
    """Return the file and the keywords that a command line stands for. Those given override it."""
    if not (isinstance(source, str) and tool_of(source)):
        return source, keywords
    file, pasted = flags.parse_line(source, [Options], log)
    fields = flags.keywords_of(Options)
    overridden = {fields.get(keyword) for keyword in keywords}
    return file, {name: pasted[name] for name in pasted.keys() - overridden} | keywords


def options_of(keywords: Mapping[str, Any], folder: Path) -> Options:
    """Return the options that the keywords give. Arrays among the inputs are saved in `folder`."""
    given, options = dict(keywords), Options()
    if flagfile := given.pop("flagfile", None):
        options = options.updated(flags.parse([f"--flagfile={flagfile}"], [Options], log)[1])
    for name in given.keys() & {"input", "inputs"}:
        values = given[name] if isinstance(given[name], Sequence) else [given[name]]
        if not isinstance(values, str):
            given[name] = input_specs(values, folder)
    options = options.updated(given)
    Hardware(options)  # It refuses a device or a target that does not exist, and opens none.
    return options


def file_of(
    source: Source, folder: Path, options: Options, *, to_compile: bool = True
) -> str | InputFile:
    """Return the name of a file, or for text, a file that holds it."""
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"expected a path or MLIR text, not {type(source).__name__}")
    if not (isinstance(source, str) and "{" in source and not os.path.exists(source)):
        return os.fspath(source)
    path = write_copy([source.encode()], folder)
    return replace(open_input(str(path), folder, options, to_compile=to_compile), name="<text>")


def input_specs(values: Sequence[Any], folder: Path) -> tuple[str, ...]:
    """Return the values as `--input` takes them. Arrays are saved in `folder`."""
    return tuple(_spec(value, folder / f"input{n}.npy") for n, value in enumerate(values))


def _spec(value: Any, path: Path) -> str:
    """Return the value as `--input` takes it."""
    if isinstance(value, str | int | float):
        return str(int(value) if isinstance(value, bool) else value)
    try:
        array = np.asarray(value)
        if array.dtype.type.__module__ != "numpy":  # An .npy file cannot name bf16 or an f8.
            array.tofile(raw := path.with_suffix(".bin"))
            return f"{type_text(array)}=@{raw}"
        np.save(path, array, allow_pickle=False)
    except (TypeError, ValueError) as error:
        message = f"an input must be an array, a number or a string, not {type(value).__name__}"
        raise UsageError(message) from error
    return f"@{path}"
