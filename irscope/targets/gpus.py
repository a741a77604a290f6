"""The GPUs that can be compiled for without being present."""

from msgspec.structs import replace

from irscope.targets.target import KIB, Multiprocessor, Target

MAX_LAVAPIPE_ITERATIONS = 65535
"""lavapipe ends a thread's loops, without a word, after this many iterations in all."""


def _cuda(capability: int, *, shared_kib: int, subgroups: int, workgroups: int) -> Target:
    """Return a target from one column of "Technical Specifications per Compute Capability" in the
    CUDA guide.
    """
    since_ampere = capability >= 80
    reserved = KIB if since_ampere else 0
    matrix_types = {"f16": 70, "i8": 72, "bf16": 80, "tf32": 80, "f64": 80}
    return Target(
        name=f"sm_{capability}",
        backend="cuda",
        architecture=f"sm_{capability}",
        default_shared_memory_bytes=48 * KIB,
        max_shared_memory_bytes=shared_kib * KIB - reserved,
        max_workgroup_threads=1024,
        max_workgroup_size=(1024, 1024, 64),
        max_workgroup_count=(2**31 - 1, 65535, 65535),
        subgroup_size=32,
        max_thread_registers=255,
        binding_alignment=16,
        # Pointers and constants share 4 KiB of kernel parameters; each kind gets half.
        max_bindings=256,
        max_constant_words=512,
        matrix_types=tuple(name for name, since in matrix_types.items() if capability >= since),
        has_warpgroup_matrices=capability == 90,
        multiprocessor=Multiprocessor(
            max_subgroups=subgroups,
            max_workgroups=workgroups,
            shared_memory_bytes=shared_kib * KIB,
            reserved_shared_memory_bytes=reserved,
            shared_memory_granule=128 if since_ampere else 256,
        ),
    )


def _hip(
    name: str, unit: Multiprocessor, *, shared_kib: int, wave: int, matrix_types: tuple[str, ...]
) -> Target:
    """Return one of AMD's GPUs, for which only IREE compiles."""
    return Target(
        name=name,
        backend="hip",
        architecture=name,
        default_shared_memory_bytes=shared_kib * KIB,
        max_shared_memory_bytes=shared_kib * KIB,
        max_workgroup_threads=1024,
        max_workgroup_size=(1024, 1024, 1024),
        max_workgroup_count=(2**31 - 1,) * 3,
        subgroup_size=wave,
        max_thread_registers=512 if wave == 64 else 256,
        binding_alignment=16,
        max_bindings=256,
        max_constant_words=512,
        matrix_types=matrix_types,
        multiprocessor=unit,
    )


# The sizes are those of ROCm's "GPU hardware specifications", and the granules are LLVM's.
_CDNA2_UNIT = Multiprocessor(
    max_subgroups=32,
    max_workgroups=32,
    shared_memory_bytes=64 * KIB,
    reserved_shared_memory_bytes=0,
    shared_memory_granule=512,
    registers=128 * KIB,
    register_granule=8 * 64,
    scalar_registers=3200,
)
_CDNA4_UNIT = replace(_CDNA2_UNIT, shared_memory_bytes=160 * KIB, shared_memory_granule=1280)
_RDNA3_UNIT = Multiprocessor(
    max_subgroups=64,
    max_workgroups=64,
    shared_memory_bytes=128 * KIB,
    reserved_shared_memory_bytes=0,
    shared_memory_granule=512,
    registers=192 * KIB,
    register_granule=24 * 32,
)
_RDNA_TYPES = ("f16", "bf16", "i8")
_CDNA_TYPES = (*_RDNA_TYPES, "f32", "f64")

