"""Devices, buffers, command buffers and fences. Nearly every op is one import of that name.

The ops that users write by hand, which are those on devices and fences, have IREE's syntax.
"""

from irscope.ir.core import Op, Trait
from irscope.ir.definition import define
from irscope.ir.dialects.builtin import Symbol, SymbolUser
from irscope.ir.dialects.cf import CHECK
from irscope.ir.dialects.stream import CONTENTS, PREDICATE
from irscope.ir.fields import (
    attribute,
    block,
    operand,
    operands,
    optional_attribute,
    optional_operand,
    result,
)
from irscope.ir.kinds import ELEMENTS, FLAG, INT, INTS, STRING, SYMBOL, TYPE, ListOf
from irscope.ir.types import I1, I32, I64, INDEX, DialectType, Index, Integer

ALLOCATOR = DialectType("hal.allocator")
BUFFER = DialectType("hal.buffer")
BUFFER_VIEW = DialectType("hal.buffer_view")
COMMAND_BUFFER = DialectType("hal.command_buffer")
DEVICE = DialectType("hal.device")
EXECUTABLE = DialectType("hal.executable")
FENCE = DialectType("hal.fence")
FILE = DialectType("hal.file")
BYTES = DialectType("vm.buffer")

_BUFFER_OR_SLOT = (DialectType, Index)
"""An index picks an entry of the binding table that comes with each execution."""
_FLAGS = "(`flags` `(` $flags^ `)`)?"
_QUEUE = "`<` $device `>` `wait` `(` $wait `)` `signal` `(` $signal `)`"


@define("hal.null", Trait.PURE)
class Null(Op):
    output = result(DialectType)
    syntax = "attr-dict `:` type($output)"


@define("hal.bytes", Trait.PURE)
class Bytes(Op):
    """Data in the module. Gaps between the values hold zeros."""

    values = attribute(ListOf(ELEMENTS))
    offsets = attribute(INTS, (0,))
    output = result(BYTES)
    syntax = "$values attr-dict"


@define("hal.devices.count", Trait.PURE)
class DeviceCount(Op):
    count = result(INDEX)
    syntax = "attr-dict `:` type($count)"


@define("hal.devices.get", Trait.PURE)
class GetDevice(Op):
    index = operand(INDEX)
    device = result(DEVICE)
    syntax = "$index attr-dict `:` type($device)"


@define("hal.device.query.i64", Trait.PURE)
class Query(Op):
    device = operand(DEVICE)
    category = attribute(STRING)
    key = attribute(STRING)
    is_known = result(I1)
    value = result(I64)
    syntax = "`<` $device `>` $category `::` $key attr-dict"


@define("hal.device.allocator", Trait.PURE)
class GetAllocator(Op):
    device = operand(DEVICE)
    allocator = result(ALLOCATOR)
    syntax = "`<` $device `>` attr-dict"


@define("hal.executable", Trait.NO_TERMINATOR | Trait.ISOLATED)
class Executable(Symbol):
    """All the kernels, linked."""

    format = attribute(STRING)
    binary = attribute(ELEMENTS)
    body = block()
    syntax = "$name $format attr-dict-with-keyword $body"


@define("hal.executable.export")
class ExecutableExport(Op):
    kernel = attribute(STRING)
    info = attribute(ELEMENTS)
    """What the debugger shows of the kernel, as JSON."""
    syntax = "$kernel attr-dict"


@define("hal.executable.create", Trait.ALLOCATES)
class CreateExecutable(SymbolUser):
    device = operand(DEVICE)
    name = attribute(SYMBOL)
    executable = result(EXECUTABLE)
    syntax = "`<` $device `>` $name attr-dict"

    @property
    def target(self) -> str:
        return self.name


@define("hal.executable.lookup.function", Trait.PURE)
class LookUpKernel(Op):
    executable = operand(EXECUTABLE)
    kernel = attribute(STRING)
    function = result(I64)
    syntax = "`<` $executable `>` $kernel attr-dict"


class Allocating(Op):
    contents = attribute(CONTENTS)
    is_mappable = attribute(FLAG, False)
    """The host reads it directly."""
    buffer = result(BUFFER)


@define("hal.allocator.allocate")
class Allocate(Allocating):
    allocator = operand(ALLOCATOR)
    size = operand(INDEX)
    syntax = "`<` $allocator `>` `size` `(` $size `)` attr-dict"


@define("hal.allocator.import")
class TryImport(Allocating):
    """Gives null if the device cannot use the bytes where they are."""

    allocator = operand(ALLOCATOR)
    source = operand(BYTES)
    size = operand(INDEX)
    syntax = "`<` $allocator `>` ranges($source, $size) attr-dict"


