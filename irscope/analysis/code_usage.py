"""What a GPU kernel's code takes: its registers and spills, and whether it uses matrix units."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from irscope.analysis.dataflow import dataflow, with_dataflow
from irscope.analysis.dispatches import Launch, kernel_usages, launches
from irscope.analysis.module_facts import of_module
from irscope.analysis.vendor_tools import assembled_usage, find_ptxas
from irscope.capture.reader import Capture
from irscope.capture.records import FunctionCall
from irscope.importers.dialects.matrix_ops import uses_matrix_units
from irscope.importers.dialects.triton import triton_kernels
from irscope.importers.resource_usage import ResourceUsage, shared_memory_limit
from irscope.support.errors import UsageError
from irscope.targets import GPU_TARGETS, Target
from irscope.vm.debug_info import KernelInfo
from irscope.vm.executables import Export, RegisterUsage, cuda, executables_of, hip, spirv, vulkan
from irscope.vm.executables.amd_code import has_matrix_instructions
from irscope.vm.module import Module
from irscope.vm.status import MalformedModule

MAX_UNASKED_PTX_BYTES = 1 << 19
"""`ptxas` takes about 5 seconds for a megabyte, so the largest kernels go first, up to this."""
_OVER_BUDGET = "only the largest kernels were assembled; `report dispatches` assembles all"
_CUBIN = "the module holds a cubin and no PTX; compile it without --iree-cuda-use-ptxas"


class _Code(Struct, frozen=True):
    """What a module tells of one kernel, with no other tool."""

    export: Export
    architecture: str | None = None
    uses_matrix_units: bool | None = None
    register_usage: RegisterUsage | None = None
    ptx: bytes | None = None
    why_unknown: str | None = None


_Key = tuple[str, str | None]
"""A kernel's name, and its target's."""


def measured_launches(capture: Capture, call: FunctionCall | None = None) -> list[Launch]:
    """Return the launches with their edges and all that their code tells, however long it takes."""
    rows: Sequence[Launch] = with_dataflow(launches(capture, call), dataflow(capture))
    if not (rows or call):
        rows = unlaunched_kernels(capture, rows)
    return with_code_usage(capture, rows, assemble_all=True)


def unlaunched_kernels(capture: Capture, rows: Sequence[Launch]) -> list[Launch]:
    """Return the module's GPU kernels that are not among `rows`, numbered after those."""
    launched, told = {row.name for row in rows}, kernel_usages(capture)
    usages = [
        told.get(name) or _exported_usage(codes[0])
        for name, codes in (_codes(capture) or {}).items()
        if name not in launched
    ]
    numbered = enumerate(usages, start=len(rows))
    return [Launch(index, usage.kernel, usage, usage.origins) for index, usage in numbered]


def with_code_usage(
    capture: Capture, rows: Sequence[Launch], *, assemble_all: bool = False
) -> list[Launch]:
    """Return the launches with the registers and the matrix instructions of their kernels."""
    usages = {(row.name, row.usage.target_name): row.usage for row in rows}
    codes = _codes_of(usages, _codes(capture) or {}, _why_no_code(capture), assemble_all)
    return [
        replace(row, usage=_completed(row.usage, codes[row.name, row.usage.target_name]))
        for row in rows
    ]


def usages_in_module(
    module: Module,
    told: Mapping[str, KernelInfo],
    registers: Mapping[str, int | None],
    target: Target,
) -> dict[str, ResourceUsage]:
    """Return the usage of the kernels in `registers`, which has what a driver said of each."""
    by_name, usages = _codes_by_name(module), dict[_Key, ResourceUsage]()
    for name, count in registers.items():
        usage = ResourceUsage(name)
        if name in told:
            usage = ResourceUsage.of(told[name], target)
        elif name in by_name:
            usage = _exported_usage(by_name[name][0])
        used = RegisterUsage(count) if count else None
        usages[name, target.name] = replace(usage, target=target, register_usage=used)
    codes = _codes_of(usages, by_name, "the module holds no machine code", assemble_all=False)
    return {usage.kernel: _completed(usage, codes[key]) for key, usage in usages.items()}


def _codes_of(
    usages: dict[_Key, ResourceUsage],
    by_name: dict[str, list[_Code]],
    why_no_code: str,
    assemble_all: bool,
) -> dict[_Key, _Code]:
    codes = {key: _code_of(usage, by_name, why_no_code) for key, usage in usages.items()}
    return codes | _assembled(codes, usages, assemble_all)


def _why_no_code(capture: Capture) -> str:
    if capture.failure and capture.failure.stage == "compile":
        return "the compile failed; mend that first"
    if triton_kernels(capture):
        return "the file holds no machine code; Triton's compiled kernel has n_regs and n_spills"
    return "the file holds no machine code; give the program's source or its module"


