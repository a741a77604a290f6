"""How long the results of regions live, which decides what they share an allocation with."""

from collections.abc import Iterable

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import Edge, edges_into, host_code, host_ops
from irscope.ir.core import Block, Value
from irscope.ir.dialects import arith, stream, util
from irscope.ir.dialects.builtin import Module


class AssignLifetimes(Pass, name="assign-lifetimes"):
    """Name each result of a region after where its bytes may end up.

    They are `external` with a caller, `variable` in a mutable global, `constant` in any other,
    `staging` if the host reads them, and else `transient`.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        mutable = mutable_globals(module)
        for host in host_code(module):
            ops, incoming = host_ops(host), edges_into(host.body)
            stores = [op for op in ops if isinstance(op, util.GlobalStore)]
            ends = {
                "constant": [op.value for op in stores if op.name not in mutable],
                "variable": [op.value for op in stores if op.name in mutable],
                "external": [op.source for op in ops if isinstance(op, stream.Export)],
                "staging": [op.source for op in ops if isinstance(op, stream.Load)],
            }
            lifetimes = {
                value: lifetime
                for lifetime, values in ends.items()
                for value in same_storage(values, incoming)
            }
            for op in ops:
                if isinstance(op, stream.Execute):
                    rw.update(op, lifetimes=[lifetimes.get(v, "transient") for v in op.outputs])


def mutable_globals(module: Module) -> set[str]:
    return {op.name for op in module.body.ops if isinstance(op, util.Global) and op.is_mutable}


def same_storage(values: Iterable[Value], incoming: dict[Block, list[Edge]]) -> set[Value]:
    """Return these resources, and the earlier ones that may be in the same memory."""
    found: set[Value] = set()
    work = [value for value in values if value.type is stream.RESOURCE]
    while work:
        if (value := work.pop()) in found:
            continue
        found.add(value)
        match value.owner:
            case Block() as block:
                work += [edge.values[value.index] for edge in incoming[block]]
            case arith.Select() as choice:
                work += choice.operands[1:]
            case stream.Execute() as region:
                work.append(region.body.terminator.operands[value.index])
            case stream.Dispatch() as dispatch:
                work += filter(None, [dispatch.overwritten[value.index]])
    return found
