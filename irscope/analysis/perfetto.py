"""A capture as a Perfetto trace: passes, calls, queues, memory counters and fence arrows.

Passes and kernels last as long as they were measured to. A recording says nothing of how long an
instruction takes, so each step is drawn as one microsecond.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import IO, Any

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import CounterDescriptor, Trace, TrackEvent

from irscope.analysis.fences import FenceGraph, Node, fence_graph, submission_name
from irscope.analysis.memory import CATEGORIES, memory
from irscope.analysis.ordering import in_order
from irscope.analysis.wording import location
from irscope.capture.reader import Capture
from irscope.capture.records import Dispatch
from irscope.support.origin import layer_of

STEP = 1000
"""Nanoseconds."""


def write(capture: Capture, file: IO[bytes]) -> None:
    trace = TraceBuilder()
    start = 0
    for snapshot in capture.snapshots():
        end = start + _nanoseconds(snapshot.seconds)
        details = {"index": snapshot.index, "changed": snapshot.changed, "ops": snapshot.ops}
        trace.slice("compiler", snapshot.name, start, end, details | {"scope": snapshot.scope})
        start = end
    if capture.step_count:
        _write_run(capture, trace, _Clock(start))
    file.write(trace.serialise())


def _nanoseconds(seconds: float | None) -> int:
    return max(STEP, round((seconds or 0) * 1e9))


class _Clock:
    """Steps are a microsecond apart, but for the device work that ran during them."""

    def __init__(self, start: int) -> None:
        self._steps = [-1]
        self._delays = [start]

    def start(self, step: int) -> int:
        return max(step, 0) * STEP + self._delays[max(0, bisect_left(self._steps, step) - 1)]

    def spend(self, step: int, duration: int) -> tuple[int, int]:
        """Lengthen a step, which may not be earlier than the last one lengthened."""
        begin = max(step, 0) * STEP + self._delays[-1]
        self._steps.append(step)
        self._delays.append(self._delays[-1] + duration)
        return begin, begin + duration


def _write_run(capture: Capture, trace: "TraceBuilder", clock: _Clock) -> None:
    graph = fence_graph(capture)
    arrows = _Arrows(graph)
    nodes = {node.key: node for node in graph.nodes}
    submissions = {submission_name(s): s for s in capture.submissions()}
    launched: dict[int | None, list[Dispatch]] = defaultdict(list)
    for dispatch in capture.dispatches():
        launched[dispatch.submission].append(dispatch)
    finished: list[tuple[int, int, int]] = []
    order = [node for node, _ in in_order(graph)]
    queued = (submissions[node.key] for node in order if node.kind == "submission")
    ran = [submission for submission in queued if submission.ran_at is not None]
    began: dict[str, int] = {}
    for submission in sorted(ran, key=lambda submission: submission.ran_at or 0):
        node, step = nodes[submission_name(submission)], submission.ran_at or 0
        begin, end = clock.spend(step, STEP)
        for dispatch in launched[submission.id]:
            started, end = clock.spend(step, _nanoseconds(dispatch.seconds))
            details = {
                "index": dispatch.index,
                "workgroup_count": dispatch.workgroup_count,
                "workgroup_size": dispatch.workgroup_size,
                "layer": layer_of(dispatch.origins),
                "location": location(dispatch.origins),
            }
            trace.slice(f"{node.lane} kernels", dispatch.name, started, end, details)
            finished.append((step, dispatch.order, end))
        details = {"fences": node.label, "location": location(node.origins)}
        trace.slice(f"{node.lane} queue", node.key, begin, end, details, *arrows.of(node))
        began[node.key] = begin

    host = {node.step: node for node in graph.nodes if node.kind in ("wait", "fence")}
    for call in capture.calls():
        details = {"step": call.step} | {a.name: a.text for a in call.arguments[:32]}
        end = clock.start(call.step + 1)
        trace.slice("host", call.callee, clock.start(call.step), end, details)
        if waiting := host.get(call.step):
            # An arrow must end after it starts, and so at the end of the wait.
            trace.slice("host fences", waiting.label, end - 1, end, {}, *arrows.of(waiting))
            began[waiting.key] = end - 1

    for node in order:
        if node.kind == "join" and node.done_at is not None:
            members = (began.get(member.key, 0) for member in graph.inputs(node))
            time = began[node.key] = max(members, default=0) + 1
            trace.slice("joins", node.label, time, time, {}, *arrows.of(node))

    for device, timeline in memory(capture).devices.items():
        time, levels = 0, (0,) * len(CATEGORIES)
        for sample in timeline.samples:
            before = bisect_right(finished, (sample.step, sample.order))
            time = max(time + 1, clock.start(sample.step), finished[before - 1][2] if before else 0)
            trace.count(f"{device or 'device'} live bytes", time, sample.total)
            for category, old, new in zip(CATEGORIES, levels, sample.by_category):
                if old != new:
                    trace.count(f"{device or 'device'} {category or 'other'} bytes", time, new)
            levels = sample.by_category


class _Arrows:
    """One flow for each edge of the graph."""

    def __init__(self, graph: FenceGraph) -> None:
        self._starts: dict[str, list[int]] = defaultdict(list)
        self._ends: dict[str, list[int]] = defaultdict(list)
        flows = 0
        for node in graph.nodes:
            for source in graph.inputs(node):
                if source.done_at is not None and node.done_at is not None:
                    flows += 1
                    self._starts[source.key].append(flows)
                    self._ends[node.key].append(flows)

    def of(self, node: Node) -> tuple[list[int], list[int]]:
        return self._starts[node.key], self._ends[node.key]


class TraceBuilder:
    def __init__(self) -> None:
        self._trace = Trace()
        self._tracks: dict[str, int] = {}

    def slice(
        self,
        track: str,
        name: str,
        begin: int,
        end: int,
        details: Mapping[str, object],
        arrows_out: Sequence[int] = (),
        arrows_in: Sequence[int] = (),
    ) -> None:
        event = self._event(track, begin, TrackEvent.TYPE_SLICE_BEGIN)
        event.name = name
        event.flow_ids.extend(arrows_out)
        event.terminating_flow_ids.extend(arrows_in)
        for key, value in details.items():
            if value not in (None, ""):
                event.debug_annotations.add(name=key, string_value=str(value))
        self._event(track, end, TrackEvent.TYPE_SLICE_END)

    def count(self, track: str, time: int, value: int) -> None:
        self._event(track, time, TrackEvent.TYPE_COUNTER).counter_value = min(value, (1 << 63) - 1)

    def serialise(self) -> bytes:
        return bytes(self._trace.SerializeToString())

    def _event(self, track: str, time: int, kind: Any) -> Any:
        if track not in self._tracks:
            descriptor = self._trace.packet.add().track_descriptor
            descriptor.uuid = self._tracks[track] = len(self._tracks) + 1
            descriptor.name = track
            if kind == TrackEvent.TYPE_COUNTER:
                descriptor.counter.unit = CounterDescriptor.UNIT_SIZE_BYTES
        event = self._trace.packet.add(timestamp=time, trusted_packet_sequence_id=1).track_event
        event.type, event.track_uuid = kind, self._tracks[track]
        return event
