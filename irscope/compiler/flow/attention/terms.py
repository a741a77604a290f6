"""What an element of a tensor is computed from, however the work is divided among generic ops."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from msgspec import Struct

from irscope.compiler.generics.builder import Access, Position, accesses, is_splat
from irscope.compiler.generics.rebuilding import producer_loops
from irscope.compiler.generics.sizes import underlying
from irscope.compiler.kernels.structure import FusedOp
from irscope.ir.affine import dim
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, linalg, tensor
from irscope.ir.types import Scalar, element_of


class Reduction(NamedTuple):
    """A generic op that combines one value of its body along the keys."""

    op: linalg.Generic
    loops: Position
    combiner: type[Op]
    value: Value
    start: int | float


class Term(Struct, eq=False):
    """A scalar expression. `Terms` makes each once, so that equal ones are the same object."""

    kind: type[Op] | None
    type: Scalar
    operands: tuple[Term, ...] = ()
    detail: object = None
    """A constant's number, a comparison's predicate, a `Reduction`, or what else tells it apart."""

    def is_number(self, number: float) -> bool:
        return self.kind is arith.Constant and self.detail == number


class Terms:
    """Expands the results of some generic ops. Any other tensor's element is a leaf."""

    def __init__(self, expanded: Container[Op], key_loop: int) -> None:
        self._expanded, self._key = expanded, dim(key_loop)
        self._interned: dict[object, Term] = {}
        self._known: dict[tuple[Value, Position], Term] = {}
        self.leaves: list[Access] = []

    def of_element(self, access: Access) -> Term:
        op, type = access.value.owner, access.value.tensor.element
        if isinstance(op, linalg.Generic) and op in self._expanded and not access.window:
            loops = producer_loops(access._replace(position=self._padded(access, op)))
            if not op.reduction_loops:
                return self._of_value(op.body.terminator.operands[access.value.index], op, loops)
            if reduction := self._reduction(op, loops):
                term = self._of_value(reduction.value, op, loops)
                return self._term(linalg.Generic, type, (term,), reduction)
        self.leaves.append(access)
        return self._term(None, type, (), access[:2])

    def _padded(self, access: Access, op: linalg.Generic) -> Position:
        return (*access.position, *[self._key] * len(op.reduction_loops))

    def _reduction(self, op: linalg.Generic, loops: Position) -> Reduction | None:
        combiners, start = FusedOp(op).combiners, splat_number(op.outputs[0])
        is_along_keys = not any(self._key.dims & index.dims for index in loops[:-1])
        if len(op.results) != 1 or not combiners or start is None or not is_along_keys:
            return None
        combiner, accumulator = combiners[0], op.body.arguments[-1]
        value = next(each for each in combiner.operands if each is not accumulator)
        return Reduction(op, loops, type(combiner), value, start)

    def _of_value(self, value: Value, op: linalg.Generic, loops: Position) -> Term:
        if (value, loops) not in self._known:
            self._known[value, loops] = self._expand(value, op, loops)
        return self._known[value, loops]

    def _expand(self, value: Value, op: linalg.Generic, loops: Position) -> Term:
        maker, type = value.owner, element_of(value.type)
        if (number := arith.constant_of(value)) is not None:
            return self._term(arith.Constant, type, (), number)
        if not op.defines(value):
            return self._term(None, type, (), value)
        if maker is op.body and value.index < len(op.inputs):
            return self.of_element(accesses(op)[value.index].at(loops))
        if isinstance(maker, linalg.Index):
            return self._term(linalg.Index, type, (), loops[maker.loop])
        if not isinstance(maker, arith.Elementwise) or len(maker.results) > 1:
            for read in (*maker.operands, *maker.captures()) if isinstance(maker, Op) else ():
                self._of_value(read, op, loops)  # for its leaves
            return self._term(None, type, (), (value, loops))
        operands = tuple(self._of_value(each, op, loops) for each in maker.operands)
        predicate = maker.predicate if isinstance(maker, arith.CmpF | arith.CmpI) else None
        return self._term(maker.__class__, type, operands, predicate)

    def _term(
        self, kind: type[Op] | None, type: Scalar, operands: tuple[Term, ...], detail: object
    ) -> Term:
        key = kind, type, operands, detail
        return self._interned.setdefault(key, Term(*key))


def splat_number(value: Value) -> int | float | None:
    """Return the constant that fills a tensor, if there is one."""
    if not is_splat(value):
        return None
    source = underlying(value)
    maker = source.owner
    return arith.constant_of(maker.value if isinstance(maker, tensor.Splat) else source)
