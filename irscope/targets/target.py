"""The record that tells the compiler, the devices and the analyses what hardware allows."""

from typing import Literal

from msgspec import Struct

KIB = 1024
Backend = Literal["cpu", "cuda", "hip", "vulkan"]


class Multiprocessor(Struct, frozen=True):
    """What the workgroups resident on one multiprocessor share.

    On AMD's GPUs that is a compute unit (CDNA), or a workgroup processor of two (RDNA).
    """

    max_subgroups: int
    max_workgroups: int
    shared_memory_bytes: int
    reserved_shared_memory_bytes: int
    """What the driver takes for itself from each workgroup."""
    shared_memory_granule: int
    registers: int = 64 * KIB
    register_granule: int = 256
    """A subgroup's registers, over all its lanes, come in multiples of this."""
    scalar_registers: int | None = None
    """Given only where they can run out."""


class Target(Struct, frozen=True, kw_only=True):
    """Limits and features. A limit that is `None` is unknown, or set by free memory alone."""

    name: str
    backend: Backend

    default_shared_memory_bytes: int = 0
    """What a workgroup gets without asking; only CUDA gives more on request."""
    max_shared_memory_bytes: int = 0
    max_workgroup_threads: int = 1
    max_workgroup_size: tuple[int, int, int] = (1, 1, 1)
    max_workgroup_count: tuple[int, int, int]
    subgroup_size: int = 1
    """1 where kernels may not rely on subgroup operations."""
    max_thread_registers: int | None = None
    max_stack_bytes: int = 32 * KIB

    memory_bytes: int | None = None
    """Known only for a target read from a device."""
    max_allocation_bytes: int | None = None
    max_binding_bytes: int | None = None
    binding_alignment: int = 64
    """The offset of a binding within its buffer must be a multiple of this."""
    max_bindings: int
    max_constant_words: int

    has_i64: bool = True
    has_f64: bool = True
    has_f16: bool = True
    has_i16: bool = True
    has_i8: bool = True
    has_16bit_storage: bool = True
    has_8bit_storage: bool = True
    keeps_special_floats: bool = True
    """A kernel can forbid the driver to optimize NaN, infinity and the sign of zero away."""
    keeps_special_doubles: bool = True
    """The same for `f64`."""
    matrix_types: tuple[str, ...] = ()
    """The input types that the matrix units multiply."""
    has_warpgroup_matrices: bool = False
    """Hopper's `wgmma`. A kernel that uses it runs on no other GPU, not even a later one."""

    architecture: str = ""
    """LLVM's name for the processor: `znver3`, `sm_90`. Empty for Vulkan."""
    multiprocessor: Multiprocessor | None = None
    multiprocessor_count: int = 128
    """Only a CUDA device tells it. Otherwise kernels are planned to fill a large GPU."""
    is_software: bool = False
    """A Vulkan driver that runs on the CPU, and takes seconds to compile an unrolled kernel."""

    machine: str = ""
    """For CPUs, the first part of the triple: `x86_64` or `aarch64`."""
    features: str = ""
    """For CPUs, LLVM's feature string; empty where `architecture` implies it."""
    vector_bits: int = 128
    vector_registers: int = 16
    has_fma: bool = True
    cache_bytes: tuple[int, ...] = ()
    """For CPUs, the data caches from the nearest outwards; empty if unknown."""

    @property
    def is_gpu(self) -> bool:
        return self.backend != "cpu"

    @property
    def compute_capability(self) -> int:
        """90 for `sm_90`, and 0 off CUDA. Names do not sort, since `sm_100` is after `sm_90`."""
        return int(self.architecture.removeprefix("sm_")) if self.backend == "cuda" else 0
