"""Integer arithmetic of any width, on 32- and 64-bit registers."""

from collections.abc import Callable, Sequence
from typing import Any

from irscope.compiler.vm.emitter import Emitter, register_type
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, math
from irscope.ir.types import I32, I64, Scalar, element_of

Rule = Callable[..., Value | Sequence[Value]]
"""Takes an emitter, an op and its operands' registers, and gives those of its results."""

RULES: dict[type[Op], Rule] = {}

_DIRECT: dict[type[Op], str] = {
    arith.AddI: "add.{}",
    arith.SubI: "sub.{}",
    arith.MulI: "mul.{}",
    arith.DivSI: "div.{}.s",
    arith.DivUI: "div.{}.u",
    arith.RemSI: "rem.{}.s",
    arith.RemUI: "rem.{}.u",
    arith.MinSI: "min.{}.s",
    arith.MinUI: "min.{}.u",
    arith.MaxSI: "max.{}.s",
    arith.MaxUI: "max.{}.u",
    arith.ShLI: "shl.{}",
    arith.ShRSI: "shr.{}.s",
    arith.ShRUI: "shr.{}.u",
    math.AbsI: "abs.{}",
}
_BITWISE: dict[type[Op], str] = {arith.AndI: "and.{}", arith.OrI: "or.{}", arith.XOrI: "xor.{}"}


def rule(*kinds: type[Op]) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


def _bits(value: Value) -> int:
    return element_of(value.type).bits


def wrapped(emit: Emitter, value: Value, bits: int) -> Value:
    """Return the low `bits` of a register, as a register holds an integer of that width."""
    return unsigned(emit, value, bits) if bits == 1 else _sign_extended(emit, value, bits)


def signed(emit: Emitter, value: Value, bits: int) -> Value:
    return _sign_extended(emit, value, bits) if bits == 1 else value


def unsigned(emit: Emitter, value: Value, bits: int) -> Value:
    return value if bits == _bits(value) else emit("and.{}", value, (1 << bits) - 1)


def _sign_extended(emit: Emitter, value: Value, bits: int) -> Value:
    if not (spare := _bits(value) - bits):
        return value
    if bits in (8, 16) and value.type is I32:
        return emit(f"ext.i{bits}.i32.s", value)
    return emit("shr.{}.s", emit("shl.{}", value, spare), spare)


def resized(emit: Emitter, value: Value, type: Scalar, sign: str = "u") -> Value:
    """Return an integer in the kind of register that holds `type`."""
    if value.type is register_type(type):
        return value
    return emit(f"ext.i32.i64.{sign}" if value.type is I32 else "trunc.i64.i32", value)


def _read_as(emit: Emitter, sign: str, op: Op, values: Sequence[Value]) -> list[Value]:
    read = {"s": signed, "u": unsigned}.get(sign)
    bits = _bits(op.operands[0])
    return [read(emit, value, bits) if read else value for value in values]


@rule(*_BITWISE)
def _bitwise(emit: Emitter, op: Op, left: Value, right: Value) -> Value:
    return emit(_BITWISE[type(op)], left, right)


@rule(*_DIRECT)
def _direct(emit: Emitter, op: Op, *values: Value) -> Value:
    mnemonic = _DIRECT[type(op)]
    made = emit(mnemonic, *_read_as(emit, mnemonic[-1], op, values))
    return wrapped(emit, made, _bits(op.result))


@rule(arith.CeilDivSI, arith.FloorDivSI)
def _rounded_quotient(emit: Emitter, op: Op, *values: Value) -> Value:
    left, right = _read_as(emit, "s", op, values)
    quotient, rest = emit("div.{}.s", left, right), emit("rem.{}.s", left, right)
    is_negative = emit("cmp.lt.{}.s", emit("xor.{}", left, right), 0)
    if isinstance(op, arith.FloorDivSI):
        moved = emit("select.{}", is_negative, emit("sub.{}", quotient, 1), quotient)
    else:
        moved = emit("select.{}", is_negative, quotient, emit("add.{}", quotient, 1))
    return wrapped(
        emit, emit("select.{}", emit("cmp.nz.{}", rest), moved, quotient), _bits(op.result)
    )


@rule(arith.CeilDivUI)
def _unsigned_ceiling(emit: Emitter, op: Op, *values: Value) -> Value:
    left, right = _read_as(emit, "u", op, values)
    quotient = emit("add.{}", emit("div.{}.u", emit("sub.{}", left, 1), right), 1)
    return wrapped(emit, emit("select.{}", emit("cmp.nz.{}", left), quotient, 0), _bits(op.result))


