"""Which queue operations are ordered by fences, and which race.

A set of submissions is an integer with a bit for each, so that the union of 10,000 is one step.
"""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from irscope.analysis.fences import FenceGraph, Node, submission_name
from irscope.capture.records import Access, Submission


class Touch(NamedTuple):
    submission: Submission
    access: Access


class Conflict(NamedTuple):
    earlier: Touch
    later: Touch
    after_release: bool
    """The two are ordered, but the earlier released the buffer."""


def in_order(graph: FenceGraph) -> list[tuple[Node, list[Node]]]:
    """Return each node that can be reached, with the nodes just before it, and after them."""
    waits = [node for node in graph.nodes if node.kind == "wait" and node.done_at is not None]
    steps = [wait.step for wait in waits]
    before: list[list[Node]] = []
    users = defaultdict(list)
    for position, node in enumerate(graph.nodes):
        # What the host has waited for comes before all that it queues or signals afterwards.
        by_host = node.done_at if node.kind == "fence" and node.done_at is not None else node.step
        earlier = bisect_left(steps, by_host)
        before.append(graph.inputs(node) + waits[max(earlier - 1, 0) : earlier])
        for source in before[-1]:
            users[source.key].append(position)
    missing = [len(sources) for sources in before]
    ready = [position for position, number in enumerate(missing) if not number]
    order = []
    while ready:
        position = heappop(ready)
        order.append((node := graph.nodes[position], before[position]))
        for user in users[node.key]:
            missing[user] -= 1
            if not missing[user]:
                heappush(ready, user)
    return order


def conflicts(graph: FenceGraph, submissions: Sequence[Submission]) -> Iterator[Conflict]:
    """Yield accesses to the same bytes with no fence between them, of which one writes."""
    by_key = {submission_name(submission): submission for submission in submissions}
    ranges: dict[tuple[int, bool], _Ranges] = defaultdict(_Ranges)
    releases: dict[int, tuple[int, Touch]] = {}
    seen: list[Submission] = []
    new: set[int] = set()
    for key, ancestors in _ancestors(graph):
        submission, others = by_key[key], ~ancestors
        accesses = list({access[:4]: access for access in submission.accesses[::-1]}.values())
        # IREE's CPU kernels do not say what they write, but new memory must be written first.
        accesses = [
            a._replace(writes=True) if a.writes is None and a.buffer in new else a for a in accesses
        ]
        touched = {access.buffer for access in accesses}
        (new.update if submission.kind == "alloca" else new.difference_update)(touched)
        for access in reversed(accesses):
            touch, release = Touch(submission, access), releases.get(access.buffer)
            if release and ancestors >> release[0] & 1:
                yield Conflict(release[1], touch, after_release=True)
                continue
            for writes in (True, False) if access.writes else (True,):
                if rival := ranges[access.buffer, writes].overlapping(access, others):
                    yield Conflict(Touch(seen[rival[0]], rival[1]), touch, after_release=False)
        for access in accesses:
            ranges[access.buffer, bool(access.writes)].add(access, len(seen))
            if submission.kind == "dealloca":
                releases[access.buffer] = len(seen), Touch(submission, access)
        seen.append(submission)


def _ancestors(graph: FenceGraph) -> Iterator[tuple[str, int]]:
    """Yield each submission with those that come before it, as a bit for each one given."""
    order = in_order(graph)
    users = Counter(source.key for _, sources in order for source in sources)
    reach: dict[str, int] = {}
    given = 0
    for node, sources in order:
        ancestors = 0
        for source in sources:
            users[source.key] -= 1
            ancestors |= reach[source.key] if users[source.key] else reach.pop(source.key)
        if node.kind == "submission":
            yield node.key, ancestors
            ancestors |= 1 << given
            given += 1
        if users[node.key]:
            reach[node.key] = ancestors


class _Users(NamedTuple):
    first: int
    since: int
    """The set, shifted down by `first` to keep it small."""
    latest: Access


class _Ranges:
    """The ranges of one buffer that have been read, or that have been written."""

    def __init__(self) -> None:
        self._everyone: tuple[int, int] | None = None
        self._users: dict[tuple[int, int], _Users] = {}
        self._sorted: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """By the bit length of their size, which bounds how far back an overlap can start."""

    def add(self, access: Access, submission: int) -> None:
        if not access.length or access.length < 0:
            return
        span = (access.offset, access.offset + access.length)
        if span not in self._users:
            insort(self._sorted[access.length.bit_length()], span)
        first, since, _ = self._users.get(span, (submission, 0, access))
        self._users[span] = _Users(first, since | 1 << submission - first, access)
        first, since = self._everyone or (submission, 0)
        self._everyone = first, since | 1 << submission - first

    def overlapping(self, access: Access, among: int) -> tuple[int, Access] | None:
        """Return one of the submissions `among` that touched any byte of `access`, and how."""
        if not (access.length and self._everyone):
            return None
        if not among >> self._everyone[0] & self._everyone[1]:
            return None
        start, end = access.offset, access.offset + access.length
        for bits, spans in self._sorted.items():
            low, high = (bisect_left(spans, (at, 0)) for at in (start - (1 << bits), end))
            for span in spans[low:high]:
                first, since, latest = self._users[span]
                if span[1] > start and (found := among >> first & since):
                    return first + found.bit_length() - 1, latest
        return None
