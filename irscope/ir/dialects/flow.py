"""Kernels, and the dispatches of them that host code makes."""

from irscope.ir.attributes import Number
from irscope.ir.core import Op, Trait, Value
from irscope.ir.definition import define
from irscope.ir.dialects import flow_executable
from irscope.ir.dialects.builtin import Symbol, SymbolUser
from irscope.ir.dialects.func import Yielding
from irscope.ir.dialects.tensor import Size, Sized, check_mixed, mixed
from irscope.ir.fields import (
    attribute,
    block,
    operand,
    operands,
    optional_attribute,
    result,
    results,
    same_as,
)
from irscope.ir.kinds import ANY, ELEMENTS, FLAG, INT, INTS, MAP, SIZES, STRING, SYMBOL, Kind
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import I1, I32, INDEX, MemRef, Scalar, Tensor
from irscope.ir.verifier import expect_types


@define("flow.kernel", Trait.ISOLATED)
class Kernel(Symbol):
    """Device code. Its block's arguments are scalars, and it finds its buffers by number."""

    bindings = attribute(INT)
    shared_loops = attribute(INT, 0)
    """How many leading parallel loops all of its `linalg.generic` ops have in common."""
    is_attention = attribute(FLAG, False, key="attention")
    """Its fused ops are those that `fuse-attention` writes."""
    schedule = optional_attribute(ANY)
    workgroup_size = attribute(INTS, (1, 1, 1))
    workgroup_count = optional_attribute(MAP)
    """Three results; symbol i is argument i."""
    scratch_bytes = optional_attribute(MAP)
    """If set, its last binding is a transient of this size, which no dispatch lists."""
    kept = attribute(INTS, ())
    """Once it is scheduled, the bindings that it writes in place or in part."""
    expected_sizes = attribute(INTS, ())
    """For each argument, the value that its schedule is planned for; 0 for any."""
    multiples = attribute(INTS, ())
    """For each argument, a number that every launch passes a multiple of."""
    index_bits = attribute(INT, 64)
    max_registers = attribute(INT, 0)
    """If set, CUDA gives a thread no more."""
    binary = optional_attribute(ELEMENTS)
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        name, arguments = parser.symbol(), parser.delimited("(", ")", parser.argument)
        attributes = parser.attributes("attributes") | {"sym_name": name}
        return cls(attributes=attributes, regions=[parser.region(arguments, Return)])

    def print(self, printer: Printer) -> None:
        printer.write(f" {printer.symbol(self.name)}({printer.arguments(self.body.arguments)})")
        printer.write(printer.attributes(self, ("sym_name",), "attributes") + " ")
        printer.region(self.regions[0], entry_label=False, terminator=False)


@define("flow.return")
class Return(Yielding):
    pass


@define("flow.read")
class Read(Sized):
    """What a binding holds when the kernel starts."""

    binding = attribute(INT)
    dynamic_sizes = operands(INDEX)
    syntax = "$binding attr-dict `:` type($output) (`` `{` $dynamic_sizes^ `}`)?"


@define("flow.write")
class Write(Op):
    """Stores a tensor in a binding: all of it, or a window of the same rank if `into` is given."""

    value = operand(Tensor)
    dynamic_offsets = operands(INDEX)
    dynamic_strides = operands(INDEX)
    dynamic_sizes = operands(INDEX)
    binding = attribute(INT)
    static_offsets = attribute(SIZES, ())
    static_strides = attribute(SIZES, ())
    static_sizes = attribute(SIZES, ())
    border = optional_attribute(Kind("a number", Number))
    """What the binding gets outside the window, where it otherwise keeps what it had."""
    syntax = """$value `to` $binding (`at` ` ` mixed($dynamic_offsets, $static_offsets^)
        `step` ` ` mixed($dynamic_strides, $static_strides)
        `into` ` ` mixed($dynamic_sizes, $static_sizes))? attr-dict `:` type($value)"""

    @property
    def window(self) -> tuple[list[Size], list[Size], list[Size]] | None:
        """The offsets, the strides, and the shape of the whole."""
        if not self.static_sizes:
            return None
        return (
            mixed(self.static_offsets, self.dynamic_offsets),
            mixed(self.static_strides, self.dynamic_strides),
            mixed(self.static_sizes, self.dynamic_sizes),
        )


@define("flow.buffer", Trait.PURE)
class Buffer(Op):
    """A binding as memory."""

    binding = attribute(INT)
    dynamic_sizes = operands(INDEX)
    buffer = result(MemRef)
    syntax = "$binding attr-dict `:` type($buffer) (`` `{` $dynamic_sizes^ `}`)?"

    def result_hint(self) -> str:
        return f"binding{self.binding}"

    def verify(self) -> None:
        made = self.buffer.memref
        check_mixed(self, "sizes", made.shape, self.dynamic_sizes, made.rank)


@define("flow.word", Trait.PURE)
class Word(Op):
    """One of the 32-bit constants that carry the kernel's arguments, such as half of an `i64`."""

    position = attribute(INT)
    output = result(I32)
    syntax = "$position attr-dict"


