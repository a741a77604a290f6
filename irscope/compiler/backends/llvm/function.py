"""Writes one LLVM function as text, which is many times faster than building it as objects."""

from __future__ import annotations

import inspect
import struct
import typing
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct

from irscope.compiler.backends.interface import argument_words
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects.flow import Kernel
from irscope.ir.numbers import bits_of, signed
from irscope.ir.types import F32, F64, I64, INDEX, Integer, MemRef, Scalar, Type, Vector, element_of

SYMBOL = "irscope_kernel"
"""Every kernel is compiled under this name, so that its own does not matter to the cache."""

Rule = Callable[[Any, "Function"], str | None]
"""Writes one op. If it has one result, it returns the operand text that stands for it."""

R = TypeVar("R", bound=Rule)


class Rules(dict[type[Op], Rule]):
    """An emission table."""

    def rule(self, function: R) -> R:
        """Register a function for the op class, or classes, of its first parameter."""
        root = typing.get_type_hints(function)[next(iter(inspect.signature(function).parameters))]
        self.update(dict.fromkeys(typing.get_args(root) or (root,), function))
        return function


class Label(Struct):
    """A basic block. Its arguments become phi nodes once all jumps to it are known."""

    name: str
    arguments: list[tuple[str, str]]
    """The name and the type of each."""
    jumps: list[tuple[str, Sequence[str]]] = []

    def __str__(self) -> str:
        lines = [f"{self.name}:"]
        for position, (name, type) in enumerate(self.arguments):
            ways = ", ".join(f"[{values[position]}, %{source}]" for source, values in self.jumps)
            lines.append(f"  {name} = phi {type} {ways}")
        return "\n".join(lines)


Jump = tuple[Label, Sequence[str]]


class Function:
    """The body of a kernel. Around it, a back end defines `%bindingN` and `%wordN`."""

    def __init__(self, kernel: Kernel, rules: Rules, binding_pointer: str = "ptr") -> None:
        self.kernel = kernel
        self.index = Integer(kernel.index_bits)
        self.binding_pointer = binding_pointer
        self.names: dict[Value, str] = {}
        self.pointers: dict[Value, str] = {}
        """The pointer type of each buffer."""
        self.prologue: list[str] = []
        self.shared_bytes = 0
        self.lacks_extremes = False
        """No instruction takes a minimum or a maximum that keeps NaN and the sign of zero."""
        self.has_truncating_stores = False
        """One instruction narrows integers and stores them under a mask, as in AVX-512."""
        self._rules = rules
        self._lines: list[str | Label] = []
        self._label = "entry"
        self._count = 0

    def body(self) -> str:
        for argument, words in zip(self.kernel.body.arguments, argument_words(self.kernel)):
            if argument.users:
                self.names[argument] = self._argument(element_of(argument.type), words)
        self.block(self.kernel.body)
        return "\n".join(["entry:", *self.prologue, *map(str, self._lines)])

    def block(self, block: Block) -> list[str]:
        """Write all but the terminator, and give its operands."""
        for op in block.ops[:-1]:
            rule = self._rules.get(type(op))
            if rule is None:
                op.fail("cannot be translated to LLVM IR for this target")
            if (name := rule(op, self)) is not None:
                self.names[op.results[0]] = name
        return self.all(block.terminator.operands)

    def type(self, type: Type) -> str:
        return _type_text(type, self.index)

    def element(self, type: Type) -> Scalar:
        """Return the element type, with `index` as the integer that it is in this kernel."""
        element = element_of(type)
        return self.index if element is INDEX else element

    def literal(self, number: int | float, type: Type) -> str:
        element = self.element(type)
        if element in (F32, F64):
            text = f"0x{struct.pack('>d', number).hex()}"
        else:
            text = str(signed(bits_of(number, element), element.bits))
        return f"splat ({self.type(element)} {text})" if isinstance(type, Vector) else text

    def literals(self, numbers: Iterable[int | float], element: Scalar) -> str:
        """Return a constant vector."""
        type = self.type(element)
        return f"<{', '.join(f'{type} {self.literal(number, element)}' for number in numbers)}>"

    def typed(self, value: Value) -> str:
        return f"{self.type(value.type)} {self.names[value]}"

    def all(self, values: Iterable[Value]) -> list[str]:
        return [self.names[value] for value in values]

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def let(self, instruction: str) -> str:
        name = self.fresh()
        self._lines.append(f"  {name} = {instruction}")
        return name

    def resize(self, name: str, source: Type, target: Type, extend: str) -> str:
        """Return an integer at another width; `extend` is `sext` or `zext`."""
        growth = self.element(target).bits - self.element(source).bits
        if not growth:
            return name
        instruction = extend if growth > 0 else "trunc"
        return self.let(f"{instruction} {self.type(source)} {name} to {self.type(target)}")

    def label(self, kind: str, arguments: Iterable[Value] = ()) -> Label:
        """Return a new block, which defines `arguments`."""
        label = Label(self.fresh(kind), [])
        for value in arguments:
            self.names[value] = self.fresh()
            label.arguments.append((self.names[value], self.type(value.type)))
        return label

    def begin(self, label: Label) -> None:
        self._lines.append(label)
        self._label = label.name

    def jump(self, to: Jump) -> None:
        self.do(f"br {self._edge(to)}")

    def branch(self, condition: str, if_true: Jump, if_false: Jump) -> None:
        self.do(f"br i1 {condition}, {self._edge(if_true)}, {self._edge(if_false)}")

    def _edge(self, jump: Jump) -> str:
        label, values = jump
        label.jumps.append((self._label, values))
        return f"label %{label.name}"

    def _argument(self, type: Scalar, words: range) -> str:
        name, held = f"%word{words[0]}", Integer(32 * len(words))
        if held is I64:
            low, high = (self.let(f"zext i32 %word{word} to i64") for word in words)
            name = self.let(f"or i64 {low}, {self.let(f'shl i64 {high}, 32')}")
        if type in (F32, F64):
            return self.let(f"bitcast {held} {name} to {self.type(type)}")
        return self.resize(name, held, type, "zext")


@cache
def _type_text(type: Type, index: Integer) -> str:
    """Return a type as LLVM spells it.

    Floats under 32 bits are only ever moved or converted here, so they are held as integers.
    """
    assert not isinstance(type, MemRef), "a buffer is not a value"
    if isinstance(type, Vector):
        return f"<{type.count} x {_type_text(type.element, index)}>"
    if type is F32:
        return "float"
    return "double" if type is F64 else f"i{(index if type is INDEX else element_of(type)).bits}"
