"""The SSA graph: values, ops, blocks and regions. Passes change it through a `Rewriter`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self, TypeVar, overload

from irscope.ir.types import MemRef, Shaped, Tensor, Type
from irscope.support.errors import CompileError
from irscope.support.origin import Origin, Origins

if TYPE_CHECKING:
    from irscope.ir.definition import Definition
    from irscope.ir.text.parser import Parser
    from irscope.ir.text.printer import Printer

OpT = TypeVar("OpT", bound="Op")


class Trait(Flag):
    NONE = 0
    PURE = auto()
    """Its results depend on its operands alone, and it does nothing else."""
    READS = auto()
    """It only reads memory or a global, so it may go if unused but may not move."""
    ALLOCATES = auto()
    """It may go if unused, but two alike are not one."""
    AS_ITS_BODY = auto()
    """It is as pure as the ops in its regions."""
    TERMINATOR = auto()
    ISOLATED = auto()
    """Its regions see no value from outside."""
    NO_TERMINATOR = auto()
    COMMUTATIVE = auto()

    def __contains__(self, other: Trait) -> bool:
        """Test for a trait without the checks of `Flag`'s own test, since passes ask this of every
        op.
        """
        return other._value_ & self._value_ == other._value_


class Value:
    """An op's result or a block's argument."""

    __slots__ = ("index", "origin", "owner", "type", "users")

    def __init__(self, type: Type, owner: Op | Block, index: int) -> None:
        self.type = type
        self.owner = owner
        self.index = index
        self.users: dict[Op, int] = {}
        """Each op that uses it, and how many times."""
        self.origin: Origin | None = None
        """The op of the input whose first result this equals; None for a compiler's temporary."""

    @property
    def shaped(self) -> Shaped:
        """The type, for code that knows it to have a shape; `tensor` and `memref` likewise."""
        assert isinstance(self.type, Shaped), self.type
        return self.type

    @property
    def tensor(self) -> Tensor:
        assert isinstance(self.type, Tensor), self.type
        return self.type

    @property
    def memref(self) -> MemRef:
        assert isinstance(self.type, MemRef), self.type
        return self.type

    @property
    def block(self) -> Block:
        return self.owner if isinstance(self.owner, Block) else self.owner.block

    def replace_uses(self, new: Value) -> None:
        new.origin = new.origin or self.origin
        for user in list(self.users):
            user.set_operands([new if old is self else old for old in user.operands])

    def __repr__(self) -> str:
        owner = self.owner.op_name if isinstance(self.owner, Op) else "a block"
        return f"<{self.type} #{self.index} of {owner}>"


