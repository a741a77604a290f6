"""Lowers regions that give values to commands on ranges of allocated memory."""

from collections.abc import Hashable
from typing import NamedTuple

from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.cfg import Host, erase_dead, host_code, host_ops
from irscope.compiler.stream.formulas import Formulas
from irscope.compiler.stream.packing import Slice, lay_out
from irscope.compiler.stream.scalars import Scalars, alignment_for
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import stream
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import element_of
from irscope.targets import Target


class ScheduleAllocation(Pass, name="schedule-allocation"):
    """Pack what lives only within a region into one transient, and free it after the region.

    Results that will end together share an allocation too, which goes with its last reference.
    """

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        for host in host_code(module):
            allocator = _Allocator(host, self.target, rw)
            for op in host_ops(host):
                if isinstance(op, stream.Execute):
                    allocator.convert(op)
            erase_dead(host, rw)


class _Place(NamedTuple):
    memory: Value
    offset: Value


class _Allocator:
    def __init__(self, host: Host, target: Target, rw: Rewriter) -> None:
        self.target, self.rw = target, rw
        self.scalars, self.formulas = Scalars(host, rw), Formulas(host)
        self.homes: dict[Value, Slice | Value] = {}
        """For each value made in a region: its slice, or the outer value that it overwrites."""
        self.places: dict[Slice, _Place] = {}

    def convert(self, region: stream.Execute) -> None:
        rw, yielded = self.rw.before(region), region.body.terminator.operands
        groups: dict[tuple[str, Hashable], list[Slice]] = {}
        local = self._find_slices(region.body)
        for value, output, lifetime in zip(yielded, region.outputs, region.lifetimes):
            if isinstance(home := self.homes[value], Slice):
                home.last = len(self.homes)
                del local[home]
                fate: Hashable = _users(output) if lifetime == "transient" else ()
                groups.setdefault((lifetime, fate), []).append(home)
        if local:
            groups["transient", None] = list(local)
        after, transients = region.after, []
        for (lifetime, fate), slices in groups.items():
            limits = alignment_for(self.target), self.target.max_allocation_bytes
            for layout in lay_out(slices, self.scalars, *limits):
                made = layout.allocate(lifetime, after, region.device, self.scalars, self.formulas)
                for each, offset in layout.offsets.items():
                    self.places[each] = _Place(made.memory, self.scalars.of(offset))
                after = made.done
                if fate is None:
                    transients.append(made)
        done = self._record(region, after)
        for made in transients:
            rw.origins = made.origins
            rw.create(stream.Dealloca, done, made.memory, device=region.device)
        rw.origins = region.origins
        rw.replace(region, [*map(self._result, yielded), done])

    def _find_slices(self, body: Block) -> dict[Slice, None]:
        slices: dict[Slice, None] = {}
        wave, homes = 0, self.homes
        for op in body.ops:
            wave += isinstance(op, stream.Barrier)
            if not isinstance(op, stream.Async):
                continue
            for value in op.reads:
                if isinstance(home := homes.get(value), Slice):
                    home.last = wave
            for output, taken, size in zip(op.results, op.overwritten, op.sizes):
                if taken is None:
                    made = homes[output] = Slice(size, wave, wave, op.tensor_of(output), op.origins)
                    slices[made] = None
                    continue
                home = homes[output] = homes.get(taken, taken)
                if isinstance(home, Slice):
                    # Users know a tensor by what it ends as, not by the blank that it starts as.
                    home.tensor, home.origins = op.tensor_of(output), op.origins
        return slices

    def _place(self, value: Value) -> _Place:
        home = self.homes.get(value, value)
        if isinstance(home, Slice):
            return self.places[home]
        if isinstance(view := home.owner, stream.Subview):
            return _Place(view.source, view.offset)
        return _Place(home, self.scalars.of(0))

    def _result(self, value: Value) -> Value:
        home = self.homes[value]
        return (
            self.rw(stream.Subview, *self.places[home], home.size)
            if isinstance(home, Slice)
            else home
        )

    def _record(self, region: stream.Execute, after: Value | None) -> Value:
        rw, body = self.rw, Block()
        for op in region.body.ops[:-1]:
            rw.origins = op.origins
            self._command(op, body)
        if body.first is None and after is not None:
            return after
        rw.origins = region.origins
        return rw(stream.Commands, after, device=region.device, regions=[body])

    def _command(self, op: Op, body: Block) -> None:
        """Add the command for an op to `body`.

        Offsets are computed outside the region, where the rewriter is.
        """
        scalars = self.scalars

        def add(kind: type[Op], *groups: Value | tuple[Value, ...], **fields: object) -> None:
            with self.rw.inside(body):
                self.rw.create(kind, *groups, **fields)

        match op:
            case stream.Barrier():
                add(stream.Barrier)
            case stream.Splat():
                add(stream.Fill, op.pattern, *self._place(op.output), op.size)
            case stream.Words():
                memory, start = self._place(op.output)
                for position, word in enumerate(op.words):
                    size = element_of(word.type).bytes
                    offset = scalars.add(start, position * size)
                    add(stream.Fill, word, memory, offset, scalars.of(size))
            case stream.Copying():
                source, start = self._place(op.source)
                start = scalars.add(start, op.offset)
                add(stream.Copy, source, start, *self._place(op.output), op.size)
            case stream.Overwrite():
                add(stream.Copy, *self._place(op.source), *self._place(op.target), op.size)
            case stream.Dispatch():
                inputs, ties = op.inputs, op.tied or [-1] * len(op.results)
                fresh = [value for value, tie in zip(op.results, ties) if tie < 0]
                places, sizes = [self._place(value) for value in (*inputs, *fresh)], op.sizes
                add(
                    stream.Launch,
                    op.arguments,
                    tuple(place.memory for place in places),
                    tuple(place.offset for place in places),
                    (*op.input_sizes, *(sizes[value.index] for value in fresh)),
                    kernel=op.kernel,
                    tensors=(*op.tensors[: len(inputs)], *map(op.tensor_of, fresh)),
                    written=(*(tie for tie in ties if tie >= 0), *range(len(inputs), len(places))),
                )


def _users(output: Value) -> frozenset[Op]:
    """Return the ops of host code that use a value, a region standing for what is in it."""
    return frozenset(user.enclosing(stream.Execute) or user for user in output.users)
