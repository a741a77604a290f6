"""The `specialize-kernels` pass."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from msgspec import Struct

from irscope.compiler.indexing import materialize
from irscope.compiler.kernels.emit.gpu import rows
from irscope.compiler.kernels.emit.gpu.axes import VECTOR_BYTES, Axis
from irscope.compiler.kernels.emit.gpu.matmuls import Matmul
from irscope.compiler.kernels.passes.scheduling import forced_sizes
from irscope.compiler.kernels.schedule import gpu, gpu_matmuls
from irscope.compiler.kernels.structure import (
    FusedOp,
    fused_ops_of,
    in_arguments,
    kernels_of,
    multiple_of,
    sizes_of,
)
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import Affine, affine, symbol
from irscope.ir.core import Value
from irscope.ir.dialects import arith, flow, stream, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.types import element_of
from irscope.vm.debug_info import VARIANT_MARK

_FEW_ROWS = (16, 64)
_BATCH = 16
_MANY_WEIGHTS = 1 << 20
MIN_OPERAND_SIZE, _LARGE_SIZE = 256, 2048
MIN_ACCUMULATORS = 1 << 20
MIN_ROW, _LONG_ROW = 1024, 4096
MIN_ELEMENTS = 1 << 20


class _Bound(NamedTuple):
    """An amount, in the kernel's arguments, compared with a number."""

    amount: Affine
    predicate: str
    limit: int


class _Case(Struct, frozen=True):
    """Sizes for which another schedule may be much faster. Its keys are places of arguments."""

    name: str
    bounds: Sequence[_Bound]
    expected: Mapping[int, int]
    multiples: Mapping[int, int] = {}


class SpecializeKernels(Pass, name="specialize-kernels", optional=True):
    """Copy a kernel of dynamic sizes for those that its own schedule would serve badly.

    Each launch takes the first copy whose condition holds, or else the kernel itself.
    """

    options: CompileOptions

    def run(self, module: Module, rw: PassRewriter) -> None:
        if self.options.target.is_software:  # one schedule serves it as well as another
            return
        taken = set(module.symbols())
        variants = {
            kernel.name: dict(self._variants(kernel, taken, rw))
            for kernel in kernels_of(module)
            if kernel.schedule is None
            and not (kernel.is_attention or forced_sizes(kernel, self.options))
        }
        for launch in module.walk(stream.Launch):
            if found := variants.get(launch.kernel):
                assert launch.parent_op
                rw.before(launch.parent_op).origins = launch.origins
                conditions = [_all_hold(bounds, launch.arguments, rw) for bounds in found.values()]
                rw.update(launch, variants=list(found), conditions=conditions)

    def _variants(
        self, kernel: flow.Kernel, taken: set[str], rw: PassRewriter
    ) -> Iterator[tuple[str, list[_Bound]]]:
        target, places = self.options.target, range(len(kernel.body.arguments))
        for case in _cases(kernel):
            copy, bounds = kernel.clone({}), list(case.bounds)
            name = f"{kernel.name}{VARIANT_MARK}{case.name}"
            rw.after(kernel).insert(copy)
            rw.update(copy, name=name, expected_sizes=[case.expected.get(n, 0) for n in places])
            if case.multiples:
                rw.update(copy, multiples=[case.multiples.get(n, 1) for n in places])
                bounds += [_Bound(symbol(n) % each, "eq", 0) for n, each in case.multiples.items()]
            if name in taken or not gpu.gains_over(copy, kernel, target):
                rw.erase(copy)
                continue
            if target.backend == "cuda" and gpu.has_only_places_as_indices(copy):
                rw.update(copy, index_bits=32)
                bounds += [_Bound(x, "slt", gpu.MAX_SMALL_ELEMENTS) for x in _counts(kernel)]
            if rw.on_rewrite:
                rw.on_rewrite(f"specialize_for_{case.name}", kernel.origins)
            yield name, bounds


def _cases(kernel: flow.Kernel) -> Iterator[_Case]:
    fused_ops = fused_ops_of(kernel)
    sizes = [size for op in kernel.walk(tensor.Sized) for size in op.sizes]
    is_told = all(in_arguments(size, kernel) is not None for size in sizes)
    if not (fused_ops and is_told) or all(isinstance(size, int) for size in sizes):
        return
    matmul = Matmul.of(kernel)
    if matmul and gpu_matmuls.is_worth_blocking(matmul):
        yield from _of_matmul(matmul, kernel)
    elif len(fused_ops) > 1 or fused_ops[0].reductions:
        axes = (rows.own_axis(fused, kernel.shared_loops) for fused in fused_ops)
        row = max(axes, key=lambda axis: axis.typical)
        if not row.is_static:
            bound = _Bound(_count(row, kernel), "sge", MIN_ROW)
            yield _Case("long_rows", [bound], _shared_out(row, _LONG_ROW, kernel))
            yield from _aligned(row.fused, kernel)
    else:
        yield from _aligned(fused_ops[0], kernel)


