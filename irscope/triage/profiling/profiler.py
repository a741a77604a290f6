"""Timing a built program one round of calls at a time, so that two builds can take turns."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple, Protocol, cast

from msgspec.structs import replace

from irscope.analysis.code_usage import usages_in_module
from irscope.driver import running
from irscope.driver.building import Watch, build
from irscope.driver.calls import requested_calls
from irscope.driver.options import Note, Options
from irscope.importers.resource_usage import ResourceUsage
from irscope.inputs.files import InputFile
from irscope.support.errors import UsageError
from irscope.support.text import count
from irscope.triage.profiling import judging
from irscope.triage.profiling.launches import LaunchFacts
from irscope.triage.profiling.results import Profile, TimedLaunch, Work
from irscope.triage.profiling.stopwatch import Contention, Lap, Mode, Stopwatch, TimedDevice
from irscope.vm.hal.device import Device, Dispatch
from irscope.vm.status import Trap

MIN_ROUNDS, MAX_ROUNDS = 5, 200
TIMING_SECONDS, SETTLING_SECONDS = 1.0, 0.03
MAX_MARK_SECONDS = 5e-6
"""A mark between two commands costs no more. The rest of a difference is their lost overlap."""


class Profiler(Protocol):
    """One side of a profile: a program that is ready to be called, or a file of times."""

    can_time: bool
    """Whether `time_round` would add anything."""

    def time_round(self) -> None: ...

    def profile(self) -> Profile: ...

    def close(self) -> None: ...


def time_rounds(
    sides: Sequence[Profiler], rounds: int | None = None, at_least: int = MIN_ROUNDS
) -> None:
    """Time the sides in turn, for so many rounds or else for about a second each."""
    deadline = perf_counter() + TIMING_SECONDS * sum(side.can_time for side in sides)
    for done in range(rounds or MAX_ROUNDS):
        if not rounds and done >= at_least and perf_counter() > deadline:
            break
        for side in sides:
            if side.can_time:
                side.time_round()


class _Launched(NamedTuple):
    index: int  # type: ignore[assignment]
    call: int
    dispatch: Dispatch


class _Pass(NamedTuple):
    """All the calls, made once. It holds only what the chosen calls did."""

    seconds: float
    batch_seconds: float
    submitted: list[float]
    """When each batch was submitted, counted from the start of the first call."""
    laps: list[Lap]
    launches: list[_Launched]
    """One for each lap that has a dispatch."""


class _Round(NamedTuple):
    timed: _Pass
    plain: _Pass
    """Timing each command slows a GPU's calls, so there the whole is timed in another pass."""
    mark_seconds: float = 0.0
    """What the device's marks added to the time of each command."""

    @property
    def kernels(self) -> list[tuple[str, int]]:
        return [(each.dispatch.name, each.call) for each in self.timed.launches]

    def intervals(self, mark: float) -> list[tuple[Lap, float, float]]:
        """Return each lap with its start and its own time, as they would be with no marks."""
        found, end = [], 0.0
        submitted = dict(enumerate(self.plain.submitted))
        for lap in self.timed.laps:
            if lap.submission is not None:
                # The mark's cost is an average, which must not wipe out a very short kernel.
                seconds = max((lap.seconds or 0) - mark, (lap.seconds or 0) / 4)
                start = max(end, submitted.get(lap.submission, 0))
                found.append((lap, start, seconds))
                end = start + seconds
        copies = (lap for lap in self.plain.laps if lap.submission is None)
        return [*found, *((lap, end, lap.seconds or 0) for lap in copies)]


