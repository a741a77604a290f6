"""Tensors as bytes on a device, and the work on them as regions that timepoints order.

`stream.async` ops give values, as the tensor ops before them did. Once memory is allocated they
become `stream.cmd` ops, which read and write ranges of it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from irscope.ir.attributes import Attribute, Dictionary
from irscope.ir.core import Op, Trait, Value
from irscope.ir.definition import define
from irscope.ir.dialects.arith import CmpI
from irscope.ir.dialects.builtin import SymbolUser
from irscope.ir.dialects.cf import CHECK
from irscope.ir.fields import (
    attribute,
    block,
    operand,
    operands,
    optional_attribute,
    optional_operand,
    result,
    results,
)
from irscope.ir.kinds import (
    ELEMENTS,
    FLAG,
    INT,
    INTS,
    STRING,
    SYMBOL,
    TYPE,
    Kind,
    ListOf,
    WrongKindError,
)
from irscope.ir.types import I1, INDEX, DialectType, Integer, Scalar

RESOURCE = DialectType("stream.resource")
TIMEPOINT = DialectType("stream.timepoint")
STRINGS = ListOf(STRING)
PREDICATE: Kind[str] = CmpI.definition.attributes["predicate"].kind
UNKNOWN = "?"
"""In place of a formula."""


def allocation_type(lifetime: str) -> DialectType:
    return DialectType(RESOURCE.name, lifetime)


class Contents(NamedTuple):
    """What an allocation is for. The size and the offsets are formulas."""

    lifetime: str
    size: str
    tensors: tuple[int, ...]
    offsets: tuple[str, ...]


class _ContentsKind(Kind[Contents]):
    _KINDS: tuple[Kind[Any], ...] = (STRING, STRING, INTS, STRINGS)

    def decode(self, attribute: Any) -> Contents:
        if not isinstance(attribute, Dictionary) or attribute.keys() != set(Contents._fields):
            raise WrongKindError
        return Contents(*(k.decode(attribute[f]) for f, k in zip(Contents._fields, self._KINDS)))

    def encode(self, value: Contents) -> Attribute:
        return Dictionary(zip(Contents._fields, (k.encode(v) for k, v in zip(self._KINDS, value))))


CONTENTS = _ContentsKind("the contents of an allocation")


@define("stream.tensor_table", Trait.NO_TERMINATOR | Trait.ISOLATED)
class TensorTable(Op):
    """What the bytes stand for. A `tensors` attribute holds numbers from here."""

    body = block()
    syntax = "attr-dict-with-keyword $body"


@define("stream.tensor")
class TensorEntry(Op):
    """Its origins are those of the op that made the tensor."""

    number = attribute(INT)
    tensor_type = attribute(TYPE)
    size = attribute(STRING)
    dims = attribute(STRINGS, ())
    """A formula for each dynamic dimension."""
    is_temporary = attribute(FLAG, False)
    """It is no result of that op, but something that the compiler needs on the way to one."""
    label = attribute(STRING, "")
    """What to call a tensor that no op of the source stands for."""
    iteration = optional_attribute(INT)
    """In a batch of a loop's iterations, which of them makes it."""
    syntax = "$number `:` $tensor_type attr-dict"


@define("stream.tensor.import")
class Import(Op):
    """Checks a caller's buffer view against a tensor type, and takes it apart."""

    view = operand(DialectType)
    label = attribute(STRING)
    tensor_type = attribute(TYPE)
    resource = result(RESOURCE)
    dims = results(INDEX)
    syntax = "$view $label `as` $tensor_type attr-dict (`dims` type($dims^))?"


@define("stream.tensor.export", Trait.PURE)
class Export(Op):
    source = operand(RESOURCE)
    size = operand(INDEX)
    dims = operands(INDEX)
    tensor_type = attribute(TYPE)
    view = result(DialectType("hal.buffer_view"))
    syntax = "ranges($source, $size) `as` $tensor_type (`` `{` $dims^ `}`)? attr-dict"


class Placed(Op):
    """Any op that belongs to one of the module's devices."""

    device = attribute(INT, 0)


class Async(Placed):
    """Any op that a device runs to make resources."""

    traits = Trait.ALLOCATES
    tensors = attribute(INTS, ())
    """For a dispatch, those of its inputs come before those of its results."""
    sizes = operands(INDEX)
    """Of its results, in bytes."""

    @property
    def reads(self) -> list[Value]:
        return [value for value in self.operands if value.type is RESOURCE]

    @property
    def overwritten(self) -> list[Value | None]:
        """For each result, the operand whose storage it takes over, if any."""
        return [None] * len(self.results)

    def tensor_of(self, output: Value) -> int:
        return self.tensors[output.index - len(self.results)]


