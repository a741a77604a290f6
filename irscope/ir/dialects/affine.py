"""Index arithmetic as affine maps, and loops with such bounds."""

from collections.abc import Sequence

from irscope.ir.affine import AffineMap, symbol
from irscope.ir.core import Op, Trait, Value
from irscope.ir.definition import define
from irscope.ir.dialects.func import Yielding
from irscope.ir.fields import attribute, block, operand, operands, result, results
from irscope.ir.kinds import FLAG, MAP, SIZES, Int
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import INDEX
from irscope.ir.verifier import expect_types


def _parse_applied(parser: Parser) -> tuple[AffineMap, list[Value]]:
    map = MAP.parse(parser)
    inputs = parser.delimited("(", ")", parser.operand)
    if parser.peek("["):
        inputs += parser.delimited("[", "]", parser.operand)
    return map, inputs


def _applied(printer: Printer, map: AffineMap, inputs: Sequence[Value]) -> str:
    dims, symbols = inputs[: map.dim_count], inputs[map.dim_count :]
    text = f"{map}({printer.names(dims)})"
    return f"{text}[{printer.names(symbols)}]" if symbols else text


def _check_applied(op: Op, map: AffineMap, inputs: Sequence[Value]) -> None:
    wanted = map.dim_count + map.symbol_count
    if len(inputs) != wanted:
        op.fail(f"needs {wanted} operands for its map, not {len(inputs)}")
    if not map.results:
        op.fail("cannot take a map with 0 results")


class OnMap(Op):
    traits = Trait.PURE
    map: AffineMap = attribute(MAP)
    inputs = operands(INDEX)
    """The dimensions, then the symbols."""
    output = result(INDEX)

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        map, inputs = _parse_applied(parser)
        return cls(inputs, [INDEX], parser.attributes() | {"map": map})

    def print(self, printer: Printer) -> None:
        printer.write(f" {_applied(printer, self.map, self.inputs)}")
        printer.write(printer.attributes(self, ("map",)))

    def verify(self) -> None:
        _check_applied(self, self.map, self.inputs)
        if isinstance(self, Apply) and len(self.map.results) > 1:
            self.fail(f"cannot take a map with {len(self.map.results)} results")


@define("affine.apply")
class Apply(OnMap):
    pass


@define("affine.min")
class Min(OnMap):
    pass


@define("affine.max")
class Max(OnMap):
    pass


class OnBasis(Op):
    """The basis may leave out the size of the outermost index."""

    traits = Trait.PURE
    static_basis = attribute(SIZES)


@define("affine.delinearize_index")
class Delinearize(OnBasis):
    input = operand(INDEX)
    basis = operands(INDEX)
    outputs = results(INDEX)
    syntax = "$input `into` ` ` parenthesized($basis, $static_basis) attr-dict `:` type($outputs)"


@define("affine.linearize_index")
class Linearize(OnBasis):
    inputs = operands(INDEX)
    basis = operands(INDEX)
    disjoint = attribute(FLAG, False)
    output = result(INDEX)
    syntax = """(`disjoint` $disjoint^)? ` ` `[` $inputs `]` `by` ` `
        parenthesized($basis, $static_basis) attr-dict `:` type($output)"""


@define("affine.yield")
class Yield(Yielding):
    pass


def _parse_bound(parser: Parser, choice: str) -> tuple[AffineMap, list[Value]]:
    if parser.peek("%"):
        return AffineMap.of(0, [symbol(0)], 1), [parser.operand()]
    if parser.accept(choice) or parser.peek(("#", "affine_map")):
        return _parse_applied(parser)
    return AffineMap.of(0, [parser.integer()]), []


def _bound(printer: Printer, choice: str, map: AffineMap, inputs: Sequence[Value]) -> str:
    if len(map.results) > 1:
        return f"{choice} {_applied(printer, map, inputs)}"
    return _applied(printer, map, inputs) if inputs else str(map.results[0].constant)


@define("affine.for", Trait.AS_ITS_BODY)
class For(Op):
    """Counts from the greatest result of one map to the least of another."""

    lower_inputs = operands(INDEX)
    upper_inputs = operands(INDEX)
    initial = operands()
    lower: AffineMap = attribute(MAP, key="lowerBoundMap")
    upper: AffineMap = attribute(MAP, key="upperBoundMap")
    step = attribute(Int(INDEX))
    outputs = results()
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        counter = parser.value_name()
        parser.expect("=")
        lower, lower_inputs = _parse_bound(parser, "max")
        parser.expect("to")
        upper, upper_inputs = _parse_bound(parser, "min")
        step = parser.integer() if parser.accept("step") else 1
        names, initial = parser.assignments() if parser.accept("iter_args") else ([], [])
        types = parser.result_types() if parser.accept("->") else []
        parser.check_types(initial, types)
        body = parser.region([(counter, INDEX), *zip(names, types)], Yield)
        values, segments = cls.definition.flatten([lower_inputs, upper_inputs, initial])
        bounds = {"lowerBoundMap": lower, "upperBoundMap": upper, "step": step}
        return cls(values, types, parser.attributes() | bounds, [body], (), segments)

    def print(self, printer: Printer) -> None:
        counter, *carried = self.body.arguments
        lower = _bound(printer, "max", self.lower, self.lower_inputs)
        upper = _bound(printer, "min", self.upper, self.upper_inputs)
        printer.write(f" {printer.name(counter)} = {lower} to {upper} ")
        if self.step != 1:
            printer.write(f"step {self.step} ")
        if carried:
            assignments = printer.assignments(carried, self.initial)
            printer.write(f"iter_args{assignments} -> ({printer.types(carried)}) ")
        printer.region(self.regions[0], entry_label=False, terminator=False)
        printer.write(printer.attributes(self, ("lowerBoundMap", "upperBoundMap", "step")))

    def verify(self) -> None:
        _check_applied(self, self.lower, self.lower_inputs)
        _check_applied(self, self.upper, self.upper_inputs)
        if self.step < 1:
            self.fail(f"needs a positive step, not {self.step}")
        if not isinstance(self.body.terminator, Yield):
            self.fail("must end its region with 'affine.yield'")
        carried = [value.type for value in self.initial]
        expect_types(self, "block arguments", self.body.arguments, [INDEX, *carried])
        expect_types(self, "results", self.outputs, carried)
        expect_types(self.body.terminator, "values", self.body.terminator.operands, carried)
