"""The passes of the `input` phase."""

from irscope.compiler.flow.sanitizing import CheckInitialised
from irscope.compiler.frontends.passes import FRONT_ENDS, CheckSupport, LowerComposites
from irscope.compiler.input.abi import UnwrapEntryPoints
from irscope.compiler.input.affine_ops import LowerAffine
from irscope.compiler.input.bounds_checks import CheckBounds
from irscope.compiler.input.demotion import DemoteF64, DemoteI64
from irscope.compiler.input.extensions import LowerExtensions
from irscope.compiler.input.inlining import InlineCalls, InlineGlobals, ResolveAddresses
from irscope.compiler.input.loops import LowerLoops
from irscope.compiler.input.named_ops import GeneralizeOps
from irscope.compiler.input.plain_types import SimplifyTypes
from irscope.compiler.input.size_checks import CheckSizes
from irscope.compiler.input.tensor_ops import LowerTensorOps
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass


def passes(options: CompileOptions) -> list[Pass]:
    demotions: list[Pass] = []
    if options.i64 in ("demote", "truncate"):
        demotions.append(DemoteI64(truncates=options.i64 == "truncate"))
    if options.demote_f64:
        demotions.append(DemoteF64(options.target.has_f64))
    lowering = [
        UnwrapEntryPoints(),
        InlineCalls(),
        ResolveAddresses(),
        *FRONT_ENDS,
        CheckSupport(),
        SimplifyTypes(),
        InlineGlobals(),
        LowerLoops(),
        LowerAffine(),
        LowerComposites(),
        CheckBounds(),
        LowerExtensions(),
        LowerTensorOps(),
        GeneralizeOps(),
        *demotions,
        CheckSizes(),
    ]
    return [*lowering, CheckInitialised()] if options.sanitize else lowering
