"""Buffers inside kernels: the stack, shared memory, and single elements of any buffer."""

from irscope.ir.core import Op, Trait, Value
from irscope.ir.definition import define
from irscope.ir.dialects.tensor import check_indices, check_mixed
from irscope.ir.fields import attribute, element_type_of, operand, operands, result
from irscope.ir.kinds import INT
from irscope.ir.types import INDEX, MemRef


class Allocation(Op):
    traits = Trait.ALLOCATES
    dynamic_sizes = operands(INDEX)
    symbols = operands(INDEX)
    """Only for layouts, which are not supported; MLIR's generic form counts them."""
    padding = attribute(INT, 0, key="irscope.padding")
    """How many elements at the end of each row are there only to avoid bank conflicts."""
    copies = attribute(INT, 1, key="irscope.copies")
    """Over 1, the first axis picks one of this many copies, so that loads can run ahead."""
    buffer = result(MemRef)
    syntax = "`(` $dynamic_sizes `)` attr-dict `:` type($buffer)"

    def verify(self) -> None:
        made = self.buffer.memref
        check_mixed(self, "sizes", made.shape, self.dynamic_sizes, made.rank)


@define("memref.alloca")
class Alloca(Allocation):
    """On the stack of one thread."""


@define("memref.alloc")
class Alloc(Allocation):
    """In a workgroup's shared memory."""


class Access(Op):
    """Any op that reads or writes a buffer from a position."""

    buffer: Value
    indices: tuple[Value, ...]

    def verify(self) -> None:
        check_indices(self, self.buffer.memref, self.indices)


@define("memref.load", Trait.READS)
class Load(Access):
    buffer = operand(MemRef)
    indices = operands(INDEX)
    value = result(element_type_of("buffer"))
    syntax = "$buffer `[` $indices `]` attr-dict `:` type($buffer)"


@define("memref.prefetch")
class Prefetch(Access):
    """Asks for a line to be brought to the second cache. It may lie outside the buffer."""

    buffer = operand(MemRef)
    indices = operands(INDEX)
    syntax = (
        "$buffer `[` $indices `]` `,` `read` `,` `locality` `<` `2` `>` `,` `data`"
        " attr-dict `:` type($buffer)"
    )


@define("memref.store")
class Store(Access):
    value = operand(element_type_of("buffer"))
    buffer = operand(MemRef)
    indices = operands(INDEX)
    syntax = "$value `,` $buffer `[` $indices `]` attr-dict `:` type($buffer)"
