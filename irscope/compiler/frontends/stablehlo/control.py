"""Loops, branches, tuples and tokens."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.stablehlo.translator import HloTranslator, dtype_of, rule
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import func, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.stablehlo import regions as hlo
from irscope.ir.dialects.stablehlo.base import is_nested
from irscope.ir.dialects.stablehlo.elementwise import Compare, Constant, Convert, Elementwise
from irscope.ir.dialects.stablehlo.movement import BroadcastInDim, Reshape, Slice
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I64, FunctionType, Integer, Tensor, TupleType, Type

MAX_UNROLLED = 8


def _members(type: Type) -> tuple[Type, ...]:
    return type.members if isinstance(type, TupleType) else ()


def _leaf_types(types: Sequence[Type]) -> list[Type]:
    return [leaf for t in types for leaf in (_leaf_types(_members(t)) if is_nested(t) else [t])]


def _leaves(meanings: Sequence[Any]) -> list[Array]:
    return [leaf for x in meanings for leaf in (_leaves(x) if isinstance(x, tuple) else [x])]


def _nested(types: Sequence[Type], leaves: Iterator[Array]) -> list[Any]:
    return [
        tuple(_nested(_members(t), leaves)) if is_nested(t) else next(leaves, None) for t in types
    ]


def _types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values]


def flatten_signatures(module: Module, rw: Rewriter) -> None:
    """Have callers pass the members of a tuple one by one, and nothing for a token."""

    def packed(type: Type, block: Block) -> Value:
        if not is_nested(type):
            return block.add_argument(type)
        return rw(hlo.Tuple, [packed(member, block) for member in _members(type)], type=type)

    def unpacked(value: Value) -> list[Value]:
        parts = (
            rw(hlo.GetTupleElement, [value], position=n, type=t)
            for n, t in enumerate(_members(value.type))
        )
        return (
            [leaf for part in parts for leaf in unpacked(part)]
            if is_nested(value.type)
            else [value]
        )

    for function in module.walk(func.Function):
        sides = function.signature.inputs, function.signature.results
        if function.is_public and function.body.blocks and any(map(is_nested, sum(sides, ()))):
            entry, rw.origins = function.entry, function.origins
            old = list(entry.arguments)
            rw.at_start(entry)
            for value in old:
                rw.replace_uses(value, packed(value.type, entry))
            entry.remove_arguments(range(len(old)))
            for end in function.walk(func.Return):
                rw.before(end).set_operands(
                    end, [leaf for v in end.operands for leaf in unpacked(v)]
                )
            signature = FunctionType(*(tuple(_leaf_types(side)) for side in sides))
            rw.update(function, signature=signature, argument_attributes=(), result_attributes=())


@rule(hlo.Tuple)
def make_tuple(tr: HloTranslator, op: Op, *members: Any) -> tuple[Any, ...]:
    return members


@rule(hlo.GetTupleElement)
def get_tuple_element(tr: HloTranslator, op: hlo.GetTupleElement, members: Any) -> Any:
    if not isinstance(members, tuple):
        raise tn.MismatchError(f"needs a tuple, not {op.operands[0].type}")
    return members[op.position]


@rule(hlo.CreateToken, hlo.AfterAll)
def token(tr: HloTranslator, op: Op, *earlier: Any) -> tuple[()]:
    return ()


@rule(hlo.ReplicaId, hlo.PartitionId)
def process_id(tr: HloTranslator, op: Op) -> Array:
    return tr.scalar(0, dtype_of(op.result))


@rule(hlo.Composite)
def composite(tr: HloTranslator, op: hlo.Composite, *operands: Any) -> list[Any]:
    return tr.inline(op.decomposition, operands)


@rule(hlo.OptimizationBarrier)
def optimization_barrier(tr: HloTranslator, op: Op, *operands: Any) -> list[Any]:
    arrays = _leaves(operands)
    values = [value for x in arrays for value in tn.tensors_of(x)]
    hidden = tr.rw.create(util.OptimizationBarrier, values, types=_types(values)).results
    return _nested(_types(op.results), iter(tn.regrouped(hidden, arrays)))


def _branch(tr: HloTranslator, block: Block, *arguments: Any) -> list[Array]:
    return _leaves(tr.run(block, arguments))


@rule(hlo.If)
def if_else(tr: HloTranslator, op: hlo.If, condition: Array, *given: Any) -> list[Any]:
    sides = (
        partial(_branch, tr, op.then, *given[:1]),
        partial(_branch, tr, op.otherwise, *given[1:]),
    )
    return _nested(_types(op.results), iter(tn.branch(condition, *sides)))


@rule(hlo.Case)
def case(tr: HloTranslator, op: hlo.Case, index: Array) -> list[Any]:
    """Lower `case`, in which an index out of range takes the last branch."""
    blocks, number = [region.entry for region in op.regions], tn.read_back(index)

    def among(first: int, stop: int) -> list[Array]:
        if stop - first == 1:
            return _branch(tr, blocks[first])
        middle = (first + stop) // 2
        halves = partial(among, first, middle), partial(among, middle, stop)
        return tn.branch(tn.is_within(number, middle), *halves)

    return _nested(_types(op.results), iter(among(0, len(blocks))))


@rule(hlo.While)
def while_loop(tr: HloTranslator, op: hlo.While, *initial: Any) -> list[Any]:
    """Lower `while`. What never changes is not carried, and the host keeps the counters."""
    passed = list(zip(op.body.arguments, op.body.terminator.operands, strict=True))
    steps = {n: step for n, pair in enumerate(passed) if (step := _step(*pair)) is not None}
    changing = [n for n, (before, after) in enumerate(passed) if before is not after]
    counted = _counted(tr, op, initial, steps, changing)
    carried = [n for n in changing if not counted or n not in steps]
    types, slots = [op.results[n].type for n in carried], []
    for n in carried:
        for x, type in zip(_leaves([initial[n]]), _leaf_types([op.results[n].type]), strict=True):
            varying = type.dynamic_axes if isinstance(type, Tensor) else ()
            slots.append(tn.carried(x, varying, counter=n in steps))
    starts = {n: tn.read_back(initial[n]) for n in steps} if counted else {}

    def state(leaves: Sequence[Array], done: Array | None = None) -> list[Any]:
        known = dict(enumerate(initial)) | dict(zip(carried, _nested(types, iter(leaves))))
        if done is not None:
            known |= {n: x + done.astype(x.dtype) * steps[n] for n, x in starts.items()}
        return list(known.values())

    def body(done: Array | None, *leaves: Array) -> list[Array]:
        after = tr.run(op.body, state(leaves, done))
        return _leaves([after[n] for n in carried])

    first = _leaves([initial[n] for n in carried])
    if counted:
        count = tn.maximum(tn.read_back(counted[1]).astype(I64) - starts[counted[0]].astype(I64), 0)
        if count.literal and count.literal <= MAX_UNROLLED and _only_mixes_bits(op.body):
            for done in range(int(count.literal)):
                first = body(tr.scalar(done, I64), *first)
            return state(first, count)
        return state(tn.for_loop(tr, count, first, body, slots), count)
    return state(
        tn.while_loop(
            tr, first, lambda *x: tr.run(op.test, state(x))[0], partial(body, None), slots
        )
    )


def _only_mixes_bits(body: Block) -> bool:
    """Return whether a loop only mixes bits, as JAX's RNG does. Unrolled, it is one kernel."""
    return all(
        isinstance(op, Elementwise | Constant | Convert | BroadcastInDim | Reshape | Slice)
        and isinstance(dtype_of(op.result), Integer)
        for op in body.ops[:-1]
    )


