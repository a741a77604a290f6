"""The passes of the `optimize` phase."""

from irscope.compiler.cleanup import CSE
from irscope.compiler.optimize.accumulators import WidenAccumulators
from irscope.compiler.optimize.constants import FoldConstants
from irscope.compiler.optimize.elision import ElideChecks
from irscope.compiler.optimize.hoisting import HoistWeights
from irscope.compiler.optimize.loop_matmuls import HoistMatmuls
from irscope.compiler.optimize.normal_form import NormalizeGenerics
from irscope.compiler.optimize.reshapes import PropagateReshapes
from irscope.compiler.optimize.simplify import SimplifyTensors
from irscope.compiler.optimize.views import FoldViews
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass


def passes(options: CompileOptions) -> list[Pass]:
    return [
        NormalizeGenerics(),
        ElideChecks(),
        WidenAccumulators(),
        SimplifyTensors(),
        FoldConstants(),
        PropagateReshapes(),
        FoldViews(),
        CSE(),
        HoistMatmuls(),
        HoistWeights(),
    ]
