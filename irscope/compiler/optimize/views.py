"""Has generic ops read transposes, broadcasts and slices in place, through their indexing maps."""

from functools import partial
from itertools import pairwise

from irscope.compiler.generics.builder import Access, accesses
from irscope.compiler.generics.kinds import is_contraction, is_view, is_widening
from irscope.compiler.generics.rebuilding import absorb, producer_loops
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.dialects import linalg
from irscope.ir.dialects.builtin import Module


class FoldViews(Pass, name="fold-views", optional=True):
    """Fold each transpose, broadcast and slice into the maps of the generic ops that read it."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for op in module.walk(linalg.Generic):
            is_chosen = partial(_suits_contraction, op) if is_contraction(op) else _is_view
            if any(map(is_chosen, accesses(op))):
                absorb(rw, op, is_chosen)


def _is_view(access: Access) -> bool:
    return is_view(access.value.owner)


def _suits_contraction(op: linalg.Generic, access: Access) -> bool:
    view = access.value.owner
    if not (is_view(view) or is_widening(view)):
        return False
    inner = accesses(view)[0].at(producer_loops(access))
    if any(index.stride(loop) is None for index in inner.position for loop in index.dims):
        return False
    # Whatever makes the view's input can as well write it transposed, which keeps the sum one loop.
    made_for_it = isinstance(inner.value.owner, linalg.Generic) and len(inner.value.users) == 1
    return not (made_for_it and _neighbours(op, access) - _neighbours(op, inner))


def _neighbours(op: linalg.Generic, access: Access) -> set[tuple[int | None, int | None]]:
    """Return the pairs of reduction loops that index adjacent axes."""
    loops, summed = [index.dim for index in access.position], op.reduction_loops
    return {pair for pair in pairwise(loops) if pair[0] in summed and pair[1] in summed}
