"""Timing a built program one round of calls at a time, so that two builds can take turns."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple, Protocol, cast

from irscope.driver import running
from irscope.driver.building import Watch, build
from irscope.driver.calls import requested_calls
from irscope.driver.options import Note, Options
from irscope.inputs.files import InputFile
from irscope.support.errors import UsageError
from irscope.support.text import count
from irscope.triage.profiling.launches import LaunchFacts
from irscope.triage.profiling.results import Profile, TimedLaunch
from irscope.triage.profiling.stopwatch import Lap, Mode, Stopwatch, TimedDevice
from irscope.vm.hal.device import Device, Dispatch
from irscope.vm.status import Trap

MIN_ROUNDS, MAX_ROUNDS = 5, 200
TIMING_SECONDS = 1.0
MAX_MARK_SECONDS = 5e-6
"""A mark between two commands costs no more. The rest of a difference is their lost overlap."""


class Profiler(Protocol):
    """One side of a profile: a program that is ready to be called, or a file of times."""

    can_time: bool
    """Whether `time_round` would add anything."""

    def time_round(self) -> None: ...

    def profile(self) -> Profile: ...

    def close(self) -> None: ...


def time_rounds(sides: Sequence[Profiler], rounds: int | None = None) -> None:
    """Time the sides in turn, for so many rounds or else for about a second each."""
    deadline = perf_counter() + TIMING_SECONDS * sum(side.can_time for side in sides)
    for done in range(rounds or MAX_ROUNDS):
        if not rounds and done >= MIN_ROUNDS and perf_counter() > deadline:
            break
        for side in sides:
            if side.can_time:
                side.time_round()


class _Pass(NamedTuple):
    """All the calls, made once. It holds only what the chosen calls did."""

    seconds: float
    batch_seconds: float
    laps: list[Lap]
    launches: list[tuple[int, int, Dispatch, Lap]]
    """Each with its index in the run and its call."""
    start: float


class _Round(NamedTuple):
    timed: _Pass
    seconds: float
    """Of the calls alone. On a GPU, timing each command slows them, so this is another pass's."""
    mark_seconds: float = 0.0
    """What the marks added to the time of each command."""

    @property
    def kernels(self) -> list[tuple[str, int]]:
        return [(dispatch.name, call) for _, call, dispatch, _ in self.timed.launches]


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
        timed = [cast(Device, TimedDevice(each, self._stopwatch)) for each in self._devices]
        self._run = running.run(self.program, devices=timed)
        try:
            self._warm_up()
        except BaseException:
            self.close()
            raise

    def time_round(self) -> None:
        try:
            self._rounds.append(self._round())
        except Trap as trap:
            self._stop_at(trap)

    def close(self) -> None:
        self._run.close()

    def profile(self) -> Profile:
        notes = self.program.iree_notes
        facts = LaunchFacts(self.program.module, notes.kernel_sources if notes else None)
        every = self._rounds or [_Round(self._first, self._first.seconds)]
        rounds = [each for each in every if each.kernels == every[0].kernels]
        mark = min(max(median(each.mark_seconds for each in rounds), 0), MAX_MARK_SECONDS)
        launches = self._launches(rounds, facts, mark)
        transfers, host = [], []
        for each in rounds if not self._is_simulated else ():
            times = [(lap.dispatch, _own_seconds(lap, mark)) for lap in each.timed.laps]
            transfers.append(sum(seconds for dispatch, seconds in times if dispatch is None))
            host.append(max(each.seconds - sum(seconds for _, seconds in times), 0))
        caveats = list(self._caveats)
        last = (facts.work(d.name, d.constants) for _, _, d, _ in rounds[-1].timed.launches)
        if len(rounds) < len(every) or [each.work for each in launches] != list(last):
            caveats.append(
                "the program's globals make each round do other work, and the counts are of the "
                "first that was timed; begin with a --call that resets them"
            )
        return Profile(
            title=self._title(),
            device=self._devices[0].name,
            basis="measured",
            launches=tuple(launches),
            totals=tuple(each.seconds for each in rounds),
            transfers=tuple(transfers),
            host=tuple(host),
            initializer_seconds=None if self._is_simulated else self._initializer_seconds,
            caveats=tuple(caveats),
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
        self._first_index = sum(lap.dispatch is not None for lap in self._stopwatch.laps)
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
            return _Round(timed, timed.seconds)
        seconds, timed = self._pass("off").seconds, self._pass("commands")
        marked = [lap.seconds or 0 for lap in timed.laps if lap.is_marked]
        if not (marked and self._has_own_clock):
            return _Round(timed, seconds)
        unmarked = self._pass("batches").batch_seconds
        return _Round(timed, seconds, (sum(marked) - unmarked) / len(marked))

    def _pass(self, mode: Mode) -> _Pass:
        stopwatch, index = self._stopwatch, self._first_index
        results = self._run.make(self._calls)
        seconds = batch_seconds = 0.0
        laps, launches, starts = list[Lap](), [], []
        for call in range(1, len(self._calls) + 1):
            stopwatch.restart(mode)
            start = perf_counter()
            next(results)
            end = perf_counter()
            own = [(lap.dispatch, lap) for lap in stopwatch.laps if lap.dispatch]
            if self._at_call in (None, call):
                starts.append(start)
                seconds += end - start
                batch_seconds += stopwatch.batch_seconds
                laps += stopwatch.laps
                launches += [(number, call, *each) for number, each in enumerate(own, index)]
            index += len(own)
        return _Pass(seconds, batch_seconds, laps, launches, starts[0])

    def _launches(
        self, rounds: Sequence[_Round], facts: LaunchFacts, mark: float
    ) -> list[TimedLaunch]:
        launches = []
        for repeats in zip(*(each.timed.launches for each in rounds)):
            (index, call, dispatch, _), laps = repeats[0], [lap for *_, lap in repeats]
            launches.append(
                TimedLaunch(
                    index,
                    dispatch.name,
                    tuple(_own_seconds(lap, mark) for lap in laps if lap.seconds is not None),
                    call,
                    facts.origins(dispatch.name, dispatch.site),
                    dispatch.grid,
                    facts.work(dispatch.name, dispatch.constants),
                    median(lap.start - each.timed.start for lap, each in zip(laps, rounds)),
                )
            )
        return launches


def _own_seconds(lap: Lap, mark: float) -> float:
    """Return a lap's time without that of its mark, which is only an average over all laps."""
    seconds = lap.seconds or 0
    return max(seconds - mark, seconds / 4) if lap.is_marked else seconds
