"""The table of rules, and the check of what each gives against the types that its op declares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError, Size
from irscope.compiler.frontends.stablehlo.quantization import (
    computes_on_reals,
    dequantize,
    quantization_of,
    quantize,
)
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects.stablehlo.regions import only_op
from irscope.ir.types import Quantized, Scalar, Tensor, Type, like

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
    quantized = quantization_of(value.type)
    return quantized.expressed if quantized else tn.logical(value.type.element)


def shape_of(value: Value, computed: Array | None = None) -> list[Size]:
    """Return the declared shape, with its dynamic sizes from the operand that holds them."""
    declared = value.type.shape if isinstance(value.type, Tensor) else (None,)
    if None not in declared:
        return list(value.tensor.static_shape)
    if computed is None or computed.shape != (len(declared),):
        raise MismatchError(f"does not say what the sizes of {value.type} are")
    sizes = tn.to_sizes(computed, natural=True)
    return [size if known is None else known for known, size in zip(declared, sizes)]


def _converted(
    convert: Callable[[Array, Quantized], Array], meanings: Sequence[Any], values: Sequence[Value]
) -> list[Any]:
    """Return the meanings, with those of quantized values converted."""
    types = (quantization_of(value.type) for value in values)
    return [convert(x, type) if type else x for x, type in zip(meanings, types)]


class HloTranslator(tn.Translator):
    def owns(self, op: Op) -> bool:
        return op.op_name in RULES

    def caller_type(self, type: Type) -> Type:
        quantized = quantization_of(type)
        return like(type, quantized.storage) if quantized else type

    def lower(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if on_reals := computes_on_reals(op):
            operands = _converted(dequantize, operands, op.operands)
        made = RULES[op.op_name](self, op, *operands)
        meanings = made if isinstance(made, list) else [made]
        if len(meanings) != len(op.results):
            raise MismatchError(f"gives {len(meanings)} results, not {len(op.results)}")
        if on_reals:
            meanings = _converted(quantize, meanings, op.results)
        types = (self.caller_type(value.type) for value in op.results)
        return [self._conformed(x, type) for x, type in zip(meanings, types)]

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
