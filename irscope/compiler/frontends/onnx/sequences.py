"""Sequences and optional values. A sequence is a list, unless only the program knows its length."""

from typing import Any

from msgspec import Struct

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.compiler.frontends.onnx.operands import constant
from irscope.compiler.frontends.onnx.rules import Node, rule, rules
from irscope.compiler.frontends.onnx.slicing import pieces
from irscope.ir.types import I1, I64

rules(
    {
        "SequenceEmpty": lambda *, dtype=1: [],
        "SequenceConstruct": lambda *arrays: list(arrays),
        "Optional OptionalGetElement": lambda x=None: x,
        "OptionalHasElement": lambda node, x=None: node.tb.scalar(x is not None, I1),
    }
)


class Pieces(Struct, frozen=True):
    """A tensor cut along an axis into pieces of `most`, of which the last may be shorter."""

    whole: Array
    axis: int
    most: Size
    keeps_axis: bool

    @property
    def count(self) -> Size:
        return tn.ceil_div(self.whole.shape[self.axis], self.most)

    def at(self, place: Size) -> Array:
        start = place * self.most
        if not self.keeps_axis:
            return tn.squeeze(tn.narrow(self.whole, self.axis, start, 1), self.axis)
        rest = self.whole.shape[self.axis] - start
        return tn.narrow(self.whole, self.axis, start, tn.smaller(self.most, tn.larger(rest, 0)))


class Joined(Struct, frozen=True):
    """A sequence of which only its `ConcatFromSequence` is left."""

    array: Array


class Joining(Struct, frozen=True):
    """How a loop builds that, a few rows at a time."""

    axis: int
    new_axis: int = 0

    def rows(self, items: list[Array]) -> Array:
        if self.new_axis:
            return tn.stack(items)
        return tn.concatenate([tn.move_axis(x, self.axis, 0) for x in items])

    def finished(self, earlier: list[Array], rows: Array) -> Joined:
        rows = tn.concatenate([self.rows(earlier), rows]) if earlier else rows
        return Joined(tn.move_axis(rows, 0, self.axis))


def _listed(items: list[Array] | Pieces) -> list[Array]:
    if isinstance(items, Pieces):
        raise MismatchError("needs the length of its sequence to be known when compiling")
    return items


@rule("SequenceLength")
def length(node: Node, items: list[Array] | Pieces) -> Array:
    return node.tb.scalar(items.count if isinstance(items, Pieces) else len(items), I64)


def _place(position: Array | None, items: list[Array], count: int) -> int:
    """Return a position as one of `count` places, by default the last."""
    place = count - 1 if position is None else constant(position, "the position")
    if not -len(items) <= place < count:
        raise MismatchError(f"has position {place} in a sequence of {len(items)}")
    return place + len(items) if place < 0 else place


@rule("SequenceAt")
def item_at(items: list[Array] | Pieces, position: Array) -> Array:
    if isinstance(items, Pieces):
        place = tn.from_the_end(tn.to_size(position), items.count)
        checked = tn.in_range(position.builder.scalar(place, I64), items.count, "check")
        return items.at(place if isinstance(place, int) else tn.to_size(checked, natural=True))
    if position.literal is None and len({x.shape for x in items}) == 1:
        return tn.take(tn.stack(items), tn.squeeze(position))
    return items[_place(position, items, len(items))]


@rule("SequenceInsert")
def insert(items: list[Array], x: Array, position: Array | None = None) -> list[Array]:
    place = _place(position, items, len(_listed(items)) + 1)
    return [*items[:place], x, *items[place:]]


@rule("SequenceErase")
def erase(items: list[Array], position: Array | None = None) -> list[Array]:
    place = _place(position, items, len(_listed(items)))
    return items[:place] + items[place + 1 :]


@rule("ConcatFromSequence")
def join(items: list[Array] | Joined, *, axis: int, new_axis: int = 0) -> Array:
    if isinstance(items, Joined):
        return items.array
    return (tn.stack if new_axis else tn.concatenate)(_listed(items), axis)


@rule("SplitToSequence")
def split(
    x: Array, sizes: Array | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Array] | Pieces:
    if sizes is not None and sizes.rank:
        return pieces(x, axis, tn.to_sizes(sizes, natural=True))
    most = 1 if sizes is None else tn.to_size(sizes, natural=True)
    made = Pieces(x, axis, most, bool(keepdims) or sizes is not None)
    return list(map(made.at, range(made.count))) if isinstance(made.count, int) else made


@rule("SequenceMap")
def each(node: Node, items: list[Array], *more: Any) -> tuple[list[Array], ...]:
    rows = [
        node.tb.run(
            node.op.regions[0].entry, [x[n] if isinstance(x, list) else x for x in (items, *more)]
        )
        for n in range(len(_listed(items)))
    ]
    return tuple([row[n] for row in rows] for n in range(len(node.op.results)))
