"""A tensor of host code, taken apart into its bytes and its shape."""

from collections.abc import Sequence

from msgspec import Struct

from irscope.compiler.stream.cfg import Host
from irscope.compiler.stream.formulas import Formulas
from irscope.compiler.stream.scalars import Scalars
from irscope.compiler.stream.table import Table
from irscope.ir.core import Value
from irscope.ir.dialects import flow, stream
from irscope.ir.dialects.tensor import Size, mixed
from irscope.ir.types import INDEX, Tensor, Type
from irscope.support.errors import CompileError
from irscope.support.origin import Origins


class Shape(Struct, eq=False):
    """All that is known of a tensor but its bytes."""

    type: Tensor
    dims: Sequence[Value]
    """The dynamic ones."""
    origins: Origins
    is_temporary: bool = False
    iteration: int | None = None
    number: int | None = None
    """Its number in the table of tensors, once it is there."""

    @classmethod
    def of_result(cls, value: Value, dims: Sequence[Value], origins: Origins) -> "Shape":
        """Return the shape of an op's result. Its first origin, which names it, is its own."""
        reshaped = (user.output for user in value.users if isinstance(user, flow.Reshape))
        own = next((each.origin for each in (value, *reshaped) if each.origin), None)
        if own is None:
            return cls(value.tensor, dims, origins, is_temporary=True)
        return cls(value.tensor, dims, tuple(dict.fromkeys((own, *origins))))

    @property
    def sizes(self) -> list[Size]:
        return mixed(self.type.shape, self.dims)


class Shapes:
    """Measures and numbers the tensors of one function."""

    def __init__(self, host: Host, scalars: Scalars, table: Table) -> None:
        self._scalars, self._table = scalars, table
        self._formulas = Formulas(host)

    def bytes(self, shape: Shape) -> Value:
        type = shape.type
        if type.is_static and type.count * type.element.bytes >> 62:
            raise CompileError(f"a {type} is too large to address", at=(*shape.origins, None)[0])
        return self._scalars.product([*shape.sizes, type.element.bytes])

    def number(self, shape: Shape) -> int:
        if shape.number is None:
            size, *dims = map(self._formulas.of, (self.bytes(shape), *shape.dims))
            shape.number = self._table.add(
                shape.type,
                shape.origins,
                size,
                dims,
                is_temporary=shape.is_temporary,
                iteration=shape.iteration,
            )
        return shape.number


def part_types(type: Tensor) -> list[Type]:
    """Return the types in which a tensor crosses a branch or a call: a resource, its size and its
    dynamic dimensions.
    """
    return [stream.RESOURCE, *[INDEX] * (1 + len(type.dynamic_axes))]


def passed_types(types: Sequence[Type]) -> list[Type]:
    """Return the types that are passed for these.

    The tensors' parts come after all other values.
    """
    parts = [part for type in types if isinstance(type, Tensor) for part in part_types(type)]
    return [*(type for type in types if not isinstance(type, Tensor)), *parts]
