"""What a report cannot show, for want of it in the file."""

from collections.abc import Iterator

from irscope.analysis.findings import verdict_of
from irscope.analysis.findings.needs import why_unread
from irscope.analysis.findings.traces import incomplete_trace
from irscope.capture.reader import Capture
from irscope.importers.dialects.census import is_readable, other_languages
from irscope.importers.dialects.triton import triton_kernels
from irscope.importers.plans import assigned_buffers, planned_activity
from irscope.ir.skeleton.languages import Language


def caveats(capture: Capture) -> Iterator[str]:
    for finding in verdict_of(capture, rules=[incomplete_trace]).findings:
        yield f"{finding.message}; {finding.next_step}"
    if capture.program.kind == "replay-file":
        yield (
            "an .ireereplay file has only the releases that are queued, so the peak may be less; "
            "its steps are the numbers of its records"
        )
    if capture.has_run:
        return
    if capture.program.kind == "profile-file":
        yield "an .ireeprof file tells the launches and their times, but no buffer or fence"
    elif assigned_buffers(capture):
        yield "XLA's buffer assignment tells the allocations, but no fence or dispatch"
    elif triton_kernels(capture):
        yield "Triton's IR tells its kernels, but not their launches or the buffers of a run"
    elif Language.HLO in other_languages(capture):
        yield "there is no buffer assignment of XLA's, so the allocations are unknown"
    elif not is_readable(capture):
        yield f"allocations, fences and dispatches are unknown: {why_unread(capture)}"
    elif planned_activity(capture) is None:
        yield (
            "nothing ran and no snapshot has scheduled `stream` ops, so allocations, fences and "
            "the order of dispatches are unknown; a dump of `--compile-to=stream` tells them"
        )
