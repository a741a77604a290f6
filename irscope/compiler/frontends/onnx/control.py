"""If, Loop and Scan. What a body does to shapes is found by building it once and discarding it."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.compiler.frontends.onnx.equations import leaves_of
from irscope.compiler.frontends.onnx.rules import Node, attributes_of, rule
from irscope.compiler.frontends.onnx.sequences import Joining
from irscope.ir.core import Block, Op, Value
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, I64

Body = Callable[..., list[Array]]
"""From a counter, a condition and the state, to the next condition and state, and new rows."""

MAX_UNROLLED = 1024
_FEW_STEPS = 8
_NO_LIMIT = 2**63 - 1


def _tensors(values: Sequence[Any]) -> list[Array]:
    if not all(isinstance(x, Array) for x in values):
        raise MismatchError("can pass on a sequence only where its course is known when compiling")
    return list(values)


@rule("If")
def branch(node: Node, condition: Array) -> tuple[Any, ...]:
    """Lower `If`. The importer orders the regions by name, so `else_branch` is the first."""
    tb, condition = node.tb, tn.read_back(condition)
    otherwise, then = (region.entry for region in node.op.regions)
    if condition.literal is not None:
        return tuple(tb.run(then if condition.literal else otherwise, []))
    if (_last_op(then), _last_op(otherwise)) == ("onnx.Squeeze", "onnx.Identity"):
        # PyTorch's `squeeze(axis)` of a dynamic size. A value can have only one rank.
        tn.require(condition, "an axis that the model squeezes must have size 1")
        return tuple(tb.run(then, []))
    sides = [lambda block=block: _tensors(tb.run(block, [])) for block in (then, otherwise)]
    return tuple(tn.branch(condition, *sides))


def _last_op(block: Block) -> str | None:
    return block.ops[-2].known_as if len(block.ops) > 1 else None


class Trial(Struct, frozen=True):
    """One step of a loop, from a state of which some axes may have any size."""

    given: list[Array]
    made: list[Array]
    own: set[Value]

    @staticmethod
    def of(body: Body, state: list[Array], varying: list[set[int]]) -> "Trial":
        tb, block = state[0].builder, Block()
        with tb.rw.inside(block):
            counter, given = tb.wrap(block.add_argument(I64)), []
            for x, axes in zip(state, varying):
                type = tn.carried(x, list(axes)).types[0]
                y = tb.wrap(*(block.add_argument(type) for _ in x.parts), dtype=x.dtype)
                given.append(
                    tn.assume_shape(y, [None if n in axes else s for n, s in enumerate(x.shape)])
                )
            made = body(counter, *given)
        own = {*block.arguments, *(value for op in block.ops for value in op.results)}
        for op in reversed(block.ops):
            Rewriter().erase(op)
        return Trial(given, made, own)

    def is_fixed(self, size: Size) -> bool:
        return not any(atom.left in self.own for atom in leaves_of(size))


def _settle(body: Body, state: list[Array]) -> tuple[Trial, list[set[int]]]:
    """Try the body until its shapes settle, and return the trial and the axes that change."""
    varying: list[set[int]] = [set() for _ in state]
    while True:
        trial = Trial.of(body, state, varying)
        if any(x.rank != y.rank for x, y in zip(trial.given, trial.made)):
            raise MismatchError("changes the rank of a value from one step to the next")
        changed = [
            axes | {n for n in range(x.rank) if x.shape[n] != y.shape[n]}
            for axes, x, y in zip(varying, trial.given, trial.made)
        ]
        if changed == varying:
            return trial, varying
        varying = changed


def _repeat(body: Body, most: Size | None, condition: Array, state: list[Array]) -> list[Array]:
    """Return the last state, then the rows of all the steps, joined along their first axis."""
    tb, count = condition.builder, len(state)
    trial, varying = _settle(body, [condition, *state])
    goes_on, scanned = trial.made[0], trial.made[1 + count :]
    is_counted = (
        most is not None
        and condition.literal == 1
        and (goes_on.literal == 1 or goes_on.parts[0] is trial.given[0].parts[0])
    )
    slots = [tn.carried(x, list(axes)) for x, axes in zip(state, varying[1:])]
    # A stack is made whole at the start if its shape is known then; otherwise it grows.
    are_whole = [is_counted and all(map(trial.is_fixed, x.shape)) for x in scanned]
    for x, is_whole in zip(scanned, are_whole):
        sizes = [size if trial.is_fixed(size) else 0 for size in x.shape]
        sizes[0] *= (most or 0) if is_whole else 0
        state = [*state, tb.full(sizes, 0, x.dtype)]
        loose = [0, *(n for n, size in enumerate(x.shape) if not trial.is_fixed(size))]
        slots.append(tn.carried(state[-1], [] if is_whole else loose))

    def step(counter: Array, *state: Array) -> list[Array]:
        made = body(counter.astype(I64), condition_within, *state[:count])
        at = tn.to_size(counter, natural=True)
        stacks = (
            tn.update(stack, x, [at * x.shape[0], *[0] * (x.rank - 1)])
            if is_whole
            else tn.concatenate([tn.reshape(stack, [stack.shape[0], *x.shape[1:]]), x])
            for stack, x, is_whole in zip(state[count:], made[1 + count :], are_whole)
        )
        return [*made[: 1 + count], *stacks]

    condition_within = tb.scalar(1, I1)
    if is_counted:
        assert most is not None
        return tn.for_loop(tb, most, state, lambda *given: step(*given)[1:], slots)
    start = [tb.scalar(0, I64), condition]
    return tn.while_loop(
        tb,
        [*start, *state],
        lambda counter, goes_on, *_: goes_on if most is None else goes_on & (counter < most),
        lambda counter, _, *state: [counter + 1, *step(counter, *state)],
        [*(tn.carried(x, counter=True) for x in start), *slots],
    )[2:]


@rule("Loop")
def loop(
    node: Node, trips: Array | None = None, condition: Array | None = None, *state: Any
) -> tuple[Any, ...]:
    tb, block = node.tb, node.op.regions[0].entry
    most = None if trips is None else tn.larger(tn.to_size(trips), 0)
    always = tb.scalar(1, I1)

    def body(counter: Array, goes_on: Array, *state: Any) -> list[Any]:
        goes_on, *rest = tb.run(block, [counter, goes_on, *state])
        # With no condition to begin with, the body's is ignored.
        return [always if condition is None else tn.squeeze(goes_on), *rest]

    start = always if condition is None else tn.read_back(condition)
    joins = {n: _joining(node.op, n) for n, x in enumerate(state) if not isinstance(x, Array)}
    if None in joins.values() or (joins and isinstance(most, int) and most <= _FEW_STEPS):
        return _unrolled(body, most, start, state)
    carried = [n for n in range(len(state)) if n not in joins]

    def with_rows(counter: Array, goes_on: Array, *tensors: Array) -> list[Array]:
        given = dict(zip(carried, tensors))
        goes_on, *made = body(counter, goes_on, *(given.get(n, []) for n in range(len(state))))
        added = (join.rows(made[n]) for n, join in joins.items() if join)
        scanned = (tn.expand_dims(x, 0) for x in _tensors(made[len(state) :]))
        return [goes_on, *(made[n] for n in carried), *added, *scanned]

    made = _repeat(
        with_rows, None if most == _NO_LIMIT else most, start, [state[n] for n in carried]
    )
    results: dict[int, Any] = dict(zip([*carried, *joins], made))
    results |= {n: join.finished(state[n], results[n]) for n, join in joins.items() if join}
    return *(results[n] for n in range(len(state))), *made[len(state) :]


def _joining(loop: Op, number: int) -> Joining | None:
    """Return how a sequence is joined, if the body only appends to it and it is then joined."""
    block, readers = loop.regions[0].entry, list(loop.results[number].users)
    items: Value = block.arguments[2 + number]
    while len(users := list(items.users)) == 1 and users[0].block is block and _appends(users[0]):
        items = users[0].result
    if (
        users != [block.terminator]
        or items is block.arguments[2 + number]
        or items is not block.terminator.operands[1 + number]
        or [reader.known_as for reader in readers] != ["onnx.ConcatFromSequence"]
    ):
        return None
    return Joining(**attributes_of(readers[0]))


def _appends(op: Op) -> bool:
    return op.known_as == "onnx.SequenceInsert" and len(op.operands) == 2


def _unrolled(
    body: Body, most: Size | None, condition: Array, state: Sequence[Any]
) -> tuple[Any, ...]:
    """Unroll a loop, as one that carries a sequence must be."""
    rows: list[list[Array]] = []
    while len(rows) != most and condition.literal != 0:
        if (
            condition.literal is None
            or not isinstance(most, int | None)
            or len(rows) == MAX_UNROLLED
        ):
            raise MismatchError(
                f"carries a sequence, so it needs a known number of steps, at most {MAX_UNROLLED}"
            )
        condition, *made = body(condition.builder.scalar(len(rows), I64), condition, *state)
        state = made[: len(state)]
        rows.append(made[len(state) :])
    return *state, *map(tn.stack, zip(*rows))


@rule("Scan")
def scan(
    node: Node,
    *inputs: Array,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Array, ...]:
    if node.opset < 9:
        raise MismatchError("is supported from opset 9 on")
    tb, state, scanned = node.tb, list(inputs[:-num_scan_inputs]), list(inputs[-num_scan_inputs:])
    for n, axis in enumerate(scan_input_axes):
        scanned[n] = tn.move_axis(scanned[n], axis, 0)
    length, zeros = scanned[0].shape[0], [0] * num_scan_inputs
    for x in scanned:
        length = tb.same_size(length, x.shape[0])

    def body(counter: Array, goes_on: Array, *state: Array) -> list[Array]:
        at = tn.to_size(counter, natural=True)
        items = [
            tn.squeeze(tn.narrow(x, 0, length - 1 - at if backward else at, 1), 0)
            for x, backward in zip(scanned, scan_input_directions or zeros, strict=True)
        ]
        made = _tensors(tb.run(node.op.regions[0].entry, [*state, *items]))
        return [goes_on, *made[: len(state)], *(tn.expand_dims(x, 0) for x in made[len(state) :])]

    made = _repeat(body, length, tb.scalar(1, I1), state)
    for n, backward in enumerate(scan_output_directions, len(state)):
        made[n] = tn.flip(made[n], 0) if backward else made[n]
    for n, axis in enumerate(scan_output_axes, len(state)):
        made[n] = tn.move_axis(made[n], 0, axis)
    return tuple(made)
