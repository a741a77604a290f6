"""The `custom_call`s that JAX emits: for symbolic shapes, sharding, and linear algebra."""

import re
from collections.abc import Callable
from typing import Any

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.compiler.frontends.stablehlo.numerics import factor_of, solved
from irscope.compiler.frontends.stablehlo.randomness import random_bits
from irscope.compiler.frontends.stablehlo.reductions import (
    over_windows,
    slides_of,
    sorted_by,
    top_in_total_order,
)
from irscope.compiler.frontends.stablehlo.translator import (
    FUNCTIONS,
    HloTranslator,
    Rule,
    dtype_of,
    rule,
    shape_of,
)
from irscope.ir.attributes import Dictionary, Number
from irscope.ir.core import Op
from irscope.ir.dialects import func
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.stablehlo.regions import CustomCall
from irscope.ir.types import I32, Tensor, TupleType

CALLS: dict[str, Rule] = {}
"""By name. In those of LAPACK, `?` stands for the letter of the element type."""

_LAPACK = re.compile(r"lapack_[sdcz](?=\w+_ffi$)")
_PLACEHOLDER = re.compile(r"\{(\d+)\}")


def call(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        CALLS.update(dict.fromkeys(names, function))
        return function

    return register


def _key(op: CustomCall) -> str:
    return _LAPACK.sub("lapack_?", op.name)


def unknown_calls(module: Module) -> list[Op]:
    return [op for op in module.walk(CustomCall) if _key(op) not in CALLS]


@rule(CustomCall)
def custom_call(tr: HloTranslator, op: CustomCall, *operands: Any) -> Any:
    # JAX passes the shapes of dynamic results after the operands proper.
    shapes = op.attributes.get("indices_of_shape_operands")
    operands = operands[: len(operands) - shapes.type.count] if shapes else operands
    try:
        made = CALLS[_key(op)](tr, op, *operands)
    except (TypeError, AttributeError) as error:
        raise MismatchError("has operands or attributes that it does not take") from error
    if [type(value.type) for value in op.results] == [TupleType]:
        return tuple(made)
    return made[: len(op.results)] if isinstance(made, list) else made


def _setting(op: Op, key: str, default: Any = None) -> Any:
    for holder in ("mhlo.backend_config", "backend_config", "mhlo.attributes"):
        settings = op.attributes.get(holder)
        if isinstance(settings, Dictionary) and key in settings:
            value = settings[key]
            return value.value if isinstance(value, Number) else value
    if default is None:
        raise MismatchError(f"needs '{key}' in its backend_config")
    return default


def _letter(op: Op, key: str) -> str:
    return chr(_setting(op, key))


def _is_lower(op: CustomCall) -> bool:
    return _letter(op, "uplo") == "L" if _LAPACK.match(op.name) else bool(_setting(op, "lower"))


@call("Sharding", "LayoutConstraint", "annotate_device_placement", "xla.sdy.FuncResultSharding")
def _unchanged(tr: HloTranslator, op: Op, *operands: Any) -> list[Any]:
    return list(operands)


@call("shape_assertion")
def _shape_assertion(tr: HloTranslator, op: Op, holds: Array, *shown: Array) -> list[Array]:
    def number(placeholder: re.Match[str]) -> str:
        known = [x.literal for x in shown[int(placeholder[1]) :][:1]]
        return "?" if known in ([], [None]) else str(known[0])

    message = str(op.attributes.get("error_message", "a shape assertion failed"))
    tn.require(holds, _PLACEHOLDER.sub(number, message))
    return []


@call(
    *(
        f"mhlo.{name}"
        for name in ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "erf", "sinh", "tan")
    )
)
def _function(tr: HloTranslator, op: CustomCall, x: Array) -> Array:
    return FUNCTIONS[op.name.replace("mhlo", "chlo")](x)


@call("mhlo.topk", "stablehlo.dynamic_top_k")
def _top_k(tr: HloTranslator, op: Op, x: Array, k: Array | None = None) -> list[Array]:
    count = _setting(op, "k") if k is None else tn.to_size(k, natural=True)
    return top_in_total_order(x, count, _setting(op, "largest", True))


@call("TopK")
def _xla_top_k(tr: HloTranslator, op: Op, x: Array) -> list[Array]:
    made = op.results[0].type
    values = made.members[0] if isinstance(made, TupleType) else made
    k = values.shape[-1] if isinstance(values, Tensor) else None
    if k is None:
        raise MismatchError("needs a static k")
    return top_in_total_order(x, k)


@call("ApproxTopK", "stablehlo.dynamic_approx_top_k")
def _approximate_top_k(tr: HloTranslator, op: CustomCall, *operands: Array) -> list[Array]:
    """Return the exact top k, which the op allows."""
    count, axis = len(op.results), _setting(op, "reduction_dim")
    ordered = sorted_by(
        lambda *scalars: tr.inline(op.computations[0], scalars), operands[:count], axis
    )
    k = op.results[0].tensor.shape[axis]
    return [
        tn.narrow(x, axis, 0, tn.to_size(operands[-1], natural=True) if k is None else k)
        for x in ordered
    ]


