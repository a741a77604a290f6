"""Structured control flow."""

from irscope.ir.core import Block, Op, Region, Trait, Value
from irscope.ir.definition import build, define
from irscope.ir.dialects.func import Yielding
from irscope.ir.dialects.tensor import (
    ParallelInsertSlice,
    Size,
    check_mixed,
    dynamic_part,
    mixed,
    static_part,
)
from irscope.ir.fields import attribute, block, operand, operands, region, results, same_as
from irscope.ir.kinds import INTS, SIZES
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import I1, INDEX, Index, Integer, Tensor, Type
from irscope.ir.verifier import expect_types


def _types(values: tuple[Value, ...] | list[Value]) -> list[Type]:
    return [value.type for value in values]


def _check_yields(op: Op, body: Region, wanted: list[Type]) -> None:
    for each in body.blocks:
        if not each.terminator.successors:
            if not isinstance(each.terminator, Yield):
                op.fail("must end its region with 'scf.yield'")
            expect_types(each.terminator, "values", each.terminator.operands, wanted)


def _parse_arrow_types(parser: Parser) -> list[Type]:
    return parser.result_types() if parser.accept("->") else []


def _arrow_types(op: Op, printer: Printer) -> str:
    return f" -> ({printer.types(op.results)})" if op.results else ""


@define("scf.yield")
class Yield(Yielding):
    pass


@define("scf.for", Trait.AS_ITS_BODY)
class For(Op):
    lower = operand(Integer)
    upper = operand(same_as("lower"))
    step = operand(same_as("lower"))
    initial = operands()
    outputs = results()
    body = block()
    outline = "%i = %lower to %upper step %step iter_args(%each = %initial...) -> (TYPES) { ... }"

    @property
    def counter(self) -> Value:
        return self.body.arguments[0]

    @property
    def carried(self) -> list[Value]:
        return self.body.arguments[1:]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        counter, bounds = parser.value_name(), []
        for keyword in ("=", "to", "step"):
            parser.expect(keyword)
            bounds.append(parser.operand())
        names, initial = parser.assignments() if parser.accept("iter_args") else ([], [])
        types = _parse_arrow_types(parser)
        counter_type = parser.type() if parser.accept(":") else INDEX
        parser.check_types([*bounds, *initial], [counter_type] * 3 + types)
        body = parser.region([(counter, counter_type), *zip(names, types)], Yield)
        return cls([*bounds, *initial], types, parser.attributes(), [body])

    def print(self, printer: Printer) -> None:
        counter, lower, upper, step = map(printer.name, (self.counter, *self.operands[:3]))
        printer.write(f" {counter} = {lower} to {upper} step {step}")
        if self.initial:
            printer.write(f" iter_args{printer.assignments(self.carried, self.initial)}")
        printer.write(_arrow_types(self, printer))
        printer.write(" " if self.lower.type is INDEX else f" : {self.lower.type} ")
        printer.region(self.regions[0], entry_label=False, terminator=False)
        printer.write(printer.attributes(self))

    def verify(self) -> None:
        carried = _types(self.initial)
        expect_types(self, "block arguments", self.body.arguments, [self.lower.type, *carried])
        expect_types(self, "results", self.outputs, carried)
        _check_yields(self, self.regions[0], carried)


@define("scf.if", Trait.AS_ITS_BODY)
class If(Op):
    condition = operand(I1)
    outputs = results()
    then = block()
    otherwise = region()
    """Has no block if there is no `else`."""
    outline = "%condition -> (TYPES) { ... } else { ... }"

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        condition, types = parser.operand(), _parse_arrow_types(parser)
        then = parser.region(ends=Yield)
        otherwise = parser.region(ends=Yield) if parser.accept("else") else Region()
        return cls([condition], types, parser.attributes(), [then, otherwise])

    def print(self, printer: Printer) -> None:
        printer.write(f" {printer.name(self.condition)}{_arrow_types(self, printer)} ")
        printer.region(self.regions[0], entry_label=False, terminator=False)
        if self.otherwise.blocks:
            printer.write(" else ")
            printer.region(self.otherwise, entry_label=False, terminator=False)
        printer.write(printer.attributes(self))

    def verify(self) -> None:
        if len(self.otherwise.blocks) not in ((1,) if self.outputs else (0, 1)):
            self.fail("needs an 'else' of one block to give its results")
        for body in self.regions:
            _check_yields(self, body, _types(self.outputs))


