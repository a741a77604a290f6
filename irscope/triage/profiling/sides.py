"""Any file that has times, or can be timed, as one side of a profile."""

from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from irscope.capture.reader import Capture
from irscope.driver.applications.programs import application_in, as_module
from irscope.driver.options import Note, Options
from irscope.importers.profile_file import read_profile_file
from irscope.inputs.files import InputFile, open_input
from irscope.support.errors import UsageError
from irscope.targets import find_target
from irscope.triage.profiling import judging, recorded
from irscope.triage.profiling.profiler import Profiler, ProgramProfiler
from irscope.triage.profiling.results import Profile


class SavedProfiler:
    can_time = False

    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def time_round(self) -> None:
        pass

    def profile(self) -> Profile:
        return self._profile

    def close(self) -> None:
        pass


def open_side(
    file: InputFile, options: Options, folder: Path, note: Note, rounds: int | None = None
) -> Profiler:
    """Return a side, for its caller to close. `rounds` tells how many an `.ireeprof` holds."""
    if application_in(file):
        return ProgramProfiler(*as_module(file, options, folder, note), folder, note)
    if file.kind == "profile-file":
        return SavedProfiler(_of_profile_file(file, options, folder, note, rounds))
    for text in options.ignored_for(file):
        note(text)
    if file.kind == "capture":
        return SavedProfiler(_of_capture(file, options))
    return ProgramProfiler(file, options, folder, note)


def _of_capture(file: InputFile, options: Options) -> Profile:
    with Capture.open(file.path) as capture:
        devices = capture.devices()
        if not (devices and capture.dispatches()):
            raise UsageError(f"{file.name} holds no launch of a kernel; profile needs a run")
        profile = recorded.profile_of_capture(capture, options.at_call)
    if devices[0].target != (host := find_target("host")):
        return profile
    profile = judging.with_measured_peaks(profile, "cpu", host, cache=options.cache)
    return judging.as_estimate(profile) if profile.basis == "estimated" else profile


def _of_profile_file(
    file: InputFile, options: Options, folder: Path, note: Note, rounds: int | None
) -> Profile:
    if options.at_call:
        raise UsageError(f"{file.name} does not tell its calls apart, so it takes no --at-call")
    profile = recorded.profile_of_times(file.name, *read_profile_file(file.path, file.name), rounds)
    if options.source:
        simulated = replace(options, compiler="iree", devices=("sim",), source=None)
        source = open_input(str(options.source), folder, simulated, to_compile=True)
        source.require("--source", "mlir")
        with closing(ProgramProfiler(source, simulated, folder, note)) as side:
            profile = recorded.with_facts_of(profile, side.times())
    else:
        profile = judging.with_uncounted(profile, has_kernel_ir=False)
    target = find_target(options.target) if options.target else None
    if target and target.is_gpu:
        return judging.with_published_peaks(profile, target)
    if options.target == "host" and target:
        return judging.with_measured_peaks(profile, "cpu", target, cache=options.cache)
    advice = "name its GPU with --target, or say --target host if it is this machine's CPU"
    return (
        judging.with_caveat(profile, f"the file has no peaks; {advice}")
        if options.source
        else profile
    )
