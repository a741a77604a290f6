"""A smaller tile that would fit a kernel into shared memory."""

from irscope.importers.facts import Tile
from irscope.importers.resource_usage import ResourceUsage
from irscope.ir.skeleton.parsing import shaped_type
from irscope.vm.debug_info import LocalBuffer

MAX_PADDING = 16


def fitting_tile(usage: ResourceUsage, tile: Tile | None) -> str:
    """Return advice, found by halving the reduction tile until the buffers that it sizes fit."""
    needed, limit = usage.shared_memory_bytes or 0, usage.shared_memory_limit or 0
    if usage.stages_option and (fewer := _stages_to_drop(usage)):
        stages, estimate = fewer
        return (
            f"lower {usage.stages_option} by {stages}, which leaves about {estimate} bytes, "
            "or use smaller blocks"
        )
    if tile and (depth := tile.reduction):
        scaling = sum(buffer.bytes or 0 for buffer in usage.buffers if _spans(buffer, depth))
        smaller = depth
        while scaling and (smaller := smaller // 2) > 0:
            if (estimate := needed - scaling + scaling * smaller // depth) <= limit:
                return (
                    f"a reduction tile of {smaller} in place of {depth} would fit: "
                    f"about {estimate} bytes"
                )
    return f"shrink the tile until its buffers take at most {limit * 100 // needed}% of this"


def _stages_to_drop(usage: ResourceUsage) -> tuple[int, int] | None:
    """Return how many pipeline stages must go for the kernel to fit, and what it then needs."""
    staged = [buffer for buffer in usage.buffers if buffer.copies > 1]
    per_stage = sum((buffer.bytes or 0) // buffer.copies for buffer in staged)
    if not per_stage:
        return None
    needed = usage.shared_memory_bytes or 0
    stages = -(-(needed - (usage.shared_memory_limit or 0)) // per_stage)
    if stages >= min(buffer.copies for buffer in staged):
        return None
    return stages, needed - stages * per_stage


def _spans(buffer: LocalBuffer, depth: int) -> bool:
    """Return whether a shared buffer has an axis as long as the reduction tile, or a padded one."""
    type = shaped_type(buffer.type) if buffer.space == "shared" else None
    return type is not None and any(n and 0 <= n - depth <= MAX_PADDING for n in type.shape)
