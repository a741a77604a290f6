"""The `flow.tensor`, `util` and `check` ops that are other spellings of what we have."""

from irscope.compiler.generics.sizes import conform, empty, splat
from irscope.compiler.input.tensor_ops import element_at, insert_window, window_of
from irscope.ir.attributes import Number
from irscope.ir.core import Op, Value
from irscope.ir.dialects import (
    arith,
    check,
    flow,
    flow_dispatch,
    flow_tensor,
    hal,
    iree_encoding,
    iree_tensor_ext,
    util,
)
from irscope.ir.elements import Elements
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I1, Tensor

IREE_OPS = PatternSet()


def _hidden(rw: Rewriter, value: Value) -> Value:
    return rw(util.OptimizationBarrier, [value], type=value.type)


@IREE_OPS.pattern
def lower_unfoldable_constant(op: util.UnfoldableConstant, rw: Rewriter) -> Value:
    held, made = Number(op.value, I1) if isinstance(op.value, bool) else op.value, op.output.type
    if not isinstance(held, Number | Elements):
        op.fail("needs a number or a dense constant")
    value = rw(arith.Constant, value=held, type=held.type)
    return _hidden(rw, conform(rw, value, made) if isinstance(made, Tensor) else value)


@IREE_OPS.pattern
def lower_constant(op: flow_tensor.Constant, rw: Rewriter) -> Value:
    value = conform(rw, rw.constant(op.value), op.output.tensor)
    return _hidden(rw, value) if isinstance(op, flow_tensor.DynamicConstant) else value


@IREE_OPS.pattern
def drop_assumption(op: util.Assume, rw: Rewriter) -> list[Value]:
    return list(op.inputs)


@IREE_OPS.pattern
def lower_null(op: util.Null, rw: Rewriter) -> Value:
    return rw(hal.Null, type=op.output.type)


@IREE_OPS.pattern
def lower_empty(op: flow_tensor.Empty, rw: Rewriter) -> Value:
    return empty(rw, op.sizes, op.output.tensor.element)


@IREE_OPS.pattern
def lower_splat(op: flow_tensor.Splat, rw: Rewriter) -> Value:
    return splat(rw, op.value, op.sizes)


@IREE_OPS.pattern
def drop_tie(
    op: flow_tensor.TieShape | iree_encoding.Encode | iree_tensor_ext.WorkloadOrdinal, rw: Rewriter
) -> Value:
    return op.source


@IREE_OPS.pattern
def refuse_stray_access(op: iree_tensor_ext.Access | flow_dispatch.TieShape, rw: Rewriter) -> None:
    op.fail("is supported only directly within the body of a dispatch")


@IREE_OPS.pattern
def lower_barrier(op: flow_tensor.Barrier, rw: Rewriter) -> Value:
    return rw(flow.Transfer, op.source, op.source_sizes, device=op.device)


@IREE_OPS.pattern
def inline_dispatch_region(op: flow_dispatch.Region, rw: Rewriter) -> list[Value]:
    return rw.inline(op.body, [])


@IREE_OPS.pattern
def lower_reshape(op: flow_tensor.Reshape, rw: Rewriter) -> Value:
    return rw(flow.Reshape, op.source, op.dynamic_sizes, type=op.output.type)


@IREE_OPS.pattern
def lower_load(op: flow_tensor.Load, rw: Rewriter) -> Value:
    return element_at(rw, op.source, op.indices)


@IREE_OPS.pattern
def lower_store(op: flow_tensor.Store, rw: Rewriter) -> Value:
    return insert_window(rw, splat(rw, op.value, [1] * len(op.indices)), op.source, op.indices)


@IREE_OPS.pattern
def lower_slice(op: flow_tensor.Slice, rw: Rewriter) -> Value:
    return conform(rw, window_of(rw, op.source, op.offsets, op.sizes), op.output.tensor)


@IREE_OPS.pattern
def lower_update(op: flow_tensor.Update, rw: Rewriter) -> Value:
    return insert_window(rw, op.source, op.target, op.offsets)


@IREE_OPS.pattern
def respell_global(op: util.Global | util.GlobalAccess, rw: Rewriter) -> list[Value] | None:
    if op.op_name.startswith("util."):
        return None
    attributes = {"initial_value" if key == "value" else key: v for key, v in op.attributes.items()}
    kind = type(op).__mro__[1]
    made: Op = kind(
        op.operands, [value.type for value in op.results], attributes, origins=op.origins
    )
    return rw.insert(made).results


@IREE_OPS.pattern
def name_expected_value(op: check.ExpectEqualConstant, rw: Rewriter) -> list[Value]:
    rw.create(check.ExpectEqual, op.lhs, conform(rw, rw.constant(op.value), op.lhs.tensor))
    return []


@IREE_OPS.pattern
def name_approximate_value(op: check.ExpectCloseConstant, rw: Rewriter) -> list[Value]:
    expected = conform(rw, rw.constant(op.value), op.lhs.tensor)
    rw.create(check.ExpectClose, op.lhs, expected, atol=op.absolute_tolerance, rtol=op.rtol)
    return []
