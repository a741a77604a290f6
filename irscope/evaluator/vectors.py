"""Vectors in kernels. Their lanes are the last axis, where a scalar has one."""

from functools import reduce
from typing import Any

import numpy as np

from irscope.compiler.cleanup.evaluation import as_real, as_unsigned, stored
from irscope.evaluator.frame import Frame, rule, unevaluable
from irscope.evaluator.kernels import Memory
from irscope.ir.core import Op, Value
from irscope.ir.dialects import vector
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import F64, Float, element_of

# fmt: off
COMBINERS: dict[str, Any] = {
    "add": np.add, "mul": np.multiply, "and": np.bitwise_and, "or": np.bitwise_or,
    "xor": np.bitwise_xor, "minnumf": np.fmin, "maxnumf": np.fmax,
    **dict.fromkeys(("minui", "minsi", "minimumf"), np.minimum),
    **dict.fromkeys(("maxui", "maxsi", "maximumf"), np.maximum),
}
# fmt: on


def _lanes(op: Op, value: Value) -> Array:
    if value.shaped.rank != 1:
        unevaluable(op, " on the vectors of a matrix unit")
    return np.arange(value.shaped.count)


def _joined(parts: list[Array]) -> Array:
    outer = reduce(np.broadcast_shapes, (part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(x, (*outer, x.shape[-1])) for x in parts], -1)


@rule(vector.Broadcast)
def _broadcast(frame: Frame, op: vector.Broadcast, value: Array) -> Array:
    return np.broadcast_to(value, (*value.shape[:-1], _lanes(op, op.output).size))


@rule(vector.Step)
def _step(frame: Frame, op: vector.Step) -> Array:
    return _lanes(op, op.output)


@rule(vector.CreateMask)
def _mask(frame: Frame, op: vector.CreateMask, count: Array) -> Array:
    return _lanes(op, op.output) < count


@rule(vector.FromElements)
def _from_elements(frame: Frame, op: vector.FromElements, *elements: Array) -> Array:
    _lanes(op, op.output)
    return _joined([np.atleast_1d(element) for element in elements])


@rule(vector.Extract)
def _extract(frame: Frame, op: vector.Extract, source: Array, *given: Array) -> Array:
    chosen = _lanes(op, op.source) == (given[0] if given else op.static_position[0])
    source, chosen = np.broadcast_arrays(source, chosen)
    return np.take_along_axis(source, chosen.argmax(-1, keepdims=True), -1)


@rule(vector.Shuffle)
def _shuffle(frame: Frame, op: vector.Shuffle, first: Array, second: Array) -> Array:
    _lanes(op, op.output)
    return _joined([first, second])[..., list(op.lanes)]


@rule(vector.Bitcast)
def _bitcast(frame: Frame, op: vector.Bitcast, source: Array) -> Array:
    before, after = (numpy_type(element_of(value.type)) for value in (op.source, op.output))
    return frame.held(np.ascontiguousarray(source, before).view(after), op.output.type)


@rule(vector.Reduction)
def _reduce(frame: Frame, op: vector.Reduction, source: Array) -> Array:
    element = element_of(op.output.type)
    element = F64 if frame.program.wide and isinstance(element, Float) else element
    lanes = (as_unsigned if op.kind.endswith("ui") else as_real)(source, element)
    return stored(COMBINERS[op.kind].reduce(lanes, -1, keepdims=True), element)


@rule(vector.VectorAccess)
def _access(frame: Frame, op: vector.VectorAccess, *_: Any) -> Array | None:
    fields = op.definition.fields
    given = {
        name: frame.values[getattr(op, name)]
        for name in ("offsets", "mask", "otherwise")
        if name in fields
    }
    value: Value = getattr(op, "value")  # noqa: B009
    memory: Memory = frame.values[op.buffer]
    *outer, last = frame.read(op.indices)
    indices = [*outer, last + given.get("offsets", _lanes(op, value))]
    inner = frame.only(given["mask"]) if "mask" in given else frame
    if not op.results:
        memory.store(inner, op, indices, frame.values[value])
        return None
    loaded = memory.load(inner, op, indices)
    return np.where(given["mask"], loaded, given["otherwise"]) if "mask" in given else loaded
