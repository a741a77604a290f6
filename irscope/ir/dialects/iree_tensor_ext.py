"""How IREE's dispatches read and write their tensors. Before 3.4 these ops were `flow`'s."""

from irscope.ir.core import Op, Trait
from irscope.ir.definition import define
from irscope.ir.dialects import flow_tensor
from irscope.ir.dialects.tensor import Windowed
from irscope.ir.fields import attribute, operand, operands, result
from irscope.ir.kinds import INT
from irscope.ir.types import INDEX, DialectType, Tensor

_WINDOW = """`offsets` `=` ` ` mixed($dynamic_offsets, $static_offsets) `,`
    `sizes` `=` ` ` mixed($dynamic_sizes, $static_sizes) `,`
    `strides` `=` ` ` mixed($dynamic_strides, $static_strides) attr-dict"""
_BINDING = "type($binding) (`` `{` $binding_sizes^ `}`)?"


class Access(Windowed):
    binding = operand(DialectType)
    binding_sizes = operands(INDEX)
    dynamic_offsets = operands(INDEX)
    dynamic_sizes = operands(INDEX)
    dynamic_strides = operands(INDEX)


@define("iree_tensor_ext.dispatch.tensor.load", Trait.READS, also=["flow.dispatch.tensor.load"])
class Load(Access):
    output = result(Tensor)
    syntax = f"$binding `,` {_WINDOW} `:` {_BINDING} `->` type($output)"


@define("iree_tensor_ext.dispatch.tensor.store", also=["flow.dispatch.tensor.store"])
class Store(Access):
    value = operand(Tensor)
    syntax = f"$value `,` $binding `,` {_WINDOW} `:` type($value) `->` {_BINDING}"


@define(
    "iree_tensor_ext.dispatch.workload.ordinal", Trait.PURE, also=["flow.dispatch.workload.ordinal"]
)
class WorkloadOrdinal(Op):
    """The same number, from which the count of workgroups is to be computed."""

    source = operand(INDEX)
    ordinal = attribute(INT)
    output = result(INDEX)
    syntax = "attr-dict $source `,` $ordinal `:` type($source)"


@define(
    "iree_tensor_ext.compute_barrier.start",
    Trait.PURE,
    also=["iree_tensor_ext.compute_barrier.end", "iree_tensor_ext.compute_barrier"],
)
class ComputeBarrier(flow_tensor.TieShape):
    """The same tensor. IREE moves no reshape across it."""

    syntax = """$source `:` type($source) (`` `{` $source_sizes^ `}`)? `->` type($output)
        attr-dict"""
