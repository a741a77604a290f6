"""Computes once, when the module is loaded, what depends only on weights that are not in it."""

from itertools import count

from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, cf, flow, func, linalg, tensor, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.effects import is_dead, is_pure
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Tensor

_SMALL_BYTES = 64 * 1024


class HoistWeights(Pass, name="hoist-weights", optional=True):
    """Move the work on parameters alone to an initializer, unless its result would be larger."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        stored = {op.name for op in module.walk(util.GlobalStore)}
        fixed = {
            op.name
            for op in module.body.ops
            if isinstance(op, util.Global) and not op.is_mutable and op.name not in stored
        }
        # An initializer may call a function, which must then find nothing left for later.
        if not fixed or any(op.walk(func.Call) for op in module.walk(util.Initializer)):
            return
        taken = set(module.symbols())
        for function in module.walk(func.Function):
            sizes = _sizes_behind(function, fixed)
            for value in list(sizes):
                if _is_worth_keeping(value, sizes):
                    name = next(n for i in count() if (n := f"hoisted_{i}") not in taken)
                    taken.add(name)
                    _hoist(rw, module, value, name, sizes)
            for op in reversed(function.walk()):
                if op.parent and op.results and op.results[0] in sizes and is_dead(op):
                    rw.erase(op)


def _bytes(value: Value) -> int:
    return value.tensor.count * value.tensor.element.bytes if isinstance(value.type, Tensor) else 0


def _sizes_behind(function: func.Function, fixed: set[str]) -> dict[Value, int]:
    """Return the values that are the same in each call, with the bytes of their weights."""
    sizes: dict[Value, int] = {}
    for op in function.entry.ops if function.body.blocks else ():
        if isinstance(op, cf.Assert) and arith.integer_of(op.condition) == 0:
            break  # What follows a check that always fails must never run.
        if not all(getattr(value.type, "is_static", True) for value in op.results):
            continue
        if isinstance(op, arith.Constant):
            sizes[op.output] = 0
        elif isinstance(op, util.GlobalLoad) and op.name in fixed:
            sizes[op.value] = _bytes(op.value)
        elif isinstance(op, linalg.Generic | flow.Reshape | tensor.Empty | tensor.Splat):
            used = {*op.operands, *op.captures()}
            if used <= sizes.keys() and is_pure(op):
                sizes |= dict.fromkeys(op.results, sum(sizes[value] for value in used))
    return sizes


def _is_worth_keeping(value: Value, sizes: dict[Value, int]) -> bool:
    """Return whether each call needs the value, and it is no larger than its weights."""
    op = value.owner
    if (
        not isinstance(op, linalg.Generic)
        or not sizes[value]
        or not _is_used_by_calls(value, sizes)
    ):
        return False
    return _bytes(value) <= max(sizes[value], _SMALL_BYTES)


def _is_used_by_calls(value: Value, sizes: dict[Value, int]) -> bool:
    for user in value.users:
        if not user.results or user.results[0] not in sizes:
            return True
        if isinstance(user, flow.Reshape) and _is_used_by_calls(user.output, sizes):
            return True
    return False


def _hoist(rw: Rewriter, module: Module, value: Value, name: str, sizes: dict[Value, int]) -> None:
    op = value.owner
    assert isinstance(op, Op)
    mapping: dict[Value, Value] = {}

    def recompute(wanted: Value) -> Value:
        if wanted not in mapping and isinstance(wanted.owner, Op):
            for each in (*wanted.owner.operands, *wanted.owner.captures()):
                recompute(each)
            rw.clone(wanted.owner, mapping)
        return mapping[wanted]

    rw.at_end(module.body).origins = op.origins
    held = rw.create(util.Global, types=(), name=name, visibility="private", is_mutable=False)
    held.attributes["type"] = value.type
    body = Block()
    rw.create(util.Initializer, regions=[body])
    with rw.inside(body):
        rw.create(util.GlobalStore, recompute(value), name=name)
        rw.create(util.Return)
    loaded = rw.after(op)(util.GlobalLoad, type=value.type, name=name)
    sizes[loaded] = _bytes(value)
    rw.replace_uses(value, loaded)
