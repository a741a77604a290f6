"""Inputs as rules need them: broadcast together, or as numbers of the host."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import cast

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, Dim, MismatchError, Size
from irscope.compiler.frontends.onnx.equations import leaves_of, substituted
from irscope.compiler.frontends.onnx.translator import OnnxTranslator
from irscope.ir.core import Value
from irscope.ir.types import F32, F64, I64

_LONG = 5040
"""Stands for any size of an argument, to tell `min(n, 1)` from `min(n, 512)`."""

Integers = Array | Sequence[int] | None
"""An input in later opsets, an attribute in earlier ones."""


def wide(x: Array) -> Array:
    return x.astype(tn.widened(x.dtype))


def sizes_in(given: Integers) -> list[Size]:
    return tn.to_sizes(given) if isinstance(given, Array) else list(given or ())


def constants(sizes: Sequence[Size]) -> list[int] | None:
    known = [size for size in sizes if isinstance(size, int)]
    return known if len(known) == len(sizes) else None


def constant(x: Array, what: str) -> int:
    if isinstance(known := tn.to_size(x), Dim):
        raise MismatchError(f"needs {what} to be known when the model is compiled")
    return known


def if_equal(tb: tn.TensorBuilder, left: Size, right: Size, then: Size, otherwise: Size) -> Size:
    condition = tn.equal(tb.scalar(left, I64), right)
    return (
        then
        if then == otherwise
        else tn.to_size(tn.where(condition, tb.scalar(then, I64), otherwise))
    )


def by_axis(
    x: Array, axes: Sequence[Size], values: Sequence[Size], rest: Sequence[Size]
) -> list[Size]:
    """Return `rest` with `values` at `axes`, which may be known only when the program runs."""
    found = list(rest)
    for axis, value in zip(axes, values, strict=True):
        if isinstance(axis, int):
            found[x.axis(axis)] = value
        else:
            found = [
                if_equal(x.builder, axis % x.rank, n, value, old) for n, old in enumerate(found)
            ]
    return found


def along_any(x: Array, axis: Size, choices: int, function: Callable[[int], Array]) -> Array:
    """Return `function(axis)`. An axis that is not a constant is among the first `choices`."""
    if isinstance(axis, int):
        return function(x.axis(axis))
    if choices == 1:
        return function(0)
    is_last = tn.equal(x.builder.scalar(axis % x.rank, I64), choices - 1)
    return tn.branch(
        is_last,
        lambda: [function(choices - 1)],
        lambda: [along_any(x, axis, choices - 1, function)],
    )[0]


def along_channels(values: Array, x: Array, axis: int = 1) -> Array:
    """Return a vector shaped to broadcast along one axis of `x`, or a single value as it is."""
    if values.count == 1:
        return tn.squeeze(values)
    return tn.expand_dims(values, range(1, x.rank - x.axis(axis)))


def on_host(function: Callable[..., Array], *arrays: Array) -> Array:
    """Apply a function, on the host for floats that come from shapes and may become shapes."""
    tb, are_small = arrays[0].builder, all(x.items is not None for x in arrays)
    if are_small and all(
        x.items is not None and x.count != 0 and x.dtype in (F32, F64)
        for x in tn.broadcast(*arrays)
    ):
        with tb.scalar_code():
            return function(*arrays)
    return function(*arrays)


def comes_from_data(size: Size) -> bool:
    return any(atom.kind != "axis" for atom in leaves_of(size))


def broadcast(*arrays: Array) -> Sequence[Array]:
    """Stretch the dynamic sizes that may well be 1, and leave the rest to be checked as equal.

    To stretch them all would put a gather between every two ops of a model with a dynamic batch.
    """
    tb, rank = cast(OnnxTranslator, arrays[0].builder), max(x.rank for x in arrays)
    shapes = [list(x.shape) for x in arrays]
    for axis in range(-rank, 0):
        sized = [(x, s) for x, s in zip(arrays, shapes) if x.rank >= -axis and s[axis] != 1]
        if len({shape[axis] for _, shape in sized}) < 2:
            continue
        loose = [shape for x, shape in sized if _may_stretch(x, shape[axis])]
        firm = [shape[axis] for x, shape in sized if not _may_stretch(x, shape[axis])]
        common = reduce(tb.same_size, firm) if firm else tb.stretched_size([s[axis] for s in loose])
        for shape in loose:
            shape[axis] = common
    return [_stretched(x, shape) for x, shape in zip(arrays, shapes)]


def _is_argument(x: Array, value: object) -> bool:
    return isinstance(value, Value) and value.owner is cast(OnnxTranslator, x.builder).entry


def _may_stretch(x: Array, size: Size) -> bool:
    if isinstance(size, int):
        return False
    return (
        _is_argument(x, x.parts[0])
        or not all(_is_argument(x, atom.left) for atom in leaves_of(size))
        or substituted(size, lambda atom: _LONG if atom.kind == "axis" else None) == 1
    )


def _stretched(x: Array, shape: list[Size]) -> Array:
    tb = cast(OnnxTranslator, x.builder)
    x, shape = tb.simplified(x), [tb.equations.simplest(size) for size in shape]
    if x.shape == tuple(shape):
        return x
    if not _is_argument(x, x.parts[0]):
        return tn.stretch(x, shape)
    # An argument is in memory already, so a branch around it costs no fusion.
    fits = tn.equal(tb.scalar(x.count, I64), tn.product(shape))
    return tn.branch(fits, lambda: [tn.broadcast_to(x, shape)], lambda: [tn.stretch(x, shape)])[0]
