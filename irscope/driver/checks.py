"""The tests of a file that uses IREE's `check` ops: its exported functions without arguments."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from irscope.driver.options import Options
from irscope.driver.programs import Hardware, load_module, running
from irscope.inputs.excerpts import modules_in, only_function
from irscope.inputs.files import InputFile
from irscope.support.bugs import as_user_error
from irscope.support.errors import UsageError
from irscope.vm.module import Module
from irscope.vm.signature import entry_point, entry_points


class Check(NamedTuple):
    name: str
    load: Callable[[], Module]


def checks_in(file: InputFile, options: Options, folder: Path, *, apart: bool) -> Iterator[Check]:
    """A module that does not compile is compiled again for each function, as all are if `apart`."""

    def load(source: InputFile) -> Module:
        return load_module(source, options, Hardware(options), folder)

    def compile_text(text: str) -> Module:
        (path := folder / "excerpt.mlir").unlink(missing_ok=True)
        path.write_text(text, "utf-8", "surrogateescape")
        return load(replace(file, path=path))

    def compile_alone(text: str, name: str) -> Module:
        return compile_text(only_function(text, name))

    if file.kind == "module":
        yield from _exports(load(file))
        return
    for text, functions in modules_in(file.path.read_text("utf-8", "surrogateescape")):
        try:
            whole = None if apart and functions else compile_text(text)
        except Exception as raised:
            if isinstance(raised, UsageError) or not functions:
                raise as_user_error(raised) from None
            whole = None
        if whole:
            yield from _exports(whole)
        else:
            yield from (Check(name, partial(compile_alone, text, name)) for name in functions)


def run_check(check: Check, options: Options) -> bool:
    """On a machine of its own, as in IREE. False if it takes arguments, and so is no test."""
    module = check.load()
    if entry_point(module, check.name).arguments:
        return False
    with running(module, options, Hardware(options)) as machine:
        machine.call(check.name)
    return True


def _exports(module: Module) -> list[Check]:
    return [Check(name, lambda: module) for name in entry_points(module) if "$" not in name]