class Op:
    """One operation. `irscope.ir.definition.define` declares each kind as a subclass."""

    op_name: ClassVar[str]
    traits: ClassVar[Trait] = Trait.NONE
    syntax: ClassVar[str | None] = None
    outline: ClassVar[str | None] = None
    """For an op that has a parser of its own, how it is mostly written."""
    definition: ClassVar[Definition]
    has_more_regions: ClassVar[bool] = False
    """It may have any number of regions after those that it declares."""

    def __init__(
        self,
        operands: Sequence[Value] = (),
        result_types: Iterable[Type] = (),
        attributes: dict[str, Any] | None = None,
        regions: Iterable[Region] = (),
        successors: Sequence[Block] = (),
        segments: tuple[int, ...] | None = None,
        origins: Origins = (),
    ) -> None:
        self.operands = tuple(operands)
        self.results = [Value(type, self, index) for index, type in enumerate(result_types)]
        self.attributes = {} if attributes is None else attributes
        self.regions = list(regions)
        self.successors = tuple(successors)
        self.segments = segments
        """The length of each operand group, where more than one can vary."""
        self.origins = origins
        self.parent: Block | None = None
        self.previous: Op | None = None
        self.next: Op | None = None
        for value in self.operands:
            value.users[self] = value.users.get(self, 0) + 1
        for region in self.regions:
            region.parent = self

    @classmethod
    def parse(cls, parser: Parser) -> Op:
        """Read what follows the op's name. Override it and `print` where `syntax` falls short."""
        return cls.definition.format.parse(parser)

    def print(self, printer: Printer) -> None:
        self.definition.format.print(self, printer)

    @classmethod
    def segments_from(cls, listed: tuple[int, ...], operands: int, results: int) -> tuple[int, ...]:
        """Return the operand groups of a generic form.

        MLIR may list other groups than ours, or none.
        """
        return listed

    def result_hint(self) -> str | None:
        """Return a word to print the result as, in place of a number."""
        return None

    def verify(self) -> None:
        """Check what the declaration cannot say, calling `fail` if it does not hold."""

    @property
    def known_as(self) -> str:
        """Its name in messages. An op that only wraps another gives that one's."""
        return self.op_name

    def fail(self, message: str, hint: str | None = None) -> NoReturn:
        around = (op.origins for op in (self, *self.ancestors()) if op.origins)
        raise CompileError(f"'{self.known_as}' {message}", at=next(around, (None,))[0], hint=hint)

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    @property
    def block(self) -> Block:
        assert self.parent is not None, f"{self.op_name} is in no block"
        return self.parent

    @property
    def parent_op(self) -> Op | None:
        return self.parent.parent_op if self.parent else None

    def ancestors(self) -> Iterator[Op]:
        op = self.parent_op
        while op is not None:
            yield op
            op = op.parent_op

    def enclosing(self, kind: type[OpT]) -> OpT | None:
        return next((op for op in self.ancestors() if isinstance(op, kind)), None)

    def defines(self, value: Value) -> bool:
        """Return whether `value` is made somewhere within this op's regions."""
        holder = value.block.parent_op
        while holder is not None and holder is not self:
            holder = holder.parent_op
        return holder is self

    def captures(self) -> list[Value]:
        """Return the values from outside that its regions use, in order of first use."""
        inside = self.walk()
        used = dict.fromkeys(value for op in inside for value in op.operands)
        return [value for value in used if not self.defines(value)]

    @overload
    def walk(self) -> list[Op]: ...
    @overload
    def walk(self, kind: type[OpT]) -> list[OpT]: ...
    def walk(self, kind: type[Op] | None = None) -> list[Any]:
        """Return the ops within this one, each before those within it."""
        found: list[Op] = []
        self._collect(found)
        return found if kind is None else [op for op in found if isinstance(op, kind)]

    def _collect(self, found: list[Op]) -> None:
        for region in self.regions:
            for block in region.blocks:
                op = block.first
                while op is not None:
                    found.append(op)
                    if op.regions:
                        op._collect(found)
                    op = op.next

    def set_operands(self, operands: Sequence[Value]) -> None:
        for value in self.operands:
            value.users.pop(self, None)
        self.operands = tuple(operands)
        for value in self.operands:
            value.users[self] = value.users.get(self, 0) + 1

    def detach(self) -> None:
        block = self.block
        if self.previous is None:
            block.first = self.next
        else:
            self.previous.next = self.next
        if self.next is None:
            block.last = self.previous
        else:
            self.next.previous = self.previous
        self.parent = self.previous = self.next = None

    def clone(self, mapping: dict[Value, Value], blocks: dict[Block, Block] | None = None) -> Self:
        """Return a detached copy that uses mapped values; `mapping` gains what the copy defines."""
        copy = type(self)(
            [mapping.get(value, value) for value in self.operands],
            [value.type for value in self.results],
            self.attributes.copy(),
            [region.clone(mapping) for region in self.regions],
            [blocks.get(block, block) for block in self.successors] if blocks else self.successors,
            self.segments,
            self.origins,
        )
        for old, new in zip(self.results, copy.results):
            mapping[old], new.origin = new, old.origin
        return copy

    def __repr__(self) -> str:
        return f"<{self.op_name}>"


class Block:
    def __init__(self, argument_types: Iterable[Type] = ()) -> None:
        self.arguments = [Value(type, self, index) for index, type in enumerate(argument_types)]
        self.parent: Region | None = None
        self.first: Op | None = None
        self.last: Op | None = None

    @property
    def ops(self) -> list[Op]:
        """A copy of the list of ops, so the block may change during a loop over it."""
        ops, op = [], self.first
        while op is not None:
            ops.append(op)
            op = op.next
        return ops

    @property
    def terminator(self) -> Op:
        assert self.last is not None
        return self.last

    @property
    def parent_op(self) -> Op | None:
        return self.parent.parent if self.parent else None

    def add_argument(self, type: Type) -> Value:
        self.arguments.append(Value(type, self, len(self.arguments)))
        return self.arguments[-1]

    def remove_arguments(self, indices: Iterable[int]) -> None:
        dropped = set(indices)
        self.arguments = [value for value in self.arguments if value.index not in dropped]
        for index, value in enumerate(self.arguments):
            value.index = index

    def insert(self, op: Op, before: Op | None = None) -> None:
        """Add a detached op, at the end unless `before` is given."""
        op.parent, op.next = self, before
        op.previous = self.last if before is None else before.previous
        if op.previous is None:
            self.first = op
        else:
            op.previous.next = op
        if before is None:
            self.last = op
        else:
            before.previous = op


class Region:
    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.blocks: list[Block] = []
        self.parent: Op | None = None
        for block in blocks:
            self.add(block)

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    def add(self, block: Block, after: Block | None = None) -> Block:
        block.parent = self
        self.blocks.insert(
            len(self.blocks) if after is None else self.blocks.index(after) + 1, block
        )
        return block

    def take_blocks(self) -> Region:
        """Return a new region with this one's blocks, for an op that replaces this one's."""
        blocks, self.blocks = self.blocks, []
        return Region(blocks)

    def clone(self, mapping: dict[Value, Value]) -> Region:
        copies = {block: Block(value.type for value in block.arguments) for block in self.blocks}
        for block, copy in copies.items():
            mapping.update(zip(block.arguments, copy.arguments))
        for block, copy in copies.items():
            for op in block.ops:
                copy.insert(op.clone(mapping, copies))
        if len(copies) > 1:
            # A block may come before the one that defines what it uses.
            for copy in copies.values():
                for op in (inner for outer in copy.ops for inner in (outer, *outer.walk())):
                    op.set_operands([mapping.get(value, value) for value in op.operands])
        return Region(copies.values())
