"""The `split-masked-accesses` pass."""

from functools import partial

from irscope.compiler.kernels.passes.legalize.terms import Formula, Term, expand
from irscope.compiler.passes import KernelPass, PassRewriter
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, memref, vector
from irscope.ir.types import INDEX, like

Masked = vector.MaskedLoad | vector.MaskedStore | vector.Gather | vector.Scatter


class SplitMaskedAccesses(KernelPass, name="split-masked-accesses"):
    """Make masked and scattered accesses one element at a time, as a GPU's thread must."""

    def run_on(self, kernel: flow.Kernel, rw: PassRewriter) -> None:
        expand(kernel, rw, _formula)


def _formula(op: Op) -> Formula | None:
    if isinstance(op, vector.CreateMask):
        return partial(_mask, op)
    return partial(_by_lane, op) if isinstance(op, Masked) else None


def _mask(op: vector.CreateMask, count: Term) -> Term:
    lanes = [(count > lane).value for lane in range(op.output.shaped.count)]
    return count.terms(count.terms.build(vector.FromElements, lanes, type=op.output.type))


def _by_lane(op: Masked, first: Term, *_: Term) -> list[Term]:
    terms, build = first.terms, first.terms.build
    is_load = isinstance(op, vector.MaskedLoad | vector.Gather)
    data, start, loaded = terms(op.operands[-1]), terms(op.indices[-1]), []
    for lane in range(op.mask.shaped.count):
        offset: Term | int = lane
        if isinstance(op, vector.Gather | vector.Scatter):
            offset = terms(op.offsets).lane(lane).cast(arith.IndexCast, INDEX)
        at, given = [*op.indices[:-1], (start + offset).value], data.lane(lane)

        def access(at: list[Value] = at, given: Term = given) -> list[Term]:
            if is_load:
                return [terms(build(memref.Load, op.buffer, at))]
            build.create(memref.Store, given.value, op.buffer, at)
            return []

        is_certain = arith.constant_of(op.mask) == 1
        loaded += (
            access()
            if is_certain
            else terms.branch(terms(op.mask).lane(lane), access, [given] if is_load else [])
        )
    if not is_load:
        return []
    type = like(op.mask.type, data.element)
    return [terms(build(vector.FromElements, [term.value for term in loaded], type=type))]
