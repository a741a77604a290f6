"""The front end for StableHLO, mhlo and CHLO. Importing a module of rules registers them."""

from irscope.compiler.frontends.passes import unsupported
from irscope.compiler.frontends.stablehlo import (  # noqa: F401
    checks,
    control,
    custom_calls,
    elementwise,
    indexing,
    movement,
    numerics,
    randomness,
    reductions,
    shapes,
)
from irscope.compiler.frontends.stablehlo.translator import RULES, HloTranslator
from irscope.ir.dialects import func, sdy
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.stablehlo.base import HloOp, is_nested
from irscope.ir.dialects.stablehlo.regions import CustomCall, Return
from irscope.ir.rewriter import Rewriter


def lower(module: Module, rw: Rewriter) -> None:
    symbols = module.symbols()
    if unknown := custom_calls.unknown_calls(module):
        raise unsupported(unknown)
    for call in module.walk(CustomCall):
        for name in call.computations:
            # JAX leaves its comparators public, though they are no entry points.
            rw.update(symbols[name], visibility="private")
    for end in module.walk(Return):
        if isinstance(end.parent_op, func.Function):
            rw.before(end).create(func.Return, end.operands)
            rw.erase(end)
    control.flatten_signatures(module, rw)
    for op in module.walk():
        if not isinstance(op, HloOp | Return) and any(is_nested(v.type) for v in op.operands):
            op.fail("cannot take a tuple or a token", "pass the members of a tuple one by one")
    HloTranslator(module, rw).translate()
    for mesh in module.walk(sdy.Mesh):
        rw.erase(mesh)


def supported_ops() -> list[str]:
    return [*RULES, *(f"custom_call.@{name}" for name in custom_calls.CALLS)]
