"""An attention kernel read as its fused ops, which state the result without saying how to tile."""

from __future__ import annotations

from msgspec import Struct

from irscope.compiler.kernels.structure import FusedOp, Operand, fused_ops_of
from irscope.ir.dialects import flow
from irscope.ir.dialects.tensor import Size


class Attention(Struct, frozen=True):
    """After the shared loops, each fused op has a loop over the keys or over a value's columns."""

    shared_loops: int
    products: FusedOp
    """Of each query with each key."""
    scores: FusedOp
    """The products, scaled and masked."""
    maximum: FusedOp
    powers: FusedOp
    total: FusedOp
    weights: FusedOp
    """Each power's share of the total. That is linear, so it can be taken of their sums instead."""
    mixing: FusedOp
    epilogue: FusedOp | None = None

    @staticmethod
    def of(kernel: flow.Kernel) -> Attention:
        fused_ops = fused_ops_of(kernel)
        own_loops = [fused.op.loop_count - kernel.shared_loops for fused in fused_ops]
        if own_loops not in ([2, 1, 1, 1, 1, 1, 2], [2, 1, 1, 1, 1, 1, 2, 1]):
            kernel.fail(
                "does not have the fused ops of an attention",
                hint="edit the IR before fuse-attention, or skip that pass",
            )
        return Attention(kernel.shared_loops, *fused_ops)

    @property
    def query(self) -> Operand:
        return self.products.inputs[0]

    @property
    def key(self) -> Operand:
        return self.products.inputs[1]

    @property
    def value(self) -> Operand:
        return self.mixing.inputs[1]

    @property
    def row_loop(self) -> int | None:
        """The shared loop over queries that have the same keys and values, if there is one."""
        last = self.shared_loops - 1
        return last if last >= 0 and last not in self.key.loops | self.value.loops else None

    @property
    def rows(self) -> list[Size]:
        """The extents of the shared loops."""
        return self.products.extents[: self.shared_loops]

    @property
    def keys(self) -> Size:
        return self.products.extents[-2]

    @property
    def may_have_few_queries(self) -> bool:
        """Whether a launch may bring a single query to a long cache, and another many."""
        queries = 1 if self.row_loop is None else self.rows[self.row_loop]
        return not isinstance(queries, int) and queries is not self.keys

    @property
    def depth(self) -> int:
        """The length of a query and of a key."""
        return self.products.typical_extents[-1]

    @property
    def columns(self) -> int:
        """The length of a value."""
        return self.mixing.typical_extents[-2]
