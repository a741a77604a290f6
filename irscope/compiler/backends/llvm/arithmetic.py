"""The `arith` and `math` ops that LLVM has an instruction or an intrinsic for."""

from irscope.compiler.backends.llvm.function import Function, Rules
from irscope.ir.core import Op
from irscope.ir.dialects import arith, math
from irscope.ir.elements import Elements
from irscope.ir.types import BF16, F16, I1, INDEX, Integer, Type, Vector, like

RULES = Rules()

_INSTRUCTIONS: dict[type[Op], str] = {
    arith.AddI: "add",
    arith.SubI: "sub",
    arith.MulI: "mul",
    arith.AndI: "and",
    arith.OrI: "or",
    arith.XOrI: "xor",
    arith.ShLI: "shl",
    arith.ShRSI: "ashr",
    arith.ShRUI: "lshr",
    arith.NegF: "fneg",
    arith.AddF: "fadd",
    arith.SubF: "fsub",
    arith.MulF: "fmul",
    arith.DivF: "fdiv",
}
_DIVISIONS: dict[type[Op], str] = {
    arith.DivSI: "sdiv",
    arith.DivUI: "udiv",
    arith.RemSI: "srem",
    arith.RemUI: "urem",
}
_INTRINSICS: dict[type[Op], str] = {
    arith.MaxSI: "smax",
    arith.MaxUI: "umax",
    arith.MinSI: "smin",
    arith.MinUI: "umin",
    arith.MaximumF: "maximum",
    arith.MinimumF: "minimum",
    arith.MaxNumF: "maxnum",
    arith.MinNumF: "minnum",
    math.AbsF: "fabs",
    math.Ceil: "ceil",
    math.CopySign: "copysign",
    math.CountLeadingZeros: "ctlz",
    math.CountOnes: "ctpop",
    math.CountTrailingZeros: "cttz",
    math.Floor: "floor",
    math.Fma: "fmuladd",
    math.RoundEven: "roundeven",
    math.Sqrt: "sqrt",
    math.Trunc: "trunc",
}
_CONVERSIONS: dict[type[Op], str] = {
    arith.ExtF: "fpext",
    arith.TruncF: "fptrunc",
    arith.SIToFP: "sitofp",
    arith.UIToFP: "uitofp",
    arith.FPToSI: "fptosi",
    arith.FPToUI: "fptoui",
}
_NARROW_FLOATS = {F16: "half", BF16: "bfloat"}


def combine(code: Function, op_class: type[Op], type: Type, *operands: str) -> str:
    """Apply an op whose operands and result all have one type."""
    text = code.type(type)
    if instruction := _INSTRUCTIONS.get(op_class):
        # Positions do not overflow, and knowing so lets LLVM turn them into pointer steps.
        if type is INDEX and instruction in ("add", "sub", "mul"):
            instruction += " nsw"
        return code.let(f"{instruction} {text} {', '.join(operands)}")
    is_extreme = op_class in (arith.MaximumF, arith.MinimumF)
    if is_extreme and code.lacks_extremes and all(name[0] == "%" for name in operands):
        return _extreme(code, op_class is arith.MaximumF, type, *operands)
    intrinsic = _INTRINSICS[op_class]
    arguments = [f"{text} {operand}" for operand in operands]
    if intrinsic in ("ctlz", "cttz"):
        arguments.append("i1 false")  # defined for zero too
    return code.let(f"call {text} @llvm.{intrinsic}({', '.join(arguments)})")


def _extreme(code: Function, is_maximum: bool, type: Type, first: str, second: str) -> str:
    """Emit a minimum or a maximum that keeps NaN and the sign of zero.

    x86's instructions give their second operand for a NaN or for two zeros. So they run both ways
    round. The union of the two results' bits is a NaN if either is one, and the negative zero if
    either is. LLVM's own expansion takes twice as long.
    """
    width = code.element(type).bits
    bits = like(type, Integer(width))
    text, ways = code.type(type), []
    for one, other in (first, second), (second, first):
        wins = code.let(f"fcmp {'ogt' if is_maximum else 'olt'} {text} {one}, {other}")
        won = code.let(f"select {code.type(like(type, I1))} {wins}, {text} {one}, {text} {other}")
        ways.append(_reinterpret(code, won, text, code.type(bits)))
    union = combine(code, arith.OrI, bits, *ways)
    if is_maximum:
        differing = combine(code, arith.XOrI, bits, *ways)
        sign = combine(code, arith.AndI, bits, differing, code.literal(1 << width - 1, bits))
        union = combine(code, arith.XOrI, bits, union, sign)
    return _reinterpret(code, union, code.type(bits), text)


def _plain(op: Op, code: Function) -> str:
    return combine(code, type(op), op.results[0].type, *code.all(op.operands))


