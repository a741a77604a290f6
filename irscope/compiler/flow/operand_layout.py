"""Lays a large operand that is not constant out as `pack-weights` would, in a dispatch before."""

import math
import re

from msgspec.structs import replace

from irscope.compiler.flow.limits import Limits
from irscope.compiler.flow.naming import summary
from irscope.compiler.flow.outline import outline_generic
from irscope.compiler.generics.builder import GenericBuilder
from irscope.compiler.generics.scalar_loops import either
from irscope.compiler.generics.sizes import reshape
from irscope.compiler.kernels.passes.packing import Panels, Planner, contractions, is_packable
from irscope.compiler.kernels.structure import FusedOp, Operand
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.affine import affine
from irscope.ir.core import Value
from irscope.ir.dialects import arith, flow, linalg, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter

MIN_USES = 192
"""Of each element. Copying one takes as long as some 40 uses do, and saves a third of each."""
_FEW_STEPS = 1 << 27
MAX_BYTES = 64 << 20


class PackOperands(Pass, name="pack-factors", optional=True):
    """Copy an operand of a CPU's large contraction into panels once, and not again in each tile."""

    options: CompileOptions

    def run(self, module: Module, rw: PassRewriter) -> None:
        # Whoever forces a tile wants to see the contraction as the program has it.
        if self.options.target.is_gpu or self.options.tiles:
            return
        planner = Planner(self.options.target)
        for fused, callers in contractions(module):
            for number in _worth_packing(fused) if len(callers) == 1 else ():
                nest, operand = planner.plan(fused, [number]), fused.inputs[number]
                if nest.vectorize in operand.loops and nest.vectorize in fused.parallels:
                    panels = replace(Panels.of(fused, operand, nest), paired=False)
                    self._pack(module, callers[0], operand, panels, rw)
                    panels.install(fused, operand, [number], rw)
                    break

    def _pack(
        self,
        module: Module,
        dispatch: flow.Dispatch,
        operand: Operand,
        panels: Panels,
        rw: Rewriter,
    ) -> None:
        read, inputs = operand.tensor.owner, list(dispatch.inputs)
        assert isinstance(read, flow.Read)
        rw.before(dispatch).origins = dispatch.origins
        flat = reshape(rw, inputs[read.binding], [operand.tensor.tensor.count])
        copy = _copy_to_panels(rw, flat, panels).owner
        assert isinstance(copy, linalg.Generic)
        words = summary("pack", panels.shape, flat.tensor.element)
        name = "_".join([*re.findall(r".*_dispatch_\d+", dispatch.kernel), words])
        before = module.symbols()[dispatch.kernel]
        inputs[read.binding] = outline_generic(
            rw, copy, name, before, Limits.of(self.options.target)
        )
        rw.update(dispatch, inputs=inputs)


def _worth_packing(fused: FusedOp) -> list[int]:
    """Return the operands to pack. That along the result's rows is first, for whole stores."""
    sizes = [size for size in fused.extents if isinstance(size, int)]
    if fused.packed or len(sizes) < len(fused.extents) or math.prod(sizes) <= _FEW_STEPS:
        return []
    chosen = [
        number
        for number, each in enumerate(fused.inputs)
        if is_packable(fused, each)
        and math.prod(sizes[x] for x in fused.parallels if x not in each.loops) >= MIN_USES
        and each.tensor.tensor.count * each.tensor.tensor.element.bytes <= MAX_BYTES
    ]
    return sorted(chosen, key=lambda number: fused.parallels[-1] not in fused.inputs[number].loops)


def _copy_to_panels(rw: Rewriter, flat: Value, panels: Panels) -> Value:
    with GenericBuilder(rw, panels.shape) as generic:
        *loops, lane = generic.loops
        column = loops[panels.along] = loops[panels.along] * panels.width + lane
        index = sum((x * stride for x, stride in zip(loops, panels.strides)), affine(panels.offset))
        if (columns := panels.extents[panels.along]) % panels.width == 0:
            generic.store(generic.load(flat, [index], window=True))
        else:
            inside = rw(arith.CmpI, generic.index(column), rw.constant(columns), predicate="ult")
            at, zero = generic.index(index), rw.constant(0, flat.tensor.element)
            generic.store(either(rw, inside, lambda: rw(tensor.Extract, flat, [at]), lambda: zero))
    return generic.result
