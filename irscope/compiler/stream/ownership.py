"""Which resources a dispatch may write over, and the copies that it needs of the others."""

from typing import NamedTuple

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import (
    Edge,
    Host,
    Liveness,
    edges_from,
    edges_into,
    erase_dead,
    host_code,
    host_ops,
)
from irscope.compiler.stream.scalars import Scalars
from irscope.compiler.stream.sole_holders import SoleHolders
from irscope.ir.core import Block, Value
from irscope.ir.dialects import cf, func, stream, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter


class CopyOnWrite(Pass, name="copy-on-write"):
    """Copy what is about to be written over, if anything else can still see it.

    A loop that updates a tensor in place gets its copy once, on the way in. A global that is
    updated in place gets its copy when it is given a constant.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        holders, updated = SoleHolders(module), dict[str, None]()
        for host in host_code(module):
            writers = [op for op in host_ops(host) if isinstance(op, stream.Dispatch) and op.tied]
            if writers:
                _Ownership(host, holders, updated, rw).provide(writers)
                erase_dead(host, rw)
        for store in (store for name in updated for store in holders.stores(name)):
            _unshare(store, rw)


def _unshare(store: util.GlobalStore, rw: Rewriter) -> None:
    value, made = store.value, store.value.owner
    rw.before(store)
    if isinstance(made, stream.Constant):
        size, start = (
            rw.constant(made.value.type.count * made.value.type.element.bytes),
            rw.constant(0),
        )
        value = rw(stream.Clone, [size], value, start, tensors=[made.tensor], device=made.device)
    elif isinstance(made, stream.Splat | stream.Empty) and len(value.users) > 1:
        value = rw.clone(made, {}).output
    rw.set_operands(store, [value])


class _Claim(NamedTuple):
    """A block argument that `writer` will write over, sooner or later."""

    argument: Value
    writer: stream.Dispatch
    tensor: int


class _Ownership:
    def __init__(
        self, host: Host, holders: SoleHolders, updated: dict[str, None], rw: Rewriter
    ) -> None:
        """`updated` gains the globals that are written over."""
        self.holders, self.updated = holders, updated
        self.rw, self.entry, self.scalars = rw, host.body.entry, Scalars(host, rw)
        self.liveness = Liveness(host.body, lambda value: value.type is stream.RESOURCE)
        self.incoming = edges_into(host.body)
        self.claims: list[_Claim] = []
        self.claimed: set[Value] = set()

    def provide(self, writers: list[stream.Dispatch]) -> None:
        """Give each writer storage that it may overwrite.

        All is decided before anything changes, so that the liveness holds throughout.
        """
        at_writers = [
            (writer, position)
            for writer in writers
            for position in writer.tied
            if position >= 0 and not self._may_overwrite(writer, position)
        ]
        at_edges: dict[Edge, list[_Claim]] = {}
        for claim in self.claims:
            for edge in self.incoming[claim.argument.block]:
                if not self._may_hand_over(edge, claim):
                    at_edges.setdefault(edge, []).append(claim)
        for writer, position in at_writers:
            inputs, size = list(writer.inputs), writer.input_sizes[position]
            self.rw.before(writer)
            inputs[position] = self._copy(inputs[position], size, writer, writer.tensors[position])
            self.rw.update(writer, inputs=inputs)
        for edge, claims in at_edges.items():
            jump = edge.isolated(self.rw)
            values = list(jump.values)
            self.rw.before(jump.branch)
            for argument, writer, tensor in claims:
                at = argument.index
                values[at] = self._copy(values[at], values[at + 1], writer, tensor)
            jump.set_values(values, self.rw)

    def _may_overwrite(self, writer: stream.Dispatch, position: int) -> bool:
        value = writer.inputs[position]
        is_last_use = value.users[writer] == 1 and self.liveness.dies_at(value, writer)
        if is_last_use and isinstance(load := value.owner, util.GlobalLoad):
            may = self.holders.may_overwrite(load, writer)
            if may:
                self.updated[load.name] = None
            return may
        return is_last_use and self._take(value, writer.block, writer, writer.tensors[position])

    def _may_hand_over(self, edge: Edge, claim: _Claim) -> bool:
        values = edge.values
        value = values[claim.argument.index]
        return values.count(value) == 1 and self._take(value, edge.branch.block, *claim[1:])

    def _take(self, value: Value, block: Block, writer: stream.Dispatch, tensor: int) -> bool:
        is_argument = isinstance(value.owner, Block) and value.owner is not self.entry
        if not (is_argument or isinstance(value.owner, stream.Async)):
            return False
        if self._is_shared(value, block):
            return False
        if is_argument and value not in self.claimed:
            self.claimed.add(value)
            self.claims.append(_Claim(value, writer, tensor))
        return True

    def _is_shared(self, value: Value, block: Block) -> bool:
        """Return whether a value may have another name, or a reader that `block` could not wait
        for.
        """
        live = self.liveness
        for user in value.users:
            if isinstance(user, stream.Async):
                if user.block not in (block, value.block) and value in live.live_out[user.block]:
                    return True
            elif isinstance(user, cf.Branching):
                edges = edges_from(user.block)
                if any(value in live.live_in[e.target] and value in e.values for e in edges):
                    return True
            elif not isinstance(user, stream.Export | func.Return):
                return True
        return False

    def _copy(self, value: Value, size: Value, writer: stream.Dispatch, tensor: int) -> Value:
        self.rw.origins = writer.origins
        if isinstance(value.owner, stream.Empty | stream.Splat):
            return self.rw.clone(value.owner, {}).output
        start = self.scalars.of(0)
        return self.rw(stream.Clone, [size], value, start, tensors=[tensor], device=writer.device)
