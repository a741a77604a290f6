"""The last pass on kernels: each gets its `binary`, which is an object file, PTX or SPIR-V."""

import re
from collections.abc import Sequence
from functools import cache
from operator import methodcaller
from pathlib import Path

import llvmlite
import numpy as np

from irscope.compiler.backends.llvm import codegen, cpu, ptx
from irscope.compiler.backends.llvm.codegen import Job
from irscope.compiler.backends.llvm.function import SYMBOL
from irscope.compiler.backends.llvm.workers import run_all
from irscope.compiler.backends.spirv.emit import emit
from irscope.compiler.cache.disk import KERNELS
from irscope.compiler.options import CompileOptions
from irscope.compiler.passes import Pass, PassRewriter
from irscope.ir.dialects.builtin import Module
from irscope.ir.dialects.flow import Kernel
from irscope.ir.elements import Elements
from irscope.ir.types import I8, Tensor
from irscope.support.errors import UsageError


class TranslateKernels(Pass, name="translate-kernels"):
    """Compile each kernel for the target."""

    options: CompileOptions

    def run(self, module: Module, rw: PassRewriter) -> None:
        kernels = [op for op in module.body.ops if isinstance(op, Kernel)]
        for kernel in kernels:
            if not re.fullmatch(r"[A-Za-z_]\w*", kernel.name, re.ASCII):
                kernel.fail(f"is named {kernel.name!r}, but a device needs a plain identifier")
        translate = {"cpu": self._objects, "cuda": self._ptx, "vulkan": self._spirv}
        for kernel, code in zip(kernels, translate[self.options.target.backend](kernels, rw)):
            data = np.frombuffer(code, np.int8)
            rw.update(kernel, binary=Elements(Tensor(data.shape, I8), data, f"{kernel.name}_code"))

    def _objects(self, kernels: Sequence[Kernel], rw: PassRewriter) -> list[bytes]:
        target = self.options.target
        jobs = [Job(cpu.machine(target), cpu.emit(kernel, target), False) for kernel in kernels]
        if self.options.dump_kernels:
            listings = self._compile(kernels, [job._replace(as_text=True) for job in jobs], rw)
            self._dump(kernels, "s", list(map(_named, kernels, listings)))
        return self._compile(kernels, jobs, rw)

    def _ptx(self, kernels: Sequence[Kernel], rw: PassRewriter) -> list[bytes]:
        target = self.options.target
        jobs = [
            Job(ptx.machine(kernel, target), ptx.emit(kernel, target), True) for kernel in kernels
        ]
        listings = list(map(_named, kernels, self._compile(kernels, jobs, rw)))
        self._dump(kernels, "ptx", listings)
        return listings

    def _spirv(self, kernels: Sequence[Kernel], rw: PassRewriter) -> list[bytes]:
        binaries = []
        for kernel in kernels:
            rw.turn_to(kernel.name)
            binaries.append(emit(kernel, self.options.target))
        self._dump(kernels, "spv", binaries)
        return binaries

    def _compile(
        self, kernels: Sequence[Kernel], jobs: Sequence[Job], rw: PassRewriter
    ) -> list[bytes]:
        if self.options.dump_kernels:
            self._dump(kernels, "ll", [_named(k, j.source.encode()) for k, j in zip(kernels, jobs)])
        found = {job: self.options.cache and bytes(KERNELS.get(_key(job)) or b"") for job in jobs}
        names: dict[Job | None, str] = {job: kernel.name for job, kernel in zip(jobs, kernels)}
        missing = [job for job, code in found.items() if not code]
        made = run_all(missing, lambda job: rw.turn_to(names.get(job, "")))
        if self.options.cache:
            for job, code in made.items():
                KERNELS.put(_key(job), methodcaller("write", code))
        return [found[job] or made[job] for job in jobs]

    def _dump(self, kernels: Sequence[Kernel], suffix: str, contents: Sequence[bytes]) -> None:
        if (folder := self.options.dump_kernels) is None:
            return
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for kernel, content in zip(kernels, contents):
                (folder / f"{kernel.name}.{suffix}").write_bytes(content)
        except OSError as error:
            raise UsageError(
                f"cannot write kernels to {folder}: {error.strerror}",
                hint="give --dump-kernels a folder that you can write to",
            ) from error


def _named(kernel: Kernel, text: bytes) -> bytes:
    return text.replace(SYMBOL.encode(), kernel.name.encode())


def _key(job: Job) -> bytes:
    return _toolchain() + f"{job.machine} {job.as_text}\n{job.source}".encode()


@cache
def _toolchain() -> bytes:
    """Return all else that the code depends on: LLVM's release, and what we ask of it."""
    return f"{llvmlite.__version__}\n".encode() + Path(codegen.__file__).read_bytes()
