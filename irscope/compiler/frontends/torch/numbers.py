"""Python's own values within a program: ints, floats, bools, lists, and what tensors tell."""

import operator
from functools import reduce
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Dim, MismatchError, Size, TensorBuilder
from irscope.compiler.frontends.torch.promotion import DTYPES, Computed, as_array, default_type
from irscope.compiler.frontends.torch.rules import Call, Function, rule, rules
from irscope.ir.core import Value
from irscope.ir.dialects import torch
from irscope.ir.types import F64, I1, I64, Float, Scalar

Number = bool | int | float | Dim | Computed


def as_number(x: Array) -> Number:
    """Return the one element of `x`, which the host reads back unless it has it."""
    if x.is_complex:
        raise MismatchError("needs a real number")
    if x.is_integer and x.dtype is not I1:
        return tn.to_size(x)
    scalar = tn.read_back(x)
    if scalar.literal is None:
        return Computed.of(scalar)
    return float(scalar.literal) if x.is_float else bool(scalar.literal)


def converted_number(tb: TensorBuilder, number: Any, dtype: Scalar) -> Number:
    """Convert a number as `int`, `float` or `bool` does."""
    if isinstance(number, Dim) and dtype is I64:
        return number
    if isinstance(number, Array | Dim):
        scalar = tn.read_back(number) if isinstance(number, Array) else tb.scalar(number, I64)
        with tb.scalar_code():
            return as_number(scalar.astype(dtype))
    return bool(number) if dtype is I1 else int(number) if dtype is I64 else float(number)


def on_host(tb: TensorBuilder, formula: Function, *numbers: Number, floats: bool = False) -> Any:
    """Apply a function of scalars to numbers, in Python's precision."""
    floats = floats or any(isinstance(default_type(number), Float) for number in numbers)
    scalars = [as_array(tb, number, F64 if floats else I64) for number in numbers]
    with tb.scalar_code():
        return as_number(formula(*scalars))


def _arithmetic(table: dict[str, Function], *, floats: bool = False, sizes: bool = False) -> None:
    """Register rules on numbers. With `sizes`, ints pass as they are, and so stay known."""

    def on_numbers(formula: Function) -> Function:
        def apply(call: Call, *numbers: Any) -> Any:
            if sizes and all(isinstance(number, int | Dim) for number in numbers):
                return formula(*numbers)
            return on_host(call.tb, formula, *numbers, floats=floats)

        return apply

    rules({names: on_numbers(formula) for names, formula in table.items()}, takes_call=True)


_MIXED = "int|float|float_int|int_float"
_arithmetic(
    {
        f"add add.{_MIXED}": operator.add,
        f"sub sub.{_MIXED}": operator.sub,
        f"mul mul.{_MIXED}": operator.mul,
        f"floordiv floordiv.{_MIXED}": operator.floordiv,
        # The importer writes Python's `%` as `fmod.int`.
        f"remainder.{_MIXED} fmod.int|float": operator.mod,
        "neg.int|float|Scalar": operator.neg,
    },
    sizes=True,
)
_arithmetic(
    {
        f"eq eq.{_MIXED}|bool": tn.equal,
        f"ne ne.{_MIXED}|bool": tn.not_equal,
        f"lt lt.{_MIXED}": operator.lt,
        f"le le.{_MIXED}": operator.le,
        f"gt gt.{_MIXED}": operator.gt,
        f"ge ge.{_MIXED}": operator.ge,
        f"prim::max.{_MIXED} sym_max": tn.maximum,
        f"prim::min.{_MIXED} sym_min": tn.minimum,
        "prim::abs.int|float|Scalar": abs,
        "ceil.int|float|Scalar": tn.ceil,
        "floor.int|float|Scalar": tn.floor,
        "round.int|float|Scalar": tn.round_even,
        "__not__ sym_not": lambda x: tn.equal(x, 0),
        "__and__.bool|int": operator.and_,
        "__or__.bool|int": operator.or_,
        "__xor__.bool|int": operator.xor,
        "pow.int_to_int": tn.power,
    }
)
_arithmetic(
    {
        "div div.int|float": operator.truediv,
        f"pow.{_MIXED}": tn.power,
        "sqrt.int|float": tn.sqrt,
        "log.int|float": tn.log,
        "exp.int|float": tn.exp,
    },
    floats=True,
)


