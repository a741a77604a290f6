"""The `lower-extensions` pass."""

from irscope.compiler.input.bit_ops import BIT_OPS
from irscope.compiler.input.indexed_ops import INDEXED_OPS
from irscope.compiler.input.iree_ops import IREE_OPS
from irscope.compiler.input.ordering_ops import ORDERING_OPS
from irscope.compiler.input.packing_ops import PACKING_OPS
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.dialects.builtin import Module
from irscope.ir.patterns import PatternSet

EXTENSIONS = PatternSet(BIT_OPS, INDEXED_OPS, IREE_OPS, ORDERING_OPS, PACKING_OPS)


class LowerExtensions(Pass, name="lower-extensions"):
    """Bring packing, small types, and the ops that IREE adds to MLIR down to plainer loops."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        EXTENSIONS.sweep(module, rw)
