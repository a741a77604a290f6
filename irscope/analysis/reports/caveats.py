"""What a report cannot show, for want of it in the file."""

from collections.abc import Iterator

from irscope.analysis.findings import verdict_of
from irscope.analysis.findings.traces import incomplete_trace
from irscope.capture.reader import Capture
from irscope.importers.dialects.iree_stream import planned_activity


def caveats(capture: Capture) -> Iterator[str]:
    for finding in verdict_of(capture, [incomplete_trace]).findings:
        yield f"{finding.message}; {finding.next_step}"
    if not capture.step_count and planned_activity(capture) is None:
        yield (
            "nothing ran and no snapshot has scheduled `stream` ops, so allocations, fences and "
            "the order of dispatches are unknown; a dump of `--compile-to=stream` tells them"
        )