@define("hal.is_present", Trait.PURE)
class IsPresent(Op):
    reference = operand(DialectType)
    answer = result(I1)
    syntax = "$reference attr-dict `:` type($reference)"


@define("hal.ex.file.from_memory", Trait.ALLOCATES)
class FileFromMemory(Op):
    device = operand(DEVICE)
    source = operand(BYTES)
    size = operand(INDEX)
    file = result(FILE)
    syntax = "`<` $device `>` ranges($source, $size) attr-dict"


@define("hal.buffer.subspan", Trait.PURE)
class Subspan(Op):
    source = operand(BUFFER)
    offset = operand(INDEX)
    length = operand(INDEX)
    buffer = result(BUFFER)
    syntax = "ranges($source, $offset, $length) attr-dict"


@define("hal.buffer.load", Trait.READS)
class Load(Op):
    source = operand(BUFFER)
    offset = operand(INDEX)
    value = result(Integer)
    syntax = "$source `[` $offset `]` attr-dict `:` type($value)"


@define("hal.buffer.store")
class Store(Op):
    value = operand(I32)
    target = operand(BUFFER)
    offset = operand(INDEX)
    syntax = "$value `,` $target `[` $offset `]` attr-dict"


@define("hal.buffer_view.create", Trait.PURE)
class CreateView(Op):
    source = operand(BUFFER)
    offset = operand(INDEX)
    length = operand(INDEX)
    shape = operands(INDEX)
    element = attribute(TYPE)
    view = result(BUFFER_VIEW)
    syntax = "ranges($source, $offset, $length) `shape` `(` $shape `)` `of` $element attr-dict"


@define("hal.buffer_view.assert")
class AssertView(Op):
    view = operand(BUFFER_VIEW)
    shape = operands(INDEX)
    label = attribute(STRING)
    element = attribute(TYPE)
    syntax = "`<` $view `>` $label `shape` `(` $shape `)` `of` $element attr-dict"


@define("hal.buffer_view.buffer", Trait.PURE)
class ViewBuffer(Op):
    view = operand(BUFFER_VIEW)
    buffer = result(BUFFER)
    syntax = "`<` $view `>` attr-dict"


@define("hal.buffer_view.dim", Trait.READS)
class ViewDim(Op):
    view = operand(BUFFER_VIEW)
    axis = attribute(INT)
    size = result(INDEX)
    syntax = "`<` $view `:` type($view) `>` `[` $axis `]` `:` type($size) attr-dict"


@define("hal.buffer_view.trace")
class TraceViews(Op):
    views = operands(BUFFER_VIEW)
    key = attribute(STRING)
    syntax = "$key `=` `[` $views `]` attr-dict"


@define("hal.expect")
class Expect(Op):
    """One of the `check` module's tests of buffer views."""

    device = operand(DEVICE)
    test = attribute(STRING)
    values = operands()
    syntax = "`<` $device `>` $test `(` $values `)` attr-dict"


@define("hal.command_buffer.create")
class CreateCommands(Op):
    device = operand(DEVICE)
    is_reusable = attribute(FLAG, False)
    slots = attribute(INT, 0)
    commands = result(COMMAND_BUFFER)
    syntax = "`<` $device `>` attr-dict"


class Command(Op):
    commands = operand(COMMAND_BUFFER)
    syntax = "`<` $commands `>` attr-dict"


@define("hal.command_buffer.execution_barrier")
class Barrier(Command):
    pass


@define("hal.command_buffer.finalize")
class Finalize(Command):
    pass


@define("hal.command_buffer.fill_buffer")
class Fill(Command):
    pattern = operand(Integer)
    target = operand(_BUFFER_OR_SLOT)
    offset = operand(INDEX)
    length = operand(INDEX)
    syntax = """`<` $commands `>` $pattern `,` ranges($target, $offset, $length) attr-dict
        `:` type($pattern)"""


@define("hal.command_buffer.copy_buffer")
class Copy(Command):
    source = operand(_BUFFER_OR_SLOT)
    source_offset = operand(INDEX)
    target = operand(_BUFFER_OR_SLOT)
    offset = operand(INDEX)
    length = operand(INDEX)
    syntax = """`<` $commands `>` $source `[` $source_offset `]`
        `to` ranges($target, $offset, $length) attr-dict"""


