"""One run of one workgroup, which only goes forwards, and the names that it gives values."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from irscope.debugger.expressions.evaluate import UnknownName
from irscope.debugger.expressions.regions import Region
from irscope.debugger.kernels.inputs import Inputs
from irscope.debugger.kernels.state import Write
from irscope.debugger.tensors import Array
from irscope.emulator import (
    MAX_OPS,
    Access,
    Buffer,
    Emulator,
    Fault,
    Kernel,
    Observer,
    UnevaluableError,
    View,
)
from irscope.emulator.kernel import Triple
from irscope.ir.core import Op, Value
from irscope.ir.numbers import numpy_type
from irscope.support.dtypes import BY_NUMPY_NAME
from irscope.support.errors import IrscopeError

_MARK = np.dtype([("place", np.int32), ("line", np.int32), ("thread", np.int32)])
"""Who last wrote a byte. A line of 0 means that nothing has."""
LOCAL_SPACES = ("shared", "private")


class WorkgroupRun(Observer):
    """It is paused just before `op`."""

    def __init__(
        self, kernel: Kernel, inputs: Inputs, workgroup: Triple, thread: int | None
    ) -> None:
        self.kernel, self.inputs, self.workgroup = kernel, inputs, workgroup
        self.thread = thread
        """The one whose values are meant; None for all of them."""
        self.place = self.write_count = 0
        self.error: IrscopeError | None = None
        """Why it cannot go on."""
        self.latest: dict[Op, dict[str, Access]] = defaultdict(dict)
        """Each op's latest access to each buffer."""
        launch, self._tensors = inputs.fresh()
        self._marks: dict[Buffer, Array] = {}
        self._named: dict[str, list[Value]] = defaultdict(list)
        for value, name in kernel.names.items():
            self._named[name].append(value)
        self.emulator = Emulator(kernel, launch, [workgroup], self, MAX_OPS)
        self.emulator.allocate_early()
        self._steps = self.emulator.steps()
        self.op: Op | None = next(self._steps, None)

    @property
    def has_ended(self) -> bool:
        return self.op is None or self.error is not None

    @property
    def mask(self) -> Array:
        """The threads that run the op."""
        active: Array = self.emulator.mask[0] & (self.op is not None)
        return active

    def advance(self) -> None:
        try:
            self.op = next(self._steps, None)
        except (Fault, UnevaluableError) as error:
            self.error = error
        else:
            self.place += 1

    def accessed(self, access: Access) -> None:
        self.latest[access.op][access.view.buffer.name] = access
        if not access.is_async:
            self._mark(access, access.mask)

    def waited(self, op: Op, mask: Array, finished: Sequence[tuple[Access, Array]]) -> None:
        for access, lanes in finished:
            self._mark(access, access.mask & lanes)

    def _mark(self, access: Access, mask: Array) -> None:
        buffer = access.view.buffer
        if access.kind == "read" or buffer.space not in LOCAL_SPACES:
            return
        mask = mask & ~access.outside
        marks = np.empty(np.count_nonzero(mask), _MARK)
        marks["place"], marks["line"] = self.place, self.kernel.lines[access.op]
        marks["thread"] = np.nonzero(mask)[-1]
        self._marks_of(buffer)[bytes_of(access, mask)] = marks[:, None]
        self.write_count += 1

    def _marks_of(self, buffer: Buffer) -> Array:
        if buffer not in self._marks:
            self._marks[buffer] = np.zeros(buffer.data.size, _MARK)
        return self._marks[buffer]

    def local_buffer(self, region: Region) -> Buffer | None:
        """Return the shared or stack buffer that a region lies in, if it does lie in one."""
        buffers = (view.buffer for view in self.emulator.views.values())
        return next(
            (b for b in buffers if b.name == region.source and b.space in LOCAL_SPACES), None
        )

    def marks(self, region: Region) -> Array:
        """Return the place, line and thread of the last write to each element of local memory."""
        buffer = self.local_buffer(region)
        assert buffer
        return by_element(region, self._marks_of(buffer))

    def last_writes(self, region: Region) -> list[Write]:
        """Return the writes that made what a region holds, the latest first."""
        marks = self.marks(region).reshape(-1)
        marks = marks[marks["line"] > 0]
        return [
            Write(place, line, marks["thread"][(marks["place"] == place) & (marks["line"] == line)])
            for place, line in reversed(np.unique(marks[["place", "line"]]).tolist())
        ]

    def names(self) -> list[str]:
        computed = (self.kernel.names.get(value) for value in self.emulator.values)
        return [*self._memory(), *self._surroundings(), *filter(None, computed)]

    def find(self, name: str) -> Any:
        """Return what a name of an expression stands for, or None if it is not the kernel's."""
        if name.startswith("%"):
            value = self.value_named(name)
            return None if value is None else self._worth(name, value)
        if found := self._memory().get(name):
            return self.region_of(found) if isinstance(found, View) else found
        if name.startswith("binding") and self.inputs.is_made_up:
            raise UnknownName(f"the kernel has not reached {name}, so it is not made up yet")
        return self._surroundings().get(name)

    def value_named(self, name: str) -> Value | None:
        """Return the value of that name. Regions may reuse one, so the op's own come first."""
        candidates = self._named.get(name.removesuffix("#0"), [])
        blocks = [each.parent for each in (self.op, *self.op.ancestors())] if self.op else []
        if visible := [value for value in candidates if value.block in blocks]:
            return visible[0]
        computed = [value for value in candidates if value in self.emulator.values]
        return next(iter(computed[::-1] or candidates), None)

    def uniform_number(self, name: str) -> np.generic | None:
        """Return a value that is one number, whichever the thread, as a constant is."""
        value = self.value_named(name)
        held = self.emulator.values.get(value) if value else None
        return held[0, 0] if isinstance(held, np.ndarray) and held.shape == (1, 1) else None

    def region_of(self, view: View) -> Region:
        """Return a view's memory as the chosen thread sees it, or else as the first does."""
        start, shape, strides = self.emulator.layout(view, 0, self.thread or 0)
        element = BY_NUMPY_NAME[numpy_type(view.element).name]
        return Region(view.buffer.name, start, element, shape, strides, data=view.buffer.data.data)

    def with_data(self, region: Region) -> Region:
        """Return a region of another run's local memory as one of this run's."""
        buffer = self.local_buffer(region)
        assert buffer
        return replace(region, data=buffer.data.data)

    def _worth(self, name: str, value: Value) -> Region:
        if (held := self.emulator.values.get(value)) is None:
            raise UnknownName(f"{name} has not been computed yet")
        if isinstance(held, View):
            return self.region_of(held)
        return self._own(name, self.emulator.across_lanes(value)[0])

    def _own(self, name: str, lanes: Array) -> Region:
        return Region.of_array(name, lanes if self.thread is None else lanes[self.thread, ...])

    def _memory(self) -> dict[str, View | Region]:
        views = [*self.emulator.views.values()]
        if self.inputs.is_made_up:
            views += (each for each in self.emulator.values.values() if isinstance(each, View))
        return {view.buffer.name: view for view in reversed(views)} | self._tensors

    def _surroundings(self) -> dict[str, Any]:
        return {
            "thread": self._own("thread", np.arange(self.kernel.threads)),
            "active": self._own("active", self.mask),
            "workgroup": self.workgroup,
            "place": self.place,
        }


def bytes_of(access: Access, mask: Array) -> Array:
    """Return, for each element under the mask, its bytes' positions in the buffer's data."""
    starts = (access.view.buffer.starts + access.addresses)[mask]
    positions: Array = starts[:, None] + np.arange(access.values.itemsize)
    return positions


def by_element(region: Region, by_byte: Array) -> Array:
    """Return what an array with an entry for each byte has at the start of each element."""
    size = by_byte.itemsize
    strides = [stride * size for stride in region.strides]
    return np.ndarray(region.shape, by_byte.dtype, by_byte, region.offset * size, strides).copy()
