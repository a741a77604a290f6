"""The shared memory and the stack that a function takes, in `memref` and `bufferization` ops."""

import re
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from irscope.importers.dialects.functions import OpText
from irscope.importers.dialects.integers import producer, upper_bound
from irscope.importers.facts import LocalAllocation
from irscope.ir.skeleton.ops import Op
from irscope.ir.skeleton.parsing import (
    is_workgroup_space,
    named_attribute,
    packed_bytes,
    shaped_type,
)
from irscope.ir.skeleton.skeleton import Skeleton
from irscope.ir.types import MemRef
from irscope.vm.debug_info import LocalBuffer

Space = Literal["shared", "stack"]

MAX_TEXT_LENGTH = 300
_LOOPS = ("scf.for", "scf.while", "scf.forall", "scf.parallel", "affine.for", "affine.parallel")
_BLOCK = re.compile(r"\^[\w$.]+")
_SYMBOL = re.compile(r"@[\w$.]+")


def allocations_in(function: OpText) -> list[LocalAllocation]:
    if not _may_allocate(function.text):
        return []
    skeleton = function.skeleton()
    found: dict[object, LocalAllocation] = {}
    for op in skeleton.ops:
        for type, space in _memory_taken(skeleton, op):
            # A global is one buffer, however often its address is taken.
            symbol = _SYMBOL.search(op.text) if op.name == "memref.get_global" else None
            allocation = _describe(skeleton, op, type, space, function.first_line + op.line)
            found[symbol[0] if symbol else op] = allocation
    return list(found.values())


def buffers_in(function: OpText) -> tuple[LocalBuffer, ...]:
    """Return the buffers alone. That is quick, where an unrolled kernel has thousands of lines."""
    lines = filter(_may_allocate, function.text.split("\n"))
    return tuple(each.buffer for each in allocations_in(replace(function, text="\n".join(lines))))


def _may_allocate(text: str) -> bool:
    return "alloc" in text or "get_global" in text


def _memory_taken(skeleton: Skeleton, op: Op) -> Iterator[tuple[str, Space]]:
    if op.name in ("memref.alloc", "memref.alloca", "memref.get_global"):
        for type in map(skeleton.expand, op.result_types[-1:]):
            if isinstance(memref := shaped_type(type), MemRef) and memref.shared:
                yield type, "shared"
            elif op.name == "memref.alloca":
                yield type, "stack"
    elif op.name == "bufferization.alloc_tensor":
        space = named_attribute(skeleton.expand(op.text), "memory_space")
        if is_workgroup_space(space):
            yield from ((type, "shared") for type in op.result_types[-1:])


def _describe(skeleton: Skeleton, op: Op, text: str, space: Space, line: int) -> LocalAllocation:
    type = largest = shaped_type(text)
    sizes = op.operands[: len(type.dynamic_axes)] if type else []
    if type:
        bounds = (upper_bound(skeleton, size) for size in sizes)
        largest = type.with_shape(next(bounds, None) if n is None else n for n in type.shape)
    is_in_entry_block = op.parent is None or op.block == op.parent.children[0].block
    in_loop = any(parent.name in _LOOPS for parent in op.ancestors())
    return LocalAllocation(
        buffer=LocalBuffer(text, packed_bytes(type), space, origins=skeleton.origins(op)),
        type=type,
        text=_spelt(skeleton, op),
        line=line,
        in_loop=in_loop or (not is_in_entry_block and _block_repeats(op)),
        sized_by=tuple(_spelt(skeleton, source) for size in sizes if (source := producer(size))),
        largest=largest if largest and largest.is_static else None,
    )


def _block_repeats(op: Op) -> bool:
    """Return whether branches lead from the op's block back to it."""
    successors: dict[str | None, list[str]] = {}
    for sibling in op.parent.children if op.parent else ():
        successors[sibling.block] = _BLOCK.findall(sibling.text)
    reached, pending = set(), list(successors.get(op.block, ()))
    while pending:
        if (block := pending.pop()) not in reached:
            reached.add(block)
            pending += successors.get(block, ())
    return op.block in reached


def _spelt(skeleton: Skeleton, op: Op) -> str:
    results = ", ".join(value.name for value in op.results)
    return f"{results} = {op.name}{skeleton.expand(op.bare_text)}"[:MAX_TEXT_LENGTH]
