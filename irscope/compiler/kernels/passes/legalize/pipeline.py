"""The legalizing passes, in order."""

from irscope.compiler.kernels.passes.legalize.emulate_i64 import EmulateI64
from irscope.compiler.kernels.passes.legalize.expand_arith import ExpandArith
from irscope.compiler.kernels.passes.legalize.expand_math import ExpandMath
from irscope.compiler.kernels.passes.legalize.lanes import SplitMaskedAccesses
from irscope.compiler.kernels.passes.legalize.narrow_floats import WidenFloats
from irscope.compiler.kernels.passes.legalize.narrow_indices import NarrowIndices
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass


def passes(options: CompileOptions) -> list[Pass]:
    target = options.target
    steps: list[Pass] = [WidenFloats(target), ExpandMath(target), ExpandArith(target)]
    if target.is_gpu:
        steps += [SplitMaskedAccesses(), NarrowIndices()]
    if options.i64 == "emulate" or (options.i64 != "native" and not target.has_i64):
        steps.append(EmulateI64())
    return steps
