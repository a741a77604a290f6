"""What an entry point needs of a device. A Vulkan executable says this only in its SPIR-V."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from irscope.vm.executables.spirv.decode import instructions, split_text
from irscope.vm.executables.spirv.grammar import ENUMS, OPERAND_KINDS
from irscope.vm.status import MalformedModule

_CAPABILITY_NAMES = {number: name for name, number in ENUMS["Capability"].items()}
_WORKGROUP = ENUMS["StorageClass"]["Workgroup"]
_LOCAL_SIZE, _LOCAL_SIZE_ID = (ENUMS["ExecutionMode"][n] for n in ("LocalSize", "LocalSizeId"))
_FLOAT_MODES = {
    number: name for name, number in ENUMS["ExecutionMode"].items() if "LocalSize" not in name
}
_POINTER_USERS = {"AccessChain", "InBoundsAccessChain", "Load", "Store", "CopyObject"} | {
    name for name in OPERAND_KINDS if name.startswith(("Atomic", "CooperativeMatrix"))
}


class MmaShape(NamedTuple):
    """One multiply-add of cooperative matrices. Integer types are signless, as `i8`."""

    m: int
    n: int
    k: int
    lhs: str
    rhs: str
    accumulator: str

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k} of {self.lhs} and {self.rhs} into {self.accumulator}"


class Reflection(Struct, frozen=True):
    workgroup_size: tuple[int, int, int]
    shared_memory_bytes: int
    """The sizes of the `Workgroup` variables that the entry point uses, added up."""
    capabilities: frozenset[str]
    writable: frozenset[tuple[int, int]]
    """The set and binding numbers of the buffers that are not declared `NonWritable`."""
    version: tuple[int, int]
    float_modes: frozenset[tuple[str, int]]
    """Execution modes such as `DenormPreserve`, each with the bits of the floats that it is for."""
    mma_shapes: frozenset[MmaShape]
    has_loops: bool


def reflect(code: bytes, entry_point: str) -> Reflection:
    try:
        return _parse(code).reflect(entry_point)
    except (IndexError, KeyError, ValueError, RecursionError):
        raise MalformedModule(f"the SPIR-V of {entry_point!r} is damaged") from None


@lru_cache(maxsize=1)  # the entry points of one module are asked about one after another
def _parse(code: bytes) -> "_Shader":
    return _Shader(code)


class _Shader:
    def __init__(self, code: bytes) -> None:
        self.by_name: dict[str, list[tuple[int, ...]]] = defaultdict(list)
        self.types: dict[int, tuple[str, tuple[int, ...]]] = {}
        self.mentions: dict[int, set[int]] = defaultdict(set)
        self.matrix_types: dict[int, int] = {}
        """For each value that is a cooperative matrix, its type."""
        function = 0
        for name, words in instructions(code):
            self.by_name[name].append(words)
            if self.by_name.get("TypeCooperativeMatrixKHR"):
                self.note_matrix(name, words)
            if name.startswith("Type"):
                self.types[words[0]] = (name, words[1:])
            elif name == "Function":
                function = words[1]
            elif name == "CooperativeMatrixMulAddKHR":
                self.mentions[function].add(words[1])
            elif name in _POINTER_USERS:
                self.mentions[function].add(words[2 if "result" in OPERAND_KINDS[name] else 0])
            elif name == "FunctionCall":
                self.mentions[function].update(words[2:])
        scalars = self.by_name["Constant"] + self.by_name["SpecConstant"]
        self.constants = {words[1]: words[2] for words in scalars}
        self.version = code[6], code[5]

    def note_matrix(self, name: str, words: tuple[int, ...]) -> None:
        has_type = OPERAND_KINDS.get(name, ())[:1] == ("type",)
        if has_type and self.types[words[0]][0] == "TypeCooperativeMatrixKHR":
            self.matrix_types[words[1]] = words[0]

    def reflect(self, entry_point: str) -> Reflection:
        functions = {split_text(words[2:])[0]: words[1] for words in self.by_name["EntryPoint"]}
        function = functions[entry_point]
        used = self.used_by(function)
        return Reflection(
            self.workgroup_size(function),
            sum(
                self.size_of(pointer_type)
                for pointer_type, variable, storage, *_ in self.by_name["Variable"]
                if storage == _WORKGROUP and variable in used
            ),
            frozenset(_CAPABILITY_NAMES.get(n, str(n)) for (n,) in self.by_name["Capability"]),
            self.writable(used),
            self.version,
            frozenset(
                (_FLOAT_MODES[mode], operands[0])
                for target, mode, *operands in self.by_name["ExecutionMode"]
                if target == function and mode in _FLOAT_MODES
            ),
            frozenset(
                self.mma_shape(words)
                for words in self.by_name["CooperativeMatrixMulAddKHR"]
                if words[1] in used
            ),
            has_loops=bool(self.by_name["LoopMerge"]),
        )

    def mma_shape(self, words: tuple[int, ...]) -> MmaShape:
        (lhs, m, k), (rhs, _, n), (accumulator, _, _) = map(self.matrix, words[2:5])
        return MmaShape(m, n, k, lhs, rhs, accumulator)

    def matrix(self, value: int) -> tuple[str, int, int]:
        """Return a cooperative matrix's element type, rows and columns."""
        element, _, rows, columns, _ = self.types[self.matrix_types[value]][1]
        kind, (bits, *_) = self.types[element]
        name = f"{'f' if kind == 'TypeFloat' else 'i'}{bits}"
        return name, self.constants[rows], self.constants[columns]

    def writable(self, used: set[int]) -> frozenset[tuple[int, int]]:
        sets, bindings, read_only = map(self.decorated, ("DescriptorSet", "Binding", "NonWritable"))
        variables = (used & bindings.keys()) - read_only.keys()
        return frozenset((sets[variable][0], bindings[variable][0]) for variable in variables)

    def decorated(self, name: str) -> dict[int, tuple[int, ...]]:
        wanted = ENUMS["Decoration"][name]
        return {words[0]: words[2:] for words in self.by_name["Decorate"] if words[1] == wanted}

    def workgroup_size(self, function: int) -> tuple[int, int, int]:
        modes = self.by_name["ExecutionMode"] + self.by_name["ExecutionModeId"]
        for target, mode, *sizes in modes:
            if target == function and mode in (_LOCAL_SIZE, _LOCAL_SIZE_ID):
                x, y, z = sizes if mode == _LOCAL_SIZE else (self.constants[s] for s in sizes)
                return x, y, z
        raise KeyError(function)

    def used_by(self, function: int) -> set[int]:
        used: set[int] = set()
        pending = [function]
        while pending:
            found = self.mentions[pending.pop()] - used
            used |= found
            pending += found
        return used

    def size_of(self, type_id: int) -> int:
        match self.types[type_id]:
            case "TypePointer", (_, pointee):
                return self.size_of(pointee)
            case "TypeInt" | "TypeFloat", (bits, *_):
                return bits // 8
            case "TypeBool", _:
                return 4  # as the Vulkan specification counts it
            case "TypeVector", (element, count):
                return self.size_of(element) * count
            case "TypeArray", (element, length):
                return self.size_of(element) * self.constants[length]
            case "TypeStruct", members:
                return sum(map(self.size_of, members))
        raise KeyError(type_id)
