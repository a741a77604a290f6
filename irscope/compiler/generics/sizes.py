"""The sizes of tensors in the IR: numbers where they are known, and `index` values elsewhere."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from irscope.compiler.generics.polynomials import (
    Atom,
    Dim,
    Polynomial,
    emit,
    exact_quotient,
    product,
)
from irscope.ir.builder import Builder
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, linalg, tensor
from irscope.ir.dialects.arith import integer_of
from irscope.ir.dialects.tensor import Size, dynamic_part, static_part
from irscope.ir.types import INDEX, Scalar, Tensor, element_of

TYPICAL_SIZE = 128
"""What a dynamic size is taken to be, when weighing costs."""


def polynomial_of(size: Size) -> Polynomial:
    """Return a size as a product, looking through casts, multiplications and exact divisions."""
    if isinstance(size, int):
        return size
    if (number := integer_of(size)) is not None:
        return number
    op = size.owner
    if isinstance(op, arith.IndexCast | arith.IndexCastUI):
        if element_of(op.input.type).bits == element_of(size.type).bits:
            return polynomial_of(op.input)
    elif isinstance(op, arith.MulI):
        return polynomial_of(op.lhs) * polynomial_of(op.rhs)
    elif isinstance(op, arith.DivUI | arith.DivSI | arith.FloorDivSI):
        quotient = exact_quotient(polynomial_of(op.lhs), polynomial_of(op.rhs))
        if quotient is not None:
            return quotient
    return Dim.of(Atom("integer", size))


def count_of(sizes: Iterable[Size]) -> Polynomial:
    """Return the number of elements in a tensor of these sizes."""
    return product(map(polynomial_of, sizes))


def as_size(build: Builder, polynomial: Polynomial) -> Size:
    return polynomial if isinstance(polynomial, int) else emit(build, polynomial)


def same_size(first: Size, second: Size) -> bool:
    if isinstance(first, int) and isinstance(second, int):
        return first == second
    return first is second or polynomial_of(first) == polynomial_of(second)


def same_sizes(first: Sequence[Size], second: Sequence[Size]) -> bool:
    return len(first) == len(second) and all(map(same_size, first, second))


def known(size: Size) -> Size:
    """Return the size in its plainest form that takes no new op."""
    if isinstance(size, int):
        return size
    polynomial = polynomial_of(size)
    if isinstance(polynomial, int):
        return polynomial if polynomial >= 0 else size
    atom = polynomial.atom
    return atom.left if atom and atom.left.type is INDEX else size


def estimate(sizes: Iterable[Size | None]) -> int:
    return math.prod(size if isinstance(size, int) else TYPICAL_SIZE for size in sizes)


def as_value(build: Builder, size: Size) -> Value:
    return build.constant(size) if isinstance(size, int) else size


def add(build: Builder, first: Size, second: Size) -> Size:
    if isinstance(first, int) and isinstance(second, int):
        return first + second
    if first == 0 or second == 0:
        return second if first == 0 else first
    return build(arith.AddI, as_value(build, first), as_value(build, second))


def multiply(build: Builder, *sizes: Size) -> Size:
    return sizes[0] if len(sizes) == 1 else as_size(build, count_of(sizes))


def divide(build: Builder, size: Size, divisor: Size) -> Size:
    if (exact := exact_quotient(polynomial_of(size), polynomial_of(divisor))) is not None:
        return as_size(build, exact)
    return build(arith.DivUI, as_value(build, size), as_value(build, divisor))


def sizes_of(build: Builder, value: Value) -> list[Size]:
    """Return the sizes of a tensor. Each is defined wherever `value` is."""
    shape = value.tensor.shape
    return [size_of(build, value, axis) if n is None else n for axis, n in enumerate(shape)]


def size_of(build: Builder, value: Value, axis: int) -> Size:
    while (size := value.tensor.shape[axis]) is None:
        op = value.owner
        if isinstance(op, tensor.Sized):
            return known(op.sizes[axis])
        if isinstance(op, linalg.Structured):
            value = op.outputs[value.index]
        elif isinstance(op, flow.Looped):
            value = op.targets[value.index]
        elif isinstance(op, tensor.InsertSlice | tensor.Insert):
            value = op.target
        elif isinstance(op, flow.Transfer):
            value = op.source
        elif isinstance(op, flow.Dispatch):
            return known(op.output_sizes(value)[axis])
        elif isinstance(op, flow.DispatchRegion):
            value = op.body.terminator.operands[value.index]
        else:
            return _measure(build, value, axis)
    return size


def _measure(build: Builder, value: Value, axis: int) -> Value:
    """Return the one `tensor.dim` of that axis, which stands where the tensor is defined."""
    owner = value.owner
    op = owner.next if isinstance(owner, Op) else owner.first
    while isinstance(op, tensor.Dim | arith.Constant):
        if isinstance(op, tensor.Dim) and op.source is value and integer_of(op.axis) == axis:
            return op.output
        op = op.next
    with build.detour():
        build.after(owner) if isinstance(owner, Op) else build.at_start(owner)
        return build(tensor.Dim, value, build.constant(axis))


def empty(build: Builder, sizes: Sequence[Size], element: Scalar) -> Value:
    return build(tensor.Empty, dynamic_part(sizes), type=Tensor(static_part(sizes), element))


def splat(build: Builder, value: Value, sizes: Sequence[Size]) -> Value:
    type = Tensor(static_part(sizes), element_of(value.type))
    return build(tensor.Splat, value, dynamic_part(sizes), type=type)


def underlying(value: Value) -> Value:
    """Return the tensor that `value` is a reshape of, or else `value`."""
    while isinstance(op := value.owner, flow.Reshape):
        source, made = op.source.tensor, value.tensor
        if source.element is not made.element:
            break
        if source.is_static and made.is_static and source.count != made.count:
            break  # A check before it fails, and nothing may be folded across it.
        value = op.source
    return value


def reshape(build: Builder, value: Value, sizes: Sequence[Size]) -> Value:
    shape = static_part(sizes)
    source = underlying(value)
    # If `value` is left unused, the tensor with its elements takes over its name.
    source.origin = source.origin or value.origin
    for candidate in (source, value):
        if candidate.tensor.shape == shape and (
            shape.count(None) < 2 or same_sizes(sizes_of(build, candidate), sizes)
        ):
            return candidate
    if isinstance(source.owner, tensor.Empty):
        return empty(build, sizes, source.tensor.element)
    if isinstance(source.owner, tensor.Splat):
        return splat(build, source.owner.value, sizes)
    return build(flow.Reshape, source, dynamic_part(sizes), type=value.tensor.with_shape(shape))


def conform(build: Builder, value: Value, type: Tensor, sizes: Sequence[Size] = ()) -> Value:
    """Return `value` as exactly `type`. `sizes` are the result's, if not those of `value`."""
    if value.type is type and not sizes:
        return value
    if not type.is_static:
        sizes = sizes or sizes_of(build, value)
    wanted = [as_value(build, sizes[axis]) if n is None else n for axis, n in enumerate(type.shape)]
    return reshape(build, value, wanted)


class EqualSizes:
    """Sizes that are equal at run time, though they are computed differently."""

    def __init__(self) -> None:
        self._links: dict[Polynomial, Polynomial] = {}

    def find(self, size: Size) -> Polynomial:
        """Return the polynomial that stands for all the sizes equal to this one."""
        polynomial = polynomial_of(size)
        while polynomial in self._links:
            polynomial = self._links[polynomial]
        return polynomial

    def add(self, first: Size, second: Size) -> bool:
        """Record that two sizes are equal, and return whether that was not yet known."""
        one, other = self.find(first), self.find(second)
        if one != other:
            self._links[one] = other
        return one != other
