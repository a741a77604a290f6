"""Makes instructions, with the constants, imports and data that they name."""

import re
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

from irscope.compiler.stream.cfg import fresh_name
from irscope.ir.attributes import Number
from irscope.ir.core import Op, Value
from irscope.ir.dialects import hal, vm
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F32, F64, I32, I64, Float, Scalar, Type
from irscope.vm import imports
from irscope.vm.convention import VIEWS, Convention, parse_convention
from irscope.vm.isa import BY_MNEMONIC
from irscope.vm.isa.fields import RegisterField

Operand = Value | Number | int | float | str | None
"""A constant may be given as itself: a string for its bytes, and None for a null reference."""

_REGISTER_TYPES: dict[str, Scalar] = {"i32": I32, "i64": I64, "f32": F32, "f64": F64}


def register_type(type: Type) -> Type:
    """Return the type of the register that holds a value.

    Narrow integers are held sign-extended, but an i1 as 0 or 1; narrow floats as f32.
    """
    if not isinstance(type, Scalar):
        return type
    if isinstance(type, Float):
        return F64 if type.bits > 32 else F32
    return I64 if type.bits > 32 else I32


def view_of(type: Type) -> str:
    return type.text if isinstance(type, Scalar) else "ref"


class Symbols:
    """The imports and the data of a module, each declared when first used."""

    def __init__(self, module: Module, rw: Rewriter) -> None:
        self._module, self._rw = module, rw
        self._taken = set(module.symbols())
        self._names: dict[Hashable, str] = {}

    def imported(self, name: str) -> Convention:
        convention = imports.lookup(name).convention
        if (vm.Import, name) not in self._names:
            self._names[vm.Import, name] = name
            self._declare(vm.Import, name=name, convention=str(convention))
        return parse_convention(str(convention))

    def text(self, text: str) -> str:
        return self.rodata("_" + re.sub(r"\W+", "_", text[:40], flags=re.ASCII), text=text)

    def rodata(self, stem: str, **contents: Hashable) -> str:
        key = tuple(contents.items())
        if key not in self._names:
            self._names[key] = fresh_name(stem, self._taken)
            self._declare(vm.Rodata, name=self._names[key], **contents)
        return self._names[key]

    def _declare(self, kind: type[Op], **fields: Any) -> None:
        with self._rw.detour():
            self._rw.at_end(self._module.body).origins = ()
            self._rw.create(kind, **fields)


class Emitter:
    def __init__(self, symbols: Symbols, rw: Rewriter) -> None:
        self.symbols, self.rw = symbols, rw
        self.constants: dict[Hashable, Value] = {}
        """Those that are at hand. Each is made just before its first use, to spare registers."""

    def __call__(self, mnemonic: str, *operands: Operand) -> Value:
        """Emit an instruction on numbers.

        `{}` stands for the type of the last operand that has one.
        """
        if "{}" in mnemonic:
            typed = next(each for each in reversed(operands) if isinstance(each, Value | Number))
            mnemonic = mnemonic.format(typed.type)
        *views, result = _register_views(mnemonic)
        values = [self.value(each, view) for each, view in zip(operands, views, strict=True)]
        return self.instruction(mnemonic, values, _REGISTER_TYPES[result]).result

    def instruction(
        self, mnemonic: str, operands: Sequence[Value], result: Type | None, **fields: Any
    ) -> Op:
        types = () if result is None else (result,)
        return self.rw.create(vm.instruction(f"vm.{mnemonic}"), operands, types=types, **fields)

    def value(self, operand: Operand, view: str) -> Value:
        if isinstance(operand, Value):
            return (
                self("trunc.i64.i32", operand) if (operand.type, view) == (I64, "i32") else operand
            )
        if isinstance(operand, Number):
            operand = operand.value
        key = view, repr(operand) if isinstance(operand, float) else operand
        if key not in self.constants:
            self.constants[key] = self._constant(operand, view)
        return self.constants[key]

    def _constant(self, operand: int | float | str | None, view: str) -> Value:
        if isinstance(operand, str):
            return self.rodata(self.symbols.text(operand))
        if operand is None:
            return self.instruction("const.ref.zero", (), hal.BUFFER).result
        type = _REGISTER_TYPES[view]
        return self.rw(vm.instruction(f"vm.const.{view}"), value=Number(operand, type), type=type)

    def rodata(self, name: str) -> Value:
        return self.instruction("const.ref.rodata", (), hal.BYTES, symbol=name).result

    def call(
        self, name: str, *arguments: Any, gives: Type = hal.BUFFER, **fields: Any
    ) -> list[Value]:
        """Call an import. A variadic argument is a list of operands, or of tuples of them."""
        convention = self.symbols.imported(name)
        values, repeats = [], []
        for (codes, is_variadic), argument in zip(convention.arguments, arguments, strict=True):
            if is_variadic:
                repeats.append(len(argument))
            for group in argument if is_variadic else (argument,):
                for code, operand in zip(codes, group if len(codes) > 1 else (group,), strict=True):
                    values.append(self.value(operand, VIEWS[code]))
        types = [_REGISTER_TYPES.get(VIEWS[code], gives) for code in convention.results]
        made = self.rw.create(vm.Call, values, callee=name, repeats=repeats, types=types, **fields)
        return made.results


@cache
def _register_views(mnemonic: str) -> list[str]:
    fields = BY_MNEMONIC[f"vm.{mnemonic}"].fields.values()
    return [field.view for field in fields if isinstance(field, RegisterField)]