@define("scf.condition", Trait.TERMINATOR)
class Condition(Op):
    condition = operand(I1)
    values = operands()
    syntax = "`(` $condition `)` attr-dict ($values^ `:` type($values))?"


@define("scf.while", Trait.AS_ITS_BODY)
class While(Op):
    initial = operands()
    outputs = results()
    before = block()
    after = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        names, initial = parser.assignments() if parser.peek("(") else ([], [])
        parser.expect(":")
        signature = parser.function_type()
        parser.check_types(initial, signature.inputs)
        before = parser.region(list(zip(names, signature.inputs)))
        parser.expect("do")
        after = parser.region()
        return cls(initial, signature.results, parser.attributes("attributes"), [before, after])

    def print(self, printer: Printer) -> None:
        if self.initial:
            printer.write(" " + printer.assignments(self.before.arguments, self.initial))
        printer.write(f" : {printer.function_type(self.initial, self.outputs)} ")
        printer.region(self.regions[0], entry_label=False)
        printer.write(" do ")
        printer.region(self.regions[1])
        printer.write(printer.attributes(self, keyword="attributes"))

    def verify(self) -> None:
        test = self.before.terminator
        if not isinstance(test, Condition):
            self.fail("must end its first region with 'scf.condition'")
        expect_types(self, "first block's arguments", self.before.arguments, _types(self.initial))
        expect_types(test, "values", test.values, _types(self.outputs))
        expect_types(self, "second block's arguments", self.after.arguments, _types(self.outputs))
        _check_yields(self, self.regions[1], _types(self.initial))


@define("scf.execute_region", Trait.AS_ITS_BODY)
class ExecuteRegion(Op):
    outputs = results()
    body = region()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        types = _parse_arrow_types(parser)
        parser.accept("no_inline")
        body = parser.region()
        return cls((), types, parser.attributes(), [body])

    def print(self, printer: Printer) -> None:
        printer.write(_arrow_types(self, printer) + " ")
        printer.region(self.body)
        printer.write(printer.attributes(self))

    def verify(self) -> None:
        _check_yields(self, self.body, _types(self.outputs))


@define("scf.index_switch", Trait.AS_ITS_BODY)
class IndexSwitch(Op):
    """Its regions are the default, then one for each case."""

    flag = operand(Index)
    cases = attribute(INTS)
    outputs = results()
    default = block()
    has_more_regions = True

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        flag, attributes = parser.operand(), parser.attributes()
        types = parser.types() if parser.accept("->") else []
        cases = []
        while parser.accept("case"):
            cases.append((parser.integer(), parser.region(ends=Yield)))
        parser.expect("default")
        regions = [parser.region(ends=Yield), *(body for _, body in cases)]
        return cls([flag], types, attributes | {"cases": tuple(key for key, _ in cases)}, regions)

    def print(self, printer: Printer) -> None:
        printer.write(f" {printer.name(self.flag)}{printer.attributes(self, ('cases',))}")
        printer.write(f" -> {printer.types(self.outputs)}" if self.outputs else "")
        labels = [*(f"case {key} " for key in self.cases), "default "]
        for label, body in zip(labels, [*self.regions[1:], self.regions[0]]):
            printer.new_line(label)
            printer.region(body)

    def verify(self) -> None:
        if len(self.regions) != len(self.cases) + 1:
            self.fail(f"has {len(self.cases)} cases, but {len(self.regions) - 1} regions for them")
        for body in self.regions:
            _check_yields(self, body, _types(self.outputs))


@define("scf.reduce", Trait.TERMINATOR)
class Reduce(Op):
    """Ends an `scf.parallel`. Only the form that reduces nothing is defined."""

    syntax = "attr-dict"


@define("scf.parallel", Trait.AS_ITS_BODY)
class Parallel(Op):
    """Loops whose iterations may run in any order, or at once."""

    lower = operands(Index)
    upper = operands(Index)
    step = operands(Index)
    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        names, groups = parser.delimited("(", ")", parser.value_name), []
        for keyword in ("=", "to", "step"):
            parser.expect(keyword)
            groups.append(parser.delimited("(", ")", parser.operand))
        body = parser.region([(name, INDEX) for name in names], Reduce)
        values, segments = cls.definition.flatten(groups)
        return cls(values, (), parser.attributes(), [body], (), segments)

    def print(self, printer: Printer) -> None:
        groups = (self.body.arguments, self.lower, self.upper, self.step)
        printer.write(" ({}) = ({}) to ({}) step ({}) ".format(*map(printer.names, groups)))
        printer.region(self.regions[0], entry_label=False, terminator=False)
        printer.write(printer.attributes(self))

    def verify(self) -> None:
        for values in (self.lower, self.upper, self.step):
            expect_types(self, "counters", self.body.arguments, _types(values))


