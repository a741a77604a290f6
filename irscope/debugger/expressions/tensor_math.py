"""Operators and functions on whole tensors, with NumPy's names and its broadcasting."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from types import EllipsisType
from typing import Any

import numpy as np

from irscope.debugger.tensors import Array
from irscope.support.dtypes import BY_NAME
from irscope.support.errors import UsageError
from irscope.support.text import did_you_mean

MAX_ELEMENTS = 1 << 28
"""Of an operand or a result, since two long vectors may broadcast to more than memory holds."""

Operand = Array | int | float | tuple[int, ...]
Key = Array | int | slice | EllipsisType


def widened(array: Array) -> Array:
    """Return the elements as i64, or as f32 at least, so that a difference is not cut short."""
    if array.dtype.kind in "iu":
        return array if array.itemsize == 8 else array.astype(np.int64)
    is_narrow = array.dtype.kind != "b" and array.itemsize < 4
    return array.astype(np.float32) if is_narrow else array


def shape_text(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "a single value"


def require_modest(shape: Sequence[int]) -> None:
    if prod(shape) > MAX_ELEMENTS:
        raise UsageError(
            f"{shape_text(shape)} has more than the {MAX_ELEMENTS:,} elements that an expression "
            "computes with",
            hint="take a slice",
        )


def operate(symbol: str, operands: Sequence[Operand]) -> Array:
    """Return the result of an operator of `syntax.PRECEDENCE`, or of a unary one."""
    if symbol not in _LOGICAL:
        operands = [_as_number(each) for each in operands]
    function = _BINARY[symbol] if len(operands) == 2 else _UNARY[symbol]
    return _applied(f"'{symbol}'", partial(_elementwise, f"'{symbol}'", function), operands, {})


def call(name: str, arguments: Sequence[Operand], keywords: Mapping[str, Operand]) -> Array:
    """Return the result of one of `FUNCTIONS`."""
    function = function_named(name)
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments, **keywords)
    except TypeError:
        hint = f"to compare two, write {name}imum(a, b)" if name in ("max", "min") else None
        raise UsageError(f"usage: {usage(name)}", hint=hint) from None
    return _applied(name, function, arguments, keywords)


def gather(array: Array, keys: Sequence[Key]) -> Array:
    """Return the elements that masks, tensors of indices or backward slices choose."""

    def chosen(whole: Array) -> Any:
        # Indexing a stand-in whose elements take no bytes tells the size of the result.
        require_modest(np.empty(whole.shape, np.dtype([]))[tuple(keys)].shape)
        return whole[tuple(keys)]

    return _applied("that index", chosen, [array], {})


def function_named(name: str) -> Callable[..., Any]:
    if name not in FUNCTIONS:
        hint = did_you_mean(name, FUNCTIONS) or "see `help expressions`"
        raise UsageError(f"there is no function '{name}'", hint=hint)
    return FUNCTIONS[name]


def usage(name: str) -> str:
    def spelt(parameter: inspect.Parameter) -> str:
        if parameter.kind is parameter.VAR_POSITIONAL:
            return f"{parameter.name}..."
        is_optional = parameter.kind is parameter.KEYWORD_ONLY
        return f"[{parameter.name}=N]" if is_optional else parameter.name

    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    return f"{name}({', '.join(map(spelt, parameters))})"


def _applied(
    name: str,
    function: Callable[..., Any],
    arguments: Sequence[Operand],
    keywords: Mapping[str, Operand],
) -> Array:
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(function(*arguments, **keywords))
        if result.dtype.hasobject:
            raise OverflowError("a number does not fit 64 bits")
    except (TypeError, ValueError, ArithmeticError, IndexError) as error:
        # NumPy's own words for a wrong element type speak of its ufuncs and casting rules.
        is_numpys = isinstance(error, TypeError) and "ufunc" in str(error)
        cause = "it does not take elements of that type" if is_numpys else error
        shown = " and ".join(map(_described, arguments))
        raise UsageError(f"cannot apply {name} to {shown}: {cause}") from None
    return result


def _described(operand: Operand) -> str:
    if not isinstance(operand, np.ndarray):
        return str(operand)
    kind = {"b": "truth values", "i": "integers", "u": "integers"}.get(operand.dtype.kind, "floats")
    return f"{shape_text(operand.shape)} {kind}"


def _as_number(operand: Operand) -> Operand:
    is_mask = isinstance(operand, np.ndarray) and operand.dtype.kind == "b"
    return np.asarray(operand, np.int64) if is_mask else operand


def _elementwise(name: str, function: Callable[..., Any], *operands: Operand) -> Any:
    shapes = [np.shape(each) for each in operands]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        shown = " and ".join(shape_text(each) for each in shapes if each)
        raise UsageError(
            f"the shapes {shown} do not fit for {name}", hint=_remedy(shapes)
        ) from None
    require_modest(shape)
    return function(*operands)


def _remedy(shapes: Sequence[tuple[int, ...]]) -> str:
    first, *_, last = (shape for shape in shapes if shape)
    if prod(first) == prod(last):
        return "they have as many elements: try transpose(T, 0, 2, 1) or reshape(T, U.shape)"
    return "counted from the last, each two sizes must be equal, or one of them 1"


def _divide(left: Operand, right: Operand) -> Any:
    """Divide as C does: the quotient of two integers is rounded towards zero."""
    if np.result_type(left, right).kind in "fc":
        return np.divide(left, right)
    return (left - _remainder(left, right)) // right


def _remainder(left: Operand, right: Operand) -> Any:
    if np.result_type(left, right).kind not in "fc" and not np.all(right):
        raise ZeroDivisionError("an integer is divided by zero")
    return np.fmod(left, right)


_LOGICAL = ("&", "|", "^", "~", "!")
_UNARY: dict[str, Callable[..., Any]] = {"-": np.negative, "~": np.invert, "!": np.logical_not}
_BINARY: dict[str, Callable[..., Any]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": _divide,
    "%": _remainder,
    "**": np.power,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "<<": np.left_shift,
    ">>": np.right_shift,
}


def _of_each(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda T: function(_as_number(T))


def _of_pairs(function: np.ufunc) -> Callable[..., Any]:
    return lambda a, b: _elementwise(function.__name__, function, a, b)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda T, *, axis=None: function(T, axis=axis)


def _accumulation(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a reduction that adds floats in f64, so that it adds no error of its own."""

    def accumulate(T: Operand, *, axis: int | None = None) -> Any:
        if function in (np.mean, np.std) and not np.size(T):
            raise ValueError("it has no elements")
        return function(_in_f64(T), axis=axis)

    return accumulate


