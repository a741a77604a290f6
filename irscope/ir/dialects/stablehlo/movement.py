"""The ops that move elements without computing: shapes, slices, gathers and scatters."""

from irscope.ir.core import Op
from irscope.ir.dialects.stablehlo.base import MANY, HloOp, Worded, hlo
from irscope.ir.dialects.stablehlo.kinds import GatherAxes, Record, ScatterAxes
from irscope.ir.fields import attribute, block
from irscope.ir.kinds import BOOL, INT, INTS
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer


@hlo("iota")
class Iota(Worded):
    arity = 0
    axis = attribute(INT, key="iota_dimension")
    words = {"dim": "iota_dimension"}


@hlo("dynamic_iota")
class DynamicIota(Iota):
    arity = 1


@hlo("broadcast")
class Broadcast(Worded):
    sizes = attribute(INTS, key="broadcast_sizes")
    words = {"sizes": "broadcast_sizes"}


@hlo("broadcast_in_dim")
class BroadcastInDim(Worded):
    axes = attribute(INTS, key="broadcast_dimensions")
    words = {"dims": "broadcast_dimensions"}


@hlo("dynamic_broadcast_in_dim")
class DynamicBroadcastInDim(BroadcastInDim):
    arity = 2
    unstretched = attribute(INTS, (), key="known_nonexpanding_dimensions")


@hlo("reshape")
class Reshape(Worded):
    pass


@hlo("dynamic_reshape")
class DynamicReshape(Reshape):
    arity = 2


@hlo("transpose")
class Transpose(Worded):
    permutation = attribute(INTS)
    words = {"dims": "permutation"}


@hlo("reverse")
class Reverse(Worded):
    is_compact = True
    axes = attribute(INTS, key="dimensions")
    words = {"dims": "dimensions"}


class AlongAxis(Worded):
    axis = attribute(INT, key="dimension")
    words = {"dim": "dimension"}


@hlo("concatenate")
class Concatenate(AlongAxis):
    arity = range(1, MANY)


@hlo("get_dimension_size")
class GetDimensionSize(AlongAxis):
    pass


@hlo("set_dimension_size")
class SetDimensionSize(AlongAxis):
    arity = 2


@hlo("slice")
class Slice(Worded):
    starts = attribute(INTS, key="start_indices")
    limits = attribute(INTS, key="limit_indices")
    strides = attribute(INTS)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        def bounds() -> tuple[int, int, int]:
            start = parser.integer()
            parser.expect(":")
            return start, parser.integer(), parser.integer() if parser.accept(":") else 1

        values, rows = [parser.operand()], parser.delimited("[", "]", bounds)
        columns = (tuple(row[column] for row in rows) for column in range(3))
        return cls.finish(parser, values, dict(zip(cls.definition.attributes, columns)))

    def print(self, printer: Printer) -> None:
        rows = zip(self.starts, self.limits, self.strides)
        ranges = ", ".join(f"{a}:{b}" if step == 1 else f"{a}:{b}:{step}" for a, b, step in rows)
        head = f"{printer.names(self.operands)} [{ranges}]"
        self.print_rest(printer, head, self.definition.attributes)


@hlo("real_dynamic_slice")
class RealDynamicSlice(Worded):
    arity = 4


@hlo("dynamic_slice")
class DynamicSlice(Worded):
    arity = range(1, MANY)
    sizes = attribute(INTS, key="slice_sizes")
    words = {"sizes": "slice_sizes"}


@hlo("dynamic_update_slice")
class DynamicUpdateSlice(Worded):
    arity = range(2, MANY)


@hlo("pad")
class Pad(Worded):
    arity = 2
    low = attribute(INTS, key="edge_padding_low")
    high = attribute(INTS, key="edge_padding_high")
    interior = attribute(INTS, key="interior_padding")
    words = {"low": "edge_padding_low", "high": "edge_padding_high", "interior": "interior_padding"}


@hlo("dynamic_pad")
class DynamicPad(Worded):
    arity = 5


class Gathering(HloOp):
    axes = attribute(Record("gather", GatherAxes), key="dimension_numbers")


@hlo("gather")
class Gather(Gathering):
    arity = 2
    sizes = attribute(INTS, key="slice_sizes")


@hlo("dynamic_gather")
class DynamicGather(Gathering):
    arity = 3


@hlo("torch_index_select")
class TorchIndexSelect(HloOp):
    arity = 2
    axis = attribute(INT, key="dim")
    batch_axes = attribute(INT, key="batch_dims")


@hlo("scatter")
class Scatter(HloOp):
    arity = range(3, MANY, 2)
    axes = attribute(Record("scatter", ScatterAxes), key="scatter_dimension_numbers")
    unique_indices = attribute(BOOL, False)
    body = block()
