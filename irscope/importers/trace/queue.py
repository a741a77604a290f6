"""The events of fences and submissions that a trace log implies.

A log does not show when queued work ran. As in a recorded run, it is taken to run when the host
next waits, in the order of submission.
"""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from irscope.capture import events
from irscope.capture.recorder import Recorder
from irscope.capture.records import Access
from irscope.importers.trace.hal_objects import HalObject, HalObjects
from irscope.support.origin import Origins


class _FenceState(Struct):
    device: str | None = None
    created_at: int | None = None
    """Only for one that the log shows being created, until its signaller has been looked for."""
    signaller: int | None = None
    is_reached: bool = False
    pending_members: set[HalObject] = set()
    joins: list[HalObject] = []


class _Submission(Struct):
    id: int
    wait: HalObject | None
    signal: HalObject | None
    work: Callable[[int], None] | None
    keeper: HalObject
    """Holds what the work uses."""


class Queue:
    def __init__(self, recorder: Recorder, objects: HalObjects) -> None:
        self.step = 0
        self.origins: Origins = ()
        """These two are of the instruction being read."""
        self._recorder, self._objects = recorder, objects
        self._fences: dict[HalObject, _FenceState] = {}
        self._pending: list[_Submission] = []
        self._submissions = 0
        self._last_gap = -1

    def emit(self, event: events.Event) -> None:
        self._recorder.record(self.step, event)

    def note_gap(self, step: int) -> None:
        self._last_gap = step

    def create_fence(self, fence: HalObject, device: str | None) -> None:
        self._fences[fence] = _FenceState(device, None if fence.foreign else self.step)
        self.emit(events.FenceCreated(fence.number, device, self.origins))

    def join(self, fence: HalObject, members: Sequence[HalObject]) -> None:
        self._find_signallers(members)
        numbers = tuple(member.number for member in members)
        self.emit(events.FenceJoined(fence.number, numbers, self.origins))
        pending = {member for member in members if not self.is_reached(member)}
        self._fences[fence] = _FenceState(pending_members=pending)
        for member in pending:
            self._fences[member].joins.append(fence)
        if not pending:
            self.signal(fence)

    def is_reached(self, fence: HalObject | None) -> bool:
        """A fence from outside that nothing here will signal is taken as the caller's to signal."""
        if fence is None:
            return True
        if fence.foreign and self._fences[fence].signaller is None:
            self.signal(fence)
        return self._fences[fence].is_reached

    def signal(self, first: HalObject | None, failed: bool = False) -> None:
        """Signal a fence or a join's members, and the joins that waited for nothing else."""
        reached = [first] if first is not None else []
        while reached:
            fence = reached.pop()
            state = self._fences[fence]
            if state.is_reached:
                continue
            state.is_reached = True
            self.emit(events.FenceSignalled(fence.number, state.signaller, failed))
            reached += sorted(state.pending_members, key=lambda member: member.number)
            for join in state.joins:
                self._fences[join].pending_members.discard(fence)
                if not self._fences[join].pending_members:
                    reached.append(join)

    def submit(
        self,
        kind: str,
        device: str | None,
        wait: HalObject | None,
        signal: HalObject | None,
        accesses: Sequence[Access] = (),
        used: Sequence[HalObject | None] = (),
        work: Callable[[int], None] | None = None,
        step: int | None = None,
    ) -> None:
        self._find_signallers([wait])
        id = self._submissions = self._submissions + 1
        event = events.Submitted(
            submission=id,
            kind=kind,
            device=device,
            waits_on=(wait.number,) if wait else (),
            signal=signal.number if signal else None,
            accesses=tuple(accesses),
            origins=self.origins,
        )
        self._recorder.record(self.step if step is None else step, event)
        if signal:
            for fence in (signal, *self._fences[signal].pending_members):
                self._fences[fence].signaller = id
        keeper = HalObject("submission", id, references=1)
        for each in used:
            keeper.hold(each)
        self._pending.append(_Submission(id, wait, signal, work, keeper))

    def run(self) -> None:
        progressed = True
        while progressed:
            waiting, self._pending = self._pending, []
            for submission in waiting:
                if not self.is_reached(submission.wait):
                    self._pending.append(submission)
                    continue
                self.emit(events.SubmissionStarted(submission.id))
                if submission.work:
                    submission.work(submission.id)
                self.signal(submission.signal)
                self._objects.release(submission.keeper)
            progressed = 0 < len(self._pending) < len(waiting)

    def wait(
        self, fences: Sequence[HalObject], timeout_ms: int | None, succeeded: bool | None
    ) -> bool:
        """Return whether the wait can end. `succeeded` is None if the log ends here."""
        self._find_signallers(fences)
        numbers = tuple(fence.number for fence in fences)
        self.emit(events.WaitBegan(numbers, timeout_ms, self.origins))
        self.run()
        if succeeded:
            for fence in fences:
                self.signal(fence)
        can_end = all(map(self.is_reached, fences))
        if succeeded is not None or not can_end:
            self.emit(events.WaitEnded(bool(succeeded)))
        return can_end

    def _find_signallers(self, fences: Iterable[HalObject | None]) -> None:
        """A fence that nothing has promised may have gone to a call that the log leaves out."""
        for fence in filter(None, fences):
            state = self._fences[fence]
            created_at, state.created_at = state.created_at, None
            is_settled = state.signaller is not None or state.is_reached
            if created_at is not None and created_at <= self._last_gap and not is_settled:
                self.submit("unprinted", state.device, None, fence, step=self._last_gap)