def _plain(value: Value) -> Value:
    """Return the value behind the conversions that change no type, which JAX leaves."""
    while isinstance(op := value.owner, Convert) and op.operands[0].type is value.type:
        value = op.operands[0]
    return value


def _step(before: Value, after: Value) -> int | None:
    """Return what each iteration adds to an integer scalar, if that is a constant."""
    op = _plain(after).owner
    if not isinstance(op, Op) or op.op_name != "stablehlo.add" or op.result.shaped.rank:
        return None
    lhs, rhs = map(_plain, op.operands)
    amount = rhs.owner.value.splat if lhs is before and isinstance(rhs.owner, Constant) else None
    return amount if isinstance(amount, int) else None


def _counted(
    tr: HloTranslator,
    op: hlo.While,
    initial: Sequence[Any],
    steps: dict[int, int],
    changing: Sequence[int],
) -> tuple[int, Array] | None:
    """Return which value is the counter, and `n`, if the loop is `while i < n: i += 1`."""
    test = op.test.terminator.operands[0].owner
    if not isinstance(test, Compare) or test.direction != "LT":
        return None
    counter, limit = map(_plain, test.operands)
    only_tests = all(
        each is test or isinstance(each, Constant | Convert) for each in op.test.ops[:-1]
    )
    if not only_tests or counter.owner is not op.test or steps.get(counter.index) != 1:
        return None
    if limit.owner is op.test:
        return None if limit.index in changing else (counter.index, initial[limit.index])
    if isinstance(limit.owner, Constant):
        return counter.index, tr.constant(limit.owner.value)
    return None if op.defines(limit) else (counter.index, tr.meanings[limit])
