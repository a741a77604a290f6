"""The folders that XLA (`--xla_dump_to`) and JAX (`JAX_DUMP_IR_TO`) write, read by file name."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from irscope.ir.skeleton.languages import Language
from irscope.support.text import natural_order

BUFFER_ASSIGNMENT = "buffer-assignment"
"""The name of its snapshot, and the last part of that one's scope."""
OPTIMIZED = "after_optimizations"

_XLA_FILE = re.compile(
    r"(?:\d+\.)?(?P<module>module_\d+\.[^.]*)\.(?:"
    r"(?P<input>before_optimizations)\.txt"
    r"|(?P<number>\d{4,9})\.(?P<pipeline>.+?)\.after_(?P<pass>.+?)(?:\.before_.*)?\.txt"
    rf"|[^/]*(?P<optimized>{OPTIMIZED})\.txt"
    rf"|[^/]*{OPTIMIZED}-(?P<buffers>{BUFFER_ASSIGNMENT})\.txt"
    r"|(?:(?P<kernel>.+)\.)?(?P<llvm>ir-(?:no|with)-opt)(?P<part>\.\d+)?\.ll)"
)
_JAX_FILE = re.compile(r"jax_ir\d+_.*\.mlir")
_STAGES = ("input", "number", "optimized", "buffers", "llvm")


class DumpFile(NamedTuple):
    path: Path
    module: str
    """As `module_0000.jit_layer`."""
    name: str
    """The pass after which it was written."""
    scope: str


def xla_files(folder: Path) -> list[DumpFile]:
    """Return the dumps of each module in turn, in the order in which XLA wrote them."""
    matches = [match for path in folder.iterdir() if (match := _XLA_FILE.fullmatch(path.name))]

    def order(match: re.Match[str]) -> tuple[object, ...]:
        stage = next(number for number, group in enumerate(_STAGES) if match[group])
        place = int(match["number"] or 0), match["kernel"] or "", match["part"] or ""
        return natural_order(match["module"]), stage, place, match[0]

    return [_describe(folder, match) for match in sorted(matches, key=order)]


def jax_programs(folder: Path) -> Iterator[Path]:
    return (path for path in sorted(folder.iterdir()) if _JAX_FILE.fullmatch(path.name))


def _describe(folder: Path, match: re.Match[str]) -> DumpFile:
    module = match["module"]
    name = match["input"] or match["pass"] or match["optimized"] or match["buffers"]
    scope = f"{Language.HLO}/{module}"
    if match["llvm"]:
        name = match["llvm"]
        unit = ".".join(filter(None, (module, match["kernel"]))) + (match["part"] or "")
        scope = f"{Language.LLVM}/{unit}"
    elif match["buffers"]:
        scope += f"/{BUFFER_ASSIGNMENT}"
    elif name == "pipeline-start":
        name = f"start of {match['pipeline']}"
    return DumpFile(folder / match[0], module, name, scope)