class Single(Async):
    output = result(RESOURCE)

    @property
    def size(self) -> Value:
        return self.sizes[0]


@define("stream.async.alloca")
class Empty(Single):
    syntax = "$sizes attr-dict"


@define("stream.async.splat")
class Splat(Single):
    pattern = operand(Integer)
    syntax = "$pattern `for` $sizes attr-dict `:` type($pattern)"


@define("stream.async.words")
class Words(Single):
    """Scalars of the host, one after another."""

    words = operands(Integer)
    syntax = "`(` $words `)` `for` $sizes attr-dict (`:` type($words^))?"


class Copying(Single):
    source = operand(RESOURCE)
    offset = operand(INDEX)
    syntax = "ranges($source, $offset, $sizes) attr-dict"


@define("stream.async.clone")
class Clone(Copying):
    pass


@define("stream.async.overwrite")
class Overwrite(Single):
    """A copy into a caller's buffer, which nothing may still be reading."""

    source = operand(RESOURCE)
    target = operand(RESOURCE)
    syntax = "$source `into` $target `for` $sizes attr-dict"

    @property
    def overwritten(self) -> list[Value | None]:
        return [self.target]


@define("stream.resource.settle")
class Settle(Op):
    """Becomes a wait until these resources, and all globals, hold their contents."""

    resources = operands(RESOURCE)
    syntax = "$resources attr-dict"


@define("stream.async.transfer")
class Transfer(Copying):
    """A copy from another device."""


@define("stream.async.download")
class Download(Copying):
    """A copy that the host can read."""


@define("stream.async.dispatch")
class Dispatch(Async, SymbolUser):
    kernel = attribute(SYMBOL)
    arguments = operands(Scalar)
    inputs = operands(RESOURCE)
    input_sizes = operands(INDEX)
    tied = attribute(INTS, ())
    iteration = optional_attribute(INT)
    outputs = results(RESOURCE)
    syntax = """$kernel (`[` $arguments^ `:` type($arguments) `]`)?
        `(` ranges($inputs, $input_sizes) `)` `sizes` `(` $sizes `)` attr-dict
        (`->` type($outputs^))?"""

    @property
    def target(self) -> str:
        return self.kernel

    @property
    def overwritten(self) -> list[Value | None]:
        ties = self.tied or [-1] * len(self.results)
        return [None if tie < 0 else self.inputs[tie] for tie in ties]


@define("stream.constant", Trait.PURE)
class Constant(Placed):
    value = attribute(ELEMENTS)
    tensor = attribute(INT)
    output = result(RESOURCE)
    syntax = "$value attr-dict"


@define("stream.resource.constants")
class Constants(Placed):
    """Loads a pool of constants, and waits until it is there."""

    size = operand(INDEX)
    values = attribute(ListOf(ELEMENTS))
    offsets = attribute(INTS)
    contents = attribute(CONTENTS)
    pool = result(DialectType)
    syntax = "attr-dict `:` type($pool) `` `{` $size `}`"


@define("stream.parameter.load")
class Parameter(Placed):
    """Loads a weight from the files given at run time, and waits until it is there."""

    scope = attribute(STRING)
    key = attribute(STRING)
    size = attribute(INT)
    contents = attribute(CONTENTS)
    output = result(RESOURCE)
    syntax = "$scope `::` $key `for` $size attr-dict"


@define("stream.resource.subview", Trait.PURE)
class Subview(Op):
    source = operand(DialectType)
    offset = operand(INDEX)
    size = operand(INDEX)
    output = result(RESOURCE)
    syntax = "ranges($source, $offset, $size) attr-dict"


@define("stream.resource.load", Trait.READS)
class Load(Placed):
    """Reads what was downloaded."""

    source = operand(RESOURCE)
    offset = operand(INDEX)
    value = result(Scalar)
    syntax = "$source `[` $offset `]` attr-dict `:` type($value)"


@define("stream.expect")
class Expect(Placed):
    """One of the `check` module's tests of buffer views."""

    test = attribute(STRING)
    values = operands()
    syntax = "$test `(` $values `)` attr-dict"


@define("stream.status")
class Status(Placed):
    """Memory that the host can read, where kernels report the first assertion that fails."""

    contents = attribute(CONTENTS)
    output = result(RESOURCE)
    syntax = "attr-dict"


