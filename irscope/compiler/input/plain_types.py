"""Leaves only signless integers and floats. Signatures remember what callers see."""

import numpy as np

from irscope.compiler.input.complex_numbers import PAIR, check_complex_uses, lower_complex_ops
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.attributes import Dictionary, Number
from irscope.ir.core import Value
from irscope.ir.dialects import builtin, func, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Elements
from irscope.ir.numbers import numpy_type
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I64, FunctionType, Integer, Shaped, Type, element_of, like


class SimplifyTypes(Pass, name="simplify-types"):
    """Make `si` and `ui` types signless, and hold each `complex<f32>` in the bits of an i64."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        check_complex_uses(module)
        for value in values_in(module):
            if value.type is not (plain := _plain(value.type)):
                rw.retype(value, plain)
        retyped = bool(rw.changes)
        for op in module.walk() if retyped else module.body.ops:
            if isinstance(op, func.Function):
                _retype_function(op, rw)
            elif isinstance(op, util.Global) and retyped:
                op.attributes["type"] = _plain(op.type)
                rw.update(op, initial_value=_constant(op.initial_value))
            elif "value" in op.attributes and retyped:
                op.attributes["value"] = _constant(op.attributes["value"])
        lower_complex_ops(module, rw)
        for cast in module.walk(builtin.UnrealizedCast):
            if [value.type for value in cast.inputs] == [value.type for value in cast.outputs]:
                rw.replace(cast, cast.inputs)


def values_in(module: Module) -> list[Value]:
    values = []
    for op in module.walk():
        values += op.results
        for region in op.regions:
            values += [value for block in region.blocks for value in block.arguments]
    return values


def _retype_function(op: func.Function, rw: Rewriter) -> None:
    """Make a signature signless. IREE may have done so, and noted the caller's types."""
    inputs, results = op.signature.inputs, op.signature.results
    seen = FunctionType(
        _noted(inputs, op.argument_attributes), _noted(results, op.result_attributes)
    )
    plain = FunctionType(tuple(map(_plain, inputs)), tuple(map(_plain, results)))
    if seen is not plain:
        op.attributes.setdefault("irscope.signature", seen)
        rw.update(op, signature=plain)


def _noted(types: tuple[Type, ...], notes: tuple[Dictionary, ...]) -> tuple[Type, ...]:
    noted = [each.get("iree.abi.encoding") for each in notes] or types
    return tuple(
        note if isinstance(note, Type) and _plain(note) is type else type
        for type, note in zip(types, noted)
    )


def _plain(type: Type) -> Type:
    element = type.element if isinstance(type, Shaped) else type
    if isinstance(element, Integer) and element.sign:
        return like(type, Integer(element.bits))
    return like(type, I64) if element is PAIR else type


def _constant(held: object) -> object:
    if not isinstance(held, Number | Elements) or _plain(held.type) is held.type:
        return held
    element = element_of(_plain(held.type))
    if isinstance(held, Number):
        return Number(held.value, element)
    type, dtype = held.type.with_element(element), numpy_type(element)
    if held.is_splat:
        return Elements.of(type, np.array(held.array.flat[:1]).view(dtype))
    return Elements(type, lambda: held.read().view(dtype), held.name)
