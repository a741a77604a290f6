"""Contractions, batch normalization, Fourier transforms and linear algebra."""

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Layout
from irscope.compiler.frontends.stablehlo.reductions import slides_of
from irscope.compiler.frontends.stablehlo.translator import HloTranslator, dtype_of, rule
from irscope.ir.core import Op
from irscope.ir.dialects.stablehlo import numerics as hlo


@rule(hlo.Dot)
def dot(tr: HloTranslator, op: Op, lhs: Array, rhs: Array) -> Array:
    return tn.matmul(lhs, rhs, dtype_of(op.result))


@rule(hlo.DotGeneral)
def dot_general(tr: HloTranslator, op: hlo.DotGeneral, lhs: Array, rhs: Array) -> Array:
    return tn.dot_general(lhs, rhs, op.axes[2:], op.axes[:2], dtype_of(op.result))


@rule(hlo.Einsum, hlo.UnaryEinsum)
def einsum(tr: HloTranslator, op: hlo.Einsum, *operands: Array) -> Array:
    return tn.einsum(op.equation, *(x.astype(dtype_of(op.result)) for x in operands))


@rule(hlo.Convolution, hlo.DynamicConvolution)
def convolution(
    tr: HloTranslator, op: hlo.Convolution, x: Array, filter: Array, amounts: Array | None = None
) -> Array:
    layouts = Layout(*op.axes[:3]), Layout(*op.axes[3:6]), Layout(*op.axes[6:])
    flat = [] if amounts is None else tn.to_sizes(amounts)
    padding = list(zip(flat[::2], flat[1::2])) or op.padding
    slides = slides_of(x.rank - 2, op.strides, padding, op.dilations, op.input_dilations)
    filter = tn.flip(filter, [axis for axis, flag in zip(layouts[1].spatial, op.reversal) if flag])
    dtype = dtype_of(op.result)
    return tn.convolution(
        x, filter, slides, op.groups, batch_groups=op.batch_groups, layouts=layouts, dtype=dtype
    )


@rule(hlo.BatchNormInference)
def batch_norm_inference(
    tr: HloTranslator,
    op: hlo.BatchNorm,
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
) -> Array:
    return tn.batch_norm(x, mean, variance, op.epsilon, scale, offset, op.axis)


@rule(hlo.BatchNormTraining)
def batch_norm_training(
    tr: HloTranslator, op: hlo.BatchNorm, x: Array, scale: Array, offset: Array
) -> list[Array]:
    others = [axis for axis in range(x.rank) if axis != op.axis]
    wide = x.astype(tn.widened(x.dtype))
    mean, variance = tn.mean(wide, others), tn.variance(wide, others)
    made = tn.batch_norm(x, mean, variance, op.epsilon, scale, offset, op.axis)
    return [made, mean.astype(x.dtype), variance.astype(x.dtype)]


@rule(hlo.BatchNormGradient)
def batch_norm_gradient(tr: HloTranslator, op: hlo.BatchNorm, *operands: Array) -> list[Array]:
    x, *rest = (each.astype(tn.widened(each.dtype)) for each in operands)
    scale, mean, variance = (tn.broadcast_in_dim(vector, x.shape, [op.axis]) for vector in rest[:3])
    gradient, others = rest[3], [axis for axis in range(x.rank) if axis != op.axis]
    inverse = tn.rsqrt(variance + op.epsilon)
    normalized = (x - mean) * inverse
    of_scale, of_offset = (
        tn.reduce_sum(y, others, True) for y in (gradient * normalized, gradient)
    )
    centred = gradient - (of_offset + normalized * of_scale) / tn.count_along(x, others)
    made = scale * inverse * centred, tn.squeeze(of_scale, others), tn.squeeze(of_offset, others)
    return [each.astype(operands[0].dtype) for each in made]


@rule(hlo.Fft)
def fft(tr: HloTranslator, op: hlo.Fft, x: Array) -> Array:
    if op.kind == "RFFT":
        x = tn.rfft(x)
    for axis in range(-len(op.lengths), -("R" in op.kind)):
        x = tn.fft(x, axis, inverse=op.kind[0] == "I")
    return tn.irfft(x, op.lengths[-1]) if op.kind == "IRFFT" else x


@rule(hlo.Cholesky)
def cholesky(tr: HloTranslator, op: hlo.Cholesky, a: Array) -> Array:
    return factor_of(a, op.lower)


def factor_of(a: Array, lower: bool) -> Array:
    return tn.cholesky(a) if lower else tn.swap_axes(tn.cholesky(tn.swap_axes(a)))


@rule(hlo.TriangularSolve)
def triangular_solve(tr: HloTranslator, op: hlo.TriangularSolve, a: Array, b: Array) -> Array:
    return solved(a, b, op.transpose, op.lower, op.left_side, op.unit_diagonal)


def solved(
    a: Array, b: Array, transpose: str, lower: bool, left: bool, unit_diagonal: bool
) -> Array:
    if transpose != "NO_TRANSPOSE":
        a, lower = tn.adjoint(a) if transpose == "ADJOINT" else tn.swap_axes(a), not lower
    return tn.solve_triangular(a, b, lower=lower, left=left, unit_diagonal=unit_diagonal)
