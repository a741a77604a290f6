"""Branches, loops, assertions, symbolic shapes and mutable tensors."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.compiler.frontends.torch.numbers import Number
from irscope.compiler.frontends.torch.promotion import as_array, is_tensor
from irscope.compiler.frontends.torch.rules import Call, rule, rules
from irscope.compiler.frontends.torch.translator import NUMBER_TYPES
from irscope.ir.affine import Variable
from irscope.ir.core import Block
from irscope.ir.dialects import torch
from irscope.ir.types import I1, I64, Type


def _as_arrays(call: Call, meanings: Sequence[Any], types: Sequence[Type]) -> list[Array]:
    if len(meanings) != len(types):
        raise MismatchError(f"yields {len(meanings)} values where {len(types)} are needed")
    for x, type in zip(meanings, types):
        if type not in NUMBER_TYPES and not is_tensor(x):
            raise MismatchError(f"cannot carry a {type} on a condition known only at run time")
    pairs = zip(meanings, types)
    return [x if is_tensor(x) else as_array(call.tb, x, NUMBER_TYPES[type]) for x, type in pairs]


@rule("prim::If", takes_call=True)
def branch(call: Call, condition: Number) -> tuple[Any, ...]:
    tb, op = call.tb, call.op
    assert isinstance(op, torch.If)
    if isinstance(condition, bool):
        return tuple(tb.run(op.then if condition else op.otherwise, []))

    def side(block: Block) -> list[Array]:
        with tb.meanings.inside(op):
            return _as_arrays(call, tb.run(block, []), [value.type for value in op.results])

    test = as_array(tb, condition, I1)
    return tuple(tn.branch(test, lambda: side(op.then), lambda: side(op.otherwise)))


@rule("prim::Loop", takes_call=True)
def loop(call: Call, most_trips: Size, condition: Number, *initial: Any) -> tuple[Any, ...]:
    tb, op = call.tb, call.op
    assert isinstance(op, torch.Loop)
    types = [torch.BOOL_TYPE, *(value.type for value in op.results)]
    start = [tb.scalar(0, I64), *_as_arrays(call, [condition, *initial], types)]

    def step(counter: Array, _: Array, *state: Array) -> list[Array]:
        arguments = [
            tb.fit(x, value.type) for x, value in zip((counter, *state), op.body.arguments)
        ]
        with tb.meanings.inside(op):
            return [counter + 1, *_as_arrays(call, tb.run(op.body, arguments), types)]

    def carried(x: Array, type: Type) -> Any:
        declared = torch.tensor_type(type)
        varying = declared.dynamic_axes if declared else range(x.rank)
        return tn.carried(x, varying, counter=type in NUMBER_TYPES and x.is_integer)

    slots = [carried(x, type) for x, type in zip(start, [torch.INT_TYPE, *types])]
    final = tn.while_loop(tb, start, lambda n, goes, *_: (n < most_trips) & goes, step, slots)
    return tuple(final[2:])


@rule("_assert_scalar _assert_async.msg _assert_async", takes_call=True)
def require(call: Call, condition: Number, message: str = "an assertion failed") -> None:
    tn.require(as_array(call.tb, condition, I1), message)


@rule("torch::bind_symbolic_shape", takes_call=True)
def bind_symbolic_shape(call: Call, x: Array, *_: Size | None) -> None:
    """Check once that the sizes that share a symbol are equal, and make them one size."""
    op, meanings = call.op, call.tb.meanings
    assert isinstance(op, torch.BindSymbolicShape)
    if not isinstance(op.input.owner, Block):
        return
    shape = list(x.shape)
    for axis, expression in enumerate(op.sizes.results):
        if isinstance(variable := expression.atom, Variable):
            symbol = op.symbols[variable.position]
            known = shape[axis] if meanings[symbol] is None else meanings[symbol]
            meanings[symbol] = shape[axis] = call.tb.same_size(known, shape[axis])
    meanings[op.input] = tn.assume_shape(x, shape)


rules(
    {
        "torch::runtime.assert": lambda call, holds: require(call, holds, call.op.message),
        "prim::RaiseException": lambda call, message, kind=None: require(call, False, message),
        "torch::overwrite.tensor.contents": lambda call, x, target: call.overwrite(1, x),
    },
    takes_call=True,
)
rules(
    {
        # It becomes the first size that is bound to it.
        "torch::symbolic_int": lambda: None,
        "torch::copy.to_vtensor|to_tensor": lambda x: x,
        # These restate what the types already say.
        "_assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size warn": (
            lambda *_: None
        ),
    }
)
