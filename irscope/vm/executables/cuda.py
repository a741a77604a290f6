"""Read and write `cuda-nvptx-fb` executables: PTX, and how to launch each kernel in it."""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from irscope.vm.executables import Export
from irscope.vm.executables.gpu_wrapper import Source, debug_fields, pick, read_source, unwrap, wrap
from irscope.vm.flatbuffer import Fields, Inline, Table, Vector
from irscope.vm.status import MalformedModule

FORMAT = "cuda-nvptx-fb"
MAGIC = b"CDA1"
_READ_ONLY = 1
_ENTRY = re.compile(rb"^(?:\.visible |\.weak )?\.entry ([\w$]+)", re.MULTILINE)
_BRACE = re.compile(rb"[{}]")
_MATRIX_INSTRUCTION = re.compile(rb"\b(?:mma\.s(?:ync|p)|wg?mma\.mma|tcgen05\.mma)")


class CudaKernel(Struct, frozen=True):
    """Its parameters are a pointer for each binding, then a 32-bit word for each constant."""

    name: str
    image: bytes
    """PTX, or a cubin if IREE ran `ptxas`. Kernels may share one."""
    workgroup_size: tuple[int, int, int]
    shared_memory_bytes: int
    """Dynamic shared memory, which the launch provides."""
    constant_count: int
    read_only: tuple[bool, ...]
    """Whether the kernel only reads each binding."""
    source: Source | None = None

    @property
    def architecture(self) -> str | None:
        """The GPU that its PTX names, such as `sm_90a`. A cubin names none."""
        named = re.search(rb"^\.target (sm_\w+)", self.image, re.MULTILINE)
        return named[1].decode() if named else None

    def own_ptx(self) -> bytes | None:
        """Return its PTX without the other kernels that share it, or None for a cubin."""
        if self.image.startswith(b"\x7fELF"):
            return None
        pieces = _pieces(self.image)
        return b"".join(text for name, text in pieces if name in (None, self.name))


def read(data: memoryview) -> tuple[CudaKernel, ...]:
    root = unwrap(data, MAGIC)
    images = [bytes(module.blob(0)) for module in root.tables(1)]
    return tuple(_read_kernel(export, images) for export in root.tables(0))


def write(kernels: Sequence[CudaKernel], *, header: bool = True) -> bytes:
    images = list(dict.fromkeys(kernel.image for kernel in kernels))
    entries: list[Fields] = [
        {
            0: Inline("I", images.index(kernel.image)),
            1: kernel.name,
            2: Inline("III", *kernel.workgroup_size),
            3: Inline("I", kernel.shared_memory_bytes),
            4: Inline("I", kernel.constant_count),
            5: Vector.of("Q", [_READ_ONLY * flag for flag in kernel.read_only]),
            6: debug_fields(kernel.name, kernel.source),
            7: kernel.name,
        }
        for kernel in kernels
    ]
    modules: list[Fields] = [{0: image.decode()} for image in images]
    return wrap({0: entries, 1: modules}, MAGIC, header=header)


def exports(data: memoryview) -> tuple[Export, ...]:
    return tuple(
        Export(
            kernel.name,
            kernel.workgroup_size,
            kernel.shared_memory_bytes,
            kernel.constant_count,
            len(kernel.read_only),
            kernel.read_only,
            kernel.source,
        )
        for kernel in read(data)
    )


def listing(data: memoryview, name: str) -> str:
    """Return the PTX that holds the kernel called `name`."""
    image = next(kernel.image for kernel in read(data) if kernel.name == name)
    if image.startswith(b"\x7fELF"):
        return f"// {name} is stored as a cubin of {len(image)} bytes, which nvdisasm can list.\n"
    return image.decode(errors="replace")


def has_matrix_instructions(ptx: bytes) -> bool:
    return _MATRIX_INSTRUCTION.search(ptx) is not None


@lru_cache(maxsize=1)  # the kernels of one image are asked about one after another
def _pieces(ptx: bytes) -> list[tuple[str | None, bytes]]:
    """Return PTX cut into its kernels, each with its name, and the text between them."""
    pieces: list[tuple[str | None, bytes]] = []
    end = 0
    while entry := _ENTRY.search(ptx, end):
        pieces.append((None, ptx[end : entry.start()]))
        end = _end_of_body(ptx, entry.end())
        pieces.append((entry[1].decode(), ptx[entry.start() : end]))
    return [*pieces, (None, ptx[end:])]


def _end_of_body(ptx: bytes, start: int) -> int:
    depth = 0
    for brace in _BRACE.finditer(ptx, start):
        depth += 1 if brace[0] == b"{" else -1
        if depth == 0:
            return brace.end()
    return len(ptx)


def _read_kernel(export: Table, images: Sequence[bytes]) -> CudaKernel:
    size = export.struct(2, "III")
    if size is None:
        raise MalformedModule(f"the CUDA kernel {export.string(1)!r} has no block size")
    return CudaKernel(
        name=export.string(1),
        image=pick(images, export.scalar(0, "I"), "PTX module"),
        workgroup_size=(size[0], size[1], size[2]),
        shared_memory_bytes=export.scalar(3, "I"),
        constant_count=export.scalar(4, "I"),
        read_only=tuple(bool(flags & _READ_ONLY) for flags in export.scalars(5, "Q")),
        source=read_source(export.table(6)),
    )
