"""Makes a generic op anew: with its loops split or reordered, or with its producers inside it."""

from collections.abc import Callable, Sequence
from itertools import accumulate

from irscope.compiler.generics.builder import (
    Access,
    GenericBuilder,
    Position,
    accesses,
    copy_body,
    extents_of,
    result_position,
    spans,
    substitute,
)
from irscope.compiler.generics.sizes import as_value, conform, reshape, size_of, sizes_of
from irscope.compiler.indexing import materialize
from irscope.ir.affine import Affine, affine, dim
from irscope.ir.affine_bounds import simplify
from irscope.ir.builder import merged_origins
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, linalg, tensor
from irscope.ir.dialects.tensor import Size, static_part
from irscope.ir.effects import is_dead, is_pure
from irscope.ir.rewriter import Rewriter

Reader = Callable[[Access], Value]


def _refill(
    generic: GenericBuilder,
    op: linalg.Generic,
    read: Reader,
    index: Callable[[int], Value],
    outputs: Sequence[tuple[Value, Position]],
) -> None:
    """Give `generic` the body of `op`. `outputs` has the start and the position of each result."""
    arguments = op.body.arguments
    mapping = {
        argument: read(access)
        for access, argument in zip(accesses(op), arguments)
        if argument.users
    }
    carried = arguments[len(arguments) - len(outputs) :]
    for argument, (start, position) in zip(carried, outputs):
        if argument.users or generic.reductions:
            mapping[argument] = generic.accumulator(start, position)
    yielded = copy_body(generic.rw, op, mapping, index)
    for value, argument, (_, position) in zip(yielded, carried, outputs):
        generic.store(value, position, mapping.get(argument))


def replace_results(rw: Rewriter, op: linalg.Generic, values: Sequence[Value]) -> None:
    """Replace the op's results by `values`, which have their elements in any shape."""
    shaped = [
        conform(rw, new, old.tensor, sizes_of(rw, old)) for new, old in zip(values, op.results)
    ]
    rw.replace(op, shaped)


def split_loops(
    rw: Rewriter, op: linalg.Generic, parts: Sequence[Sequence[Size]], order: Sequence[int]
) -> None:
    """Replace each loop by loops of these extents, or by none, and reshape the operands to suit.

    `order` lists the loops with the parallel ones first. Where a map computes with a loop, only the
    first of its parts may be dynamic.
    """
    extents = extents_of(rw.before(op), op)
    firsts = dict(zip(order, accumulate((len(parts[loop]) for loop in order), initial=0)))
    numbers = [range(firsts[n], firsts[n] + len(part)) for n, part in enumerate(parts)]
    joined = [_joined(new, part) for new, part in zip(numbers, parts)]
    new_extents = [size for loop in order for size in parts[loop]]

    def reshaped(access: Access) -> Access:
        sizes: list[Size] = []
        position: list[Affine] = []
        window = False
        for axis, index in enumerate(access.position):
            if index.dim is not None and spans(rw, access, axis, extents):
                sizes += parts[index.dim]
                position += map(dim, numbers[index.dim])
            elif (size := size_of(rw, access.value, axis)) != 1:
                sizes.append(size)
                position.append(simplify(substitute(index, joined), static_part(new_extents)))
                window = True
        value = reshape(rw, access.value, sizes) if access.position else access.value
        return Access(value, tuple(position), window)

    def counter(loop: int) -> Value:
        if not numbers[loop]:
            return rw.constant(0)
        total = generic.counter(numbers[loop][0])
        for number in numbers[loop][1:]:
            scaled = rw(arith.MulI, total, as_value(rw, new_extents[number]))
            total = rw(arith.AddI, scaled, generic.counter(number))
        return total

    inputs = {access: reshaped(access) for access in accesses(op)}
    outputs = [
        reshaped(Access(start, result_position(value)))[:2]
        for start, value in zip(op.outputs, op.results)
    ]
    with GenericBuilder(rw, new_extents, len(new_extents) - len(outputs[0][1])) as generic:
        _refill(generic, op, lambda access: generic.read(inputs[access]), counter, outputs)
    replace_results(rw, op, generic.results)


def _joined(numbers: range, sizes: Sequence[Size]) -> Affine:
    total = affine(0)
    for number, size in zip(numbers, sizes):
        total = (total * size if isinstance(size, int) and total.terms else total) + dim(number)
    return total


def reorder_loops(rw: Rewriter, op: linalg.Generic, order: Sequence[int]) -> None:
    """Renumber the loops in place, so that loop `order[n]` becomes loop `n`."""
    if list(order) != list(range(len(order))):
        loops = [dim(order.index(loop)) for loop in range(len(order))]
        maps = [
            type(old).of(len(order), (substitute(i, loops) for i in old.results)) for old in op.maps
        ]
        rw.update(op, maps=maps)
        for counter in op.walk(linalg.Index):
            rw.update(counter, loop=order.index(counter.loop))


