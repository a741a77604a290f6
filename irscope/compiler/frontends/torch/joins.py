"""Joining, splitting, rolling and padding."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Operand, Size
from irscope.compiler.frontends.torch.promotion import as_array, promoted
from irscope.compiler.frontends.torch.rules import Call, rule, rules
from irscope.compiler.frontends.torch.views import meshgrid, vector, with_rank
from irscope.ir.dialects import torch
from irscope.ir.types import I1


@rule("cat concat concatenate")
def cat(arrays: Sequence[Array], axis: int = 0) -> Array:
    """Join arrays. An empty vector joins anything, as the start of a cache does."""
    arrays = promoted(*arrays)
    kept = [x for x in arrays if x.shape != (0,)]
    return tn.concatenate(kept, axis) if kept else arrays[0]


@rule("roll")
def roll(x: Array, shifts: list[Size], axes: list[int]) -> Array:
    if not axes:
        return tn.reshape(roll(tn.flatten(x), shifts, [0]), x.shape)
    moves: list[Size] = [0] * x.rank
    for shift, axis in zip(shifts, axes, strict=True):
        moves[axis] = (moves[axis] + shift) % tn.larger(x.shape[axis], 1)

    def source(index: Array, move: Size, size: Size) -> Array:
        return index if move == 0 else tn.where(index < move, index + (size - move), index - move)

    return tn.generate(x.builder, x.shape, lambda *at: x.at(*map(source, at, moves, x.shape)))


def _count(call: Call, count: Size) -> int:
    """Return the length of a list of parts. Where sizes do not tell, its unpacking does."""
    if isinstance(count, int):
        return count
    for user in call.op.result.users:
        if user.known_as == "torch.prim.ListUnpack":
            return call.tb.same_size(count, len(user.results))  # type: ignore[return-value]
    raise MismatchError("gives a number of parts that is known only at run time")


def _results(call: Call, parts: list[Array]) -> list[Array] | tuple[Array, ...]:
    """Return the parts as one list, or as separate results, as older exports have them."""
    return tuple(parts) if torch.is_tensor(call.op.results[0].type) else parts


@rule("split.Tensor|sizes split_with_sizes", takes_call=True)
def split(call: Call, x: Array, sizes: Size | list[Size], axis: int = 0) -> Sequence[Array]:
    total = x.shape[x.axis(axis)]
    if not isinstance(sizes, list):
        count = _count(call, tn.ceil_div(total, sizes)) if total != 0 else 1
        sizes = [*[sizes] * (count - 1), total - sizes * (count - 1)]
    call.tb.same_size(total, sum(sizes))
    return _results(call, tn.split(x, axis, sizes))


@rule("chunk", takes_call=True)
def chunk(call: Call, x: Array, count: int, axis: int = 0) -> Sequence[Array]:
    total = x.shape[x.axis(axis)]
    return split(call, x, [0] * count if total == 0 else tn.ceil_div(total, count), axis)


@rule("tensor_split.sections|indices")
def tensor_split(x: Array, cuts: int | list[Size], axis: int = 0) -> list[Array]:
    if isinstance(cuts, int):
        size = x.shape[x.axis(axis)]
        cuts = [n * (size // cuts) + tn.smaller(n, size % cuts) for n in range(1, cuts)]
    return [tn.slice_axis(x, axis, *bounds) for bounds in pairwise([None, *cuts, None])]


@rule("unbind.int", takes_call=True)
def unbind(call: Call, x: Array, axis: int = 0) -> Sequence[Array]:
    count = _count(call, x.shape[x.axis(axis)])
    return _results(call, [tn.select(x, axis, n) for n in range(count)])


@rule("diff")
def diff(x: Array, order: int, axis: int, before: Array | None, after: Array | None) -> Array:
    if order:
        x = cat([part for part in (before, x, after) if part is not None], axis)
    for _ in range(order):
        later, earlier = tn.slice_axis(x, axis, 1, None), tn.slice_axis(x, axis, None, -1)
        x = later ^ earlier if x.dtype is I1 else later - earlier
    return x


@rule("block_diag")
def block_diagonal(arrays: list[Array]) -> Array:
    blocks = [with_rank(x, 2) for x in promoted(*arrays)]
    widths = [x.shape[1] for x in blocks]
    rows = [
        tn.pad(x, [0, sum(widths[:n])], [0, sum(widths[n + 1 :])]) for n, x in enumerate(blocks)
    ]
    return tn.concatenate(rows)


@rule("pad")
def pad(x: Array, amounts: list[Size], mode: str = "constant", value: Operand | None = 0) -> Array:
    """Pad by `amounts`, which are pairs from the last axis back."""
    untouched: list[Size] = [0] * (x.rank - len(amounts) // 2)
    low, high = untouched + amounts[::2][::-1], untouched + amounts[1::2][::-1]
    if mode == "constant":
        return tn.pad(x, low, high, as_array(x.builder, 0 if value is None else value, x.dtype))
    if mode == "circular":
        # What is cut off does not wrap round.
        x = tn.pad(x, [tn.smaller(n, 0) for n in low], [tn.smaller(n, 0) for n in high])
        low, high = [tn.larger(n, 0) for n in low], [tn.larger(n, 0) for n in high]
        return tn.pad_from_within(x, low, high, "wrap")
    if mode not in ("reflect", "replicate"):
        raise MismatchError(f"has the unknown mode {mode!r}")
    return tn.pad_from_within(x, low, high, "reflect" if mode == "reflect" else "edge")


@rule("pad_sequence")
def pad_sequences(
    arrays: list[Array], batch_first: bool, value: float, side: str = "right"
) -> Array:
    longest = reduce(tn.larger, (x.shape[0] for x in arrays))

    def lengthened(x: Array) -> Array:
        amounts = [0, longest - x.shape[0]][:: 1 if side == "right" else -1]
        return pad(x, [0, 0] * (x.rank - 1) + amounts, "constant", value)

    return tn.stack([lengthened(x) for x in arrays], 0 if batch_first else 1)


rules(
    {
        "stack": lambda arrays, axis=0: tn.stack(promoted(*arrays), axis),
        "hstack": lambda arrays: cat([vector(x) for x in arrays], int(arrays[0].rank > 1)),
        "vstack row_stack": lambda arrays: cat([with_rank(x, 2) for x in arrays]),
        "column_stack": lambda arrays: cat(
            [x if x.rank > 1 else tn.reshape(x, [x.count, 1]) for x in arrays], 1
        ),
        "dstack": lambda arrays: cat(
            [x if x.rank > 2 else tn.expand_dims(with_rank(x, 2), -1) for x in arrays], 2
        ),
        "hsplit.int|array": lambda x, cuts: tensor_split(x, cuts, int(x.rank > 1)),
        "vsplit.int|array": tensor_split,
        "dsplit.int|array": lambda x, cuts: tensor_split(x, cuts, 2),
        "cartesian_prod": lambda arrays: (
            tn.stack([*map(tn.flatten, meshgrid(arrays))], 1) if arrays[1:] else arrays[0]
        ),
        "constant_pad_nd": lambda x, amounts, value=0: pad(x, amounts, "constant", value),
        "reflection_pad1d reflection_pad2d reflection_pad3d": lambda x, n: pad(x, n, "reflect"),
        "replication_pad1d replication_pad2d replication_pad3d": lambda x, amounts: pad(
            x, amounts, "replicate"
        ),
        "_pad_circular": lambda x, amounts: pad(x, amounts, "circular"),
    }
)
