"""Making and viewing buffers, and reading and writing them."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from msgspec.structs import replace

from irscope.compiler.cleanup.evaluation import as_unsigned
from irscope.emulator.faults import Fault, place_of, unsupported
from irscope.emulator.machine import Emulator, rule
from irscope.emulator.memory import Buffer, Size, Space, View, dense_strides
from irscope.emulator.scalars import data_of, uniform
from irscope.emulator.vectors import COMBINERS, counters, shape_of, transfer_positions
from irscope.ir.core import Op
from irscope.ir.dialects import flow
from irscope.ir.dialects.codegen import KernelOp, LaidOut
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Float, Shaped, element_of

MAX_ALLOCATED_BYTES = 1 << 31
"""The most that one allocation may take, for all the lanes together."""
MAX_FILLED_BYTES = 1 << 27
"""Made-up data beyond this is left as zeros, which take no memory."""
_PERIOD = 4099
_NO_BUFFER = Buffer("", "global", 0, np.zeros(0, np.uint8))
_ATOMICS = {
    "addf": "add",
    "addi": "add",
    "mulf": "mul",
    "muli": "mul",
    "andi": "and",
    "ori": "or",
    "xori": "xor",
    "maxs": "maxsi",
    "mins": "minsi",
    "maxu": "maxui",
    "minu": "minui",
    **{name: name for name in ("maximumf", "minimumf", "maxnumf", "minnumf", "assign")},
}


def _laid_out(op: Op) -> LaidOut:
    type = op.results[0].type
    assert isinstance(type, LaidOut), type
    return type


def _view_of(op: Op, dynamic_sizes: Sequence[Size], buffer: Buffer = _NO_BUFFER) -> View:
    """Return the view that the op's result type describes."""
    type, sizes = _laid_out(op), iter(dynamic_sizes)
    if type.element.bits in range(2, 8):
        raise unsupported(op.known_as, " on parts of bytes", place_of(op))
    shape = [next(sizes) if size is None else size for size in type.shape]
    strides = dense_strides(shape)
    if type.strides:
        strides = [dense if given is None else given for given, dense in zip(type.strides, strides)]
    return View(buffer, type.element, shape, strides, element_shape=type.element_shape)


def _extent(view: View) -> Size:
    """Return the bytes from a view's first element to the end of its outermost axis."""
    spans = (size * stride for size, stride in zip(view.shape, view.strides))
    return reduce(np.maximum, spans, 0 if view.shape else 1) * view.element_bytes


def _made_up(view: View, size: int) -> Array:
    """Return floats that differ, so that two threads' results do; or zeros, for any index."""
    if not isinstance(view.element, Float) or size > MAX_FILLED_BYTES:
        return np.zeros(size, np.uint8)
    numbers = np.random.default_rng(0).uniform(0.5, 1.5, _PERIOD).astype(numpy_type(view.element))
    return np.resize(numbers.view(np.uint8), size)


def _bound(emulator: Emulator, op: Op, number: int, view: View) -> View:
    bindings, name = emulator.launch.bindings, f"binding{number}"
    if bindings is None:
        size = max(int(np.max(view.address([]) + _extent(view))), 0)
        if size > MAX_ALLOCATED_BYTES:
            raise unsupported(op.known_as, f" on {size} bytes of made-up data", place_of(op))
        return replace(view, buffer=Buffer(name, "global", size, _made_up(view, size), 0, number))
    if number >= len(bindings):
        raise Fault(op, f"the kernel uses binding {number}, but its launch has {len(bindings)}")
    buffer = Buffer(name, "global", bindings[number].size, bindings[number], 0, number)
    return replace(view, buffer=emulator.bindings.setdefault(number, buffer))


@rule("hal.interface.binding.subspan")
def _subspan(emulator: Emulator, op: KernelOp) -> View:
    view = _view_of(op, emulator.field(op, "dynamic_sizes", ()))
    offset, rest = divmod(emulator.field(op, "offset", 0), view.element_bytes)
    return _bound(emulator, op, op.attributes["binding"], replace(view, offset=offset, base=rest))


@rule("flow.buffer")
def _own_binding(emulator: Emulator, op: flow.Buffer, *sizes: Array) -> View:
    return _bound(emulator, op, op.binding, _view_of(op, sizes))


@rule("memref.alloc", "memref.alloca")
def _allocate(emulator: Emulator, op: KernelOp, sizes: Sequence[Size] = (), *_: Any) -> View:
    return _allocated(emulator, op, _view_of(op, sizes), _laid_out(op).shared)