def _aligned(fused: FusedOp, kernel: flow.Kernel) -> Iterator[_Case]:
    if multiples := _alignment(fused, kernel):
        bound = _Bound(_element_count(fused.extents, kernel), "sge", MIN_ELEMENTS)
        yield _Case("aligned", [bound], {}, multiples)


def _of_matmul(matmul: Matmul, kernel: flow.Kernel) -> Iterator[_Case]:
    multiples = _alignment(matmul.fused_ops[0], kernel)
    dynamic = [operand.axis for operand in matmul.operands if not operand.axis.is_static]
    short, long = sorted(
        (operand.axis for operand in matmul.operands), key=lambda axis: axis.multiple
    )
    if not short.is_static and long.multiple * matmul.depth.multiple >= _MANY_WEIGHTS:
        for most in (count for count in _FEW_ROWS if count >= short.multiple):
            bound = _Bound(_count(short, kernel), "sle", most)
            yield _Case(f"{most}_rows", [bound], _shared_out(short, most, kernel))
    expected: dict[int, int] = {}
    for axis in (matmul.batch, matmul.depth, *dynamic):
        expected |= _shared_out(axis, _BATCH if axis is matmul.batch else _LARGE_SIZE, kernel)
    accumulators = _count(Axis.of(matmul.fused_ops[0], matmul.fused_ops[0].parallels), kernel)
    bounds = [_Bound(_count(axis, kernel), "sge", MIN_OPERAND_SIZE) for axis in dynamic]
    bounds.append(
        _Bound(
            accumulators, "sge", MIN_ACCUMULATORS if dynamic or not matmul.batch.is_static else 0
        )
    )
    if multiples:
        yield _Case("large_aligned", bounds, expected, multiples)
    # Over a short K, matrix units wait for the stores, whatever the tile.
    if not (
        multiples and matmul.matrix_type and matmul.depth.count_if(_LARGE_SIZE) < MIN_OPERAND_SIZE
    ):
        yield _Case("large", bounds, expected)


def _alignment(fused: FusedOp, kernel: flow.Kernel) -> dict[int, int]:
    """Return what arguments must be multiples of, for each operand's rows to be whole vectors."""
    found: dict[int, int] = {}
    for operand in (*fused.inputs, *fused.results):
        last = next((x for x in reversed(sizes_of(operand.tensor)) if x != 1), None)
        lanes = min(VECTOR_BYTES // element_of(operand.tensor.type).bytes, 8)
        if isinstance(last, Value) and multiple_of(last) % lanes:
            formula = in_arguments(last, kernel)
            if formula and (places := _places(formula)):
                found[places[-1]] = max(found.get(places[-1], 1), lanes)
    return found


def _shared_out(axis: Axis, count: int, kernel: flow.Kernel) -> dict[int, int]:
    """Return values of the arguments for which the axis is about `count` long."""
    formula = _count(axis, kernel)
    sizes = dict.fromkeys(_places(formula), 1)
    if sizes:
        least = formula.substitute((), [affine(1)] * len(kernel.body.arguments)).constant
        sizes[max(sizes)] = max(count // max(least, 1), 1)
    return sizes


def _count(axis: Axis, kernel: flow.Kernel) -> Affine:
    return _element_count([axis.fused.extents[loop] for loop in axis.loops], kernel)


def _counts(kernel: flow.Kernel) -> list[Affine]:
    """Return the dynamic element counts of a kernel's tensors, and the length of a dynamic K."""
    counts = [_element_count(op.sizes, kernel) for op in kernel.walk(tensor.Sized)]
    if matmul := Matmul.of(kernel):
        counts.append(_count(matmul.depth, kernel))
    return [count for count in dict.fromkeys(counts) if not count.is_constant]


def _element_count(sizes: Sequence[tensor.Size], kernel: flow.Kernel) -> Affine:
    formulas = (in_arguments(size, kernel) for size in sizes)
    return reduce(Affine.__mul__, filter(None, formulas), affine(1))


def _places(formula: Affine) -> list[int]:
    return sorted({variable.position for variable in formula.variables()})


def _all_hold(bounds: Sequence[_Bound], arguments: Sequence[Value], rw: PassRewriter) -> Value:
    def holds(bound: _Bound) -> Value:
        amount = materialize(rw, bound.amount, (), arguments, unsigned=True)
        return rw(arith.CmpI, amount, rw.constant(bound.limit), predicate=bound.predicate)

    return reduce(lambda a, b: rw(arith.AndI, a, b), map(holds, bounds))
