"""Control flow, reductions, calls, and the values that are not tensors."""

from collections.abc import Sequence

from irscope.ir.core import Block, Op, Region, Value
from irscope.ir.definition import build, find_op
from irscope.ir.dialects.builtin import SymbolUser
from irscope.ir.dialects.func import Yielding
from irscope.ir.dialects.stablehlo.base import MANY, HloOp, Worded, hlo
from irscope.ir.dialects.stablehlo.elementwise import Elementwise
from irscope.ir.fields import attribute, block
from irscope.ir.kinds import INTS, STRING, SYMBOL, Int, ListOf
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import I32, Tensor, Type

_ANY = range(MANY)


@hlo("return")
class Return(Yielding):
    pass


@hlo("reduce")
class Reduce(HloOp):
    """Its operands are the inputs, then as many initial values."""

    arity = range(2, MANY, 2)
    axes = attribute(INTS, key="dimensions")
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        def pair() -> tuple[Value, Value]:
            parser.expect("(")
            value = parser.operand()
            parser.expect("init", ":")
            initial = parser.operand()
            parser.expect(")")
            return value, initial

        pairs = parser.separated(pair)
        values = [both[side] for side in (0, 1) for both in pairs]
        applied = parser.word() if parser.accept("applies") else None
        parser.expect("across", "dimensions", "=")
        attributes = {"dimensions": INTS.parse(parser)} | parser.attributes()
        parser.expect(":")
        types = Worded.parse_types(parser, values)
        if applied:
            return cls(values, types, attributes, [_applying(parser, applied, values[-1].type)])
        parser.expect("reducer")
        rows = [parser.delimited("(", ")", parser.argument) for _ in pairs]
        arguments = [argument for side in zip(*rows) for argument in side]
        return cls(values, types, attributes, [parser.region(arguments)])

    def print(self, printer: Printer) -> None:
        count, applied = len(self.operands) // 2, only_op(self.body)
        pairs = zip(self.operands, self.operands[count:])
        printer.write(", ".join(f"({printer.name(x)} init: {printer.name(y)})" for x, y in pairs))
        if applied and applied.result.type is not self.operands[-1].type:
            applied = None
        printer.write(f" applies {applied.op_name}" if applied else "")
        printer.write(
            f" across dimensions = {list(self.axes)}{printer.attributes(self, ('dimensions',))}"
        )
        printer.write(f" : {printer.function_type(self.operands, self.results)}")
        if not applied:
            rows = (f"({printer.arguments(self.body.arguments[n::count])})" for n in range(count))
            printer.new_line(f" reducer{' '.join(rows)} ", self.origins)
            printer.region(self.regions[0], entry_label=False)


def only_op(body: Block) -> Op | None:
    """Return the elementwise op of the block's arguments that is all that it computes, if there is
    one.
    """
    op, end = body.first, body.terminator
    if not isinstance(op, Elementwise) or op.next is not end or op.attributes:
        return None
    return op if [*op.operands, *end.operands] == [*body.arguments, *op.results] else None


def _applying(parser: Parser, name: str, type: Type) -> Region:
    op_class = find_op(name)
    if not op_class or not issubclass(op_class, Elementwise):
        parser.fail_in_op(f"cannot apply '{name}'")
    body = Block([type, type])
    body.insert(applied := build(op_class, body.arguments, type=type))
    body.insert(build(Return, applied.results))
    return Region([body])


@hlo("map")
class Map(HloOp):
    arity = range(1, MANY)
    body = block()


@hlo("while")
class While(HloOp):
    arity, takes_any_type = _ANY, True
    test = block()
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        names, values = parser.assignments()
        types = parser.types() if parser.accept(":") else []
        parser.check_types(values, types)
        attributes, regions = parser.attributes("attributes"), []
        for keyword in ("cond", "do"):
            parser.expect(keyword)
            regions.append(parser.region(list(zip(names, types))))
        return cls(values, types, attributes, regions)

    def print(self, printer: Printer) -> None:
        printer.write(printer.assignments(self.test.arguments, self.operands))
        if self.operands:
            printer.write(f" : {printer.types(self.operands)}")
        printer.write(printer.attributes(self, keyword="attributes"))
        printer.share_names(self.test.arguments, self.body.arguments)
        printer.new_line("cond ", self.origins)
        printer.region(self.regions[0], entry_label=False)
        printer.write(" do ")
        printer.region(self.regions[1], entry_label=False)


class Branching(HloOp):
    takes_any_type = True

    def verify(self) -> None:
        super().verify()
        if not isinstance(self.operands[0].type, Tensor):
            self.fail(f"cannot choose by a {self.operands[0].type}")


@hlo("if")
class If(Branching):
    arity = range(1, 4, 2)
    """In old mhlo, each branch has an operand of its own."""
    then = block()
    otherwise = block()


@hlo("case")
class Case(Branching):
    first = block()
    has_more_regions = True


@hlo("optimization_barrier")
class OptimizationBarrier(HloOp):
    arity, takes_any_type = _ANY, True

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = parser.attributes()
        values = (
            parser.delimited("(", ")", parser.operand)
            if parser.peek("(")
            else parser.typed_operands()
        )
        return cls(values, [value.type for value in values], attributes)

    def print(self, printer: Printer) -> None:
        printer.write(f"{printer.attributes(self)} {printer.typed(self.operands) or '()'}")


@hlo("tuple")
class Tuple(Worded):
    arity, takes_any_type = _ANY, True

    def types_text(self, printer: Printer) -> str:
        return self.result.type.text


@hlo("get_tuple_element")
class GetTupleElement(Worded):
    takes_any_type = True
    position = attribute(Int(I32), key="index")

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        values = [parser.operand()]
        parser.expect("[")
        attributes = {"index": parser.integer()}
        parser.expect("]")
        return cls.finish(parser, values, attributes)

    def print(self, printer: Printer) -> None:
        self.print_rest(printer, f"{printer.names(self.operands)}[{self.position}]", ("index",))


@hlo("create_token")
class CreateToken(Worded):
    arity, takes_any_type = 0, True


@hlo("after_all")
class AfterAll(Worded):
    arity, takes_any_type = _ANY, True


@hlo("replica_id")
class ReplicaId(Worded):
    arity = 0


@hlo("partition_id")
class PartitionId(ReplicaId):
    pass


@hlo("composite")
class Composite(Worded, SymbolUser):
    arity, takes_any_type = _ANY, True
    name = attribute(STRING)
    decomposition = attribute(SYMBOL)

    @property
    def targets(self) -> Sequence[str]:
        return [self.decomposition]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = {"name": parser.string()}
        return cls.finish(parser, parser.operands(), attributes)

    def print(self, printer: Printer) -> None:
        head = f"{printer.attribute(self.name)} {printer.names(self.operands)}"
        self.print_rest(printer, head.rstrip(), ("name",))


@hlo("custom_call")
class CustomCall(Worded, SymbolUser):
    arity, takes_any_type = _ANY, True
    name = attribute(STRING, key="call_target_name")
    computations = attribute(ListOf(SYMBOL), (), key="called_computations")

    @property
    def targets(self) -> Sequence[str]:
        return self.computations

    @property
    def known_as(self) -> str:
        return f"{self.op_name} @{self.name}"

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        attributes = {"call_target_name": parser.symbol()}
        return cls.finish(parser, parser.delimited("(", ")", parser.operand), attributes)

    def print(self, printer: Printer) -> None:
        head = f"{printer.symbol(self.name)}({printer.names(self.operands)})"
        self.print_rest(printer, head, ("call_target_name",))
