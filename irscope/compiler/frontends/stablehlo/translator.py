"""The table of rules, and the check of what each gives against the types that its op declares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects.stablehlo.regions import only_op
from irscope.ir.types import Scalar, Tensor, Type

Rule = Callable[..., Any]
"""From the translator, the op and its operands' meanings to the meaning of one result, or a list.

A tensor means an `Array`, a tuple means a tuple, and a token means the empty tuple.
"""

R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}
FUNCTIONS: dict[str, Callable[..., Array]] = {}
"""The ops that need to know nothing but their operands."""


def rule(*op_classes: type[Op]) -> Callable[[R], R]:
    def register(function: R) -> R:
        RULES.update({op_class.op_name: function for op_class in op_classes})
        return function

    return register


def add_function(name: str, function: Callable[..., Array]) -> None:
    FUNCTIONS[name] = function
    RULES[name] = lambda tr, op, *operands: function(*operands)


def dtype_of(value: Value) -> Scalar:
    if not isinstance(value.type, Tensor):
        raise MismatchError(f"needs a tensor, not {value.type}")
    return tn.logical(value.type.element)


def shape_of(value: Value, computed: Array | None = None) -> list[Size]:
    """Return the declared shape, with its dynamic sizes from the operand that holds them."""
    declared = value.type.shape if isinstance(value.type, Tensor) else (None,)
    if None not in declared:
        return list(value.tensor.static_shape)
    if computed is None or computed.shape != (len(declared),):
        raise MismatchError(f"does not say what the sizes of {value.type} are")
    sizes = tn.to_sizes(computed, natural=True)
    return [size if known is None else known for known, size in zip(declared, sizes)]


class HloTranslator(tn.Translator):
    def owns(self, op: Op) -> bool:
        return op.op_name in RULES

    def lower(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        made = RULES[op.op_name](self, op, *operands)
        meanings = made if isinstance(made, list) else [made]
        if len(meanings) != len(op.results):
            raise MismatchError(f"gives {len(meanings)} results, not {len(op.results)}")
        return [self._conformed(x, value.type) for x, value in zip(meanings, op.results)]

    def scalar_function(self, block: Block) -> Callable[..., list[Array]]:
        """Return a region as a function, which converts operands to its types.

        They may be wider.
        """

        def apply(*scalars: Array) -> list[Array]:
            types = [*map(dtype_of, block.arguments)]
            return self.run(block, [x.astype(type) for x, type in zip(scalars, types, strict=True)])

        return apply

    def combiner(self, block: Block) -> Callable[[Array, Array], Array] | None:
        """Return a region's one elementwise op as a function of any type, if that is all it has."""
        op = only_op(block)
        return FUNCTIONS.get(op.op_name) if op and len(block.arguments) == 2 else None

    def _conformed(self, x: Any, type: Type) -> Any:
        if isinstance(x, Array) != isinstance(type, Tensor):
            raise MismatchError(f"cannot give a {type}")
        if not isinstance(type, Tensor) or x.type is type:
            return x
        pairs = list(zip(x.shape, type.shape))
        differ = any(isinstance(size, int) and wanted not in (None, size) for size, wanted in pairs)
        if differ or x.rank != type.rank or x.dtype is not tn.logical(type.element):
            raise MismatchError(f"gives {x.type}, not {type}")
        return tn.assume_shape(x, [n if m is None else self.same_size(n, m) for n, m in pairs])
