"""The ops of one function, as the assembler takes them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from irscope.compiler.vm.emitter import view_of
from irscope.ir.attributes import Number
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import vm
from irscope.ir.dialects.builtin import Symbol
from irscope.ir.types import Scalar
from irscope.vm.convention import PLAIN_SEGMENT, Register, parse_convention
from irscope.vm.isa import BY_MNEMONIC, Branch, Callee, fields

Move = tuple[Register, Register]


class Encoder:
    def __init__(
        self, function: vm.Func, symbols: Mapping[str, Symbol], types: dict[str, int]
    ) -> None:
        """`types` is the module's table of them, which grows."""
        self._symbols, self._types = symbols, types
        self._blocks = {block: index for index, block in enumerate(function.body.blocks)}
        self.registers: dict[Value, Register] = {}
        for block, numbers in zip(
            function.body.blocks, function.block_registers or (), strict=True
        ):
            self._note(block.arguments, numbers)
            for op in block.ops:
                self._note(op.results, op.attributes.get("registers", ()))
        self._spare = {"refs": 1, "words": 0}
        """For each bank, a register that no value has."""
        for register in self.registers.values():
            bank = "refs" if register.is_ref else "words"
            self._spare[bank] = max(self._spare[bank], register.number + 2)

    def _note(self, values: Sequence[Value], numbers: Sequence[int]) -> None:
        for value, number in zip(values, numbers, strict=True):
            self.registers[value] = Register(number, view_of(value.type))

    def encode(self, op: Op) -> tuple[str, Sequence[Any]]:
        """Return the mnemonic, and an operand for each of its fields."""
        operands = [self.registers[value] for value in op.operands]
        results = [self.registers[value] for value in op.results]
        for position in op.attributes.get("moves", ()):
            operands[position] = operands[position]._replace(move=True)
        match op:
            case vm.Constant(value=Number(value=number)):
                return op.op_name, (number, *results)
            case vm.Call():
                return self._call(op, operands, results)
            case vm.Discard():
                references = [*operands, *(Register(number, "ref") for number in op.stale)]
                return op.op_name, [[each._replace(move=True) for each in references]]
            case vm.Return():
                return op.op_name, [operands]
            case vm.Fail():
                return op.op_name, (operands[0], op.message)
            case vm.Branch() | vm.ConditionalBranch():
                branches = [self._branch(*edge) for edge in op.edges]
                return op.op_name, [*operands[: len(branches) - 1], *branches]
        return op.op_name, list(self._fields(op, iter([*operands, *results])))

    def _fields(self, op: Op, registers: Iterator[Register]) -> Iterator[Register | int]:
        if op.op_name not in BY_MNEMONIC:
            op.fail("is not an instruction")
        for field in BY_MNEMONIC[op.op_name].fields.values():
            if isinstance(field, fields.RegisterField):
                yield next(registers)
            elif field is fields.TYPE:
                type = (*op.operands, *op.results)[-1].type
                assert not isinstance(type, Scalar)
                yield self._types.setdefault(type.text, len(self._types))
            else:
                yield self._symbols[op.attributes["symbol"]].attributes["ordinal"]

    def _call(
        self, op: vm.Call, operands: list[Register], results: list[Register]
    ) -> tuple[str, Sequence[Any]]:
        target = self._symbols[op.callee]
        callee = Callee(target.attributes["ordinal"], isinstance(target, vm.Import))
        if not (isinstance(target, vm.Import) and op.repeats):
            return "vm.call", (callee, operands, results)
        counts, segments = iter(op.repeats), parse_convention(target.convention).arguments
        sizes = [next(counts) if segment.repeats else PLAIN_SEGMENT for segment in segments]
        return "vm.call.variadic", (callee, sizes, operands, results)

    def _branch(self, target: Block, values: Sequence[Value]) -> Branch:
        sources: dict[Register, Register] = {}
        for value, argument in zip(values, target.arguments):
            pairs = zip(_words(self.registers[value]), _words(self.registers[argument]))
            sources |= {to: source for source, to in pairs if source != to}
        return Branch(self._blocks[target], tuple(self._in_turn(sources)))

    def _in_turn(self, sources: dict[Register, Register]) -> Iterator[Move]:
        """Yield moves that have the effect of these at once: none overwrites what another has to
        read.
        """
        readers: dict[Register, list[Register]] = {}
        for to, source in sources.items():
            readers.setdefault(source, []).append(to)
        ready = [to for to in sources if to not in readers]
        while sources:
            if not ready:
                blocked = next(iter(sources))
                spare = blocked._replace(number=self._spare["refs" if blocked.is_ref else "words"])
                yield blocked, spare
                (reader,) = readers.pop(blocked)
                sources[reader] = spare._replace(move=spare.is_ref)
                readers[sources[reader]] = [reader]
                ready.append(blocked)
            to = ready.pop()
            source = sources.pop(to)
            yield source, to
            readers[source].remove(to)
            if not readers[source] and source in sources:
                ready.append(source)


def _words(register: Register) -> list[Register]:
    return [register] if register.is_ref else [Register(word) for word in register.words]