@define("stream.check", Trait.NO_TERMINATOR)
class Check(Placed):
    """Fails, and clears the status, if it names one of the assertions within."""

    status = operand(RESOURCE)
    body = block()
    syntax = "$status attr-dict-with-keyword $body"


@define("stream.assertion")
class Assertion(Op):
    site = attribute(INT)
    message = attribute(STRING)
    predicate = optional_attribute(PREDICATE)
    """How the kernel compared the two values that it reports, if it reports any."""
    check = optional_attribute(CHECK)
    kernel = optional_attribute(STRING, key="in_kernel")
    syntax = "$site `,` $message (`if_not` $predicate^)? attr-dict"


@define("stream.barrier")
class Barrier(Op):
    """All the work of a region before it ends before any after it starts."""

    syntax = "attr-dict"


@define("stream.yield", Trait.TERMINATOR)
class Yield(Op):
    values = operands(RESOURCE)
    syntax = "$values attr-dict"


_AWAIT = "(`await` `(` $after^ `)`)?"


class Queued(Placed):
    """Any op that waits in a device's queue. Its last result tells when it is done."""

    after = optional_operand(TIMEPOINT)


@define("stream.async.execute")
class Execute(Queued):
    """One submission to a device. It ends by yielding the values that outlive it."""

    lifetimes = attribute(STRINGS, ())
    """Of those values."""
    outcome = results(DialectType)
    body = block()
    syntax = f"{_AWAIT} attr-dict-with-keyword $body `=>` type($outcome)"

    @property
    def outputs(self) -> list[Value]:
        return self.results[:-1]

    @property
    def done(self) -> Value:
        return self.results[-1]


@define("stream.resource.alloca")
class Alloca(Queued):
    size = operand(INDEX)
    contents = attribute(CONTENTS)
    memory = result(DialectType)
    done = result(TIMEPOINT)
    syntax = f"{_AWAIT} attr-dict `:` type($memory) `` `{{` $size `}}` `=>` type($done)"


@define("stream.resource.dealloca")
class Dealloca(Queued):
    memory = operand(DialectType)
    done = result(TIMEPOINT)
    syntax = f"{_AWAIT} $memory attr-dict `=>` type($done)"


@define("stream.cmd.execute", Trait.NO_TERMINATOR)
class Commands(Queued):
    done = result(TIMEPOINT)
    body = block()
    syntax = f"{_AWAIT} attr-dict-with-keyword $body `=>` type($done)"


@define("stream.cmd.fill")
class Fill(Op):
    pattern = operand(Integer)
    target = operand(DialectType)
    offset = operand(INDEX)
    length = operand(INDEX)
    syntax = "$pattern `,` ranges($target, $offset, $length) attr-dict `:` type($pattern)"


@define("stream.cmd.copy")
class Copy(Op):
    source = operand(DialectType)
    source_offset = operand(INDEX)
    target = operand(DialectType)
    offset = operand(INDEX)
    length = operand(INDEX)
    syntax = "$source `[` $source_offset `]` `to` ranges($target, $offset, $length) attr-dict"


@define("stream.cmd.dispatch")
class Launch(SymbolUser):
    kernel = attribute(SYMBOL)
    arguments = operands(Scalar)
    buffers = operands(DialectType)
    offsets = operands(INDEX)
    lengths = operands(INDEX)
    conditions = operands(I1)
    variants = attribute(STRINGS, ())
    """A kernel for each condition. The first whose condition holds runs in place of `kernel`."""
    tensors = attribute(INTS, ())
    written = attribute(INTS, ())
    syntax = """$kernel (`[` $arguments^ `:` type($arguments) `]`)?
        `(` ranges($buffers, $offsets, $lengths) `)` (`unless` $conditions^)? attr-dict"""

    @property
    def targets(self) -> Sequence[str]:
        return [self.kernel, *self.variants]


@define("stream.timepoint.immediate", Trait.PURE)
class Immediate(Op):
    timepoint = result(TIMEPOINT)
    syntax = "attr-dict `=>` type($timepoint)"


@define("stream.timepoint.join", Trait.PURE)
class Join(Op):
    timepoints = operands(TIMEPOINT)
    timepoint = result(TIMEPOINT)
    syntax = "`max` `(` $timepoints `)` attr-dict `=>` type($timepoint)"


@define("stream.timepoint.await")
class Await(Op):
    """The host waits."""

    timepoints = operands(TIMEPOINT)
    syntax = "$timepoints attr-dict"
