"""Rows of integer arithmetic, bits and comparison."""

from irscope.vm.isa.table import I32, I64, U32, U64, Signed, Unsigned, Width, row, rows
from irscope.vm.status import Status, Trap


def _divisor(value: int) -> int:
    if value == 0:
        raise Trap(Status.INVALID_ARGUMENT, "division by zero")
    return value


def to_signed(value: int, width: int) -> int:
    """Return the low `width` bits of a value, as a signed number."""
    half = 1 << width - 1
    return (value + half) % (2 * half) - half


@rows("vm.add.{}", i32=0x22, i64=0x2A)
def add(left: Signed, right: Signed) -> Signed:
    return left + right


@rows("vm.sub.{}", i32=0x23, i64=0x2B)
def subtract(left: Signed, right: Signed) -> Signed:
    return left - right


@rows("vm.mul.{}", i32=0x24, i64=0x2C)
def multiply(left: Signed, right: Signed) -> Signed:
    return left * right


@rows("vm.div.{}.s", i32=0x25, i64=0x2D)
def divide_signed(left: Signed, right: Signed) -> Signed:
    quotient = abs(left) // abs(_divisor(right))
    return quotient if (left < 0) == (right < 0) else -quotient


@rows("vm.div.{}.u", i32=0x26, i64=0x2E)
def divide_unsigned(left: Unsigned, right: Unsigned) -> Unsigned:
    return left // _divisor(right)


@rows("vm.rem.{}.s", i32=0x27, i64=0x2F)
def remainder_signed(left: Signed, right: Signed) -> Signed:
    return left - divide_signed(left, right) * right


@rows("vm.rem.{}.u", i32=0x28, i64=0x30)
def remainder_unsigned(left: Unsigned, right: Unsigned) -> Unsigned:
    return left % _divisor(right)


@rows("vm.fma.{}", i32=0x29, i64=0x31)
def multiply_add(left: Signed, right: Signed, addend: Signed) -> Signed:
    return left * right + addend


@rows("vm.abs.{}", i32=0x77, i64=0x78)
def absolute(value: Signed) -> Signed:
    return abs(value)


@rows("vm.min.{}.s", i32=0x7A, i64=0x7E)
def minimum_signed(left: Signed, right: Signed) -> Signed:
    return min(left, right)


@rows("vm.min.{}.u", i32=0x7B, i64=0x7F)
def minimum_unsigned(left: Unsigned, right: Unsigned) -> Unsigned:
    return min(left, right)


@rows("vm.max.{}.s", i32=0x7C, i64=0x80)
def maximum_signed(left: Signed, right: Signed) -> Signed:
    return max(left, right)


@rows("vm.max.{}.u", i32=0x7D, i64=0x81)
def maximum_unsigned(left: Unsigned, right: Unsigned) -> Unsigned:
    return max(left, right)


@rows("vm.not.{}", i32=0x32, i64=0x36)
def invert(value: Signed) -> Signed:
    return ~value


@rows("vm.and.{}", i32=0x33, i64=0x37)
def bitwise_and(left: Signed, right: Signed) -> Signed:
    return left & right


@rows("vm.or.{}", i32=0x34, i64=0x38)
def bitwise_or(left: Signed, right: Signed) -> Signed:
    return left | right


@rows("vm.xor.{}", i32=0x35, i64=0x39)
def bitwise_xor(left: Signed, right: Signed) -> Signed:
    return left ^ right


@rows("vm.ctlz.{}", i32=0x75, i64=0x76)
def count_leading_zeros(value: Unsigned, width: Width) -> Unsigned:
    return width - value.bit_length()


@rows("vm.shl.{}", i32=0x3A, i64=0x3D)
def shift_left(value: Signed, amount: I32, width: Width) -> Signed:
    return value << amount % width


@rows("vm.shr.{}.s", i32=0x3B, i64=0x3E)
def shift_right_signed(value: Signed, amount: I32, width: Width) -> Signed:
    return value >> amount % width


@rows("vm.shr.{}.u", i32=0x3C, i64=0x3F)
def shift_right_unsigned(value: Unsigned, amount: I32, width: Width) -> Unsigned:
    return value >> amount % width


@rows("vm.trunc.i32.{}", i8=0x40, i16=0x41)
@rows("vm.ext.{}.i32.u", i8=0x44, i16=0x46)
def keep_low_bits(value: U32, width: Width) -> U32:
    return value % (1 << width)


@rows("vm.ext.{}.i32.s", i8=0x43, i16=0x45)
def extend_low_bits(value: U32, width: Width) -> I32:
    return to_signed(value, width)


@row("vm.trunc.i64.i32", 0x42)
def truncate(value: I64) -> I32:
    return value


@row("vm.ext.i32.i64.s", 0x47)
def extend_signed(value: I32) -> I64:
    return value


@row("vm.ext.i32.i64.u", 0x48)
def extend_unsigned(value: U32) -> U64:
    return value


@rows("vm.cmp.eq.{}", i32=0x49, i64=0x4E)
def equal(left: Signed, right: Signed) -> I32:
    return left == right


@rows("vm.cmp.ne.{}", i32=0x4A, i64=0x4F)
def unequal(left: Signed, right: Signed) -> I32:
    return left != right


@rows("vm.cmp.lt.{}.s", i32=0x4B, i64=0x50)
def less_signed(left: Signed, right: Signed) -> I32:
    return left < right


@rows("vm.cmp.lt.{}.u", i32=0x4C, i64=0x51)
def less_unsigned(left: Unsigned, right: Unsigned) -> I32:
    return left < right


@rows("vm.cmp.nz.{}", i32=0x4D, i64=0x52)
def nonzero(value: Signed) -> I32:
    return value != 0
