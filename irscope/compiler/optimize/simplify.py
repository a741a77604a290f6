"""Local simplifications of tensor code whose generic ops are in normal form."""

from irscope.compiler.cleanup.canonicalize import CANONICALIZE
from irscope.compiler.generics.builder import (
    GenericBuilder,
    accesses,
    extents_of,
    is_splat,
    result_position,
    spans,
    splat_value,
)
from irscope.compiler.generics.kinds import is_contraction, is_elementwise, is_view
from irscope.compiler.generics.rebuilding import absorb, compute_element, results_behind, with_only
from irscope.compiler.generics.sizes import (
    as_value,
    conform,
    known,
    reshape,
    same_sizes,
    size_of,
    sizes_of,
    splat,
    underlying,
)
from irscope.compiler.optimize.slabs import SLABS
from irscope.compiler.optimize.tables import TABLES
from irscope.compiler.passes import PatternPass
from irscope.ir.core import Value
from irscope.ir.dialects import arith, flow, linalg, tensor
from irscope.ir.dialects.arith import integer_of
from irscope.ir.effects import is_pure
from irscope.ir.elements import Elements
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Float, Integer, Tensor

SIZES = PatternSet()
TENSORS = PatternSet(SIZES, CANONICALIZE, TABLES, SLABS)

MAX_HOST_WORK_DEPTH = 8


class SimplifyTensors(PatternPass, name="simplify-tensors", optional=True):
    """Fold scalars, sizes, splats and reshapes, and drop the copies and results of no use."""

    patterns = TENSORS


@SIZES.pattern
def resolve_size(op: tensor.Dim, rw: Rewriter) -> Value | None:
    axis, rank = integer_of(op.axis), op.source.tensor.rank
    if axis is None:
        sizes = [as_value(rw, size) for size in sizes_of(rw, op.source) or [0]]
        chosen = sizes[0]
        for other in range(1, rank):
            matches = rw(arith.CmpI, op.axis, rw.constant(other), predicate="eq")
            chosen = rw(arith.Select, matches, sizes[other], chosen)
        return chosen
    if not 0 <= axis < rank:
        op.fail(f"asks for axis {axis} of {op.source.type}")
    size = size_of(rw, op.source, axis)
    return None if size is op.output else as_value(rw, size)


@SIZES.pattern
def fold_reshape(op: flow.Reshape, rw: Rewriter) -> Value | None:
    source = op.source
    if source.tensor.element is not op.output.tensor.element:
        return None
    root = underlying(source)
    same = root.type is op.output.type and (
        len(op.dynamic_sizes) < 2 or same_sizes(sizes_of(rw, root), op.sizes)
    )
    if same or root is not source or isinstance(root.owner, tensor.Empty | tensor.Splat):
        return reshape(rw, root, op.sizes)
    return None


@TENSORS.pattern
def fold_extract(op: tensor.Extract, rw: Rewriter) -> Value | None:
    source = underlying(op.source)
    if is_splat(source):
        return splat_value(rw, source)
    offset = 0
    for index, size in zip(map(integer_of, op.indices), op.source.tensor.shape):
        if index is None or size is None or not 0 <= index < size:
            return None
        offset = offset * size + index
    match source.owner:
        case tensor.FromElements(elements=elements):
            return elements[offset]
        case arith.Constant(value=Elements() as held) if held.has_data:
            return rw.constant(held.array.flat[offset].item(), op.output.type)
    return None


@TENSORS.pattern
def splat_equal_elements(op: tensor.FromElements, rw: Rewriter) -> Value | None:
    if len(set(op.elements)) != 1:
        return None
    return splat(rw, op.elements[0], op.output.tensor.static_shape)


@TENSORS.pattern
def compute_on_host(op: tensor.Extract, rw: Rewriter) -> None:
    """Compute an element on the host, so that sizes and counters wait for no device."""
    producer = op.source.owner
    on_host = not any(isinstance(each, linalg.Generic | flow.Looped) for each in op.ancestors())
    if not on_host or not is_elementwise(producer) or None in map(integer_of, op.indices):
        return
    if _is_host_work(op.source, MAX_HOST_WORK_DEPTH):
        compute_element(rw, producer, op)