STATUS_WORDS = 6
"""A status buffer's i32 words: the site (0 if all is well), a spare, and two i64 values."""
SITE_BITS = 20
"""Above these bits of a site stands which launch of the kernel it was, counted from 1, or 0."""


@define("flow.check")
class Check(Op):
    """An assertion in a kernel. Failing fills `status`, and skips the reads after it."""

    condition = operand(I1)
    status = operand(MemRef)
    site = operand(I32)
    compared = operands(Scalar)
    """None, or the index and the bound."""
    syntax = """$condition `else` $status `[` $site `]` (`(` $compared^ `:` type($compared) `)`)?
        attr-dict `:` type($status)"""


@define("flow.dispatch")
class Dispatch(SymbolUser):
    """Runs a kernel. Its bindings are the inputs, then the outputs that are not tied."""

    kernel = attribute(SYMBOL)
    arguments = operands(Scalar)
    inputs = operands(Tensor)
    dynamic_sizes = operands(INDEX)
    """Of all the outputs, in order."""
    tied = attribute(INTS, ())
    """If given, for each output the input that it is written over, or -1."""
    iteration = optional_attribute(INT)
    """In a batch of a loop's iterations, which of them it belongs to."""
    outputs = results(Tensor)
    syntax = """$kernel (`[` $arguments^ `:` type($arguments) `]`)? `(` $inputs `)`
        (`sizes` `(` $dynamic_sizes^ `)`)? attr-dict `:` functional-type($inputs, $outputs)"""

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        """Parse ours, or IREE's op of the same name, which names an export of an executable."""
        if flow_executable.NESTED_SYMBOL.match(parser.text, parser.position):
            return flow_executable.Dispatch.parse(parser)
        return super().parse(parser)

    @property
    def target(self) -> str:
        return self.kernel

    def output_sizes(self, output: Value) -> list[Size]:
        earlier = sum(len(value.tensor.dynamic_axes) for value in self.outputs[: output.index])
        return mixed(output.tensor.shape, self.dynamic_sizes[earlier:])

    def output_bindings(self) -> list[int]:
        fresh = iter(range(len(self.inputs), len(self.inputs) + len(self.outputs)))
        return [next(fresh) if tie < 0 else tie for tie in self.tied or [-1] * len(self.outputs)]

    def verify_target(self, target: Symbol) -> None:
        if not isinstance(target, Kernel):
            self.fail(f"refers to @{self.kernel}, which is not a kernel")
        expect_types(self, "arguments", self.arguments, [v.type for v in target.body.arguments])
        shape = tuple(size for value in self.outputs for size in value.tensor.shape)
        check_mixed(self, "sizes", shape, self.dynamic_sizes, len(shape))


@define("flow.yield", also=["flow.return"])
class Yield(Yielding):
    pass


@define("flow.region", Trait.AS_ITS_BODY)
class DispatchRegion(Op):
    """The `linalg.generic` ops that will be one kernel."""

    shared_loops = attribute(INT, 0)
    is_attention = attribute(FLAG, False, key="attention")
    summary = optional_attribute(STRING)
    """What to call its kernel, if not by the loops that it has now."""
    outputs = results(Tensor)
    body = block()
    syntax = "attr-dict-with-keyword $body (`->` type($outputs^))?"

    def verify(self) -> None:
        expect_types(self, "results", self.outputs, [v.type for v in self.body.terminator.operands])


@define("flow.looped", Trait.PURE)
class Looped(Op):
    """Tensors changed by scalar code, which sees each as a buffer: a scatter, a sort, a scan."""

    targets = operands(Tensor)
    kind = attribute(STRING)
    """What to call its kernel."""
    in_bounds = attribute(FLAG, False)
    """Its algorithm keeps every access in bounds, as a sort's does, though no proof shows it."""
    outputs = results(Tensor)
    body = block()
    syntax = "$kind $targets attr-dict `:` functional-type($targets, $outputs) $body"

    def verify(self) -> None:
        types = [value.tensor for value in self.targets]
        expect_types(self, "results", self.outputs, types)
        buffers = [MemRef(type.shape, type.element) for type in types]
        expect_types(self, "block arguments", self.body.arguments, buffers)


@define("flow.reshape")
class Reshape(Sized):
    """The same bytes as another shape, or another element type. It costs nothing."""

    source = operand(Tensor)
    dynamic_sizes = operands(INDEX)
    syntax = "$source attr-dict `:` type($source) `->` type($output) (`` `{` $dynamic_sizes^ `}`)?"


@define("flow.overwrite_argument")
class Overwrite(Op):
    """As a public function returns, the caller's buffer for an argument gets these contents."""

    value = operand(Tensor)
    argument = attribute(INT)
    syntax = "$argument `with` $value attr-dict `:` type($value)"


@define("flow.tensor.transfer", Trait.ALLOCATES)
class Transfer(Op):
    """The same tensor on another device."""

    source = operand(Tensor)
    dynamic_sizes = operands(INDEX)
    device = attribute(ANY, key="target")
    output = result(same_as("source"))
    syntax = "$source `:` type($source) (`` `{` $dynamic_sizes^ `}`)? `to` $device attr-dict"
