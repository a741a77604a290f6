"""Shapes, slices and padding."""

from collections.abc import Sequence

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Size
from irscope.compiler.frontends.stablehlo.translator import HloTranslator, dtype_of, rule, shape_of
from irscope.ir.core import Op
from irscope.ir.dialects.stablehlo import movement as hlo
from irscope.ir.types import I32, INDEX


@rule(hlo.Iota, hlo.DynamicIota)
def iota(tr: HloTranslator, op: hlo.Iota, sizes: Array | None = None) -> Array:
    dtype = dtype_of(op.result)
    return tn.positions(tr.full(shape_of(op.result, sizes), 0, dtype), op.axis, dtype)


@rule(hlo.Broadcast)
def broadcast(tr: HloTranslator, op: hlo.Broadcast, x: Array) -> Array:
    return tn.broadcast_to(x, [*op.sizes, *x.shape])


@rule(hlo.BroadcastInDim)
def broadcast_in_dim(tr: HloTranslator, op: hlo.BroadcastInDim, x: Array) -> Array:
    given = dict(zip(op.axes, x.shape))
    shape = [given[n] if size is None else size for n, size in enumerate(op.result.tensor.shape)]
    return tn.broadcast_in_dim(x, shape, op.axes)


@rule(hlo.DynamicBroadcastInDim)
def dynamic_broadcast_in_dim(
    tr: HloTranslator, op: hlo.DynamicBroadcastInDim, x: Array, sizes: Array
) -> Array:
    shape = shape_of(op.result, sizes)
    # JAX decides what broadcasts when it traces, so none of its symbolic sizes stretches.
    if not tr.module.attributes.get("jax.uses_shape_polymorphism"):
        kept = [size == 1 or n in op.unstretched for n, size in enumerate(x.shape)]
        x = tn.stretch(
            x, [n if keeps else shape[to] for n, keeps, to in zip(x.shape, kept, op.axes)]
        )
    return tn.broadcast_in_dim(x, shape, op.axes)


@rule(hlo.Reshape, hlo.DynamicReshape)
def reshape(tr: HloTranslator, op: Op, x: Array, sizes: Array | None = None) -> Array:
    if sizes is None and op.result.tensor.shape.count(None) == 1:
        return tn.reshape(x, [-1 if size is None else size for size in op.result.tensor.shape])
    return tn.reshape(x, shape_of(op.result, sizes))


@rule(hlo.Transpose)
def transpose(tr: HloTranslator, op: hlo.Transpose, x: Array) -> Array:
    return tn.transpose(x, op.permutation)


@rule(hlo.Reverse)
def reverse(tr: HloTranslator, op: hlo.Reverse, x: Array) -> Array:
    return tn.flip(x, op.axes)


@rule(hlo.Concatenate)
def concatenate(tr: HloTranslator, op: hlo.Concatenate, *arrays: Array) -> Array:
    return tn.concatenate(arrays, op.axis)


@rule(hlo.GetDimensionSize)
def get_dimension_size(tr: HloTranslator, op: hlo.GetDimensionSize, x: Array) -> Array:
    return tr.scalar(x.shape[x.axis(op.axis)], I32)


@rule(hlo.SetDimensionSize)
def set_dimension_size(tr: HloTranslator, op: hlo.SetDimensionSize, x: Array, size: Array) -> Array:
    return tn.narrow(x, op.axis, 0, tn.smaller(tn.to_size(size, natural=True), x.shape[op.axis]))


@rule(hlo.Slice)
def static_slice(tr: HloTranslator, op: hlo.Slice, x: Array) -> Array:
    return _between(x, op.starts, op.limits, op.strides)


@rule(hlo.RealDynamicSlice)
def real_dynamic_slice(tr: HloTranslator, op: Op, x: Array, *bounds: Array) -> Array:
    starts, limits = tn.to_sizes(bounds[0]), tn.to_sizes(bounds[1])
    strides = tn.to_sizes(bounds[2], natural=True)
    spans = (tn.ceil_div(b - a, step) for a, b, step in zip(starts, limits, strides))
    sizes = [span if n is None else n for n, span in zip(op.result.tensor.shape, spans)]
    # As in `dynamic_slice`, which JAX spells this way when a size is symbolic.
    lasts = (n - (size - 1) * step - 1 for n, size, step in zip(x.shape, sizes, strides))
    firsts = [tn.larger(tn.smaller(*pair), 0) for pair in zip(starts, lasts)]
    return tn.window(x, firsts, sizes, strides)


def _between(
    x: Array, starts: Sequence[Size], limits: Sequence[Size], strides: Sequence[Size]
) -> Array:
    sizes = [tn.ceil_div(b - a, step) for a, b, step in zip(starts, limits, strides, strict=True)]
    return tn.window(x, starts, sizes, strides)


def _clamped(starts: Sequence[Array], x: Array, sizes: Sequence[Size]) -> list[Array]:
    """In scalar code, return where a window begins once it is moved to lie within `x`."""
    rows = zip(starts, x.shape, sizes, strict=True)
    return [
        tn.in_range(start.at(), whole - size + 1, "clamp")
        if whole != size
        else x.builder.scalar(0, INDEX)
        for start, whole, size in rows
    ]


def _on_host(starts: Sequence[Array], x: Array, sizes: Sequence[Size]) -> list[Size] | None:
    """Return the clamped starts, or None if one is on the device, for a kernel to read."""
    if any(start.in_tensor and whole != size for start, whole, size in zip(starts, x.shape, sizes)):
        return None
    with x.builder.scalar_code():
        return [tn.to_size(start, natural=True) for start in _clamped(starts, x, sizes)]


@rule(hlo.DynamicSlice)
def dynamic_slice(tr: HloTranslator, op: hlo.DynamicSlice, x: Array, *starts: Array) -> Array:
    if (known := _on_host(starts, x, op.sizes)) is not None:
        return tn.window(x, known, op.sizes)

    def source(*at: Array) -> Array:
        return x.at(*(start + i for start, i in zip(_clamped(starts, x, op.sizes), at)))

    return tn.generate(tr, op.sizes, source)


@rule(hlo.DynamicUpdateSlice)
def dynamic_update_slice(tr: HloTranslator, op: Op, x: Array, part: Array, *starts: Array) -> Array:
    if (known := _on_host(starts, x, part.shape)) is not None:
        return tn.update(x, part, known)

    def write(target: tn.Buffer) -> None:
        with tn.grid(tr, part.shape) as at:
            target[[a + i for a, i in zip(_clamped(starts, x, part.shape), at)]] = part.at(*at)

    return tn.looped("update", [x], write)[0]


@rule(hlo.Pad)
def pad(tr: HloTranslator, op: hlo.Pad, x: Array, value: Array) -> Array:
    return tn.pad(x, op.low, op.high, value, op.interior)


@rule(hlo.DynamicPad)
def dynamic_pad(
    tr: HloTranslator, op: Op, x: Array, value: Array, low: Array, high: Array, interior: Array
) -> Array:
    return tn.pad(
        x, tn.to_sizes(low), tn.to_sizes(high), value, tn.to_sizes(interior, natural=True)
    )
