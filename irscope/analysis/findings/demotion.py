"""Constants that another compiler's narrowing changed. Ours says so itself, in a remark."""

from collections.abc import Iterator
from itertools import islice

from irscope.analysis.findings import needs
from irscope.analysis.findings.finding import Finding, rule
from irscope.capture.reader import Capture
from irscope.importers.dialects.constants import narrowings
from irscope.importers.facts import Narrowing
from irscope.ir.types import F64, INDEX

MAX_FINDINGS = 20
MAX_USES = 2


@rule("lossy-demotion", subject="narrowed constants", needs=needs.passes)
def lossy_demotion(capture: Capture) -> Iterator[Finding]:
    """Report each constant that a pass narrowed to a type that cannot hold it."""
    if capture.program.compiler != "irscope":
        yield from map(_finding, islice(filter(_is_lossy, narrowings(capture)), MAX_FINDINGS))


def _is_lossy(narrowing: Narrowing) -> bool:
    """Return False for a number that 32 bits still hold, since all its uses are unsigned."""
    return not 0 < narrowing.wide < 1 << 32 or any(use.is_signed for use in narrowing.uses)


def _finding(narrowing: Narrowing) -> Finding:
    if isinstance(narrowing.wide, float):
        how = "it is beyond the range of f32"
    else:
        how = f"only the low 32 bits of 0x{narrowing.wide % (1 << 64):016X} were kept"
    evidence = [how, f"before: {narrowing.text_before}", f"after:  {narrowing.text_after}"]
    signed = [use for use in narrowing.uses if use.is_signed]
    for use in (signed or narrowing.uses)[:MAX_USES]:
        place = f" at {use.origins[0]}" if use.origins else ""
        reads = "reads it as signed" if use.is_signed else "uses it"
        evidence.append(f"{use.op}{place} {reads}: {use.text}")
    flag = "--iree-input-demote-i64-to-i32=false"
    if narrowing.type is INDEX:
        flag = "--iree-vm-target-index-bits=64"
    elif narrowing.type is F64:
        flag = "--iree-input-demote-f64-to-f32=false"
    return Finding(
        "lossy-demotion",
        "error" if signed or narrowing.type is INDEX else "warning",
        f"narrowing turned the constant {narrowing.wide} into {narrowing.narrow}",
        tuple(evidence),
        f"turn the narrowing off (in IREE, `{flag}`), or use a constant that fits in 32 bits",
        narrowing.origins,
        narrowing.made_by.name if narrowing.made_by else None,
        snapshot=narrowing.snapshot.index,
        line=narrowing.line,
    )
