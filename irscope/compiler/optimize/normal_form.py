"""Brings each `linalg.generic` to the normal form that `generics.builder` describes."""

from irscope.compiler.generics.builder import copy_body, extents_of, is_splat, result_position
from irscope.compiler.generics.rebuilding import results_behind, split_loops, with_only
from irscope.compiler.generics.scalar_loops import in_order, looped
from irscope.compiler.generics.sizes import sizes_of
from irscope.compiler.indexing import materialize
from irscope.compiler.optimize.simplify import SIZES
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Value
from irscope.ir.dialects import arith, flow, linalg, memref, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import Size
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Tensor

NORMAL_FORM = PatternSet(SIZES)


class NormalizeGenerics(Pass, name="normalize-nests"):
    """Order each op's loops as its result is laid out, and drop loops and axes of size 1."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        NORMAL_FORM.sweep(module, rw)


@NORMAL_FORM.pattern
def hoist_table(op: arith.Constant | tensor.Sized | tensor.FromElements, rw: Rewriter) -> None:
    """Move a tensor out of a body, which can read tensors but cannot make them."""
    if isinstance(op.result.type, Tensor):
        around = [each for each in op.ancestors() if isinstance(each, linalg.Generic | flow.Looped)]
        if around and not any(map(around[-1].defines, op.operands)):
            rw.before(around[-1]).move(op)


@NORMAL_FORM.pattern
def normalize_generic(op: linalg.Generic, rw: Rewriter) -> list[Value] | None:
    extents = extents_of(rw, op)
    if not op.results:
        op.fail("needs tensors as its 'outs'")
    if 0 in extents:
        return list(op.outputs)
    orders = [_loops_of(rw, value, extents) for value in op.results]
    first = orders[0]
    if first is None or None in orders:
        return _as_scalar_loops(op, rw, extents)
    alike = [n for n, each in enumerate(orders) if set(each or ()) == set(first)]
    if others := [n for n in range(len(orders)) if n not in alike]:
        if any(results_behind(op, part) != part for part in (alike, others)):
            return _as_scalar_loops(op, rw, extents)
        _separate(op, rw, alike, others)
        return None
    order = first + [loop for loop in range(len(extents)) if loop not in first]
    if not _is_normal(op, order, len(first)) or 1 in extents:
        split_loops(rw, op, [[] if extent == 1 else [extent] for extent in extents], order)
    return None


def _separate(op: linalg.Generic, rw: Rewriter, *parts: list[int]) -> None:
    """Replace the op by one generic op for each set of results."""
    generics = [with_only(rw, op, part) for part in parts]
    for part, generic in zip(parts, generics):
        for number, value in zip(part, generic.results):
            rw.replace_uses(op.results[number], value)
    rw.erase(op)
    for generic in generics:
        if values := normalize_generic(generic, rw.before(generic)):
            rw.replace(generic, values)


def _loops_of(rw: Rewriter, result: Value, extents: list[Size]) -> list[int] | None:
    """Return the loops of several steps that index a result, or None if not only loops do."""
    loops: list[int] = []
    for index, size in zip(result_position(result), sizes_of(rw, result)):
        if index.dim is not None and extents[index.dim] != 1 and index.dim not in loops:
            loops.append(index.dim)
        elif size != 1:
            return None
    return loops


def _is_normal(op: linalg.Generic, order: list[int], parallel: int) -> bool:
    reductions = len(order) - parallel
    if (
        order != sorted(order)
        or op.iterators != ("parallel",) * parallel + ("reduction",) * reductions
    ):
        return False
    for value, argument in zip(op.operands, op.body.arguments):
        if not isinstance(value.type, Tensor) or 1 in value.type.shape:
            return False
        if argument.index < len(op.inputs):
            if is_splat(value) or not argument.users:
                return False
        elif not reductions and (argument.users or not isinstance(value.owner, tensor.Empty)):
            return False
    return True


def _as_scalar_loops(op: linalg.Generic, rw: Rewriter, extents: list[Size]) -> list[Value]:
    with looped(rw, "generic", op.outputs) as (buffers, results), in_order(rw, extents) as counters:
        positions = [[materialize(rw, index, counters) for index in m.results] for m in op.maps]
        given = [
            rw(tensor.Extract, value, position) if isinstance(value.type, Tensor) else value
            for value, position in zip(op.inputs, positions)
        ]
        places = list(zip(buffers, positions[len(given) :]))
        given += [rw(memref.Load, *place) for place in places]
        yielded = copy_body(rw, op, dict(zip(op.body.arguments, given)), counters.__getitem__)
        for value, place in zip(yielded, places):
            rw.create(memref.Store, value, *place)
    return results
