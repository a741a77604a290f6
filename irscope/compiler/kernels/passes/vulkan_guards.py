"""Passes that make an error of what a Vulkan device would get wrong without a word."""

from collections.abc import Iterator

from irscope.compiler.indexing import materialize
from irscope.compiler.kernels.structure import kernels_of
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import OPERATORS, Affine, Operator, affine, symbol
from irscope.ir.core import Block, Op, Value
from irscope.ir.dialects import arith, cf, flow, gpu, scf, stream
from irscope.ir.dialects.builtin import Module
from irscope.ir.types import INDEX
from irscope.targets.gpus import MAX_LAVAPIPE_ITERATIONS

MAX_ELEMENTS = 2**31

_OPERATORS: dict[type[Op], Operator] = {
    arith.MulI: "*",
    **dict.fromkeys((arith.DivUI, arith.DivSI, arith.FloorDivSI), "floordiv"),
    **dict.fromkeys((arith.CeilDivUI, arith.CeilDivSI), "ceildiv"),
}


class GuardLoopLimit(Pass, name="guard-loop-limit", optional=True):
    """Fail before the launch where lavapipe would end a thread's loops, after 65535 iterations.

    Our Vulkan device also finds each loop that was cut, but IREE's runtime does not.
    """

    def run(self, module: Module, rw: PassRewriter) -> None:
        iterations = {kernel: [_iterations(kernel.body)] for kernel in kernels_of(module)}
        problem = "has longer loops than lavapipe runs"
        _require_below(
            MAX_LAVAPIPE_ITERATIONS, iterations, problem, "use --device cpu, or a GPU", module, rw
        )


class GuardIndexLimit(Pass, name="guard-index-limit", optional=True):
    """Fail where a tensor of bytes fits a Vulkan binding, but not a 32-bit `index`."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        counts = {kernel: list(_counts_of_bytes(kernel)) for kernel in kernels_of(module)}
        problem = "has a tensor of more elements than a Vulkan kernel can index"
        _require_below(MAX_ELEMENTS, counts, problem, "use --device cuda or cpu", module, rw)


def _require_below(
    limit: int,
    amounts: dict[flow.Kernel, list[Affine]],
    problem: str,
    hint: str,
    module: Module,
    rw: PassRewriter,
) -> None:
    """Fail unless each amount is below `limit`: now if it is known, and else before each launch."""
    dynamic: dict[str, list[Affine]] = {}
    for kernel, of_kernel in amounts.items():
        for amount in of_kernel:
            if not amount.is_constant:
                dynamic.setdefault(kernel.name, []).append(amount)
            elif amount.constant >= limit:
                kernel.fail(f"@{kernel.name} {problem} (needs {amount.constant} < {limit})", hint)
    for launch in module.walk(stream.Launch) if dynamic else ():
        for amount in dict.fromkeys(dynamic.get(launch.kernel, ())):
            assert launch.parent_op
            rw.before(launch.parent_op).origins = launch.origins
            needed = materialize(rw, amount, (), launch.arguments, unsigned=True)
            fits = rw(arith.CmpI, needed, rw.constant(limit), predicate="slt")
            rw.create(cf.Assert, fits, message=f"{launch.kernel} {problem}")


def _counts_of_bytes(kernel: flow.Kernel) -> Iterator[Affine]:
    for op in kernel.walk(flow.Buffer):
        type = op.buffer.memref
        if type.element.bytes == 1:
            count = affine(type.count) if type.is_static else _on_host(op.dynamic_sizes[0])
            yield from [] if count is None else [count]


def _iterations(block: Block) -> Affine:
    """Return the loop iterations of the first thread of the first workgroup.

    A loop that the data bounds counts once.
    """
    total = Affine()
    for op in (op for op in block.ops if op.regions):
        inner = sum(
            (_iterations(each) for region in op.regions for each in region.blocks), Affine()
        )
        if isinstance(op, scf.For):
            lower, upper, step = map(_on_host, op.operands[:3])
            trips = (upper - lower).ceildiv(step) if lower and upper and step else affine(1)
            inner = trips * (inner + 1) + 1
        total += inner
    return total


def _on_host(value: Value) -> Affine | None:
    op = value.owner
    if isinstance(op, Block):
        is_argument = isinstance(op.parent_op, flow.Kernel) and value.type is INDEX
        return symbol(value.index) if is_argument else None
    if (number := arith.integer_of(value)) is not None:
        return affine(number)
    if isinstance(op, gpu.ThreadId | gpu.BlockId):
        return Affine()
    if not isinstance(op, (arith.AddI, arith.SubI, arith.MinSI, arith.RemUI, *_OPERATORS)):
        return None
    left, right = map(_on_host, op.operands)
    if left is None or right is None:
        return None
    if isinstance(op, arith.MinSI):  # of a tile and what remains of a loop, the tile is a bound
        if (left - right).is_constant:
            return min(left, right, key=lambda side: side.constant)
        return right if right.is_constant else left
    if isinstance(op, arith.AddI | arith.SubI):
        return left + right if isinstance(op, arith.AddI) else left - right
    if isinstance(op, arith.RemUI):
        return left if left == Affine() else left % right
    is_zero = left == Affine()
    return left if is_zero else OPERATORS[_OPERATORS[type(op)]](left, right)
