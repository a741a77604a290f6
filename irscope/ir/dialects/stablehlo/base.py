"""What the ops of StableHLO and CHLO share: their operands, and the shape of their syntax."""

from collections.abc import Callable, Container, Sequence
from typing import Any, ClassVar

from irscope.ir.core import Op, OpT, Trait, Value
from irscope.ir.definition import define
from irscope.ir.fields import operands, results
from irscope.ir.text.parser import Parser
from irscope.ir.text.printer import Printer
from irscope.ir.types import DialectType, Tensor, TupleType, Type
from irscope.support.text import count

MANY = 2**31


def hlo(name: str, traits: Trait = Trait.NONE) -> Callable[[type[OpT]], type[OpT]]:
    return define(f"stablehlo.{name}", traits, also=[f"mhlo.{name}"])


class HloOp(Op):
    """Its operands are checked against each other when it is lowered."""

    inputs = operands()
    outputs = results()
    arity: ClassVar[int | range] = 1
    takes_any_type: ClassVar[bool] = False
    """Its operands and results may be tuples and tokens too."""

    def verify(self) -> None:
        allowed = range(self.arity, self.arity + 1) if isinstance(self.arity, int) else self.arity
        if len(self.operands) not in allowed:
            wanted = count(allowed.start, "operand")
            if len(allowed) > 1:
                wanted = f"at least {wanted}"
            self.fail(f"needs {wanted}, not {len(self.operands)}")
        for value in (*self.operands, *self.results):
            if not isinstance(value.type, Tensor) and not (
                self.takes_any_type and is_nested(value.type)
            ):
                self.fail(f"works on tensors, not on {value.type}")


def is_nested(type: Type) -> bool:
    """Return whether a type is a tuple, or a token, which is as good as an empty tuple."""
    if isinstance(type, TupleType):
        return all(isinstance(member, Tensor) or is_nested(member) for member in type.members)
    return isinstance(type, DialectType) and type.name.endswith("hlo.token")


class Worded(HloOp):
    """Written as `%a, %b, word = value {attributes} : types`."""

    words: ClassVar[dict[str, str]] = {}
    """The attribute that each word stands for."""
    is_compact: ClassVar[bool] = False
    """One type is enough where all are the same."""

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        values = (
            parser.delimited("(", ")", parser.operand) if parser.peek("(") else parser.operands()
        )
        return cls.finish(parser, values, {})

    @classmethod
    def finish(cls, parser: Parser, values: Sequence[Value], attributes: dict[str, Any]) -> Op:
        while parser.accept(",") or parser.peek_word():
            word = parser.word()
            parser.expect("=")
            attributes |= cls.parse_word(parser, word)
        attributes |= parser.attributes()
        parser.expect(":")
        return cls(values, cls.parse_types(parser, values), attributes)

    @classmethod
    def parse_word(cls, parser: Parser, word: str) -> dict[str, Any]:
        if word not in cls.words:
            parser.fail_in_op(f"has no '{word}'")
        field = cls.definition.attributes[cls.words[word]]
        value = field.kind.parse(parser)
        return {} if value == field.default else {field.key: value}

    @classmethod
    def parse_types(cls, parser: Parser, values: Sequence[Value]) -> Sequence[Type]:
        if parser.peek("("):
            signature = parser.function_type()
            parser.check_types(values, signature.inputs)
            return signature.results
        types = parser.types()
        if parser.accept("->"):
            parser.check_types(values, types)
            return parser.result_types()
        if cls.is_compact:
            parser.check_types(values, types + types[-1:] * (len(values) - len(types)))
        return types[-1:]

    def print(self, printer: Printer) -> None:
        items = [printer.names(self.operands), *self.word_texts(printer)]
        self.print_rest(printer, ", ".join(filter(None, items)), self.words.values())

    def word_texts(self, printer: Printer) -> list[str]:
        declared = self.definition.attributes
        return [
            f"{word} = {declared[key].kind.show(self.attributes[key], printer)}"
            for word, key in self.words.items()
            if key in self.attributes
        ]

    def print_rest(self, printer: Printer, head: str, shown: Container[str]) -> None:
        if head and not head.startswith("("):
            printer.write(" ")
        printer.write(f"{head}{printer.attributes(self, shown)}")
        printer.write(f" : {self.types_text(printer)}")

    def types_text(self, printer: Printer) -> str:
        same = len({value.type for value in (*self.operands, *self.results)}) == 1
        if len(self.results) == 1 and ((self.is_compact and same) or self.arity == 0):
            return self.result.type.text
        return printer.function_type(self.operands, self.results)


def family(
    base: type[OpT], arity: int, names: str, register: Callable[[str], Any]
) -> list[type[OpT]]:
    """Define ops that differ in nothing but their names."""
    return [register(name)(type(name, (base,), {"arity": arity})) for name in names.split()]
