"""One stage of IREE's radix-2 Fourier transform."""

import math as python_math

import numpy as np

from irscope.compiler.generics.builder import Nest
from irscope.compiler.generics.sizes import conform, divide, multiply, reshape, sizes_of
from irscope.compiler.input.assertions import require_same_count, require_shape
from irscope.ir.affine import affine
from irscope.ir.core import Value
from irscope.ir.dialects import arith
from irscope.ir.dialects import iree_linalg_ext as extensions
from irscope.ir.elements import Elements
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Tensor

FFT = PatternSet()


@FFT.pattern
def lower_fft_stage(op: extensions.FFT, rw: Rewriter) -> list[Value]:
    """Each block of 2 ** stage elements, with halves u and v, becomes u + w v and u - w v."""
    stage, *factors = op.inputs
    if not (number := arith.integer_of(stage)) or number < 0:
        op.fail("needs a constant stage of 1 or more")
    half, sizes = 1 << number - 1, sizes_of(rw, op.outputs[0])
    if not factors:
        turns = np.exp(-1j * python_math.pi * np.arange(half) / half)
        type = Tensor((half,), op.outputs[0].tensor.element)
        factors = [rw.constant(Elements.of(type, part)) for part in (turns.real, turns.imag)]
    extents = [divide(rw, multiply(rw, *sizes), 2 * half), 2, half]
    require_shape(rw, op.outputs[1], sizes)
    require_same_count(rw, op.outputs[0], extents, op.outputs[0].tensor)
    parts = [reshape(rw, value, extents) for value in op.outputs]
    with Nest(rw, extents) as nest:
        block, _, place = nest.loops
        u, v = ([nest.load(part, (block, affine(n), place)) for part in parts] for n in (0, 1))
        w = [nest.load(factor, (place,)) for factor in factors]
        turned = (
            rw(arith.SubF, rw(arith.MulF, w[0], v[0]), rw(arith.MulF, w[1], v[1])),
            rw(arith.AddF, rw(arith.MulF, w[0], v[1]), rw(arith.MulF, w[1], v[0])),
        )
        is_first = rw(arith.CmpI, nest.counter(1), rw.constant(0), predicate="eq")
        for pair in zip(u, turned):
            nest.store(rw(arith.Select, is_first, rw(arith.AddF, *pair), rw(arith.SubF, *pair)))
    return [conform(rw, new, old.tensor, sizes) for new, old in zip(nest.results, op.results)]
