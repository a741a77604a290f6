"""Finds each op's rule. Shapes are inferred here, since the text often leaves them out."""

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, TypeVar, cast

import numpy as np

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Dim, MismatchError, Size
from irscope.compiler.frontends.onnx.equations import Equations
from irscope.compiler.frontends.onnx.rules import RULES, Node, attributes_of, plain
from irscope.compiler.frontends.passes import unsupported
from irscope.compiler.generics.polynomials import Atom
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import func, torch
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import DialectType, FunctionType, Tensor, Type
from irscope.support.errors import CompileError

T = TypeVar("T")

_OPSET = "torch.onnx_meta.opset_version"
_LATEST_OPSET = 29
_CONVERSIONS = ("torch_c.from_builtin_tensor", "torch_c.to_builtin_tensor")


class OnnxTranslator(tn.Translator):
    def __init__(self, module: Module, rw: Rewriter) -> None:
        super().__init__(module, rw)
        self.equations = Equations()
        self.extents: set[Size] = set()
        """Sizes that a `Shape` gave, which therefore are not negative."""
        self.entry: Block | None = None
        """Of the function being built."""
        self._opset = _LATEST_OPSET
        self._built: dict[Hashable, Any] = {}
        self._stretched_from: dict[Size, frozenset[Size]] = {}

    def translate(self) -> None:
        owned = (op for op in self.module.walk() if op.op_name.startswith("torch"))
        if unknown := [op for op in owned if not _is_glue(op) and op.known_as not in RULES]:
            raise unsupported(unknown)
        super().translate()

    def owns(self, op: Op) -> bool:
        return op.op_name.startswith("torch") or _is_only_return(op)

    def lower(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        function = next(op.ancestors())
        if isinstance(function, func.Function) and op.block is function.entry:
            self._enter(function)
        if isinstance(op, func.Return):
            return self._return(function, operands)
        if isinstance(op, torch.Literal):
            return [self.constant(op.value)]
        if isinstance(op, torch.Constant):
            return [op.value]
        if op.op_name in _CONVERSIONS:
            declared = self.caller_type(op.result.type)
            return [operands[0].astype(declared.element)] if isinstance(declared, Tensor) else []
        if op.known_as not in RULES:
            raise MismatchError("is not at the end of an op that takes it")
        inputs = [self.simplified(x) if isinstance(x, Array) else x for x in operands]
        try:
            made = RULES[op.known_as].apply(Node(self, op, self._opset), inputs, attributes_of(op))
        except (TypeError, AttributeError, OverflowError) as error:
            # Rules trust the specification, which the text does not carry for us to check against.
            types = ", ".join(str(value.type) for value in op.operands)
            raise MismatchError(f"cannot take these inputs ({types}) and attributes") from error
        results = made if isinstance(made, tuple) else [made]
        return [self._fit(x, value.type) for x, value in zip(results, op.results)]

    def same_size(self, first: Size, second: Size) -> Size:
        first, second = map(self.equations.simplest, (first, second))
        size = super().same_size(first, second)
        if first != second and self.rw.block is self.entry:
            self.equations.learn(first, second)
        return self.equations.simplest(size)

    def once(self, key: Hashable, build: Callable[[], T]) -> T:
        """Do work that gives sizes once, since done twice they would not be known to be equal."""
        for block in self.entry, self.rw.block:
            if (block, key) in self._built:
                return cast(T, self._built[block, key])
        return cast(T, self._built.setdefault((self.rw.block, key), build()))

    def stretched_size(self, sizes: Sequence[Size]) -> Size:
        """Return what dynamic sizes broadcast to as one value, or its formula would double."""
        sources = [self._stretched_from.get(size, frozenset([size])) for size in sizes]
        every = frozenset().union(*sources)
        if every in sources:
            return sizes[sources.index(every)]
        formula = reduce(tn.stretched_size, sizes)
        size = self.once(every, lambda: Dim.of(Atom("size", self.index(formula))))
        self._stretched_from[size] = every
        return size

    def simplified(self, x: Array) -> Array:
        """Return `x` with what has been learnt about sizes since it was made."""
        simplest, part = self.equations.simplest, x.parts[0]
        if isinstance(part, Dim):
            x = x.holding(simplest(part))
        elif isinstance(part, np.ndarray) and Dim in map(type, part.flat):
            items = [simplest(item) if isinstance(item, Dim) else item for item in part.flat]
            x = x.holding(np.array(items, object).reshape(part.shape))
        shape = tuple(map(simplest, x.shape))
        return x if shape == x.shape else Array(self, x.dtype, shape, x.parts, x.reads, x.origins)

    def caller_type(self, type: Type) -> Type:
        if not (isinstance(type, DialectType) and type.name.startswith("torch.")):
            return type
        if builtin := torch.tensor_type(type):
            return builtin
        raise CompileError(
            f"a value of type {type} cannot be passed to or from a function",
            at=next(iter(self.rw.origins), None),
            hint="a model's inputs and outputs must be tensors of numbers",
        )

    def _enter(self, function: func.Function) -> None:
        if self.rw.block is not self.entry:
            self.entry, self.equations = self.rw.block, Equations()
            self._opset = plain(function.attributes.get(_OPSET, _LATEST_OPSET))

    def _fit(self, x: Any, type: Type) -> Any:
        """Take the static sizes that the text declares, and check them, where ours are formulas."""
        declared = torch.tensor_type(type)
        if not isinstance(x, Array) or declared is None or declared.rank != x.rank:
            return x
        pairs = list(zip(x.shape, declared.shape))
        if not any(isinstance(size, Dim) and given is not None for size, given in pairs):
            return x
        shape = [n if isinstance(n, int) or m is None else self.same_size(n, m) for n, m in pairs]
        return tn.assume_shape(x, shape)

    def _return(self, function: Op, results: list[Any]) -> Sequence[Any]:
        """Return the results. One whose type the importer did not know has the inferred type."""
        assert isinstance(function, func.Function)
        types: list[Type] = []
        for x, type in zip(results, function.signature.results):
            declared = torch.tensor_type(type)
            if isinstance(x, Array) and not _describes(declared or type, x):
                if (declared and declared.rank) or not function.is_public:
                    raise MismatchError(f"gives {x.type}, but is declared to give {type}")
                type = x.type
            types.append(self.caller_type(type))
        values: list[Value] = [self.value_of(x, type) for x, type in zip(results, types)]
        self.rw.create(func.Return, values)
        self.rw.update(function, signature=FunctionType(function.signature.inputs, (*types,)))
        return []


def _is_glue(op: Op) -> bool:
    glue = torch.Constant | torch.Literal | torch.OperatorTerminator
    return isinstance(op, glue) or op.op_name in _CONVERSIONS


def _is_only_return(op: Op) -> bool:
    return isinstance(op, func.Return) and len(next(op.ancestors()).regions[0].blocks) == 1


def _describes(type: Type, x: Array) -> bool:
    return (
        isinstance(type, Tensor)
        and (tn.logical(type.element), type.rank) == (x.dtype, x.rank)
        and all(None in pair or pair[0] == pair[1] for pair in zip(type.shape, x.type.shape))
    )
