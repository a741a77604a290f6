"""The `stream` phase. A resource is an array of bytes, and work is done as soon as it is met.

Commands write resources in place, so none shares its bytes with a tensor, a constant or a file.
"""

from typing import Any

import numpy as np

from irscope.emulator.faults import Fault
from irscope.evaluator.frame import Frame, as_bytes, from_bytes, rule
from irscope.evaluator.kernels import launch
from irscope.ir.core import Op, Value
from irscope.ir.dialects import flow, stream
from irscope.ir.dialects.tensor import mixed
from irscope.ir.elements import Array
from irscope.ir.types import Tensor

_REACHED = np.asarray(True)
"""Every timepoint."""


def _range(op: Op, data: Array, offset: Array, length: Array) -> Array:
    if not 0 <= offset <= offset + length <= data.size:
        raise Fault(op, f"{length} bytes at {offset} lie outside a resource of {data.size}")
    return data[int(offset) : int(offset + length)]


def _fresh(op: Op, size: Array) -> Array:
    if size < 0:
        raise Fault(op, f"a resource has the negative size {size}")
    return np.zeros(int(size), np.uint8)


def _bytes_of(frame: Frame, value: Value) -> Array:
    return as_bytes(frame.values[value], value.type)


def _launch(frame: Frame, op: stream.Dispatch | stream.Launch, bindings: list[Array]) -> None:
    offered = zip(op.variants, frame.read(op.conditions)) if isinstance(op, stream.Launch) else ()
    kernel = frame.program.symbols[next((name for name, holds in offered if holds), op.kernel)]
    assert isinstance(kernel, flow.Kernel)
    launch(frame.program, kernel, frame.read(op.arguments), bindings)


@rule(stream.Import)
def _import(frame: Frame, op: stream.Import, given: Array) -> list[Array]:
    type = op.tensor_type
    assert isinstance(type, Tensor)
    sizes = (np.asarray(given.shape[axis]) for axis in type.dynamic_axes)
    return [as_bytes(given, type).copy(), *sizes]


@rule(stream.Export)
def _export(frame: Frame, op: stream.Export, source: Array, *_: Array) -> Array:
    type = op.tensor_type
    assert isinstance(type, Tensor)
    return from_bytes(op, source, type, frame.sizes(op, mixed(type.shape, op.dims))).copy()


@rule(stream.Empty)
def _empty(frame: Frame, op: stream.Empty, size: Array) -> Array:
    return _fresh(op, size)


@rule(stream.Splat)
def _splat(frame: Frame, op: stream.Splat, *_: Array) -> Array:
    return np.resize(_bytes_of(frame, op.pattern), frame.sizes(op, op.sizes))


@rule(stream.Words)
def _words(frame: Frame, op: stream.Words, *_: Array) -> Array:
    return np.concatenate([_fresh(op, np.asarray(0)), *(_bytes_of(frame, v) for v in op.words)])


@rule(stream.Copying)
def _clone(frame: Frame, op: stream.Copying, *_: Array) -> Array:
    return _range(op, *frame.read([op.source, op.offset, op.size])).copy()


@rule(stream.Dispatch)
def _dispatch(frame: Frame, op: stream.Dispatch, *_: Array) -> list[Array]:
    bindings, results = frame.read(op.inputs), []
    for tie, size in zip(op.tied or [-1] * len(op.outputs), frame.read(op.sizes)):
        if tie < 0:
            bindings.append(_fresh(op, size))
        else:
            bindings[tie] = bindings[tie].copy()
        results.append(bindings[tie])
    _launch(frame, op, bindings)
    return results


@rule(stream.Constant)
def _constant(frame: Frame, op: stream.Constant) -> Array:
    return as_bytes(op.value.array, op.value.type).copy()


@rule(stream.Constants)
def _pool(frame: Frame, op: stream.Constants, size: Array) -> Array:
    pool = _fresh(op, size)
    for value, offset in zip(op.values, op.offsets):
        data = as_bytes(value.array, value.type)
        pool[offset : offset + data.size] = data
    return pool


@rule(stream.Parameter)
def _parameter(frame: Frame, op: stream.Parameter) -> Array:
    return frame.program.parameter(op.scope, op.key, op.size).copy()


@rule(stream.Subview)
def _subview(frame: Frame, op: stream.Subview, *operands: Array) -> Array:
    return _range(op, *operands)


@rule(stream.Load)
def _load(frame: Frame, op: stream.Load, source: Array, offset: Array) -> Array:
    type = op.value.type
    return frame.held(from_bytes(op, source[int(offset) :], type, ()).copy(), type)


@rule(stream.Status)
def _status(frame: Frame, op: stream.Status) -> Array:
    return np.zeros(flow.STATUS_WORDS * 4, np.uint8)


@rule(stream.Execute)
def _execute(frame: Frame, op: stream.Execute, *_: Array) -> list[Array]:
    return [*frame.run(op.body), _REACHED]


@rule(stream.Commands)
def _commands(frame: Frame, op: stream.Commands, *_: Array) -> Array:
    frame.execute(op.body.ops)
    return _REACHED


@rule(stream.Alloca)
def _alloca(frame: Frame, op: stream.Alloca, *_: Array) -> list[Array]:
    return [_fresh(op, frame.values[op.size]), _REACHED]


@rule(stream.Fill)
def _fill(frame: Frame, op: stream.Fill, _: Array, *target: Array) -> None:
    filled = _range(op, *target)
    filled[...] = np.resize(_bytes_of(frame, op.pattern), filled.size)


@rule(stream.Copy)
def _copy(frame: Frame, op: stream.Copy, source: Array, offset: Array, *target: Array) -> None:
    _range(op, *target)[...] = _range(op, source, offset, target[-1])


@rule(stream.Launch)
def _launch_command(frame: Frame, op: stream.Launch, *_: Array) -> None:
    ranges = zip(*map(frame.read, (op.buffers, op.offsets, op.lengths)))
    _launch(frame, op, [_range(op, *each) for each in ranges])


@rule(stream.Immediate, stream.Join, stream.Dealloca, stream.Await, stream.Barrier, stream.Check)
def _order(frame: Frame, op: Op, *_: Any) -> list[Array]:
    return [_REACHED] * len(op.results)
