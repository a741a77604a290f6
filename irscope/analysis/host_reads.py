"""Where a number that the host read from a buffer came from: back through copies, to an input."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from irscope.capture.reader import Capture
from irscope.capture.records import Access, Dispatch, Object, Submission, Tensor
from irscope.support import dtypes
from irscope.support.origin import Origins

LOAD = "hal.buffer.load"
MAX_SUBMISSIONS = 1000
"""How far back to look."""
_COPIES = ("hal.command_buffer.copy_buffer", "hal.device.queue.copy")


class InputElement(NamedTuple):
    input: int
    element: int
    """In row-major order."""
    kernel: Dispatch | None = None
    """The last dispatch on its way, if there is one.

    What a kernel does cannot be followed. The element is then the only one that has the value,
    among the inputs that flow into the kernel.
    """

    @property
    def origins(self) -> Origins:
        return self.kernel.origins if self.kernel else ()

    def __str__(self) -> str:
        return f"element {self.element} of input{self.input}"


class _Command(NamedTuple):
    accesses: tuple[Access, ...]
    is_copy: bool = False
    dispatch: Dispatch | None = None


def input_element(capture: Capture, step: int, width: int, value: int) -> InputElement | None:
    """Return the element behind an integer of `width` bytes that the host loaded at `step`."""
    call = capture.call(step)
    source = capture.get(Object, str(call.arguments[0].value)) if call else None
    if not (call and source and source.buffer and isinstance(call.arguments[1].value, int)):
        return None
    buffer, offset = source.buffer, source.offset + call.arguments[1].value
    inputs = dict(enumerate(capture.inputs(capture.call_number(step))))
    given = {tensor.buffer: position for position, tensor in inputs.items()}
    commands = _backwards(capture, step)
    for command in commands:
        written = next((a for a in command.accesses if _may_write(a, buffer, offset)), None)
        # IREE's CPU kernels do not say what they write. The value tells if an input was changed.
        if written is None or (written.writes is None and buffer in given):
            continue
        if command.is_copy:
            read = command.accesses[0]
            buffer, offset = read.buffer, read.offset + offset - written.offset
            continue
        if command.dispatch is None:
            return None
        upstream = {access.buffer for access in command.accesses}
        for earlier in commands:
            if any(a.buffer in upstream and a.writes is not False for a in earlier.accesses):
                upstream.update(access.buffer for access in earlier.accesses)
        matches = [
            InputElement(position, index, command.dispatch)
            for position, tensor in inputs.items()
            if tensor.buffer in upstream
            for index in _indices_of(tensor, value)
        ]
        return matches[0] if len(matches) == 1 else None
    if buffer not in given or (elements := _integers(inputs[given[buffer]])) is None:
        return None
    index, within = divmod(offset, elements.itemsize)
    is_whole = not within and width == elements.itemsize and index < len(elements)
    if is_whole and (int(elements[index]) - value) % (1 << 8 * width) == 0:
        return InputElement(given[buffer], index)
    return None


def _may_write(access: Access, buffer: int, offset: int) -> bool:
    is_within = 0 <= offset - access.offset < (access.length or 0)
    return access.buffer == buffer and is_within and access.writes is not False


def _backwards(capture: Capture, step: int) -> Iterator[_Command]:
    """Yield the commands that ran before a step, the last first."""
    clause = (
        "WHERE ran_at <= ? AND kind NOT IN ('alloca', 'dealloca') "
        f"ORDER BY ran_at DESC, id DESC LIMIT {MAX_SUBMISSIONS}"
    )
    for submission in capture.select(Submission, clause, step):
        accesses = list(submission.accesses)
        dispatches = capture.select(Dispatch, "WHERE submission = ? ORDER BY 1", submission.id)
        while accesses:
            recorded_at = accesses[-1].recorded_at
            call = capture.call(recorded_at) if recorded_at is not None else None
            if dispatches and dispatches[-1].recorded_at == recorded_at:
                dispatch = dispatches.pop()
                command = _Command(dispatch.bindings, dispatch=dispatch)
            elif call and call.callee in _COPIES:
                command = _Command(tuple(accesses[-2:]), is_copy=True)
            else:
                command = _Command((accesses[-1],))
            del accesses[-max(len(command.accesses), 1) :]
            yield command


def _integers(tensor: Tensor) -> "np.ndarray[tuple[int], np.dtype[np.integer]] | None":
    element = dtypes.BY_NAME.get(tensor.type.rpartition("x")[2])
    if tensor.data is None or element is None or np.dtype(element.dtype).kind not in "iu":
        return None
    return np.frombuffer(tensor.data, element.dtype)


def _indices_of(tensor: Tensor, value: int) -> list[int]:
    """Return where an integer tensor has a value; two places are enough to be in doubt."""
    elements = _integers(tensor)
    return [] if elements is None else list(map(int, np.flatnonzero(elements == value)[:2]))
