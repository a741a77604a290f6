"""Brings callees and constant globals into the functions that use them."""

from graphlib import CycleError, TopologicalSorter

from irscope.compiler.input.iree_dispatches import inline_dispatches
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.attributes import Number
from irscope.ir.core import Op
from irscope.ir.dialects import arith, func, util
from irscope.ir.dialects.builtin import Module, Symbol, SymbolUser
from irscope.ir.elements import Elements
from irscope.ir.rewriter import Rewriter

MAX_OPS = 10_000_000


class InlineCalls(Pass, name="inline-calls"):
    """Copy each callee into its callers, unless it is recursive, branches, or says `noinline`."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        inline_dispatches(module, rw)
        symbols = module.symbols()
        calls = {op: op.walk(func.Call) for op in module.body.ops}
        callees: dict[Op, list[Op]] = {
            op: [symbols[call.callee] for call in made] for op, made in calls.items()
        }
        order, recursive = _callees_first(callees)
        if any(calls.values()):
            _check_growth(order, callees, recursive)
        for caller in order:
            for call, callee in zip(calls[caller], callees[caller]):
                if callee not in recursive and _can_inline(callee):
                    _inline(call, callee, rw)
        if any(calls.values()):
            _drop_unused(module, rw, func.Function)


def _inline(call: func.Call, callee: Op, rw: Rewriter) -> None:
    """Replace a call. JAX names only the call after its layer, so each copy keeps that origin."""
    last = call.previous
    results = rw.before(call).inline(callee.regions[0].entry, call.arguments)
    named = tuple(each for each in call.origins if each.layer)
    copy = call.previous
    while named and copy and copy is not last:
        copy.origins, copy = (*copy.origins, *named), copy.previous
    rw.replace(call, results)


def _check_growth(order: list[Op], callees: dict[Op, list[Op]], recursive: set[Op]) -> None:
    sizes: dict[Op, int] = {}
    for caller in order:
        inlined = (op for op in callees[caller] if op not in recursive and _can_inline(op))
        sizes[caller] = len(caller.walk()) + sum(sizes[op] for op in inlined)
        if sizes[caller] > MAX_OPS:
            caller.fail(
                f"would have over {MAX_OPS} ops with its calls inlined",
                "give a function that it calls the attribute `noinline`",
            )


def _can_inline(callee: Op) -> bool:
    never = "noinline" in callee.attributes or "no_inline" in callee.attributes
    policy = getattr(callee.attributes.get("inlining_policy"), "name", None)
    return len(callee.regions[0].blocks) == 1 and not never and policy != "util.inline.never"


def _callees_first(graph: dict[Op, list[Op]]) -> tuple[list[Op], set[Op]]:
    recursive: set[Op] = set()
    while True:
        try:
            return list(TopologicalSorter(graph).static_order()), recursive
        except CycleError as error:
            recursive.update(error.args[1])
            graph = {
                op: [c for c in callees if c not in recursive] for op, callees in graph.items()
            }


def _drop_unused(module: Module, rw: Rewriter, kind: type[Symbol]) -> None:
    used = {name for op in module.walk(SymbolUser) for name in op.targets}
    for op in module.body.ops:
        if isinstance(op, kind) and not op.is_public and op.name not in used:
            rw.erase(op)


class ResolveAddresses(Pass, name="resolve-addresses"):
    """Load and store globals by name, where the program does so through their addresses."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        symbols, ops = module.symbols(), module.walk()
        for op in ops:
            if isinstance(op, util.IndirectLoad | util.IndirectStore):
                if not isinstance(source := op.address.owner, util.GlobalAddress):
                    op.fail("needs an address that comes straight from 'util.global.address'")
                kind = util.GlobalLoad if op.results else util.GlobalStore
                types = [value.type for value in op.results]
                named = rw.before(op).create(kind, *op.operands[:-1], name=source.name, types=types)
                named.verify_target(symbols[source.name])
                rw.replace(op, named.results)
        for op in ops:
            if isinstance(op, util.GlobalAddress):
                if op.address.users:
                    op.fail("may only be loaded from and stored to")
                rw.erase(op)


class InlineGlobals(Pass, name="inline-globals", optional=True):
    """Make constants of the globals that have a value and are never stored to."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        symbols = module.symbols()
        uses = module.walk(util.GlobalAccess)
        stored = {op.name for op in uses if isinstance(op, util.GlobalStore)}
        inlined: dict[Op, None] = {}
        for op in uses:
            held = symbols[op.name]
            assert isinstance(held, util.Global)
            value = held.initial_value
            fixed = op.name not in stored and not (held.is_mutable and held.is_public)
            if fixed and isinstance(value, Elements | Number) and value.type is held.type:
                rw.before(op).origins = held.origins + op.origins
                rw.replace(op, rw(arith.Constant, value=value, type=value.type))
                inlined[held] = None
        for unused in inlined:
            rw.erase(unused)
