"""Ops on types narrower than a byte, whose elements take a byte each in our buffers."""

from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.sizes import conform, divide, multiply, reshape, sizes_of
from irscope.compiler.input.named_ops import convert
from irscope.ir.affine import affine
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow_tensor
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, F64, FLOATS, I32, Integer, Scalar, element_of, like

BIT_OPS = PatternSet()

_EXPONENT = FLOATS["f8E8M0FNU"]


def _bits(rw: Rewriter, value: Value, wanted: Scalar) -> Value:
    """Return the low bits of `value`, or all of them with zeros above, as a `wanted`."""
    given = Integer(element_of(value.type).bits)
    value = value if value.type is given else rw(arith.Bitcast, value, type=given)
    value = convert(rw, value, Integer(wanted.bits), unsigned=True)
    return value if value.type is wanted else rw(arith.Bitcast, value, type=wanted)


@BIT_OPS.pattern
def repack_bits(op: flow_tensor.Reshape, rw: Rewriter) -> Value | None:
    """Lower a bitcast between widths. The first narrow element is in the lowest bits."""
    source, made = op.source.tensor, op.output.tensor
    narrow, wide = sorted((source.element.bits, made.element.bits))
    same_count = source.is_static and made.is_static and source.count == made.count
    if narrow >= 8 or narrow == wide or same_count:
        return None
    if wide % narrow:
        op.fail(f"cannot cut {wide} bits into elements of {narrow}")
    ratio, holder = wide // narrow, Integer(max(wide, I32.bits))
    count = multiply(rw, 1, *sizes_of(rw, op.source))
    if source.element.bits == wide:
        flat = reshape(rw, op.source, [count])
        with GenericBuilder(rw, [count, ratio]) as generic:
            shift = convert(rw, generic.index(generic.loops[1] * narrow), holder)
            word = _bits(rw, generic.load(flat, generic.loops[:1]), holder)
            generic.store(_bits(rw, rw(arith.ShRUI, word, shift), made.element))
    else:
        count = divide(rw, count, ratio)
        rows = reshape(rw, op.source, [count, ratio])
        with GenericBuilder(rw, [count]) as generic:
            word = rw.constant(0, holder)
            for place in range(ratio):
                part = _bits(rw, generic.load(rows, (generic.loops[0], affine(place))), holder)
                word = rw(
                    arith.OrI, word, rw(arith.ShLI, part, rw.constant(place * narrow, holder))
                )
            generic.store(_bits(rw, word, made.element))
    return conform(rw, generic.result, made, op.sizes)


@BIT_OPS.pattern
def expand_scaling(op: arith.Scaling, rw: Rewriter) -> Value:
    """Lower a scaling cast, in which only the scale's exponent counts."""
    wide = F64 if F64 in map(element_of, (op.input.type, op.output.type)) else F32

    def cast(value: Value, element: Scalar) -> Value:
        given = element_of(value.type)
        kind = arith.ExtF if given.bits < element.bits else arith.TruncF
        return value if given is element else rw(kind, value, type=like(value.type, element))

    scale = op.scale
    if element_of(scale.type) is not _EXPONENT:
        exponent = like(scale.type, _EXPONENT)
        scale = rw(arith.TruncF, cast(scale, wide), type=exponent, rounding="toward_zero")
    kind: type[Op] = arith.MulF if isinstance(op, arith.ScalingExtF) else arith.DivF
    return cast(rw(kind, cast(op.input, wide), cast(scale, wide)), element_of(op.output.type))
