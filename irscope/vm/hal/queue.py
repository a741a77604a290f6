"""Fences, and the order in which they let queued work run.

Work runs on the host's thread: it hands commands to a device, which may still be busy with them
afterwards. So a reached fence remembers which work of which device it stands for.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec import Struct

from irscope.vm.debug_info import Site
from irscope.vm.hal.buffers import DeviceHandle
from irscope.vm.objects import Object
from irscope.vm.observer import Access, Submitted
from irscope.vm.state import State
from irscope.vm.status import Status, Trap


class Fence(Object):
    kind = "fence"
    type_name = "!hal.fence"

    def __init__(self, state: State, members: Sequence["Fence"] = ()) -> None:
        super().__init__(state.registry)
        self.site = state.site
        self.status: Status | None = None
        """None while it is pending."""
        self.members = [member for member in members if member.status is None] if members else []
        """For a pending join, those that were pending when it was made."""
        self.missing = len(self.members)
        self.signaller: Submission | None = None
        self.waiters: list[Submission | Fence] = []
        self.tickets: dict[DeviceHandle, int] = {}

    @property
    def state(self) -> str:
        if self.status is None:
            return "pending"
        return "failed" if self.status else "signalled"

    def include(self, tickets: dict[DeviceHandle, int]) -> None:
        for handle, ticket in tickets.items():
            if ticket > self.tickets.get(handle, 0):
                self.tickets[handle] = ticket

    def describe(self) -> str:
        return f"{self} {self.state}"


class Submission(Struct, eq=False):
    id: int
    operation: str
    device: DeviceHandle
    site: Site | None
    wait: Fence | None
    signal: Fence | None
    work: Callable[[int], None] | None
    """Takes the submission's id. It holds the buffers that it needs, until it has run."""