@rule(arith.CmpI)
def _compare(emit: Emitter, op: arith.CmpI, *values: Value) -> Value:
    if op.predicate in ("eq", "ne"):
        return emit(f"cmp.{op.predicate}.{{}}", *values)
    sign, order = op.predicate[0], op.predicate[1:]
    # Sign extension keeps the unsigned order, so only a signed i1 needs work.
    left, right = _read_as(emit, sign.strip("u"), op, values)
    ordered = (left, right) if order in ("lt", "ge") else (right, left)
    less = emit(f"cmp.lt.{{}}.{sign}", *ordered)
    return less if order in ("lt", "gt") else emit("xor.i32", less, 1)


@rule(arith.ExtSI, arith.ExtUI, arith.TruncI, arith.IndexCast, arith.IndexCastUI)
def _cast(emit: Emitter, op: Op, value: Value) -> Value:
    type = element_of(op.result.type)
    if type.bits < _bits(op.operands[0]):
        return wrapped(emit, resized(emit, value, type), type.bits)
    if type.bits == _bits(op.operands[0]):
        return value
    sign = "u" if isinstance(op, arith.ExtUI | arith.IndexCastUI) else "s"
    return resized(emit, _read_as(emit, sign, op, [value])[0], type, sign)


@rule(arith.AddUIExtended)
def _add_with_carry(emit: Emitter, op: Op, left: Value, right: Value) -> list[Value]:
    total = wrapped(emit, emit("add.{}", left, right), _bits(op.operands[0]))
    return [total, emit("cmp.lt.{}.u", total, left)]


@rule(arith.MulSIExtended, arith.MulUIExtended)
def _whole_product(emit: Emitter, op: Op, *values: Value) -> list[Value]:
    type, sign = (
        element_of(op.operands[0].type),
        "s" if isinstance(op, arith.MulSIExtended) else "u",
    )
    left, right = (resized(emit, each, I64, sign) for each in _read_as(emit, sign, op, values))
    low = emit("mul.i64", left, right)
    if type.bits <= 32:
        high = emit("shr.i64.u", low, type.bits)
    else:
        high = _high_word(emit, left, right, sign)
        if type.bits < 64:
            moved = emit("shl.i64", high, 64 - type.bits)
            high = emit("or.i64", moved, emit("shr.i64.u", low, type.bits))
    return [wrapped(emit, resized(emit, half, type), type.bits) for half in (low, high)]


def _high_word(emit: Emitter, left: Value, right: Value, sign: str) -> Value:
    """Return the high word of a 128-bit product, by long multiplication of 32-bit digits."""

    def digits(value: Value) -> tuple[Value, Value]:
        return emit(f"shr.i64.{sign}", value, 32), unsigned(emit, value, 32)

    (a, b), (c, d) = digits(left), digits(right)
    carry, middle = digits(emit("fma.i64", a, d, emit("shr.i64.u", emit("mul.i64", b, d), 32)))
    return emit("add.i64", emit("fma.i64", a, c, carry), digits(emit("fma.i64", b, c, middle))[0])


@rule(math.CountLeadingZeros)
def _leading_zeros(emit: Emitter, op: Op, value: Value) -> Value:
    bits = _bits(op.result)
    count = emit("sub.{}", emit("ctlz.{}", unsigned(emit, value, bits)), _bits(value) - bits)
    return wrapped(emit, count, bits)


@rule(math.CountTrailingZeros)
def _trailing_zeros(emit: Emitter, op: Op, value: Value) -> Value:
    bits = _bits(op.result)
    below = unsigned(emit, emit("and.{}", emit("sub.{}", value, 1), emit("not.{}", value)), bits)
    return wrapped(emit, emit("sub.{}", _bits(value), emit("ctlz.{}", below)), bits)


@rule(math.CountOnes)
def _ones(emit: Emitter, op: Op, value: Value) -> Value:
    """Count the set bits, by adding neighbouring counts of twice the width each time."""
    width, counts = _bits(value), unsigned(emit, value, _bits(op.result))
    for step in (1 << power for power in range(width.bit_length() - 1)):
        mask = ((1 << width) - 1) // ((1 << step) + 1)
        upper = emit("and.{}", emit("shr.{}.u", counts, step), mask)
        counts = emit("add.{}", emit("and.{}", counts, mask), upper)
    return wrapped(emit, counts, _bits(op.result))


@rule(math.IPowI)
def _power(emit: Emitter, op: Op, base: Value, exponent: Value) -> Value:
    bits, square = _bits(op.result), base
    product: Any = 1
    for bit in range(bits):
        is_set = emit("cmp.nz.{}", emit("and.{}", exponent, 1 << bit))
        product = emit("select.{}", is_set, emit("mul.{}", product, square), product)
        square = emit("mul.{}", square, square)
    is_fraction = emit(
        "and.i32", emit("cmp.lt.{}.s", exponent, 0), emit("cmp.ne.{}", emit("abs.{}", base), 1)
    )
    return wrapped(emit, emit("select.{}", is_fraction, 0, product), bits)
