"""Computes, with NumPy, the generic ops whose inputs are all constants."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from irscope.compiler.cleanup.evaluation import can_evaluate, evaluate
from irscope.compiler.generics.builder import Access, accesses, is_splat, result_position
from irscope.compiler.generics.kinds import is_view, summand
from irscope.compiler.generics.sizes import underlying
from irscope.compiler.optimize.simplify import TENSORS
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import Affine, Variable
from irscope.ir.affine_bounds import bounds
from irscope.ir.core import Block, Value
from irscope.ir.dialects import arith, cf, linalg, scf, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Array, Elements
from irscope.ir.numbers import numpy_type
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import Scalar, Tensor, element_of

CONSTANTS = PatternSet(TENSORS)

# A result may be this large, or else as large as what it is made from.
_SMALL_BYTES = 64 * 1024
MAX_REDUCED_STEPS = 1 << 22
MAX_VIEWS = 8


class FoldConstants(Pass, name="fold-constants", optional=True):
    """Compute now what depends on constants alone, unless that makes the module much larger."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        CONSTANTS.apply(module, rw)


class _LeftToRunTime(Exception):
    """The generic op does something that we do not evaluate, or would fail."""


def _stored_bytes(value: Value, depth: int = MAX_VIEWS) -> int | None:
    """Return how much data a constant takes, if `value` is one or a view of one."""
    value = underlying(value)
    op = value.owner
    if isinstance(op, arith.Constant):
        if not isinstance(op.value, Elements) or op.value.is_splat:
            return 0
        return op.value.type.count * op.value.type.element.bytes if op.value.has_data else None
    if isinstance(op, tensor.Splat | tensor.FromElements):
        numbers = all(isinstance(each.owner, arith.Constant) for each in op.operands)
        return 0 if numbers and value.tensor.is_static else None
    if depth and is_view(op) and len(op.inputs) == 1 and value.tensor.is_static:
        return _stored_bytes(op.inputs[0], depth - 1)
    return None


def _array(value: Value) -> Array:
    if isinstance(value.type, Scalar):
        return np.array(arith.constant_of(value)).astype(numpy_type(value.type))
    if not value.tensor.is_static:
        raise _LeftToRunTime
    source, shape = underlying(value), value.tensor.static_shape
    match source.owner:
        case arith.Constant(value=Elements() as held):
            return held.reshaped(value.tensor).array if held.is_splat else held.array.reshape(shape)
        case tensor.Splat(value=scalar):
            return np.broadcast_to(_array(scalar), shape)
        case tensor.FromElements(elements=elements):
            return np.array([_array(each) for each in elements]).reshape(shape)
    assert isinstance(source.owner, linalg.Generic)
    return _Evaluation(source.owner).results()[0].reshape(shape)


@CONSTANTS.pattern
def fold_elements(op: tensor.FromElements, rw: Rewriter) -> Value | None:
    if _stored_bytes(op.output) is None:
        return None
    return rw.constant(Elements.of(op.output.tensor, _array(op.output)))


@CONSTANTS.pattern
def fold_generic(op: linalg.Generic, rw: Rewriter) -> list[Value] | None:
    given = 0
    for value, argument in zip(op.operands, op.body.arguments):
        if argument.users:
            if (size := _stored_bytes(value)) is None:
                return None
            given += size
    for value in op.captures():
        if (size := _stored_bytes(value)) is None:
            return None
        given += size
    extents = op.extents()
    if None in extents or not all(value.tensor.is_static for value in op.results):
        return None
    made = sum(value.tensor.count * value.tensor.element.bytes for value in op.results)
    if made > max(given, _SMALL_BYTES) or (is_view(op) and _is_read_in_place(op.result)):
        return None
    if op.reduction_loops and math.prod(filter(None, extents)) > MAX_REDUCED_STEPS:
        return None
    try:
        arrays = _Evaluation(op).results()
    except _LeftToRunTime:
        return None
    return [rw.constant(_elements(value.tensor, array)) for value, array in zip(op.results, arrays)]


def _is_read_in_place(value: Value) -> bool:
    """Return whether each user can read a view through its maps, which saves a copy."""
    for user in value.users:
        if user.results and underlying(user.results[0]) is underlying(value):
            if not _is_read_in_place(user.results[0]):
                return False
        elif not isinstance(user, linalg.Generic):
            return False
    return True


def _elements(type: Tensor, array: Array) -> Elements:
    if array.nbytes <= _SMALL_BYTES and array.tobytes() == array.flat[:1].tobytes() * array.size:
        array = array.flat[:1]
    return Elements.of(type, array)