@define("scf.forall.in_parallel", Trait.TERMINATOR | Trait.NO_TERMINATOR)
class InParallel(Op):
    """Lists the slices that one iteration of an `scf.forall` writes."""

    body = block()

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        body = parser.region(needs_block=True)
        return cls((), (), parser.attributes(), [body])

    def print(self, printer: Printer) -> None:
        printer.write(" ")
        printer.region(self.regions[0], entry_label=False)
        printer.write(printer.attributes(self))


@define("scf.forall")
class Forall(Op):
    """Parallel loops on tensors, each iteration writing slices of the results."""

    dynamic_lower = operands(Index)
    dynamic_upper = operands(Index)
    dynamic_step = operands(Index)
    initial = operands(Tensor)
    static_lower = attribute(SIZES, key="staticLowerBound")
    static_upper = attribute(SIZES, key="staticUpperBound")
    static_step = attribute(SIZES, key="staticStep")
    outputs = results(Tensor)
    body = block()
    _KEYS = ("staticLowerBound", "staticUpperBound", "staticStep")

    @property
    def bounds(self) -> list[list[Size]]:
        """The lower bounds, the upper bounds and the steps."""
        given = self.dynamic_lower, self.dynamic_upper, self.dynamic_step
        return [mixed(self.attributes[key], values) for key, values in zip(self._KEYS, given)]

    @property
    def shared(self) -> list[Value]:
        return self.body.arguments[len(self.static_upper) :]

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        def sizes(keyword: str) -> list[Size]:
            parser.expect(keyword)
            return parser.delimited("(", ")", parser.operand_or_integer)

        counters = parser.delimited("(", ")", parser.value_name)
        if parser.peek("="):
            bounds = [sizes(keyword) for keyword in ("=", "to", "step")]
        else:
            bounds = [[0] * len(counters), sizes("in"), [1] * len(counters)]
        names, initial = parser.assignments() if parser.accept("shared_outs") else ([], [])
        types = _parse_arrow_types(parser)
        parser.check_types(initial, types)
        body = parser.region(
            [*((name, INDEX) for name in counters), *zip(names, types)], needs_block=True
        )
        if not (initial or isinstance(body.entry.last, InParallel)):
            body.entry.insert(build(InParallel, regions=[Block()]))
        values, segments = cls.definition.flatten([*map(dynamic_part, bounds), initial])
        attributes = parser.attributes() | dict(zip(cls._KEYS, map(static_part, bounds)))
        return cls(values, types, attributes, [body], (), segments)

    def print(self, printer: Printer) -> None:
        lower, upper, step = (
            ", ".join(printer.name(n) if isinstance(n, Value) else str(n) for n in sizes)
            for sizes in self.bounds
        )
        printer.write(f" ({printer.names(self.body.arguments[: len(self.static_upper)])})")
        is_plain = set(self.static_lower) <= {0} and set(self.static_step) <= {1}
        printer.write(f" in ({upper})" if is_plain else f" = ({lower}) to ({upper}) step ({step})")
        if self.initial:
            printer.write(f" shared_outs{printer.assignments(self.shared, self.initial)}")
        printer.write(_arrow_types(self, printer) + " ")
        printer.region(self.regions[0], entry_label=False)
        printer.write(printer.attributes(self, self._KEYS))

    def verify(self) -> None:
        rank, shared = len(self.static_upper), _types(self.initial)
        check_mixed(self, "lower bounds", self.static_lower, self.dynamic_lower, rank)
        check_mixed(self, "upper bounds", self.static_upper, self.dynamic_upper, rank)
        check_mixed(self, "steps", self.static_step, self.dynamic_step, rank)
        expect_types(self, "block arguments", self.body.arguments, [*[INDEX] * rank, *shared])
        expect_types(self, "results", self.outputs, shared)
        if not isinstance(writes := self.body.terminator, InParallel):
            self.fail("must end its region with 'scf.forall.in_parallel'")
        for op in writes.body.ops:
            if not (isinstance(op, ParallelInsertSlice) and op.target in self.shared):
                op.fail("must be a 'tensor.parallel_insert_slice' into one of the shared_outs")
