"""Bindings, shared memory and the stack.

Bindings and shared memory are arrays of *units*: one, two or four words, or an 8- or 16-bit integer
where the target has those. Elements are packed into units as they lie in memory, so an aligned
vector moves in one access. Without narrow units, an element is stored into its word atomically.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from irscope.compiler.backends.spirv.assembler import Id
from irscope.compiler.backends.spirv.code import Code
from irscope.compiler.backends.spirv.integers import Integers
from irscope.compiler.backends.spirv.words import WORD, from_words, groups, part_of, to_words
from irscope.ir.types import Scalar
from irscope.targets import Target

NON_PRIVATE = 0x20
DEVICE_SCOPE, WORKGROUP_SCOPE, SUBGROUP_SCOPE = 1, 2, 3


class Run(NamedTuple):
    """The shape of an access: how many elements in a row, and their alignment in bytes."""

    length: int
    alignment: int

    def widest_unit(self, element: Scalar) -> int:
        return math.gcd(self.length * element.bytes, max(self.alignment, element.bytes), 4 * WORD)


class Stack:
    def __init__(self, code: Code, element: Scalar, count: int) -> None:
        self._code, self._type = code, code.holder(element)
        array = code.declare("TypeArray", self._type, code.word(max(count, 1)))
        self._variable = code.variable("Function", array, "stack")

    def load(self, index: Id, run: Run) -> list[Id]:
        return [self._code.load(self._pointer(index, lane)) for lane in range(run.length)]

    def store(self, index: Id, run: Run, values: list[Id]) -> None:
        for lane, value in enumerate(values):
            self._code.add("Store", self._pointer(index, lane), value)

    def _pointer(self, index: Id, lane: int) -> Id:
        position = _plus(self._code, index, lane)
        return self._code.pointer("Function", self._type, self._variable, position)


class Packed(ABC):
    scope: int
    flags: tuple[int, ...] = ()
    """The memory operands of each access."""

    def __init__(self, code: Code, element: Scalar) -> None:
        self.code, self.element, self.size = code, element, element.bytes

    @abstractmethod
    def unit_for(self, widest: int) -> int:
        """Return the unit, in bytes, for an access that would ideally use `widest`."""

    @abstractmethod
    def pointer(self, unit: int, position: Id) -> Id:
        """Return a pointer to the unit at `position`, counted in such units."""

    def load(self, index: Id, run: Run) -> list[Id]:
        code, widest = self.code, run.widest_unit(self.element)
        unit = self.unit_for(widest)
        if unit > widest:
            places = [self._within_word(index, lane) for lane in range(run.length)]
            return [
                self._element(code.load(pointer, *self.flags), shift) for pointer, shift in places
            ]
        units = [code.load(pointer, *self.flags) for pointer in self._pointers(index, run, unit)]
        if unit < WORD:
            return [self._element(code.cast("UConvert", item, code.u32), 0) for item in units]
        words = [word for item in units for word in code.lanes(item, unit // WORD)]
        return from_words(code, words, self.element)

    def store(self, index: Id, run: Run, values: list[Id]) -> None:
        code, widest = self.code, run.widest_unit(self.element)
        unit = self.unit_for(widest)
        if min(unit, widest) < WORD:
            values = list(map(Integers(code, self.element.bits).unsigned, values))
        if unit > widest:
            for lane, value in enumerate(values):
                self._store_atomically(*self._within_word(index, lane), value)
            return
        pointers = self._pointers(index, run, unit)
        if unit < WORD:
            units = [code.cast("UConvert", value, pointers[0].type) for value in values]
        else:
            words = to_words(code, values, self.element)
            units = [code.pack(group) for group in groups(words, unit // WORD)]
        for pointer, item in zip(pointers, units):
            code.add("Store", pointer, item, *self.flags)

    def unit_type(self, unit: int) -> int:
        if unit < WORD:
            return self.code.declare("TypeInt", 8 * unit, 0)
        return self.code.vector(unit // WORD)

    def _pointers(self, index: Id, run: Run, unit: int) -> list[Id]:
        first = self._position(index, unit)
        steps = range(run.length * self.size // unit)
        return [self.pointer(unit, _plus(self.code, first, step)) for step in steps]

    def _position(self, index: Id, unit: int) -> Id:
        if unit == self.size:
            return index
        if unit < self.size:
            return self.code.op("IMul", index, self.size // unit)
        return self.code.op("UDiv", index, unit // self.size)

    def _within_word(self, index: Id, lane: int) -> tuple[Id, Id]:
        """Return the word that holds a narrow element, and the bit at which the element starts."""
        code, index = self.code, _plus(self.code, index, lane)
        shift = code.op("IMul", code.op("UMod", index, WORD // self.size), 8 * self.size)
        return self.pointer(WORD, self._position(index, WORD)), shift

    def _element(self, word: Id, shift: Id | int) -> Id:
        return part_of(self.code, word, shift, self.element)

    def _store_atomically(self, pointer: Id, shift: Id, value: Id) -> None:
        code = self.code
        relaxed = code.word(self.scope), code.word(0)
        others = code.op("Not", code.op("ShiftLeftLogical", (1 << 8 * self.size) - 1, shift))
        code.value("AtomicAnd", code.u32, pointer, *relaxed, others)
        code.value(
            "AtomicOr", code.u32, pointer, *relaxed, code.op("ShiftLeftLogical", value, shift)
        )


class Binding(Packed):
    """A storage buffer, with a variable for each unit that it is accessed by."""

    scope = DEVICE_SCOPE

    def __init__(
        self, code: Code, element: Scalar, target: Target, number: int, decorations: Sequence[str]
    ) -> None:
        super().__init__(code, element)
        self._number, self._decorations = number, decorations
        self._is_narrow = {1: target.has_8bit_storage, 2: target.has_16bit_storage}.get(self.size)
        self._views: dict[int, Id] = {}

    def unit_for(self, widest: int) -> int:
        return self.size if widest < WORD and self._is_narrow else max(widest, WORD)

    def pointer(self, unit: int, position: Id) -> Id:
        view = self._views.get(unit) or self._add_view(unit)
        return self.code.pointer(
            "StorageBuffer", self.unit_type(unit), view, self.code.word(0), position
        )

    def _add_view(self, unit: int) -> Id:
        code = self.code
        if unit < WORD:
            code.once("Capability", f"StorageBuffer{8 * unit}BitAccess")
        if unit == 1:
            code.once("Extension", "SPV_KHR_8bit_storage")
        array = code.declare("TypeRuntimeArray", self.unit_type(unit))
        code.once("Decorate", array, "ArrayStride", unit)
        name = f"binding{self._number}"
        block = code.block_type([array], " ".join([name, *self._decorations]))
        view = self._views[unit] = code.variable("StorageBuffer", block, name)
        code.add("Decorate", view, "DescriptorSet", 0)
        code.add("Decorate", view, "Binding", self._number)
        for decoration in self._decorations:
            code.add("Decorate", view, decoration)
        if len(self._views) > 1 and "NonWritable" not in self._decorations:
            for each in self._views.values():
                code.once("Decorate", each, "Aliased")
        return view


class Shared(Packed):
    """Vulkan cannot alias shared memory, so one unit is chosen to suit all of its accesses."""

    scope = WORKGROUP_SCOPE

    def __init__(
        self,
        code: Code,
        element: Scalar,
        target: Target,
        count: int,
        loads: Sequence[Run],
        stores: Sequence[Run],
    ) -> None:
        super().__init__(code, element)
        self.flags = (NON_PRIVATE,) if code.has_vulkan_memory_model else ()
        size = max(count, 1) * self.size
        needs_narrow = size % WORD or any(run.widest_unit(element) < WORD for run in stores)
        if needs_narrow and (target.has_i8 if self.size == 1 else target.has_i16):
            code.once("Capability", f"Int{8 * self.size}")
            self._unit = self.size
        else:
            widest = max((run.widest_unit(element) for run in (*loads, *stores)), default=WORD)
            self._unit = max(math.gcd(widest, size), WORD)
        length = code.word(-(-size // self._unit))
        array = code.declare("TypeArray", self.unit_type(self._unit), length)
        self._variable = code.variable("Workgroup", array, "shared")

    def matrix_place(self, index: Id, row_length: int) -> tuple[Id, Id]:
        """Return a pointer to a matrix's first element, and the units from one row to the next."""
        pointer = self.pointer(self._unit, self._position(index, self._unit))
        return pointer, self.code.word(row_length * self.size // self._unit)

    def unit_for(self, widest: int) -> int:
        return self._unit if widest >= self._unit else WORD

    def pointer(self, unit: int, position: Id) -> Id:
        code, path = self.code, [position]
        if unit != self._unit:
            lanes = self._unit // WORD
            path = [code.op("UDiv", position, lanes), code.op("UMod", position, lanes)]
        return code.pointer("Workgroup", self.unit_type(unit), self._variable, *path)


def _plus(code: Code, index: Id, step: int) -> Id:
    return code.op("IAdd", index, step) if step else index
