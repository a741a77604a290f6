"""Tensors made from nothing, and copies. Layout, device and memory format change no value."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Dim, MismatchError, Operand, Size
from irscope.compiler.frontends.torch.numbers import Number, converted_number, on_host
from irscope.compiler.frontends.torch.promotion import (
    as_array,
    converted,
    default_type,
    dtype_of,
    result_type,
)
from irscope.compiler.frontends.torch.rules import Call, Function, rule, rules
from irscope.ir.dialects import torch
from irscope.ir.types import F32, I32, I64, Integer, Scalar


def made_type(call: Call, code: int | None, default: Scalar = F32) -> Scalar:
    """Return a result's type. The declared one wins, as it reflects `set_default_dtype`."""
    return call.dtype or dtype_of(code, default)


def filled(call: Call, shape: Sequence[Size], value: Operand, dtype: Scalar) -> Array:
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise MismatchError(f"cannot make a tensor of shape {list(shape)}")
    return tn.broadcast_to(as_array(call.tb, value, dtype), shape)


def _uniform(value: int) -> dict[str, Function]:
    """Return rules for the three ways to give a shape and a type, by the pattern of their names."""
    return {
        "{}": lambda call, shape, code=None, *_: filled(call, shape, value, made_type(call, code)),
        "{}_like": lambda call, x, code=None, *_: filled(
            call, x.shape, value, made_type(call, code, x.dtype)
        ),
        "new_{}": lambda call, x, shape, code=None, *_: filled(
            call, shape, value, made_type(call, code, x.dtype)
        ),
    }


for _name, _value in ("zeros", 0), ("ones", 1), ("empty", 0):
    rules({form.format(_name): f for form, f in _uniform(_value).items()}, takes_call=True)


@rule("arange.start_step", takes_call=True)
def arange(call: Call, start: Any, stop: Any, step: Any = 1, code: Any = None, *_: Any) -> Array:
    tb, dtype = call.tb, made_type(call, code, result_type(start, stop, step))
    if dtype is I64:
        start, stop, step = (converted_number(tb, bound, I64) for bound in (start, stop, step))
    if all(isinstance(bound, int | Dim) for bound in (start, stop, step)):
        backward = isinstance(step, int) and step < 0
        count = tn.ceil_div(start - stop, -step) if backward else tn.ceil_div(stop - start, step)
        inner: Scalar = I64
    else:
        steps = on_host(tb, lambda a, b, c: tn.ceil((b - a) / c), start, stop, step, floats=True)
        count, inner = converted_number(tb, steps, I64), tn.widened(dtype)  # type: ignore[assignment]
        if isinstance(count, int) and all(isinstance(n, int | float) for n in (start, step)):
            return _rounded_once(call, start + step * np.arange(count), dtype)
    first, stride = as_array(tb, start, inner), as_array(tb, step, inner)

    def element(at: Array) -> Array:
        offset = at.astype(inner) if stride.literal == 1 else at.astype(inner) * stride
        return (offset if first.literal == 0 else first + offset).astype(dtype)

    return tn.generate(tb, [tn.larger(count, 0)], element)


def _rounded_once(call: Call, doubles: Any, dtype: Scalar) -> Array:
    return call.tb.constant(np.trunc(doubles) if isinstance(dtype, Integer) else doubles, dtype)