@define("hal.command_buffer.dispatch")
class Dispatch(Command):
    executable = operand(EXECUTABLE)
    function = operand(I64)
    workgroups = operands(INDEX)
    constants = operands(I32)
    buffers = operands(_BUFFER_OR_SLOT)
    offsets = operands(INDEX)
    lengths = operands(INDEX)
    kernel = attribute(STRING)
    tensors = attribute(INTS, ())
    written = attribute(INTS, ())
    syntax = """`<` $commands `>` $kernel `in` $executable `[` $function `]`
        `workgroups` `(` $workgroups `)` (`constants` `(` $constants^ `)`)?
        `bindings` `(` ranges($buffers, $offsets, $lengths) `)` attr-dict"""


class Queued(Op):
    device = operand(DEVICE)
    wait = operand(FENCE)
    signal = operand(FENCE)


@define("hal.device.queue.alloca")
class Alloca(Queued, Allocating):
    size = operand(INDEX)
    syntax = f"{_QUEUE} `size` `(` $size `)` attr-dict"


@define("hal.device.queue.dealloca")
class Dealloca(Queued):
    buffer = operand(BUFFER)
    syntax = f"{_QUEUE} $buffer attr-dict"


@define("hal.device.queue.read")
class Read(Queued):
    file = operand(FILE)
    target = operand(BUFFER)
    size = operand(INDEX)
    syntax = f"{_QUEUE} $file `to` ranges($target, $size) attr-dict"


@define("hal.device.queue.execute")
class Execute(Queued):
    commands = operand(COMMAND_BUFFER)
    table = operands(BUFFER)
    syntax = f"{_QUEUE} $commands (`bindings` `(` $table^ `)`)? attr-dict"


@define("hal.parameter.load")
class LoadParameter(Queued, Allocating):
    scope = attribute(STRING)
    key = attribute(STRING)
    size = attribute(INT)
    syntax = f"{_QUEUE} $scope `::` $key `for` $size attr-dict"


@define("hal.parameter.read")
class ReadParameter(Queued):
    """Copies a parameter into a buffer. A load may give the file's own bytes, read-only."""

    target = operand(BUFFER)
    scope = attribute(STRING)
    key = attribute(STRING)
    size = attribute(INT)
    syntax = f"{_QUEUE} $scope `::` $key `to` $target `for` $size attr-dict"


class Flagged(Op):
    flags = optional_attribute(STRING)

    def verify(self) -> None:
        if self.flags not in (None, "None"):
            self.fail(f"has no flag named {self.flags}", hint='write flags("None")')


@define("hal.fence.create", Trait.ALLOCATES)
class CreateFence(Flagged):
    device = operand(DEVICE)
    fence = result(FENCE)
    syntax = f"`device` `(` $device `:` type($device) `)` {_FLAGS} `:` type($fence) attr-dict"


@define("hal.fence.join", Trait.PURE)
class Join(Flagged):
    fences = operands(FENCE)
    fence = result(FENCE)
    syntax = f"`at` `(` `[` $fences `]` `)` {_FLAGS} `->` type($fence) attr-dict"


@define("hal.fence.await")
class Await(Flagged):
    timeout = operand(I32)
    fences = operands(FENCE)
    status = result(I32)
    syntax = f"""`until` `(` `[` $fences `]` `)` `timeout_millis` `(` $timeout `)` {_FLAGS}
        `:` type($status) attr-dict"""


@define("hal.fence.signal")
class Signal(Op):
    fence = operand(FENCE)
    syntax = "`<` $fence `:` type($fence) `>` attr-dict"


@define("hal.fence.fail")
class FailFence(Op):
    fence = operand(FENCE)
    status = operand(I32)
    syntax = "`<` $fence `:` type($fence) `>` `status` `(` $status `)` attr-dict"


@define("hal.fence.query")
class QueryFence(Op):
    fence = operand(FENCE)
    status = result(I32)
    syntax = "`<` $fence `:` type($fence) `>` `:` type($status) attr-dict"


@define("hal.fail_if")
class FailIf(Op):
    """Ends the call, because an assertion in a kernel has failed."""

    condition = operand(I1)
    compared = operands(I64)
    launch = optional_operand(I32)
    """Which launch of the kernel it was."""
    message = attribute(STRING)
    predicate = optional_attribute(PREDICATE)
    """What did not hold of the two compared values, if there are any."""
    check = optional_attribute(CHECK)
    kernel = optional_attribute(STRING, key="in_kernel")
    syntax = """$condition `,` $message (`needs` $predicate^ `,` $compared)? (`in` $launch^)?
        attr-dict"""


@define("hal.check_status")
class CheckStatus(Op):
    """Ends the call with this status, unless it is 0."""

    status = operand(I32)
    message = attribute(STRING)
    syntax = "$status `,` $message attr-dict"
