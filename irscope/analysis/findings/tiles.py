"""The tile behind a kernel's buffers, and a smaller one that would fit."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from irscope.capture.reader import Capture
from irscope.importers.dialects.functions import FunctionText, functions
from irscope.importers.dialects.shapes import parse_shaped
from irscope.importers.resource_usage import ResourceUsage
from irscope.importers.snapshots import backwards
from irscope.ir.skeleton.tokens import closing

_CONFIGURATION = re.compile(r"lowering_config = (#[\w.]+)")
_LEVEL = re.compile(r"(\w+) = (\[(?:[\d, ]|\[[\d, ]*\])*\])")
_NOT_TILES = ("promote_operands", "padding", "subgroup_basis", "lane_basis", "native_vector_size")
MAX_PADDING = 16


class Tile(NamedTuple):
    text: str
    reduction: int | None
    """The size along a contraction's K."""


def tile_of(capture: Capture, usage: ResourceUsage) -> Tile | None:
    """From the kernel's schedule, or the last of IREE's `lowering_config`s that it showed."""
    if usage.schedule:
        return Tile(dict(_LEVEL.findall(usage.schedule)).get("tile", usage.schedule), None)
    skipped = set()
    for snapshot in backwards(capture):
        if snapshot.scope in skipped:
            continue
        text = capture.snapshot_text(snapshot.index)
        if snapshot.scope and usage.kernel not in text:
            skipped.add(snapshot.scope)
        for function in functions(text) if "lowering_config" in text else ():
            if function.name == usage.kernel and (tiles := list(_tiles_in(function))):
                return max(tiles, key=lambda tile: (bool(tile.reduction), len(tile.text)))
    return None


def _tiles_in(function: FunctionText) -> Iterator[Tile]:
    text = function.text
    for match in _CONFIGURATION.finditer(text):
        if "." not in match[1]:
            configuration = function.aliases().get(match[1], "")
        elif text.startswith("<", match.end()):
            configuration = text[match.end() : closing(text, match.end())]
        else:
            continue
        if tile := _read(configuration):
            yield tile


def _read(configuration: str) -> Tile | None:
    levels = {
        name: sizes for name, sizes in _LEVEL.findall(configuration) if name not in _NOT_TILES
    }
    # The older form lists the levels without names, and a contraction's reduction comes last.
    sizes = re.findall(r"\d{1,9}", levels.get("reduction") or levels.get("tile_sizes", ""))
    text = ", ".join(f"{name} = {sizes}" for name, sizes in levels.items())
    return Tile(text, int(sizes[-1]) if sizes else None) if levels else None


def fitting_tile(usage: ResourceUsage, tile: Tile | None) -> str:
    """Advice: halve the reduction tile until the buffers that it sizes fit."""
    needed, limit = usage.shared_memory_bytes or 0, usage.shared_memory_limit or 0
    depth = tile.reduction if tile else None
    scaling = 0
    for buffer in usage.buffers if depth else ():
        shaped = parse_shaped(buffer.type)
        sizes = [size for size in shaped.shape if size] if shaped and depth else []
        if buffer.space == "shared" and any(0 <= s - (depth or 0) <= MAX_PADDING for s in sizes):
            scaling += buffer.bytes or 0
    smaller = depth or 0
    while depth and scaling and (smaller := smaller // 2):
        if (estimate := needed - scaling + scaling * smaller // depth) <= limit:
            return (
                f"a reduction tile of {smaller} in place of {depth} would fit: "
                f"about {estimate} bytes"
            )
    return f"shrink the tile until its buffers take at most {limit * 100 // needed}% of this"
