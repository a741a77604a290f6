"""Whether a GPU kernel's IR uses the matrix units, in IREE's dialects, Triton's or ours."""

import re

_MATRIX_OP = re.compile(
    r"\b(?:amdgpu\.\w*(?:mfma|wmma)|(?:rocdl|llvm\.amdgcn)\.(?:s?mfma|s?wmma)"
    r"|nvgpu\.(?:warpgroup\.)?mma|nvvm\.(?:wg?mma\.mma|mma\.s|tcgen05\.mma)"
    r"|gpu\.subgroup_mma_compute|spirv\.\w+\.CooperativeMatrixMulAdd"
    r"|iree_gpu\.multi_mma|iree_codegen\.inner_tiled|mma_kind = "
    r"|(?:ttng|triton_nvidia_gpu)\.(?:warp_group_dot|tc_gen5_mma)|tt\.dot\w* .*#mma)"
)
_UNDECIDED = re.compile(
    r"\b(?:linalg\.(?!yield|index)|iree_linalg_ext\.|vector\.contract|tt\.dot|ukernel|func\.call)"
)
"""Ops that a later pass may yet give to the matrix units, and calls of code that is not shown."""


def uses_matrix_units(ir: str) -> bool | None:
    """Return whether a kernel's IR multiplies on matrix units, or None if that is undecided."""
    if _MATRIX_OP.search(ir):
        return True
    return None if not ir or _UNDECIDED.search(ir) else False