def _code_of(usage: ResourceUsage, by_name: dict[str, list[_Code]], why_no_code: str) -> _Code:
    """Return a kernel's code for its own target, since a module may have it for several."""
    nothing = _Code(Export(usage.kernel))
    if usage.target and not usage.target.is_gpu:
        return nothing
    if not (codes := by_name.get(usage.kernel)):
        return replace(nothing, why_unknown=why_no_code if usage.has_countable_registers else None)
    wanted = usage.target.architecture if usage.target else usage.architecture
    return next((code for code in codes if (code.architecture or "") == wanted), codes[0])


def _completed(usage: ResourceUsage, code: _Code) -> ResourceUsage:
    found = code.register_usage
    if found and usage.register_usage:  # The driver that ran it has the last word.
        found = found._replace(registers=usage.register_usage.registers)
    uses_matrices = code.uses_matrix_units
    if uses_matrices is None and _is_for_gpu(usage):
        uses_matrices = uses_matrix_units(usage.ir)
    return replace(
        usage,
        target=usage.target or GPU_TARGETS.get(code.architecture or ""),
        architecture=usage.architecture or code.architecture,
        register_usage=found or usage.register_usage,
        why_spills_are_unknown=code.why_unknown,
        uses_matrix_units=uses_matrices,
    )


def _is_for_gpu(usage: ResourceUsage) -> bool:
    """Return whether it is a GPU's kernel, which a log that names no target may yet show."""
    if usage.target:
        return usage.target.is_gpu
    return bool(usage.shared_memory_limit or usage.shared_memory_bytes)


def _assembled(
    codes: dict[_Key, _Code], usages: dict[_Key, ResourceUsage], assemble_all: bool
) -> dict[_Key, _Code]:
    """Return each kernel that is PTX with what `ptxas` says of it, or with why that is unknown."""

    def assemble(key: _Key) -> _Code:
        code = codes[key]
        try:
            ptxas = find_ptxas()
            if key not in chosen:
                return replace(code, why_unknown=_OVER_BUDGET)
            found = assembled_usage(ptxas, code.ptx or b"", _gpu_for(code, usages[key]))
        except UsageError as error:
            return replace(code, why_unknown="; ".join(filter(None, (error.message, error.hint))))
        return replace(code, register_usage=found)

    sizes = {key: len(code.ptx) for key, code in codes.items() if code.ptx}
    largest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
    chosen, total = set(), 0
    for key in largest_first:
        if assemble_all or total < MAX_UNASKED_PTX_BYTES:
            chosen.add(key)
            total += sizes[key]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(largest_first, pool.map(assemble, largest_first)))


def _gpu_for(code: _Code, usage: ResourceUsage) -> str:
    """Return the GPU to assemble for: the target, which may be newer than the PTX says."""
    named, target = code.architecture or "", usage.target
    capability = named.removeprefix("sm_")  # Code for `sm_90a` runs on nothing else.
    if target and capability.isdecimal() and target.compute_capability > int(capability):
        return target.architecture
    return named


def _exported_usage(code: _Code) -> ResourceUsage:
    target = GPU_TARGETS.get(code.architecture or "")
    return ResourceUsage(
        code.export.name,
        shared_memory_bytes=code.export.shared_memory_bytes,
        shared_memory_limit=shared_memory_limit(target),
        workgroup_size=code.export.workgroup_size,
        target=target,
        architecture=code.architecture,
    )


def _codes_by_name(module: Module) -> dict[str, list[_Code]]:
    codes: dict[str, list[_Code]] = {}
    for format, data in executables_of(module):
        with suppress(MalformedModule):  # Loading the executable is what reports that.
            for code in _codes_in(format, data):
                codes.setdefault(code.export.name, []).append(code)
    return codes


_codes = of_module(_codes_by_name)


def _codes_in(format: str, data: memoryview) -> Iterator[_Code]:
    if format == hip.FORMAT:
        compiled = {kernel.name: kernel for kernel in hip.read(data)}
        for export in hip.exports(data):
            if amd := compiled.get(export.name):
                has_matrices = has_matrix_instructions(amd.words, amd.architecture)
                yield _Code(export, amd.architecture, has_matrices, amd.register_usage)
    elif format == cuda.FORMAT:
        for export, kernel in zip(cuda.exports(data), cuda.read(data)):
            if ptx := kernel.own_ptx():
                yield _Code(export, kernel.architecture, cuda.has_matrix_instructions(ptx), ptx=ptx)
            else:
                yield _Code(export, why_unknown=_CUBIN)
    elif format == vulkan.FORMAT:
        for export, shader in zip(vulkan.exports(data), vulkan.read(data)):
            shapes = spirv.reflect(shader.code, shader.name).mma_shapes
            yield _Code(export, uses_matrix_units=bool(shapes))
