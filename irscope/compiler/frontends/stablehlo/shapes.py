"""The `shape` dialect. Its constraints are checked by the ops that rely on them."""

from functools import reduce
from itertools import zip_longest
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.stablehlo.translator import HloTranslator, add_function, rule
from irscope.ir.core import Op
from irscope.ir.dialects import shape
from irscope.ir.types import INDEX

add_function(shape.ToExtentTensor.op_name, lambda sizes: sizes)


@rule(shape.ShapeOf)
def shape_of(tr: HloTranslator, op: Op, x: Array) -> Array:
    return tr.table(x.shape, INDEX)


@rule(shape.ConstantShape)
def constant_shape(tr: HloTranslator, op: shape.ConstantShape) -> Array:
    return tr.table(op.sizes, INDEX)


@rule(shape.Broadcast)
def broadcast(tr: HloTranslator, op: Op, *shapes: Array) -> Array:
    columns = zip_longest(*(tn.to_sizes(x, natural=True)[::-1] for x in shapes), fillvalue=1)
    return tr.table([reduce(tn.stretched_size, column) for column in columns][::-1], INDEX)


@rule(shape.Broadcastable, shape.AssumingAll)
def witness(tr: HloTranslator, op: Op, *operands: Any) -> tuple[()]:
    return ()


@rule(shape.Assuming)
def assuming(tr: HloTranslator, op: shape.Assuming, witness: Any) -> list[Any]:
    return tr.run(op.body, [])