class _Evaluation:
    """Each value of the body is an array with an axis for each loop, which NumPy broadcasts."""

    def __init__(self, op: linalg.Generic) -> None:
        self.op = op
        self.extents = tuple(extent or 0 for extent in op.extents())
        self.values: dict[Value, Array] = {}

    def results(self) -> list[Array]:
        op = self.op
        for access, argument in zip(accesses(op), op.body.arguments):
            if argument.users:
                self.values[argument] = self._read(access)
        if op.reduction_loops:
            arrays = [self._sum()]
        else:
            arrays = [np.broadcast_to(a, self.extents) for a in self._run(op.body, np.array(True))]
        orders = ([index.dim or 0 for index in result_position(value)] for value in op.results)
        return [array.transpose(order) for array, order in zip(arrays, orders)]

    def _sum(self) -> Array:
        op, term = self.op, summand(self.op)
        if term is None or element_of(term.type).bits < 32 or not is_splat(op.outputs[0]):
            raise _LeftToRunTime
        start = _array(op.outputs[0]).flat[:1].reshape(())
        self.values[op.body.arguments[-1]] = start
        self._run(op.body, np.array(True))
        terms = np.broadcast_to(self._get(term), self.extents)
        with np.errstate(all="ignore"):
            return np.asarray(terms.sum(tuple(op.reduction_loops), start.dtype) + start)

    def _read(self, access: Access) -> Array:
        array = _array(access.value)
        steps = [[index.stride(n) for n in range(len(self.extents))] for index in access.position]
        for index, size, row in zip(access.position, array.shape, steps):
            low, high = bounds(index, self.extents)
            if None in row:
                return self._gather(array, list(map(self._index, access.position)), np.array(True))
            if low < 0 or high >= size:
                raise _LeftToRunTime
        strides = [
            sum((row[loop] or 0) * stride for row, stride in zip(steps, array.strides))
            for loop in range(len(self.extents))
        ]
        corner = np.asarray(array[tuple(slice(index.constant, None) for index in access.position)])
        shape = [extent if stride else 1 for extent, stride in zip(self.extents, strides)]
        # NumPy's strided views do not keep the types that ml_dtypes adds.
        raw = corner.view(f"u{array.itemsize}")
        return np.lib.stride_tricks.as_strided(raw, shape, strides, writeable=False).view(
            array.dtype
        )

    def _counter(self, loop: int) -> Array:
        shape = [-1 if each == loop else 1 for each in range(len(self.extents))]
        return np.arange(self.extents[loop]).reshape(shape)

    def _index(self, expression: Affine) -> Array:
        total: Any = expression.constant
        for atom, factor in expression.terms:
            if isinstance(atom, Variable):
                total = total + self._counter(atom.position) * factor
            else:
                total = total + _OPERATORS[atom.operator](*map(self._index, atom[1:])) * factor
        return np.asarray(total)

    def _gather(self, array: Array, indices: Sequence[Array], active: Array) -> Array:
        for index, size in zip(indices, array.shape):
            if not size or np.any(active & ((index < 0) | (index >= size))):
                raise _LeftToRunTime
        return np.asarray(array[tuple(i.clip(0, n - 1) for i, n in zip(indices, array.shape))])

    def _get(self, value: Value) -> Array:
        return self.values[value] if value in self.values else _array(value)

    def _run(self, block: Block, active: Array) -> list[Array]:
        """Evaluate a block for all steps at once. `active` says at which of them it would run."""
        for op in block.ops[:-1]:
            operands = [self._get(value) for value in op.operands]
            if isinstance(op, arith.Constant):
                continue
            if isinstance(op, linalg.Index):
                made = [self._counter(op.loop)]
            elif isinstance(op, tensor.Extract):
                made = [self._gather(operands[0], operands[1:], active)]
            elif isinstance(op, cf.Assert) and np.all(operands[0] | ~active):
                made = []
            elif isinstance(op, scf.If) and op.otherwise.blocks:
                (taken,) = operands
                sides = (
                    self._run(op.then, active & taken),
                    self._run(op.otherwise.entry, active & ~taken),
                )
                made = [np.where(taken, *pair) for pair in zip(*sides)]
            elif op.operands and op.results and can_evaluate(op):
                made = evaluate(op, operands)
            else:
                raise _LeftToRunTime
            self.values.update(zip(op.results, made))
        return [self._get(value) for value in block.terminator.operands]


_OPERATORS: dict[str, Any] = {
    "floordiv": np.floor_divide,
    "ceildiv": lambda left, right: -(-left // right),
    "mod": np.mod,
    "*": np.multiply,
}