def _divide(op: Op, code: Function) -> str:
    """Emit an integer division.

    Masked lanes divide too, so a divisor that would trap is replaced by one.
    """
    instruction, made = _DIVISIONS[type(op)], op.result.type
    text, mask = code.type(made), code.type(like(made, I1))
    dividend, divisor = code.all(op.operands)

    def equals(name: str, number: int) -> str:
        return code.let(f"icmp eq {text} {name}, {code.literal(number, made)}")

    if arith.integer_of(op.operands[1]) in (None, 0, -1):
        traps = equals(divisor, 0)
        if instruction.startswith("s"):
            lowest = equals(dividend, 1 << code.element(made).bits - 1)
            overflows = code.let(f"and {mask} {lowest}, {equals(divisor, -1)}")
            traps = code.let(f"or {mask} {traps}, {overflows}")
        one = code.literal(1, made)
        divisor = code.let(f"select {mask} {traps}, {text} {one}, {text} {divisor}")
        # LLVM would move addresses that it can trace to such a division into the innermost loop.
        quotient = code.let(f"{instruction} {text} {dividend}, {divisor}")
        return code.let(f"freeze {text} {quotient}")
    return code.let(f"{instruction} {text} {dividend}, {divisor}")


def _convert(op: Op, code: Function) -> str:
    source, target = op.operands[0].type, op.result.type

    def as_float(type: Type) -> str:
        narrow = next((v for k, v in _NARROW_FLOATS.items() if k is code.element(type)), None)
        return code.type(type).replace("i16", narrow) if narrow else code.type(type)

    name = _reinterpret(code, code.names[op.operands[0]], code.type(source), as_float(source))
    name = code.let(f"{_CONVERSIONS[type(op)]} {as_float(source)} {name} to {as_float(target)}")
    return _reinterpret(code, name, as_float(target), code.type(target))


RULES.update(dict.fromkeys(_INSTRUCTIONS | _INTRINSICS, _plain))
RULES.update(dict.fromkeys(_DIVISIONS, _divide))
RULES.update(dict.fromkeys(_CONVERSIONS, _convert))


@RULES.rule
def constant(op: arith.Constant, code: Function) -> str:
    value = op.value
    if not isinstance(value, Elements):
        return code.literal(value.value, value.type)
    if not isinstance(value.type, Vector):
        op.fail(f"of type {value.type} cannot stay inside a kernel")
    if value.splat is not None:
        return code.literal(value.splat, value.type)
    return code.literals(value.array.tolist(), value.type.element)


@RULES.rule
def compare(op: arith.CmpI | arith.CmpF, code: Function) -> str:
    instruction = "icmp" if isinstance(op, arith.CmpI) else "fcmp"
    lhs, rhs = op.operands
    return code.let(f"{instruction} {op.predicate} {code.typed(lhs)}, {code.names[rhs]}")


@RULES.rule
def select(op: arith.Select, code: Function) -> str:
    condition, *values = map(code.typed, op.operands)
    if isinstance(op.operands[0].owner, arith.CmpF) and not code.lacks_extremes:
        # LLVM 22 would make `x < 0 ? x : 0` a minimum, which gives the wrong zero for -0.
        condition = f"{code.type(op.operands[0].type)} {code.let(f'freeze {condition}')}"
    return code.let(f"select {condition}, {', '.join(values)}")


@RULES.rule
def resize(
    op: arith.ExtSI | arith.ExtUI | arith.TruncI | arith.IndexCast | arith.IndexCastUI,
    code: Function,
) -> str:
    extend = "sext" if isinstance(op, arith.ExtSI | arith.IndexCast) else "zext"
    return code.resize(code.names[op.input], op.input.type, op.output.type, extend)


@RULES.rule
def bitcast(op: arith.Bitcast, code: Function) -> str:
    source, target = code.type(op.input.type), code.type(op.output.type)
    return _reinterpret(code, code.names[op.input], source, target)


@RULES.rule
def multiply_extended(op: arith.MulSIExtended | arith.MulUIExtended, code: Function) -> None:
    narrow, bits = op.low.type, code.element(op.low.type).bits
    wide = like(narrow, Integer(2 * bits))
    extend = "sext" if isinstance(op, arith.MulSIExtended) else "zext"
    factors = [code.resize(name, narrow, wide, extend) for name in code.all(op.operands)]
    product = combine(code, arith.MulI, wide, *factors)
    high = combine(code, arith.ShRUI, wide, product, code.literal(bits, wide))
    for value, name in zip(op.results, (product, high)):
        code.names[value] = code.resize(name, wide, narrow, extend)


def _reinterpret(code: Function, name: str, source: str, target: str) -> str:
    return name if source == target else code.let(f"bitcast {source} {name} to {target}")
