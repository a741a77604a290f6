"""Carrying each op's position in the input through IREE's compiler, to its instructions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rapidfuzz.distance import Indel

from irscope.inputs.files import InputFile
from irscope.ir.layers import skeleton_origins
from irscope.ir.skeleton.locations import trailing_location
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.skeleton.tokens import TokenKind, tokenize
from irscope.support.origin import Origin
from irscope.support.string_literals import quote
from irscope.vm import isa
from irscope.vm.debug_info import DebugInfo, Site
from irscope.vm.module import Module

_SYMBOL = re.compile(r'@(?:"[^"]*"|[\w$.\-]+)')
_SHAPE = re.compile(r"(?:!torch\.v?)tensor<\[([\d?, ]*)\]|tensor<((?:[\d?]+x)*)")


class Tagger:
    """MLIR gives an op its position in the file only if it has no `loc(...)` of its own."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self.text = file.text()
        self._lines = self.text.split("\n")
        skeleton = Skeleton(self._lines)
        self._ops = {op.line + 1: op for op in skeleton.ops}
        self._by_line: dict[int, Origin] = {}
        self._ending_on: dict[int, Origin] = {}
        for op, origin in skeleton_origins(skeleton, file.name).items():
            self._by_line[origin.line] = origin
            # A long signature is cut, and its brackets may then seem to end the function early.
            if not self._lines[op.end_line].rstrip().endswith("{"):
                self._ending_on[op.end_line] = origin

    @property
    def needs_copy(self) -> bool:
        renamed = str(self._file.path) != self._file.name
        return renamed or any(origin.loc for origin in self._by_line.values())

    def line_origins(self) -> list[tuple[Origin, ...]]:
        return [self.origins_on(line) for line in range(1, len(self._lines) + 1)]

    def origins_on(self, line: int) -> tuple[Origin, ...]:
        return (self._by_line[line],) if line in self._by_line else ()

    def op_name(self, origin: Origin) -> str:
        return self._ops[origin.line].name if origin.line in self._ops else ""

    def last_line(self, origin: Origin) -> int:
        """Return where an op ends, with its regions."""
        return self._ops[origin.line].end_line + 1 if origin.line in self._ops else origin.line

    def result_shape(self, origin: Origin) -> tuple[int | None, ...] | None:
        """Return the shape of an op's result, if that is one tensor."""
        op = self._ops.get(origin.line) if origin.file == self._file.name else None
        if op is None or len(op.results) != 1 or ":" in self._lines[op.line].partition("=")[0]:
            return None
        if not (op.result_types and (shape := _SHAPE.match(op.result_types[-1]))):
            return None
        sizes = re.findall(r"\d+|\?", shape[1] or shape[2] or "")
        return tuple(None if size == "?" else int(size) for size in sizes)

    def restore(self, origin: Origin) -> Origin:
        """Return a position that IREE printed, with the `loc(...)` of its op in the input."""
        known = self._by_line.get(origin.line) if origin.file == self._file.name else None
        return known._replace(column=origin.column) if known else origin

    def write_copy(self, path: Path) -> None:
        with self._file.path.open("rb") as source, path.open("wb") as copy:
            for index, line in enumerate(source):
                origin = self._ending_on.get(index)
                copy.write(_relocated(line, self._lines[index], origin) if origin else line)


def _relocated(line: bytes, shortened: str, origin: Origin) -> bytes:
    """Work on the shortened line, whose end is that of the real one: that may hold weights."""
    last = tokenize(shortened, len(shortened))[-1:]
    code = (
        shortened.removesuffix(last[0].text)
        if last and last[0].kind is TokenKind.COMMENT
        else shortened
    )
    old = trailing_location(code)
    dropped = len(shortened[old[0] if old else len(code) :].encode())
    line = line.rstrip(b"\r\n")
    place = f"{quote(origin.file)}:{origin.line}:{origin.column}"
    named = f"{quote(origin.layer)}({place})" if origin.layer else place
    return line[: len(line) - dropped] + f" loc({named})\n".encode()


class Listing(NamedTuple):
    info: DebugInfo
    """With the origins of the instructions, and the names of the globals."""
    stores: dict[Site, str]
    """The global that each instruction stores a reference in."""


def read_listing(module: Module, vm_ir: str, tagger: Tagger, target: str) -> Listing:
    """Return what the last IR tells, as the debug database is broken from IREE 3.11."""
    skeleton = Skeleton(vm_ir.split("\n"))
    info, stores = DebugInfo(target), {}
    names: defaultdict[str, set[str]] = defaultdict(set)
    for site, instruction, op in _paired(module, skeleton):
        if origins := tuple(map(tagger.restore, skeleton.origins(op))):
            info.instructions[site] = origins
        if instruction.global_name and (symbol := _SYMBOL.search(op.text)):
            name = symbol[0].replace('"', "")
            names[instruction.global_name].add(name)
            if op.name == "vm.global.store.ref":
                stores[site] = name
    info.globals.update((each, found.pop()) for each, found in names.items() if len(found) == 1)
    return Listing(info, stores)


def _paired(module: Module, skeleton: Skeleton) -> Iterator[tuple[Site, isa.Instruction, Op]]:
    """Yield each instruction with the op that it was."""
    bodies = [op for op in skeleton.ops if op.name == "vm.func"]
    named = {op.symbol: op for op in bodies}
    for ordinal, function in enumerate(module.functions):
        body = bodies[ordinal] if len(bodies) == len(module.functions) else named.get(function.name)
        ops = body.children if body else []
        instructions = isa.decode(module, function)
        mnemonics = [instruction.mnemonic for instruction in instructions]
        # Some releases still add or drop an op while they write the module.
        for block in Indel.editops(mnemonics, [op.name for op in ops]).as_matching_blocks():
            for index in range(block.size):
                instruction = instructions[block.a + index]
                yield Site(function.name, instruction.offset), instruction, ops[block.b + index]
