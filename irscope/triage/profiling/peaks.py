"""The roofs of a device: measured with programs that our compiler builds, or from a data sheet."""

from collections.abc import Callable, Collection, Iterator
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import cast

import msgspec
from msgspec.structs import replace

from irscope.compiler.cache.disk import Cache
from irscope.driver import running
from irscope.driver.building import build
from irscope.driver.calls import requested_calls
from irscope.driver.options import CallSpec, Options
from irscope.inputs.files import InputFile
from irscope.support.errors import CompileError
from irscope.targets import Target
from irscope.targets.data_sheets import DATA_SHEETS, DataSheet
from irscope.triage.profiling import probes
from irscope.triage.profiling.launches import LaunchFacts
from irscope.triage.profiling.results import CachePeak, Peaks, Work
from irscope.triage.profiling.stopwatch import Contention, Lap, Mode, Stopwatch, TimedDevice
from irscope.vm.hal.cpu.pool import thread_count
from irscope.vm.hal.device import Device

PEAKS = Cache("peaks", 1 << 20)
WARM_UP_RUNS, MIN_RUNS, MAX_RUNS = 2, 5, 50
PROBE_SECONDS = 0.05
"""Each probe is run for about this long. Its best run counts, since other work only slows it."""


def data_sheet_of(target: Target) -> DataSheet | None:
    return DATA_SHEETS.get(target.name) or DATA_SHEETS.get(target.architecture)


def published_peaks(target: Target) -> Peaks | None:
    if (sheet := data_sheet_of(target)) is None:
        return None
    matrices = {type: rate * 1e12 for type, rate in sheet.matrix_teraflops.items()}
    return Peaks(
        sheet.teraflops * 1e12, sheet.gigabytes_per_second * 1e9, matrices, 0, sheet.product
    )


def stored_peaks(target: Target) -> Peaks | None:
    """Return what was measured before, on a device of this machine that has just this target."""
    entry = PEAKS.get(_key(target))
    try:
        return msgspec.json.decode(entry, type=Peaks) if entry else None
    except msgspec.DecodeError:
        return None


def measured_peaks(
    device: str, target: Target, types: Collection[str], *, cache: bool, is_busy: bool = False
) -> Peaks:
    """Return a device's peaks, with those of matmuls of these types, and measure what is missing.

    Stored peaks of a CPU that was busy are measured again, unless it `is_busy` now too.
    """
    peaks = stored = stored_peaks(target) if cache else None
    prober = _Prober(Options(devices=(device,), cache=cache))
    if peaks is None or (peaks.was_busy and not is_busy):
        arithmetic = (probes.multiply_adds(target), probes.matmul(target, "f32"))
        peaks = Peaks(
            max(prober.best_rate(each, attrgetter("flops")) for each in arithmetic),
            prober.best_rate(probes.streams(probes.beyond_caches(target)), attrgetter("bytes")),
            launch_seconds=prober.launch_seconds(),
            caches=tuple(_cache_peaks(target, prober)),
        )
    matrices = dict(peaks.contraction_flops_per_second)
    for type in sorted({*types} - {*matrices, "f32"}):
        try:
            rate = prober.best_rate(probes.matmul(target, type), attrgetter("flops"))
        except CompileError:  # The device lacks the type, so its kernels compute in a wider one.
            rate = 0
        # Any type but f64 can be computed as f32.
        matrices[type] = rate if type == "f64" and rate else max(rate, peaks.flops_per_second)
    was_busy = peaks.was_busy or (not target.is_gpu and prober.contention.is_busy)
    peaks = replace(peaks, contraction_flops_per_second=matrices, was_busy=was_busy)
    if cache and peaks != stored:
        PEAKS.put(_key(target), lambda file: file.write(msgspec.json.encode(peaks)))
    return peaks


def _cache_peaks(target: Target, prober: "_Prober") -> Iterator[CachePeak]:
    """Yield the levels from the second on. Each core has its own of all but the last."""
    for level, size in enumerate(target.cache_bytes[1:], 2):
        held = size if level == len(target.cache_bytes) else size * thread_count()
        probe = probes.streams(min(held // 4, probes.MAX_STREAM_BYTES))
        yield CachePeak(f"L{level}", held, prober.best_rate(probe, attrgetter("bytes")))


class _Prober:
    def __init__(self, options: Options) -> None:
        self._options, self.contention = options, Contention()

    def best_rate(self, probe: probes.Probe, amount: Callable[[Work], float]) -> float:
        """Return the most that any one kernel of the probe does of something in a second."""
        facts, runs = self._run(probe, "commands")
        best = 0.0
        for dispatch, seconds, _ in (lap for laps, _ in runs for lap in laps):
            if dispatch and seconds and (work := facts.work(dispatch.name, dispatch.constants)):
                best = max(best, amount(work) / seconds)
        return best

    def launch_seconds(self) -> float:
        """Return the time of one of many empty kernels, with no marks between them to add to it."""
        _, runs = self._run(probes.nothing(), "batches")
        return min(seconds for _, seconds in runs) / (probes.EMPTY_KERNELS + 1)

    def _run(
        self, probe: probes.Probe, mode: Mode
    ) -> tuple[LaunchFacts, list[tuple[list[Lap], float]]]:
        """Return what the probe's module tells, and the laps and the batches' time of each run."""
        options = replace(self._options, calls=(CallSpec("main", probe.inputs),))
        with TemporaryDirectory(prefix="irscope-") as folder:
            (path := Path(folder, "probe.mlir")).write_text(probe.text)
            program = build(InputFile(path.name, path, "mlir"), options, Path(folder))
            facts, calls = LaunchFacts(program.module, None), requested_calls(program)
        stopwatch, runs = Stopwatch(), list[tuple[list[Lap], float]]()
        device = TimedDevice(program.hardware.open_devices(program.module)[0], stopwatch)
        with running.run(program, devices=[cast(Device, device)]) as run:
            stopwatch.restart("off")
            for _ in range(WARM_UP_RUNS):
                list(run.make(calls))
            deadline = perf_counter() + PROBE_SECONDS
            while len(runs) < MIN_RUNS or (len(runs) < MAX_RUNS and perf_counter() < deadline):
                stopwatch.restart(mode)
                with self.contention.watching():
                    list(run.make(calls))
                runs.append((stopwatch.laps(), stopwatch.batch_seconds))
        return facts, runs


def _key(target: Target) -> bytes:
    threads = None if target.is_gpu and not target.is_software else thread_count()
    return msgspec.json.encode((target, threads)) + Path(probes.__file__).read_bytes()
