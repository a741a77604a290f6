"""Each named linalg op, and arithmetic on whole tensors, as a `linalg.generic`."""

from collections.abc import Callable, Sequence

from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.sizes import conform, sizes_of, splat
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.builder import Builder
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, linalg, math
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.linalg import along_axes, named
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, I1, I64, Float, Index, Scalar, Tensor, element_of

NAMED_OPS = PatternSet()

# fmt: off
_ON_FLOATS: dict[str, type[Op]] = {
    "add": arith.AddF, "sub": arith.SubF, "mul": arith.MulF, "div": arith.DivF,
    "max": arith.MaximumF, "min": arith.MinimumF, "negf": arith.NegF, "powf": math.PowF,
    "max_unsigned": arith.MaximumF, "min_unsigned": arith.MinimumF,
    "abs": math.AbsF, "ceil": math.Ceil, "floor": math.Floor, "round": math.Round,
    "exp": math.Exp, "log": math.Log, "sqrt": math.Sqrt, "rsqrt": math.Rsqrt,
    "tanh": math.Tanh, "erf": math.Erf,
}
_ON_INTEGERS: dict[str, type[Op]] = {
    "add": arith.AddI, "sub": arith.SubI, "mul": arith.MulI, "abs": math.AbsI,
    "div": arith.DivSI, "max": arith.MaxSI, "min": arith.MinSI,
    "div_unsigned": arith.DivUI, "max_unsigned": arith.MaxUI, "min_unsigned": arith.MinUI,
}
# fmt: on
_ON_BITS = _ON_INTEGERS | {"add": arith.OrI, "mul": arith.AndI}


class GeneralizeOps(Pass, name="generalize-ops"):
    """Spell out the loops of named linalg ops and of arithmetic on tensors."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        NAMED_OPS.sweep(module, rw)


def convert(build: Builder, value: Value, wanted: Scalar, unsigned: bool = False) -> Value:
    """Return the same number in another type."""
    given = element_of(value.type)
    kind: type[Op]
    if given is wanted:
        return value
    if isinstance(given, Index) or isinstance(wanted, Index):
        if isinstance(given, Float) or isinstance(wanted, Float):
            return convert(build, convert(build, value, I64, unsigned), wanted, unsigned)
        kind = arith.IndexCastUI if unsigned else arith.IndexCast
    elif isinstance(given, Float) and isinstance(wanted, Float):
        if given.bits == wanted.bits:
            return convert(build, convert(build, value, F32), wanted)
        kind = arith.ExtF if given.bits < wanted.bits else arith.TruncF
    elif isinstance(given, Float):
        kind = arith.FPToUI if unsigned else arith.FPToSI
    elif isinstance(wanted, Float):
        kind = arith.UIToFP if unsigned else arith.SIToFP
    elif given.bits > wanted.bits:
        kind = arith.TruncI
    else:
        kind = arith.ExtUI if unsigned else arith.ExtSI
    return build(kind, value, type=wanted)


def _apply(op: Op, build: Builder, function: str, *values: Value) -> Value:
    type = values[-1].type
    match function:
        case "copy":
            return values[0]
        case "select":
            return build(arith.Select, *values)
        case "square":
            return _apply(op, build, "mul", *values, *values)
        case "reciprocal":
            return _apply(op, build, "div", build.constant(1, type), *values)
    table = _ON_FLOATS if isinstance(type, Float) else _ON_BITS if type is I1 else _ON_INTEGERS
    if function not in table:
        op.fail(f"cannot compute '{function}' on {type}")
    return build(table[function], *values)


def _generic(
    op: linalg.Looping, rw: Rewriter, compute: Callable[..., Sequence[Value]]
) -> list[Value]:
    body, maps = Block(element_of(value.type) for value in op.operands), op.maps
    with rw.inside(body) as arguments:
        rw.create(linalg.Yield, compute(*arguments))
    loops = range(op.loop_count)
    return rw.create(
        linalg.Generic,
        op.inputs,
        op.outputs,
        types=[value.type for value in op.results],
        regions=[body],
        maps=maps,
        iterators=["parallel" if loop in maps[-1].dims else "reduction" for loop in loops],
    ).results


def _converted(op: named.Named, rw: Rewriter, values: Sequence[Value]) -> list[Value]:
    return [convert(rw, value, op.result.tensor.element, op.is_unsigned) for value in values]


@NAMED_OPS.pattern
def generalize_contraction(op: named.Contraction, rw: Rewriter) -> list[Value]:
    def step(*values: Value) -> list[Value]:
        lhs, rhs, *zeros, total = _converted(op, rw, values)
        if zeros:
            lhs, rhs = _apply(op, rw, "sub", lhs, zeros[0]), _apply(op, rw, "sub", rhs, zeros[1])
        return [_apply(op, rw, "add", total, _apply(op, rw, "mul", lhs, rhs))]

    return _generic(op, rw, step)


@NAMED_OPS.pattern
def generalize_pooling(op: named.Pooling, rw: Rewriter) -> list[Value]:
    function = op.op_name.split("_", 2)[2].replace("sum", "add")
    return _generic(
        op, rw, lambda new, _, total: [_apply(op, rw, function, *_converted(op, rw, [total, new]))]
    )


@NAMED_OPS.pattern
def generalize_function(op: named.Function, rw: Rewriter) -> list[Value]:
    def step(*values: Value) -> list[Value]:
        kept = int(op.function == "select")
        return [_apply(op, rw, op.function, *values[:kept], *_converted(op, rw, values[kept:-1]))]

    return _generic(op, rw, step)


@NAMED_OPS.pattern
def generalize_view(op: along_axes.Transpose | along_axes.Broadcast, rw: Rewriter) -> list[Value]:
    return _generic(op, rw, lambda value, _: [value])


@NAMED_OPS.pattern
def generalize_with_body(op: along_axes.Reduce | along_axes.Map, rw: Rewriter) -> list[Value]:
    return _generic(op, rw, lambda *values: rw.inline(op.body, values[: len(op.body.arguments)]))


@NAMED_OPS.pattern
def fill_to_splat(op: linalg.Fill, rw: Rewriter) -> Value:
    made = op.result.tensor
    value = convert(rw, op.value, made.element)
    return conform(rw, splat(rw, value, sizes_of(rw, op.outputs[0])), made)


@NAMED_OPS.pattern
def generalize_arithmetic(
    op: arith.Elementwise | arith.Widening, rw: Rewriter
) -> list[Value] | None:
    if not isinstance(op.operands[0].type, Tensor):
        return None
    with GenericBuilder(rw, sizes_of(rw, op.operands[0])) as generic:
        scalars = [generic.load(value, generic.loops) for value in op.operands]
        types = [element_of(value.type) for value in op.results]
        scalar = type(op)(scalars, types, op.attributes.copy(), origins=op.origins)
        for value in rw.insert(scalar).results:
            generic.store(value)
    return [conform(rw, new, old.tensor) for new, old in zip(generic.results, op.results)]
