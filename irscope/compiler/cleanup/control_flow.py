"""Folds branches and loops whose course is known, and drops what they carry needlessly."""

from collections.abc import Sequence

from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import cf, scf
from irscope.ir.dialects.arith import integer_of
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter

CONTROL_FLOW = PatternSet()


def splice(rw: Rewriter, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
    """Move a block's ops to the insertion point, and give what it would yield."""
    for argument, value in zip(block.arguments, arguments, strict=True):
        rw.replace_uses(argument, value)
    for op in block.ops[:-1]:
        rw.move(op)
    return list(block.terminator.operands)


def _drop_results(op: Op, dropped: set[int]) -> None:
    op.results = [value for value in op.results if value.index not in dropped]
    for index, value in enumerate(op.results):
        value.index = index


def _without(values: Sequence[Value], dropped: set[int]) -> list[Value]:
    return [value for index, value in enumerate(values) if index not in dropped]


@CONTROL_FLOW.pattern
def drop_true_assertion(op: cf.Assert, rw: Rewriter) -> list[Value] | None:
    return [] if integer_of(op.condition) else None


@CONTROL_FLOW.pattern
def take_known_branch(op: scf.If, rw: Rewriter) -> list[Value] | None:
    if (known := integer_of(op.condition)) is None:
        return None
    taken = op.regions[not known]
    return splice(rw, taken.entry) if taken.blocks else []


@CONTROL_FLOW.pattern
def take_known_case(op: scf.IndexSwitch, rw: Rewriter) -> list[Value] | None:
    if (known := integer_of(op.flag)) is None:
        return None
    return splice(rw, op.regions[op.cases.index(known) + 1 if known in op.cases else 0].entry)


@CONTROL_FLOW.pattern
def drop_unused_choices(op: scf.If | scf.IndexSwitch, rw: Rewriter) -> None:
    if dropped := {value.index for value in op.results if not value.users}:
        for region in op.regions:
            end = region.entry.terminator
            rw.set_operands(end, _without(end.operands, dropped))
        _drop_results(op, dropped)


@CONTROL_FLOW.pattern
def inline_region(op: scf.ExecuteRegion, rw: Rewriter) -> list[Value] | None:
    return splice(rw, op.body.entry) if len(op.body.blocks) == 1 else None


@CONTROL_FLOW.pattern
def unwrap_short_loop(op: scf.For, rw: Rewriter) -> Sequence[Value] | None:
    lower, upper, step = map(integer_of, op.operands[:3])
    if op.lower is op.upper or (lower is not None and upper is not None and lower >= upper):
        return op.initial
    if lower is None or upper is None or step is None or lower + step < upper:
        return None
    return splice(rw, op.body, [op.lower, *op.initial])


@CONTROL_FLOW.pattern
def drop_needless_carries(op: scf.For, rw: Rewriter) -> None:
    """Drop the carried values that the loop never changes, or that nothing reads."""
    end, dropped = op.body.terminator, set()
    for index, (initial, carried, last) in enumerate(zip(op.initial, op.carried, end.operands)):
        if last is carried or last is initial or not (carried.users or op.results[index].users):
            rw.replace_uses(carried, initial)
            rw.replace_uses(op.results[index], initial)
            dropped.add(index)
    if dropped:
        rw.set_operands(end, _without(end.operands, dropped))
        rw.update(op, initial=_without(op.initial, dropped))
        op.body.remove_arguments(index + 1 for index in dropped)
        _drop_results(op, dropped)