class ProgramProfiler:
    """It builds a program, initializes it and warms it up. Its globals last from round to round."""

    def __init__(
        self,
        file: InputFile,
        options: Options,
        folder: Path,
        note: Note,
        watch: Watch | None = None,
    ) -> None:
        self.program = build(file, options, folder, note, watch or Watch(iree_detail="milestones"))
        self._calls, self._at_call = requested_calls(self.program), options.at_call
        if (self._at_call or 0) > len(self._calls):
            made = count(len(self._calls), "call")
            raise UsageError(f"there is no call {self._at_call}: the run makes {made}")
        if self.program.hardware.is_emulated:
            hint = "use --device sim for the least that a target's kernels could take"
            raise UsageError("the times of the device emulate are those of NumPy", hint=hint)
        self._devices = self.program.hardware.open_devices(self.program.module, may_simulate=True)
        self._target = self._devices[0].target
        self._is_simulated = self._devices[0].name == "sim"
        self.can_time = not self._is_simulated
        self._stopwatch, self._rounds, self._caveats = Stopwatch(), list[_Round](), list[str]()
        self._contention = Contention()
        timed = [cast(Device, TimedDevice(each, self._stopwatch)) for each in self._devices]
        self._run = running.run(self.program, devices=timed)
        try:
            self._warm_up()
        except BaseException:
            self.close()
            raise

    def time_round(self) -> None:
        try:
            with self._contention.watching():
                self._rounds.append(self._round())
        except Trap as trap:
            self._stop_at(trap)

    def close(self) -> None:
        self._run.close()

    def profile(self) -> Profile:
        """Return the times so far, with the device's peaks and the facts of each kernel's code."""
        profile = judging.with_uncounted(self.times(), has_kernel_ir=self._facts.has_kernel_ir)
        options, device, target = self.program.options, self._devices[0], self._target
        profile = replace(profile, usages=self._usages())
        if self._is_simulated and target.name != "host":
            return judging.as_estimate(judging.with_published_peaks(profile, target))
        if self._is_simulated:
            return judging.as_estimate(
                judging.with_measured_peaks(profile, "cpu", target, cache=options.cache)
            )
        width = device.query("hal.dispatch", "concurrency")
        if device.name == "cuda":
            width = target.multiprocessor_count
        spelling = options.devices[0] if options.devices else device.name
        profile = replace(profile, parallel_workgroups=width)
        return judging.with_measured_peaks(
            profile, spelling, target, cache=options.cache, is_busy=self._contention.is_busy
        )

    def times(self) -> Profile:
        """Return the times so far with each launch's work, and nothing to hold them against."""
        every = self._rounds or [_Round(self._first, self._first)]
        rounds = [each for each in every if each.kernels == every[0].kernels]
        mark = min(max(median(each.mark_seconds for each in rounds), 0), MAX_MARK_SECONDS)
        intervals = [each.intervals(mark) for each in rounds]
        launches = self._launches(rounds[0].timed.launches, intervals)
        caveats = list(self._caveats)
        last = [self._work(each.dispatch) for each in rounds[-1].timed.launches]
        if len(rounds) < len(every) or [each.work for each in launches] != last:
            caveats.append(
                "the program's globals make each round do other work, and the counts are of the "
                "first that was timed; begin with a --call that resets them"
            )
        if self._contention.is_busy and not self._target.is_gpu:
            caveats.append("other processes shared the CPU, so the times may be too long")
        profile = Profile(
            title=self._title(),
            device=self._devices[0].name,
            target=judging.target_name(self._target),
            basis="measured",
            launches=tuple(launches),
            totals=tuple(each.plain.seconds for each in rounds),
            caveats=tuple(caveats),
        )
        if not self._is_simulated:
            busy = [sum(seconds for _, _, seconds in each) for each in intervals]
            profile = replace(
                profile,
                transfers=tuple(
                    sum(seconds for lap, _, seconds in each if not lap.dispatch)
                    for each in intervals
                ),
                host=tuple(max(total - own, 0) for total, own in zip(profile.totals, busy)),
                initializer_seconds=self._initializer_seconds,
            )
        file = self.program.file
        sources = {file.name: file.text()} if file.kind == "mlir" else {}
        return judging.with_code_facts(profile, self.program.module, sources)

    @cached_property
    def _facts(self) -> LaunchFacts:
        notes = self.program.iree_notes
        return LaunchFacts(self.program.module, notes.kernel_sources if notes else None)

    def _work(self, dispatch: Dispatch) -> Work | None:
        return self._facts.work(dispatch.name, dispatch.constants)

    def _usages(self) -> dict[str, ResourceUsage]:
        registers = {
            each.dispatch.name: getattr(each.dispatch.kernel, "registers", None)
            for each in self._first.launches
        }
        return usages_in_module(
            self.program.module, self._facts.info.kernels, registers, self._target
        )

    def _title(self) -> str:
        if self._at_call and self._calls[1:]:
            return f"call {self._at_call}, of @{self._calls[self._at_call - 1].signature.name}"
        return (
            f"{len(self._calls)} calls" if self._calls[1:] else f"@{self._calls[0].signature.name}"
        )

    def _warm_up(self) -> None:
        start = perf_counter()
        self._run.machine.initialize()
        self._initializer_seconds = perf_counter() - start
        self._first_index = sum(lap.dispatch is not None for lap in self._stopwatch.laps())
        self._first = self._pass("commands")
        # A GPU makes its recording or its graph of a batch when that has come again, untimed.
        for _ in range(2 if self.can_time and self._has_own_clock else 0):
            try:
                self._pass("off")
            except Trap as trap:
                self._stop_at(trap)
                break

    @property
    def _has_own_clock(self) -> bool:
        return self._target.is_gpu and not self._target.is_software

    def _stop_at(self, trap: Trap) -> None:
        """Keep what has been timed, if the program's own state is what ends the rounds."""
        if trap.rule in ("kernel-fault", "allocation-over-limit"):
            raise trap
        self.can_time = False
        kept = count(len(self._rounds), "round") if self._rounds else "the first round, cold"
        self._caveats.append(
            f"the times are of {kept}, since the calls failed when repeated: {trap.message}; "
            "begin with a --call that resets the program's globals"
        )

    def _round(self) -> _Round:
        if not self._target.is_gpu:
            timed = self._pass("commands")
            return _Round(timed, timed)
        plain, timed = self._settled_pass(), self._pass("commands")
        marked = [lap.seconds or 0 for lap in timed.laps if lap.submission is not None]
        if not (marked and self._has_own_clock):
            return _Round(timed, plain)
        unmarked = self._pass("batches").batch_seconds
        return _Round(timed, plain, (sum(marked) - unmarked) / len(marked))

    def _settled_pass(self) -> _Pass:
        """Return a typical untimed pass. Timed ones leave the GPU and this thread waiting, and the
        calls just after that are slower than those of a busy loop.
        """
        deadline, passes = perf_counter() + SETTLING_SECONDS, [self._pass("off")]
        while perf_counter() < deadline or (len(passes) < 2 and self._has_own_clock):
            passes.append(self._pass("off"))
        later = sorted(passes[len(passes) // 2 :], key=lambda each: each.seconds)
        return later[len(later) // 2]

    def _pass(self, mode: Mode) -> _Pass:
        stopwatch, index = self._stopwatch, self._first_index
        results = self._run.make(self._calls)
        seconds = batch_seconds = 0.0
        submitted, laps, launches = list[float](), list[Lap](), list[_Launched]()
        for call in range(1, len(self._calls) + 1):
            stopwatch.restart(mode)
            start = perf_counter()
            next(results)
            end = perf_counter()
            own = stopwatch.laps(first_submission=len(submitted))
            dispatches = [lap.dispatch for lap in own if lap.dispatch]
            if self._at_call in (None, call):
                submitted += [seconds + time - start for time in stopwatch.submitted]
                seconds += end - start
                batch_seconds += stopwatch.batch_seconds
                laps += own
                launches += [_Launched(n, call, each) for n, each in enumerate(dispatches, index)]
            index += len(dispatches)
        return _Pass(seconds, batch_seconds, submitted, laps, launches)

    def _launches(
        self, launched: Sequence[_Launched], intervals: Sequence[Sequence[tuple[Lap, float, float]]]
    ) -> list[TimedLaunch]:
        by_launch = zip(*([each for each in one if each[0].dispatch] for one in intervals))
        return [
            TimedLaunch(
                index,
                dispatch.name,
                tuple(seconds for lap, _, seconds in repeats if lap.seconds is not None),
                call,
                self._facts.origins(dispatch.name, dispatch.site),
                dispatch.grid,
                self._work(dispatch),
                median(start for _, start, _ in repeats),
            )
            for (index, call, dispatch), repeats in zip(launched, by_launch)
        ]
