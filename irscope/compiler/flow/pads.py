"""Has the generic op that makes a tensor write it where its padded copy would be."""

from __future__ import annotations

from msgspec import Struct

from irscope.compiler.generics.sizes import estimate, same_size, sizes_of, splat
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import AffineMap
from irscope.ir.builder import merged_origins
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, linalg, scf, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.tensor import dynamic_part, static_part
from irscope.ir.rewriter import Rewriter
from irscope.targets import Target

BORDER = "irscope.border"
"""On an `insert_slice` into a splat of this number: its kernel fills the rest of the target."""

MAX_GROWTH = 4


class FusePads(Pass, name="fuse-pads", optional=True):
    """On a CPU, a kernel whose result is padded writes the border too, and nothing is copied."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        if self.target.is_gpu:
            return
        for op in module.walk(linalg.Generic):
            if (pad := _as_pad(rw, op)) and _can_fuse(pad):
                _fuse(rw, pad)


class _Pad(Struct, frozen=True):
    op: linalg.Generic
    extract: tensor.Extract
    offsets: list[int]
    border: arith.Constant

    @property
    def source(self) -> Value:
        return self.extract.source

    @property
    def other_readers(self) -> list[Op]:
        return [user for user in self.source.users if user is not self.extract]


def _as_pad(rw: Rewriter, op: linalg.Generic) -> _Pad | None:
    """Return the op as a pad, if it is what `lower-tensor-ops` makes of a pad by constants."""
    choice = op.body.terminator.operands[0].owner
    if len(op.operands) > 1 or op.reduction_loops or not isinstance(choice, scf.If):
        return None
    extract, border = (arm.entry.terminator.operands[0].owner for arm in choice.regions)
    if not (isinstance(extract, tensor.Extract) and isinstance(border, arith.Constant)):
        return None
    index_work = arith.Constant | arith.SubI | arith.CmpI | arith.AndI | linalg.Index
    known = index_work | scf.Yield | linalg.Yield
    if not all(each in (choice, extract) or isinstance(each, known) for each in op.walk()):
        return None
    places = [_shifted_loop(index) for index in extract.indices]
    if [place and place[0] for place in places] != [index.dim for index in op.maps[0].results]:
        return None
    offsets = [place[1] for place in places if place]
    bounded = set()
    sizes = zip(places, offsets, sizes_of(rw, extract.source), sizes_of(rw, op.result))
    for place, offset, size, whole in sizes:
        if isinstance(size, int) and isinstance(whole, int) and 0 <= offset <= whole - size:
            bounded |= {(place, size)} if whole > size else set()
        elif offset or not same_size(size, whole):
            return None
    return _Pad(op, extract, offsets, border) if _bounds(choice.condition) == bounded else None


def _shifted_loop(index: Value) -> tuple[int, int] | None:
    """Return the loop and the constant, for an index that is a counter minus a constant."""
    op, shift = index.owner, 0
    if isinstance(op, arith.SubI) and (number := arith.integer_of(op.rhs)) is not None:
        op, shift = op.lhs.owner, number
    return (op.loop, shift) if isinstance(op, linalg.Index) else None


def _bounds(condition: Value) -> set[object]:
    """Return the index and its bound, for each test of a conjunction."""
    op = condition.owner
    if isinstance(op, arith.AndI):
        return _bounds(op.lhs) | _bounds(op.rhs)
    if isinstance(op, arith.CmpI) and op.predicate == "ult":
        return {(_shifted_loop(op.lhs), arith.integer_of(op.rhs))}
    return {None}


def _can_fuse(pad: _Pad) -> bool:
    source, producer = pad.source, pad.source.owner
    if not isinstance(producer, linalg.Generic) or len(producer.results) > 1:
        return False
    sizes = [estimate(value.tensor.shape) for value in (source, pad.op.result)]
    return (
        producer.block is pad.op.block
        and source.tensor.shape.count(None) == pad.op.result.tensor.shape.count(None)
        and sizes[1] <= MAX_GROWTH * sizes[0]
        and all(_can_read_padded(user, source) for user in pad.other_readers)
    )


def _can_read_padded(user: Op, source: Value) -> bool:
    """Return whether the user can read the padded tensor: other operands give its extents."""
    if not isinstance(user, linalg.Generic) or source in user.outputs:
        return False
    operands = enumerate(zip(user.operands, user.maps))
    whole = (m for n, (value, m) in operands if value is not source and n not in user.windows)
    return {axis.dim for each in whole for axis in each.results} >= set(range(user.loop_count))


def _fuse(rw: Rewriter, pad: _Pad) -> None:
    source, readers, producer = pad.source, pad.other_readers, pad.source.owner
    assert isinstance(producer, Op)
    rw.after(producer).origins = merged_origins([producer, pad.op])
    sizes = sizes_of(rw, source)
    whole = [padded or size for padded, size in zip(pad.op.result.tensor.shape, sizes)]
    target = splat(rw, rw.clone(pad.border, {}).result, whole)
    insertion = rw.create(
        tensor.InsertSlice,
        *(source, target, [], dynamic_part(sizes), []),
        static_offsets=tuple(pad.offsets),
        static_sizes=static_part(sizes),
        static_strides=(1,) * len(sizes),
    )
    insertion.attributes[BORDER] = pad.border.value
    rw.replace(pad.op, insertion.output)
    for user in readers:
        assert isinstance(user, linalg.Generic)
        maps, read = list(user.maps), [n for n, v in enumerate(user.operands) if v is source]
        for number in read:
            axes = (axis + offset for axis, offset in zip(maps[number].results, pad.offsets))
            maps[number] = AffineMap.of(user.loop_count, axes)
        rw.set_operands(user, [insertion.output if v is source else v for v in user.operands])
        rw.update(user, maps=maps, windows=sorted({*user.windows, *read}))
