"""The table of rules, and the passage between an op's values and the builder's arrays."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.ir.core import Block, Op
from irscope.ir.dialects import tensor
from irscope.ir.rewriter import Rewriter

Rule = Callable[..., Sequence[Array]]
"""From an op and all its operands, `outs` included, to its results."""

R = TypeVar("R", bound=Rule)

RULES: dict[type[Op], Rule] = {}


def rule(op_class: type[Op]) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES[op_class] = function
        return function

    return register


def apply_rule(op: Op, rw: Rewriter) -> None:
    tb, values = tn.TensorBuilder(rw), []
    try:
        arrays = RULES[type(op)](op, *map(tb.wrap, op.operands))
    except tn.MismatchError as error:
        op.fail(error.message, error.hint)
    for x, old in zip(arrays, op.results):
        value = tn.tensor_of(x.astype(old.tensor.element))
        values.append(value if value.type is old.type else rw(tensor.Cast, value, type=old.type))
    rw.replace(op, values)


def call_body(body: Block, *scalars: Array) -> Array:
    """Return what a region yields for these scalars, by copying its ops into a kernel's body."""
    tb = scalars[0].builder
    return tb.wrap(*tb.rw.inline(body, [tb.item(x.parts[0], x.dtype) for x in scalars]))


def with_shape(x: Array, shape: Sequence[tn.Size]) -> Array:
    """Return `x`, having required that shape of it. Unlike a broadcast, nothing stretches."""
    if x.rank != len(shape):
        raise tn.MismatchError(f"needs {len(shape)} axes, not those of {x.type}")
    return tn.assume_shape(x, [x.builder.same_size(*pair) for pair in zip(shape, x.shape)])
