"""What a kernel needs of shared memory and stack, against what a target has."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from irscope.ir.skeleton.parsing import shaped_type
from irscope.support.origin import Origins, moved_to_site
from irscope.support.text import exact_bytes
from irscope.targets import Occupancy, Target, occupancy
from irscope.vm.debug_info import KernelInfo, LocalBuffer
from irscope.vm.executables import RegisterUsage


class ResourceUsage(Struct, frozen=True):
    """What one kernel takes, and may take. None is what the file does not tell."""

    kernel: str
    buffers: tuple[LocalBuffer, ...] = ()
    shared_memory_bytes: int | None = None
    shared_memory_limit: int | None = None
    stack_bytes: int | None = None
    stack_limit: int | None = None
    workgroup_size: tuple[int, int, int] | None = None
    register_usage: RegisterUsage | None = None
    why_spills_are_unknown: str | None = None
    """With how to learn them. None where they are known, or where nothing could tell."""
    uses_matrix_units: bool | None = None
    target: Target | None = None
    architecture: str | None = None
    """What a log calls a target that is not one of ours."""
    schedule: str = ""
    ir: str = ""
    origins: Origins = ()
    is_lower_bound: bool = False
    """The shared memory is that of the buffers alone, to which its compiler may yet add scratch."""
    stages_option: str | None = None
    """What its author sets to choose the number of pipeline stages, if they can."""

    @classmethod
    def of(cls, kernel: KernelInfo, target: Target | None) -> "ResourceUsage":
        return cls(
            kernel=kernel.name,
            buffers=kernel.buffers,
            shared_memory_bytes=total(kernel.buffers, "shared"),
            shared_memory_limit=kernel.shared_memory_limit,
            stack_bytes=total(kernel.buffers, "stack"),
            stack_limit=kernel.stack_limit,
            workgroup_size=kernel.workgroup_size,
            target=target,
            schedule=kernel.schedule,
            ir=kernel.ir,
            origins=kernel.origins,
        )

    @property
    def target_name(self) -> str | None:
        return self.target.name if self.target else self.architecture

    @property
    def shared_memory_over_limit(self) -> bool:
        needed, limit = self.shared_memory_bytes, self.shared_memory_limit
        return needed is not None and limit is not None and needed > limit

    @property
    def registers(self) -> int | None:
        return self.register_usage.registers if self.register_usage else None

    @property
    def spills(self) -> int | None:
        return self.register_usage.spills if self.register_usage else None

    @property
    def has_countable_registers(self) -> bool:
        """Whether it is for CUDA or HIP. With Vulkan, only the driver assigns registers."""
        if self.target:
            return self.target.backend in ("cuda", "hip")
        return (self.architecture or "").startswith(("sm_", "gfx"))

    @property
    def occupancy(self) -> Occupancy | None:
        """The occupancy on CUDA and HIP, which is an upper bound while `registers` is unknown."""
        if not self.target or not self.workgroup_size or self.shared_memory_bytes is None:
            return None
        x, y, z = self.workgroup_size
        used = self.register_usage or RegisterUsage(0)
        return occupancy(
            self.target,
            x * y * z,
            self.shared_memory_bytes,
            used.registers,
            scalar_registers=used.scalar_registers,
            subgroup_size=used.subgroup_size,
        )

    def at_site(self, site: Origins) -> "ResourceUsage":
        """Return it with the source lines of one launch; a shared kernel has only its first's."""
        if not site or not self.origins or site[0][:3] in (each[:3] for each in self.origins):
            return self
        buffers = tuple(
            replace(buffer, origins=moved_to_site(buffer.origins, self.origins, site))
            for buffer in self.buffers
        )
        return replace(self, origins=site, buffers=buffers)

    def against(self, target: Target) -> "ResourceUsage":
        """Return the same kernel under another target's limits.

        Its registers are left out where that target would assign them quite differently.
        """
        own = self.target or target
        is_alike = (own.backend, own.subgroup_size) == (target.backend, target.subgroup_size)
        return replace(
            self,
            target=target,
            shared_memory_limit=shared_memory_limit(target),
            stack_limit=target.max_stack_bytes,
            register_usage=self.register_usage if is_alike else None,
        )


def shared_memory_limit(target: Target | None) -> int | None:
    return target.max_shared_memory_bytes if target and target.is_gpu else None


def total(buffers: tuple[LocalBuffer, ...], space: Literal["shared", "stack"]) -> int | None:
    sizes = [buffer.bytes for buffer in buffers if buffer.space == space]
    return None if None in sizes else sum(size or 0 for size in sizes)


def items(buffers: Iterable[LocalBuffer], space: str) -> Iterator[str]:
    """Yield a line for each kind of buffer in that space."""
    lines = Counter(
        f"{each.type}: {itemise(each)}{_named(each.origins)}"
        for each in buffers
        if each.space == space
    )
    return (line + (f"; {times} of these" if times > 1 else "") for line, times in lines.items())


def _named(origins: Origins) -> str:
    """Return whose a buffer is, if its location has a name, as a variable of Triton's has."""
    if not (origins and origins[0].layer):
        return ""
    return f", for {origins[0].layer} at {PurePath(origins[0].file).name}:{origins[0].line}"


def itemise(buffer: LocalBuffer) -> str:
    """Explain a size, as `2x16x132 x 4 B = 16896 bytes (16.50 KiB), as 2 copies`."""
    shaped = shaped_type(buffer.type)
    if buffer.bytes is None:
        return "sized at run time"
    text = exact_bytes(buffer.bytes)
    if shaped is not None and not 1 < shaped.element.bits < 8:
        text = f"{'x'.join(map(str, shaped.shape)) or 1} x {shaped.element.bytes} B = {text}"
    if buffer.copies > 1:
        text += f", as {buffer.copies} copies"
    if buffer.padding_bytes:
        text += f", with {buffer.padding_bytes} B of padding"
    return text
