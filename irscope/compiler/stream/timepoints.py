"""When each resource is ready, and the waits that follow from that."""

from collections.abc import Iterable, Iterator, Sequence

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import (
    Globals,
    Host,
    edges_from,
    edges_into,
    erase_dead,
    host_code,
    is_entry_point,
    set_signature,
)
from irscope.compiler.stream.lifetimes import same_storage
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, cf, func, stream, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.stream import RESOURCE, TIMEPOINT
from irscope.ir.rewriter import Rewriter


class PropagateTimepoints(Pass, name="propagate-timepoints"):
    """Give each resource a timepoint, which goes with it through branches, calls and globals.

    Each block argument gets its own. The arguments of a call share one, as do its results, and
    all mutable globals.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        variables = {
            op.name
            for op in module.body.ops
            if isinstance(op, util.Global) and op.is_mutable and op.type is RESOURCE
        }
        clock = ""
        if variables:
            clock = Globals(module, rw).add("__variables_ready", TIMEPOINT, is_mutable=True)
        for host in host_code(module):
            _Propagation(host, variables, clock, rw).run()
            erase_dead(host, rw)


class _Propagation:
    def __init__(self, host: Host, variables: set[str], clock: str, rw: Rewriter) -> None:
        self.host, self.variables, self.clock, self.rw = host, variables, clock, rw
        self.ready: dict[Value, Sequence[Value]] = {}
        """What must be reached before each resource holds its contents."""
        self.readers: dict[Value, list[Value]] = {}
        """The timepoints of the regions so far that read each resource."""
        self.overwritten = same_storage(
            (value for op in host.walk(stream.Dispatch) for value in op.overwritten if value),
            edges_into(host.body),
        )
        self.clock_now: Value | None = None
        """What the global `clock` holds, if this block knows."""
        rw.before(host.body.entry.ops[0])
        self.immediate = rw(stream.Immediate)

    def run(self) -> None:
        host, rw = self.host, self.rw
        carried = {block: _resources(block.arguments) for block in host.body.blocks}
        if arguments := carried.pop(host.body.entry):
            self.ready |= dict.fromkeys(arguments, (host.body.entry.add_argument(TIMEPOINT),))
        for block, arguments in carried.items():
            self.ready |= {value: [block.add_argument(TIMEPOINT)] for value in arguments}
        for block in host.body.blocks:
            self.clock_now = None
            for op in block.ops:
                rw.before(op)
                self._visit(op)
        if isinstance(host, func.Function):
            results = host.signature.results
            set_signature(host, [*results, TIMEPOINT] if RESOURCE in results else results, rw)

    def _visit(self, op: Op) -> None:
        rw = self.rw
        match op:
            case stream.Execute():
                self._region(op)
            case stream.Subview() | arith.Select() if op.result.type is RESOURCE:
                self.ready[op.result] = self._needed(op.operands)
            case util.GlobalLoad() if op.name in self.variables:
                self.ready[op.value] = [self._read_clock()]
            case util.GlobalStore() if not self._sets_clock(op):
                self._wait(self._needed(op.operands))
            case stream.Load():
                self._wait(self._needed(op.operands))
            case stream.Export() if not isinstance(op.previous, stream.Export):
                self._wait(self._needed(export.source for export in _exports_from(op)))
            case stream.Settle():
                self._wait(self._needed(op.operands) + ([self._read_clock()] if self.clock else []))
                rw.erase(op)
            case func.Call():
                self._call(op)
            case cf.Branching():
                for edge in edges_from(op.block):
                    pairs = zip(edge.values, edge.target.arguments)
                    times = [self._handed_over(*pair) for pair in pairs if pair[0].type is RESOURCE]
                    edge.set_values([*edge.values, *times], rw)
            case func.Return() if _resources(op.values):
                rw.set_operands(op, [*op.values, self._join(self._needed(op.values))])
            case func.Return() if self.clock and is_entry_point(self.host):
                # The work that updates the globals may still be reading the caller's inputs.
                self._wait([self._read_clock()])

    def _region(self, op: stream.Execute) -> None:
        inputs = _resources(op.captures())
        needed = self._needed(inputs)
        for writer in op.walk(stream.Dispatch):
            needed += [time for v in writer.overwritten if v for time in self._readers_of(v)]
        sets_clock = any(self._sets_clock(user) for value in op.outputs for user in value.users)
        if sets_clock:
            needed.append(self._read_clock())
        if needed:
            self.rw.update(op, after=self._join(needed))
        if sets_clock:
            self.clock_now = op.done
            self.rw.after(op).create(util.GlobalStore, op.done, name=self.clock)
        for value in self.overwritten.intersection(inputs):
            self.readers.setdefault(value, []).append(op.done)
        self.ready |= dict.fromkeys(op.outputs, (op.done,))

    def _sets_clock(self, op: Op) -> bool:
        """Return whether an op stores a region's result in a mutable global.

        Other stores make the host wait. Such a region starts after the clock's time, so its own can
        take that one's place.
        """
        is_store = isinstance(op, util.GlobalStore) and op.name in self.variables
        return is_store and isinstance(op.operands[0].owner, stream.Execute)

    def _call(self, op: func.Call) -> None:
        self.clock_now = None
        if _resources(op.arguments):
            self.rw.set_operands(op, [*op.arguments, self._join(self._needed(op.arguments))])
        if outputs := _resources(op.outputs):
            op.results.append(Value(TIMEPOINT, op, len(op.results)))
            self.ready |= dict.fromkeys(outputs, op.results[-1:])

    def _handed_over(self, value: Value, argument: Value) -> Value:
        readers = self._readers_of(value) if argument in self.overwritten else []
        return self._join([*self._needed([value]), *readers])

    def _readers_of(self, value: Value) -> list[Value]:
        """Return the timepoints of the regions that read a resource.

        `copy-on-write` has seen to it that no reader in another block comes before.
        """
        blocks = (self.rw.block, value.block)
        return [time for time in self.readers.get(value, ()) if time.block in blocks]

    def _needed(self, values: Iterable[Value]) -> list[Value]:
        return list(dict.fromkeys(time for value in values for time in self.ready.get(value, ())))

    def _join(self, times: list[Value]) -> Value:
        distinct = list(dict.fromkeys(times)) or [self.immediate]
        return distinct[0] if len(distinct) == 1 else self.rw(stream.Join, distinct)

    def _wait(self, times: list[Value]) -> None:
        if times:
            self.rw.create(stream.Await, [self._join(times)])

    def _read_clock(self) -> Value:
        if self.clock_now is None:
            self.clock_now = self.rw(util.GlobalLoad, name=self.clock, type=TIMEPOINT)
        return self.clock_now


def _resources(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.type is RESOURCE]


def _exports_from(op: Op | None) -> Iterator[stream.Export]:
    while isinstance(op, stream.Export):
        yield op
        op = op.next
