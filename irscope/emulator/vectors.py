"""What each op on vectors computes, which the reference evaluator shares.

A function here takes the op and its items. Each array ends in the two axes of lanes.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from irscope.compiler.cleanup.evaluation import as_real, as_unsigned, stored
from irscope.emulator.faults import place_of, unsupported
from irscope.emulator.machine import RULES, Emulator, Rule, rule
from irscope.emulator.memory import Size
from irscope.emulator.scalars import uniform
from irscope.ir.dialects.codegen import KernelOp, Masked
from irscope.ir.elements import Array
from irscope.ir.numbers import numpy_type
from irscope.ir.types import Shaped, element_of

FUNCTIONS: dict[str, Callable[..., Any]] = {}
# fmt: off
COMBINERS: dict[str, Any] = {
    "add": np.add, "mul": np.multiply, "and": np.bitwise_and, "or": np.bitwise_or,
    "xor": np.bitwise_xor, "minnumf": np.fmin, "maxnumf": np.fmax,
    **dict.fromkeys(("minui", "minsi", "minimumf"), np.minimum),
    **dict.fromkeys(("maxui", "maxsi", "maximumf"), np.maximum),
}
# fmt: on
EVERY_ELEMENT = uniform(True)
MASKABLE = {
    f"vector.{name}"
    for name in ("transfer_read", "transfer_write", "contract", "multi_reduction", "reduction")
}


def _function(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        FUNCTIONS.update(dict.fromkeys(names, function))
        rule(*names)(partial(_without_emulator, function))
        return function

    return register


def _without_emulator(
    function: Callable[..., Any], _: Emulator, *items: Any, **masking: Any
) -> Any:
    return function(*items, **masking)


@rule("codegen.mask")
def _masked(emulator: Emulator, op: Masked, mask: Array, *otherwise: Array) -> Any:
    inner = op.body.ops[0]
    if not isinstance(inner, KernelOp) or inner.known_as not in MASKABLE:
        raise unsupported(inner.known_as, " under a mask", place_of(op))
    items = inner.items(emulator.read(inner.operands))
    made = RULES[inner.known_as](emulator, inner, *items, mask=mask)
    return np.where(mask, made, otherwise[0]) if otherwise else made


def shape_of(op: KernelOp) -> tuple[int, ...]:
    type = op.results[0].type
    return type.static_shape if isinstance(type, Shaped) else ()


def counters(shape: Sequence[int]) -> list[Array]:
    """Return the position of each element of a vector, along each of its axes."""
    return list(np.indices((*shape, 1, 1), sparse=True)[:-2])


def _with_common_lanes(arrays: Sequence[Array]) -> list[Array]:
    lanes = np.broadcast_shapes(*{each.shape[-2:] for each in arrays})
    return [
        each if each.shape[-2:] == lanes else np.broadcast_to(each, each.shape[:-2] + lanes)
        for each in arrays
    ]


def _reshaped(value: Array, shape: Sequence[int]) -> Array:
    return value.reshape(*shape, *value.shape[-2:])


def transfer_positions(
    op: KernelOp, sizes: Sequence[Size], start: Sequence[Size], shape: Sequence[int], mask: Array
) -> tuple[list[Size], Array]:
    """Return the position of each element of a transfer, and which are to be moved.

    A mask has one axis for each axis of the buffer that the vector runs along, in that order.
    """
    axes: Sequence[int | None] = range(len(sizes) - len(shape), len(sizes))
    if order := op.attributes.get("permutation_map"):
        axes = [next(iter(each.dims), None) for each in order.results]
    along = sorted((axis, own) for own, axis in enumerate(axes) if axis is not None)
    position, steps = list(start), counters(shape)
    if mask.ndim > 2 and along:
        mask = mask[tuple(steps[own][..., 0, 0] for _, own in along)]
    in_bounds = op.attributes.get("in_bounds", ["transfer" not in op.known_as] * len(shape))
    for axis, own in along:
        position[axis] = position[axis] + steps[own]
        if not in_bounds[own]:
            mask = mask & (position[axis] >= 0) & (position[axis] < sizes[axis])
    return position, mask


def _kind(op: KernelOp) -> str:
    return str(op.attributes.get("kind", "add"))


def _widened(op: KernelOp, *arrays: Array) -> list[Array]:
    """Return the operands as the numbers that the op combines."""
    read = as_unsigned if _kind(op).endswith("ui") else as_real
    return [read(array, element_of(value.type)) for array, value in zip(arrays, op.operands)]


def _reduced(op: KernelOp, terms: Array, axes: Sequence[int], mask: Array, *start: Array) -> Array:
    """Return the terms that the mask has, combined in their order after any first value."""
    combine, kept = COMBINERS[_kind(op)], shape_of(op)
    rows, masks = (
        _reshaped(np.moveaxis(each, axes, range(len(axes))), (-1, *kept))
        for each in (terms, np.broadcast_to(mask, terms.shape[:-2] + mask.shape[-2:]))
    )
    if mask.all():
        return stored(reduce(combine, rows, *start), element_of(op.result.type))
    total, has_total = start[0] if start else rows[0], bool(start)
    for row, is_active in zip(rows, masks):
        total = np.where(is_active, np.where(has_total, combine(total, row), row), total)
        has_total = has_total | is_active
    return stored(total, element_of(op.result.type))


@_function("vector.multi_reduction")
def _multi_reduction(
    op: KernelOp, terms: Array, start: Array, axes: list[int], mask: Array = EVERY_ELEMENT
) -> Array:
    terms, start = _widened(op, terms, start)
    return _reduced(op, terms, axes, mask, start)


@_function("vector.reduction")
def _reduction(op: KernelOp, *given: Array, mask: Array = EVERY_ELEMENT) -> Array:
    terms, *start = _widened(op, *given)
    return _reduced(op, terms, range(terms.ndim - 2), mask, *start)


@_function("vector.contract")
def _contract(op: KernelOp, *given: Array, mask: Array = EVERY_ELEMENT) -> Array:
    lhs, rhs, start = _widened(op, *given)
    left, right, kept = ([*each.picked] for each in op.attributes["indexing_maps"])
    loops = range(op.attributes["indexing_maps"][0].dim_count)
    order = [*kept, *(loop for loop in loops if loop not in kept)]
    products = np.einsum(lhs, [*left, ...], rhs, [*right, ...], [*order, ...])
    if mask.ndim > 2:
        mask = mask.transpose(*order, -2, -1)
    return _reduced(op, products, loops[len(kept) :], mask, start)


@_function("vector.outerproduct")
def _outer_product(op: KernelOp, *given: Array) -> Array:
    left, right, *start = _widened(op, *given)
    product = left[:, None] * right if right.ndim > 2 else left * right
    total = COMBINERS[_kind(op)](product, start[0]) if start else product
    return stored(total, element_of(op.result.type))


@_function("vector.fma")
def _fma(op: KernelOp, left: Array, right: Array, added: Array) -> Array:
    return left.astype(np.float64) * right.astype(np.float64) + added.astype(np.float64)


@_function("vector.broadcast", "vector.splat")
def _broadcast(op: KernelOp, value: Array) -> Array:
    return np.broadcast_to(value, shape_of(op) + value.shape[-2:])


@_function("iree_codegen.index_hint", "iree_vector_ext.to_layout")
def _hinted(op: KernelOp, value: Array, *_: Any) -> Array:
    return value


@_function("vector.shape_cast")
def _shape_cast(op: KernelOp, value: Array) -> Array:
    return _reshaped(value, shape_of(op))


@_function("vector.bitcast")
def _bitcast(op: KernelOp, value: Array) -> Array:
    before, after = element_of(op.operands[0].type), element_of(op.result.type)
    rows = np.ascontiguousarray(np.moveaxis(_reshaped(value, [-1]), 0, -1)).view(np.uint8)
    if before.bits < 8 or after.bits < 8:
        bits = np.unpackbits(rows[..., None], -1, min(before.bits, 8), "little")
        bits = bits.reshape(*rows.shape[:2], -1, min(after.bits, 8))
        rows = np.packbits(bits, -1, "little")[..., 0]
    made = stored(rows.view(numpy_type(after)), after)
    return _reshaped(np.moveaxis(made, -1, 0), shape_of(op))


@_function("vector.transpose")
def _transpose(op: KernelOp, value: Array, order: list[int]) -> Array:
    return value.transpose(*order, -2, -1)


@_function("vector.step")
def _step(op: KernelOp) -> Array:
    return counters(shape_of(op))[0]


@_function("ub.poison")
def _poison(op: KernelOp) -> Array:
    return uniform(np.zeros(shape_of(op)))


@_function("vector.create_mask", "vector.constant_mask")
def _mask(op: KernelOp, *counts: Any) -> Array:
    listed = counts[0] if isinstance(counts[0], list) else counts
    inside = map(np.less, counters(shape_of(op) or (1,)), listed)
    return _reshaped(reduce(np.logical_and, inside), shape_of(op))


@_function("vector.from_elements")
def _from_elements(op: KernelOp, *elements: Array) -> Array:
    return _reshaped(np.stack(_with_common_lanes(elements)), shape_of(op))


@_function("vector.to_elements")
def _to_elements(op: KernelOp, value: Array) -> list[Array]:
    return list(_reshaped(value, [-1]))


@_function("vector.shuffle")
def _shuffle(op: KernelOp, first: Array, second: Array, picked: list[int]) -> Array:
    rows = [each if each.ndim > 2 else each[None] for each in _with_common_lanes([first, second])]
    return np.concatenate(rows)[picked]


@_function("llvm.inline_asm")
def _blend(op: KernelOp, code: str, _: str, first: Array, second: Array) -> Array:
    """Run the one instruction that MLIR writes out, in its transposes for AVX2."""
    if not code.startswith("vblendps $0, $1, $2, "):
        raise unsupported(op.known_as, at=place_of(op))
    return np.where(int(code.split()[-1], 16) >> counters(shape_of(op))[0] & 1, second, first)


@_function("vector.interleave")
def _interleave(op: KernelOp, *halves: Array) -> Array:
    return _reshaped(np.stack(_with_common_lanes(halves), -3), shape_of(op))


@_function("vector.deinterleave")
def _deinterleave(op: KernelOp, value: Array) -> list[Array]:
    return [value[..., ::2, :, :], value[..., 1::2, :, :]]


@_function("vector.extract", "vector.extractelement")
def _extract(op: KernelOp, source: Array, position: list[Size]) -> Array:
    for index in position:
        # A position out of range gives poison, for which any element will do.
        index = index % len(source)
        if isinstance(index, int):
            source = source[index]
        else:
            source, index = _with_common_lanes([source, index])
            source = np.take_along_axis(source, index[(None,) * (source.ndim - 2)], 0)[0]
    return source


@_function("vector.insert", "vector.insertelement")
def _insert(op: KernelOp, part: Array, whole: Array, position: list[Size]) -> Array:
    if all(isinstance(index, int) for index in position):
        return _replaced(whole, tuple(position), part)
    chosen = map(np.equal, counters(whole.shape[:-2]), position)
    return np.where(reduce(np.logical_and, chosen), part, whole)


def _replaced(whole: Array, window: tuple[Any, ...], part: Array) -> Array:
    made = _with_common_lanes([whole, part])[0].copy()
    made[window] = part
    return made


@_function("vector.extract_strided_slice")
def _extract_slice(op: KernelOp, source: Array) -> Array:
    pairs = zip(op.attributes["offsets"], op.attributes["sizes"])
    return source[tuple(slice(offset, offset + size) for offset, size in pairs)]


@_function("vector.insert_strided_slice")
def _insert_slice(op: KernelOp, part: Array, whole: Array) -> Array:
    sizes = (1,) * (whole.ndim - part.ndim) + part.shape
    pairs = zip(op.attributes["offsets"], sizes)
    return _replaced(whole, tuple(slice(offset, offset + size) for offset, size in pairs), part)
