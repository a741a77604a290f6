"""The structured ops that name axes instead of loops."""

from typing import ClassVar

from irscope.ir.affine import AffineMap
from irscope.ir.core import Block, Op, Region
from irscope.ir.definition import build, define, find_op
from irscope.ir.dialects.linalg.generic import Looping, Yield
from irscope.ir.fields import attribute, block
from irscope.ir.kinds import INT, INTS
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import Tensor, element_of
from irscope.ir.verifier import expect_types


class AlongAxes(Looping):
    keyword: ClassVar[str | None] = "dimensions"
    axes: tuple[int, ...]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        payload = None
        if parser.accept("{"):
            payload = find_op(parser.word()) or parser.fail_in_op("names an op that is not known")
            parser.attributes()
            parser.expect("}")
        groups, attributes = cls.parse_operands(parser), {}
        if cls.keyword:
            parser.expect(cls.keyword, "=")
            attributes[cls.keyword] = INTS.parse(parser)
        attributes |= parser.attributes()
        op = cls.from_parts(groups, attributes, [])
        if cls.definition.regions:
            body = op.short_body(payload) if payload else _parse_body(parser)
            body.parent = op
            op.regions.append(body)
        return op

    def short_body(self, payload: type[Op]) -> Region:
        """Return what `{ arith.addf }` stands for."""
        body = Block(element_of(value.type) for value in self.operands)
        given = body.arguments[::-1] if self.keyword else body.arguments[:-1]
        body.insert(inner := payload(given, [argument.type for argument in body.arguments[-1:]]))
        body.insert(build(Yield, inner.results))
        return Region([body])

    def print(self, printer: Printer) -> None:
        printer.write(self.operands_text(printer))
        printer.write(f" {self.keyword} = {list(self.axes)}" if self.keyword else "")
        printer.write(printer.attributes(self, [self.keyword] if self.keyword else []))
        if self.definition.regions:
            printer.write(f" ({printer.arguments(self.regions[0].entry.arguments)}) ")
            printer.region(self.regions[0], entry_label=False)

    def whole_and_rest(self, rank: int) -> tuple[AffineMap, AffineMap]:
        """Return the maps into a tensor of this rank, and into one that lacks the op's axes."""
        if len(set(self.axes)) != len(self.axes) or not set(self.axes) <= set(range(rank)):
            self.fail(f"needs distinct axes below {rank}, not {list(self.axes)}")
        rest = (axis for axis in range(rank) if axis not in self.axes)
        return AffineMap.identity(rank), AffineMap.picking(rank, rest)

    def verify(self) -> None:
        if not self.outputs or not all(isinstance(value.type, Tensor) for value in self.inputs):
            self.fail("needs tensors as its 'ins' and its 'outs'")
        super().verify()
        if self.definition.regions:
            body = self.regions[0].entry
            elements = [element_of(value.type) for value in self.operands]
            expect_types(self, "results", body.terminator.operands, elements[len(self.inputs) :])
            # The body of a map has no argument for its output in older MLIR.
            older = not self.keyword and len(body.arguments) < len(elements)
            expect_types(self, "block arguments", body.arguments, elements[: len(elements) - older])


def _parse_body(parser: Parser) -> Region:
    return parser.region(parser.delimited("(", ")", parser.argument))


@define("linalg.transpose")
class Transpose(AlongAxes):
    has_more_regions = True
    keyword = "permutation"
    axes = attribute(INTS, key="permutation")

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        whole, _ = self.whole_and_rest(len(self.axes))
        return AffineMap.picking(len(self.axes), self.axes).inverse(), whole


@define("linalg.broadcast")
class Broadcast(AlongAxes):
    has_more_regions = True
    axes = attribute(INTS, key="dimensions")

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return self.whole_and_rest(self.outputs[0].tensor.rank)[::-1]


@define("linalg.reduce")
class Reduce(AlongAxes):
    axes = attribute(INTS, key="dimensions")
    body = block()

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        whole, rest = self.whole_and_rest(self.operands[0].tensor.rank)
        return (whole,) * len(self.inputs) + (rest,) * len(self.outputs)


@define("linalg.map")
class Map(AlongAxes):
    keyword = None
    body = block()

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(self.outputs[0].tensor.rank),) * len(self.operands)


@define("linalg.softmax")
class Softmax(Looping):
    axis = attribute(INT, key="dimension")

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = parser.attributes()
        parser.expect("dimension", "(")
        attributes["dimension"] = parser.integer()
        parser.expect(")")
        return cls.from_parts(cls.parse_operands(parser), attributes, []).parse_arrow(parser)

    def print(self, printer: Printer) -> None:
        printer.write(f"{printer.attributes(self, ('dimension',))} dimension({self.axis})")
        printer.write(self.operands_text(printer) + self.arrow_text(printer))

    @property
    def maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(self.outputs[0].tensor.rank),) * 2

    def verify(self) -> None:
        if self.segments != (1, 1) or not 0 <= self.axis < self.outputs[0].tensor.rank:
            self.fail("needs one input, one output, and an axis of them")
        super().verify()
