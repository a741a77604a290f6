"""Where in a run a tensor is in its bytes. Tensors that are never live together share bytes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

from msgspec import Struct

from irscope.analysis.memory import PlacedTensor
from irscope.capture.reader import Capture
from irscope.capture.records import Access, Buffer, Dispatch, Submission
from irscope.debugger.program_state import ProgramState
from irscope.debugger.stops import Position

_STARTS_BLANK = ("hal.device.queue.alloca", "hal.allocator.allocate")
_MOVES_NO_DATA = ("alloca", "dealloca")


class ByteRange(Struct, frozen=True, dict=True):
    capture: Capture
    buffer: Buffer
    offset: int
    length: int

    @property
    def starts_blank(self) -> bool:
        """Return whether it holds nothing until the device writes it, as an input does not."""
        return self.buffer.made_by in _STARTS_BLANK

    @property
    def is_observed(self) -> bool:
        """Return whether the buffer lists a tensor for each write, in any submission."""
        return self.buffer.info is not None and self.buffer.info.is_observed

    def may_be_written_by(self, access: Access) -> bool:
        return (
            access.buffer == self.buffer.id
            and access.writes is not False
            and access.offset < self.offset + self.length
            and (access.length is None or self.offset < access.offset + access.length)
        )

    @cached_property
    def submissions(self) -> list[Submission]:
        """Return the submissions that may write it, in the order in which they were queued."""
        clause = "WHERE queued_at >= ? AND queued_at <= coalesce(?, queued_at) ORDER BY 1"
        life = self.buffer.requested_at or 0, self.buffer.freed_at
        return [
            submission
            for submission in self.capture.select(Submission, clause, *life)
            if submission.kind not in _MOVES_NO_DATA
            and any(map(self.may_be_written_by, submission.accesses))
        ]

    def dispatches_of(self, submission: Submission) -> list[Dispatch]:
        clause = "WHERE ran_at = ? AND submission = ? ORDER BY 1"
        return self.capture.select(Dispatch, clause, submission.ran_at, submission.id)

    def is_being_computed(self, state: ProgramState) -> bool:
        """Return whether it has yet to be written, or queued work will change it."""
        queued = [each for each in self.submissions if state.has_passed(each.queued_at)]
        is_written = bool(queued) and all(state.has_passed(each.ran_at) for each in queued)
        return self.starts_blank and not is_written

    def may_change(self, start: Position, end: Position) -> bool:
        """Return whether anything may write it between two positions."""
        for submission in self.submissions if start != end else ():
            step = submission.ran_at
            if step is None or step < start.step or Position(step).order >= end.order:
                continue
            dispatches = self.dispatches_of(submission)
            for dispatch in dispatches:
                is_between = start.order < _after(dispatch).order <= end.order
                if is_between and any(map(self.may_be_written_by, dispatch.bindings)):
                    return True
            # A fill or a copy has no position of its own, so it may lie anywhere up to the end.
            sites = {dispatch.recorded_at for dispatch in dispatches}
            last = next((each for each in dispatches if each.index == end.dispatch), None)
            transfers = (
                each
                for each in submission.accesses
                if each.recorded_at not in sites and not _is_recorded_after(each, last)
            )
            if any(each.writes and self.may_be_written_by(each) for each in transfers):
                return True
        return False


def first_complete(tensor: PlacedTensor, place: ByteRange) -> Position | None:
    """Return the first recorded position at which a tensor is known to be whole in its bytes.

    The first submission to write an allocation makes all the tensors that were planned for it.
    """
    if not place.submissions or (maker := place.submissions[0]).ran_at is None:
        return None
    makers = place.submissions if place.is_observed else [maker]
    sightings = list(islice(_sightings(tensor, place, makers), tensor.turn + 1))
    if tensor.turn < len(sightings):
        return sightings[tensor.turn]
    return None if tensor.shares_bytes else Position(maker.ran_at + 1)


def _sightings(
    tensor: PlacedTensor, place: ByteRange, makers: Sequence[Submission]
) -> Iterator[Position]:
    """Yield a position for each tensor in turn that has this one's origins and bytes.

    It is just after a dispatch that wrote it whole, or else just before the first that read it.
    """
    kernels, is_sighted = place.capture.kernels(), False
    for dispatch in chain.from_iterable(map(place.dispatches_of, makers)):
        if dispatch.info is None:
            continue
        kernel = kernels.get(dispatch.info.kernel)
        for number, (access, bound) in enumerate(zip(dispatch.bindings, dispatch.info.bindings)):
            # Types are not compared, since a reshape gives the same tensor another one.
            wanted = place.buffer.id, place.offset, place.length, tensor.origins
            is_same = (*access[:3], bound.origins) == wanted
            if place.may_be_written_by(access):
                is_whole = place.is_observed or (kernel is not None and number not in kernel.kept)
                is_sighted = is_same and is_whole
                if is_sighted:
                    yield _after(dispatch)
            elif is_same and not is_sighted:
                is_sighted = True
                yield Position(dispatch.ran_at, dispatch.index)


def _is_recorded_after(access: Access, dispatch: Dispatch | None) -> bool:
    if dispatch is None or dispatch.recorded_at is None or access.recorded_at is None:
        return False
    return access.recorded_at > dispatch.recorded_at


def _after(dispatch: Dispatch) -> Position:
    return Position(dispatch.ran_at, dispatch.index, done=True)
