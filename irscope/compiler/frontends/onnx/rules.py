"""The table of what each op means.

A rule takes the op's inputs by position and its attributes by keyword, with the specification's
defaults. A tensor is an `Array`, a sequence is a list, and an input that is left out is None.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from irscope.compiler.frontends.builder import Array, MismatchError, logical
from irscope.ir.attributes import Number
from irscope.ir.core import Op
from irscope.ir.dialects import torch
from irscope.ir.types import BF16, F16, F32, F64, FLOATS, Complex, Integer, Scalar

if TYPE_CHECKING:
    from irscope.compiler.frontends.onnx.translator import OnnxTranslator

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)
T = TypeVar("T")

_PREFIX = "torch.onnx."
_DTYPES: dict[int, Scalar] = {
    1: F32,
    10: F16,
    11: F64,
    16: BF16,
    14: Complex(F32),
    15: Complex(F64),
    **{code: Integer(bits) for code, bits in {9: 1, 22: 4, 3: 8, 5: 16, 6: 32, 7: 64}.items()},
    **{code: Integer(bits, "u") for code, bits in {21: 4, 2: 8, 4: 16, 12: 32, 13: 64}.items()},
    17: FLOATS["f8E4M3FN"],
    18: FLOATS["f8E4M3FNUZ"],
    19: FLOATS["f8E5M2"],
    20: FLOATS["f8E5M2FNUZ"],
    23: FLOATS["f4E2M1FN"],
}


class Node(Struct, frozen=True):
    """One use of an op. A rule whose first parameter is named `node` is given it."""

    tb: OnnxTranslator
    op: Op
    opset: int

    def needs(self, result: int) -> bool:
        return result < len(self.op.results) and bool(self.op.results[result].users)

    @property
    def declared_rank(self) -> int | None:
        """Of the first result. The importer writes an unknown rank as 0."""
        declared = torch.tensor_type(self.op.results[0].type)
        return (declared and declared.rank) or None


class Rule(Struct, frozen=True, dict=True):
    function: Function

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def apply(self, node: Node, inputs: list[Any], attributes: dict[str, Any]) -> Any:
        if "node" in self.signature.parameters:
            inputs = [node, *inputs]
        try:
            self.signature.bind(*inputs, **attributes)
        except TypeError as error:
            said = str(error).replace("keyword argument", "attribute")
            said = said.replace("positional arguments", "inputs")
            raise MismatchError(f"does not fit its specification: {said}") from error
        return self.function(*inputs, **attributes)


RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        for name in names.split():
            assert f"onnx.{name}" not in RULES, f"{name} has two rules"
            RULES[f"onnx.{name}"] = Rule(function)
        return function

    return register


def rules(table: Mapping[str, Function]) -> None:
    for names, function in table.items():
        rule(names)(function)


def plain(attribute: Any) -> Any:
    if isinstance(attribute, tuple):
        return [plain(item) for item in attribute]
    return attribute.value if isinstance(attribute, Number) else attribute


def attributes_of(op: Op) -> dict[str, Any]:
    named = ((key, value) for key, value in op.attributes.items() if key.startswith(_PREFIX))
    return {key.removeprefix(_PREFIX): plain(value) for key, value in named}


def dtype_of(code: int | None, like: Array | None = None) -> Scalar:
    """Return the type for a `TensorProto.DataType`, or without one, that of `like`."""
    if not code and like is not None:
        return like.dtype
    if code not in _DTYPES:
        raise MismatchError(f"asks for ONNX's data type {code}, which is not supported")
    return logical(_DTYPES[code])


def chosen(name: str, choices: Mapping[str, T]) -> T:
    """Return what an attribute that names one of a few things stands for."""
    if name not in choices:
        raise MismatchError(f"has '{name}' where it needs one of: {', '.join(choices)}")
    return choices[name]


def one_of(name: str, choices: str) -> str:
    return chosen(name, {choice: choice for choice in choices.split()})
