"""The graph of submissions, fences, joins and host waits."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec import Struct

from irscope.capture.activity import Activity
from irscope.capture.reader import Capture
from irscope.capture.records import Fence, FunctionCall, Submission, Wait
from irscope.importers.plans import planned_activity
from irscope.support.origin import Origins
from irscope.support.text import some

HOST = "host"

State = Literal["future", "pending", "signalled", "failed", "unknown"]
"""`future` has not been created yet; a plan that was read from IR is `unknown` throughout."""


class Node(Struct, frozen=True):
    """A submission with the fence that it signals, a join, another fence, or a host wait."""

    key: str
    """`execute#3`, `fence#7`, `wait@68`."""
    kind: Literal["submission", "join", "fence", "wait"]
    lane: str
    """A device, or `HOST`."""
    label: str
    waits_on: tuple[int, ...]
    """Fences, as they were passed: with repeats."""
    signals: tuple[int, ...]
    step: int
    done_at: int | None
    failed: bool
    origins: Origins
    planned: bool = False

    def state(self, step: int | None = None) -> State:
        """Return the node's state once `step` has run, or else at the end."""
        if self.planned:
            return "unknown"
        if step is not None and step < self.step:
            return "future"
        if self.done_at is None or (step is not None and step < self.done_at):
            return "pending"
        return "failed" if self.failed else "signalled"


class FenceStatus(Struct, frozen=True):
    id: int
    device: str | None
    state: State
    waits_on: tuple[int, ...]
    """The members of a join, or what its submission waits for."""
    signalled_by: str | None
    """`execute#3`, `join` or `host`; None if nothing does."""
    created_at: int
    origins: Origins


class FenceGraph(Struct, frozen=True):
    nodes: Sequence[Node]
    """In the order that the program made them."""
    fences: Mapping[int, FenceStatus]
    node_of: Mapping[int, Node]
    """For each fence, the node that stands for it."""
    lanes: tuple[str, ...]
    snapshot: int | None
    """As `Activity.snapshot`."""

    @property
    def max_join_width(self) -> int:
        widths = (len(node.waits_on) for node in self.nodes if node.kind in ("join", "wait"))
        return max(widths, default=0)

    def inputs(self, node: Node) -> list[Node]:
        """Return what a node waits for, each once."""
        nodes = (self.node_of[fence] for fence in node.waits_on if fence in self.node_of)
        return list({other.key: other for other in nodes}.values())


def fence_graph(capture: Capture, call: FunctionCall | None = None) -> FenceGraph:
    """Return the graph of the whole run, or of what one call made."""
    activity = planned_activity(capture) or Activity(
        fences=capture.fences(), submissions=capture.submissions(), waits=capture.waits()
    )
    planned = activity.snapshot is not None
    fences = {fence.id: fence for fence in activity.fences}
    nodes = [_submission(submission, fences, planned) for submission in activity.submissions]
    node_of = {fence: node for node in nodes for fence in node.signals}
    for fence in activity.fences:
        if fence.id not in node_of:
            nodes.append(node_of.setdefault(fence.id, _fence(fence, node_of, planned)))
    nodes += (_wait(wait, planned) for wait in activity.waits)
    nodes.sort(key=lambda node: (node.step, node.kind == "wait"))
    if call:
        nodes = [node for node in nodes if call.holds(node.step)]
        node_of = {id: node for id, node in node_of.items() if call.holds(node.step)}
    statuses = {id: _status(fence, node_of[id]) for id, fence in fences.items() if id in node_of}
    lanes = (HOST, *sorted({node.lane for node in nodes} - {HOST}))
    return FenceGraph(nodes, statuses, node_of, lanes, activity.snapshot)


def submission_name(submission: Submission) -> str:
    return f"{submission.kind}#{submission.id}"


def fence_names(fences: Sequence[int]) -> str:
    distinct = [f"fence#{fence}" for fence in dict.fromkeys(fences)]
    if len(fences) > 4:
        return f"{len(fences)} fences ({len(distinct)} distinct)"
    return some(distinct) or "nothing"


def _submission(submission: Submission, fences: Mapping[int, Fence], planned: bool) -> Node:
    label = key = submission_name(submission)
    if submission.signals:
        label += f" → {fence_names(submission.signals)}"
    if submission.waits_on:
        label += f", after {fence_names(submission.waits_on)}"
    signalled = [fences[id] for id in submission.signals if id in fences]
    # One that crashed has run, but has not signalled.
    done_at = signalled[0].signalled_at if signalled else submission.ran_at
    return Node(
        key=key,
        kind="submission",
        lane=submission.device or "device",
        label=label,
        waits_on=submission.waits_on,
        signals=submission.signals,
        step=submission.queued_at,
        done_at=done_at,
        failed=any(fence.failed for fence in signalled),
        origins=submission.origins,
        planned=planned,
    )


def _fence(fence: Fence, node_of: Mapping[int, Node], planned: bool) -> Node:
    key, lane = f"fence#{fence.id}", HOST
    if fence.joins:
        label = f"{key} joins {fence_names(fence.joins)}"
        lanes = {node_of[member].lane for member in fence.joins if member in node_of}
        lane = lanes.pop() if len(lanes) == 1 else HOST
    elif planned:
        label = f"{key}, an argument or a global"
    elif fence.signalled_at is None:
        label = f"{key}, which nothing signals"
    else:
        label = f"{key}, {'failed' if fence.failed else 'signalled'} by the host"
    return Node(
        key=key,
        kind="join" if fence.joins else "fence",
        lane=lane,
        label=label,
        waits_on=fence.joins,
        signals=(fence.id,),
        step=fence.created_at,
        done_at=fence.signalled_at,
        failed=fence.failed,
        origins=fence.origins,
        planned=planned,
    )


def _wait(wait: Wait, planned: bool) -> Node:
    return Node(
        key=f"wait@{wait.step}",
        kind="wait",
        lane=HOST,
        label=f"host waits for {fence_names(wait.fences)}",
        waits_on=wait.fences,
        signals=(),
        step=wait.step,
        done_at=wait.step if wait.satisfied else None,
        failed=False,
        origins=wait.origins,
        planned=planned,
    )


def _status(fence: Fence, node: Node) -> FenceStatus:
    by_host = HOST if fence.signalled_at is not None and not node.planned else None
    signaller = {"submission": node.key, "join": "join"}.get(node.kind, by_host)
    origins = fence.origins or node.origins
    return FenceStatus(
        fence.id, fence.device, node.state(), node.waits_on, signaller, fence.created_at, origins
    )
