"""Builds the assertions that keep an op within its tensors.

Most cannot fail, and `elide-checks` drops those once the program's sizes are known.
"""

from collections.abc import Sequence

from irscope.compiler.generics.sizes import (
    add,
    as_value,
    conform,
    known,
    multiply,
    same_size,
    sizes_of,
)
from irscope.ir.builder import Builder
from irscope.ir.core import Op, Value
from irscope.ir.dialects import arith, cf, scf, tensor
from irscope.ir.dialects.tensor import Size
from irscope.ir.types import I64, Shaped, Tensor
from irscope.vm.debug_info import CheckKind

MAX_BYTES = 2**62
"""No product of sizes wraps around below this."""


def compare(build: Builder, left: Size, predicate: str, right: Size) -> Value:
    return build(arith.CmpI, as_value(build, left), as_value(build, right), predicate=predicate)


def require_index(
    build: Builder, index: Size, size: Size, message: str, unless: Value | None = None
) -> None:
    """Assert that `0 <= index < size`."""
    index, size = known(index), known(size)
    if isinstance(index, int) and isinstance(size, int) and 0 <= index < size:
        return
    cast = index.owner if isinstance(index, Value) else None
    if isinstance(cast, arith.IndexCast) and cast.input.type is I64:
        # An `index` may have 32 bits, and the failure should show the number that was given.
        index, size = cast.input, build(arith.IndexCast, as_value(build, size), type=I64)
    holds = compare(build, index, "ult", size)
    if unless:
        holds = build(arith.OrI, unless, holds)
    build.create(cf.Assert, holds, message=message, check="index")


def out_of_bounds(verb: str, axis: int, whole: Shaped) -> str:
    return f"a {verb} is out of bounds on axis {axis} of {Tensor(whole.shape, whole.element)}"


def require_position(
    build: Builder, verb: str, whole: Shaped, sizes: Sequence[Size], position: Sequence[Size]
) -> None:
    for axis, (index, size) in enumerate(zip(position, sizes)):
        require_index(build, index, size, out_of_bounds(verb, axis, whole))


def require_element(build: Builder, verb: str, whole: Value, position: Sequence[Size]) -> None:
    require_position(build, verb, whole.tensor, sizes_of(build, whole), position)


def any_is_zero(build: Builder, counts: Sequence[Size]) -> Value | None:
    """Return whether a loop over these counts does nothing, or None if all are constants."""
    idle = None
    for count in dict.fromkeys(tensor.dynamic_part(counts)):
        is_zero = compare(build, count, "sle", 0)
        idle = build(arith.OrI, idle, is_zero) if idle else is_zero
    return idle


def require_window(
    build: Builder,
    verb: str,
    whole: Value,
    offsets: Sequence[Size],
    counts: Sequence[Size],
    strides: Sequence[Size] = (),
) -> None:
    """Assert that a slice lies within `whole`. On an axis where it is empty, it may be anywhere."""
    axes = zip(sizes_of(build, whole), offsets, counts, strides or [1] * len(counts))
    for axis, (size, offset, count, stride) in enumerate(axes):
        offset, count, stride = known(offset), known(count), known(stride)
        if count == 0 or (offset == 0 and stride == 1 and same_size(count, size)):
            continue
        message, idle = out_of_bounds(verb, axis, whole.tensor), any_is_zero(build, [count])
        require_index(build, offset, size, message, idle)
        if count == 1:
            continue
        steps = add(build, count, -1)
        if isinstance(stride, Value):
            # A stride so long that the last index would wrap around fails at its first step.
            second = add(build, offset, stride)
            require_index(build, second, size, message, compare(build, steps, "sle", 0))
        require_index(
            build, add(build, offset, multiply(build, steps, stride)), size, message, idle
        )


def require_equal(build: Builder, left: Size, right: Size, message: str, check: CheckKind) -> None:
    if not same_size(left, right):
        build.create(cf.Assert, compare(build, left, "eq", right), message=message, check=check)


