"""The table of what each op means. A rule takes the op's operands in the order of its schema.

A tensor is an `Array`, an int is a `Size`, a list or a tuple is a list, and the rest are Python's.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec import Struct

from irscope.compiler.frontends.builder import Array, logical
from irscope.ir.core import Op
from irscope.ir.dialects import torch
from irscope.ir.types import Scalar

if TYPE_CHECKING:
    from irscope.compiler.frontends.torch.translator import TorchTranslator

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


class Call(Struct, frozen=True):
    """One use of an op, for rules that need more than its operands."""

    tb: TorchTranslator
    op: Op

    @property
    def dtype(self) -> Scalar | None:
        """Of the first result, if the text gives it."""
        declared = torch.tensor_type(self.op.results[0].type) if self.op.results else None
        return logical(declared.element) if declared else None

    def needs(self, result: int) -> bool:
        return result < len(self.op.results) and bool(self.op.results[result].users)

    def overwrite(self, operand: int, contents: Array) -> None:
        self.tb.meanings.overwrite(self.op.operands[operand], contents)


class Rule(NamedTuple):
    function: Function
    takes_call: bool
    overwrites: int | None = None
    """The operand that an in-place or `out` form puts its result in."""

    def apply(self, call: Call, operands: list[Any]) -> Any:
        operands = operands[:-1] if self.overwrites == -1 else operands
        return self.function(call, *operands) if self.takes_call else self.function(*operands)


RULES: dict[str, Rule] = {}


def full_names(names: str) -> Iterator[str]:
    """Yield the ops that `add.Tensor|Scalar neg` names. A name with `::` has its own namespace."""
    for word in names.split():
        space, _, rest = word.rpartition("::")
        stem, _, overloads = rest.partition(".")
        prefix = {"": "torch.aten", "torch": "torch", "torch_c": "torch_c"}.get(space)
        for overload in overloads.split("|"):
            yield f"{prefix or f'torch.{space}'}.{stem}.{overload}".removesuffix(".")


def rule(names: str, *, takes_call: bool = False) -> Callable[[F], F]:
    """Register a rule. With `takes_call`, its first argument is the `Call`."""

    def register(function: F) -> F:
        for name in full_names(names):
            assert name not in RULES, f"{name} has two rules"
            RULES[name] = Rule(function, takes_call)
        return function

    return register


def rules(table: dict[str, Any], *, takes_call: bool = False) -> None:
    for names, function in table.items():
        rule(names, takes_call=takes_call)(function)


_SPELLINGS: list[tuple[str, str, int | None]] = [
    (r"\.default$|[._]hacked_twin$", "", None),
    (r"aten\.(?:_?unsafe|special)_", "aten.", None),
    (r"(?<=[a-z])_(?:copy|functional)(?=\.|$)", "", None),
    (r"aten\.__i(\w+)__", r"aten.__\1__", 0),
    (r"(aten\.\w*[a-z0-9])_(?=\.|$)", r"\1", 0),
    (r"\.out$", ".Tensor", -1),
    (r"\.out$", "", -1),
]
"""How a name becomes that of an op with the same result, and which operand it overwrites."""


_FOR_ONE = {"norm": "norm.ScalarOpt_dtype", "pow": "pow.Tensor_Tensor"}


def _for_each(stem: str, overload: str | None) -> Rule | None:
    """Return the rule of a `_foreach_` op, whose operands are lists or shared by all tensors."""
    if stem.startswith("addc") and overload == "Tensor":
        return None
    names = f"{stem}.Tensor", _FOR_ONE.get(stem, stem)
    single = next(filter(None, (find_rule(f"torch.aten.{name}") for name in names)), None)
    if single is None:
        return None

    def apply(call: Call, *operands: Any) -> list[Any]:
        count = next(len(x) for x in operands if isinstance(x, list))
        columns = (x if isinstance(x, list) else [x] * count for x in operands)
        return [single.apply(call, list(row)) for row in zip(*columns, strict=True)]

    return Rule(apply, takes_call=True)


@cache
def find_rule(name: str) -> Rule | None:
    if name in RULES:
        return RULES[name]
    if each := re.fullmatch(r"torch\.aten\._foreach_(\w*[a-z0-9])(?:\.(\w+))?", name):
        return _for_each(each[1], each[2])
    for pattern, replacement, overwrites in _SPELLINGS:
        plainer = re.sub(pattern, replacement, name)
        if plainer != name and (found := find_rule(plainer)):
            return found if overwrites is None else found._replace(overwrites=overwrites)
    return None