def _folded(formula: Function, start: Any = None) -> Function:
    def fold(call: Call, numbers: list[Number]) -> Any:
        first = [] if start is None else [start]
        return reduce(lambda a, b: on_host(call.tb, formula, a, b), [*first, *numbers])

    return fold


def _lists_equal(call: Call, first: list[Size], second: list[Size]) -> Any:
    if len(first) != len(second):
        return False
    pairs = [on_host(call.tb, tn.equal, a, b) for a, b in zip(first, second)]
    return _folded(operator.and_, True)(call, pairs)


def _contains(call: Call, items: list[Size], wanted: Size) -> Any:
    return _folded(operator.or_, False)(
        call, [on_host(call.tb, tn.equal, n, wanted) for n in items]
    )


def _from_builtin(call: Call, x: Value | Array) -> Array:
    return call.tb.wrap(x) if isinstance(x, Value) else x


def _constant(call: Call) -> Any:
    assert isinstance(call.op, torch.Constant)
    return call.op.value


rules(
    {
        "torch::constant.int|float|bool|number|str|device|none": _constant,
        "torch_c::from_i1 torch_c::from_i64 torch_c::from_f64": _from_builtin,
        "torch_c::to_i1": lambda call, number: as_array(call.tb, number, I1),
        "torch_c::to_i64": lambda call, number: as_array(call.tb, number, I64),
        "torch_c::to_f64": lambda call, number: as_array(call.tb, number, F64),
        "prim::max.self_int": _folded(tn.maximum),
        "prim::min.self_int": _folded(tn.minimum),
        "any.bool": _folded(operator.or_, False),
        "all.bool": _folded(operator.and_, True),
        "eq.int_list": _lists_equal,
        "ne.int_list": lambda call, a, b: on_host(call.tb, tn.equal, _lists_equal(call, a, b), 0),
        "__contains__.int_list": _contains,
    },
    takes_call=True,
)


def strides(x: Array) -> list[Size]:
    """Return the strides of a row-major tensor, which every tensor here is."""
    return [tn.product(x.shape[axis + 1 :]) for axis in range(x.rank)]


@rule("append.t")
def append(items: list[Any], item: Any) -> list[Any]:
    items.append(item)
    return items


@rule("_set_item.t")
def set_item(items: list[Any], position: int, item: Any) -> list[Any]:
    items[position] = item
    return items


rules(
    {
        # The declared type of the result is what converts these.
        "Int.Scalar|Tensor|bool|float IntImplicit Float.Scalar|Tensor|bool|int FloatImplicit"
        " Bool.Tensor|float|int is_nonzero sym_float sym_int": lambda number: number,
        "torch::derefine prim::unchecked_cast torch::tensor_static_info_cast": lambda x: x,
        "torch_c::from_builtin_tensor torch_c::to_builtin_tensor": lambda x: x,
        "item _local_scalar_dense ScalarImplicit": as_number,
        "size sym_size": lambda x: list(x.shape),
        "size.int sym_size.int": lambda x, axis: x.shape[x.axis(axis)],
        "stride sym_stride": strides,
        "stride.int sym_stride.int": lambda x, axis: strides(x)[x.axis(axis)],
        "storage_offset sym_storage_offset prim::layout": lambda x: 0,
        "is_contiguous sym_is_contiguous": lambda x, memory_format=0: memory_format == 0,
        "numel sym_numel": lambda x: x.count,
        "dim": lambda x: x.rank,
        "len.Tensor": lambda x: x.shape[0],
        "is_floating_point": lambda x: x.is_float,
        "prim::dtype": lambda x: next(code for code in DTYPES if DTYPES[code] is x.dtype),
        "prim::device": lambda x: "cpu",
        "prim::ListConstruct prim::TupleConstruct": lambda *items: list(items),
        "prim::ListUnpack prim::TupleUnpack": tuple,
        "__getitem__.t prim::TupleIndex": operator.getitem,
        "len.t|str": len,
        "list.t": list,
        "add.t|str": operator.add,
        "mul.left_t": operator.mul,
        "insert.t": lambda items, position, item: items.insert(position, item),
        "slice.t": lambda items, start, stop, step: items[start:stop:step],
        "eq.str|device": operator.eq,
        "ne.str": operator.ne,
        "__is__": operator.is_,
        "__isnot__": operator.is_not,
        "__range_length": lambda start, stop, step: tn.larger(-((start - stop) // step), 0),
        "__derive_index": lambda index, start, step: start + index * step,
    }
)
