"""Block arguments that are always the same as another, or as one value."""

from collections.abc import Hashable, Sequence

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import Edge, edges_into, erase_dead, host_code, host_ops
from irscope.ir.core import Block, Value
from irscope.ir.dialects import arith, cf, stream
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter

_Sources = dict[Value, Sequence[Value]]
"""For each block argument, what each edge passes to it."""


class FoldBlockArguments(Pass, name="fold-block-arguments", optional=True):
    """Carry each distinct value through a loop or a branch once, and only if it is used.

    Tensors that one region makes have one timepoint, so without this a loop over many of them
    would join as many copies of it.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        for host in host_code(module):
            if len(host.body.blocks) == 1:
                continue
            incoming = edges_into(host.body)
            while _fold(incoming, rw):
                pass
            for op in host_ops(host):
                if isinstance(op, stream.Join):
                    rw.set_operands(op, list(dict.fromkeys(op.operands)))
            erase_dead(host, rw)


def _fold(incoming: dict[Block, list[Edge]], rw: Rewriter) -> bool:
    sources: _Sources = {}
    for block, edges in incoming.items():
        sources.update(zip(block.arguments, zip(*(edge.values for edge in edges))))
    needed = _needed(sources)
    sources = {argument: passed for argument, passed in sources.items() if argument in needed}
    merged = _equal_arguments(sources) or _invariant_arguments(sources)
    for argument, value in merged.items():
        while value in merged:
            value = merged[value]
        rw.replace_uses(argument, value)
    changed = False
    for block, edges in incoming.items():
        dropped = {v.index for v in block.arguments if v in merged or v not in needed}
        if edges and dropped:
            for edge in edges:
                edge.set_values([v for at, v in enumerate(edge.values) if at not in dropped], rw)
            block.remove_arguments(dropped)
            changed = True
    return changed


def _needed(sources: _Sources) -> set[Value]:
    """Return the block arguments that something uses, other than to pass them to one that is not
    needed.
    """
    work = [
        argument
        for argument in sources
        if any(
            not isinstance(user, cf.Branching)
            or (isinstance(user, cf.ConditionalBranch) and user.condition is argument)
            for user in argument.users
        )
    ]
    needed: set[Value] = set()
    while work:
        if (argument := work.pop()) in sources and argument not in needed:
            needed.add(argument)
            work += sources[argument]
    return needed


def _equal_arguments(sources: _Sources) -> dict[Value, Value]:
    """Map block arguments to equal ones.

    It assumes that all are equal, and parts those that an edge shows not to be. Starting from the
    other end would miss those that are equal only because they were before.
    """
    classes: dict[Value, Hashable] = {value: (value.owner, value.type) for value in sources}
    count = 0
    while count != (count := len(set(classes.values()))):
        firsts: dict[Hashable, Value] = {}
        classes = {
            value: firsts.setdefault(
                (classes[value], *(classes.get(each) or _identity(each) for each in passed)), value
            )
            for value, passed in sources.items()
        }
    return {v: first for v, first in classes.items() if isinstance(first, Value) and first is not v}


def _invariant_arguments(sources: _Sources) -> dict[Value, Value]:
    """Map each block argument that gets only one value, apart from its own, to that value."""
    found = {}
    for argument, passed in sources.items():
        if len(others := set(passed) - {argument}) == 1:
            found[argument] = others.pop()
    return found


def _identity(value: Value) -> Hashable:
    return value.owner.value if isinstance(value.owner, arith.Constant) else value
