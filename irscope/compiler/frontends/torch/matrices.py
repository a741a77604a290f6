"""`torch.linalg`'s solvers and factorizations. A singular matrix gives infinities or NaN."""

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array
from irscope.compiler.frontends.torch.joins import pad
from irscope.compiler.frontends.torch.rules import rule, rules
from irscope.compiler.frontends.torch.views import diagonal
from irscope.ir.types import I32


def _identity(a: Array) -> Array:
    return tn.broadcast_to(tn.equal(*tn.rows_and_columns(a)).astype(a.dtype), a.shape)


def _batched(*matrices: Array) -> list[Array]:
    batch = tn.broadcast_shapes(*(x.shape[:-2] for x in matrices))
    return [tn.broadcast_to(x, [*batch, *x.shape[-2:]]) for x in matrices]


def _succeeded(a: Array) -> Array:
    return a.builder.full(a.shape[:-2], 0, I32)


@rule("linalg_solve_triangular")
def solve_triangular(a: Array, b: Array, upper: bool, left: bool, unit: bool) -> Array:
    return tn.solve_triangular(*_batched(a, b), lower=not upper, left=left, unit_diagonal=unit)


@rule("linalg_solve")
def solve(a: Array, b: Array, left: bool = True) -> Array:
    if b.rank == 1 or b.shape == a.shape[:-1]:
        return tn.squeeze(_solve(a, tn.expand_dims(b, -1)), -1)
    return _solve(a, b) if left else tn.swap_axes(_solve(tn.swap_axes(a), tn.swap_axes(b)))


def _solve(a: Array, b: Array) -> Array:
    a, b = _batched(a, b)
    factors, _, order = tn.lu(a)
    swapped = tn.take_along_axis(
        b, tn.broadcast_to(tn.expand_dims(order, -1), b.shape), -2, "clamp"
    )
    half = tn.solve_triangular(factors, swapped, lower=True, unit_diagonal=True)
    return tn.solve_triangular(factors, half, lower=False)


def _pivots(a: Array) -> Array:
    """Return numbers whose product is the determinant."""
    factors, swaps, _ = tn.lu(a)
    pivots = diagonal(factors, 0, -2, -1)
    return tn.where(tn.equal(swaps, tn.positions(swaps, -1, swaps.dtype)), pivots, -pivots)


@rule("linalg_slogdet")
def log_determinant(a: Array) -> tuple[Array, Array]:
    pivots = _pivots(a)
    return tn.reduce_product(tn.sign(pivots), -1), tn.reduce_sum(tn.log(abs(pivots)), -1)


@rule("linalg_cholesky")
def cholesky(a: Array, upper: bool = False) -> Array:
    return tn.adjoint(tn.cholesky(tn.adjoint(a))) if upper else tn.cholesky(a)


@rule("linalg_matrix_power matrix_power")
def power(a: Array, exponent: int) -> Array:
    if exponent < 0:
        return power(_solve(a, _identity(a)), -exponent)
    if exponent < 2:
        return a if exponent else _identity(a)
    even = power(a @ a, exponent // 2)
    return even @ a if exponent % 2 else even


@rule("linalg_qr")
def qr(a: Array, mode: str = "reduced") -> tuple[Array, Array]:
    packed, scales = tn.householder_qr(a)
    inner = a.shape[-2] if mode == "complete" else tn.smaller(*a.shape[-2:])
    rows, columns = tn.rows_and_columns(a)
    upper = tn.narrow(tn.where(rows <= columns, packed, 0), -2, 0, inner)
    if mode == "r":
        return a.builder.full([0], 0, a.dtype), upper
    return tn.householder_product(pad(packed, [0, inner - a.shape[-1]]), scales), upper


@rule("linalg_svd")
def svd(a: Array, full: bool = True, driver: str | None = None) -> tuple[Array, Array, Array]:
    return tn.svd(a, full=full)


@rule("_linalg_svd")
def svd_or_values(a: Array, full: bool, has_vectors: bool, *_: str) -> tuple[Array | None, ...]:
    return svd(a, full) if has_vectors else (None, svd(a, full=False)[1], None)


@rule("linalg_pinv.atol_rtol_float")
def pseudo_inverse(a: Array, atol: float | None, rtol: float | None, hermitian: bool) -> Array:
    u, values, v = tn.svd(a)
    greatest = tn.reduce_max(values, -1, True)
    if rtol is None and not atol:
        greatest, rtol = greatest * tn.larger(*a.shape[-2:]), float(tn.float_info(values.dtype).eps)
    least = tn.maximum(greatest * (rtol or 0), atol or 0)
    inverses = tn.where(values > least, 1 / values, 0).astype(a.dtype)
    return tn.adjoint(v) @ (tn.expand_dims(inverses, -1) * tn.adjoint(u))


@rule("cholesky_solve")
def solve_factored(b: Array, factor: Array, upper: bool = False) -> Array:
    lower, b = _batched(tn.adjoint(factor) if upper else factor, b)
    half = tn.solve_triangular(lower, b, lower=True)
    return tn.solve_triangular(tn.adjoint(lower), half, lower=False)


@rule("logdet")
def log_of_determinant(a: Array) -> Array:
    sign, size = log_determinant(a)
    return tn.log(sign) + size.astype(a.dtype)


rules(
    {
        "linalg_solve_ex": lambda a, b, left, checks: (solve(a, b, left), _succeeded(a)),
        "linalg_eigh _linalg_eigh": lambda a, half, *_: tn.eigh(a, lower=half == "L"),
        "linalg_inv inverse": lambda a: _solve(a, _identity(a)),
        "linalg_inv_ex": lambda a, checks: (_solve(a, _identity(a)), _succeeded(a)),
        "linalg_det det": lambda a: tn.reduce_product(_pivots(a), -1),
        # What these give after their first results is for PyTorch's backward pass.
        "_linalg_det": lambda a: (tn.reduce_product(_pivots(a), -1), None, None),
        "_linalg_slogdet": lambda a: (*log_determinant(a), None, None),
        "_linalg_solve_ex": lambda a, b, left, _: (solve(a, b, left), None, None, _succeeded(a)),
        "_linalg_check_errors": lambda *_: None,
        "linalg_cholesky_ex": lambda a, upper, checks: (cholesky(a, upper), _succeeded(a)),
        "linalg_svdvals": lambda a, driver=None: tn.svd(a)[1],
        "linalg_eigvalsh": lambda a, half: tn.eigh(a, lower=half == "L")[0],
    }
)
