"""Structured control flow of the host, as blocks that end in `cf.br` or `cf.cond_br`."""

from collections.abc import Sequence

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import host_code
from irscope.ir.core import Block, Op, Region, Value
from irscope.ir.dialects import arith, cf, scf
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.verifier import reachable_blocks

Target = tuple[Block, Sequence[Value]]


class LowerControlFlow(Pass, name="lower-control-flow"):
    """Leave the later passes one kind of control flow, which is also the VM's."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for host in host_code(module):
            lowering = _Lowering(host.body, rw)
            for block in list(host.body.blocks):
                if any(op.regions or isinstance(op, cf.Switch) for op in block.ops):
                    lowering.refill(block)
            _put_in_order(host.body, rw)


def _put_in_order(body: Region, rw: Rewriter) -> None:
    order = reachable_blocks(body)
    if order != body.blocks:
        for block in set(body.blocks).difference(order):
            for op in block.ops:
                op.set_operands(())
        body.blocks = order
        rw.changed()


class _Lowering:
    """Appends ops to the rewriter's block, which each loop or choice replaces by a new one."""

    def __init__(self, body: Region, rw: Rewriter) -> None:
        self.body = body
        self.rw = rw

    def refill(self, block: Block) -> None:
        ops = block.ops
        for op in ops:
            op.detach()
        self.rw.at_end(block)
        self._append(ops)

    def _append(self, ops: Sequence[Op]) -> None:
        rw = self.rw
        for op in ops:
            rw.origins = op.origins
            match op:
                case scf.For():
                    results = self._for(op)
                case scf.While():
                    results = self._while(op)
                case scf.If() | scf.IndexSwitch():
                    results = self._choice(op)
                case cf.Switch():
                    self._switch(op.flag, op.cases or (), op.edges[1:], op.edges[0])
                    results = ()
                case _:
                    rw.insert(op)
                    continue
            for old, new in zip(op.results, results, strict=True):
                rw.replace_uses(old, new)
            op.set_operands(())

    def _inline(self, block: Block, arguments: Sequence[Value]) -> tuple[Value, ...]:
        """Inline a block, and return the operands of its terminator."""
        origins = self.rw.origins
        for old, new in zip(block.arguments, arguments, strict=True):
            self.rw.replace_uses(old, new)
        *ops, last = block.ops
        self._append(ops)
        self.rw.origins, values = origins, last.operands
        last.set_operands(())
        return values

    def _new_block(self, like: Sequence[Value] = ()) -> Block:
        return self.body.add(Block(value.type for value in like))

    def _jump(self, target: Block, values: Sequence[Value]) -> None:
        self.rw.create(cf.Branch, values, successors=[target])

    def _branch(self, condition: Value, if_true: Target, if_false: Target) -> None:
        successors = [if_true[0], if_false[0]]
        self.rw.create(
            cf.ConditionalBranch, condition, if_true[1], if_false[1], successors=successors
        )

    def _for(self, op: scf.For) -> Sequence[Value]:
        rw = self.rw
        head, body, done = self._new_block(op.body.arguments), self._new_block(), self._new_block()
        self._jump(head, [op.lower, *op.initial])
        counter = head.arguments[0]
        more = rw.at_end(head)(arith.CmpI, counter, op.upper, predicate="slt")
        self._branch(more, (body, ()), (done, ()))
        rw.at_end(body)
        carried = self._inline(op.body, head.arguments)
        self._jump(head, [rw(arith.AddI, counter, op.step), *carried])
        rw.at_end(done)
        return head.arguments[1:]

    def _while(self, op: scf.While) -> Sequence[Value]:
        head, body, done = self._new_block(op.initial), self._new_block(), self._new_block()
        self._jump(head, op.initial)
        self.rw.at_end(head)
        more, *values = self._inline(op.before, head.arguments)
        self._branch(more, (body, ()), (done, ()))
        self.rw.at_end(body)
        self._jump(head, self._inline(op.after, values))
        self.rw.at_end(done)
        return values

    def _choice(self, op: scf.If | scf.IndexSwitch) -> Sequence[Value]:
        done = self._new_block(op.results)
        starts = [self._new_block() if region.blocks else done for region in op.regions]
        first, *others = [(start, ()) for start in starts]
        if isinstance(op, scf.If):
            self._branch(op.condition, first, others[0])
        else:
            self._switch(op.flag, op.cases, others, first)
        for start, region in zip(starts, op.regions):
            if region.blocks:
                self.rw.at_end(start)
                self._jump(done, self._inline(region.entry, ()))
        self.rw.at_end(done)
        return done.arguments

    def _switch(
        self, flag: Value, keys: Sequence[int], cases: Sequence[Target], default: Target
    ) -> None:
        rw = self.rw
        for key, case in zip(keys, cases):
            rest = self._new_block()
            matches = rw(arith.CmpI, flag, rw.constant(key, flag.type), predicate="eq")
            self._branch(matches, case, (rest, ()))
            rw.at_end(rest)
        self._jump(*default)