class Queue:
    """The pending work of all devices. Unobserved, work runs as soon as it is ready."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.submission_count = 0
        self._ready: list[tuple[int, Submission]] = []

    def create_fence(self, device: DeviceHandle) -> Fence:
        fence = Fence(self._state)
        if observer := self._state.observer:
            observer.fence_created(fence.id, device.index, fence.site)
        return fence

    def join(self, members: Sequence[Fence]) -> Fence:
        joined = Fence(self._state, members)
        if observer := self._state.observer:
            observer.fence_joined(joined.id, tuple(each.id for each in members), joined.site)
        for member in members:
            joined.include(member.tickets)
        for member in joined.members:
            member.waiters.append(joined)
        failure = _failure(members)
        if failure or not joined.missing:
            self._reach(joined, failure, None)
        return joined

    def submit(
        self,
        operation: str,
        device: DeviceHandle,
        wait: Fence | None,
        signal: Fence | None,
        work: Callable[[int], None] | None = None,
        accesses: Callable[[], Iterable[Access]] = tuple,
    ) -> None:
        self.submission_count += 1
        site = self._state.site
        submission = Submission(self.submission_count, operation, device, site, wait, signal, work)
        if observer := self._state.observer:
            fences = (wait.id if wait else None, signal.id if signal else None)
            observer.submitted(
                Submitted(submission.id, operation, device.index, site, *fences, tuple(accesses()))
            )
        for fence in _leaves(signal):
            fence.signaller = submission
        if wait and wait.status is None:
            wait.waiters.append(submission)
        elif observer or self._ready:
            heapq.heappush(self._ready, (submission.id, submission))
        else:
            self._run(submission)
        if self._ready and not observer:
            self.run_ready()

    def signal(self, fence: Fence, status: Status = Status.OK) -> None:
        """Signal or fail a fence from the host."""
        for leaf in _leaves(fence):
            self._reach(leaf, status, None)
        if not self._state.observer:
            self.run_ready()

    def drop_ready(self) -> None:
        self._ready.clear()

    def run_ready(self) -> None:
        while self._ready:
            self._run(heapq.heappop(self._ready)[1])

    def wait(self, fences: Sequence[Fence], *, forever: bool = True) -> Status:
        if observer := self._state.observer:
            observer.fences_awaited(tuple(fence.id for fence in fences), self._state.site)
        self.run_ready()
        if failure := _failure(fences):
            return failure
        for fence in fences:
            if fence.status is None:
                # Nothing else can run while the host waits, so more time would change nothing.
                if forever:
                    raise _deadlock(fence)
                return Status.DEADLINE_EXCEEDED
            _finish(fence.tickets)
        return Status.OK

    def query(self, fence: Fence) -> Status:
        self.run_ready()
        if fence.status is None:
            return Status.DEFERRED
        _finish(fence.tickets)
        return fence.status

    def _run(self, submission: Submission) -> None:
        device, wait, observer = submission.device, submission.wait, self._state.observer
        status = (wait.status if wait else None) or Status.OK
        if observer:
            observer.submission_started(submission.id, submission.operation)
        if wait and not status and len(wait.tickets) > (device in wait.tickets):
            _finish({other: each for other, each in wait.tickets.items() if other is not device})
        try:
            if submission.work and not status:
                submission.work(submission.id)
        except Trap as trap:
            trap.cause = trap.cause or submission.site
            raise
        submission.work = None
        if observer:
            observer.submission_finished(submission.id)
        for fence in _leaves(submission.signal):
            fence.include({device: device.ticket})
            self._reach(fence, status, submission.id)

    def _reach(self, first: Fence, status: Status, submission: int | None) -> None:
        reached = [first]
        while reached:
            fence = reached.pop()
            if fence.status is not None:
                continue
            fence.status, fence.signaller, fence.members = status, None, []
            if observer := self._state.observer:
                observer.fence_signalled(fence.id, submission if fence is first else None, status)
            waiters, fence.waiters = fence.waiters, []
            for waiter in waiters:
                if isinstance(waiter, Submission):
                    heapq.heappush(self._ready, (waiter.id, waiter))
                else:
                    waiter.include(fence.tickets)
                    waiter.missing -= 1
                    if status or not waiter.missing:
                        reached.append(waiter)


def _failure(fences: Iterable[Fence]) -> Status:
    return next((fence.status for fence in fences if fence.status), Status.OK)


def _finish(tickets: dict[DeviceHandle, int]) -> None:
    for handle, ticket in tickets.items():
        if ticket:
            handle.device.wait(ticket)


def _leaves(root: Fence | None) -> Iterable[Fence]:
    """Return the pending fences that signalling this one signals: itself, or a join's members."""
    if root is None or root.status is not None:
        return ()
    return _joined_leaves(root) if root.members else (root,)


def _joined_leaves(root: Fence) -> Iterator[Fence]:
    stack, seen = [root], set()
    while stack:
        fence = stack.pop()
        if fence.status is None and fence not in seen:
            seen.add(fence)
            stack += fence.members
            if not fence.members:
                yield fence


def _deadlock(awaited: Fence) -> Trap:
    """Follow what a fence waits for, to one that nothing signals or round a cycle."""
    chain: dict[Fence, None] = {}
    fence: Fence | None = awaited
    while fence and fence not in chain:
        chain[last := fence] = None
        fence = next((member for member in last.members if member.status is None), None)
        if fence is None and last.signaller:
            fence = last.signaller.wait
    fences = list(chain)
    cycle = fences[fences.index(fence) :] if fence else []
    if cycle:
        shown = [*cycle, cycle[0]] if len(cycle) < 8 else [*cycle[:4], "...", cycle[-1], cycle[0]]
        reason = f"these wait for each other: {' -> '.join(map(str, shown))}"
    else:
        made = f", made at @{last.site.function}+{last.site.offset:04X}" if last.site else ""
        reason = f"nothing signals {last}{made}"
    return Trap(
        Status.DEADLINE_EXCEEDED,
        f"deadlock: the wait for {awaited} can never end, because {reason}",
        rule="deadlock",
        fences=[each.id for each in fences],
        cycle=[each.id for each in cycle],
        unsignalled=None if cycle else last.id,
    )