def require_same_count(build: Builder, source: Value, sizes: Sequence[Size], made: Tensor) -> None:
    """Assert that a reshape keeps the number of elements or, if it changes their type, of bits."""
    given, wanted = source.tensor.element.bits, made.element.bits
    unit, factors = ("elements", (1, 1)) if given == wanted else ("bits", (given, wanted))
    before = multiply(build, factors[0], *sizes_of(build, source))
    message = f"a {source.type} is reshaped to a {made} with another number of {unit}"
    require_equal(build, before, multiply(build, factors[1], *sizes), message, "shape")


def require_shape(build: Builder, value: Value, sizes: Sequence[Size | None]) -> None:
    """Assert that an operand has the sizes that its op's other operands give. None is any size."""
    for axis, (size, wanted) in enumerate(zip(sizes_of(build, value), sizes)):
        if wanted is not None:
            require_equal(build, size, wanted, operands_differ(axis, value), "operands")


def operands_differ(axis: int, value: Value) -> str:
    return f"axis {axis} of a {value.type} differs from the other operands"


def require_not_negative(build: Builder, size: Size, what: str) -> None:
    if not (_is_measured(size) or (isinstance(size, int) and size >= 0)):
        holds = compare(build, size, "sge", 0)
        build.create(cf.Assert, holds, message=f"{what} is negative", check="size")


def require_progress(build: Builder, loop: scf.For) -> None:
    """Assert that a loop's step is positive, unless its range is empty."""
    step = known(loop.step)
    if isinstance(step, int) and step > 0:
        return
    advances = build(arith.CmpI, loop.step, build.constant(0, loop.step.type), predicate="sgt")
    is_empty = build(arith.CmpI, loop.lower, loop.upper, predicate="sge")
    what = step if isinstance(step, int) else "not positive"
    message = f"the step of this loop is {what}, so it never reaches its upper bound"
    build.create(cf.Assert, build(arith.OrI, advances, is_empty), message=message)


def require_sizes(build: Builder, sizes: Sequence[Size], made: Tensor) -> None:
    """Assert that a tensor can have these sizes: none is negative, and its bytes can be counted."""
    sizes = [known(size) for size in sizes]
    for size in sizes:
        require_not_negative(build, size, f"a size of {made}")
    if not any(map(_is_given, sizes)):
        return
    dynamic = tensor.dynamic_part(sizes)
    static = multiply(build, made.element.bytes, *(n for n in sizes if isinstance(n, int) and n))
    assert isinstance(static, int)
    room = build.constant(MAX_BYTES // abs(static))
    for number, size in enumerate(dynamic):
        if number:
            divisor = build(arith.MaxSI, dynamic[number - 1], build.constant(1))
            room = build(arith.DivUI, room, divisor)
        holds = compare(build, size, "sle", room)
        build.create(cf.Assert, holds, message=f"a size of {made} is too large", check="size")


def _is_measured(size: Size) -> bool:
    return isinstance(size, Value) and isinstance(size.owner, tensor.Dim)


def _is_given(size: Size) -> bool:
    """Return whether a size comes from an argument or from data, and not from other sizes alone."""
    work, seen = tensor.dynamic_part([size]), set[Op]()
    while work:
        op = work.pop().owner
        if not isinstance(op, arith.Elementwise | arith.Constant | tensor.Dim):
            return True
        if isinstance(op, arith.Elementwise) and op not in seen:
            seen.add(op)
            work += op.operands
    return False


def checked_cast(build: Builder, value: Value, made: Tensor, sizes: Sequence[Size] = ()) -> Value:
    """Return `conform(...)`, having asserted that the static sizes of `made` are the true ones."""
    for axis, (size, wanted) in enumerate(zip(sizes or sizes_of(build, value), made.shape)):
        if wanted is not None:
            message = f"the size of axis {axis} does not fit {made}"
            require_equal(build, size, wanted, message, "shape")
    return conform(build, value, made, sizes)
