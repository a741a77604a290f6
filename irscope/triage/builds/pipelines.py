"""Aligns what two compiles did to a kernel, and finds the pass since which they differ."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import zip_longest

from rapidfuzz.distance import Indel

from irscope.capture.reader import Capture
from irscope.capture.records import Snapshot
from irscope.importers.dialects.kernel_history import Stage, kernel_history
from irscope.ir.skeleton.diff import fingerprint
from irscope.triage.builds.matching import lines_between, our_lines
from irscope.triage.builds.results import AlignedPass, Cause, KernelPair

_Pair = tuple[int | None, int | None]


def cause_of(pair: KernelPair, ours: Capture | None, theirs: Capture | None) -> Cause:
    """Return the two pipelines as they concern a pair of kernels, or why they cannot be aligned."""
    if not (ours and theirs and ours.count(Snapshot) and theirs.count(Snapshot)):
        return Cause(pair, why_no_passes="a side has no passes; give its MLIR or a capture of that")
    if ours.program.compiler != theirs.program.compiler:
        return Cause(pair, why_no_passes="the two compilers have no pass in common")
    lines = lines_between(ours, theirs)
    mine = {*our_lines(pair.ours.origins, None), *our_lines(pair.theirs.origins, lines)}
    others = mine if lines is None else {other for other, own in lines.items() if own in mine}
    histories = [
        kernel_history(ours, next(iter(pair.ours.names), None), mine),
        kernel_history(theirs, next(iter(pair.theirs.names), None), others),
    ]
    if not all(histories):
        return Cause(pair, why_no_passes="a side's dumps show neither the kernel nor its ops")
    cause = Cause(pair, aligned(*histories))
    if cause.first is None and max(len(pair.ours.names), len(pair.theirs.names)) > 1:
        # The slowest kernels are the same, so it is the ops around them that differ.
        early = [[each for each in side if not each.is_outlined] for side in histories]
        return Cause(pair, aligned(*early)) if all(early) else cause
    return cause


def aligned(ours: Sequence[Stage], theirs: Sequence[Stage]) -> list[AlignedPass]:
    """Return the passes that changed the kernel on either side.

    Two pipelines often part and meet again, as when one canonicalizes sooner. So the difference
    that matters begins after the last IR that both had.
    """
    digest = cache(fingerprint)
    mine, others = ([digest(tuple(each.lines)) for each in side] for side in (ours, theirs))
    shared = next((each for each in reversed(mine) if each in others), None)
    split = [0 if shared is None else _reached(side, shared) + 1 for side in (mine, others)]
    before = _paired(ours, theirs, range(split[0]), range(split[1]))
    after = _paired(ours, theirs, range(split[0], len(ours)), range(split[1], len(theirs)))
    rows: list[AlignedPass] = []
    here = there = 0
    for i, j in (*before, *after):
        changes, other_changes = _changes(mine, i), _changes(others, j)
        here = here if i is None else i
        there = there if j is None else j
        if changes or other_changes:
            rows.append(
                AlignedPass(
                    name=ours[here].pass_name if changes else None,
                    other_name=theirs[there].pass_name if other_changes else None,
                    is_same=mine[here] == others[there],
                    snapshot=ours[here].snapshot,
                    other_snapshot=theirs[there].snapshot,
                    ir=ours[here].lines,
                    other_ir=theirs[there].lines,
                )
            )
    return rows


def _reached(digests: Sequence[int], wanted: int) -> int:
    """Return the stage that last brought the IR to a state."""
    return max(at for at, each in enumerate(digests) if each == wanted and _changes(digests, at))


def _changes(digests: Sequence[int], at: int | None) -> bool:
    return at is not None and (at == 0 or digests[at] != digests[at - 1])


def _paired(
    ours: Sequence[Stage], theirs: Sequence[Stage], mine: range, others: range
) -> Iterator[_Pair]:
    """Yield the stages in order: those of one name together, and the rest as they come."""
    names = [ours[at].pass_name for at in mine], [theirs[at].pass_name for at in others]
    i = j = 0
    for block in Indel.editops(*names).as_matching_blocks():
        yield from zip_longest(mine[i : block.a], others[j : block.b])
        i, j = block.a + block.size, block.b + block.size
        yield from zip(mine[block.a : i], others[block.b : j])
