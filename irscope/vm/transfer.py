"""Arguments from the caller into a machine, and results out of it."""

from typing import Any

import numpy as np

from irscope.support import dtypes
from irscope.support.errors import UsageError
from irscope.vm.hal.buffers import Allocation, Buffer, BufferView
from irscope.vm.hal.device import Fill
from irscope.vm.hal.flags import DENSE_ROW_MAJOR
from irscope.vm.hal.runtime import Runtime
from irscope.vm.objects import Bytes, List, Object
from irscope.vm.packed import pack, packed_type_of
from irscope.vm.signature import Declared
from irscope.vm.values import Opaque


def to_machine(runtime: Runtime, value: Any, declared: Declared) -> Any:
    registry = runtime.state.registry
    if isinstance(value, list):
        items = [to_machine(runtime, item, Declared("r")) for item in value]
        return List(registry, "!vm.opaque", items)
    if not isinstance(value, np.ndarray):
        return value
    if declared.type in (Bytes.type_name, "!util.buffer"):
        return Bytes(registry, memoryview(bytearray(value.tobytes())))
    if not runtime.devices:
        raise UsageError("a tensor needs a device to be on")
    owner, shape, packed = runtime.devices[0], value.shape, packed_type_of(value)
    if packed:
        value = pack(value, packed.bits)
    buffer = Allocation(owner, value.nbytes, "external")
    buffer.commit()
    if value.size > 1 and not any(value.strides) and value.itemsize <= 8:
        # A splat may be far larger than the host could hold.
        owner.submit(Fill(buffer.span().range, value[(0,) * value.ndim].tobytes()))
    else:
        buffer.write(0, np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
    if declared.type == Buffer.type_name:
        return buffer
    element = declared.element or packed or dtypes.BY_NUMPY_NAME[value.dtype.name]
    return BufferView(buffer, element.code, DENSE_ROW_MAJOR, shape)


def to_host(runtime: Runtime, value: Any, depth: int = 0) -> Any:
    if isinstance(value, List) and depth < 32:  # a list may hold itself
        return [to_host(runtime, item, depth + 1) for item in value.items]
    if isinstance(value, Bytes):
        return np.frombuffer(value.data, np.uint8).copy()
    if isinstance(value, Buffer):
        value = BufferView(value, dtypes.BY_NAME["ui8"].code, DENSE_ROW_MAJOR, (value.size,))
    if isinstance(value, BufferView):
        allocation = value.buffer.allocation
        if observer := runtime.state.observer:
            observer.buffer_returned(allocation.id)
        if allocation.owner.device.name == "sim":
            return Opaque(f"{value.type_text}=(not computed)")
        return value.to_array()
    return Opaque(value.describe()) if isinstance(value, Object) else value


def read_back(given: Any, value: Any) -> Any:
    """Return what an argument holds now: the given array itself, unless it has been changed."""
    buffer = value.buffer if isinstance(value, BufferView) else value
    if not isinstance(buffer, Buffer) or buffer.allocation.owner.device.name == "sim":
        return given
    if packed_type_of(given):
        return value.to_array().astype(given.dtype)
    now = np.frombuffer(buffer.peek(0, given.nbytes), np.uint8)
    if np.array_equal(now, np.ascontiguousarray(given).reshape(-1).view(np.uint8)):
        return given
    return now.copy().view(given.dtype).reshape(given.shape)
