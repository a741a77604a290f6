"""Host code as blocks and the edges between them.

From `lower-control-flow` on, the blocks of a body are all reachable, and each comes after those
that dominate it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeGuard

from irscope.ir.attributes import UNIT
from irscope.ir.core import Block, Op, Region, Value
from irscope.ir.dialects import cf, func, stream, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_dead
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import FunctionType, Type

Host = func.Function | util.Initializer

SETUP = "irscope.setup"
"""Marks an initializer that runs before any of the program's code, and sets globals for good."""


def host_code(module: Module) -> list[Host]:
    """Return the functions and initializers that have a body."""
    return [op for op in module.body.ops if isinstance(op, Host) and op.body.blocks]


def host_ops(host: Host) -> list[Op]:
    """Return the ops of a function's own blocks, without those nested in them."""
    return [op for block in host.body.blocks for op in block.ops]


def new_initializer(
    module: Module, rw: Rewriter, *, after: Op | None = None, is_setup: bool = False
) -> util.Initializer:
    """Add an initializer, before all others unless `after` is given, and moves `rw` into it."""
    body = Block()
    rw.after(after) if after else rw.at_start(module.body)
    rw.origins = ()
    made = rw.create(util.Initializer, regions=[body])
    if is_setup:
        made.attributes[SETUP] = UNIT
    rw.before(rw.at_end(body).create(util.Return))
    return made


class Globals:
    """Declares the compiler's own globals, under names that the program does not use."""

    def __init__(self, module: Module, rw: Rewriter) -> None:
        self._module, self._rw = module, rw
        self._taken = set(module.symbols())

    def add(self, stem: str, type: Type, *, is_mutable: bool = False) -> str:
        name = fresh_name(stem, self._taken)
        with self._rw.detour():
            self._rw.at_end(self._module.body).origins = ()
            made = self._rw.create(
                util.Global, name=name, visibility="private", is_mutable=is_mutable
            )
        made.attributes["type"] = type
        return name


def fresh_name(stem: str, taken: set[str]) -> str:
    """Return a symbol name that is not in `taken`, which gains it."""
    name, copies = stem, 0
    while name in taken:
        copies += 1
        name = f"{stem}_{copies}"
    taken.add(name)
    return name


def set_signature(function: func.Function, results: Iterable[Type], rw: Rewriter) -> None:
    """Update a function's type after a change to its arguments or to what it returns."""
    signature = FunctionType(tuple(v.type for v in function.entry.arguments), tuple(results))
    rw.update(function, signature=signature, argument_attributes=None, result_attributes=None)


def is_entry_point(host: Host) -> TypeGuard[func.Function]:
    return isinstance(host, func.Function) and host.is_public


def erase_dead(host: Host, rw: Rewriter) -> None:
    for op in reversed(host_ops(host)):
        if op.results and is_dead(op) and not _may_fail(op):
            rw.erase(op)


def _may_fail(op: Op) -> bool:
    """Return whether `op` dispatches a kernel with assertions, which must run even if unused."""
    if not isinstance(op, stream.Dispatch):
        return False
    module = op.enclosing(Module)
    assert module is not None
    return bool(module.symbols()[op.kernel].walk(cf.Assert))


class Edge(NamedTuple):
    branch: cf.Branching
    position: int

    @property
    def target(self) -> Block:
        return self.branch.successors[self.position]

    @property
    def values(self) -> Sequence[Value]:
        return self.branch.edges[self.position][1]

    def set_values(self, values: Sequence[Value], rw: Rewriter) -> None:
        names = ["values"] if len(self.branch.successors) == 1 else ["true_values", "false_values"]
        rw.update(self.branch, **{names[self.position]: values})

    def isolated(self, rw: Rewriter) -> "Edge":
        """Return this edge as a plain jump, so that what is put before it runs on no other path."""
        if len(self.branch.successors) == 1:
            return self
        source, successors = self.branch.block, list(self.branch.successors)
        assert source.parent is not None
        between = source.parent.add(Block(), after=source)
        rw.before(self.branch).at_end(between)
        made = rw.create(cf.Branch, self.values, successors=[self.target])
        self.set_values((), rw)
        successors[self.position] = between
        self.branch.successors = tuple(successors)
        return Edge(made, 0)


def edges_from(block: Block) -> list[Edge]:
    last = block.terminator
    if not isinstance(last, cf.Branching):
        return []
    return [Edge(last, position) for position in range(len(last.successors))]


def edges_into(body: Region) -> dict[Block, list[Edge]]:
    incoming: dict[Block, list[Edge]] = {block: [] for block in body.blocks}
    for block in body.blocks:
        for edge in edges_from(block):
            incoming[edge.target].append(edge)
    return incoming


class Liveness:
    """Which of the values that `wanted` picks are still needed. Regions are not looked into."""

    def __init__(self, body: Region, wanted: Callable[[Value], bool]) -> None:
        self.live_in: dict[Block, set[Value]] = {block: set() for block in body.blocks}
        """Without the block's own arguments."""
        self.live_out: dict[Block, set[Value]] = {block: set() for block in body.blocks}
        self._last_use: dict[Block, dict[Value, Op]] = {}
        incoming = edges_into(body)
        for block in body.blocks:
            last = {value: op for op in block.ops for value in op.operands if wanted(value)}
            self._last_use[block] = last
            for value in last:
                self._keep_alive(value, block, incoming)

    def _keep_alive(self, value: Value, user: Block, incoming: dict[Block, list[Edge]]) -> None:
        home, work = value.block, [user]
        while work:
            block = work.pop()
            if block is not home and value not in self.live_in[block]:
                self.live_in[block].add(value)
                for edge in incoming[block]:
                    self.live_out[edge.branch.block].add(value)
                    work.append(edge.branch.block)

    def dies_at(self, value: Value, op: Op) -> bool:
        block = op.block
        return self._last_use[block].get(value) is op and value not in self.live_out[block]
