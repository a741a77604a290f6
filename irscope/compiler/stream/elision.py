"""Which timepoints are worth a wait."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import erase_dead, host_code
from irscope.ir.core import Block, Value
from irscope.ir.dialects import stream
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.verifier import walk_dominators

_FURTHEST_LOOK = 32


class ElideTimepoints(Pass, name="elide-timepoints", optional=True):
    """Wait for no timepoint that the host has seen reached, or that a later one implies."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for host in host_code(module):
            reached: set[Value] = set()
            walk_dominators(host.body, partial(_elide_in, reached=reached, rw=rw), reached.discard)
            erase_dead(host, rw)


class AwaitDeallocations(Pass, name="await-deallocations", optional=True):
    """Have the host wait for the freeing of a transient, where it waits for the last use.

    It would else wake while the device is still at work. Under IREE's thread pool, that costs
    a small model as much again as its kernels.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        for block in (block for host in host_code(module) for block in host.body.blocks):
            freed: dict[Value | None, Value] = {}
            for op in block.ops:
                if isinstance(op, stream.Dealloca):
                    freed[op.after] = op.done
                elif isinstance(op, stream.Await) and any(map(freed.get, op.timepoints)):
                    rw.set_operands(op, [freed.get(time, time) for time in op.timepoints])


def _elide_in(block: Block, reached: set[Value], rw: Rewriter) -> list[Value]:
    """Drop a block's needless waits, and return the timepoints that it added to `reached`."""
    added: list[Value] = []
    for op in block.ops:
        if isinstance(op, stream.Immediate):
            reached.add(op.timepoint)
        elif isinstance(op, stream.Queued) and op.after in reached:
            rw.update(op, after=None)
        elif isinstance(op, stream.Join):
            pending = _pending(op.timepoints, reached)
            if len(pending) <= 1:
                rw.replace(op, pending or op.timepoints[:1])
            elif len(pending) < len(op.timepoints):
                rw.set_operands(op, pending)
        elif isinstance(op, stream.Await):
            if pending := _pending(op.timepoints, reached):
                seen = [*pending, *_implied(pending, reached)]
                added += seen
                reached.update(seen)
            else:
                rw.erase(op)
    return added


def _pending(timepoints: Sequence[Value], reached: set[Value]) -> list[Value]:
    distinct = [time for time in dict.fromkeys(timepoints) if time not in reached]
    implied = set(islice(_implied(distinct, reached), _FURTHEST_LOOK * len(distinct)))
    return [time for time in distinct if time not in implied]


def _implied(timepoints: Sequence[Value], reached: set[Value]) -> Iterable[Value]:
    """Return the timepoints that come before these, the nearest first."""
    work, seen = list(timepoints), set()
    for time in work:
        if isinstance(op := time.owner, stream.Queued | stream.Join):
            for earlier in op.operands:
                if earlier.type is stream.TIMEPOINT and not (earlier in reached or earlier in seen):
                    seen.add(earlier)
                    work.append(earlier)
                    yield earlier
