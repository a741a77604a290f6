"""Command buffers that are recorded once and submitted many times."""

from collections.abc import Iterable

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import (
    SETUP,
    Globals,
    Host,
    erase_dead,
    host_code,
    host_ops,
    new_initializer,
)
from irscope.compiler.stream.scalars import Scalars
from irscope.ir.core import Block, Op, Region, Value
from irscope.ir.dialects import arith, func, hal, scf, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, INDEX, Scalar


class MemoizeCommandBuffers(Pass, name="memoize-command-buffers", optional=True):
    """Record commands ahead, with slots of a binding table for the buffers of each call.

    Commands that depend on nothing else are recorded when the module loads. Those that depend on
    the inputs' dimensions, or in a loop on scalars from before it, are recorded again only when
    these change.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        memoizer = _Memoizer(module, rw)
        for host in host_code(module):
            if isinstance(host, func.Function):
                for op in host_ops(host):
                    if isinstance(op, hal.Execute):
                        memoizer.memoize(op, host)
                erase_dead(host, rw)


class _Memoizer:
    def __init__(self, module: Module, rw: Rewriter) -> None:
        self.module, self.rw, self.declare = module, rw, Globals(module, rw)
        self.setups = [op for op in module.body.ops if SETUP in op.attributes]
        self.fixed = {op.name for setup in self.setups for op in setup.walk(util.GlobalStore)}
        self.fixed -= {
            op.name for op in module.body.ops if isinstance(op, util.Global) and op.is_mutable
        }
        self.loader: util.Initializer | None = None
        self.loaded: dict[Value, Value] = {}
        self.scalars: dict[Host, Scalars] = {}

    def memoize(self, submit: hal.Execute, host: func.Function) -> None:
        rw, create = self.rw, submit.commands.owner
        assert isinstance(create, hal.CreateCommands)
        recording = _ops_until(create, submit)
        operands = dict.fromkeys(value for op in recording for value in op.operands)
        del operands[create.commands]
        table = [v for v in operands if v.type is hal.BUFFER and not self._is_fixed(v.owner)]
        needed, inputs = self._computation(operands.keys() - table, operands)
        if not _seldom_change(inputs, submit.block):
            # IREE refuses to record a buffer whose allocation is still in the queue.
            slots = {buffer: self._scalars_of(host).of(slot) for slot, buffer in enumerate(table)}
            for op in recording:
                rw.set_operands(op, [slots.get(value, value) for value in op.operands])
            rw.update(create, slots=len(table))
            rw.update(submit, table=table)
            return
        name = self.declare.add(
            f"__{host.name}_commands", hal.COMMAND_BUFFER, is_mutable=bool(inputs)
        )
        rw.update(create, is_reusable=True, slots=len(table))
        if inputs:
            self._when_changed(name, inputs, submit, self._scalars_of(host))
        else:
            self._when_loading()
        copies = {} if inputs else self.loaded
        for op in needed:
            if op.results[0] not in copies:
                rw.clone(op, copies)
        scalars = self._scalars_of(host if inputs else self.loader)
        renamed = copies | {buffer: scalars.of(slot) for slot, buffer in enumerate(table)}
        for op in recording:
            rw.move(op)
            rw.set_operands(op, [renamed.get(value, value) for value in op.operands])
        rw.origins = submit.origins
        rw.create(util.GlobalStore, create.commands, name=name)
        commands = rw.before(submit)(util.GlobalLoad, name=name, type=hal.COMMAND_BUFFER)
        rw.update(submit, commands=commands, table=table)

    def _is_fixed(self, op: Op | Block) -> bool:
        return isinstance(op, util.GlobalLoad) and op.name in self.fixed

    def _computation(
        self, wanted: set[Value], order: Iterable[Value]
    ) -> tuple[list[Op], list[Value]]:
        """Return the ops that could make these values elsewhere, in order, and what those start
        from.
        """
        ops: dict[Op, None] = {}
        inputs, seen = [], set()
        work: list[Value | Op] = [value for value in order if value in wanted]
        work.reverse()
        while work:
            if isinstance(item := work.pop(), Op):
                ops[item] = None
            elif item not in seen:
                seen.add(item)
                op = item.owner
                is_arithmetic = isinstance(op, arith.Constant | arith.Elementwise)
                if isinstance(op, Op) and (
                    (is_arithmetic and isinstance(item.type, Scalar)) or self._is_fixed(op)
                ):
                    work += [op, *op.operands]
                else:
                    inputs.append(item)
        return list(ops), inputs

    def _scalars_of(self, host: Host | None) -> Scalars:
        assert host is not None
        if host not in self.scalars:
            self.scalars[host] = Scalars(host, self.rw)
        return self.scalars[host]

    def _when_loading(self) -> None:
        """Move the rewriter to the end of the initializer that records."""
        self.loader = self.loader or new_initializer(self.module, self.rw, after=self.setups[-1])
        self.rw.before(self.loader.body.entry.terminator)

    def _when_changed(
        self, name: str, inputs: list[Value], submit: hal.Execute, scalars: Scalars
    ) -> None:
        """Move the rewriter into a branch, taken unless `name` was recorded for these."""
        rw, body = self.rw.before(submit), Block()
        # Bits are compared, which tells the zeros apart and finds a NaN unchanged.
        keys = [key for v in inputs for key in ([v] if v.type is INDEX else scalars.words(v, 32))]
        names = [self.declare.add(f"{name}.dim", key.type, is_mutable=True) for key in keys]
        is_recorded = rw(hal.IsPresent, rw(util.GlobalLoad, name=name, type=hal.COMMAND_BUFFER))
        is_stale = rw(arith.XOrI, is_recorded, rw.constant(1, I1))
        for key, last in zip(keys, names):
            recorded = rw(util.GlobalLoad, name=last, type=key.type)
            differs = rw(arith.CmpI, key, recorded, predicate="ne")
            is_stale = rw(arith.OrI, is_stale, differs)
        rw.create(scf.If, is_stale, regions=[body, Region()])
        rw.at_end(body)
        stores = [rw.create(util.GlobalStore, key, name=last) for key, last in zip(keys, names)]
        rw.create(scf.Yield)
        # Should the recording fail, the globals must still describe the one before it.
        rw.before(stores[0])


def _seldom_change(inputs: list[Value], place: Block) -> bool:
    """Return whether each value is a dimension, or stays the same while a loop repeats `place`."""
    others = [value for value in inputs if not isinstance(value.owner, hal.ViewDim)]
    if not all(isinstance(value.type, Scalar) for value in others):
        return False
    return all(_repeats_without(place, block) for block in {value.block for value in others})


def _repeats_without(place: Block, avoided: Block) -> bool:
    """Return whether control can come back to a block without passing through another."""
    pending, seen = [place], {avoided}
    for block in pending:
        new = set(block.terminator.successors) - seen
        pending += new
        seen |= new
    return place in seen and place is not avoided


def _ops_until(create: hal.CreateCommands, submit: hal.Execute) -> list[Op]:
    """Return the ops that record a command buffer, in order."""
    ops: list[Op] = [create]
    op = create.next
    while op is not None and op is not submit:
        if op in create.commands.users:
            ops.append(op)
        op = op.next
    return ops
