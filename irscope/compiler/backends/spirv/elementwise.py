"""One lane of an op that treats each element alone."""

from typing import NoReturn

from irscope.compiler.backends.spirv import floats
from irscope.compiler.backends.spirv.assembler import Id
from irscope.compiler.backends.spirv.code import Code
from irscope.compiler.backends.spirv.integers import LOGICAL, ON_SIGNED, ON_UNSIGNED, Integers
from irscope.ir.core import Op
from irscope.ir.dialects import arith
from irscope.ir.types import F16, F32, F64, I1, Integer, Scalar

_SIGN_EXTENDING = (arith.ExtSI, arith.IndexCast, arith.SIToFP)


def unsupported(op: Op, type: Scalar | None = None) -> NoReturn:
    problem = f"on {type} has no form in SPIR-V" if type else "has no form in SPIR-V"
    op.fail(problem, "a pass that rewrites it may have been skipped")


def compute(code: Code, op: Op, inputs: list[Id], source: Scalar, made: Scalar) -> list[Id]:
    """Return the results, given the element types of the op's last operand and first result."""
    if isinstance(op, arith.Select):
        return [code.select(*inputs)]
    if isinstance(op, arith.Cast):
        return [_cast(code, op, inputs[0], source, made)]
    if isinstance(source, Integer):
        return _on_integers(Integers(code, source.bits), op, inputs)
    if source in (F32, F64):
        if isinstance(op, arith.CmpF):
            return [floats.compare(code, op.predicate, *inputs)]
        if rule := floats.ON_FLOATS.get(type(op)):
            return [rule(code, *inputs)]
    unsupported(op, source)


def combine(code: Code, kind: type[Op], inputs: list[Id], type: Scalar) -> list[Id]:
    """Apply one of the ops that reductions are made of."""
    if isinstance(type, Integer):
        return _by_table(Integers(code, type.bits), kind, inputs)
    return [floats.ON_FLOATS[kind](code, *inputs)]


def _by_table(integers: Integers, kind: type[Op], inputs: list[Id]) -> list[Id]:
    if integers.bits == I1.bits and kind in LOGICAL:
        return [integers.code.op(LOGICAL[kind], *inputs)]
    for rules, read in (ON_UNSIGNED, integers.unsigned), (ON_SIGNED, integers.signed):
        if kind in rules:
            return [integers.wrap(rules[kind](integers, *map(read, inputs)))]
    return []


def _on_integers(integers: Integers, op: Op, inputs: list[Id]) -> list[Id]:
    kind = type(op)
    if results := _by_table(integers, kind, inputs):
        return results
    match op:
        case arith.CmpI():
            return [integers.compare(op.predicate, *inputs)]
        case arith.AddUIExtended():
            return integers.add_with_carry(*inputs)
        case arith.Widening():
            return integers.multiply_extended(*inputs, is_signed=kind is arith.MulSIExtended)
    unsupported(op, Integer(integers.bits))


def _cast(code: Code, op: arith.Cast, value: Id, source: Scalar, made: Scalar) -> Id:
    holder = code.holder(made)
    if isinstance(op, arith.Bitcast):
        return code.cast("Bitcast", value, holder)
    if source is F16:
        value, source = floats.widen_half(code, value), F32
    if (source, made) == (F32, F16):
        return floats.round_to_half(code, value)
    for type in (source, made):
        if not isinstance(type, Integer) and type not in (F32, F64):
            unsupported(op, type)
    if isinstance(source, Integer):
        integers, is_signed = Integers(code, source.bits), isinstance(op, _SIGN_EXTENDING)
        value = integers.signed(value) if is_signed else integers.unsigned(value)
        if not isinstance(made, Integer):
            return code.value("ConvertSToF" if is_signed else "ConvertUToF", holder, value)
        result = Integers(code, made.bits)
        if is_signed and code.width(result.type) > code.width(value.type):
            # lavapipe 22.3 gets the order of a constant and an OpSConvert's result wrong.
            value = code.join([value, code.op("ShiftRightArithmetic", value, 31)], result.type)
        return result.wrap(value)
    if isinstance(made, Integer):
        result = Integers(code, made.bits)
        name = "ConvertFToS" if isinstance(op, arith.FPToSI) else "ConvertFToU"
        return result.wrap(code.value(name, result.type, value))
    return code.cast("FConvert", value, holder)
