"""Building vectors, and taking them apart."""

from collections.abc import Iterable

from irscope.compiler.backends.combiners import combiner_of
from irscope.compiler.backends.llvm.arithmetic import combine
from irscope.compiler.backends.llvm.function import Function, Rules
from irscope.ir.dialects import arith, vector
from irscope.ir.types import I32, INDEX, Integer, Shaped, Vector

RULES = Rules()


@RULES.rule
def broadcast(op: vector.Broadcast, code: Function) -> str:
    if (number := arith.constant_of(op.value)) is not None:
        return code.literal(number, op.output.type)
    return _splat(code, code.names[op.value], op.output.shaped)


@RULES.rule
def step(op: vector.Step, code: Function) -> str:
    return code.literals(range(op.output.shaped.count), INDEX)


@RULES.rule
def create_mask(op: vector.CreateMask, code: Function) -> str:
    """Emit a mask of the first lanes.

    The count is clamped first, so that the comparison needs only 32-bit lanes.
    """
    lanes = Vector(op.output.shaped.shape, I32)
    count = combine(code, arith.MaxSI, INDEX, code.names[op.count], "0")
    count = combine(code, arith.MinSI, INDEX, count, str(lanes.count))
    counts = _splat(code, code.resize(count, INDEX, I32, "zext"), lanes)
    steps = code.literals(range(lanes.count), I32)
    return code.let(f"icmp slt {code.type(lanes)} {steps}, {counts}")


@RULES.rule
def from_elements(op: vector.FromElements, code: Function) -> str:
    type, name = code.type(op.output.type), "poison"
    for lane, value in enumerate(op.operands):
        name = code.let(f"insertelement {type} {name}, {code.typed(value)}, i32 {lane}")
    return name


@RULES.rule
def extract(op: vector.Extract, code: Function) -> str:
    *row, lane = op.static_position
    if row and lane is not None:
        lane += (row[0] or 0) * op.source.shaped.static_shape[1]
    position = code.typed(op.dynamic_position[0]) if lane is None else f"i32 {lane}"
    return code.let(f"extractelement {code.typed(op.source)}, {position}")


@RULES.rule
def shuffle(op: vector.Shuffle, code: Function) -> str:
    type, names = op.first.shaped, code.all(op.operands)
    if type.rank == 1:
        return _pick(code, type, names[0], op.lanes, names[1])
    count = type.static_shape[0]
    row = Integer(type.count // count * type.element.bits)
    rows, picked = Vector((count,), row), Vector((len(op.lanes),), row)
    first, second = (code.let(f"bitcast {code.type(type)} {n} to {code.type(rows)}") for n in names)
    name = _pick(code, rows, first, op.lanes, second)
    return code.let(f"bitcast {code.type(picked)} {name} to {code.type(op.output.type)}")


@RULES.rule
def bitcast(op: vector.Bitcast, code: Function) -> str:
    return code.let(f"bitcast {code.typed(op.source)} to {code.type(op.output.type)}")


@RULES.rule
def reduction(op: vector.Reduction, code: Function) -> str:
    """Reduce a vector by folding its halves.

    LLVM's own reductions take some kinds one lane at a time.
    """
    type, name = op.source.shaped, code.names[op.source]
    combiner = combiner_of(op.kind, type.element)
    while type.count % 2 == 0 and type.count > 2:
        half = type.count // 2
        halves = [_pick(code, type, name, range(start, start + half)) for start in (0, half)]
        type = type.with_shape((half,))
        name = combine(code, combiner, type, *halves)
    source = f"{code.type(type)} {name}"
    total, *rest = (code.let(f"extractelement {source}, i32 {lane}") for lane in range(type.count))
    for lane in rest:
        total = combine(code, combiner, type.element, total, lane)
    return total


def _splat(code: Function, name: str, type: Shaped) -> str:
    text = code.type(type)
    first = code.let(f"insertelement {text} poison, {code.type(type.element)} {name}, i32 0")
    return code.let(
        f"shufflevector {text} {first}, {text} poison, <{type.count} x i32> zeroinitializer"
    )


def _pick(
    code: Function, type: Shaped, first: str, lanes: Iterable[int], second: str = "poison"
) -> str:
    text = code.type(type)
    picks = [f"i32 {lane if lane >= 0 else 'poison'}" for lane in lanes]
    mask = f"<{len(picks)} x i32> <{', '.join(picks)}>"
    return code.let(f"shufflevector {text} {first}, {text} {second}, {mask}")
