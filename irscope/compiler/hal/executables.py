"""The kernels as one executable, and what a launch of one of them needs to know."""

from collections.abc import Sequence

import msgspec
import numpy as np

from irscope.compiler.backends.linking import link
from irscope.compiler.indexing import materialize
from irscope.compiler.kernels.passes.resource_usage import measure
from irscope.compiler.passes import Pass, PassRewriter
from irscope.compiler.stream.scalars import Scalars
from irscope.ir.affine import Affine
from irscope.ir.core import Value
from irscope.ir.dialects import flow, hal
from irscope.ir.dialects.builtin import Module
from irscope.ir.elements import Elements
from irscope.ir.types import I8, INDEX, Tensor
from irscope.targets import Target


class LinkExecutable(Pass, name="link-executable"):
    """Replace the kernels by their linked code, and by what the debugger shows of each."""

    target: Target

    def run(self, module: Module, rw: PassRewriter) -> None:
        kernels = kernels_of(module).values()
        for executable in module.body.ops:
            if isinstance(executable, hal.Executable):
                _, code = link(list(kernels), self.target)
                rw.update(executable, binary=as_elements(code, "code"))
                for kernel in kernels:
                    usage = measure(kernel, self.target)
                    info = as_elements(msgspec.json.encode(usage), "info")
                    rw.at_end(executable.body).origins = usage.origins
                    rw.create(hal.ExecutableExport, kernel=kernel.name, info=info)
        for kernel in kernels:
            rw.erase(kernel)


def kernels_of(module: Module) -> dict[str, flow.Kernel]:
    return {op.name: op for op in module.body.ops if isinstance(op, flow.Kernel)}


def as_elements(data: bytes, name: str | None = None) -> Elements:
    return Elements(Tensor((len(data),), I8), np.frombuffer(data, np.int8), name)


def evaluate(expression: Affine, arguments: Sequence[Value], scalars: Scalars) -> Value:
    """Compute a kernel's expression for one launch. Symbol i stands for argument i."""
    if expression.is_constant:
        return scalars.of(expression.constant)
    used = {variable.position for variable in expression.variables()}
    symbols = [
        value if position in used else scalars.of(0, INDEX)
        for position, value in enumerate(arguments)
    ]
    return scalars.once(
        (expression, *symbols), lambda: materialize(scalars.rw, expression, (), symbols)
    )
