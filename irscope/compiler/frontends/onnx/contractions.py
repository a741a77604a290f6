"""Products of matrices."""

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.onnx.operands import broadcast
from irscope.compiler.frontends.onnx.rules import rule, rules
from irscope.ir.types import F64, Scalar

rules({"Einsum": lambda *arrays, equation: tn.einsum(equation, *arrays)})


def multiplied(a: Array, b: Array, dtype: Scalar | None = None) -> Array:
    """Return a matmul whose leading axes broadcast as in any other ONNX op."""
    if min(a.rank, b.rank) > 2:
        stand_ins = broadcast(*(x.builder.full(x.shape[:-2], 0, x.dtype) for x in (a, b)))
        a, b = (
            x if like.shape == x.shape[:-2] else tn.stretch(x, [*like.shape, *x.shape[-2:]])
            for x, like in zip((a, b), stand_ins)
        )
    return tn.matmul(a, b, dtype)


@rule("MatMul")
def matmul(a: Array, b: Array) -> Array:
    return multiplied(a, b)


@rule("Gemm")
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    left, right = (tn.swap_axes(x) if turned else x for x, turned in ((a, transA), (b, transB)))
    made = tn.matmul(left, right, tn.widened(a.dtype))
    if made.is_integer and (alpha % 1 or beta % 1):
        made = made.astype(F64)
    made = made if alpha == 1 else made * alpha
    if c is not None and beta:
        c = c.astype(made.dtype)
        made = tn.add(*broadcast(made, c if beta == 1 else c * beta))
    return made.astype(a.dtype)


@rule("GroupedMatMul")
def grouped(
    x: Array, weights: Array, groups: Array, bias: Array | None = None, *, transB: int = 0
) -> Array:
    """Multiply each row by its group's matrices, which are read in place and not gathered."""
    tb, inner = x.builder, tn.widened(x.dtype)
    weights = tn.swap_axes(weights) if transB else weights
    shape = [tb.same_size(x.shape[0], groups.shape[0]), groups.shape[1], weights.shape[2]]

    def body(item: Array, group: Array, total: Array) -> Array:
        place = (
            tn.in_range(group, weights.shape[0], "check"),
            tn.position(tb, 3),
            tn.position(tb, 2),
        )
        return total + item.astype(inner) * weights.at(*place).astype(inner)

    accesses = [tn.Access.along(x, [0, 3]), tn.Access.along(groups, [0, 1])]
    depth = tb.same_size(x.shape[1], weights.shape[1])
    (made,) = tn.generic_op(tb, shape, accesses, body, [depth], [tb.scalar(0, inner)])
    shift = None if bias is None else tn.take(bias, groups, 0, "check")
    return tn.scale_and_shift(made, None, shift).astype(x.dtype)


@rule("Det")
def determinant(a: Array) -> Array:
    factors, swaps, _ = tn.lu(a.astype(tn.widened(a.dtype)))
    pivots = tn.einsum("...ii->...i", factors)
    signed = tn.where(tn.equal(swaps, tn.positions(swaps, -1, swaps.dtype)), pivots, -pivots)
    return tn.reduce_product(signed, -1).astype(a.dtype)
