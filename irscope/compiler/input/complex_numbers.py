"""The `complex` ops, on an i64 whose low half is the real part: the same bytes in memory."""

from irscope.compiler.frontends.passes import unsupported
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, linalg, math
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, I1, I32, I64, Complex, element_of

PAIR = Complex(F32)


def check_complex_uses(module: Module) -> None:
    """Refuse named ops on complex numbers, and pairs of f64, which fit in no integer."""
    for op in module.walk():
        named = isinstance(op, linalg.named.Named) and op.op_name != "linalg.copy"
        if named or op.op_name.startswith("complex."):
            for element in (element_of(value.type) for value in (*op.operands, *op.results)):
                if isinstance(element, Complex) and (named or element is not PAIR):
                    op.fail(f"is not supported on {element}", unsupported([op]).hint)


def lower_complex_ops(module: Module, rw: Rewriter) -> None:
    """Replace the `complex` ops, whose values have already become i64."""
    ops = [op for op in module.walk() if op.op_name.startswith("complex.")]
    for op in ops:
        parts = [part for value in op.operands for part in _parts(rw.before(op), value)]
        made = _compute(rw.before(op), op, *parts)
        rw.replace(op, _joined(rw, *made) if isinstance(made, tuple) else made)


def _parts(rw: Rewriter, value: Value) -> list[Value]:
    if value.type is not I64:
        return [value]
    halves = value, rw(arith.ShRUI, value, rw.constant(32, I64))
    return [rw(arith.Bitcast, rw(arith.TruncI, half, type=I32), type=F32) for half in halves]


def _joined(rw: Rewriter, *parts: Value) -> Value:
    low, high = (rw(arith.ExtUI, rw(arith.Bitcast, part, type=I32), type=I64) for part in parts)
    return rw(arith.OrI, low, rw(arith.ShLI, high, rw.constant(32, I64)))


def _compute(rw: Rewriter, op: Op, *parts: Value) -> Value | tuple[Value, ...]:
    match op.op_name.removeprefix("complex."), parts:
        case "constant", ():
            return tuple(rw.constant(part.value, F32) for part in op.attributes["value"])
        case ("re", (part, _)) | ("im", (_, part)):
            return part
        case "abs", (a, b):
            return _modulus(rw, a, b)
        case "angle", (a, b):
            return rw(math.Atan2, b, a)
        case "neg", (a, b):
            return rw(arith.NegF, a), rw(arith.NegF, b)
        case "conj", (a, b):
            return a, rw(arith.NegF, b)
        case "exp", (a, b):
            return tuple(rw(arith.MulF, rw(math.Exp, a), rw(f, b)) for f in (math.Cos, math.Sin))
        case "log", (a, b):
            return rw(math.Log, _modulus(rw, a, b)), rw(math.Atan2, b, a)
        case "add" | "sub" as name, (a, b, c, d):
            kind = arith.AddF if name == "add" else arith.SubF
            return rw(kind, a, c), rw(kind, b, d)
        case "mul", (a, b, c, d):
            return _product(rw, a, b, c, d)
        case "div", (a, b, c, d):
            size = _modulus(rw, c, d)
            turn = rw(arith.DivF, c, size), rw(arith.DivF, rw(arith.NegF, d), size)
            return tuple(rw(arith.DivF, part, size) for part in _product(rw, a, b, *turn))
        case "eq" | "neq" as name, (a, b, c, d):
            both = (rw(arith.CmpF, *pair, predicate="oeq") for pair in ((a, c), (b, d)))
            return rw(arith.XOrI, rw(arith.AndI, *both), rw.constant(int(name == "neq"), I1))
    return parts  # complex.create


def _product(rw: Rewriter, a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value]:
    ac, bd, ad, bc = (rw(arith.MulF, *pair) for pair in ((a, c), (b, d), (a, d), (b, c)))
    return rw(arith.SubF, ac, bd), rw(arith.AddF, ad, bc)


def _modulus(rw: Rewriter, a: Value, b: Value) -> Value:
    """Return `|a + bi|` by the ratio of the parts, since their squares may overflow."""
    sizes = rw(math.AbsF, a), rw(math.AbsF, b)
    small, large, one = rw(arith.MinimumF, *sizes), rw(arith.MaximumF, *sizes), rw.constant(1, F32)
    equal = rw(arith.CmpF, small, large, predicate="oeq")
    ratio = rw(arith.Select, equal, one, rw(arith.DivF, small, large))
    return rw(arith.MulF, large, rw(math.Sqrt, rw(math.Fma, ratio, ratio, one)))
