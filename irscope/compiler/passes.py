"""What a pass is, and the manager that runs, times and snapshots passes."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from msgspec import Struct, StructMeta

from irscope.compiler.observer import CompileObserver, Remark, Snapshot
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.flow import Kernel
from irscope.ir.patterns import PatternSet
from irscope.ir.rewriter import Rewriter
from irscope.ir.text.printer import Printer, print_op
from irscope.ir.verifier import verify
from irscope.support.errors import CompileError
from irscope.support.origin import Origins


class PassRewriter(Rewriter):
    """A rewriter through which a pass can also speak to whoever watches the compile."""

    def __init__(self, pass_name: str, observer: CompileObserver | None) -> None:
        super().__init__(observer.rewrote if observer else None)
        self.pass_name = pass_name
        self.observer = observer

    def turn_to(self, kernel: str) -> None:
        if self.observer:
            self.observer.kernel_started(kernel)

    def remark(
        self, rule: str, message: str, origins: Origins, has_signed_use: bool = False
    ) -> None:
        if self.observer:
            self.observer.remarked(Remark(rule, message, origins, self.pass_name, has_signed_use))


class _PassType(StructMeta):
    """Lets a pass give its name where it names its base: `class Cse(Pass, name="cse")`."""

    def __new__(
        mcs, /, *definition: Any, name: str = "", optional: bool = False, **options: Any
    ) -> _PassType:
        definition[2].update(name=name, optional=optional)
        return super().__new__(mcs, *definition, **options)


class Pass(Struct, metaclass=_PassType, eq=False):
    """One step of the compiler. Its fields are its options."""

    name: ClassVar[str]
    optional: ClassVar[bool]
    """It only improves the program, so `--skip-pass` may leave it out."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        raise NotImplementedError


class PatternPass(Pass):
    """A pass that applies one set of patterns throughout."""

    patterns: ClassVar[PatternSet]

    def run(self, module: Module, rw: PassRewriter) -> None:
        self.patterns.apply(module, rw)


class KernelPass(Pass):
    """A pass that reads and changes one kernel at a time, and nothing outside it."""

    def run(self, module: Module, rw: PassRewriter) -> None:
        for op in module.body.ops:
            if isinstance(op, Kernel):
                rw.turn_to(op.name)
                self.run_on(op, rw)

    def run_on(self, kernel: Kernel, rw: PassRewriter) -> None:
        raise NotImplementedError


BeforePass = Callable[[str, str, Module], None]
"""Is given the phase and the name of the pass that is about to run, and the IR as it is."""


class PassManager:
    def __init__(
        self,
        observer: CompileObserver | None = None,
        verify_each: bool = False,
        before_pass: BeforePass | None = None,
    ) -> None:
        self._before_pass = before_pass
        self.observer = observer
        self._verify_each = verify_each
        self._op_count = 0

    def run(self, module: Module, passes: Iterable[Pass], phase: str) -> None:
        for step in passes:
            self._run_pass(module, step, phase)

    def _run_pass(self, module: Module, step: Pass, phase: str) -> None:
        name = step.name
        if self._before_pass:
            self._before_pass(phase, name, module)
        rw = PassRewriter(name, self.observer)
        if self.observer:
            self.observer.pass_started(name, lambda: print_op(module))
        start = time.perf_counter()
        try:
            step.run(module, rw)
            if self._verify_each and rw.changes:
                verify(module)
        except CompileError as error:
            error.pass_name = name
            self.snapshot(module, name, phase, start, failed=True)
            raise
        self.snapshot(module, name, phase, start, changed=bool(rw.changes))

    def snapshot(
        self,
        module: Module,
        name: str,
        phase: str,
        start: float,
        *,
        changed: bool = True,
        failed: bool = False,
    ) -> None:
        if self.observer is None:
            return
        seconds, text, origins = time.perf_counter() - start, None, []
        if changed:
            printer = Printer()
            printer.op(module)
            text, origins, self._op_count = printer.text, printer.line_origins, printer.op_count
        self.observer.pass_finished(
            Snapshot(name, phase, seconds, changed, self._op_count, text, origins, failed)
        )
