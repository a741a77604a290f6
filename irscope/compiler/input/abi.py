"""Takes off the wrappers of buffer views and fences that IREE puts around public functions."""

from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.dialects import flow, func, hal, hal_tensor, tensor
from irscope.ir.dialects.builtin import Module
from irscope.ir.rewriter import Rewriter
from irscope.ir.types import FunctionType, Tensor

_ASYNC = "$async"


class UnwrapEntryPoints(Pass, name="unwrap-entry-points"):
    """Have functions take and give tensors, where `iree-compile` has made them buffer views."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        symbols = module.symbols()
        for name, function in symbols.items():
            if isinstance(function, func.Function) and "iree.abi.stub" in function.attributes:
                waiting = symbols.get(name + _ASYNC)
                if waiting:
                    rw.erase(function)
                    rw.update(waiting, name=name)
        for function in module.walk(func.Function):
            if any(op.op_name.startswith("hal.tensor.") for op in function.walk()):
                _unwrap(rw, function)


def _unwrap(rw: Rewriter, function: func.Function) -> None:
    entry = function.entry
    for alias in function.walk(hal_tensor.Alias):
        _hand_back(rw, alias, function)
    for op in function.walk():
        rw.before(op)
        if isinstance(op, hal_tensor.Import):
            _take_as_tensor(rw, op, function)
        elif isinstance(op, hal_tensor.Barrier):
            rw.replace(op, op.sources)
        elif isinstance(op, hal_tensor.Export):
            rw.replace(op, op.source)
    for size in function.walk(hal.ViewDim):
        if isinstance(size.view.type, Tensor):
            rw.replace(size, rw.before(size)(tensor.Dim, size.view, rw.constant(size.axis)))
    fences = [v.index for v in entry.arguments if v.type is hal.FENCE and not v.users]
    entry.remove_arguments(fences)
    results = function.walk(func.Return)[0].values
    signature = FunctionType(*(tuple(v.type for v in side) for side in (entry.arguments, results)))
    rw.update(function, signature=signature, argument_attributes=(), result_attributes=())
    for key in ("iree.abi.stub", "iree.abi.model", "iree.reflection", "inlining_policy"):
        function.attributes.pop(key, None)


def _take_as_tensor(rw: Rewriter, op: hal_tensor.Import, function: func.Function) -> None:
    view = op.source
    imports = [user for user in view.users if not isinstance(user, hal.ViewDim)]
    if view.owner is not function.entry or imports != [op]:
        op.fail("is supported only as the one use of an argument of its function")
    rw.retype(view, op.output.type)
    rw.replace(op, view)


def _hand_back(rw: Rewriter, op: hal_tensor.Alias, function: func.Function) -> None:
    """Overwrite the arguments that the function wrote to, so that its caller sees them."""
    view, entry = op.storage, function.entry
    if view.owner is not entry or op.block is not entry or len(function.body.blocks) > 1:
        op.fail("is supported only on an argument of a function that does not branch")
    with rw.detour():
        rw.before(entry.terminator).origins = op.origins
        rw.create(flow.Overwrite, op.source, argument=view.index)
    if not any(isinstance(user, hal_tensor.Import) for user in view.users):
        rw.retype(view, op.source.type)
    rw.replace(op, op.source)
