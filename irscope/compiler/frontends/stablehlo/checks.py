"""StableHLO's test assertions, with the tolerances of its interpreter, as IREE's `check` ops."""

from irscope.compiler.frontends import builder as tn
from irscope.compiler.frontends.builder import Array, MismatchError
from irscope.compiler.frontends.stablehlo.custom_calls import call
from irscope.compiler.frontends.stablehlo.translator import HloTranslator, rule
from irscope.ir.core import Op, Value
from irscope.ir.dialects import check
from irscope.ir.types import F32, I1, I8, Integer

_ANY_DISTANCE = 2**64 - 1


@call("check.expect_eq")
def _expect_equal(tr: HloTranslator, op: Op, actual: Array, expected: Array) -> list[Array]:
    tr.rw.create(check.ExpectEqual, *_tensors(tr, actual, expected))
    return []


@call("check.expect_almost_eq")
def _expect_almost_equal(tr: HloTranslator, op: Op, actual: Array, expected: Array) -> list[Array]:
    tr.rw.create(check.ExpectClose, *_tensors(tr, actual, expected), atol=1e-3)
    return []


@call("check.eq")
def _equal(tr: HloTranslator, op: Op, actual: Array, expected: Array) -> list[Array]:
    """It stops the program where they differ, so its result is always true."""
    test = check.ExpectEqual if actual.is_integer else check.ExpectClose
    tr.rw.create(test, *_tensors(tr, actual, expected))
    return [tr.scalar(True, I1)]


@call("check.expect_close")
def _expect_close(tr: HloTranslator, op: Op, actual: Array, expected: Array) -> list[Array]:
    return _expect_within(tr, actual, expected, 0, 3)


@rule(check.ExpectEqualConstant)
def _expect_constant(
    tr: HloTranslator, op: check.ExpectEqualConstant, actual: Array
) -> list[Array]:
    expected = tr.constant(op.value)
    tr.rw.create(
        check.ExpectEqual, *_tensors(tr, tn.assume_shape(actual, expected.shape), expected)
    )
    return []


@rule(check.ExpectUlps)
def _expect_ulps(
    tr: HloTranslator, op: check.ExpectUlps, actual: Array, expected: Array
) -> list[Array]:
    return _expect_within(tr, actual, expected, op.least, op.most)


def _expect_within(
    tr: HloTranslator, actual: Array, expected: Array, least: int, most: int
) -> list[Array]:
    _require_alike(actual, expected)
    distance = _ulps_between(tn.real(actual), tn.real(expected))
    if actual.is_complex:
        distance = tn.maximum(distance, _ulps_between(tn.imag(actual), tn.imag(expected)))
    greatest = int(tn.finite_range(distance.dtype)[1])
    if least:
        tn.require(distance >= min(least, greatest), f"an element is under {least} ULPs off")
    # Close elements become the expected ones, so that the failure shows a wrong one's value.
    allowed = greatest if most == _ANY_DISTANCE else min(most, greatest - 1)
    shown = tn.where(distance <= allowed, expected, actual)
    tr.rw.create(check.ExpectEqual, *_tensors(tr, shown, expected))
    return []


def _ulps_between(x: Array, y: Array) -> Array:
    """Return how many floats apart they are. A NaN or an infinity is far from all but its like."""
    if not x.is_float:
        raise MismatchError(f"needs floats, not {x.dtype}")
    unsigned, sign = Integer(x.dtype.bits, "u"), 1 << x.dtype.bits - 1
    a, b = tn.bitcast(x, unsigned), tn.bitcast(y, unsigned)
    low, high = tn.minimum(a & sign - 1, b & sign - 1), tn.maximum(a & sign - 1, b & sign - 1)
    steps = tn.where((a ^ b) >= sign, high + low, high - low)
    steps = tn.where(tn.is_finite(x) & tn.is_finite(y), steps, 2 * sign - 1)
    return tn.where(tn.equal(a, b) | (tn.is_nan(x) & tn.is_nan(y)), 0, steps)


def _require_alike(actual: Array, expected: Array) -> None:
    if actual.type is not expected.type:
        raise MismatchError(f"compares a {actual.type} with a {expected.type}")


def _tensors(tr: HloTranslator, actual: Array, expected: Array) -> list[Value]:
    _require_alike(actual, expected)
    if 1 < actual.dtype.bits < 8:  # The runtime's checks take no such tensor.
        wide = I8 if actual.is_integer else F32
        actual, expected = actual.astype(wide), expected.astype(wide)
    return [tr.value_of(x, x.type) for x in (actual, expected)]
