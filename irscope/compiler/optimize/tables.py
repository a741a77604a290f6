"""Positions that are looked up in small constants, as frameworks do to resize or to index."""

import numpy as np

from irscope.compiler.generics.builder import accesses
from irscope.compiler.generics.sizes import underlying
from irscope.ir.core import Block, Value
from irscope.ir.dialects import arith, linalg, tensor
from irscope.ir.elements import Array, Elements
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, I32, I64, INDEX

TABLES = PatternSet()

MAX_LENGTH = 1 << 16


@TABLES.pattern
def fold_sign_test(op: arith.CmpI, rw: Rewriter) -> Value | None:
    """Fold the test for a negative index, which Python's indexing makes on each one."""
    if op.predicate != "slt" or arith.integer_of(op.rhs) != 0:
        return None
    table = _table(op.lhs)
    return rw.constant(0, I1) if table is not None and table.min() >= 0 else None


@TABLES.pattern
def fold_counting_table(op: arith.IndexCast, rw: Rewriter) -> Value | None:
    """Replace a read of 0, 1, 2... by its index, which shows that accesses are contiguous."""
    table, owner = _table(op.input), op.input.owner
    if op.output.type is not INDEX or table is None or table.ndim != 1:
        return None
    if not np.array_equal(table, np.arange(table.size)):
        return None
    if isinstance(owner, tensor.Extract):
        return owner.indices[0]
    generic = op.input.block.parent_op
    assert isinstance(generic, linalg.Generic)
    loop = accesses(generic)[op.input.index].position[0].dim
    if loop is None or op.block is not owner:
        return None
    return rw(linalg.Index, loop=loop, type=INDEX)


def _table(element: Value) -> Array | None:
    """Return the constant that an integer is read from."""
    owner = element.owner
    if element.type not in (I32, I64):
        return None
    if isinstance(owner, tensor.Extract):
        source = owner.source
    elif isinstance(owner, Block) and isinstance(generic := owner.parent_op, linalg.Generic):
        if (
            element.index >= len(generic.inputs)
            or (source := generic.inputs[element.index]).type is element.type
        ):
            return None
    else:
        return None
    constant = underlying(source).owner
    held = constant.value if isinstance(constant, arith.Constant) else None
    if not isinstance(held, Elements) or not held.has_data or held.is_splat:
        return None
    is_small = source.tensor.is_static and 0 < held.type.count <= MAX_LENGTH
    return held.array.reshape(source.tensor.static_shape) if is_small else None