@call("stablehlo.dynamic_reduce_window")
def _dynamic_reduce_window(tr: HloTranslator, op: CustomCall, *operands: Array) -> list[Array]:
    count, body = len(op.results), tr.symbols[op.computations[0]]
    window, *lists, flat = map(tn.to_sizes, operands[2 * count :])
    strides, spreads, dilations = ([n for n in sizes if isinstance(n, int)] for sizes in lists)
    if not isinstance(body, func.Function) or len(strides + spreads + dilations) < 3 * len(window):
        raise MismatchError("needs a function to reduce by, and static strides and dilations")
    slides = slides_of(len(window), strides, list(zip(flat[::2], flat[1::2])), dilations, spreads)
    return over_windows(
        tr, body.entry, operands[:count], operands[count : 2 * count], window, slides
    )


@call("stablehlo.dynamic_rng_bit_generator")
def _dynamic_random_bits(tr: HloTranslator, op: Op, state: Array, sizes: Array) -> list[Array]:
    algorithm = "THREE_FRY" if "THREE_FRY" in str(op.attributes.get("rng_algorithm")) else "PHILOX"
    return random_bits(algorithm, state, shape_of(op.results[1], sizes), dtype_of(op.results[1]))


@call("cu_threefry2x32", "cu_threefry2x32_ffi", "hip_threefry2x32_ffi")
def _threefry(tr: HloTranslator, op: Op, *words: Array) -> list[Array]:
    return tn.threefry(words[:2], words[2:4])


def _with_status(a: Array, *results: Array) -> list[Array]:
    """Append LAPACK's last result, which is 0 for each matrix where all went well."""
    return [*results, a.builder.full(a.shape[:-2], 0, I32)]


@call("lapack_?potrf_ffi", "cusolver_potrf_ffi")
def _cholesky(tr: HloTranslator, op: CustomCall, a: Array) -> list[Array]:
    factor = factor_of(a, _is_lower(op))
    return [factor, tn.reduce_any(tn.is_nan(factor), [-2, -1]).astype(I32)]


@call("lapack_?trsm_ffi")
def _triangular_solve(
    tr: HloTranslator, op: CustomCall, a: Array, b: Array, *scale: Array
) -> Array:
    transpose = {"N": "NO_TRANSPOSE", "T": "TRANSPOSE", "C": "ADJOINT"}[_letter(op, "trans_x")]
    left, unit = _letter(op, "side") == "L", _letter(op, "diag") == "U"
    return solved(a, b * scale[0] if scale else b, transpose, _is_lower(op), left, unit)


@call("lapack_?getrf_ffi", "cusolver_getrf_ffi", "LuDecomposition")
def _lu(tr: HloTranslator, op: CustomCall, a: Array) -> list[Array]:
    factors, pivots, order = tn.lu(a)
    return (
        [factors, pivots, order]
        if op.name == "LuDecomposition"
        else _with_status(a, factors, pivots + 1)
    )


@call("cu_lu_pivots_to_permutation")
def _pivots_to_permutation(tr: HloTranslator, op: Op, pivots: Array) -> Array:
    shape = [*pivots.shape[:-1], op.result.tensor.shape[-1] or pivots.shape[-1]]

    def swap(order: tn.Buffer) -> None:
        with tn.grid(tr, pivots.shape, [pivots.rank - 1]) as at:
            other = [*at[:-1], tn.in_range(pivots.at(*at), shape[-1], "clamp")]
            order[at], order[other] = order[other], order[at]

    return tn.looped("permutation", [tn.positions(tr.full(shape, 0, I32), -1, I32)], swap)[0]


@call("lapack_?geqrf_ffi", "cusolver_geqrf_ffi", "Qr")
def _qr(tr: HloTranslator, op: Op, a: Array) -> list[Array]:
    return list(tn.householder_qr(a))


@call(
    "lapack_?orgqr_ffi",
    "lapack_?ungqr_ffi",
    "cusolver_orgqr_ffi",
    "ProductOfElementaryHouseholderReflectors",
)
def _householder_product(tr: HloTranslator, op: Op, packed: Array, scales: Array) -> Array:
    return tn.householder_product(packed, scales)


@call("lapack_?syevd_ffi", "lapack_?heevd_ffi", "cusolver_syevd_ffi", "Eigh")
def _eigh(tr: HloTranslator, op: CustomCall, a: Array) -> list[Array]:
    lower = (
        str(op.attributes.get("backend_config"))[:1] == "1" if op.name == "Eigh" else _is_lower(op)
    )
    values, vectors = tn.eigh(a, lower=lower)
    return _with_status(a, vectors, values)


@call("lapack_?gesdd_ffi", "lapack_?gesvd_ffi")
def _svd(tr: HloTranslator, op: Op, a: Array) -> list[Array]:
    square = op.results[2].tensor.shape[-1], op.results[3].tensor.shape[-2]
    u, values, v = tn.svd(a, full=square == a.type.shape[-2:])
    return _with_status(a, a, values, u, v)
