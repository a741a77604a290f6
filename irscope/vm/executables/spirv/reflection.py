"""What an entry point needs of a device. A Vulkan executable says this only in its SPIR-V."""

from collections import defaultdict
from functools import lru_cache

from irscope.frozen import frozen
from irscope.vm.executables.spirv.decode import instructions, split_text
from irscope.vm.executables.spirv.grammar import ENUMS, OPERAND_KINDS
from irscope.vm.status import MalformedModule

_CAPABILITY_NAMES = {number: name for name, number in ENUMS["Capability"].items()}
_WORKGROUP = ENUMS["StorageClass"]["Workgroup"]
_LOCAL_SIZE, _LOCAL_SIZE_ID = (ENUMS["ExecutionMode"][n] for n in ("LocalSize", "LocalSizeId"))
_POINTER_USERS = {"AccessChain", "InBoundsAccessChain", "Load", "Store", "CopyObject"} | {
    name for name in OPERAND_KINDS if name.startswith(("Atomic", "CooperativeMatrix"))
}


@frozen()
class Reflection:
    workgroup_size: tuple[int, int, int]
    shared_memory_bytes: int
    """The sizes of the `Workgroup` variables that the entry point uses, added up."""
    capabilities: frozenset[str]
    writable: frozenset[tuple[int, int]]
    """The set and binding numbers of the buffers that are not declared `NonWritable`."""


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
        function = 0
        for name, words in instructions(code):
            self.by_name[name].append(words)
            if name.startswith("Type"):
                self.types[words[0]] = (name, words[1:])
            elif name == "Function":
                function = words[1]
            elif name in _POINTER_USERS:
                self.mentions[function].add(words[2 if "result" in OPERAND_KINDS[name] else 0])
            elif name == "FunctionCall":
                self.mentions[function].update(words[2:])
        scalars = self.by_name["Constant"] + self.by_name["SpecConstant"]
        self.constants = {words[1]: words[2] for words in scalars}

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
        )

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
