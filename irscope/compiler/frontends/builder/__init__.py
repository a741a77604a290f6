"""The tensor builder that every front end lowers through: NumPy's ideas, emitted as linalg.

Use it as `from irscope.compiler.frontends import builder as tn`; see docs/internals/lowering.md.
"""

# fmt: off
# ruff: noqa: F401, I001
from irscope.compiler.frontends.builder.arithmetic import (
    absolute, add, bitwise_and, bitwise_or, bitwise_xor, clamp, compare, copysign,
    count_leading_zeros, count_ones, divide, equal, floor_divide, fmax, fmin, hypot, maximum,
    minimum, modulo, multiply, negative, not_equal, ordered_bits, remainder, shift_left,
    shift_right, sign, subtract, where,
)
from irscope.compiler.frontends.builder.array import OPERATORS, Array, Index, MismatchError, Operand
from irscope.compiler.frontends.builder.builder import TensorBuilder
from irscope.compiler.frontends.builder.casts import (
    bitcast, cast, conjugate, imag, make_complex, real,
)
from irscope.compiler.frontends.builder.contractions import contract, dot_general, einsum, matmul
from irscope.compiler.frontends.builder.control import branch, carried, for_loop, while_loop
from irscope.compiler.frontends.builder.dtypes import (
    U8, U16, U32, U64, extremes, finite_range, float_info, is_unsigned, logical, real_type, widened,
    worst,
)
from irscope.compiler.frontends.builder.fourier import fft, fft_stage, irfft, rfft
from irscope.compiler.frontends.builder.functions import (
    acos, acosh, angle, asin, asinh, atan, atan2, atanh, cbrt, ceil, cos, cosh, erf, erfc, exp,
    exp2, expm1, floor, is_finite, is_inf, is_nan, log, log1p, log2, log10, power, round_away,
    round_even, rsqrt, sigmoid, sign_bit, sin, sinh, sqrt, square, tan, tanh, trunc, whole_power,
)
from irscope.compiler.frontends.builder.imperative import (
    Buffer, grid, loop, looped, uninitialized, when,
)
from irscope.compiler.frontends.builder.indexing import (
    element, in_range, index, is_within, read_back, require, require_at_most, require_in_range,
    require_no_larger, stretch, take, take_along_axis, to_size, to_sizes,
)
from irscope.compiler.frontends.builder.linear_algebra import (
    adjoint, cholesky, householder_product, householder_qr, lu, rows_and_columns, solve_triangular,
)
from irscope.compiler.frontends.builder.loops import (
    Access, generate, iota, generic_op, position, regrouped, tensor_of, tensors_of,
)
from irscope.compiler.frontends.builder.neural import (
    attention, batch_norm, gelu, log_softmax, log_sum_exp, masked, normalize, relu,
    scale_and_shift, silu, softmax, softplus,
)
from irscope.compiler.frontends.builder.ordering import (
    cumulative_sum, positions, scan, scan_in_order, sort, sort_by, top_k,
)
from irscope.compiler.frontends.builder.mapping import elementwise, pointwise, rounded_once
from irscope.compiler.frontends.builder.randomness import (
    halves, philox, random_normal, random_uniform, random_words, threefry,
)
from irscope.compiler.frontends.builder.reductions import (
    accumulate, arg_extreme, count_along, mean, reduce, reduce_all, reduce_any, reduce_max,
    reduce_min, reduce_product, reduce_sum, variance,
)
from irscope.compiler.frontends.builder.sampling import (
    Taps, affine_grid, cubic_taps, cubic_weight, grid_sample, interpolated, linear_taps,
)
from irscope.compiler.frontends.builder.scatters import index_put, put_along_axis, scatter
from irscope.compiler.frontends.builder.searching import (
    coordinates, count_before, repeated_positions, true_places,
)
from irscope.compiler.frontends.builder.shapes import (
    assume_shape, axes_of, broadcast, broadcast_in_dim, broadcast_shapes, broadcast_to, expand_dims,
    flatten, move_axis, repeat, replaced, reshape, split_axis, squeeze, swap_axes, tile, transpose,
)
from irscope.compiler.frontends.builder.sizes import (
    Size, at_most, ceil_div, larger, smaller, stretched_size,
)
from irscope.compiler.frontends.builder.slicing import (
    concatenate, flip, from_the_end, narrow, pad, pad_from_within, select, slice_axis, slice_bounds,
    split, stack, update, window,
)
from irscope.compiler.frontends.builder.special import (
    bessel_i1e, digamma, erf_inverse, lgamma, next_after, normal_quantile, polygamma,
    reduce_precision, zeta,
)
from irscope.compiler.frontends.builder.spectra import eigh, svd
from irscope.compiler.frontends.builder.translation import Translator
from irscope.compiler.frontends.builder.windows import (
    Layout, Slide, convolution, padded_for, reduce_window, require_fit, transposed_convolution,
)
from irscope.compiler.generics.polynomials import Dim, product

OPERATORS.update(
    absolute=absolute, add=add, bitwise_and=bitwise_and, bitwise_or=bitwise_or,
    bitwise_xor=bitwise_xor, cast=cast, compare=compare, divide=divide, element=element,
    floor_divide=floor_divide, matmul=matmul, modulo=modulo, multiply=multiply, negative=negative,
    power=power, shift_left=shift_left, shift_right=shift_right, subtract=subtract,
)
