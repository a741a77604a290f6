"""What takes the place of a tensor whose op is cut out: an argument, or its real elements."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from irscope.evaluator import Reference
from irscope.ir.core import Op, Value
from irscope.ir.definition import find_op
from irscope.ir.dialects import flow_tensor, torch, util
from irscope.ir.elements import Array, Elements
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Integer, Tensor
from irscope.support.errors import IrscopeError
from irscope.triage.reduce.program import Program, tensor_of
from irscope.vm.parameters import Parameters

MAX_ELEMENTS = 1 << 28
MAX_OPS = 500_000
_UNKNOWN_SIZE = 8
MAX_SHAPE_LENGTH = 8


def real_values(
    program: Program, arguments: Sequence[Any] | None, parameters: Parameters
) -> dict[Value, Array]:
    """Return what the reference computes for each tensor, as far as it gets."""
    ops = program.top_level
    given = zip(program.function.entry.arguments, arguments or ())
    found = {value: array for value, array in given if isinstance(array, np.ndarray)}
    low, high = 0, len(ops) if arguments is not None else 0
    count = high
    while low < count:
        if (values := _values_of(program, ops[:count], arguments or (), parameters)) is None:
            high = count - 1
        else:
            found, low = found | values, count
        count = (low + high + 1) // 2
    return found


def _values_of(
    program: Program, ops: Sequence[Op], arguments: Sequence[Any], parameters: Parameters
) -> dict[Value, Array] | None:
    wanted = {value: type for op in ops for value in op.results if (type := tensor_of(value.type))}
    if sum(math.prod(size or 1 for size in each.shape) for each in wanted.values()) > MAX_ELEMENTS:
        return None
    copy, twins = program.copy()
    copy.set_results([twins[op].results[v.index] for op in ops for v in op.results if v in wanted])
    for op in reversed(copy.top_level[len(ops) :]):
        Rewriter().erase(op)
    with suppress(IrscopeError, MemoryError):
        reference = Reference(copy.module, parameters=parameters, max_ops=MAX_OPS)
        return dict(zip(wanted, reference.call(copy.entry, arguments)))
    return None


def is_shape(value: Value, array: Array | None) -> bool:
    """Return whether it may be sizes or axes, which compilers need to see as constants."""
    type = tensor_of(value.type)
    is_short = bool(type and type.is_static and type.rank <= 1 and type.count <= MAX_SHAPE_LENGTH)
    is_integer = bool(type and isinstance(type.element, Integer))
    return torch.is_tensor(value.type) and is_short and is_integer and array is not None


def as_constant(rw: Rewriter, value: Value, array: Array | None) -> Value:
    """Return a constant that no compiler can fold, so that its users are still compiled."""
    type = tensor_of(value.type)
    assert type
    rw.origins = ()
    shape = tuple(_UNKNOWN_SIZE if size is None else size for size in type.shape)
    shape = shape if array is None else array.shape
    elements = np.asarray(0 if isinstance(type.element, Integer) else 1) if array is None else array
    if is_shape(value, array):
        return rw(torch.Literal, value=Elements.of(type, elements), type=value.type)
    if torch.is_tensor(value.type) and isinstance(type.element, Integer):
        type = type.with_element(Integer(type.element.bits))
    held = Elements.of(Tensor(shape, type.element), elements)
    if held.is_weights and (elements == elements.flat[0]).all():
        held = Elements.of(held.type, elements.flat[0])
    kind = util.UnfoldableConstant if type.is_static else flow_tensor.DynamicConstant
    made = rw(kind, value=held, type=type)
    if cast := torch.is_tensor(value.type) and find_op("torch_c.from_builtin_tensor"):
        return rw(cast, made, type=value.type)
    return made
