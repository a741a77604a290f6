"""Sums of products: matrix multiplication in all its forms."""

from collections.abc import Hashable, Sequence

from irscope.compiler.frontends.builder.array import Array, MismatchError
from irscope.compiler.frontends.builder.casts import imag, make_complex, real
from irscope.compiler.frontends.builder.dtypes import real_type, widened
from irscope.compiler.frontends.builder.loops import Access, generic_op
from irscope.compiler.frontends.builder.shapes import broadcast_shapes
from irscope.compiler.frontends.builder.sizes import Size
from irscope.ir.affine import dim
from irscope.ir.types import Complex, Scalar

Labels = Sequence[Hashable]
"""A name for each axis."""


def contraction(
    shape: Sequence[Size], reduced: Sequence[Size], operands: Sequence[Access], dtype: Scalar
) -> Array:
    """Return a contraction whose body has only casts, a multiply and an add, as schedules need."""
    tb, wide = operands[0].array.builder, widened(dtype)
    if isinstance(dtype, Complex) and len(operands) == 2:
        (a, b), (c, d) = (
            [f._replace(array=part(f.array)) for part in (real, imag)] for f in operands
        )
        ac, bd, ad, bc = (
            contraction(shape, reduced, pair, real_type(dtype))
            for pair in ((a, c), (b, d), (a, d), (b, c))
        )
        return make_complex(ac - bd, ad + bc)

    def body(*scalars: Array) -> Array:
        term = scalars[0].astype(wide)
        for operand in scalars[1 : len(operands)]:
            term = term * operand.astype(wide)
        return scalars[-1] + term if reduced else term

    start = [tb.scalar(0, wide)] if reduced else []
    return generic_op(tb, shape, operands, body, reduced, start)[0].astype(dtype)


def contract(
    operands: Sequence[tuple[Array, Labels]], kept: Labels, dtype: Scalar | None = None
) -> Array:
    """Return Einstein's sum of one or two arrays over the labels that are not `kept`.

    A size of 1 broadcasts. `dtype` is that of the result; by default, of the first operand.
    """
    tb, sizes = operands[0][0].builder, dict[Hashable, Size]()
    for x, labels in operands:
        if len(labels) != x.rank:
            raise MismatchError(f"needs {x.rank} axes for {x.type}, not {len(labels)}")
        for label, size in zip(labels, x.shape):
            known = sizes.get(label, 1)
            if known == 1:
                sizes[label] = size
            elif size != 1:
                sizes[label] = tb.same_size(known, size)
    loops = [*kept, *(label for label in sizes if label not in kept)]
    accesses = [
        Access(
            x,
            [
                dim(loops.index(n)) if size != 1 or sizes[n] == 1 else 0
                for n, size in zip(labels, x.shape)
            ],
        )
        for x, labels in operands
    ]
    extents = [sizes[label] for label in loops]
    return contraction(
        extents[: len(kept)], extents[len(kept) :], accesses, dtype or operands[0][0].dtype
    )


def dot_general(
    lhs: Array,
    rhs: Array,
    contracting: tuple[Sequence[int], Sequence[int]],
    batch: tuple[Sequence[int], Sequence[int]] = ((), ()),
    dtype: Scalar | None = None,
) -> Array:
    """Return a contraction whose axes are the batch, the rest of `lhs`, and the rest of `rhs`."""
    left, right = list(range(lhs.rank)), list(range(lhs.rank, lhs.rank + rhs.rank))
    for ours, theirs in zip(
        [*batch[0], *contracting[0]], [*batch[1], *contracting[1]], strict=True
    ):
        lhs.builder.same_size(lhs.shape[ours], rhs.shape[theirs])
        right[theirs] = left[ours]
    free = [label for label in left + right if (label in left) != (label in right)]
    return contract([(lhs, left), (rhs, right)], [*batch[0], *free], dtype)


def matmul(lhs: Array, rhs: Array, dtype: Scalar | None = None) -> Array:
    """Multiply by NumPy's rules: vectors are allowed, and leading axes broadcast."""
    lhs.builder.same_size(lhs.shape[lhs.axis(-1)], rhs.shape[rhs.axis(-min(rhs.rank, 2))])
    batch = list(range(len(broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2]))))
    rows = ["m"] if lhs.rank > 1 else []
    columns = ["n"] if rhs.rank > 1 else []
    left, right = [*batch, *rows, "k"][-lhs.rank :], [*batch, "k", *columns][-rhs.rank :]
    return contract([(lhs, left), (rhs, right)], [*batch, *rows, *columns], dtype)


def einsum(equation: str, *arrays: Array) -> Array:
    """Return NumPy's `einsum`. Operands are contracted from the left, two at a time."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(arrays):
        raise MismatchError(f"has {len(arrays)} operands for the equation '{equation}'")
    operands = [(x, _labels(term, x.rank - len(term) + 3)) for x, term in zip(arrays, terms)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    unnamed = max(sum(isinstance(label, int) for label in labels) for _, labels in operands)
    wanted = _labels(output, unnamed)
    while len(operands) > 2:
        pair, rest = operands[:2], operands[2:]
        needed = {*wanted, *(label for _, labels in rest for label in labels)}
        kept = list(
            dict.fromkeys(label for _, labels in pair for label in labels if label in needed)
        )
        operands = [(contract(pair, kept), kept), *rest]
    return contract(operands, wanted)


def _labels(term: str, unnamed: int) -> list[Hashable]:
    """Return a term's labels. The axes of `...` count from the right, since they broadcast."""
    before, dots, after = term.partition("...")
    return [*before, *(range(-unnamed, 0) if dots else ()), *after]
