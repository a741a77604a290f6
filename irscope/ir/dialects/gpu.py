"""A kernel's place in its grid, and how its threads meet. CPU kernels use `block_id` too."""

import re
from typing import NamedTuple

from irscope.ir.core import Op, Trait
from irscope.ir.definition import define
from irscope.ir.dialects.memref import Access
from irscope.ir.fields import attribute, operand, operands, result, same_as
from irscope.ir.kinds import FLAG, Int, Keyword
from irscope.ir.types import F32, FLOATS, I1, I32, INDEX, DialectType, MemRef, Scalar, Type

AXES = ("x", "y", "z")

_MATRIX = "gpu.mma_matrix"
_MATRIX_PARAMETERS = re.compile(r'(\d+)x\1x(b?f16|f32), "(\w+)"')


class Position(Op):
    traits = Trait.PURE
    axis = attribute(Keyword(" ".join(AXES), "gpu", "dim"), key="dimension")
    output = result(INDEX)
    syntax = "$axis attr-dict"

    def result_hint(self) -> str:
        return f"{self.op_name.removeprefix('gpu.')}_{self.axis}"


@define("gpu.block_id")
class BlockId(Position):
    pass


@define("gpu.grid_dim")
class GridDim(Position):
    pass


@define("gpu.thread_id")
class ThreadId(Position):
    pass


@define("gpu.barrier")
class Barrier(Op):
    """All threads of the workgroup meet, and see what the others wrote."""

    syntax = "attr-dict"


@define("gpu.shuffle")
class Shuffle(Op):
    """`value` as another thread of the subgroup has it. All of the subgroup take part."""

    mode = attribute(Keyword("xor", "gpu", "shuffle_mode"))
    value = operand()
    offset = operand(I32)
    width = operand(I32)
    output = result(same_as("value"))
    valid = result(I1)
    syntax = "$mode $value `,` $offset `,` $width attr-dict `:` type($value)"


class Matrix(NamedTuple):
    """A square matrix that a subgroup holds, in a way that only the driver knows."""

    side: int
    element: Scalar
    role: str
    """`AOp` or `BOp` for an operand, `COp` for accumulators."""

    @staticmethod
    def of(type: Type) -> "Matrix | None":
        is_matrix = isinstance(type, DialectType) and type.name == _MATRIX
        found = _MATRIX_PARAMETERS.search(type.text) if is_matrix else None
        return Matrix(int(found[1]), FLOATS[found[2]], found[3]) if found else None


def matrix_type(side: int, element: Scalar, role: str) -> Type:
    return DialectType(_MATRIX, f'{side}x{side}x{element}, "{role}"')


class MatrixAccess(Access):
    row_length = attribute(Int(INDEX), key="leadDimension")
    transpose = attribute(FLAG, False)


@define("gpu.subgroup_mma_load_matrix", Trait.READS)
class LoadMatrix(MatrixAccess):
    buffer = operand(MemRef)
    indices = operands(INDEX)
    value = result(DialectType)
    syntax = "$buffer `[` $indices `]` attr-dict `:` type($buffer) `->` type($value)"


@define("gpu.subgroup_mma_store_matrix")
class StoreMatrix(MatrixAccess):
    value = operand(DialectType)
    buffer = operand(MemRef)
    indices = operands(INDEX)
    syntax = "$value `,` $buffer `[` $indices `]` attr-dict `:` type($value) `,` type($buffer)"


@define("gpu.subgroup_mma_constant_matrix", Trait.PURE)
class ConstantMatrix(Op):
    value = operand(F32)
    output = result(DialectType)
    syntax = "$value attr-dict `:` type($output)"


@define("gpu.subgroup_mma_compute")
class MultiplyMatrices(Op):
    """`lhs * rhs + addend`. All of the subgroup take part."""

    lhs = operand(DialectType)
    rhs = operand(DialectType)
    addend = operand(DialectType)
    output = result(same_as("addend"))
    syntax = """$lhs `,` $rhs `,` $addend attr-dict
        `:` type($lhs) `,` type($rhs) `->` type($addend)"""
