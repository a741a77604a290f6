"""Fences and submissions of a trace log.

A log does not show when queued work ran. As in a recorded run, it is taken to run when the host
next waits, in the order of submission.
"""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from irscope.capture.records import Access, Fence, Submission, Wait
from irscope.capture.writer import CaptureWriter
from irscope.importers.trace.hal_objects import Thing, Things
from irscope.support.origin import Origins


class _Pending(Struct):
    id: int
    wait: Thing | None
    signal: Thing | None
    work: Callable[[int], None] | None
    keeper: Thing
    """Holds what the work uses."""


class Queue:
    def __init__(self, writer: CaptureWriter, things: Things) -> None:
        self._writer, self._things = writer, things
        self._pending: list[_Pending] = []
        self._submissions = 0
        self._last_gap = -1
        self.origins: Origins = ()
        """Of the call being read."""

    def note_gap(self) -> None:
        self._last_gap = self._writer.step

    def _find_signallers(self, fences: Iterable[Thing | None]) -> None:
        """A fence that nothing has promised may have gone to a call that the log leaves out."""
        for fence in filter(None, fences):
            made_at, device = fence.facts.pop("created", (None, None))
            settled = fence.facts.get("promised") or fence.facts.get("reached")
            if made_at is not None and made_at <= self._last_gap and not settled:
                self.submit("unprinted", device, (None, fence), (), (), step=self._last_gap)

    def add_fence(self, fence: Thing, device: str | None, members: Sequence[Thing] = ()) -> None:
        self._find_signallers(members)
        if not members and not fence.foreign:
            fence.facts["created"] = self._writer.step, device
        ids = tuple(member.number for member in members)
        self._writer.put(Fence(fence.number, self._writer.step, device, ids, origins=self.origins))
        fence.facts["waiting"] = {member for member in members if not self.is_reached(member)}
        for member in fence.facts["waiting"]:
            member.facts.setdefault("joins", []).append(fence)
        if members and not fence.facts["waiting"]:
            self.signal(fence)

    def is_reached(self, fence: Thing | None) -> bool:
        """A fence from outside that nothing here will signal is the caller's to signal."""
        if fence is not None and fence.foreign and not fence.facts.get("promised"):
            self.signal(fence)
        return fence is None or fence.facts.get("reached", False)

    def signal(self, fence: Thing | None, failed: bool = False) -> None:
        pending = [fence] if fence is not None else []
        while pending:
            if (fence := pending.pop()).facts.get("reached"):
                continue
            fence.facts["reached"] = True
            self._writer.update(Fence, fence.number, signalled_at=self._writer.step, failed=failed)
            for join in fence.facts.pop("joins", ()):
                join.facts["waiting"].discard(fence)
                if not join.facts["waiting"]:
                    pending.append(join)

    def submit(
        self,
        kind: str,
        device: str | None,
        fences: tuple[Thing | None, Thing | None],
        accesses: Sequence[Access],
        used: Sequence[Thing | None],
        work: Callable[[int], None] | None = None,
        step: int | None = None,
    ) -> None:
        self._find_signallers(fences[:1])
        id = self._submissions = self._submissions + 1
        waits, signals = ((fence.number,) if fence else () for fence in fences)
        step = self._writer.step if step is None else step
        row = Submission(
            id, kind, step, device, waits, signals, tuple(accesses), None, self.origins
        )
        self._writer.put(row)
        if signal := fences[1]:
            signal.facts["promised"] = True
            self._writer.update(Fence, signal.number, signalled_by=id)
        keeper = Thing("submission", id, references=1)
        for thing in used:
            keeper.hold(thing)
        self._pending.append(_Pending(id, *fences, work, keeper))

    def run(self) -> None:
        progressed = True
        while progressed:
            waiting, self._pending = self._pending, []
            for pending in waiting:
                if not self.is_reached(pending.wait):
                    self._pending.append(pending)
                    continue
                self._writer.update(Submission, pending.id, ran_at=self._writer.step)
                if pending.work:
                    pending.work(pending.id)
                self.signal(pending.signal)
                self._things.release(pending.keeper)
            progressed = 0 < len(self._pending) < len(waiting)

    def wait(self, fences: Sequence[Thing], timeout_ms: int | None, returned: bool | None) -> bool:
        """Whether it can end. `returned` is whether it succeeded; None if the log ends here."""
        self._find_signallers(fences)
        self.run()
        for fence in fences if returned else ():
            self.signal(fence)
        can_end = all(map(self.is_reached, fences))
        ids = tuple(fence.number for fence in fences)
        satisfied = returned if can_end else False
        self._writer.put(Wait(self._writer.step, ids, timeout_ms, satisfied, self.origins))
        return can_end