def _is_host_work(value: Value, depth: int) -> bool:
    op = underlying(value).owner
    if isinstance(op, tensor.FromElements | tensor.Splat | arith.Constant):
        return value.tensor.is_static
    if not depth or not is_elementwise(op) or len(op.results) > 1:
        return False
    made = (result for inner in op.walk() for result in inner.results)
    if not all(isinstance(each.type, Integer) for each in made):
        return False
    read = (each for each in (*op.inputs, *op.captures()) if isinstance(each.type, Tensor))
    return all(_is_host_work(each, depth - 1) for each in read)


@TENSORS.pattern
def extract_past_unit_axes(op: tensor.Extract, rw: Rewriter) -> Value | None:
    """Read through a reshape that only adds or drops unit axes that are indexed by 0."""
    source, shape = underlying(op.source), op.source.tensor.shape
    if source is op.source:
        return None
    kept = [
        axis for axis, size in enumerate(shape) if size != 1 or integer_of(op.indices[axis]) != 0
    ]
    sizes, given = sizes_of(rw, source), sizes_of(rw, op.source)
    if not same_sizes([size for size in sizes if size != 1], [given[axis] for axis in kept]):
        return None
    indices = iter(op.indices[axis] for axis in kept)
    return rw(tensor.Extract, source, [rw.constant(0) if n == 1 else next(indices) for n in sizes])


@TENSORS.pattern
def fold_whole_insert(op: tensor.InsertSlice, rw: Rewriter) -> Value | None:
    sizes = [known(size) for size in op.sizes]
    if 0 in sizes:
        return op.target
    in_place = all(known(n) == 0 for n in op.offsets) and all(known(n) == 1 for n in op.strides)
    if in_place and same_sizes(sizes, sizes_of(rw, op.target)):
        return conform(rw, op.source, op.output.tensor, sizes)
    return None


@TENSORS.pattern
def fold_copy(op: linalg.Generic, rw: Rewriter) -> Value | None:
    if not is_view(op) or (number := op.body.terminator.operands[0].index) >= len(op.inputs):
        return None
    access, extents = accesses(op)[number], extents_of(rw, op)
    if access.position != result_position(op.result):
        return None
    if not all(spans(rw, access, axis, extents) for axis in range(len(extents))):
        return None
    return conform(rw, access.value, op.result.tensor)


@TENSORS.pattern
def fold_uniform_generic(op: linalg.Generic, rw: Rewriter) -> Value | None:
    if len(op.results) != 1 or not (is_elementwise(op) or None not in op.extents()):
        return None
    (value,) = op.body.terminator.operands
    if op.body.first is op.body.last and value.block is not op.body:
        pass
    elif isinstance(value.owner, arith.Constant) and is_pure(op):
        value = rw.clone(value.owner, {}).output
    else:
        return None
    return conform(rw, splat(rw, value, sizes_of(rw, op.result)), op.result.tensor)


@TENSORS.pattern
def drop_needless_inputs(op: linalg.Generic, rw: Rewriter) -> None:
    """Drop the inputs that are unused, and make scalars of those that are splats."""
    for value, argument in zip(op.inputs, op.body.arguments):
        if is_splat(value) or not (argument.users or isinstance(value.owner, tensor.Empty)):
            absorb(rw, op, lambda _: False)
            return


@TENSORS.pattern
def drop_unused_results(op: linalg.Generic, rw: Rewriter) -> None:
    if len(op.results) > 1:
        kept = results_behind(op, [value.index for value in op.results if value.users])
        if 0 < len(kept) < len(op.results):
            for number, value in zip(kept, with_only(rw, op, kept).results):
                rw.replace_uses(op.results[number], value)
            rw.erase(op)


@TENSORS.pattern
def add_start_afterwards(op: linalg.Generic, rw: Rewriter) -> None:
    """Add a contraction's bias afterwards, since broadcasting it first takes a dispatch."""
    start = op.outputs[0]
    if not is_elementwise(underlying(start).owner) or not is_contraction(op):
        return
    made = op.result.tensor
    sizes, users = sizes_of(rw, op.result), list(op.result.users)
    zeros = splat(rw, rw.constant(0, made.element), sizes)
    rw.update(op, outputs=[conform(rw, zeros, made)])
    with GenericBuilder(rw.after(op), sizes) as generic:
        terms = generic.load(op.result, generic.loops), generic.load(start, generic.loops)
        generic.store(rw(arith.AddF if isinstance(made.element, Float) else arith.AddI, *terms))
    total = conform(rw, generic.result, made)
    total.origin, op.result.origin = op.result.origin, None  # Only the sum is the source's value.
    for user in users:
        rw.set_operands(user, [total if value is op.result else value for value in user.operands])
