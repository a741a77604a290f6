"""Which dialects a log is in, and how far its compile got."""

import re

from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.dialects.functions import functions
from irscope.importers.snapshots import distinct_snapshots, once_per_compile

_KNOWN = frozenset(
    """
    affine amdgpu arith arm_neon arm_sme arm_sve bufferization builtin cf check chlo complex emitc
    flow func gpu hal hal_inline hal_loader index io_parameters linalg llvm math memref mhlo
    ml_program nvgpu nvvm pcf pdl pdl_interp ptx quant rocdl scf sdy shape spirv spv stablehlo std
    stream tensor tm_tensor torch torch_c tosa transform ub util vector vhlo vm vmvx x86vector
    """.split()  # noqa: SIM905
)
"""With IREE's `iree_*`: those that the rules read, or that are lowered to or from them."""
_READ_FUNCTIONS = ("func", "util", "gpu", "flow", "vm")
_OP = re.compile(r'^ *(?:%[^=\n]*= )?"?([a-z]\w*)\.[a-z_][\w.]*[ "(<\n]', re.MULTILINE)
_IREE = re.compile(r"\b(?:util\.func|iree\.abi|hal\.executable|hal\.buffer_view|stream\.cmd)\b")
_FINAL = re.compile(r"\bvm\.\w")
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_SAMPLES = 4
_SAMPLE_LENGTH = 1 << 20


@once_per_compile
def _samples(capture: Capture) -> list[str]:
    """Return the start of a few snapshots, spread from the first to the last."""
    snapshots = distinct_snapshots(capture) if capture.program.kind == "pass-log" else []
    chosen = [*snapshots[:: len(snapshots) // _SAMPLES + 1], *snapshots[-1:]]
    return [capture.snapshot_text(each.index)[:_SAMPLE_LENGTH] for each in dict.fromkeys(chosen)]


@once_per_compile
def unread_dialects(capture: Capture) -> list[str]:
    used = {dialect for text in _samples(capture) for dialect in _OP.findall(text)}
    return sorted(name for name in used - _KNOWN if not name.startswith("iree_"))


def is_readable(capture: Capture) -> bool:
    """Return False for a log of another compiler, whose very functions are of its own dialect."""
    found = (function for text in _samples(capture) for function in functions(text))
    return not unread_dialects(capture) or any(each.dialect in _READ_FUNCTIONS for each in found)


def stops_early(capture: Capture) -> bool:
    """Return whether a log ends within a dump or, if it is IREE's, before the `vm` dialect."""
    if not (count := capture.count(Snapshot)):
        return False
    last = capture.snapshot_text(count)
    code = _STRING.sub("", last)
    if not code.strip() or code.count("{") > code.count("}"):
        return True
    return any(map(_IREE.search, _samples(capture))) and not _FINAL.search(last)
