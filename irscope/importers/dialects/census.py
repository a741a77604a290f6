"""Which dialects a log is in, and how far its compile got."""

import re
from collections import Counter

from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.dialects.functions import functions
from irscope.importers.formats.pipelines import is_cut, is_final
from irscope.importers.snapshots import distinct_snapshots, once_per_compile
from irscope.ir.other_dialects import IREE_DIALECTS, dialects_in
from irscope.ir.skeleton.languages import Language

_KNOWN = IREE_DIALECTS | {"index", "mhlo", "ptx", "sdy", "spv", "std", "x86vector"}
"""With IREE's `iree_*`: those that the rules read, or that are lowered to or from them."""
_READ_FUNCTIONS = ("func", "util", "gpu", "flow", "vm")
_IREE = re.compile(r"\b(?:util\.func|iree\.abi|hal\.executable|hal\.buffer_view|stream\.cmd)\b")
_OP = re.compile(r'^ *(?:%[^=\n]*= )?"?([a-z]\w*\.[\w.]+)', re.MULTILINE)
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
    used = {dialect for text in _samples(capture) for dialect in dialects_in(text)}
    return sorted(name for name in used - _KNOWN if not name.startswith("iree_"))


def other_languages(capture: Capture) -> list[Language]:
    """Return the languages of the snapshots that are not MLIR."""
    sql = "SELECT 1 FROM snapshots WHERE scope GLOB ? LIMIT 1"
    return [language for language in Language if capture.query(sql, f"{language}/*")]


def is_readable(capture: Capture) -> bool:
    """Return False for a log of another compiler, whose very functions are of its own dialect."""
    if capture.program.read_only or (other_languages(capture) and not _samples(capture)):
        return False
    found = (function for text in _samples(capture) for function in functions(text))
    return not unread_dialects(capture) or any(each.dialect in _READ_FUNCTIONS for each in found)


def stops_early(capture: Capture) -> bool:
    """Return whether a log ends within a dump or, if it is IREE's, before the `vm` dialect."""
    count = capture.count(Snapshot)
    if not count or capture.program.read_only:
        return False
    last = capture.snapshot_text(count)
    if is_cut(last):
        return True
    if capture.snapshot(count).language is not Language.MLIR:
        return any(map(_IREE.search, _samples(capture)))
    return any(map(_IREE.search, _samples(capture))) and not is_final(last)


def op_counts(text: str) -> Counter[str]:
    return Counter(_OP.findall(text))