# The "Required Limits" of the Vulkan specification, and no optional feature. Two things are the
# Roadmap 2022 profile's: the number of bindings, where the specification asks only for 4, and that
# a kernel can ask for NaN, infinity and the sign of zero to be kept.
_VULKAN_BASELINE = Target(
    name="vulkan-baseline",
    backend="vulkan",
    default_shared_memory_bytes=16 * KIB,
    max_shared_memory_bytes=16 * KIB,
    max_workgroup_threads=128,
    max_workgroup_size=(128, 128, 64),
    max_workgroup_count=(65535, 65535, 65535),
    max_allocation_bytes=2**30,
    max_binding_bytes=2**27,
    binding_alignment=256,
    max_bindings=30,
    max_constant_words=32,
    has_i64=False,
    has_f64=False,
    has_f16=False,
    has_i16=False,
    has_i8=False,
    has_16bit_storage=False,
    has_8bit_storage=False,
)

_RDNA2 = Target(
    name="rdna2",
    backend="vulkan",
    default_shared_memory_bytes=64 * KIB,
    max_shared_memory_bytes=64 * KIB,
    max_workgroup_threads=1024,
    max_workgroup_size=(1024, 1024, 1024),
    max_workgroup_count=(65535, 65535, 65535),
    subgroup_size=64,
    max_thread_registers=256,
    # Where AMD's drivers and Mesa's differ, the lower figure.
    max_allocation_bytes=2**31,
    max_binding_bytes=2**31,
    binding_alignment=16,
    max_bindings=64,
    max_constant_words=32,
)

_AMPERE = Target(
    name="ampere",
    backend="vulkan",
    default_shared_memory_bytes=48 * KIB,
    max_shared_memory_bytes=48 * KIB,
    max_workgroup_threads=1024,
    max_workgroup_size=(1024, 1024, 64),
    max_workgroup_count=(2**31 - 1, 65535, 65535),
    subgroup_size=32,
    max_thread_registers=255,
    max_allocation_bytes=2**32 - 2**21,
    max_binding_bytes=2**32 - 2**21,
    binding_alignment=16,
    max_bindings=64,
    max_constant_words=64,
    matrix_types=("f16", "i8"),
)

GPU_TARGETS = {
    target.name: target
    for target in (
        _cuda(70, shared_kib=96, subgroups=64, workgroups=32),
        _cuda(72, shared_kib=96, subgroups=64, workgroups=32),
        _cuda(75, shared_kib=64, subgroups=32, workgroups=16),
        _cuda(80, shared_kib=164, subgroups=64, workgroups=32),
        _cuda(86, shared_kib=100, subgroups=48, workgroups=16),
        _cuda(87, shared_kib=164, subgroups=48, workgroups=16),
        _cuda(89, shared_kib=100, subgroups=48, workgroups=24),
        _cuda(90, shared_kib=228, subgroups=64, workgroups=32),
        _cuda(100, shared_kib=228, subgroups=64, workgroups=32),
        # The tuning guide says 128 KiB and 32, but CUDA's own cuda_occupancy.h has these.
        _cuda(120, shared_kib=100, subgroups=48, workgroups=24),
        _hip("gfx90a", _CDNA2_UNIT, shared_kib=64, wave=64, matrix_types=_CDNA_TYPES),
        _hip("gfx942", _CDNA2_UNIT, shared_kib=64, wave=64, matrix_types=_CDNA_TYPES),
        _hip("gfx950", _CDNA4_UNIT, shared_kib=160, wave=64, matrix_types=_CDNA_TYPES),
        _hip("gfx1100", _RDNA3_UNIT, shared_kib=64, wave=32, matrix_types=_RDNA_TYPES),
        _hip("gfx1201", _RDNA3_UNIT, shared_kib=64, wave=32, matrix_types=_RDNA_TYPES),
        _RDNA2,
        replace(_RDNA2, name="rdna3", matrix_types=("f16", "i8")),
        _AMPERE,
        _VULKAN_BASELINE,
    )
}


def is_portable(target: Target) -> bool:
    """Return whether it is a named Vulkan target, whose modules are often debugged elsewhere."""
    return target.backend == "vulkan" and target.name in GPU_TARGETS
