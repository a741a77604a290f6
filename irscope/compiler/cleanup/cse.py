"""Common subexpression elimination."""

from collections.abc import Container, Hashable

from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.builder import merged_origins
from irscope.ir.core import Block, Op, Trait, Value
from irscope.ir.dialects import cf
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_dead, is_pure
from irscope.ir.rewriter import Rewriter
from irscope.ir.verifier import walk_dominators

Known = dict[Hashable, Op]

_BODIES_COMPARED = ("linalg.", "tensor.")


class CSE(Pass, name="cse", optional=True):
    """Use one op for all that compute the same from the same values."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        merge_equal_ops(module, rw)


def merge_equal_ops(root: Op, rw: Rewriter, known: Known | None = None) -> None:
    if known is None or Trait.ISOLATED in root.traits:
        known = {}
    for region in root.regions:
        walk_dominators(region, lambda block: _merge_in_block(block, rw, known), known.pop)


def _merge_in_block(block: Block, rw: Rewriter, known: Known) -> list[Hashable]:
    """Merge a block's ops with those known, and return the keys that it added."""
    added = []
    for op in block.ops:
        if is_dead(op):
            rw.erase(op)
            continue
        if op.regions:
            merge_equal_ops(op, rw, known)
            if not op.op_name.startswith(_BODIES_COMPARED):
                continue
        # An assertion that has passed once would pass again.
        if not (is_pure(op) or isinstance(op, cf.Assert)):
            continue
        key = structure(op, {}) if op.regions else _key(op, op.operands)
        first = known.setdefault(key, op)
        if first is op:
            added.append(key)
        else:
            if op.regions:
                first.origins = merged_origins((first, op))
            rw.replace(op, first.results)
    return added


def _key(op: Op, operands: Hashable) -> Hashable:
    attributes = frozenset(op.attributes.items()) if op.attributes else None
    return op.definition, operands, attributes, op.segments, *[value.type for value in op.results]


def structure(op: Op, numbers: dict[Value, int], free: Container[Op] = ()) -> Hashable:
    """Return a key that ignores origins, and the values of the `free` constants.

    Regions must be of one block.
    """
    operands = tuple([numbers.get(value, value) for value in op.operands])
    key = op.result.type if op in free else _key(op, operands)
    if op.regions:
        key = (
            key,
            *(block_structure(block, numbers, free) for r in op.regions for block in r.blocks),
        )
    for value in op.results:
        numbers[value] = len(numbers)
    return key


def block_structure(block: Block, numbers: dict[Value, int], free: Container[Op] = ()) -> Hashable:
    for argument in block.arguments:
        numbers[argument] = len(numbers)
    types = tuple(argument.type for argument in block.arguments)
    return types, *[structure(op, numbers, free) for op in block.ops]
