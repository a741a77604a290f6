"""Rebuilds a module's functions with each front-end op replaced by what its rule builds."""

from collections.abc import Sequence
from typing import Any

from irscope.compiler.frontends.builder.array import Array, MismatchError
from irscope.compiler.frontends.builder.builder import TensorBuilder, retyped
from irscope.compiler.frontends.builder.casts import imag, make_complex, real
from irscope.compiler.frontends.builder.dtypes import logical, storage
from irscope.compiler.frontends.builder.loops import name_after, tensor_of
from irscope.compiler.frontends.builder.sizes import sizes_of
from irscope.compiler.frontends.builder.slicing import select, stack
from irscope.ir.attributes import Number
from irscope.ir.core import Block, Op, Region, Value
from irscope.ir.dialects import arith, func, tensor, util
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Elements
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import I32, Complex, FunctionType, Integer, Tensor, Type
from irscope.ir.verifier import reachable_blocks
from irscope.support.errors import CompileError

SIGNATURE = "irscope.signature"
_SEED = "__random_seed"


class Translator(TensorBuilder):
    """Subclasses say which ops are theirs, and what those mean.

    Ops of other dialects are copied, with types made signless and complex numbers made pairs.
    """

    def __init__(self, module: Module, rw: Rewriter) -> None:
        super().__init__(rw)
        self.module = module
        self.symbols = module.symbols()
        self.meanings: dict[Value, Any] = {}
        """For each value of the input: an `Array`, a value of the output, or a subclass's own."""
        self._inlining: set[str] = set()

    def owns(self, op: Op) -> bool:
        raise NotImplementedError

    def lower(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        """Return the meanings of the results of an op that it owns, from those of its operands."""
        raise NotImplementedError

    def caller_type(self, type: Type) -> Type:
        """Return a front end's type as a builtin one, which may be unsigned or complex."""
        return type

    def stored_type(self, type: Type) -> Type:
        type = self.caller_type(type)
        if isinstance(type, FunctionType):
            sides = type.inputs, type.results
            return FunctionType(*(tuple(map(self.stored_type, side)) for side in sides))
        if isinstance(type, Tensor):
            shape = (*type.shape, 2) if isinstance(type.element, Complex) else type.shape
            return Tensor(shape, storage(type.element))
        return storage(type) if isinstance(type, Integer) else type

    def meaning_of(self, value: Value, type: Type) -> Any:
        """Return the meaning of a value of the output, which has this type in the input."""
        type = self.caller_type(type)
        if not isinstance(type, Tensor):
            return value
        if not isinstance(type.element, Complex):
            return self.wrap(value, dtype=type.element)
        pairs = self.wrap(value, shape=sizes_of(value))
        return make_complex(select(pairs, -1, 0), select(pairs, -1, 1))

    def value_of(self, meaning: Any, type: Type) -> Value:
        """Return a meaning as a value of the output. This undoes `meaning_of`."""
        if isinstance(meaning, Value):
            return meaning
        assert isinstance(meaning, Array), meaning
        x, wanted = meaning, self.stored_type(type)
        if not isinstance(wanted, Tensor):
            return self.item(x.parts[0], x.dtype)
        value = tensor_of(stack([real(x), imag(x)], -1) if x.is_complex else x)
        return value if value.type is wanted else self.rw(tensor.Cast, value, type=wanted)

    def translate(self) -> None:
        bodies = [
            op for op in self.module.body.ops if isinstance(op, func.Function | util.Initializer)
        ]
        rebuilt: dict[Op, Region] = {}
        work: list[Op] = [op for op in bodies if not isinstance(op, func.Function) or op.is_public]
        while work:
            op = work.pop(0)
            if op not in rebuilt:
                self.rw.origins = op.origins
                rebuilt[op] = self._region(op.regions[0])
                inside = (
                    inner for b in rebuilt[op].blocks for o in b.ops for inner in (o, *o.walk())
                )
                work += [
                    self.symbols[call.callee] for call in inside if isinstance(call, func.Call)
                ]
        for op in self.module.body.ops:
            if op in rebuilt:
                op.regions[0], rebuilt[op].parent = rebuilt[op], op
            if op in bodies and op not in rebuilt:
                self.rw.erase(op)
            else:
                self._retype_symbol(op)
        self.rw.changed()

    def run(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        """Build what a block of the input does, here; gives the meanings of what it yields."""
        if len(arguments) != len(block.arguments):
            raise MismatchError(f"needs a region of {len(arguments)} arguments")
        self.meanings.update(zip(block.arguments, arguments))
        origins = self.rw.origins
        for op in block.ops[:-1]:
            self._op(op, {})
        self.rw.origins = origins
        return [self.meanings[value] for value in block.terminator.operands]

    def fresh_seed(self) -> Array:
        """Return a number that each execution advances, for random ops that have no state."""
        if _SEED not in self.symbols:
            start = {"is_mutable": True, "initial_value": Number(0, I32)}
            with self.rw.detour():
                seed = self.rw.at_start(self.module.body).create(
                    util.Global, name=_SEED, visibility="private", **start
                )
            seed.attributes["type"], self.symbols[_SEED] = I32, seed
        current = self.wrap(self.rw(util.GlobalLoad, name=_SEED, type=I32))
        self.rw.create(util.GlobalStore, self.item((current + 1).parts[0], I32), name=_SEED)
        return current

    def inline(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        """Build here what a named function does, and return the meanings of its results."""
        callee = self.symbols.get(name)
        if not isinstance(callee, func.Function) or len(callee.body.blocks) != 1:
            raise MismatchError(f"needs @{name} to be a function of one block")
        if name in self._inlining:
            raise MismatchError(f"is defined in terms of itself, through @{name}")
        self._inlining.add(name)
        results = self.run(callee.entry, arguments)
        self._inlining.remove(name)
        return results

    def _region(self, region: Region) -> Region:
        order = reachable_blocks(region) if region.blocks else []
        blocks = {old: Block(self.stored_type(v.type) for v in old.arguments) for old in order}
        for old, new in blocks.items():
            with self.rw.inside(new) as arguments:
                self._define(old.arguments, arguments)
                for op in old.ops:
                    self._op(op, blocks)
        return Region(blocks.values())

    def _op(self, op: Op, blocks: dict[Block, Block]) -> None:
        self.rw.origins = op.origins
        operands = [self.meanings[value] for value in op.operands]
        results: Sequence[Any] | None = None
        if self.owns(op):
            results = self._lower(op, operands)
        elif isinstance(op, arith.Constant) and isinstance(op.output.type, Tensor):
            results = [self.constant(op.value)] if isinstance(op.value, Elements) else None
        if results is None:
            self._copy(op, operands, blocks)
        elif len(results) < len(op.results):
            op.fail(f"gives {len(results)} results, not {len(op.results)}")
        else:
            self.meanings.update(zip(op.results, results))
        if op.results and isinstance(first := self.meanings[op.results[0]], Array):
            name_after(first, op.results[0].origin)

    def _lower(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        try:
            return self.lower(op, operands)
        except MismatchError as error:
            op.fail(error.message, error.hint)
        except (LookupError, ValueError, ZeroDivisionError) as error:
            # Rules index shapes by the op's attributes, and do not check each one first.
            types = ", ".join(str(value.type) for value in op.operands)
            message = f"'{op.known_as}' has attributes that do not fit its operands ({types})"
            raise CompileError(message, at=next(iter(op.origins), None)) from error

    def _copy(self, op: Op, operands: list[Any], blocks: dict[Block, Block]) -> None:
        copy = type(op)(
            [self.value_of(meaning, value.type) for meaning, value in zip(operands, op.operands)],
            [self.stored_type(value.type) for value in op.results],
            {key: self._stored_attribute(value) for key, value in op.attributes.items()},
            [self._region(region) for region in op.regions],
            [blocks[block] for block in op.successors],
            op.segments,
            self.rw.origins,
        )
        self.rw.block.insert(copy)
        self._define(op.results, copy.results)

    def _define(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for before, after in zip(old, new):
            self.meanings[before] = self.meaning_of(after, before.type)

    def _stored_attribute(self, attribute: Any) -> Any:
        if isinstance(attribute, Elements) and isinstance(attribute.type, Tensor):
            type = self.stored_type(attribute.type)
            assert isinstance(type, Tensor)
            return retyped(attribute, type)
        if isinstance(attribute, Number):
            return Number(attribute.value, storage(attribute.type))
        return self.stored_type(attribute) if isinstance(attribute, Type) else attribute

    def _retype_symbol(self, op: Op) -> None:
        if isinstance(op, func.Function) and op.is_public:
            sides = op.signature.inputs, op.signature.results
            outer = FunctionType(*(tuple(map(self._outer_type, side)) for side in sides))
            if outer is not self.stored_type(outer):
                op.attributes.setdefault(SIGNATURE, outer)
        for key in op.attributes.keys() & op.definition.attributes.keys():
            op.attributes[key] = self._stored_attribute(op.attributes[key])

    def _outer_type(self, type: Type) -> Type:
        type = self.caller_type(type)
        return type.with_element(logical(type.element)) if isinstance(type, Tensor) else type