@rule("linspace linspace.Tensor_Tensor|Tensor_Scalar|Scalar_Tensor", takes_call=True)
def linspace(call: Call, start: Any, stop: Any, count: Size, code: Any = None, *_: Any) -> Array:
    tb, dtype = call.tb, made_type(call, code)
    if isinstance(count, int) and all(isinstance(n, int | float) for n in (start, stop)):
        ends = [math.trunc(n) if isinstance(dtype, Integer) else n for n in (start, stop)]
        return _rounded_once(call, np.linspace(ends[0], ends[1], count), dtype)
    inner = F32 if isinstance(dtype, Integer) else tn.widened(dtype)
    first, last = (as_array(tb, n, dtype).astype(inner) for n in (start, stop))
    at, step = tn.iota(tb, count, inner), (last - first) / tn.larger(count - 1, 1)
    is_early = at < tn.larger(count // 2, 1)
    return tn.where(is_early, first + step * at, last - step * (count - 1 - at)).astype(dtype)


@rule("logspace", takes_call=True)
def logspace(
    call: Call, start: Any, stop: Any, count: int, base: float, code: Any, *_: Any
) -> Array:
    return _rounded_once(call, np.logspace(start, stop, count, base=base), made_type(call, code))


@rule("eye.m", takes_call=True)
def eye(call: Call, rows: Size, columns: Size, code: int | None = None, *_: Any) -> Array:
    return tn.generate(call.tb, [rows, columns], tn.equal).astype(made_type(call, code))


@rule("one_hot")
def one_hot(x: Array, classes: Size = -1) -> Array:
    if classes == -1:
        classes = tn.to_size(tn.reduce_max(x), natural=True) + 1
    tn.require_in_range(x, classes)
    return tn.equal(tn.expand_dims(x, -1), tn.iota(x.builder, classes, x.dtype)).astype(I64)


def _triangle(upper: bool) -> Function:
    def apply(x: Array, diagonal: Size = 0) -> Array:
        offset = tn.positions(x, -1, I32) - tn.positions(x, -2, I32)
        least, greatest = tn.finite_range(I32)
        diagonal = tn.smaller(tn.larger(diagonal, int(least)), int(greatest))
        return tn.where(offset >= diagonal if upper else offset <= diagonal, x, 0)

    return apply


def _triangle_indices(indices: Function) -> Function:
    return lambda call, rows, columns, diagonal, code, *_: call.tb.constant(
        np.array(indices(rows, diagonal, columns)), made_type(call, code, I64)
    )


def _cosine_window(*weights: float) -> Function:
    def window(call: Call, size: int, periodic: bool, code: int | None, *_: Any) -> Array:
        turns = 2 * np.pi * np.arange(size) / max(size - (not periodic), 1)
        values = sum(weight * np.cos(n * turns) for n, weight in enumerate(weights))
        return _rounded_once(call, values if size != 1 else np.ones(1), made_type(call, code))

    return window


for _name, _weights in ("hann", (0.5, -0.5)), ("hamming", (0.54, -0.46)):
    _window = _cosine_window(*_weights)
    rule(f"{_name}_window.periodic", takes_call=True)(_window)
    rule(f"{_name}_window", takes_call=True)(
        lambda call, size, *rest, window=_window: window(call, size, True, *rest)
    )


@rule("kaiser_window.beta", takes_call=True)
def kaiser_window(call: Call, size: int, periodic: bool, beta: float, code: Any, *_: Any) -> Array:
    values = np.kaiser(size + periodic, beta)[:size] if size != 1 else np.ones(1)
    return _rounded_once(call, values, made_type(call, code))


@rule("fill_diagonal")
def fill_diagonal(x: Array, value: Operand, wraps: bool = False) -> Array:
    first, *others = (tn.positions(x, axis, I32) for axis in range(x.rank))
    first = first % (x.shape[1] + 1) if wraps and x.rank == 2 else first
    for at in others:
        first = tn.where(tn.equal(first, at), first, -1)
    return tn.where(first >= 0, as_array(x.builder, value, x.dtype), x)


@rule("torch::vtensor.literal torch::tensor.literal", takes_call=True)
def literal(call: Call) -> Array:
    assert isinstance(call.op, torch.Literal | torch.MutableLiteral)
    return call.tb.constant(call.op.value)


@rule("tensor tensor.int|float|bool", takes_call=True)
def tensor(call: Call, data: Number | list[Any], code: int | None = None, *_: Any) -> Array:
    if isinstance(data, list) and data:
        return tn.stack([tensor(call, item, code) for item in data])
    if isinstance(data, list):
        return call.tb.full([0], 0, made_type(call, code))
    return as_array(call.tb, data, made_type(call, code, default_type(data)))


rules(
    {
        "arange": lambda call, stop, *rest: arange(call, 0, stop, 1, *rest),
        "arange.start": lambda call, start, stop, *rest: arange(call, start, stop, 1, *rest),
        "prims::iota": lambda call, count, start, step, code, *_: arange(
            call, start, start + count * step, step, code
        ),
        "empty.memory_format _efficientzerotensor": _uniform(0)["{}"],
        "empty_strided empty_permuted": lambda call, shape, strides, code, *_: filled(
            call, shape, 0, made_type(call, code)
        ),
        "new_empty_strided": lambda call, x, shape, strides, code, *_: filled(
            call, shape, 0, made_type(call, code, x.dtype)
        ),
        "full": lambda call, shape, value, code=None, *_: filled(
            call, shape, value, made_type(call, code, default_type(value))
        ),
        "full_like": lambda call, x, value, code=None, *_: filled(
            call, x.shape, value, made_type(call, code, x.dtype)
        ),
        "new_full": lambda call, x, shape, value, code=None, *_: filled(
            call, shape, value, made_type(call, code, x.dtype)
        ),
        "fill.Scalar|Tensor": lambda call, x, value: filled(call, x.shape, value, x.dtype),
        "zero": lambda call, x: filled(call, x.shape, 0, x.dtype),
        "scalar_tensor": lambda call, value, code, *_: filled(
            call, (), value, made_type(call, code)
        ),
        "prim::NumToTensor.Scalar|bool": tensor,
        "eye": lambda call, size, *rest: eye(call, size, size, *rest),
        "tril_indices": _triangle_indices(np.tril_indices),
        "triu_indices": _triangle_indices(np.triu_indices),
    },
    takes_call=True,
)


@rule("copy")
def copy(target: Array, source: Array, non_blocking: bool = False) -> Array:
    spare = range(max(source.rank - target.rank, 0))
    return tn.broadcast_to(tn.squeeze(source, spare).astype(target.dtype), target.shape)


rules(
    {
        "clone contiguous alias detach lift lift_fresh positive resolve_conj resolve_neg cpu cuda"
        " prims::view_of prims::device_put _lazy_clone pin_memory requires_grad": lambda x, *_: x,
        "_to_copy to.dtype|dtype_layout prims::convert_element_type": lambda x, code, *_: converted(
            x, code
        ),
        "to.device|prim_Device": lambda x, device, code, *_: converted(x, code),
        "to.other type_as": lambda x, other, *_: x.astype(other.dtype),
        "_cast_Float": lambda x, *_: x.astype(F32),
        "_cast_Long": lambda x, *_: x.astype(I64),
        "_shape_as_tensor": lambda x: x.builder.table(x.shape, I64),
        "tril": _triangle(upper=False),
        "triu": _triangle(upper=True),
    }
)
