"""IREE's `flow.tensor` ops, as programs may write them. Each lists its tensors' dynamic sizes."""

from itertools import islice

from irscope.ir.core import Op, Trait, Value
from irscope.ir.definition import build, define
from irscope.ir.dialects.tensor import Sized, check_indices, may_equal
from irscope.ir.fields import attribute, element_type_of, operand, operands, result, same_as
from irscope.ir.kinds import ANY, ELEMENTS, STRING
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import INDEX, Tensor

_SOURCE = "type($source) (`` `{` $source_sizes^ `}`)?"
_OUTPUT = "type($output) (`` `{` $dynamic_sizes^ `}`)?"


@define("flow.tensor.constant", Trait.PURE)
class Constant(Op):
    value = attribute(ELEMENTS)
    output = result(Tensor)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = parser.attributes()
        value = attributes["value"] = ELEMENTS.parse(parser)
        return cls((), [parser.type() if parser.accept("->") else value.type], attributes)

    def print(self, printer: Printer) -> None:
        printer.write(f"{printer.attributes(self, ('value',))} {printer.attribute(self.value)}")
        if self.output.type is not self.value.type:
            printer.write(f" -> {self.output.type}")

    def verify(self) -> None:
        held, made = self.value.type, self.output.tensor
        if held.element is not made.element or not may_equal(held.shape, made.shape):
            self.fail(f"cannot give a {held} as a {made}")


@define("flow.tensor.dynamic_constant")
class DynamicConstant(Constant):
    """A constant whose contents and dynamic sizes the compiler must not use."""


@define("flow.tensor.empty", also=["flow.tensor.alloca"])
class Empty(Sized):
    dynamic_sizes = operands(INDEX)
    syntax = f"attr-dict `:` {_OUTPUT}"


@define("flow.tensor.splat")
class Splat(Sized):
    value = operand(element_type_of("output"))
    dynamic_sizes = operands(INDEX)
    syntax = f"$value `:` {_OUTPUT} attr-dict-with-keyword"


@define("flow.tensor.tie_shape", also=["flow.tensor.clone"])
class TieShape(Op):
    """The same tensor."""

    traits = Trait.PURE
    source = operand(Tensor)
    source_sizes = operands(INDEX)
    output = result(same_as("source"))
    syntax = f"$source attr-dict `:` {_SOURCE}"


@define("flow.tensor.barrier", Trait.PURE)
class Barrier(Op):
    """The same tensor, which is to be on that device."""

    source = operand(Tensor)
    source_sizes = operands(INDEX)
    device = attribute(ANY, key="target")
    output = result(same_as("source"))
    syntax = f"$source `:` {_SOURCE} `on` $device attr-dict"


@define("flow.tensor.trace")
class Trace(Op):
    """Print tensors as the program runs."""

    values = operands(Tensor)
    sizes = operands(INDEX)
    key = attribute(STRING)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        key, values, sizes = STRING.parse(parser), list[Value](), list[Value]()
        parser.expect("=", "[")
        while not parser.accept("]"):
            if values:
                parser.expect(",")
            values.append(parser.operand())
            parser.expect(":")
            parser.check_types(values[-1:], [parser.type()])
            if parser.accept("{"):
                sizes += parser.operands()
                parser.expect("}")
        trace = build(cls, values, sizes, key=key)
        trace.attributes |= parser.attributes()
        return trace

    def print(self, printer: Printer) -> None:
        sizes, shown = iter(self.sizes), []
        for value in self.values:
            own = printer.names(list(islice(sizes, len(value.tensor.dynamic_axes))))
            typed = f"{printer.names([value])} : {value.type}"
            shown.append(f"{typed}{{{own}}}" if own else typed)
        printer.write(f" {STRING.show(self.key, printer)} = [{', '.join(shown)}]")
        printer.write(printer.attributes(self, ("key",)))


@define(
    "flow.tensor.reshape",
    also=["flow.tensor.bitcast", "flow.tensor.encode", "iree_tensor_ext.bitcast"],
)
class Reshape(Sized):
    source = operand(Tensor)
    source_sizes = operands(INDEX)
    dynamic_sizes = operands(INDEX)
    syntax = f"$source `:` {_SOURCE} `->` {_OUTPUT} attr-dict-with-keyword"


@define("flow.tensor.load", Trait.PURE)
class Load(Op):
    source = operand(Tensor)
    indices = operands(INDEX)
    source_sizes = operands(INDEX)
    output = result(element_type_of("source"))
    syntax = f"$source (`[` $indices^ `]`)? `:` {_SOURCE} attr-dict-with-keyword"

    def verify(self) -> None:
        check_indices(self, self.source.tensor, self.indices)


@define("flow.tensor.store", Trait.PURE)
class Store(Op):
    value = operand(element_type_of("source"))
    source = operand(Tensor)
    indices = operands(INDEX)
    source_sizes = operands(INDEX)
    output = result(same_as("source"))
    syntax = f"$value `,` $source (`[` $indices^ `]`)? `:` {_SOURCE} attr-dict-with-keyword"

    def verify(self) -> None:
        check_indices(self, self.source.tensor, self.indices)


@define("flow.tensor.slice")
class Slice(Sized):
    source = operand(Tensor)
    source_sizes = operands(INDEX)
    offsets = operands(INDEX)
    lengths = operands(INDEX)
    dynamic_sizes = operands(INDEX)
    syntax = f"""$source `[` $offsets `for` $lengths `]` `:` {_SOURCE} `->` {_OUTPUT}
        attr-dict-with-keyword"""

    def verify(self) -> None:
        super().verify()
        check_indices(self, self.source.tensor, self.offsets)
        check_indices(self, self.output.tensor, self.offsets)


@define("flow.tensor.update")
class Update(Sized):
    target = operand(same_as("output"))
    dynamic_sizes = operands(INDEX)
    offsets = operands(INDEX)
    source = operand(Tensor)
    source_sizes = operands(INDEX)
    syntax = f"""$source `,` $target `[` $offsets `]` `:` {_SOURCE} `->` $target `as`
        {_OUTPUT} attr-dict-with-keyword"""

    def verify(self) -> None:
        super().verify()
        check_indices(self, self.source.tensor, self.offsets)
        check_indices(self, self.output.tensor, self.offsets)