def _allocated(emulator: Emulator, maker: Op, view: View, is_shared: bool) -> View:
    """Return the view of memory that `maker` has, which is the same memory each time it runs."""
    size, known = int(np.max(_extent(view) * emulator.active)), emulator.views.get(maker)
    if known and size <= known.buffer.size:
        return replace(view, buffer=known.buffer)
    copies = (emulator.lanes[0], 1) if is_shared else emulator.lanes
    if size * math.prod(copies) > MAX_ALLOCATED_BYTES:
        raise unsupported(maker.known_as, f" of {size} bytes", place_of(maker))
    space: Space = "shared" if is_shared else "private"
    earlier = sum(each.buffer.space == space for each in emulator.views.values())
    name = known.buffer.name if known else f"{space}{earlier}"
    emulator.views[maker] = replace(view, buffer=Buffer.undefined(name, space, size, copies))
    return emulator.views[maker]


@rule("memref.get_global")
def _global(emulator: Emulator, op: KernelOp) -> View:
    name, view = op.attributes["symbol"], _view_of(op, ())
    variable = emulator.kernel.globals[name]
    if "value" not in variable.attributes:
        return _allocated(emulator, variable, view, _laid_out(op).shared)
    data = np.frombuffer(data_of(emulator, op, variable.attributes["value"]).tobytes(), np.uint8)
    view = replace(view, buffer=Buffer(name, "constant", data.size, data))
    return emulator.views.setdefault(variable, view)


@rule("amdgpu.fat_raw_buffer_cast")
def _range_checked(emulator: Emulator, op: KernelOp, view: View) -> View:
    if "resetOffset" in op.attributes:
        view = replace(view, base=view.address([]), offset=0)
    if op.attributes.get("boundsCheck", True):
        view = replace(view, checked_bytes=emulator.field(op, "validBytes", _extent(view)))
    return view


@rule("memref.reinterpret_cast")
def _reinterpret(emulator: Emulator, op: KernelOp, view: View) -> View:
    (offset,), shape, strides = (emulator.field(op, key) for key in ("offset", "sizes", "strides"))
    return replace(view, offset=offset, shape=shape, strides=strides)


@rule("memref.view")
def _retype(emulator: Emulator, op: KernelOp, view: View, shift: list[Size], sizes: Any) -> View:
    return replace(_view_of(op, sizes, view.buffer), base=view.address(shift))


@rule("memref.subview")
def _subview(emulator: Emulator, op: KernelOp, view: View, *window: list[Size]) -> View:
    offsets, sizes, steps = window
    offset = sum((index * stride for index, stride in zip(offsets, view.strides)), view.offset)
    kept = kept_axes([size if isinstance(size, int) else None for size in sizes], _laid_out(op))
    strides = [view.strides[axis] * steps[axis] for axis in kept]
    return replace(view, offset=offset, shape=[sizes[axis] for axis in kept], strides=strides)