def producer_loops(access: Access) -> Position:
    """Return the loop indices at which the elementwise producer makes the accessed element."""
    loops = list(access.position)
    for own, index in zip(result_position(access.value), access.position):
        loops[own.dim or 0] = index
    return tuple(loops)


def absorb(rw: Rewriter, op: linalg.Generic, is_chosen: Callable[[Access], bool]) -> linalg.Generic:
    """Compute the chosen inputs, which elementwise ops make, in the body; and theirs in turn.

    Returns the op that replaces `op`.
    """
    extents = extents_of(rw.before(op), op)
    computed: dict[tuple[Value, Position], Value] = {}
    absorbed: dict[linalg.Generic, None] = {}

    def read(access: Access) -> Value:
        if any(index.dim is None for index in access.position):
            position = tuple(simplify(index, static_part(extents)) for index in access.position)
            access = access._replace(position=position)
        producer = access.value.owner
        if not isinstance(producer, linalg.Generic) or not is_chosen(access):
            return generic.read(access)
        if access[:2] not in computed:
            loops = producer_loops(access)
            window = access.window or any(index.dim is None for index in loops)
            mapping = {
                argument: read(inner.at(loops, window))
                for inner, argument in zip(accesses(producer), producer.body.arguments)
                if argument.users
            }
            values = copy_body(rw, producer, mapping, lambda loop: generic.index(loops[loop]))
            computed[access[:2]] = values[access.value.index]
            absorbed[producer] = None
        return computed[access[:2]]

    outputs = [(start, result_position(value)) for start, value in zip(op.outputs, op.results)]
    with GenericBuilder(rw, extents, len(op.reduction_loops)) as generic:
        _refill(generic, op, read, generic.counter, outputs)
    made = generic.results[0].owner
    assert isinstance(made, linalg.Generic)
    made.origins = merged_origins([op, *reversed(absorbed)])
    replace_results(rw, op, generic.results)
    for producer in reversed(absorbed):
        if not any(value.users for value in producer.results):
            rw.erase(producer)
    return made


def results_behind(op: linalg.Generic, wanted: Sequence[int]) -> list[int]:
    """Return the numbers of these results, and of those whose accumulators they read."""
    first, end = len(op.inputs), op.body.terminator
    needed, live = set(wanted), set()
    work = [end.operands[number] for number in wanted]
    for inner in op.body.ops[:-1]:
        if not is_pure(inner):
            work += [*inner.operands, *inner.captures()]
    while work:
        value = work.pop()
        if value not in live and value.block is op.body:
            live.add(value)
            if isinstance(value.owner, Op):
                work += [*value.owner.operands, *value.owner.captures()]
            elif value.index >= first:
                needed.add(value.index - first)
                work.append(end.operands[value.index - first])
    return sorted(needed)


def with_only(rw: Rewriter, op: linalg.Generic, kept: Sequence[int]) -> linalg.Generic:
    """Return a copy with some of the results. The others' `outs` stay as unused inputs."""
    first = len(op.inputs)
    order = [n for n in range(len(op.operands)) if n - first not in kept]
    order += [first + number for number in kept]
    body = Block(op.body.arguments[number].type for number in order)
    with rw.inside(body):
        yielded = rw.inline(op.body, [body.arguments[order.index(n)] for n in sorted(order)])
        rw.create(linalg.Yield, [yielded[number] for number in kept])
    for inner in reversed(body.ops[:-1]):
        if is_dead(inner):
            rw.erase(inner)
    operands = [op.operands[number] for number in order]
    return rw.create(
        linalg.Generic,
        operands[: -len(kept)],
        operands[-len(kept) :],
        types=[op.results[number].type for number in kept],
        regions=[body],
        maps=[op.maps[number] for number in order],
        iterators=op.iterators,
        windows=op.windows,
    )


def compute_element(rw: Rewriter, producer: linalg.Generic, extract: tensor.Extract) -> None:
    """Replace the reading of one element of an elementwise generic op by the work that makes it."""
    loops = list(extract.indices)
    for own, index in zip(result_position(producer.result), extract.indices):
        loops[own.dim or 0] = index
    rw.before(extract).origins = producer.origins
    mapping = {
        argument: rw(
            tensor.Extract,
            access.value,
            [materialize(rw, index, loops, unsigned=True) for index in access.position],
        )
        for access, argument in zip(accesses(producer), producer.body.arguments)
        if argument.users
    }
    rw.replace(extract, copy_body(rw, producer, mapping, loops.__getitem__))
    # Its checks on the other elements must still be made.
    if not producer.result.users and (is_pure(producer) or not producer.loop_count):
        rw.erase(producer)
