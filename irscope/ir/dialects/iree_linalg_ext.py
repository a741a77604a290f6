"""IREE's structured ops that are not plain loop nests."""

from typing import Any, ClassVar

from irscope.ir.core import Op, Region, Trait, Value
from irscope.ir.definition import define
from irscope.ir.dialects.func import Yielding
from irscope.ir.dialects.linalg.generic import MAPS, Looping, Structured
from irscope.ir.fields import attribute, block, operand, optional_operand, result, same_as
from irscope.ir.kinds import BOOL, FLAG, INT, INTS
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import I1, INDEX, Tensor, Type, element_of
from irscope.ir.verifier import expect_types

_SETTINGS = ("dimension_map", "unique_indices", "dimension", "inclusive", "is_sorted", "is_stable")


@define("iree_linalg_ext.yield")
class Yield(Yielding):
    pass


class Extension(Structured):
    """Written as its settings, its operands, and its body."""

    counts: ClassVar[tuple[str, str]]
    """The digits are the numbers of 'ins', and of 'outs', that it may have."""

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes: dict[str, Any] = parser.attributes()
        for key in _SETTINGS:
            if key in cls.definition.attributes and parser.accept(key):
                kind = cls.definition.attributes[key].kind
                bracketed = kind is not FLAG and not parser.accept("=") and parser.accept("(")
                attributes[key] = kind is FLAG or kind.parse(parser)
                if bracketed:
                    parser.expect(")")
        groups: list[list[Value]] = list(cls.parse_operands(parser))
        if "index_base" in cls.definition.fields and parser.accept("index_base"):
            parser.expect("(")
            groups.append(parser.typed_operands())
            parser.expect(")")
        regions: list[Region] = [parser.region()] if parser.peek("{") else []
        values, segments = cls.definition.flatten(groups)
        op = cls(values, [value.type for value in groups[1]], attributes, regions, (), segments)
        return op.parse_arrow(parser)

    def print(self, printer: Printer) -> None:
        printer.write(printer.attributes(self, _SETTINGS))
        for key in _SETTINGS:
            if key in self.attributes:
                kind = self.definition.attributes[key].kind
                shown = kind.show(self.attributes[key], printer)
                forms = {INTS: f" {key} = {shown}", FLAG: f" {key}"}
                printer.write(forms.get(kind, f" {key}({shown})"))
        printer.write(self.operands_text(printer))
        if isinstance(self, ArgCompare) and self.index_base:
            printer.write(f" index_base({printer.typed([self.index_base])})")
        if self.regions:
            printer.write(" ")
            printer.region(self.regions[0])
        if self.values:
            printer.write(f" -> {printer.types(self.values)}")

    def verify(self) -> None:
        for word, values, allowed in zip(("ins", "outs"), (self.inputs, self.outputs), self.counts):
            if allowed and str(len(values)) not in allowed:
                self.fail(f"needs {' or '.join(allowed)} '{word}', not {len(values)}")
        super().verify()

    def expect_tensors(self) -> None:
        if not self.outputs or not all(isinstance(value.type, Tensor) for value in self.inputs):
            self.fail("needs tensors as its 'ins' and its 'outs'")

    def expect_body(self, arguments: list[Type], yielded: Type) -> None:
        body = self.regions[0].entry
        expect_types(self, "block arguments", body.arguments, arguments)
        expect_types(self, "yielded value", body.terminator.operands, [yielded])


class AlongAxis(Extension):
    axis = attribute(INT, key="dimension")
    body = block()

    def verify(self) -> None:
        super().verify()
        self.expect_tensors()
        first = self.operands[0].tensor
        if not 0 <= self.axis < first.rank:
            self.fail(f"cannot work along axis {self.axis} of {first}")
        compared = self.outputs if isinstance(self, Sort) else self.operands[:1]
        pairs: list[Type] = [element_of(value.type) for value in compared for _ in range(2)]
        self.expect_body(pairs, first.element if isinstance(self, Scan) else I1)


@define("iree_linalg_ext.sort")
class Sort(AlongAxis):
    """Sorts its inputs, or where it has none, what its outputs hold."""

    counts = "", ""
    is_stable = attribute(BOOL, False)

    def verify(self) -> None:
        if self.inputs:
            expect_types(self, "'ins'", self.inputs, [value.type for value in self.outputs])
        super().verify()


