"""Trying our own compiler on a program that has an op which another compiler cannot lower."""

import os
from pathlib import Path

from irscope.capture.records import Failure, Trial
from irscope.debugger.engine.protocol import Launch
from irscope.driver.building import build
from irscope.driver.options import Options
from irscope.importers.dialects.shown_ops import quoted_op
from irscope.importers.rejections import Rejection, rejection_in
from irscope.inputs.files import InputFile, open_input
from irscope.support.bugs import as_user_error

MAX_ERROR_LENGTH = 300


def trial_after(failure: Failure, launch: Launch) -> Trial | None:
    """Return what our compiler makes of the program, if that is of interest and it is at hand."""
    rejection = rejection_in(failure.message, failure.origins)
    if failure.stage != "compile" or rejection is None:
        return None
    if not (rejection.is_unsupported or rejection.is_declined):
        return None
    file, given = launch.file, launch.options
    options = Options(
        function=given.function,
        part=given.part,
        devices=given.devices,
        target=given.target,
        cache=given.cache,
    )
    if file.kind != "mlir":
        path = _source_of(rejection, Path(file.name).parent)
        return _compile(str(path), str(path), options, launch.folder) if path else None
    if given.compiler == "iree":
        # Standard input can be read only once, and the file then is our copy of it.
        readable = file.given if Path(file.given).is_file() else str(file.path)
        return _compile(file.given or file.name, readable, options, launch.folder)
    return None


def _source_of(rejection: Rejection, near: Path) -> Path | None:
    """Return the file that the error points into, unless the line that it quotes has changed."""
    for origin in rejection.origins[:1]:
        for path in (near / Path(origin.file).name, near / origin.file, Path(origin.file)):
            if path.suffix == ".mlir" and os.path.isfile(path):
                lines = InputFile(origin.file, path, "mlir").text().split("\n")
                here = quoted_op("".join(lines[origin.line - 1 : origin.line]))
                there = quoted_op(rejection.source_line) if rejection.source_line else here
                if here and there and str(here) == str(there):
                    return path
    return None


def _compile(shown: str, path: str, options: Options, folder: Path) -> Trial:
    try:
        program = build(open_input(path, folder, options, to_compile=True), options, folder)
    except Exception as raised:
        message = " ".join(as_user_error(raised).message.split())
        return Trial(shown, error=message[:MAX_ERROR_LENGTH])
    return Trial(shown, program.hardware.target.name)
