"""Hopper's matrix instruction, which four subgroups issue together and which runs behind them."""

from irscope.ir.core import Op
from irscope.ir.definition import define
from irscope.ir.fields import attribute, operand, operands, result, same_as
from irscope.ir.kinds import FLAG, INT
from irscope.ir.types import INDEX, MemRef, Vector

PANEL = 64
"""Operands lie in rows of this many elements, whose 16-byte pieces are swizzled by the row."""


@define("ptx.wgmma")
class WarpgroupMma(Op):
    """Starts to add a 64x16 times a 16xN matrix to the accumulators. Each thread has N / 2.

    A row of an operand runs along K, or if it is transposed, panels of 64 rows run across K.
    """

    lhs = operand(MemRef)
    lhs_indices = operands(INDEX)
    rhs = operand(MemRef)
    rhs_indices = operands(INDEX)
    accumulators = operand(Vector)
    transpose_lhs = attribute(FLAG, False)
    transpose_rhs = attribute(FLAG, False)
    output = result(same_as("accumulators"))
    syntax = """$lhs `[` $lhs_indices `]` `,` $rhs `[` $rhs_indices `]` `,` $accumulators attr-dict
        `:` type($lhs) `,` type($rhs) `,` type($accumulators)"""


@define("ptx.wgmma_fence")
class BeginMmas(Op):
    """Comes before the first `ptx.wgmma` of a group."""

    syntax = "attr-dict"


@define("ptx.wgmma_commit")
class CommitMmas(Op):
    syntax = "attr-dict"


@define("ptx.wgmma_wait")
class AwaitMmas(Op):
    """Waits until at most `pending` groups are unfinished. With 0, the result may be read."""

    accumulators = operand(Vector)
    pending = attribute(INT)
    output = result(same_as("accumulators"))
    syntax = "$pending `,` $accumulators attr-dict `:` type($accumulators)"


@define("ptx.proxy_fence")
class ProxyFence(Op):
    """Lets `ptx.wgmma` see what this thread has put in shared memory."""

    syntax = "attr-dict"