@define("iree_linalg_ext.scan")
class Scan(AlongAxis):
    counts = "1", "2"
    inclusive = attribute(BOOL)


@define("iree_linalg_ext.topk")
class TopK(AlongAxis):
    """What its outputs hold competes with the input."""

    counts = "12", "2"


@define("iree_linalg_ext.topk_v2")
class TopKV2(AlongAxis):
    counts = "12", "12"
    is_sorted = attribute(FLAG, False)


@define("iree_linalg_ext.arg_compare")
class ArgCompare(AlongAxis):
    counts = "12", "2"
    index_base = optional_operand(INDEX)


class Indexed(Extension):
    """Its inputs are the data, the indices, and maybe a mask."""

    counts = "23", "1"
    axes = attribute(INTS, key="dimension_map")

    def check_ranks(self, whole: Tensor, slices: Tensor) -> None:
        self.expect_tensors()
        indices, depth = self.inputs[1].tensor, len(self.axes)
        if sorted(self.axes) != list(range(depth)) or depth > whole.rank:
            self.fail(f"needs its dimension_map to order the first axes of {whole}")
        if depth > 1 and indices.shape[-1:] not in ((depth,), (None,)):
            self.fail(f"needs {depth} indices along the last axis of {indices}")
        if not indices.rank - 1 <= slices.rank <= indices.rank + whole.rank:
            self.fail(f"cannot index {whole} with {indices} to match {slices}")


@define("iree_linalg_ext.scatter")
class Scatter(Indexed):
    unique_indices = attribute(BOOL)
    body = block()

    def verify(self) -> None:
        super().verify()
        self.expect_tensors()
        self.check_ranks(self.outputs[0].tensor, self.inputs[0].tensor)
        element = self.outputs[0].tensor.element
        self.expect_body([self.inputs[0].tensor.element, element], element)


@define("iree_linalg_ext.gather")
class Gather(Indexed):
    def verify(self) -> None:
        super().verify()
        self.expect_tensors()
        self.check_ranks(self.inputs[0].tensor, self.outputs[0].tensor)


class Attending(Extension, Looping):
    """Its inputs are query, key, value, scale and maybe a mask. Its body adjusts each score."""

    maps = attribute(MAPS, key="indexing_maps")
    has_more_regions = True


@define("iree_linalg_ext.attention")
class Attention(Attending):
    counts = "45", "1"


@define("iree_linalg_ext.online_attention")
class OnlineAttention(Attending):
    """Leaves its output unnormalized, and gives each row's greatest score and sum as well."""

    counts = "45", "3"


@define("iree_linalg_ext.index", Trait.PURE)
class Index(Op):
    """The counter of one loop of the attention op around it."""

    loop = attribute(INT, key="dim")
    output = result(INDEX)
    syntax = "$loop attr-dict `:` type($output)"


@define("iree_linalg_ext.fft")
class FFT(Extension):
    """One stage. Its inputs are the stage's number, and maybe the two parts of its factors."""

    counts = "13", "2"

    def parse_arrow(self, parser: Parser) -> Op:
        if parser.accept(":"):
            parser.types()
        return self

    def arrow_text(self, printer: Printer) -> str:
        return f" : {printer.types(self.values)}"


class Mapping(Op):
    """Its body takes a position in one tensor, and gives one in the other and something more."""

    traits = Trait.AS_ITS_BODY
    source = operand(Tensor)
    target = operand(Tensor)
    output = result(same_as("target"))
    body = block()
    syntax = """attr-dict $source `into` $target $body
        `:` type($source) `into` type($target) `->` type($output)"""

    def check_body(self, given: Tensor, found: Tensor, more: Type) -> None:
        expect_types(self, "block arguments", self.body.arguments, [INDEX] * given.rank)
        yielded = self.body.terminator.operands
        expect_types(self, "yielded values", yielded, [*[INDEX] * found.rank, more])


@define("iree_linalg_ext.map_load", also=["iree_linalg_ext.map_gather"])
class MapLoad(Mapping):
    """The body also gives the element for a position outside the source."""

    def verify(self) -> None:
        self.check_body(self.target.tensor, self.source.tensor, self.source.tensor.element)


@define("iree_linalg_ext.map_store", also=["iree_linalg_ext.map_scatter"])
class MapStore(Mapping):
    """The body also gives whether to store the element."""

    def verify(self) -> None:
        self.check_body(self.source.tensor, self.target.tensor, I1)
