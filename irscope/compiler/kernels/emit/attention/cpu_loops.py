"""How a CPU's thread goes through each fused op of an attention, for many queries and for few."""

from collections.abc import Mapping

from irscope.compiler.kernels.attention import Attention
from irscope.compiler.kernels.attributes import LoopSchedule
from irscope.compiler.kernels.structure import FusedOp
from irscope.ir.types import F32
from irscope.targets import Target

MAX_FEW_QUERIES = 8
"""More are worth vectors of their own."""
_FEW_QUERIES_TILE_BYTES = 4096
_MAX_UNROLLED = 4


def register_tile(target: Target) -> tuple[int, int]:
    """Return how many vectors of queries, and how many keys or columns, are summed at once."""
    vectors = 4 if target.vector_bits == 128 and target.vector_registers > 16 else 2
    return vectors, min(_accumulators(target) // vectors, 8)


def keys_for_few_queries(attention: Attention) -> int:
    """Return the keys of a tile, which is short so that its reading overlaps the work before."""
    key_bytes = attention.depth * attention.key.tensor.tensor.element.bytes
    return next((keys for keys in (64, 32) if keys * key_bytes <= _FEW_QUERIES_TILE_BYTES), 16)


def stack_bytes(attention: Attention, queries: int, keys: int) -> int:
    """Return the most that the buffers for a tile of many queries take."""
    width, columns = max(attention.depth, attention.columns), attention.columns
    elements = queries * (width + columns + keys + 4) + columns
    if any(each.tensor.tensor.element is not F32 for each in (attention.key, attention.value)):
        elements += keys * width
    if attention.may_have_few_queries:
        elements += width + 2 * columns + keys_for_few_queries(attention) + 4
    return elements * F32.bytes


def loop_schedules(
    attention: Attention, queries: int, target: Target
) -> dict[FusedOp, LoopSchedule]:
    """Return the schedules for a tile of so many queries."""
    lanes, own, row = target.vector_bits // F32.bits, attention.shared_loops, attention.row_loop
    contractions = attention.products, attention.mixing

    def along(loop: int, unroll: Mapping[int | None, int]) -> LoopSchedule:
        return LoopSchedule(tuple(unroll.get(each, 1) for each in range(own + 2)), loop, lanes)

    if row is None or queries <= MAX_FEW_QUERIES:
        rows = queries if queries <= _MAX_UNROLLED else -(-queries // 2)
        unroll = {row: rows, own: min(_accumulators(target) // rows, _MAX_UNROLLED)}
        softmax = attention.scores, attention.maximum, attention.powers, attention.total
        return dict.fromkeys(softmax, along(own, {})) | {
            fused: along(own if fused.inputs[1].stride(own, lanes) == 1 else own + 1, unroll)
            for fused in contractions
        }
    vectors, height = register_tile(target)
    across = along(row, {row: queries // lanes})
    return dict.fromkeys(contractions, along(row, {row: vectors, own: height})) | {
        attention.scores: along(row, {own: lanes}) if _has_squares(attention, lanes) else across,
        attention.maximum: across,
        attention.powers: LoopSchedule(vectorize=row, lanes=queries),
        attention.total: across,
    }


def _has_squares(attention: Attention, lanes: int) -> bool:
    """Return whether a stored mask has whole squares, which can be transposed in registers."""
    masks = (x for x in attention.scores.inputs if x.tensor is not attention.products.op.result)
    is_stored = any({attention.row_loop, attention.shared_loops} <= mask.loops for mask in masks)
    return is_stored and isinstance(attention.keys, int) and attention.keys % lanes == 0


def _accumulators(target: Target) -> int:
    return target.vector_registers * 3 // 4
