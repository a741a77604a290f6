"""MLIR's builtin types. Equal types are one object, so they compare and hash by identity."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from msgspec import Struct, StructMeta

Shape = tuple[int | None, ...]
"""None is a dimension known only at run time."""


class _Interned(StructMeta):
    def __init__(cls, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments)
        cls._instances: dict[object, Any] = {}

    def __call__(cls, *fields: Any) -> Any:
        found = cls._instances.get(fields)
        if found is None:
            made = super().__call__(*fields)
            # Spelled with or without its defaults, it is the same type.
            found = cls._instances[fields] = cls._instances.setdefault(made.text, made)
        return found


class Type(Struct, metaclass=_Interned, frozen=True, eq=False, dict=True):
    @cached_property
    def text(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.text


class Scalar(Type, frozen=True):
    if TYPE_CHECKING:

        @property
        def bits(self) -> int: ...

    @property
    def bytes(self) -> int:
        """The size of one element in a buffer. Those under 8 bits take a byte each."""
        return 1 << max((self.bits - 1).bit_length() - 3, 0)


class Integer(Scalar, frozen=True):
    bits: int
    sign: Literal["", "s", "u"] = ""

    @cached_property
    def text(self) -> str:
        return f"{self.sign}i{self.bits}"


class Index(Integer, frozen=True):
    """An integer for sizes and positions."""

    @cached_property
    def text(self) -> str:
        return "index"


class Float(Scalar, frozen=True):
    name: str
    bits: int

    @cached_property
    def text(self) -> str:
        return self.name


class Complex(Scalar, frozen=True):
    part: Scalar

    @property
    def bits(self) -> int:
        return 2 * self.part.bits

    @cached_property
    def text(self) -> str:
        return f"complex<{self.part}>"


class Quantized(Scalar, frozen=True):
    """`!quant.uniform`: a stored integer `q` stands for the real `(q - zero_point) * scale`."""

    storage: Integer
    expressed: Float
    lowest: int
    highest: int
    axis: int | None
    """The axis along which each slice has its own scale and zero point, if any."""
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]

    @property
    def bits(self) -> int:
        return self.storage.bits

    @cached_property
    def text(self) -> str:
        pairs = ", ".join(f"{scale:.17e}:{z}" for scale, z in zip(self.scales, self.zero_points))
        storage = f"{self.storage.sign or 'i'}{self.bits}<{self.lowest}:{self.highest}>"
        parameters = f", {pairs}" if self.axis is None else f":{self.axis}, {{{pairs}}}"
        return f"!quant.uniform<{storage}:{self.expressed}{parameters}>"


class Shaped(Type, frozen=True):
    shape: Shape
    element: Scalar

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return None not in self.shape

    @property
    def static_shape(self) -> tuple[int, ...]:
        sizes = tuple(size for size in self.shape if size is not None)
        assert len(sizes) == self.rank, f"{self} has a dynamic dimension"
        return sizes

    @property
    def dynamic_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if size is None]

    @cached_property
    def count(self) -> int:
        return math.prod(self.static_shape)

    def with_element(self, element: Scalar) -> Self:
        return type(self)(self.shape, element)

    def with_shape(self, shape: Iterable[int | None]) -> Self:
        return type(self)(tuple(shape), self.element)

    @property
    def _body(self) -> str:
        return (
            "".join(f"{'?' if size is None else size}x" for size in self.shape) + self.element.text
        )


class Tensor(Shaped, frozen=True):
    @cached_property
    def text(self) -> str:
        return f"tensor<{self._body}>"


class Vector(Shaped, frozen=True):
    @cached_property
    def text(self) -> str:
        return f"vector<{self._body}>"


class MemRef(Shaped, frozen=True):
    """A dense row-major buffer."""

    shared: bool = False
    """It is in a GPU workgroup's shared memory."""

    @cached_property
    def text(self) -> str:
        space = ", #gpu.address_space<workgroup>" if self.shared else ""
        return f"memref<{self._body}{space}>"


class FunctionType(Type, frozen=True):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    @cached_property
    def text(self) -> str:
        results = ", ".join(type.text for type in self.results)
        if len(self.results) != 1 or isinstance(self.results[0], FunctionType):
            results = f"({results})"
        return f"({', '.join(type.text for type in self.inputs)}) -> {results}"


class TupleType(Type, frozen=True):
    members: tuple[Type, ...]

    @cached_property
    def text(self) -> str:
        return f"tuple<{', '.join(type.text for type in self.members)}>"


class DialectType(Type, frozen=True):
    """`!name<parameters>`. Whoever knows the dialect reads the parameters."""

    name: str
    parameters: str = ""

    @cached_property
    def text(self) -> str:
        return f"!{self.name}<{self.parameters}>" if self.parameters else f"!{self.name}"


class NoneType(Type, frozen=True):
    @cached_property
    def text(self) -> str:
        return "none"


NONE = NoneType()
INDEX = Index(64)
I1, I8, I16, I32, I64 = (Integer(bits) for bits in (1, 8, 16, 32, 64))
F16, BF16, F32, F64 = Float("f16", 16), Float("bf16", 16), Float("f32", 32), Float("f64", 64)

_SMALL_FLOATS = (
    "f8E4M3FN f8E5M2 f8E4M3FNUZ f8E5M2FNUZ f8E4M3B11FNUZ f8E4M3 f8E3M4 f8E8M0FNU "
    "f6E2M3FN f6E3M2FN f4E2M1FN"
)
FLOATS = {type.name: type for type in (F16, BF16, F32, F64)} | {
    name: Float(name, int(name[1])) for name in _SMALL_FLOATS.split()
}


def element_of(type: Type) -> Scalar:
    """Return the element type of a shaped type, or the scalar type itself."""
    element = type.element if isinstance(type, Shaped) else type
    assert isinstance(element, Scalar), f"{type} has no elements"
    return element


def like(type: Type, element: Scalar) -> Type:
    """Return `element` in the shape of `type`, which may be a scalar."""
    return type.with_element(element) if isinstance(type, Shaped) else element
