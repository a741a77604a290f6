"""Runs the `kernels` phase on those kernels alone that were not compiled before.

What each pass printed and rewrote of the others is told again, so whoever watches sees the same.
"""

from collections.abc import Sequence
from functools import partial

from irscope.compiler.kernels.history import Place, Step
from irscope.compiler.kernels.stored import Compiled, StoredKernel
from irscope.compiler.kernels.structure import kernels_of
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import KernelPass, Pass, PassManager, PassRewriter
from irscope.ir.core import Op
from irscope.ir.dialects import flow
from irscope.ir.dialects.builtin import Module
from irscope.ir.text.reprinter import Printed
from irscope.origin import Origins


def run_passes(
    module: Module, passes: Sequence[Pass], manager: PassManager, options: CompileOptions
) -> None:
    """Each kernel is left as a `StoredKernel`. The passes must all be local."""
    missing: dict[flow.Kernel, Place] = {}
    histories: dict[Op, list[Step]] = {}

    def printed(kernel: Op) -> Printed | None:
        return manager.printer.printed(kernel) if manager.printer else None

    for kernel in kernels_of(module):
        place = Place(kernel, options)
        steps = place.get_steps() if manager.observer else []
        if steps is not None and (compiled := place.get()):
            histories[_replace(kernel, compiled, printed(kernel))] = steps
            if manager.observer:
                manager.observer.kernel_measured(compiled.info)
        else:
            missing[kernel], histories[kernel] = place, []

    for number, step in enumerate(passes):
        if not manager.observer:
            manager.run(module, [step], "kernels")
            continue
        before = {kernel: printed(kernel) for kernel in missing}
        for kernel in missing:
            histories[kernel].append(Step([], None))
        told = {op: steps[number] for op, steps in histories.items()}
        manager.run_one(module, step.name, partial(_run_and_retell, step, told), "kernels")
        for kernel in missing:
            if printed(kernel) is not before[kernel]:
                histories[kernel][number] = Step(told[kernel].rewrites, printed(kernel))

    for kernel, place in missing.items():
        compiled = Compiled.of(kernel, options.target)
        place.put(compiled, histories[kernel])
        _replace(kernel, compiled, printed(kernel))


def _run_and_retell(step: Pass, steps: dict[Op, Step], module: Module, rw: PassRewriter) -> None:
    tell = rw.on_rewrite
    assert tell

    def note(rewrites: list[tuple[str, Origins]], pattern: str, origins: Origins) -> None:
        rewrites.append((pattern, origins))
        tell(pattern, origins)

    for op, (rewrites, printed) in steps.items():
        if isinstance(op, StoredKernel):
            if printed:
                rw.update(op, printed=printed)
            for rewrite in rewrites:
                tell(*rewrite)
        elif isinstance(op, flow.Kernel) and isinstance(step, KernelPass):
            rw.on_rewrite = partial(note, rewrites)
            step.run_on(op, rw)
    if not isinstance(step, KernelPass):
        step.run(module, rw)


def _replace(kernel: flow.Kernel, compiled: Compiled, printed: Printed | None) -> StoredKernel:
    stored = StoredKernel(kernel, compiled, printed)
    kernel.block.insert(stored, kernel)
    kernel.detach()
    return stored
