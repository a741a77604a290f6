"""Arithmetic on sizes and offsets, which folds what is constant and computes nothing twice."""

import math
from collections.abc import Callable, Hashable, Iterable

from irscope.compiler.stream.cfg import Host
from irscope.ir.attributes import Number
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, hal, stream
from irscope.ir.dialects.arith import constant_of, integer_of
from irscope.ir.dialects.tensor import Size
from irscope.ir.numbers import bits_of
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I32, I64, INDEX, Float, Integer, Scalar, element_of
from irscope.targets import Target

_KEEP_SIGN = (arith.AddI, arith.MulI, arith.DivSI, arith.CeilDivSI, arith.FloorDivSI, arith.MinSI)
MAX_LOOKUP_DEPTH = 8


def alignment_for(target: Target) -> int:
    """Return the alignment of tensors in an allocation.

    It is a cache line at least, so that threads share none.
    """
    return max(64, target.binding_alignment)


def aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


class Scalars:
    """For one function. Within a block, the rewriter must only ever move forwards."""

    def __init__(self, host: Host, rw: Rewriter) -> None:
        self.rw = rw
        self._entry = host.body.entry
        self._made: dict[tuple[Block, Hashable], Value] = {}
        self._constants: dict[Hashable, Value] = {}
        op = self._entry.first
        while isinstance(op, arith.Constant) and isinstance(op.value, Number):
            self._constants[op.value.value, op.value.type] = op.output
            op = op.next

    def of(self, size: Size | float, type: Scalar = INDEX) -> Value:
        if isinstance(size, Value):
            return size
        if (size, type) not in self._constants:
            with self.rw.detour():
                self.rw.origins = ()
                self._constants[size, type] = self.rw.at_start(self._entry).constant(size, type)
        return self._constants[size, type]

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        place = self.rw.block, key
        if place not in self._made:
            self._made[place] = make()
        return self._made[place]

    def apply(self, kind: type[Op], *operands: Size) -> Value:
        values = [self.of(operand) for operand in operands]
        return self.once((kind, *values), lambda: self.rw(kind, *values))

    def add(self, left: Size, right: Size) -> Value:
        first, second = known(left), known(right)
        if first is not None and second is not None:
            return self.of(first + second)
        if 0 in (first, second):
            return self.of(right if first == 0 else left)
        return self.apply(arith.AddI, left, right)

    def product(self, factors: Iterable[Size]) -> Value:
        """Multiply sizes.

        The constant comes last, so that sizes of the same dimensions share the rest.
        """
        sizes = [(known(factor), factor) for factor in factors]
        scale = math.prod(number for number, _ in sizes if number is not None)
        unknown = [factor for number, factor in sizes if number is None]
        if not scale or not unknown:
            return self.of(scale)
        total, *others = unknown if scale == 1 else [*unknown, scale]
        for factor in others:
            total = self.apply(arith.MulI, total, factor)
        return self.of(total)

    def aligned(self, size: Value, alignment: int) -> Value:
        return self.apply(arith.AndI, self.add(size, alignment - 1), -alignment)

    def words(self, value: Value, narrowest: int = 8) -> list[Value]:
        """Return the bits of a scalar as it is stored: one integer of up to 32 bits, or two, low
        first.
        """
        type = element_of(value.type)
        word = Integer(min(max(8 * type.bytes, narrowest), 32))
        count = 1 if type.bits <= 32 else 2
        if (number := constant_of(value)) is not None:
            bits = bits_of(number, type)
            return [self.of(bits >> 32 * index & 0xFFFFFFFF, word) for index in range(count)]
        if isinstance(type, Float):
            value = self.cast(arith.Bitcast, value, Integer(type.bits))
        if count == 1:
            return [self.cast(arith.ExtUI, value, word)]
        value = self.cast(arith.IndexCast if type is INDEX else arith.ExtUI, value, I64)
        high = self.apply(arith.ShRUI, value, self.of(32, I64))
        return [self.cast(arith.TruncI, half, I32) for half in (value, high)]

    def cast(self, kind: type[arith.Cast], value: Value, type: Scalar) -> Value:
        if value.type is type:
            return value
        return self.once((kind.op_name, value, type), lambda: self.rw(kind, value, type=type))


def known(size: Size) -> int | None:
    return size if isinstance(size, int) else integer_of(size)


def factors(size: Value) -> tuple[int, tuple[Value, ...]]:
    """Return `size` as a number times a product of values."""
    if (number := integer_of(size)) is not None:
        return number, ()
    if isinstance(product := size.owner, arith.MulI):
        left, right = factors(product.lhs), factors(product.rhs)
        # A program's own negative factors stay inside a value, so that scales are sizes.
        if left[0] > 0 and right[0] > 0:
            return left[0] * right[0], left[1] + right[1]
    return 1, (size,)


def is_non_negative(value: Value, depth: int = 0) -> bool:
    """Return True only where a short look proves that a value is not negative, overflow aside."""
    op = value.owner
    if (number := integer_of(value)) is not None:
        return number >= 0
    if depth < MAX_LOOKUP_DEPTH:
        if isinstance(op, (*_KEEP_SIGN, arith.DivUI, arith.IndexCast, arith.ExtSI)):
            return all(is_non_negative(operand, depth + 1) for operand in op.operands)
        if isinstance(op, arith.MaxSI):
            return any(is_non_negative(operand, depth + 1) for operand in op.operands)
    return isinstance(op, stream.Import | hal.ViewDim)
