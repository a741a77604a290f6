"""The VM's functions and instructions, in SSA form.

Scalars are i32, i64, f32 or f64, and a value of any dialect type is a reference. An instruction
that is not defined here is an `Instruction` named by its mnemonic: the instruction set itself is
stated once, in `irscope.vm.isa`.
"""

import re
from functools import cache

from irscope.ir.core import Op, Trait
from irscope.ir.definition import define
from irscope.ir.dialects import cf, func
from irscope.ir.dialects.arith import CONSTANT
from irscope.ir.dialects.builtin import Symbol, SymbolUser
from irscope.ir.dialects.cf import CHECK
from irscope.ir.dialects.stream import CONTENTS
from irscope.ir.fields import (
    attribute,
    operand,
    operands,
    optional_attribute,
    optional_operand,
    results,
)
from irscope.ir.kinds import ELEMENTS, INT, INTS, STRING, SYMBOL, TYPE, ListOf
from irscope.ir.types import I32

_MNEMONIC = re.compile(r"vm\.[a-z0-9_.]*\b(?:[su]?i(?:32|64)|f32|f64|ref)\b[a-z0-9.]*")


@define("vm.func")
class Func(func.Function):
    ordinal = optional_attribute(INT)
    block_registers = optional_attribute(ListOf(INTS))
    """For each block, those of its arguments."""


class Numbered(Symbol):
    ordinal = optional_attribute(INT)


@define("vm.import")
class Import(Numbered):
    convention = attribute(STRING)
    syntax = "$name $convention attr-dict"


@define("vm.global")
class Global(Numbered):
    """The ordinal of a scalar is its offset in bytes."""

    value_type = attribute(TYPE)
    syntax = "$name attr-dict `:` $value_type"


@define("vm.rodata")
class Rodata(Numbered):
    """A text, or values with zeros between them."""

    text = optional_attribute(STRING)
    values = attribute(ListOf(ELEMENTS), ())
    offsets = attribute(INTS, (0,))
    syntax = "$name attr-dict"


class Code(Op):
    """Any op that becomes one instruction."""

    registers = attribute(INTS, ())
    """Of its results."""
    moves = attribute(INTS, ())
    """The operands whose references it takes away."""


class Instruction(Code):
    symbol = optional_attribute(SYMBOL)
    """The global or the rodata that it names."""
    inputs = operands()
    outputs = results()
    syntax = "($symbol^)? $inputs attr-dict (`:` type($outputs^))?"


class Constant(Code):
    value = attribute(CONSTANT)
    outputs = results()
    syntax = "$value attr-dict `->` type($outputs)"

    def result_hint(self) -> str:
        number = getattr(self.value, "value", None)
        return f"c{number}" if isinstance(number, int) else "cst"


@cache
def instruction(mnemonic: str) -> type[Code]:
    is_constant = re.fullmatch(r"vm\.const\.[if]\d+", mnemonic)
    made: type[Code] = type(mnemonic, (Constant if is_constant else Instruction,), {})
    return define(mnemonic)(made)


def define_on_demand(name: str) -> None:
    if _MNEMONIC.fullmatch(name):
        instruction(name)


@define("vm.call")
class Call(Code, SymbolUser):
    callee = attribute(SYMBOL)
    arguments = operands()
    repeats = attribute(INTS, ())
    """How many times each variadic part of the convention comes."""
    contents = optional_attribute(CONTENTS)
    kernel = optional_attribute(STRING)
    tensors = attribute(INTS, ())
    written = attribute(INTS, ())
    outputs = results()
    syntax = "$callee `(` $arguments `)` attr-dict (`:` type($outputs^))?"

    @property
    def target(self) -> str:
        return self.callee


@define("vm.discard.refs")
class Discard(Code):
    references = operands()
    stale = attribute(INTS, ())
    """Registers whose references died on the way into this block."""
    syntax = "$references attr-dict"


@define("vm.br")
class Branch(cf.Branch, Code):
    pass


@define("vm.cond_br")
class ConditionalBranch(cf.ConditionalBranch, Code):
    condition = operand(I32)


@define("vm.return")
class Return(func.Return, Code):
    pass


@define("vm.fail", Trait.TERMINATOR)
class Fail(Code):
    status = operand(I32)
    message = attribute(STRING)
    compared = operands()
    launch = optional_operand(I32)
    comparison = optional_attribute(STRING)
    """If set, the test of the two compared values that did not hold: `<`."""
    check = optional_attribute(CHECK)
    kernel = optional_attribute(STRING, key="in_kernel")
    syntax = "$status `,` $message (`(` $compared^ `)`)? (`in` $launch^)? attr-dict"