def _in_f64(operand: Operand) -> Array:
    array = np.asarray(operand)
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def _conversion(type: str) -> Callable[..., Any]:
    def convert(T: Operand) -> Array:
        if np.iscomplexobj(T):
            raise ValueError("that would drop the imaginary parts")
        return np.asarray(T).astype(BY_NAME[type].dtype)

    return convert


def _sizes(given: Sequence[Any]) -> Any:
    """Return the sizes of `reshape(T, 2, 4)` or of `reshape(T, U.shape)`."""
    return given[0] if len(given) == 1 and isinstance(given[0], tuple) else given


def _where(condition: Operand, a: Operand, b: Operand) -> Any:
    return _elementwise("where", np.where, condition, a, b)


def _isclose(a: Operand, b: Operand, *, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return _elementwise("isclose", partial(np.isclose, rtol=rtol, atol=atol), a, b)


def _allclose(a: Operand, b: Operand, *, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return _isclose(a, b, rtol=rtol, atol=atol).all()


def _cosine(a: Operand, b: Operand) -> Any:
    left, right = _elementwise("cosine", np.broadcast_arrays, _in_f64(a), _in_f64(b))
    return np.sum(left * right) / (np.linalg.norm(left) * np.linalg.norm(right))


def _matmul(a: Operand, b: Operand) -> Any:
    left, right = np.shape(a), np.shape(b)
    if not (left and right) or left[-1] != right[-2:][0]:
        raise ValueError("the columns of the first must be as many as the rows of the second")
    require_modest([*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:]])
    return np.matmul(_as_number(a), _as_number(b))


_OF_EACH = "abs sqrt exp log tanh sin cos sign round floor ceil isnan isinf isfinite"
_REDUCTIONS = "max min argmax argmin any all count_nonzero"

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _of_each(getattr(np, name)) for name in _OF_EACH.split()},
    "maximum": _of_pairs(np.maximum),
    "minimum": _of_pairs(np.minimum),
    "where": _where,
    "isclose": _isclose,
    **{name: _reduction(getattr(np, name)) for name in _REDUCTIONS.split()},
    **{name: _accumulation(getattr(np, name)) for name in ("sum", "mean", "std")},
    "norm": _accumulation(np.linalg.norm),
    "allclose": _allclose,
    "cosine": _cosine,
    "matmul": _matmul,
    "argwhere": _of_each(np.argwhere),
    "sort": _of_each(np.sort),
    "reshape": lambda T, *sizes: np.reshape(T, _sizes(sizes)),
    "transpose": lambda T, *axes: np.transpose(T, axes or None),
    **{type: _conversion(type) for type in ("f16", "bf16", "f32", "f64", "i32", "i64")},
}
