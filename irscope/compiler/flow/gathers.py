"""Computes elementwise generic ops where a pad, a join or a gather picks their elements."""

from irscope.compiler.flow.limits import Limits, needs
from irscope.compiler.generics.kinds import cost, is_contraction, is_elementwise, is_view
from irscope.compiler.generics.rebuilding import compute_element
from irscope.compiler.generics.sizes import estimate
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.builder import merged_origins
from irscope.ir.core import Value
from irscope.ir.dialects import linalg, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_pure
from irscope.ir.rewriter import Rewriter

_WORTH_REPEATING = 3
_COSTLIEST = 400


class FuseGathers(Pass, name="fuse-gathers", optional=True):
    """Move elementwise generic ops into the pads, joins and gathers that read them."""

    limits: Limits

    def run(self, module: Module, rw: PassRewriter) -> None:
        for op in reversed(module.walk(linalg.Generic)):
            work = op.walk(tensor.Extract) if op.parent else []
            while work:
                extract = work.pop()
                producer = extract.source.owner
                if is_elementwise(producer) and self._suits(rw, producer, op):
                    known = set(op.walk(tensor.Extract))
                    compute_element(rw, producer, extract)
                    op.origins = merged_origins([op, producer])
                    work += [each for each in op.walk(tensor.Extract) if each not in known]

    def _suits(self, rw: Rewriter, producer: linalg.Generic, op: linalg.Generic) -> bool:
        if len(producer.results) > 1 or producer.block is not op.block:
            return False
        if not is_pure(producer):
            return False  # It would make its checks only on the elements that are picked.
        values = (needs(rw, op) | needs(rw, producer)) - {producer.result}
        if not self.limits.allow(values, len(op.results)) or cost(op) > _COSTLIEST:
            return False
        if is_view(producer):
            return True
        made, taken = estimate(producer.extents()), estimate(op.extents())
        if any(_can_be_epilogue(producer, value) for value in producer.inputs):
            return False
        if cost(producer) <= _WORTH_REPEATING and len(producer.inputs) <= 1:
            return True
        # In a branch it runs for only some of the steps, as each part of a join does.
        (only, *others) = producer.result.users
        return not others and (taken <= made or only.block is not op.body)


def _can_be_epilogue(op: linalg.Generic, value: Value) -> bool:
    return (
        is_contraction(value.owner) and value.tensor.rank == op.loop_count and len(value.users) == 1
    )
