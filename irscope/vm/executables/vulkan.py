"""Read and write Vulkan executables: SPIR-V, and the layout that each entry point expects."""

from collections.abc import Sequence

from msgspec import Struct

from irscope.vm.executables import Export, spirv
from irscope.vm.executables.gpu_wrapper import Source, debug_fields, pick, read_source, unwrap, wrap
from irscope.vm.flatbuffer import Fields, Inline, Table, Vector
from irscope.vm.status import MalformedModule

FORMAT = "vulkan-spirv-fb"
ADDRESS_FORMAT = "vulkan-spirv-bda-v1"
MAGIC = b"VKE1"

ADDRESS_ROOT_BYTES = 32
"""Under `ADDRESS_FORMAT`, the push constants that come before the dispatch's own."""

_STORAGE_BUFFER = 7
_COMPUTE_STAGE = 32


class VulkanKernel(Struct, frozen=True):
    name: str
    code: bytes
    """SPIR-V. Kernels may share one module."""
    constant_count: int
    sets: tuple[tuple[int, ...], ...]
    """The binding numbers of each descriptor set. A dispatch's bindings fill them in order."""
    subgroup_size: int | None = None
    """The size that the code relies on."""
    source: Source | None = None
    address_count: int | None = None
    """Under `ADDRESS_FORMAT`, the number of bindings, which come in a table and not in sets."""

    @property
    def binding_count(self) -> int:
        return self.address_count or sum(map(len, self.sets))

    @property
    def push_constant_bytes(self) -> int:
        root = 0 if self.address_count is None else ADDRESS_ROOT_BYTES
        return root + 4 * self.constant_count


def read(data: memoryview) -> tuple[VulkanKernel, ...]:
    root = unwrap(data, MAGIC)
    shaders = [bytes(shader.blob(0, 4)) for shader in root.tables(3)]
    sets = [_read_set(layout) for layout in root.tables(1)]
    layouts = root.tables(2)
    kernels = []
    for pipeline in root.tables(0):
        layout = pick(layouts, pipeline.scalar(2, "I"), "pipeline layout")
        pushed = max((offset + size for _, offset, size in layout.structs(1, "III")), default=0)
        addresses = pipeline.table(6)
        kernels.append(
            VulkanKernel(
                name=pipeline.string(1),
                code=pick(shaders, pipeline.scalar(0, "I"), "shader"),
                constant_count=addresses.scalar(4, "I") if addresses else pushed // 4,
                sets=tuple(pick(sets, index, "set layout") for index in layout.scalars(0, "I")),
                subgroup_size=pipeline.scalar(3, "I") or None,
                source=read_source(pipeline.table(4)),
                address_count=addresses.scalar(6, "I") if addresses else None,
            )
        )
    return tuple(kernels)


def write(kernels: Sequence[VulkanKernel], *, header: bool = True) -> bytes:
    """Return an executable of `FORMAT`."""
    shaders = list(dict.fromkeys(kernel.code for kernel in kernels))
    sets = list(dict.fromkeys(numbers for kernel in kernels for numbers in kernel.sets))
    layouts = list(dict.fromkeys((kernel.sets, kernel.constant_count) for kernel in kernels))
    pipelines: list[Fields] = [
        {
            0: Inline("I", shaders.index(kernel.code)),
            1: kernel.name,
            2: Inline("I", layouts.index((kernel.sets, kernel.constant_count))),
            3: Inline("I", kernel.subgroup_size or 0),
            4: debug_fields(kernel.name, kernel.source),
        }
        for kernel in kernels
    ]
    pipeline_layouts: list[Fields] = [
        {
            0: Vector.of("I", [sets.index(numbers) for numbers in used]),
            1: Vector.of("III", [(_COMPUTE_STAGE, 0, 4 * constants)] if constants else []),
        }
        for used, constants in layouts
    ]
    set_layouts: list[Fields] = [{0: list(map(_binding_fields, numbers))} for numbers in sets]
    modules: list[Fields] = [{0: Vector(code, 4)} for code in shaders]
    root: Fields = {0: pipelines, 1: set_layouts, 2: pipeline_layouts, 3: modules}
    return wrap(root, MAGIC, header=header)


def exports(data: memoryview) -> tuple[Export, ...]:
    return tuple(map(_export, read(data)))


def listing(data: memoryview, name: str) -> str:
    """Return the SPIR-V that holds the kernel called `name`, as text."""
    return spirv.listing(next(kernel.code for kernel in read(data) if kernel.name == name))


def _export(kernel: VulkanKernel) -> Export:
    declared = spirv.reflect(kernel.code, kernel.name)
    places = [(index, number) for index, numbers in enumerate(kernel.sets) for number in numbers]
    return Export(
        kernel.name,
        declared.workgroup_size,
        declared.shared_memory_bytes,
        kernel.constant_count,
        kernel.binding_count,
        tuple(place not in declared.writable for place in places) or None,
        kernel.source,
    )


def _read_set(layout: Table) -> tuple[int, ...]:
    bindings = layout.tables(0)
    if any((item.scalar(1, "I"), item.scalar(2, "I")) != (_STORAGE_BUFFER, 1) for item in bindings):
        raise MalformedModule("a Vulkan executable binds something other than storage buffers")
    return tuple(binding.scalar(0, "I") for binding in bindings)


def _binding_fields(number: int) -> Fields:
    values = (number, _STORAGE_BUFFER, 1, _COMPUTE_STAGE)
    return {slot: Inline("I", value) for slot, value in enumerate(values)}
