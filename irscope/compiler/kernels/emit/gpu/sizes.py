"""What is expected of a size that only a launch tells."""

from irscope.compiler.kernels.structure import TYPICAL_EXTENT, in_arguments
from irscope.ir.affine import affine
from irscope.ir.core import Value
from irscope.ir.dialects import flow
from irscope.ir.dialects.tensor import Size


def expected(size: Size, guess: int = TYPICAL_EXTENT) -> int:
    """Return the likely value of a size.

    `guess` stands for each argument that the kernel has no expectation of.
    """
    if isinstance(size, int):
        return size
    kernel = _kernel_of(size)
    if (formula := in_arguments(size, kernel)) is None:
        return guess
    sizes = kernel.expected_sizes or [0] * len(kernel.body.arguments)
    return max(formula.substitute((), [affine(each or guess) for each in sizes]).constant, 1)


def _kernel_of(size: Value) -> flow.Kernel:
    holder = size.block.parent_op
    assert isinstance(holder, flow.Kernel)
    return holder
