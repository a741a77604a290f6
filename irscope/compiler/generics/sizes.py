"""The sizes of tensors, as numbers where they are known and as products of values elsewhere."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec import Struct

from irscope.ir.builder import Builder
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, flow, linalg, tensor
from irscope.ir.dialects.arith import integer_of
from irscope.ir.dialects.tensor import Size, dynamic_part, static_part
from irscope.ir.types import INDEX, Scalar, Tensor, element_of

TYPICAL_SIZE = 128
"""What a dynamic size is taken to be, when weighing costs."""


class Product(Struct, frozen=True):
    """A number times some values that cannot be taken apart."""

    factor: int
    atoms: tuple[Value, ...] = ()

    @staticmethod
    def of(size: Size) -> Product:
        if isinstance(size, int):
            return Product(size)
        if (number := integer_of(size)) is not None:
            return Product(number)
        op = size.owner
        if isinstance(op, arith.IndexCast | arith.IndexCastUI):
            if element_of(op.input.type).bits == element_of(size.type).bits:
                return Product.of(op.input)
        elif isinstance(op, arith.MulI):
            return Product.of(op.lhs) * Product.of(op.rhs)
        elif isinstance(op, arith.DivUI | arith.DivSI | arith.FloorDivSI):
            return Product.of(op.lhs).over(Product.of(op.rhs)) or Product(1, (size,))
        return Product(1, (size,))

    @staticmethod
    def of_all(sizes: Iterable[Size]) -> Product:
        total = Product(1)
        for size in sizes:
            total *= Product.of(size)
        return total

    def __mul__(self, other: Product) -> Product:
        return Product(self.factor * other.factor, self.atoms + other.atoms)

    def over(self, divisor: Product) -> Product | None:
        """The quotient, if it is exact whatever the values are."""
        if divisor.factor <= 0 or self.factor % divisor.factor:
            return None
        atoms = list(self.atoms)
        for atom in divisor.atoms:
            if atom not in atoms:
                return None
            atoms.remove(atom)
        return Product(self.factor // divisor.factor, tuple(atoms))

    def build(self, build: Builder) -> Size:
        total: Value | None = None
        for atom in self.atoms:
            value = atom if atom.type is INDEX else build(arith.IndexCast, atom, type=INDEX)
            total = value if total is None else build(arith.MulI, total, value)
        if total is None or self.factor == 0:
            return self.factor
        return total if self.factor == 1 else build(arith.MulI, total, build.constant(self.factor))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Product) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[int, ...]:
        return self.factor, *sorted(map(id, self.atoms))


def same_size(first: Size, second: Size) -> bool:
    if isinstance(first, int) and isinstance(second, int):
        return first == second
    return first is second or Product.of(first) == Product.of(second)


def same_sizes(first: Sequence[Size], second: Sequence[Size]) -> bool:
    return len(first) == len(second) and all(map(same_size, first, second))


def known(size: Size) -> Size:
    """The size in its plainest form that takes no new op."""
    if isinstance(size, int):
        return size
    product = Product.of(size)
    if not product.atoms:
        return product.factor if product.factor >= 0 else size
    lone = product.factor == 1 and len(product.atoms) == 1 and product.atoms[0].type is INDEX
    return product.atoms[0] if lone else size


def estimate(sizes: Iterable[Size | None]) -> int:
    total = 1
    for size in sizes:
        total *= size if isinstance(size, int) else TYPICAL_SIZE
    return total


def as_value(build: Builder, size: Size) -> Value:
    return build.constant(size) if isinstance(size, int) else size


def add(build: Builder, first: Size, second: Size) -> Size:
    if isinstance(first, int) and isinstance(second, int):
        return first + second
    if first == 0 or second == 0:
        return second if first == 0 else first
    return build(arith.AddI, as_value(build, first), as_value(build, second))


def multiply(build: Builder, *sizes: Size) -> Size:
    return sizes[0] if len(sizes) == 1 else Product.of_all(sizes).build(build)


def divide(build: Builder, size: Size, divisor: Size) -> Size:
    if exact := Product.of(size).over(Product.of(divisor)):
        return exact.build(build)
    return build(arith.DivUI, as_value(build, size), as_value(build, divisor))


def sizes_of(build: Builder, value: Value) -> list[Size]:
    """Each is defined wherever `value` is."""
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
    """One `tensor.dim` for each axis, right where the tensor is defined."""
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
    """The tensor whose elements `value` is, in whatever shape."""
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
    """`value` as exactly `type`. `sizes` are those of the result, if not those of `value`."""
    if value.type is type and not sizes:
        return value
    if not type.is_static:
        sizes = sizes or sizes_of(build, value)
    wanted = [as_value(build, sizes[axis]) if n is None else n for axis, n in enumerate(type.shape)]
    return reshape(build, value, wanted)


class EqualSizes:
    """Sizes that are equal at run time, though they are computed differently."""

    def __init__(self) -> None:
        self._links: dict[Product, Product] = {}

    def find(self, size: Size) -> Product:
        """The same for all that are equal."""
        product = Product.of(size)
        while product in self._links:
            product = self._links[product]
        return product

    def add(self, first: Size, second: Size) -> bool:
        """Gives whether that is news."""
        one, other = self.find(first), self.find(second)
        if one != other:
            self._links[one] = other
        return one != other
