"""Write the instructions of one function, on the five types that values are held in.

An `i1` is a bool. Any other integer lies zero-extended in a u32 or a u64, and so do the bits of an
`f16`. So narrow types need nothing from a device, and a capability is declared only on first use.
"""

from functools import cached_property

from irscope.compiler.backends.spirv.assembler import Assembler, Id
from irscope.ir.numbers import bits_of
from irscope.ir.types import F32, F64, I1, Scalar

Input = Id | int | float
"""A number stands for a constant of the type of the values beside it."""


class Code(Assembler):
    def __init__(self, *, has_vulkan_memory_model: bool) -> None:
        super().__init__()
        self.has_vulkan_memory_model = has_vulkan_memory_model
        """Cooperative matrices need it. In it, only marked accesses are ordered by barriers."""
        self.bool = self.declare("TypeBool")
        self.u32 = self.declare("TypeInt", 32, 0)
        self.f32 = self.declare("TypeFloat", 32)
        self._widths = {self.u32: 32, self.f32: 32}
        self.floats: dict[int, Scalar] = {self.f32: F32}
        """The float types declared so far."""
        self.block = self.new_id()
        """The label of the block being written."""
        self.unpacked: dict[tuple[Id, ...], Id] = {}
        """The word that narrow elements were taken from, which need not be put together again."""

    @cached_property
    def u64(self) -> int:
        self.once("Capability", "Int64")
        type = self.declare("TypeInt", 64, 0)
        self._widths[type] = 64
        return type

    @cached_property
    def f64(self) -> int:
        self.once("Capability", "Float64")
        type = self.declare("TypeFloat", 64)
        self._widths[type], self.floats[type] = 64, F64
        return type

    def holder(self, type: Scalar) -> int:
        if type is I1:
            return self.bool
        if type in (F32, F64):
            return self.f32 if type is F32 else self.f64
        return self.u64 if type.bits > 32 else self.u32

    def width(self, type: int) -> int:
        return self._widths[type]

    def vector(self, lanes: int) -> int:
        """Return the type of this many words."""
        return self.u32 if lanes == 1 else self.declare("TypeVector", self.u32, lanes)

    def literal(self, type: int, number: int | float) -> Id:
        if type == self.bool:
            return self.constant("ConstantTrue" if number else "ConstantFalse", type)
        bits = bits_of(number, self.floats[type]) if type in self.floats else int(number)
        words = [bits >> shift & 0xFFFF_FFFF for shift in range(0, self.width(type), 32)]
        return self.constant("Constant", type, *words)

    def word(self, number: int) -> Id:
        return self.literal(self.u32, number)

    def op(self, name: str, *inputs: Input) -> Id:
        """Emit an instruction whose result has the type of its first input."""
        values = self._values(inputs)
        return self.value(name, values[0].type, *values)

    def exact(self, name: str, *inputs: Input) -> Id:
        """Emit float arithmetic that the driver may neither fuse nor reorder."""
        result = self.op(name, *inputs)
        self.add("Decorate", result, "NoContraction")
        return result

    def test(self, name: str, *inputs: Input) -> Id:
        return self.value(name, self.bool, *self._values(inputs))

    def glsl(self, name: str, *inputs: Input, type: int | None = None) -> Id:
        values, library = self._values(inputs), self.declare("ExtInstImport", "GLSL.std.450")
        return self.value("ExtInst", type or values[0].type, library, name, *values)

    def select(self, condition: Id, if_true: Input, if_false: Input) -> Id:
        values = self._values((if_true, if_false))
        return self.value("Select", values[0].type, condition, *values)

    def cast(self, name: str, value: Id, type: int) -> Id:
        return value if value.type == type else self.value(name, type, value)

    def split(self, value: Id) -> list[Id]:
        """Return the words of a value that is not a bool, the low one first."""
        lanes = self.width(value.type) // 32
        return self.lanes(self.cast("Bitcast", value, self.vector(lanes)), lanes)

    def join(self, words: list[Id], type: int) -> Id:
        return self.cast("Bitcast", self.pack(words), type)

    def lanes(self, vector: Id, count: int) -> list[Id]:
        if count == 1:
            return [vector]
        return [self.value("CompositeExtract", self.u32, vector, lane) for lane in range(count)]

    def pack(self, words: list[Id]) -> Id:
        if len(words) == 1:
            return words[0]
        return self.value("CompositeConstruct", self.vector(len(words)), *words)

    def variable(self, storage: str, type: int, name: str) -> Id:
        pointer = self.declare("TypePointer", storage, type)
        section = "locals" if storage == "Function" else "declarations"
        variable = self.value("Variable", pointer, storage, section=section)
        self.add("Name", variable, name)
        return variable

    def pointer(self, storage: str, type: int, variable: Id, *path: Id) -> Id:
        """Return a pointer to the part of a variable at `path`.

        The result's `type` is what it points to.
        """
        pointer = self.declare("TypePointer", storage, type)
        return Id(self.value("AccessChain", pointer, variable, *path).number, type)

    def load(self, pointer: Id, *flags: int) -> Id:
        return self.value("Load", pointer.type, pointer, *flags)

    def block_type(self, members: list[int], name: str) -> int:
        """Return the structure that a buffer or the push constants must be, a word to each member.

        Each has its own, since NVIDIA's driver takes one read-only buffer's type to be read-only.
        """
        structure = self.declare("TypeStruct", *members, distinct=name)
        self.once("Decorate", structure, "Block")
        for position in range(len(members)):
            self.once("MemberDecorate", structure, position, "Offset", 4 * position)
        return structure

    def start_block(self, label: int) -> None:
        self.add("Label", label)
        self.block = label

    def _values(self, inputs: tuple[Input, ...]) -> list[Id]:
        type = next((item.type for item in inputs if isinstance(item, Id)), self.u32)
        return [item if isinstance(item, Id) else self.literal(type, item) for item in inputs]
