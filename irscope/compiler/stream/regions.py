"""Device work as regions, each one submission, with barriers where its parts depend."""

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import host_code, host_ops
from irscope.ir.core import Block, Op, Trait, Value
from irscope.ir.dialects import cf, stream, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_pure
from irscope.ir.rewriter import Rewriter


class ScheduleExecution(Pass, name="schedule-execution"):
    """Hold a device's work back until the host or another device needs it, then submit it all."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for host in host_code(module):
            for block in host.body.blocks:
                held = _Held(rw)
                for op in block.ops:
                    held.visit(op)


class _Held:
    """The work of the next region, and the stores to globals that wait for it."""

    def __init__(self, rw: Rewriter) -> None:
        self.rw = rw
        self.work: list[stream.Async] = []
        self.values: set[Value] = set()
        self.stores: dict[str, util.GlobalStore] = {}

    def visit(self, op: Op) -> None:
        if self.work and self._must_submit_before(op):
            self._submit(op)
        if isinstance(op, stream.Async):
            self.work.append(op)
            self.values.update(op.results)
        elif isinstance(op, util.GlobalStore) and self.work:
            self.stores[op.name] = op

    def _must_submit_before(self, op: Op) -> bool:
        if isinstance(op, stream.Async):
            return op.device != self.work[0].device
        if isinstance(op, util.GlobalAccess):
            return op.name in self.stores
        if Trait.TERMINATOR in op.traits or not self.values.isdisjoint(op.operands):
            return True
        # A call that fails one of the compiler's checks need not have made its stores.
        is_check = isinstance(op, cf.Assert) and op.check
        return bool(self.stores) and not (is_pure(op) or is_check)

    def _submit(self, place: Op) -> None:
        rw, body, inside = self.rw, Block(), set(self.work)
        outputs = [
            value for op in self.work for value in op.results if not inside.issuperset(value.users)
        ]
        rw.before(place).origins = self.work[-1].origins
        types = [stream.RESOURCE] * len(outputs) + [stream.TIMEPOINT]
        region = rw.create(stream.Execute, device=self.work[0].device, regions=[body], types=types)
        for store in self.stores.values():
            rw.move(store)
        outer = dict(zip(outputs, region.outputs))
        for user in {user for value in outputs for user in value.users} - inside:
            rw.set_operands(user, [outer.get(value, value) for value in user.operands])
        rw.at_end(body)
        for op in self.work:
            rw.move(op)
        rw.create(stream.Yield, outputs)
        self.work, self.values, self.stores = [], set(), {}


class ScheduleConcurrency(Pass, name="schedule-concurrency"):
    """Part each region into waves of independent work, with a barrier between two waves.

    The program's order is kept, since running work early would keep its results for longer.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        for host in host_code(module):
            for region in host_ops(host):
                if isinstance(region, stream.Execute):
                    work = [op for op in region.body.ops if isinstance(op, stream.Async)]
                    rw.before(region.body.terminator)
                    for position, wave in enumerate(_waves(work)):
                        if position:
                            rw.origins = wave[-1].origins
                            rw.create(stream.Barrier)
                        for op in wave:
                            rw.move(op)


def _waves(work: list[stream.Async]) -> list[list[stream.Async]]:
    """Group ops into waves that can run at once.

    What is only allocated or filled is made as late as its first user allows. The iterations of a
    batch share no wave, so that their temporaries can share memory.
    """
    made_late = (stream.Empty, stream.Splat, stream.Words)
    unplaced = {op.output: op for op in work if isinstance(op, made_late)}
    waves: list[list[stream.Async]] = [[]]
    read: set[Value | None] = set()
    written: set[Value] = set()
    iteration = None
    for op in work:
        if isinstance(op, made_late):
            continue
        reads = op.reads
        sources = [unplaced.pop(value) for value in reads if value in unplaced]
        is_filled = any(not isinstance(source, stream.Empty) for source in sources)
        depends = not (written.isdisjoint(reads) and read.isdisjoint(op.overwritten))
        if isinstance(op, stream.Dispatch) and op.iteration is not None:
            depends |= iteration not in (None, op.iteration)
            iteration = op.iteration
        if depends or (is_filled and len(waves) == 1):
            waves.append([])
            read, written = set(), set()
        for source in sources:
            waves[-1 if isinstance(source, stream.Empty) else -2].append(source)
        waves[-1].append(op)
        read.update(reads)
        written.update(op.results)
    waves[-1] += unplaced.values()
    return waves
