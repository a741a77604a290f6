"""Adding to a profile what its times are held against: peaks, and facts of the kernels' code."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from irscope.ir.skeleton.tokens import OP_START
from irscope.support.errors import IrscopeError
from irscope.support.origin import Origin
from irscope.support.text import count, some
from irscope.targets import Target, find_target
from irscope.triage.profiling import peaks
from irscope.triage.profiling.results import Peaks, Profile, TimedLaunch, Work
from irscope.triage.profiling.roofline import peak_type, roofs
from irscope.vm.executables import elf, executables_of
from irscope.vm.executables.machine_code import is_scalar
from irscope.vm.module import Module


def with_measured_peaks(
    profile: Profile, device: str, target: Target, *, cache: bool, is_busy: bool = False
) -> Profile:
    """Return the profile with the peaks of a device of this machine."""
    works = [each.work for each in profile.launches if each.work]
    types = {peak_type(type) for work in works for type in work.contraction_flops}
    target = target if target.is_gpu else find_target("host")
    try:
        found = peaks.measured_peaks(device, target, types, cache=cache, is_busy=is_busy)
    except IrscopeError as error:
        return with_caveat(profile, f"the device's peaks could not be measured: {error.message}")
    return with_peaks(profile, found) if found.flops_per_second else profile


def with_peaks(profile: Profile, measured: Peaks) -> Profile:
    """Return the profile with measured peaks. Those of a busy CPU rise to its fastest matmul.

    If all that a round touches fits in a cache, the roof for its bytes is that cache's.
    """
    if work := Work.total([each.work for each in profile.launches]):
        holding = (each for each in measured.caches if work.bytes <= each.bytes)
        if (cache := next(holding, None)) and cache.bytes_per_second > measured.bytes_per_second:
            measured = replace(measured, bytes_per_second=cache.bytes_per_second, memory=cache.name)
    plain, matrices = measured.flops_per_second, dict(measured.contraction_flops_per_second)
    for launch in profile.launches if measured.was_busy and profile.basis != "estimated" else ():
        if launch.work and (seconds := launch.seconds):
            for element, flops in launch.work.contraction_flops.items():
                if (type := peak_type(element)) in matrices:
                    matrices[type] = max(matrices[type], flops / seconds)
                elif type == "f32":
                    plain = max(plain, flops / seconds)
    raised = replace(measured, flops_per_second=plain, contraction_flops_per_second=matrices)
    return replace(profile, peaks=raised)


def with_published_peaks(profile: Profile, target: Target) -> Profile:
    if (sheet := peaks.data_sheet_of(target)) is None:
        return with_caveat(profile, f"no peaks are known for {target.name}")
    wanted = profile.parallel_workgroups or sheet.multiprocessors
    return replace(profile, peaks=peaks.published_peaks(target), parallel_workgroups=wanted)


def as_estimate(profile: Profile) -> Profile:
    """Return a profile that has no times, with each launch at the least that its peaks allow."""
    launches, start = [], 0.0
    for each in profile.launches:
        if each.work and profile.peaks:
            least = max(roofs(each.work, profile.peaks).values())
            launches.append(replace(each, samples=(least,), start=start))
            start += least
        else:
            launches.append(replace(each, samples=(), start=None))
    totals = (start,) if any(each.samples for each in launches) else ()
    return replace(profile, basis="estimated", launches=tuple(launches), totals=totals)


def with_code_facts(profile: Profile, module: Module, sources: Mapping[str, str]) -> Profile:
    """Return the profile with its scalar kernels, its ops' names, and what could not be counted."""
    launched, scalar = {each.name for each in profile.launches}, set()
    for format, data in executables_of(module):
        if format.startswith("embedded"):
            with suppress(IrscopeError):  # It may be for a processor that cannot be disassembled.
                library = elf.Library(data)
                kernels = zip((each.name for each in library.exports), library.functions)
                scalar |= {n for n, start in kernels if n in launched and is_scalar(library, start)}
    names = _op_names(profile.launches, sources)
    return replace(profile, scalar_kernels=frozenset(scalar), op_names=names)


def with_uncounted(profile: Profile, *, has_kernel_ir: bool) -> Profile:
    """Return the profile with a caveat for the kernels whose work is not known."""
    names = list(dict.fromkeys(each.name for each in profile.launches if not each.work))
    if not names:
        return profile
    if has_kernel_ir:
        reason = f"the IR of {some(names, 2)} does not tell them"
    else:
        reason = "the file has no IR of them; give the MLIR itself, or add it with --source"
    return with_caveat(
        profile, f"FLOPs and bytes are unknown for {count(len(names), 'kernel')}: {reason}"
    )


def target_name(target: Target) -> str:
    """Return a name that still means something on another machine, which `host` does not."""
    return target.architecture if target.name == "host" else target.name


def with_caveat(profile: Profile, caveat: str) -> Profile:
    return replace(profile, caveats=(*profile.caveats, caveat))


def _op_names(launches: Sequence[TimedLaunch], sources: Mapping[str, str]) -> dict[Origin, str]:
    files, names = {path: text.split("\n") for path, text in sources.items()}, {}
    for origin in {each.origins[0] for each in launches if each.origins}:
        lines = files.get(origin.file, [])
        if 0 < origin.line <= len(lines) and (start := OP_START.match(lines[origin.line - 1])):
            names[origin] = start["name"].strip('"')
    return names
