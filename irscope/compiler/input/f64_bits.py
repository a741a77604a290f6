"""Converts tensors of f64 to and from f32 with integer ops alone, for targets that have no f64."""

from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.sizes import as_value, conform, sizes_of
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, F64, I32, I64, Scalar

_SIGN = -(1 << 31)
_BIAS_GAP = 1023 - 127


def _as(rw: Rewriter, tensor: Value, element: Scalar) -> Value:
    sizes = sizes_of(rw, tensor)
    dynamic = [as_value(rw, sizes[axis]) for axis in tensor.tensor.dynamic_axes]
    return rw(flow.Reshape, tensor, dynamic, type=tensor.tensor.with_element(element))


def _with(rw: Rewriter, kind: type[Op], value: Value, number: int, **fields: str) -> Value:
    return rw(kind, value, rw.constant(number, value.type), **fields)


def narrowed(rw: Rewriter, tensor: Value) -> Value:
    """Return f64 bits as f32, rounded to nearest. A subnormal result becomes zero."""
    bits = _as(rw, tensor, I64)
    with GenericBuilder(rw, sizes_of(rw, tensor)) as generic:
        word = generic.load(bits, generic.loops)
        size = _with(rw, arith.AndI, word, (1 << 63) - 1)
        is_odd = _with(rw, arith.AndI, _with(rw, arith.ShRUI, size, 29), 1)
        rounded = rw(arith.AddI, _with(rw, arith.AddI, size, (1 << 28) - 1), is_odd)
        moved = _with(rw, arith.SubI, _with(rw, arith.ShRUI, rounded, 29), _BIAS_GAP << 23)
        is_tiny = _with(rw, arith.CmpI, moved, 1 << 23, predicate="slt")
        is_nan = _with(rw, arith.CmpI, size, 0x7FF << 52, predicate="ugt")
        single = rw(arith.TruncI, _with(rw, arith.MinSI, moved, 0xFF << 23), type=I32)
        single = rw(arith.Select, is_tiny, rw.constant(0, I32), single)
        single = rw(arith.Select, is_nan, rw.constant(0x1FF << 22, I32), single)
        sign = _with(
            rw, arith.AndI, rw(arith.TruncI, _with(rw, arith.ShRUI, word, 32), type=I32), _SIGN
        )
        generic.store(rw(arith.Bitcast, rw(arith.OrI, single, sign), type=F32))
    return conform(rw, generic.result, tensor.tensor.with_element(F32))


def widened(rw: Rewriter, tensor: Value) -> Value:
    """Return f32 as f64 bits, exactly but that a subnormal number becomes zero."""
    with GenericBuilder(rw, sizes_of(rw, tensor)) as generic:
        word = rw(
            arith.ExtUI, rw(arith.Bitcast, generic.load(tensor, generic.loops), type=I32), type=I64
        )
        size = _with(rw, arith.AndI, word, (1 << 31) - 1)
        moved = _with(rw, arith.ShLI, _with(rw, arith.AddI, size, _BIAS_GAP << 23), 29)
        is_tiny = _with(rw, arith.CmpI, size, 1 << 23, predicate="ult")
        is_finite = _with(rw, arith.CmpI, size, 0xFF << 23, predicate="ult")
        double = rw(arith.Select, is_finite, moved, _with(rw, arith.OrI, moved, 0x7FF << 52))
        double = rw(arith.Select, is_tiny, rw.constant(0, I64), double)
        generic.store(rw(arith.OrI, double, _with(rw, arith.ShLI, rw(arith.XOrI, word, size), 32)))
    return _as(rw, conform(rw, generic.result, tensor.tensor.with_element(I64)), F64)
