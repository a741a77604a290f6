"""Finds each op's rule, and holds what it gives to the types that the text declares."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Dim, MismatchError
from irscope.compiler.frontends.passes import unsupported
from irscope.compiler.frontends.torch.aliases import Meanings
from irscope.compiler.frontends.torch.numbers import as_number, converted_number
from irscope.compiler.frontends.torch.promotion import as_array, is_tensor
from irscope.compiler.frontends.torch.rules import Call, find_rule
from irscope.ir.core import Block, Op, Trait, Value
from irscope.ir.definition import find_op
from irscope.ir.dialects import flow, func, torch
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import F64, I1, I64, DialectType, Scalar, Tensor, Type
from irscope.support.errors import CompileError

NUMBER_TYPES: dict[Type, Scalar] = {
    torch.INT_TYPE: I64,
    torch.FLOAT_TYPE: F64,
    torch.BOOL_TYPE: I1,
}


def _has_rule(op: Op) -> bool:
    """Return whether an op has a rule. `torch.operator` cannot carry attributes or regions."""
    named = find_op(op.known_as) if isinstance(op, torch.Operator) else None
    return find_rule(op.known_as) is not None and (named is None or issubclass(named, torch.Plain))


class TorchTranslator(tn.Translator):
    meanings: Meanings

    def __init__(self, module: Module, rw: Rewriter) -> None:
        super().__init__(module, rw)
        self.meanings = Meanings(self)

    def translate(self) -> None:
        owned = (op for op in self.module.walk() if self.owns(op))
        ruled = (op for op in owned if Trait.TERMINATOR not in op.traits)
        if unknown := [op for op in ruled if not _has_rule(op)]:
            raise unsupported(unknown)
        super().translate()

    def owns(self, op: Op) -> bool:
        return op.op_name.startswith(("torch.", "torch_c."))

    def lower(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if isinstance(op, torch.Constant):
            return [op.value]
        rule = find_rule(op.known_as)
        if rule is None:
            raise MismatchError("is not at the end of an op that takes it")
        try:
            made = rule.apply(Call(self, op), operands)
            pairs = zip(made if isinstance(made, tuple) else [made], op.results)
            # The shape of a result that nobody asked for is up to the backend that was traced.
            results = [self.fit(x, v.type) if v.users or not v.index else x for x, v in pairs]
            if rule.overwrites is None:
                self.meanings.note_view(op)
            else:
                self.meanings.note_in_place(op, op.operands[rule.overwrites], results[0])
        except (TypeError, AttributeError, OverflowError, StopIteration) as error:
            # Rules trust the schema, which the text does not carry for us to check against.
            types = ", ".join(str(value.type) for value in op.operands)
            raise MismatchError(
                f"cannot take these operands ({types})",
                hint="check their order and kinds; axes, flags and types must be constants",
            ) from error
        return results

    def _copy(self, op: Op, operands: list[Any], blocks: dict[Block, Block]) -> None:
        function = op.parent_op
        if isinstance(op, func.Return) and isinstance(function, func.Function):
            for argument in function.entry.arguments:
                if torch.is_mutable(argument.type) and argument in self.meanings.writers:
                    self._hand_back(function, argument)
            self.rw.origins = op.origins
        super()._copy(op, operands, blocks)

    def _hand_back(self, function: func.Function, argument: Value) -> None:
        """Overwrite a `!torch.tensor` argument, so that the caller sees what was written to it."""
        self.rw.origins = self.meanings.writers[argument]
        if not function.is_public or len(function.body.blocks) > 1:
            function.fail("changes an argument, so it must be one block, and public or inlined")
        contents = self.value_of(self.meanings[argument], argument.type)
        self.rw.create(flow.Overwrite, contents, argument=argument.index)

    def fit(self, made: Any, type: Type) -> Any:
        """Return what a rule made, with the element type and static sizes that are declared."""
        if type in NUMBER_TYPES and made is not None:
            return converted_number(self, made, NUMBER_TYPES[type])
        declared = torch.tensor_type(type)
        if declared is None or made is None:
            return made
        if not is_tensor(made):
            raise MismatchError(f"does not give a tensor, but is declared to give {type}")
        x = made.astype(declared.element)
        if not declared.rank and x.count == 1:
            return tn.squeeze(x)
        pairs = list(zip(x.shape, declared.shape))
        if x.rank != declared.rank or any(
            isinstance(size, int) and wanted not in (None, size) for size, wanted in pairs
        ):
            raise MismatchError(f"gives {x.type}, but is declared to give {type}")
        if any(isinstance(size, Dim) and wanted is not None for size, wanted in pairs):
            return tn.reshape(x, [n if m is None else self.same_size(n, m) for n, m in pairs])
        return x

    def caller_type(self, type: Type) -> Type:
        if not (isinstance(type, DialectType) and type.name.startswith("torch.")):
            return type
        if builtin := NUMBER_TYPES.get(type) or torch.tensor_type(type):
            return builtin
        raise CompileError(
            f"a value of type {type} cannot be passed to or from a function",
            at=next(iter(self.rw.origins), None),
            hint="pass numbers, and tensors whose rank and element type are given",
        )

    def meaning_of(self, value: Value, type: Type) -> Any:
        if type in NUMBER_TYPES:
            return as_number(self.wrap(value))
        return super().meaning_of(value, type)

    def value_of(self, meaning: Any, type: Type) -> Value:
        if type in NUMBER_TYPES:
            meaning = as_array(self, meaning, NUMBER_TYPES[type])
        elif not isinstance(meaning, Array | Value):
            self.caller_type(type)
            raise CompileError(f"no {type} is made here", at=next(iter(self.rw.origins), None))
        elif isinstance(meaning, Array) and isinstance(wanted := self.caller_type(type), Tensor):
            meaning = meaning.astype(wanted.element)
        return super().value_of(meaning, type)