def kept_axes(sizes: Sequence[int | None], type: Shaped) -> list[int]:
    """Return the axes of a slice that its type has. Those that it leaves out have size 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        wanted = type.shape[len(kept) :]
        must_follow = sum(each != 1 for each in sizes[axis + 1 :])
        if size != 1 or (len(wanted) > must_follow and wanted[0] in (1, None)):
            kept.append(axis)
    return kept


@rule("memref.collapse_shape")
def _collapse(emulator: Emulator, op: KernelOp, view: View, groups: list[list[int]]) -> View:
    shape = [math.prod(view.shape[axis] for axis in group) for group in groups]
    static = op.operands[0].shaped.shape
    innermost = [max((a for a in group if static[a] != 1), default=group[-1]) for group in groups]
    return replace(view, shape=shape, strides=[view.strides[axis] for axis in innermost])


@rule("memref.expand_shape")
def _expand(emulator: Emulator, op: KernelOp, view: View, groups: list[list[int]]) -> View:
    shape = emulator.field(op, "output_shape")
    strides = [
        outer * inner
        for group, outer in zip(groups, view.strides)
        for inner in dense_strides([shape[axis] for axis in group])
    ]
    return replace(view, shape=shape, strides=strides or [1] * len(shape))


@rule("memref.extract_strided_metadata")
def _metadata(emulator: Emulator, op: KernelOp, view: View) -> list[Any]:
    numbers = map(np.atleast_2d, (view.offset, *view.shape, *view.strides))
    return [replace(view, offset=0, shape=(), strides=()), *numbers]


@rule("memref.dim")
def _dim(emulator: Emulator, op: KernelOp, view: View, axis: Array) -> Array:
    return np.atleast_2d(view.shape[axis.item()])


def run_of(view: View, indices: Sequence[Size], shape: Sequence[int], item_bytes: int) -> Array:
    """Return the addresses of a vector, whose last axis lies in a row from the position on."""
    addresses = view.address(indices)
    if view.element_shape:
        strides = [stride * item_bytes for stride in dense_strides(shape)]
    else:
        strides = [stride * item_bytes for stride in view.strides[-len(shape) : -1]] + [item_bytes]
    for counter, stride in zip(reversed(counters(shape)), reversed(strides)):
        addresses = addresses + counter * stride
    return addresses.reshape(*shape, *addresses.shape[-2:])


def _dtype(op: Op) -> np.dtype[Any]:
    return numpy_type(element_of(op.result.type))


@rule("memref.load", "vector.load", "vector.maskedload")
def _load(
    emulator: Emulator, op: KernelOp, view: View, indices: list[Size], *masking: Array
) -> Any:
    addresses = run_of(view, indices, shape_of(op), _dtype(op).itemsize)
    return _loaded(emulator, op, view, addresses, *masking)


@rule("vector.gather")
def _gather(
    emulator: Emulator, op: KernelOp, view: View, indices: Any, offsets: Any, *masking: Array
) -> Array:
    addresses = view.address(indices) + offsets[0].astype(np.int64) * view.element_bytes
    return _loaded(emulator, op, view, addresses, *masking)


def _loaded(
    emulator: Emulator,
    op: Op,
    view: View,
    addresses: Array,
    mask: Array | None = None,
    otherwise: Any = 0,
) -> Array:
    values = emulator.load(op, view, addresses, _dtype(op), mask)
    return values if mask is None else np.where(mask, values, otherwise)


@rule("memref.store", "vector.store")
def _store(emulator: Emulator, op: KernelOp, value: Array, view: View, indices: Any) -> None:
    emulator.store(op, view, run_of(view, indices, value.shape[:-2], value.itemsize), value)


@rule("vector.maskedstore")
def _masked_store(
    emulator: Emulator, op: KernelOp, view: View, indices: Any, mask: Array, value: Array
) -> None:
    emulator.store(op, view, run_of(view, indices, value.shape[:-2], value.itemsize), value, mask)


@rule("vector.scatter")
def _scatter(
    emulator: Emulator, op: KernelOp, view: View, indices: Any, offsets: Any, *rest: Array
) -> None:
    mask, value = rest
    addresses = view.address(indices) + offsets[0].astype(np.int64) * view.element_bytes
    emulator.store(op, view, addresses, value, mask)


def _transfer(
    op: KernelOp, view: View, start: list[Size], shape: Sequence[int], mask: Array
) -> tuple[Array, Array]:
    position, mask = transfer_positions(op, view.shape, start, shape, mask)
    addresses = view.address(position)
    return np.broadcast_to(addresses, (*shape, *addresses.shape[-2:])), mask


@rule("vector.transfer_read")
def _transfer_read(
    emulator: Emulator, op: KernelOp, view: View, start: Any, padding: Array, mask: Any = None
) -> Array:
    mask = uniform(True) if mask is None else mask
    return _loaded(emulator, op, view, *_transfer(op, view, start, shape_of(op), mask), padding)


@rule("vector.transfer_write")
def _transfer_write(
    emulator: Emulator, op: KernelOp, value: Array, view: View, start: Any, mask: Any = None
) -> None:
    mask = uniform(True) if mask is None else mask
    addresses, mask = _transfer(op, view, start, value.shape[:-2], mask)
    emulator.store(op, view, addresses, value, mask)


@rule("memref.copy")
def _copy(emulator: Emulator, op: KernelOp, source: View, target: View) -> None:
    position = counters([int(np.max(size)) for size in source.shape])
    inside = reduce(np.logical_and, map(np.less, position, source.shape), uniform(True))
    values = emulator.load(op, source, source.address(position), numpy_type(source.element), inside)
    emulator.store(op, target, target.address(position), values, inside)


@rule("memref.atomic_rmw")
def _atomic(emulator: Emulator, op: KernelOp, value: Array, view: View, indices: Any) -> Array:
    """Serve the lanes in order: in each round, the first that still waits for each address."""
    (kind,) = (_ATOMICS[name] for name in op.attributes if name in _ATOMICS)
    addresses, waiting = view.address(indices), emulator.mask.copy()
    places = np.broadcast_to(view.buffer.starts + addresses, emulator.lanes)
    result = np.zeros(emulator.lanes, value.dtype)
    while waiting.any():
        served = np.zeros_like(waiting)
        served.flat[np.flatnonzero(waiting)[np.unique(places[waiting], True)[1]]] = True
        old = emulator.load(op, view, addresses, value.dtype, served)
        sides = [as_unsigned(x, view.element) if kind.endswith("ui") else x for x in (old, value)]
        new = value if kind == "assign" else COMBINERS[kind](*sides)
        emulator.store(op, view, addresses, new.astype(value.dtype), served)
        result, waiting = np.where(served, old, result), waiting & ~served
    return result
